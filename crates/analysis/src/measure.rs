//! Which samples count, and for how much.

use std::ops::AddAssign;

use proftrace_model::{Event, Profile, Sample, StackId, Table, Unit};

/// What a sample is worth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Weight {
    /// What the event counted since the sample before: nanoseconds, cycles, bytes.
    #[default]
    Period,
    Samples,
}

/// A sum over samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    pub weight: i64,
    pub samples: i64,
}

impl Cost {
    pub fn is_zero(self) -> bool {
        self == Self::default()
    }
}

impl AddAssign for Cost {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.weight = self.weight.saturating_add(other.weight);
        self.samples = self.samples.saturating_add(other.samples);
    }
}

impl std::iter::Sum for Cost {
    fn sum<Costs: Iterator<Item = Self>>(costs: Costs) -> Self {
        let mut sum = Self::default();
        costs.for_each(|cost| sum += cost);
        sum
    }
}

pub type StackCosts = Table<StackId, Cost>;

#[derive(Debug, thiserror::Error)]
pub enum MeasureError {
    #[error("it holds no samples")]
    NoEvents,
    #[error("it has no event named {name}; its events are {available}")]
    UnknownEvent { name: String, available: String },
}

/// One event and a way to weigh it. On a hybrid CPU it covers that event on each type of core.
#[derive(Clone, Debug)]
pub struct Measure {
    /// Indices into [`Profile::events`].
    pub events: Vec<usize>,
    pub weight: Weight,
}

impl Measure {
    /// Picks the named event, or else the one that best tells where time went.
    pub fn choose(profile: &Profile, name: Option<&str>, weight: Weight) -> Result<Self, MeasureError> {
        let events = &profile.events;
        let all = |test: &dyn Fn(&str) -> bool| -> Vec<usize> {
            (0..events.len()).filter(|&index| test(&events[index].name)).collect()
        };
        let on_every_core = |index: usize| {
            let wanted = without_core_type(&events[index].name);
            if wanted == events[index].name { vec![index] } else { all(&|name| without_core_type(name) == wanted) }
        };
        let Some(name) = name else {
            let rank = |&index: &usize| {
                let event = &events[index];
                let has_samples = !event.samples.is_empty();
                let size = if tells_time(event) { usize::MAX } else { event.samples.len() };
                (has_samples, profile.preferred_event == Some(index), size, std::cmp::Reverse(index))
            };
            let best = (0..events.len()).max_by_key(rank).ok_or(MeasureError::NoEvents)?;
            return Ok(Self { events: on_every_core(best), weight });
        };
        if let Some(&exact) = all(&|other| other == name).first() {
            return Ok(Self { events: vec![exact], weight });
        }
        // `cycles` finds `cycles:u` and `cpu_core/cycles/`, and `sched_switch` finds `sched:sched_switch`.
        let loose = all(&|other| without_core_type(other).split([':', '/']).any(|part| part == name));
        match loose.first().map(|&first| on_every_core(first)) {
            Some(chosen) if chosen == loose => Ok(Self { events: chosen, weight }),
            _ if events.is_empty() => Err(MeasureError::NoEvents),
            _ => {
                let available = events.iter().map(|event| event.name.as_str()).collect::<Vec<_>>().join(", ");
                Err(MeasureError::UnknownEvent { name: name.to_owned(), available })
            }
        }
    }

    /// Counts each sample once, for checks that concern all events. Events that are views of the same samples, as in
    /// pprof and in group reads, would count them again; then only the default event is taken.
    pub fn of_distinct_samples(profile: &Profile) -> Self {
        let events: Vec<_> = (0..profile.events.len()).filter(|&index| !profile.events[index].derived).collect();
        let rows =
            events.iter().fold(0_i64, |sum, &index| sum.saturating_add(profile.events[index].samples.total_count()));
        let default = Self::choose(profile, None, Weight::Samples).ok().filter(|_| rows > profile.sample_records);
        default.unwrap_or(Self { events, weight: Weight::Samples })
    }

    pub fn name(&self, profile: &Profile) -> String {
        self.events.iter().map(|&index| profile.events[index].name.as_str()).collect::<Vec<_>>().join(" + ")
    }

    pub fn unit(&self, profile: &Profile) -> Unit {
        match self.weight {
            Weight::Period => profile.events[self.events[0]].unit.clone(),
            Weight::Samples => Unit::Count,
        }
    }

    /// Every sample that counts, with its cost.
    pub fn samples<'a>(&'a self, profile: &'a Profile) -> impl Iterator<Item = (Sample, Cost)> + 'a {
        self.events.iter().flat_map(|&index| profile.events[index].samples.iter()).map(|sample| {
            let weight = if self.weight == Weight::Period { sample.weight } else { sample.count };
            (sample, Cost { weight, samples: sample.count })
        })
    }

    pub fn by_stack(&self, profile: &Profile) -> StackCosts {
        let mut costs: StackCosts = vec![Cost::default(); profile.stacks.len()].into();
        self.samples(profile).for_each(|(sample, cost)| costs[sample.stack] += cost);
        costs
    }
}

fn tells_time(event: &Event) -> bool {
    event.unit == Unit::Nanoseconds || event.name.contains("cycles") && !event.name.contains("stalled")
}

/// Drops the `cpu_core/` or `armv8_cortex_a53/` that names one type of core.
fn without_core_type(name: &str) -> &str {
    match name.split_once('/') {
        Some((pmu, rest)) if pmu.starts_with("cpu_") || pmu.starts_with("armv") || pmu.starts_with("apple_") => rest,
        _ => name,
    }
}
