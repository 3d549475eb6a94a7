//! Finds the pairs of intervals that overlap, in time that grows with the inputs and the pairs.

use proftrace_model::Nanos;
use proftrace_model::trace::UNFINISHED;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    /// Only intervals of one group meet.
    pub group: u32,
    pub start: Nanos,
    /// [`Nanos::MAX`] if it is unfinished.
    pub end: Nanos,
    pub row: u32,
}

impl Interval {
    pub fn new(group: u32, start: Nanos, duration: Nanos, row: u32) -> Self {
        Self { group, start, end: if duration < 0 { Nanos::MAX } else { start.saturating_add(duration) }, row }
    }

    fn position(&self) -> (u32, Nanos) {
        (self.group, self.start)
    }

    /// Whether an interval that starts no earlier starts inside this one. An instant holds its own moment.
    fn holds_start_of(&self, later: &Self) -> bool {
        self.group == later.group && (later.start < self.end || later.start == self.start)
    }

    /// The start and the duration of what two overlapping intervals share.
    pub fn shared(&self, other: &Self) -> (Nanos, Nanos) {
        let (start, end) = (self.start.max(other.start), self.end.min(other.end));
        (start, if end == Nanos::MAX { UNFINISHED } else { end.saturating_sub(start) })
    }
}

/// Takes intervals in the order of their starts, and pairs each with those of the other side that start inside it.
pub struct Overlaps {
    sides: [Vec<Interval>; 2],
    /// The first interval of each side whose turn is not over.
    next: [usize; 2],
    /// How many pairs the interval whose turn it is has made.
    paired: usize,
}

impl Overlaps {
    pub fn new(mut sides: [Vec<Interval>; 2]) -> Self {
        // Tables are made of a few sorted runs, which a stable sort merges.
        sides.iter_mut().for_each(|side| side.sort_by_key(Interval::position));
        Self { sides, next: [0; 2], paired: 0 }
    }
}

impl Iterator for Overlaps {
    type Item = [Interval; 2];

    fn next(&mut self) -> Option<[Interval; 2]> {
        loop {
            let mut pair = [*self.sides[0].get(self.next[0])?, *self.sides[1].get(self.next[1])?];
            let (first, other) = if pair[0].position() <= pair[1].position() { (0, 1) } else { (1, 0) };
            match self.sides[other].get(self.next[other] + self.paired) {
                Some(later) if pair[first].holds_start_of(later) => {
                    pair[other] = *later;
                    self.paired += 1;
                    return Some(pair);
                }
                _ => (self.next[first], self.paired) = (self.next[first] + 1, 0),
            }
        }
    }
}
