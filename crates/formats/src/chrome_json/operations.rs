//! Async events, which describe operations that belong to no thread. Each operation gets a track.

use proftrace_model::trace::{Owner, SliceLabel, Trace, Track, TrackKind};
use proftrace_model::{Nanos, ProcessId};
use rayon::prelude::*;

pub struct AsyncEvent {
    pub id: u64,
    pub process: ProcessId,
    pub phase: u8,
    pub time: Nanos,
    pub label: SliceLabel,
}

impl AsyncEvent {
    fn is_begin(&self) -> bool {
        matches!(self.phase, b'b' | b'S')
    }

    fn is_end(&self) -> bool {
        matches!(self.phase, b'e' | b'F')
    }
}

#[derive(Default)]
pub struct Operations(Vec<AsyncEvent>);

impl Operations {
    pub fn add(&mut self, event: AsyncEvent) {
        self.0.push(event);
    }

    pub fn finish(mut self, trace: &mut Trace) {
        self.0.par_sort_by_key(|event| (event.id, event.process, event.time));
        for same_id in self.0.chunk_by_mut(|a, b| a.id == b.id) {
            // An id holds across processes, but most writers count from 1 in each. They are one operation only if a
            // process continues what it did not begin.
            let same_process = |a: &AsyncEvent, b: &AsyncEvent| a.process == b.process;
            if same_id.chunk_by(same_process).all(|events| events.iter().any(AsyncEvent::is_begin)) {
                same_id.chunk_by(same_process).for_each(|events| add_operations(events, trace));
            } else {
                same_id.sort_by_key(|event| event.time);
                add_operations(same_id, trace);
            }
        }
    }
}

/// Takes the events of one id in the order of time. An id can be used again, so each outermost begin names a track.
fn add_operations(events: &[AsyncEvent], trace: &mut Trace) {
    let (mut current, mut open) = (None, 0usize);
    for event in events {
        let track = current.filter(|_| open > 0).unwrap_or_else(|| {
            let track = Track::new(Owner::Process(event.process), TrackKind::Async, event.label.name);
            trace.tracks.intern(Track { key: event.id, ..track })
        });
        current = Some(track);
        if event.is_begin() {
            open += 1;
            trace.begin(track, event.time, event.label);
        } else if event.is_end() {
            open = open.saturating_sub(1);
            trace.end(track, event.time, event.label.name, event.label.args);
        } else {
            trace.instant(track, event.time, event.label);
        }
    }
}
