//! Totals of the thread states, taken in one pass.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use proftrace_model::trace::{StateSpan, TaskState, end_time};
use proftrace_model::{Nanos, Recording, Table, ThreadId};
use serde::Serialize;

use super::{Durations, add};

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

#[derive(Clone, Debug)]
pub struct Scheduling {
    /// By CPU number, up to the last that has any switch.
    pub cpus: Vec<CpuTime>,
    /// The idle thread's stays zero.
    pub threads: Table<ThreadId, ThreadTime>,
    /// From wake-up to running, where the trace holds both.
    pub latency: Durations,
    /// Longest first.
    pub worst_wakeups: Vec<Wakeup>,
}

impl Scheduling {
    /// Keeps at most `worst` wake-ups.
    pub fn new(recording: &Recording, worst: usize) -> Self {
        let end = recording.thread_states_end();
        let is_idle: Table<ThreadId, bool> = recording.tasks.threads.iter().map(|thread| thread.tid == 0).collect();
        let mut threads: Table<ThreadId, ThreadTime> = vec![ThreadTime::default(); is_idle.len()].into();
        let (mut cpus, mut latencies, mut longest) = (Vec::<CpuTime>::new(), Vec::new(), BinaryHeap::new());
        recording.visit_thread_states(
            #[inline(always)]
            |span| {
                let duration = end_time(span.time, span.duration, end).saturating_sub(span.time);
                let thread = &mut threads[span.thread];
                match span.state {
                    TaskState::Running => {
                        if cpus.len() <= span.cpu as usize {
                            cpus.resize(span.cpu as usize + 1, CpuTime::default());
                        }
                        let cpu = &mut cpus[span.cpu as usize];
                        if is_idle[span.thread] {
                            return add(&mut cpu.idle_ns, duration);
                        }
                        add(&mut cpu.busy_ns, duration);
                        add(&mut thread.running_ns, duration);
                        cpu.runs += 1;
                        thread.runs += 1;
                    }
                    TaskState::Runnable | TaskState::Preempted => add(&mut thread.runnable_ns, duration),
                    TaskState::Blocked => add(&mut thread.blocked_ns, duration),
                    _ => add(&mut thread.sleeping_ns, duration),
                }
                if span.woken && span.end_state == TaskState::Running {
                    latencies.push(duration);
                    keep_if_among_worst(&mut longest, worst, &span);
                }
            },
        );
        let worst_wakeups = longest.into_sorted_vec().into_iter().map(|wakeup| wakeup.0).collect();
        Self { cpus, threads, latency: Durations::of(&mut latencies), worst_wakeups }
    }
}

#[inline]
fn keep_if_among_worst(longest: &mut BinaryHeap<Reverse<Wakeup>>, worst: usize, span: &StateSpan) {
    let StateSpan { time, duration: latency, thread, waker, woken_by_interrupt: by_interrupt, .. } = *span;
    let wakeup = Wakeup { latency, time: Reverse(time), thread, waker, by_interrupt };
    if longest.len() < worst {
        longest.push(Reverse(wakeup));
    } else if let Some(mut least) = longest.peek_mut()
        && least.0 < wakeup
    {
        least.0 = wakeup;
    }
}
