//! Writes slices, counters and flows as track events, except for those that kernel events give again.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;

use proftrace_model::trace::{Arg, Owner, Slice, SliceId, TrackId, TrackKind, UNFINISHED, Value, end_time};
use proftrace_model::{Id, Nanos, ProcessId, Recording, StringId, Strings};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Output, iid, write_text};
use crate::perfetto::schema::{
    annotation, counter_descriptor, event_type, interned, legacy_event, packet, process_descriptor, sequence_flag,
    thread_descriptor, track_descriptor, track_event,
};
use crate::protobuf::Writer;

pub fn write(recording: &Recording, out: &mut Output<'_>) -> io::Result<()> {
    let trace = &recording.trace;
    let counters =
        || trace.counters.iter().filter(|counter| trace.kernel_counter_tracks.binary_search(&counter.track).is_err());
    if trace.slices.len() == trace.kernel_slices.len() && counters().next().is_none() {
        return Ok(());
    }
    let sequence = out.new_sequence();
    out.packet(sequence, |out| _ = out.uint(packet::SEQUENCE_FLAGS, sequence_flag::STATE_CLEARED.into()))?;
    let (uuids, owners, interned, flows) = Default::default();
    let mut writer = TrackWriter { recording, out, sequence, last_uuid: 0, uuids, owners, interned, flows };
    writer.place_flows()?;
    for slices in trace.slice_order.chunk_by(|a, b| trace.slices.track[a.index()] == trace.slices.track[b.index()]) {
        let track = trace.slices.track[slices[0].index()];
        if !matches!(trace.tracks[track].kind, TrackKind::GpuQueue | TrackKind::Frames) {
            writer.write_slices(
                track,
                slices.iter().copied().filter(|slice| !trace.kernel_slices.contains(&slice.index())),
            )?;
        }
    }
    for counter in counters() {
        let uuid = writer.uuid(counter.track)?;
        writer.out.timed(sequence, counter.time, packet::TRACK_EVENT, |out| {
            out.uint(track_event::TYPE, event_type::COUNTER.into()).uint(track_event::TRACK, uuid);
            match counter.value {
                Value::Int(number) => out.int(track_event::VALUE, number),
                other => out.double(track_event::DOUBLE_VALUE, other.float().unwrap_or(0.0)),
            };
        })?;
    }
    Ok(())
}

/// A Perfetto track. Its slices must nest, so those that overlap otherwise go to further lanes.
struct Lane {
    uuid: u64,
    /// Each open slice with its end, outermost first.
    open: Vec<(SliceId, Nanos)>,
}

struct TrackWriter<'a, 'b> {
    recording: &'a Recording,
    out: &'a mut Output<'b>,
    sequence: u32,
    last_uuid: u64,
    uuids: FxHashMap<TrackId, u64>,
    owners: FxHashMap<Owner, u64>,
    interned: FxHashSet<(u32, StringId)>,
    /// The flows that start or end at each slice, as the field and the id.
    flows: FxHashMap<SliceId, Vec<(u32, u64)>>,
}

impl TrackWriter<'_, '_> {
    fn describe(&mut self, content: impl FnOnce(&mut Writer)) -> io::Result<u64> {
        self.last_uuid += 1;
        let uuid = self.last_uuid;
        let descriptor = |out: &mut Writer| content(out.uint(track_descriptor::UUID, uuid));
        self.out.timed(self.sequence, self.out.start, packet::TRACK_DESCRIPTOR, descriptor)?;
        Ok(uuid)
    }

    /// The track of a thread or process, or one that groups those of a CPU or GPU.
    fn owner_uuid(&mut self, owner: Owner) -> io::Result<u64> {
        if let Some(&uuid) = self.owners.get(&owner) {
            return Ok(uuid);
        }
        let Recording { strings, tasks, .. } = self.recording;
        let uuid = match owner {
            Owner::Global | Owner::Process(ProcessId::UNKNOWN) => 0,
            Owner::Cpu(cpu) => self.describe(|out| _ = out.bytes(track_descriptor::NAME, format!("CPU {cpu}")))?,
            Owner::Gpu(gpu) => self.describe(|out| _ = out.bytes(track_descriptor::NAME, format!("GPU {gpu}")))?,
            Owner::Process(process) => {
                let (pid, name) = (self.out.numbers.pids[process], &strings[tasks.process_name(process)]);
                let content =
                    |out: &mut Writer| _ = out.int(process_descriptor::PID, pid).bytes(process_descriptor::NAME, name);
                self.describe(|out| _ = out.message(track_descriptor::PROCESS, content))?
            }
            Owner::Thread(thread) => {
                let ((pid, tid), name) = (self.out.numbers.of_thread(thread), &strings[tasks.threads[thread].name]);
                let content = |out: &mut Writer| {
                    out.int(thread_descriptor::PID, pid)
                        .int(thread_descriptor::TID, tid)
                        .bytes(thread_descriptor::NAME, name);
                };
                self.describe(|out| _ = out.message(track_descriptor::THREAD, content))?
            }
        };
        Ok(*self.owners.entry(owner).or_insert(uuid))
    }

