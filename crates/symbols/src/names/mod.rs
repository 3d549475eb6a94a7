//! Giving each distinct address its functions, files and lines.

mod batch;
mod binary;
mod demangle;
mod dwarf;
mod elf_symbols;
mod extents;
mod go_frames;
mod kernel;
mod symbol_table;

use std::sync::OnceLock;

use proftrace_model::{Id, LocationId, Module, ModuleId, ModuleKind, Placement, Profile, Recording, Table};
use rayon::prelude::*;

use self::batch::{Names, Query};
use self::binary::Outcome;
pub use self::demangle::demangle;
use self::elf_symbols::alias_rank;
pub(crate) use self::elf_symbols::symbol_rank;
pub use self::extents::Extent;
pub use self::symbol_table::SymbolTable;
use crate::Binaries;
use crate::binaries::{Binary, Slot};
use crate::search::Log;

/// The unnamed locations of one module, and the binary that holds them.
struct Task<'a> {
    module: ModuleId,
    slot: &'a Slot,
    binary: Option<&'a Binary>,
    /// With the addresses of the slot's module.
    queries: Vec<Query<'static>>,
}

/// What the tasks for the kernel and its modules share.
struct Kernel<'a> {
    slot: Option<&'a Slot>,
    running_modules: OnceLock<(Option<SymbolTable>, Log)>,
}

impl Binaries {
    /// Names every location that has no frames yet, and writes the search log of each module left unnamed.
    pub fn name_locations(&self, recording: &mut Recording) {
        let profile = &mut recording.profile;
        let untracked: Table<ModuleId, _> =
            profile.modules.entries().map(|(id, module)| self.slot(id).is_none().then(|| Slot::new(module))).collect();
        let slots: Vec<_> = untracked.entries().filter_map(|(id, slot)| self.slot(id).or(slot.as_ref())).collect();
        let mut unnamed = vec![Vec::new(); slots.len()];
        for (location, entry) in profile.locations.entries().filter(|&(id, _)| profile.frames(id).is_empty()) {
            unnamed[entry.module.index()].push(Query { location, address: entry.address, symbol: None });
        }

        let split = |(index, queries)| self.tasks(ModuleId::from_index(index), slots[index], queries);
        let mut tasks: Vec<_> = unnamed.into_par_iter().enumerate().flat_map_iter(split).collect();
        tasks.iter_mut().for_each(|task| move_to_member(task, profile));
        let kernel_slot = slots.iter().copied().find(|slot| slot.module.kind == ModuleKind::Kernel);
        let kernel = Kernel { slot: kernel_slot, running_modules: OnceLock::new() };
        let outcomes: Vec<_> = tasks.par_iter().with_max_len(1).map(|task| self.name(task, &kernel)).collect();

        for (task, outcome) in tasks.iter().zip(outcomes) {
            outcome.names.iter().for_each(|names| names.add_to(recording, task.module));
            recording.problems.merge(outcome.problems);
            let is_unnamed = |location: LocationId| recording.profile.frames(location).is_empty();
            if task.queries.iter().any(|query| is_unnamed(query.location)) {
                if let Some(mismatch) = outcome.log.mismatch.filter(|_| task.binary.is_none()) {
                    let cure = "pass a folder with the build that ran as --sympath";
                    recording.problems.warn("mismatched_binaries", 1, || format!("{mismatch}; {cure}"));
                }
                recording.profile.modules[task.module].search_log = outcome.log.lines;
            }
        }
    }

    /// One task for a module, or for each library of an archive.
    fn tasks<'a>(&self, module: ModuleId, slot: &'a Slot, mut queries: Vec<Query<'static>>) -> Vec<Task<'a>> {
        let mut tasks = Vec::new();
        if !queries.is_empty() {
            for binary in &slot.found(&self.finder).binaries {
                let held = queries.extract_if(.., |query| binary.holds(query.address)).collect();
                tasks.push(Task { module, slot, binary: Some(binary), queries: held });
            }
            tasks.push(Task { module, slot, binary: None, queries });
        }
        tasks.retain(|task| !task.queries.is_empty());
        tasks
    }

    fn name(&self, task: &Task<'_>, kernel: &Kernel<'_>) -> Outcome {
        let (finder, module) = (&self.finder, &task.slot.module);
        let mut outcome = Outcome { log: task.slot.found(finder).log.clone(), ..Outcome::default() };
        if let Some(binary) = task.binary {
            let linked = extents::linker(task.slot, binary, &mut outcome.log);
            let queries =
                task.queries.iter().filter_map(|query| Some(Query { address: linked(query.address)?, ..*query }));
            outcome.name_from_binary(finder, binary, queries.collect());
        }

        let mut rest = task.queries.clone();
        let mut name_from = |outcome: &mut Outcome, table: Option<&SymbolTable>| {
            if let Some(table) = table {
                let found = rest.iter().map(|query| Query { symbol: table.find(query.address), ..*query });
                outcome.names.push(Names::from_symbols(found));
            }
            if module.is_kernel() {
                outcome.keep_unnamed(&mut rest);
            }
            rest.iter().map(|query| query.address).max()
        };
        let Some(last) = name_from(&mut outcome, task.slot.symbols.as_ref()) else { return outcome };
        if module.kind == ModuleKind::Kernel {
            let table = kernel::kernel_symbols(finder, module, last, &mut outcome.log);
            name_from(&mut outcome, table.as_ref());
        } else if module.kind == ModuleKind::KernelModule
            && name_from(&mut outcome, kernel.slot.and_then(|slot| slot.symbols.as_ref())).is_some()
        {
            let read = || kernel::module_symbols(finder, kernel.slot.map(|slot| &slot.module));
            let (table, log) = kernel.running_modules.get_or_init(read);
            outcome.log.extend(log);
            name_from(&mut outcome, table.as_ref());
        }
        outcome
    }
}

/// Moves the locations in a library of an archive to a module of its own, so that reports show the library's name.
fn move_to_member(task: &mut Task<'_>, profile: &mut Profile) {
    let Some((binary, member)) = task.binary.and_then(|binary| Some((binary, binary.member.as_ref()?))) else { return };
    task.module = profile.modules.intern(Module {
        path: format!("{}!/{}", task.slot.module.path, member.name),
        build_id: binary.image.build_id(),
        placement: Placement { start: 0, end: member.offsets.end - member.offsets.start, file_offset: 0 },
        ..Module::default()
    });
    for query in &task.queries {
        let location = &mut profile.locations[query.location];
        (location.module, location.address) = (task.module, query.address - member.offsets.start);
    }
}
