//! Replays the scheduler's events into the states of each thread.
//!
//! A state is reported only as far as the trace vouches for it. Lost events end the state of whatever ran on that
//! CPU, and of every waiting thread, since any of them may have run there unseen.

use rustc_hash::FxHashMap;

use super::tracker::{MAX_CPUS, Role};
use super::{
    Column, EventTable, FLAG_HARD_IRQ, FLAG_SOFT_IRQ, KernelEvents, StateSpan, TaskState, ThreadStates, Trace,
    UNFINISHED, Value,
};
use crate::{Gap, Id, NO_CPU, Nanos, Recording, StringId, Tasks, ThreadId};

/// What the replay needs beside the events.
#[derive(Clone, Debug, Default)]
pub(super) struct Schedule {
    /// The state that each `sched_switch` left its thread in.
    pub end_states: Vec<TaskState>,
    /// Whether switches were traced for only some threads, so that a state without an end tells nothing.
    pub filtered: bool,
    /// The time of the last kernel event, before any narrowing.
    pub end: Nanos,
    /// Sorted by start.
    pub gaps: Vec<Gap>,
    /// Replaces the replay once the events that it needs have been cut away.
    pub narrowed: Option<ThreadStates>,
}

impl Recording {
    /// Calls `visit` with each row of [`Recording::thread_states`], without storing them.
    pub fn visit_thread_states(&self, visit: impl FnMut(StateSpan)) {
        self.trace.visit_states(&self.tasks, visit);
    }

    /// When the states without an end are taken to end. Other data can go on after the kernel's events have stopped.
    pub fn thread_states_end(&self) -> Nanos {
        self.span.as_ref().map_or(0, |span| span.end.min(self.trace.schedule.end))
    }

    /// What each thread was doing. The running rows, which include those of the idle thread (number 0), tell what
    /// each CPU was doing.
    pub fn thread_states(&self) -> ThreadStates {
        let mut states = ThreadStates::default();
        self.visit_thread_states(|span| states.push(span));
        states
    }
}

impl Trace {
    pub(super) fn visit_states(&self, tasks: &Tasks, mut visit: impl FnMut(StateSpan)) {
        match &self.schedule.narrowed {
            Some(states) => states.iter().for_each(visit),
            // Without switches, a wake-up would leave its thread runnable for ever.
            None if self.schedule.end_states.is_empty() => {}
            None => {
                let visit = |span: StateSpan| {
                    if !self.schedule.filtered || span.end_state != TaskState::Unknown {
                        visit(span);
                    }
                };
                Replay::new(&self.schedule.gaps, tasks, visit).run(&self.kernel, &self.schedule.end_states);
            }
        }
    }
}

/// Stretches of lost data that do not overlap, in order.
#[derive(Default)]
struct Losses(Vec<(Nanos, Nanos)>);

impl Losses {
    fn add(&mut self, gap: &Gap) {
        match self.0.last_mut() {
            Some(last) if gap.start <= last.1 => last.1 = last.1.max(gap.end),
            _ => self.0.push((gap.start, gap.end)),
        }
    }

    /// The start of the first loss that is not over at that time.
    fn next(&self, time: Nanos) -> Nanos {
        self.0.get(self.0.partition_point(|loss| loss.1 <= time)).map_or(Nanos::MAX, |loss| loss.0)
    }
}

#[derive(Clone, Copy)]
struct Wake {
    waker: ThreadId,
    by_interrupt: bool,
}

#[derive(Clone, Copy, Default)]
struct ThreadNow {
    state: TaskState,
    since: Nanos,
    /// While runnable, the wake-up that made it so. Otherwise one that came while it was still on its way off the CPU.
    wake: Option<Wake>,
    /// The wait that the wake-up ended. It is held back because `sched_blocked_reason` can follow the wake-up.
    wait: Option<(TaskState, Nanos)>,
    io_wait: bool,
    blocked_function: StringId,
    cpu: u32,
    is_idle_thread: bool,
}

#[derive(Clone, Copy)]
struct Run {
    thread: ThreadId,
    since: Nanos,
    last_seen: Nanos,
    priority: i32,
}

struct Replay<'a, Visit> {
    tasks: &'a Tasks,
    threads: Vec<ThreadNow>,
    cpus: Vec<Option<Run>>,
    any_losses: Losses,
    /// Under `None`, those of all CPUs at once.
    cpu_losses: FxHashMap<Option<u32>, Losses>,
    visit: Visit,
}

