//! Writes the processed profile format that the Firefox Profiler opens.

mod markers;
mod samples;
mod timeline;

use std::io::{self, BufWriter, Write};

use fxprof_processed_profile::{
    ProcessHandle, Profile, ReferenceTimestamp, SamplingInterval, StringHandle, ThreadHandle, Timestamp,
};
use proftrace_model::trace::Owner;
use proftrace_model::{Nanos, ProcessId, Recording, StringId};
use rustc_hash::FxHashMap;

/// The viewer hides threads without samples unless the file lists those to show.
const VISIBLE_THREADS: usize = 24;

pub fn write(recording: &Recording, out: &mut dyn Write) -> io::Result<()> {
    let origin = recording.span.as_ref().map_or(0, |span| span.start);
    let calendar_time = recording.clocks.to_realtime(origin).unwrap_or(0);
    let reference = ReferenceTimestamp::from_millis_since_unix_epoch(calendar_time as f64 / 1e6);
    let mut profile = Profile::new("proftrace", reference, SamplingInterval::from_millis(1));
    profile.set_symbolicated(true);
    let (processes, rows, row_indices, strings) = Default::default();
    let mut export = Export { recording, profile, origin, processes, rows, row_indices, strings };
    samples::add(&mut export);
    timeline::add(&mut export);
    if export.rows.is_empty() {
        // The viewer refuses a profile without threads.
        export.row(Owner::Global);
    }
    export.rows.sort_by_key(|row| std::cmp::Reverse(row.entries));
    export.profile.add_initial_selected_thread(export.rows[0].handle);
    export.rows.iter().take(VISIBLE_THREADS).for_each(|row| export.profile.add_initial_visible_thread(row.handle));

    let mut out = BufWriter::with_capacity(1 << 16, out);
    serde_json::to_writer(&mut out, &export.profile)?;
    out.flush()
}

/// A thread in the viewer. What belongs to a process, a CPU or the whole system gets one too.
struct Row {
    handle: ThreadHandle,
    process: ProcessHandle,
    /// How many samples and markers it has.
    entries: u64,
}

struct Export<'a> {
    recording: &'a Recording,
    profile: Profile,
    /// The time that the viewer calls 0.
    origin: Nanos,
    /// `None` stands for the system.
    processes: FxHashMap<Option<ProcessId>, ProcessHandle>,
    rows: Vec<Row>,
    row_indices: FxHashMap<Owner, usize>,
    strings: FxHashMap<StringId, StringHandle>,
}

impl Export<'_> {
    fn timestamp(&self, time: Nanos) -> Timestamp {
        Timestamp::from_nanos_since_reference(time.saturating_sub(self.origin).max(0) as u64)
    }

    fn string(&mut self, text: StringId) -> StringHandle {
        *self.strings.entry(text).or_insert_with(|| self.profile.intern_string(&self.recording.strings[text]))
    }

    /// The row for one more entry of that owner.
    fn row(&mut self, owner: Owner) -> &Row {
        let index = self.row_indices.get(&owner).copied().unwrap_or_else(|| self.add_row(owner));
        self.rows[index].entries += 1;
        &self.rows[index]
    }

    fn add_row(&mut self, owner: Owner) -> usize {
        let (recording, tasks) = (self.recording, &self.recording.tasks);
        let (process, thread, name) = match owner {
            Owner::Thread(id) => (Some(tasks.threads[id].process), Some(&tasks.threads[id]), recording.thread_name(id)),
            Owner::Process(id) => (Some(id), None, "Process events".into()),
            Owner::Cpu(cpu) => (None, None, format!("CPU {cpu}").into()),
            Owner::Gpu(gpu) => (None, None, format!("GPU {gpu}").into()),
            Owner::Global => (None, None, "Global events".into()),
        };
        let zero = self.timestamp(self.origin);
        let pid = process.map_or(-1, |process| tasks.processes[process].pid);
        let process = *self.processes.entry(process).or_insert_with(|| {
            let name = process.map_or("System".into(), |process| recording.process_name(process));
            self.profile.add_process(&name, pid.try_into().unwrap_or(0), zero)
        });
        let tid = thread.map_or(-1, |thread| thread.tid);
        let start = thread.and_then(|thread| thread.start).map_or(zero, |start| self.timestamp(start));
        let handle = self.profile.add_thread(process, tid.try_into().unwrap_or(0), start, tid == pid && tid != -1);
        self.profile.set_thread_name(handle, &name);
        self.profile.set_thread_show_markers_in_timeline(handle, !recording.trace.is_empty());
        self.row_indices.insert(owner, self.rows.len());
        self.rows.push(Row { handle, process, entries: 0 });
        self.rows.len() - 1
    }
}
