//! Parses the array of events, in parallel parts.
//!
//! Only the text before an event proves where it starts. So each part starts at a guess, and is used if the part
//! before it ends exactly there; otherwise that stretch is parsed again.

use std::fmt::NumBuffer;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use proftrace_model::trace::{Arg, ArgSetId, Args, Value};
use proftrace_model::{Nanos, StringId, Strings, map_in_order};
use rustc_hash::FxHashMap;

use super::cpu_profile::WHOLE_PROFILE_EVENT;
use super::json::{Json, Raw, unescape};

const PART_BYTES: usize = 256 << 10;
const USUAL_COUNT_IN_PART: usize = PART_BYTES / 80;
/// How much text a guess may read to see whether an object is an event.
const GUESS_BYTES: usize = 4 << 10;
/// An argument with a longer path keeps its value as JSON text. This bounds the depth too.
const MAX_KEY_BYTES: usize = 256;

#[derive(Default)]
pub struct Event<'a> {
    pub phase: u8,
    pub time: Option<Nanos>,
    pub duration: Option<Nanos>,
    pub pid: Raw<'a>,
    pub tid: Raw<'a>,
    pub id: Raw<'a>,
    /// Whether the end of a flow belongs to the slice around it, and not to the next one.
    pub binds_to_enclosing: bool,
    /// These three index the tables of the event's [`Part`].
    pub name: StringId,
    pub category: StringId,
    pub args: ArgSetId,
    pub raw_args: Raw<'a>,
    /// The whole event, if it has members other than the above that matter.
    pub whole: Raw<'a>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stop {
    #[default]
    Limit,
    EndOfArray,
    BadText,
}

#[derive(Default)]
pub struct Part<'a> {
    pub events: Vec<Event<'a>>,
    pub strings: Strings,
    pub args: Args,
    pub arg_sets: usize,
    args_by_text: FxHashMap<Raw<'a>, ArgSetId>,
    without_details: bool,
    start: usize,
    end: usize,
    stop: Stop,
}

/// How reading an array went.
#[derive(Default)]
pub struct Outcome {
    /// After the closing bracket, or `None` if there is none.
    pub end: Option<usize>,
    /// Where each stretch of text starts that is no event.
    pub damage: Vec<usize>,
}

/// Reads events from `position` on and hands them to `take`, in order.
pub fn read_array<'a>(
    text: &'a str,
    mut position: usize,
    without_details: bool,
    mut take: impl FnMut(Part<'a>) + Send,
) -> Outcome {
    let mut outcome = Outcome::default();
    // An unclosed bracket makes a read run to the end of the text, which must not happen once for every event.
    let mut spare_bytes = text.len().saturating_mul(8);
    let (first, has_ended) = (position, AtomicBool::new(false));
    let starts = (first..text.len()).step_by(PART_BYTES).take_while(|_| !has_ended.load(Relaxed));
    let guess = |from: usize| {
        let near = &text[..text.floor_char_boundary(from + 2 * PART_BYTES)];
        let start = if from == first { Some(from) } else { next_event(near, from) };
        (from, start.map(|start| Part::parse(near, start..from + PART_BYTES, without_details).0))
    };
    map_in_order(starts, guess, |(from, mut guessed)| {
        while position < text.len().min(from + PART_BYTES) {
            let (part, reached) = match guessed.take_if(|part| part.start == position) {
                // The guess saw only some of the text, so what it could not read gets a second try.
                Some(part) if part.stop == Stop::BadText => (Part { stop: Stop::Limit, ..part }, 0),
                Some(part) => (part, 0),
                None => Part::parse(text, position..from + PART_BYTES, without_details),
            };
            position = match part.stop {
                Stop::Limit => part.end,
                Stop::EndOfArray => {
                    outcome.end = Some(part.end);
                    text.len()
                }
                Stop::BadText => {
                    outcome.damage.push(part.end);
                    spare_bytes = spare_bytes.saturating_sub(reached - part.end);
                    resume(text, part.end, reached).filter(|_| spare_bytes > 0).unwrap_or(text.len())
                }
            };
            take(part);
        }
        has_ended.store(position >= text.len(), Relaxed);
    });
    outcome
}

/// Where to go on after the text at `bad` could not be read, having looked as far as `reached`.
fn resume(text: &str, bad: usize, reached: usize) -> Option<usize> {
    let mut events = std::iter::successors(next_event(text, bad + 1), |&event| next_event(text, event + 1));
    let indentation = |at: usize| {
        let before = text[..at].trim_end_matches([' ', '\t', ',', '[']);
        before.ends_with('\n').then(|| text[before.len()..at].trim_end_matches([',', '[']).len())
    };
    // The arguments of a broken event can look like events. Only their layout tells them from the events after it.
    match indentation(bad) {
        Some(own) if text[bad..].starts_with('{') => events.find(|&event| indentation(event).is_some_and(|n| n <= own)),
        _ => events.find(|&event| event >= reached),
    }
}

