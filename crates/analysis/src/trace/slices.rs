//! Slices by name.

use std::cmp::Reverse;
use std::ops::Range;

use proftrace_model::trace::{Durations, Slices, TrackId, TrackKind, UNFINISHED, end_time};
use proftrace_model::{Id, Nanos, Recording, StringId, pages};
use rayon::prelude::*;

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
    let mut times = pages::collect(slices.duration.iter().map(|&duration| duration.max(0)));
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
    let name_count = strings.iter().len();
    // A group is one name on one kind of track.
    let group_of = |(track, name): (&TrackId, &StringId)| Some(places[track.index()]? * name_count + name.index());
    let groups = || slices.track.iter().zip(&slices.name).map(group_of);
    let list_durations = || {
        let mut bounds = vec![0_u32; N * name_count + 1];
        groups().flatten().for_each(|group| bounds[group] += 1);
        (1..bounds.len()).for_each(|group| bounds[group] += bounds[group - 1]);
        let mut durations = pages::collect(std::iter::repeat_n(0, bounds[N * name_count] as usize));
        for (group, &duration) in groups().zip(&slices.duration).filter_map(|(group, row)| Some((group?, row))) {
            bounds[group] -= 1;
            durations[bounds[group] as usize] = duration;
        }
        (durations, bounds)
    };
    let add_self_times = || {
        let mut sums = vec![0; N * name_count];
        groups()
            .zip(self_times(slices))
            .for_each(|(group, time)| group.into_iter().for_each(|at| add(&mut sums[at], time)));
        sums
    };
    let ((mut durations, bounds), self_totals) = rayon::join(list_durations, add_self_times);
    let mut rest = &mut durations[..];
    std::array::from_fn(|place| {
        let used = (place * name_count..(place + 1) * name_count).filter(|&group| bounds[group] < bounds[group + 1]);
        let take = |group: usize| Some((group, rest.split_off_mut(..(bounds[group + 1] - bounds[group]) as usize)?));
        let summarize = |(group, durations): (usize, &mut [Nanos])| {
            let unfinished = durations.iter().filter(|&&duration| duration == UNFINISHED).count();
            // They are the least of all.
            if let Some(last) = unfinished.checked_sub(1) {
                durations.select_nth_unstable(last);
            }
            SliceStats {
                name: StringId::from_index(group % name_count),
                durations: Durations::of(&mut durations[unfinished..]),
                self_time: self_totals[group],
                unfinished: unfinished as u64,
            }
        };
        let mut stats: Vec<_> = used.filter_map(take).collect::<Vec<_>>().into_par_iter().map(summarize).collect();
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