    fn uuid(&mut self, id: TrackId) -> io::Result<u64> {
        if let Some(&uuid) = self.uuids.get(&id) {
            return Ok(uuid);
        }
        // Ancestors are described first, and in a loop, since a file can nest its tracks to any depth.
        let tracks = &self.recording.trace.tracks;
        let outwards = std::iter::successors(Some(id), |&id| tracks[id].parent);
        let undescribed: Vec<_> = outwards.take_while(|id| !self.uuids.contains_key(id)).collect();
        for id in undescribed.into_iter().rev() {
            let is_main = tracks[id].kind == TrackKind::Slices && tracks[id].name.is_empty();
            let uuid = if is_main { self.owner_uuid(tracks[id].owner)? } else { self.new_lane(id)? };
            self.uuids.insert(id, uuid);
        }
        Ok(self.uuids[&id])
    }

    /// Viewers show lanes with one parent and name as one row.
    fn new_lane(&mut self, id: TrackId) -> io::Result<u64> {
        let Recording { strings, trace, .. } = self.recording;
        let track = &trace.tracks[id];
        let parent = match track.parent {
            Some(parent) => self.uuid(parent)?,
            None => self.owner_uuid(track.owner)?,
        };
        self.describe(|out| {
            out.bytes(track_descriptor::NAME, &strings[track.name]);
            if parent != 0 {
                out.uint(track_descriptor::PARENT, parent);
            }
            if track.kind == TrackKind::Counter {
                out.message(track_descriptor::COUNTER, |out| {
                    _ = out.bytes(counter_descriptor::UNIT_NAME, &strings[track.unit])
                });
            }
        })
    }

    fn place_flows(&mut self) -> io::Result<()> {
        let trace = &self.recording.trace;
        for (flow, id) in trace.flows.iter().zip(1..) {
            let [from, to] = [flow.from, flow.to].map(|slice| trace.slices.get(slice.index()));
            if (from.time, from.track, from.depth, flow.from) < (to.time, to.track, to.depth, flow.to) {
                self.flows.entry(flow.from).or_default().push((track_event::FLOWS, id));
                self.flows.entry(flow.to).or_default().push((track_event::ENDING_FLOWS, id));
                continue;
            }
            // Flows run from the earlier begin to the later. Only legacy events can point into a slice under way.
            for (track, phase) in [(from.track, b's'), (to.track, b'f')] {
                let uuid = self.uuid(track)?;
                self.out.timed(self.sequence, from.time, packet::TRACK_EVENT, |out| {
                    out.uint(track_event::TRACK, uuid)
                        .bytes(track_event::NAME, "flow")
                        .bytes(track_event::CATEGORIES, "flow");
                    out.message(track_event::LEGACY, |out| {
                        out.uint(legacy_event::PHASE, phase.into()).uint(legacy_event::GLOBAL_ID, id);
                        out.uint(legacy_event::BIND_TO_ENCLOSING, 1);
                    });
                })?;
            }
        }
        Ok(())
    }

