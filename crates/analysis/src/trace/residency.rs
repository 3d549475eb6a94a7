//! How long each CPU stayed at each frequency or in each idle state.

use std::collections::BTreeMap;

use proftrace_model::trace::{Owner, TrackKind};
use proftrace_model::{Id, Nanos, Recording};

use super::{add, trace_end};

/// For each CPU, the time spent at each value.
pub type Residency = BTreeMap<u32, BTreeMap<i64, Nanos>>;

/// The residency of the per-CPU counter of that name. A value holds until the next, or until data is lost.
pub fn residency(recording: &Recording, counter: &str) -> Residency {
    let trace = &recording.trace;
    let mut readings = Vec::new();
    for track in trace.tracks.iter() {
        let wanted = track.kind == TrackKind::Counter && &recording.strings[track.name] == counter;
        readings.push(if let (true, Owner::Cpu(cpu)) = (wanted, track.owner) { Some((cpu, Vec::new())) } else { None });
    }
    for counter in trace.counters.iter() {
        if let (Some((_, readings)), Some(value)) = (&mut readings[counter.track.index()], counter.value.float()) {
            readings.push((counter.time, value as i64));
        }
    }
    // One CPU can report another's frequency, so a loss on any of them ends a value.
    let mut gaps = recording.problems.gaps.clone();
    gaps.sort_by_key(|gap| gap.start);
    let mut residency = Residency::new();
    for (cpu, readings) in readings.into_iter().flatten() {
        let mut gaps = gaps.iter().peekable();
        let ends = readings.iter().skip(1).map(|reading| reading.0).chain([trace_end(recording)]);
        for (&(time, value), end) in readings.iter().zip(ends) {
            while gaps.next_if(|gap| gap.end <= time).is_some() {}
            let end = gaps.peek().map_or(end, |gap| end.min(gap.start));
            if time < end {
                add(residency.entry(cpu).or_default().entry(value).or_default(), end.saturating_sub(time));
            }
        }
    }
    residency
}
