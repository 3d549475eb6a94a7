//! The config of a CPU profile.

use std::time::Duration;

use super::TraceConfig;
use super::config_text::TextWriter;

pub(super) const PERF_SOURCE: &str = "linux.perf";

/// An event to sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counter {
    /// As Perfetto's config spells it.
    pub name: &'static str,
    pub(super) number: u32,
    pub(super) simpleperf_name: &'static str,
}

/// The first is the default.
pub const COUNTERS: [Counter; 10] = {
    const fn counter(name: &'static str, number: u32, simpleperf_name: &'static str) -> Counter {
        Counter { name, number, simpleperf_name }
    }
    [
        counter("SW_CPU_CLOCK", 1, "cpu-clock"),
        counter("HW_CPU_CYCLES", 10, "cpu-cycles"),
        counter("HW_INSTRUCTIONS", 11, "instructions"),
        counter("HW_CACHE_REFERENCES", 12, "cache-references"),
        counter("HW_CACHE_MISSES", 13, "cache-misses"),
        counter("HW_BRANCH_INSTRUCTIONS", 14, "branch-instructions"),
        counter("HW_BRANCH_MISSES", 15, "branch-misses"),
        counter("HW_BUS_CYCLES", 16, "bus-cycles"),
        counter("HW_STALLED_CYCLES_FRONTEND", 17, "stalled-cycles-frontend"),
        counter("HW_STALLED_CYCLES_BACKEND", 18, "stalled-cycles-backend"),
    ]
};

/// What to sample, and how often.
#[derive(Clone, Debug)]
pub struct Sampling {
    /// Names of processes, each with at most one `*`. They also match processes that start later.
    pub names: Vec<String>,
    /// With none, the CPU clock.
    pub counters: Vec<Counter>,
    pub frequency: u32,
    pub kernel_frames: bool,
    /// 0 records until a stop is asked for.
    pub duration_ms: u32,
}

impl Sampling {
    pub fn config(&self) -> TraceConfig {
        const PROCESS_BUFFER: u32 = 0;
        const SAMPLE_BUFFER: u32 = 1;
        // A flush waits for the unwinder, so there is one only at the end, and it gets time.
        const FLUSH_PERIOD: Duration = Duration::from_hours(7 * 24);
        const FLUSH_TIMEOUT: Duration = Duration::from_secs(30);

        let mut config = TextWriter::default();
        config.buffer(2048).buffer(63488);
        config.source("linux.process_stats", PROCESS_BUFFER, |source| {
            source.message("process_stats_config", |stats| stats.value("proc_stats_poll_ms", 100))
        });
        let counters = if self.counters.is_empty() { &COUNTERS[..1] } else { &self.counters };
        for (index, counter) in counters.iter().enumerate() {
            if !counters[..index].contains(counter) {
                config.source(PERF_SOURCE, SAMPLE_BUFFER, |source| {
                    source.message("perf_event_config", |event| self.write_event(event, counter))
                });
            }
        }
        config.value("duration_ms", self.duration_ms).value("write_into_file", true);
        config.value("flush_timeout_ms", FLUSH_TIMEOUT.as_millis()).value("flush_period_ms", FLUSH_PERIOD.as_millis());
        TraceConfig::Text(config.text)
    }

    fn write_event<'w>(&self, event: &'w mut TextWriter, counter: &Counter) -> &'w mut TextWriter {
        event.message("timebase", |timebase| {
            timebase.value("counter", counter.name).value("frequency", self.frequency);
            timebase.value("timestamp_clock", "PERF_CLOCK_MONOTONIC")
        });
        event.message("callstack_sampling", |stacks| {
            stacks.message("scope", |scope| scope.strings("target_cmdline", &self.names));
            stacks.value("kernel_frames", self.kernel_frames)
        })
    }
}
