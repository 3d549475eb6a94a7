//! Answers about stacks, for any event, task and stretch of time.

mod flame;
mod source;
mod sums;

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use proftrace_analysis::annotate::SourceSearch;
use proftrace_analysis::trace::{SLICE_EVENT, add_slice_event};
use proftrace_analysis::{Breakdown, Measure, Weight};
use proftrace_model::trace::TrackKind;
use proftrace_model::{Nanos, Recording, Selection, Unit};
use serde::{Deserialize, Serialize};

pub use self::flame::{Figures, Flame, FlameAnswer, FlameQuestion, Tree};
use self::sums::Sums;
use crate::names::{process_label, thread_label};

/// The sums of this many scopes are kept, so that going back to one is instant.
const KEPT_SCOPES: usize = 3;
const NO_STACKS: &str = "This file has no samples or slices. The button at the top right tells what it holds.";

/// Which samples the page is showing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    /// A position in [`Profiles::events`].
    pub event: usize,
    pub process: Option<u32>,
    pub thread: Option<u32>,
    /// Counted from the start of the recording.
    pub range: Option<[Nanos; 2]>,
}

#[derive(Debug, Serialize)]
pub struct EventChoice {
    name: String,
    unit: String,
    /// Whether a range of time can narrow it.
    timed: bool,
    /// `None` for slices, which become stacks only when they are asked for.
    #[serde(skip)]
    measure: Option<Measure>,
}

impl EventChoice {
    pub fn new(name: String, unit: &Unit, timed: bool) -> Self {
        Self { name, unit: unit.name().to_owned(), timed, measure: None }
    }
}

/// The processes and threads that have samples, the costliest first.
#[derive(Debug, Serialize)]
pub struct Tasks {
    pub whole: f64,
    pub processes: Vec<Task>,
    pub threads: Vec<Task>,
}

#[derive(Debug, Serialize)]
pub struct Task {
    pub id: u32,
    process: u32,
    name: String,
    pub weight: i64,
}

/// Questions about one scope come together, and all wait for the first to add it up.
type SharedSums = Arc<OnceLock<Arc<Sums>>>;
type Window = Option<Range<Nanos>>;

pub struct Profiles {
    recording: Arc<Recording>,
    events: Vec<EventChoice>,
    sources: Option<SourceSearch>,
    /// The most recently used last.
    kept: Mutex<Vec<(Scope, SharedSums)>>,
    /// The slices of the latest range as stacks, which serve for any process or thread.
    slices: Mutex<Option<(Window, Arc<Recording>)>>,
}

impl Profiles {
    pub fn new(recording: Arc<Recording>, first: Option<Measure>, sources: Option<SourceSearch>) -> Self {
        let profile = &recording.profile;
        let weight = first.as_ref().map_or(Weight::Period, |measure| measure.weight);
        let others = (0..profile.events.len()).map(|index| Measure { events: vec![index], weight });
        let others = others.filter(|other| first.as_ref().is_none_or(|first| first.events != other.events));
        let choice = |measure: Measure| {
            let (name, timed) = (measure.name(profile), profile.events[measure.events[0]].timed);
            let choice = EventChoice::new(name, &measure.unit(profile), timed);
            EventChoice { measure: (choice.name != SLICE_EVENT).then_some(measure), ..choice }
        };
        let mut events: Vec<_> = first.clone().into_iter().chain(others).map(choice).collect();
        let (slices, tracks) = (&recording.trace.slices, &recording.trace.tracks);
        let has_slices = slices.iter().any(|slice| slice.duration > 0 && tracks[slice.track].kind != TrackKind::Frames);
        if has_slices && events.iter().all(|event| event.measure.is_some()) {
            events.push(EventChoice::new(SLICE_EVENT.to_owned(), &Unit::Nanoseconds, true));
        }
        Self { recording, events, sources, kept: Mutex::default(), slices: Mutex::default() }
    }

    pub fn events(&self) -> &[EventChoice] {
        &self.events
    }

    /// Builds the flame graph that the page opens with, unless it opens with the timeline.
    pub fn prepare(&self) {
        if self.events.first().is_some_and(|event| event.measure.is_some()) {
            _ = self.flame(&FlameQuestion::default());
        }
    }

