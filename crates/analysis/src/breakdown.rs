//! Self and total cost by function, module, source line, thread or process.

use std::cmp::Reverse;
use std::hash::Hash;

use proftrace_model::{
    Frame, FunctionId, Id, LocationId, ModuleId, ProcessId, Profile, Recording, StackId, StringId, ThreadId,
};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::{Cost, Measure, StackCosts};

const STACKS_PER_JOB: usize = 1 << 16;

#[derive(Clone, Copy, Debug)]
pub struct Row<Key> {
    pub key: Key,
    /// Of the samples whose innermost frame has the key.
    pub own: Cost,
    /// Of the samples with the key anywhere in their stack, each counted once however deep it recurses.
    pub total: Cost,
    /// Whether every frame with the key was inlined into another.
    pub inlined: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourceLine {
    pub function: FunctionId,
    pub file: StringId,
    pub line: u32,
}

/// Rows that have any cost, the largest own cost first.
#[derive(Clone, Debug)]
pub struct Breakdown<Key> {
    pub rows: Vec<Row<Key>>,
}

impl Breakdown<FunctionId> {
    pub fn by_function(profile: &Profile, costs: &StackCosts) -> Self {
        Self::by_frame(profile, costs, |frame| frame.function)
    }
}

impl Breakdown<ModuleId> {
    pub fn by_module(profile: &Profile, costs: &StackCosts) -> Self {
        Self::by_frame(profile, costs, |frame| profile.functions[frame.function].module)
    }
}

impl Breakdown<SourceLine> {
    pub fn by_line(profile: &Profile, costs: &StackCosts) -> Self {
        Self::by_frame(profile, costs, |&Frame { function, file, line }| SourceLine { function, file, line })
    }
}

impl Breakdown<ThreadId> {
    pub fn by_thread(recording: &Recording, measure: &Measure) -> Self {
        Self::by_task(recording, measure, recording.tasks.threads.len(), |thread| thread)
    }
}

impl Breakdown<ProcessId> {
    pub fn by_process(recording: &Recording, measure: &Measure) -> Self {
        let tasks = &recording.tasks;
        Self::by_task(recording, measure, tasks.processes.len(), |thread| tasks.threads[thread].process)
    }
}

impl<Key: Id> Breakdown<Key> {
    fn by_task(recording: &Recording, measure: &Measure, count: usize, key: impl Fn(ThreadId) -> Key) -> Self {
        let mut costs = vec![Cost::default(); count];
        measure.samples(&recording.profile).for_each(|(sample, cost)| costs[key(sample.thread).index()] += cost);
        let row = |(index, own)| Row { key: Key::from_index(index), own, total: own, inlined: false };
        Self::sorted(costs.into_iter().enumerate().map(row))
    }
}

impl<Key> Breakdown<Key> {
    fn sorted(rows: impl Iterator<Item = Row<Key>>) -> Self {
        let mut rows: Vec<_> = rows.filter(|row| !row.total.is_zero() || !row.own.is_zero()).collect();
        rows.sort_by_key(|row| Reverse((row.own.weight.unsigned_abs(), row.total.weight.unsigned_abs())));
        Self { rows }
    }

    pub fn sort_by_total(&mut self) {
        self.rows.sort_by_key(|row| Reverse(row.total.weight.unsigned_abs()));
    }
}

impl<Key: Copy + Eq + Hash> Breakdown<Key> {
    /// Groups by any property of a frame.
    pub fn by_frame(profile: &Profile, costs: &StackCosts, key: impl Fn(&Frame) -> Key) -> Self {
        let mut rows = Vec::new();
        let mut row_numbers = FxHashMap::default();
        let mut frame_rows = FrameRows { rows: Vec::new(), bounds: vec![0] };
        for location in profile.locations.ids() {
            let frames = profile.frames(location);
            for (frame, depth) in frames.iter().zip(1..) {
                let key = key(frame);
                let row = *row_numbers.entry(key).or_insert_with(|| {
                    rows.push(Row { key, own: Cost::default(), total: Cost::default(), inlined: true });
                    rows.len() as u32 - 1
                });
                rows[row as usize].inlined &= depth < frames.len();
                frame_rows.rows.push(row);
            }
            frame_rows.bounds.push(frame_rows.rows.len() as u32);
        }
        let row_count = rows.len();
        let sums = (0..costs.len()).into_par_iter().with_min_len(STACKS_PER_JOB.max(row_count)).fold(
            || vec![Sums::default(); row_count],
            |mut sums, stack| {
                let stack = StackId::from_index(stack);
                frame_rows.add_stack(&mut sums, stack, &profile.stacks[stack], costs[stack]);
                sums
            },
        );
        for sums in sums.collect::<Vec<_>>() {
            for (row, sums) in rows.iter_mut().zip(sums) {
                row.own += sums.own;
                row.total += sums.total;
            }
        }
        Self::sorted(rows.into_iter())
    }
}

#[derive(Clone, Copy, Default)]
struct Sums {
    own: Cost,
    total: Cost,
    /// The last stack that was added to `total`, which keeps recursion from counting twice.
    counted: Option<StackId>,
}

/// The row of each frame of each location, laid out so that the hot loop reads nothing else.
struct FrameRows {
    rows: Vec<u32>,
    bounds: Vec<u32>,
}

impl FrameRows {
    #[inline]
    fn of(&self, location: LocationId) -> &[u32] {
        &self.rows[self.bounds[location.index()] as usize..self.bounds[location.index() + 1] as usize]
    }

    #[inline]
    fn add_stack(&self, sums: &mut [Sums], stack: StackId, locations: &[LocationId], cost: Cost) {
        let Some(&leaf) = locations.first().filter(|_| !cost.is_zero()) else { return };
        sums[self.of(leaf)[0] as usize].own += cost;
        for &location in locations {
            for &row in self.of(location) {
                let sums = &mut sums[row as usize];
                if sums.counted.replace(stack) != Some(stack) {
                    sums.total += cost;
                }
            }
        }
    }
}
