//! Turns the bytes of events into typed columns.

use proftrace_model::trace::{EventHeader, EventTable, KernelEvents, KernelPart, KindId, Value};
use proftrace_model::{Nanos, Problems, StringId, Strings};

use super::format::{Content, EventFormat, FieldFormat, Place};
use super::{Loss, Part, TracingData, printk};
use crate::ReadOptions;
use crate::bytes::{Cursor, Endian, until_nul};
use crate::recent::Recent;

/// Longer arrays become one text instead of a field for each item.
const MAX_ARRAY_FIELDS: usize = 16;

/// The bits of an integer of 1, 2, 4 or 8 bytes, extended to 64.
#[inline(always)]
pub(super) fn integer(bytes: &[u8], signed: bool, endian: Endian) -> u64 {
    let mut cursor = Cursor::new(bytes, endian);
    let bits = match bytes.len() {
        4 => cursor.u32().map(|bits| if signed { bits as i32 as u64 } else { bits.into() }),
        8 => cursor.u64(),
        2 => cursor.u16().map(|bits| if signed { bits as i16 as u64 } else { bits.into() }),
        _ => cursor.u8().map(|bits| if signed { bits as i8 as u64 } else { bits.into() }),
    };
    bits.unwrap_or(0)
}

#[inline(always)]
fn number(bytes: &[u8], signed: bool, endian: Endian) -> Value {
    let bits = integer(bytes, signed, endian);
    if signed { Value::Int(bits as i64) } else { Value::unsigned(bits) }
}

/// How a field is read, where its event needs more than the description says.
#[derive(Clone, Copy, PartialEq)]
enum Special {
    No,
    /// A marker's text, whose closing line break is dropped.
    Message,
    /// The arguments for the format whose address is at that offset.
    PrintkArguments(usize),
    /// The address of a constant message.
    MessageAddress,
    /// Return addresses, which run to the end of the event whatever size is declared.
    Stack,
}

struct Step<'a> {
    format: &'a FieldFormat,
    special: Special,
    /// The table's field, or for an array the fields of the items seen so far.
    fields: Vec<usize>,
}

struct Plan<'a> {
    kind: KindId,
    pid_offset: usize,
    /// An event that is shorter is damaged.
    least_size: usize,
    steps: Vec<Step<'a>>,
}

/// Decodes the events of one part of a file.
pub struct Decoder<'a> {
    data: &'a TracingData<'a>,
    options: &'a ReadOptions,
    /// By event id.
    plans: Vec<Option<Plan<'a>>>,
    events: KernelEvents,
    strings: Strings,
    comms_by_tid: Recent<StringId>,
    padded_texts: Recent<StringId>,
    losses: Vec<Loss>,
    pub problems: Problems,
}

impl<'a> Decoder<'a> {
    pub fn new(data: &'a TracingData<'a>, options: &'a ReadOptions) -> Self {
        let (plans, events, strings, comms_by_tid, padded_texts, losses, problems) = Default::default();
        Self { data, options, plans, events, strings, comms_by_tid, padded_texts, losses, problems }
    }

    /// Notes that events were lost before the next one.
    pub fn lose(&mut self, cpu: u32, count: u64) {
        self.losses.push(Loss { cpu, position: self.events.order.len(), count });
    }

    pub fn finish(self) -> Part {
        let kernel = KernelPart { events: self.events, strings: self.strings };
        Part { kernel, losses: self.losses, problems: self.problems }
    }

    #[inline]
    pub fn add(&mut self, time: Nanos, cpu: u32, event: &[u8]) {
        let (data, endian) = (self.data, self.data.endian);
        let id = Cursor::new(event, endian).u16().unwrap_or(0);
        if !matches!(self.plans.get(usize::from(id)), Some(Some(_))) {
            self.plan(id);
        }
        let Some(Some(plan)) = self.plans.get_mut(usize::from(id)) else { return };
        if event.len() < plan.least_size {
            return self.problems.damage("short_events", 1, || {
                let name = &self.events.tables[plan.kind].name;
                format!(
                    "they are shorter than the kernel's description says, so they were left out; the first is {name}"
                )
            });
        }
        let tid = integer(&event[plan.pid_offset..][..4], true, endian) as i32;
        let comm = self.comms_by_tid.get(&tid.to_ne_bytes(), || {
            data.comms.get(&tid).map_or(StringId::EMPTY, |comm| self.strings.intern_bytes(comm))
        });
        let header = EventHeader { comm, flags: event[2], ..EventHeader::new(time, cpu, tid) };
        let table = self.events.push(plan.kind, header);
        for step in &mut plan.steps {
            let format = step.format;
            match (format.content, format.place) {
                (Content::Integer, _) => {
                    table.set(step.fields[0], number(&event[format.offset..][..format.size], format.signed, endian));
                }
                (Content::Text, Place::Fixed) if step.special == Special::No => {
                    let padded = &event[format.offset..][..format.size];
                    let text = self.padded_texts.get(padded, || self.strings.intern_bytes(until_nul(padded)));
                    table.set(step.fields[0], Value::Text(text));
                }
                _ => step.read(event, table, &mut self.strings, data),
            }
        }
    }

