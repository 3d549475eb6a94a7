//! Wake-ups that a recorded thread's own events miss: by interrupts, by other programs, and by a thread that is
//! exiting. They are watched on the whole machine, without stacks, and only those of recorded threads are kept.

use proftrace_formats::perf::{Change, SampleRecord, Task};
use rustc_hash::FxHashSet;

pub struct OutsideWakers {
    /// The index of the machine-wide event.
    pub event: usize,
    /// Where the woken thread's number lies in the tracepoint's data.
    woken_offset: usize,
    recorded: FxHashSet<i32>,
    met: FxHashSet<i32>,
}

impl OutsideWakers {
    pub fn new(event: usize, woken_offset: usize, attached: impl Iterator<Item = u32>) -> Self {
        let recorded: FxHashSet<_> = attached.map(|tid| tid as i32).collect();
        // Number 0 is the idle task, which has no entry in /proc.
        Self { event, woken_offset, met: recorded.iter().copied().chain([0]).collect(), recorded }
    }

    pub fn observe(&mut self, change: &Change) {
        match *change {
            Change::Fork { task: Task { tid, .. }, .. } | Change::Comm { tid, exec: true, .. } => {
                self.recorded.insert(tid);
                self.met.insert(tid);
            }
            Change::Exit(task) => _ = self.recorded.remove(&task.tid),
            _ => {}
        }
    }

    pub fn keeps(&self, sample: &SampleRecord<'_>) -> bool {
        let woken =
            sample.raw.get(self.woken_offset..).and_then(<[u8]>::first_chunk).map(|&bytes| i32::from_ne_bytes(bytes));
        woken.is_some_and(|woken| self.recorded.contains(&woken)) && !self.recorded.contains(&sample.tid)
    }

    /// Whether the waker is a stranger whose name the file does not have yet.
    pub fn is_new(&mut self, tid: i32) -> bool {
        self.met.insert(tid)
    }
}
