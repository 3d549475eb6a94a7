//! The slices and thread states of traces, summed by name.

use std::collections::BTreeMap;

use proftrace_model::trace::{SliceId, TaskState, UNFINISHED, end_time};
use proftrace_model::{Id, Recording, StringId, ThreadId};
use rustc_hash::FxHashMap;

use super::Side;
use super::names::Families;
use super::noise::{Change, Judge, Reading, Summary};

pub const SLEEPING: &str = "sleeping";
const RUNNABLE: &str = "waiting for a CPU";

/// The slices of one name, or one state of the threads of one name.
#[derive(Clone, Debug)]
pub struct SpanChange {
    pub name: String,
    /// Empty for slices.
    pub state: &'static str,
    pub time: Change,
    /// How many spans a run has on each side.
    pub counts: [f64; 2],
}

#[derive(Clone, Copy, Default)]
struct Sum {
    time: Reading,
    count: f64,
}

impl Sum {
    fn add(&mut self, other: Self) {
        self.time += other.time;
        self.count += other.count;
    }

    fn of_span(nanos: i64) -> Self {
        Self { time: Reading::timed(nanos as f64, 1.0), count: 1.0 }
    }
}

#[derive(Default)]
pub struct SpanTable {
    sides: Vec<Side>,
    /// By name and state: the number of a run, and a sum in it.
    rows: BTreeMap<(String, &'static str), Vec<(usize, Sum)>>,
}

impl SpanTable {
    fn add(&mut self, name: &str, state: &'static str, sum: Sum) {
        self.rows.entry((name.to_owned(), state)).or_default().push((self.sides.len() - 1, sum));
    }

    /// Unfinished slices have no length, and a slice inside one of its own name is part of that one.
    pub fn add_slices(&mut self, side: Side, recording: &Recording) {
        self.sides.push(side);
        let slices = &recording.trace.slices;
        let mut by_name: FxHashMap<StringId, (Sum, Option<SliceId>)> = FxHashMap::default();
        for &id in &recording.trace.slice_order {
            let slice = slices.get(id.index());
            if slice.duration == UNFINISHED {
                continue;
            }
            let (sum, outer) = by_name.entry(slice.name).or_default();
            let is_nested = outer.map(|outer| slices.get(outer.index())).is_some_and(|outer| {
                outer.track == slice.track
                    && outer.depth < slice.depth
                    && slice.time < outer.time.saturating_add(outer.duration)
            });
            if !is_nested {
                *outer = Some(id);
            }
            sum.add(Sum::of_span(if is_nested { 0 } else { slice.duration }));
        }
        by_name.into_iter().for_each(|(name, (sum, _))| self.add(&recording.strings[name], "", sum));
    }

    pub fn add_thread_states(&mut self, side: Side, recording: &Recording) {
        self.sides.push(side);
        let trace_end = recording.span.as_ref().map_or(0, |span| span.end);
        let mut by_thread: FxHashMap<(ThreadId, TaskState), Sum> = FxHashMap::default();
        recording.visit_thread_states(|span| {
            let nanos = end_time(span.time, span.duration, trace_end).saturating_sub(span.time);
            by_thread.entry((span.thread, span.state)).or_default().add(Sum::of_span(nanos));
        });
        for ((thread, state), sum) in by_thread {
            let state = match state {
                _ if recording.tasks.threads[thread].tid == 0 => continue,
                TaskState::Running => "running",
                TaskState::Runnable | TaskState::Preempted => RUNNABLE,
                TaskState::Sleeping => SLEEPING,
                TaskState::Blocked => "blocked",
                TaskState::Stopped | TaskState::Traced => "stopped",
                TaskState::Unknown | TaskState::Idle | TaskState::Parked | TaskState::Dead => continue,
            };
            self.add(&recording.thread_name(thread), state, sum);
        }
    }

    fn merge_numbered(self) -> BTreeMap<(String, &'static str), Vec<(usize, Sum)>> {
        let names = self.rows.iter().flat_map(|((name, _), sums)| sums.iter().map(|sum| (self.sides[sum.0], &**name)));
        let families = Families::new(names);
        let mut merged: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for ((name, state), sums) in &self.rows {
            merged.entry((families.name(name).to_owned(), *state)).or_default().extend(sums);
        }
        merged
    }

    /// `elapsed` is the length of a run.
    pub fn finish(self, elapsed: f64) -> Vec<SpanChange> {
        let sides = self.sides.clone();
        let summarize = |(key, sums): ((String, &'static str), Vec<(usize, Sum)>)| {
            let mut by_run = vec![Sum::default(); sides.len()];
            sums.into_iter().for_each(|(run, sum)| by_run[run].add(sum));
            let [mut times, mut counts] = [[Summary::default(); 2]; 2];
            for (&side, sum) in sides.iter().zip(by_run) {
                times[side as usize].add(sum.time);
                counts[side as usize].add(Reading::exact(sum.count));
            }
            (key, times, counts.map(|side| side.mean()))
        };
        let rows: Vec<_> = self.merge_numbered().into_iter().map(summarize).collect();
        let largest = rows.iter().flat_map(|row| row.1).map(|side| side.mean()).fold(0.0, f64::max);
        let judge = Judge::new(rows.iter().map(|row| row.1), largest.min(elapsed), 0.0);
        rows.into_iter()
            .map(|((name, state), times, counts)| SpanChange { name, state, time: judge.judge(&times), counts })
            .collect()
    }
}
