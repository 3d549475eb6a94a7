//! Tells from a sequence's defaults what was sampled, and what a sample is worth.

use proftrace_model::{Event, NANOS_PER_SECOND, Sampling, Unit};
use rustc_hash::FxHashMap;

use crate::perfetto::message::{Field, each, field, pick};
use crate::perfetto::names;
use crate::perfetto::schema::{follower, perf_counter, perf_defaults, raw_event, timebase, tracepoint};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    Fixed(i64),
    /// The growth of the CPU's counter. It is right only if every sample is in the trace, which a device does not
    /// promise. A device always states a rate, and proftrace's own export leaves it out when weights differ.
    Growth,
}

/// Sources that sample the same event at the same rate share one. By name, and then by rate and unit.
#[derive(Default)]
pub struct EventIndex(FxHashMap<String, FxHashMap<String, usize>>);

impl EventIndex {
    /// Returns the event's index. The same name at a second rate gets `#2`.
    pub fn add(&mut self, mut new: Event, events: &mut Vec<Event>) -> usize {
        let rates = self.0.entry(new.name.clone()).or_default();
        let number = rates.len() + 1;
        *rates.entry(format!("{:?}", (new.sampling, &new.unit))).or_insert_with(|| {
            if number > 1 {
                new.name += &format!("#{number}");
            }
            events.push(new);
            events.len() - 1
        })
    }
}

/// Takes `PerfSampleDefaults`, which traces before Android 12 lack.
pub fn describe(defaults: &[u8]) -> (Event, Weight) {
    use timebase::*;
    let timebase = field(defaults, perf_defaults::TIMEBASE);
    let [period, frequency, poll_period, counter, tracepoint, raw, name] =
        pick(timebase.bytes(), [PERIOD, FREQUENCY, POLL_PERIOD, COUNTER, TRACEPOINT, RAW_EVENT, NAME]);
    let own_name = counter_name(name, counter, tracepoint, raw);
    let is_clock = matches!(counter.uint32(), perf_counter::CPU_CLOCK | perf_counter::TASK_CLOCK);
    let unit = if is_clock { Unit::Nanoseconds } else { Unit::Count };
    let samples = || Unit::Other("samples".to_owned());
    let (sampling, unit, weight) = match (period.int(), frequency.int()) {
        (period @ 1.., _) => (Sampling::Period(period as u64), unit, Weight::Fixed(period)),
        (_, hertz @ 1..) if is_clock => {
            (Sampling::Frequency(hertz as u64), unit, Weight::Fixed(NANOS_PER_SECOND / hertz))
        }
        // The kernel varies the period to hold the frequency, and the trace does not record it.
        (_, hertz @ 1..) => (Sampling::Frequency(hertz as u64), samples(), Weight::Fixed(1)),
        _ if poll_period.is_set() || name.is_set() => (Sampling::Unknown, unit, Weight::Growth),
        _ => (Sampling::Unknown, samples(), Weight::Fixed(1)),
    };
    let name = own_name.unwrap_or_else(|| "cpu-clock".to_owned());
    (Event { name, unit, sampling, timed: true, ..Event::default() }, weight)
}

/// The counters that are read along with each sample.
pub fn follower_names(defaults: &[u8]) -> Vec<String> {
    use follower::*;
    let name = |(index, message)| {
        let [name, counter, tracepoint, raw] = pick(message, [NAME, COUNTER, TRACEPOINT, RAW_EVENT]);
        counter_name(name, counter, tracepoint, raw).unwrap_or_else(|| format!("counter {index}"))
    };
    each(defaults, perf_defaults::FOLLOWERS).enumerate().map(name).collect()
}

/// Spelled as perf does.
fn counter_name(name: Field<'_>, counter: Field<'_>, tracepoint: Field<'_>, raw: Field<'_>) -> Option<String> {
    if !name.bytes().is_empty() {
        Some(name.text().into_owned())
    } else if tracepoint.is_set() {
        Some(field(tracepoint.bytes(), tracepoint::NAME).text().replace('/', ":"))
    } else if raw.is_set() {
        let [kind, config] = pick(raw.bytes(), [raw_event::TYPE, raw_event::CONFIG]).map(Field::uint);
        Some(format!("raw-{kind}-{config:#x}"))
    } else {
        let known = names::name("counter", counter.uint32()).and_then(|name| name.split_once('_'));
        counter.get(|_| known.map_or_else(|| format!("counter-{}", counter.uint()), |name| name.1.replace('_', "-")))
    }
}
