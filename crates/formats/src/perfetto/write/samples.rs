//! Writes each sampled event as a sequence of perf samples, with names in the frames.

use std::io;

use proftrace_model::{
    Event, LocationId, ModuleId, ModuleKind, NO_CPU, Nanos, Profile, Recording, Sample, Sampling, StackId, StringId,
    Unit,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Output, iid, write_text};
use crate::perfetto::profile::KERNEL_PATH;
use crate::perfetto::schema::{
    callstack, cpu_mode, defaults, entry, frame, interned, mapping, packet, perf_counter, perf_defaults, perf_sample,
    sequence_flag, timebase, unwind_error,
};
use crate::protobuf::Writer;

/// Perfetto counts samples and has no weights, so a row of totals is repeated. Past this many in one event or in
/// all, counts are scaled down.
const MAX_REPEATS_OF_EVENT: usize = 2_000_000;
const MAX_REPEATS: usize = 4_000_000;

/// Each event has its own copy of the stacks that it uses. Past many addresses in all, there is a limit to the copies.
const MAX_STACK_COPIES: usize = 64;
const MANY_ADDRESSES: usize = 1 << 20;

/// The spacing of samples whose file has no times.
const INVENTED_INTERVAL: Nanos = 1_000_000;

/// A symbolizer adds to each address what the true load bias exceeds the stated one by, which must be nothing.
const AMPLE_LOAD_BIAS: u64 = 1 << 40;

pub fn write(recording: &Recording, out: &mut Output<'_>) -> io::Result<()> {
    let mut events: Vec<_> = recording.profile.events.iter().enumerate().collect();
    events.sort_by_key(|(index, _)| Some(*index) != recording.profile.preferred_event);
    // The rows of a derived event are stretches of time, which a viewer would count as one sample each.
    let events: Vec<_> = events.into_iter().map(|(_, event)| event).filter(|event| !event.derived).collect();
    check_stack_copies(&recording.profile, &events)?;
    let with_totals = events.iter().filter(|event| event.samples.iter().any(|row| row.count.unsigned_abs() > 1));
    let max_repeats = (MAX_REPEATS / with_totals.count().max(1)).clamp(1, MAX_REPEATS_OF_EVENT);
    for event in events {
        let (mut rows, losses): (Vec<_>, Vec<_>) = event.samples.iter().partition(|row| row.weight >= 0);
        rows.sort_by_key(|row| row.time);
        write_event(recording, event, &event.name, &rows, max_repeats, out)?;
        // A profile of differences becomes two, since a viewer would add up both signs.
        let losses: Vec<_> = losses.iter().map(|row| Sample { weight: row.weight.saturating_neg(), ..*row }).collect();
        write_event(recording, event, &format!("{} (decrease)", event.name), &losses, max_repeats, out)?;
    }
    Ok(())
}

fn check_stack_copies(profile: &Profile, events: &[&Event]) -> io::Result<()> {
    if events.len() <= MAX_STACK_COPIES {
        return Ok(());
    }
    let addresses = |stack: StackId| profile.stacks[stack].len();
    let used = |event: &&Event| event.samples.stack.iter().copied().collect::<FxHashSet<_>>();
    let (written, stored) = (events.iter().flat_map(used).map(addresses), profile.stacks.ids().map(addresses));
    if written.sum::<usize>() > MANY_ADDRESSES.max(MAX_STACK_COPIES * stored.sum::<usize>()) {
        let message = format!("more than {MAX_STACK_COPIES} events share its stacks; export one with --event");
        return Err(io::Error::other(message));
    }
    Ok(())
}

