//! The second walk over a trace, which hands each packet to its reader.

use std::collections::BTreeMap;
use std::ops::Range;

use hashbrown::HashMap;
use proftrace_model::trace::{Owner, Track, TrackKind};
use proftrace_model::{Nanos, Problems, Recording, StringId, map_in_order};
use rustc_hash::FxBuildHasher;

use super::clocks::{GlobalClocks, count_unconverted};
use super::counters::{self, Rails};
use super::facts::Facts;
use super::frames::{self, Timeline};
use super::message::field;
use super::packets::{self, Packet};
use super::profile::Sampler;
use super::schema::{chrome_events, packet, sequence_flag, system_info, thread_descriptor, trigger};
use super::sequence::{Sequence, count_unresolved};
use super::survey::Survey;
use super::threads::{self, Threads};
use super::track_event::{self, Brief, Outline, TrackEvents};
use super::write::RECORDER;
use super::{gpu, logs, names};
use crate::protobuf::Fields;
use crate::{Input, ReadOptions};

const METADATA: [&str; 12] = [
    "android_aflags",
    "android_game_intervention_list",
    "android_system_property",
    "chrome_benchmark_metadata",
    "chrome_metadata",
    "cpu_info",
    "gpu_info",
    "interrupt_info",
    "packages_list",
    "trace_provenance",
    "ui_state",
    "user_list",
];

/// Reads everything but the names of the samples' frames, which the returned sampler still has to give.
pub fn read<'a>(
    file: &'a [u8],
    survey: Survey<'a>,
    input: &Input,
    options: &ReadOptions,
    recording: &mut Recording,
) -> Sampler<'a> {
    let clocks = GlobalClocks::new(&survey.snapshots);
    recording.problems.merge(survey.problems);
    survey.bundles.read(file, input, &clocks, options, recording);

    // Most events begin or end a slice.
    recording.trace.slices.reserve(survey.plain_track_events / 2);
    let track_events = TrackEvents::new(survey.descriptors, options);
    let mut reader = Reader { clocks, track_events, ..Reader::default() };
    let mut sequences = Sequences::default();
    let mut release_up_to = input.releaser(file);
    let parse = |runs: &[Range<usize>]| {
        let (mut briefs, mut others) = (Vec::with_capacity(packets::USUAL_COUNT_IN_PART), Vec::new());
        for run in runs {
            packets::for_each(
                file,
                run.clone(),
                &mut Problems::default(),
                #[inline(always)]
                |packet| {
                    let event = if packet.kind == packet::TRACK_EVENT { packet.payload } else { &[] };
                    let outline = Outline::of(event, options.without_details);
                    match Brief::of(packet, &outline) {
                        Some(brief) => briefs.push(brief),
                        None => others.push((briefs.len(), *packet, outline)),
                    }
                },
            );
        }
        (runs[0].start, briefs, others)
    };
    let parts = survey.runs.chunk_by(|a, b| a.start / packets::PART_BYTES == b.start / packets::PART_BYTES);
    map_in_order(parts, parse, |(start, briefs, others)| {
        release_up_to(start);
        recording.trace.slices.make_room(briefs.len() / 2);
        let mut done = 0;
        for (briefs_before, packet, outline) in &others {
            reader.read_briefs(&briefs[std::mem::replace(&mut done, *briefs_before)..done], &mut sequences, recording);
            if packet.machine == 0 {
                reader.read(packet, outline, sequences.entry(packet.sequence).or_default(), recording);
            } else {
                recording.problems.warn("packets_of_other_machines", 1, || {
                    "only the machine that ran the tracing service is read; record the others on their own".to_owned()
                });
            }
        }
        reader.read_briefs(&briefs[done..], &mut sequences, recording);
    });
    reader.finish(recording)
}

type Sequences<'a> = HashMap<u32, Sequence<'a>, FxBuildHasher>;

#[derive(Default)]
struct Reader<'a> {
    clocks: GlobalClocks,
    /// The time of the last packet that had one, for those that do not.
    now: Nanos,
    threads: Threads,
    facts: Facts<'a>,
    sampler: Sampler<'a>,
    track_events: TrackEvents<'a>,
    stages: gpu::Stages,
    gpu_counters: gpu::Counters,
    vulkan: gpu::Vulkan,
    timeline: Timeline,
    rails: Rails<'a>,
    /// How many packets of each kind have no reader.
    unread: BTreeMap<u32, u64>,
    unread_metadata: BTreeMap<u32, u64>,
}

impl<'a> Reader<'a> {
    #[inline(never)]
    fn read_briefs(&mut self, briefs: &[Brief], sequences: &mut Sequences<'a>, recording: &mut Recording) {
        for written in briefs.chunk_by(|a, b| a.sequence == b.sequence) {
            let sequence = sequences.entry(written[0].sequence).or_default();
            for (packet, outline) in written.iter().map(Brief::unfold) {
                self.read(&packet, &outline, sequence, recording);
            }
        }
    }

    #[inline(always)]
    fn read(&mut self, packet: &Packet<'a>, outline: &Outline, sequence: &mut Sequence<'a>, recording: &mut Recording) {
        recording.problems.warn("lost_packets", u64::from(packet.previous_dropped && sequence.has_begun), || {
            "a writer's packets are missing at this many places; raise the buffer's size_kb".to_owned()
        });
        sequence.advance(packet);
        if packet.kind == packet::CLOCK_SNAPSHOT {
            return sequence.clocks.add(packet.payload, &self.clocks);
        }
        if sequence.is_broken && packet.flags & sequence_flag::NEEDS_STATE != 0 && packet.kind != packet::FTRACE_EVENTS
        {
            return count_unresolved(&mut recording.problems);
        }
        let clock = packet.clock.or(sequence.state.default_clock);
        let time = match packet.timestamp {
            Some(ticks) => sequence.clocks.convert(clock, ticks, &mut self.clocks),
            None => Some(self.now),
        };
        self.now = time.unwrap_or(self.now);
        if packet.kind == packet::TRACK_EVENT {
            let (state, clocks, threads) = (&mut sequence.state, &mut self.clocks, &mut self.threads);
            self.track_events.read((packet.payload, outline), time, state, clocks, threads, recording);
        } else if !self.read_timeless(packet, sequence, recording) {
            match time {
                Some(time) => self.read_timed(packet, time, sequence, recording),
                None => count_unconverted(&mut recording.problems),
            }
        }
    }

