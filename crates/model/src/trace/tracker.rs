//! Gives kernel events their meaning, by event and field name, whatever format they came from.

use super::markers::{Markers, clock_reading};
use super::merge::filled;
use super::threads::Threads;
use super::{
    CPU_FREQUENCY, CPU_IDLE, EventHeader, EventTable, NO_TID, Owner, TaskState, Trace, Track, TrackId, TrackKind, Value,
};
use crate::{Clocks, Id, Nanos, Recording, StringId, Strings, ThreadId};

/// The most CPUs that Linux supports. Events on others are kept, but not replayed.
pub(super) const MAX_CPUS: usize = 8192;
/// A trace in which more than one switch in this many has no way in was recorded with a filter.
const FILTERED_ONE_IN: u64 = 10;
const FLAG_BEGIN: i64 = 1;
const FLAG_COUNTER: i64 = 4;
const CLONE_THREAD: i64 = 0x10000;

/// A field that an event may lack.
#[derive(Clone, Copy)]
pub(super) struct Slot(Option<u32>);

impl Slot {
    #[inline(always)]
    pub fn get(self, table: &EventTable, row: usize) -> Value {
        self.0.map_or(Value::Null, |field| table.fields[field as usize].values.get(row))
    }

    #[inline(always)]
    fn tid(self, table: &EventTable, row: usize) -> i32 {
        self.get(table, row).int().and_then(|tid| tid.try_into().ok()).unwrap_or(NO_TID)
    }

    #[inline(always)]
    fn text(self, table: &EventTable, row: usize) -> StringId {
        self.get(table, row).text().unwrap_or_default()
    }

    #[inline]
    fn set(self, table: &mut EventTable, row: usize, value: Value) {
        if let Some(field) = self.0 {
            table.fields[field as usize].values.set(row, value);
        }
    }
}

/// The fields in which an event gives a task.
#[derive(Clone, Copy)]
pub(super) struct TaskSlots {
    pid: Slot,
    comm: Slot,
    priority: Slot,
}

/// What a kind of event means, and the fields that say it.
#[derive(Clone, Copy)]
pub(super) enum Role {
    Switch {
        previous: TaskSlots,
        state: Slot,
        next: TaskSlots,
    },
    Wake {
        task: TaskSlots,
    },
    BlockedReason {
        pid: Slot,
        io_wait: Slot,
        caller: Slot,
    },
    Fork {
        pid: Slot,
        comm: Slot,
        clone_flags: Slot,
    },
    Name {
        pid: Slot,
        comm: Slot,
    },
    CpuCounter {
        name: &'static str,
        cpu: Slot,
        value: Slot,
    },
    /// A counter for each value of the field `name`, such as the rate of each clock.
    NamedCounter {
        name: Slot,
        suffix: &'static str,
        value: Slot,
    },
    GpuFrequency {
        gpu: Slot,
        value: Slot,
    },
    GpuMemory {
        gpu: Slot,
        pid: Slot,
        value: Slot,
    },
    Marker {
        text: Slot,
    },
    /// Display and GPU drivers write markers as events of their own.
    DriverMarker {
        pid: Slot,
        letter: Slot,
        flag: Slot,
        name: Slot,
        value: Slot,
    },
    Other,
}

