//! Finds each CPU's pages in a version 7 file that is cut before the option that lists them.
//!
//! trace-cmd writes the CPUs that have events in the order of their numbers, each from a page boundary.

use super::compression::take_block;
use super::layout::{CpuData, Layout, Unlisted};
use super::pages::{self, Entry};
use crate::bytes::Cursor;
use crate::tracepoint::TracingData;

/// The most that Linux supports.
const MAX_CPUS: u32 = 8192;

pub fn cpus<'a>(unlisted: Unlisted<'a>, layout: &Layout<'a>, data: &TracingData<'_>) -> Vec<CpuData<'a>> {
    let Unlisted { bytes, compressed, is_cut } = unlisted;
    let page_size = layout.page_size;
    let mut runs = if compressed { split_blocks(bytes, page_size, data) } else { split_pages(bytes, page_size, data) };
    let last_found = runs.len().saturating_sub(1);
    let numbers = (0..MAX_CPUS).filter(|cpu| layout.has_events.get(cpu) != Some(&false));
    if is_cut {
        let expected = numbers.clone().take_while(|&cpu| cpu < layout.cpu_count).count();
        runs.resize(runs.len().max(expected), &[]);
    }
    let cpu_data =
        |(index, (bytes, cpu))| CpuData { cpu, bytes, is_cut: is_cut && index >= last_found, page_size, compressed };
    runs.into_iter().zip(numbers).enumerate().map(cpu_data).collect()
}

/// A CPU's blocks follow their count.
fn split_blocks<'a>(mut rest: &'a [u8], page_size: usize, data: &TracingData<'_>) -> Vec<&'a [u8]> {
    let mut runs = Vec::new();
    while !rest.is_empty() {
        let mut cursor = Cursor::new(rest, data.endian);
        let whole = cursor.u32().and_then(|count| (0..count).try_for_each(|_| take_block(&mut cursor).map(drop)));
        let length = whole.map_or(rest.len(), |()| rest.len() - cursor.rest().len());
        runs.push(&rest[..length]);
        rest = rest.get(length.next_multiple_of(page_size)..).unwrap_or_default();
    }
    runs
}

/// Nothing marks the next CPU's first page, except that its events are earlier than those before it.
fn split_pages<'a>(bytes: &'a [u8], page_size: usize, data: &TracingData<'_>) -> Vec<&'a [u8]> {
    let (mut runs, mut start, mut latest) = (Vec::new(), 0, 0);
    for (page, offset) in bytes.chunks(page_size).zip((0..).step_by(page_size)) {
        let (mut first, before) = (None, latest);
        pages::walk(page, data, |entry| {
            if let Entry::Event(stamp, _) = entry {
                first.get_or_insert(stamp);
                latest = stamp;
            }
        });
        if first.is_some_and(|first| first < before) {
            runs.push(&bytes[std::mem::replace(&mut start, offset)..offset]);
        }
    }
    runs.push(&bytes[start..]);
    runs
}
