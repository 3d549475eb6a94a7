use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use proftrace_record::linux::{
    CallGraph, ClockId, CommandEnd, Error, Outcome, Progress, Rate, Recorder, Settings, Step, Target,
};
use proftrace_record::{move_to_backup, run_name};
use proftrace_report::units;

use super::report::Report;
use super::view;
use crate::files::DEFAULT_FILE;
use crate::input::parse_duration;
use crate::output;
use crate::status_line::{self, Activity, Place};

/// Profile a command, a running process or the whole machine
#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("target").required(true).multiple(true))]
pub struct Record {
    /// The program to run and its arguments; with -p, -t or -a it only sets how long to record
    #[arg(group = "target", trailing_var_arg = true)]
    command: Vec<OsString>,
    /// Profile a running process, with all its threads and new children (repeatable, or separated by commas)
    #[arg(short, long, group = "target", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..1 << 31))]
    pid: Vec<u32>,
    /// Profile one running thread (repeatable, or separated by commas)
    #[arg(short, long, group = "target", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..1 << 31))]
    tid: Vec<u32>,
    /// Profile everything on the machine
    #[arg(short, long, group = "target", conflicts_with_all = ["pid", "tid"])]
    all_cpus: bool,
    /// The file to write; one that exists is kept as FILE.1, FILE.2 and so on
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_FILE)]
    output: PathBuf,
    /// What to sample, such as cycles, page-faults:u or 'sched:*' (repeatable) [default: cpu-clock]
    #[arg(short, long)]
    event: Vec<String>,
    /// Samples a second on each busy CPU, or max [default: 999]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = Rate::parse_frequency)]
    freq: Option<Rate>,
    /// Take one sample for this many events, instead of a frequency
    #[arg(short, long, value_name = "EVENTS", conflicts_with = "freq", value_parser = clap::value_parser!(u64).range(1..1 << 63))]
    count: Option<u64>,
    /// Stop after this long: 5, 1.5s, 200ms
    #[arg(short, long, value_name = "TIME", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// Account for all of each thread's time: running, and waiting for a CPU, a lock, I/O or a timer
    #[arg(long)]
    wall: bool,
    /// Run the command this many times, into a folder that `diff` and `report` take as one
    #[arg(long, value_name = "N", requires = "command", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    runs: Option<u32>,
    /// How to find callers: dwarf (with dwarf,BYTES to set how much stack is copied), fp for frame pointers, or none
    #[arg(long, value_name = "METHOD", default_value = "dwarf")]
    call_graph: CallGraph,
    /// Short for --call-graph fp, as in perf
    #[arg(short = 'g', conflicts_with = "call_graph")]
    frame_pointers: bool,
    /// The size of each CPU's sample buffer, in pages [default: as the rate needs]
    #[arg(short, long, value_name = "PAGES", value_parser = clap::value_parser!(u32).range(1..=1 << 18))]
    mmap_pages: Option<u32>,
    /// Write the records uncompressed, for readers without zstd
    #[arg(long)]
    no_compress: bool,
    /// Open the recording in the viewer afterwards
    #[arg(long)]
    view: bool,
    /// Print no progress and no report
    #[arg(short, long)]
    quiet: bool,
}

impl Record {
    /// Returns the command's exit status.
    pub fn run(self) -> Result<u8> {
        let recorded = match self.runs {
            None => self.record(&self.settings(), &self.output, || Ok(None)),
            Some(runs) => self.record_runs(runs),
        };
        let outcome = match recorded {
            Ok(outcome) => outcome,
            Err(error) => {
                // A shell gives these two statuses for a command that it cannot find or cannot run.
                let Some(Error::Launch { program, cause }) = error.downcast_ref() else { return Err(error) };
                crate::tell_failure(&error);
                if cause.kind() == ErrorKind::NotFound && program.components().count() == 1 && program.is_file() {
                    output::tell(&format!("For the one in this folder, write ./{}", program.display()));
                }
                return Ok(if cause.kind() == ErrorKind::NotFound { 127 } else { 126 });
            }
        };
        if !self.quiet {
            // The command's status matters more to a script than a report that nobody reads.
            _ = Report::short(self.output.clone()).run().inspect_err(crate::tell_failure);
        }
        if self.view {
            view::open(&self.output)?;
        }
        Ok(exit_status(outcome.command, "command"))
    }

