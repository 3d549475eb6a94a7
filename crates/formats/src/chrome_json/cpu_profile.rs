//! V8's CPU profiles: streamed in `ProfileChunk` events, whole in a `CpuProfile` event, or alone in a `.cpuprofile`.

use proftrace_model::{Event, LocationId, Nanos, Recording, Sample, ThreadId, Unit};
use rustc_hash::FxHashMap;

use super::call_tree::{CallTree, add_location};
use super::json::{Json, Raw};

pub const WHOLE_PROFILE_EVENT: &str = "CpuProfile";
/// The name of the event that holds the samples.
const EVENT: &str = "javascript";

/// The samples of one thread.
#[derive(Default)]
struct CpuProfile<'a> {
    thread: ThreadId,
    start: Option<Nanos>,
    /// When each chunk was written, the object with its nodes and samples, and the object with its times.
    chunks: Vec<(Nanos, Raw<'a>, Raw<'a>)>,
}

#[derive(Default)]
pub struct CpuProfiles<'a> {
    profiles: Vec<CpuProfile<'a>>,
    by_id: FxHashMap<u64, usize>,
}

impl<'a> CpuProfiles<'a> {
    /// Only this event comes from the profiled thread. The chunks come from the profiler's.
    pub fn start(&mut self, id: u64, thread: ThreadId, time: Nanos, data: Raw<'a>) {
        if self.by_id.get(&id).is_some_and(|&earlier| self.profiles[earlier].start.is_some()) {
            self.by_id.remove(&id);
        }
        let profile = self.streamed(id, thread);
        (profile.thread, profile.start) = (thread, data.member("startTime").nanos().or(Some(time)));
    }

    pub fn add_chunk(&mut self, id: u64, thread: ThreadId, time: Nanos, data: Raw<'a>) {
        self.streamed(id, thread).chunks.push((time, data.member("cpuProfile"), data));
    }

    pub fn add_whole(&mut self, thread: ThreadId, profile: Raw<'a>) {
        let start = Some(stated_time(profile, "startTime").unwrap_or(0));
        self.profiles.push(CpuProfile { thread, start, chunks: vec![(0, profile, profile)] });
    }

    fn streamed(&mut self, id: u64, thread: ThreadId) -> &mut CpuProfile<'a> {
        let index = *self.by_id.entry(id).or_insert_with(|| {
            self.profiles.push(CpuProfile { thread, ..CpuProfile::default() });
            self.profiles.len() - 1
        });
        &mut self.profiles[index]
    }

    pub fn finish(self, recording: &mut Recording) {
        self.profiles.into_iter().for_each(|profile| profile.add_to(recording));
    }
}

/// A profile's start or end. The old form, which has a `head`, states them in seconds.
fn stated_time(profile: Raw<'_>, name: &str) -> Option<Nanos> {
    let [time, head] = profile.members([name, "head"]);
    if head.is_absent() { time.nanos() } else { Some((time.bare().parse::<f64>().ok()? * 1e9).round() as Nanos) }
}

/// A profile's nodes, and how many samples each claims.
#[derive(Default)]
struct Nodes<'a> {
    tree: CallTree<'a>,
    hits: Vec<(Raw<'a>, i64)>,
}

impl<'a> CpuProfile<'a> {
    fn add_to(mut self, recording: &mut Recording) {
        self.chunks.sort_by_key(|chunk| chunk.0);
        let mut nodes = Nodes::default();
        for &(_, profile, _) in &self.chunks {
            let [list, head] = profile.members(["nodes", "head"]);
            list.elements().for_each(|node| nodes.add_listed(node, recording));
            nodes.add_nested(head, recording);
        }
        let Some(&(_, _, last_times)) = self.chunks.last() else { return };
        let (start, end) = (self.start.unwrap_or(self.chunks[0].0), stated_time(last_times, "endTime"));
        recording.problems.warn("unplaced_profiles", self.start.is_none().into(), || {
            "the trace lost their first events, so their thread and start are guesses; use a larger buffer".to_owned()
        });

        let (mut samples, mut time, mut all_timed) = (Vec::new(), start, true);
        for &(_, profile, times) in &self.chunks {
            let [mut deltas, mut stamps, mut lines] =
                times.members(["timeDeltas", "timestamps", "lines"]).map(Raw::elements);
            for node in profile.member("samples").elements() {
                let delta = deltas.next().and_then(Raw::nanos).map(|delta| time.saturating_add(delta));
                let stated = delta.or_else(|| stamps.next()?.nanos());
                all_timed &= stated.is_some();
                time = stated.unwrap_or(time);
                let line = lines.next().and_then(|line| line.bare().parse().ok()).unwrap_or(0);
                let stack = nodes.tree.stack(node, line, recording);
                samples.push(Sample { time, thread: self.thread, stack, ..Sample::default() });
            }
        }
        let timed = all_timed && !samples.is_empty();
        if samples.is_empty() {
            samples.extend(nodes.hits.iter().map(|&(node, count)| {
                let stack = nodes.tree.stack(node, 0, recording);
                Sample { thread: self.thread, stack, count, ..Sample::default() }
            }));
        }
        let total = samples.iter().fold(0i64, |sum, sample| sum.saturating_add(sample.count));
        if total == 0 {
            return;
        }
        let duration = end.map(|end| end.saturating_sub(start)).filter(|&duration| duration > 0);
        let (name, unit) = match duration {
            _ if timed => {
                weigh_by_time(&mut samples, start, end);
                (EVENT.to_owned(), Unit::Nanoseconds)
            }
            Some(duration) => {
                samples.iter_mut().for_each(|row| (row.time, row.weight) = (0, duration / total * row.count));
                (EVENT.to_owned(), Unit::Nanoseconds)
            }
            None => {
                samples.iter_mut().for_each(|row| (row.time, row.weight) = (0, row.count));
                (format!("{EVENT} hits"), Unit::Count)
            }
        };
        let events = &mut recording.profile.events;
        let event = events.iter().position(|event| event.name == name).unwrap_or(events.len());
        if event == events.len() {
            events.push(Event { name, unit, timed, ..Event::default() });
        }
        events[event].samples.extend(samples);
        recording.profile.sample_records = recording.profile.sample_records.saturating_add(total);
    }
}

