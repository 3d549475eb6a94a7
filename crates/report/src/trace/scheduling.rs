//! CPUs, processes, threads and wake-ups.

use std::cmp::Reverse;
use std::fmt;

use proftrace_model::trace::{CpuTime, Durations, ThreadTime};
use proftrace_model::{Nanos, Pid, ProcessId, Recording, Table, ThreadId};
use serde::Serialize;

use super::{Rows, moment, name, percentiles, since_start, time};
use crate::units;

/// A few show the pattern, and more would push the other sections off the screen.
const WORST_WAKEUPS_SHARE: usize = 4;

#[derive(Debug, Serialize)]
pub struct SchedulingReport {
    #[serde(skip)]
    duration: Nanos,
    #[serde(skip_serializing_if = "Rows::is_empty")]
    cpus: Rows<CpuRow>,
    #[serde(skip_serializing_if = "Rows::is_empty")]
    processes: Rows<ProcessRow>,
    #[serde(skip_serializing_if = "Rows::is_empty")]
    threads: Rows<ThreadRow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    wakeup_latency: Option<Durations>,
    #[serde(skip_serializing_if = "Rows::is_empty")]
    worst_wakeups: Rows<WakeupRow>,
}

#[derive(Debug, Serialize)]
struct CpuRow {
    cpu: usize,
    #[serde(flatten)]
    time: CpuTime,
}

#[derive(Debug, Serialize)]
struct ProcessRow {
    name: String,
    pid: Option<Pid>,
    threads: u64,
    #[serde(flatten)]
    time: ThreadTime,
}

#[derive(Debug, Serialize)]
struct ThreadRow {
    #[serde(flatten)]
    thread: Thread,
    #[serde(flatten)]
    time: ThreadTime,
}

#[derive(Debug, Serialize)]
struct WakeupRow {
    latency_ns: Nanos,
    /// From the start of what is shown.
    at_ns: Nanos,
    thread: Thread,
    /// Absent for an interrupt.
    waker: Option<Thread>,
}

#[derive(Debug, Serialize)]
struct Thread {
    name: String,
    tid: Pid,
    process: Option<String>,
    pid: Option<Pid>,
}

impl Thread {
    fn new(recording: &Recording, id: ThreadId) -> Self {
        let thread = &recording.tasks.threads[id];
        let process = Some(thread.process).filter(|&process| process != ProcessId::UNKNOWN);
        Self {
            name: recording.thread_name(id).into_owned(),
            tid: thread.tid,
            process: process.map(|process| recording.process_name(process).into_owned()),
            pid: process.map(|process| recording.tasks.processes[process].pid),
        }
    }

    fn label(&self) -> String {
        if self.tid < 0 { self.name.clone() } else { format!("{} ({})", name(&self.name), self.tid) }
    }
}

impl SchedulingReport {
    pub fn new(recording: &Recording, limit: usize) -> Self {
        let scheduling = recording.scheduler_totals();
        let cpus = scheduling.cpus.iter().enumerate().filter(|(_, time)| **time != CpuTime::default());
        let cpus: Vec<_> = cpus.map(|(cpu, &time)| CpuRow { cpu, time }).collect();
        let mut threads: Vec<_> =
            scheduling.threads.entries().filter(|(_, time)| **time != ThreadTime::default()).collect();
        threads.sort_by_key(|(_, time)| Reverse((time.running_ns, time.runnable_ns)));
        let wakeups = scheduling.worst_wakeups().take(limit.div_ceil(WORST_WAKEUPS_SHARE)).map(|wakeup| {
            // Only an interrupt can wake anything on an idle CPU, and some formats have no flags to say so.
            let by_interrupt = wakeup.by_interrupt || recording.tasks.threads[wakeup.waker].tid == 0;
            WakeupRow {
                latency_ns: wakeup.latency,
                at_ns: since_start(recording, wakeup.time()),
                thread: Thread::new(recording, wakeup.thread),
                waker: (!by_interrupt).then(|| Thread::new(recording, wakeup.waker)),
            }
        });
        let thread_row =
            |&(id, &time): &(ThreadId, &ThreadTime)| ThreadRow { thread: Thread::new(recording, id), time };
        Self {
            duration: recording.span.as_ref().map_or(0, |span| span.end.saturating_sub(span.start)),
            cpus: Rows::first(cpus.into_iter(), usize::MAX),
            processes: processes(recording, &threads, limit),
            threads: Rows::first(threads.iter().map(thread_row), limit),
            wakeup_latency: Some(scheduling.latencies.summary()).filter(|latency| latency.count > 0),
            worst_wakeups: Rows::first(wakeups, limit),
        }
    }
}

