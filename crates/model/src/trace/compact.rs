//! Switches and wake-ups that leave out the running thread, as Perfetto packs them into eight bytes or so each.
//!
//! As rows they take seven times that, so a reader that is asked only for totals has them added up as they go by.

use super::adder::add_up;
use super::roles::Task;
use super::stored::{Change, Event};
use super::{Column, EventHeader, EventRef, EventTable, Field, KernelEvents, KindId, NO_TID, TaskState};
use crate::{Nanos, Recording, StringId};

pub(super) const SWITCH: &str = "sched_switch";
pub(super) const WAKING: &str = "sched_waking";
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

impl CompactEvent {
    #[inline(always)]
    pub(super) fn as_switch(&self, modern_states: bool) -> Event {
        let entering = Task { tid: self.tid, comm: self.comm, priority: Some(self.priority) };
        let state = TaskState::from_bits(self.detail.into(), modern_states);
        self.with(Change::Switch { leaving: UNTOLD, state, entering })
    }

    #[inline(always)]
    pub(super) fn as_waking(&self) -> Event {
        self.with(Change::Wake { tid: self.tid, comm: self.comm })
    }

    #[inline(always)]
    fn with(&self, change: Change) -> Event {
        Event { header: EventHeader { flags: self.flags, ..EventHeader::new(self.time, self.cpu, NO_TID) }, change }
    }
}

impl Recording {
    /// Does the work of [`Recording::track_kernel_events`] for the stored events and for those with which `refill`
    /// fills a batch, in the order of time, until it returns false. `has_modern_states` tells whether the `prev_state`
    /// of any of their switches [is modern](TaskState::is_modern).
    pub fn track_with_compact_events(
        &mut self,
        mut refill: impl FnMut(&mut Vec<CompactEvent>) -> bool,
        has_modern_states: bool,
    ) {
        if self.trace.totals_only {
            self.trace.tracked = true;
            return add_up(self, refill, has_modern_states);
        }
        let mut batch = Vec::new();
        while refill(&mut batch) {
            self.trace.kernel.append_compact(&batch);
        }
        self.track_kernel_events();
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
        rows.fields =
            fields.into_iter().map(|(name, values)| Field { name: name.to_owned(), values, is_named: false }).collect();
        let kind = self.kind(name);
        let first_row = self.tables[kind].len();
        self.tables[kind].append(&rows, |text| text);
        EventRef { kind, row: first_row as u32 }
    }
}
