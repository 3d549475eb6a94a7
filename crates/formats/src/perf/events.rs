//! The events of a file, and which of them a record belongs to.

use rustc_hash::FxHashMap;

use super::abi::{flag, sample};
use super::attr::Attr;
use super::records::Record;
use crate::bytes::Cursor;

#[derive(Clone, Debug, Default)]
pub struct EventDescription {
    pub attr: Attr,
    /// Empty until a feature or a record gives it.
    pub name: String,
    /// The kernel's id for each opened instance, which records quote.
    pub ids: Vec<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct Events {
    pub list: Vec<EventDescription>,
    by_id: FxHashMap<u64, usize>,
}

/// Who and when, from the fields that `sample_id_all` appends to a record.
#[derive(Clone, Copy, Debug, Default)]
pub struct Trailer {
    pub pid_and_tid: Option<(i32, i32)>,
    pub time: Option<u64>,
    pub cpu: Option<u32>,
    pub size: usize,
}

impl Events {
    pub fn push(&mut self, event: EventDescription) {
        self.by_id.extend(event.ids.iter().map(|&id| (id, self.list.len())));
        self.list.push(event);
    }

    pub(super) fn add_id(&mut self, event: usize, id: u64) {
        if let Some(description) = self.list.get_mut(event) {
            description.ids.push(id);
            self.by_id.insert(id, event);
        }
    }

    #[inline]
    pub(super) fn with_id(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    /// The event of a sample. As perf requires, all events keep their id at the position that the first one does.
    #[inline]
    pub fn of_sample(&self, record: &Record<'_>) -> Option<usize> {
        let [first, _, ..] = &*self.list else { return (!self.list.is_empty()).then_some(0) };
        let words_before = match first.attr.sample_type {
            fields if fields & sample::IDENTIFIER != 0 => 0,
            fields if fields & sample::ID != 0 => {
                (fields & (sample::IP | sample::TID | sample::TIME | sample::ADDR)).count_ones()
            }
            _ => return None,
        };
        self.with_id(Cursor::new(record.body().get(words_before as usize * 8..)?, record.endian).u64()?)
    }

    pub fn trailer(&self, record: &Record<'_>) -> Option<Trailer> {
        let Some(first) = self.list.first().filter(|first| first.attr.has(flag::SAMPLE_ID_ALL)) else {
            return Some(Trailer::default());
        };
        let body = record.body();
        let last_words = |count: usize| Some(Cursor::new(&body[body.len().checked_sub(count * 8)?..], record.endian));
        // Records that the tool made up have id 0, and the layout of the first event.
        let own = if first.attr.samples(sample::IDENTIFIER) { self.with_id(last_words(1)?.u64()?) } else { None };
        let attr = &self.list[own.unwrap_or(0)].attr;
        let words = (attr.sample_type & sample::TRAILER).count_ones() as usize;
        let mut fields = last_words(words)?;
        let mut trailer = Trailer { size: words * 8, ..Trailer::default() };
        if attr.samples(sample::TID) {
            trailer.pid_and_tid = Some((fields.i32()?, fields.i32()?));
        }
        if attr.samples(sample::TIME) {
            trailer.time = Some(fields.u64()?);
        }
        fields.take((attr.sample_type & (sample::ID | sample::STREAM_ID)).count_ones() * 8)?;
        if attr.samples(sample::CPU) {
            trailer.cpu = Some(fields.u32()?);
        }
        Some(trailer)
    }
}
