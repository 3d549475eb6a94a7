//! Follows kernel events in the order of time, to find their threads and derive slices and counters from them.

use super::compact::SWITCH;
use super::markers::{Markers, clock_reading};
use super::merge::filled;
use super::roles::{Role, Slot, Task};
use super::scheduler::Step;
use super::stored::{Change, Event, Stored};
use super::threads::Threads;
use super::{
    EventHeader, EventRef, EventTable, KernelEvents, NO_TID, Owner, TaskState, Trace, Track, TrackId, TrackKind, Value,
};
use crate::{Clocks, Gap, Id, Nanos, Problems, Recording, StringId, Strings, ThreadId};

/// The most CPUs that Linux supports. Events on others are kept, but not replayed.
pub(super) const MAX_CPUS: usize = 8192;
/// A trace in which more than one switch in this many has no way in was recorded with a filter.
const FILTERED_ONE_IN: u64 = 10;
const FLAG_BEGIN: i64 = 1;
const FLAG_COUNTER: i64 = 4;
const CLONE_THREAD: i64 = 0x10000;

/// The positions, in the order of time, of the events that the tracker's rows came from.
#[derive(Clone, Debug, Default)]
pub(super) struct Origins {
    pub slices: Vec<u32>,
    pub counters: Vec<(TrackId, u32)>,
}

pub(super) struct Tracker<'a> {
    trace: &'a mut Trace,
    strings: &'a mut Strings,
    clocks: &'a mut Clocks,
    problems: &'a mut Problems,
    pub threads: Threads<'a>,
    markers: Markers,
    /// What each CPU's last `sched_switch` put on it, and when.
    cpus: Vec<Option<(Task, Nanos)>>,
    /// The latest first.
    coming_gaps: Vec<Gap>,
    /// No gap starts and no number changes hands before this time.
    quiet_until: Nanos,
    unexplained_switches: u64,
    first_slice: usize,
}

/// Fills in each event's threads, and the state in which each switch leaves its thread.
pub(super) fn track(recording: &mut Recording) {
    let (mut tracker, mut stored) = Tracker::start(recording, false);
    for (table, role) in stored.events.tables.iter_mut().zip(&stored.roles) {
        table.thread = filled(ThreadId::UNKNOWN, table.len());
        if matches!(role, Role::Switch { .. } | Role::Wake { .. } | Role::BlockedReason { .. }) {
            table.subject = filled(ThreadId::UNKNOWN, table.len());
        }
    }
    for position in 0..stored.events.order.len() {
        let given = stored.get(position);
        let mut event = given;
        let step = tracker.follow(&mut event, &stored);
        let EventRef { kind, row } = stored.events.order[position];
        let (table, row) = (&mut stored.events.tables[kind], row as usize);
        (table.thread[row], table.tid[row]) = (step.thread, event.header.tid);
        if let Some(subject) = table.subject.get_mut(row) {
            *subject = step.subject;
        }
        if let (Change::Switch { leaving: given, .. }, Change::Switch { leaving, .. }) = (given.change, event.change)
            && leaving.tid != given.tid
            && let Role::Switch { previous, .. } = stored.roles[kind.index()]
        {
            previous.set(table, row, leaving);
        }
    }
    tracker.finish(stored.events);
    recording.trace.schedule.end_states = stored.end_states;
}

impl<'a> Tracker<'a> {
    /// For `modern_states`, see [`Stored::new`].
    pub fn start(recording: &'a mut Recording, modern_states: bool) -> (Self, Stored) {
        let Recording { trace, strings, tasks, clocks, problems, .. } = recording;
        let stored = Stored::new(std::mem::take(&mut trace.kernel), strings, modern_states);
        trace.schedule.gaps = problems.gaps.clone();
        trace.schedule.gaps.sort_by_key(|gap| gap.start);
        let tracker = Self {
            threads: Threads::new(tasks, strings),
            markers: Markers::default(),
            cpus: vec![None; MAX_CPUS],
            coming_gaps: trace.schedule.gaps.iter().rev().copied().collect(),
            quiet_until: Nanos::MIN,
            unexplained_switches: 0,
            first_slice: trace.slices.len(),
            trace,
            strings,
            clocks,
            problems,
        };
        (tracker, stored)
    }

    pub fn gaps(&self) -> &[Gap] {
        &self.trace.schedule.gaps
    }

