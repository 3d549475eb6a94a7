//! Processes and threads, under keys that stay unique when the system reuses their numbers.

use rustc_hash::FxHashMap;

use crate::{Nanos, StringId, Table, define_id};

/// A process or thread number as the recorded system gave it.
pub type Pid = i64;

define_id!(ProcessId);
define_id!(ThreadId);

impl ProcessId {
    /// Holds the threads whose process the file does not tell.
    pub const UNKNOWN: Self = Self(0);
}

impl ThreadId {
    /// Holds the samples of a file without threads.
    pub const UNKNOWN: Self = Self(0);
}

#[derive(Clone, Debug, Default)]
pub struct Process {
    /// -1 when unknown.
    pub pid: Pid,
    /// Empty when only the main thread's name is known; see [`Tasks::process_name`].
    pub name: StringId,
    pub main_thread: Option<ThreadId>,
    pub parent: Option<ProcessId>,
    pub uid: Option<u32>,
    pub start: Option<Nanos>,
    pub end: Option<Nanos>,
}

#[derive(Clone, Debug, Default)]
pub struct Thread {
    /// -1 when unknown.
    pub tid: Pid,
    pub process: ProcessId,
    /// The last name that it had, or empty.
    pub name: StringId,
    /// The thread that started this one, or that became this one by running another program.
    pub creator: Option<ThreadId>,
    pub start: Option<Nanos>,
    pub end: Option<Nanos>,
    /// The thread that had this number before.
    earlier: Option<ThreadId>,
}

/// The tracker that all readers share. Feed it starts and ends in the order of time; look-ups by time work afterwards.
#[derive(Clone, Debug)]
pub struct Tasks {
    pub processes: Table<ProcessId, Process>,
    pub threads: Table<ThreadId, Thread>,
    latest_process: FxHashMap<Pid, ProcessId>,
    latest_thread: FxHashMap<Pid, ThreadId>,
}

impl Default for Tasks {
    fn default() -> Self {
        Self {
            processes: vec![Process { pid: -1, ..Process::default() }].into(),
            threads: vec![Thread { tid: -1, ..Thread::default() }].into(),
            latest_process: FxHashMap::from_iter([(-1, ProcessId::UNKNOWN)]),
            latest_thread: FxHashMap::from_iter([(-1, ThreadId::UNKNOWN)]),
        }
    }
}

impl Tasks {
    /// The latest process with that number, added if there is none.
    pub fn process(&mut self, pid: Pid) -> ProcessId {
        self.latest_process.get(&pid).copied().unwrap_or_else(|| self.start_process(pid, None))
    }

    /// The latest thread with that number, added if there is none. A thread that is known to belong to another
    /// process than `pid` means that the number was reused unseen, so a new thread starts at `time`.
    #[inline]
    pub fn thread(&mut self, tid: Pid, pid: Option<Pid>, time: Option<Nanos>) -> ThreadId {
        let Some(&thread) = self.latest_thread.get(&tid) else {
            let process = pid.map_or(ProcessId::UNKNOWN, |pid| self.process(pid));
            return self.add_thread(tid, process, None);
        };
        let process = self.threads[thread].process;
        match pid.filter(|&pid| pid != -1 && tid != -1 && pid != self.processes[process].pid) {
            None => thread,
            Some(pid) if process == ProcessId::UNKNOWN => {
                let process = self.process(pid);
                self.adopt(thread, process);
                thread
            }
            Some(pid) => {
                let process = self.process(pid);
                self.add_thread(tid, process, time)
            }
        }
    }

    /// The thread that had that number at that time.
    #[inline]
    pub fn thread_at(&self, tid: Pid, time: Nanos) -> Option<ThreadId> {
        let mut id = *self.latest_thread.get(&tid)?;
        while let Thread { start: Some(start), earlier: Some(earlier), .. } = self.threads[id]
            && time < start
        {
            id = earlier;
        }
        Some(id)
    }

    /// Starts a new process, which takes over the number from any earlier one.
    pub fn start_process(&mut self, pid: Pid, start: Option<Nanos>) -> ProcessId {
        let process = self.processes.push(Process { pid, start, ..Process::default() });
        self.latest_process.insert(pid, process);
        process
    }

    /// Starts a new thread, and a new process too if `pid` is `tid`. It inherits the name of its creator.
    pub fn start_thread(&mut self, tid: Pid, pid: Option<Pid>, time: Nanos, creator: Option<ThreadId>) -> ThreadId {
        let process = match pid {
            Some(pid) if pid == tid => {
                let process = self.start_process(pid, Some(time));
                self.processes[process].parent = creator.map(|creator| self.threads[creator].process);
                process
            }
            Some(pid) => self.process(pid),
            None => ProcessId::UNKNOWN,
        };
        let thread = self.add_thread(tid, process, Some(time));
        self.threads[thread].creator = creator;
        self.threads[thread].name = creator.map_or(StringId::EMPTY, |creator| self.threads[creator].name);
        thread
    }

    /// Notes that a process began to run another program. That is a new process under the old number, so that each
    /// program keeps its own name, mappings and totals.
    pub fn exec(&mut self, pid: Pid, time: Nanos) -> ThreadId {
        let before = self.latest_thread.get(&pid).copied();
        if let Some(before) = before {
            self.end_thread(before, time);
        }
        self.start_thread(pid, Some(pid), time, before)
    }

    pub fn end_thread(&mut self, thread: ThreadId, time: Nanos) {
        self.threads[thread].end = Some(time);
        let process = &mut self.processes[self.threads[thread].process];
        if process.main_thread == Some(thread) {
            process.end = Some(time);
        }
    }

    /// Adds a thread whatever has its number already, for formats whose thread numbers are unique only per process.
    pub fn add_thread(&mut self, tid: Pid, process: ProcessId, start: Option<Nanos>) -> ThreadId {
        let earlier = self.latest_thread.get(&tid).copied();
        let thread = self.threads.push(Thread { tid, start, earlier, ..Thread::default() });
        self.latest_thread.insert(tid, thread);
        self.adopt(thread, process);
        thread
    }

    /// Puts a thread in a process.
    pub fn adopt(&mut self, thread: ThreadId, process: ProcessId) {
        self.threads[thread].process = process;
        if process != ProcessId::UNKNOWN && self.processes[process].pid == self.threads[thread].tid {
            self.processes[process].main_thread = Some(thread);
        }
    }

    /// The process's own name, or else that of its main thread.
    pub fn process_name(&self, process: ProcessId) -> StringId {
        match &self.processes[process] {
            Process { name: StringId::EMPTY, main_thread: Some(thread), .. } => self.threads[*thread].name,
            process => process.name,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reused_number_is_a_second_thread() {
        let mut tasks = Tasks::default();
        let first = tasks.thread(500, Some(100), None);
        tasks.end_thread(first, 10);
        let second = tasks.start_thread(500, Some(200), 20, None);
        assert_eq!([tasks.thread_at(500, 5), tasks.thread_at(500, 25)], [Some(first), Some(second)]);
        assert_eq!([first, second].map(|thread| tasks.processes[tasks.threads[thread].process].pid), [100, 200]);
    }

    #[test]
    fn a_process_that_becomes_known_later_keeps_the_thread() {
        let mut tasks = Tasks::default();
        let thread = tasks.thread(7, None, None);
        assert_eq!(tasks.thread(7, Some(7), Some(1)), thread);
        assert_eq!(tasks.processes[tasks.threads[thread].process].main_thread, Some(thread));
    }
}
