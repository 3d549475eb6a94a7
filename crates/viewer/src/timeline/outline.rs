//! The groups that rows fall into, and their order.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use proftrace_model::trace::Owner;
use proftrace_model::{Nanos, ProcessId, Recording};
use serde::Serialize;

use super::{Lane, Row, Source, Timeline};
use crate::names::process_label;

/// Processes start open, the busiest first, until they have this many rows between them.
const OPEN_ROWS: usize = 40;
/// A larger group of the whole system starts closed, so that it does not push the processes out of sight.
const SMALL_GROUP_LANES: usize = 8;
/// A few stray events can lie long before or after the rest. One span in this many, at either end, may be such.
const SPANS_PER_STRAY: usize = 1000;

#[derive(Debug, Serialize)]
pub struct Group {
    name: String,
    process: Option<u32>,
    open: bool,
    pub rows: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Section {
    Lost,
    Cpus,
    Frequencies,
    Gpus,
    System,
    Counters,
    KernelEvents,
    Process(ProcessId),
}

#[derive(Debug, Serialize)]
pub struct Outline<'a> {
    groups: &'a [Group],
    rows: Vec<RowOutline<'a>>,
    /// The stretch in which nearly every span starts.
    crowded: [Nanos; 2],
}

#[derive(Debug, Serialize)]
struct RowOutline<'a> {
    name: &'a str,
    source: Source,
    lanes: usize,
    hidden: usize,
    thread: Option<u32>,
    cpu: Option<u32>,
    /// The least and the greatest reading of a counter, or 0.
    extent: [f64; 2],
    unit: &'a str,
    frames: bool,
}

fn section(recording: &Recording, row: &Row) -> Section {
    match (row.source, row.owner) {
        (Source::Gap, _) => Section::Lost,
        (Source::Event, _) => Section::KernelEvents,
        (Source::Counter, Owner::Cpu(_)) => Section::Frequencies,
        (Source::Counter, Owner::Global) => Section::Counters,
        (_, Owner::Cpu(_)) => Section::Cpus,
        (_, Owner::Gpu(_)) => Section::Gpus,
        (_, Owner::Global) => Section::System,
        (_, Owner::Process(process)) => Section::Process(process),
        (_, Owner::Thread(thread)) => Section::Process(recording.tasks.threads[thread].process),
    }
}

/// How much there is to see of a thread or a process.
#[derive(Clone, Copy, Default)]
struct Interest {
    slices_and_samples: usize,
    running: Nanos,
}

impl Interest {
    fn add(&mut self, row: &Row) {
        match row.source {
            Source::Slice | Source::Sample => self.slices_and_samples += row.lanes.iter().map(Lane::len).sum::<usize>(),
            Source::State | Source::Wall => {
                self.running = self.running.saturating_add(row.running().map_or(0, Lane::busy))
            }
            _ => {}
        }
    }

    /// A program that was traced or sampled is the likely subject, so it comes before any that only ran.
    fn rank(self) -> (bool, Nanos, usize) {
        (self.slices_and_samples > 0, self.running, self.slices_and_samples)
    }
}

pub fn group(recording: &Recording, rows: &[Row]) -> Vec<Group> {
    let mut sections: BTreeMap<Section, (Vec<usize>, Interest)> = BTreeMap::new();
    let mut owners: BTreeMap<Owner, Interest> = BTreeMap::new();
    for (position, row) in rows.iter().enumerate() {
        let (members, sum) = sections.entry(section(recording, row)).or_default();
        members.push(position);
        sum.add(row);
        owners.entry(row.owner).or_default().add(row);
    }
    let is_process = |section: &Section| matches!(section, Section::Process(_));
    let has_processes = sections.keys().any(is_process);
    let mut sections: Vec<_> = sections.into_iter().collect();
    sections.sort_by_key(|(section, (_, sum))| is_process(section).then_some(Reverse(sum.rank())));
    let mut open_rows = 0;
    let group = |(section, (mut members, _)): (Section, (Vec<usize>, _))| {
        let is_small = members.iter().map(|&position| rows[position].lanes.len()).sum::<usize>() <= SMALL_GROUP_LANES;
        let (name, open) = match section {
            Section::Lost => ("Lost data", true),
            Section::Cpus => ("CPUs", true),
            Section::Frequencies => ("CPU frequency and idle", !has_processes),
            Section::Gpus => ("GPU", is_small || !has_processes),
            Section::System => ("System", is_small || !has_processes),
            Section::Counters => ("Counters", !has_processes),
            Section::KernelEvents => ("Kernel events", !has_processes),
            Section::Process(process) => {
                // The main thread, then the other threads, then what belongs to the process as a whole.
                members.sort_by_key(|&position| match rows[position].owner {
                    Owner::Thread(thread) => {
                        let is_main = recording.tasks.processes[process].main_thread == Some(thread);
                        Reverse(Some((is_main, owners[&rows[position].owner].rank())))
                    }
                    _ => Reverse(None),
                });
                let open = open_rows < OPEN_ROWS;
                open_rows += members.len();
                let name = if process == ProcessId::UNKNOWN {
                    "Threads".to_owned()
                } else {
                    process_label(recording, process)
                };
                return Group { name, process: Some(process.0), open, rows: members };
            }
        };
        Group { name: name.to_owned(), process: None, open, rows: members }
    };
    sections.into_iter().map(group).collect()
}

impl Timeline {
    pub fn outline(&self) -> Outline<'_> {
        let rows = self.rows.iter().map(|row| RowOutline {
            name: &row.name,
            source: row.source,
            lanes: if row.has_states() { 1 } else { row.lanes.len() },
            hidden: row.hidden,
            thread: if let Owner::Thread(thread) = row.owner { Some(thread.0) } else { None },
            cpu: if let Owner::Cpu(cpu) = row.owner { Some(cpu) } else { None },
            extent: [f64::min, f64::max].map(|pick| row.values.iter().copied().fold(0.0, pick)),
            unit: &row.unit,
            frames: row.frames,
        });
        Outline { groups: &self.groups, rows: rows.collect(), crowded: self.crowded() }
    }

    fn crowded(&self) -> [Nanos; 2] {
        const STEPS: usize = 256;
        let lanes = || self.rows.iter().filter(|row| row.source != Source::Counter).flat_map(|row| &row.lanes);
        let count: usize = lanes().map(Lane::len).sum();
        let end = self.axis.at(self.axis.end);
        let times: Vec<_> = (0..=STEPS).map(|step| (end as f64 * step as f64 / STEPS as f64) as Nanos).collect();
        let before = |time| lanes().map(|lane| lane.first_from(0, time)).sum::<usize>();
        let first = times.partition_point(|&time| before(time) <= count / SPANS_PER_STRAY);
        let last = times.partition_point(|&time| before(time) < count - count / SPANS_PER_STRAY);
        // Among few spans none is a stray, and where they start says little about where they end.
        if count < SPANS_PER_STRAY { [0, end] } else { [times[first.saturating_sub(2)], times[(last + 1).min(STEPS)]] }
    }
}