    /// `on_start` runs once recording has begun, and returns where it moved an earlier output.
    fn record(
        &self,
        settings: &Settings,
        shown: &Path,
        on_start: impl FnOnce() -> Result<Option<PathBuf>>,
    ) -> Result<Outcome> {
        let recorder = Recorder::start(settings)?;
        let backup = on_start()?.or(recorder.backup.clone());
        if self.quiet {
            return Ok(recorder.run(|_| {})?);
        }
        if settings.command.is_empty() {
            output::tell("Recording; press Ctrl-C to stop.");
        }
        let shares_terminal = !settings.command.is_empty() || self.pid.iter().chain(&self.tid).any(writes_to_terminal);
        run_with_progress(recorder, if shares_terminal { Place::Title } else { Place::Line }, shown, backup)
    }

    /// Stops after a run that fails or is interrupted, since the runs after it would not compare.
    fn record_runs(&self, runs: u32) -> Result<Outcome> {
        let unwritable = || format!("cannot write {}", self.output.display());
        // Only an earlier recording is moved aside, never a folder of other things such as `.` or /tmp.
        let is_other_folder = self.output.is_dir()
            && !self.output.join(run_name(1)).is_file()
            && self.output.read_dir()?.next().is_some();
        ensure!(!is_other_folder, "{}: it is a folder of other files; name a new one", unwritable());
        let beside = self.output.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let draft = tempfile::Builder::new().prefix(".proftrace-").tempdir_in(beside).with_context(unwritable)?;
        let first = Settings { output: draft.path().join(run_name(1)), ..self.settings() };
        let mut outcome = self.record(&first, &self.output.join(run_name(1)), || {
            let backup = self.output.symlink_metadata().ok().map(|_| move_to_backup(&self.output)).transpose();
            backup.and_then(|backup| fs::rename(draft.keep(), &self.output).and(Ok(backup))).with_context(unwritable)
        })?;
        for run in 2..=runs {
            if outcome.was_interrupted || !matches!(outcome.command, CommandEnd::Exited(0) | CommandEnd::NotApplicable)
            {
                break;
            }
            let output = self.output.join(run_name(run));
            outcome = self.record(&Settings { output: output.clone(), ..self.settings() }, &output, || Ok(None))?;
        }
        Ok(outcome)
    }

    fn settings(&self) -> Settings {
        Settings {
            output: self.output.clone(),
            target: match (&*self.pid, &*self.tid) {
                _ if self.all_cpus => Target::Everything,
                ([], []) => Target::Command,
                (processes, threads) => Target::Running { processes: processes.to_vec(), threads: threads.to_vec() },
            },
            command: self.command.clone(),
            events: self.event.clone(),
            rate: self.count.map(Rate::Period).or(self.freq).unwrap_or_default(),
            call_graph: if self.frame_pointers { CallGraph::FramePointers } else { self.call_graph },
            clock: ClockId::MONOTONIC,
            duration: self.duration,
            buffer_pages: self.mmap_pages.map(|pages| pages as usize),
            compress: !self.no_compress,
            wall: self.wall,
        }
    }
}

/// Whether a running process, such as a job in the background, prints where this one does.
fn writes_to_terminal(pid: &u32) -> bool {
    let own = fs::read_link("/proc/self/fd/2").ok();
    [1, 2].iter().any(|descriptor| fs::read_link(format!("/proc/{pid}/fd/{descriptor}")).ok() == own)
}

/// Records to the end, and says what was written to `shown`.
pub(super) fn run_with_progress(
    recorder: Recorder<'_>,
    place: Place,
    shown: &Path,
    backup: Option<PathBuf>,
) -> Result<Outcome> {
    let size = |bytes: u64| units::bytes(bytes as i64);
    let mut activity = Activity::new(place);
    let outcome = recorder.run(move |step| match step {
        Step::Recording(Progress { samples, bytes, .. }) => {
            activity.show(format_args!("Recording: {} samples, {}", units::count(samples), size(bytes)));
        }
        Step::Naming => {
            status_line::clear();
            activity = Activity::begin("Naming the sampled code");
        }
    })?;
    let Progress { elapsed, samples, bytes } = outcome.recorded;
    let time = units::duration(elapsed.as_nanos() as i64);
    output::tell_saved(shown, &format!("{} samples in {time}, {}", units::count(samples), size(bytes)), backup);
    Ok(outcome)
}

/// The status to pass on. `what` is the launched program, as messages call it.
pub(super) fn exit_status(end: CommandEnd, what: &str) -> u8 {
    match end {
        CommandEnd::Exited(status) => status,
        CommandEnd::NotApplicable => 0,
        CommandEnd::StillRunning { pid } => {
            output::tell(&format!("warning: the {what} ignored SIGTERM and still runs as process {pid}"));
            0
        }
    }
}
