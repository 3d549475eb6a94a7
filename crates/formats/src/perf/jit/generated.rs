//! Generated code as a layer over each process's memory.
//!
//! It is apart from the process's mappings because the kernel reports a whole region anew whenever part of it changes,
//! which would cover the code in it. Each load gets addresses of its own in one module, so a reused address gives two
//! locations, and a function is one function in all processes.

use proftrace_model::{
    Frame, Id, LocationId, Module, ModuleId, ModuleKind, Nanos, ProcessId, Recording, StringId, Table, Tasks,
};
use proftrace_symbols::{AddressSpace, Mapping};
use rustc_hash::FxHashSet;

use super::code::{Code, CodeByProcess, Load};
use super::v8;

/// Holds the functions that V8 compiled from JavaScript or WebAssembly.
pub const JAVASCRIPT_MODULE: &str = "[JavaScript]";
const JIT_MODULE: &str = "[jit]";
/// The module's address is a load's number above these bits, and an offset in the load below.
const OFFSET_BITS: u32 = 32;
/// How many of the earlier loads at an address are looked at for a name that differs.
const MOST_RIVALS: usize = 16;
const MOST_RIVALS_SHOWN: usize = 3;
const LEAST_REUSES_IN_ERA: usize = 64;

struct Layer {
    code: Code,
    /// Each holds from its time on. A look-up walks back through the loads at its address, so an era keeps only its
    /// own history.
    eras: Vec<(Nanos, AddressSpace)>,
    /// The number of its first load.
    first: u64,
}

#[derive(Clone, Copy, Default)]
struct Sight {
    own: Option<usize>,
    /// The nearest forebear with code of its own, and when it forked.
    inherited: Option<(ProcessId, Nanos)>,
}

#[derive(Default)]
pub struct Generated {
    layers: Vec<Layer>,
    /// Empty if there is no generated code.
    sights: Table<ProcessId, Sight>,
    module: ModuleId,
}

impl Generated {
    pub(super) fn new(mut found: CodeByProcess, recording: &mut Recording) -> Self {
        found.retain(|_, code| !code.loads.is_empty());
        if found.is_empty() {
            return Self::default();
        }
        let module = anonymous_module(recording, JIT_MODULE);
        let mut sights: Table<ProcessId, _> = vec![Sight::default(); recording.tasks.processes.len()].into();
        let (mut layers, mut first) = (Vec::new(), 0);
        for (process, code) in found {
            sights[process].own = Some(layers.len());
            first += layers.push_mut(Layer::new(code, first, module)).code.loads.len() as u64;
        }
        for process in recording.tasks.processes.ids() {
            sights[process].inherited = forked_from(&recording.tasks, process)
                .and_then(|(parent, time)| sights[parent].own.map(|_| (parent, time)).or(sights[parent].inherited));
        }
        Self { layers, sights, module }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.layers.is_empty()
    }

    pub fn find(&self, mut process: ProcessId, address: u64, mut time: Nanos) -> Option<Mapping> {
        while process.index() < self.sights.len() {
            let Sight { own, inherited } = self.sights[process];
            if let Some(mapping) = own.and_then(|layer| self.layers[layer].find(address, time)) {
                return Some(mapping);
            }
            (process, time) = inherited?;
        }
        None
    }

