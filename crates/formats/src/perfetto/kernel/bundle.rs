//! Decodes bundles of ftrace events into typed columns.

use std::ops::Range;

use hashbrown::HashMap;
use proftrace_model::trace::{EventHeader, EventTable, KernelPart, KindId, NO_TID, Value};
use proftrace_model::{Nanos, Problems, StringId, Strings};
use rustc_hash::FxBuildHasher;

use super::compact::Block;
use super::layouts::{Layouts, holds_symbol};
use crate::ReadOptions;
use crate::bytes::until_nul;
use crate::perfetto::clocks::GlobalClocks;
use crate::perfetto::message::{Field, each, field, pick};
use crate::perfetto::names::FieldType;
use crate::perfetto::schema::{bundle, ftrace_event, generic_event, generic_field, interned};
use crate::perfetto::sequence::Interned;
use crate::protobuf::{self, Fields};
use crate::recent::Recent;

/// Field numbers count up from 1, and no kernel event has this many fields.
const MAX_FIELDS: u32 = 128;

/// What is needed to find the gaps between bundles, and what is left to read of one.
#[derive(Default)]
pub struct Summary<'a> {
    pub cpu: u32,
    /// From the first event to the last, without the compact ones.
    plain_times: Option<Range<Nanos>>,
    /// Whether the kernel lost events just before.
    pub lost_events: bool,
    /// When the CPU's previous bundle ended.
    pub previous_end: Option<Nanos>,
    pub compact: Vec<Block<'a>>,
}

impl Summary<'_> {
    pub fn start(&self) -> Option<Nanos> {
        self.compact.iter().map(Block::start).chain(self.plain_times.as_ref().map(|times| times.start)).min()
    }

    /// Takes a pass over the compact events.
    pub fn end(&self) -> Option<Nanos> {
        self.compact.iter().filter_map(Block::end).chain(self.plain_times.as_ref().map(|times| times.end)).max()
    }
}

/// With a [`FieldType`] inside it, each field would take two jumps.
#[derive(Clone, Copy, Default, PartialEq)]
enum Decoding {
    #[default]
    Unknown,
    Unneeded,
    Int32,
    Int64,
    Unsigned,
    RepeatedUnsigned,
    Text,
    Symbol,
}

#[derive(Clone, Copy, Default)]
struct Slot<'a> {
    name: &'a str,
    decoding: Decoding,
    /// A column is added with its first value, because a layout lists the fields of every kernel version.
    column: Option<usize>,
}

impl Slot<'_> {
    #[inline(always)]
    fn set(&mut self, table: &mut EventTable, value: Value) {
        let column = *self.column.get_or_insert_with(|| table.field(self.name));
        table.set(column, value);
    }
}

/// How the events of one number are stored.
struct Plan<'a> {
    kind: KindId,
    /// By field number.
    slots: Vec<Slot<'a>>,
}

#[derive(Default)]
struct Texts(Recent<StringId>);

impl Texts {
    /// Leaves out the newline that ends a marker, as the text formats do.
    #[inline(always)]
    fn get(&mut self, bytes: &[u8], strings: &mut Strings) -> Value {
        Value::Text(self.0.get(bytes, || {
            let text = until_nul(bytes);
            strings.intern_bytes(text.strip_suffix(b"\n").unwrap_or(text))
        }))
    }
}

pub struct Decoder<'a> {
    layouts: &'a Layouts<'a>,
    clocks: &'a GlobalClocks,
    options: &'a ReadOptions,
    plans: HashMap<u32, Plan<'a>, FxBuildHasher>,
    part: KernelPart,
    texts: Texts,
    problems: Problems,
}

impl<'a> Decoder<'a> {
    pub fn new(layouts: &'a Layouts<'a>, clocks: &'a GlobalClocks, options: &'a ReadOptions) -> Self {
        let (plans, part, texts, problems) = Default::default();
        Self { layouts, clocks, options, plans, part, texts, problems }
    }

    pub fn finish(self) -> (KernelPart, Problems) {
        (self.part, self.problems)
    }

