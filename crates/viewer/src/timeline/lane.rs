//! Spans that follow each other, indexed so that drawing them costs in proportion to pixels and not to their number.

use std::ops::Range;

use proftrace_model::Nanos;

use super::ascending::Ascending;

/// Spans in the order of time, none overlapping another. Times count from the start of the recording.
#[derive(Debug, Default)]
pub struct Lane {
    starts: Ascending,
    /// The summed durations up to and including each span.
    sums: Ascending,
    /// The row of each span in the table that it came from.
    pub rows: Vec<u32>,
}

/// A stretch of time, cut into buckets that are too narrow to tell spans apart in.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub start: Nanos,
    pub end: Nanos,
    /// At least 1.
    pub bucket: Nanos,
}

impl Grid {
    /// The bucket that holds a time. Buckets stay where they are while the window pans, so the picture does not shimmer.
    pub fn bucket_at(&self, time: Nanos) -> Range<Nanos> {
        let start = time.saturating_sub(time.rem_euclid(self.bucket));
        start..start.saturating_add(self.bucket)
    }
}

/// One span, or all the short ones that start in a bucket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Clump {
    pub times: Range<Nanos>,
    pub count: usize,
    pub busy: Nanos,
    /// The position of the span that holds the middle of the busy time.
    pub typical: usize,
}

impl Lane {
    pub fn with_capacity(spans: usize) -> Self {
        Self {
            starts: Ascending::with_capacity(spans),
            sums: Ascending::with_capacity(spans),
            rows: Vec::with_capacity(spans),
        }
    }

    /// A span that starts before the last one's end is cut to what follows it.
    #[inline]
    pub fn push(&mut self, times: Range<Nanos>, row: usize) {
        let start = times.start.max(self.end());
        self.sums.push(self.sum_before(self.len()) + (times.end.max(start) - start));
        self.starts.push(start);
        self.rows.push(row as u32);
    }

    pub fn len(&self) -> usize {
        self.starts.len()
    }

    pub fn busy(&self) -> Nanos {
        self.sum_before(self.len())
    }

    pub fn busy_until(&self, time: Nanos) -> Nanos {
        self.latest(time).map_or(0, |span| self.sums[span] - (self.times(span).end - time).max(0))
    }

    #[inline]
    pub fn end(&self) -> Nanos {
        self.len().checked_sub(1).map_or(0, |last| self.times(last).end)
    }

    #[inline]
    fn sum_before(&self, span: usize) -> Nanos {
        span.checked_sub(1).map_or(0, |before| self.sums[before])
    }

    #[inline]
    pub fn times(&self, span: usize) -> Range<Nanos> {
        self.starts[span]..self.starts[span] + (self.sums[span] - self.sum_before(span))
    }

    /// The last span that starts at or before the time.
    pub fn latest(&self, time: Nanos) -> Option<usize> {
        self.starts.partition_point(|&start| start <= time).checked_sub(1)
    }

    /// The first span from `from` on that starts at or after the time.
    pub fn first_from(&self, from: usize, time: Nanos) -> usize {
        self.starts.first_from(from, time)
    }

    pub fn visit_clumps(&self, grid: Grid, mut visit: impl FnMut(Clump)) {
        let is_short = |span: usize| self.sums[span] - self.sum_before(span) < grid.bucket;
        let edge = grid.bucket_at(grid.start).start;
        let mut next = self.first_from(0, edge);
        next -= usize::from(next > 0 && self.times(next - 1).end > edge);
        while next < self.len() && self.starts[next] <= grid.end {
            let mut end = next + 1;
            if is_short(next) {
                end = self.first_from(end, grid.bucket_at(self.starts[next]).end);
                end -= usize::from(!is_short(end - 1));
            }
            let (before, busy) = (self.sum_before(next), self.sums[end - 1] - self.sum_before(next));
            let typical = self.sums.first_from(next, before + (busy - busy / 2));
            visit(Clump { times: self.starts[next]..self.times(end - 1).end, count: end - next, busy, typical });
            next = end;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clumps(spans: &[Range<Nanos>], grid: Grid) -> Vec<Clump> {
        let (mut lane, mut clumps) = (Lane::default(), Vec::new());
        spans.iter().enumerate().for_each(|(row, span)| lane.push(span.clone(), row));
        lane.visit_clumps(grid, |clump| clumps.push(clump));
        clumps
    }

    #[test]
    fn short_spans_share_a_bucket_and_long_ones_stand_alone() {
        let found = clumps(
            &[0..150, 200..201, 202..230, 240..241, 250..600, 900..900],
            Grid { start: 120, end: 800, bucket: 100 },
        );
        let expected = [
            Clump { times: 0..150, count: 1, busy: 150, typical: 0 },
            Clump { times: 200..241, count: 3, busy: 30, typical: 2 },
            Clump { times: 250..600, count: 1, busy: 350, typical: 4 },
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn no_span_is_lost_at_any_zoom() {
        let spans: Vec<_> = (0..5000).map(|index| index * 50..index * 50 + index * 7 % 50).collect();
        for bucket in [1, 13, 50, 999, 1_000_000] {
            let found = clumps(&spans, Grid { start: 0, end: 250_000, bucket });
            assert_eq!(found.iter().map(|clump| clump.count).sum::<usize>(), spans.len());
            assert_eq!(
                found.iter().map(|clump| clump.busy).sum::<Nanos>(),
                spans.iter().map(|span| span.end - span.start).sum::<Nanos>()
            );
            assert!(found.len() as i64 <= 2 * (250_000 / bucket + 1));
        }
    }
}
