//! Track events that carry a phase of Chrome's JSON format in place of a type.

use std::hash::BuildHasher;

use proftrace_model::trace::{
    ArgSetId, Counter, FlowAnchor, FlowStep, Owner, SliceId, SliceLabel, Track, TrackId, TrackKind,
};
use proftrace_model::{Nanos, ProcessId, Recording, StringId, ThreadId};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::count_unread;
use crate::perfetto::message::{Field, pick};
use crate::perfetto::schema::{flow_direction, instant_scope, legacy_event};
use crate::perfetto::threads::{Threads, process_at};

/// An event with its common parts decoded.
pub struct Event<'a> {
    /// The `LegacyEvent`.
    pub message: &'a [u8],
    pub time: Nanos,
    pub label: SliceLabel,
    /// The track that the event or its sequence's defaults name.
    pub track: TrackId,
    pub names_its_track: bool,
}

/// What pairs the begin and end of an async slice: the process if the id is local, the id, its scope, the category,
/// and the name if slices do not nest.
type AsyncKey = (ProcessId, u64, StringId, StringId, StringId);

#[derive(Default)]
pub struct Legacy {
    async_tracks: FxHashMap<AsyncKey, TrackId>,
}

impl Legacy {
    /// Returns the slice that the event began, if any.
    pub fn read(&mut self, event: &Event<'_>, threads: &mut Threads, recording: &mut Recording) -> Option<SliceId> {
        use legacy_event::*;
        let &Event { message, time, label, .. } = event;
        let [phase, duration, unscoped_id, local_id, global_id, id_scope, to_enclosing, scope, pid, tid] = pick(
            message,
            [
                PHASE,
                DURATION_US,
                UNSCOPED_ID,
                LOCAL_ID,
                GLOBAL_ID,
                ID_SCOPE,
                BIND_TO_ENCLOSING,
                INSTANT_SCOPE,
                PID,
                TID,
            ],
        );
        let (track, process, thread) = place(event, pid, tid, threads, recording);
        let (id, phase) = (local_id.or(global_id).or(unscoped_id).uint(), phase.uint() as u8);
        let Recording { trace, strings, problems, .. } = recording;
        let track = match phase {
            b'b' | b'e' | b'n' | b'S' | b'T' | b'p' | b'F' if !event.names_its_track => {
                let local_to = if local_id.is_set() { process } else { ProcessId::UNKNOWN };
                let name = if b"ben".contains(&phase) { StringId::EMPTY } else { label.name };
                let key = (local_to, id, strings.intern_bytes(id_scope.bytes()), label.category, name);
                let new = Track::new(Owner::Process(process), TrackKind::Async, label.name);
                let new = Track { key: self.async_tracks.len() as u64, ..new };
                *self.async_tracks.entry(key).or_insert_with(|| trace.tracks.intern(new))
            }
            b'I' | b'i' | b'R' if matches!(scope.uint32(), instant_scope::GLOBAL | instant_scope::PROCESS) => {
                let owner =
                    if scope.uint32() == instant_scope::GLOBAL { Owner::Global } else { Owner::Process(process) };
                trace.tracks.intern(Track::new(owner, TrackKind::Slices, StringId::EMPTY))
            }
            _ => track,
        };
        let flow = || FxBuildHasher.hash_one((id, label.category, label.name));
        match phase {
            b'B' | b'b' | b'S' => return Some(trace.begin(track, time, label)),
            b'X' => return Some(trace.complete(track, time, duration.int().saturating_mul(1000), label)),
            b'I' | b'i' | b'R' | b'n' | b'T' | b'p' => return Some(trace.instant(track, time, label)),
            b'E' | b'F' => trace.end(track, time, StringId::EMPTY, label.args),
            b'e' => trace.end(track, time, label.name, label.args),
            b's' => trace.flow(flow(), time, FlowAnchor::Enclosing(track), FlowStep::Begin),
            b't' => trace.flow(flow(), time, FlowAnchor::Enclosing(track), FlowStep::Step),
            b'f' if to_enclosing.uint() != 0 => trace.flow(flow(), time, FlowAnchor::Enclosing(track), FlowStep::End),
            b'f' => trace.flow(flow(), time, FlowAnchor::Next(track), FlowStep::End),
            b'C' => {
                for arg in trace.args[label.args].iter().filter(|arg| arg.value.float().is_some()) {
                    let name = strings.intern(&format!("{} {}", &strings[label.name], &strings[arg.key]));
                    let track = Track { key: id, ..Track::new(Owner::Process(process), TrackKind::Counter, name) };
                    trace.counters.push(Counter { time, track: trace.tracks.intern(track), value: arg.value });
                }
            }
            b'M' => rename(label.name, label.args, process, thread, recording),
            _ => count_unread(problems),
        }
        None
    }
}

/// The event's track, process and thread, after any numbers that override its sequence's.
fn place(
    event: &Event<'_>,
    pid: Field<'_>,
    tid: Field<'_>,
    threads: &mut Threads,
    recording: &mut Recording,
) -> (TrackId, ProcessId, Option<ThreadId>) {
    let Recording { trace, tasks, .. } = recording;
    let (process, thread) = match trace.tracks[event.track].owner {
        Owner::Thread(thread) => (tasks.threads[thread].process, Some(thread)),
        Owner::Process(process) => (process, None),
        _ => (ProcessId::UNKNOWN, None),
    };
    let process = pid.get(|pid| process_at(tasks, pid.pid(), event.time)).unwrap_or(process);
    if tid.is_set() && tid.pid() != -1 {
        let pid = tasks.processes[process].pid;
        let thread = threads.at(tasks, tid.pid(), Some(pid), event.time);
        (trace.tracks.of_thread(thread), process, Some(thread))
    } else if pid.is_set() {
        (trace.tracks.intern(Track::new(Owner::Process(process), TrackKind::Slices, StringId::EMPTY)), process, None)
    } else {
        (event.track, process, thread)
    }
}

fn rename(what: StringId, args: ArgSetId, process: ProcessId, thread: Option<ThreadId>, recording: &mut Recording) {
    let Recording { trace, tasks, strings, .. } = recording;
    let Some(name) = trace.args[args].first().and_then(|arg| arg.value.text()).filter(|name| !name.is_empty()) else {
        return;
    };
    match (&strings[what], thread) {
        ("thread_name", Some(thread)) => tasks.threads[thread].name = name,
        ("process_name", _) if process != ProcessId::UNKNOWN => tasks.processes[process].name = name,
        _ => {}
    }
}

/// The flow that a `LegacyEvent` binds to its slice.
pub fn bound_flow(message: &[u8]) -> Option<(u64, FlowStep)> {
    let [id, direction] = pick(message, [legacy_event::BIND_ID, legacy_event::FLOW_DIRECTION]);
    let step = if direction.uint32() == flow_direction::OUT { FlowStep::Begin } else { FlowStep::Step };
    (direction.uint() != 0).then_some((id.uint(), step))
}