    /// Reads a packet whose own time does not matter, or returns false.
    fn read_timeless(&mut self, packet: &Packet<'a>, sequence: &mut Sequence<'a>, recording: &mut Recording) -> bool {
        use packet::*;
        let (message, now) = (packet.payload, self.now);
        match packet.kind {
            PROCESS_TREE => self.threads.read_tree(message, now, recording),
            TRACK_DESCRIPTOR => _ = track_event::read_owner(message, now, &mut self.threads, recording),
            PROCESS_DESCRIPTOR => _ = threads::read_process_descriptor(message, now, recording),
            THREAD_DESCRIPTOR => {
                sequence.state.thread = Some(self.threads.read_descriptor(message, now, recording));
                sequence.state.reference_micros = field(message, thread_descriptor::REFERENCE_US).int();
            }
            STREAMING_PROFILE => self.sampler.read_streamed(message, sequence, &mut self.clocks, recording),
            MODULE_SYMBOLS => self.sampler.module_symbols.push(message),
            DEOBFUSCATION => self.sampler.deobfuscation.push(message),
            ANDROID_LOG => logs::read_android(message, &mut self.clocks, &mut self.threads, recording),
            SYSTEM_INFO => {
                self.facts.system_info = message;
                let is_export = field(message, system_info::SERVICE_VERSION).text().starts_with(RECORDER);
                (self.threads.names_are_final, self.sampler.names_are_final) = (is_export, is_export);
            }
            TRACE_STATS => self.facts.trace_stats = message,
            FTRACE_STATS => self.facts.add_ftrace_stats(message),
            0 | FTRACE_EVENTS | TRACE_CONFIG | SYNC_MARKER | SERVICE_EVENT | TRACE_UUID | EXTENSION_DESCRIPTOR => {}
            _ => return false,
        }
        true
    }

    fn read_timed(&mut self, packet: &Packet<'a>, time: Nanos, sequence: &mut Sequence<'a>, recording: &mut Recording) {
        use packet::*;
        let (message, interned) = (packet.payload, &mut sequence.state.interned);
        match packet.kind {
            PERF_SAMPLE => self.sampler.read_sample(message, time, sequence, &mut self.threads, recording),
            PROCESS_STATS => counters::read_process_stats(message, time, recording),
            SYS_STATS => counters::read_sys_stats(message, time, recording),
            BATTERY => counters::read_battery(message, time, recording),
            POWER_RAILS => {
                let to_time = |millis: u64| self.clocks.convert(None, millis.checked_mul(1_000_000)?);
                self.rails.read(message, time, to_time, recording);
            }
            GPU_RENDER_STAGE => self.stages.read(message, time, interned, &self.vulkan, recording),
            GPU_COUNTER => self.gpu_counters.read(message, time, interned, recording),
            GPU_MEMORY_TOTAL => gpu::read_memory_total(message, time, recording),
            GPU_LOG => logs::read_gpu(message, time, recording),
            VULKAN_API => self.vulkan.read_api(message, time, &mut self.threads, recording),
            VULKAN_MEMORY => self.vulkan.read_memory(message, time, recording),
            FRAME_TIMELINE => self.timeline.read(message, time, recording),
            GRAPHICS_FRAME => frames::read_buffer_event(message, time, recording),
            TRIGGER => {
                let name = recording.strings.intern_bytes(field(message, trigger::NAME).bytes());
                let track =
                    recording.trace.tracks.intern(Track::new(Owner::Global, TrackKind::Slices, StringId::EMPTY));
                recording.trace.instant(track, time, name.into());
            }
            kind if is_metadata(packet) => *self.unread_metadata.entry(kind).or_default() += 1,
            kind => *self.unread.entry(kind).or_default() += 1,
        }
    }

    fn finish(self, recording: &mut Recording) -> Sampler<'a> {
        recording.clocks = self.clocks.clocks;
        threads::name_main_threads(recording);
        self.track_events.finish(&mut recording.problems);
        self.timeline.finish(recording);
        self.vulkan.finish(recording);
        self.facts.finish(recording);
        let list = |kinds: &BTreeMap<u32, u64>| {
            let name =
                |&kind: &u32| names::name("payload", kind).map_or_else(|| format!("field {kind}"), str::to_owned);
            kinds.keys().take(10).map(name).collect::<Vec<_>>().join(", ")
        };
        recording.problems.warn("unread_packets", self.unread.values().sum(), || {
            format!("proftrace does not read {}; Perfetto's own tools may", list(&self.unread))
        });
        recording.problems.note("unread_metadata", self.unread_metadata.values().sum(), || {
            format!("the packets of {} hold no events and are not shown", list(&self.unread_metadata))
        });
        self.sampler
    }
}

/// Whether a packet only describes the device or the session.
fn is_metadata(packet: &Packet<'_>) -> bool {
    match names::name("payload", packet.kind) {
        Some("chrome_events") => Fields::new(packet.payload).all(|field| field.0 == chrome_events::METADATA),
        Some(name) => METADATA.contains(&name),
        None => false,
    }
}
