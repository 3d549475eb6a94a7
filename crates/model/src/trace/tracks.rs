//! The rows of a timeline.

use std::ops::Deref;

use rustc_hash::FxHashMap;

use crate::{ProcessId, StringId, Table, ThreadId, define_id};

define_id!(TrackId);

/// The names of the counter tracks that the tracker fills for each CPU. Frequencies are in kHz, and -1 leaves idle.
pub const CPU_FREQUENCY: &str = "cpufreq";
pub const CPU_IDLE: &str = "cpuidle";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    #[default]
    Global,
    Cpu(u32),
    Gpu(u32),
    Process(ProcessId),
    Thread(ThreadId),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TrackKind {
    /// What the owner itself did: a thread's nested calls, or a process's instants.
    #[default]
    Slices,
    /// Work that is tied to no thread's stack. Tracks of one owner and name are lanes of one row.
    Async,
    Counter,
    /// Its slices are GPU stages.
    GpuQueue,
    /// Each of its slices has a [`super::DisplayFrame`].
    Frames,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Track {
    pub owner: Owner,
    pub kind: TrackKind,
    /// Empty for the owner's main track.
    pub name: StringId,
    /// Tells apart tracks that are otherwise alike: a lane, an async id or a uuid.
    pub key: u64,
    /// The unit of a counter, or empty.
    pub unit: StringId,
    pub parent: Option<TrackId>,
}

impl Track {
    pub fn new(owner: Owner, kind: TrackKind, name: StringId) -> Self {
        Self { owner, kind, name, ..Self::default() }
    }
}

/// Dereferences to the table of tracks.
#[derive(Clone, Debug, Default)]
pub struct Tracks {
    table: Table<TrackId, Track>,
    ids: FxHashMap<Track, TrackId>,
}

impl Tracks {
    /// The id of that track, which is added if it is new.
    pub fn intern(&mut self, track: Track) -> TrackId {
        *self.ids.entry(track).or_insert_with(|| self.table.push(track))
    }

    /// A thread's main track.
    pub fn of_thread(&mut self, thread: ThreadId) -> TrackId {
        self.intern(Track::new(Owner::Thread(thread), TrackKind::Slices, StringId::EMPTY))
    }
}

impl Deref for Tracks {
    type Target = Table<TrackId, Track>;

    fn deref(&self) -> &Self::Target {
        &self.table
    }
}
