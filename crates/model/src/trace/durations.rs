//! A summary of many durations.

use serde::Serialize;

use crate::Nanos;

/// Durations below this many nanoseconds are counted by value.
const SHORT: usize = 1 << 16;
const BATCH: usize = 1 << 10;

/// Percentiles are exact, by nearest rank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Durations {
    pub count: u64,
    pub total_ns: Nanos,
    pub p50_ns: Nanos,
    pub p90_ns: Nanos,
    pub p99_ns: Nanos,
    pub max_ns: Nanos,
}

impl Durations {
    /// Reorders the durations.
    pub fn of(durations: &mut [Nanos]) -> Self {
        Self::of_counted(&[], durations)
    }

    /// `counts` tells how often each of the durations from 0 on occurs, and `longer` lists all others.
    fn of_counted(counts: &[u64], longer: &mut [Nanos]) -> Self {
        let counted = counts.iter().sum::<u64>() as usize;
        let count = counted + longer.len();
        if count == 0 {
            return Self::default();
        }
        let mut placed = 0;
        let [p50_ns, p90_ns, p99_ns, max_ns] = [50, 90, 99, 100].map(|percent| {
            let rank = (count * percent).div_ceil(100) - 1;
            let Some(rank) = rank.checked_sub(counted) else {
                let mut below = 0;
                let is_below = |&&count: &&u64| {
                    below += count;
                    below <= rank as u64
                };
                return counts.iter().take_while(is_below).count() as Nanos;
            };
            let value = *longer[placed..].select_nth_unstable(rank - placed).1;
            placed = rank;
            value
        });
        let sums = counts.iter().zip(0..).map(|(&count, duration)| count as Nanos * duration);
        let total_ns = sums.chain(longer.iter().copied()).fold(0, Nanos::saturating_add);
        Self { count: count as u64, total_ns, p50_ns, p90_ns, p99_ns, max_ns }
    }
}

/// Collects millions of durations, none negative and most of them short, in little memory.
#[derive(Clone, Debug, Default)]
pub struct DurationSet {
    counts: Vec<u64>,
    longer: Vec<Nanos>,
    /// Counting many at once lets their cache misses overlap.
    uncounted: Vec<Nanos>,
}

impl DurationSet {
    #[inline(always)]
    pub fn push(&mut self, duration: Nanos) {
        self.uncounted.push(duration);
        if self.uncounted.len() == BATCH {
            self.count();
        }
    }

    #[cold]
    fn count(&mut self) {
        self.counts.resize(SHORT, 0);
        for duration in self.uncounted.drain(..) {
            match self.counts.get_mut(duration as usize) {
                Some(count) => *count += 1,
                None => self.longer.push(duration),
            }
        }
    }

    pub fn summary(&self) -> Durations {
        let mut all = self.clone();
        if all.counts.is_empty() {
            return Durations::of(&mut all.uncounted);
        }
        all.count();
        Durations::of_counted(&all.counts, &mut all.longer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let mut shuffled: Vec<Nanos> = (0..200).map(|index| index * 77 % 200 + 1).collect();
        let expected = Durations { count: 200, total_ns: 20_100, p50_ns: 100, p90_ns: 180, p99_ns: 198, max_ns: 200 };
        assert_eq!(Durations::of(&mut shuffled), expected);
    }

    #[test]
    fn counting_short_durations_changes_no_percentile() {
        let mut set = DurationSet::default();
        (0..100_000).for_each(|index| set.push(index * 77 % 100_000 + 1));
        let [p50_ns, p90_ns, p99_ns, max_ns] = [50_000, 90_000, 99_000, 100_000];
        assert_eq!(
            set.summary(),
            Durations { count: 100_000, total_ns: 5_000_050_000, p50_ns, p90_ns, p99_ns, max_ns }
        );
    }
}