    /// Names the locations in generated code, and gives them their run-time addresses.
    pub fn name_locations(&self, recording: &mut Recording, tiers_apart: bool) {
        let is_generated = |&location: &LocationId| recording.profile.locations[location].module == self.module;
        let locations: Vec<_> = recording.profile.locations.ids().filter(is_generated).collect();
        let mut javascript = None;
        for location in locations.into_iter().filter(|_| !self.is_empty()) {
            let in_module = recording.profile.locations[location].address;
            let (number, offset) = (in_module >> OFFSET_BITS, in_module as u32);
            let layer = &self.layers[self.layers.partition_point(|layer| layer.first <= number) - 1];
            // A recorded mapping can have the module's name, and then has addresses of its own.
            let Some(load) = layer.code.loads.get((number - layer.first) as usize) else { continue };
            let address = load.start.wrapping_add(offset.into());
            let names = layer.possible_names(load, address, tiers_apart);
            let function = v8::Function::parse(&layer.code.strings[load.name]);
            let module = match function {
                Some(_) => *javascript.get_or_insert_with(|| anonymous_module(recording, JAVASCRIPT_MODULE)),
                None => self.module,
            };
            let (name, file, line) = match (&*names, layer.code.line_at(load, offset)) {
                ([name], Some(line)) => (name.clone(), &layer.code.strings[line.file], line.number),
                ([name], None) => (name.clone(), function.and_then(|function| function.script()).unwrap_or(""), 0),
                _ => (ambiguous(&names, recording), "", 0),
            };
            // As a path, the source of a local page can be shown.
            let file = file.strip_prefix("file://").unwrap_or(file);
            let Recording { profile, strings, .. } = &mut *recording;
            if !name.is_empty() {
                let function = profile.function(strings.intern(&name), StringId::EMPTY, module);
                profile.set_frames(location, [Frame { function, file: strings.intern(file), line }]);
            }
            (profile.locations[location].module, profile.locations[location].address) = (module, address);
        }
    }
}

impl Layer {
    fn new(code: Code, first: u64, module: ModuleId) -> Self {
        let (mut eras, mut era) = (Vec::new(), (Nanos::MIN, AddressSpace::default()));
        let (mut starts, mut reuses) = (FxHashSet::default(), 0);
        for (load, number) in code.loads.iter().zip(first..) {
            // A new era copies what is visible, so it must be rare in proportion.
            if load.is_timed && reuses > starts.len().max(LEAST_REUSES_IN_ERA) {
                let next = (load.since, era.1.fork());
                eras.push(std::mem::replace(&mut era, next));
                reuses = 0;
            }
            reuses += usize::from(!starts.insert(load.start));
            let (start, end) = (load.start, load.start.saturating_add(load.size.into()));
            era.1.map(Mapping { start, end, module_address: number << OFFSET_BITS, module }, load.since);
        }
        eras.push(era);
        Self { code, eras, first }
    }

    fn find(&self, address: u64, time: Nanos) -> Option<Mapping> {
        let (_, space) = &self.eras[self.eras.partition_point(|era| era.0 <= time).saturating_sub(1)];
        Some(space.find(address, time)?.mapping)
    }

    /// The name of a load, then the other names that the address may have had when it was sampled.
    fn possible_names<'a>(&'a self, load: &'a Load, address: u64, tiers_apart: bool) -> Vec<String> {
        let beneath = |load: &&Load| {
            let mapping = self.find(address, load.since.checked_sub(1).filter(|_| !load.is_timed)?)?;
            Some(&self.code.loads[((mapping.module_address >> OFFSET_BITS) - self.first) as usize])
        };
        let mut names = Vec::new();
        for load in std::iter::successors(Some(load), beneath).take(MOST_RIVALS) {
            let raw = &self.code.strings[load.name];
            let name = v8::Function::parse(raw).filter(|_| !tiers_apart).map_or_else(|| raw.to_owned(), |f| f.name());
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }
}

fn ambiguous(names: &[String], recording: &mut Recording) -> String {
    recording.problems.warn("ambiguous_jit_addresses", 1, || {
        "the runtime put several functions at one address and no time tells them apart, so they are shown as \
         [one of: …]; have it write a jitdump, and record on the monotonic clock (perf record -k mono)"
            .to_owned()
    });
    let more = if names.len() > MOST_RIVALS_SHOWN { " | …" } else { "" };
    format!("[one of: {}{more}]", names[..names.len().min(MOST_RIVALS_SHOWN)].join(" | "))
}

fn anonymous_module(recording: &mut Recording, path: &str) -> ModuleId {
    recording.profile.modules.intern(Module { path: path.to_owned(), kind: ModuleKind::Anonymous, ..Module::default() })
}

/// Running another program keeps the number and none of the memory.
fn forked_from(tasks: &Tasks, process: ProcessId) -> Option<(ProcessId, Nanos)> {
    let child = &tasks.processes[process];
    child.parent.filter(|&parent| parent < process && tasks.processes[parent].pid != child.pid).zip(child.start)
}
