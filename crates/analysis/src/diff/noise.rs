//! Telling a real change from the luck of sampling and the drift between runs. `docs/compare.md` explains the rule.

use std::ops::AddAssign;

use super::Side;

/// The chance that a table of unchanged rows has any row marked, under the model below.
const FALSE_ALARM_RATE: f64 = 0.005;
/// A change below this share of the run is never marked.
const SMALLEST_SHARE: f64 = 0.01;
/// How far the same work may differ between two runs, when there are no more runs to measure that.
const SINGLE_RUN_DRIFT: f64 = 0.25;
/// A few runs can agree by luck, so their spread is blended with this one, which counts as that many more runs.
const PRIOR_SPREAD: f64 = 0.03;
const PRIOR_RUNS: f64 = 4.0;
/// A side with this many runs can do without its slowest.
const RUNS_TO_SPARE_ONE: f64 = 4.0;
/// What the scheduler can add to a span that was timed and not sampled.
const JITTER_NANOS: f64 = 2e6;

/// An amount in one run.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reading {
    pub value: f64,
    /// What the way of measuring leaves uncertain.
    pub variance: f64,
    /// The part of the value that was spent waiting for a CPU.
    pub queued: f64,
}

impl Reading {
    pub fn exact(value: f64) -> Self {
        Self { value, ..Self::default() }
    }

    /// A sum of samples that are each worth about `period`. Their number is taken to have a Poisson distribution.
    pub fn sampled(value: f64, period: f64) -> Self {
        Self { variance: value.abs() * period, ..Self::exact(value) }
    }

    /// A sum of `count` spans that were each timed.
    pub fn timed(nanos: f64, count: f64) -> Self {
        Self { variance: count * (nanos / count.max(1.0)).min(JITTER_NANOS).powi(2), ..Self::exact(nanos) }
    }
}

impl AddAssign for Reading {
    fn add_assign(&mut self, other: Self) {
        self.value += other.value;
        self.variance += other.variance;
        self.queued += other.queued;
    }
}

/// The readings of one row over the runs of one side.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    runs: f64,
    mean: f64,
    largest: f64,
    squared_deviations: f64,
    variance_sum: f64,
    queued_sum: f64,
}

impl Summary {
    #[inline]
    pub fn add(&mut self, reading: Reading) {
        self.largest = if self.runs == 0.0 { reading.value } else { self.largest.max(reading.value) };
        self.runs += 1.0;
        let step = reading.value - self.mean;
        self.mean += step / self.runs;
        self.squared_deviations += step * (reading.value - self.mean);
        self.variance_sum += reading.variance;
        self.queued_sum += reading.queued;
    }

    pub fn mean(&self) -> f64 {
        self.mean
    }

    /// The mean and the spread of the other runs.
    fn without_largest(&self) -> Self {
        let mean = self.mean - (self.largest - self.mean) / (self.runs - 1.0);
        let squared_deviations =
            (self.squared_deviations - (self.largest - self.mean) * (self.largest - mean)).max(0.0);
        Self { runs: self.runs - 1.0, mean, squared_deviations, ..*self }
    }
}

/// One row over the runs of each side.
#[inline]
pub fn summarize<Run>(runs: &[(Side, Run)], reading: impl Fn(&Run) -> Reading) -> [Summary; 2] {
    let mut sides = [Summary::default(); 2];
    runs.iter().for_each(|(side, run)| sides[*side as usize].add(reading(run)));
    sides
}

/// One amount on both sides, each the mean of its runs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Change {
    pub before: f64,
    pub after: f64,
    /// The largest difference that would be put down to chance.
    pub noise: f64,
}

impl Change {
    pub fn difference(&self) -> f64 {
        self.after - self.before
    }

    pub fn is_significant(&self) -> bool {
        self.difference().abs() > self.noise
    }
}

/// Sets the noise for the rows of one table.
#[derive(Clone, Debug, Default)]
pub struct Judge {
    floor: f64,
    normal_quantile: f64,
    disturbance: f64,
}

impl Judge {
    /// A row that lies within this of zero in every run is neither marked nor counted as a chance to be.
    pub fn negligible(scale: f64) -> f64 {
        SMALLEST_SHARE * scale / 2.0
    }

    /// `scale` is the size of a run. `disturbance` is how much of any difference the machine's other work may explain,
    /// which matters where there is only one run a side.
    pub fn new(rows: impl IntoIterator<Item = [Summary; 2]>, scale: f64, disturbance: f64) -> Self {
        let floor = SMALLEST_SHARE * scale;
        // Each row that is large enough to be marked is one more chance of a false alarm.
        let chances = rows.into_iter().filter(|sides| sides.iter().any(|side| side.mean.abs() > floor)).count();
        Self { floor, normal_quantile: normal_quantile(FALSE_ALARM_RATE / 2.0 / chances.max(1) as f64), disturbance }
    }