    pub fn sums(&self, scope: Scope) -> Result<Arc<Sums>, String> {
        let absent = if self.events.is_empty() { NO_STACKS } else { "The recording has no such event." };
        let event = self.events.get(scope.event).ok_or(absent)?;
        let scope = Scope { range: scope.range.filter(|_| event.timed), ..scope };
        let cell = {
            let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
            let found = kept.iter().position(|entry| entry.0 == scope).map(|at| kept.remove(at).1).unwrap_or_default();
            kept.push((scope, found.clone()));
            let surplus = kept.len().saturating_sub(KEPT_SCOPES);
            kept.drain(..surplus);
            found
        };
        Ok(cell.get_or_init(|| Arc::new(self.sum(event, scope))).clone())
    }

    fn sum(&self, event: &EventChoice, scope: Scope) -> Sums {
        let origin = self.recording.span.as_ref().map_or(0, |span| span.start);
        let window =
            scope.range.map(|[start, end]| origin.saturating_add(start)..origin.saturating_add(end.max(start)));
        let kept = self.recording.tasks.threads.entries().map(|(id, thread)| {
            scope.thread.is_none_or(|wanted| wanted == id.0)
                && scope.process.is_none_or(|wanted| wanted == thread.process.0)
        });
        let threads = Some(kept.collect());
        match &event.measure {
            Some(measure) => Sums::new(self.recording.clone(), measure.clone(), &Selection { window, threads }),
            None => {
                let recording = self.slices_in(window);
                let measure = Measure { events: (0..recording.profile.events.len()).collect(), weight: Weight::Period };
                Sums::new(recording, measure, &Selection { window: None, threads })
            }
        }
    }

    fn slices_in(&self, window: Window) -> Arc<Recording> {
        let latest = || self.slices.lock().unwrap_or_else(PoisonError::into_inner);
        let known = latest().clone().filter(|(known, _)| *known == window);
        let (window, stacks) = known.unwrap_or_else(|| {
            (window.clone(), Arc::new(slices_as_stacks(&self.recording, &Selection { window, threads: None })))
        });
        latest().insert((window, stacks)).1.clone()
    }

    pub fn tasks(&self, scope: Scope) -> Result<Tasks, String> {
        let sums = self.sums(Scope { event: scope.event, ..Scope::default() })?;
        let (recording, measure) = (&*sums.recording, &sums.measure);
        let processes = Breakdown::by_process(recording, measure).rows.into_iter().map(|row| Task {
            id: row.key.0,
            process: row.key.0,
            name: process_label(recording, row.key),
            weight: row.own.weight,
        });
        let threads = Breakdown::by_thread(recording, measure).rows.into_iter().map(|row| Task {
            id: row.key.0,
            process: recording.tasks.threads[row.key].process.0,
            name: thread_label(recording, row.key),
            weight: row.own.weight,
        });
        let threads: Vec<_> = threads.collect();
        let whole = threads.iter().map(|task| task.weight.unsigned_abs() as f64).sum();
        Ok(Tasks { whole, processes: processes.collect(), threads })
    }

    pub fn flame(&self, question: &FlameQuestion) -> Result<FlameAnswer, String> {
        Ok(self.sums(question.scope)?.flame(question))
    }

    pub fn source(&self, scope: Scope, function: &str) -> Result<source::Listing, String> {
        Ok(source::listing(&*self.sums(scope)?, function, self.sources.as_ref()))
    }
}

/// A slice that reaches out of the window counts only for its part inside, so slices are cut before they become stacks.
fn slices_as_stacks(whole: &Recording, selection: &Selection) -> Recording {
    let mut part = Recording { strings: whole.strings.clone(), tasks: whole.tasks.clone(), ..Recording::default() };
    part.trace.tracks = whole.trace.tracks.clone();
    part.trace.slices = whole.trace.slices.clone();
    part.trace.slice_order = whole.trace.slice_order.clone();
    part.narrow(selection);
    add_slice_event(&mut part);
    Recording { trace: Default::default(), ..part }
}
