//! Self and total cost by function, module, source line, thread or process.

use std::cmp::Reverse;
use std::hash::Hash;

use proftrace_model::{
    Frame, FunctionId, Id, LocationId, ModuleId, ProcessId, Profile, Recording, StackId, StringId, Table, ThreadId,
};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::{Cost, Measure, StackCosts};

const STACKS_PER_JOB: usize = 1 << 16;
/// Nearly all locations have no more frames than this.
const FEW_FRAMES: usize = 3;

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
    fn by_frame(profile: &Profile, costs: &StackCosts, key: impl Fn(&Frame) -> Key) -> Self {
        let mut rows = Vec::new();
        let mut row_numbers = FxHashMap::default();
        let (mut frame_rows, mut location_rows) = (FrameRows::default(), Vec::new());
        for location in profile.locations.ids() {
            let frames = profile.frames(location);
            for (frame, depth) in frames.iter().zip(1..) {
                let key = key(frame);
                let row = *row_numbers.entry(key).or_insert_with(|| {
                    rows.push(Row { key, own: Cost::default(), total: Cost::default(), inlined: true });
                    rows.len() as u32 - 1
                });
                rows[row as usize].inlined &= depth < frames.len();
                location_rows.push(row);
            }
            frame_rows.push(&location_rows);
            location_rows.clear();
        }
        let row_count = rows.len();
        let sums = (0..costs.len()).into_par_iter().with_min_len(STACKS_PER_JOB.max(row_count)).fold(
            || Sums::new(row_count),
            |mut sums, stack| {
                let stack = StackId::from_index(stack);
                sums.add_stack(&frame_rows, stack, &profile.stacks[stack], costs[stack]);
                sums
            },
        );
        for sums in sums.collect::<Vec<_>>() {
            for ((row, own), (total, _)) in rows.iter_mut().zip(sums.own).zip(sums.total) {
                row.own += own;
                row.total += total;
            }
        }
        Self::sorted(rows.into_iter())
    }
}

/// One worker's sums, by row.
struct Sums {
    own: Vec<Cost>,
    /// Each with the last stack that was added to it, which keeps recursion from counting twice.
    total: Vec<(Cost, StackId)>,
    /// The rows of the stack at hand.
    path: Vec<u32>,
}

impl Sums {
    fn new(rows: usize) -> Self {
        Self {
            own: vec![Cost::default(); rows],
            total: vec![(Cost::default(), StackId(u32::MAX)); rows],
            path: Vec::new(),
        }
    }

    /// How many frames a location has and whether one recurses are both unpredictable, so neither is a branch here.
    #[inline]
    fn add_stack(&mut self, frame_rows: &FrameRows, stack: StackId, locations: &[LocationId], cost: Cost) {
        if locations.is_empty() || cost.is_zero() {
            return;
        }
        self.path.clear();
        for &location in locations {
            let (few, count) = &frame_rows.by_location[location];
            if *count as usize <= FEW_FRAMES {
                let length = self.path.len() + *count as usize;
                self.path.extend_from_slice(few);
                self.path.truncate(length);
            } else {
                self.path.extend_from_slice(&frame_rows.many[few[0] as usize..][..*count as usize]);
            }
        }
        self.own[self.path[0] as usize] += cost;
        for &row in &self.path {
            let (total, counted) = &mut self.total[row as usize];
            let mask = -i64::from(std::mem::replace(counted, stack) != stack);
            total.weight = total.weight.wrapping_add(cost.weight & mask);
            total.samples = total.samples.wrapping_add(cost.samples & mask);
        }
    }
}

/// The row of each frame of each location, laid out so that the hot loop reads nothing else.
#[derive(Default)]
struct FrameRows {
    /// The rows and their count. For more than fit, the first entry is where they start in `many`.
    by_location: Table<LocationId, ([u32; FEW_FRAMES], u32)>,
    many: Vec<u32>,
}

impl FrameRows {
    fn push(&mut self, rows: &[u32]) {
        let mut few = [self.many.len() as u32; FEW_FRAMES];
        match few.get_mut(..rows.len()) {
            Some(room) => room.copy_from_slice(rows),
            None => self.many.extend_from_slice(rows),
        }
        self.by_location.push((few, rows.len() as u32));
    }
}
