//! Switches and wake-ups that leave out the running thread, as Perfetto packs them into eight bytes or so each.
//!
//! As rows they take seven times that, so a reader that is asked only for totals has them added up as they go by.

use super::roles::Task;
use super::scheduler::{Replay, Step};
use super::tracker::{Stored, Tracker};
use super::{
    Column, EventHeader, EventRef, EventTable, Field, KernelEvents, KindId, NO_TID, SchedulerTotals, TaskState,
};
use crate::{Id, Nanos, Recording, StringId};

const SWITCH: &str = "sched_switch";
const WAKING: &str = "sched_waking";
/// The tracker fills it in from the CPU's last switch.
const UNTOLD: Task = Task { tid: NO_TID, comm: StringId::EMPTY, priority: Some(0) };

#[derive(Clone, Copy, Debug)]
pub struct CompactEvent {
    pub time: Nanos,
    pub cpu: u32,
    /// Of the thread that is switched to or woken, like `comm` and `priority`.
    pub tid: i32,
    pub comm: StringId,
    pub priority: i32,
    /// A switch's `prev_state`, or a wake-up's `target_cpu`.
    pub detail: i32,
    pub flags: u8,
    pub is_switch: bool,
}

impl Recording {
    /// Does the work of [`Recording::track_kernel_events`] for the stored events and for those with which
    /// `refill` fills a batch, in the order of time, until it returns false. `states` gives the `prev_state` of their switches, in any order.
    ///
    /// With `totals_only`, the compact events may be left out of the kernel's tables and the thread states, and show
    /// only in the event counts and [`Recording::scheduler_totals`].
    pub fn track_with_compact_events(
        &mut self,
        mut refill: impl FnMut(&mut Vec<CompactEvent>) -> bool,
        mut states: impl Iterator<Item = i64>,
        totals_only: bool,
    ) {
        let mut batch = Vec::new();
        // Stored switches can turn out to be filtered, which changes how all states count.
        if !totals_only || self.trace.kernel.table(SWITCH).is_some() {
            while refill(&mut batch) {
                self.trace.kernel.append_compact(&batch);
            }
            return self.track_kernel_events();
        }
        self.trace.tracked = true;
        let (mut tracker, stored) = Tracker::start(self);
        tracker.modern_states = states.any(TaskState::is_modern);
        let replay = Replay::new(tracker.gaps(), SchedulerTotals::default());
        let mut adder = Adder { tracker, replay, stored, position: 0, due: Nanos::MIN };
        let (mut count, mut switches, mut span) = (0, 0, None);
        while refill(&mut batch) {
            batch.iter().for_each(|event| adder.add(event));
            count += batch.len() as u64;
            switches += batch.iter().filter(|event| event.is_switch).count() as u64;
            if let (Some(first), Some(last)) = (batch.first(), batch.last()) {
                span.get_or_insert(first.time..last.time).end = last.time;
            }
        }
        adder.follow_stored_until(Nanos::MAX);
        let Adder { tracker, mut replay, stored, .. } = adder;
        tracker.finish(stored);
        let trace = &mut self.trace;
        trace.kernel.unstored_counts = vec![(SWITCH, switches), (WAKING, count - switches)];
        trace.kernel.unstored_span = span;
        trace.schedule.end = trace.kernel.span().map_or(0, |span| span.end);
        replay.out.end = trace.schedule.end;
        // Without switches, a wake-up would leave its thread runnable for ever.
        trace.schedule.totals = (switches > 0).then(|| replay.finish());
    }
}

/// Runs the tracker and the replay side by side.
struct Adder<'a> {
    tracker: Tracker<'a>,
    replay: Replay<SchedulerTotals>,
    stored: Stored,
    /// Of the next stored event, which comes no earlier than `due`.
    position: usize,
    due: Nanos,
}

impl Adder<'_> {
    #[inline(always)]
    fn add(&mut self, &CompactEvent { time, cpu, tid, comm, priority, detail, flags, is_switch }: &CompactEvent) {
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
        } else {
            let thread = tracker.threads.on_cpu(tracker.tid_on(cpu), NO_TID, StringId::EMPTY, time);
            let subject = tracker.threads.named(tid, comm, time);
            replay.meet_threads(tracker.threads.tasks);
            replay.wake(Step { time, cpu, thread, subject }, flags);
        }
    }

    #[inline(never)]
    fn follow_stored_until(&mut self, time: Nanos) {
        while let Some(&event) = self.stored.events.order.get(self.position) {
            self.due = self.stored.events.time(event);
            if self.due > time {
                return;
            }
            self.tracker.follow(&mut self.stored, self.position);
            self.position += 1;
            let (role, table) = (&self.stored.roles[event.kind.index()], &self.stored.events.tables[event.kind]);
            self.replay.meet_threads(self.tracker.threads.tasks);
            self.replay.follow(role, table, event.row as usize, &[], self.tracker.threads.tasks);
        }
        self.due = Nanos::MAX;
    }
}

impl KernelEvents {
    fn append_compact(&mut self, batch: &[CompactEvent]) {
        let (switches, wakings): (Vec<&CompactEvent>, Vec<_>) = batch.iter().partition(|event| event.is_switch);
        let numbers = |events: &[&CompactEvent], get: fn(&CompactEvent) -> i32| {
            Column::I32(events.iter().map(|event| get(event)).collect())
        };
        let comms = |events: &[&CompactEvent]| Column::Text(events.iter().map(|event| event.comm).collect());
        let switch_fields = [
            ("prev_comm", Column::Text(vec![UNTOLD.comm; switches.len()])),
            ("prev_pid", Column::I32(vec![UNTOLD.tid; switches.len()])),
            ("prev_prio", Column::I32(vec![0; switches.len()])),
            ("prev_state", numbers(&switches, |event| event.detail)),
            ("next_comm", comms(&switches)),
            ("next_pid", numbers(&switches, |event| event.tid)),
            ("next_prio", numbers(&switches, |event| event.priority)),
        ];
        let waking_fields = [
            ("comm", comms(&wakings)),
            ("pid", numbers(&wakings, |event| event.tid)),
            ("prio", numbers(&wakings, |event| event.priority)),
            ("target_cpu", numbers(&wakings, |event| event.detail)),
        ];
        let mut next = [
            self.append_rows(WAKING, &wakings, waking_fields.into()),
            self.append_rows(SWITCH, &switches, switch_fields.into()),
        ];
        self.order.extend(batch.iter().map(|event| {
            let next = &mut next[usize::from(event.is_switch)];
            std::mem::replace(next, EventRef { row: next.row + 1, ..*next })
        }));
    }

    /// Returns where the first of them went.
    fn append_rows(&mut self, name: &str, events: &[&CompactEvent], fields: Vec<(&str, Column)>) -> EventRef {
        if events.is_empty() {
            return EventRef { kind: KindId(0), row: 0 };
        }
        let mut rows = EventTable::default();
        rows.time = events.iter().map(|event| event.time).collect();
        rows.cpu = events.iter().map(|event| event.cpu).collect();
        rows.tid = vec![NO_TID; events.len()];
        rows.flags = events.iter().map(|event| event.flags).collect();
        rows.fields = fields.into_iter().map(|(name, values)| Field { name: name.to_owned(), values }).collect();
        let kind = self.kind(name);
        let first_row = self.tables[kind].len();
        self.tables[kind].append(&rows, |text| text);
        EventRef { kind, row: first_row as u32 }
    }
}
