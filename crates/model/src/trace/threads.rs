//! Follows which thread has each number as kernel events go by, on top of what a reader already knows.

use crate::{Id, Nanos, Pid, ProcessId, StringId, Strings, Tasks, ThreadId};

/// Linux's numbers end here, so a vector can index them. Larger ones are looked up each time.
const PID_LIMIT: usize = 1 << 22;
const COMM_LIMIT: usize = 15;

#[derive(Clone, Copy, Default)]
struct Seen {
    /// It has been on a CPU, so a fork of its number is another thread.
    active: bool,
    /// It has left the CPU for good, so whatever shows up under its number is another thread.
    dead: bool,
    /// Its name, if that comes from an event's fields or from the reader. The name beside an event is a later guess.
    firm_name: StringId,
    /// The last name given beside an event.
    label: StringId,
    /// The last process number given for it, or 0.
    tgid: i32,
}

pub(super) struct Threads<'a> {
    pub tasks: &'a mut Tasks,
    /// The thread that has each number now, or `UNKNOWN` if it must be looked up.
    current: Vec<u32>,
    /// The times at which numbers pass to threads that the reader added, latest first.
    handovers: Vec<(Nanos, Pid)>,
    seen: Vec<Seen>,
    idle_name: StringId,
}

impl<'a> Threads<'a> {
    pub fn new(tasks: &'a mut Tasks, strings: &mut Strings) -> Self {
        let mut handovers: Vec<_> =
            tasks.threads.iter().filter_map(|thread| Some((thread.start?, thread.tid))).collect();
        handovers.sort_unstable_by(|a, b| b.cmp(a));
        let seen = tasks.threads.iter().map(|thread| Seen { firm_name: thread.name, ..Seen::default() });
        Self {
            seen: seen.collect(),
            tasks,
            current: vec![0; PID_LIMIT],
            handovers,
            idle_name: strings.intern("swapper"),
        }
    }

    /// Must be called with an event's time before its threads are looked up. Returns when it is next needed.
    pub fn advance(&mut self, time: Nanos) -> Nanos {
        while let Some((_, tid)) = self.handovers.pop_if(|handover| handover.0 <= time) {
            self.remember(tid as i32, ThreadId::UNKNOWN);
        }
        self.handovers.last().map_or(Nanos::MAX, |handover| handover.0)
    }

    #[inline(always)]
    pub fn get(&mut self, tid: i32, time: Nanos) -> ThreadId {
        match self.current.get(tid as usize) {
            Some(&thread) if thread != 0 => ThreadId(thread),
            _ => self.look_up(tid, time),
        }
    }

    #[cold]
    fn look_up(&mut self, tid: i32, time: Nanos) -> ThreadId {
        if tid < 0 {
            return ThreadId::UNKNOWN;
        }
        let known = self.tasks.thread_at(tid.into(), time);
        let thread = match known {
            Some(thread) if self.seen[thread.index()].dead => {
                self.tasks.add_thread(tid.into(), ProcessId::UNKNOWN, Some(time))
            }
            Some(thread) => thread,
            None => self.tasks.thread(tid.into(), (tid == 0).then_some(0), None),
        };
        if tid == 0 {
            self.tasks.threads[thread].name = self.idle_name;
        }
        self.remember(tid, thread)
    }

    fn remember(&mut self, tid: i32, thread: ThreadId) -> ThreadId {
        self.seen.resize(self.tasks.threads.len(), Seen::default());
        if let Some(slot) = self.current.get_mut(tid as usize) {
            *slot = thread.0;
        }
        thread
    }

    /// The thread that an event happened on. If it shows up in another process, its number was reused unseen.
    #[inline(always)]
    pub fn on_cpu(&mut self, tid: i32, tgid: i32, comm: StringId, time: Nanos) -> ThreadId {
        let mut thread = self.get(tid, time);
        if tgid > 0 && tid > 0 && self.seen[thread.index()].tgid != tgid {
            thread = self.place(thread, tid, tgid, time);
        }
        let seen = &mut self.seen[thread.index()];
        if !seen.active {
            std::hint::cold_path();
            seen.active = true;
        }
        if comm != seen.label && !comm.is_empty() && tid > 0 {
            seen.label = comm;
            if seen.firm_name.is_empty() {
                self.tasks.threads[thread].name = comm;
            }
        }
        thread
    }

