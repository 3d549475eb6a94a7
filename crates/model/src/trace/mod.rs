//! Events on a timeline: kernel events, scheduling, slices, counters and flows.
//!
//! A reader fills [`Trace::kernel`] with kernel events under the kernel's own event and field names, adds whatever
//! else its format has through the slice builder ([`Trace::begin`] and its neighbours) and the public tables, notes
//! lost data in [`crate::Problems::gaps`], and calls [`Recording::finish_trace`] once. The tracker then derives
//! threads, marker slices and counters from the kernel events, so that every format agrees on what they mean.
//!
//! Thread states are the largest table, so they are replayed from the kernel events on demand.

mod adder;
mod builder;
mod column;
mod compact;
mod counter_totals;
mod durations;
mod flows;
mod kernel;
mod lane;
mod markers;
mod merge;
mod narrow;
mod roles;
mod scheduler;
mod stored;
mod tables;
mod task_state;
mod threads;
mod totals;
mod tracker;
mod tracks;
mod values;

use std::ops::Range;

pub use builder::SliceLabel;
pub use column::Column;
pub use compact::CompactEvent;
pub use counter_totals::CounterTotal;
pub use durations::{DurationSet, Durations};
pub use flows::{FlowAnchor, FlowStep};
pub use kernel::{
    EventHeader, EventRef, EventTable, FLAG_HARD_IRQ, FLAG_SOFT_IRQ, Field, KernelEvents, KernelPart, KindId,
    MAX_NAMED_FIELDS, NO_TID,
};
pub use markers::clock_reading;
pub use roles::tracked_fields;
pub use tables::{
    Counter, Counters, DisplayFrame, Flow, Log, Slice, SliceId, Slices, StateSpan, ThreadStates, UNFINISHED, end_time,
};
pub use task_state::TaskState;
pub use totals::{CpuTime, SchedulerTotals, ThreadTime, Wakeup};
pub use tracks::{CPU_FREQUENCY, CPU_IDLE, Owner, Track, TrackId, TrackKind, Tracks};
pub use values::{Arg, ArgSetId, Args, Value};

use crate::{Id, Nanos, Recording, covering};

#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub kernel: KernelEvents,
    /// After [`Trace::narrow`], the earlier kernel events that set the state at the cut, moved to the time of the cut.
    /// A writer puts them before `kernel`.
    pub lead_in: KernelEvents,
    /// How many CPUs the machine has, or 0 if the file does not say.
    pub cpu_count: u32,
    pub tracks: Tracks,
    /// Add to it through the slice builder only.
    pub slices: Slices,
    /// Every slice, by track and then by time, with parents before their children.
    pub slice_order: Vec<SliceId>,
    pub args: Args,
    pub counters: Counters,
    pub flows: Vec<Flow>,
    pub frames: Vec<DisplayFrame>,
    /// In the order of time once the trace is finished.
    pub logs: Vec<Log>,
    /// The rows of `slices` that the tracker derived. A writer that writes the kernel events leaves them out.
    pub kernel_slices: Range<usize>,
    /// The counter tracks that the tracker filled, in order. A writer leaves them out likewise.
    pub kernel_counter_tracks: Vec<TrackId>,
    /// Set by a reader whose caller needs only the counts of kernel events and [`Recording::scheduler_totals`]. Events
    /// then get no threads, compact ones get no rows, and there are no thread states.
    pub totals_only: bool,
    /// By track.
    readings_without_rows: Vec<Option<CounterTotal>>,
    origins: tracker::Origins,
    pending: builder::Pending,
    schedule: scheduler::Schedule,
    tracked: bool,
}

impl Recording {
    /// Sorts the kernel events and derives tasks, marker slices and counters from them. Call it once all kernel events
    /// and their gaps are in, if their threads are needed before [`Recording::finish_trace`].
    pub fn track_kernel_events(&mut self) {
        if std::mem::replace(&mut self.trace.tracked, true) || self.trace.kernel.order.is_empty() {
            return;
        }
        if self.trace.totals_only { adder::add_up(self, |_| false, false) } else { tracker::track(self) }
    }

    /// Completes the trace. A reader calls it once, last.
    pub fn finish_trace(&mut self) {
        self.track_kernel_events();
        let trace = &mut self.trace;
        trace.logs.sort_by_key(|log| log.time);
        let mut counters = std::mem::take(&mut trace.counters);
        rayon::join(|| trace.build_slices(&mut self.problems), || counters.sort_by_time());
        trace.counters = counters;
    }
}

impl Trace {
    pub fn is_empty(&self) -> bool {
        let has_events = self.kernel.span().is_some() || !self.lead_in.order.is_empty();
        let has_readings = !self.counters.is_empty() || !self.readings_without_rows.is_empty();
        !has_events && self.slices.is_empty() && !has_readings && self.logs.is_empty()
    }

    /// From the first event to the last.
    pub fn span(&self) -> Option<Range<Nanos>> {
        let counters = self.counters.time.first().into_iter().chain(self.counters.time.last()).copied();
        let added_up = self.readings_without_rows.iter().flatten();
        let counters = counters.chain(added_up.flat_map(|total| [total.first_time, total.last_time]));
        let logs = self.logs.first().into_iter().chain(self.logs.last()).map(|log| log.time);
        let slices = self.slices.time.iter().zip(&self.slices.duration);
        let slices = slices.map(|(&time, &duration)| time..end_time(time, duration, time));
        counters.chain(logs).map(|time| time..time).chain(slices).chain(self.kernel.span()).reduce(covering)
    }

    /// One track's slices by time, with parents before their children.
    pub fn slices_on(&self, track: TrackId) -> &[SliceId] {
        let track_of = |slice: &SliceId| self.slices.track[slice.index()];
        let rest = &self.slice_order[self.slice_order.partition_point(|slice| track_of(slice) < track)..];
        &rest[..rest.partition_point(|slice| track_of(slice) == track)]
    }

    pub fn slice_count(&self) -> usize {
        self.slices.len()
    }
}
