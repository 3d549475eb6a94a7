//! Sampled events and their samples, as columns.

use crate::{Nanos, StackId, StringId, ThreadId, define_id};

/// The CPU of a sample whose file does not say.
pub const NO_CPU: u32 = u32::MAX;

/// What an event's weights measure.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Unit {
    #[default]
    Count,
    Nanoseconds,
    Bytes,
    Other(String),
}

impl Unit {
    /// The spelling that pprof uses.
    pub fn name(&self) -> &str {
        match self {
            Self::Count => "count",
            Self::Nanoseconds => "nanoseconds",
            Self::Bytes => "bytes",
            Self::Other(name) => name,
        }
    }

    /// The unit of a perf event's period, from its name (`cpu-clock:u`, `cycles`).
    pub fn of_perf_event(name: &str) -> Self {
        if name.starts_with("cpu-clock")
            || name.starts_with("task-clock")
            || name.starts_with("sw-") && name.ends_with("-clock")
        {
            Self::Nanoseconds
        } else {
            Self::Count
        }
    }
}

/// How often samples were asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sampling {
    #[default]
    Unknown,
    /// Samples per second.
    Frequency(u64),
    /// One sample for this much weight.
    Period(u64),
}

define_id!(
    /// A row of [`crate::Profile::label_sets`]. The default is the empty set.
    LabelSetId
);

/// A tag that the profiled program put on a sample, as pprof has them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Label {
    pub key: StringId,
    pub value: LabelValue,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LabelValue {
    Text(StringId),
    Number { value: i64, unit: StringId },
}

/// One kind of measurement. Weights of different events are never added.
#[derive(Clone, Debug, Default)]
pub struct Event {
    pub name: String,
    pub unit: Unit,
    pub sampling: Sampling,
    /// False when the file has no times, as with pprof and folded stacks. The time column then holds zeros.
    pub timed: bool,
    /// True when the rows are stretches of time worked out from other events: each starts at its time and lasts its
    /// weight. They are no samples of the file.
    pub derived: bool,
    pub samples: Samples,
}

/// One row of [`Samples`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    pub time: Nanos,
    pub thread: ThreadId,
    pub cpu: u32,
    pub stack: StackId,
    /// In the event's unit. It can be negative in a profile of differences.
    pub weight: i64,
    /// How many samples the row stands for: 1, except in files that store totals.
    pub count: i64,
    pub labels: LabelSetId,
}

impl Default for Sample {
    fn default() -> Self {
        let (thread, stack, labels) = Default::default();
        Self { time: 0, thread, cpu: NO_CPU, stack, weight: 1, count: 1, labels }
    }
}

/// Samples in the order of the file, which need not be the order of time.
#[derive(Clone, Debug, Default)]
pub struct Samples {
    pub time: Vec<Nanos>,
    pub thread: Vec<ThreadId>,
    pub cpu: Vec<u32>,
    pub stack: Vec<StackId>,
    pub weight: Vec<i64>,
    // Few files have these two, so each column ends at its last row with another value than the default.
    count: Vec<i64>,
    labels: Vec<LabelSetId>,
}

impl Samples {
    #[inline]
    pub fn push(&mut self, sample: Sample) {
        let row = self.len();
        if sample.count != 1 {
            self.count.resize(row, 1);
            self.count.push(sample.count);
        }
        if sample.labels != LabelSetId::default() {
            self.labels.resize(row, LabelSetId::default());
            self.labels.push(sample.labels);
        }
        self.time.push(sample.time);
        self.thread.push(sample.thread);
        self.cpu.push(sample.cpu);
        self.stack.push(sample.stack);
        self.weight.push(sample.weight);
    }

    #[inline]
    pub fn get(&self, row: usize) -> Sample {
        Sample {
            time: self.time[row],
            thread: self.thread[row],
            cpu: self.cpu[row],
            stack: self.stack[row],
            weight: self.weight[row],
            count: self.count.get(row).copied().unwrap_or(1),
            labels: self.labels.get(row).copied().unwrap_or_default(),
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Sample> + DoubleEndedIterator {
        (0..self.len()).map(|row| self.get(row))
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.stack.len()
    }

    pub fn is_empty(&self) -> bool {
        self.stack.is_empty()
    }

    /// The number of samples that the rows stand for.
    pub fn total_count(&self) -> i64 {
        let plain_rows = (self.len() - self.count.len()) as i64;
        self.count.iter().fold(plain_rows, |sum, &count| sum.saturating_add(count))
    }

    pub fn total_weight(&self) -> i64 {
        self.weight.iter().fold(0, |sum, &weight| sum.saturating_add(weight))
    }
}

impl Extend<Sample> for Samples {
    fn extend<Rows: IntoIterator<Item = Sample>>(&mut self, rows: Rows) {
        rows.into_iter().for_each(|sample| self.push(sample));
    }
}

impl FromIterator<Sample> for Samples {
    fn from_iter<Rows: IntoIterator<Item = Sample>>(rows: Rows) -> Self {
        let mut samples = Self::default();
        samples.extend(rows);
        samples
    }
}
