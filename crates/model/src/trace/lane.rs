//! One track's slices while they are built.
//!
//! Most tracks are plain begins and ends in the order of time, which are paired as they come. From the first mark that
//! is not, a track's marks wait until the trace is finished.

use super::{SliceId, Slices};
use crate::{Id, Nanos};

#[derive(Clone, Copy, Debug)]
pub(super) enum Action {
    Begin(SliceId),
    Instant(SliceId),
    Complete(SliceId),
    End,
    /// Has an index into the builder's labels, which keeps all marks small.
    LabelledEnd(u32),
    Abandon,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Mark {
    pub time: Nanos,
    pub action: Action,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Lane {
    /// The slices that have been paired and nested, in the order of time.
    pub placed: Vec<SliceId>,
    pub open: Vec<SliceId>,
    /// The ends that had no begin, each with the number of slices before it.
    pub stray_ends: Vec<(usize, Nanos)>,
    /// The time of the last mark that did not wait. Those before 0 all wait, so no duration here is capped.
    latest: Nanos,
    /// In the order of the file.
    pub waiting: Vec<Mark>,
}

impl Lane {
    #[inline(always)]
    pub fn add(&mut self, Mark { time, action }: Mark, slices: &mut Slices) {
        let is_next = self.waiting.is_empty() && self.latest <= time;
        match action {
            Action::Begin(slice) if is_next => self.begin(slice, slices),
            Action::Instant(slice) if is_next => self.place(slice, slices),
            Action::End if is_next => _ = self.end(time, 0, slices),
            _ => return self.waiting.push(Mark { time, action }),
        }
        self.latest = time;
    }

    #[inline(always)]
    pub fn place(&mut self, slice: SliceId, slices: &mut Slices) {
        self.placed.push(slice);
        set_parent(slices, slice, self.open.last());
    }

    #[inline(always)]
    pub fn begin(&mut self, slice: SliceId, slices: &mut Slices) {
        self.place(slice, slices);
        self.open.push(slice);
    }

    /// Ends the open slice that has that many others inside it, and returns its row.
    #[inline(always)]
    pub fn end(&mut self, time: Nanos, skipped: usize, slices: &mut Slices) -> Option<usize> {
        let slice = if skipped == 0 { self.open.pop() } else { Some(self.open.remove(self.open.len() - 1 - skipped)) };
        let Some(row) = slice.map(SliceId::index) else {
            self.stray_ends.push((self.placed.len(), time));
            return None;
        };
        slices.duration[row] = time.saturating_sub(slices.time[row]);
        Some(row)
    }

    /// Puts the waiting marks in the order of time. If one belongs among those that did not wait, the lane starts over.
    pub fn sort(&mut self, slices: &Slices) {
        if self.waiting.iter().any(|mark| mark.time < self.latest) {
            let mut marks = self.paired_marks(slices);
            marks.append(&mut self.waiting);
            *self = Self { waiting: marks, ..Self::default() };
        }
        self.waiting.sort_by_key(|mark| mark.time);
    }

    /// The marks that did not wait, in their order. An instant comes back as a begin and an end.
    fn paired_marks(&self, slices: &Slices) -> Vec<Mark> {
        let (mut marks, mut open) = (Vec::new(), Vec::<SliceId>::new());
        let mut stray_ends = self.stray_ends.iter().peekable();
        for position in 0..=self.placed.len() {
            let next = self.placed.get(position).copied();
            let depth = next.map_or(self.open.len(), |slice| slices.depth[slice.index()] as usize);
            let ended = open.drain(depth..).rev().map(|slice| slices.get(slice.index()));
            let strays = std::iter::from_fn(|| stray_ends.next_if(|stray| stray.0 == position));
            let times = ended.map(|slice| slice.time + slice.duration).chain(strays.map(|stray| stray.1));
            marks.extend(times.map(|time| Mark { time, action: Action::End }));
            marks.extend(next.map(|slice| Mark { time: slices.time[slice.index()], action: Action::Begin(slice) }));
            open.extend(next);
        }
        marks
    }
}

#[inline(always)]
pub(super) fn set_parent(slices: &mut Slices, slice: SliceId, parent: Option<&SliceId>) {
    slices.parent[slice.index()] = parent.copied().unwrap_or(SliceId::NONE);
    slices.depth[slice.index()] = parent.map_or(0, |parent| slices.depth[parent.index()] + 1);
}

#[cfg(test)]
mod tests {
    use super::super::{ArgSetId, SliceLabel, Trace, TrackId};
    use crate::{Problems, StringId};

    fn built(marks: &[(i64, u64)], all_wait: bool) -> String {
        let (mut trace, mut problems, track) = (Trace::default(), Problems::default(), TrackId(0));
        if all_wait {
            trace.abandon(track, i64::MIN);
        }
        for &(time, kind) in marks {
            match kind {
                0 | 1 => _ = trace.begin(track, time, SliceLabel::default()),
                2 => _ = trace.instant(track, time, SliceLabel::default()),
                _ => trace.end(track, time, StringId::EMPTY, ArgSetId::EMPTY),
            }
        }
        trace.build_slices(&mut problems);
        format!("{:?} {:?} {problems:?}", trace.slices, trace.slice_order)
    }

    #[test]
    fn pairing_at_once_gives_what_sorting_first_does() {
        let mut state = 1_u64;
        let mut below = |limit: u64| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) % limit
        };
        let times = [i64::MIN + 1, 0, 1, 2, 3, 4, 5, 6, i64::MAX - 1, i64::MAX];
        for _ in 0..3000 {
            let mut marks: Vec<_> = (0..below(16)).map(|_| (times[below(10) as usize], below(5))).collect();
            let sorted = below(marks.len() as u64 + 1) as usize;
            marks[..sorted].sort_by_key(|mark| mark.0);
            assert_eq!(built(&marks, false), built(&marks, true), "{marks:?}");
        }
    }
}
