//! Splits the text into samples, without parsing their frames.

use proftrace_model::{DistinctStacks, Id, LocationId, StackEnd, StackId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::frame;
use super::header::Header;
use crate::decode_text;
use crate::text::Unreadable;

const PART_BYTES: usize = 8 << 20;
/// Growing the table of frames reads every line in it again, so it starts at a size that most parts keep within.
const BYTES_PER_DISTINCT_FRAME: usize = 600;

/// A sample, or another record that perf was asked to show.
pub struct Entry<'a> {
    /// `None` where only frames were printed.
    pub header: Option<Header<'a>>,
    pub stack: StackId,
}

#[derive(Default)]
pub struct Part<'a> {
    pub entries: Vec<Entry<'a>>,
    /// In place of locations, these stacks hold indices into `frames`.
    pub stacks: DistinctStacks,
    /// The distinct texts of frames, each with its source line if it has one.
    pub frames: Vec<&'a str>,
    pub comments: Vec<&'a str>,
    pub unreadable: Unreadable<'a>,
    /// Whether a frame is laid out as only perf does it.
    pub has_padded_frames: bool,
}

/// Cuts the text into parts that each start with a header.
pub fn split(mut text: &[u8]) -> Vec<&[u8]> {
    let mut parts = Vec::new();
    while let Some(end) = next_header(text, PART_BYTES) {
        parts.push(&text[..end]);
        text = &text[end..];
    }
    parts.push(text);
    parts
}

fn next_header(text: &[u8], from: usize) -> Option<usize> {
    let mut starts = memchr::memchr_iter(b'\n', text.get(from..)?).map(|newline| from + newline + 1);
    starts.find(|&start| {
        let line = &*decode_text(text[start..].split(|&byte| byte == b'\n').next().unwrap_or_default());
        let is_indented = line.starts_with([' ', '\t']);
        !line.starts_with('\t') && Header::timed(line).is_some() || !is_indented && Header::untimed(line).is_some()
    })
}

#[inline]
fn line_end(text: &str, start: usize) -> usize {
    memchr::memchr(b'\n', &text.as_bytes()[start..]).map_or(text.len(), |length| start + length)
}

#[derive(Default)]
struct Scanner<'a> {
    part: Part<'a>,
    frame_indices: FxHashMap<&'a str, LocationId>,
    /// The first occurrence of each thread's and event's name.
    names: FxHashSet<&'a str>,
    /// For each frame, the one that last stood under it.
    callers: Vec<Option<LocationId>>,
    /// The sample being read: its header, the frame on the header's line, and the frames under it.
    header: Option<Header<'a>>,
    own_frame: Option<&'a str>,
    chain: Vec<LocationId>,
}

impl<'a> Part<'a> {
    pub fn scan(text: &'a str) -> Self {
        let mut scanner = Scanner::default();
        scanner.frame_indices.reserve(text.len().min(PART_BYTES) / BYTES_PER_DISTINCT_FRAME);
        let mut start = 0;
        while start < text.len() {
            start = scanner.read_usual_caller(text, start).unwrap_or_else(|| scanner.read_line(text, start)) + 1;
        }
        scanner.end_sample();
        scanner.part
    }
}

impl<'a> Scanner<'a> {
    /// Most frames have the same caller as last time, and one comparison then saves finding and hashing its line.
    #[inline]
    fn read_usual_caller(&mut self, text: &'a str, start: usize) -> Option<usize> {
        let caller = self.callers[self.chain.last()?.index()]?;
        let known = self.part.frames[caller.index()];
        let end = start + known.len();
        let is_same = text.as_bytes().get(end) == Some(&b'\n') && text.as_bytes()[start..end] == *known.as_bytes();
        (is_same && source_line_end(text, end) == end).then(|| {
            self.chain.push(caller);
            end
        })
    }

    /// Reads the line at `start`, with the source line under it, and returns where they end.
    #[inline]
    fn read_line(&mut self, text: &'a str, start: usize) -> usize {
        let end = line_end(text, start);
        let line = &text[start..end];
        if line.starts_with([' ', '\t']) {
            let source_end = source_line_end(text, end);
            let with_source = &text[start..source_end];
            let takes_frames = line.starts_with('\t') || self.header.is_some() && self.own_frame.is_none();
            if takes_frames && let Some(index) = self.known_frame(with_source).or_else(|| self.new_frame(with_source)) {
                if let Some(callee) = self.chain.last() {
                    self.callers[callee.index()] = Some(index);
                }
                self.chain.push(index);
                return source_end;
            }
        }
        self.read_other_line(text, start, end)
    }

