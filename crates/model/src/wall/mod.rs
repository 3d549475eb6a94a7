//! Each thread's whole time, running or waiting, with the stack that it had.
//!
//! A reader gathers [`Moment`]s and calls [`Recording::account_wall_time`] once its frames are named. The result is
//! kept as spans, and as two events, so that every report and export works on it.

mod critical_path;
mod spans;
mod wait_kind;

use rustc_hash::FxHashMap;

pub use self::spans::{Moment, Observation};
pub use self::wait_kind::WaitKind;
use crate::{Event, ModuleId, Nanos, Recording, Sample, Selection, StackEnd, StackId, StringId, ThreadId, Unit};

pub const WALL_EVENT: &str = "wall";
pub const CRITICAL_PATH_EVENT: &str = "critical-path";
/// The frame for running time of a thread that gave no sample.
const UNSAMPLED: &str = "[running, not sampled]";

/// What ended a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Waker {
    Thread {
        thread: ThreadId,
        stack: Option<StackId>,
    },
    /// A timer or a device.
    Interrupt,
}

/// A stretch of one thread's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub thread: ThreadId,
    pub start: Nanos,
    pub end: Nanos,
    /// `None` while it ran.
    pub wait: Option<WaitKind>,
    /// For running time, the stack of the thread's next sample.
    pub stack: Option<StackId>,
    pub waker: Option<Waker>,
    /// Whether the stack was seen during this very span.
    pub sampled: bool,
}

impl Span {
    pub fn duration(&self) -> Nanos {
        self.end.saturating_sub(self.start)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Wall {
    /// By thread and then by time, with no holes within a thread's life.
    pub spans: Vec<Span>,
    /// The chain of work and waits that decided when the run ended, in the order of time. It needs wakers.
    pub critical_path: Vec<Span>,
    /// Whether the recording has wake-ups. Without them, a wait includes the delay between waking and running.
    pub has_wakers: bool,
}

impl Wall {
    pub fn spans_of(&self, thread: ThreadId) -> &[Span] {
        let rest = &self.spans[self.spans.partition_point(|span| span.thread < thread)..];
        &rest[..rest.partition_point(|span| span.thread == thread)]
    }

    pub(crate) fn narrow(&mut self, selection: &Selection) {
        for spans in [&mut self.spans, &mut self.critical_path] {
            spans.retain_mut(|span| {
                let kept = selection.clip(span.start..span.end).filter(|_| selection.has_thread(span.thread));
                kept.map(|kept| (span.start, span.end) = (kept.start, kept.end)).is_some()
            });
        }
    }
}

impl Recording {
    /// Takes moments in any order, and adds the events [`WALL_EVENT`] and, given wake-ups, [`CRITICAL_PATH_EVENT`].
    pub fn account_wall_time(&mut self, mut moments: Vec<Moment>, has_wakers: bool) {
        moments.sort_by_key(|moment| (moment.thread, moment.time));
        self.wall = Wall { spans: spans::build(self, &moments), critical_path: Vec::new(), has_wakers };
        if has_wakers {
            self.wall.critical_path = critical_path::find(&self.wall, &self.tasks);
        }
        let wall = std::mem::take(&mut self.wall);
        let mut marked_stacks = FxHashMap::default();
        for (name, spans) in [(WALL_EVENT, &wall.spans), (CRITICAL_PATH_EVENT, &wall.critical_path)] {
            let as_sample = |span: &Span| Sample {
                time: span.start,
                thread: span.thread,
                stack: *marked_stacks.entry((span.wait, span.stack)).or_insert_with(|| self.marked_stack(span)),
                weight: span.duration(),
                count: span.sampled.into(),
                ..Sample::default()
            };
            let samples = spans.iter().map(as_sample).collect();
            if !spans.is_empty() {
                self.profile.events.push(Event {
                    name: name.to_owned(),
                    unit: Unit::Nanoseconds,
                    timed: true,
                    derived: true,
                    samples,
                    ..Event::default()
                });
            }
        }
        self.wall = wall;
    }

    /// A waiting stack ends in a frame that says what kind of wait it is.
    fn marked_stack(&mut self, span: &Span) -> StackId {
        let marker = match (span.wait, span.stack) {
            (None, Some(stack)) => return stack,
            (wait, _) => wait.map_or(UNSAMPLED, WaitKind::frame_name),
        };
        let profile = &mut self.profile;
        let function = profile.function(self.strings.intern(marker), StringId::EMPTY, ModuleId::UNKNOWN);
        let mut locations = vec![profile.add_location(ModuleId::UNKNOWN, 0, [function.into()])];
        locations.extend(span.stack.iter().flat_map(|&stack| &profile.stacks[stack]));
        profile.stacks.push(locations, span.stack.map_or(StackEnd::Given, |stack| profile.stacks.end(stack)))
    }
}
