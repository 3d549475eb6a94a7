use std::sync::Arc;

use proftrace_model::{Id, Pid, Process, ProcessId, Thread, ThreadId};

use crate::column::{Column, Part, Table, column};
use crate::source::Source;

fn known(number: Pid) -> Option<i64> {
    (number != -1).then_some(number)
}

pub fn process(name: &str, _: &[Arc<Source>]) -> Table {
    fn at(part: &Part, row: usize) -> &Process {
        &part.tasks.processes[ProcessId::from_index(row)]
    }
    let columns = vec![
        column("upid", "Its key, which stays unique when a pid is reused", |p, row| p.upid(Id::from_index(row))),
        column("id", "The same as `upid`", |p, row| p.upid(Id::from_index(row))),
        column("pid", "Its number", |p, row| known(at(p, row).pid)),
        column("name", "Its name, or that of its main thread", |p, row| p.tasks.process_name(Id::from_index(row))),
        column("start_ts", "When it started, if that was recorded", |p, row| at(p, row).start),
        column("end_ts", "When it ended, if that was recorded", |p, row| at(p, row).end),
        column("parent_upid", "The process that started it", |p, row| Some(p.upid(at(p, row).parent?))),
        column("uid", "Its user", |p, row| at(p, row).uid.map(i64::from)),
    ];
    let about = "Processes. One row, with no `pid`, holds the threads whose process the file does not tell.";
    Table::new(name, about, |source| source.tasks.processes.len(), columns)
}

pub fn thread(name: &str, _: &[Arc<Source>]) -> Table {
    fn at(part: &Part, row: usize) -> &Thread {
        &part.tasks.threads[ThreadId::from_index(row)]
    }
    let is_main = |p: &Part, row| p.tasks.processes[at(p, row).process].main_thread == Some(Id::from_index(row));
    let columns = vec![
        column("utid", "Its key, which stays unique when a tid is reused", |p, row| p.utid(Id::from_index(row))),
        column("id", "The same as `utid`", |p, row| p.utid(Id::from_index(row))),
        column("tid", "Its number", |p, row| known(at(p, row).tid)),
        column("name", "The last name that it had", |p, row| at(p, row).name),
        column("start_ts", "When it started, if that was recorded", |p, row| at(p, row).start),
        column("end_ts", "When it ended, if that was recorded", |p, row| at(p, row).end),
        column("upid", "Its process", |p, row| p.upid(at(p, row).process)),
        column("is_main_thread", "Whether its number is that of its process", is_main),
        column("is_idle", "Whether it is the kernel's idle task", |p, row| at(p, row).tid == 0),
    ];
    let about = "Threads. One row, with no `tid`, holds what the file gives to no thread.";
    Table::new(name, about, |source| source.tasks.threads.len(), columns)
}

/// The columns that save joining `thread` and `process`.
pub fn task_columns(thread: impl Fn(&Part, usize) -> ThreadId + Copy + Send + Sync + 'static) -> [Column; 6] {
    let process = move |p: &Part, row| p.tasks.threads[thread(p, row)].process;
    [
        column("utid", "Its thread", move |p, row| p.utid(thread(p, row))),
        column("tid", "The thread's number", move |p, row| known(p.tasks.threads[thread(p, row)].tid)),
        column("thread_name", "The thread's name", move |p, row| p.tasks.threads[thread(p, row)].name),
        column("upid", "Its process", move |p, row| p.upid(process(p, row))),
        column("pid", "The process's number", move |p, row| known(p.tasks.processes[process(p, row)].pid)),
        column("process_name", "The process's name", move |p, row| p.tasks.process_name(process(p, row))),
    ]
}
