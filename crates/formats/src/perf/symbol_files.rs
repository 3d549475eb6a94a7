//! The symbol tables that simpleperf and hiperf store for the files that were hit.

use proftrace_model::{BuildId, Module, ModuleKind, Modules};
use proftrace_symbols::{Binaries, SymbolTable};
use rustc_hash::FxHashMap;

use super::file::PerfFile;
use super::machine::KERNEL_PATH;
use super::{hiperf, simpleperf};

#[derive(Clone, Debug, Default)]
pub struct SymbolFile {
    pub path: String,
    /// The tool's own number for the type of file.
    pub kind: u32,
    pub build_id: Option<BuildId>,
    /// The link-time address of the first executable segment.
    pub text_address: u64,
    /// That segment's offset in the file, which early versions do not store.
    pub text_offset: Option<u64>,
    /// Whether symbols have the addresses that they had at run time.
    pub run_time_addresses: bool,
    /// Address, size and name.
    pub symbols: Vec<(u64, u64, String)>,
}

impl SymbolFile {
    /// What to add to a module's address to get a symbol's.
    fn bias(&self, module: &Module) -> u64 {
        let placement = module.placement;
        match (module.kind, self.text_offset) {
            (ModuleKind::File, _) if self.run_time_addresses => placement.start.wrapping_sub(placement.file_offset),
            (ModuleKind::File, offset) => self.text_address.wrapping_sub(offset.unwrap_or(placement.file_offset)),
            (ModuleKind::KernelModule, Some(offset))
                if self.symbols.iter().all(|symbol| symbol.0 < placement.start) =>
            {
                self.text_address.wrapping_sub(placement.start.wrapping_add(offset))
            }
            _ => 0,
        }
    }
}

pub fn of(file: &PerfFile<'_>) -> Vec<SymbolFile> {
    simpleperf::symbol_files(file).into_iter().chain(hiperf::symbol_files(file)).collect()
}

pub fn provide(files: &[SymbolFile], modules: &Modules, binaries: &mut Binaries) {
    let by_path: FxHashMap<&str, &SymbolFile> = files.iter().map(|file| (file.path.as_str(), file)).collect();
    for (id, module) in modules.entries() {
        let path = if module.kind == ModuleKind::Kernel { KERNEL_PATH } else { &module.path };
        if let Some(file) = by_path.get(path).filter(|file| !file.symbols.is_empty()) {
            let symbols = file.symbols.iter().map(|(address, size, name)| (*address, *size, name.as_str()));
            binaries.provide_symbols(id, SymbolTable::new(symbols, file.bias(module)));
        }
    }
}
