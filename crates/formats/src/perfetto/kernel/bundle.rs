//! Decodes bundles of ftrace events into typed columns.

use std::ops::Range;

use proftrace_model::trace::{EventHeader, EventTable, KernelPart, KindId, NO_TID, Value};
use proftrace_model::{Nanos, Problems, StringId, Strings};
use rustc_hash::FxHashMap;

use super::layouts::{Layouts, holds_symbol};
use crate::bytes::until_nul;
use crate::perfetto::clocks::GlobalClocks;
use crate::perfetto::message::{Field, each, each_uint, field, pick};
use crate::perfetto::names::FieldType;
use crate::perfetto::schema::{bundle, compact, ftrace_event, generic_event, generic_field, interned};
use crate::perfetto::sequence::Interned;
use crate::protobuf::{self, Fields};

/// Field numbers count up from 1, and no kernel event has this many fields.
const MAX_FIELDS: u32 = 128;

/// What is needed to find the gaps between bundles.
#[derive(Default)]
pub struct Summary {
    pub cpu: u32,
    /// From the first event to the last.
    pub times: Option<Range<Nanos>>,
    /// Whether the kernel lost events just before.
    pub lost_events: bool,
    /// When the CPU's previous bundle ended, or 0.
    pub previous_end: Nanos,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Decoding {
    #[default]
    Unknown,
    Plain(FieldType),
    Symbol,
}

#[derive(Clone, Copy, Default)]
struct Slot<'a> {
    name: &'a str,
    decoding: Decoding,
    /// A column is added with its first value, because a layout lists the fields of every kernel version.
    column: Option<usize>,
}

/// How the events of one number are stored.
struct Plan<'a> {
    kind: KindId,
    /// By field number.
    slots: Vec<Slot<'a>>,
}

pub struct Decoder<'a> {
    layouts: &'a Layouts<'a>,
    clocks: &'a GlobalClocks,
    plans: FxHashMap<u32, Plan<'a>>,
    part: KernelPart,
    texts: Texts<'a>,
    problems: Problems,
    summary: Summary,
    /// What brings the bundle's times onto the primary clock.
    offset: Nanos,
}

/// Skips checking and copying the names that were seen before, which is nearly all.
#[derive(Default)]
struct Texts<'a>(FxHashMap<&'a [u8], StringId>);

impl<'a> Texts<'a> {
    #[inline]
    fn get(&mut self, bytes: &'a [u8], strings: &mut Strings) -> Value {
        Value::Text(*self.0.entry(bytes).or_insert_with(|| {
            let text = until_nul(bytes);
            strings.intern_bytes(text.strip_suffix(b"\n").unwrap_or(text))
        }))
    }
}

impl<'a> Decoder<'a> {
    pub fn new(layouts: &'a Layouts<'a>, clocks: &'a GlobalClocks) -> Self {
        let (plans, part, texts, problems, summary) = Default::default();
        Self { layouts, clocks, plans, part, texts, problems, summary, offset: 0 }
    }

    pub fn finish(self) -> (KernelPart, Problems) {
        (self.part, self.problems)
    }

    pub fn read(&mut self, message: &'a [u8], symbols: &Interned<'a>) -> Summary {
        use bundle::*;
        // The fields that describe a bundle may follow its events.
        let (mut header, mut first_event) = ([Field::default(); PREVIOUS_END as usize + 1], None);
        let mut fields = Fields::new(message);
        for (number, value) in &mut fields {
            if number == EVENTS {
                first_event.get_or_insert(value);
            } else if let Some(slot) = header.get_mut(number as usize) {
                *slot = Field(Some(value));
            }
        }
        self.count_damage(fields.finish().is_err());
        let [cpu, lost, sched, clock, ftrace_time, boot_time, error, last_read, previous_end] =
            [CPU, LOST_EVENTS, COMPACT_SCHED, CLOCK, FTRACE_TIME, BOOT_TIME, ERRORS, LAST_READ_TIME, PREVIOUS_END]
                .map(|number| header[number as usize]);
        self.problems.warn("unparsed_ftrace_pages", error.is_set().into(), || {
            "the recorder could not parse some of the kernel's buffer; record with a newer Perfetto".to_owned()
        });
        let first_time = match first_event {
            Some(event) => field(event.bytes(), ftrace_event::TIMESTAMP).int(),
            None => each_uint(sched.bytes(), compact::SWITCH_TIME).next().unwrap_or(0) as Nanos,
        };
        let pair = boot_time.get(|boot_time| (ftrace_time.int(), boot_time.int()));
        let offset = self.clocks.ftrace_offset(clock.uint32(), pair, first_time);
        self.problems.warn("unsynchronized_bundles", offset.is_none().into(), || {
            "the trace does not tie the kernel's clock to its own, so kernel events may be shifted against the rest; \
             record on a kernel with the boot trace clock"
                .to_owned()
        });
        self.offset = offset.unwrap_or(0);
        let previous_end = previous_end.or(last_read).int();
        let previous_end = if previous_end == 0 { 0 } else { previous_end.wrapping_add(self.offset) };
        self.summary = Summary { cpu: cpu.uint32(), times: None, lost_events: lost.uint() != 0, previous_end };
        if first_event.is_some() {
            each(message, EVENTS).for_each(|event| self.read_event(event, symbols));
        }
        if sched.is_set() {
            self.read_compact(sched.bytes());
        }
        std::mem::take(&mut self.summary)
    }

