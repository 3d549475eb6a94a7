//! Turns begins, ends and complete events, given in any order, into nested slices.

use std::cmp::Reverse;

use rayon::prelude::*;

use super::flows::{FlowAnchor, FlowPoint, FlowStep};
use super::lane::{Action, Lane, Mark, set_parent};
use super::{ArgSetId, Slice, SliceId, Trace, TrackId, UNFINISHED, end_time};
use crate::{Id, Nanos, Problems, StringId, pages};

/// How many levels of nesting are searched for the slice of an end or a flow, which keeps the work linear.
pub(super) const SEARCH_DEPTH: usize = 256;

/// What a slice says about itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct SliceLabel {
    pub name: StringId,
    pub category: StringId,
    pub args: ArgSetId,
}

impl From<StringId> for SliceLabel {
    fn from(name: StringId) -> Self {
        Self { name, ..Self::default() }
    }
}

/// What readers have added and [`Trace::build_slices`] has yet to pair and nest.
#[derive(Clone, Debug, Default)]
pub(super) struct Pending {
    lanes: Vec<Lane>,
    end_labels: Vec<(StringId, ArgSetId)>,
    flows: Vec<FlowPoint>,
}

/// The slice builder. Ids are final at once; durations and nesting are set by [`crate::Recording::finish_trace`].
/// Begins and ends at one instant keep the order of the calls. Of two complete slices that start together, the longer
/// is the parent.
impl Trace {
    #[inline(always)]
    pub fn begin(&mut self, track: TrackId, time: Nanos, label: SliceLabel) -> SliceId {
        self.add_slice(track, time, UNFINISHED, label, Action::Begin)
    }

    /// Ends the innermost open slice, or the innermost called `name` if there is one. The slice gains `args`.
    #[inline(always)]
    pub fn end(&mut self, track: TrackId, time: Nanos, name: StringId, args: ArgSetId) {
        if name.is_empty() && args == ArgSetId::EMPTY {
            return self.mark(track, time, Action::End);
        }
        self.mark(track, time, Action::LabelledEnd(self.pending.end_labels.len() as u32));
        self.pending.end_labels.push((name, args));
    }

    /// A negative duration means that the slice is unfinished.
    pub fn complete(&mut self, track: TrackId, time: Nanos, duration: Nanos, label: SliceLabel) -> SliceId {
        self.add_slice(track, time, duration.max(UNFINISHED), label, Action::Complete)
    }

    pub fn instant(&mut self, track: TrackId, time: Nanos, label: SliceLabel) -> SliceId {
        self.add_slice(track, time, 0, label, Action::Instant)
    }

    /// Leaves the track's open slices unfinished, because their ends may be among data lost at that time.
    pub fn abandon(&mut self, track: TrackId, time: Nanos) {
        self.mark(track, time, Action::Abandon);
    }

    /// Adds a point of the flow `id`. Its points are joined in the order of time.
    pub fn flow(&mut self, id: u64, time: Nanos, anchor: FlowAnchor, step: FlowStep) {
        self.pending.flows.push(FlowPoint { id, time, anchor, step });
    }

    #[inline(always)]
    fn add_slice(
        &mut self,
        track: TrackId,
        time: Nanos,
        duration: Nanos,
        SliceLabel { name, category, args }: SliceLabel,
        action: fn(SliceId) -> Action,
    ) -> SliceId {
        let id = SliceId::from_index(self.slices.len());
        self.slices.push(Slice { time, duration, track, name, category, args, parent: SliceId::NONE, depth: 0 });
        self.mark(track, time, action(id));
        id
    }

    #[inline(always)]
    fn mark(&mut self, track: TrackId, time: Nanos, action: Action) {
        let lanes = &mut self.pending.lanes;
        if lanes.len() <= track.index() {
            lanes.resize_with(track.index() + 1, Lane::default);
        }
        lanes[track.index()].add(Mark { time, action }, &mut self.slices);
    }

