//! Records on Linux through `perf_event_open`.
//!
//! A [`Recorder`] opens a `session` of counters as the `plan` says, and feeds their records to the `pipeline`, which
//! unwinds stacks and writes the file.

mod blocked;
mod counter;
mod error;
mod events;
mod host;
mod live_stack;
mod outside_wakers;
mod pipeline;
mod plan;
mod procfs;
mod ring;
mod session;
mod settings;
mod signals;
mod tracefs;
mod workload;

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use proftrace_formats::perf::abi::{feature, flag};
use proftrace_formats::perf::{EventDescription, FileWriter};
use proftrace_model::{Nanos, Problems};

use self::blocked::Poller;
pub use self::error::{Error, Result};
pub(crate) use self::host::is_root;
use self::outside_wakers::OutsideWakers;
use self::pipeline::Pipeline;
use self::plan::Plan;
use self::session::Session;
pub use self::settings::{CallGraph, ClockId, Rate, Settings, Target};
use self::signals::Signals;
use self::workload::Workload;
pub(crate) use self::workload::as_shell_status;
use crate::PendingOutput;

/// How soon a new mapping's file is opened, which must happen before a short-lived process takes it away.
const READ_INTERVAL: Duration = Duration::from_millis(20);
/// How often waiting threads are looked at, where the kernel gives no stacks for them.
const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// The most that a killed recorder loses.
const FLUSH_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub elapsed: Duration,
    pub samples: u64,
    pub bytes: u64,
}

/// What a recorder is busy with.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Recording(Progress),
    /// Recording is over, and the sampled addresses are getting their names.
    Naming,
}

/// What became of the launched command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommandEnd {
    /// There was none, or it was stopped because the duration was over.
    NotApplicable,
    Exited(u8),
    /// It ignored the request to stop.
    StillRunning {
        pid: u32,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub recorded: Progress,
    pub command: CommandEnd,
    pub was_interrupted: bool,
}

enum Stop {
    TargetEnded,
    DurationOver,
    Signal(i32),
}

pub struct Recorder<'a> {
    settings: &'a Settings,
    session: Session,
    pipeline: Pipeline,
    signals: Signals,
    workload: Option<Workload>,
    started: Instant,
    /// The same moment on the recording's clock.
    start_time: Nanos,
    /// Where the file that had the output's name is now.
    pub backup: Option<PathBuf>,
}

impl<'a> Recorder<'a> {
    /// Starts recording and launches the command. If this fails, no file has changed and nothing runs.
    pub fn start(settings: &'a Settings) -> Result<Self> {
        let mut problems = Problems::default();
        let cpus = host::cpu_list("/sys/devices/system/cpu/online")?;
        let (events, tracefs) = if settings.wall {
            events::resolve_for_wall(&settings.events, &settings.target)?
        } else {
            events::resolve(&settings.events)?
        };
        let mut plan = Plan::new(settings, &events, cpus.len(), &mut problems)?;
        let session = Session::open(&mut plan, &events, &settings.target, &cpus, &mut problems)?;

        let mut features = host::features(&cpus, settings.clock);
        if let Some(tracefs) = &tracefs {
            features.insert(
                feature::TRACING_DATA,
                tracefs.tracing_data(events.iter().filter_map(|event| event.tracepoint.as_ref()))?,
            );
        }
        let stored = session
            .events
            .list
            .iter()
            .map(|event| EventDescription { attr: plan::as_stored(&event.attr), ..event.clone() });
        let polled = blocked::events(&session.events.list[0].attr).filter(|_| settings.wall);
        let signals = Signals::catch()?;
        let unwritable = |cause| Error::Output { path: settings.output.clone(), cause };
        let output = PendingOutput::create(&settings.output).map_err(unwritable)?;
        let writer =
            FileWriter::new(output.file().try_clone()?, stored.chain(polled).collect(), features, settings.compress)
                .map_err(unwritable)?;
        let mut pipeline = Pipeline::new(writer, problems);
        let start_time = describe_existing(settings, &session, &mut pipeline).map_err(unwritable)?;
        if settings.wall {
            let has_switch_stacks = events.iter().any(|event| event.name == "sched:sched_switch");
            pipeline.poller = Some(Poller::new(settings.clock, !has_switch_stacks, session.threads.iter().copied()));
            pipeline.outside_wakers = events.iter().find(|event| event.is_outside).and_then(|outside| {
                let event = session.events.list.iter().position(|opened| opened.name == outside.name)?;
                let woken_offset = tracefs?.field_offset(outside.tracepoint.as_ref()?, "pid")?;
                Some(OutsideWakers::new(event, woken_offset, session.threads.iter().map(|thread| thread.1)))
            });
        }

        let started = Instant::now();
        let mut workload = Workload::launch(&settings.command)?;
        let backup = output
            .commit()
            .map_err(unwritable)
            .inspect_err(|_| _ = workload.as_mut().map(|workload| workload.ask_to_stop(false)))?;
        Ok(Self { settings, session, pipeline, signals, workload, started, start_time, backup })
    }

