//! A system trace, from the first look at the device to the file.

use std::path::Path;
use std::time::Duration;

use super::config::path;
use super::sources::{self, DataSource, is_kind};
use super::{Launch, Presets, TraceConfig, api, api_level, gpu, perfetto, screen};
use crate::device::fetch::Destination;
use crate::device::session::Session;
use crate::device::{Error, Event, Link, Result, Saved};

/// Sources that an app registers itself, so that they exist only while it runs.
const IN_APP_SOURCES: [&str; 6] =
    [gpu::RENDER_STAGES, "gpu.log", "vulkan.memory_tracker", "VulkanMemoryTracker", "VulkanAPI", "track_event"];
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub enum ConfigSource {
    Given(TraceConfig),
    Presets(Presets),
}

#[derive(Clone, Debug)]
pub struct TraceRequest {
    pub config: ConfigSource,
    /// Replaces the config's own duration. With neither, the trace runs until a stop is asked for.
    pub duration: Option<Duration>,
    /// It is launched once tracing has begun, so that its start is in the trace.
    pub launch: Option<Launch>,
    /// Launch first, and begin tracing at [`crate::device::Controls::start`].
    pub defer_start: bool,
    /// Wake and unlock the screen first.
    pub unlock: bool,
}

impl Default for TraceRequest {
    fn default() -> Self {
        let config = ConfigSource::Presets(Presets::default());
        Self { config, duration: None, launch: None, defer_start: false, unlock: true }
    }
}

impl TraceRequest {
    /// The config that is sent to a device with these sources.
    pub fn config(&self, offered: &[DataSource]) -> Result<TraceConfig> {
        let mut config = match &self.config {
            ConfigSource::Given(config) => config.clone(),
            ConfigSource::Presets(presets) => presets.config(offered, self.launch.as_ref().map(Launch::package))?,
        };
        if let Some(duration) = self.duration {
            config.set_duration(duration)?;
        }
        Ok(config)
    }
}

/// Captures a Perfetto trace and saves it at `output`. The [module's page](crate::device) has an example.
///
/// If the config asks for GPU render stages and an app is launched, the driver's Vulkan layer is set up for that app.
pub fn trace(link: &Link<'_>, request: &TraceRequest, output: &Path) -> Result<Saved> {
    let destination = Destination::new(output)?;
    let session = Session::open(link)?;
    let api_level = api_level(link)?;
    if api_level < api::ANDROID_10 {
        return Err(Error::Failed(format!("tracing needs Android 10 or later; the device has API level {api_level}")));
    }
    let activity = request.launch.as_ref().map(|launch| launch.resolve(link)).transpose()?;
    perfetto::wake_service(&session, api_level)?;
    let offered = sources::query(link)?.inspect_err(|reason| link.warn(reason)).ok();
    let config = request.config(offered.as_deref().unwrap_or_default())?;
    let awaited = offered.map(|offered| check_sources(link, request, &config, &offered)).transpose()?;

    if config.values(path::SOURCE_NAME).iter().any(|name| is_kind(name, gpu::RENDER_STAGES)) {
        match &request.launch {
            Some(launch) => gpu::set_up_render_stages(&session, launch.package(), api_level)?,
            None => link.note("Render stages come only from an app that is set up for them, which --app does."),
        }
    }
    if request.unlock {
        screen::unlock(link)?;
    }
    session.unless_cancelled()?;
    let launch = || activity.as_ref().map_or(Ok(()), |activity| activity.launch(link));
    let saved = if request.defer_start {
        launch()?;
        await_start(&session)?;
        perfetto::record(&session, &config, destination, || Ok(()))?
    } else {
        perfetto::record(&session, &config, destination, launch)?
    };
    // The trace is safe, so nothing that goes wrong now may fail the capture.
    if let Some(awaited @ [_, ..]) = awaited.as_deref()
        && let Ok(Ok(offered)) = sources::query(link)
    {
        awaited.iter().for_each(|name| sources::warn_of_missing_source(link, name, &offered));
    }
    Ok(saved)
}

/// Warns of what the device lacks. Returns the missing sources that the app may yet register.
fn check_sources(
    link: &Link<'_>,
    request: &TraceRequest,
    config: &TraceConfig,
    offered: &[DataSource],
) -> Result<Vec<String>> {
    let may_come = |name: &String| request.launch.is_some() && IN_APP_SOURCES.iter().any(|kind| is_kind(name, kind));
    let missing = config.values(path::SOURCE_NAME).into_iter().filter(|name| offered.iter().all(|it| it.name != *name));
    let (awaited, lacking): (Vec<_>, Vec<_>) = missing.partition(may_come);
    lacking.iter().for_each(|name| sources::warn_of_missing_source(link, name, offered));
    sources::warn_of_missing_gpu_counters(link, config, offered);
    if let ConfigSource::Presets(presets) = &request.config
        && presets.atrace_categories().next().is_some()
    {
        let known = sources::atrace_categories(link)?;
        for category in presets.atrace_categories().filter(|&it| !known.is_empty() && !known.iter().any(|k| k == it)) {
            link.warn(format!("the device has no atrace category {category}; --list shows those it has"));
        }
    }
    Ok(awaited)
}

fn await_start(session: &Session<'_>) -> Result<()> {
    let (link, controls) = (session.link, session.link.controls);
    link.emit(Event::AwaitingStart);
    loop {
        controls.sleep(HEARTBEAT_INTERVAL, || controls.is_started() || controls.is_stopped());
        session.unless_cancelled()?;
        if controls.is_started() {
            return Ok(());
        }
        link.shell(&session.id.heartbeat())?;
    }
}
