//! Chooses buffer sizes, stack copy sizes and each event's attribute.

use std::path::PathBuf;

use proftrace_formats::perf::Attr;
use proftrace_formats::perf::abi::{flag, read_format, sample};
use proftrace_model::{NANOS_PER_SECOND, Problems};
use proftrace_symbols::{Unwinder, starts_threads_in_libc};

use super::error::{Error, Result};
use super::events::{Event, WAKING_TRACEPOINT};
use super::host::{self, Resource};
use super::settings::{CallGraph, MAX_STACK_BYTES, Rate, Settings, Target};

/// perf's default, and the least that is worth unwinding.
const SMALL_STACK_BYTES: u32 = 8 << 10;
/// How much stack may be copied in a second on one CPU. It costs the program well under 1%.
const COPY_BYTES_PER_SECOND: u64 = 64 << 20;
/// The kernel's walk along frame pointers costs the program a microsecond, which up to this rate is under 0.5%.
const CHEAP_WALK_HERTZ: u64 = 4000;
/// A buffer holds at least this many samples, to last while the recorder opens a binary.
const SAMPLES_PER_BUFFER: usize = 32;
const WALL_BUFFER_BYTES: usize = 32 << 20;
const LARGE_BUFFER_BYTES: usize = 16 << 20;
const SMALL_BUFFER_BYTES: usize = 2 << 20;
const ALL_BUFFERS_BYTES: usize = 256 << 20;

pub struct Plan<'a> {
    settings: &'a Settings,
    rate: Rate,
    /// A power of two.
    pub buffer_pages: usize,
    event_count: usize,
    /// The events that are sampled at the rate, and so share what may be copied.
    rated_events: u64,
}

impl<'a> Plan<'a> {
    pub fn new(settings: &'a Settings, events: &[Event], cpu_count: usize, problems: &mut Problems) -> Result<Self> {
        let copies_stacks = matches!(settings.call_graph, CallGraph::Dwarf { .. });
        if copies_stacks && host::arch().is_none() || cfg!(target_endian = "big") {
            return Err(Error::Refused(format!(
                "recording these stacks on {} is not supported; try --call-graph fp",
                std::env::consts::ARCH
            )));
        }
        let highest = host::kernel_setting("perf_event_max_sample_rate").map_or(100_000, |rate| rate.max(1) as u64);
        let rate = match settings.rate {
            Rate::MaxFrequency => Rate::Frequency(highest),
            Rate::Frequency(asked) if asked > highest => {
                problems.warn("lowered_frequency", 1, || {
                    format!("sampled at {highest} Hz and not {asked}, because kernel.perf_event_max_sample_rate allows no more")
                });
                Rate::Frequency(highest)
            }
            rate => rate,
        };
        let is_heavy = copies_stacks || events.iter().any(|event| event.tracepoint.is_some());
        let wanted = if settings.wall {
            WALL_BUFFER_BYTES
        } else if is_heavy {
            LARGE_BUFFER_BYTES
        } else {
            SMALL_BUFFER_BYTES
        };
        let pages = wanted.min(lockable_bytes(cpu_count) / cpu_count) / host::page_bytes();
        let buffer_pages = settings.buffer_pages.map_or(1 << pages.max(1).ilog2(), usize::next_power_of_two);
        Ok(Self {
            settings,
            rate,
            buffer_pages,
            event_count: events.len(),
            rated_events: events.iter().filter(|event| event.tracepoint.is_none()).count() as u64,
        })
    }

    /// Halves the buffers, unless the user chose their size or they are as small as is useful.
    pub fn shrink_buffers(&mut self) -> bool {
        self.buffer_pages /= 2;
        self.settings.buffer_pages.is_none() && self.buffer_pages * host::page_bytes() >= 8 * SMALL_STACK_BYTES as usize
    }

    /// The first event on each CPU also reports mappings, names, forks and exits.
    pub fn attr(&self, event: &Event, is_first: bool) -> Attr {
        let mut attr = Attr {
            kind: event.kind,
            config: event.config,
            sample_type: sample::IP | sample::TID | sample::TIME | sample::CPU,
            read_format: read_format::LOST,
            flags: flag::DISABLED | flag::SAMPLE_ID_ALL | flag::USE_CLOCKID | flag::WATERMARK | event.exclusions,
            wakeup_watermark: (self.buffer_pages * host::page_bytes() / 4) as u32,
            clockid: self.settings.clock.0,
            ..Attr::default()
        };
        if is_first {
            attr.flags |= flag::MMAP | flag::MMAP2 | flag::BUILD_ID | flag::COMM | flag::COMM_EXEC | flag::TASK;
            attr.flags |= if self.settings.wall { flag::CONTEXT_SWITCH } else { 0 };
        }
        if self.settings.target == Target::Command && !event.is_outside {
            attr.flags |= flag::ENABLE_ON_EXEC;
        }
        if self.event_count > 1 || self.settings.wall {
            attr.sample_type |= sample::IDENTIFIER;
        }
        if event.tracepoint.is_some() {
            attr.sample_type |= sample::RAW;
        }
        match self.rate {
            // Asking for the period too would make the kernel sample a software event every time.
            Rate::Period(period @ 2..) if !(self.settings.wall && event.tracepoint.is_some()) => {
                attr.sample_period = period
            }
            Rate::Frequency(hertz) if event.tracepoint.is_none() => {
                (attr.sample_period, attr.flags, attr.sample_type) =
                    (hertz, attr.flags | flag::FREQ, attr.sample_type | sample::PERIOD);
            }
            // Some tracepoints count nanoseconds, and without the period would give a sample for each.
            _ => (attr.sample_period, attr.sample_type) = (1, attr.sample_type | sample::PERIOD),
        }
        if event.is_outside {
            return attr;
        }
        if self.settings.call_graph != CallGraph::None {
            attr.sample_type |= sample::CALLCHAIN;
            attr.sample_max_stack =
                host::kernel_setting("perf_event_max_stack").unwrap_or(0).min(u16::MAX.into()) as u16;
        }
        // A waker is told by its own code, and unwinding the kernel is most of a sample's cost.
        if self.settings.wall && event.name == WAKING_TRACEPOINT {
            attr.flags |= flag::EXCLUDE_CALLCHAIN_KERNEL;
        }
        if let (CallGraph::Dwarf { stack_bytes }, Some(arch)) = (self.settings.call_graph, host::arch()) {
            attr.sample_type |= sample::REGS_USER | sample::STACK_USER;
            attr.sample_regs_user = Unwinder::register_mask(arch);
            attr.sample_stack_user = stack_bytes.unwrap_or_else(|| self.affordable_stack_bytes(event));
            let is_frequent = event.tracepoint.is_some() || self.hertz(event) > Some(CHEAP_WALK_HERTZ);
            if is_frequent && !may_join_by_walk(self.settings) {
                attr.flags |= flag::EXCLUDE_CALLCHAIN_USER;
            }
        }
        attr
    }

