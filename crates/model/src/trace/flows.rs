//! Joins the points of each flow into arrows between slices.

use rayon::prelude::*;

use super::builder::SEARCH_DEPTH;
use super::{Flow, SliceId, Trace, TrackId};
use crate::{Id, Nanos, Problems, Table};

/// The slice that a flow passes through.
#[derive(Clone, Copy, Debug)]
pub enum FlowAnchor {
    Slice(SliceId),
    /// The innermost slice on that track at the time.
    Enclosing(TrackId),
    /// The first slice on that track that starts at the time or later.
    Next(TrackId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlowStep {
    /// Starts the flow afresh.
    Begin,
    /// Continues the flow, or starts it if it is not under way.
    Step,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct FlowPoint {
    pub id: u64,
    pub time: Nanos,
    pub anchor: FlowAnchor,
    pub step: FlowStep,
}

impl Trace {
    /// `ends` tells when each slice ends.
    pub(super) fn join_flows(&mut self, points: Vec<FlowPoint>, ends: &[Nanos], problems: &mut Problems) {
        let mut by_track: Table<TrackId, &[SliceId]> = vec![&[][..]; self.tracks.len()].into();
        let track_of = |slice: &SliceId| self.slices.track[slice.index()];
        if points.iter().any(|point| !matches!(point.anchor, FlowAnchor::Slice(_))) {
            let runs = self.slice_order.chunk_by(|a, b| track_of(a) == track_of(b));
            runs.for_each(|slices| by_track[track_of(&slices[0])] = slices);
        }
        // In the order of the file, each search goes through nearly the same slices as the one before.
        let anchor = |point: FlowPoint| (point, self.anchored_slice(point, &by_track, ends));
        let mut points: Vec<_> = points.into_par_iter().map(anchor).collect();
        points.par_sort_by_key(|(point, _)| (point.id, point.time));
        let mut unbound = 0;
        for flow in points.chunk_by(|a, b| a.0.id == b.0.id) {
            let mut last = None;
            for &(FlowPoint { step, .. }, slice) in flow {
                let Some(to) = slice else {
                    unbound += 1;
                    last = last.filter(|_| step == FlowStep::Step);
                    continue;
                };
                if let Some(from) = last.filter(|_| step != FlowStep::Begin) {
                    self.flows.push(Flow { from, to });
                }
                last = (step != FlowStep::End).then_some(to);
            }
        }
        problems
            .note("unbound_flow_events", unbound, || "they lie in no slice, so their arrows are missing".to_owned());
    }

    fn anchored_slice(
        &self,
        point: FlowPoint,
        by_track: &Table<TrackId, &[SliceId]>,
        ends: &[Nanos],
    ) -> Option<SliceId> {
        let (time, start) = (point.time, |slice: &SliceId| self.slices.time[slice.index()]);
        match point.anchor {
            FlowAnchor::Slice(slice) => Some(slice),
            FlowAnchor::Next(track) => {
                let slices = by_track[track];
                slices.get(slices.partition_point(|slice| start(slice) < time)).copied()
            }
            FlowAnchor::Enclosing(track) => {
                let slices = by_track[track];
                let latest = *slices[..slices.partition_point(|slice| start(slice) <= time)].last()?;
                let parent =
                    |slice: &SliceId| Some(self.slices.parent[slice.index()]).filter(|&id| id != SliceId::NONE);
                let outwards = std::iter::successors(Some(latest), parent);
                outwards.take(SEARCH_DEPTH).find(|slice| ends[slice.index()] >= time)
            }
        }
    }
}
