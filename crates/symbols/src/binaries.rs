//! The files behind a recording's modules.
//!
//! Threads wait on the cells here while one of them fills it. What fills a cell therefore never uses rayon: a thread
//! that waits for rayon takes up other work, which could need the cell that it holds.

use std::ops::Range;
use std::sync::OnceLock;

use proftrace_model::{Id, Module, ModuleId, ModuleKind, Modules};

use crate::elf::Image;
use crate::go::GoTable;
use crate::names::SymbolTable;
use crate::search::{Finder, Log, SearchOptions};
use crate::unwind::UnwindTables;

/// The files behind a recording's modules. Shared between threads; each file is found and opened on first use.
pub struct Binaries {
    pub(crate) finder: Finder,
    slots: Vec<Slot>,
    /// Counts the files that were replaced after use, which makes cached rules stale.
    pub(crate) replacements: u32,
}

impl Binaries {
    pub fn new(options: SearchOptions) -> Self {
        Self { finder: Finder::new(options), slots: Vec::new(), replacements: 0 }
    }

    /// Learns of the modules that were added since the last call. It opens nothing.
    pub fn track(&mut self, modules: &Modules) {
        self.slots.extend(modules.iter().skip(self.slots.len()).map(Slot::new));
    }

    /// Supplies a tracked module's file, such as one that the recorder opened through a live process.
    pub fn provide_image(&mut self, module: ModuleId, image: Image) {
        let slot = &mut self.slots[module.index()];
        self.replacements += u32::from(slot.found.get().is_some());
        slot.found = Found { binaries: vec![Binary::new(image)], log: Log::default() }.into();
    }

    /// Supplies names that the recording carries for a tracked module. They are used where no matching binary names
    /// an address.
    pub fn provide_symbols(&mut self, module: ModuleId, symbols: SymbolTable) {
        self.slots[module.index()].symbols = Some(symbols);
    }

    pub(crate) fn slot(&self, module: ModuleId) -> Option<&Slot> {
        self.slots.get(module.index())
    }

    /// The binary that holds one of a module's own addresses, and the linked address there.
    pub(crate) fn locate(&self, module: ModuleId, address: u64) -> Option<(&Binary, u64)> {
        let slot = self.slot(module)?;
        let binary = slot.found(&self.finder).binaries.iter().find(|binary| binary.holds(address))?;
        Some((binary, binary.linked_address(&slot.module, address)?))
    }
}

/// What is known of one module.
pub(crate) struct Slot {
    pub module: Module,
    pub symbols: Option<SymbolTable>,
    found: OnceLock<Found>,
}

impl Slot {
    pub fn new(module: &Module) -> Self {
        Self { module: module.clone(), symbols: None, found: OnceLock::new() }
    }

    pub fn found(&self, finder: &Finder) -> &Found {
        self.found.get_or_init(|| finder.find(&self.module))
    }
}

/// The result of the search for a module.
#[derive(Default)]
pub(crate) struct Found {
    /// One, or none, or each library of an archive.
    pub binaries: Vec<Binary>,
    pub log: Log,
}

/// A library that is mapped straight from an archive.
pub(crate) struct Member {
    pub name: String,
    pub offsets: Range<u64>,
}

/// An ELF file, and what has been derived from it so far.
pub(crate) struct Binary {
    pub image: Image,
    pub member: Option<Member>,
    pub unwind_tables: UnwindTables,
    go_table: OnceLock<Option<GoTable>>,
    debug_file: OnceLock<(Option<Image>, Log)>,
    /// What only naming is worth the wait for: a downloaded debug file, or else the embedded one.
    late_file: OnceLock<(Option<Image>, Log)>,
}

impl Binary {
    pub fn new(image: Image) -> Self {
        let unwind_tables = UnwindTables::default();
        Self {
            image,
            member: None,
            unwind_tables,
            go_table: OnceLock::new(),
            debug_file: OnceLock::new(),
            late_file: OnceLock::new(),
        }
    }

    pub fn in_archive(image: Image, member: Member) -> Self {
        Self { member: Some(member), ..Self::new(image) }
    }

    pub fn holds(&self, module_address: u64) -> bool {
        self.member.as_ref().is_none_or(|member| member.offsets.contains(&module_address))
    }

    /// Converts one of the module's own addresses. Those of the kernel image need its symbols, so they give `None`.
    pub fn linked_address(&self, module: &Module, address: u64) -> Option<u64> {
        let start = self.member.as_ref().map_or(0, |member| member.offsets.start);
        match module.kind {
            ModuleKind::File => self.image.layout.linked_address(address.checked_sub(start)?),
            ModuleKind::Linked => Some(address),
            ModuleKind::KernelModule => address.checked_sub(module.placement.start),
            ModuleKind::Kernel | ModuleKind::Anonymous => None,
        }
    }

    pub fn go_table(&self) -> Option<&GoTable> {
        self.go_table.get_or_init(|| GoTable::find(&self.image)).as_ref()
    }

    /// The separate debug file on this machine, and the log of the search for it.
    pub fn debug_file(&self, finder: &Finder) -> &(Option<Image>, Log) {
        self.debug_file.get_or_init(|| finder.find_debug_file(&self.image))
    }

    /// Every file that has symbols or DWARF for this binary, itself first, and the log of the search for them.
    pub fn symbol_files(&self, finder: &Finder) -> (Vec<&Image>, &Log) {
        let (debug_file, log) = self.debug_file(finder);
        let mut files: Vec<_> = [&self.image].into_iter().chain(debug_file).collect();
        let (late_file, log) = self.late_file.get_or_init(|| {
            let mut log = log.clone();
            let has = |part: fn(&Image) -> bool| files.iter().copied().any(part);
            let downloaded =
                if has(Image::has_dwarf) { None } else { finder.download_debug_file(&self.image, &mut log) };
            (downloaded.or_else(|| if has(Image::has_symbol_table) { None } else { self.image.mini_debug_info() }), log)
        });
        files.extend(late_file);
        (files, log)
    }
}