    #[cold]
    fn place(&mut self, mut thread: ThreadId, tid: i32, tgid: i32, time: Nanos) -> ThreadId {
        let Seen { active, tgid: earlier, .. } = self.seen[thread.index()];
        if active && earlier != 0 {
            let new = self.tasks.start_thread(tid.into(), Some(tgid.into()), time, None);
            thread = self.remember(tid, new);
        }
        self.suggest_process(thread, tgid.into());
        self.seen[thread.index()].tgid = tgid;
        thread
    }

    /// Puts a thread in a process, unless its process is known.
    pub fn suggest_process(&mut self, thread: ThreadId, pid: Pid) {
        if thread != ThreadId::UNKNOWN && self.tasks.threads[thread].process == ProcessId::UNKNOWN && pid > 0 {
            let mut process = self.tasks.process(pid);
            let crate::Thread { tid, start, .. } = self.tasks.threads[thread];
            if tid == pid && self.tasks.processes[process].main_thread.is_some() {
                process = self.tasks.start_process(pid, start);
            }
            self.tasks.adopt(thread, process);
        }
    }

    /// The thread that an event's fields give the number and name of.
    #[inline(always)]
    pub fn named(&mut self, tid: i32, name: StringId, time: Nanos) -> ThreadId {
        let thread = self.get(tid, time);
        self.name(thread, tid, name);
        thread
    }

    #[inline(always)]
    pub fn name(&mut self, thread: ThreadId, tid: i32, name: StringId) {
        let seen = &mut self.seen[thread.index()];
        if tid > 0 && name != seen.firm_name && !name.is_empty() {
            std::hint::cold_path();
            (seen.firm_name, self.tasks.threads[thread].name) = (name, name);
        }
    }

    /// Starts a thread. Kernels can trace one fork twice, and the reader may know of it too.
    pub fn fork(&mut self, creator: ThreadId, tid: i32, same_process: Option<bool>, time: Nanos) {
        if tid <= 0 {
            return;
        }
        let mut thread = self.get(tid, time);
        if self.seen[thread.index()].active || self.tasks.threads[thread].end.is_some_and(|end| end <= time) {
            let new = self.tasks.add_thread(tid.into(), ProcessId::UNKNOWN, Some(time));
            thread = self.remember(tid, new);
        }
        let (inherited_name, parent) = (self.tasks.threads[creator].name, self.tasks.threads[creator].process);
        let child = &mut self.tasks.threads[thread];
        child.start.get_or_insert(time);
        child.creator = child.creator.or((creator != ThreadId::UNKNOWN).then_some(creator));
        if child.name.is_empty() {
            child.name = inherited_name;
        }
        match same_process.filter(|_| child.process == ProcessId::UNKNOWN) {
            Some(true) => self.tasks.adopt(thread, parent),
            Some(false) => {
                let process = self.tasks.start_process(tid.into(), Some(time));
                self.tasks.processes[process].parent = (parent != ProcessId::UNKNOWN).then_some(parent);
                self.tasks.adopt(thread, process);
            }
            None => {}
        }
    }

    /// Notes that a thread left the CPU for good.
    pub fn die(&mut self, thread: ThreadId, time: Nanos) {
        let crate::Thread { tid, end, .. } = self.tasks.threads[thread];
        if tid > 0 {
            self.tasks.end_thread(thread, end.unwrap_or(time));
            self.seen[thread.index()].dead = true;
            self.remember(tid as i32, ThreadId::UNKNOWN);
        }
    }

    /// The kernel cuts names to 15 bytes, and systrace writes the whole ones beside the events.
    pub fn restore_long_names(&mut self, strings: &Strings) {
        for (thread, seen) in self.tasks.threads.iter_mut().zip(&self.seen) {
            let (name, label) = (&strings[thread.name], &strings[seen.label]);
            if name.len() == COMM_LIMIT && label.contains(name) {
                thread.name = seen.label;
            }
        }
    }

    /// Puts each process's main thread in it, where only other threads told of the process.
    pub fn adopt_main_threads(&mut self) {
        for process in self.tasks.processes.ids().skip(1) {
            let crate::Process { pid, main_thread, start, .. } = self.tasks.processes[process];
            if let Some(thread) = self.tasks.thread_at(pid, start.unwrap_or(Nanos::MIN))
                && main_thread.is_none()
                && self.tasks.threads[thread].process == ProcessId::UNKNOWN
            {
                self.tasks.adopt(thread, process);
            }
        }
    }
}
