//! The text that `perf script` prints, and that simpleperf's `report_sample.py` imitates.
//!
//! Parts of the text are scanned in parallel, each into stacks of distinct frame lines. They are then merged in order,
//! and each distinct line is parsed once.

mod frame;
mod header;
mod merge;
mod scan;

use std::sync::OnceLock;

use proftrace_model::{Recording, map_in_order};

use crate::text::{MAX_CHATTER_LINES, whole_lines};
use crate::{Input, ReadOptions, Result, decode_text};
use header::{Header, RECORD};

pub fn sniff(head: &str) -> bool {
    let part = scan::Part::scan(whole_lines(head));
    let is_convincing = |entry: &&scan::Entry<'_>| {
        let has_frames = !part.stacks.stacks[entry.stack].is_empty();
        let Some(Header { tid, time, period, event, rest, .. }) = entry.header else { return part.has_padded_frames };
        let is_sample =
            time.is_some() || tid.is_some() && (!event.is_empty() || !rest.is_empty() && part.unreadable.count == 0);
        // Many logs have a name, a number and a time on each line, so without frames it takes an event of perf's.
        let is_event = event.contains(':') || period.is_some() && !event.is_empty() || event.starts_with(RECORD);
        has_frames && (is_sample || part.has_padded_frames) || time.is_some() && is_event
    };
    let convincing = part.entries.iter().filter(is_convincing).count() as u64;
    convincing > 0 && part.unreadable.count <= MAX_CHATTER_LINES as u64 + 4 * convincing
}

pub fn read(input: &Input, _options: &ReadOptions) -> Result<Recording> {
    // Only a byte-order mark calls for a pass over the whole file. Otherwise each part is decoded as it is scanned.
    let whole = encoding_rs::Encoding::for_bom(input).map(|_| decode_text(input));
    let bytes = whole.as_ref().map_or(&**input, |text| text.as_bytes());
    let parts: Vec<_> = scan::split(bytes).into_iter().map(|part| (part, OnceLock::new())).collect();
    let mut merger = merge::Merger::new();
    map_in_order(
        &parts,
        |(part, text)| scan::Part::scan(text.get_or_init(|| decode_text(part))),
        |part| merger.add_part(part),
    );
    Ok(merger.recording)
}
