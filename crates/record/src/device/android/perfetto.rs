//! The device's `perfetto` command.

use super::config::path;
use super::{TraceConfig, api};
use crate::device::fetch::Destination;
use crate::device::job::{Recorder, StopSignal};
use crate::device::session::Session;
use crate::device::settings::{self, Key};
use crate::device::{Result, Saved};

pub(super) const FTRACE_SOURCE: &str = "linux.ftrace";
/// The only folder that SELinux lets perfetto write to.
const TRACE_FOLDER: &str = "/data/misc/perfetto-traces";

/// Starts Perfetto's daemons on the releases that leave them off.
pub(super) fn wake_service(session: &Session<'_>, api_level: u32) -> Result<()> {
    if api_level < api::ANDROID_11 {
        settings::change(session, &[(Key::property("persist.traced.enable"), "1")])?;
        session.link.shell("n=0; until pidof traced_probes || [ $((n += 1)) -gt 50 ]; do sleep 0.1; done")?;
    }
    Ok(())
}

pub(super) fn record(
    session: &Session<'_>,
    config: &TraceConfig,
    destination: Destination,
    when_ready: impl FnOnce() -> Result<()>,
) -> Result<Saved> {
    let link = session.link;
    let output = format!("{TRACE_FOLDER}/proftrace-{}", session.id);
    // In the background perfetto would not say why the service refuses a config, so it runs in the foreground.
    let mut command = vec!["perfetto", "-c", "-", "-o", &output];
    if matches!(config, TraceConfig::Text(_)) {
        command.push("--txt");
    }
    let can_notify = link.shell("perfetto --help")?.text.contains("--notify-fd");
    if can_notify {
        command.extend(["--notify-fd", "1"]);
    }
    let uses_ftrace = config.values(path::SOURCE_NAME).iter().any(|name| name == FTRACE_SOURCE);
    let is_ready = |log: &str| {
        if can_notify {
            // It writes a zero byte once every data source has started.
            return Ok(log.contains('\0'));
        }
        // Turning ftrace on is the last thing that the slowest source does.
        let ftrace_switch = || link.shell("cat /sys/kernel/tracing/tracing_on /sys/kernel/debug/tracing/tracing_on");
        Ok(log.contains("Connected to the Perfetto")
            && !(uses_ftrace && ftrace_switch()?.text.lines().any(|line| line == "0")))
    };
    let recorder = Recorder {
        name: "perfetto",
        command: command.into_iter().map(String::from).collect(),
        input: config.as_bytes(),
        output: &output,
        signal: StopSignal::Terminate,
        duration: config.duration(),
        is_ready: &is_ready,
    };
    recorder.run(session, destination, when_ready)
}