    #[inline]
    pub fn judge(&self, [before, after]: &[Summary; 2]) -> Change {
        let level = (before.mean.abs() + after.mean.abs()) / 2.0;
        let sampling_variance = before.variance_sum / before.runs.powi(2) + after.variance_sum / after.runs.powi(2);
        let sampling = self.normal_quantile * sampling_variance.sqrt();
        let noise = if before.runs + after.runs == 2.0 {
            // Which thread has to wait for a CPU, and where, is the scheduler's choice.
            let queueing = (after.queued_sum - before.queued_sum).abs();
            let independent = [sampling, SINGLE_RUN_DRIFT * level, (self.disturbance - queueing).max(0.0)];
            queueing + independent.iter().map(|part| part * part).sum::<f64>().sqrt()
        } else {
            let [lesser, greater] = if before.mean <= after.mean { [before, after] } else { [after, before] };
            let mut drift = self.drift(lesser, greater, level);
            // One disturbed run on the greater side must not hide a change that all the others show.
            if greater.runs >= RUNS_TO_SPARE_ONE {
                let others = greater.without_largest();
                drift = drift.min(self.drift(lesser, &others, level) + greater.mean - others.mean);
            }
            sampling.max(drift)
        };
        Change { before: before.mean, after: after.mean, noise: noise.max(self.floor) }
    }

    /// How far two means may differ by chance, given the spread of their runs.
    fn drift(&self, one: &Summary, other: &Summary, level: f64) -> f64 {
        let freedom = one.runs + other.runs - 2.0 + PRIOR_RUNS;
        let deviations = one.squared_deviations + other.squared_deviations;
        let run_variance = (deviations + PRIOR_RUNS * (PRIOR_SPREAD * level).powi(2)) / freedom;
        student_quantile(self.normal_quantile, freedom) * (run_variance * (1.0 / one.runs + 1.0 / other.runs)).sqrt()
    }
}

/// The point that a standard normal variable exceeds with that chance (Abramowitz and Stegun, 26.2.23).
fn normal_quantile(tail: f64) -> f64 {
    let t = (-2.0 * tail.ln()).sqrt();
    t - (2.515517 + t * (0.802853 + t * 0.010328)) / (1.0 + t * (1.432788 + t * (0.189269 + t * 0.001308)))
}

/// The point of Student's distribution that has the same tail as a normal one, to within a few percent.
fn student_quantile(normal: f64, freedom: f64) -> f64 {
    (freedom * (normal.powi(2) * (freedom - 1.5) / (freedom - 1.0).powi(2)).exp_m1()).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_run_a_side_blames_waiting_for_a_cpu_on_the_machine() {
        let is_marked = |queued: f64| {
            let mut sides = [Summary::default(); 2];
            sides[0].add(Reading::exact(10.0));
            sides[1].add(Reading { queued, ..Reading::exact(50.0) });
            Judge::new([sides], 100.0, 0.0).judge(&sides).is_significant()
        };
        assert!(is_marked(0.0) && !is_marked(40.0));
    }

    fn is_marked(before: &[f64], after: &[f64]) -> bool {
        let sides = [before, after].map(|runs| {
            let mut side = Summary::default();
            runs.iter().for_each(|&value| side.add(Reading::exact(value)));
            side
        });
        Judge::new([sides], 100.0, 0.0).judge(&sides).is_significant()
    }

    #[test]
    fn one_disturbed_run_neither_hides_a_change_nor_makes_one() {
        let (usual, grown) = ([100.0, 102.0, 99.0, 101.0, 100.0], [130.0, 133.0, 260.0, 129.0, 131.0]);
        assert!(is_marked(&usual, &grown) && is_marked(&grown, &usual));
        assert!(!is_marked(&usual, &[101.0, 100.0, 900.0, 99.0, 102.0]));
    }

    #[test]
    fn runs_that_vary_alike_are_marked_at_the_stated_rate() {
        const TRIES: usize = 100_000;
        let mut state = 1_u64;
        let mut uniform = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 11) as f64 / (1_u64 << 53) as f64
        };
        // A sum of twelve is nearly normal, here with the spread that the judge expects.
        let mut side =
            || [(); 5].map(|()| 100.0 * (1.0 + PRIOR_SPREAD * ((0..12).map(|_| uniform()).sum::<f64>() - 6.0)));
        let marked = (0..TRIES).filter(|_| is_marked(&side(), &side())).count();
        assert!((1..=(FALSE_ALARM_RATE * TRIES as f64) as usize).contains(&marked), "{marked}");
    }

    #[test]
    fn quantiles_agree_with_published_tables() {
        let normal = normal_quantile(0.0005);
        assert!((normal - 3.2905).abs() < 0.001);
        for (freedom, published) in [(5.0, 6.869), (12.0, 4.318), (60.0, 3.460)] {
            assert!((student_quantile(normal, freedom) / published - 1.0).abs() < 0.03, "{freedom}");
        }
    }
}
