//! What each kind of kernel event means, by event and field name, whatever format it came from.

use std::cell::RefCell;

use super::{CPU_FREQUENCY, CPU_IDLE, Column, EventTable, NO_TID, Value};
use crate::StringId;

const PRIORITY: &str = "prio";

/// A field that an event may lack.
#[derive(Clone, Copy)]
pub(super) struct Slot(Option<u32>);

impl Slot {
    pub fn exists(self) -> bool {
        self.0.is_some()
    }

    /// Nearly all tracked fields are of two types, and testing for those is faster than a jump by type.
    #[inline(always)]
    pub fn get(self, table: &EventTable, row: usize) -> Value {
        match self.0.map(|field| &table.fields[field as usize].values) {
            Some(Column::I32(numbers)) if let Some(&number) = numbers.get(row) => Value::Int(number.into()),
            Some(Column::Text(texts)) if let Some(&text) = texts.get(row) => Value::Text(text),
            other => {
                std::hint::cold_path();
                other.map_or(Value::Null, |column| rare_value(column, row))
            }
        }
    }

    #[inline(always)]
    pub fn tid(self, table: &EventTable, row: usize) -> i32 {
        self.get(table, row).int().and_then(|tid| tid.try_into().ok()).unwrap_or(NO_TID)
    }

    #[inline(always)]
    pub fn text(self, table: &EventTable, row: usize) -> StringId {
        self.get(table, row).text().unwrap_or_default()
    }

    #[inline(always)]
    fn set(self, table: &mut EventTable, row: usize, value: Value) {
        if let Some(field) = self.0 {
            table.fields[field as usize].values.set(row, value);
        }
    }
}

#[inline(never)]
fn rare_value(column: &Column, row: usize) -> Value {
    column.get(row)
}

/// The fields in which an event gives a task.
#[derive(Clone, Copy)]
pub(super) struct TaskSlots {
    pid: Slot,
    comm: Slot,
    priority: Slot,
}

/// A task as an event gives it.
#[derive(Clone, Copy)]
pub(super) struct Task {
    pub tid: i32,
    pub comm: StringId,
    pub priority: Option<i32>,
}

impl TaskSlots {
    #[inline(always)]
    pub fn get(self, table: &EventTable, row: usize) -> Task {
        Task { tid: self.pid.tid(table, row), comm: self.comm.text(table, row), priority: self.priority(table, row) }
    }

    #[inline(always)]
    pub fn priority(self, table: &EventTable, row: usize) -> Option<i32> {
        self.priority.0?;
        self.priority.get(table, row).int().map(|priority| priority as i32)
    }

    #[inline(always)]
    pub fn set(self, table: &mut EventTable, row: usize, task: Task) {
        self.pid.set(table, row, Value::Int(task.tid.into()));
        self.comm.set(table, row, Value::Text(task.comm));
        self.priority.set(table, row, task.priority.map_or(Value::Null, |priority| Value::Int(priority.into())));
    }
}

/// What a kind of event means, and the fields that say it.
#[derive(Clone, Copy)]
pub(super) enum Role {
    Switch {
        previous: TaskSlots,
        state: Slot,
        next: TaskSlots,
    },
    Wake {
        pid: Slot,
        comm: Slot,
    },
    BlockedReason {
        pid: Slot,
        io_wait: Slot,
        caller: Slot,
    },
    Fork {
        pid: Slot,
        comm: Slot,
        clone_flags: Slot,
    },
    Name {
        pid: Slot,
        comm: Slot,
    },
    CpuCounter {
        name: &'static str,
        cpu: Slot,
        value: Slot,
    },
    /// A counter for each value of the field `name`, such as the rate of each clock.
    NamedCounter {
        name: Slot,
        suffix: &'static str,
        value: Slot,
    },
    GpuFrequency {
        gpu: Slot,
        value: Slot,
    },
    GpuMemory {
        gpu: Slot,
        pid: Slot,
        value: Slot,
    },
    Marker {
        text: Slot,
    },
    /// Display and GPU drivers write markers as events of their own.
    DriverMarker {
        pid: Slot,
        letter: Slot,
        flag: Slot,
        name: Slot,
        value: Slot,
    },
    Other,
}

/// The fields of an event from which threads, their states, slices and counters are derived. Priorities are only passed
/// on, so they are not among them.
pub fn tracked_fields(event: &str) -> Vec<String> {
    let asked = RefCell::new(Vec::new());
    Role::named(event, |field| {
        asked.borrow_mut().push(field.to_owned());
        None
    });
    asked.into_inner().into_iter().filter(|field| !field.ends_with(PRIORITY)).collect()
}

impl Role {
    pub fn of(table: &EventTable) -> Self {
        Self::named(&table.name, |field| table.find_field(field))
    }

    fn named(event: &str, find_field: impl Fn(&str) -> Option<usize>) -> Self {
        let any = |names: &[&str]| Slot(names.iter().find_map(|name| find_field(name)).map(|field| field as u32));
        let slot = |name: &str| any(&[name]);
        let task = |prefix: &str| {
            let [pid, comm, priority] = ["pid", "comm", PRIORITY].map(|name| slot(&format!("{prefix}{name}")));
            TaskSlots { pid, comm, priority }
        };
        match event {
            "sched_switch" => Self::Switch { previous: task("prev_"), state: slot("prev_state"), next: task("next_") },
            "sched_waking" | "sched_wakeup" | "sched_wakeup_new" => Self::Wake { pid: slot("pid"), comm: slot("comm") },
            "sched_blocked_reason" => {
                Self::BlockedReason { pid: slot("pid"), io_wait: any(&["io_wait", "iowait"]), caller: slot("caller") }
            }
            "task_newtask" => Self::Fork { pid: slot("pid"), comm: slot("comm"), clone_flags: slot("clone_flags") },
            "sched_process_fork" => {
                Self::Fork { pid: slot("child_pid"), comm: slot("child_comm"), clone_flags: Slot(None) }
            }
            "task_rename" => Self::Name { pid: slot("pid"), comm: slot("newcomm") },
            "sched_process_exit" => Self::Name { pid: slot("pid"), comm: slot("comm") },
            "cpu_frequency" => Self::CpuCounter { name: CPU_FREQUENCY, cpu: slot("cpu_id"), value: slot("state") },
            "cpu_idle" => Self::CpuCounter { name: CPU_IDLE, cpu: slot("cpu_id"), value: slot("state") },
            "clock_set_rate" => Self::NamedCounter { name: slot("name"), suffix: "Frequency", value: slot("state") },
            "thermal_temperature" => {
                Self::NamedCounter { name: slot("thermal_zone"), suffix: "Temperature", value: slot("temp") }
            }
            "gpu_frequency" => Self::GpuFrequency { gpu: slot("gpu_id"), value: slot("state") },
            "gpu_mem_total" => Self::GpuMemory { gpu: slot("gpu_id"), pid: slot("pid"), value: slot("size") },
            "print" | "bprint" | "bputs" => Self::Marker { text: slot("buf") },
            name if name == "zero" || name.ends_with("tracing_mark_write") => Self::DriverMarker {
                pid: slot("pid"),
                letter: any(&["type", "trace_type"]),
                flag: any(&["trace_begin", "flag"]),
                name: any(&["name", "trace_name", "func_name"]),
                value: slot("value"),
            },
            _ => Self::Other,
        }
    }
}