    fn write_slices(&mut self, track: TrackId, slices: impl Iterator<Item = SliceId>) -> io::Result<()> {
        let mut lanes: Vec<Lane> = Vec::new();
        // The lane of each open slice outside the first lane, and when each further lane becomes free.
        let mut moved: FxHashMap<SliceId, usize> = FxHashMap::default();
        let mut spare: BinaryHeap<Reverse<(Nanos, usize)>> = BinaryHeap::new();
        for id in slices {
            if lanes.is_empty() {
                lanes.push(Lane { uuid: self.uuid(track)?, open: Vec::new() });
            }
            let slice = self.recording.trace.slices.get(id.index());
            let end = end_time(slice.time, slice.duration, Nanos::MAX);
            let mut index = moved.get(&slice.parent).copied().unwrap_or(0);
            self.close(&mut lanes[index], slice.time, slice.parent)?;
            let fits =
                lanes[index].open.last().is_none_or(|&(outer, outer_end)| outer == slice.parent && end <= outer_end);
            if !fits || index != 0 && lanes[index].open.is_empty() {
                let free = spare.peek().is_some_and(|lane| lane.0.0 <= slice.time).then(|| spare.pop()).flatten();
                index = free.map_or(lanes.len(), |lane| lane.0.1);
                if free.is_none() {
                    lanes.push(Lane { uuid: self.new_lane(track)?, open: Vec::new() });
                }
                self.close(&mut lanes[index], slice.time, SliceId::NONE)?;
                spare.push(Reverse((end, index)));
            }
            if index != 0 {
                moved.insert(id, index);
            }
            self.write_begin(id, &slice, lanes[index].uuid)?;
            if slice.duration != 0 {
                lanes[index].open.push((id, end));
            }
        }
        lanes.iter_mut().try_for_each(|lane| self.close(lane, Nanos::MAX, SliceId::NONE))
    }

    /// Ends the lane's slices that are over by `time`, as far out as `parent`.
    fn close(&mut self, lane: &mut Lane, time: Nanos, parent: SliceId) -> io::Result<()> {
        while let Some((slice, end)) = lane.open.pop_if(|open| open.0 != parent && open.1 <= time) {
            if self.recording.trace.slices.duration[slice.index()] != UNFINISHED {
                self.out.timed(self.sequence, end, packet::TRACK_EVENT, |out| {
                    out.uint(track_event::TYPE, event_type::END.into()).uint(track_event::TRACK, lane.uuid);
                })?;
            }
        }
        Ok(())
    }

    fn write_begin(&mut self, id: SliceId, slice: &Slice, uuid: u64) -> io::Result<()> {
        let Recording { strings, trace, .. } = self.recording;
        let (args, time) = (&trace.args[slice.args], self.out.time(slice.time));
        self.out.packet(self.sequence, |out| {
            out.uint(packet::TIMESTAMP, time).uint(packet::SEQUENCE_FLAGS, sequence_flag::NEEDS_STATE.into());
            let names = [(interned::EVENT_NAMES, slice.name), (interned::CATEGORIES, slice.category)];
            let keys = args.iter().map(|arg| (interned::ANNOTATION_NAMES, arg.key));
            let mut new = names.into_iter().chain(keys).filter(|&entry| self.interned.insert(entry)).peekable();
            if new.peek().is_some() {
                out.message(packet::INTERNED_DATA, |out| {
                    new.for_each(|(table, text)| write_text(table, iid(text), strings[text].as_bytes(), out));
                });
            }
            out.message(packet::TRACK_EVENT, |out| {
                let kind = if slice.duration == 0 { event_type::INSTANT } else { event_type::BEGIN };
                out.uint(track_event::TYPE, kind.into()).uint(track_event::TRACK, uuid);
                out.uint(track_event::NAME_IID, iid(slice.name));
                if !slice.category.is_empty() {
                    out.uint(track_event::CATEGORY_IIDS, iid(slice.category));
                }
                args.iter().filter(|arg| arg.value != Value::Null).for_each(|arg| write_arg(arg, strings, out));
                self.flows.get(&id).into_iter().flatten().for_each(|&(field, flow)| _ = out.fixed64(field, flow));
            });
        })
    }
}

fn write_arg(arg: &Arg, strings: &Strings, out: &mut Writer) {
    out.message(track_event::ANNOTATIONS, |out| {
        out.uint(annotation::NAME_IID, iid(arg.key));
        match arg.value {
            Value::Null => out,
            Value::Int(number) => out.int(annotation::INT, number),
            Value::Uint(number) => out.uint(annotation::UINT, number),
            Value::Float(number) => out.double(annotation::DOUBLE, number),
            Value::Bool(flag) => out.uint(annotation::BOOL, flag.into()),
            Value::Text(text) => out.bytes(annotation::TEXT, &strings[text]),
        };
    });
}
