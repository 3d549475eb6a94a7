//! Frames and GPU stages.

use std::cmp::Reverse;
use std::fmt;

use proftrace_analysis::trace::{frame_stats, gpu_stages};
use proftrace_model::trace::Durations;
use proftrace_model::{Nanos, Recording};
use serde::Serialize;

use super::{PERCENTILE_HEADINGS, Rows, moment, name, percentiles, since_start, time};
use crate::units;

#[derive(Debug, Serialize)]
pub struct GraphicsReport {
    #[serde(skip_serializing_if = "Rows::is_empty")]
    frames: Rows<LayerRow>,
    #[serde(skip_serializing_if = "Rows::is_empty")]
    janky_frames: Rows<JankRow>,
    #[serde(skip_serializing_if = "Rows::is_empty")]
    gpu_stages: Rows<StageRow>,
}

#[derive(Debug, Serialize)]
struct LayerRow {
    process: String,
    /// Empty for the whole display.
    layer: String,
    janky: u64,
    #[serde(flatten)]
    durations: Durations,
}

#[derive(Debug, Serialize)]
struct JankRow {
    process: String,
    at_ns: Nanos,
    duration_ns: Nanos,
    causes: Vec<&'static str>,
}

#[derive(Debug, Serialize)]
struct StageRow {
    gpu: u32,
    queue: String,
    stage: String,
    #[serde(flatten)]
    durations: Durations,
}

impl GraphicsReport {
    pub fn new(recording: &Recording, limit: usize) -> Self {
        let layers = frame_stats(recording);
        let mut janky: Vec<_> =
            layers.iter().flat_map(|layer| layer.janky.iter().map(|frame| (layer.process, frame))).collect();
        janky.sort_by_key(|(_, frame)| Reverse(frame.duration));
        let janky = janky.into_iter().map(|(process, frame)| JankRow {
            process: recording.process_name(process).into_owned(),
            at_ns: since_start(recording, frame.time),
            duration_ns: frame.duration,
            causes: frame.causes.clone(),
        });
        let frames = layers.iter().map(|layer| LayerRow {
            process: recording.process_name(layer.process).into_owned(),
            layer: recording.strings[layer.layer].to_owned(),
            janky: layer.janky.len() as u64,
            durations: layer.durations,
        });
        let stages = gpu_stages(recording).into_iter().map(|stage| StageRow {
            gpu: stage.gpu,
            queue: recording.strings[stage.queue].to_owned(),
            stage: recording.strings[stage.stage].to_owned(),
            durations: stage.durations,
        });
        Self {
            frames: Rows::first(frames, limit),
            janky_frames: Rows::first(janky, limit),
            gpu_stages: Rows::first(stages, limit),
        }
    }
}

impl fmt::Display for GraphicsReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let headings = [&[">Frames", ">Janky"], &PERCENTILE_HEADINGS[..], &["Process", "Layer"]].concat();
        self.frames.write(out, "Frames", &headings, |row| {
            let layer = if row.layer.is_empty() { "[display]" } else { &row.layer };
            let counts = [row.durations.count, row.janky].map(units::count);
            counts.into_iter().chain(percentiles(&row.durations)).chain([name(&row.process), name(layer)]).collect()
        })?;
        self.janky_frames.write(out, "Janky frames", &[">Took", ">At", "Process", "Cause"], |row| {
            vec![time(row.duration_ns), moment(row.at_ns), name(&row.process), row.causes.join(", ")]
        })?;
        let headings = [&[">Total", ">Count"], &PERCENTILE_HEADINGS[..], &[">GPU", "Queue", "Stage"]].concat();
        self.gpu_stages.write(out, "GPU time", &headings, |row| {
            let totals = [time(row.durations.total_ns), units::count(row.durations.count)];
            let names = [row.gpu.to_string(), name(&row.queue), name(&row.stage)];
            totals.into_iter().chain(percentiles(&row.durations)).chain(names).collect()
        })
    }
}
