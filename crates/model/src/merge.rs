//! Adds one recording's samples to another's, to see many runs or machines as one profile.

use rustc_hash::FxHashMap;

use crate::{
    Event, Frame, Label, LabelSetId, LabelValue, LocationId, ModuleId, Process, ProcessId, Recording, Sample, StackId,
    StringId, Table, ThreadId,
};

impl Recording {
    /// Events of the same name and unit become one. Times from different recordings do not compare, so the result has
    /// none, and neither a trace nor waits beyond those in its events.
    pub fn merge_profile(&mut self, other: &Recording) {
        let texts: Table<StringId, _> = other.strings.iter().map(|text| self.strings.intern(text)).collect();
        let threads = self.merge_tasks(other, &texts);
        let stacks = self.merge_stacks(other, &texts);
        let (profile, theirs) = (&mut self.profile, &other.profile);
        let label = |Label { key, value }: &Label| Label {
            key: texts[*key],
            value: match *value {
                LabelValue::Text(text) => LabelValue::Text(texts[text]),
                LabelValue::Number { value, unit } => LabelValue::Number { value, unit: texts[unit] },
            },
        };
        let add_set = |set: &Vec<Label>| {
            if set.is_empty() {
                LabelSetId::default()
            } else {
                profile.label_sets.push(set.iter().map(label).collect())
            }
        };
        let labels: Table<LabelSetId, _> = theirs.label_sets.iter().map(add_set).collect();
        for (index, event) in theirs.events.iter().enumerate() {
            let same =
                profile.events.iter().position(|own| own.name == event.name && own.unit == event.unit).unwrap_or_else(
                    || {
                        let Event { name, unit, sampling, derived, .. } = event;
                        profile.events.push(Event {
                            name: name.clone(),
                            unit: unit.clone(),
                            sampling: *sampling,
                            derived: *derived,
                            ..Event::default()
                        });
                        profile.events.len() - 1
                    },
                );
            let own = &mut profile.events[same];
            if own.sampling != event.sampling {
                own.sampling = Default::default();
            }
            let renumber = |s: Sample| Sample {
                time: 0,
                thread: threads[s.thread],
                stack: stacks[s.stack],
                labels: labels[s.labels],
                ..s
            };
            own.samples.extend(event.samples.iter().map(renumber));
            profile.preferred_event =
                profile.preferred_event.or((theirs.preferred_event == Some(index)).then_some(same));
        }
        profile.sample_records = profile.sample_records.saturating_add(theirs.sample_records);
        self.problems.merge(other.problems.clone());
        self.problems.gaps.clear();
    }

    fn merge_tasks(&mut self, other: &Recording, texts: &Table<StringId, StringId>) -> Table<ThreadId, ThreadId> {
        let tasks = &mut self.tasks;
        let add_process = |(id, process): (ProcessId, &Process)| match id {
            ProcessId::UNKNOWN => id,
            _ => tasks.processes.push(Process {
                pid: process.pid,
                name: texts[other.tasks.process_name(id)],
                uid: process.uid,
                ..Process::default()
            }),
        };
        let processes: Table<ProcessId, _> = other.tasks.processes.entries().map(add_process).collect();
        let add_thread = |id: ThreadId| {
            let thread = &other.tasks.threads[id];
            let own = if id == ThreadId::UNKNOWN {
                id
            } else {
                tasks.add_thread(thread.tid, processes[thread.process], None)
            };
            tasks.threads[own].name = texts[thread.name];
            own
        };
        other.tasks.threads.ids().map(add_thread).collect()
    }

    fn merge_stacks(&mut self, other: &Recording, texts: &Table<StringId, StringId>) -> Table<StackId, StackId> {
        let (profile, theirs) = (&mut self.profile, &other.profile);
        // A program is one module whichever build of it ran, so that its functions add up.
        let mut by_name: FxHashMap<String, ModuleId> =
            profile.modules.entries().map(|(id, module)| (module.name().to_owned(), id)).collect();
        let modules: Table<ModuleId, _> = theirs
            .modules
            .iter()
            .map(|module| {
                *by_name.entry(module.name().to_owned()).or_insert_with(|| profile.modules.intern(module.clone()))
            })
            .collect();
        let mut frames = Vec::new();
        let add_location = |id: LocationId| {
            frames.clear();
            for &Frame { function, file, line } in theirs.frames(id) {
                let function = &theirs.functions[function];
                let own = profile.function(texts[function.name], texts[function.system_name], modules[function.module]);
                profile.functions[own].unnamed = function.unnamed;
                frames.push(Frame { function: own, file: texts[file], line });
            }
            let (location, module) = (&theirs.locations[id], modules[theirs.locations[id].module]);
            let same_build = profile.modules[module].build_id == theirs.modules[location.module].build_id;
            profile.add_location(module, if same_build { location.address } else { 0 }, frames.iter().copied())
        };
        let locations: Table<LocationId, _> = theirs.locations.ids().map(add_location).collect();
        let add_stack = |stack: StackId| {
            let below_root = theirs.stacks[stack].iter().filter(|&&location| Some(location) != theirs.cut_root());
            profile.add_stack(
                &mut self.strings,
                below_root.map(|&location| locations[location]),
                theirs.stacks.end(stack),
            )
        };
        theirs.stacks.ids().map(add_stack).collect()
    }
}
