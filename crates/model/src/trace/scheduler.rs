//! Replays the scheduler's events into the states of each thread.
//!
//! A state is reported only as far as the trace vouches for it. Lost events end the state of whatever ran on that
//! CPU, and of every waiting thread, since any of them may have run there unseen.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::roles::Role;
use super::tracker::MAX_CPUS;
use super::{
    EventTable, FLAG_HARD_IRQ, FLAG_SOFT_IRQ, SchedulerTotals, StateSpan, TaskState, ThreadStates, Trace, UNFINISHED,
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
    /// Replaces the replay if the events that it needs were added up instead of stored.
    pub totals: Option<SchedulerTotals>,
}

impl Schedule {
    #[inline(always)]
    pub fn vouches_for(&self, span: &StateSpan) -> bool {
        !self.filtered || span.end_state != TaskState::Unknown
    }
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
                    if self.schedule.vouches_for(&span) {
                        visit(span);
                    }
                };
                let mut replay = Replay::new(&self.schedule.gaps, visit);
                replay.meet_threads(tasks);
                let roles: Vec<_> = self.kernel.tables.iter().map(Role::of).collect();
                for event in &self.kernel.order {
                    let (role, table) = (&roles[event.kind.index()], &self.kernel.tables[event.kind]);
                    let row = event.row as usize;
                    let Some(&subject) = table.subject.get(row) else { continue };
                    table.read_ahead(row);
                    let step = Step { time: table.time[row], cpu: table.cpu[row], thread: table.thread[row], subject };
                    match role {
                        Role::Switch { next, .. } => {
                            let priority = next.priority(table, row).unwrap_or(0);
                            replay.switch(step, self.schedule.end_states[row], priority, tasks);
                        }
                        Role::Wake { .. } => replay.wake(step, table.flags[row]),
                        _ => replay.note_reason(role, table, row, subject),
                    }
                }
                _ = replay.finish();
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

    /// From the end of the last loss that is over at that time to the start of the next.
    fn clear_around(&self, time: Nanos) -> Range<Nanos> {
        let (over, coming) = self.0.split_at(self.0.partition_point(|loss| loss.1 <= time));
        over.last().map_or(Nanos::MIN, |loss| loss.1)..coming.first().map_or(Nanos::MAX, |loss| loss.0)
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
    /// False for the idle thread and the unknown one, which can be on many CPUs at once.
    has_states: bool,
}

#[derive(Clone, Copy)]
struct Run {
    thread: ThreadId,
    since: Nanos,
    last_seen: Nanos,
    priority: i32,
}

/// When an event happened and where, the thread that was on the CPU, and the one that it switches to or wakes.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub time: Nanos,
    pub cpu: u32,
    pub thread: ThreadId,
    pub subject: ThreadId,
}

/// Where the replay's spans go.
pub(super) trait Spans {
    /// Called for each thread, in order, before any of its spans.
    fn meet_thread(&mut self, _is_idle: bool) {}
    fn add(&mut self, span: StateSpan);
}

impl<Visit: FnMut(StateSpan)> Spans for Visit {
    #[inline(always)]
    fn add(&mut self, span: StateSpan) {
        self(span);
    }
}

pub(super) struct Replay<Out> {
    threads: Vec<ThreadNow>,
    cpus: Vec<Option<Run>>,
    /// The time of the first switch.
    start: Nanos,
    any_losses: Losses,
    /// Under `None`, those of all CPUs at once.
    cpu_losses: FxHashMap<Option<u32>, Losses>,
    /// A stretch without any loss, which most spans lie in.
    clear: Range<Nanos>,
    out: Out,
}

impl<Out: Spans> Replay<Out> {
    pub fn new(gaps: &[Gap], out: Out) -> Self {
        let (mut any_losses, mut cpu_losses) = (Losses::default(), FxHashMap::<_, Losses>::default());
        for gap in gaps {
            any_losses.add(gap);
            cpu_losses.entry(gap.cpu).or_default().add(gap);
        }
        Self {
            threads: Vec::new(),
            cpus: vec![None; MAX_CPUS],
            start: Nanos::MAX,
            any_losses,
            cpu_losses,
            clear: 0..0,
            out,
        }
    }

    /// Must be called before a step whose threads are new.
    #[inline(always)]
    pub fn meet_threads(&mut self, tasks: &Tasks) {
        while let Some(thread) = tasks.threads.get(self.threads.len()) {
            std::hint::cold_path();
            let has_states = thread.tid != 0 && self.threads.len() != ThreadId::UNKNOWN.index();
            self.threads.push(ThreadNow { has_states, ..ThreadNow::default() });
            self.out.meet_thread(thread.tid == 0);
        }
    }

    /// Takes any other event than a switch or a wake-up, in case it tells why its subject was blocked.
    #[inline(always)]
    pub fn note_reason(&mut self, role: &Role, table: &EventTable, row: usize, subject: ThreadId) {
        if let Role::BlockedReason { io_wait, caller, .. } = *role {
            let thread = &mut self.threads[subject.index()];
            thread.io_wait = io_wait.get(table, row).int().is_some_and(|flag| flag != 0);
            thread.blocked_function = caller.text(table, row);
        }
    }

    /// Reports the states that have no end.
    pub fn finish(mut self) -> Out {
        for cpu in 0..self.cpus.len() {
            if let Some(run) = self.cpus[cpu] {
                self.report_run(run, cpu as u32, Nanos::MAX, TaskState::Unknown);
            }
        }
        for thread in 0..self.threads.len() {
            self.end_wait(ThreadId::from_index(thread), Nanos::MAX, TaskState::Unknown);
        }
        self.out
    }

