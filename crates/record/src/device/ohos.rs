//! Records on OpenHarmony with the device's own `hiperf` or `hitrace`.

use std::path::Path;
use std::time::Duration;

use super::fetch::Destination;
use super::job::{Recorder, StopSignal};
use super::link::{join, quote};
use super::session::Session;
use super::{Error, Link, Result, Saved};

/// What the script around hitrace prints once tracing is on.
const TRACING: &str = "tracing began";
/// When hiperf stops unless told otherwise.
const DEFAULT_DURATION: Duration = Duration::from_secs(10_000);

#[derive(Clone, Debug)]
pub enum Request {
    /// A CPU profile, as a perf.data file.
    Hiperf(Hiperf),
    /// A system trace, as ftrace text.
    Hitrace(Hitrace),
}

#[derive(Clone, Debug)]
pub struct Hiperf {
    pub target: Target,
    /// As `hiperf list` names them. With none, hiperf chooses.
    pub events: Vec<String>,
    pub frequency: u32,
    /// `dwarf`, `dwarf,BYTES` or `fp`; `None` records no callers.
    pub call_stack: Option<String>,
    /// Also measure the time that threads spend off the CPU.
    pub off_cpu: bool,
}

#[derive(Clone, Debug)]
pub enum Target {
    /// A debuggable app, by its bundle name.
    App(String),
    Processes(Vec<u32>),
    /// A program on the device, and its arguments.
    Command(Vec<String>),
    Everything,
}

#[derive(Clone, Debug)]
pub struct Hitrace {
    /// As `hitrace -l` names them.
    pub categories: Vec<String>,
    pub buffer_kb: Option<u32>,
}

/// Records until the duration is over or a stop is asked for, and saves the file at `output`.
pub fn record(link: &Link<'_>, request: &Request, duration: Option<Duration>, output: &Path) -> Result<Saved> {
    let destination = Destination::new(output)?;
    let session = Session::open(link)?;
    let remote = format!("{}.data", session.id.folder());
    let (name, command, signal) = match request {
        Request::Hiperf(hiperf) => ("hiperf", hiperf.command(duration, &remote), StopSignal::Interrupt),
        Request::Hitrace(hitrace) => ("hitrace", hitrace.command(duration, &remote)?, StopSignal::Terminate),
    };
    let is_ready = |log: &str| Ok(matches!(request, Request::Hiperf(_)) || log.contains(TRACING));
    let recorder = Recorder { name, command, input: &[], output: &remote, signal, duration, is_ready: &is_ready };
    recorder.run(&session, destination, || Ok(()))
}

impl Hiperf {
    fn command(&self, duration: Option<Duration>, output: &str) -> Vec<String> {
        let mut command =
            ["hiperf", "record", "-o", output, "-f", &self.frequency.to_string()].map(String::from).to_vec();
        let mut add = |flag: &str, value: String| command.extend([flag.to_owned(), value]);
        if let Some(duration) = duration {
            add("-d", duration.as_secs_f64().to_string());
        }
        if !self.events.is_empty() {
            add("-e", self.events.join(","));
        }
        if let Some(method) = &self.call_stack {
            add("-s", method.clone());
        }
        command.extend(self.off_cpu.then(|| "--offcpu".to_owned()));
        command.extend(match &self.target {
            Target::App(bundle) => vec!["--app".to_owned(), bundle.clone()],
            Target::Processes(pids) => {
                vec!["-p".to_owned(), pids.iter().map(u32::to_string).collect::<Vec<_>>().join(",")]
            }
            Target::Command(words) => words.clone(),
            Target::Everything => vec!["-a".to_owned()],
        });
        command
    }
}

impl Hitrace {
    /// hitrace cannot be stopped early by a signal, so a script turns tracing on, sleeps, and turns it off. A trace that
    /// fails to begin is not finished either, because the one that is running then is somebody else's.
    fn command(&self, duration: Option<Duration>, output: &str) -> Result<Vec<String>> {
        if let Some(flag) = self.categories.iter().find(|category| category.starts_with('-')) {
            return Err(Error::Failed(format!("{flag} is no category; `hdc shell hitrace -l` lists them")));
        }
        let buffer = self.buffer_kb.map_or(String::new(), |size| format!("-b {size} "));
        let script = format!(
            "said=$(hitrace --trace_begin {buffer}{} 2>&1) || said=\"error: $said\"; printf '%s\\n' \"$said\"; \
             case \"$said\" in *[Ee]rror:*|*failed*) exit 1;; esac; \
             sleep {} & trap 'kill $!' TERM; echo {TRACING}; wait; trap '' TERM; hitrace --trace_finish -o {}",
            join(&self.categories),
            duration.unwrap_or(DEFAULT_DURATION).as_secs_f64(),
            quote(output)
        );
        Ok(vec!["sh".to_owned(), "-c".to_owned(), script])
    }
}
