//! Kernel trace events: a table of typed columns for each kind of event, and one list that orders them all.

use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::column::{retain_rows, touch_rows};
use super::{Column, Value};
use crate::{Nanos, Problems, StringId, Strings, Table, ThreadId, covering, define_id, pages};

/// A thread or process number that the file does not give.
pub const NO_TID: i32 = -1;
/// The bits of the kernel's `common_flags` that say an event fired in a hard or a soft interrupt.
pub const FLAG_HARD_IRQ: u8 = 0x08;
pub const FLAG_SOFT_IRQ: u8 = 0x10;

const AHEAD_ROWS: usize = 256;
/// The most fields that a kind of event gets if the events name them. Free text can hold any number of names.
pub const MAX_NAMED_FIELDS: usize = 128;

define_id!(
    /// A kind of kernel event, such as `sched_switch`.
    KindId
);

/// Where one event is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventRef {
    pub kind: KindId,
    pub row: u32,
}

/// What every event has.
#[derive(Clone, Copy, Debug)]
pub struct EventHeader {
    pub time: Nanos,
    pub cpu: u32,
    /// The thread on the CPU. The tracker fills in [`NO_TID`] from the CPU's last `sched_switch`.
    pub tid: i32,
    pub tgid: i32,
    /// The name that the file gives the thread, or empty. Names in events' fields take precedence.
    pub comm: StringId,
    pub flags: u8,
}

impl EventHeader {
    #[inline]
    pub fn new(time: Nanos, cpu: u32, tid: i32) -> Self {
        Self { time, cpu, tid, tgid: NO_TID, comm: StringId::EMPTY, flags: 0 }
    }
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub values: Column,
    /// Whether an event gave the name, and not a description of its kind.
    pub(super) is_named: bool,
}

/// The events of one kind, in the order of the file.
#[derive(Clone, Debug, Default)]
pub struct EventTable {
    /// Without its group: `sched_switch`. Writes to the trace marker are `print`, with the text in `buf`.
    pub name: String,
    pub time: Vec<Nanos>,
    pub cpu: Vec<u32>,
    pub tid: Vec<i32>,
    pub flags: Vec<u8>,
    /// Filled by the tracker, unless the trace has [only totals](super::Trace::totals_only).
    pub thread: Vec<ThreadId>,
    pub fields: Vec<Field>,
    /// The thread that a scheduler event switches to, wakes or describes. Filled like `thread`.
    pub(super) subject: Vec<ThreadId>,
    // Only some formats have these two, so each column ends at its last known row.
    tgid: Vec<i32>,
    comm: Vec<StringId>,
    /// A part's values that found no room, by row and name. The whole table may have those fields.
    surplus: BTreeMap<(usize, String), Value>,
}

impl EventTable {
    #[inline]
    pub fn len(&self) -> usize {
        self.time.len()
    }

    pub fn is_empty(&self) -> bool {
        self.time.is_empty()
    }

    /// The index of the field of that name, which is added if it is new. Look it up once, not for each event.
    pub fn field(&mut self, name: &str) -> usize {
        self.find_field(name).unwrap_or_else(|| self.add_field(name, false))
    }

    fn add_field(&mut self, name: &str, is_named: bool) -> usize {
        self.fields.push(Field { name: name.to_owned(), values: Column::default(), is_named });
        self.fields.len() - 1
    }