    #[cold]
    fn plan(&mut self, id: u16) {
        let Some(format) = self.data.format(id) else {
            return self.problems.warn("undescribed_events", 1, || {
                format!("the file does not describe their layout, so they are not in the trace; the first has id {id}")
            });
        };
        let kind = self.events.kind(&format.name);
        let table = &mut self.events.tables[kind];
        let own_fields = format.fields.iter().filter(|field| !field.name.starts_with("common_"));
        let own_fields = own_fields.map(|field| (field, Special::of(format, field)));
        let pid_offset = format.field("common_pid").map_or(4, |field| field.offset);
        let end =
            |(field, special): (&FieldFormat, _)| field.offset + if special == Special::Stack { 0 } else { field.size };
        let least_size = own_fields.clone().map(end).fold(pid_offset + 4, usize::max);
        let is_needed = self.options.needed_fields(&format.name);
        let step = |(field, special): (&'a FieldFormat, _)| {
            let fields = match (special, field.content) {
                (Special::MessageAddress, _) => vec![table.field("buf")],
                _ if !is_needed(&field.name) => return None,
                (Special::No, Content::Array(_)) => Vec::new(),
                _ => vec![table.field(&field.name)],
            };
            Some(Step { format: field, special, fields })
        };
        let steps = own_fields.filter_map(step).collect();
        self.plans.resize_with(self.plans.len().max(usize::from(id) + 1), || None);
        self.plans[usize::from(id)] = Some(Plan { kind, pid_offset, least_size, steps });
    }
}

impl Special {
    fn of(event: &EventFormat, field: &FieldFormat) -> Self {
        match (&*event.name, &*field.name, field.content) {
            ("print", "buf", _) => Self::Message,
            ("bprint", "buf", _) => event.field("fmt").map_or(Self::No, |format| Self::PrintkArguments(format.offset)),
            ("bputs", "str", _) => Self::MessageAddress,
            ("kernel_stack" | "user_stack", "caller", Content::Array(_)) => Self::Stack,
            _ => Self::No,
        }
    }
}

impl Step<'_> {
    fn bytes<'a>(&self, event: &'a [u8], endian: Endian) -> &'a [u8] {
        let FieldFormat { offset, size, place, .. } = *self.format;
        if place == Place::Tail || self.special == Special::Stack {
            return &event[offset..];
        }
        let own = &event[offset..][..size];
        if place == Place::Fixed {
            return own;
        }
        let location = integer(own, false, endian) as usize;
        let start = (location & 0xffff) + if place == Place::Relative { offset + size } else { 0 };
        let rest = event.get(start..).unwrap_or_default();
        // The oldest kernels store no length.
        if size == 2 { rest } else { &rest[..rest.len().min(location >> 16)] }
    }

    fn read(&mut self, event: &[u8], table: &mut EventTable, strings: &mut Strings, data: &TracingData<'_>) {
        let bytes = self.bytes(event, data.endian);
        let address = |bytes| integer(bytes, false, data.endian);
        let code_name = |address: u64| match data.symbols.find(address) {
            Some((name, _)) => String::from_utf8_lossy(name),
            None => format!("{address:#x}").into(),
        };
        let text = match (self.special, self.format.content) {
            (Special::Message, _) => {
                let text = until_nul(bytes);
                strings.intern_bytes(text.strip_suffix(b"\n").unwrap_or(text))
            }
            (Special::PrintkArguments(offset), _) => {
                let format = event.get(offset..offset + data.long_size).and_then(|at| data.texts.get(&address(at)));
                let message = format.and_then(|format| printk::format(format, bytes, data));
                let message = message.unwrap_or_else(|| format!("[unformatted arguments: {}]", hex::encode(bytes)));
                strings.intern(message.trim_end_matches('\n'))
            }
            (Special::Stack, _) => {
                let addresses = bytes.chunks_exact(data.long_size).map(address);
                let frames = addresses.take_while(|&address| !matches!(address, 0 | 0xffff_ffff | u64::MAX));
                strings.intern(&frames.map(code_name).collect::<Vec<_>>().join("\n"))
            }
            (_, Content::TextAddress) => match data.texts.get(&address(bytes)) {
                Some(text) => strings.intern(text.trim_end_matches('\n')),
                None => strings.intern(&format!("{:#x}", address(bytes))),
            },
            (_, Content::CodeAddress) => match data.symbols.find(address(bytes)) {
                Some((name, _)) => strings.intern_bytes(name),
                None => return table.set(self.fields[0], Value::unsigned(address(bytes))),
            },
            (_, Content::Array(size)) => return self.read_array(bytes, size, table, strings, data.endian),
            (_, Content::Text | Content::Integer) => strings.intern_bytes(until_nul(bytes)),
        };
        table.set(self.fields[0], Value::Text(text));
    }

    /// `load[2]` becomes `load0` and `load1`. Bytes become one text in hexadecimal, and long arrays a list.
    fn read_array(&mut self, bytes: &[u8], size: usize, table: &mut EventTable, strings: &mut Strings, endian: Endian) {
        let FieldFormat { ref name, signed, .. } = *self.format;
        let items = bytes.chunks_exact(size);
        if size == 1 || items.len() > MAX_ARRAY_FIELDS {
            let item = |item| match integer(item, signed, endian) {
                bits if signed => (bits as i64).to_string(),
                bits => bits.to_string(),
            };
            let text = if size == 1 { hex::encode(bytes) } else { items.map(item).collect::<Vec<_>>().join(" ") };
            let field = table.field(name);
            return table.set(field, Value::Text(strings.intern(&text)));
        }
        for (index, item) in items.enumerate() {
            if index == self.fields.len() {
                self.fields.push(table.field(&format!("{name}{index}")));
            }
            table.set(self.fields[index], number(item, signed, endian));
        }
    }
}
