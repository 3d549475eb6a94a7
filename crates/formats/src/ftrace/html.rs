//! Systrace pages, which hold their data in script blocks or, in the legacy form, in one JavaScript string.

use memchr::memmem;
use proftrace_model::trace::clock_reading;
use proftrace_model::{Clock, Format, Nanos, Pid, ProcessId, Recording};

use super::{pieces, text};
use crate::{Error, Input, ReadOptions, Result, chrome_json, decode_text};

const BLOCK_START: &str = "<script class=\"trace-data\"";
const SCRIPT_END: &str = "</script>";
const LEGACY_START: &str = "var linuxPerfData = \"";

/// The viewer's code comes first and can take megabytes, so any page is taken and its data looked for later.
pub fn sniff_html(head: &str) -> bool {
    let start = head.trim_start().as_bytes();
    let starts_with = |tag: &[u8]| start.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag));
    let has_block =
        || head.lines().any(|line| [BLOCK_START, LEGACY_START].iter().any(|&tag| line.trim().starts_with(tag)));
    starts_with(b"<!doctype html") || starts_with(b"<html") || has_block()
}

pub fn read_html(input: &Input, options: &ReadOptions) -> Result<Recording> {
    let page = decode_text(input);
    let blocks: Vec<_> = blocks(&page, BLOCK_START, '>').chain(blocks(&page, LEGACY_START, '"')).collect();
    if blocks.is_empty() {
        return Err(Error::Foreign(": it is a web page without systrace data"));
    }
    let mut recording = options.new_trace(Format::SystraceHtml);
    let mut dumps = Vec::new();
    for block in blocks {
        match block.trim_start() {
            dump if dump.starts_with("PROCESS DUMP") => dumps.push(dump),
            dump if dump.starts_with("CGROUP DUMP") => {
                recording.problems.note("unread_blocks", 1, || "proftrace makes no use of the cgroup dump".to_owned());
            }
            json if chrome_json::sniff(json) || json.starts_with('{') => {
                if let Err(error) = chrome_json::add_events(json, options, &mut recording) {
                    recording.problems.damage("damaged_blocks", 1, || format!("a JSON block was left out: {error}"));
                }
            }
            _ => text::add(pieces::of_text(block.as_bytes()), options, &mut recording, |piece| input.release(piece)),
        }
    }
    if !recording.trace.slices.is_empty() || !recording.trace.counters.is_empty() {
        move_to_monotonic_clock(&mut recording);
    }
    recording.track_kernel_events();
    dumps.into_iter().for_each(|dump| read_process_dump(dump, &mut recording));
    super::finish(recording)
}

/// Chrome's events are on the monotonic clock, so kernel events join them there by atrace's clock marker.
fn move_to_monotonic_clock(Recording { trace, strings, problems, .. }: &mut Recording) -> Option<()> {
    let markers = trace.kernel.table("print")?;
    let shift = markers.column("buf")?.iter().zip(&markers.time).find_map(|(text, &time)| {
        let (clock, reading) = clock_reading(&strings[text.text()?])?;
        (clock == Clock::Monotonic).then(|| reading.saturating_sub(time))
    })?;
    let gaps = problems.gaps.iter_mut().flat_map(|gap| [&mut gap.start, &mut gap.end]);
    let times = trace.kernel.tables.iter_mut().flat_map(|table| &mut table.time).chain(gaps);
    times.for_each(|time| *time = time.saturating_add(shift));
    Some(())
}

/// What lies between each `start`, whose tag ends at `opener`, and the end of its script.
fn blocks<'a>(page: &'a str, start: &'static str, opener: char) -> impl Iterator<Item = &'a str> {
    let mut rest = page;
    std::iter::from_fn(move || {
        // The viewer's code mentions these too, but never at the start of a line or after a tag.
        let follows_tag = |at: &usize| {
            let before = rest[..*at].trim_end_matches([' ', '\t']);
            before.is_empty() || before.ends_with(['\n', '\r', '>'])
        };
        let at = memmem::find_iter(rest.as_bytes(), start).find(follows_tag)?;
        let (_, data) = rest[at..].split_once(opener)?;
        // Nothing is escaped, so a marker can hold the closing tag. The real one is followed by a tag or by nothing.
        let closes = |at: &usize| matches!(data[at + SCRIPT_END.len()..].trim_start().chars().next(), None | Some('<'));
        let block;
        (block, rest) =
            data.split_at(memmem::find_iter(data.as_bytes(), SCRIPT_END).find(closes).unwrap_or(data.len()));
        Some(block)
    })
}

/// Reads the output of `ps -A` and `ps -AT`, which systrace takes as the trace ends.
fn read_process_dump(dump: &str, recording: &mut Recording) {
    const PROCESS_NAME_COLUMN: usize = 8;
    let Recording { tasks, strings, .. } = recording;
    let mut lists_threads = false;
    for line in dump.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        let number = |column: usize| words.get(column)?.parse::<Pid>().ok();
        match (&*words, number(1), number(2)) {
            (["USER", "PID", third, ..], ..) => lists_threads = *third == "TID",
            ([_, _, _, name @ ..], Some(pid), Some(tid)) if lists_threads => {
                let process = tasks.process(pid);
                let thread = tasks.thread_at(tid, Nanos::MAX).unwrap_or_else(|| tasks.add_thread(tid, process, None));
                if tasks.threads[thread].process == ProcessId::UNKNOWN {
                    tasks.adopt(thread, process);
                }
                if tasks.threads[thread].name.is_empty() {
                    tasks.threads[thread].name = strings.intern(&name.join(" "));
                }
            }
            (_, Some(pid), Some(parent)) if words.len() > PROCESS_NAME_COLUMN => {
                let (process, parent) = (tasks.process(pid), (parent > 0).then(|| tasks.process(parent)));
                tasks.processes[process].name = strings.intern(words[PROCESS_NAME_COLUMN]);
                tasks.processes[process].parent = parent;
            }
            _ => {}
        }
    }
}
