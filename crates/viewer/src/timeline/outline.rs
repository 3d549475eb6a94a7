//! The groups that rows fall into, and their order.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use proftrace_model::trace::Owner;
use proftrace_model::{ProcessId, Recording};
use serde::Serialize;

use super::{Lane, Row, Source, Timeline};
use crate::names::process_label;

/// Processes start open, the busiest first, until they have this many rows between them.
const OPEN_ROWS: usize = 40;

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

/// Orders owners: by slices and samples first, since a program that was traced or sampled is the likely subject.
fn interest(row: &Row) -> (usize, i64) {
    match row.source {
        Source::Slice | Source::Sample => (row.lanes.iter().map(Lane::len).sum(), 0),
        Source::State | Source::Wall => (0, row.lanes.last().map_or(0, Lane::busy)),
        _ => (0, 0),
    }
}

pub fn group(recording: &Recording, rows: &[Row]) -> Vec<Group> {
    let mut sections: BTreeMap<Section, (Vec<usize>, (usize, i64))> = BTreeMap::new();
    let mut owners = BTreeMap::new();
    for (position, row) in rows.iter().enumerate() {
        let (members, sum) = sections.entry(section(recording, row)).or_default();
        members.push(position);
        let (count, time) = interest(row);
        for sum in [sum, owners.entry(row.owner).or_default()] {
            *sum = (sum.0 + count, sum.1.saturating_add(time));
        }
    }
    let is_process = |section: &Section| matches!(section, Section::Process(_));
    let has_processes = sections.keys().any(is_process);
    let mut sections: Vec<_> = sections.into_iter().collect();
    sections.sort_by_key(|(section, (_, sum))| is_process(section).then_some(Reverse(*sum)));
    let mut open_rows = 0;
    let group = |(section, (mut members, _)): (Section, (Vec<usize>, _))| {
        let (name, open) = match section {
            Section::Lost => ("Lost data", true),
            Section::Cpus => ("CPUs", true),
            Section::Frequencies => ("CPU frequency and idle", !has_processes),
            Section::Gpus => ("GPU", members.len() <= OPEN_ROWS / 4 || !has_processes),
            Section::System => ("System", members.len() <= OPEN_ROWS / 4 || !has_processes),
            Section::Counters => ("Counters", !has_processes),
            Section::KernelEvents => ("Kernel events", !has_processes),
            Section::Process(process) => {
                // The main thread, then the other threads, then what belongs to the process as a whole.
                members.sort_by_key(|&position| match rows[position].owner {
                    Owner::Thread(thread) => {
                        let is_main = recording.tasks.processes[process].main_thread == Some(thread);
                        Reverse(Some((is_main, owners[&rows[position].owner])))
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
        });
        Outline { groups: &self.groups, rows: rows.collect() }
    }
}
