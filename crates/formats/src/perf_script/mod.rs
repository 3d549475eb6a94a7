//! The text that `perf script` prints, and that simpleperf's `report_sample.py` imitates.
//!
//! Parts of the text are scanned in parallel, each into stacks of distinct frame lines. They are then merged in order,
//! and each distinct line is parsed once.

mod frame;
mod header;
mod merge;
mod modules;
mod scan;
mod text;

use proftrace_model::Recording;
use rayon::prelude::*;

use crate::{Input, ReadOptions, Result, decode_text};

pub use modules::module_kind;
pub use text::{Unreadable, decimal, whole_lines};

pub fn sniff(head: &str) -> bool {
    let part = scan::Part::scan(whole_lines(head));
    // Many logs have a name, a number and a time on each line, so it takes a frame or an event of perf's to convince.
    let convincing = part.entries.iter().filter(|entry| {
        let event = entry.header.as_ref().map_or("", |header| header.event);
        let is_timed = entry.header.as_ref().is_some_and(|header| header.time.is_some());
        let has_period = entry.header.as_ref().is_some_and(|header| header.period.is_some());
        !part.stacks.stacks[entry.stack].is_empty() && (entry.header.is_some() || part.has_padded_frames)
            || is_timed && (event.contains(':') || has_period && !event.is_empty() || event.starts_with(header::RECORD))
    });
    let convincing = convincing.count() as u64;
    convincing > 0 && part.unreadable.count <= text::MAX_CHATTER_LINES + 4 * convincing
}

pub fn read(input: &Input, _options: &ReadOptions) -> Result<Recording> {
    let text = decode_text(input);
    let parts: Vec<_> = scan::split(&text).into_par_iter().map(scan::Part::scan).collect();
    Ok(merge::merge(parts))
}
