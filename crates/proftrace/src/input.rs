//! The options shared by every command that reads a file.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};
use proftrace_analysis::{Measure, Weight, trace};
use proftrace_formats::ReadOptions;
use proftrace_model::{Nanos, Pid, Problems, Recording, Selection, Severity, Table, ThreadId};
use proftrace_report::{Trust, units};
use rayon::prelude::*;

use crate::status_line::{self, Activity, FileCount};
use crate::{files, output};

#[derive(Clone, Debug, Default, Args)]
#[command(next_help_heading = "Reading and filtering")]
pub struct InputOptions {
    /// A folder that holds the recorded binaries or their debug files (repeatable, or separated by commas)
    #[arg(long, value_name = "DIR", value_delimiter = ',')]
    pub sympath: Vec<PathBuf>,
    /// The event to show, when the file has several; `slices` shows a trace's slices as stacks
    #[arg(long, value_name = "NAME")]
    pub event: Option<String>,
    /// What a sample is worth
    #[arg(long, value_enum, default_value_t)]
    weight: WeightFlag,
    /// Count inlined code as part of the function that it was inlined into
    #[arg(long)]
    no_inline: bool,
    /// Show the tiers that V8 compiled of one function apart, under V8's own names
    #[arg(long)]
    jit_tiers: bool,
    /// Keep only this process, by number or name (repeatable)
    #[arg(long, visible_alias = "pid", value_name = "PID|NAME")]
    process: Vec<String>,
    /// Keep only this thread, by number or name (repeatable)
    #[arg(long, visible_alias = "tid", value_name = "TID|NAME")]
    thread: Vec<String>,
    /// Leave out what came before this time, counted from the recording's start: 1.5, 1.5s, 200ms
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    start: Option<Nanos>,
    /// Leave out what came after this time, counted from the recording's start
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    end: Option<Nanos>,
    /// Keep only the time during which the first slice of this name ran
    #[arg(long, value_name = "NAME", conflicts_with_all = ["start", "end"])]
    marker: Option<String>,
    /// Set by a command that shows only totals.
    #[arg(skip)]
    pub totals_only: bool,
    /// Set by a command that says nothing about the fields of kernel events.
    #[arg(skip)]
    pub without_fields: bool,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
enum WeightFlag {
    /// What the event counted: nanoseconds, cycles, bytes
    #[default]
    Period,
    /// One each
    Samples,
}

impl InputOptions {
    /// Reads a file, or a folder of runs, and applies the filters. Damage is reported here, so that no command can hide it.
    pub fn load(&self, path: &Path) -> Result<Recording> {
        if !files::is_recording(path) {
            return self.load_merged(&[path.to_owned()]);
        }
        let recording = self.read(path).with_context(|| display_name(path))?;
        tell_problems(path, &recording.problems, Severity::Damage);
        Ok(recording)
    }

    /// Reads one recording, or adds up the samples of several on all cores. A file among several that cannot be read is
    /// named and counted.
    pub fn load_merged(&self, arguments: &[PathBuf]) -> Result<Recording> {
        let paths = files::expand(arguments)?;
        if let [path] = &*paths {
            return self.load(path);
        }
        let (mut merged, mut unreadable) = (None, 0);
        let count = FileCount::new(paths.len());
        // A few at a time, so that memory does not grow with the number of files.
        for batch in paths.chunks(2 * rayon::current_num_threads()) {
            for loaded in batch.par_iter().map(|path| self.load(path)).inspect(|_| count.add_one()).collect::<Vec<_>>()
            {
                match loaded {
                    Ok(mut recording) => {
                        use_slices_as_stacks(&mut recording);
                        merged.get_or_insert_with(|| Recording::new(recording.format)).merge_profile(&recording);
                    }
                    Err(error) => {
                        output::tell(&format!("warning: {error:#}"));
                        unreadable += 1;
                    }
                }
            }
        }
        let mut merged = merged
            .with_context(|| format!("none of the {} files in that folder or list could be read", paths.len()))?;
        merged.problems.warn("unreadable_files", unreadable, || {
            format!("of {} files, these were left out; the warnings name each with its cause", paths.len())
        });
        Ok(merged)
    }

    fn read(&self, path: &Path) -> Result<Recording> {
        files::check_sympaths(&self.sympath)?;
        files::check_default(path)?;
        let _activity = show_reading(path);
        let has_window = self.start.is_some() || self.end.is_some() || self.marker.is_some();
        let totals_only = self.totals_only && !has_window && self.process.is_empty() && self.thread.is_empty();
        let options = ReadOptions {
            sympaths: self.sympath.clone(),
            jit_tiers: self.jit_tiers,
            totals_only,
            without_details: self.totals_only,
            without_fields: self.without_fields,
            ..ReadOptions::default()
        };
        let mut recording = proftrace_formats::open(path, &options)?;
        let selection = Selection { window: self.window(&recording)?, threads: self.threads(&recording)? };
        recording.narrow(&selection);
        if self.no_inline {
            recording.profile.remove_inlined_frames();
        }
        if self.event.as_deref() == Some(trace::SLICE_EVENT) {
            trace::add_slice_event(&mut recording);
        }
        Ok(recording)
    }

