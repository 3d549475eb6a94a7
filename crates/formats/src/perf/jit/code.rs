//! What one process generated, over time.

use std::collections::BTreeMap;
use std::ops::Range;

use proftrace_model::{Nanos, ProcessId, StringId, Strings};
use rustc_hash::FxHashMap;

pub type CodeByProcess = BTreeMap<ProcessId, Code>;

/// One piece of code. It lasts until a later load covers it.
#[derive(Clone, Debug, Default)]
pub struct Load {
    pub start: u64,
    pub size: u32,
    pub since: Nanos,
    /// If not, `since` only orders the loads, and an earlier one at the same address may be the one that ran.
    pub is_timed: bool,
    pub name: StringId,
    /// A range of [`Code::lines`], in the order of offsets.
    pub lines: Range<usize>,
}

/// The source of the code from an offset in its load up to the next line's.
#[derive(Clone, Copy, Debug)]
pub struct Line {
    pub offset: u32,
    pub file: StringId,
    pub number: u32,
}

#[derive(Debug, Default)]
pub struct Code {
    pub loads: Vec<Load>,
    pub lines: Vec<Line>,
    pub strings: Strings,
}

impl Code {
    pub fn line_at(&self, load: &Load, offset: u32) -> Option<Line> {
        let lines = &self.lines[load.lines.clone()];
        lines[..lines.partition_point(|line| line.offset <= offset)].last().copied()
    }

    /// Merges a perf map's entries with the jitdump's loads, and puts all in the order of time.
    ///
    /// What only the map lists lies beneath the dump's loads. If the dump `is_cut`, though, the entries after the last
    /// one that both files have are the dump's lost tail, and may have replaced any of its loads once it ends.
    pub fn merge(&mut self, map: Vec<Load>, is_cut: bool) {
        let key = |load: &Load| (load.start, load.size, load.name);
        let mut in_dump: FxHashMap<_, usize> = FxHashMap::default();
        if !map.is_empty() {
            self.loads.iter().for_each(|load| *in_dump.entry(key(load)).or_default() += 1);
        }
        let (mut loads, mut tail_start) = (Vec::new(), 0);
        for entry in map {
            match in_dump.get_mut(&key(&entry)) {
                Some(count @ 1..) => (*count, tail_start) = (*count - 1, loads.len()),
                _ => loads.push(entry),
            }
        }
        let dump_end = self.loads.iter().filter(|load| load.is_timed).map(|load| load.since).max();
        let tail = dump_end.filter(|_| is_cut).map(|end| (end, loads[tail_start..].to_vec()));
        loads.append(&mut self.loads);
        let untimed = loads.iter_mut().filter(|load| !load.is_timed);
        untimed.zip(Nanos::MIN + 1..).for_each(|(load, since)| load.since = since);
        if let Some((end, tail)) = tail {
            loads
                .extend(tail.into_iter().zip(1..).map(|(load, step)| Load { since: end.saturating_add(step), ..load }));
        }
        loads.sort_by_key(|load| load.since);
        self.loads = loads;
    }
}
