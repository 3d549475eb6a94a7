//! Builds the recording from scanned parts, in the order of the file.

use proftrace_model::{
    Event, Format, Frame, Gap, Id, LocationId, Module, ModuleId, NO_CPU, Pid, ProcessId, Recording, Sample, StackEnd,
    StackId, ThreadId, Unit,
};
use proftrace_symbols::demangle;
use rustc_hash::FxHashMap;

use super::frame::FrameText;
use super::header::{Header, RECORD, first_word};
use super::scan::Part;
use crate::module_paths::module_kind;

/// The lines of `perf script --header` that are kept, and the names that they get.
const FACTS: [(&str, &str); 6] = [
    ("cmdline", "command"),
    ("captured on", "recorded"),
    ("hostname", "host"),
    ("os release", "kernel"),
    ("arch", "architecture"),
    ("cpudesc", "processor"),
];

#[derive(Default)]
pub struct Merger<'a> {
    pub recording: Recording,
    frame_indices: FxHashMap<&'a str, u32>,
    /// Each distinct frame, and the location that it makes by itself.
    frames: Vec<(FrameText<'a>, Option<LocationId>)>,
    /// The locations that several frames make together, through inlining.
    inlined_locations: FxHashMap<Box<[u32]>, LocationId>,
    modules: FxHashMap<&'a str, ModuleId>,
    events: FxHashMap<&'a str, usize>,
    /// How often each thread number was seen to start anew.
    generations: FxHashMap<Pid, u32>,
    threads: FxHashMap<(Pid, u32, Option<Pid>, &'a str), ThreadId>,
}

impl<'a> Merger<'a> {
    pub fn new() -> Self {
        Self { recording: Recording::new(Format::PerfScript), ..Self::default() }
    }

    pub fn add_part(&mut self, mut part: Part<'a>) {
        let has_headers = part.entries.iter().any(|entry| entry.header.is_some());
        let stacks = self.add_stacks(&part);
        for entry in &part.entries {
            match &entry.header {
                Some(header) if header.event.starts_with(RECORD) => self.add_record(header),
                Some(header) => self.add_sample(header, stacks[entry.stack.index()]),
                // The file starts in the middle of a sample.
                None if has_headers => {
                    part.stacks.stacks[entry.stack].iter().for_each(|at| part.unreadable.add(part.frames[at.index()]));
                }
                None => self.add_sample(&Header::default(), stacks[entry.stack.index()]),
            }
        }
        for (key, value) in part.comments.iter().filter_map(|comment| comment.split_once(':')) {
            if let Some((_, name)) = FACTS.iter().find(|fact| fact.0 == key.trim()) {
                self.recording.describe(name, value.trim());
            }
        }
        part.unreadable.report("samples or frames as `perf script` prints them", &mut self.recording.problems);
    }

    fn add_stacks(&mut self, part: &Part<'a>) -> Vec<StackId> {
        let index_of = |&text: &&'a str| {
            *self.frame_indices.entry(text).or_insert_with(|| {
                self.frames.push((FrameText::parse(text), None));
                self.frames.len() as u32 - 1
            })
        };
        let indices: Vec<u32> = part.frames.iter().map(index_of).collect();
        let (mut frames, mut locations) = (Vec::new(), Vec::new());
        let add_stack = |stack: StackId| {
            frames.clear();
            frames.extend(part.stacks.stacks[stack].iter().map(|local| indices[local.index()]));
            let mut rest = &frames[..];
            while !rest.is_empty() {
                // Inlined frames share their address with the frame that contains them.
                let is_inlined_in = |pair: &&[u32]| {
                    let inner = &self.frames[pair[0] as usize].0;
                    inner.is_inlined && inner.address == self.frames[pair[1] as usize].0.address
                };
                let (group, after) = rest.split_at(1 + rest.windows(2).take_while(is_inlined_in).count());
                locations.push(self.location(group));
                rest = after;
            }
            let profile = &mut self.recording.profile;
            if locations.is_empty() {
                locations.push(profile.location_at(ModuleId::UNKNOWN, 0));
            }
            profile.stacks.push(locations.drain(..), StackEnd::Given)
        };
        part.stacks.stacks.ids().map(add_stack).collect()
    }

    #[inline]
    fn location(&mut self, group: &[u32]) -> LocationId {
        let known = match group {
            [alone] => self.frames[*alone as usize].1,
            _ => self.inlined_locations.get(group).copied(),
        };
        known.unwrap_or_else(|| {
            let location = self.new_location(group);
            match group {
                [alone] => self.frames[*alone as usize].1 = Some(location),
                _ => _ = self.inlined_locations.insert(group.into(), location),
            }
            location
        })
    }

    fn new_location(&mut self, group: &[u32]) -> LocationId {
        let Recording { profile, strings, .. } = &mut self.recording;
        let outer = &self.frames[group[group.len() - 1] as usize].0;
        let module = *self.modules.entry(outer.module).or_insert_with(|| match outer.module {
            "" => ModuleId::UNKNOWN,
            path => profile.modules.intern(Module { path: path.into(), kind: module_kind(path), ..Module::default() }),
        });
        let named = group.iter().map(|&index| &self.frames[index as usize].0).filter(|text| !text.symbol.is_empty());
        let frames = named.map(|text| {
            let name = demangle(text.symbol);
            let system_name = strings.intern(if name == text.symbol { "" } else { text.symbol });
            let function = profile.function(strings.intern(&name), system_name, module);
            Frame { function, file: strings.intern(text.file), line: text.line }
        });
        let frames: Vec<_> = frames.collect();
        if frames.is_empty() {
            profile.location_at(module, outer.address)
        } else {
            profile.add_location(module, outer.address, frames)
        }
    }

    fn add_sample(&mut self, header: &Header<'a>, stack: StackId) {
        let thread = self.thread(header);
        let Recording { profile, problems, .. } = &mut self.recording;
        let event = *self.events.entry(header.event).or_insert_with(|| {
            let name = if header.event.is_empty() { "samples" } else { header.event }.to_owned();
            // Without periods every sample weighs 1, whatever the event counts.
            let unit = if header.period.is_some() { Unit::of_perf_event(&name) } else { Unit::Count };
            profile.events.push(Event { name, unit, timed: header.time.is_some(), ..Event::default() });
            profile.events.len() - 1
        });
        let (time, cpu, weight) = (header.time.unwrap_or(0), header.cpu.unwrap_or(NO_CPU), header.period.unwrap_or(1));
        profile.events[event].samples.push(Sample { time, thread, cpu, stack, weight, ..Sample::default() });
        profile.sample_records += 1;
        problems.note("unread_event_fields", first_word(header.rest).0.contains('=').into(), || {
            "tracepoints count as samples, without their fields; open the perf.data file to get a trace".to_owned()
        });
    }

    /// The text does not say when a thread ends or runs another program, so each name of a number is a thread.
    fn thread(&mut self, header: &Header<'a>) -> ThreadId {
        let tid = header.tid.unwrap_or(-1);
        let is_number = |name: &str| name.strip_prefix(':').is_some_and(|number| number.parse() == Ok(tid));
        let name = if header.name == "<...>" || is_number(header.name) { "" } else { header.name };
        let Recording { tasks, strings, .. } = &mut self.recording;
        if name.is_empty() {
            return if tid == -1 { ThreadId::UNKNOWN } else { tasks.thread(tid, header.pid, header.time) };
        }
        let generation = self.generations.get(&tid).copied().unwrap_or(0);
        *self.threads.entry((tid, generation, header.pid, name)).or_insert_with(|| {
            let mut thread = tasks.thread(tid, header.pid, header.time);
            if tid == -1 || !tasks.threads[thread].name.is_empty() {
                thread = tasks.add_thread(tid, tasks.threads[thread].process, header.time);
            }
            tasks.threads[thread].name = strings.intern(name);
            thread
        })
    }

    fn add_record(&mut self, header: &Header<'a>) {
        let (record, time) = (&header.event[RECORD.len()..], header.time.unwrap_or(0));
        let Recording { tasks, problems, .. } = &mut self.recording;
        if let Some(count) = record.strip_prefix("LOST lost ").and_then(|count| count.parse().ok()) {
            problems.gaps.push(Gap { cpu: header.cpu, start: time, end: time, count });
            problems.warn("lost_samples", count, || {
                "perf could not keep up; record at a lower rate or with a larger buffer (-m)".to_owned()
            });
        } else if let Some((pid, tid)) = record.strip_prefix("FORK(").and_then(pid_and_tid) {
            let process = if pid == tid { tasks.start_process(pid, header.time) } else { tasks.process(pid) };
            if process != ProcessId::UNKNOWN && tid != -1 {
                tasks.add_thread(tid, process, header.time);
                *self.generations.entry(tid).or_default() += 1;
            }
        }
    }
}

/// Reads `pid:tid)`.
fn pid_and_tid(text: &str) -> Option<(Pid, Pid)> {
    let (pid, tid) = text.split_once(')')?.0.split_once(':')?;
    Some((pid.parse().ok()?, tid.parse().ok()?))
}
