//! Gives events their meaning, by their phase.

use std::hash::{BuildHasher, Hash};

use proftrace_model::trace::{
    Arg, ArgSetId, Counter, FlowAnchor, FlowStep, Owner, SliceId, SliceLabel, Track, TrackId, TrackKind, UNFINISHED,
    Value,
};
use proftrace_model::{Id, Nanos, ProcessId, Recording, StringId};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::cpu_profile::{CpuProfiles, WHOLE_PROFILE_EVENT};
use super::events::{Event, Part};
use super::json::Raw;
use super::operations::{AsyncEvent, Operations};
use super::samples::Samples;
use super::tasks::TaskIds;

pub struct Timeline<'a, 'r> {
    pub recording: &'r mut Recording,
    pub tasks: TaskIds<'a>,
    pub samples: Samples<'a>,
    pub cpu_profiles: CpuProfiles<'a>,
    operations: Operations,
    thread_tracks: FxHashMap<(Raw<'a>, Raw<'a>), TrackId>,
    counter_tracks: FxHashMap<(ProcessId, StringId, &'a str, StringId), TrackId>,
}

impl<'a, 'r> Timeline<'a, 'r> {
    pub fn new(recording: &'r mut Recording) -> Self {
        let (tasks, samples, cpu_profiles, operations, thread_tracks, counter_tracks) = Default::default();
        Self { recording, tasks, samples, cpu_profiles, operations, thread_tracks, counter_tracks }
    }

    pub fn add_part(&mut self, part: Part<'a>) {
        let strings: Vec<_> = part.strings.iter().map(|text| self.recording.strings.intern(text)).collect();
        let own = |arg: &Arg| {
            let value = arg.value.text().map_or(arg.value, |text| Value::Text(strings[text.index()]));
            Arg { key: strings[arg.key.index()], value }
        };
        let add_set = |set| self.recording.trace.args.add(part.args[ArgSetId::from_index(set)].iter().map(own));
        let sets: Vec<_> = (0..=part.arg_sets).map(add_set).collect();
        for event in &part.events {
            let (name, category) = (strings[event.name.index()], strings[event.category.index()]);
            let label = SliceLabel { name, category, args: sets[event.args.index()] };
            match (event.phase, event.time) {
                (b'M', _) => self.add_metadata(event, name),
                (0, _) | (_, None) => self.recording.problems.warn("incomplete_events", 1, || {
                    let name = &self.recording.strings[name];
                    format!("they lack a phase or a time in microseconds and were left out; the first is {name:?}")
                }),
                (_, Some(time)) => self.add_event(event, time, label),
            }
        }
    }

    pub fn finish(mut self) {
        self.operations.finish(&mut self.recording.trace);
        self.cpu_profiles.finish(self.recording);
        self.samples.finish(&mut self.tasks, self.recording);
    }

    #[inline]
    fn add_event(&mut self, event: &Event<'a>, time: Nanos, label: SliceLabel) {
        match event.phase {
            b'B' | b'X' => {
                let (track, trace) = (self.thread_track(event), &mut self.recording.trace);
                let slice = match event.phase {
                    b'B' => trace.begin(track, time, label),
                    _ => trace.complete(track, time, event.duration.unwrap_or(UNFINISHED), label),
                };
                self.bind_flow(event, time, slice);
            }
            b'E' => {
                let track = self.thread_track(event);
                self.recording.trace.end(track, time, label.name, label.args);
            }
            b'I' | b'i' if &self.recording.strings[label.name] == WHOLE_PROFILE_EVENT => {
                self.add_sample(event, time, label)
            }
            b'I' | b'i' | b'R' => self.add_instant(event, time, label),
            b'b' | b'e' | b'n' | b'S' | b'T' | b'p' | b'F' => {
                // The old phases do not nest, so their name is part of what pairs them.
                let name = (!matches!(event.phase, b'b' | b'e' | b'n')).then_some(label.name);
                let id = identity(event, (label.category, name));
                let process = self.tasks.process(event.pid, self.recording);
                self.operations.add(AsyncEvent { id, process, phase: event.phase, time, label });
            }
            b's' | b't' | b'f' => self.add_flow(event, time, label),
            b'C' => self.add_counters(event, time, label),
            b'P' => self.add_sample(event, time, label),
            phase => self.count_unread(phase, label),
        }
    }

    fn count_unread(&mut self, phase: u8, label: SliceLabel) {
        self.recording.problems.note("unread_events", 1, || {
            let (name, phase) = (&self.recording.strings[label.name], char::from(phase));
            format!("object snapshots, memory dumps and the like are not read; the first is {name:?}, phase {phase:?}")
        });
    }

    #[inline]
    fn thread_track(&mut self, event: &Event<'a>) -> TrackId {
        *self.thread_tracks.entry((event.pid, event.tid)).or_insert_with(|| {
            let thread = self.tasks.thread(event.pid, event.tid, self.recording);
            self.recording.trace.tracks.of_thread(thread)
        })
    }