    pub fn read(&mut self, message: &'a [u8], symbols: &Interned<'a>) -> Summary<'a> {
        use bundle::*;
        let first_event = self.part.events.order.len();
        let mut header = [Field::default(); PREVIOUS_END as usize + 1];
        let (mut fields, mut compact) = (Fields::new(message), Vec::new());
        for (number, value) in &mut fields {
            match number {
                EVENTS => self.read_event(value.bytes(), symbols),
                COMPACT_SCHED => {
                    let intern = |comm| self.texts.get(comm, &mut self.part.strings).text().unwrap_or_default();
                    compact.extend(Block::new(value.bytes(), intern));
                }
                _ if let Some(slot) = header.get_mut(number as usize) => *slot = Field(Some(value)),
                _ => {}
            }
        }
        count_damage(&mut self.problems, fields.finish().is_err());
        let [cpu, lost, clock, ftrace_time, boot_time, error, last_read, previous_end] =
            [CPU, LOST_EVENTS, CLOCK, FTRACE_TIME, BOOT_TIME, ERRORS, LAST_READ_TIME, PREVIOUS_END]
                .map(|number| header[number as usize]);
        self.problems.warn("unparsed_ftrace_pages", error.is_set().into(), || {
            "the recorder could not parse some of the kernel's buffer; record with a newer Perfetto".to_owned()
        });
        let mut summary = Summary { cpu: cpu.uint32(), lost_events: lost.uint() != 0, ..Summary::default() };
        let events = &mut self.part.events;
        let first_time = events.order.get(first_event).map(|&event| events.time(event));
        let Some(first_time) = first_time.or(compact.first().map(Block::start)) else { return summary };
        let pair = boot_time.get(|boot_time| (ftrace_time.int(), boot_time.int()));
        let offset = self.clocks.ftrace_offset(clock.uint32(), pair, first_time).unwrap_or_else(|| {
            self.problems.warn("unsynchronized_bundles", 1, || {
                "the trace does not tie the kernel's clock to its own, so kernel events may be shifted against the \
                 rest; record on a kernel with the boot trace clock"
                    .to_owned()
            });
            0
        });
        // The fields that describe a bundle may follow its events, so they are applied last.
        let (mut start, mut end) = (Nanos::MAX, Nanos::MIN);
        for event in &events.order[first_event..] {
            let (table, row) = (&mut events.tables[event.kind], event.row as usize);
            let time = table.time[row].wrapping_add(offset);
            (table.time[row], table.cpu[row]) = (time, summary.cpu);
            (start, end) = (start.min(time), end.max(time));
        }
        compact.iter_mut().for_each(|block| block.place(summary.cpu, offset));
        (summary.plain_times, summary.compact) = ((start <= end).then_some(start..end), compact);
        summary.previous_end =
            Some(previous_end.or(last_read).int()).filter(|&end| end != 0).map(|end| end.wrapping_add(offset));
        summary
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
            return count_damage(&mut self.problems, true);
        };
        let header = EventHeader { flags, ..EventHeader::new(time as Nanos, 0, tid) };
        if number == ftrace_event::GENERIC {
            return self.read_generic(header, payload);
        }
        let KernelPart { events, strings } = &mut self.part;
        let plan = self.plans.entry(number).or_insert_with(|| {
            let Some(layout) = self.layouts.get(number) else {
                return Plan { kind: events.kind(&format!("event_{number}")), slots: Vec::new() };
            };
            let (mut slots, is_needed) = (Vec::new(), self.options.needed_fields(layout.name));
            for field in layout.fields.iter().filter(|field| field.number < MAX_FIELDS) {
                let decoding = match field.kind {
                    _ if !is_needed(field.name) => Decoding::Unneeded,
                    _ if holds_symbol(layout.name, field) => Decoding::Symbol,
                    FieldType::Int32 => Decoding::Int32,
                    FieldType::Int64 => Decoding::Int64,
                    FieldType::Unsigned => Decoding::Unsigned,
                    FieldType::RepeatedUnsigned => Decoding::RepeatedUnsigned,
                    FieldType::Text => Decoding::Text,
                };
                slots.resize(slots.len().max(field.number as usize + 1), Slot::default());
                slots[field.number as usize] = Slot { name: field.name, decoding, column: None };
            }
            Plan { kind: events.kind(layout.name), slots }
        });
        let table = events.push(plan.kind, header);
        let mut repeats = 0_usize;
        let mut fields = Fields::new(payload);
        for (number, value) in &mut fields {
            let Some(slot) = plan.slots.get_mut(number as usize).filter(|slot| slot.decoding != Decoding::Unknown)
            else {
                let value = match value {
                    protobuf::Value::Bytes(bytes) => self.texts.get(bytes, strings),
                    _ => Value::Int(value.int()),
                };
                table.set_named(&format!("field_{number}"), value);
                continue;
            };
            match slot.decoding {
                Decoding::Unneeded => {}
                Decoding::Int32 => slot.set(table, Value::Int(value.int32().into())),
                Decoding::Int64 => slot.set(table, Value::Int(value.int())),
                Decoding::Text => slot.set(table, self.texts.get(value.bytes(), strings)),
                Decoding::RepeatedUnsigned => {
                    for item in value.varints() {
                        let name = format!("{}{repeats}", slot.name);
                        table.set_named(&name, Value::unsigned(item));
                        repeats += 1;
                    }
                }
                Decoding::Symbol if let Some(name) = symbols.text(interned::KERNEL_SYMBOLS, value.uint()) => {
                    slot.set(table, self.texts.get(name, strings));
                }
                _ => slot.set(table, Value::unsigned(value.uint())),
            }
        }
        count_damage(&mut self.problems, fields.finish().is_err());
    }

    /// Reads an event that spells out its own name and those of its fields.
    fn read_generic(&mut self, header: EventHeader, message: &'a [u8]) {
        use generic_field::*;
        let KernelPart { events, strings } = &mut self.part;
        let kind = events.kind(&field(message, generic_event::NAME).text());
        let table = events.push(kind, header);
        for message in each(message, generic_event::FIELDS) {
            let [name, text, int, uint] = pick(message, [NAME, TEXT, INT, UINT]);
            let number = int.get(|int| Value::Int(int.int())).or(uint.get(|uint| Value::unsigned(uint.uint())));
            let value = number.unwrap_or_else(|| self.texts.get(text.bytes(), strings));
            table.set_named(&name.text(), value);
        }
    }
}

#[inline]
pub fn count_damage(problems: &mut Problems, is_damaged: bool) {
    if is_damaged {
        problems.damage("damaged_events", 1, || {
            "some kernel events are not valid, and are left out or incomplete; copy the file again".to_owned()
        });
    }
}