    pub fn find_field(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.name == name)
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        Some(&self.fields[self.find_field(name)?].values)
    }

    /// Sets a field of the event that was pushed last.
    #[inline(always)]
    pub fn set(&mut self, field: usize, value: Value) {
        self.fields[field].values.set(self.time.len() - 1, value);
    }

    /// Like [`Self::set`], for a name that comes from the event and not from a description of its kind. Returns the
    /// field's index, if there was room for it. A file keeps its first names, however it is cut into parts.
    pub fn set_named(&mut self, name: &str, value: Value) -> Option<usize> {
        let field = self.field_if_room(name, true);
        match field {
            Some(field) => self.set(field, value),
            None => _ = self.surplus.insert((self.len() - 1, name.to_owned()), value),
        }
        field
    }

    fn field_if_room(&mut self, name: &str, is_named: bool) -> Option<usize> {
        let has_room = !is_named || self.fields.len() < MAX_NAMED_FIELDS;
        self.find_field(name).or_else(|| has_room.then(|| self.add_field(name, is_named)))
    }

    #[inline]
    pub fn header(&self, row: usize) -> EventHeader {
        EventHeader {
            time: self.time[row],
            cpu: self.cpu[row],
            tid: self.tid[row],
            tgid: self.tgid.get(row).copied().unwrap_or(NO_TID),
            comm: self.comm.get(row).copied().unwrap_or_default(),
            flags: self.flags[row],
        }
    }

    /// Call it with each row that is read in the order of time. That order follows more columns at once than a
    /// processor prefetches, so now and then the coming rows of all are loaded together.
    #[inline(always)]
    pub(super) fn read_ahead(&self, row: usize) {
        if row.is_multiple_of(AHEAD_ROWS) {
            self.touch(row..row + AHEAD_ROWS);
        }
    }

    #[cold]
    fn touch(&self, rows: Range<usize>) {
        let Self { name: _, time, cpu, tid, flags, thread, fields, subject, tgid, comm, surplus: _ } = self;
        touch_rows(time, &rows);
        touch_rows(cpu, &rows);
        touch_rows(flags, &rows);
        touch_rows(comm, &rows);
        [tid, tgid].into_iter().for_each(|column| touch_rows(column, &rows));
        [thread, subject].into_iter().for_each(|column| touch_rows(column, &rows));
        fields.iter().for_each(|field| field.values.touch(&rows));
    }

    #[inline(always)]
    fn push(&mut self, header: EventHeader) {
        let row = self.len();
        if header.tgid != NO_TID {
            self.tgid.resize(row, NO_TID);
            self.tgid.push(header.tgid);
        }
        if !header.comm.is_empty() {
            self.comm.resize(row, StringId::EMPTY);
            self.comm.push(header.comm);
        }
        self.time.push(header.time);
        self.cpu.push(header.cpu);
        self.tid.push(header.tid);
        self.flags.push(header.flags);
    }

    fn retain(&mut self, is_kept: &[bool]) {
        let Self { name: _, time, cpu, tid, flags, thread, fields, subject, tgid, comm, surplus: _ } = self;
        let retain_headers = || {
            retain_rows(time, is_kept);
            retain_rows(cpu, is_kept);
            retain_rows(flags, is_kept);
            retain_rows(comm, is_kept);
            [tid, tgid].into_iter().for_each(|column| retain_rows(column, is_kept));
            [thread, subject].into_iter().for_each(|column| retain_rows(column, is_kept));
        };
        rayon::join(retain_headers, || fields.par_iter_mut().for_each(|field| field.values.retain(is_kept)));
    }

    /// `rename` gives the id that each of the rows' strings has here. Returns how many values found no room.
    pub(super) fn append(&mut self, rows: &Self, rename: impl Fn(StringId) -> StringId + Sync) -> usize {
        let first_row = self.len();
        let homeless = rows.fields.iter().filter(|field| self.field_if_room(&field.name, field.is_named).is_none());
        let mut dropped = homeless.flat_map(|field| field.values.iter()).filter(|&value| value != Value::Null).count();
        let append_field = |field: &mut Field| {
            rows.column(&field.name).into_iter().for_each(|column| field.values.append(first_row, column, &rename));
        };
        let append_headers = || {
            if !rows.tgid.is_empty() {
                self.tgid.resize(first_row, NO_TID);
                pages::append(&mut self.tgid, &rows.tgid);
            }
            if !rows.comm.is_empty() {
                self.comm.resize(first_row, StringId::EMPTY);
                pages::make_room(&mut self.comm, rows.comm.len());
                self.comm.extend(rows.comm.iter().map(|&comm| rename(comm)));
            }
            pages::append(&mut self.time, &rows.time);
            pages::append(&mut self.cpu, &rows.cpu);
            pages::append(&mut self.tid, &rows.tid);
            pages::append(&mut self.flags, &rows.flags);
        };
        rayon::join(append_headers, || self.fields.par_iter_mut().for_each(append_field));
        for ((row, name), value) in &rows.surplus {
            match self.find_field(name) {
                Some(field) => self.fields[field].values.set(first_row + row, value.renamed(&rename)),
                None => dropped += 1,
            }
        }
        dropped
    }
}

