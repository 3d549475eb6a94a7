//! Samples whose stacks are in the trace's `stackFrames`, or spelled out in the sample.

use std::borrow::Cow;

use proftrace_model::{Event, ModuleId, NO_CPU, Recording, Sample, StackEnd, Unit};
use rustc_hash::FxHashMap;

use super::call_tree::{CallTree, add_location};
use super::json::Raw;
use super::tasks::TaskIds;

#[derive(Default)]
pub struct Samples<'a> {
    pub stack_frames: Raw<'a>,
    /// The elements of the top-level `samples`, and events of phase `P`.
    pub rows: Vec<Raw<'a>>,
}

impl<'a> Samples<'a> {
    pub fn finish(self, tasks: &mut TaskIds<'a>, recording: &mut Recording) {
        if self.rows.is_empty() {
            return;
        }
        let mut tree = CallTree::default();
        for (id, frame) in self.stack_frames.entries() {
            let [name, category, parent] = frame.members(["name", "category", "parent"]);
            tree.set_location(Raw(id), Some(add_location(&name.text(), &category.text(), 0, recording)));
            tree.set_parent(Raw(id), parent);
        }
        let known = recording.profile.events.iter().map(|event| Cow::from(event.name.clone()));
        let (mut events, mut spelled_out) = (known.zip(0..).collect::<FxHashMap<_, _>>(), FxHashMap::default());
        for row in self.rows {
            let [name, time, pid, tid, comm, cpu, weight, leaf, frames] =
                row.members(["name", "ts", "pid", "tid", "comm", "cpu", "weight", "sf", "stack"]);
            let stack = match frames.is_absent() {
                true => tree.stack(leaf, 0, recording),
                false => *spelled_out.entry(frames).or_insert_with(|| {
                    let root_first = frames.elements().map(|frame| add_location(&frame.text(), "", 0, recording));
                    let mut locations: Vec<_> = root_first.collect();
                    if locations.is_empty() {
                        locations.push(recording.profile.location_at(ModuleId::UNKNOWN, 0));
                    }
                    recording.profile.stacks.push(locations.into_iter().rev(), StackEnd::Given)
                }),
            };
            let thread = tasks.thread(pid, tid, recording);
            if recording.tasks.threads[thread].name.is_empty() {
                recording.tasks.threads[thread].name = recording.strings.intern(&comm.text());
            }
            let name = if name.is_absent() { "samples".into() } else { name.text() };
            let event = *events.entry(name).or_insert_with_key(|name| {
                let (name, events) = (name.to_string(), &mut recording.profile.events);
                let unit = if weight.is_absent() { Unit::Count } else { Unit::of_perf_event(&name) };
                events.push(Event { name, unit, timed: !time.is_absent(), ..Event::default() });
                events.len() - 1
            });
            let (time, cpu) = (time.nanos().unwrap_or(0), cpu.bare().parse().unwrap_or(NO_CPU));
            let sample = Sample { time, thread, cpu, stack, weight: weight.int().unwrap_or(1), ..Sample::default() };
            recording.profile.events[event].samples.push(sample);
            recording.profile.sample_records = recording.profile.sample_records.saturating_add(1);
        }
    }
}
