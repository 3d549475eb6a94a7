//! Time, and conversion between the clocks that one recording can mix.

use std::ops::Range;

use rustc_hash::FxHashMap;

/// A time or a duration in nanoseconds. Times in a recording are all on its primary clock.
pub type Nanos = i64;

/// The shortest stretch of time that holds both.
pub fn covering(a: Range<Nanos>, b: Range<Nanos>) -> Range<Nanos> {
    a.start.min(b.start)..a.end.max(b.end)
}

pub const NANOS_PER_SECOND: Nanos = 1_000_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Clock {
    /// The file does not say.
    #[default]
    Unknown,
    Realtime,
    Monotonic,
    MonotonicRaw,
    Boottime,
    /// Any other clock, under a key of the reader's choice.
    Other(u64),
}

#[derive(Clone, Debug, Default)]
pub struct Clocks {
    pub primary: Clock,
    /// For each other clock, pairs of (its reading, the primary clock's reading) in order.
    readings: FxHashMap<Clock, Vec<(Nanos, Nanos)>>,
}

impl Clocks {
    /// Notes that `clock` showed `reading` when the primary clock showed `primary_reading`.
    pub fn sync(&mut self, clock: Clock, reading: Nanos, primary_reading: Nanos) {
        let readings = self.readings.entry(clock).or_default();
        readings.insert(readings.partition_point(|pair| pair.0 <= reading), (reading, primary_reading));
    }

    /// Converts through the latest earlier pair of readings, because clocks drift and some stop during suspend.
    pub fn to_primary(&self, clock: Clock, time: Nanos) -> Option<Nanos> {
        if clock == self.primary {
            return Some(time);
        }
        let readings = self.readings.get(&clock)?;
        let (reading, primary) = readings[readings.partition_point(|pair| pair.0 <= time).saturating_sub(1)];
        time.checked_sub(reading)?.checked_add(primary)
    }

    /// Nanoseconds since 1970 at the given time, if the recording ties its clock to the calendar.
    pub fn to_realtime(&self, time: Nanos) -> Option<Nanos> {
        if self.primary == Clock::Realtime {
            return Some(time);
        }
        let &(reading, primary) = self.readings.get(&Clock::Realtime)?.first()?;
        time.checked_sub(primary)?.checked_add(reading)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conversion_uses_the_latest_earlier_readings() {
        let mut clocks = Clocks { primary: Clock::Boottime, ..Clocks::default() };
        clocks.sync(Clock::Monotonic, 200, 5200);
        clocks.sync(Clock::Monotonic, 100, 1100);
        let converted = [50, 150, 250].map(|time| clocks.to_primary(Clock::Monotonic, time));
        assert_eq!(converted, [Some(1050), Some(1150), Some(5250)]);
        assert_eq!(clocks.to_primary(Clock::Realtime, 1), None);
    }
}
