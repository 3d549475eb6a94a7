//! Chrome's JSON trace event format, which many other programs write too, and V8's `.cpuprofile`.

mod call_tree;
mod cpu_profile;
mod events;
mod json;
mod operations;
mod samples;
mod tasks;
mod timeline;

use proftrace_model::{Format, Recording, ThreadId};

use crate::text::MAX_CHATTER_LINES;
use crate::{Error, Input, ReadOptions, Result, decode_text, ftrace};
use events::has_phase;
use json::{Json, Raw};
use timeline::Timeline;

/// The first elements of an array, among which there must be an event.
const SNIFFED_ELEMENTS: usize = 8;
/// The members of `metadata` and `otherData` that are kept, and the names that they get.
const FACTS: [(&str, &str); 8] = [
    ("source", "recorder"),
    ("version", "version"),
    ("product-version", "version"),
    ("command_line", "command"),
    ("startTime", "recorded"),
    ("trace-capture-datetime", "recorded"),
    ("os-name", "system"),
    ("cpu-brand", "processor"),
];

pub fn sniff(head: &str) -> bool {
    find_root(head).is_some()
}

pub fn read(input: &Input, options: &ReadOptions) -> Result<Recording> {
    let mut recording = options.new_trace(Format::ChromeJson);
    add_events(&decode_text(input), options, &mut recording)?;
    recording.finish_trace();
    Ok(recording)
}

/// Adds what the text holds to a recording, and leaves its trace to be finished.
pub(crate) fn add_events(text: &str, options: &ReadOptions, recording: &mut Recording) -> Result<()> {
    let head = &text[..text.floor_char_boundary(2 * crate::detect::HEAD_BYTES)];
    let mut json = Json::at(text, find_root(head).unwrap_or(0));
    if !matches!(json.peek(), Some(b'[' | b'{')) {
        return Err(Error::malformed("the JSON trace is neither an array nor an object"));
    }
    let (timeline, without_details) = (Timeline::new(recording), options.without_details);
    let mut reader = Reader { text, without_details, timeline, kernel_text: Vec::new(), damage: Vec::new() };
    // Traces that were joined with `cat` have several roots.
    while let Some(first) = json.peek() {
        let start = json.position;
        let is_whole = match first {
            b'[' => reader.read_events(&mut json, start + 1).is_some() || reader.damage.is_empty(),
            b'{' if is_event_at(text, start) => {
                reader.read_events(&mut json, start).is_some() || reader.damage.is_empty()
            }
            b'{' => reader.read_object(&mut json).is_some(),
            _ => false,
        };
        if !is_whole {
            reader.damage.extend(reader.damage.is_empty().then_some(json.position.min(text.len())));
            break;
        }
    }
    let Reader { timeline, kernel_text, damage, .. } = reader;
    timeline.finish();
    kernel_text.iter().for_each(|raw| ftrace::add_text(raw.text().as_bytes(), options, recording));
    recording.problems.damage("damaged_json", damage.len() as u64, || {
        let line = 1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..damage[0]]).count();
        format!("the text is cut or is not JSON at line {line} (byte {}); every whole event was read", damage[0])
    });
    Ok(())
}

struct Reader<'a, 'r> {
    text: &'a str,
    without_details: bool,
    timeline: Timeline<'a, 'r>,
    kernel_text: Vec<Raw<'a>>,
    /// Where text had to be left out.
    damage: Vec<usize>,
}

impl<'a> Reader<'a, '_> {
    /// Returns `None` if the array is never closed, which the format allows at the root.
    fn read_events(&mut self, json: &mut Json<'a>, first: usize) -> Option<()> {
        let outcome = events::read_array(self.text, first, self.without_details, |part| self.timeline.add_part(part));
        self.damage.extend(outcome.damage);
        json.position = outcome.end.unwrap_or(self.text.len());
        outcome.end.map(|_| ())
    }

    fn read_object(&mut self, json: &mut Json<'a>) -> Option<()> {
        let (root, mut is_cpu_profile) = (Raw(&self.text[json.position..]), false);
        let whole = json.object(|key, json| {
            if key == "traceEvents" && json.eat(b'[') {
                return self.read_events(json, json.position);
            }
            is_cpu_profile |= matches!(key, "nodes" | "head");
            // What is whole of a cut value is still read.
            let rest = json.peek().map(|_| Raw(&self.text[json.position..]))?;
            let value = json.value();
            self.read_member(key, value.unwrap_or(rest));
            value.map(|_| ())
        });
        if is_cpu_profile {
            self.timeline.cpu_profiles.add_whole(ThreadId::UNKNOWN, root);
        }
        whole
    }

    fn read_member(&mut self, key: &str, value: Raw<'a>) {
        match key {
            "systemTraceEvents" if value.is_string() => self.kernel_text.push(value),
            "systemTraceEvents" => self.timeline.recording.problems.warn("unread_system_events", 1, || {
                "the system events are not ftrace text, and were left out".to_owned()
            }),
            "stackFrames" => self.timeline.samples.stack_frames = value,
            // The samples of a CPU profile are numbers.
            "samples" => self.timeline.samples.rows.extend(value.elements().take_while(|row| row.0.starts_with('{'))),
            "metadata" | "otherData" | "clientInfo" => {
                for ((_, name), value) in FACTS.iter().zip(value.members(FACTS.map(|fact| fact.0))) {
                    self.timeline.recording.describe(name, value.text());
                }
            }
            _ => {}
        }
    }
}

/// Where the trace starts: at the top of the text, or on one of its first lines.
fn find_root(head: &str) -> Option<usize> {
    let later_lines = memchr::memchr_iter(b'\n', head.as_bytes()).map(|newline| newline + 1);
    let unindented = later_lines.take(MAX_CHATTER_LINES).filter(|&start| head[start..].starts_with(['[', '{']));
    [head.len() - head.trim_ascii_start().len()].into_iter().chain(unindented).find(|&start| {
        let root = Raw(&head[start..]);
        let mut json = Json::at(head, start);
        let starts_with_event = json.eat(b'[') && json.peek().is_some() && is_event_at(head, json.position);
        starts_with_event
            || root.elements().take(SNIFFED_ELEMENTS).any(has_phase)
            || is_event_at(head, start)
            || is_trace_object(root)
    })
}

/// Some programs write one event a line, with no array around them.
fn is_event_at(text: &str, start: usize) -> bool {
    let object = Raw(&text[start..text.floor_char_boundary(start + crate::detect::HEAD_BYTES)]);
    has_phase(object) && object.members(["ts", "pid", "name"]) != [Raw::default(); 3]
}

fn is_trace_object(root: Raw<'_>) -> bool {
    let (mut json, mut found) = (Json::at(root.0, 0), false);
    json.object(|key, json| {
        let value = json.peek().map(|_| Raw(&root.0[json.position..]))?;
        found = match key {
            "traceEvents" => value.0.starts_with('['),
            "systemTraceEvents" => value.is_string(),
            "stackFrames" => value.entries().next().is_some_and(|(_, frame)| !frame.member("name").is_absent()),
            "nodes" => value.elements().next().is_some_and(|node| !node.member("callFrame").is_absent()),
            "head" => value.member("functionName").is_string(),
            // DevTools can put megabytes of source maps here, before the events.
            "metadata" => value.member("source").bare() == "DevTools",
            _ => false,
        };
        json.value().filter(|_| !found).map(|_| ())
    });
    found
}
