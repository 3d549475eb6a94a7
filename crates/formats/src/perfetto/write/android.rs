//! Writes what has packets of its own: GPU stages, the frame timeline and logs.

use std::io;

use proftrace_model::trace::{DisplayFrame, Owner, Slice, TrackKind, UNFINISHED, Value};
use proftrace_model::{Id, Recording, ThreadId};
use rustc_hash::FxHashSet;

use super::{Output, as_text, iid, write_text};
use crate::perfetto::frames::{GPU_COMPOSITION_ARG, ON_TIME_ARG};
use crate::perfetto::gpu::STAGE_NUMBERS;
use crate::perfetto::schema::{
    android_log, display_frame, frame_end, frame_timeline, interned, log_event, packet, pair, render_stage,
    sequence_flag, surface_frame,
};
use crate::protobuf::Writer;

pub fn write(recording: &Recording, out: &mut Output<'_>) -> io::Result<()> {
    write_stages(recording, out)?;
    write_frames(recording, out)?;
    write_logs(recording, out)
}

fn write_stages(recording: &Recording, out: &mut Output<'_>) -> io::Result<()> {
    let Recording { trace, strings, .. } = recording;
    let sequence = out.new_sequence();
    let mut written = FxHashSet::default();
    for slice in trace.slices.iter() {
        let track = &trace.tracks[slice.track];
        let (TrackKind::GpuQueue, Owner::Gpu(gpu)) = (track.kind, track.owner) else { continue };
        let time = out.time(slice.time);
        let flags = if written.is_empty() { sequence_flag::STATE_CLEARED } else { sequence_flag::NEEDS_STATE };
        out.packet(sequence, |out| {
            out.uint(packet::TIMESTAMP, time).uint(packet::SEQUENCE_FLAGS, flags.into());
            out.message(packet::INTERNED_DATA, |out| {
                for name in [track.name, slice.name].into_iter().filter(|&name| written.insert(name)) {
                    write_text(interned::GPU_SPECIFICATIONS, iid(name), strings[name].as_bytes(), out);
                }
            });
            out.message(packet::GPU_RENDER_STAGE, |out| {
                // Viewers take a stage without an event id for a mere list of names.
                out.uint(render_stage::EVENT_ID, 0).uint(render_stage::GPU, gpu.into());
                out.int(render_stage::DURATION, slice.duration.max(0));
                out.uint(render_stage::QUEUE_IID, iid(track.name)).uint(render_stage::STAGE_IID, iid(slice.name));
                for arg in &trace.args[slice.args] {
                    let number = STAGE_NUMBERS.iter().find(|known| known.0 == &strings[arg.key]).zip(arg.value.int());
                    match number {
                        Some((known, number)) => out.int(known.1, number),
                        None => out.message(render_stage::EXTRA_DATA, |out| {
                            out.bytes(pair::KEY, &strings[arg.key]).bytes(pair::VALUE, &*as_text(arg.value, strings));
                        }),
                    };
                }
            });
        })?;
    }
    Ok(())
}

fn write_frames(recording: &Recording, out: &mut Output<'_>) -> io::Result<()> {
    let trace = &recording.trace;
    let sequence = out.new_sequence();
    for (frame, cookie) in trace.frames.iter().zip(1..) {
        let slice = trace.slices.get(frame.slice.index());
        let Owner::Process(process) = trace.tracks[slice.track].owner else { continue };
        let pid = out.numbers.pids[process];
        out.timed(sequence, slice.time, packet::FRAME_TIMELINE, |out| {
            write_start(recording, frame, &slice, [cookie, pid], out)
        })?;
        if slice.duration != UNFINISHED {
            out.timed(sequence, slice.time.saturating_add(slice.duration), packet::FRAME_TIMELINE, |out| {
                out.message(frame_timeline::END, |out| _ = out.int(frame_end::COOKIE, cookie));
            })?;
        }
    }
    Ok(())
}

fn write_start(recording: &Recording, frame: &DisplayFrame, slice: &Slice, [cookie, pid]: [i64; 2], out: &mut Writer) {
    let Recording { trace, strings, .. } = recording;
    let flag =
        |key| trace.args[slice.args].iter().any(|arg| &strings[arg.key] == key && arg.value == Value::Bool(true));
    let outcome = [frame.present.into(), flag(ON_TIME_ARG).into(), flag(GPU_COMPOSITION_ARG).into(), frame.jank.into()];
    let write_outcome = |fields: [u32; 4], out: &mut Writer| {
        fields.into_iter().zip(outcome).filter(|_| frame.actual).for_each(|(field, value)| _ = out.uint(field, value));
    };
    if frame.layer.is_empty() {
        use display_frame::*;
        out.message(
            if frame.actual { frame_timeline::ACTUAL_DISPLAY } else { frame_timeline::EXPECTED_DISPLAY },
            |out| {
                out.int(COOKIE, cookie).int(TOKEN, frame.token).int(PID, pid);
                write_outcome([PRESENT, ON_TIME, GPU_COMPOSITION, JANK], out);
            },
        );
    } else {
        use surface_frame::*;
        out.message(
            if frame.actual { frame_timeline::ACTUAL_SURFACE } else { frame_timeline::EXPECTED_SURFACE },
            |out| {
                out.int(COOKIE, cookie).int(TOKEN, frame.token).int(DISPLAY_TOKEN, frame.display_token).int(PID, pid);
                write_outcome([PRESENT, ON_TIME, GPU_COMPOSITION, JANK], out.bytes(LAYER, &strings[frame.layer]));
            },
        );
    }
}

fn write_logs(recording: &Recording, out: &mut Output<'_>) -> io::Result<()> {
    let sequence = out.new_sequence();
    for log in &recording.trace.logs {
        let (pid, tid) = if log.thread == ThreadId::UNKNOWN { (0, 0) } else { out.numbers.of_thread(log.thread) };
        let realtime = out.realtime(recording, log.time);
        out.timed(sequence, log.time, packet::ANDROID_LOG, |out| {
            out.message(android_log::EVENTS, |out| {
                out.int(log_event::PID, pid).int(log_event::TID, tid).uint(log_event::TIMESTAMP, realtime);
                out.uint(log_event::PRIORITY, log.priority.into()).bytes(log_event::TAG, &recording.strings[log.tag]);
                out.bytes(log_event::MESSAGE, &recording.strings[log.message]);
            });
        })?;
    }
    Ok(())
}
