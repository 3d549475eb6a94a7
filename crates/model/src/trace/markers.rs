//! The markers that Android's atrace and OpenHarmony's hitrace write into the kernel's trace.

use rustc_hash::{FxHashMap, FxHashSet};

use super::threads::Threads;
use super::{Arg, ArgSetId, Counter, Owner, SliceLabel, Trace, Track, TrackId, TrackKind, Value};
use crate::{Clock, Nanos, Pid, Problems, ProcessId, StringId, Strings, ThreadId};

/// What a marker asks for. `Text` is `&str` while parsing and an id afterwards.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Action<Text> {
    Begin { name: Text },
    End,
    Counter { name: Text, value: Value },
    AsyncBegin { track: Text, name: Text, cookie: Text },
    AsyncEnd { track: Text, cookie: Text },
    Instant { name: Text },
    TrackInstant { track: Text, name: Text },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Marker {
    pid: Pid,
    action: Action<StringId>,
    category: StringId,
    /// hitrace's custom arguments, as it wrote them.
    args: Option<Arg>,
}

#[derive(Debug, PartialEq)]
struct Parsed<'a> {
    pid: Pid,
    action: Action<&'a str>,
    category: &'a str,
    args: &'a str,
}

/// Whether the text starts as a marker does. Anything else is a free-form message.
fn is_marker(text: &str) -> bool {
    matches!(text.as_bytes(), [b'E'] | [b'B' | b'E' | b'C' | b'S' | b'F' | b'I' | b'N' | b'G' | b'H', b'|', ..])
}

/// The other clock's reading, if the text is one of the markers that tie the trace's clock to another.
pub fn clock_reading(text: &str) -> Option<(Clock, Nanos)> {
    match trimmed(text.strip_prefix("trace_event_clock_sync: ")?).split_once('=')? {
        ("realtime_ts", millis) => Some((Clock::Realtime, millis.parse::<Nanos>().ok()?.checked_mul(1_000_000)?)),
        ("parent_ts", seconds) => Some((Clock::Monotonic, (seconds.parse::<f64>().ok()? * 1e9) as Nanos)),
        _ => None,
    }
}

fn trimmed(text: &str) -> &str {
    text.trim_end_matches(['\n', '\r', '\0'])
}

fn parse(text: &str) -> Option<Parsed<'_>> {
    let mut fields = text.splitn(3, '|');
    let (letter, pid, rest) = (fields.next()?, fields.next().unwrap_or("").trim().parse(), fields.next());
    if letter == "E" {
        return Some(Parsed { pid: pid.unwrap_or(0), action: Action::End, category: "", args: "" });
    }
    let (pid, rest) = (pid.ok()?, rest?);
    if let Some(parsed) = rest.starts_with("H:").then(|| parse_hitrace(letter, pid, rest)).flatten() {
        return Some(parsed);
    }
    let mut category = "";
    // hitrace before 2025 has a space where Android has its last bar.
    let split_last = |text| str::rsplit_once(text, '|').or_else(|| str::trim_end(text).rsplit_once(' '));
    let action = match letter {
        "B" => Action::Begin { name: if rest.starts_with("H:") { rest.trim_end() } else { rest } },
        "I" => Action::Instant { name: rest },
        "C" => {
            let (mut name, mut value) = split_last(rest)?;
            if Value::parse_number(value.trim()).is_none() {
                category = value;
                (name, value) = name.rsplit_once('|')?;
            }
            Action::Counter { name, value: Value::parse_number(value.trim())? }
        }
        "S" => split_last(rest).map(|(name, cookie)| Action::AsyncBegin { track: name, name, cookie })?,
        "F" => split_last(rest).map(|(track, cookie)| Action::AsyncEnd { track, cookie })?,
        "N" => rest.split_once('|').map(|(track, name)| Action::TrackInstant { track, name })?,
        "G" => {
            let (track, rest) = rest.split_once('|')?;
            rest.rsplit_once('|').map(|(name, cookie)| Action::AsyncBegin { track, name, cookie })?
        }
        "H" => Action::AsyncEnd { track: rest.split_once('|')?.0, cookie: rest.rsplit_once('|')?.1 },
        _ => return None,
    };
    Some(Parsed { pid, action, category, args: "" })
}