    pub fn finish(self, events: KernelEvents) {
        let Self { trace, strings, problems, mut threads, markers, unexplained_switches, first_slice, .. } = self;
        threads.adopt_main_threads();
        threads.restore_long_names(strings);
        problems.warn("missing_switches", unexplained_switches, || {
            "threads left a CPU that they were not seen to enter, so the time before is not counted; \
             record sched_switch on all CPUs, without a filter"
                .to_owned()
        });
        markers.count_problems(problems);
        trace.schedule.filtered = unexplained_switches * FILTERED_ONE_IN > events.count(SWITCH);
        trace.kernel_slices = first_slice..trace.slices.len();
        let mut is_used = vec![false; trace.tracks.len()];
        trace.origins.counters.iter().for_each(|(track, _)| is_used[track.index()] = true);
        trace.kernel_counter_tracks = trace.tracks.ids().filter(|track| is_used[track.index()]).collect();
        trace.schedule.end = events.span().map_or(0, |span| span.end);
        trace.kernel = events;
    }

    #[cold]
    fn catch_up(&mut self, time: Nanos) {
        while let Some(gap) = self.coming_gaps.pop_if(|gap| gap.start < time) {
            self.lose(gap.cpu, gap.start);
        }
        let next_gap = self.coming_gaps.last().map_or(Nanos::MAX, |gap| gap.start);
        self.quiet_until = self.threads.advance(time).min(next_gap);
    }

    fn lose(&mut self, cpu: Option<u32>, time: Nanos) {
        match cpu {
            Some(cpu) => self.cpus.get_mut(cpu as usize).into_iter().for_each(|on_cpu| *on_cpu = None),
            None => self.cpus.fill(None),
        }
        self.markers.lose(self.trace, cpu, time);
    }

    /// Takes the events in the order of time. Fills in the running thread, if the event leaves it out.
    #[inline(always)]
    pub fn follow(&mut self, Event { header, change }: &mut Event, stored: &Stored) -> Step {
        let EventHeader { time, cpu, .. } = *header;
        if time >= self.quiet_until {
            self.catch_up(time);
        }
        let (thread, subject) = match *change {
            Change::Switch { ref mut leaving, state, entering } => self.switch(header, leaving, state, entering),
            Change::Wake { tid, comm } => (self.running(header), self.threads.named(tid, comm, time)),
            Change::Other(position) => {
                let thread = self.running(header);
                let subject = match stored.place(position as usize) {
                    (Role::Other, ..) => ThreadId::UNKNOWN,
                    (Role::BlockedReason { pid, .. }, table, row) => self.threads.get(pid.tid(table, row), time),
                    (role, table, row) => {
                        let (slices, counters) = (self.trace.slices.len(), self.trace.counters.len());
                        self.follow_rare(role, table, row, header.tid, thread);
                        let Trace { origins, slices: all_slices, counters: all_counters, .. } = &mut *self.trace;
                        origins.slices.extend((slices..all_slices.len()).map(|_| position));
                        origins.counters.extend(all_counters.track[counters..].iter().map(|&track| (track, position)));
                        ThreadId::UNKNOWN
                    }
                };
                (thread, subject)
            }
        };
        Step { time, cpu, thread, subject }
    }

    /// The thread that an event happened on. If it has no number, that is filled in from the CPU's last switch.
    #[inline(always)]
    fn running(&mut self, header: &mut EventHeader) -> ThreadId {
        if header.tid == NO_TID
            && let Some(Some((task, _))) = self.cpus.get(header.cpu as usize)
        {
            header.tid = task.tid;
        }
        self.threads.on_cpu(header.tid, header.tgid, header.comm, header.time)
    }

    /// Returns the threads that leave and enter. If `leaving` has no number, it is filled in from the CPU's last switch.
    #[inline(always)]
    fn switch(
        &mut self,
        header: &mut EventHeader,
        leaving: &mut Task,
        state: TaskState,
        entering: Task,
    ) -> (ThreadId, ThreadId) {
        let (time, is_untold) = (header.time, leaving.tid == NO_TID);
        match self.cpus.get_mut(header.cpu as usize).and_then(|on_cpu| on_cpu.replace((entering, time))) {
            Some((entered, _)) if is_untold => *leaving = entered,
            // The switches that set the state at a cut all have one time, so no time is in doubt between them.
            Some((entered, since)) => {
                self.unexplained_switches += u64::from(entered.tid != leaving.tid && since != time)
            }
            None => {}
        }
        let tid = leaving.tid;
        let (tgid, label) = if tid == header.tid { (header.tgid, header.comm) } else { (NO_TID, StringId::EMPTY) };
        let previous = self.threads.on_cpu(tid, tgid, label, time);
        if is_untold && tid != NO_TID {
            header.tid = tid;
        }
        // It may have been renamed since it entered. Each CPU has its own name for the idle thread.
        if is_untold && tid > 0 {
            leaving.comm = self.threads.tasks.threads[previous].name;
        } else {
            self.threads.name(previous, tid, leaving.comm);
        }
        let next = self.threads.named(entering.tid, entering.comm, time);
        if state == TaskState::Dead {
            self.threads.die(previous, time);
        }
        (previous, next)
    }

