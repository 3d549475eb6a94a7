//! A sorted list in which a search misses the cache about twice, however long the list is.

use std::ops::Deref;

use proftrace_model::Nanos;

const STRIDE: usize = 32;

#[derive(Debug, Default)]
pub struct Ascending {
    values: Vec<Nanos>,
    /// The first value of each stride.
    firsts: Vec<Nanos>,
}

impl Ascending {
    pub fn with_capacity(values: usize) -> Self {
        Self { values: Vec::with_capacity(values), firsts: Vec::new() }
    }

    /// The value must be no less than the last.
    #[inline]
    pub fn push(&mut self, value: Nanos) {
        if self.values.len().is_multiple_of(STRIDE) {
            self.firsts.push(value);
        }
        self.values.push(value);
    }

    /// The first position from `from` on whose value is at least `least`, or the length. It is usually near, so the
    /// search widens from there.
    pub fn first_from(&self, from: usize, least: Nanos) -> usize {
        let skipped = from.div_ceil(STRIDE);
        let (firsts, mut reach) = (&self.firsts[skipped..], 1);
        while reach < firsts.len() && firsts[reach] < least {
            reach *= 4;
        }
        let end = STRIDE * (skipped + firsts[..reach.min(firsts.len())].partition_point(|&first| first < least));
        let start = from.max(end.saturating_sub(STRIDE));
        // Counting makes loads that overlap, where those of a binary search would wait for each other.
        start + self.values[start..end.min(self.len())].iter().filter(|&&value| value < least).count()
    }
}

impl Deref for Ascending {
    type Target = [Nanos];

    #[inline]
    fn deref(&self) -> &[Nanos] {
        &self.values
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_a_binary_search_does() {
        for length in [0, 1, 31, 32, 33, 64, 700] {
            let mut list = Ascending::default();
            (0..length).for_each(|index| list.push(index / 3 * 2 + index / 100 * 5));
            for (from, least) in (0..=list.len()).flat_map(|from| (-1..510).map(move |least| (from, least))) {
                assert_eq!(list.first_from(from, least), from + list[from..].partition_point(|&value| value < least));
            }
        }
    }
}