/// The events of one piece of a file, read on any thread.
#[derive(Clone, Debug, Default)]
pub struct KernelPart {
    pub events: KernelEvents,
    pub strings: Strings,
}

#[derive(Clone, Debug, Default)]
pub struct KernelEvents {
    /// A table can be empty.
    pub tables: Table<KindId, EventTable>,
    /// Every event: in the order of the file while reading, and once tracked in the order of time, ties as they
    /// were added. Compact events are added last.
    pub order: Vec<EventRef>,
    by_name: FxHashMap<String, KindId>,
    /// Of the events that were added up instead of stored.
    pub(super) unstored_counts: Vec<(&'static str, u64)>,
    pub(super) unstored_span: Option<Range<Nanos>>,
}

impl KernelEvents {
    /// The kind of that name, which is added if it is new. Look it up once, not for each event.
    pub fn kind(&mut self, name: &str) -> KindId {
        self.by_name.get(name).copied().unwrap_or_else(|| {
            let kind = self.tables.push(EventTable { name: name.to_owned(), ..EventTable::default() });
            self.by_name.insert(name.to_owned(), kind);
            kind
        })
    }

    pub fn table(&self, name: &str) -> Option<&EventTable> {
        self.by_name.get(name).map(|&kind| &self.tables[kind])
    }

    /// Adds an event, and returns its table so that its fields can be [set](EventTable::set).
    #[inline(always)]
    pub fn push(&mut self, kind: KindId, header: EventHeader) -> &mut EventTable {
        let table = &mut self.tables[kind];
        self.order.push(EventRef { kind, row: table.len() as u32 });
        table.push(header);
        table
    }

    #[inline]
    pub fn time(&self, event: EventRef) -> Nanos {
        self.tables[event.kind].time[event.row as usize]
    }

    /// How many events of each name there are.
    pub fn counts(&self) -> BTreeMap<String, u64> {
        let stored = self.tables.iter().map(|table| (&*table.name, table.len() as u64));
        let mut counts = BTreeMap::new();
        for (name, count) in stored.chain(self.unstored_counts.iter().copied()).filter(|&(_, count)| count > 0) {
            *counts.entry(name.to_owned()).or_default() += count;
        }
        counts
    }

    pub(super) fn count(&self, name: &str) -> u64 {
        self.counts().get(name).copied().unwrap_or(0)
    }

    /// From the first event to the last, once they are tracked.
    pub(super) fn span(&self) -> Option<Range<Nanos>> {
        let stored = self.order.first().zip(self.order.last()).map(|(&first, &last)| self.time(first)..self.time(last));
        stored.into_iter().chain(self.unstored_span.clone()).reduce(covering)
    }

    /// Returns the id that each of the part's strings now has.
    pub fn append(
        &mut self,
        part: &KernelPart,
        strings: &mut Strings,
        problems: &mut Problems,
    ) -> Table<StringId, StringId> {
        let ids: Table<StringId, StringId> = part.strings.iter().map(|text| strings.intern(text)).collect();
        let append_table = |rows: &EventTable| {
            let kind = self.kind(&rows.name);
            let first = EventRef { kind, row: self.tables[kind].len() as u32 };
            let dropped = self.tables[kind].append(rows, |text| ids[text]);
            problems.warn("dropped_fields", dropped as u64, || {
                format!("{} has more than {MAX_NAMED_FIELDS} different fields, and the rest were left out", rows.name)
            });
            first
        };
        let firsts: Table<KindId, _> = part.events.tables.iter().map(append_table).collect();
        let moved = |event: &EventRef| EventRef { row: firsts[event.kind].row + event.row, ..firsts[event.kind] };
        pages::make_room(&mut self.order, part.events.order.len());
        self.order.extend(part.events.order.iter().map(moved));
        ids
    }

