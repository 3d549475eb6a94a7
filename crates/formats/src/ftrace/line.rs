//! The columns before an event's name: `task-tid [(tgid)] [cpu] [flags] time: `.

use proftrace_model::trace::{EventHeader, FLAG_HARD_IRQ, FLAG_SOFT_IRQ, NO_TID};
use proftrace_model::{NANOS_PER_SECOND, Nanos};

use crate::text::leading_number;

/// How far into a line its CPU column can be.
const MAX_TASK_BYTES: usize = 300;
/// The width to which trace-cmd pads a task's name, after the name of its tracefs instance.
const PADDED_TASK_BYTES: usize = 16;

pub struct Line<'a> {
    /// Without the task's name.
    pub header: EventHeader,
    /// Empty if it is unknown.
    pub task: &'a [u8],
    /// Whether the time is a plain count.
    pub in_ticks: bool,
    /// From the event's name on.
    pub event: &'a [u8],
}

/// The columns up to the CPU.
#[derive(Clone, Copy)]
struct Place<'a> {
    task: &'a [u8],
    tid: i32,
    tgid: i32,
    cpu: u32,
}

/// Parses lines, most of which start like the one before.
#[derive(Default)]
pub struct Parser<'a> {
    last_start: Option<(&'a [u8], Place<'a>)>,
}

pub fn parse(line: &[u8]) -> Option<Line<'_>> {
    Parser::default().parse(line)
}

impl<'a> Parser<'a> {
    #[inline(always)]
    pub fn parse(&mut self, line: &'a [u8]) -> Option<Line<'a>> {
        if let Some((start, place)) = self.last_start
            && let Some(parsed) = line.strip_prefix(start).and_then(|rest| after_cpu(place, skip_blanks(rest)))
        {
            return Some(parsed);
        }
        self.parse_anew(line)
    }

    fn parse_anew(&mut self, line: &'a [u8]) -> Option<Line<'a>> {
        // A name can look like the columns that follow it, so the first place at which all of them fit is taken.
        let mut brackets = memchr::memchr_iter(b'[', &line[..line.len().min(MAX_TASK_BYTES)]).enumerate();
        let parsed = brackets.find_map(|(tries, bracket)| {
            let (cpu, length @ 1..=9) = leading_number(&line[bracket + 1..]) else { return None };
            let rest = line[bracket + 1 + length..].strip_prefix(b"] ")?;
            let place = place(&line[..bracket], cpu as u32)?;
            self.last_start = (tries == 0).then_some((&line[..line.len() - rest.len()], place));
            after_cpu(place, skip_blanks(rest))
        });
        parsed.or_else(|| parse_latency_form(line))
    }
}

/// The latency format joins the CPU to the flags: `task-tid 1d..2. 1234us : `.
#[cold]
fn parse_latency_form(line: &[u8]) -> Option<Line<'_>> {
    memchr::memchr_iter(b' ', &line[..line.len().min(MAX_TASK_BYTES)]).find_map(|blank| {
        let (cpu, length @ 1..=4) = leading_number(&line[blank + 1..]) else { return None };
        let rest = &line[blank + 1 + length..];
        let has_flags = matches!(rest, [b'.' | b'd' | b'D' | b'b' | b'X', b'.' | b'A'..=b'z', ..]);
        has_flags.then(|| after_cpu(place(&line[..blank], cpu as u32)?, rest))?
    })
}

#[inline(always)]
fn after_cpu<'a>(Place { task, tid, tgid, cpu }: Place<'a>, mut rest: &'a [u8]) -> Option<Line<'a>> {
    let mut flags = 0;
    if !rest.first()?.is_ascii_digit() {
        let letters;
        (letters, rest) = rest.split_at(rest.iter().position(|&byte| byte == b' ')?);
        flags = match letters.get(2) {
            Some(b'h' | b'z' | b'Z') => FLAG_HARD_IRQ,
            Some(b's') => FLAG_SOFT_IRQ,
            Some(b'H') => FLAG_HARD_IRQ | FLAG_SOFT_IRQ,
            _ => 0,
        };
    }
    let (time, in_ticks, event) = time(skip_blanks(rest))?;
    Some(Line { header: EventHeader { tgid, flags, ..EventHeader::new(time, cpu, tid) }, task, in_ticks, event })
}

#[inline(always)]
pub fn skip_blanks(mut text: &[u8]) -> &[u8] {
    while let [b' ', rest @ ..] = text {
        text = rest;
    }
    text
}

#[inline(always)]
fn time(text: &[u8]) -> Option<(Nanos, bool, &[u8])> {
    const SCALES: [Nanos; 10] = [0, 100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1000, 100, 10, 1];
    let (whole, length @ 1..) = leading_number(text) else { return None };
    let whole = Nanos::try_from(whole).ok()?;
    let (time, in_ticks, rest) = match &text[length..] {
        [b'.', rest @ ..] => {
            let (fraction, digits @ 1..=9) = leading_number(rest) else { return None };
            let time = whole.checked_mul(NANOS_PER_SECOND)?.checked_add(fraction as Nanos * SCALES[digits])?;
            (time, false, &rest[digits..])
        }
        [b'u', b's', _delay_mark, rest @ ..] => (whole.checked_mul(1000)?, false, rest),
        rest => (whole, true, rest),
    };
    Some((time, in_ticks, skip_blanks(rest.strip_prefix(b":")?)))
}

/// Splits off the digits that a text ends in.
#[inline(always)]
fn final_number(text: &[u8]) -> Option<(&[u8], i32)> {
    let start = text.iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |last| last + 1);
    let (number, 1..=10) = leading_number(&text[start..]) else { return None };
    Some((&text[..start], number.try_into().ok()?))
}

#[inline(always)]
fn place(text: &[u8], cpu: u32) -> Option<Place<'_>> {
    let (mut text, mut tgid) = (text.trim_ascii_end(), NO_TID);
    if let Some(inside) = text.strip_suffix(b")") {
        tgid = final_number(inside).map_or(NO_TID, |(_, tgid)| tgid);
        text = inside[..inside.iter().rposition(|&byte| byte == b'(')?].trim_ascii_end();
    }
    let (text, tid) = final_number(text)?;
    let mut name = text.strip_suffix(b"-")?;
    if let Some(padded) = name.len().checked_sub(PADDED_TASK_BYTES)
        && name[..padded].ends_with(b": ")
    {
        name = &name[padded..];
    }
    let task = match skip_blanks(name) {
        b"<idle>" | b"<...>" => b"".as_slice(),
        [b'<', number @ .., b'>'] if number.iter().all(u8::is_ascii_digit) => b"",
        name => name,
    };
    Some(Place { task, tid, tgid, cpu })
}
