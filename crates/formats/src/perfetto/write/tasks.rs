//! Writes the processes and threads that the rest of the trace refers to.

use std::io;

use proftrace_model::trace::Owner;
use proftrace_model::{Id, Nanos, Pid, ProcessId, Recording, Table, ThreadId};

use super::Output;
use crate::perfetto::schema::{packet, process_tree, tree_process, tree_thread};
use crate::perfetto::threads::INVENTED;

/// The numbers under which processes and threads are written.
pub struct Numbers {
    pub pids: Table<ProcessId, Pid>,
    /// The pid and the tid.
    threads: Table<ThreadId, (Pid, Pid)>,
}

impl Numbers {
    pub fn new(recording: &Recording) -> Self {
        let tasks = &recording.tasks;
        let fits = |number| (0..=i32::MAX.into()).contains(&number);
        let pids = tasks.processes.entries().map(|(id, process)| match process.pid {
            pid if fits(pid) => pid,
            _ => INVENTED + (tasks.threads.len() + id.index()) as Pid,
        });
        let pids: Table<ProcessId, Pid> = pids.collect();
        let threads = tasks.threads.entries().map(|(id, thread)| {
            let pid = (thread.process != ProcessId::UNKNOWN).then(|| pids[thread.process]);
            // To Perfetto, thread 0 is always the idle task.
            let is_usable = fits(thread.tid) && (thread.tid != 0 || pid.unwrap_or(0) == 0);
            let tid = if is_usable { thread.tid } else { INVENTED + id.index() as Pid };
            (pid.unwrap_or(tid), tid)
        });
        Self { threads: threads.collect(), pids }
    }

    /// The pid and the tid. A thread whose process is unknown becomes a process of its own.
    pub fn of_thread(&self, thread: ThreadId) -> (Pid, Pid) {
        self.threads[thread]
    }
}

#[derive(Clone, Copy)]
enum Entry {
    Process(ProcessId),
    Thread(ThreadId),
}

pub fn write(recording: &Recording, out: &mut Output<'_>) -> io::Result<()> {
    let Recording { tasks, strings, .. } = recording;
    let (threads, processes) = used(recording);
    // An entry is dated when its task started, so that it describes the right one if the number was reused.
    let date = |start: Option<Nanos>| start.unwrap_or(Nanos::MIN);
    let processes =
        processes.ids().filter(|&id| processes[id]).map(|id| (date(tasks.processes[id].start), Entry::Process(id)));
    let threads = threads.ids().filter(|&id| threads[id]).map(|id| {
        let thread = &tasks.threads[id];
        (date(thread.start.max(tasks.processes[thread.process].start)), Entry::Thread(id))
    });
    let mut entries: Vec<_> = processes.chain(threads).collect();
    entries.sort_by_key(|entry| entry.0);
    let sequence = out.new_sequence();
    for (start, entry) in entries {
        let time = start.max(out.start);
        match entry {
            Entry::Process(id) => {
                let (process, pid, start) = (&tasks.processes[id], out.numbers.pids[id], out.time(start));
                let parent =
                    process.parent.filter(|&parent| parent != ProcessId::UNKNOWN).map(|id| out.numbers.pids[id]);
                out.timed(sequence, time, packet::PROCESS_TREE, |out| {
                    out.message(process_tree::PROCESSES, |out| {
                        out.int(tree_process::PID, pid).int(tree_process::PPID, parent.unwrap_or(0));
                        out.bytes(tree_process::CMDLINE, &strings[tasks.process_name(id)])
                            .uint(tree_process::START, start);
                        process.uid.inspect(|&uid| _ = out.int(tree_process::UID, (uid as i32).into()));
                    });
                })?;
            }
            Entry::Thread(id) => {
                let ((pid, tid), thread) = (out.numbers.of_thread(id), &tasks.threads[id]);
                let name = if tid == thread.tid { strings[thread.name].into() } else { recording.thread_name(id) };
                out.timed(sequence, time, packet::PROCESS_TREE, |out| {
                    out.message(process_tree::THREADS, |out| {
                        out.int(tree_thread::TID, tid).int(tree_thread::TGID, pid).bytes(tree_thread::NAME, &*name);
                    });
                })?;
            }
        }
    }
    Ok(())
}

/// The threads and processes to describe. What was filtered out of the recording stays out of the file.
fn used(recording: &Recording) -> (Table<ThreadId, bool>, Table<ProcessId, bool>) {
    let Recording { tasks, trace, profile, .. } = recording;
    let mut threads: Table<ThreadId, bool> = vec![false; tasks.threads.len()].into();
    let mut processes: Table<ProcessId, bool> = vec![false; tasks.processes.len()].into();
    for table in trace.lead_in.tables.iter().chain(trace.kernel.tables.iter()) {
        table.thread.iter().for_each(|&thread| threads[thread] = true);
        let subjects = table.column("next_pid").or(table.column("pid")).filter(|_| table.name.starts_with("sched_"));
        for (tid, &time) in subjects.iter().flat_map(|column| column.iter().zip(&table.time)) {
            tid.int().and_then(|tid| tasks.thread_at(tid, time)).inspect(|&thread| threads[thread] = true);
        }
    }
    // The scheduler's events name their threads, so there is no need to invent a process for each.
    if trace.kernel.table("sched_switch").is_some() {
        tasks.threads.entries().for_each(|(id, thread)| threads[id] &= thread.process != ProcessId::UNKNOWN);
    }
    trace.logs.iter().for_each(|log| threads[log.thread] = true);
    threads[ThreadId::UNKNOWN] = false;
    profile.events.iter().flat_map(|event| &event.samples.thread).for_each(|&thread| threads[thread] = true);
    for &track in trace.slices.track.iter().chain(&trace.counters.track) {
        match trace.tracks[track].owner {
            Owner::Thread(thread) => threads[thread] = true,
            Owner::Process(process) => processes[process] = true,
            _ => {}
        }
    }
    tasks.threads.entries().for_each(|(id, thread)| processes[thread.process] |= threads[id]);
    processes[ProcessId::UNKNOWN] = false;
    (threads, processes)
}
