//! Slices by name.

use std::cmp::Reverse;
use std::ops::Range;

use proftrace_model::trace::{Durations, Slices, TrackKind, UNFINISHED, end_time};
use proftrace_model::{Id, Nanos, Recording, StringId};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{add, trace_end};

#[derive(Clone, Copy, Debug)]
pub struct SliceStats {
    pub name: StringId,
    /// Of the finished ones.
    pub durations: Durations,
    pub self_time: Nanos,
    pub unfinished: u64,
}

/// Each slice's duration without that of its children, and 0 if it is unfinished.
pub(super) fn self_times(slices: &Slices) -> Vec<Nanos> {
    let mut times: Vec<Nanos> = slices.duration.iter().map(|&duration| duration.max(0)).collect();
    for (parent, &duration) in slices.parent.iter().zip(&slices.duration) {
        if let Some(time) = times.get_mut(parent.index()) {
            *time = (*time - duration.max(0)).max(0);
        }
    }
    times
}

/// For each kind of track, its slices by name, with the greatest total first.
pub fn slice_stats<const N: usize>(recording: &Recording, kinds: [TrackKind; N]) -> [Vec<SliceStats>; N] {
    let Recording { trace, strings, .. } = recording;
    let slices = &trace.slices;
    let places: Vec<_> = trace.tracks.iter().map(|track| kinds.iter().position(|&kind| kind == track.kind)).collect();
    let rows = || (0..slices.len()).filter_map(|row| Some((row, places[slices.track[row].index()]?)));
    let list_durations = || {
        let mut groups = kinds.map(|_| FxHashMap::<StringId, (Vec<Nanos>, u64)>::default());
        for (row, place) in rows() {
            let (durations, unfinished) = groups[place].entry(slices.name[row]).or_default();
            match slices.duration[row] {
                UNFINISHED => *unfinished += 1,
                duration => durations.push(duration),
            }
        }
        groups
    };
    let add_self_times = || {
        let (times, mut sums) = (self_times(slices), kinds.map(|_| vec![0; strings.iter().len()]));
        rows().for_each(|(row, place)| add(&mut sums[place][slices.name[row].index()], times[row]));
        sums
    };
    let (mut groups, self_totals) = rayon::join(list_durations, add_self_times);
    std::array::from_fn(|place| {
        let summarize = |(name, (mut durations, unfinished)): (StringId, (Vec<_>, _))| SliceStats {
            name,
            durations: Durations::of(&mut durations),
            self_time: self_totals[place][name.index()],
            unfinished,
        };
        let mut stats: Vec<_> = std::mem::take(&mut groups[place]).into_par_iter().map(summarize).collect();
        stats.par_sort_unstable_by_key(|stats| (Reverse(stats.durations.total_ns), &strings[stats.name]));
        stats
    })
}

/// When the first slice of that name ran, with the instant of its end.
pub fn marker_window(recording: &Recording, name: &str) -> Option<Range<Nanos>> {
    let name = recording.strings.find(name)?;
    let first = recording.trace.slices.iter().filter(|slice| slice.name == name).min_by_key(|slice| slice.time)?;
    Some(first.time..end_time(first.time, first.duration, trace_end(recording)).saturating_add(1))
}
