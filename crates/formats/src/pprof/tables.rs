//! Writes the mappings, locations and functions that a profile's stacks use.

use proftrace_model::{
    Id, LocationId, Module, ModuleId, ModuleKind, Placement, Profile, Recording, StackId, Strings, Table,
};
use rustc_hash::FxHashMap;

use super::schema::{function, line, location, mapping, profile};
use crate::protobuf::Writer;

/// The string table of the file being written.
#[derive(Default)]
pub struct Texts(pub Strings);

impl Texts {
    pub fn index(&mut self, text: &str) -> u64 {
        self.0.intern(text).0.into()
    }
}

/// What the used locations of one module have.
#[derive(Clone, Copy)]
struct Usage {
    lowest: u64,
    highest: u64,
    has_names: bool,
    has_lines: bool,
}

#[derive(Clone, Copy, Default)]
struct Mapping {
    /// 0 for no mapping.
    id: u64,
    /// What to add to a location's address to get an address inside the mapping.
    bias: u64,
}

/// Writes the three tables, and returns the id in the file of each used location.
pub fn write(recording: &Recording, stacks: &[StackId], texts: &mut Texts, out: &mut Writer) -> Table<LocationId, u32> {
    let Recording { profile: model, strings, .. } = recording;
    let mut ids: Table<LocationId, u32> = vec![0; model.locations.len()].into();
    let mut used = Vec::new();
    for &location in stacks.iter().flat_map(|&stack| &model.stacks[stack]) {
        if ids[location] == 0 {
            used.push(location);
            ids[location] = used.len() as u32;
        }
    }

    let mappings = write_mappings(model, &used, texts, out);
    // A function of pprof has one source file, while inlining can spread one of ours over several.
    let mut function_ids = FxHashMap::default();
    let mut functions = Writer::default();
    for &id in &used {
        let Mapping { id: mapping, bias } = mappings[model.locations[id].module];
        out.message(profile::LOCATION, |out| {
            out.uint(location::ID, ids[id].into()).uint(location::MAPPING, mapping);
            out.uint(location::ADDRESS, model.locations[id].address.wrapping_add(bias));
            for frame in model.frames(id).iter().filter(|frame| !model.functions[frame.function].unnamed) {
                let next = function_ids.len() as u64 + 1;
                let function_id = *function_ids.entry((frame.function, frame.file)).or_insert(next);
                if function_id == next {
                    let names = &model.functions[frame.function];
                    functions.message(profile::FUNCTION, |out| {
                        out.uint(function::ID, next).uint(function::NAME, texts.index(&strings[names.name]));
                        out.uint(function::SYSTEM_NAME, texts.index(&strings[names.system_name]));
                        out.uint(function::FILE, texts.index(&strings[frame.file]));
                    });
                }
                out.message(location::LINE, |out| {
                    out.uint(line::FUNCTION, function_id).uint(line::NUMBER, frame.line.into());
                });
            }
        });
    }
    out.bytes.append(&mut functions.bytes);
    ids
}

fn write_mappings(
    model: &Profile,
    used: &[LocationId],
    texts: &mut Texts,
    out: &mut Writer,
) -> Table<ModuleId, Mapping> {
    let mut usages: Vec<Option<Usage>> = vec![None; model.modules.len()];
    for &id in used {
        let (address, frames) = (model.locations[id].address, model.frames(id));
        let first = Usage { lowest: address, highest: address, has_names: false, has_lines: false };
        let usage = usages[model.locations[id].module.index()].get_or_insert(first);
        usage.lowest = usage.lowest.min(address);
        usage.highest = usage.highest.max(address);
        usage.has_names |= frames.iter().any(|frame| !model.functions[frame.function].unnamed);
        usage.has_lines |= frames.iter().any(|frame| frame.line != 0);
    }
    usages[ModuleId::UNKNOWN.index()] = None;

    let mut modules: Vec<_> = model.modules.ids().zip(usages).filter_map(|(id, usage)| Some((id, usage?))).collect();
    // pprof takes the first mapping for the main program.
    modules.sort_by_key(|&(id, _)| (!is_program(&model.modules[id]), model.modules[id].name().contains('.')));
    let mut mappings: Table<ModuleId, Mapping> = vec![Mapping::default(); model.modules.len()].into();
    for (number, (id, usage)) in (1..).zip(modules) {
        let module = &model.modules[id];
        let (placement, bias) = place(module, usage);
        mappings[id] = Mapping { id: number, bias };
        out.message(profile::MAPPING, |out| {
            out.uint(mapping::ID, number).uint(mapping::START, placement.start).uint(mapping::LIMIT, placement.end);
            out.uint(mapping::FILE_OFFSET, placement.file_offset).uint(mapping::PATH, texts.index(&module.path));
            if let Some(build_id) = &module.build_id {
                out.uint(mapping::BUILD_ID, texts.index(&build_id.to_string()));
            }
            // Without any of these flags, pprof looks for the binary and names the addresses itself.
            out.uint(mapping::HAS_FUNCTIONS, usage.has_names.into());
            for flag in [mapping::HAS_FILE_NAMES, mapping::HAS_LINES, mapping::HAS_INLINE_FRAMES] {
                out.uint(flag, usage.has_lines.into());
            }
        });
    }
    mappings
}

fn is_program(module: &Module) -> bool {
    let name = module.name();
    matches!(module.kind, ModuleKind::File | ModuleKind::Linked) && !name.starts_with('[') && !name.contains(".so")
}

/// One range that holds all the module's addresses, although processes may have mapped it at several, and its bias.
fn place(module: &Module, usage: Usage) -> (Placement, u64) {
    let Placement { start, end, file_offset } = module.placement;
    let limit = usage.highest.saturating_add(1);
    match module.kind {
        // To pprof, a mapping of the whole address space says that its addresses are the ELF's own.
        ModuleKind::Linked => (Placement { start: 0, end: u64::MAX, file_offset: 0 }, 0),
        ModuleKind::File => match start.checked_add(limit.saturating_sub(file_offset)) {
            Some(needed) if usage.lowest >= file_offset => {
                (Placement { start, end: end.max(needed), file_offset }, start.wrapping_sub(file_offset))
            }
            _ => (Placement { start: 0, end: limit, file_offset: 0 }, 0),
        },
        ModuleKind::Kernel | ModuleKind::KernelModule | ModuleKind::Anonymous => {
            let start = if start < end { start.min(usage.lowest) } else { usage.lowest };
            (Placement { start, end: end.max(limit), file_offset }, 0)
        }
    }
}
