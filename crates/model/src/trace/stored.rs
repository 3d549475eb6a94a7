//! The stored kernel events while the tracker follows them, and what it reads of each.

use rayon::prelude::*;

use super::roles::{Role, Task};
use super::{EventHeader, EventTable, KernelEvents, TaskState, Value};
use crate::{Id, StringId, Strings};

/// An event with the fields that are needed most often, so that any thread can fetch them for the tracker.
#[derive(Clone, Copy)]
pub(super) struct Event {
    pub header: EventHeader,
    pub change: Change,
}

#[derive(Clone, Copy)]
pub(super) enum Change {
    Switch {
        leaving: Task,
        state: TaskState,
        entering: Task,
    },
    Wake {
        tid: i32,
        comm: StringId,
    },
    /// A stored event of another kind, at that position in the order of time.
    Other(u32),
}

/// The events are taken out of the trace while the tracker adds to the rest of it.
pub(super) struct Stored {
    pub events: KernelEvents,
    pub roles: Vec<Role>,
    /// The state that each `sched_switch` left its thread in.
    pub end_states: Vec<TaskState>,
    /// Whether `prev_state` is numbered as since Linux 4.14.
    pub modern_states: bool,
}

impl Stored {
    /// `modern_states` tells whether a switch that is not stored has shown that numbering.
    pub fn new(mut events: KernelEvents, strings: &Strings, mut modern_states: bool) -> Self {
        events.sort();
        let roles: Vec<_> = events.tables.iter().map(Role::of).collect();
        let mut end_states = Vec::new();
        for (table, role) in events.tables.iter().zip(&roles) {
            let Role::Switch { state, .. } = role else { continue };
            let states = (0..table.len()).into_par_iter().with_min_len(1 << 14).map(|row| state.get(table, row));
            modern_states = modern_states || states.clone().any(|state| state.int().is_some_and(TaskState::is_modern));
            end_states.par_extend(states.map(|state| match state {
                Value::Int(bits) => TaskState::from_bits(bits, modern_states),
                Value::Text(letters) => TaskState::from_letters(&strings[letters]),
                _ => TaskState::Unknown,
            }));
        }
        Self { events, roles, end_states, modern_states }
    }

    /// The role, table and row of the event at that position in the order of time.
    #[inline(always)]
    pub fn place(&self, position: usize) -> (&Role, &EventTable, usize) {
        let event = self.events.order[position];
        (&self.roles[event.kind.index()], &self.events.tables[event.kind], event.row as usize)
    }

    #[inline(always)]
    pub fn get(&self, position: usize) -> Event {
        let (role, table, row) = self.place(position);
        table.read_ahead(row);
        let change = match role {
            Role::Switch { previous, next, .. } => Change::Switch {
                leaving: previous.get(table, row),
                state: self.end_states[row],
                entering: next.get(table, row),
            },
            Role::Wake { pid, comm } => Change::Wake { tid: pid.tid(table, row), comm: comm.text(table, row) },
            _ => Change::Other(position as u32),
        };
        Event { header: table.header(row), change }
    }
}