    pub fn measure(&self, recording: &Recording, path: &Path) -> Result<Measure> {
        let weight = match self.weight {
            WeightFlag::Period => Weight::Period,
            WeightFlag::Samples => Weight::Samples,
        };
        Measure::choose(&recording.profile, self.event.as_deref(), weight).with_context(|| display_name(path))
    }

    fn window(&self, recording: &Recording) -> Result<Option<Range<Nanos>>> {
        if let Some(name) = &self.marker {
            return trace::marker_window(recording, name)
                .map(Some)
                .with_context(|| format!("it has no slice named {name}"));
        }
        if self.start.is_none() && self.end.is_none() {
            return Ok(None);
        }
        let is_timed = !recording.trace.is_empty() || recording.profile.events.iter().any(|event| event.timed);
        let span = recording
            .span
            .as_ref()
            .filter(|_| is_timed)
            .context("it has no times, so --start and --end cannot apply")?;
        let at = |offset: Nanos| span.start.saturating_add(offset);
        let window = at(self.start.unwrap_or(0))..self.end.map_or(Nanos::MAX, at);
        ensure!(!window.is_empty(), "--end must come after --start");
        let seconds = span.end.saturating_sub(span.start) as f64 / 1e9;
        ensure!(window.start <= span.end, "--start lies after its end; it is {seconds:.3} s long");
        Ok(Some(window))
    }

    fn threads(&self, recording: &Recording) -> Result<Option<Table<ThreadId, bool>>> {
        if self.process.is_empty() && self.thread.is_empty() {
            return Ok(None);
        }
        let tasks = &recording.tasks;
        let is = |wanted: &str, number: Pid, name: &str| wanted == name || wanted.parse() == Ok(number);
        let in_process = |wanted: &str, thread: ThreadId| {
            let process = tasks.threads[thread].process;
            is(wanted, tasks.processes[process].pid, &recording.process_name(process))
        };
        let is_thread =
            |wanted: &str, thread: ThreadId| is(wanted, tasks.threads[thread].tid, &recording.thread_name(thread));
        let mut kept: Table<ThreadId, bool> = vec![true; tasks.threads.len()].into();
        let mut keep = |kind: &str, wanted: &[String], matches: &dyn Fn(&str, ThreadId) -> bool| {
            if let Some(absent) = wanted.iter().find(|wanted| !tasks.threads.ids().any(|id| matches(wanted, id))) {
                let grouping =
                    if recording.profile.events.is_empty() { "--limit 0".to_owned() } else { format!("--by {kind}") };
                bail!("it has no {kind} {absent}; `report {grouping}` lists them");
            }
            for id in tasks.threads.ids() {
                kept[id] &= wanted.is_empty() || wanted.iter().any(|wanted| matches(wanted, id));
            }
            Ok(())
        };
        keep("process", &self.process, &in_process)?;
        keep("thread", &self.thread, &is_thread)?;
        Ok(Some(kept))
    }
}

/// Gives a trace that has no samples its slices as stacks.
pub fn use_slices_as_stacks(recording: &mut Recording) {
    if recording.profile.events.is_empty() && recording.trace.slice_count() > 0 {
        trace::add_slice_event(recording);
    }
}

/// A pipe shows nothing, since the program that fills it may be using the terminal, such as to ask for a password.
pub fn show_reading(path: &Path) -> Option<Activity> {
    let (metadata, name) = (path.metadata().ok()?, status_line::short_name(path));
    if metadata.is_file() {
        Some(Activity::begin(format_args!("Reading {name} ({})", units::bytes(metadata.len() as i64))))
    } else {
        metadata.is_dir().then(|| Activity::begin(format_args!("Reading {name}")))
    }
}

pub fn tell_problems(path: &Path, problems: &Problems, least: Severity) {
    for line in Trust::new(problems, least).lines() {
        output::tell(&format!("warning: {}: {line}", display_name(path)));
    }
}

pub fn display_name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() }
}

/// Reads a time such as `1.5` (seconds), `200ms` or `2m`.
fn parse_time(text: &str) -> Result<Nanos, String> {
    let units = [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("ms", 1e6), ("s", 1e9), ("m", 60e9), ("h", 3600e9), ("", 1e9)];
    let nanos =
        units.iter().find_map(|(suffix, scale)| Some(text.strip_suffix(suffix)?.trim().parse::<f64>().ok()? * scale));
    let valid = nanos.filter(|nanos| (0.0..9e18).contains(nanos));
    valid.map(|nanos| nanos.round() as Nanos).ok_or_else(|| "expected a time such as 1.5, 1.5s or 200ms".to_owned())
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    match parse_time(text)? {
        0 => Err("expected a time above 0".to_owned()),
        nanos => Ok(Duration::from_nanos(nanos as u64)),
    }
}