    /// Drops the events that are no longer in `order`.
    pub(super) fn drop_unordered(&mut self) {
        let mut is_kept: Table<KindId, _> = self.tables.iter().map(|table| vec![false; table.len()]).collect();
        self.order.iter().for_each(|event| is_kept[event.kind][event.row as usize] = true);
        let kept_before = |is_kept: &Vec<bool>| -> Vec<u32> {
            is_kept.iter().scan(0, |count, &kept| Some(std::mem::replace(count, *count + u32::from(kept)))).collect()
        };
        let renumber = || {
            let new_rows: Table<KindId, _> = is_kept.iter().map(kept_before).collect();
            self.order.iter_mut().for_each(|event| event.row = new_rows[event.kind][event.row as usize]);
        };
        let tables = self.tables.par_iter_mut().zip(&*is_kept);
        rayon::join(renumber, || tables.for_each(|(table, is_kept)| table.retain(is_kept)));
    }

    /// A copy of some events, none of them earlier than `start`.
    pub(super) fn copy(&self, events: impl Iterator<Item = EventRef>, start: Nanos) -> Self {
        let mut copy = Self::default();
        for table in self.tables.iter() {
            let kind = copy.kind(&table.name);
            table.fields.iter().for_each(|field| _ = copy.tables[kind].field(&field.name));
        }
        for event in events {
            let (table, row) = (&self.tables[event.kind], event.row as usize);
            let new = copy.push(event.kind, EventHeader { time: table.time[row].max(start), ..table.header(row) });
            new.thread.extend(table.thread.get(row));
            new.subject.extend(table.subject.get(row));
            let values = table.fields.iter().map(|field| field.values.get(row)).enumerate();
            values.filter(|(_, value)| *value != Value::Null).for_each(|(field, value)| new.set(field, value));
        }
        copy
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_table_takes_described_fields_and_counts_each_dropped_value_once() {
        for cut in [0, 1] {
            let mut parts = vec![KernelPart::default(); 2];
            let events = &mut parts[0].events;
            let kind = events.kind("probe");
            let table = events.push(kind, EventHeader::new(0, 0, 1));
            (0..MAX_NAMED_FIELDS).for_each(|index| _ = table.set_named(&index.to_string(), Value::Int(0)));
            let events = &mut parts[cut].events;
            let kind = events.kind("probe");
            let table = events.push(kind, EventHeader::new(1, 0, 1));
            (0..2).for_each(|value| _ = table.set_named("late", Value::Int(value)));
            let field = table.field("described");
            table.set(field, Value::Int(7));

            let (mut events, mut problems) = (KernelEvents::default(), Problems::default());
            parts.iter().for_each(|part| _ = events.append(part, &mut Strings::default(), &mut problems));
            assert_eq!(events.table("probe").unwrap().column("described").unwrap().get(1), Value::Int(7));
            assert_eq!(problems.count("dropped_fields"), 1);
        }
    }

    #[test]
    fn parts_merge_into_the_order_of_time_with_ties_as_in_the_file() {
        let times: Vec<Nanos> = (0..200).map(|index| index * 37 % 23 + index / 9).collect();
        let mut parts = vec![KernelPart::default(); 4];
        for (index, &time) in times.iter().enumerate() {
            let KernelPart { events, strings } = &mut parts[index / 50];
            let kind = events.kind(["a", "b", "c"][index % 3]);
            let table = events.push(kind, EventHeader::new(time, 0, 1));
            let field = table.field("index");
            table.set(field, Value::Text(strings.intern(&index.to_string())));
        }
        let (mut events, mut strings) = (KernelEvents::default(), Strings::default());
        parts.iter().for_each(|part| _ = events.append(part, &mut strings, &mut Problems::default()));
        events.sort();
        let index = |event: &EventRef| {
            let text = events.tables[event.kind].fields[0].values.get(event.row as usize).text().unwrap();
            strings[text].parse::<usize>().unwrap()
        };
        let mut expected: Vec<usize> = (0..times.len()).collect();
        expected.sort_by_key(|&index| times[index]);
        assert_eq!(events.order.iter().map(index).collect::<Vec<_>>(), expected);
    }
}