    #[inline]
    fn header(&mut self, time: u64, tid: i32) -> EventHeader {
        let time = (time as Nanos).wrapping_add(self.offset);
        let times = self.summary.times.get_or_insert(time..time);
        *times = times.start.min(time)..times.end.max(time);
        EventHeader::new(time, self.summary.cpu, tid)
    }

    #[inline]
    fn read_event(&mut self, message: &'a [u8], symbols: &Interned<'a>) {
        let (mut time, mut tid, mut flags, mut payload) = (None, NO_TID, 0, None);
        let mut fields = Fields::new(message);
        for (number, value) in &mut fields {
            match (number, value) {
                (ftrace_event::TIMESTAMP, _) => time = Some(value.uint()),
                (ftrace_event::PID, _) => tid = value.int32(),
                (ftrace_event::COMMON_FLAGS, _) => flags = value.uint() as u8,
                (_, protobuf::Value::Bytes(bytes)) => payload = Some((number, bytes)),
                _ => {}
            }
        }
        let (Some(time), Some((number, payload)), Ok(())) = (time, payload, fields.finish()) else {
            return self.count_damage(true);
        };
        let header = EventHeader { flags, ..self.header(time, tid) };
        if number == ftrace_event::GENERIC {
            return self.read_generic(header, payload);
        }
        let KernelPart { events, strings } = &mut self.part;
        let plan = self.plans.entry(number).or_insert_with(|| {
            let Some(layout) = self.layouts.get(number) else {
                return Plan { kind: events.kind(&format!("event_{number}")), slots: Vec::new() };
            };
            let mut slots = Vec::new();
            for field in layout.fields.iter().filter(|field| field.number < MAX_FIELDS) {
                let decoding =
                    if holds_symbol(layout.name, field) { Decoding::Symbol } else { Decoding::Plain(field.kind) };
                slots.resize(slots.len().max(field.number as usize + 1), Slot::default());
                slots[field.number as usize] = Slot { name: field.name, decoding, column: None };
            }
            Plan { kind: events.kind(layout.name), slots }
        });
        let table = events.push(plan.kind, header);
        let mut repeats = 0;
        let mut fields = Fields::new(payload);
        for (number, value) in &mut fields {
            let Some(slot) = plan.slots.get_mut(number as usize).filter(|slot| slot.decoding != Decoding::Unknown)
            else {
                if number < MAX_FIELDS {
                    let value = match value {
                        protobuf::Value::Bytes(bytes) => self.texts.get(bytes, strings),
                        _ => Value::Int(value.int()),
                    };
                    set_by_name(table, &format!("field_{number}"), value);
                }
                continue;
            };
            let value = match slot.decoding {
                Decoding::Plain(FieldType::Int32) => Value::Int(value.int32().into()),
                Decoding::Plain(FieldType::Int64) => Value::Int(value.int()),
                Decoding::Plain(FieldType::Text) => self.texts.get(value.bytes(), strings),
                Decoding::Plain(FieldType::RepeatedUnsigned) => {
                    for item in value.varints().take((MAX_FIELDS - repeats) as usize) {
                        set_by_name(table, &format!("{}[{repeats}]", slot.name), Value::unsigned(item));
                        repeats += 1;
                    }
                    continue;
                }
                Decoding::Symbol if let Some(name) = symbols.text(interned::KERNEL_SYMBOLS, value.uint()) => {
                    self.texts.get(name, strings)
                }
                _ => Value::unsigned(value.uint()),
            };
            let column = *slot.column.get_or_insert_with(|| table.field(slot.name));
            table.set(column, value);
        }
        self.count_damage(fields.finish().is_err());
    }

