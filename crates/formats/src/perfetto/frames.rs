//! SurfaceFlinger's frame timeline, and the stations of each graphics buffer.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use proftrace_model::trace::{Arg, DisplayFrame, Owner, SliceLabel, Track, TrackKind, UNFINISHED, Value, end_time};
use proftrace_model::{Nanos, ProcessId, Recording};
use rustc_hash::FxHashMap;

use super::message::{Field, field, pick};
use super::schema::{buffer_event, display_frame, frame_end, frame_timeline, graphics_frame, surface_frame};
use super::threads::process_at;
use crate::protobuf::Fields;

/// The values of `GraphicsFrameEvent.BufferEventType`, from 1.
const BUFFER_EVENTS: [&str; 13] = [
    "Dequeue",
    "Queue",
    "Post",
    "AcquireFenceSignaled",
    "Latch",
    "HWCCompositionQueued",
    "FallbackComposition",
    "PresentFenceSignaled",
    "ReleaseFenceSignaled",
    "Modify",
    "Detach",
    "Attach",
    "Cancel",
];

struct Started {
    time: Nanos,
    duration: Nanos,
    process: ProcessId,
    frame: DisplayFrame,
    label: SliceLabel,
}

#[derive(Default)]
pub struct Timeline {
    frames: Vec<Started>,
    /// Indexes into `frames`, by cookie.
    open: FxHashMap<u64, usize>,
    stray_ends: u64,
}

impl Timeline {
    pub fn read(&mut self, message: &[u8], time: Nanos, recording: &mut Recording) {
        for (number, value) in Fields::new(message) {
            let fields = match number {
                frame_timeline::EXPECTED_DISPLAY | frame_timeline::ACTUAL_DISPLAY => {
                    use display_frame::*;
                    // No field has the number 0.
                    pick(value.bytes(), [COOKIE, TOKEN, 0, PID, 0, PRESENT, ON_TIME, GPU_COMPOSITION, JANK])
                }
                frame_timeline::EXPECTED_SURFACE | frame_timeline::ACTUAL_SURFACE => {
                    use surface_frame::*;
                    pick(
                        value.bytes(),
                        [COOKIE, TOKEN, DISPLAY_TOKEN, PID, LAYER, PRESENT, ON_TIME, GPU_COMPOSITION, JANK],
                    )
                }
                frame_timeline::END => {
                    match self.open.remove(&field(value.bytes(), frame_end::COOKIE).uint()) {
                        Some(index) => {
                            self.frames[index].duration = time.saturating_sub(self.frames[index].time).max(0)
                        }
                        None => self.stray_ends += 1,
                    }
                    continue;
                }
                _ => continue,
            };
            let actual = matches!(number, frame_timeline::ACTUAL_DISPLAY | frame_timeline::ACTUAL_SURFACE);
            self.start(fields, actual, time, recording);
        }
    }

    fn start(&mut self, fields: [Field<'_>; 9], actual: bool, time: Nanos, recording: &mut Recording) {
        let [cookie, token, display_token, pid, layer, present, on_time, gpu_composition, jank] = fields;
        let Recording { strings, trace, tasks, .. } = recording;
        let frame = DisplayFrame {
            actual,
            layer: strings.intern_bytes(layer.bytes()),
            token: token.int(),
            display_token: display_token.or(token).int(),
            present: present.uint() as u8,
            jank: jank.uint32(),
            ..DisplayFrame::default()
        };
        let name = if frame.layer.is_empty() { strings.intern("display frame") } else { frame.layer };
        let flag = |(key, flag): (&str, Field<'_>)| {
            flag.get(|flag| Arg { key: strings.intern(key), value: Value::Bool(flag.uint() != 0) })
        };
        let args = trace
            .args
            .add([(ON_TIME_ARG, on_time), (GPU_COMPOSITION_ARG, gpu_composition)].into_iter().filter_map(flag));
        self.open.insert(cookie.uint(), self.frames.len());
        let (process, label) = (process_at(tasks, pid.pid(), time), SliceLabel { args, ..name.into() });
        self.frames.push(Started { time, duration: UNFINISHED, process, frame, label });
    }

    /// Frames overlap without being part of one another, so each goes into a lane that is free.
    pub fn finish(mut self, recording: &mut Recording) {
        self.frames.sort_by_key(|frame| frame.time);
        let mut lanes: FxHashMap<_, BinaryHeap<Reverse<(Nanos, u64)>>> = FxHashMap::default();
        for Started { time, duration, process, frame, label } in self.frames {
            let lanes = lanes.entry((process, frame.actual)).or_default();
            let free = lanes.peek().is_some_and(|lane| lane.0.0 <= time).then(|| lanes.pop()).flatten();
            let key = free.map_or(lanes.len() as u64, |lane| lane.0.1);
            lanes.push(Reverse((end_time(time, duration, Nanos::MAX), key)));
            let name = recording.strings.intern(if frame.actual { "Actual Timeline" } else { "Expected Timeline" });
            let trace = &mut recording.trace;
            let track =
                trace.tracks.intern(Track { key, ..Track::new(Owner::Process(process), TrackKind::Frames, name) });
            let slice = trace.complete(track, time, duration, label);
            trace.frames.push(DisplayFrame { slice, ..frame });
        }
        recording
            .problems
            .note("stray_frame_ends", self.stray_ends, || "their frames began before the trace".to_owned());
    }
}

pub const ON_TIME_ARG: &str = "on_time_finish";
pub const GPU_COMPOSITION_ARG: &str = "gpu_composition";

pub fn read_buffer_event(message: &[u8], time: Nanos, recording: &mut Recording) {
    use buffer_event::*;
    let event = field(message, graphics_frame::BUFFER_EVENT).bytes();
    let [frame, kind, layer, duration, buffer] = pick(event, [FRAME, TYPE, LAYER, DURATION, BUFFER]);
    let Recording { strings, trace, .. } = recording;
    let name = strings.intern(BUFFER_EVENTS.get(kind.uint().wrapping_sub(1) as usize).unwrap_or(&"Unknown"));
    let track = Track::new(Owner::Global, TrackKind::Async, strings.intern(&format!("Buffers of {}", layer.text())));
    let track = trace.tracks.intern(Track { key: buffer.uint(), ..track });
    let arg = |(key, value): (&str, Field<'_>)| Arg { key: strings.intern(key), value: Value::unsigned(value.uint()) };
    let args = trace.args.add([("frame_number", frame), ("buffer_id", buffer)].map(arg));
    trace.complete(track, time, duration.int(), SliceLabel { args, ..name.into() });
}
