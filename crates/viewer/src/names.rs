//! Names in answers.

use proftrace_model::{ProcessId, Recording, ThreadId};
use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};

/// A list in which each name occurs once, so that rows can refer to it by position.
#[derive(Debug, Default)]
pub struct NameList(FxHashMap<String, u32>);

impl NameList {
    pub fn position(&mut self, name: &str) -> u32 {
        let next = self.0.len() as u32;
        self.0.get(name).copied().unwrap_or_else(|| *self.0.entry(name.to_owned()).or_insert(next))
    }

    pub fn in_order(&self) -> Vec<&str> {
        let mut names = vec![""; self.0.len()];
        self.0.iter().for_each(|(name, &position)| names[position as usize] = name);
        names
    }
}

impl Serialize for NameList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.in_order().serialize(serializer)
    }
}

/// `worker 1234`
pub fn thread_label(recording: &Recording, thread: ThreadId) -> String {
    with_number(&recording.thread_name(thread), recording.tasks.threads[thread].tid)
}

pub fn process_label(recording: &Recording, process: ProcessId) -> String {
    with_number(&recording.process_name(process), recording.tasks.processes[process].pid)
}

fn with_number(name: &str, number: i64) -> String {
    let is_stand_in = number < 0 || name.ends_with(&format!(" {number}]"));
    if is_stand_in { name.to_owned() } else { format!("{name} {number}") }
}
