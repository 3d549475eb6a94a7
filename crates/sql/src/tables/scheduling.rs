use std::sync::Arc;

use proftrace_model::trace::TaskState;
use proftrace_model::{Nanos, StringId, ThreadId};

use crate::column::{Part, Table, column, shared, text};
use crate::source::Source;

const DURATION: &str = "How long it lasted, or -1 if it lasts to the end of the trace";

/// What one CPU ran, in the order of time.
#[derive(Default)]
pub struct Runs {
    time: Vec<Nanos>,
    duration: Vec<Nanos>,
    thread: Vec<ThreadId>,
    end_state: Vec<TaskState>,
    priority: Vec<i32>,
}

#[inline]
fn runs(source: &Source) -> &[Runs] {
    source.runs.get_or_init(|| {
        let mut cpus = Vec::new();
        source.visit_thread_states(|span| {
            if span.state == TaskState::Running {
                if cpus.len() <= span.cpu as usize {
                    cpus.resize_with(span.cpu as usize + 1, Runs::default);
                }
                let runs: &mut Runs = &mut cpus[span.cpu as usize];
                runs.time.push(span.time);
                runs.duration.push(span.duration);
                runs.thread.push(span.thread);
                runs.end_state.push(span.end_state);
                runs.priority.push(span.priority);
            }
        });
        cpus
    })
}

pub fn sched(name: &str, _: &[Arc<Source>]) -> Table {
    let columns = vec![
        column("id", "Its key", Part::id),
        shared("ts", "When the thread got the CPU", |source, cpu| &runs(source)[cpu].time),
        shared("dur", DURATION, |source, cpu| &runs(source)[cpu].duration),
        column("cpu", "The CPU", |p, _| p.index as i64),
        column("utid", "The thread", |p, row| p.utid(runs(p)[p.index].thread[row])),
        text("end_state", "The state in which it left the CPU", |p, row| runs(p)[p.index].end_state[row].name()),
        column("priority", "The kernel's priority", |p, row| i64::from(runs(p)[p.index].priority[row])),
    ];
    let about = "What each CPU ran, including the idle task. Also named `sched_slice`.";
    let lengths = |source: &Source| runs(source).iter().map(|runs| runs.time.len()).collect();
    Table { sorted_by: &["cpu", "ts"], ..Table::in_parts(name, about, lengths, columns) }
}

/// This is the largest table, so what only one state has shares a column.
#[derive(Default)]
pub struct States {
    time: Vec<Nanos>,
    duration: Vec<Nanos>,
    thread: Vec<ThreadId>,
    state: Vec<TaskState>,
    end_state: Vec<TaskState>,
    woken: Vec<bool>,
    /// Running: the CPU. Blocked: the function. Otherwise the waker.
    detail: Vec<u32>,
    /// Blocked: whether it waited for I/O. Otherwise whether an interrupt woke it.
    flag: Vec<bool>,
}

impl States {
    #[inline]
    fn detail(&self, row: usize, applies: impl Fn(TaskState) -> bool) -> Option<(u32, bool)> {
        applies(self.state[row]).then(|| (self.detail[row], self.flag[row]))
    }
}

#[inline]
fn states(source: &Source) -> &States {
    source.states.get_or_init(|| {
        let mut states = States::default();
        source.visit_thread_states(|span| {
            if source.tasks.threads[span.thread].tid == 0 {
                return;
            }
            let (detail, flag) = match span.state {
                TaskState::Running => (span.cpu, false),
                TaskState::Blocked => (span.blocked_function.0, span.io_wait),
                _ => (span.waker.0, span.woken_by_interrupt),
            };
            states.time.push(span.time);
            states.duration.push(span.duration);
            states.thread.push(span.thread);
            states.state.push(span.state);
            states.end_state.push(span.end_state);
            states.woken.push(span.woken);
            states.detail.push(detail);
            states.flag.push(flag);
        });
        states
    })
}

pub fn thread_state(name: &str, _: &[Arc<Source>]) -> Table {
    let running = |p: &Part, row| states(p).detail(row, |state| state == TaskState::Running);
    let blocked = |p: &Part, row| states(p).detail(row, |state| state == TaskState::Blocked);
    let woken = |p: &Part, row| states(p).detail(row, TaskState::is_runnable);
    let columns = vec![
        column("id", "Its key", Part::id),
        shared("ts", "When the state began", |source, _| &states(source).time),
        shared("dur", DURATION, |source, _| &states(source).duration),
        column("cpu", "Where it ran, if it did", move |p, row| Some(i64::from(running(p, row)?.0))),
        column("utid", "The thread", |p, row| p.utid(states(p).thread[row])),
        text(
            "state",
            "`Running`, `R` (runnable), `R+` (preempted), `S` (sleeping), `D` (uninterruptible), `I` (idle), `T`, \
             `t` (stopped) or `P` (parked)",
            |p, row| states(p).state[row].name(),
        ),
        text("end_state", "The state that followed; null at lost data and at the end of the trace", |p, row| {
            states(p).end_state[row].name()
        }),
        column("woken", "Whether a wake-up made it runnable, as opposed to losing the CPU", |p, row| {
            states(p).woken[row]
        }),
        column("io_wait", "Whether the kernel said that it waited for I/O", move |p, row| {
            blocked(p, row).is_some_and(|(_, io_wait)| io_wait)
        }),
        column("blocked_function", "The kernel function in which it waited", move |p, row| {
            blocked(p, row).map_or(StringId::EMPTY, |(function, _)| StringId(function))
        }),
        column("waker_utid", "The thread on the CPU that made it runnable", move |p, row| {
            Some(ThreadId(woken(p, row)?.0)).filter(|&waker| waker != ThreadId::UNKNOWN).map(|waker| p.utid(waker))
        }),
        column("irq_context", "Whether an interrupt woke it, which makes the waker a bystander", move |p, row| {
            woken(p, row).is_some_and(|(_, by_interrupt)| by_interrupt)
        }),
    ];
    Table::new(name, "What each thread but the idle task was doing.", |source| states(source).time.len(), columns)
}