impl Role {
    pub fn of(table: &EventTable) -> Self {
        let any = |names: &[&str]| Slot(names.iter().find_map(|name| table.find_field(name)).map(|field| field as u32));
        let slot = |name: &str| any(&[name]);
        let task = |prefix: &str| {
            let [pid, comm, priority] = ["pid", "comm", "prio"].map(|name| slot(&format!("{prefix}{name}")));
            TaskSlots { pid, comm, priority }
        };
        match &*table.name {
            "sched_switch" => Self::Switch { previous: task("prev_"), state: slot("prev_state"), next: task("next_") },
            "sched_waking" | "sched_wakeup" | "sched_wakeup_new" => Self::Wake { task: task("") },
            "sched_blocked_reason" => {
                Self::BlockedReason { pid: slot("pid"), io_wait: any(&["io_wait", "iowait"]), caller: slot("caller") }
            }
            "task_newtask" => Self::Fork { pid: slot("pid"), comm: slot("comm"), clone_flags: slot("clone_flags") },
            "sched_process_fork" => {
                Self::Fork { pid: slot("child_pid"), comm: slot("child_comm"), clone_flags: Slot(None) }
            }
            "task_rename" => Self::Name { pid: slot("pid"), comm: slot("newcomm") },
            "sched_process_exit" => Self::Name { pid: slot("pid"), comm: slot("comm") },
            "cpu_frequency" => Self::CpuCounter { name: CPU_FREQUENCY, cpu: slot("cpu_id"), value: slot("state") },
            "cpu_idle" => Self::CpuCounter { name: CPU_IDLE, cpu: slot("cpu_id"), value: slot("state") },
            "clock_set_rate" => Self::NamedCounter { name: slot("name"), suffix: "Frequency", value: slot("state") },
            "thermal_temperature" => {
                Self::NamedCounter { name: slot("thermal_zone"), suffix: "Temperature", value: slot("temp") }
            }
            "gpu_frequency" => Self::GpuFrequency { gpu: slot("gpu_id"), value: slot("state") },
            "gpu_mem_total" => Self::GpuMemory { gpu: slot("gpu_id"), pid: slot("pid"), value: slot("size") },
            "print" | "bprint" | "bputs" => Self::Marker { text: slot("buf") },
            name if name == "zero" || name.ends_with("tracing_mark_write") => Self::DriverMarker {
                pid: slot("pid"),
                letter: any(&["type", "trace_type"]),
                flag: any(&["trace_begin", "flag"]),
                name: any(&["name", "trace_name", "func_name"]),
                value: slot("value"),
            },
            _ => Self::Other,
        }
    }
}

/// The positions, in the order of time, of the events that the tracker's rows came from.
#[derive(Clone, Debug, Default)]
pub(super) struct Origins {
    pub slices: Vec<u32>,
    pub counters: Vec<(TrackId, u32)>,
}

/// What a CPU's last `sched_switch` put on it.
#[derive(Clone, Copy)]
struct OnCpu {
    since: Nanos,
    tid: i32,
    comm: StringId,
    priority: Value,
}

struct Tracker<'a> {
    trace: &'a mut Trace,
    strings: &'a mut Strings,
    clocks: &'a mut Clocks,
    threads: Threads<'a>,
    markers: Markers,
    cpus: Vec<Option<OnCpu>>,
    modern_states: bool,
    unexplained_switches: u64,
}

pub(super) fn track(recording: &mut Recording) {
    let Recording { trace, strings, tasks, clocks, problems, .. } = recording;
    if trace.kernel.order.is_empty() {
        return;
    }
    let mut events = std::mem::take(&mut trace.kernel);
    let roles: Vec<_> = events.tables.iter().map(Role::of).collect();
    for (table, role) in events.tables.iter_mut().zip(&roles) {
        table.thread = filled(ThreadId::UNKNOWN, table.len());
        if matches!(role, Role::Switch { .. } | Role::Wake { .. } | Role::BlockedReason { .. }) {
            table.subject = filled(ThreadId::UNKNOWN, table.len());
        }
    }
    let switches = events.table("sched_switch");
    let states = switches.and_then(|table| table.column("prev_state"));
    let modern_states = states.is_some_and(|states| states.iter().filter_map(Value::int).any(TaskState::is_modern));
    trace.schedule.end_states = vec![TaskState::Unknown; switches.map_or(0, EventTable::len)];
    let mut gaps = problems.gaps.clone();
    gaps.sort_by_key(|gap| gap.start);
    let first_slice = trace.slices.len();

    let threads = Threads::new(tasks, strings);
    let (markers, cpus) = (Markers::default(), vec![None; MAX_CPUS]);
    let mut tracker =
        Tracker { trace, strings, clocks, threads, markers, cpus, modern_states, unexplained_switches: 0 };
    let mut coming_gaps = gaps.iter().peekable();
    for (position, event) in events.order.iter().enumerate() {
        let (table, row) = (&mut events.tables[event.kind], event.row as usize);
        while let Some(gap) = coming_gaps.next_if(|gap| gap.start < table.time[row]) {
            tracker.lose(gap.cpu, gap.start);
        }
        tracker.follow(&roles[event.kind.index()], table, row, position as u32);
    }
    tracker.threads.adopt_main_threads();
    tracker.threads.restore_long_names(tracker.strings);
    problems.warn("missing_switches", tracker.unexplained_switches, || {
        "threads left a CPU that they were not seen to enter, so the time before is not counted; \
         record sched_switch on all CPUs, without a filter"
            .to_owned()
    });
    tracker.markers.count_problems(problems);
    let schedule = &mut tracker.trace.schedule;
    schedule.filtered = tracker.unexplained_switches * FILTERED_ONE_IN > schedule.end_states.len() as u64;

    trace.kernel_slices = first_slice..trace.slices.len();
    let mut is_used = vec![false; trace.tracks.len()];
    trace.origins.counters.iter().for_each(|(track, _)| is_used[track.index()] = true);
    trace.kernel_counter_tracks = trace.tracks.ids().filter(|track| is_used[track.index()]).collect();
    trace.schedule.gaps = gaps;
    trace.schedule.end = events.order.last().map_or(0, |&event| events.time(event));
    trace.kernel = events;
}