    fn add_instant(&mut self, event: &Event<'a>, time: Nanos, label: SliceLabel) {
        let owner = match event.whole.member("s").bare() {
            "g" => Some(Owner::Global),
            "p" => Some(Owner::Process(self.tasks.process(event.pid, self.recording))),
            _ => None,
        };
        let track = match owner {
            Some(owner) => self.recording.trace.tracks.intern(Track::new(owner, TrackKind::Slices, StringId::EMPTY)),
            None => self.thread_track(event),
        };
        let slice = self.recording.trace.instant(track, time, label);
        self.bind_flow(event, time, slice);
    }

    fn add_flow(&mut self, event: &Event<'a>, time: Nanos, label: SliceLabel) {
        let track = self.thread_track(event);
        let (anchor, step) = match event.phase {
            b's' => (FlowAnchor::Enclosing(track), FlowStep::Begin),
            b't' => (FlowAnchor::Enclosing(track), FlowStep::Step),
            _ if event.binds_to_enclosing => (FlowAnchor::Enclosing(track), FlowStep::End),
            _ => (FlowAnchor::Next(track), FlowStep::End),
        };
        self.recording.trace.flow(identity(event, (label.category, label.name)), time, anchor, step);
    }

    /// Adds the flow that a slice names itself.
    #[inline]
    fn bind_flow(&mut self, event: &Event<'a>, time: Nanos, slice: SliceId) {
        if event.whole.is_absent() {
            return;
        }
        let [id, flows_in, flows_out] = event.whole.members(["bind_id", "flow_in", "flow_out"]);
        let step = match (flows_in.bare() == "true", flows_out.bare() == "true") {
            (false, false) => return,
            (false, true) => FlowStep::Begin,
            (true, true) => FlowStep::Step,
            (true, false) => FlowStep::End,
        };
        self.recording.trace.flow(FxBuildHasher.hash_one(id.bare()), time, FlowAnchor::Slice(slice), step);
    }

    /// Each argument is a series. The one called `value` takes the event's name alone.
    fn add_counters(&mut self, event: &Event<'a>, time: Nanos, label: SliceLabel) {
        let (process, id) = (self.tasks.process(event.pid, self.recording), event.id.bare());
        let Recording { trace, strings, problems, .. } = self.recording;
        for &Arg { key, value } in &trace.args[label.args] {
            let value = value.text().map_or(Some(value), |text| Value::parse_number(&strings[text]));
            let Some(value) = value.filter(|value| value.float().is_some()) else {
                problems.warn("unreadable_counters", 1, || {
                    format!("their values are not numbers; the first is {:?}", &strings[label.name])
                });
                continue;
            };
            let track = *self.counter_tracks.entry((process, label.name, id, key)).or_insert_with(|| {
                let words = [&strings[label.name], id, if &strings[key] == "value" { "" } else { &strings[key] }];
                let name = words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
                trace.tracks.intern(Track::new(Owner::Process(process), TrackKind::Counter, strings.intern(&name)))
            });
            trace.counters.push(Counter { time, track, value });
        }
    }

    fn add_sample(&mut self, event: &Event<'a>, time: Nanos, label: SliceLabel) {
        let thread = self.tasks.thread(event.pid, event.tid, self.recording);
        let (id, data) = (identity(event, event.pid.bare()), event.raw_args.member("data"));
        match &self.recording.strings[label.name] {
            "Profile" => self.cpu_profiles.start(id, thread, time, data),
            "ProfileChunk" => self.cpu_profiles.add_chunk(id, thread, time, data),
            WHOLE_PROFILE_EVENT => self.cpu_profiles.add_whole(thread, data.member("cpuProfile")),
            _ if event.whole.members(["sf", "stack"]) == [Raw::default(); 2] => self.count_unread(event.phase, label),
            _ => self.samples.rows.push(event.whole),
        }
    }

    fn add_metadata(&mut self, event: &Event<'a>, kind: StringId) {
        let [name, number] = event.raw_args.members(["name", "number"]);
        let recording = &mut *self.recording;
        match &recording.strings[kind] {
            "process_name" => {
                let process = self.tasks.process(event.pid, recording);
                recording.tasks.processes[process].name = recording.strings.intern(&name.text());
            }
            "thread_name" => {
                let thread = self.tasks.thread(event.pid, event.tid, recording);
                recording.tasks.threads[thread].name = recording.strings.intern(&name.text());
            }
            "num_cpus" => recording.trace.cpu_count = number.bare().parse::<u16>().unwrap_or(0).into(),
            "trace_buffer_overflowed" => recording.problems.warn("overflowed_buffers", 1, || {
                "a process filled its trace buffer and lost events; trace fewer categories or for less time".to_owned()
            }),
            _ => {}
        }
    }
}

/// One number for an event's id and whatever else qualifies it.
fn identity(event: &Event<'_>, qualifier: impl Hash) -> u64 {
    let [id2, scope] = event.whole.members(["id2", "scope"]);
    let [local, global] = id2.members(["local", "global"]);
    let (id, process) = match (local.is_absent(), global.is_absent()) {
        (false, _) => (local, event.pid.bare()),
        (true, false) => (global, ""),
        (true, true) => (event.id, ""),
    };
    FxBuildHasher.hash_one((qualifier, scope.bare(), process, id.bare()))
}
