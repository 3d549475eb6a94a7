//! Reads the lines of a text trace, in parallel pieces.

use proftrace_model::trace::{EventHeader, KernelEvents, KernelPart, KindId, Value};
use proftrace_model::{Problems, Recording, StringId, Strings};
use rustc_hash::FxHashMap;

use super::body::Fields;
use super::dialects::{self, Dialect};
use super::line::{self, Line};
use super::pieces::{MAX_CONTINUATION_LINES, lines};
use crate::ReadOptions;
use crate::recent::Recent;
use crate::tracepoint::{Loss, Part, read_parts};

pub const UNREADABLE_LINES: &str = "unreadable_lines";

/// Adds the events of a text's pieces to the recording, calling `done` with each piece that has been read.
pub fn add(
    pieces: impl Iterator<Item: AsRef<[u8]> + Send> + Send,
    options: &ReadOptions,
    recording: &mut Recording,
    done: impl Fn(&[u8]) + Sync,
) {
    let mut header = Header::default();
    read_parts(recording, pieces.inspect(|piece| header.read(piece.as_ref())), |piece| {
        let part = Reader::default().read(piece.as_ref(), options);
        done(piece.as_ref());
        part
    });
    recording.trace.cpu_count = header.cpu_count.unwrap_or(recording.trace.cpu_count);
    recording.problems.warn("overwritten_events", header.overwritten.unwrap_or(0), || {
        "the kernel's buffer filled up and its oldest events were overwritten; record with a larger one".to_owned()
    });
}

/// What the lines before the first event say.
#[derive(Default)]
struct Header {
    cpu_count: Option<u32>,
    overwritten: Option<u64>,
    has_ended: bool,
}

impl Header {
    fn read(&mut self, piece: &[u8]) {
        fn number_after<Number: std::str::FromStr>(text: &str, label: &str) -> Option<Number> {
            text.split_once(label)?.1.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
        }
        for line in lines(piece) {
            self.has_ended = self.has_ended || line::parse(line).is_some();
            if self.has_ended {
                return;
            }
            let line = String::from_utf8_lossy(line);
            self.cpu_count = number_after(&line, "#P:").or_else(|| number_after(&line, "cpus=")).or(self.cpu_count);
            let difference = |(_, counts)| number_after::<u64>(counts, "/")?.checked_sub(number_after(counts, " ")?);
            self.overwritten = line.split_once("entries-written:").and_then(difference).or(self.overwritten);
        }
    }
}

#[derive(Default)]
struct Reader<'a> {
    events: KernelEvents,
    strings: Strings,
    /// A kind whose fields are not needed has no dialect.
    kinds: FxHashMap<&'a [u8], (KindId, Option<Dialect>)>,
    recent_kinds: Recent<(KindId, Option<Dialect>)>,
    recent_texts: Recent<StringId>,
    parser: line::Parser<'a>,
    /// The lines that continue the last event.
    continuation: Vec<&'a [u8]>,
    /// Blank ones too, as for cutting the text into pieces.
    lines_since_event: usize,
    losses: Vec<Loss>,
    problems: Problems,
    times_in_ticks: u64,
}

