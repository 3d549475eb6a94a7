//! What a file holds, and what is wrong with it.

use std::collections::BTreeMap;
use std::fmt;

use proftrace_analysis::{Measure, audit};
use proftrace_model::{Gap, Nanos, Recording, Severity, StackEnd, Unit};
use serde::Serialize;

use crate::table::{TextTable, printable};
use crate::{Trust, units};

#[derive(Debug, Serialize)]
pub struct Info {
    format: &'static str,
    #[serde(serialize_with = "as_object")]
    metadata: Vec<(String, String)>,
    start_ns: Option<Nanos>,
    duration_ns: Option<Nanos>,
    processes: usize,
    threads: usize,
    samples: i64,
    events: Vec<EventInfo>,
    stacks: StackCounts,
    trace_events: BTreeMap<String, u64>,
    slices: usize,
    unnamed_modules: Vec<UnnamedModule>,
    gaps: Vec<Gap>,
    problems: Trust,
}

#[derive(Debug, Serialize)]
struct EventInfo {
    name: String,
    samples: i64,
    total: i64,
    #[serde(serialize_with = "crate::units::serialize_unit")]
    unit: Unit,
}

#[derive(Debug, Default, Serialize)]
struct StackCounts {
    whole: i64,
    joined: i64,
    cut: i64,
}

#[derive(Debug, Serialize)]
struct UnnamedModule {
    path: String,
    build_id: Option<String>,
    unnamed_addresses: u64,
    searched: Vec<String>,
}

fn as_object<S: serde::Serializer>(pairs: &[(String, String)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(key, value)| (key, value)))
}

impl Info {
    pub fn new(recording: &Recording) -> Self {
        let profile = &recording.profile;
        let events = profile.events.iter().map(|event| EventInfo {
            name: event.name.clone(),
            samples: event.samples.total_count(),
            total: event.samples.total_weight(),
            unit: event.unit.clone(),
        });
        let every_sample = Measure::of_distinct_samples(profile);
        Self {
            format: recording.format.name(),
            metadata: recording.metadata.clone(),
            start_ns: recording.span.as_ref().map(|span| span.start),
            duration_ns: recording.span.as_ref().map(|span| span.end.saturating_sub(span.start)),
            // The first row of each table stands for "unknown".
            processes: recording.tasks.processes.len() - 1,
            threads: recording.tasks.threads.len() - 1,
            samples: profile.sample_records,
            events: events.collect(),
            stacks: stack_counts(recording),
            trace_events: recording.trace.kernel.counts(),
            slices: recording.trace.slice_count(),
            unnamed_modules: unnamed_modules(recording),
            gaps: recording.problems.gaps.clone(),
            problems: Trust::new(&audit(recording, &every_sample.by_stack(profile)), Severity::Note),
        }
    }
}

fn stack_counts(recording: &Recording) -> StackCounts {
    let mut counts = StackCounts::default();
    for &stack in recording.profile.events.iter().filter(|event| !event.derived).flat_map(|event| &event.samples.stack)
    {
        match recording.profile.stacks.end(stack) {
            StackEnd::Whole => counts.whole += 1,
            StackEnd::Joined => counts.joined += 1,
            StackEnd::OutOfBytes | StackEnd::NoRule | StackEnd::MissingBinary => counts.cut += 1,
            StackEnd::Given | StackEnd::TooDeep | StackEnd::Failed => {}
        }
    }
    counts
}

fn unnamed_modules(recording: &Recording) -> Vec<UnnamedModule> {
    let profile = &recording.profile;
    let mut unnamed = BTreeMap::new();
    for (id, location) in profile.locations.entries() {
        if profile.functions[profile.frames(id)[0].function].unnamed {
            *unnamed.entry(location.module).or_insert(0) += 1;
        }
    }
    let describe = |(id, unnamed_addresses)| {
        let module = &profile.modules[id];
        UnnamedModule {
            path: if module.path.is_empty() { module.name() } else { &module.path }.to_owned(),
            build_id: module.build_id.as_ref().map(ToString::to_string),
            unnamed_addresses,
            searched: module.search_log.clone(),
        }
    };
    let mut modules: Vec<_> = unnamed.into_iter().map(describe).collect();
    modules.sort_by_key(|module| std::cmp::Reverse(module.unnamed_addresses));
    modules
}

impl fmt::Display for Info {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fact = |key: &str, value: &str| writeln!(out, "{:<14} {}", printable(key), printable(value));
        fact("format", self.format)?;
        self.metadata.iter().try_for_each(|(key, value)| fact(key, value))?;
        if let Some(duration) = self.duration_ns {
            fact("duration", &units::duration(duration))?;
        }
        let StackCounts { whole, joined, cut } = self.stacks;
        let counts = [
            ("processes", self.processes as i64),
            ("threads", self.threads as i64),
            ("samples", self.samples),
            ("whole stacks", whole),
            ("joined stacks", joined),
            ("cut stacks", cut),
            ("slices", self.slices as i64),
        ];
        counts.iter().filter(|count| count.1 != 0).try_for_each(|&(key, count)| fact(key, &units::count(count)))?;
        if !self.events.is_empty() {
            let mut table = TextTable::new(&[">Samples", ">Total", "Event"]);
            for event in &self.events {
                table.row([units::count(event.samples), units::amount(event.total, &event.unit), event.name.clone()]);
            }
            write!(out, "\nSampled events\n{table}")?;
        }
        if !self.trace_events.is_empty() {
            let mut table = TextTable::new(&[">Count", "Event"]);
            self.trace_events.iter().for_each(|(name, &count)| table.row([units::count(count), name.clone()]));
            write!(out, "\nKernel events\n{table}")?;
        }
        if !self.unnamed_modules.is_empty() {
            writeln!(out, "\nModules with unnamed addresses")?;
        }
        for module in &self.unnamed_modules {
            let build_id = module.build_id.as_ref().map_or(String::new(), |id| format!(", build id {id}"));
            writeln!(
                out,
                "  {} ({} unnamed{build_id})",
                printable(&module.path),
                units::count(module.unnamed_addresses)
            )?;
            module.searched.iter().try_for_each(|line| writeln!(out, "    {}", printable(line)))?;
        }
        write!(out, "{}", self.problems)
    }
}
