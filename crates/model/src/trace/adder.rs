//! Adds up the thread states in the same pass that tracks the events, for a caller that needs only their totals.

use super::compact::{CompactEvent, SWITCH, WAKING};
use super::scheduler::{Replay, Spans};
use super::stored::{Change, Event, Stored};
use super::tracker::Tracker;
use super::{SchedulerTotals, StateSpan, TaskState, UNFINISHED};
use crate::{Nanos, Recording, map_in_order};

/// How many stored events one thread fetches at a time.
const BATCH_EVENTS: usize = 4096;

/// Takes the stored events, and the compact ones with which `refill` fills a batch until it returns false.
pub(super) fn add_up(
    recording: &mut Recording,
    mut refill: impl FnMut(&mut Vec<CompactEvent>) -> bool,
    has_modern_states: bool,
) {
    let (tracker, mut stored) = Tracker::start(recording, has_modern_states);
    let replay = Replay::new(tracker.gaps(), Tally::default());
    let mut adder = Adder { tracker, replay, stored: &stored, position: 0, due: Nanos::MIN };
    let (mut batch, mut count, mut switches, mut span) = (Vec::new(), 0, 0, None);
    while refill(&mut batch) {
        count += batch.len() as u64;
        switches += adder.add_compact(&batch);
        if let (Some(first), Some(last)) = (batch.first(), batch.last()) {
            span.get_or_insert(first.time..last.time).end = last.time;
        }
    }
    adder.add_remaining_stored();
    let Adder { tracker, replay, .. } = adder;
    stored.events.unstored_counts = vec![(SWITCH, switches), (WAKING, count - switches)];
    stored.events.unstored_span = span;
    // Without switches, a wake-up would leave its thread runnable for ever.
    let has_switches = stored.events.count(SWITCH) > 0;
    tracker.finish(stored.events);
    let schedule = &mut recording.trace.schedule;
    let Tally { mut totals, open } = replay.finish();
    open.into_iter().filter(|span| schedule.vouches_for(span)).for_each(|span| totals.add_until(span, schedule.end));
    schedule.totals = has_switches.then_some(totals);
}

#[derive(Default)]
struct Tally {
    totals: SchedulerTotals,
    /// The spans without a known end. Whether they count, and for how long, shows only after the last event.
    open: Vec<StateSpan>,
}

impl Spans for Tally {
    fn meet_thread(&mut self, is_idle: bool) {
        self.totals.meet_thread(is_idle);
    }

    #[inline(always)]
    fn add(&mut self, span: StateSpan) {
        if span.end_state == TaskState::Unknown || span.duration == UNFINISHED {
            std::hint::cold_path();
            return self.open.push(span);
        }
        self.totals.add(span);
    }
}

struct Adder<'a, 's> {
    tracker: Tracker<'a>,
    replay: Replay<Tally>,
    stored: &'s Stored,
    /// Of the next stored event, which comes no earlier than `due`.
    position: usize,
    due: Nanos,
}

impl Adder<'_, '_> {
    /// Returns how many of the events are switches.
    #[inline(never)]
    fn add_compact(&mut self, batch: &[CompactEvent]) -> u64 {
        let mut switches = 0;
        for event in batch {
            if self.due <= event.time {
                self.add_stored_until(event.time);
            }
            // Each kind gets its own copy of the code, with the other's left out.
            if event.is_switch {
                self.add(event.as_switch(self.stored.modern_states));
                switches += 1;
            } else {
                self.add(event.as_waking());
            }
        }
        switches
    }

    #[inline(never)]
    fn add_stored_until(&mut self, time: Nanos) {
        while let Some(&event) = self.stored.events.order.get(self.position) {
            self.due = self.stored.events.time(event);
            if self.due > time {
                return;
            }
            self.add_stored(&[self.stored.get(self.position)]);
            self.position += 1;
        }
        self.due = Nanos::MAX;
    }

    /// Fetching events from their columns takes longer than following them, and is done on all cores.
    fn add_remaining_stored(&mut self) {
        let (stored, end) = (self.stored, self.stored.events.order.len());
        let fetch = |start| (start..end.min(start + BATCH_EVENTS)).map(|position| stored.get(position)).collect();
        map_in_order((self.position..end).step_by(BATCH_EVENTS), fetch, |batch: Vec<_>| self.add_stored(&batch));
    }

    #[inline(never)]
    fn add_stored(&mut self, batch: &[Event]) {
        for &event in batch {
            self.add(event);
        }
    }

    #[inline(always)]
    fn add(&mut self, mut event: Event) {
        let step = self.tracker.follow(&mut event, self.stored);
        let tasks = &*self.tracker.threads.tasks;
        self.replay.meet_threads(tasks);
        match event.change {
            // No total depends on the priority.
            Change::Switch { state, .. } => self.replay.switch(step, state, 0, tasks),
            Change::Wake { .. } => self.replay.wake(step, event.header.flags),
            Change::Other(position) => {
                let (role, table, row) = self.stored.place(position as usize);
                self.replay.note_reason(role, table, row, step.subject);
            }
        }
    }
}
