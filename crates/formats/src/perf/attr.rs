//! `perf_event_attr`: what an event counts, and which fields its records have.

use proftrace_model::{Clock, Sampling};

use super::abi::{event_type, flag, sample};
use crate::bytes::{Cursor, Endian};

/// The longest attribute that perf 6.1 accepts in a file, and the size that proftrace writes.
pub const ATTR_BYTES: usize = 128;
const SHORTEST_ATTR_BYTES: usize = 64;

const HARDWARE_EVENTS: [&str; 10] = [
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];
const SOFTWARE_EVENTS: [&str; 10] = [
    "cpu-clock",
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
    "dummy",
];
const CACHES: [&str; 7] = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
const CACHE_OPERATIONS: [(&str, &str); 3] = [("loads", "load"), ("stores", "store"), ("prefetches", "prefetch")];

/// The events that every kernel knows by number, as `(name, type, config)`.
pub fn generic_events() -> impl Iterator<Item = (String, u32, u64)> {
    let numbered = |kind, names: [&'static str; 10]| {
        names.into_iter().zip(0..).map(move |(name, config)| (name.to_owned(), kind, config))
    };
    let caches = CACHES.into_iter().zip(0..).flat_map(|(cache, id)| {
        CACHE_OPERATIONS.into_iter().zip(0..).flat_map(move |((accesses, access), operation)| {
            let config = id | operation << 8;
            [(format!("{cache}-{accesses}"), config), (format!("{cache}-{access}-misses"), config | 1 << 16)]
        })
    });
    numbered(event_type::HARDWARE, HARDWARE_EVENTS)
        .chain(numbered(event_type::SOFTWARE, SOFTWARE_EVENTS))
        .chain(caches.map(|(name, config)| (name, event_type::HW_CACHE, config)))
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attr {
    pub kind: u32,
    pub size: u32,
    pub config: u64,
    /// A frequency if [`flag::FREQ`] is set.
    pub sample_period: u64,
    pub sample_type: u64,
    pub read_format: u64,
    pub flags: u64,
    pub wakeup_watermark: u32,
    pub branch_sample_type: u64,
    pub sample_regs_user: u64,
    pub sample_stack_user: u32,
    pub clockid: i32,
    pub sample_regs_intr: u64,
    pub sample_max_stack: u16,
}

impl Attr {
    /// Reads an attribute of any version: fields that it lacks are 0, and those newer than this code are ignored.
    pub(super) fn parse(bytes: &[u8], endian: Endian) -> Option<Self> {
        if bytes.len() < SHORTEST_ATTR_BYTES {
            return None;
        }
        let mut padded = [0; ATTR_BYTES];
        let known = bytes.len().min(ATTR_BYTES);
        padded[..known].copy_from_slice(&bytes[..known]);
        let at = |offset: usize| Cursor::new(&padded[offset..], endian);
        Some(Self {
            kind: at(0).u32()?,
            size: at(4).u32()?,
            config: at(8).u64()?,
            sample_period: at(16).u64()?,
            sample_type: at(24).u64()?,
            read_format: at(32).u64()?,
            // Big-endian compilers fill bit fields from the top.
            flags: if endian == Endian::Big { at(40).u64()?.reverse_bits() } else { at(40).u64()? },
            wakeup_watermark: at(48).u32()?,
            branch_sample_type: at(72).u64()?,
            sample_regs_user: at(80).u64()?,
            sample_stack_user: at(88).u32()?,
            clockid: at(92).i32()?,
            sample_regs_intr: at(96).u64()?,
            sample_max_stack: at(108).u16()?,
        })
    }

    /// The little-endian layout, for a file or for the kernel.
    pub fn to_bytes(&self) -> [u8; ATTR_BYTES] {
        let mut bytes = [0; ATTR_BYTES];
        let mut put = |offset: usize, field: &[u8]| bytes[offset..][..field.len()].copy_from_slice(field);
        put(0, &self.kind.to_le_bytes());
        put(4, &(ATTR_BYTES as u32).to_le_bytes());
        put(8, &self.config.to_le_bytes());
        put(16, &self.sample_period.to_le_bytes());
        put(24, &self.sample_type.to_le_bytes());
        put(32, &self.read_format.to_le_bytes());
        put(40, &self.flags.to_le_bytes());
        put(48, &self.wakeup_watermark.to_le_bytes());
        put(72, &self.branch_sample_type.to_le_bytes());
        put(80, &self.sample_regs_user.to_le_bytes());
        put(88, &self.sample_stack_user.to_le_bytes());
        put(92, &self.clockid.to_le_bytes());
        put(96, &self.sample_regs_intr.to_le_bytes());
        put(108, &self.sample_max_stack.to_le_bytes());
        bytes
    }

    #[inline]
    pub fn has(&self, flag: u64) -> bool {
        self.flags & flag != 0
    }

    #[inline]
    pub fn samples(&self, field: u64) -> bool {
        self.sample_type & field != 0
    }

    /// Whether records other than samples carry a time.
    pub(super) fn times_all_records(&self) -> bool {
        self.has(flag::SAMPLE_ID_ALL) && self.samples(sample::TIME)
    }

    pub(super) fn sampling(&self) -> Sampling {
        match self.sample_period {
            0 => Sampling::Unknown,
            hertz if self.has(flag::FREQ) => Sampling::Frequency(hertz),
            period => Sampling::Period(period),
        }
    }

    /// The event that perf adds only to receive mappings and names.
    pub(super) fn is_dummy(&self) -> bool {
        self.kind == event_type::SOFTWARE && SOFTWARE_EVENTS.get(self.config as usize) == Some(&"dummy")
    }

    pub(super) fn clock(&self) -> Clock {
        match self.clockid {
            _ if !self.has(flag::USE_CLOCKID) => Clock::Unknown,
            0 => Clock::Realtime,
            1 => Clock::Monotonic,
            4 => Clock::MonotonicRaw,
            7 => Clock::Boottime,
            other => Clock::Other(other as u64),
        }
    }

    /// The name that perf would give the event, for files that store none.
    pub(super) fn default_name(&self) -> String {
        // On hybrid CPUs the upper half of a hardware event's config selects the type of core.
        let config = if matches!(self.kind, event_type::HARDWARE | event_type::HW_CACHE) {
            self.config & 0xffff_ffff
        } else {
            self.config
        };
        let name = match generic_events().find(|event| (event.1, event.2) == (self.kind, config)) {
            Some((name, ..)) => name,
            None if self.kind == event_type::TRACEPOINT => format!("tracepoint-{config}"),
            None if self.kind == event_type::RAW => format!("r{config:x}"),
            None => format!("type-{}-config-{config:#x}", self.kind),
        };
        match (self.has(flag::EXCLUDE_KERNEL), self.has(flag::EXCLUDE_USER)) {
            (true, false) => name + ":u",
            (false, true) => name + ":k",
            _ => name,
        }
    }
}