fn write_event(
    recording: &Recording,
    event: &Event,
    name: &str,
    rows: &[Sample],
    max_repeats: usize,
    out: &mut Output<'_>,
) -> io::Result<()> {
    let rows = || rows.iter().filter(|row| row.count != 0 || row.weight != 0);
    let Some(first) = rows().next() else { return Ok(()) };
    let total: u128 = rows().map(|row| u128::from(row.count.unsigned_abs())).sum();
    let scale = if rows().all(|row| row.count == 1) {
        1
    } else {
        total.div_ceil(max_repeats as u128).clamp(1, u64::MAX.into()) as u64
    };
    let period = rows().all(|row| row.count == 1 && row.weight == first.weight).then_some(first.weight as u64);

    let sequence = out.new_sequence();
    out.packet(sequence, |out| {
        out.uint(packet::SEQUENCE_FLAGS, sequence_flag::STATE_CLEARED.into());
        out.message(packet::DEFAULTS, |out| {
            out.message(defaults::PERF_SAMPLE, |out| {
                out.message(perf_defaults::TIMEBASE, |out| write_timebase(out, event, name, period));
            });
        });
    })?;
    let mut interner = Interner::new(recording);
    let mut counters: FxHashMap<u32, u64> = FxHashMap::default();
    let mut invented_time = 0;
    for row in rows() {
        let repeats = (row.count.unsigned_abs().saturating_add(scale / 2) / scale).max(1);
        let (share, remainder) = (row.weight as u64 / repeats, row.weight as u64 % repeats);
        let counter = counters.entry(row.cpu).or_default();
        for repeat in 0..repeats {
            *counter = counter.wrapping_add(share + u64::from(repeat < remainder));
            invented_time += INVENTED_INTERVAL;
            let time = if event.timed { out.time(row.time) } else { invented_time as u64 };
            let (pid, tid) = out.numbers.of_thread(row.thread);
            out.packet(sequence, |out| {
                out.uint(packet::TIMESTAMP, time).uint(packet::SEQUENCE_FLAGS, sequence_flag::NEEDS_STATE.into());
                interner.intern_stack(row.stack, out);
                out.message(packet::PERF_SAMPLE, |out| {
                    out.uint(perf_sample::PID, (pid as u32).into()).uint(perf_sample::TID, (tid as u32).into());
                    out.uint(perf_sample::TIMEBASE_COUNT, *counter);
                    write_sample(recording, row, out);
                });
            })?;
        }
    }
    Ok(())
}

fn write_timebase(out: &mut Writer, event: &Event, name: &str, period: Option<u64>) {
    out.bytes(timebase::NAME, name);
    let is_time = event.unit == Unit::Nanoseconds;
    if is_time {
        out.uint(timebase::COUNTER, perf_counter::CPU_CLOCK.into());
    }
    match (event.sampling, period) {
        (Sampling::Frequency(hertz), Some(period))
            if Some(period) == if is_time { 1_000_000_000u64.checked_div(hertz) } else { Some(1) } =>
        {
            out.uint(timebase::FREQUENCY, hertz)
        }
        (_, Some(period @ 1..)) => out.uint(timebase::PERIOD, period),
        _ => out,
    };
}

fn write_sample(recording: &Recording, row: &Sample, out: &mut Writer) {
    let profile = &recording.profile;
    if row.cpu != NO_CPU {
        out.uint(perf_sample::CPU, row.cpu.into());
    }
    if let Some(&leaf) = profile.stacks[row.stack].first() {
        let in_kernel = profile.modules[profile.locations[leaf].module].is_kernel();
        out.uint(perf_sample::CPU_MODE, if in_kernel { cpu_mode::KERNEL } else { cpu_mode::USER }.into());
        out.uint(perf_sample::CALLSTACK, iid(row.stack));
    }
    if profile.stacks.end(row.stack).is_cut() {
        out.uint(perf_sample::UNWIND_ERROR, unwind_error::UNKNOWN.into());
    }
}

/// Writes each stack, frame, mapping and string into the first packet that needs it.
struct Interner<'a> {
    recording: &'a Recording,
    written: FxHashSet<(u32, u64)>,
    /// The id of each location's innermost frame; those around it follow.
    first_frames: FxHashMap<LocationId, u64>,
    frame_count: u64,
    path_parts: FxHashMap<&'a str, u64>,
}

