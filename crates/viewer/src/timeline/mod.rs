//! Everything that has a time, as groups of rows. Times in questions and answers count from the recording's start.

mod arrows;
mod ascending;
mod details;
mod find;
mod lane;
mod marks;
mod outline;
mod rows;
mod running;

use std::ops::Range;
use std::sync::Arc;

use proftrace_model::trace::{Owner, TaskState, ThreadStates, end_time};
use proftrace_model::{Nanos, Recording, WaitKind};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use self::lane::Lane;
pub use self::marks::MarksQuestion;
use self::outline::Group;

/// The table that a row's spans come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Gap,
    /// A running state, seen on its CPU.
    Run,
    /// The critical path.
    Path,
    State,
    Wall,
    Sample,
    Slice,
    Counter,
    /// A kernel event, by its position in time.
    Event,
    Log,
}

/// A row of a source. Samples are numbered through all events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Item(Source, u32);

#[derive(Debug)]
struct Row {
    owner: Owner,
    source: Source,
    name: String,
    /// One below the other; but the lanes of thread states lie on each other, with running on top.
    lanes: Vec<Lane>,
    /// Spans that lie deeper than the last lane.
    hidden: usize,
    /// A counter's readings, and their unit.
    values: Vec<f64>,
    unit: String,
    /// Whether its slices are frames of the display.
    frames: bool,
}

impl Row {
    fn new(owner: Owner, source: Source, name: impl Into<String>, lanes: Vec<Lane>) -> Self {
        Self {
            owner,
            source,
            name: name.into(),
            lanes,
            hidden: 0,
            values: Vec::new(),
            unit: String::new(),
            frames: false,
        }
    }

    fn has_states(&self) -> bool {
        matches!(self.source, Source::State | Source::Wall)
    }

    /// When the row's thread ran, if it shows states.
    fn running(&self) -> Option<&Lane> {
        self.lanes.last().filter(|_| self.has_states())
    }
}

/// Where an item is drawn, at one moment.
#[derive(Clone, Copy, Debug, Serialize)]
struct Place {
    row: usize,
    lane: usize,
    time: Nanos,
}

pub struct Timeline {
    recording: Arc<Recording>,
    states: ThreadStates,
    rows: Vec<Row>,
    groups: Vec<Group>,
    axis: Axis,
    /// The slices of frames that were janky.
    janky: FxHashSet<u32>,
}

impl Timeline {
    pub fn new(recording: Arc<Recording>) -> Self {
        let (states, rows) = rows::build(&recording);
        let groups = outline::group(&recording, &rows);
        let janky = recording.trace.frames.iter().filter(|frame| frame.jank_causes().next().is_some());
        let janky = janky.map(|frame| frame.slice.0).collect();
        Self { axis: Axis::of(&recording), recording, states, rows, groups, janky }
    }

    /// Finds an item that starts at that time. One that overlapped the span before it was moved later.
    fn place(&self, Item(source, index): Item, time: Nanos) -> Option<Place> {
        let mut rows = self.rows.iter().enumerate().filter(|(_, row)| row.source == source);
        rows.find_map(|(position, row)| {
            let holds = |lane: &Lane| {
                let first = lane.first_from(0, time);
                let end = lane.first_from(first, time.saturating_add(1)) + 1;
                lane.rows[first..end.min(lane.len())].contains(&index)
            };
            let lane = row.lanes.iter().position(holds)?;
            Some(Place { row: position, lane: if row.has_states() { 0 } else { lane }, time })
        })
    }

    /// What the owner's row of that source shows at a time.
    fn item_at(&self, owner: Owner, source: Source, time: Nanos) -> Option<(Item, Place)> {
        let row = self.rows.iter().position(|row| (row.owner, row.source) == (owner, source))?;
        let latest = self.rows[row].lanes.iter().filter_map(|lane| Some((lane, lane.latest(time)?)));
        let (lane, span) = latest.max_by_key(|(lane, span)| (lane.times(*span).start, lane.times(*span).end))?;
        (time <= lane.times(span).end).then_some((Item(source, lane.rows[span]), Place { row, lane: 0, time }))
    }
}

/// Turns the recording's times into the timeline's.
#[derive(Clone, Copy)]
struct Axis {
    origin: Nanos,
    end: Nanos,
    states_end: Nanos,
}

impl Axis {
    fn of(recording: &Recording) -> Self {
        let span = recording.span.clone().unwrap_or(0..0);
        Self { origin: span.start, end: span.end, states_end: recording.thread_states_end() }
    }

    #[inline]
    fn at(self, time: Nanos) -> Nanos {
        time.saturating_sub(self.origin).max(0)
    }

    fn between(self, start: Nanos, end: Nanos) -> Range<Nanos> {
        self.at(start)..self.at(end)
    }

    #[inline]
    fn slice(self, time: Nanos, duration: Nanos) -> Range<Nanos> {
        self.between(time, end_time(time, duration, self.end))
    }

    #[inline]
    fn state(self, time: Nanos, duration: Nanos) -> Range<Nanos> {
        self.between(time, end_time(time, duration, self.states_end))
    }
}

fn state_name(state: TaskState) -> &'static str {
    match state {
        TaskState::Unknown => "Unknown",
        TaskState::Running => "Running",
        TaskState::Runnable => "Runnable",
        TaskState::Preempted => "Preempted",
        TaskState::Sleeping => "Sleeping",
        TaskState::Blocked => "Blocked",
        TaskState::Idle => "Idle",
        TaskState::Stopped => "Stopped",
        TaskState::Traced => "Traced",
        TaskState::Parked => "Parked",
        TaskState::Dead => "Dead",
    }
}

fn wait_name(wait: Option<WaitKind>) -> &'static str {
    wait.map_or("Running", WaitKind::frame_name)
}
