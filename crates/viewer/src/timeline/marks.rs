//! What to draw for a window of time.

use std::borrow::Cow;
use std::ops::Range;

use proftrace_model::trace::{KindId, TaskState};
use proftrace_model::{Nanos, StringId, ThreadId, WaitKind};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::lane::{Clump, Grid};
use super::{Lane, Row, Source, Timeline, state_name, wait_name};
use crate::names::thread_label;

/// Spans narrower than this many pixels are gathered.
const BUCKET_PIXELS: f64 = 2.0;
/// With more lanes than this in sight, buckets widen, which keeps the number of marks that the page draws in bounds.
const MOST_FINE_LANES: f64 = 20.0;
const MOST_PIXELS: f64 = 16_384.0;
/// Positions are sent as whole numbers of these parts of a pixel.
const STEPS_PER_PIXEL: f64 = 4.0;
/// A position further out than this cannot come into view before the next answer.
const FURTHEST_PIXELS: f64 = 1e5;
const MOST_LABEL_CHARACTERS: usize = 300;
const NUMBERS_PER_MARK: usize = 6;
/// Where in a mark its item's row and its label stand.
const ITEM: usize = 2;
const LABEL: usize = 3;

#[derive(Debug, Deserialize)]
pub struct MarksQuestion {
    start: Nanos,
    end: Nanos,
    pixels: f64,
    /// Each with the first lane that is wanted and the one after the last.
    rows: Vec<(usize, usize, usize)>,
    /// Groups to sum up. `None` is the whole recording.
    groups: Vec<Option<usize>>,
}

#[derive(Debug, Default, Serialize)]
pub struct Marks {
    labels: Vec<String>,
    lanes: Vec<LaneMarks>,
    /// For each group, how busy each bucket was.
    summaries: Vec<Vec<f32>>,
    /// In pixels: the left edge of the first bucket, and the width of each.
    buckets: [f64; 2],
}

#[derive(Debug, Default, Serialize)]
struct LaneMarks {
    row: usize,
    lane: usize,
    /// Six numbers a mark: left, right, the item's row, its label, how many spans it stands for, and the percentage of
    /// its width that they fill.
    marks: Vec<i64>,
    /// For a counter, the least, greatest and last reading of each mark.
    readings: Vec<f64>,
}

/// Stands for a label's text, which is worked out once for each answer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Label {
    Text(StringId),
    Janky(StringId),
    Thread(ThreadId),
    State(TaskState),
    Wait(Option<WaitKind>),
    Event(KindId),
    Lost,
}

impl Timeline {
    pub fn marks(&self, question: &MarksQuestion) -> Marks {
        let (start, end) = (question.start, question.end.max(question.start.saturating_add(1)));
        let per_pixel = (end as f64 - start as f64).max(1.0) / question.pixels.clamp(1.0, MOST_PIXELS);
        let lanes: f64 = question.rows.iter().map(|&(_, first, last)| last.saturating_sub(first) as f64).sum();
        let bucket_pixels = BUCKET_PIXELS * (lanes / MOST_FINE_LANES).clamp(1.0, 2.0);
        let grid = Grid { start, end, bucket: (per_pixel * bucket_pixels).ceil() as Nanos };
        let pixel =
            |time: Nanos| (time.saturating_sub(start) as f64 / per_pixel).clamp(-FURTHEST_PIXELS, FURTHEST_PIXELS);
        let step = |time: Nanos| (pixel(time) * STEPS_PER_PIXEL).round() as i64;
        let buckets = [pixel(grid.bucket_at(start).start), grid.bucket as f64 / per_pixel];
        let mut answer = Marks { buckets, ..Marks::default() };
        let lanes_of = |&(position, first, last): &(usize, usize, usize)| {
            let (count, has_states) =
                self.rows.get(position).map_or((0, false), |row| (row.lanes.len(), row.has_states()));
            (if has_states { 0..count } else { first..last.min(count) }).map(move |depth| (position, depth))
        };
        let wanted: Vec<_> = question.rows.iter().flat_map(lanes_of).collect();
        // Zoomed out, each mark is a search through memory that no cache holds.
        let drawn: Vec<_> =
            wanted.into_par_iter().map(|(row, depth)| self.lane_marks(row, depth, grid, step)).collect();
        let mut positions = FxHashMap::default();
        for (mut lane, labels) in drawn {
            for (mark, label) in lane.marks.as_chunks_mut::<NUMBERS_PER_MARK>().0.iter_mut().zip(labels) {
                mark[LABEL] = *positions.entry(label).or_insert_with(|| {
                    answer.labels.push(self.label_text(label).chars().take(MOST_LABEL_CHARACTERS).collect());
                    answer.labels.len() as i64 - 1
                });
            }
            answer.lanes.push(lane);
        }
        let summary = |group: &Option<usize>| match group {
            Some(group) => self.summary(
                self.groups.get(*group).iter().flat_map(|group| &group.rows).map(|&row| &self.rows[row]).collect(),
                grid,
            ),
            None => self.summary(self.rows.iter().collect(), grid),
        };
        answer.summaries = question.groups.par_iter().map(summary).collect();
        answer
    }

