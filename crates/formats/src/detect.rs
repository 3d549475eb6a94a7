//! Recognizes a format by its content and hands the input to that reader.

use proftrace_model::{Format, LocationId, Profile, Recording};

use crate::text::lacks_line_feeds;
use crate::{
    Error, Input, ReadOptions, Result, chrome_json, decode_text, folded, ftrace, perf, perf_script, perfetto, pprof,
    sample_report, trace_dat,
};

/// How much of a file recognition looks at.
pub const HEAD_BYTES: usize = 256 << 10;
/// How many frames an address may stand for on average, through inlining, in stacks that have many frames in all.
const MAX_MEAN_FRAMES: usize = 64;
const MANY_FRAMES: usize = 1 << 20;

type Reader = fn(&Input, &ReadOptions) -> Result<Recording>;
type Sniffer<Head> = fn(&Head) -> bool;

// In both lists, formats with a signature come before those that are known only by their shape.
const BINARY: [(Sniffer<[u8]>, Reader); 6] = [
    (perf::sniff, perf::read),
    (sample_report::sniff, sample_report::read),
    (trace_dat::sniff, trace_dat::read),
    (ftrace::sniff_compressed, ftrace::read_compressed),
    (pprof::sniff, pprof::read),
    (perfetto::sniff, perfetto::read),
];

const TEXT: [(Sniffer<str>, Reader); 5] = [
    (ftrace::sniff_html, ftrace::read_html),
    (chrome_json::sniff, chrome_json::read),
    (ftrace::sniff_text, ftrace::read_text),
    (perf_script::sniff, perf_script::read),
    (folded::sniff, folded::read),
];

pub fn recognize(bytes: &[u8]) -> Option<Reader> {
    let head = &bytes[..bytes.len().min(HEAD_BYTES)];
    let binary = BINARY.iter().find(|(sniff, _)| sniff(head)).map(|format| format.1);
    binary.or_else(|| {
        let head = decode_text(head);
        let (_, read) = TEXT.iter().find(|(sniff, _)| sniff(&head))?;
        // Only JSON means the same on one line.
        Some(if lacks_line_feeds(&head) && !chrome_json::sniff(&head) { refuse_line_ends } else { *read })
    })
}

/// Whether a compressed file that starts so is read piece by piece, and never inflated as a whole.
pub fn is_streamed(head: &[u8]) -> bool {
    recognize(head).is_some_and(|read| std::ptr::fn_addr_eq(read, ftrace::read_text as Reader))
        && ftrace::is_plain(head)
}

fn refuse_line_ends(_: &Input, _: &ReadOptions) -> Result<Recording> {
    Err(Error::malformed("its lines end in carriage returns alone; convert it with `tr '\\r' '\\n'`"))
}

pub fn read(input: &Input, options: &ReadOptions) -> Result<Recording> {
    if let Some(stream) = input.stream()? {
        return ftrace::read_stream(stream, Format::FtraceText, options);
    }
    match recognize(input) {
        Some(read) => read(input, options).and_then(|recording| check_inlining(&recording.profile).map(|()| recording)),
        None if input.starts_with(b"\x7fELF") => {
            Err(Error::Foreign(": it is a program; profile it with `proftrace record -- PROGRAM`"))
        }
        None if input.starts_with(b"\xff\xfeP\0E\0R\0F\0") => {
            Err(Error::Foreign(": it is perf.data that a PowerShell redirect turned into text; copy the file itself"))
        }
        None => Err(Error::Foreign("")),
    }
}

/// Several formats store an address's inlined frames once, while reports and exports repeat them at every use.
fn check_inlining(profile: &Profile) -> Result<()> {
    let frames_at = |location: LocationId| profile.frames(location).len();
    if profile.locations.ids().all(|location| frames_at(location) <= MAX_MEAN_FRAMES) {
        return Ok(());
    }
    let used = || profile.stacks.ids().flat_map(|stack| &profile.stacks[stack]).copied();
    match used().map(frames_at).sum::<usize>() > MANY_FRAMES.max(MAX_MEAN_FRAMES * used().count()) {
        true => {
            Err(Error::Limit(format!("its stacks have more than {MAX_MEAN_FRAMES} inlined frames for each address")))
        }
        false => Ok(()),
    }
}