/// The first place from `from` on that looks like the start of an event.
fn next_event(text: &str, from: usize) -> Option<usize> {
    let mut braces = memchr::memchr_iter(b'{', text.as_bytes().get(from..)?).map(|offset| from + offset);
    braces.find(|&brace| {
        let is_member = text[..brace].trim_ascii_end().ends_with(':');
        !is_member && has_phase(Raw(&text[brace..text.floor_char_boundary(brace + GUESS_BYTES)]))
    })
}

pub fn has_phase(object: Raw<'_>) -> bool {
    object.entries().any(|(key, value)| key == "ph" && value.is_string() && value.bare().len() == 1)
}

impl<'a> Part<'a> {
    /// Parses the events that start in that range. It also tells how far it looked.
    fn parse(text: &'a str, Range { start, end: limit }: Range<usize>, without_details: bool) -> (Self, usize) {
        let (mut part, mut json) = (Self { start, without_details, ..Self::default() }, Json::at(text, start));
        part.events.reserve(USUAL_COUNT_IN_PART);
        loop {
            let next = json.peek();
            part.end = json.position;
            match next {
                Some(b']') => (part.stop, part.end) = (Stop::EndOfArray, part.end + 1),
                Some(_) if json.position < limit => match part.parse_event(text, &mut json) {
                    Some(()) => continue,
                    None => part.stop = Stop::BadText,
                },
                _ => {}
            }
            return (part, json.position);
        }
    }

    #[inline]
    fn parse_event(&mut self, text: &'a str, json: &mut Json<'a>) -> Option<()> {
        let (start, mut event, mut has_more, mut is_empty) = (json.position, Event::default(), false, true);
        json.object(|key, json| {
            let value = json.value()?;
            match key {
                "ph" => event.phase = value.bare().bytes().next().unwrap_or(0),
                "ts" => event.time = value.nanos(),
                "dur" => event.duration = value.nanos(),
                "pid" => event.pid = value,
                "tid" => event.tid = value,
                "name" => event.name = self.strings.intern(&value.text()),
                "cat" => event.category = self.strings.intern(&value.text()),
                "args" => event.raw_args = value,
                "s" => has_more |= value.bare() != "t",
                "id" => event.id = value,
                "bp" => event.binds_to_enclosing = value.bare() == "e",
                "id2" | "scope" | "bind_id" | "sf" | "stack" => has_more = true,
                _ => {}
            }
            is_empty = false;
            Some(())
        })?;
        if has_more {
            event.whole = Raw(&text[start..json.position]);
        }
        // The arguments of a counter are its readings.
        let needs_args = event.phase == b'C' || !self.without_details && b"BEXIiRbenSTpF".contains(&event.phase);
        if needs_args && event.raw_args.0.len() > "{}".len() && &self.strings[event.name] != WHOLE_PROFILE_EVENT {
            event.args = self.arg_set(event.raw_args);
        }
        // Writers that put a comma after every event close the array with `{}`.
        if !is_empty {
            self.events.push(event);
        }
        Some(())
    }

    fn arg_set(&mut self, raw: Raw<'a>) -> ArgSetId {
        *self.args_by_text.entry(raw).or_insert_with(|| {
            let mut flat = Flattener { strings: &mut self.strings, path: String::new(), args: Vec::new() };
            if raw.0.starts_with(['{', '[']) {
                flat.add(&mut Json::at(raw.0, 0));
            } else if !raw.is_absent() {
                flat.path.push_str("args");
                flat.add_leaf(raw);
            }
            let set = self.args.add(flat.args);
            self.arg_sets = self.arg_sets.max(set.0 as usize);
            set
        })
    }
}

/// Turns nested values into arguments with keys such as `data.frames[0].url`.
struct Flattener<'a> {
    strings: &'a mut Strings,
    path: String,
    args: Vec<Arg>,
}

impl Flattener<'_> {
    fn add(&mut self, json: &mut Json<'_>) -> Option<()> {
        let (length, mut index) = (self.path.len(), 0u32);
        match json.peek().filter(|_| length < MAX_KEY_BYTES) {
            Some(b'{') => json.object(|key, json| {
                self.path.truncate(length);
                self.path.extend([if length == 0 { "" } else { "." }, &unescape(key)]);
                self.add(json)
            }),
            Some(b'[') => json.array(|json| {
                self.path.truncate(length);
                self.path.extend(["[", index.format_into(&mut NumBuffer::new()), "]"]);
                index = index.wrapping_add(1);
                self.add(json)
            }),
            _ => json.value().map(|raw| self.add_leaf(raw)),
        }
    }

    fn add_leaf(&mut self, raw: Raw<'_>) {
        let value = match raw.0 {
            "null" => Some(Value::Null),
            "true" | "false" => Some(Value::Bool(raw.0 == "true")),
            _ if raw.is_string() => None,
            number => Value::parse_number(number),
        };
        let value = value.unwrap_or_else(|| Value::Text(self.strings.intern(&raw.text())));
        self.args.push(Arg { key: self.strings.intern(&self.path), value });
    }
}
