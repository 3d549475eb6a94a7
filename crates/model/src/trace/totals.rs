//! Totals of the thread states, taken in one pass.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use serde::Serialize;

use super::{DurationSet, StateSpan, TaskState, end_time};
use crate::{Nanos, Recording, Table, ThreadId};

const WORST_WAKEUPS: usize = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct CpuTime {
    pub busy_ns: Nanos,
    pub idle_ns: Nanos,
    /// How often a thread other than the idle one was put on it.
    pub runs: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ThreadTime {
    pub running_ns: Nanos,
    pub runnable_ns: Nanos,
    /// Also stopped, parked, or idle as a kernel thread.
    pub sleeping_ns: Nanos,
    pub blocked_ns: Nanos,
    pub runs: u64,
}

impl ThreadTime {
    pub fn add(&mut self, other: &Self) {
        add(&mut self.running_ns, other.running_ns);
        add(&mut self.runnable_ns, other.runnable_ns);
        add(&mut self.sleeping_ns, other.sleeping_ns);
        add(&mut self.blocked_ns, other.blocked_ns);
        self.runs += other.runs;
    }
}

/// A wait for a CPU after a wake-up. The greater of two is the longer, or else the earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wakeup {
    pub latency: Nanos,
    time: Reverse<Nanos>,
    pub thread: ThreadId,
    pub waker: ThreadId,
    pub by_interrupt: bool,
}

impl Wakeup {
    pub fn time(&self) -> Nanos {
        self.time.0
    }
}

#[derive(Clone, Debug, Default)]
pub struct SchedulerTotals {
    /// By CPU number, up to the last that has any switch.
    pub cpus: Vec<CpuTime>,
    /// The idle thread's stays zero. Threads past its end have no states.
    pub threads: Table<ThreadId, ThreadTime>,
    /// From wake-up to running, where the trace holds both.
    pub latencies: DurationSet,
    worst_wakeups: BinaryHeap<Reverse<Wakeup>>,
    is_idle: Table<ThreadId, bool>,
}

impl Recording {
    pub fn scheduler_totals(&self) -> Cow<'_, SchedulerTotals> {
        if let Some(totals) = &self.trace.schedule.totals {
            return Cow::Borrowed(totals);
        }
        let (mut totals, end) = (SchedulerTotals::default(), self.thread_states_end());
        self.tasks.threads.iter().for_each(|thread| totals.meet_thread(thread.tid == 0));
        self.visit_thread_states(
            #[inline(always)]
            |span| totals.add_until(span, end),
        );
        Cow::Owned(totals)
    }
}

impl SchedulerTotals {
    /// The hundred longest, longest first.
    pub fn worst_wakeups(&self) -> impl ExactSizeIterator<Item = Wakeup> {
        self.worst_wakeups.clone().into_sorted_vec().into_iter().map(|wakeup| wakeup.0)
    }

    #[cold]
    fn keep_if_among_worst(&mut self, wakeup: Wakeup) {
        self.worst_wakeups.push(Reverse(wakeup));
        if self.worst_wakeups.len() > WORST_WAKEUPS {
            self.worst_wakeups.pop();
        }
    }

    /// Must be called for each thread, in order, before any of its spans is added.
    pub(super) fn meet_thread(&mut self, is_idle: bool) {
        self.threads.push(ThreadTime::default());
        self.is_idle.push(is_idle);
    }

    /// Adds a span that lasts until `end` if it is unfinished.
    #[inline(always)]
    pub(super) fn add_until(&mut self, span: StateSpan, end: Nanos) {
        self.add(StateSpan { duration: end_time(span.time, span.duration, end).saturating_sub(span.time), ..span });
    }

    #[inline(always)]
    pub(super) fn add(&mut self, span: StateSpan) {
        let StateSpan { time, duration, thread, waker, woken_by_interrupt: by_interrupt, .. } = span;
        let total = &mut self.threads[thread];
        match span.state {
            TaskState::Running => {
                if self.cpus.len() <= span.cpu as usize {
                    self.cpus.resize(span.cpu as usize + 1, CpuTime::default());
                }
                let cpu = &mut self.cpus[span.cpu as usize];
                if self.is_idle[thread] {
                    return add(&mut cpu.idle_ns, duration);
                }
                add(&mut cpu.busy_ns, duration);
                add(&mut total.running_ns, duration);
                cpu.runs += 1;
                total.runs += 1;
            }
            TaskState::Runnable | TaskState::Preempted => add(&mut total.runnable_ns, duration),
            TaskState::Blocked => add(&mut total.blocked_ns, duration),
            _ => add(&mut total.sleeping_ns, duration),
        }
        if span.woken && span.end_state == TaskState::Running {
            self.latencies.push(duration);
            let is_full = self.worst_wakeups.len() == WORST_WAKEUPS;
            if !is_full || self.worst_wakeups.peek().is_some_and(|least| least.0.latency <= duration) {
                self.keep_if_among_worst(Wakeup {
                    latency: duration,
                    time: Reverse(time),
                    thread,
                    waker,
                    by_interrupt,
                });
            }
        }
    }
}

/// Sums saturate, because a file can hold any times.
#[inline(always)]
fn add(sum: &mut Nanos, duration: Nanos) {
    *sum = sum.checked_add(duration).unwrap_or(Nanos::MAX);
}
