//! The threads and processes that events name, by a number or by any text.

use proftrace_model::{Pid, ProcessId, Recording, ThreadId};
use rustc_hash::FxHashMap;

use super::json::Raw;

/// Tasks that are known by text get numbers from here on, far above those that systems use.
const FIRST_INVENTED_NUMBER: Pid = 1 << 30;

#[derive(Default)]
pub struct TaskIds<'a> {
    by_spelling: FxHashMap<(Raw<'a>, Raw<'a>), ThreadId>,
    /// A thread's number is unique only in its process.
    by_number: FxHashMap<(ProcessId, Pid), ThreadId>,
    invented: FxHashMap<(Option<ProcessId>, &'a str), Pid>,
}

impl<'a> TaskIds<'a> {
    pub fn process(&mut self, pid: Raw<'a>, recording: &mut Recording) -> ProcessId {
        if pid.is_absent() {
            return ProcessId::UNKNOWN;
        }
        let process = recording.tasks.process(self.number(None, pid));
        let name = &mut recording.tasks.processes[process].name;
        if name.is_empty() && stated_number(pid).is_none() {
            *name = recording.strings.intern(&pid.text());
        }
        process
    }

    #[inline]
    pub fn thread(&mut self, pid: Raw<'a>, tid: Raw<'a>, recording: &mut Recording) -> ThreadId {
        self.by_spelling.get(&(pid, tid)).copied().unwrap_or_else(|| {
            let thread = self.new_thread(pid, tid, recording);
            self.by_spelling.insert((pid, tid), thread);
            thread
        })
    }

    fn new_thread(&mut self, pid: Raw<'a>, tid: Raw<'a>, recording: &mut Recording) -> ThreadId {
        let process = self.process(pid, recording);
        let Recording { tasks, strings, .. } = recording;
        let pid = tasks.processes[process].pid;
        let number = if tid.is_absent() { pid } else { self.number(Some(process), tid) };
        let thread = *self.by_number.entry((process, number)).or_insert_with(|| tasks.thread(number, Some(pid), None));
        if stated_number(tid).is_none() && tasks.threads[thread].name.is_empty() {
            tasks.threads[thread].name = strings.intern(&tid.text());
        }
        thread
    }

    fn number(&mut self, process: Option<ProcessId>, id: Raw<'a>) -> Pid {
        let next = FIRST_INVENTED_NUMBER + self.invented.len() as Pid;
        stated_number(id).unwrap_or_else(|| *self.invented.entry((process, id.bare())).or_insert(next))
    }
}

/// Tools that hold every number as a float write `7.0`.
fn stated_number(id: Raw<'_>) -> Option<Pid> {
    id.0.strip_suffix(".0").unwrap_or(id.bare()).parse().ok()
}
