//! The processes and threads of a comparison. Their numbers differ from run to run, so they go by name.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use proftrace_analysis::diff::{Families, Side};
use proftrace_analysis::{Breakdown, Measure};
use proftrace_model::{Table, ThreadId};
use serde_json::{Value, json};

use super::Run;
use crate::names::NameList;
use crate::profile::Scope;

pub struct NamedTasks {
    processes: Vec<String>,
    /// Each with its process's position.
    threads: Vec<(u32, String)>,
    /// For each run, the position of each of its threads.
    positions: Vec<Table<ThreadId, u32>>,
}

/// The name of the one process that a side has samples of.
fn only_process(runs: &[Run], side: Side) -> Option<String> {
    let mut names = BTreeSet::new();
    for Run { recording, measure, .. } in runs.iter().filter(|run| run.side == side) {
        let rows = Breakdown::by_process(recording, measure.as_ref()?).rows;
        names.extend(rows.iter().map(|row| recording.process_name(row.key).into_owned()));
    }
    names.pop_first().filter(|_| names.is_empty())
}

impl NamedTasks {
    pub fn new(runs: &[Run]) -> Self {
        // As with `app` and `app-new`, one program a side is the same program whatever it is called.
        let programs = only_process(runs, Side::Before).zip(only_process(runs, Side::After));
        let names_in = |Run { recording, .. }: &Run| -> Vec<[String; 2]> {
            let names = recording.tasks.threads.entries().map(|(id, thread)| {
                [recording.process_name(thread.process), recording.thread_name(id)].map(|name| match &programs {
                    Some((before, after)) if name == *before => after.clone(),
                    _ => name.into_owned(),
                })
            });
            names.collect()
        };
        let names: Vec<_> = runs.iter().map(names_in).collect();
        let [process_families, thread_families] = [0, 1].map(|part| {
            let of_runs = runs.iter().zip(&names);
            Families::new(of_runs.flat_map(|(run, names)| names.iter().map(move |pair| (run.side, &*pair[part]))))
        });
        let (mut processes, mut threads, mut known) = (NameList::default(), Vec::new(), BTreeMap::new());
        let mut position = |[process, thread]: &[String; 2]| {
            let key = (processes.position(process_families.name(process)), thread_families.name(thread).to_owned());
            *known.entry(key).or_insert_with_key(|key| {
                threads.push(key.clone());
                threads.len() as u32 - 1
            })
        };
        let positions = names.iter().map(|names| names.iter().map(&mut position).collect()).collect();
        Self { processes: processes.in_order().into_iter().map(str::to_owned).collect(), threads, positions }
    }

    /// Which threads of a run lie in the scope.
    pub fn kept(&self, run: usize, scope: Scope) -> Table<ThreadId, bool> {
        let is_kept = |&thread: &u32| {
            scope.thread.is_none_or(|wanted| wanted == thread)
                && scope.process.is_none_or(|wanted| wanted == self.threads[thread as usize].0)
        };
        self.positions[run].iter().map(is_kept).collect()
    }

    /// Those that have samples, the costliest over all runs first, in the form that one recording gives its tasks.
    pub fn offered(&self, runs: &[Run], measures: &[Measure]) -> Value {
        let [mut processes, mut threads]: [BTreeMap<u32, u128>; 2] = Default::default();
        for ((run, measure), positions) in runs.iter().zip(measures).zip(&self.positions) {
            for row in Breakdown::by_thread(&run.recording, measure).rows {
                let (thread, weight) = (positions[row.key], u128::from(row.own.weight.unsigned_abs()));
                *threads.entry(thread).or_default() += weight;
                *processes.entry(self.threads[thread as usize].0).or_default() += weight;
            }
        }
        let whole = threads.values().sum::<u128>() as f64;
        let processes = ranked(processes, |id| (id, &self.processes[id as usize]));
        let threads = ranked(threads, |id| (self.threads[id as usize].0, &self.threads[id as usize].1));
        json!({"whole": whole, "processes": processes, "threads": threads})
    }
}

fn ranked<'a>(weights: BTreeMap<u32, u128>, process_and_name: impl Fn(u32) -> (u32, &'a String)) -> Vec<Value> {
    let mut weights = Vec::from_iter(weights);
    weights.sort_by_key(|&(_, weight)| Reverse(weight));
    let task = |(id, weight): (u32, u128)| {
        let (process, name) = process_and_name(id);
        json!({"id": id, "process": process, "name": name, "weight": weight as f64})
    };
    weights.into_iter().map(task).collect()
}
