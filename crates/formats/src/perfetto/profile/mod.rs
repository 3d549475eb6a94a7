//! Call stack samples from Perfetto's profiler and Chrome's.

mod art;
mod callstacks;
mod events;
mod naming;
mod proguard;
mod symbols;

use proftrace_model::trace::{Owner, Value};
use proftrace_model::{Event, Gap, NO_CPU, Nanos, Recording, Sample, Unit};
use rustc_hash::FxHashMap;

use self::callstacks::Callstacks;
pub use self::callstacks::KERNEL_PATH;
use self::events::{EventIndex, Weight};
use self::proguard::Maps;
pub use self::proguard::deobfuscation_packets;
use self::symbols::Symbols;
use super::clocks::GlobalClocks;
use super::counters::count;
use super::message::{Field, each_uint, pick};
use super::schema::{clock_id, perf_sample, skip_reason, streaming_profile, unwind_error};
use super::sequence::{Sequence, count_unresolved};
use super::threads::Threads;
use crate::ReadOptions;

/// One configuration of the profiler.
struct Source {
    event: usize,
    weight: Weight,
    followers: Vec<String>,
}

#[derive(Default)]
pub struct Sampler<'a> {
    callstacks: Callstacks,
    events: EventIndex,
    /// By `PerfSampleDefaults`.
    sources: FxHashMap<&'a [u8], Source>,
    /// For each event and CPU, the time and the counter at its last sample.
    last_readings: FxHashMap<(usize, u32), (Nanos, u64)>,
    /// Whether frames have all the annotations that they should, as those of an export do.
    pub names_are_final: bool,
    pub module_symbols: Vec<&'a [u8]>,
    pub deobfuscation: Vec<&'a [u8]>,
}

impl<'a> Sampler<'a> {
    pub fn read_sample(
        &mut self,
        message: &[u8],
        time: Nanos,
        sequence: &mut Sequence<'a>,
        threads: &mut Threads,
        recording: &mut Recording,
    ) {
        use perf_sample::*;
        let [cpu, pid, tid, callstack, counter, error, lost, skipped, producer_event] = pick(
            message,
            [CPU, PID, TID, CALLSTACK, TIMEBASE_COUNT, UNWIND_ERROR, RECORDS_LOST, SKIP_REASON, PRODUCER_EVENT],
        );
        let defaults = sequence.perf_defaults.bytes();
        let source = self.sources.entry(defaults).or_insert_with(|| {
            let (event, weight) = events::describe(defaults);
            Source {
                event: self.events.add(event, &mut recording.profile.events),
                weight,
                followers: events::follower_names(defaults),
            }
        });
        let cpu = cpu.get(Field::uint32);
        let last = self.last_readings.entry((source.event, cpu.unwrap_or(NO_CPU))).or_insert((time, 0));
        if lost.is_set() {
            recording.problems.gaps.push(Gap { cpu, start: last.0.min(time), end: time, count: lost.uint() });
            return recording.problems.warn("lost_samples", lost.uint(), || {
                "the kernel's buffer overflowed; lower the frequency or raise ring_buffer_pages".to_owned()
            });
        }
        if producer_event.is_set() {
            return recording.problems.warn("profiler_stops", 1, || {
                "the profiler stopped early at its memory limit; raise max_daemon_memory_kb".to_owned()
            });
        }
        let growth = counter.uint().wrapping_sub(std::mem::replace(last, (time, counter.uint())).1);
        recording.profile.sample_records += 1;
        for (name, total) in source.followers.iter().zip(each_uint(message, FOLLOWER_COUNTS)) {
            count(recording, Owner::Cpu(cpu.unwrap_or(0)), name, "", time, Value::unsigned(total));
        }
        if skipped.is_set() {
            return count_skipped(skipped.uint32(), recording);
        }
        let thread = threads.at(&mut recording.tasks, tid.get(Field::pid).unwrap_or(-1), pid.get(Field::pid), time);
        let process = recording.tasks.threads[thread].process;
        let failed = error.is_set() && error.uint32() != unwind_error::NONE;
        let interned = &mut sequence.state.interned;
        let Some(stack) = self.callstacks.stack(callstack.get(Field::uint), failed, process, interned, recording)
        else {
            return count_unresolved(&mut recording.problems);
        };
        let weight = if let Weight::Fixed(weight) = source.weight { weight } else { growth as i64 };
        let sample = Sample { time, thread, cpu: cpu.unwrap_or(NO_CPU), stack, weight, ..Sample::default() };
        recording.profile.events[source.event].samples.push(sample);
    }

    /// Reads Chrome's samples of one thread, whose times count on from the thread's descriptor.
    pub fn read_streamed(
        &mut self,
        message: &[u8],
        sequence: &mut Sequence<'a>,
        clocks: &mut GlobalClocks,
        recording: &mut Recording,
    ) {
        let unit = Unit::Other("samples".to_owned());
        let event = Event { name: "samples".to_owned(), unit, timed: true, ..Event::default() };
        let event = self.events.add(event, &mut recording.profile.events);
        let state = &mut sequence.state;
        let thread = state.thread.unwrap_or_default();
        let process = recording.tasks.threads[thread].process;
        let deltas = each_uint(message, streaming_profile::DELTAS_US);
        for (iid, delta) in each_uint(message, streaming_profile::CALLSTACKS).zip(deltas) {
            recording.profile.sample_records += 1;
            state.reference_micros = state.reference_micros.wrapping_add(delta as Nanos);
            let time = clocks.convert(Some(clock_id::MONOTONIC), state.reference_micros.wrapping_mul(1000) as u64);
            match time.zip(self.callstacks.stack(Some(iid), false, process, &mut state.interned, recording)) {
                Some((time, stack)) => {
                    recording.profile.events[event].samples.push(Sample { time, thread, stack, ..Sample::default() });
                }
                None => count_unresolved(&mut recording.problems),
            }
        }
    }

    pub fn finish(self, recording: &mut Recording, options: &ReadOptions) {
        if recording.profile.events.is_empty() {
            return;
        }
        let mut symbols = Symbols::from_packets(&self.module_symbols, recording);
        if !options.sympaths.is_empty() {
            // The device names only the outermost function, and gives no lines.
            let named = self.callstacks.frames.iter().map(|frame| frame.0).filter(|frame| !frame.name.is_empty());
            symbols.look_up(named.filter(|frame| frame.line == 0), recording, options);
        }
        let maps = Maps::from_packets(&self.deobfuscation);
        let annotates = options.perfetto.art_annotations && !self.names_are_final;
        naming::add_stacks(&self.callstacks, &symbols, &maps, annotates, recording, options);
    }

    /// `ModuleSymbols` packets for every frame whose binary is found.
    pub fn symbol_packets(self, recording: &mut Recording, options: &ReadOptions) -> Vec<u8> {
        let mut symbols = Symbols::default();
        symbols.look_up(self.callstacks.frames.iter().map(|frame| frame.0), recording, options);
        symbols.to_packets(recording)
    }
}

fn count_skipped(reason: u32, recording: &mut Recording) {
    let problems = &mut recording.problems;
    match reason {
        skip_reason::OUT_OF_SCOPE => problems.note("out_of_scope_samples", 1, || {
            "they fell in processes that the config did not ask for, and are left out".to_owned()
        }),
        skip_reason::QUEUE_FULL => problems.warn("dropped_samples", 1, || {
            "the device could not unwind stacks as fast as they came; lower the frequency".to_owned()
        }),
        _ => problems.warn("skipped_samples", 1, || {
            "the device could not read their processes, so they are left out; on a user build, make the app \
             profileable"
                .to_owned()
        }),
    }
}
