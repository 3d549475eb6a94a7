//! What to record, and how.

use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

/// The kernel's limit: a record, stack copy included, must fit in 64 KiB.
pub const MAX_STACK_BYTES: u32 = 65528;

#[derive(Clone, Debug)]
pub struct Settings {
    pub output: PathBuf,
    pub target: Target,
    /// The program to start, with its arguments. Recording ends when it does.
    pub command: Vec<OsString>,
    /// Event names as perf spells them. None means `cpu-clock`.
    pub events: Vec<String>,
    pub rate: Rate,
    pub call_graph: CallGraph,
    pub clock: ClockId,
    pub duration: Option<Duration>,
    /// The size of each CPU's buffer in pages, or `None` for as much as the rate needs and the kernel allows.
    pub buffer_pages: Option<usize>,
    pub compress: bool,
    /// Whether to account for the time that threads spend off the CPU too.
    pub wall: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            output: "perf.data".into(),
            target: Target::Command,
            command: Vec::new(),
            events: Vec::new(),
            rate: Rate::default(),
            call_graph: CallGraph::Dwarf { stack_bytes: None },
            clock: ClockId::MONOTONIC,
            duration: None,
            buffer_pages: None,
            compress: true,
            wall: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// The command, with its threads and children.
    Command,
    /// Running processes with all that they start from now on, and single threads.
    Running {
        processes: Vec<u32>,
        threads: Vec<u32>,
    },
    Everything,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    /// Samples a second. Tracepoints still give a sample each time.
    Frequency(u64),
    /// The kernel's `perf_event_max_sample_rate`.
    MaxFrequency,
    /// Events for each sample.
    Period(u64),
}

impl Default for Rate {
    /// Just off a round number, so that sampling does not keep step with the program's own timers.
    fn default() -> Self {
        Self::Frequency(999)
    }
}

impl Rate {
    /// Reads a frequency: a number, or `max`.
    pub fn parse_frequency(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(hertz @ 1..) => Ok(Self::Frequency(hertz)),
            _ if text == "max" => Ok(Self::MaxFrequency),
            _ => Err("expected a number of samples a second, or max".to_owned()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallGraph {
    /// Unwind a copy of the stack with the binaries' tables. `None` copies as much as the rate allows.
    Dwarf {
        stack_bytes: Option<u32>,
    },
    FramePointers,
    None,
}

impl FromStr for CallGraph {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text, text.strip_prefix("dwarf,").map(str::parse::<u32>)) {
            ("dwarf", _) => Ok(Self::Dwarf { stack_bytes: None }),
            ("fp", _) => Ok(Self::FramePointers),
            ("none", _) => Ok(Self::None),
            (_, Some(Ok(bytes @ 1..=MAX_STACK_BYTES))) => {
                Ok(Self::Dwarf { stack_bytes: Some(bytes.next_multiple_of(8)) })
            }
            _ => Err(format!("expected dwarf, dwarf,BYTES (up to {MAX_STACK_BYTES}), fp or none")),
        }
    }
}

/// The clock that stamps records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClockId(pub(super) libc::clockid_t);

impl ClockId {
    pub const MONOTONIC: Self = Self(libc::CLOCK_MONOTONIC);
    pub(super) const REALTIME: Self = Self(libc::CLOCK_REALTIME);

    pub(super) fn now(self) -> proftrace_model::Nanos {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is to a live timespec, and every ClockId names a clock that exists.
        unsafe { libc::clock_gettime(self.0, &raw mut time) };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32).as_nanos() as proftrace_model::Nanos
    }
}

impl FromStr for ClockId {
    type Err = String;

    /// Takes the names and numbers that perf does.
    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_lowercase().trim_start_matches("clock_") {
            "mono" | "monotonic" | "1" => Ok(Self::MONOTONIC),
            "raw" | "monotonic_raw" | "4" => Ok(Self(libc::CLOCK_MONOTONIC_RAW)),
            "boot" | "boottime" | "7" => Ok(Self(libc::CLOCK_BOOTTIME)),
            "real" | "realtime" | "0" => Ok(Self::REALTIME),
            "tai" | "11" => Ok(Self(libc::CLOCK_TAI)),
            _ => Err("expected mono, raw, boot, real or tai".to_owned()),
        }
    }
}
