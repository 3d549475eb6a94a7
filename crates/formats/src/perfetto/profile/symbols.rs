//! Names from outside the device: `ModuleSymbols` packets, and binaries on this machine.

use std::collections::BTreeMap;

use proftrace_model::{BuildId, Module, ModuleId, Recording, StringId};
use proftrace_symbols::Binaries;
use rustc_hash::FxHashMap;

use super::callstacks::{RawFrame, module_path};
use crate::ReadOptions;
use crate::perfetto::message::{each, field, pick};
use crate::perfetto::schema::{address_symbols, line, module_symbols, packet, trace};
use crate::protobuf::Writer;

#[derive(Clone, Copy, Debug)]
pub struct Line {
    pub function: StringId,
    pub file: StringId,
    pub number: u32,
}

/// The functions at each address of each module, innermost first.
#[derive(Default)]
pub struct Symbols(pub FxHashMap<(ModuleId, u64), Vec<Line>>);

impl Symbols {
    /// Applies `ModuleSymbols` messages to the modules that have their path and build id.
    pub fn from_packets(packets: &[&[u8]], recording: &mut Recording) -> Self {
        let Recording { profile, strings, .. } = recording;
        let mut modules: FxHashMap<_, Vec<ModuleId>> = FxHashMap::default();
        for (id, module) in profile.modules.entries() {
            modules.entry((module.path.clone(), module.build_id.clone())).or_default().push(id);
        }
        let mut symbols = Self::default();
        for message in packets {
            let [path, build_id] = pick(message, [module_symbols::PATH, module_symbols::BUILD_ID]);
            let identity = (module_path(&path.text()).to_owned(), BuildId::new(build_id.bytes()));
            let Some(modules) = modules.get(&identity) else { continue };
            for entry in each(message, module_symbols::ADDRESSES) {
                let mut read_line = |message| {
                    let [function, file, number] = pick(message, [line::FUNCTION, line::FILE, line::NUMBER]);
                    let [function, file] = [function, file].map(|text| strings.intern_bytes(text.bytes()));
                    Line { function, file, number: number.uint32() }
                };
                let lines = each(entry, address_symbols::LINES).map(&mut read_line);
                let lines: Vec<_> = lines.filter(|line| !line.function.is_empty()).collect();
                if !lines.is_empty() {
                    let address = field(entry, address_symbols::ADDRESS).uint();
                    symbols.0.extend(modules.iter().map(|&module| ((module, address), lines.clone())));
                }
            }
        }
        symbols
    }

    /// Adds what binaries with matching build ids say about the frames that have no symbols yet.
    pub fn look_up(
        &mut self,
        frames: impl Iterator<Item = RawFrame>,
        recording: &mut Recording,
        options: &ReadOptions,
    ) {
        // A binary that is not found is no problem here, so the search must leave no mark on the recording.
        let mut scratch = Recording::default();
        scratch.profile.modules = recording.profile.modules.clone();
        for frame in frames.filter(|frame| !self.0.contains_key(&(frame.module, frame.rel_pc))) {
            let module = &recording.profile.modules[frame.module];
            if module.build_id.is_some() && !module.is_kernel() {
                scratch.profile.location_at(frame.module, frame.rel_pc);
            }
        }
        name_locations(&mut scratch, options);
        let Recording { profile, strings, .. } = &scratch;
        for (id, location) in profile.locations.entries() {
            let named = profile.frames(id).iter().filter(|frame| !profile.functions[frame.function].unnamed);
            let lines = named.map(|frame| Line {
                function: recording.strings.intern(&strings[profile.functions[frame.function].name]),
                file: recording.strings.intern(&strings[frame.file]),
                number: frame.line,
            });
            let lines: Vec<_> = lines.collect();
            if !lines.is_empty() {
                self.0.insert((location.module, location.address), lines);
            }
        }
    }

    /// A trace of one `ModuleSymbols` packet for each module.
    pub fn to_packets(&self, recording: &Recording) -> Vec<u8> {
        let mut by_module: BTreeMap<ModuleId, BTreeMap<u64, &[Line]>> = BTreeMap::new();
        for (&(module, address), lines) in &self.0 {
            by_module.entry(module).or_default().insert(address, lines);
        }
        let mut out = Writer::default();
        for (module, addresses) in by_module {
            out.message(trace::PACKET, |out| {
                out.message(packet::MODULE_SYMBOLS, |out| {
                    write_module(out, &recording.profile.modules[module], &addresses, recording);
                });
            });
        }
        out.bytes
    }
}

fn write_module(out: &mut Writer, module: &Module, addresses: &BTreeMap<u64, &[Line]>, recording: &Recording) {
    let slash = if module.path.starts_with('/') { "" } else { "/" };
    out.bytes(module_symbols::PATH, format!("{slash}{}", module.path));
    out.bytes(module_symbols::BUILD_ID, module.build_id.as_ref().map_or(&[][..], BuildId::as_bytes));
    for (&address, &lines) in addresses {
        out.message(module_symbols::ADDRESSES, |out| {
            out.uint(address_symbols::ADDRESS, address);
            for line in lines {
                out.message(address_symbols::LINES, |out| {
                    out.bytes(line::FUNCTION, &recording.strings[line.function]);
                    out.bytes(line::FILE, &recording.strings[line.file]).uint(line::NUMBER, line.number.into());
                });
            }
        });
    }
}

/// Names the recording's locations that have no frames yet.
pub fn name_locations(recording: &mut Recording, options: &ReadOptions) {
    let mut binaries = Binaries::new(options.search());
    binaries.track(&recording.profile.modules);
    binaries.name_locations(recording);
}