impl<'a> Interner<'a> {
    fn new(recording: &'a Recording) -> Self {
        let (written, first_frames, path_parts) = Default::default();
        Self { recording, written, first_frames, frame_count: 0, path_parts }
    }

    fn intern_stack(&mut self, stack: StackId, out: &mut Writer) {
        let profile = &self.recording.profile;
        if profile.stacks[stack].is_empty() || !self.written.insert((interned::CALLSTACKS, iid(stack))) {
            return;
        }
        out.message(packet::INTERNED_DATA, |out| {
            let firsts: Vec<_> = profile.stacks[stack].iter().map(|&at| (self.intern_location(at, out), at)).collect();
            out.message(interned::CALLSTACKS, |out| {
                out.uint(entry::IID, iid(stack));
                let frames = firsts.iter().flat_map(|&(first, at)| first..first + profile.frames(at).len() as u64);
                frames.rev().for_each(|frame| _ = out.uint(callstack::FRAMES, frame));
            });
        });
    }

    fn intern_location(&mut self, location: LocationId, out: &mut Writer) -> u64 {
        if let Some(&first) = self.first_frames.get(&location) {
            return first;
        }
        let profile = &self.recording.profile;
        let first = self.frame_count + 1;
        self.first_frames.insert(location, first);
        let module = profile.locations[location].module;
        self.intern_module(module, out);
        for frame in profile.frames(location) {
            let function = &profile.functions[frame.function];
            let name = if function.unnamed { StringId::EMPTY } else { function.name };
            self.intern_string(interned::FUNCTION_NAMES, name, out);
            if !frame.file.is_empty() {
                self.intern_string(interned::SOURCE_PATHS, frame.file, out);
            }
            self.frame_count += 1;
            out.message(interned::FRAMES, |out| {
                out.uint(entry::IID, self.frame_count).uint(frame::FUNCTION_NAME, iid(name));
                out.uint(frame::MAPPING, iid(module)).uint(frame::REL_PC, profile.locations[location].address);
                if !frame.file.is_empty() {
                    out.uint(frame::SOURCE_PATH, iid(frame.file));
                }
                if frame.line != 0 {
                    out.uint(frame::LINE, frame.line.into());
                }
            });
        }
        first
    }

    fn intern_module(&mut self, id: ModuleId, out: &mut Writer) {
        if !self.written.insert((interned::MAPPINGS, iid(id))) {
            return;
        }
        let module = &self.recording.profile.modules[id];
        let path = if module.kind == ModuleKind::Kernel { KERNEL_PATH } else { &module.path };
        let mut part_iid = |part: &'a str| {
            let next = self.path_parts.len() as u64 + 1;
            *self.path_parts.entry(part).or_insert_with(|| {
                write_text(interned::MAPPING_PATHS, next, part.as_bytes(), out);
                next
            })
        };
        let parts: Vec<_> = path.strip_prefix('/').unwrap_or(path).split('/').map(&mut part_iid).collect();
        write_text(interned::BUILD_IDS, iid(id), module.build_id.as_ref().map_or(&[], |id| id.as_bytes()), out);
        out.message(interned::MAPPINGS, |out| {
            out.uint(entry::IID, iid(id)).uint(mapping::BUILD_ID, iid(id));
            out.uint(mapping::START, module.placement.start).uint(mapping::END, module.placement.end);
            out.uint(mapping::EXACT_OFFSET, module.placement.file_offset);
            out.uint(mapping::LOAD_BIAS, if module.kind == ModuleKind::Linked { AMPLE_LOAD_BIAS } else { 0 });
            parts.iter().for_each(|&part| _ = out.uint(mapping::PATH_PARTS, part));
        });
    }

    fn intern_string(&mut self, table: u32, text: StringId, out: &mut Writer) {
        if self.written.insert((table, iid(text))) {
            write_text(table, iid(text), self.recording.strings[text].as_bytes(), out);
        }
    }
}