/// Reads the newer hitrace form, in which a level such as `I62` follows the fields that Android has.
fn parse_hitrace<'a>(letter: &str, pid: Pid, rest: &'a str) -> Option<Parsed<'a>> {
    let mut fields = rest.splitn(if letter == "B" { 3 } else { 5 }, '|');
    let name = fields.next()?;
    let action = match letter {
        "B" => Action::Begin { name },
        "C" => Action::Counter { name, value: Value::parse_number(fields.next()?)? },
        "S" => Action::AsyncBegin { track: name, name, cookie: fields.next()? },
        "F" => Action::AsyncEnd { track: name, cookie: fields.next()? },
        _ => return None,
    };
    let tags = fields.next()?.strip_prefix(['D', 'I', 'C', 'M'])?;
    let category = if letter == "S" { fields.next().unwrap_or("") } else { "" };
    let parsed = Parsed { pid, action, category, args: fields.next().unwrap_or("") };
    tags.bytes().all(|digit| digit.is_ascii_digit()).then_some(parsed)
}

/// The tracks that hold the overlapping async slices of one process and name.
#[derive(Default)]
struct Lanes {
    count: u64,
    free: Vec<TrackId>,
}

#[derive(Default)]
pub(super) struct Markers {
    /// Most markers repeat, so each distinct text is parsed once.
    parsed: FxHashMap<StringId, Option<Marker>>,
    thread_tracks: FxHashMap<ThreadId, (TrackId, u32)>,
    /// For each CPU, the threads that last wrote a marker on it.
    writers: FxHashMap<u32, FxHashSet<TrackId>>,
    lanes: FxHashMap<(ProcessId, StringId), Lanes>,
    open_async: FxHashMap<(ProcessId, StringId, StringId), Vec<TrackId>>,
    stray_async_ends: u64,
    malformed: u64,
    first_malformed: String,
}

impl Markers {
    pub fn parse(&mut self, id: StringId, strings: &mut Strings) -> Option<Marker> {
        if let Some(&marker) = self.parsed.get(&id) {
            return marker;
        }
        if !is_marker(trimmed(&strings[id])) {
            return None;
        }
        let text = trimmed(&strings[id]).to_owned();
        let Some(Parsed { pid, action, category, args }) = parse(&text) else {
            if self.malformed == 0 {
                self.first_malformed = text.chars().take(100).collect();
            }
            self.malformed += 1;
            return None;
        };
        let mut intern = |text: &str| strings.intern(text);
        let action = match action {
            Action::Begin { name } => Action::Begin { name: intern(name) },
            Action::End => Action::End,
            Action::Counter { name, value } => Action::Counter { name: intern(name), value },
            Action::AsyncBegin { track, name, cookie } => {
                Action::AsyncBegin { track: intern(track), name: intern(name), cookie: intern(cookie.trim()) }
            }
            Action::AsyncEnd { track, cookie } => {
                Action::AsyncEnd { track: intern(track), cookie: intern(cookie.trim()) }
            }
            Action::Instant { name } => Action::Instant { name: intern(name) },
            Action::TrackInstant { track, name } => Action::TrackInstant { track: intern(track), name: intern(name) },
        };
        let args = (!args.is_empty()).then(|| Arg { key: intern("args"), value: Value::Text(intern(args)) });
        *self.parsed.entry(id).or_insert(Some(Marker { pid, action, category: intern(category), args }))
    }

    pub fn apply(
        &mut self,
        marker: Option<Marker>,
        trace: &mut Trace,
        threads: &mut Threads<'_>,
        thread: ThreadId,
        cpu: u32,
        time: Nanos,
    ) {
        let Some(Marker { pid, action, category, args }) = marker else { return };
        let args = trace.args.add(args);
        let label = |name| SliceLabel { name, category, args };
        match action {
            Action::Begin { name } => {
                threads.suggest_process(thread, pid);
                let track = self.thread_track(trace, thread, cpu);
                trace.begin(track, time, label(name));
            }
            Action::End => {
                let track = self.thread_track(trace, thread, cpu);
                trace.end(track, time, StringId::EMPTY, ArgSetId::EMPTY);
            }
            Action::Instant { name } => {
                threads.suggest_process(thread, pid);
                let track = self.thread_track(trace, thread, cpu);
                trace.instant(track, time, label(name));
            }
            Action::Counter { name, value } => {
                let owner = Owner::Process(threads.tasks.process(pid));
                let track = trace.tracks.intern(Track::new(owner, TrackKind::Counter, name));
                trace.counters.push(Counter { time, track, value });
            }
            Action::AsyncBegin { track, name, cookie } => {
                let process = threads.tasks.process(pid);
                let lane = self.take_lane(trace, process, track);
                self.open_async.entry((process, track, cookie)).or_default().push(lane);
                trace.begin(lane, time, label(name));
            }
            Action::AsyncEnd { track, cookie } => {
                let process = threads.tasks.process(pid);
                let Some(lane) = self.open_async.get_mut(&(process, track, cookie)).and_then(Vec::pop) else {
                    return self.stray_async_ends += 1;
                };
                trace.end(lane, time, StringId::EMPTY, ArgSetId::EMPTY);
                self.lanes.entry((process, track)).or_default().free.push(lane);
            }
            Action::TrackInstant { track, name } => {
                let process = threads.tasks.process(pid);
                let lane = self.take_lane(trace, process, track);
                trace.instant(lane, time, label(name));
                self.lanes.entry((process, track)).or_default().free.push(lane);
            }
        }
    }

