//! Reads either report into a recording. Files and threads follow the samples that use them, so it takes two passes.

use proftrace_model::{
    DistinctStacks, Event, Format, LocationId, Module, ModuleId, ModuleKind, Moment, NO_CPU, Observation, Recording,
    Sample, StackEnd, Unit,
};
use proftrace_symbols::{Binaries, demangle};
use rustc_hash::FxHashMap;

use super::Records;
use super::schema::{context_switch, file, frame, info, record, sample, thread, totals, unwinding_result};
use crate::module_paths::module_kind;
use crate::protobuf::message::{field, values};
use crate::protobuf::{Fields, Value};
use crate::{Input, ReadOptions, Result};

struct File<'a> {
    module: ModuleId,
    symbols: Vec<Value<'a>>,
    mangled_symbols: Vec<Value<'a>>,
}

#[derive(Default)]
struct Reader<'a> {
    recording: Recording,
    files: FxHashMap<u64, File<'a>>,
    /// By the encoded frame.
    locations: FxHashMap<&'a [u8], LocationId>,
    stacks: DistinctStacks,
    is_off_cpu: bool,
}

pub fn read(input: &Input, options: &ReadOptions) -> Result<Recording> {
    let mut records = Records::new(input)?;
    let all = records.clone().flat_map(Fields::new);
    let of_kind = |wanted: u32| all.clone().filter(move |(kind, _)| *kind == wanted).map(|(_, message)| message);
    let mut reader = Reader { recording: Recording::new(records.format), ..Reader::default() };
    for bytes in &mut records {
        let mut fields = Fields::new(bytes);
        fields.by_ref().for_each(|(kind, message)| reader.read_table(kind, message));
        reader.recording.problems.damage("unreadable_records", fields.finish().is_err().into(), || {
            "these records are damaged and were left out; copy the file again".to_owned()
        });
    }
    reader.recording.problems.damage("cut_file", (!records.is_whole()).into(), || {
        "the report breaks off, and names are stored at its end; copy or write it again".to_owned()
    });
    let mut stack = Vec::new();
    of_kind(record::SAMPLE).for_each(|message| reader.read_sample(message, &mut stack));

    let Reader { mut recording, stacks, is_off_cpu, .. } = reader;
    // Stacks keep their ids, because the profile has none yet.
    for id in stacks.stacks.ids() {
        recording.profile.add_stack(&mut recording.strings, stacks.stacks[id].iter().copied(), stacks.stacks.end(id));
    }
    // What hiperf's addresses mean depends on its version, which the report does not state.
    if recording.format == Format::SimpleperfProto {
        let mut binaries = Binaries::new(options.search());
        binaries.track(&recording.profile.modules);
        binaries.name_locations(&mut recording);
    }
    if is_off_cpu {
        let switches = of_kind(record::CONTEXT_SWITCH).filter_map(|switch| read_switch(switch, &recording)).collect();
        crate::perf::add_off_cpu_time(&mut recording, switches);
    }
    Ok(recording)
}

fn read_switch(switch: Value<'_>, recording: &Recording) -> Option<Moment> {
    let time = field(switch.bytes(), context_switch::TIME).int();
    let thread = recording.tasks.thread_at(field(switch.bytes(), context_switch::TID).pid(), time)?;
    // The report does not say whether a thread was preempted.
    let is_on = field(switch.bytes(), context_switch::IS_ON).uint() != 0;
    let observation = if is_on { Observation::SwitchedIn } else { Observation::SwitchedOut { preempted: false } };
    Some(Moment { thread, time, cpu: NO_CPU, observation })
}

fn new_event(name: String) -> Event {
    Event { unit: Unit::of_perf_event(&name), name, timed: true, ..Event::default() }
}

