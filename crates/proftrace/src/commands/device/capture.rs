//! What the device commands share: choosing the device, showing progress, and the ending.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use proftrace_record::device::android::TraceConfig;
use proftrace_record::device::{self, Bridge, Controls, Device, Event, Link, Saved};
use proftrace_report::units;

use crate::commands::report::Report;
use crate::commands::view;
use crate::input::parse_duration;
use crate::output::{self, tell};
use crate::status_line::{Activity, Place};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Device")]
pub struct DeviceOptions {
    /// The device, as `proftrace devices` lists it; needed when there are several
    #[arg(short, long, env = "ANDROID_SERIAL")]
    serial: Option<String>,
    /// How long to wait for the device when the link drops [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    reconnect: Option<Duration>,
}

impl DeviceOptions {
    pub fn serial(&self) -> Option<&str> {
        self.serial.as_deref().filter(|serial| !serial.is_empty())
    }

    /// Does some work on the chosen device.
    pub fn with_link<T>(&self, bridge: Bridge, work: impl FnOnce(&Link<'_>) -> device::Result<T>) -> Result<T> {
        self.with_link_to(&Device::choose(bridge, self.serial())?, work)
    }

    /// Ctrl-C stops the work, and its progress shows on standard error.
    pub fn with_link_to<T>(&self, device: &Device, work: impl FnOnce(&Link<'_>) -> device::Result<T>) -> Result<T> {
        let controls = Controls::default();
        let _signals = controls.catch_signals().context("cannot catch Ctrl-C")?;
        let activity = Activity::new(Place::Line);
        let observer = |event: Event<'_>| show(event, &activity, &controls);
        let mut link = Link::new(device, &controls, &observer);
        link.patience = self.reconnect.unwrap_or(link.patience);
        Ok(work(&link)?)
    }
}

fn show(event: Event<'_>, activity: &Activity, controls: &Controls) {
    let size = |bytes: u64| units::bytes(bytes as i64);
    let message = match event {
        Event::Recording { bytes: 0, .. } => return activity.show("Recording"),
        Event::Recording { bytes, .. } => return activity.show(format_args!("Recording: {}", size(bytes))),
        Event::Fetching { bytes, total } => {
            return activity.show(format_args!("Fetching: {} of {}", size(bytes), size(total)));
        }
        Event::Note(text) => text,
        Event::Warning(text) => &format!("warning: {text}"),
        Event::Started => "Recording; press Ctrl-C to stop.",
        Event::Stopping => {
            activity.show("Waiting for the recorder");
            "Stopping; another Ctrl-C leaves the recording on the device."
        }
        Event::AwaitingStart => {
            start_on_enter(controls.clone());
            "Ready; press Enter to start tracing, or Ctrl-C to cancel."
        }
    };
    tell(message);
}

/// When standard input ends, no Enter can come.
fn start_on_enter(controls: Controls) {
    std::thread::spawn(move || match io::stdin().read_line(&mut String::new()) {
        Ok(1..) => controls.start(),
        _ => controls.stop(),
    });
}

/// How every capture ends.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Result")]
pub struct Ending {
    /// Print no report
    #[arg(short, long)]
    quiet: bool,
    /// Open the result in the viewer
    #[arg(long)]
    view: bool,
}

impl Ending {
    pub fn announce(&self, Saved { path, bytes, backup }: Saved) -> Result<()> {
        output::tell_saved(&path, &units::bytes(bytes as i64), backup);
        self.show(path)
    }

    pub fn show(&self, file: PathBuf) -> Result<()> {
        if !self.quiet {
            Report::short(file.clone()).run()?;
        }
        if self.view { view::open(&file) } else { Ok(()) }
    }
}

pub fn read_config(file: &Path) -> Result<TraceConfig> {
    let read = || anyhow::Ok(TraceConfig::from_bytes(&std::fs::read(file)?)?);
    read().with_context(|| file.display().to_string())
}

pub fn print_config(config: &TraceConfig) -> Result<()> {
    output::write_to(None, |out| Ok(out.write_all(config.as_bytes())?))
}