    #[inline(always)]
    pub fn switch(&mut self, step: Step, end_state: TaskState, priority: i32, tasks: &Tasks) {
        let Step { time, cpu, thread: previous, subject: next } = step;
        let Some(slot) = self.cpus.get_mut(cpu as usize) else { return };
        let run = Run { thread: next, since: time, last_seen: time, priority };
        match slot.replace(run) {
            // The switches that set the state at a cut all have the first time, and are no runs of their own.
            Some(run) if run.thread == previous && time == self.start => {}
            Some(run) if run.thread == previous => self.report_run(run, cpu, time, end_state),
            Some(run) => self.end_run_of_another(run, step, end_state, tasks),
            None => self.start = self.start.min(time),
        }
        if self.threads[previous.index()].has_states {
            if self.threads[previous.index()].state != TaskState::Running {
                // Its way onto the CPU is missing, so nothing tells when its last known state ended.
                self.forget(previous);
            }
            let thread = &mut self.threads[previous.index()];
            (thread.state, thread.since) = (end_state, time);
            thread.wake = thread.wake.filter(|_| !end_state.is_runnable());
        }

        let thread = self.threads[next.index()];
        if !thread.has_states {
            return;
        }
        if thread.state == TaskState::Running {
            std::hint::cold_path();
            let other_cpu = self.cpus[thread.cpu as usize]
                .take_if(|run| run.thread == next && thread.cpu != cpu)
                .filter(|run| run.since != time);
            other_cpu.into_iter().for_each(|run| self.report_run(run, thread.cpu, run.last_seen, TaskState::Unknown));
        } else if thread.wake.is_some() && !thread.state.is_runnable() {
            // The wake-up overtook the switch, so the thread never slept.
            self.threads[next.index()].state = TaskState::Runnable;
        }
        self.end_wait(next, time, TaskState::Running);
        self.threads[next.index()] =
            ThreadNow { state: TaskState::Running, since: time, cpu, has_states: true, ..ThreadNow::default() };
    }

    /// Handles a switch away from another thread than the one that was last switched to.
    #[cold]
    fn end_run_of_another(&mut self, run: Run, step: Step, end_state: TaskState, tasks: &Tasks) {
        let Step { time, cpu, thread: previous, .. } = step;
        let (before, after) = (&tasks.threads[run.thread], &tasks.threads[previous]);
        match after.start.filter(|start| before.tid == after.tid && (run.since..=time).contains(start)) {
            // It ran another program, which gave it a new key.
            Some(exec) => {
                self.report_run(run, cpu, exec, TaskState::Dead);
                self.report_run(Run { thread: previous, since: exec, ..run }, cpu, time, end_state);
            }
            // No time is in doubt between switches at one instant.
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
        *now = ThreadNow { has_states: now.has_states, ..ThreadNow::default() };
    }

    #[inline(always)]
    pub fn wake(&mut self, Step { time, cpu, thread: waker, subject: woken }: Step, flags: u8) {
        if let Some(Some(run)) = self.cpus.get_mut(cpu as usize)
            && run.thread == waker
        {
            run.last_seen = time;
        }
        let wake = Some(Wake { waker, by_interrupt: flags & (FLAG_HARD_IRQ | FLAG_SOFT_IRQ) != 0 });
        let thread = self.threads[woken.index()];
        if !thread.has_states {
            return;
        }
        match thread.state {
            TaskState::Running => self.threads[woken.index()].wake = wake,
            // Kernels can trace both the start and the end of one wake-up.
            TaskState::Runnable | TaskState::Preempted if self.first_loss(thread.since..time, NO_CPU).is_none() => {}
            state => {
                self.report_held_wait(woken);
                let now = &mut self.threads[woken.index()];
                (now.wait, now.wake) = (Some((state, now.since)), wake);
                (now.state, now.since) = (TaskState::Runnable, time);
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
        self.report(span, end);
    }

    #[inline(always)]
    fn report_run(&mut self, run: Run, cpu: u32, end: Nanos, end_state: TaskState) {
        let span = plain_span(run.thread, TaskState::Running, run.since, end_state);
        self.report(StateSpan { cpu, priority: run.priority, ..span }, end);
    }

    /// The start of the first loss within those times, on that CPU or for [`NO_CPU`] on any.
    #[inline(always)]
    fn first_loss(&mut self, times: Range<Nanos>, cpu: u32) -> Option<Nanos> {
        if self.clear.start <= times.start && times.end <= self.clear.end { None } else { self.find_loss(times, cpu) }
    }

    #[cold]
    fn find_loss(&mut self, times: Range<Nanos>, cpu: u32) -> Option<Nanos> {
        self.clear = self.any_losses.clear_around(times.end);
        let next = |losses: &Losses| losses.clear_around(times.start).end;
        let on_cpu = || [Some(cpu), None].iter().filter_map(|cpu| self.cpu_losses.get(cpu)).map(next).min();
        if cpu == NO_CPU { Some(next(&self.any_losses)) } else { on_cpu() }.filter(|&loss| loss < times.end)
    }

    #[inline(always)]
    fn report(&mut self, mut span: StateSpan, end: Nanos) {
        if let Some(loss) = self.first_loss(span.time..end, span.cpu) {
            if loss <= span.time {
                return;
            }
            (span.duration, span.end_state) = (loss.saturating_sub(span.time), TaskState::Unknown);
        } else if end != Nanos::MAX {
            span.duration = end.saturating_sub(span.time);
        }
        self.out.add(span);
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
