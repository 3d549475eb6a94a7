//! Puts kernel events in the order of time. Files are made of sorted runs of which few overlap, about one for each
//! CPU, so merging those costs much less than a general sort.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use rayon::prelude::*;

use super::{EventRef, KernelEvents, KindId};
use crate::{Id, Nanos};

/// How many stretches of time are merged side by side.
const STRETCHES: usize = 8;

struct Merger<'a> {
    order: &'a [EventRef],
    times: Vec<&'a [Nanos]>,
}

impl KernelEvents {
    /// Sorts `order` by time, keeping ties as they are.
    pub(super) fn sort(&mut self) {
        let merger = Merger { order: &self.order, times: self.tables.iter().map(|table| &*table.time).collect() };
        let count = self.order.len();
        let starts_run = |&index: &usize| merger.time_at(index) < merger.time_at(index - 1);
        let starts: Vec<usize> = (1..count).into_par_iter().filter(starts_run).collect();
        if starts.is_empty() {
            return;
        }
        let mut limits: Vec<_> = (1..STRETCHES).map(|index| merger.time_at(count * index / STRETCHES)).collect();
        limits.sort_unstable();
        let mut stretches = vec![Vec::new(); STRETCHES];
        for (mut start, end) in [0].iter().chain(&starts).copied().zip(starts.iter().copied().chain([count])) {
            while start < end {
                let stretch = limits.partition_point(|&limit| limit <= merger.time_at(start));
                let is_inside = |event: &EventRef| limits.get(stretch).is_none_or(|&limit| merger.time(*event) < limit);
                let length = self.order[start..end].partition_point(is_inside);
                stretches[stretch].push(start..start + length);
                start += length;
            }
        }
        let mut sorted = filled(EventRef { kind: KindId(0), row: 0 }, count);
        let mut rest = &mut sorted[..];
        let with_room = |runs: Vec<Range<usize>>| {
            let room;
            (room, rest) = std::mem::take(&mut rest).split_at_mut(runs.iter().map(Range::len).sum());
            (runs, room)
        };
        let stretches: Vec<_> = stretches.into_iter().map(with_room).collect();
        stretches.into_par_iter().with_max_len(1).for_each(|(runs, room)| merger.merge(runs, room));
        self.order = sorted;
    }
}

/// A long vector, whose pages are touched on all cores.
pub(super) fn filled<T: Clone + Send>(value: T, length: usize) -> Vec<T> {
    rayon::iter::repeat_n(value, length).with_min_len(1 << 16).collect()
}

impl Merger<'_> {
    #[inline(always)]
    fn time(&self, event: EventRef) -> Nanos {
        self.times[event.kind.index()][event.row as usize]
    }

    #[inline(always)]
    fn time_at(&self, index: usize) -> Nanos {
        self.time(self.order[index])
    }

    /// A run joins the heap only when its first event is due, which keeps the heap small.
    fn merge(&self, runs: Vec<Range<usize>>, sorted: &mut [EventRef]) {
        let mut waiting: Vec<_> = runs.into_iter().map(|run| (self.time_at(run.start), run.start, run.end)).collect();
        waiting.sort_unstable_by_key(|&run| Reverse(run));
        let mut active = BinaryHeap::new();
        for slot in sorted {
            if let Some(run) = waiting.pop_if(|run| active.peek().is_none_or(|Reverse(first)| &*run < first)) {
                active.push(Reverse(run));
            }
            let Some(mut first) = active.peek_mut() else { break };
            let Reverse((_, index, end)) = *first;
            *slot = self.order[index];
            if index + 1 < end {
                *first = Reverse((self.time_at(index + 1), index + 1, end));
            } else {
                PeekMut::pop(first);
            }
        }
    }
}
