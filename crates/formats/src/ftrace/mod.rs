//! Kernel traces as text: the kernel's `trace` file, `trace-cmd report`, atrace, hitrace and systrace HTML.

mod atrace;
mod body;
mod dialects;
mod function_graph;
mod html;
mod line;
mod numbers;
mod pieces;
mod scheduler;
mod text;

use proftrace_model::{Format, Problems, Recording};

pub use atrace::{read_compressed, sniff_compressed};
pub use html::{read_html, sniff_html};

use crate::detect::HEAD_BYTES;
use crate::inflate::Stream;
use crate::{Error, Input, ReadOptions, Result, decode_text};

/// How many lines of other output may come before the first event.
const SNIFFED_LINES: usize = 2000;

pub fn sniff_text(head: &str) -> bool {
    // `perf script` gives an exiting task the number -1, after a blank or a slash.
    let is_event = |line: line::Line<'_>| line.header.tid != 1 || !matches!(line.task, [] | [.., b' ' | b'/']);
    let is_trace = |line: &str| line.starts_with("# tracer: ") || line::parse(line.as_bytes()).is_some_and(is_event);
    head.lines().take(SNIFFED_LINES).any(is_trace) || function_graph::sniff(head)
}

fn is_function_graph(text: &[u8]) -> bool {
    function_graph::sniff(&decode_text(&text[..text.len().min(HEAD_BYTES)]))
}

/// Whether a text can be read in pieces as it is. Decoding would take one more pass over the whole file, which only a
/// byte-order mark calls for.
pub fn is_plain(text: &[u8]) -> bool {
    encoding_rs::Encoding::for_bom(text).is_none() && !is_function_graph(text)
}

pub fn read_text(input: &Input, options: &ReadOptions) -> Result<Recording> {
    let mut recording = options.new_trace(Format::FtraceText);
    if is_plain(input) {
        text::add(pieces::of_text(input), options, &mut recording, |piece| input.release(piece));
    } else if is_function_graph(input) {
        return function_graph::read(&decode_text(input), recording);
    } else {
        add_text(decode_text(input).as_bytes(), options, &mut recording);
    }
    finish(recording)
}

pub fn read_stream(mut stream: Stream<'_>, format: Format, options: &ReadOptions) -> Result<Recording> {
    let mut recording = options.new_trace(format);
    text::add(pieces::of_stream(&mut stream), options, &mut recording, |_| {});
    stream.finish(&mut recording.problems)?;
    finish(recording)
}

/// Adds the kernel events of a text to a recording whose trace is not finished yet.
pub(crate) fn add_text(text: &[u8], options: &ReadOptions, recording: &mut Recording) {
    text::add(pieces::of_text(text), options, recording, |_| {});
}

fn finish(mut recording: Recording) -> Result<Recording> {
    recording.finish_trace();
    if !recording.trace.is_empty() || !recording.profile.events.is_empty() {
        return Ok(recording);
    }
    Err(Error::malformed(match recording.problems.iter().find(|problem| problem.kind == text::UNREADABLE_LINES) {
        Some(problem) => format!("none of its lines is a kernel event: {}", problem.message),
        None => {
            "the trace holds no events; check that tracing was on, and that its lines end in LF or CR LF".to_owned()
        }
    }))
}

pub(crate) fn warn_of_ticks(problems: &mut Problems, count: u64) {
    problems.warn("times_in_ticks", count, || {
        "the trace clock counts ticks, which are shown as nanoseconds; record with the clock local or boot".to_owned()
    });
}