impl<'a> Reader<'a> {
    fn read_table(&mut self, kind: u32, message: Value<'a>) {
        let Recording { profile, tasks, strings, problems, format, .. } = &mut self.recording;
        match kind {
            record::SAMPLE | record::CONTEXT_SWITCH => {}
            record::TOTALS => problems.warn("lost_samples", field(message.bytes(), totals::LOST).uint(), || {
                "the recorder could not keep up; record at a lower rate or with a larger buffer (-m)".to_owned()
            }),
            record::FILE => {
                let path = field(message.bytes(), file::PATH).text().into_owned();
                let kind =
                    Some(module_kind(&path)).filter(|&kind| kind != ModuleKind::File).unwrap_or(ModuleKind::Linked);
                let module = match path.as_str() {
                    "" | "unknown" => ModuleId::UNKNOWN,
                    _ => profile.modules.intern(Module { path, kind, ..Module::default() }),
                };
                let [symbols, mangled_symbols] =
                    [file::SYMBOL, file::MANGLED_SYMBOL].map(|f| values(message.bytes(), f).collect());
                self.files.insert(field(message.bytes(), file::ID).uint(), File { module, symbols, mangled_symbols });
            }
            record::THREAD => {
                let [tid, pid] = [thread::TID, thread::PID].map(|number| field(message.bytes(), number).pid());
                let thread = tasks.thread(tid, Some(pid), None);
                tasks.threads[thread].name = strings.intern_bytes(field(message.bytes(), thread::NAME).bytes());
            }
            record::INFO => {
                profile
                    .events
                    .extend(values(message.bytes(), info::EVENT).map(|name| new_event(name.text().into_owned())));
                self.is_off_cpu |= field(message.bytes(), info::OFF_CPU).uint() != 0;
                let target = if *format == Format::HiperfProto { "command" } else { "app" };
                self.recording.describe(target, field(message.bytes(), info::TARGET).text());
                self.recording.describe("android sdk", field(message.bytes(), info::ANDROID_SDK).text());
            }
            _ => problems.note("unknown_records", 1, || format!("records of kind {kind} were stepped over")),
        }
    }

    fn read_sample(&mut self, message: Value<'a>, stack: &mut Vec<LocationId>) {
        let (mut row, mut tid, mut event, mut end) = (Sample::default(), -1, 0, StackEnd::Given);
        stack.clear();
        for (number, value) in message.fields() {
            match number {
                sample::TIME => row.time = value.int(),
                sample::TID => tid = value.int32().into(),
                sample::FRAME => stack.push(self.location(value)),
                sample::PERIOD => row.weight = value.int(),
                sample::EVENT => event = value.uint(),
                sample::UNWINDING_RESULT if field(value.bytes(), unwinding_result::ERROR_CODE).uint() != 0 => {
                    end = StackEnd::Failed
                }
                _ => {}
            }
        }
        let Recording { profile, tasks, problems, .. } = &mut self.recording;
        if stack.is_empty() {
            stack.push(profile.location_at(ModuleId::UNKNOWN, 0));
        }
        // Early versions have one event and do not name it, and hiperf's names are lost with the end of a cut file.
        if event == profile.events.len() as u64 {
            profile.events.push(new_event(format!("event {event}")));
        }
        profile.sample_records += 1;
        match usize::try_from(event).ok().and_then(|event| profile.events.get_mut(event)) {
            Some(event) => {
                (row.thread, row.stack) = (tasks.thread(tid, None, None), self.stacks.intern(stack, end));
                event.samples.push(row);
            }
            None => problems.damage("samples_of_unknown_events", 1, || {
                "the report does not list the event of these samples, so they were left out".to_owned()
            }),
        }
    }

    fn location(&mut self, message: Value<'a>) -> LocationId {
        *self.locations.entry(message.bytes()).or_insert_with(|| {
            let Recording { profile, strings, .. } = &mut self.recording;
            let address = field(message.bytes(), frame::ADDRESS).uint();
            let Some(file) = field(message.bytes(), frame::FILE).0.and_then(|id| self.files.get(&id.uint())) else {
                return profile.location_at(ModuleId::UNKNOWN, address);
            };
            let index = field(message.bytes(), frame::SYMBOL).0.and_then(|index| usize::try_from(index.int32()).ok());
            let text = |names: &[Value<'a>]| index.and_then(|index| names.get(index)).map(|name| name.text());
            let Some(name) = text(&file.symbols).filter(|name| !name.is_empty()) else {
                return profile.location_at(file.module, address);
            };
            let system_name = strings.intern(&text(&file.mangled_symbols).unwrap_or_default());
            let function = profile.function(strings.intern(&demangle(&name)), system_name, file.module);
            profile.add_location(file.module, address, [function.into()])
        })
    }
}
