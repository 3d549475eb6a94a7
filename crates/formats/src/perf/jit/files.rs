//! Finds each process's jitdump and perf map, and refuses those that another process of the same number wrote.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use proftrace_model::{Clock, NANOS_PER_SECOND, Nanos, Problems, Process, Recording, Table};
use rayon::prelude::*;

use super::code::{Code, CodeByProcess};
use super::host::{self, LiveProcess};
use super::traces::{MappedDump, Trace, Traces, in_root, map_name, private_tmp};
use super::{dump, perf_map};
use crate::Input;

/// Covers the coarseness of file times and of the estimates of when a process ran.
const SLACK: Nanos = 2 * NANOS_PER_SECOND;
const CURE: &str = "if you have the right file, give its folder with --sympath";

/// Where and when a recording was made.
pub struct Origin {
    is_here: bool,
    is_monotonic: bool,
    /// What turns the recording's times into calendar times lies between these two.
    least_offset: Nanos,
    most_offset: Nanos,
    /// On the calendar, the recording's end and this machine's start.
    ended: Nanos,
    booted: Nanos,
}

impl Origin {
    /// `last_change` is a time in the recording, and `ended` a moment no earlier than that.
    pub fn new(recording: &Recording, is_here: bool, last_change: Nanos, ended: SystemTime) -> Self {
        let (ended, booted) = (host::since_epoch(ended), host::booted().unwrap_or(0));
        let exact = recording.clocks.to_realtime(0);
        // perf's own clock starts about when the machine does, and stands still while that sleeps.
        let most_offset = exact.unwrap_or(ended.saturating_sub(last_change));
        let least_offset = exact.unwrap_or(booted.min(most_offset));
        let is_monotonic = recording.clocks.primary == Clock::Monotonic;
        Self { is_here, is_monotonic, least_offset, most_offset, ended, booted }
    }
}

/// Reads the files of every process that has some. One whose files are lost or refused gets no loads. For the processes in
/// `stored` the recorder has searched already, so only the user's folders count.
pub fn read(
    traces: &Traces,
    origin: &Origin,
    folders: &[PathBuf],
    stored: &CodeByProcess,
    recording: &mut Recording,
) -> CodeByProcess {
    let tasks = &recording.tasks;
    // A process outlives its main thread if other threads go on.
    let mut ends: Table<_, _> = tasks.processes.iter().map(|process| process.end).collect();
    for thread in tasks.threads.iter() {
        ends[thread.process] = ends[thread.process].zip(thread.end).map(|(a, b)| a.max(b));
    }
    let search = |(&id, trace)| {
        let process = Process { end: ends[id], ..tasks.processes[id].clone() };
        let mut search = Search::new(origin, process, trace, folders, stored.contains_key(&id));
        (id, search.read(), search.problems)
    };
    let results: Vec<_> = traces.by_process.par_iter().map(search).collect();
    let keep = |(id, code, problems): (_, Option<Code>, _)| {
        recording.problems.merge(problems);
        Some((id, code?))
    };
    results.into_iter().filter_map(keep).collect()
}

/// The search for one process's files.
struct Search<'a> {
    origin: &'a Origin,
    process: Process,
    trace: &'a Trace,
    folders: &'a [PathBuf],
    only_in_folders: bool,
    live: Option<LiveProcess>,
    /// When its number is known to have gone to another process.
    succeeded: Option<Nanos>,
    problems: Problems,
}

impl<'a> Search<'a> {
    fn new(origin: &'a Origin, process: Process, trace: &'a Trace, folders: &'a [PathBuf], is_stored: bool) -> Self {
        let may_run = origin.is_here && !is_stored && process.end.is_none();
        let running = may_run.then(|| LiveProcess::inspect(process.pid)).flatten();
        let latest_start = running.map_or(origin.booted, |running| running.started(origin.booted));
        let succeeded = Some(latest_start).filter(|&start| start > origin.ended.saturating_add(SLACK));
        let live = trace.live.or(running.filter(|_| succeeded.is_none()));
        let problems = Problems::default();
        Self { origin, process, trace, folders, only_in_folders: is_stored, live, succeeded, problems }
    }

