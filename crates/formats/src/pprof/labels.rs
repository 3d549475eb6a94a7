//! Splits a sample's labels into the thread that they name and the rest.

use proftrace_model::{Label, LabelSetId, LabelValue, Pid, Process, ProcessId, Recording, StringId, ThreadId};
use rustc_hash::FxHashMap;

use super::schema::{PID_KEYS, PROCESS_NAME_KEYS, THREAD_NAME_KEYS, TID_KEYS, label, sample};
use crate::protobuf::message::{Field, each, pick};

pub struct StringTable(pub Vec<StringId>);

impl StringTable {
    /// An index outside the table, as in a cut file, gives the empty string.
    pub fn get(&self, index: u64) -> StringId {
        usize::try_from(index).ok().and_then(|index| self.0.get(index)).copied().unwrap_or_default()
    }
}

/// A number and a name. Both make the identity, because systems reuse numbers.
type Task = (Option<Pid>, Option<StringId>);

#[derive(Default)]
pub struct Labels<'a> {
    by_bytes: FxHashMap<&'a [u8], (ThreadId, LabelSetId)>,
    sets: FxHashMap<Vec<Label>, LabelSetId>,
    threads: FxHashMap<(ProcessId, Task), ThreadId>,
    processes: FxHashMap<Task, ProcessId>,
}

impl<'a> Labels<'a> {
    /// Takes the fields of a sample from its first label to its last.
    pub fn read(&mut self, bytes: &'a [u8], texts: &StringTable, recording: &mut Recording) -> (ThreadId, LabelSetId) {
        if bytes.is_empty() {
            return Default::default();
        }
        if let Some(&known) = self.by_bytes.get(bytes) {
            return known;
        }
        let (mut thread, mut process, mut others) = (Task::default(), Task::default(), Vec::new());
        for value in each(bytes, sample::LABEL) {
            let [key, text, value, unit] =
                pick(value, [label::KEY, label::TEXT, label::NUMBER, label::UNIT]).map(Field::uint);
            let (key, text, value) = (texts.get(key), texts.get(text), value as i64);
            let strings = &recording.strings;
            let number = if text.is_empty() { Some(value) } else { strings[text].parse().ok() };
            let name = (!text.is_empty()).then_some(text);
            let is = |keys: &[&str]| keys.contains(&&strings[key]);
            let is_taken = is(TID_KEYS) && fill(&mut thread.0, number)
                || is(THREAD_NAME_KEYS) && fill(&mut thread.1, name)
                || is(PID_KEYS) && fill(&mut process.0, number)
                || is(PROCESS_NAME_KEYS) && fill(&mut process.1, name);
            if !is_taken {
                let value = name.map_or(LabelValue::Number { value, unit: texts.get(unit) }, LabelValue::Text);
                others.push(Label { key, value });
            }
        }
        let found = (self.thread(thread, process, recording), self.set(others, recording));
        self.by_bytes.insert(bytes, found);
        found
    }

    fn set(&mut self, labels: Vec<Label>, recording: &mut Recording) -> LabelSetId {
        if labels.is_empty() {
            return LabelSetId::default();
        }
        *self.sets.entry(labels).or_insert_with_key(|labels| recording.profile.label_sets.push(labels.clone()))
    }

    fn thread(&mut self, thread: Task, process: Task, recording: &mut Recording) -> ThreadId {
        let tasks = &mut recording.tasks;
        let process_id = match process {
            (None, None) if thread == (None, None) => return ThreadId::UNKNOWN,
            (None, None) => ProcessId::UNKNOWN,
            (pid, name) => *self.processes.entry(process).or_insert_with(|| {
                let (pid, name) = (pid.unwrap_or(-1), name.unwrap_or_default());
                tasks.processes.push(Process { pid, name, ..Process::default() })
            }),
        };
        *self.threads.entry((process_id, thread)).or_insert_with(|| {
            let id = tasks.add_thread(thread.0.unwrap_or(-1), process_id, None);
            // Where only processes are labelled, one thread stands for each.
            tasks.threads[id].name = if thread == (None, None) { process.1 } else { thread.1 }.unwrap_or_default();
            id
        })
    }
}

/// Puts a value in an empty slot, and tells whether it did.
fn fill<T: Copy>(slot: &mut Option<T>, value: Option<T>) -> bool {
    slot.is_none() && value.is_some_and(|value| slot.replace(value).is_none())
}