impl Tracker<'_> {
    fn lose(&mut self, cpu: Option<u32>, time: Nanos) {
        match cpu {
            Some(cpu) => self.cpus.get_mut(cpu as usize).into_iter().for_each(|on_cpu| *on_cpu = None),
            None => self.cpus.fill(None),
        }
        self.markers.lose(self.trace, cpu, time);
    }

    #[inline]
    fn follow(&mut self, role: &Role, table: &mut EventTable, row: usize, position: u32) {
        let mut header = table.header(row);
        let time = header.time;
        self.threads.advance(time);
        if let Role::Switch { previous, state, next } = *role {
            return self.switch(table, row, header, previous, state, next);
        }
        if header.tid == NO_TID
            && let Some(Some(on_cpu)) = self.cpus.get(header.cpu as usize)
        {
            (header.tid, table.tid[row]) = (on_cpu.tid, on_cpu.tid);
        }
        let thread = self.threads.on_cpu(header.tid, header.tgid, header.comm, time);
        table.thread[row] = thread;
        match *role {
            Role::Other => {}
            Role::Wake { task } => {
                table.subject[row] = self.threads.named(task.pid.tid(table, row), task.comm.text(table, row), time);
            }
            Role::BlockedReason { pid, .. } => table.subject[row] = self.threads.get(pid.tid(table, row), time),
            _ => {
                let (slices, counters) = (self.trace.slices.len(), self.trace.counters.len());
                self.follow_rare(role, table, row, thread);
                let trace = &mut *self.trace;
                trace.origins.slices.extend((slices..trace.slices.len()).map(|_| position));
                trace.origins.counters.extend(trace.counters.track[counters..].iter().map(|&track| (track, position)));
            }
        }
    }

    #[inline]
    fn switch(
        &mut self,
        table: &mut EventTable,
        row: usize,
        header: EventHeader,
        previous: TaskSlots,
        state: Slot,
        next: TaskSlots,
    ) {
        let time = header.time;
        let (tid, comm) = (next.pid.tid(table, row), next.comm.text(table, row));
        let entering = OnCpu { since: time, tid, comm, priority: next.priority.get(table, row) };
        let leaving = self.cpus.get_mut(header.cpu as usize).and_then(|on_cpu| on_cpu.replace(entering));
        let (mut tid, mut comm) = (previous.pid.tid(table, row), previous.comm.text(table, row));
        match leaving {
            Some(leaving) if tid == NO_TID => {
                tid = leaving.tid;
                // It may have been renamed since it entered. Each CPU has its own name for the idle thread.
                let thread = self.threads.get(tid, time);
                comm = if tid == 0 { leaving.comm } else { self.threads.tasks.threads[thread].name };
                table.tid[row] = tid;
                previous.pid.set(table, row, Value::Int(tid.into()));
                previous.comm.set(table, row, Value::Text(comm));
                previous.priority.set(table, row, leaving.priority);
            }
            // The switches that set the state at a cut all have one time, so no time is in doubt between them.
            Some(leaving) => self.unexplained_switches += u64::from(leaving.tid != tid && leaving.since != time),
            None => {}
        }
        let (tgid, label) = if tid == header.tid { (header.tgid, header.comm) } else { (NO_TID, StringId::EMPTY) };
        table.thread[row] = self.threads.on_cpu(tid, tgid, label, time);
        self.threads.named(tid, comm, time);
        table.subject[row] = self.threads.named(entering.tid, entering.comm, time);
        let state = match state.get(table, row) {
            Value::Int(bits) => TaskState::from_bits(bits, self.modern_states),
            Value::Text(letters) => TaskState::from_letters(&self.strings[letters]),
            _ => TaskState::Unknown,
        };
        self.trace.schedule.end_states[row] = state;
        if state == TaskState::Dead {
            self.threads.die(table.thread[row], time);
        }
    }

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
                let tid = if pid.0.is_some() { pid.tid(table, row) } else { table.tid[row] };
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
