//! Janky frames, and GPU time by queue and stage.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use proftrace_model::trace::{Durations, Owner, TrackKind, UNFINISHED};
use proftrace_model::{Id, Nanos, ProcessId, Recording, StringId};

/// The frames that one process drew on one layer, or on the whole display if the layer is empty.
#[derive(Clone, Debug)]
pub struct FrameStats {
    pub process: ProcessId,
    pub layer: StringId,
    pub durations: Durations,
    pub janky: Vec<JankyFrame>,
}

#[derive(Clone, Debug)]
pub struct JankyFrame {
    pub time: Nanos,
    pub duration: Nanos,
    pub causes: Vec<&'static str>,
}

/// With the most janky frames first.
pub fn frame_stats(recording: &Recording) -> Vec<FrameStats> {
    let trace = &recording.trace;
    let mut groups: BTreeMap<_, (Vec<Nanos>, Vec<JankyFrame>)> = BTreeMap::new();
    let actual = trace.frames.iter().filter(|frame| frame.actual);
    for (frame, slice) in actual.map(|frame| (frame, trace.slices.get(frame.slice.index()))) {
        if slice.duration == UNFINISHED {
            continue;
        }
        let process =
            if let Owner::Process(process) = trace.tracks[slice.track].owner { process } else { ProcessId::UNKNOWN };
        let (durations, janky) = groups.entry((process, frame.layer)).or_default();
        durations.push(slice.duration);
        let causes: Vec<_> = frame.jank_causes().collect();
        if !causes.is_empty() {
            janky.push(JankyFrame { time: slice.time, duration: slice.duration, causes });
        }
    }
    let groups = groups.into_iter().map(|((process, layer), (mut durations, janky))| FrameStats {
        process,
        layer,
        durations: Durations::of(&mut durations),
        janky,
    });
    let mut stats: Vec<_> = groups.collect();
    stats.sort_by_key(|stats| Reverse((stats.janky.len(), stats.durations.count)));
    stats
}

#[derive(Clone, Copy, Debug)]
pub struct GpuStage {
    pub gpu: u32,
    pub queue: StringId,
    pub stage: StringId,
    pub durations: Durations,
}

/// With the greatest total first.
pub fn gpu_stages(recording: &Recording) -> Vec<GpuStage> {
    let trace = &recording.trace;
    let mut groups: BTreeMap<_, Vec<Nanos>> = BTreeMap::new();
    for (id, track) in trace.tracks.entries().filter(|(_, track)| track.kind == TrackKind::GpuQueue) {
        let gpu = if let Owner::Gpu(gpu) = track.owner { gpu } else { 0 };
        let slices = trace.slices_on(id).iter().map(|slice| trace.slices.get(slice.index()));
        for slice in slices.filter(|slice| slice.duration != UNFINISHED) {
            groups.entry((gpu, track.name, slice.name)).or_default().push(slice.duration);
        }
    }
    let groups = groups.into_iter().map(|((gpu, queue, stage), mut durations)| GpuStage {
        gpu,
        queue,
        stage,
        durations: Durations::of(&mut durations),
    });
    let mut stages: Vec<_> = groups.collect();
    stages.sort_by_key(|stage| Reverse(stage.durations.total_ns));
    stages
}