    #[inline]
    fn known_frame(&self, text: &str) -> Option<LocationId> {
        self.frame_indices.get(text).copied()
    }

    fn new_frame(&mut self, text: &'a str) -> Option<LocationId> {
        frame::address(text)?;
        // A right-aligned name such as `dd` reads as an address too.
        let is_tabbed = text.starts_with('\t');
        if !is_tabbed && Header::timed(text).is_some() {
            return None;
        }
        if is_tabbed && !self.part.has_padded_frames {
            self.part.has_padded_frames = frame::find_in_header(text).is_some();
        }
        Some(self.add_frame(text))
    }

    fn add_frame(&mut self, text: &'a str) -> LocationId {
        *self.frame_indices.entry(text).or_insert_with(|| {
            self.part.frames.push(text);
            self.callers.push(None);
            LocationId(self.part.frames.len() as u32 - 1)
        })
    }

    fn read_other_line(&mut self, text: &'a str, start: usize, end: usize) -> usize {
        let line = text[start..end].trim_ascii_end();
        if line.is_empty() {
            if self.header.is_none() {
                self.end_sample();
            }
            return end;
        }
        let frames_follow = || {
            let next = text.get(end + 1..).unwrap_or_default();
            next.starts_with('\t') && frame::address(next).is_some()
        };
        let header = Header::timed(line).or_else(|| {
            // A comment may look like a header without a time.
            let untimed = Header::untimed(line).filter(|_| !line.starts_with("# "));
            let is_sample =
                |header: &Header<'_>| !line.starts_with(' ') || frame::find_in_header(header.rest).is_some();
            untimed.filter(is_sample).or_else(|| frames_follow().then(|| Header::bare(line)))
        });
        // Without a time or an event, only the padding of its address tells the line of a sample.
        let header = header.or_else(|| {
            let (task, rest) = line.split_at(frame::find_in_header(line).filter(|_| line.starts_with(' '))?);
            rest.ends_with(')').then(|| Header { rest, ..Header::bare(task) })
        });
        let Some(header) = header else {
            match line.strip_prefix('#') {
                Some(comment) => self.part.comments.push(comment),
                // `-F +srccode` prints source text after a bar.
                None if line.starts_with('|') => {}
                None => self.part.unreadable.add(line),
            }
            return end;
        };
        self.end_sample();
        let frame_start = frame::find_in_header(header.rest).map(|at| start + line.len() - header.rest.len() + at);
        let end = if frame_start.is_some() { source_line_end(text, end) } else { end };
        self.own_frame = frame_start.map(|frame_start| &text[frame_start..end]);
        // Merging then reads a few names over and over, and not every header's line once more from memory.
        let [name, event] = [header.name, header.event].map(|name| {
            self.names.get(name).copied().unwrap_or_else(|| {
                self.names.insert(name);
                name
            })
        });
        self.header = Some(Header { name, event, ..header });
        end
    }

    fn end_sample(&mut self) {
        if let Some(own) = self.own_frame.take().filter(|_| self.chain.is_empty()) {
            let index = self.add_frame(own);
            self.chain.push(index);
        }
        if self.header.is_some() || !self.chain.is_empty() {
            let stack = self.part.stacks.intern(&self.chain, StackEnd::Given);
            self.part.entries.push(Entry { header: self.header.take(), stack });
            self.chain.clear();
        }
    }
}

/// Where the source line under a frame ends, or else `frame_end`. Such a line is indented by exactly two spaces.
#[inline]
fn source_line_end(text: &str, frame_end: usize) -> usize {
    let [b'\n', b' ', b' ', first, ..] = text.as_bytes()[frame_end..] else { return frame_end };
    if first.is_ascii_whitespace() {
        return frame_end;
    }
    let end = line_end(text, frame_end + 1);
    let line = text[frame_end + 1..end].trim_ascii_end();
    // A right-aligned name or address can be indented as far.
    let is_header = Header::timed(line).or_else(|| Header::untimed(line)).is_some();
    if is_header || frame::address(line).is_some() { frame_end } else { end }
}
