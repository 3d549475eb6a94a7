//! A summary of many durations.

use proftrace_model::Nanos;
use serde::Serialize;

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
        let count = durations.len();
        if count == 0 {
            return Self::default();
        }
        let mut placed = 0;
        let [p50_ns, p90_ns, p99_ns, max_ns] = [50, 90, 99, 100].map(|percent| {
            let rank = (count * percent).div_ceil(100) - 1;
            let value = *durations[placed..].select_nth_unstable(rank - placed).1;
            placed = rank;
            value
        });
        let total_ns = durations.iter().fold(0, |sum: Nanos, &duration| sum.saturating_add(duration));
        Self { count: count as u64, total_ns, p50_ns, p90_ns, p99_ns, max_ns }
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
}
