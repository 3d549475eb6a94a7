//! Writes kernel events as bundles, under Perfetto's own message for each event where there is one.

use std::collections::BTreeMap;
use std::io;

use proftrace_model::trace::{Column, EventTable, KernelEvents, NO_TID, TaskState, Value};
use proftrace_model::{Gap, Id, Nanos, Recording, StringId, Strings};
use rustc_hash::FxHashSet;

use super::{Output, as_text, iid, write_text};
use crate::perfetto::kernel::holds_symbol;
use crate::perfetto::names::{self, EventLayout, FieldType};
use crate::perfetto::schema::{
    bundle, compact, ftrace_event, generic_event, generic_field, interned, packet, sequence_flag, system_info, utsname,
};
use crate::protobuf::Writer;

/// How much is gathered over all CPUs before it is written.
const BUNDLE_BYTES: usize = 64 << 10;

/// The events that viewers interpret. They keep their own message even if it lacks one of their fields.
const INTERPRETED: [&str; 10] = [
    "sched_switch",
    "sched_waking",
    "sched_wakeup",
    "sched_wakeup_new",
    "sched_blocked_reason",
    "task_newtask",
    "task_rename",
    "cpu_frequency",
    "cpu_idle",
    "print",
];

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    Number,
    Text,
    /// Text that viewers expect to end in a newline.
    Line,
    Symbol,
    State,
}

/// How one table is written: its field in `FtraceEvent`, and each column's field in that message.
struct Plan<'a> {
    number: u32,
    fields: Vec<(u32, Encoding, &'a Column)>,
}

impl<'a> Plan<'a> {
    /// Returns `None` for a table that only a generic event can hold.
    fn new(table: &'a EventTable) -> Option<Self> {
        let layout = names::event_layout(names::number("event", &table.name)?)?;
        let filled = table.fields.iter().filter(|field| !field.values.is_empty());
        let fields = filled.map(|field| Self::place(&layout, &field.name, &field.values));
        let fields = if INTERPRETED.contains(&layout.name) {
            fields.flatten().collect()
        } else {
            fields.collect::<Option<_>>()?
        };
        Some(Self { number: layout.number, fields })
    }

    fn place(layout: &EventLayout<'_>, name: &str, column: &'a Column) -> Option<(u32, Encoding, &'a Column)> {
        let name = if name == "iowait" { "io_wait" } else { name };
        let repeated = |field: &str| name.strip_prefix(field).is_some_and(|index| index.parse::<u32>().is_ok());
        let field = layout.fields.iter().find(|field| match field.kind {
            FieldType::RepeatedUnsigned => repeated(field.name),
            _ => field.name == name,
        })?;
        let all = |fits: fn(Value) -> bool| column.iter().all(|value| value == Value::Null || fits(value));
        let encoding = match (field.kind, name) {
            (_, "prev_state") => Encoding::State,
            (FieldType::Text, "buf") if layout.name == "print" => Encoding::Line,
            (FieldType::Text, _) if INTERPRETED.contains(&layout.name) || all(|value| value.text().is_some()) => {
                Encoding::Text
            }
            _ if holds_symbol(layout.name, field) => Encoding::Symbol,
            (FieldType::Int32, _) if all(|value| value.int().is_some_and(|int| i32::try_from(int).is_ok())) => {
                Encoding::Number
            }
            (FieldType::Int32 | FieldType::Text, _) => return None,
            (FieldType::Int64, _) if all(|value| matches!(value, Value::Int(_))) => Encoding::Number,
            _ if all(|value| matches!(value, Value::Int(0..) | Value::Uint(_)))
                || name == "state" && layout.name == "cpu_idle" =>
            {
                Encoding::Number
            }
            _ => return None,
        };
        Some((field.number, encoding, column))
    }
}

/// Gathers events by CPU, in such a way that the file keeps the order of events with equal times.
struct Bundler<'a> {
    strings: &'a Strings,
    sequence: u32,
    pending: BTreeMap<u32, Writer>,
    pending_bytes: usize,
    last: (Nanos, u32),
    symbols: FxHashSet<StringId>,
    new_symbols: Writer,
    /// The losses that have yet to be marked, latest first.
    gaps: Vec<Gap>,
}

pub fn write(recording: &Recording, out: &mut Output<'_>) -> io::Result<()> {
    let trace = &recording.trace;
    if trace.lead_in.order.is_empty() && trace.kernel.order.is_empty() {
        return Ok(());
    }
    let mut gaps: Vec<_> = recording.problems.gaps.iter().copied().filter(|gap| gap.start >= out.start).collect();
    gaps.sort_by_key(|gap| std::cmp::Reverse(gap.start));
    let (pending, symbols, new_symbols) = Default::default();
    let (strings, sequence, last) = (&recording.strings, out.new_sequence(), (Nanos::MIN, 0));
    let mut bundler = Bundler { strings, sequence, pending, pending_bytes: 0, last, symbols, new_symbols, gaps };
    out.packet(sequence, |out| _ = out.uint(packet::SEQUENCE_FLAGS, sequence_flag::STATE_CLEARED.into()))?;
    bundler.add(&trace.lead_in, out)?;
    bundler.add(&trace.kernel, out)?;
    bundler.flush(out)
}

