//! Follows kernel events in the order of time, to find their threads and derive slices and counters from them.

use super::compact::SWITCH;
use super::markers::{Markers, clock_reading};
use super::merge::filled;
use super::roles::{Role, Slot, Task};
use super::scheduler::Step;
use super::threads::Threads;
use super::{EventHeader, EventTable, KernelEvents, NO_TID, Owner, TaskState, Trace, Track, TrackId, TrackKind, Value};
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

/// The stored events, taken out of the trace while the tracker adds to the rest of it.
pub(super) struct Stored {
    pub events: KernelEvents,
    pub roles: Vec<Role>,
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
    /// Whether `prev_state` is numbered as since Linux 4.14.
    pub modern_states: bool,
    unexplained_switches: u64,
    first_slice: usize,
}

/// Fills in each event's threads, and the state in which each switch leaves its thread.
pub(super) fn track(recording: &mut Recording) {
    let (mut tracker, mut stored) = Tracker::start(recording);
    for (table, role) in stored.events.tables.iter_mut().zip(&stored.roles) {
        table.thread = filled(ThreadId::UNKNOWN, table.len());
        if matches!(role, Role::Switch { .. } | Role::Wake { .. } | Role::BlockedReason { .. }) {
            table.subject = filled(ThreadId::UNKNOWN, table.len());
        }
    }
    let mut end_states = vec![TaskState::Unknown; stored.events.count(SWITCH) as usize];
    for position in 0..stored.events.order.len() {
        let (step, end_state) = tracker.follow(&mut stored, position);
        let event = stored.events.order[position];
        let (table, row) = (&mut stored.events.tables[event.kind], event.row as usize);
        table.thread[row] = step.thread;
        if let Some(subject) = table.subject.get_mut(row) {
            *subject = step.subject;
        }
        if matches!(stored.roles[event.kind.index()], Role::Switch { .. }) {
            end_states[row] = end_state;
        }
    }
    tracker.finish(stored);
    recording.trace.schedule.end_states = end_states;
}

impl<'a> Tracker<'a> {
    pub fn start(recording: &'a mut Recording) -> (Self, Stored) {
        let Recording { trace, strings, tasks, clocks, problems, .. } = recording;
        let mut events = std::mem::take(&mut trace.kernel);
        events.sort();
        let roles: Vec<_> = events.tables.iter().map(Role::of).collect();
        let states = events.table(SWITCH).and_then(|table| table.column("prev_state"));
        trace.schedule.gaps = problems.gaps.clone();
        trace.schedule.gaps.sort_by_key(|gap| gap.start);
        let tracker = Self {
            threads: Threads::new(tasks, strings),
            markers: Markers::default(),
            cpus: vec![None; MAX_CPUS],
            coming_gaps: trace.schedule.gaps.iter().rev().copied().collect(),
            quiet_until: Nanos::MIN,
            modern_states: states.is_some_and(|states| states.iter().filter_map(Value::int).any(TaskState::is_modern)),
            unexplained_switches: 0,
            first_slice: trace.slices.len(),
            trace,
            strings,
            clocks,
            problems,
        };
        (tracker, Stored { events, roles })
    }

    pub fn gaps(&self) -> &[Gap] {
        &self.trace.schedule.gaps
    }

    pub fn finish(self, Stored { events, .. }: Stored) {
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

    /// Must be called with each event's time before the event is followed.
    #[inline(always)]
    pub fn advance(&mut self, time: Nanos) {
        if time >= self.quiet_until {
            self.catch_up(time);
        }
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

    /// The number of the thread that the CPU's last switch put on it, or [`NO_TID`].
    #[inline(always)]
    pub fn tid_on(&self, cpu: u32) -> i32 {
        if let Some(Some((task, _))) = self.cpus.get(cpu as usize) { task.tid } else { NO_TID }
    }

    /// Follows the stored event at that position in the order of time. A switch also gives the state that it leaves its
    /// thread in.
    #[inline(always)]
    pub fn follow(&mut self, stored: &mut Stored, position: usize) -> (Step, TaskState) {
        let event = stored.events.order[position];
        let (table, row) = (&mut stored.events.tables[event.kind], event.row as usize);
        table.read_ahead(row);
        let (role, mut header) = (&stored.roles[event.kind.index()], table.header(row));
        let EventHeader { time, cpu, .. } = header;
        self.advance(time);
        if let Role::Switch { previous, state, next } = *role {
            let state = match state.get(table, row) {
                Value::Int(bits) => TaskState::from_bits(bits, self.modern_states),
                Value::Text(letters) => TaskState::from_letters(&self.strings[letters]),
                _ => TaskState::Unknown,
            };
            let mut leaving = previous.get(table, row);
            let given_tid = leaving.tid;
            let (thread, subject) = self.switch(header, &mut leaving, state, next.get(table, row));
            if leaving.tid != given_tid {
                table.tid[row] = leaving.tid;
                previous.set(table, row, leaving);
            }
            return (Step { time, cpu, thread, subject }, state);
        }
        if header.tid == NO_TID {
            header.tid = self.tid_on(cpu);
            table.tid[row] = header.tid;
        }
        let thread = self.threads.on_cpu(header.tid, header.tgid, header.comm, time);
        let subject = match *role {
            Role::Other => ThreadId::UNKNOWN,
            Role::Wake { pid, comm } => self.threads.named(pid.tid(table, row), comm.text(table, row), time),
            Role::BlockedReason { pid, .. } => self.threads.get(pid.tid(table, row), time),
            _ => {
                let (slices, counters) = (self.trace.slices.len(), self.trace.counters.len());
                self.follow_rare(role, table, row, thread);
                let (trace, position) = (&mut *self.trace, position as u32);
                trace.origins.slices.extend((slices..trace.slices.len()).map(|_| position));
                trace.origins.counters.extend(trace.counters.track[counters..].iter().map(|&track| (track, position)));
                ThreadId::UNKNOWN
            }
        };
        (Step { time, cpu, thread, subject }, TaskState::Unknown)
    }

    /// Returns the threads that leave and enter. If `leaving` has no number, it is filled in from the CPU's last switch.
    #[inline(always)]
    pub fn switch(
        &mut self,
        header: EventHeader,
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
    fn follow_rare(&mut self, role: &Role, table: &EventTable, row: usize, thread: ThreadId) {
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
                let tid = if pid.exists() { pid.tid(table, row) } else { table.tid[row] };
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