    pub(super) fn build_slices(&mut self, problems: &mut Problems) {
        let Pending { mut lanes, end_labels, flows } = std::mem::take(&mut self.pending);
        lanes.par_iter_mut().for_each(|lane| lane.sort(&self.slices));
        // Begins that are to be paired again are unfinished until then.
        for mark in lanes.iter().flat_map(|lane| &lane.waiting) {
            if let Action::Begin(slice) = mark.action {
                self.slices.duration[slice.index()] = UNFINISHED;
            }
        }
        let mut ends = Vec::new();
        if !flows.is_empty() || lanes.iter().any(|lane| !lane.waiting.is_empty()) {
            let rows = self.slices.time.par_iter().zip(&self.slices.duration);
            ends = rows.map(|(&time, &duration)| end_time(time, duration, Nanos::MAX)).collect();
        }
        self.slice_order.reserve_exact(self.slices.len());
        let mut stray_ends = 0;
        for mut lane in lanes {
            let marks = std::mem::take(&mut lane.waiting);
            self.pair(&mut lane, &marks, &end_labels, &mut ends);
            let first = self.slice_order.len();
            pages::append(&mut self.slice_order, &lane.placed);
            if marks.iter().any(|mark| matches!(mark.action, Action::Complete(_))) {
                self.nest_by_time(first, &mut ends);
            }
            stray_ends += lane.stray_ends.len() as u64;
        }
        let unfinished = self.slices.duration.iter().filter(|&&duration| duration == UNFINISHED).count();
        count_stray_ends(problems, stray_ends);
        problems.warn("unfinished_slices", unfinished as u64, || {
            "their ends came after the trace or were lost, so they are left out of durations".to_owned()
        });
        self.join_flows(flows, &ends, problems);
    }

    /// Pairs a track's begins and ends, and nests by them alone.
    fn pair(&mut self, lane: &mut Lane, marks: &[Mark], end_labels: &[(StringId, ArgSetId)], ends: &mut [Nanos]) {
        for &Mark { time, action } in marks {
            let (name, args) = match action {
                Action::Begin(slice) => {
                    lane.begin(slice, &mut self.slices);
                    continue;
                }
                Action::Instant(slice) | Action::Complete(slice) => {
                    lane.place(slice, &mut self.slices);
                    continue;
                }
                Action::Abandon => {
                    lane.open.drain(..).for_each(|slice| ends[slice.index()] = time);
                    continue;
                }
                Action::End => Default::default(),
                Action::LabelledEnd(label) => end_labels[label as usize],
            };
            let searched = lane.open.iter().rev().take(if name.is_empty() { 0 } else { SEARCH_DEPTH });
            let skipped = searched.into_iter().position(|slice| self.slices.name[slice.index()] == name);
            if let Some(row) = lane.end(time, skipped.unwrap_or(0), &mut self.slices) {
                ends[row] = time;
                self.slices.args[row] = self.args.join(self.slices.args[row], args);
            }
        }
    }

    /// Puts each of the last track's slices inside the innermost one that covers it.
    fn nest_by_time(&mut self, first: usize, ends: &mut [Nanos]) {
        let mut order = std::mem::take(&mut self.slice_order);
        order[first..].sort_by_key(|slice| (self.slices.time[slice.index()], Reverse(ends[slice.index()])));
        let mut open: Vec<SliceId> = Vec::new();
        for &slice in &order[first..] {
            let (row, time) = (slice.index(), self.slices.time[slice.index()]);
            let unfinished = self.slices.duration[row] == UNFINISHED;
            let covers = |outer: Nanos| time < outer && (ends[row] <= outer || unfinished);
            while open.pop_if(|outer| !covers(ends[outer.index()])).is_some() {}
            if let Some(parent) = open.last() {
                ends[row] = ends[row].min(ends[parent.index()]);
            }
            set_parent(&mut self.slices, slice, open.last());
            open.push(slice);
        }
        self.slice_order = order;
    }
}

pub(super) fn count_stray_ends(problems: &mut Problems, count: u64) {
    problems.warn("stray_ends", count, || {
        "their slices began before the trace or in lost data, and are left out; start tracing earlier".to_owned()
    });
}