fn processes(recording: &Recording, threads: &[(ThreadId, &ThreadTime)], limit: usize) -> Rows<ProcessRow> {
    let tasks = &recording.tasks;
    let mut totals: Table<ProcessId, (u64, ThreadTime)> = vec![Default::default(); tasks.processes.len()].into();
    for &(thread, time) in threads {
        let (count, total) = &mut totals[tasks.threads[thread].process];
        *count += 1;
        total.add(time);
    }
    let mut totals: Vec<_> = totals.entries().filter(|(_, (_, time))| time.runs > 0).collect();
    totals.sort_by_key(|(_, (_, time))| Reverse(time.running_ns));
    if totals.iter().all(|&(process, _)| process == ProcessId::UNKNOWN) {
        totals.clear();
    }
    let row = |(process, &(threads, time)): (ProcessId, &(u64, ThreadTime))| match process {
        ProcessId::UNKNOWN => ProcessRow { name: "[process not in the trace]".to_owned(), pid: None, threads, time },
        _ => {
            let pid = Some(tasks.processes[process].pid);
            ProcessRow { name: recording.process_name(process).into_owned(), pid, threads, time }
        }
    };
    Rows::first(totals.into_iter().map(row), limit)
}

impl fmt::Display for SchedulingReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let share = |part| units::percent(part, self.duration);
        let headings = [">CPU", ">Busy", ">Idle", ">Unseen", ">Busy time", ">Runs"];
        self.cpus.write(out, "CPUs", &headings, |&CpuRow { cpu, time: CpuTime { busy_ns, idle_ns, runs } }| {
            let unseen = self.duration.saturating_sub(busy_ns).saturating_sub(idle_ns).max(0);
            vec![cpu.to_string(), share(busy_ns), share(idle_ns), share(unseen), time(busy_ns), units::count(runs)]
        })?;
        let headings = [">Running", ">Of a CPU", ">Runnable", ">Threads", ">PID", "Process"];
        self.processes.write(out, "Processes", &headings, |row| {
            let ThreadTime { running_ns, runnable_ns, .. } = row.time;
            let pid = row.pid.map_or(String::new(), |pid| pid.to_string());
            vec![
                time(running_ns),
                share(running_ns),
                time(runnable_ns),
                units::count(row.threads),
                pid,
                name(&row.name),
            ]
        })?;
        let headings = [">Running", ">Runnable", ">Sleeping", ">Blocked", ">Runs", ">TID", "Thread", "Process"];
        let has_processes = self.threads.shown.iter().any(|row| row.thread.process.is_some());
        self.threads.write(out, "Threads", &headings[..headings.len() - usize::from(!has_processes)], |row| {
            let ThreadTime { running_ns, runnable_ns, sleeping_ns, blocked_ns, runs } = row.time;
            let Thread { name: thread, tid, process, .. } = &row.thread;
            let others = [units::count(runs), tid.to_string(), name(thread), name(process.as_deref().unwrap_or(""))];
            [[running_ns, runnable_ns, sleeping_ns, blocked_ns].map(time), others].concat()
        })?;
        let Some(latency) = &self.wakeup_latency else { return Ok(()) };
        let [median, p90, p99, _] = percentiles(latency);
        let count = units::count(latency.count);
        let title = format!("Wake-up latency: median {median}, 90% {p90}, 99% {p99}, of {count} wake-ups");
        self.worst_wakeups.write(out, &title, &[">Longest", ">At", "Thread", "Woken by"], |row| {
            let waker = row.waker.as_ref().map_or("an interrupt".to_owned(), Thread::label);
            vec![time(row.latency_ns), moment(row.at_ns), row.thread.label(), waker]
        })
    }
}
