//! Slices as a profile, so that every view of stacks works on them.

use proftrace_model::trace::{Owner, Track, TrackKind};
use proftrace_model::{
    Event, Id, LocationId, ModuleId, Recording, Sample, StackEnd, StackId, StringId, ThreadId, Unit,
};
use rustc_hash::FxHashMap;

use super::slices::self_times;

/// The name of the event that [`add_slice_event`] adds.
pub const SLICE_EVENT: &str = "slices";

/// Deeper slices count as their ancestor at this depth. Begins without ends can nest without limit.
const MAX_DEPTH: usize = 512;

/// Gives each distinct nesting of names one stack.
#[derive(Default)]
struct Nestings {
    locations: FxHashMap<StringId, LocationId>,
    stacks: FxHashMap<(Option<StackId>, StringId), StackId>,
}

impl Nestings {
    fn stack(&mut self, recording: &mut Recording, parent: Option<StackId>, name: StringId) -> StackId {
        let profile = &mut recording.profile;
        if let Some(deepest) = parent.filter(|&parent| profile.stacks[parent].len() >= MAX_DEPTH) {
            return deepest;
        }
        *self.stacks.entry((parent, name)).or_insert_with(|| {
            let leaf = *self.locations.entry(name).or_insert_with(|| {
                let shown = if name.is_empty() { recording.strings.intern("[unnamed]") } else { name };
                let function = profile.function(shown, StringId::EMPTY, ModuleId::UNKNOWN);
                profile.add_location(ModuleId::UNKNOWN, 0, [function.into()])
            });
            let callers = parent.map_or(Vec::new(), |parent| profile.stacks[parent].to_vec());
            profile.stacks.push([leaf].into_iter().chain(callers), StackEnd::Given)
        })
    }
}

/// The frame under which a track's slices go when they are no thread's own work.
fn root_name(recording: &Recording, track: &Track) -> Option<String> {
    match track.kind {
        TrackKind::Async => Some("[async]".to_owned()),
        TrackKind::GpuQueue => Some(format!("[GPU {}]", &recording.strings[track.name])),
        _ => None,
    }
}

/// Adds the slices to the profile as an event, each nesting a stack weighed by self time, for flame graphs.
pub fn add_slice_event(recording: &mut Recording) {
    let trace = std::mem::take(&mut recording.trace);
    let self_times = self_times(&trace.slices);
    let mut event = Event { name: SLICE_EVENT.to_owned(), unit: Unit::Nanoseconds, timed: true, ..Event::default() };
    let (mut nestings, mut stacks) = (Nestings::default(), vec![None; trace.slices.len()]);
    for (id, track) in trace.tracks.entries().filter(|(_, track)| track.kind != TrackKind::Frames) {
        let root = root_name(recording, track).map(|name| recording.strings.intern(&name));
        let root = root.map(|name| nestings.stack(recording, None, name));
        let thread = match track.owner {
            Owner::Thread(thread) => thread,
            Owner::Process(process) => recording.tasks.processes[process].main_thread.unwrap_or(ThreadId::UNKNOWN),
            _ => ThreadId::UNKNOWN,
        };
        for row in trace.slices_on(id).iter().map(|slice| slice.index()) {
            let slice = trace.slices.get(row);
            let parent = stacks.get(slice.parent.index()).copied().unwrap_or(root);
            let stack = *stacks[row].insert(nestings.stack(recording, parent, slice.name));
            if self_times[row] > 0 {
                event.samples.push(Sample {
                    time: slice.time,
                    thread,
                    stack,
                    weight: self_times[row],
                    ..Sample::default()
                });
            }
        }
    }
    recording.trace = trace;
    if !event.samples.is_empty() {
        recording.profile.events.push(event);
    }
}