    /// Reads an event that spells out its own name and those of its fields.
    fn read_generic(&mut self, header: EventHeader, message: &'a [u8]) {
        use generic_field::*;
        let KernelPart { events, strings } = &mut self.part;
        let kind = events.kind(&field(message, generic_event::NAME).text());
        let table = events.push(kind, header);
        for message in each(message, generic_event::FIELDS).take(MAX_FIELDS as usize) {
            let [name, text, int, uint] = pick(message, [NAME, TEXT, INT, UINT]);
            let number = int.get(|int| Value::Int(int.int())).or(uint.get(|uint| Value::unsigned(uint.uint())));
            set_by_name(table, &name.text(), number.unwrap_or_else(|| self.texts.get(text.bytes(), strings)));
        }
    }

    /// Reads scheduler events that are stored as one array for each field, with times as differences.
    fn read_compact(&mut self, message: &'a [u8]) {
        use compact::*;
        let mut arrays: [Vec<u64>; WAKING_FLAGS as usize + 1] = Default::default();
        let mut comms = Vec::new();
        for (number, value) in Fields::new(message) {
            match arrays.get_mut(number as usize) {
                _ if number == COMMS => comms.push(self.texts.get(value.bytes(), &mut self.part.strings)),
                Some(array) => {
                    array.reserve(value.bytes().len());
                    array.extend(value.varints());
                }
                None => {}
            }
        }
        let array = |number: u32| &*arrays[number as usize];
        let comm = |index: u64| comms.get(index as usize).copied().unwrap_or(Value::Text(StringId::EMPTY));
        let int32 = |bits: u64| Value::Int((bits as i32).into());

        let switches = [SWITCH_TIME, PREV_STATE, NEXT_PID, NEXT_PRIO, NEXT_COMM].map(array);
        let names = ["prev_comm", "prev_pid", "prev_prio", "prev_state", "next_comm", "next_pid", "next_prio"];
        // The tracker fills in the previous thread from the CPU's last switch.
        let (no_comm, no_pid, no_priority) = (Value::Text(StringId::EMPTY), Value::Int(NO_TID.into()), Value::Int(0));
        self.push_rows("sched_switch", names, switches, &[], |[_, state, pid, priority, name]| {
            [no_comm, no_pid, no_priority, Value::Int(state as i64), comm(name), int32(pid), int32(priority)]
        });
        let wakings = [WAKING_TIME, WAKING_PID, TARGET_CPU, WAKING_PRIO, WAKING_COMM].map(array);
        let names = ["comm", "pid", "prio", "target_cpu"];
        self.push_rows("sched_waking", names, wakings, array(WAKING_FLAGS), |[_, pid, cpu, priority, name]| {
            [comm(name), int32(pid), int32(priority), int32(cpu)]
        });
    }

    /// The first of `arrays` holds the times.
    #[inline]
    fn push_rows<const FIELDS: usize>(
        &mut self,
        event: &str,
        names: [&str; FIELDS],
        arrays: [&[u64]; 5],
        flags: &[u64],
        values: impl Fn([u64; 5]) -> [Value; FIELDS],
    ) {
        let rows = arrays.iter().map(|array| array.len()).min().unwrap_or(0);
        self.count_damage(arrays.iter().any(|array| array.len() != rows));
        if rows == 0 {
            return;
        }
        let kind = self.part.events.kind(event);
        let columns = names.map(|name| self.part.events.tables[kind].field(name));
        let mut time = 0u64;
        for row in 0..rows {
            time = time.wrapping_add(arrays[0][row]);
            let header =
                EventHeader { flags: flags.get(row).map_or(0, |&flags| flags as u8), ..self.header(time, NO_TID) };
            let table = self.part.events.push(kind, header);
            for (column, value) in columns.into_iter().zip(values(arrays.map(|array| array[row]))) {
                table.set(column, value);
            }
        }
    }

    #[inline]
    fn count_damage(&mut self, is_damaged: bool) {
        if is_damaged {
            self.problems.damage("damaged_events", 1, || {
                "some kernel events are not valid, and are left out or incomplete; copy the file again".to_owned()
            });
        }
    }
}

fn set_by_name(table: &mut EventTable, name: &str, value: Value) {
    let has_room = table.fields.len() < MAX_FIELDS as usize;
    if let Some(column) = table.find_field(name).or_else(|| has_room.then(|| table.field(name))) {
        table.set(column, value);
    }
}
