//! Adds up the thread states in the same pass that tracks the events, for a caller that needs only their totals.

use super::compact::{CompactEvent, SWITCH, UNTOLD, WAKING};
use super::roles::Task;
use super::scheduler::{Replay, Spans, Step};
use super::tracker::{Stored, Tracker};
use super::{EventHeader, NO_TID, SchedulerTotals, StateSpan, TaskState, UNFINISHED};
use crate::{Id, Nanos, Recording, StringId};

/// Takes the stored events, and the compact ones with which `refill` fills a batch until it returns false.
pub(super) fn add_up(
    recording: &mut Recording,
    mut refill: impl FnMut(&mut Vec<CompactEvent>) -> bool,
    has_modern_states: bool,
) {
    let (mut tracker, stored) = Tracker::start(recording);
    tracker.modern_states |= has_modern_states;
    let replay = Replay::new(tracker.gaps(), Tally::default());
    let mut adder = Adder { tracker, replay, stored, position: 0, due: Nanos::MIN };
    let (mut batch, mut count, mut switches, mut span) = (Vec::new(), 0, 0, None);
    while refill(&mut batch) {
        count += batch.len() as u64;
        switches += adder.add(&batch);
        if let (Some(first), Some(last)) = (batch.first(), batch.last()) {
            span.get_or_insert(first.time..last.time).end = last.time;
        }
    }
    adder.follow_stored_until(Nanos::MAX);
    let Adder { tracker, replay, mut stored, .. } = adder;
    stored.events.unstored_counts = vec![(SWITCH, switches), (WAKING, count - switches)];
    stored.events.unstored_span = span;
    // Without switches, a wake-up would leave its thread runnable for ever.
    let has_switches = stored.events.count(SWITCH) > 0;
    tracker.finish(stored);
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

struct Adder<'a> {
    tracker: Tracker<'a>,
    replay: Replay<Tally>,
    stored: Stored,
    /// Of the next stored event, which comes no earlier than `due`.
    position: usize,
    due: Nanos,
}

impl Adder<'_> {
    /// Returns how many of the events are switches.
    #[inline(never)]
    fn add(&mut self, batch: &[CompactEvent]) -> u64 {
        let mut switches = 0;
        for &CompactEvent { time, cpu, tid, comm, priority, detail, flags, is_switch } in batch {
            if self.due <= time {
                self.follow_stored_until(time);
            }
            let Self { tracker, replay, .. } = self;
            tracker.advance(time);
            if is_switch {
                let state = TaskState::from_bits(detail.into(), tracker.modern_states);
                let entering = Task { tid, comm, priority: Some(priority) };
                let (thread, subject) =
                    tracker.switch(EventHeader::new(time, cpu, NO_TID), &mut { UNTOLD }, state, entering);
                replay.meet_threads(tracker.threads.tasks);
                replay.switch(Step { time, cpu, thread, subject }, state, priority, tracker.threads.tasks);
                switches += 1;
            } else {
                let thread = tracker.threads.on_cpu(tracker.tid_on(cpu), NO_TID, StringId::EMPTY, time);
                let subject = tracker.threads.named(tid, comm, time);
                replay.meet_threads(tracker.threads.tasks);
                replay.wake(Step { time, cpu, thread, subject }, flags);
            }
        }
        switches
    }

    #[inline(never)]
    fn follow_stored_until(&mut self, time: Nanos) {
        while let Some(&event) = self.stored.events.order.get(self.position) {
            self.due = self.stored.events.time(event);
            if self.due > time {
                return;
            }
            let (step, end_state) = self.tracker.follow(&mut self.stored, self.position);
            self.position += 1;
            let (role, table) = (&self.stored.roles[event.kind.index()], &self.stored.events.tables[event.kind]);
            self.replay.meet_threads(self.tracker.threads.tasks);
            self.replay.follow(role, table, event.row as usize, step, end_state, self.tracker.threads.tasks);
        }
        self.due = Nanos::MAX;
    }
}
