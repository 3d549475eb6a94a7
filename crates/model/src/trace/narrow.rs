//! Cuts a trace down to a stretch of time and a set of threads.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::lane::set_parent;
use super::roles::Role;
use super::{
    Counter, DisplayFrame, EventRef, Flow, Owner, Slice, SliceId, StateSpan, TaskState, ThreadStates, Trace, TrackId,
    UNFINISHED, end_time,
};
use crate::{Id, Nanos, Selection, Table, Tasks};

/// The part of a stretch of time that lies in the window, as a time and a duration.
fn clip(time: Nanos, duration: Nanos, window: &Range<Nanos>) -> Option<(Nanos, Nanos)> {
    let (start, end) = (time.max(window.start), end_time(time, duration, Nanos::MAX).min(window.end));
    let kept = start < end || window.contains(&time);
    kept.then(|| (start, if duration == UNFINISHED { UNFINISHED } else { end.saturating_sub(start) }))
}

impl Trace {
    /// Drops what lies outside the selection. Slices and thread states are clipped to it, and each counter keeps the
    /// value that it had at the cut.
    pub fn narrow(&mut self, selection: &Selection, tasks: &Tasks) {
        let window = selection.window.clone().unwrap_or(Nanos::MIN..Nanos::MAX);
        let selected = tasks.threads.entries().filter(|&(id, _)| selection.has_thread(id));
        let processes: FxHashSet<_> = selected.map(|(_, thread)| thread.process).collect();
        let is_kept = |owner| match owner {
            Owner::Thread(thread) => selection.has_thread(thread),
            Owner::Process(process) => selection.threads.is_none() || processes.contains(&process),
            Owner::Global | Owner::Cpu(_) | Owner::Gpu(_) => true,
        };
        let tracks: Table<TrackId, bool> = self.tracks.iter().map(|track| is_kept(track.owner)).collect();
        self.narrow_states(selection, &window, tasks);
        self.narrow_kernel_events(selection, &window, &tracks);
        self.narrow_slices(&window, &tracks);
        self.narrow_counters(&window, &tracks);
        self.logs.retain(|log| window.contains(&log.time) && selection.has_thread(log.thread));
    }

    fn narrow_states(&mut self, selection: &Selection, window: &Range<Nanos>, tasks: &Tasks) {
        let mut states = ThreadStates::default();
        self.visit_states(tasks, |span| {
            if let Some((time, duration)) = clip(span.time, span.duration, window)
                && selection.has_thread(span.thread)
            {
                // A wait that the window cuts is no measure of latency.
                let end_state = if duration == span.duration { span.end_state } else { TaskState::Unknown };
                states.push(StateSpan { time, duration, end_state, ..span });
            }
        });
        self.schedule.narrowed = Some(states);
    }

    fn narrow_kernel_events(&mut self, selection: &Selection, window: &Range<Nanos>, tracks: &Table<TrackId, bool>) {
        let events = &self.kernel;
        let roles: Vec<_> = events.tables.iter().map(Role::of).collect();
        let is_selected = |event: &EventRef| {
            let (table, row) = (&events.tables[event.kind], event.row as usize);
            matches!(roles[event.kind.index()], Role::CpuCounter { .. })
                || table.thread.get(row).into_iter().chain(table.subject.get(row)).any(|&id| selection.has_thread(id))
        };
        let position = |time| events.order.partition_point(|&event| events.time(event) < time);
        let (first, end) = (position(window.start), position(window.end));
        let mut lead_in = self.scheduler_lead_in(first, &roles);
        lead_in.retain(|&position| is_selected(&events.order[position]));
        lead_in.extend(self.timeline_lead_in(first, window.start, tracks));
        lead_in.sort_unstable();
        lead_in.dedup();
        self.lead_in = events.copy(lead_in.into_iter().map(|position| events.order[position]), window.start);
        self.kernel.order = events.order[first..end.max(first)].iter().copied().filter(is_selected).collect();
        self.kernel.drop_unordered();
        self.origins = <_>::default();
    }