    /// How often an event gives a sample, if that is known.
    fn hertz(&self, event: &Event) -> Option<u64> {
        match self.rate {
            Rate::Frequency(hertz) if event.tracepoint.is_none() => Some(hertz),
            Rate::Period(nanos) if event.is_clock() => Some(NANOS_PER_SECOND as u64 / nanos.max(1)),
            _ => None,
        }
    }

    fn affordable_stack_bytes(&self, event: &Event) -> u32 {
        let Some(hertz) = self.hertz(event) else { return SMALL_STACK_BYTES };
        let by_rate = COPY_BYTES_PER_SECOND / hertz.saturating_mul(self.rated_events).max(1);
        let by_buffer = (self.buffer_pages * host::page_bytes() / SAMPLES_PER_BUFFER) as u64;
        by_rate.min(by_buffer).clamp(SMALL_STACK_BYTES.into(), MAX_STACK_BYTES.into()) as u32 & !7
    }
}

/// The walk completes a cut stack only if it stays in one module up to the thread's entry, as in Go and in static
/// programs. This judges by the programs that the user named, which any word of a command may be, as after `taskset`.
fn may_join_by_walk(settings: &Settings) -> bool {
    let programs: Vec<PathBuf> = match &settings.target {
        Target::Command => settings.command.iter().filter_map(|word| which::which(word).ok()).collect(),
        Target::Running { processes, threads } => {
            processes.iter().chain(threads).map(|id| format!("/proc/{id}/exe").into()).collect()
        }
        Target::Everything => return true,
    };
    !programs.iter().all(|program| starts_threads_in_libc(program))
}

/// The attribute as the file states it: stacks are unwound by then, and loss is reported in records.
pub fn as_stored(attr: &Attr) -> Attr {
    let unwound = attr.samples(sample::STACK_USER);
    Attr {
        sample_type: attr.sample_type & !(sample::REGS_USER | sample::STACK_USER),
        flags: attr.flags & !flag::EXCLUDE_CALLCHAIN_USER,
        read_format: 0,
        sample_regs_user: 0,
        sample_stack_user: 0,
        sample_max_stack: if unwound { u16::MAX } else { attr.sample_max_stack },
        ..attr.clone()
    }
}

/// An ordinary user gets an allowance for each CPU, and beyond that spends the limit on locked memory.
fn lockable_bytes(cpu_count: usize) -> usize {
    if host::is_root() {
        return ALL_BUFFERS_BYTES;
    }
    let allowance = (host::kernel_setting("perf_event_mlock_kb").unwrap_or(0).max(0) as usize) << 10;
    let locked = usize::try_from(host::limit(Resource::LockedMemory).rlim_cur).unwrap_or(usize::MAX);
    locked.saturating_add(allowance.saturating_sub(host::page_bytes()) * cpu_count).min(ALL_BUFFERS_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linux::tracefs::Tracepoint;

    fn walks(target: Target, hertz: u64, event: &Event) -> bool {
        let command = vec!["/bin/sh".into()];
        let settings = Settings { target, command, ..Settings::default() };
        let plan = Plan {
            settings: &settings,
            rate: Rate::Frequency(hertz),
            buffer_pages: 1024,
            event_count: 1,
            rated_events: 1,
        };
        !plan.attr(event, true).has(flag::EXCLUDE_CALLCHAIN_USER)
    }

    #[test]
    fn frequent_events_go_without_the_walk_only_for_known_dynamic_programs() {
        let switch = Tracepoint { system: "sched".into(), name: "sched_switch".into(), id: 1 };
        let (clock, tracepoint) = (Event::default(), Event { tracepoint: Some(switch), ..Event::default() });
        let running = |process| Target::Running { processes: vec![process], threads: Vec::new() };
        // This test is a dynamic program, and no process has the last number.
        let targets = [Target::Command, running(std::process::id()), running(u32::MAX), Target::Everything];
        let verdicts = |hertz, event| targets.clone().map(|target| walks(target, hertz, event));
        assert_eq!(verdicts(4000, &clock), [true; 4]);
        assert_eq!(verdicts(4001, &clock), [false, false, true, true]);
        assert_eq!(verdicts(999, &tracepoint), [false, false, true, true]);
    }
}
