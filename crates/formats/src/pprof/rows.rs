//! Sums a recording's samples into pprof's rows: one for each distinct stack, thread and set of labels.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use proftrace_model::{Format, Id, LabelSetId, Profile, Recording, StackId, Stacks, Table, ThreadId};
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::schema::SAMPLE_COUNT;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Row {
    pub stack: StackId,
    pub thread: ThreadId,
    pub labels: LabelSetId,
}

pub struct Rows {
    /// The name and unit of each value.
    pub columns: Vec<(String, String)>,
    pub rows: Vec<Row>,
    values: Vec<i64>,
}

impl Rows {
    pub fn new(recording: &Recording, used: &[StackId]) -> Self {
        let events = &recording.profile.events;
        let mut columns = Vec::new();
        let mut places = Vec::new();
        for event in events {
            // The counts of a pprof file are events of their own already.
            let has_count = recording.format != Format::Pprof && event.samples.iter().any(|s| s.weight != s.count);
            if has_count {
                let prefix = if events.len() == 1 { String::new() } else { format!("{}_", event.name) };
                columns.push((prefix + SAMPLE_COUNT, "count".to_owned()));
            }
            places.push((columns.len(), has_count));
            columns.push((event.name.clone(), event.unit.name().to_owned()));
        }

        let first_equal = first_equal_stacks(&recording.profile.stacks, used);
        let (mut rows, mut values) = (Vec::new(), Vec::<i64>::new());
        // Most stacks occur in one row, which is then found without hashing.
        let mut first_row: Table<StackId, u32> = vec![u32::MAX; first_equal.len()].into();
        let mut later_rows = FxHashMap::default();
        for (event, (column, has_count)) in events.iter().zip(places) {
            for sample in event.samples.iter() {
                let row = Row { stack: first_equal[sample.stack], thread: sample.thread, labels: sample.labels };
                let (first, next) = (&mut first_row[row.stack], rows.len() as u32);
                let index = match rows.get(*first as usize) {
                    None => {
                        *first = next;
                        next
                    }
                    Some(known) if *known == row => *first,
                    Some(_) => *later_rows.entry(row).or_insert(next),
                };
                if index == next {
                    rows.push(row);
                    values.resize(values.len() + columns.len(), 0);
                }
                let at = index as usize * columns.len() + column;
                values[at] = values[at].saturating_add(sample.weight);
                if has_count {
                    values[at - 1] = values[at - 1].saturating_add(sample.count);
                }
            }
        }
        Self { columns, rows, values }
    }

    pub fn values(&self, row: usize) -> &[i64] {
        &self.values[row * self.columns.len()..][..self.columns.len()]
    }
}

pub fn used_stacks(profile: &Profile) -> Vec<StackId> {
    let mut is_used = vec![false; profile.stacks.len()];
    profile.events.iter().flat_map(|event| &event.samples.stack).for_each(|stack| is_used[stack.index()] = true);
    profile.stacks.ids().filter(|stack| is_used[stack.index()]).collect()
}

/// For each used stack, the first one with the same locations.
fn first_equal_stacks(stacks: &Stacks, used: &[StackId]) -> Table<StackId, StackId> {
    /// Equal stacks have one hash, so each share of the hashes is searched on its own.
    const SHARES: u64 = 8;
    let hash_of = |&stack: &StackId| FxBuildHasher.hash_one(&stacks[stack]);
    let hashes: Vec<u64> = used.par_iter().map(hash_of).collect();
    let repeats_in = |share| {
        let mut seen = HashTable::with_capacity(used.len() / SHARES as usize);
        // The table goes by the lowest and the highest bits.
        let own = used.iter().zip(&hashes).filter(|&(_, hash)| (hash >> 32) % SHARES == share);
        let with_first = own.map(|(&stack, &hash)| {
            (stack, *seen.entry(hash, |&other| stacks[other] == stacks[stack], hash_of).or_insert(stack).get())
        });
        with_first.filter(|(stack, first)| stack != first).collect()
    };
    let repeats: Vec<Vec<_>> = (0..SHARES).into_par_iter().map(repeats_in).collect();
    let mut first_equal: Table<StackId, StackId> = stacks.ids().collect();
    repeats.into_iter().flatten().for_each(|(stack, first)| first_equal[stack] = first);
    first_equal
}
