//! Turns the uuids of track descriptors into tracks.

use proftrace_model::trace::{Owner, Track, TrackId, TrackKind};
use proftrace_model::{Nanos, Recording, StringId};
use rustc_hash::FxHashMap;

use crate::perfetto::message::{Field, field, pick};
use crate::perfetto::schema::{counter_descriptor, counter_type, counter_unit, track_descriptor};
use crate::perfetto::threads::{Threads, read_process_descriptor};

/// Ancestors beyond this many are ignored, which also ends a cycle.
const MAX_ANCESTORS: usize = 32;

#[derive(Clone, Copy)]
pub struct Resolved {
    pub track: TrackId,
    pub owner: Owner,
    /// For a counter, what its values are multiplied by and whether they are differences.
    pub multiplier: i64,
    pub is_incremental: bool,
}

#[derive(Default)]
pub struct Descriptors<'a> {
    messages: FxHashMap<u64, &'a [u8]>,
    resolved: FxHashMap<u64, Resolved>,
}

fn name(descriptor: &[u8]) -> Field<'_> {
    let [name, fixed, atrace] =
        pick(descriptor, [track_descriptor::NAME, track_descriptor::STATIC_NAME, track_descriptor::ATRACE_NAME]);
    name.or(fixed).or(atrace)
}

impl<'a> Descriptors<'a> {
    /// Takes every descriptor before any event, because another sequence may describe a track later in the file.
    pub fn add(&mut self, descriptor: &'a [u8]) {
        let known = self.messages.entry(field(descriptor, track_descriptor::UUID).uint()).or_insert(descriptor);
        if name(descriptor).is_set() {
            *known = descriptor;
        }
    }

    #[inline]
    pub fn resolve(&mut self, uuid: u64, time: Nanos, threads: &mut Threads, recording: &mut Recording) -> Resolved {
        self.resolved.get(&uuid).copied().unwrap_or_else(|| self.add_track(uuid, 0, time, threads, recording))
    }

    fn add_track(
        &mut self,
        uuid: u64,
        depth: usize,
        time: Nanos,
        threads: &mut Threads,
        recording: &mut Recording,
    ) -> Resolved {
        use track_descriptor::*;
        let descriptor = self.messages.get(&uuid).copied();
        recording.problems.warn("undescribed_tracks", u64::from(descriptor.is_none() && uuid != 0), || {
            "their descriptors were lost, so their names and threads are unknown; raise the buffer's size_kb".to_owned()
        });
        let descriptor = descriptor.unwrap_or_default();
        let [parent, counter] = pick(descriptor, [PARENT, COUNTER]);
        let own = read_owner(descriptor, time, threads, recording);
        let parent = Some(parent.uint()).filter(|&parent| parent != 0 && own.is_none() && depth < MAX_ANCESTORS);
        let parent = parent.map(|parent| {
            self.resolved
                .get(&parent)
                .copied()
                .unwrap_or_else(|| self.add_track(parent, depth + 1, time, threads, recording))
        });
        let owner = own.or(parent.map(|parent| parent.owner)).unwrap_or_default();
        // A thread's or process's main track is no group of its own.
        let parent = parent
            .map(|parent| parent.track)
            .filter(|&parent| recording.trace.tracks[parent].kind != TrackKind::Slices);
        let name = recording.strings.intern_bytes(name(descriptor).bytes());
        let mut track = Track { key: uuid, parent, ..Track::new(owner, TrackKind::Async, name) };
        let [builtin, unit, unit_name, multiplier, is_incremental] = {
            use counter_descriptor::*;
            pick(counter.bytes(), [TYPE, UNIT, UNIT_NAME, MULTIPLIER, IS_INCREMENTAL])
        };
        if counter.is_set() {
            let (builtin_name, unit) = match (builtin.uint32(), unit.uint32()) {
                (counter_type::THREAD_TIME, _) => ("thread_time", "ns".into()),
                (counter_type::THREAD_INSTRUCTIONS, _) => ("thread_instruction_count", "".into()),
                (_, counter_unit::NANOSECONDS) => ("", "ns".into()),
                (_, counter_unit::BYTES) => ("", "bytes".into()),
                _ => ("", unit_name.text()),
            };
            let name = if name.is_empty() { recording.strings.intern(builtin_name) } else { name };
            track = Track { kind: TrackKind::Counter, name, unit: recording.strings.intern(&unit), ..track };
        } else if own.is_some() || uuid == 0 {
            track = Track::new(owner, TrackKind::Slices, StringId::EMPTY);
        }
        let track = recording.trace.tracks.intern(track);
        let multiplier = if multiplier.int() == 0 { 1 } else { multiplier.int() };
        *self.resolved.entry(uuid).or_insert(Resolved {
            track,
            owner,
            multiplier,
            is_incremental: is_incremental.uint() != 0,
        })
    }
}

/// Names the thread or process that a descriptor stands for, if any.
pub fn read_owner(descriptor: &[u8], time: Nanos, threads: &mut Threads, recording: &mut Recording) -> Option<Owner> {
    let [thread, process] = pick(descriptor, [track_descriptor::THREAD, track_descriptor::PROCESS]);
    let process = process.get(|process| Owner::Process(read_process_descriptor(process.bytes(), time, recording)));
    let Some(thread) = thread.get(|thread| threads.read_descriptor(thread.bytes(), time, recording)) else {
        return process;
    };
    if recording.tasks.threads[thread].name.is_empty() {
        recording.tasks.threads[thread].name = recording.strings.intern_bytes(name(descriptor).bytes());
    }
    Some(Owner::Thread(thread))
}