impl<'a, Visit: FnMut(StateSpan)> Replay<'a, Visit> {
    fn new(gaps: &[Gap], tasks: &'a Tasks, visit: Visit) -> Self {
        let threads =
            tasks.threads.iter().map(|thread| ThreadNow { is_idle_thread: thread.tid == 0, ..<_>::default() });
        let (mut any_losses, mut cpu_losses) = (Losses::default(), FxHashMap::<_, Losses>::default());
        for gap in gaps {
            any_losses.add(gap);
            cpu_losses.entry(gap.cpu).or_default().add(gap);
        }
        Self { tasks, threads: threads.collect(), cpus: vec![None; MAX_CPUS], any_losses, cpu_losses, visit }
    }

    fn run(mut self, events: &KernelEvents, end_states: &[TaskState]) {
        let absent = Column::default();
        let roles: Vec<_> = events.tables.iter().map(Role::of).collect();
        let priorities = events.table("sched_switch").and_then(|table| table.column("next_prio")).unwrap_or(&absent);
        for event in &events.order {
            let (table, row) = (&events.tables[event.kind], event.row as usize);
            match roles[event.kind.index()] {
                Role::Switch { .. } => self.switch(table, row, end_states[row], priorities.get(row)),
                Role::Wake { .. } => self.wake(table, row),
                Role::BlockedReason { io_wait, caller, .. } => {
                    let thread = &mut self.threads[table.subject[row].index()];
                    thread.io_wait = io_wait.get(table, row).int().is_some_and(|flag| flag != 0);
                    thread.blocked_function = caller.get(table, row).text().unwrap_or_default();
                }
                _ => {}
            }
        }
        for cpu in 0..self.cpus.len() {
            if let Some(run) = self.cpus[cpu] {
                self.report_run(run, cpu as u32, Nanos::MAX, TaskState::Unknown);
            }
        }
        self.tasks.threads.ids().for_each(|thread| self.end_wait(thread, Nanos::MAX, TaskState::Unknown));
    }

    #[inline]
    fn switch(&mut self, table: &EventTable, row: usize, end_state: TaskState, priority: Value) {
        let (time, cpu, previous, next) = (table.time[row], table.cpu[row], table.thread[row], table.subject[row]);
        let Some(slot) = self.cpus.get_mut(cpu as usize) else { return };
        let run = Run { thread: next, since: time, last_seen: time, priority: priority.int().unwrap_or(0) as i32 };
        match slot.replace(run) {
            Some(run) if run.thread == previous => self.report_run(run, cpu, time, end_state),
            Some(run) => self.end_run_of_another(run, cpu, previous, time, end_state),
            None => {}
        }
        if self.threads[previous.index()].state != TaskState::Running {
            // Its way onto the CPU is missing, so nothing tells when its last known state ended.
            self.forget(previous);
        }
        let thread = &mut self.threads[previous.index()];
        if !thread.is_idle_thread && previous != ThreadId::UNKNOWN {
            (thread.state, thread.since) = (end_state, time);
            thread.wake = thread.wake.filter(|_| !end_state.is_runnable());
        }

        let thread = self.threads[next.index()];
        if thread.is_idle_thread || next == ThreadId::UNKNOWN {
            return;
        }
        if thread.state == TaskState::Running {
            let other_cpu = self.cpus[thread.cpu as usize]
                .take_if(|run| run.thread == next && thread.cpu != cpu)
                .filter(|run| run.since != time);
            other_cpu.into_iter().for_each(|run| self.report_run(run, thread.cpu, run.last_seen, TaskState::Unknown));
        } else if thread.wake.is_some() && !thread.state.is_runnable() {
            // The wake-up overtook the switch, so the thread never slept.
            self.threads[next.index()].state = TaskState::Runnable;
        }
        self.end_wait(next, time, TaskState::Running);
        self.threads[next.index()] = ThreadNow { state: TaskState::Running, since: time, cpu, ..ThreadNow::default() };
    }

    /// Handles a switch away from another thread than the one that was last switched to.
    #[cold]
    fn end_run_of_another(&mut self, run: Run, cpu: u32, previous: ThreadId, time: Nanos, end_state: TaskState) {
        let (before, after) = (&self.tasks.threads[run.thread], &self.tasks.threads[previous]);
        match after.start.filter(|start| before.tid == after.tid && (run.since..=time).contains(start)) {
            // It ran another program, which gave it a new key.
            Some(exec) => {
                self.report_run(run, cpu, exec, TaskState::Dead);
                self.report_run(Run { thread: previous, since: exec, ..run }, cpu, time, end_state);
            }
            // The switches that set the state at a cut all have one time, and are no runs of their own.
            None if run.since == time => {}
            None => self.report_run(run, cpu, run.last_seen, TaskState::Unknown),
        }
        if self.threads[run.thread.index()].state == TaskState::Running {
            self.forget(run.thread);
        }
    }

