//! The flows and wake-ups that lead to an item and from it.

use proftrace_model::trace::{Owner, SliceId, TaskState};
use proftrace_model::{Id, Nanos, ThreadId, Waker};

use super::details::Details;
use super::{Item, Place, Source, Timeline};
use crate::names::thread_label;

/// A thread can wake thousands of others in one run.
const MOST_ARROWS: usize = 40;

impl Timeline {
    pub(super) fn add_arrows(&self, Item(source, index): Item, details: &mut Details) {
        match source {
            Source::Slice => self.add_flows(SliceId(index), details),
            Source::Run | Source::State => self.add_wakeups(source, index as usize, details),
            Source::Wall => self.add_wall_wakeups(index as usize, details),
            _ => {}
        }
    }

    fn add_flows(&self, slice: SliceId, details: &mut Details) {
        let (trace, slices) = (&self.recording.trace, &self.recording.trace.slices);
        let place = |id: SliceId| self.place(Item(Source::Slice, id.0), self.axis.at(slices.time[id.index()]));
        for flow in trace.flows.iter().filter(|flow| flow.from == slice || flow.to == slice).take(MOST_ARROWS) {
            let (relation, other) = if flow.to == slice { ("Flows from", flow.from) } else { ("Flows to", flow.to) };
            let name = self.recording.strings[slices.name[other.index()]].to_owned();
            details.links.push((relation, name, Item(Source::Slice, other.0)));
            if let (Some(from), Some(to)) = (place(flow.from), place(flow.to)) {
                let from_end = self.axis.slice(slices.time[flow.from.index()], slices.duration[flow.from.index()]).end;
                details.arrows.push([Place { time: from_end.min(to.time).max(from.time), ..from }, to]);
            }
        }
    }

    /// A wake-up begins a runnable state, so it explains that state, the sleep before it and the run after it.
    fn add_wakeups(&self, source: Source, row: usize, details: &mut Details) {
        let (states, own) = (&self.states, self.states.get(row));
        let is_running = own.state == TaskState::Running;
        let involved =
            (0..states.len()).filter(|&other| states.thread[other] == own.thread || states.waker[other] == own.thread);
        for wakeup in involved.filter(|&other| states.woken[other]).map(|other| states.get(other)) {
            let wait = self.axis.state(wakeup.time, wakeup.duration);
            let leads_here = wakeup.thread == own.thread
                && match own.state {
                    TaskState::Running => wait.end == details.start,
                    TaskState::Runnable | TaskState::Preempted => wait.start == details.start,
                    _ => wait.start == details.end,
                };
            let has_waker = !wakeup.woken_by_interrupt && self.recording.tasks.threads[wakeup.waker].tid > 0;
            let starts_here =
                is_running && wakeup.waker == own.thread && (details.start..details.end).contains(&wait.start);
            let ends = [(wakeup.waker, wait.start), (wakeup.thread, wait.end)];
            if leads_here && has_waker {
                self.add_wakeup(source, ends, true, details);
            } else if leads_here && wakeup.woken_by_interrupt {
                details.fact("Woken by", "an interrupt");
            } else if starts_here && has_waker && details.arrows.len() < MOST_ARROWS {
                self.add_wakeup(source, ends, false, details);
            }
        }
    }

    fn add_wall_wakeups(&self, row: usize, details: &mut Details) {
        let (spans, own) = (&self.recording.wall.spans, &self.recording.wall.spans[row]);
        for (other, span) in spans.iter().enumerate() {
            let Some(Waker::Thread { thread: waker, .. }) = span.waker else { continue };
            let ends = [waker, span.thread].map(|thread| (thread, self.axis.at(span.end)));
            let starts_here = waker == own.thread && (own.start..own.end).contains(&span.end);
            if other == row || starts_here && details.arrows.len() < MOST_ARROWS {
                self.add_wakeup(Source::Wall, ends, other == row, details);
            }
        }
    }

    /// `ends` are the waker when it woke, and the woken thread when it went on.
    fn add_wakeup(&self, source: Source, ends: [(ThreadId, Nanos); 2], leads_here: bool, details: &mut Details) {
        let found = ends.map(|(thread, time)| {
            let on_thread = if source == Source::Run { Source::State } else { source };
            let (item, place) = self.item_at(Owner::Thread(thread), on_thread, time)?;
            let on_cpu = || self.item_at(Owner::Cpu(self.states.cpu[item.1 as usize]), Source::Run, time);
            (source == Source::Run).then(on_cpu).flatten().or(Some((item, place)))
        });
        let (relation, other) = if leads_here { ("Woken by", 0) } else { ("Woke", 1) };
        let name = thread_label(&self.recording, ends[other].0);
        match found[other] {
            Some((item, _)) => details.links.push((relation, name, item)),
            None => details.fact(relation, name),
        }
        if let [Some(from), Some(to)] = found {
            details.arrows.push([from.1, to.1]);
        }
    }
}