/// A sample lasts until the next, and the last for the average, within the profile. V8 writes some out of order.
fn weigh_by_time(samples: &mut [Sample], start: Nanos, end: Option<Nanos>) {
    samples.sort_by_key(|sample| sample.time);
    let (first, last) = (samples[0].time, samples[samples.len() - 1].time);
    let average = last.saturating_sub(first).checked_div(samples.len() as i64 - 1);
    let mut next = last.saturating_add(average.unwrap_or(last.saturating_sub(start).max(0)));
    next = end.filter(|&end| end >= last).map_or(next, |end| end.min(next));
    for sample in samples.iter_mut().rev() {
        sample.weight = std::mem::replace(&mut next, sample.time).saturating_sub(sample.time);
    }
}

impl<'a> Nodes<'a> {
    fn add_listed(&mut self, node: Raw<'a>, recording: &mut Recording) {
        let [id, frame, parent, children, hits] = node.members(["id", "callFrame", "parent", "children", "hitCount"]);
        self.add(id, hits, location(frame.members(FRAME_MEMBERS), 1, recording));
        self.tree.set_parent(id, parent);
        children.elements().for_each(|child| self.tree.set_parent(child, id));
    }

    fn add(&mut self, id: Raw<'a>, hits: Raw<'a>, location: Option<LocationId>) {
        self.tree.set_location(id, location);
        self.hits.extend(hits.int().filter(|&hits| hits > 0).map(|hits| (id, hits)));
    }

    /// Reads the old form, in which each node holds its children. A stack of open nodes stands in for recursion.
    fn add_nested(&mut self, head: Raw<'a>, recording: &mut Recording) -> Option<()> {
        #[derive(Default)]
        struct Open<'a> {
            id: Raw<'a>,
            hits: Raw<'a>,
            frame: [Raw<'a>; 4],
            children: Vec<Raw<'a>>,
        }
        let (mut json, mut open) = (Json::at(head.0, 0), Vec::<Open<'a>>::new());
        loop {
            if json.eat(b'{') {
                open.push(Open::default());
            } else if json.eat(b'}') {
                let node = open.pop()?;
                self.add(node.id, node.hits, location(node.frame, 0, recording));
                node.children.into_iter().for_each(|child| self.tree.set_parent(child, node.id));
                open.last_mut()?.children.push(node.id);
            } else if !json.eat(b']') {
                let (key, node) = (json.key()?, open.last_mut()?);
                match (key, FRAME_MEMBERS.iter().position(|&name| name == key)) {
                    ("children", _) if json.eat(b'[') => {}
                    ("id", _) => node.id = json.value()?,
                    ("hitCount", _) => node.hits = json.value()?,
                    (_, Some(index)) => node.frame[index] = json.value()?,
                    _ => _ = json.value()?,
                }
            }
        }
    }
}

const FRAME_MEMBERS: [&str; 4] = ["functionName", "url", "lineNumber", "columnNumber"];

/// `shift` is what makes the file's lines and columns count from 1.
fn location([name, url, line, column]: [Raw<'_>; 4], shift: u32, recording: &mut Recording) -> Option<LocationId> {
    let [line, column] = [line, column].map(|raw| raw.bare().parse().map_or(0, |n: u32| n.saturating_add(shift)));
    let name = match &*name.text() {
        "(root)" => return None,
        // Their place keeps a script's anonymous functions apart.
        "" | "(anonymous function)" if line > 0 => format!("(anonymous:{line}:{column})"),
        "" => "(anonymous)".to_owned(),
        name => name.to_owned(),
    };
    Some(add_location(&name, &url.text(), line, recording))
}
