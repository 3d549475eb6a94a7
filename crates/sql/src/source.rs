//! One recording of a session, with what is derived from it on first use.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use arrow::array::StringViewArray;
use proftrace_model::trace::ArgSetId;
use proftrace_model::{Id, ProcessId, Recording, ThreadId};

use crate::tables::{ArgRow, Callsites, Runs, StackFrame, States};

/// A value that tables join on. It is unique over all the files of a session.
#[derive(Clone, Copy)]
pub struct Key(pub i64);

pub struct Source {
    pub recording: Arc<Recording>,
    pub file: String,
    first_key: i64,
    /// Perfetto's queries take thread 0 and process 0 to be the idle task, so these two swap keys with row 0.
    idle: (ThreadId, ProcessId),
    strings: OnceLock<StringViewArray>,
    pub runs: OnceLock<Vec<Runs>>,
    pub states: OnceLock<States>,
    pub arg_sets: OnceLock<Vec<ArgSetId>>,
    pub args: OnceLock<Vec<ArgRow>>,
    pub callsites: OnceLock<Callsites>,
    pub stack_frames: OnceLock<Vec<StackFrame>>,
}

/// The low bits of a key are a row of one file, and the rest number the file.
const ROW_BITS: u32 = 32;

impl Source {
    pub fn new(position: usize, file: String, recording: Arc<Recording>) -> Self {
        let idle = recording.tasks.threads.entries().find(|(_, thread)| thread.tid == 0);
        Self {
            idle: idle.map(|(id, thread)| (id, thread.process)).unwrap_or_default(),
            recording,
            file,
            first_key: (position as i64) << ROW_BITS,
            strings: OnceLock::new(),
            runs: OnceLock::new(),
            states: OnceLock::new(),
            arg_sets: OnceLock::new(),
            args: OnceLock::new(),
            callsites: OnceLock::new(),
            stack_frames: OnceLock::new(),
        }
    }

    #[inline]
    pub fn key(&self, row: usize) -> Key {
        Key(self.first_key + row as i64)
    }

    /// The source and the row that a key stands for.
    pub fn of_key(sources: &[Arc<Self>], key: i64) -> Option<(&Self, usize)> {
        Some((sources.get(usize::try_from(key >> ROW_BITS).ok()?)?, key as u32 as usize))
    }

    #[inline]
    pub fn utid(&self, thread: ThreadId) -> Key {
        self.key_with_idle_first(thread.index(), self.idle.0.index())
    }

    #[inline]
    pub fn upid(&self, process: ProcessId) -> Key {
        self.key_with_idle_first(process.index(), self.idle.1.index())
    }

    #[inline]
    fn key_with_idle_first(&self, row: usize, idle: usize) -> Key {
        self.key(if row == idle || row == 0 { idle - row } else { row })
    }

    /// Every string, by its id.
    pub fn string_array(&self) -> &StringViewArray {
        self.strings.get_or_init(|| StringViewArray::from_iter_values(self.recording.strings.iter()))
    }
}

impl Deref for Source {
    type Target = Recording;

    #[inline]
    fn deref(&self) -> &Recording {
        &self.recording
    }
}