    fn read(&mut self) -> Option<Code> {
        let (mut code, mut is_cut, mut has_files) = (Code::default(), false, false);
        for mapped in &self.trace.dumps {
            let Some(path) = self.find_dump(mapped) else { continue };
            let bytes = Input::open_as_stored(&path).map_err(|error| error.to_string());
            let mut parse = |bytes: Input| dump::parse(&bytes, self.origin.is_monotonic, &mut code);
            match bytes.and_then(|bytes| parse(bytes).ok_or_else(|| "it is no jitdump".to_owned())) {
                Ok(cut) => (is_cut, has_files) = (is_cut || cut, true),
                Err(cause) => self.refuse(&mapped.path, &cause),
            }
        }
        let mut map = Vec::new();
        // A map is read and not mapped, because the JVM writes it anew on request.
        match self.find_map().map(|path| (fs::read(&path), path)) {
            Some((Ok(bytes), path)) => {
                let unreadable;
                (map, unreadable) = perf_map::parse(&bytes, &mut code.strings);
                has_files = true;
                self.problems.note("unreadable_jit_lines", unreadable, || {
                    format!("{} has lines that are not START SIZE NAME, which were left out", path.display())
                });
            }
            Some((Err(error), path)) => self.refuse(&path, &error.to_string()),
            None => {}
        }
        self.problems.note("cut_jitdumps", (is_cut && map.is_empty()).into(), || {
            "a jitdump ends early, so the code that was generated last may lack names; have the runtime write a perf \
             map as well (--perf-basic-prof in V8)"
                .to_owned()
        });
        code.merge(map, is_cut);
        let is_settled = !self.only_in_folders && self.problems.iter().next().is_some();
        (has_files || is_settled).then_some(code)
    }

    fn find_dump(&mut self, mapped: &MappedDump) -> Option<PathBuf> {
        let in_root = self.live.map(|_| in_root(self.process.pid, &mapped.path).into());
        let places: Vec<_> = [mapped.held.clone(), in_root, Some(mapped.path.clone())].into_iter().flatten().collect();
        let found = self.find(mapped.path.file_name()?.as_ref(), &places, Some(mapped.inode));
        let is_missing = !self.only_in_folders && found.is_none() && !places.iter().any(|place| place.exists());
        self.problems.warn("missing_jitdumps", is_missing.into(), || {
            format!("{} is not there, so generated code may lack names; {CURE}", mapped.path.display())
        });
        found
    }

    fn find_map(&mut self) -> Option<PathBuf> {
        let dump = self.trace.dumps.first();
        let own_pid = self.live.map(|live| live.own_pid).or(dump.map(|dump| dump.own_pid));
        let name = map_name(own_pid.unwrap_or(self.process.pid));
        let mut places = self.trace.held_maps.clone();
        if places.is_empty() {
            let folder = self.live.and_then(|_| private_tmp(self.process.pid));
            places.push(Path::new(folder.as_deref().unwrap_or("/tmp")).join(&name));
            places.extend(dump.map(|dump| dump.path.with_file_name(&name)));
        }
        self.find(name.as_ref(), &places, None)
    }

    /// A file in one of the user's folders is taken on trust, since a copy has a new owner and time.
    fn find(&mut self, name: &Path, places: &[PathBuf], inode: Option<u64>) -> Option<PathBuf> {
        let chosen = self.folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
        if chosen.is_some() || self.only_in_folders {
            return chosen;
        }
        let mut refusal = None;
        for place in places {
            match fs::metadata(place).map(|metadata| self.objection(&metadata, inode)) {
                Ok(None) => return Some(place.clone()),
                Ok(Some(cause)) => refusal = Some((place, cause)),
                Err(_) => {}
            }
        }
        refusal.inspect(|(place, cause)| self.refuse(place, cause));
        None
    }

    fn objection(&self, metadata: &Metadata, mapped_inode: Option<u64>) -> Option<&'static str> {
        let Origin { is_here, least_offset, most_offset, booted, .. } = *self.origin;
        let (file, written) = (host::identity(metadata), metadata.modified().map_or(0, host::since_epoch));
        let started = match (self.live, self.process.start) {
            (Some(live), _) => live.started(booted),
            (None, start) => start.unwrap_or(0).saturating_add(least_offset),
        };
        let exited = self.process.end.map(|end| end.saturating_add(most_offset).saturating_add(SLACK));
        let owners = [0, host::own_uid(), self.live.map_or(0, |live| live.uid)];
        if !metadata.is_file() {
            Some("it is not a regular file")
        } else if !is_here {
            Some("the recording was made on another machine")
        } else if mapped_inode != Some(file.inode) && !owners.contains(&file.owner) {
            Some("it belongs to another user")
        } else if written < started.saturating_sub(SLACK) {
            Some("it was written before the process started")
        } else if exited.or(self.succeeded).is_some_and(|gone| written > gone) {
            Some("it was written after the process ended")
        } else {
            None
        }
    }

    fn refuse(&mut self, path: &Path, cause: &str) {
        let pid = self.process.pid;
        self.problems.warn("refused_jit_files", 1, || {
            format!("{} was not used for process {pid}: {cause}; {CURE}", path.display())
        });
    }
}