    /// The labels come apart, since their numbers are shared by all lanes.
    fn lane_marks(
        &self,
        position: usize,
        depth: usize,
        grid: Grid,
        step: impl Fn(Nanos) -> i64,
    ) -> (LaneMarks, Vec<Label>) {
        let (row, lane) = (&self.rows[position], &self.rows[position].lanes[depth]);
        let mut drawn =
            LaneMarks { row: position, lane: if row.has_states() { 0 } else { depth }, ..LaneMarks::default() };
        let mut add = |times: Range<Nanos>, span: usize, count: usize, fill: i64| {
            drawn.marks.extend([step(times.start), step(times.end), lane.rows[span].into(), 0, count as i64, fill]);
        };
        if row.source == Source::Counter {
            let last_moment = self.axis.at(self.axis.end);
            visit_readings(lane, grid, |spans| {
                let until = if spans.end < lane.len() { lane.times(spans.end).start } else { last_moment };
                add(lane.times(spans.start).start..until, spans.end - 1, spans.len(), 100);
                let values = &row.values[spans];
                let last = values[values.len() - 1];
                drawn.readings.extend([f64::min, f64::max].map(|pick| values.iter().copied().fold(last, pick)));
                drawn.readings.push(last);
            });
        } else {
            lane.visit_clumps(grid, |clump| {
                let width = (clump.times.end - clump.times.start).max(grid.bucket);
                let fill = (100.0 * clump.busy as f64 / width as f64).ceil() as i64;
                let shown = row.frames.then(|| self.janky_span(lane, &clump)).flatten();
                add(clump.times, shown.unwrap_or(clump.typical), clump.count, fill);
            });
        }
        let marks = drawn.marks.as_chunks::<NUMBERS_PER_MARK>().0;
        let labels = marks.iter().map(|mark| self.label(row.source, mark[ITEM] as usize)).collect();
        (drawn, labels)
    }

    /// The rows' running time in each bucket; failing that their samples, the time in their slices, or their events.
    fn summary(&self, rows: Vec<&Row>, grid: Grid) -> Vec<f32> {
        let preferred = [Source::Run, Source::State, Source::Wall, Source::Sample, Source::Slice, Source::Event];
        let Some(source) = preferred.into_iter().find(|&source| rows.iter().any(|row| row.source == source)) else {
            return Vec::new();
        };
        let first = grid.bucket_at(grid.start).start;
        let bucket_of = |time: Nanos| (time.saturating_sub(first).max(0) / grid.bucket) as usize;
        let mut levels = vec![0.0; bucket_of(grid.end) + 1];
        for row in rows.into_iter().filter(|row| row.source == source) {
            let lane = row.running().unwrap_or(&row.lanes[0]);
            lane.visit_clumps(grid, |clump| {
                let covered = bucket_of(clump.times.start)..=bucket_of(clump.times.end).min(levels.len() - 1);
                let density = clump.busy as f64 / (clump.times.end - clump.times.start).max(1) as f64;
                for index in covered {
                    let bucket = grid.bucket_at(first.saturating_add((index as Nanos).saturating_mul(grid.bucket)));
                    let overlap = clump.times.end.min(bucket.end).saturating_sub(clump.times.start.max(bucket.start));
                    levels[index] += match source {
                        Source::Event => clump.count as f32,
                        _ => (density * overlap.max(0) as f64 / grid.bucket as f64) as f32,
                    };
                }
            });
        }
        levels.into_iter().map(|level| (level * 1000.0).ceil() / 1000.0).collect()
    }

    /// One janky frame stands for all those around it, so that it shows at any zoom.
    fn janky_span(&self, lane: &Lane, clump: &Clump) -> Option<usize> {
        let first = lane.first_from(0, clump.times.start);
        (first..first + clump.count).find(|&span| self.janky.contains(&lane.rows[span]))
    }

    fn label(&self, source: Source, row: usize) -> Label {
        let (trace, wall) = (&self.recording.trace, &self.recording.wall);
        match source {
            Source::Gap => Label::Lost,
            Source::Run => Label::Thread(self.states.thread[row]),
            Source::State => Label::State(self.states.state[row]),
            Source::Wall => Label::Wait(wall.spans[row].wait),
            Source::Path => Label::Thread(wall.critical_path[row].thread),
            Source::Slice if self.janky.contains(&(row as u32)) => Label::Janky(trace.slices.name[row]),
            Source::Slice => Label::Text(trace.slices.name[row]),
            Source::Event => Label::Event(trace.kernel.order[row].kind),
            Source::Log => Label::Text(trace.logs[row].message),
            Source::Sample | Source::Counter => Label::Text(StringId::EMPTY),
        }
    }

    fn label_text(&self, label: Label) -> Cow<'_, str> {
        let recording = &*self.recording;
        match label {
            Label::Text(text) => recording.strings[text].into(),
            Label::Janky(text) => format!("[jank] {}", &recording.strings[text]).into(),
            Label::Thread(thread) => thread_label(recording, thread).into(),
            Label::State(state) => state_name(state).into(),
            Label::Wait(wait) => wait_name(wait).into(),
            Label::Event(kind) => recording.trace.kernel.tables[kind].name.as_str().into(),
            Label::Lost => "[lost data]".into(),
        }
    }
}

/// Visits the reading that holds when the window opens, and then the readings of each bucket.
fn visit_readings(lane: &Lane, grid: Grid, mut visit: impl FnMut(Range<usize>)) {
    let mut next = lane.latest(grid.bucket_at(grid.start).start).unwrap_or(0);
    while next < lane.len() && lane.times(next).start <= grid.end {
        let end = lane.first_from(next + 1, grid.bucket_at(lane.times(next).start).end);
        visit(next..end);
        next = end;
    }
}
