//! Finds the thread or process that a packet names. Packets are not in the order of time, and by now the kernel's
//! events have told when each number was reused.

use proftrace_model::{Nanos, Pid, ProcessId, Recording, StringId, Tasks, ThreadId};
use rustc_hash::FxHashMap;

use super::message::{Field, each, pick};
use super::schema::{process_descriptor, process_tree, thread_descriptor, tree_process, tree_thread};

/// An export replaces numbers that Perfetto cannot hold with ones from here on, above any that a system gives out.
pub const INVENTED: Pid = 1 << 30;
/// What that gives the samples of a file without threads.
const UNKNOWN_TID: Pid = INVENTED + ThreadId::UNKNOWN.0 as Pid;

#[derive(Default)]
pub struct Threads {
    /// Whether process trees give each thread's last name, as those of an export do.
    pub names_are_final: bool,
    /// By (tid, pid), the threads whose number another process has too, as happens in sandboxes.
    namesakes: FxHashMap<(Pid, Pid), ThreadId>,
    /// The start times that process trees gave.
    stated_starts: FxHashMap<ProcessId, Nanos>,
}

pub fn process_at(tasks: &mut Tasks, pid: Pid, time: Nanos) -> ProcessId {
    let of_main_thread = tasks.thread_at(pid, time).map(|thread| tasks.threads[thread].process);
    of_main_thread.filter(|&process| tasks.processes[process].pid == pid).unwrap_or_else(|| tasks.process(pid))
}

impl Threads {
    #[inline]
    pub fn at(&mut self, tasks: &mut Tasks, tid: Pid, pid: Option<Pid>, time: Nanos) -> ThreadId {
        let Some(thread) = tasks.thread_at(tid, time) else {
            if tid == UNKNOWN_TID {
                return ThreadId::UNKNOWN;
            }
            let process = pid.map_or(ProcessId::UNKNOWN, |pid| process_at(tasks, pid, time));
            return tasks.add_thread(tid, process, None);
        };
        let known = tasks.threads[thread].process;
        let Some(pid) = pid.filter(|&pid| pid != -1 && pid != tasks.processes[known].pid) else { return thread };
        let process = process_at(tasks, pid, time);
        if known == ProcessId::UNKNOWN && thread != ThreadId::UNKNOWN {
            tasks.adopt(thread, process);
            return thread;
        }
        self.namesakes.entry((tid, tasks.processes[known].pid)).or_insert(thread);
        *self.namesakes.entry((tid, pid)).or_insert_with(|| tasks.add_thread(tid, process, None))
    }

    pub fn read_tree(&mut self, tree: &[u8], time: Nanos, recording: &mut Recording) {
        let Recording { tasks, strings, .. } = recording;
        for message in each(tree, process_tree::PROCESSES) {
            use tree_process::*;
            let [pid, parent, uid, start] = pick(message, [PID, PPID, UID, START]);
            let main_thread = self.main_thread(tasks, pid.pid(), start.get(Field::int), time);
            let parent = (parent.pid() > 0).then(|| process_at(tasks, parent.pid(), time));
            let process = &mut tasks.processes[tasks.threads[main_thread].process];
            process.parent = process.parent.or(parent);
            process.uid = uid.get(Field::uint32).or(process.uid);
            let program = each(message, CMDLINE).next().unwrap_or_default();
            rename(&mut process.name, strings.intern_bytes(program));
        }
        for message in each(tree, process_tree::THREADS) {
            let [tid, pid, name] = pick(message, [tree_thread::TID, tree_thread::TGID, tree_thread::NAME]);
            let thread = self.at(tasks, tid.pid(), pid.get(Field::pid), time);
            // The kernel's events follow every renaming, while a tree shows one moment.
            if (self.names_are_final || tasks.threads[thread].name.is_empty()) && thread != ThreadId::UNKNOWN {
                rename(&mut tasks.threads[thread].name, strings.intern_bytes(name.bytes()));
            }
        }
    }

    /// A process with another start time than before means that its number was reused.
    fn main_thread(&mut self, tasks: &mut Tasks, pid: Pid, start: Option<Nanos>, time: Nanos) -> ThreadId {
        let mut thread = self.at(tasks, pid, Some(pid), time);
        let Some(start) = start else { return thread };
        if self.stated_starts.get(&tasks.threads[thread].process).is_some_and(|&earlier| earlier < start) {
            thread = tasks.start_thread(pid, Some(pid), start.min(time), None);
        }
        self.stated_starts.insert(tasks.threads[thread].process, start);
        thread
    }

    pub fn read_descriptor(&mut self, message: &[u8], time: Nanos, recording: &mut Recording) -> ThreadId {
        let [pid, tid, name] = pick(message, [thread_descriptor::PID, thread_descriptor::TID, thread_descriptor::NAME]);
        let thread = self.at(&mut recording.tasks, tid.int(), pid.get(Field::pid), time);
        rename(&mut recording.tasks.threads[thread].name, recording.strings.intern_bytes(name.bytes()));
        thread
    }
}

pub fn read_process_descriptor(message: &[u8], time: Nanos, recording: &mut Recording) -> ProcessId {
    let [pid, name] = pick(message, [process_descriptor::PID, process_descriptor::NAME]);
    let process = process_at(&mut recording.tasks, pid.pid(), time);
    let name = name.get(Field::bytes).or_else(|| each(message, process_descriptor::CMDLINE).next());
    rename(&mut recording.tasks.processes[process].name, recording.strings.intern_bytes(name.unwrap_or_default()));
    process
}

fn rename(name: &mut StringId, new: StringId) {
    if !new.is_empty() {
        *name = new;
    }
}

/// Names main threads after their programs. Process trees list only the other threads.
pub fn name_main_threads(recording: &mut Recording) {
    let Recording { tasks, strings, .. } = recording;
    for process in tasks.processes.iter() {
        if let Some(thread) = process.main_thread.filter(|&thread| tasks.threads[thread].name.is_empty()) {
            let program = &strings[process.name];
            let name = program.rsplit('/').next().filter(|_| program.starts_with('/')).unwrap_or(program).to_owned();
            tasks.threads[thread].name = strings.intern(&name);
        }
    }
}
