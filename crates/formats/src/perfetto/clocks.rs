//! Brings the clocks that packets use onto the trace's primary clock.

use proftrace_model::{Clock, Clocks, Nanos, Problems};
use rustc_hash::FxHashMap;

use super::message::{each, field, pick};
use super::schema::{clock, clock_id, clock_snapshot, ftrace_clock};

/// Clocks with these ids belong to one sequence.
const SEQUENCE_SCOPED: std::ops::Range<u32> = 64..128;

const BUILTIN: [(u32, Clock); 4] = [
    (clock_id::REALTIME, Clock::Realtime),
    (clock_id::MONOTONIC, Clock::Monotonic),
    (clock_id::MONOTONIC_RAW, Clock::MonotonicRaw),
    (clock_id::BOOTTIME, Clock::Boottime),
];

fn clock_of(id: u32) -> Clock {
    BUILTIN.iter().find(|builtin| builtin.0 == id).map_or(Clock::Other(id.into()), |builtin| builtin.1)
}

pub fn id_of(clock: Clock) -> Option<u32> {
    BUILTIN.iter().find(|builtin| builtin.1 == clock).map(|builtin| builtin.0)
}

#[derive(Clone, Copy)]
struct Reading {
    id: u32,
    nanos: Nanos,
    unit: Nanos,
    is_incremental: bool,
}

fn readings(snapshot: &[u8]) -> impl Iterator<Item = Reading> {
    each(snapshot, clock_snapshot::CLOCKS).filter_map(|reading| {
        let [id, value, unit, is_incremental] =
            pick(reading, [clock::ID, clock::TIMESTAMP, clock::UNIT_NANOS, clock::IS_INCREMENTAL]);
        let unit = unit.int().max(1);
        let nanos = value.int().checked_mul(unit)?;
        Some(Reading { id: id.uint32(), nanos, unit, is_incremental: is_incremental.uint() != 0 })
    })
}

fn global_readings(snapshot: &[u8]) -> impl Iterator<Item = Reading> {
    readings(snapshot).filter(|reading| !SEQUENCE_SCOPED.contains(&reading.id))
}

/// The clocks that all sequences share.
#[derive(Default)]
pub struct GlobalClocks {
    pub clocks: Clocks,
    /// Nanoseconds per tick, where that is not 1.
    units: FxHashMap<u32, Nanos>,
}

impl GlobalClocks {
    /// Takes every snapshot of a trace at once, because a packet may come before the one that explains its clock.
    pub fn new(snapshots: &[&[u8]]) -> Self {
        /// The longest chain of snapshots that is followed from a clock to the primary one.
        const MAX_HOPS: usize = 4;
        let ids = || snapshots.iter().flat_map(|snapshot| global_readings(snapshot)).map(|reading| reading.id);
        let stated =
            snapshots.iter().map(|snapshot| field(snapshot, clock_snapshot::PRIMARY).uint32()).find(|&id| id != 0);
        let primary = stated.or_else(|| ids().find(|&id| id == clock_id::BOOTTIME)).or_else(|| ids().next());
        let mut global = Self::default();
        global.clocks.primary = primary.map_or(Clock::Unknown, clock_of);
        let mut pending = snapshots.to_vec();
        for _ in 0..MAX_HOPS {
            pending.retain(|snapshot| !global.add(snapshot));
        }
        global
    }

    /// Returns false if none of the snapshot's clocks can be converted yet.
    fn add(&mut self, snapshot: &[u8]) -> bool {
        let Some(now) = self.moment(snapshot) else { return false };
        for reading in global_readings(snapshot) {
            if clock_of(reading.id) != self.clocks.primary {
                self.clocks.sync(clock_of(reading.id), reading.nanos, now);
            }
            if reading.unit != 1 {
                self.units.insert(reading.id, reading.unit);
            }
        }
        true
    }

    /// When a snapshot was taken, on the primary clock.
    fn moment(&self, snapshot: &[u8]) -> Option<Nanos> {
        let direct = global_readings(snapshot).find(|reading| clock_of(reading.id) == self.clocks.primary);
        let converted = |reading: Reading| self.clocks.to_primary(clock_of(reading.id), reading.nanos);
        direct.map(|reading| reading.nanos).or_else(|| global_readings(snapshot).find_map(converted))
    }

    /// What to add to the times of a bundle of kernel events near `time`. `pair` is a reading of the kernel's trace
    /// clock with one of the boot clock.
    pub fn ftrace_offset(&self, clock: u32, pair: Option<(Nanos, Nanos)>, time: Nanos) -> Option<Nanos> {
        let from_boot = |time| self.clocks.to_primary(Clock::Boottime, time).unwrap_or(time);
        let converted = match (clock, pair) {
            (ftrace_clock::BOOTTIME, _) => from_boot(time),
            (ftrace_clock::MONOTONIC_RAW, _) => self.clocks.to_primary(Clock::MonotonicRaw, time)?,
            (_, pair) => from_boot(time.checked_sub(pair?.0)?.checked_add(pair?.1)?),
        };
        converted.checked_sub(time)
    }

    /// Converts a reading of the given clock, or of the boot clock if a packet names none.
    #[inline]
    pub fn convert(&mut self, id: Option<u32>, ticks: u64) -> Option<Nanos> {
        let ticks = Nanos::try_from(ticks).ok()?;
        let Some(id) = id else { return Some(self.clocks.to_primary(Clock::Boottime, ticks).unwrap_or(ticks)) };
        // In a trace without snapshots, the first clock that is used is the only one that means anything.
        if self.clocks.primary == Clock::Unknown {
            self.clocks.primary = clock_of(id);
        }
        self.clocks.to_primary(clock_of(id), ticks.checked_mul(self.units.get(&id).copied().unwrap_or(1))?)
    }
}

/// The clocks of one sequence, each with its last reading and its distance from the primary clock.
#[derive(Default)]
pub struct SequenceClocks(Vec<(Reading, Nanos)>);

impl SequenceClocks {
    pub fn add(&mut self, snapshot: &[u8], global: &GlobalClocks) {
        let Some(now) = global.moment(snapshot) else { return };
        for reading in readings(snapshot).filter(|reading| SEQUENCE_SCOPED.contains(&reading.id)) {
            self.0.retain(|known| known.0.id != reading.id);
            self.0.extend(now.checked_sub(reading.nanos).map(|offset| (reading, offset)));
        }
    }

    /// Forgets the clocks whose readings are differences, which mean nothing once a packet is missing.
    pub fn forget_incremental(&mut self) {
        self.0.retain(|known| !known.0.is_incremental);
    }

    /// Call once for each packet and in order, because it advances incremental clocks.
    #[inline(always)]
    pub fn convert(&mut self, id: Option<u32>, ticks: u64, global: &mut GlobalClocks) -> Option<Nanos> {
        let Some(id) = id.filter(|id| SEQUENCE_SCOPED.contains(id)) else { return global.convert(id, ticks) };
        let (last, offset) = self.0.iter_mut().find(|known| known.0.id == id)?;
        let mut nanos = (ticks as Nanos).checked_mul(last.unit)?;
        if last.is_incremental {
            nanos = nanos.checked_add(last.nanos)?;
            last.nanos = nanos;
        }
        nanos.checked_add(*offset)
    }
}

pub fn count_unconverted(problems: &mut Problems) {
    problems.warn("unconvertible_times", 1, || {
        "no snapshot ties their clock to the trace's, so they are left out; keep clock snapshots enabled".to_owned()
    });
}
