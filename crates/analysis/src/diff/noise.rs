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
    squared_deviations: f64,
    variance_sum: f64,
    queued_sum: f64,
}

impl Summary {
    #[inline]
    pub fn add(&mut self, reading: Reading) {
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
        let extra_runs = before.runs + after.runs - 2.0;
        let noise = if extra_runs == 0.0 {
            // Which thread has to wait for a CPU, and where, is the scheduler's choice.
            let queueing = (after.queued_sum - before.queued_sum).abs();
            let independent = [sampling, SINGLE_RUN_DRIFT * level, (self.disturbance - queueing).max(0.0)];
            queueing + independent.iter().map(|part| part * part).sum::<f64>().sqrt()
        } else {
            let freedom = extra_runs + PRIOR_RUNS;
            let deviations = before.squared_deviations + after.squared_deviations;
            let run_variance = (deviations + PRIOR_RUNS * (PRIOR_SPREAD * level).powi(2)) / freedom;
            let error = (run_variance * (1.0 / before.runs + 1.0 / after.runs)).sqrt();
            sampling.max(student_quantile(self.normal_quantile, freedom) * error)
        };
        Change { before: before.mean, after: after.mean, noise: noise.max(self.floor) }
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

    #[test]
    fn quantiles_agree_with_published_tables() {
        let normal = normal_quantile(0.0005);
        assert!((normal - 3.2905).abs() < 0.001);
        for (freedom, published) in [(5.0, 6.869), (12.0, 4.318), (60.0, 3.460)] {
            assert!((student_quantile(normal, freedom) / published - 1.0).abs() < 0.03, "{freedom}");
        }
    }
}