    /// The positions of the last switch on each CPU and of the events that last changed each living thread's state.
    fn scheduler_lead_in(&self, cut: usize, roles: &[Role]) -> Vec<usize> {
        let (mut switches, mut leaves, mut wakes) = (FxHashMap::default(), FxHashMap::default(), FxHashMap::default());
        for (position, event) in self.kernel.order[..cut].iter().enumerate() {
            let (table, row) = (&self.kernel.tables[event.kind], event.row as usize);
            match roles[event.kind.index()] {
                Role::Switch { .. } => {
                    switches.insert(table.cpu[row], position);
                    wakes.remove(&table.thread[row]);
                    match self.schedule.end_states.get(row) {
                        Some(TaskState::Dead) => leaves.remove(&table.thread[row]),
                        _ => leaves.insert(table.thread[row], position),
                    };
                    wakes.remove(&table.subject[row]);
                }
                Role::Wake { .. } => _ = wakes.entry(table.subject[row]).or_insert(position),
                _ => {}
            }
        }
        switches.into_values().chain(leaves.into_values()).chain(wakes.into_values()).collect()
    }

    /// The positions of the events that began the slices open at the cut, and that last set each counter.
    fn timeline_lead_in(&self, cut: usize, time: Nanos, tracks: &Table<TrackId, bool>) -> Vec<usize> {
        let slices = self.kernel_slices.clone().map(|row| self.slices.get(row)).zip(&self.origins.slices);
        let open = slices.filter(|(slice, _)| {
            tracks[slice.track] && slice.time < time && end_time(slice.time, slice.duration, Nanos::MAX) >= time
        });
        let counters = self.origins.counters.iter().take_while(|&&(_, position)| (position as usize) < cut);
        let latest: FxHashMap<_, _> = counters.filter(|(track, _)| tracks[*track]).copied().collect();
        open.map(|(_, &position)| position).chain(latest.into_values()).map(|position| position as usize).collect()
    }

    fn narrow_slices(&mut self, window: &Range<Nanos>, tracks: &Table<TrackId, bool>) {
        let slices = &mut self.slices;
        let (mut new_ids, mut unused_ids) = (vec![SliceId::NONE; slices.len()], (0..).map(SliceId));
        slices.rewrite(|row, slice| {
            let (time, duration) = clip(slice.time, slice.duration, window).filter(|_| tracks[slice.track])?;
            new_ids[row] = unused_ids.next()?;
            Some(Slice { time, duration, ..slice })
        });
        let moved = |slice: SliceId| new_ids.get(slice.index()).copied().filter(|&slice| slice != SliceId::NONE);
        self.slice_order = self.slice_order.iter().filter_map(|&slice| moved(slice)).collect();
        for slice in &self.slice_order {
            let parent = moved(slices.parent[slice.index()]);
            set_parent(slices, *slice, parent.as_ref());
        }
        let kept_before = |row: usize| new_ids[..row].iter().filter(|&&slice| slice != SliceId::NONE).count();
        self.kernel_slices = kept_before(self.kernel_slices.start)..kept_before(self.kernel_slices.end);
        let flows = self.flows.iter().filter_map(|flow| Some(Flow { from: moved(flow.from)?, to: moved(flow.to)? }));
        self.flows = flows.collect();
        let frames = self.frames.iter().filter_map(|&frame| Some(DisplayFrame { slice: moved(frame.slice)?, ..frame }));
        self.frames = frames.collect();
    }

    fn narrow_counters(&mut self, window: &Range<Nanos>, tracks: &Table<TrackId, bool>) {
        let mut at_cut = vec![None; tracks.len()];
        let earlier = self.counters.time.partition_point(|&time| time <= window.start);
        for counter in self.counters.iter().take(earlier) {
            at_cut[counter.track.index()] = Some(Counter { time: window.start, ..counter });
        }
        let mut at_cut = at_cut.into_iter().flatten();
        self.counters.rewrite(|row, counter| {
            let kept = if row < earlier { at_cut.next() } else { Some(counter).filter(|it| it.time < window.end) };
            kept.filter(|counter| tracks[counter.track])
        });
    }
}