    fn thread_track(&mut self, trace: &mut Trace, thread: ThreadId, cpu: u32) -> TrackId {
        let (track, last_cpu) =
            self.thread_tracks.entry(thread).or_insert_with(|| (trace.tracks.of_thread(thread), cpu));
        if *last_cpu != cpu {
            self.writers.entry(*last_cpu).or_default().remove(track);
            *last_cpu = cpu;
        }
        self.writers.entry(cpu).or_default().insert(*track);
        *track
    }

    fn take_lane(&mut self, trace: &mut Trace, process: ProcessId, name: StringId) -> TrackId {
        let lanes = self.lanes.entry((process, name)).or_default();
        lanes.free.pop().unwrap_or_else(|| {
            lanes.count += 1;
            let track = Track::new(Owner::Process(process), TrackKind::Async, name);
            trace.tracks.intern(Track { key: lanes.count - 1, ..track })
        })
    }

    /// Gives up the open slices of the threads that were last heard from on a CPU that loses events. An end does not
    /// say what it ends, so the next one could belong to a lost begin.
    pub fn lose(&mut self, trace: &mut Trace, cpu: Option<u32>, time: Nanos) {
        let lost = self.writers.extract_if(|&writers_cpu, _| cpu.is_none_or(|cpu| cpu == writers_cpu));
        lost.flat_map(|(_, tracks)| tracks).for_each(|track| trace.abandon(track, time));
    }

    pub fn count_problems(&self, problems: &mut Problems) {
        super::builder::count_stray_ends(problems, self.stray_async_ends);
        problems.warn("malformed_markers", self.malformed, || {
            format!("they lack a field, so they are kept only as kernel events; the first is: {}", self.first_malformed)
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_dialect_gives_its_action() {
        let cases = [
            ("B|7|a|b", Action::Begin { name: "a|b" }),
            ("B|7|H:draw ", Action::Begin { name: "H:draw" }),
            ("B|7|H:draw|I62|k=v", Action::Begin { name: "H:draw" }),
            ("E", Action::End),
            ("E|7|I62", Action::End),
            ("C|7|load|-5", Action::Counter { name: "load", value: Value::Int(-5) }),
            ("C|7|load|0.25|gfx", Action::Counter { name: "load", value: Value::Float(0.25) }),
            ("C|7|H:free pages 12", Action::Counter { name: "H:free pages", value: Value::Int(12) }),
            ("C|7|H:free|12|M30", Action::Counter { name: "H:free", value: Value::Int(12) }),
            ("S|7|load|3", Action::AsyncBegin { track: "load", name: "load", cookie: "3" }),
            ("S|7|H:load|3|I62|net|k=v", Action::AsyncBegin { track: "H:load", name: "H:load", cookie: "3" }),
            ("F|7|H:load 3", Action::AsyncEnd { track: "H:load", cookie: "3" }),
            ("G|7|radio|scan|3", Action::AsyncBegin { track: "radio", name: "scan", cookie: "3" }),
            ("H|7|radio|3", Action::AsyncEnd { track: "radio", cookie: "3" }),
            ("H|7|radio|scan|3", Action::AsyncEnd { track: "radio", cookie: "3" }),
            ("I|7|tap", Action::Instant { name: "tap" }),
            ("N|7|radio|on", Action::TrackInstant { track: "radio", name: "on" }),
        ];
        for (text, action) in cases {
            assert_eq!(parse(text).map(|parsed| parsed.action), Some(action), "{text}");
        }
        assert_eq!(parse("C|7|load"), None);
    }
}