impl Bundler<'_> {
    fn add(&mut self, events: &KernelEvents, out: &mut Output<'_>) -> io::Result<()> {
        let plans: Vec<_> = events.tables.iter().map(Plan::new).collect();
        for event in &events.order {
            let (table, row) = (&events.tables[event.kind], event.row as usize);
            let (time, cpu) = (table.time[row], table.cpu[row]);
            while let Some(gap) = self.gaps.pop_if(|gap| gap.start < time) {
                self.flush(out)?;
                for (_, bundle) in self.pending.iter_mut().filter(|(cpu, _)| gap.cpu.is_none_or(|lossy| lossy == **cpu))
                {
                    bundle.uint(bundle::LOST_EVENTS, 1);
                }
            }
            let stands_alone = table.name == "sched_switch" && table.tid[row] == NO_TID;
            if self.pending_bytes >= BUNDLE_BYTES || time == self.last.0 && cpu < self.last.1 || stands_alone {
                self.flush(out)?;
            }
            self.last = (time, cpu);
            let Self { strings, symbols, new_symbols, .. } = self;
            let bundle = self.pending.entry(cpu).or_default();
            let before = bundle.bytes.len();
            if stands_alone {
                bundle.message(bundle::COMPACT_SCHED, |bundle| {
                    write_first_switch(table, row, out.time(time), strings, bundle)
                });
                self.flush(out)?;
                continue;
            }
            bundle.message(bundle::EVENTS, |bundle| {
                bundle.uint(ftrace_event::TIMESTAMP, out.time(time));
                if table.tid[row] >= 0 {
                    bundle.int(ftrace_event::PID, table.tid[row].into());
                }
                if table.flags[row] != 0 {
                    bundle.uint(ftrace_event::COMMON_FLAGS, table.flags[row].into());
                }
                let mut intern = |symbol| {
                    if symbols.insert(symbol) {
                        write_text(interned::KERNEL_SYMBOLS, iid(symbol), strings[symbol].as_bytes(), new_symbols);
                    }
                };
                match &plans[event.kind.index()] {
                    Some(plan) => {
                        bundle.message(plan.number, |bundle| write_fields(plan, row, strings, &mut intern, bundle))
                    }
                    None => bundle.message(ftrace_event::GENERIC, |bundle| write_generic(table, row, strings, bundle)),
                };
            });
            self.pending_bytes += bundle.bytes.len() - before;
        }
        Ok(())
    }

    fn flush(&mut self, out: &mut Output<'_>) -> io::Result<()> {
        self.pending_bytes = 0;
        for (&cpu, bundle) in self.pending.iter_mut().filter(|(_, bundle)| !bundle.bytes.is_empty()) {
            out.packet(self.sequence, |out| {
                if !self.new_symbols.bytes.is_empty() {
                    out.bytes(packet::INTERNED_DATA, std::mem::take(&mut self.new_symbols.bytes));
                }
                out.message(packet::FTRACE_EVENTS, |out| {
                    out.uint(bundle::CPU, cpu.into()).bytes.append(&mut bundle.bytes)
                });
            })?;
        }
        Ok(())
    }
}

fn write_fields(plan: &Plan<'_>, row: usize, strings: &Strings, intern: &mut impl FnMut(StringId), out: &mut Writer) {
    for &(number, encoding, column) in &plan.fields {
        match (encoding, column.get(row)) {
            (_, Value::Null) => continue,
            (Encoding::Text, value) => out.bytes(number, &*as_text(value, strings)),
            (Encoding::Line, value) => {
                out.message(number, |out| out.bytes.extend(as_text(value, strings).bytes().chain(*b"\n")))
            }
            (Encoding::State, value) => out.int(number, state_bits(value, strings)),
            (Encoding::Symbol, Value::Text(symbol)) => {
                intern(symbol);
                out.uint(number, iid(symbol))
            }
            (_, value) => out.int(number, value.int().unwrap_or(0)),
        };
    }
}

fn write_generic(table: &EventTable, row: usize, strings: &Strings, out: &mut Writer) {
    out.bytes(generic_event::NAME, &table.name);
    for (name, value) in table.fields.iter().map(|field| (&field.name, field.values.get(row))) {
        if value != Value::Null {
            out.message(generic_event::FIELDS, |out| {
                out.bytes(generic_field::NAME, name);
                match value {
                    Value::Int(number) => out.int(generic_field::INT, number),
                    Value::Uint(number) => out.uint(generic_field::UINT, number),
                    _ => out.bytes(generic_field::TEXT, &*as_text(value, strings)),
                };
            });
        }
    }
}

/// Only the compact form can say that the thread which left is unknown.
fn write_first_switch(table: &EventTable, row: usize, time: u64, strings: &Strings, out: &mut Writer) {
    let get = |name| table.column(name).map_or(Value::Null, |column| column.get(row));
    let number = |name| [get(name).int().unwrap_or(0) as u64];
    out.bytes(compact::COMMS, &*as_text(get("next_comm"), strings)).packed(compact::NEXT_COMM, [0]);
    out.packed(compact::SWITCH_TIME, [time])
        .packed(compact::PREV_STATE, [state_bits(get("prev_state"), strings) as u64]);
    out.packed(compact::NEXT_PID, number("next_pid")).packed(compact::NEXT_PRIO, number("next_prio"));
}

fn state_bits(state: Value, strings: &Strings) -> i64 {
    state.text().map_or(state.int().unwrap_or(0), |letters| TaskState::from_letters(&strings[letters]).kernel_bits())
}

/// Perfetto tells what `prev_state` means from the kernel's release, and without one reads it as Linux 4.4 wrote it.
pub fn write_release(recording: &Recording, out: &mut Writer) {
    let states = recording.trace.kernel.table("sched_switch").and_then(|table| table.column("prev_state"));
    let modern_bits =
        [TaskState::Dead, TaskState::Idle, TaskState::Preempted].map(|state| Value::Int(state.kernel_bits()));
    let is_modern = |state: Value| state.text().is_some() || modern_bits.contains(&state);
    if states.is_some_and(|states| states.iter().any(is_modern)) {
        out.message(system_info::UTSNAME, |out| {
            out.bytes(utsname::SYSTEM, "Linux").bytes(utsname::RELEASE, "4.14 (the encoding of task states)");
        });
    }
}