    #[cold]
    fn forget(&mut self, thread: ThreadId) {
        self.report_held_wait(thread);
        let now = &mut self.threads[thread.index()];
        *now = ThreadNow { is_idle_thread: now.is_idle_thread, ..ThreadNow::default() };
    }

    #[inline]
    fn wake(&mut self, table: &EventTable, row: usize) {
        let (time, waker, woken) = (table.time[row], table.thread[row], table.subject[row]);
        if let Some(Some(run)) = self.cpus.get_mut(table.cpu[row] as usize)
            && run.thread == waker
        {
            run.last_seen = time;
        }
        let wake = Some(Wake { waker, by_interrupt: table.flags[row] & (FLAG_HARD_IRQ | FLAG_SOFT_IRQ) != 0 });
        let thread = self.threads[woken.index()];
        if thread.is_idle_thread || woken == ThreadId::UNKNOWN {
            return;
        }
        match thread.state {
            TaskState::Running => self.threads[woken.index()].wake = wake,
            // Kernels can trace both the start and the end of one wake-up.
            TaskState::Runnable | TaskState::Preempted if time <= self.any_losses.next(thread.since) => {}
            state => {
                self.report_held_wait(woken);
                let wait = Some((state, thread.since));
                self.threads[woken.index()] =
                    ThreadNow { state: TaskState::Runnable, since: time, wake, wait, ..thread };
            }
        }
    }

    #[inline(always)]
    fn end_wait(&mut self, thread: ThreadId, time: Nanos, end_state: TaskState) {
        self.report_held_wait(thread);
        let ThreadNow { state, since, .. } = self.threads[thread.index()];
        self.report_wait(thread, state, since, time, end_state);
    }

    #[inline(always)]
    fn report_held_wait(&mut self, thread: ThreadId) {
        if let Some((state, since)) = self.threads[thread.index()].wait.take() {
            self.report_wait(thread, state, since, self.threads[thread.index()].since, TaskState::Runnable);
        }
    }

    #[inline(always)]
    fn report_wait(&mut self, thread: ThreadId, state: TaskState, time: Nanos, end: Nanos, end_state: TaskState) {
        if matches!(state, TaskState::Unknown | TaskState::Running | TaskState::Dead) {
            return;
        }
        let now = &self.threads[thread.index()];
        let wake = now.wake.filter(|_| state.is_runnable() && end_state != TaskState::Runnable);
        let blocked = state == TaskState::Blocked;
        let span = StateSpan {
            woken: wake.is_some(),
            waker: wake.map_or(ThreadId::UNKNOWN, |wake| wake.waker),
            woken_by_interrupt: wake.is_some_and(|wake| wake.by_interrupt),
            io_wait: blocked && now.io_wait,
            blocked_function: if blocked { now.blocked_function } else { StringId::EMPTY },
            ..plain_span(thread, state, time, end_state)
        };
        self.report(span, end, self.any_losses.next(time));
    }

    #[inline(always)]
    fn report_run(&mut self, run: Run, cpu: u32, end: Nanos, end_state: TaskState) {
        let span = plain_span(run.thread, TaskState::Running, run.since, end_state);
        let losses = [Some(cpu), None].into_iter().filter_map(|cpu| self.cpu_losses.get(&cpu));
        let loss = losses.map(|losses| losses.next(run.since)).min().unwrap_or(Nanos::MAX);
        self.report(StateSpan { cpu, priority: run.priority, ..span }, end, loss);
    }

    #[inline(always)]
    fn report(&mut self, mut span: StateSpan, end: Nanos, next_loss: Nanos) {
        if next_loss < end {
            if next_loss <= span.time {
                return;
            }
            (span.duration, span.end_state) = (next_loss.saturating_sub(span.time), TaskState::Unknown);
        } else if end != Nanos::MAX {
            span.duration = end.saturating_sub(span.time);
        }
        (self.visit)(span);
    }
}

#[inline]
fn plain_span(thread: ThreadId, state: TaskState, time: Nanos, end_state: TaskState) -> StateSpan {
    StateSpan {
        time,
        duration: UNFINISHED,
        thread,
        state,
        end_state,
        cpu: NO_CPU,
        priority: 0,
        woken: false,
        waker: ThreadId::UNKNOWN,
        woken_by_interrupt: false,
        io_wait: false,
        blocked_function: StringId::EMPTY,
    }
}