    #[inline(never)]
    fn follow_rare(&mut self, role: &Role, table: &EventTable, row: usize, tid: i32, thread: ThreadId) {
        let (time, cpu) = (table.time[row], table.cpu[row]);
        let int = |slot: Slot| slot.get(table, row).int();
        match *role {
            Role::Fork { pid, comm, clone_flags } => {
                let same_process = int(clone_flags).map(|flags| flags & CLONE_THREAD != 0);
                self.threads.fork(thread, pid.tid(table, row), same_process, time);
                self.threads.named(pid.tid(table, row), comm.text(table, row), time);
            }
            Role::Name { pid, comm } => {
                // Linux 6.14 and later leave the number out of `task_rename`.
                let tid = if pid.exists() { pid.tid(table, row) } else { tid };
                self.threads.named(tid, comm.text(table, row), time);
            }
            Role::CpuCounter { name, cpu, value } => {
                if let (Some(cpu), Some(value)) = (int(cpu), int(value)) {
                    let value = if value == u32::MAX.into() { -1 } else { value };
                    self.count(Owner::Cpu(cpu as u32), name, time, Value::Int(value));
                }
            }
            Role::NamedCounter { name, suffix, value } => {
                let name = format!("{} {suffix}", &self.strings[name.text(table, row)]);
                self.count(Owner::Global, &name, time, value.get(table, row));
            }
            Role::GpuFrequency { gpu, value } => {
                self.count(Owner::Gpu(int(gpu).unwrap_or(0) as u32), "gpufreq", time, value.get(table, row));
            }
            Role::GpuMemory { gpu, pid, value } => {
                let owner = match int(pid) {
                    Some(pid @ 1..) => Owner::Process(self.threads.tasks.process(pid)),
                    _ => Owner::Gpu(int(gpu).unwrap_or(0) as u32),
                };
                self.count(owner, "GPU Memory", time, value.get(table, row));
            }
            Role::Marker { text } => {
                if let Some((clock, reading)) = clock_reading(&self.strings[text.text(table, row)]) {
                    self.clocks.sync(clock, reading, time);
                }
                self.mark(text.text(table, row), thread, cpu, time);
            }
            Role::DriverMarker { pid, letter, flag, name, value } => {
                let letter = match letter.get(table, row) {
                    Value::Text(letter) => self.strings[letter].chars().next().unwrap_or('E'),
                    Value::Int(code @ 1..128) => char::from(code as u8),
                    _ if int(flag).is_some_and(|flag| flag & FLAG_BEGIN != 0) => 'B',
                    _ if int(flag).is_some_and(|flag| flag & FLAG_COUNTER != 0) => 'C',
                    _ => 'E',
                };
                let mut text = format!("{letter}|{}|{}", int(pid).unwrap_or(0), &self.strings[name.text(table, row)]);
                if letter == 'C' {
                    text += &format!("|{}", int(value).unwrap_or(0));
                }
                let text = self.strings.intern(&text);
                self.mark(text, thread, cpu, time);
            }
            Role::Switch { .. } | Role::Wake { .. } | Role::BlockedReason { .. } | Role::Other => {}
        }
    }

    fn mark(&mut self, text: StringId, thread: ThreadId, cpu: u32, time: Nanos) {
        let marker = self.markers.parse(text, self.strings);
        self.markers.apply(marker, self.trace, &mut self.threads, thread, cpu, time);
    }

    fn count(&mut self, owner: Owner, name: &str, time: Nanos, value: Value) {
        if value.float().is_some() {
            let track = self.trace.tracks.intern(Track::new(owner, TrackKind::Counter, self.strings.intern(name)));
            self.trace.counters.push(super::Counter { time, track, value });
        }
    }
}