    /// Names processes by `role_of`, which is asked whenever one of their threads takes a name.
    pub fn name_processes(&mut self, role_of: fn(i32) -> Option<String>) {
        self.pipeline.role_of = role_of;
    }

    /// Records until the target ends, the duration is over or a signal asks for a stop, and completes the file.
    pub fn run(mut self, mut show: impl FnMut(Step)) -> Result<Outcome> {
        let stop = self.record(&mut show).and_then(|stop| self.drain_the_rest().and(Ok(stop)));
        let span = self.start_time..self.settings.clock.now();
        let mut recorded = self.progress();
        let Self { settings, session, pipeline, mut workload, .. } = self;
        // Closing tracepoints takes the kernel tens of milliseconds each, which naming need not wait for.
        let finished = std::thread::scope(|scope| {
            scope.spawn(|| drop(session));
            let stop = stop?;
            if let (Stop::DurationOver | Stop::Signal(_), Some(workload)) = (&stop, &mut workload) {
                workload.ask_to_stop(matches!(stop, Stop::Signal(libc::SIGINT)))?;
            }
            show(Step::Naming);
            Ok((stop, pipeline.finish(span, settings.clock)?))
        });
        let (stop, bytes) = finished.map_err(|cause| {
            // The program's own work may matter more than its profile, so it runs to its end.
            _ = workload.as_mut().map(Workload::wait);
            Error::CutShort { path: settings.output.clone(), cause }
        })?;
        recorded.bytes = bytes;
        let command = match workload
            .as_mut()
            .map(|workload| workload.final_status().map(|status| (status, workload.pid())))
            .transpose()?
        {
            Some((None, pid)) => CommandEnd::StillRunning { pid },
            Some((Some(status), _)) if !matches!(stop, Stop::DurationOver) => CommandEnd::Exited(status),
            _ => CommandEnd::NotApplicable,
        };
        Ok(Outcome { recorded, command, was_interrupted: matches!(stop, Stop::Signal(_)) })
    }

    fn record(&mut self, show: &mut impl FnMut(Step)) -> io::Result<Stop> {
        let mut flushed = Instant::now();
        loop {
            let left = self
                .settings
                .duration
                .map_or(Duration::MAX, |duration| duration.saturating_sub(self.started.elapsed()));
            if let Some(signal) = self.signals.take_stop_request() {
                return Ok(Stop::Signal(signal));
            } else if self.session.has_ended() && self.workload.is_none()
                || self.workload.as_mut().map(Workload::status).transpose()?.flatten().is_some()
            {
                return Ok(Stop::TargetEnded);
            } else if left.is_zero() {
                return Ok(Stop::DurationOver);
            }
            let polls = self.pipeline.poller.as_ref().is_some_and(Poller::follows_switches);
            self.pipeline.poller.iter_mut().for_each(Poller::poll);
            self.session.wait(self.signals.descriptor(), left.min(if polls { POLL_INTERVAL } else { READ_INTERVAL }));
            self.drain(self.settings.clock.now())?;
            self.pipeline.add_polled_stacks()?;
            if flushed.elapsed() >= FLUSH_INTERVAL {
                self.pipeline.flush()?;
                flushed = Instant::now();
                show(Step::Recording(self.progress()));
            }
        }
    }

    fn drain(&mut self, until: Nanos) -> io::Result<()> {
        self.session.drain(until, |events, record| self.pipeline.add(events, record))
    }

    fn drain_the_rest(&mut self) -> io::Result<()> {
        self.session.set_enabled(false)?;
        self.drain(Nanos::MAX)?;
        self.pipeline.add_unreported_losses(self.session.losses(), self.settings.clock.now());
        self.pipeline.flush()
    }

    fn progress(&self) -> Progress {
        Progress {
            elapsed: self.started.elapsed(),
            samples: self.pipeline.samples,
            bytes: self.pipeline.bytes_written(),
        }
    }
}

/// Writes what the kernel will not report. Counters go on first, so that no change falls between the two, and
/// that moment is returned.
fn describe_existing(settings: &Settings, session: &Session, pipeline: &mut Pipeline) -> io::Result<Nanos> {
    let processes: BTreeSet<u32> = match &settings.target {
        Target::Command => BTreeSet::new(),
        Target::Running { processes, threads } => {
            processes.iter().chain(threads).filter_map(|&id| procfs::process_of(id)).collect()
        }
        Target::Everything => procfs::processes().into_iter().collect(),
    };
    let samples_kernel = session.events.list.iter().any(|event| !event.attr.has(flag::EXCLUDE_KERNEL));
    let kernel = if samples_kernel { procfs::describe_kernel() } else { Vec::new() };
    let start_time = settings.clock.now();
    if settings.target != Target::Command {
        session.set_enabled(true)?;
    }
    kernel
        .into_iter()
        .chain(processes.into_iter().flat_map(procfs::describe_process))
        .try_for_each(|change| pipeline.add_existing(change))?;
    Ok(start_time)
}
