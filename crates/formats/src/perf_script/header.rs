//! A sample's first line: `comm pid/tid [cpu] misc time: period event: rest`, in which every part is optional.
//!
//! A thread's name can hold anything, so the line is read outwards from the time, or else from the event.

use proftrace_model::{Nanos, Pid};

use crate::text::decimal;

/// How the lines of `--show-task-events` and its like begin, in the place of an event.
pub const RECORD: &str = "PERF_RECORD_";
/// perf pads a period to ten digits, which tells it from a thread's number.
const PERIOD_WIDTH: usize = 11;
/// perf prints microseconds or nanoseconds.
const MIN_TIME_PLACES: usize = 6;
/// The letters of the `misc` column.
const MISC_FLAGS: &str = "KUHGgMESp";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Header<'a> {
    pub name: &'a str,
    pub pid: Option<Pid>,
    pub tid: Option<Pid>,
    pub cpu: Option<u32>,
    pub time: Option<Nanos>,
    pub period: Option<i64>,
    /// For a record that is no sample, its whole text.
    pub event: &'a str,
    /// A tracepoint's fields, or the one frame of a sample without a call chain.
    pub rest: &'a str,
}

impl<'a> Header<'a> {
    /// Reads a line that has a time.
    pub fn timed(line: &'a str) -> Option<Self> {
        colons(line).find_map(|colon| {
            let (before, word) = last_word(&line[..colon]);
            let (_, fraction) = word.split_once('.')?;
            let time = decimal(word, 9).filter(|_| fraction.len() >= MIN_TIME_PLACES)?;
            let mut header = Self { time: Some(time), ..Self::task(before) };
            header.read_event(&line[colon + 1..]);
            Some(header)
        })
    }

    /// Reads a line that has no time, but a number and then an event.
    pub fn untimed(line: &'a str) -> Option<Self> {
        colons(line).find_map(|colon| {
            let (before, event) = last_word(&line[..colon]);
            let header = Self { event, rest: &line[colon + 1..], ..Self::task_and_period(before) };
            (!event.is_empty() && (header.tid.is_some() || header.period.is_some())).then_some(header)
        })
    }

    /// Reads a line that is known to be a header because frames follow it.
    pub fn bare(line: &'a str) -> Self {
        let (before, event) = line.trim_ascii_end().strip_suffix(':').map_or((line, ""), last_word);
        Self { event, ..Self::task_and_period(before) }
    }

    fn task_and_period(text: &'a str) -> Self {
        let (before, word) = last_word(text);
        let is_padded = text.trim_ascii_end().len() - before.trim_ascii_end().len() >= PERIOD_WIDTH;
        let (task, alone) = (Self::task(before), Self::task(text));
        let follows_task = alone.pid.is_none() && task.tid.is_some() && task.pid.is_some();
        match word.parse() {
            Ok(period) if is_padded || follows_task || task.cpu.is_some() && task.tid.is_some() => {
                Self { period: Some(period), ..task }
            }
            _ => alone,
        }
    }

    /// Reads `comm pid/tid [cpu] misc` from its end.
    fn task(mut text: &'a str) -> Self {
        let mut header = Self::default();
        let (before, word) = last_word(text);
        let follows_number = || last_word(before).1.ends_with(|c: char| c.is_ascii_digit() || c == ']');
        if word.chars().all(|flag| MISC_FLAGS.contains(flag)) && follows_number() {
            text = before;
        }
        let (before, word) = last_word(text);
        if let Some(Ok(cpu)) = word.strip_circumfix('[', ']').map(str::parse::<i32>) {
            (header.cpu, text) = (cpu.try_into().ok(), before);
        }
        let (before, word) = last_word(text);
        let (pid, tid) = word.split_once('/').map_or((None, word), |(pid, tid)| (Some(pid), tid));
        if let (Ok(pid), Ok(tid)) = (pid.map(str::parse).transpose(), tid.parse()) {
            (header.pid, header.tid, text) = (pid, Some(tid), before);
        }
        header.name = text.trim_ascii();
        header
    }

    /// Reads `period event: rest`.
    fn read_event(&mut self, text: &'a str) {
        self.rest = text;
        let (word, after) = first_word(text);
        if word.starts_with(RECORD) {
            (self.event, self.rest) = (text.trim_ascii(), "");
            return;
        }
        // An address is padded more widely than a period.
        let is_address = text.len() - after.len() > super::frame::ADDRESS_WIDTH && !first_word(after).0.ends_with(':');
        if let Some(period) = word.parse().ok().filter(|_| !is_address) {
            (self.period, self.rest) = (Some(period), after);
        }
        let (word, after) = first_word(self.rest);
        if let Some(event) = word.strip_suffix(':') {
            (self.event, self.rest) = (event, after);
        }
    }
}

/// The places of the colons that end a word.
fn colons(line: &str) -> impl Iterator<Item = usize> {
    let bytes = line.as_bytes();
    memchr::memchr_iter(b':', bytes).filter(|&colon| bytes.get(colon + 1).is_none_or(u8::is_ascii_whitespace))
}

/// Splits into the first word and what follows it.
pub fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_ascii_start();
    text.split_at(text.bytes().position(|byte| byte.is_ascii_whitespace()).unwrap_or(text.len()))
}

/// Splits into what precedes the last word, and that word.
fn last_word(text: &str) -> (&str, &str) {
    let text = text.trim_ascii_end();
    text.split_at(text.bytes().rposition(|byte| byte.is_ascii_whitespace()).map_or(0, |space| space + 1))
}
