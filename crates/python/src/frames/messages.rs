//! Free text in a trace: writes to the trace marker, and the kernel's `trace_printk`.

use std::fmt::Write;

use proftrace_formats::{Input, ReadOptions};
use proftrace_model::trace::EventTable;
use proftrace_model::{Recording, Strings};

use super::column::Datum;

/// The kernel events that hold a message.
pub const KINDS: [&str; 3] = ["print", "bprint", "bputs"];
pub const MARKER_WORD: &str = "tracing_mark_write";
pub const MARKER_FIELDS: [&str; 5] = ["event", "pid", "func", "data", "string"];

pub fn text<'a>(table: &EventTable, field: &str, row: usize, strings: &'a Strings) -> &'a str {
    table.column(field).and_then(|values| values.get(row).text()).map_or("", |text| &strings[text])
}

/// Splits `word: rest`.
fn split_word(text: &str) -> Option<(&str, &str)> {
    let (word, rest) = text.split_at(text.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')?);
    let rest = rest.strip_prefix(':').filter(|rest| !word.is_empty() && (rest.is_empty() || rest.starts_with(' ')))?;
    Some((word, rest.trim_start()))
}

/// The words that can name a message's table: those that it starts with, and then the function that wrote it.
pub fn words<'a>(table: &EventTable, row: usize, strings: &'a Strings) -> impl Iterator<Item = &'a str> {
    let leading = std::iter::successors(split_word(text(table, "buf", row, strings)), |(_, rest)| split_word(rest));
    leading.map(|(word, _)| word).chain([text(table, "ip", row, strings)])
}

/// Reads messages as if each were a kernel event of that name, which leaves their fields to the one reader of such text.
pub fn parse_fields<'a>(word: &str, messages: impl Iterator<Item = &'a str>) -> proftrace_formats::Result<Recording> {
    let mut trace = String::new();
    for mut body in messages {
        while let Some((_, rest)) = split_word(body) {
            body = rest;
        }
        _ = writeln!(trace, "task-1 [000] 1.0: {word}: {}", body.trim_end().replace(['\n', '\0'], " "));
    }
    if trace.is_empty() {
        return Ok(Recording::default());
    }
    proftrace_formats::read(
        &Input::from_bytes(format!("# tracer: nop\n{trace}").into_bytes())?,
        &ReadOptions::default(),
    )
}

/// One of the [`MARKER_FIELDS`] of `event|pid|func|data`. Any other text is the field `string`.
pub fn marker_field<'a>(text: &'a str, field: &str, split: bool) -> Datum<'a> {
    let text = text.trim_end_matches(['\n', '\0']);
    let mut parts = text.splitn(3, '|');
    let event = parts.next().filter(|event| split && matches!(event.as_bytes(), [b'A'..=b'Z']));
    let pid = parts.next().filter(|pid| !pid.is_empty()).map(|pid| pid.trim().parse());
    let (Some(event), Ok(pid)) = (event, pid.transpose()) else {
        return if field == "string" { Datum::Text(text) } else { Datum::Null };
    };
    // The name of a slice or an instant runs to the end, bars included.
    let rest = parts.next().filter(|rest| !rest.is_empty());
    let mut rest = rest.into_iter().flat_map(|rest| rest.splitn(if matches!(event, "B" | "I") { 1 } else { 2 }, '|'));
    match field {
        "event" => Datum::Text(event),
        "pid" => pid.map_or(Datum::Null, Datum::Int),
        "func" => rest.next().map_or(Datum::Null, Datum::Text),
        "data" => rest.nth(1).map_or(Datum::Null, Datum::Text),
        _ => Datum::Null,
    }
}