impl<'a> Reader<'a> {
    fn read(mut self, text: &'a [u8], options: &ReadOptions) -> Part {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', text) {
            self.read_line(&text[start..end], options);
            start = end + 1;
        }
        match &text[start..] {
            last if is_cut_scheduler_event(last) => self.count_unreadable(last),
            last => self.read_line(last, options),
        }
        self.attach_continuation();
        super::warn_of_ticks(&mut self.problems, self.times_in_ticks);
        let kernel = KernelPart { events: self.events, strings: self.strings };
        Part { kernel, losses: self.losses, problems: self.problems }
    }

    #[inline]
    fn read_line(&mut self, mut text: &'a [u8], options: &ReadOptions) {
        // Old systrace pages hold the trace in a JavaScript string.
        while let [rest @ .., b'\r' | b' '] | [rest @ .., b'\\', b'n', b'\\'] | [rest @ .., b'\\', b'n', b'"', b';'] =
            text
        {
            text = rest;
        }
        if self.parser.parse(text).and_then(|line| self.add_event(line, options)).is_none() {
            self.read_other_line(text);
        }
    }

    #[inline(always)]
    fn add_event(&mut self, Line { header, task, in_ticks, event }: Line<'a>, options: &ReadOptions) -> Option<()> {
        let (label, body) = dialects::split_event(event)?;
        // Old systrace pages end with a made-up event, far from the real ones.
        if header.time == 0 && task == b"dummy" {
            return Some(());
        }
        if !self.continuation.is_empty() {
            self.attach_continuation();
        }
        self.lines_since_event = 0;
        let (kind, dialect) = self.recent_kinds.get(label, || {
            *self.kinds.entry(label).or_insert_with(|| {
                let (name, dialect) = dialects::classify(label);
                (self.events.kind(&name), options.needs_any_field(&name).then_some(dialect))
            })
        });
        let Self { strings, recent_texts, .. } = self;
        let comm = recent_texts.get(task, || strings.intern_bytes(task));
        self.times_in_ticks += u64::from(in_ticks);
        let table = self.events.push(kind, EventHeader { comm, ..header });
        if let Some(dialect) = dialect {
            Fields { table, strings, recent_texts, next: 0 }.read(dialect, body);
        }
        Some(())
    }

    #[cold]
    fn read_other_line(&mut self, bytes: &'a [u8]) {
        self.lines_since_event += 1;
        let text = String::from_utf8_lossy(bytes);
        let text = text.trim_matches(|letter: char| letter.is_whitespace() || letter == '\0');
        if let Some((cpu, count)) = parse_loss(text) {
            return self.losses.push(Loss { cpu, position: self.events.order.len(), count });
        }
        if is_decoration(text) {
            return;
        }
        let last_event = self.events.order.last().map(|event| &*self.events.tables[event.kind].name);
        match (last_event, bytes.trim_ascii().strip_prefix(b"=> ")) {
            _ if self.lines_since_event > MAX_CONTINUATION_LINES => self.count_unreadable(bytes),
            (Some("kernel_stack" | "user_stack"), Some(frame)) => self.continuation.push(frame),
            (Some("bprint"), _) => self.continuation.push(bytes),
            _ => self.count_unreadable(bytes),
        }
    }

    fn attach_continuation(&mut self) {
        let lines = std::mem::take(&mut self.continuation);
        let Some(event) = self.events.order.last().filter(|_| !lines.is_empty()) else { return };
        let (table, strings) = (&mut self.events.tables[event.kind], &mut self.strings);
        let field = table.field(if table.name == "bprint" { "buf" } else { "caller" });
        let first = table.fields[field].values.get(event.row as usize).text().filter(|text| !text.is_empty());
        let lines: Vec<_> = first.map(|first| strings[first].as_bytes()).into_iter().chain(lines).collect();
        let text = lines.join(&b'\n');
        table.set(field, Value::Text(strings.intern_bytes(&text)));
    }

    fn count_unreadable(&mut self, line: &[u8]) {
        self.problems.warn(UNREADABLE_LINES, 1, || {
            let shown: String = String::from_utf8_lossy(line).trim().chars().take(160).collect();
            format!("they are not trace events and were left out; the first is: {shown}")
        });
    }
}

/// Whether a last line that has no line break stops before its end, where half a number would name the wrong thread.
fn is_cut_scheduler_event(text: &[u8]) -> bool {
    let Some(event) = line::parse(text).map(|line| String::from_utf8_lossy(line.event)) else { return false };
    let has_end = |end: &str| event.contains(end) || event.contains("CPU:") || event.ends_with(']');
    event.starts_with("sched_switch") && !(has_end("next_prio=") && event.matches("prio=").count() != 1)
        || event.starts_with("sched_wak") && !has_end("target_cpu=")
}

/// Reads the CPU and the count from the kernel's `CPU:1 [LOST 5 EVENTS]` and `##### CPU 1 buffer started ####`, and
/// from trace-cmd's `CPU:1 [5 EVENTS DROPPED]`.
pub fn parse_loss(line: &str) -> Option<(u32, u64)> {
    if let Some(cpu) = line.strip_circumfix("##### CPU ", " buffer started ####") {
        return Some((cpu.parse().ok()?, 0));
    }
    let (cpu, words) = line.split_once("CPU:")?.1.strip_suffix(']')?.split_once(" [")?;
    let count = words.split(' ').find_map(|word| word.parse().ok()).unwrap_or(0);
    words.contains("EVENTS").then_some((cpu.parse().ok()?, count))
}

/// Whether a line is one that the tools print around the events.
pub fn is_decoration(line: &str) -> bool {
    const STARTS: [&str; 9] =
        ["#", "TRACE:", "capturing trace", "version = ", "cpus=", "</script>", "</body>", "</html>", "<!-- "];
    let is_empty_cpu = line.starts_with("CPU ") && line.ends_with(" is empty");
    matches!(line, "" | "\";" | "\\") || is_empty_cpu || STARTS.iter().any(|start| line.starts_with(start))
}
