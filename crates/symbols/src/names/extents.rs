//! Where functions start and end, and their machine code.

use std::ops::Range;

use proftrace_model::{Arch, LocationId, ModuleId, ModuleKind};

use super::batch::Query;
use super::{elf_symbols, kernel};
use crate::binaries::{Binaries, Binary, Slot};
use crate::search::Log;

/// An address and the function that holds it, both as the symbol table counts them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Extent {
    pub address: u64,
    pub function: Range<u64>,
}

impl Binaries {
    /// The function around each of a tracked module's own addresses. Without a symbol, the unwind table may tell it.
    pub fn extents(&self, module: ModuleId, addresses: &[u64]) -> Vec<Option<Extent>> {
        let mut extents = vec![None; addresses.len()];
        let Some(slot) = self.slot(module) else { return extents };
        let mut by_unwind_table = Vec::new();
        for binary in &slot.found(&self.finder).binaries {
            let linked = linker(slot, binary, &mut Log::default());
            let query = |(index, &address)| {
                Some(Query { location: LocationId(index), address: linked(address)?, symbol: None })
            };
            let mut queries: Vec<_> = (0..).zip(addresses).filter(|it| binary.holds(*it.1)).filter_map(query).collect();
            queries.sort_by_key(|query| query.address);
            let go_functions = binary.go_table().and_then(|table| table.functions(&binary.image));
            let symbols = elf_symbols::find(binary, &binary.symbol_files(&self.finder).0, &queries);
            for (&Query { location, address, .. }, symbol) in queries.iter().zip(symbols) {
                let extent = |function| Extent { address, function };
                let in_go = || Some(go_functions?.at(address)?.addresses);
                extents[location.0 as usize] = symbol.map(|(_, function)| function).or_else(in_go).map(extent);
                let function = binary.function_before(address).filter(|function| function.contains(&address));
                by_unwind_table.extend(function.map(|function| (location.0 as usize, extent(function))));
            }
        }
        let last = addresses.iter().zip(&extents).filter(|(_, extent)| extent.is_none()).map(|(&it, _)| it).max();
        let table = slot.symbols.clone().or_else(|| match slot.module.kind {
            ModuleKind::Kernel => kernel::kernel_symbols(&self.finder, &slot.module, last?, &mut Log::default()),
            _ => None,
        });
        for (extent, &address) in extents.iter_mut().zip(addresses).filter(|(extent, _)| extent.is_none()) {
            *extent = table.as_ref().and_then(|table| table.extent(address));
        }
        for (index, extent) in by_unwind_table {
            extents[index].get_or_insert(extent);
        }
        extents
    }

    /// The machine code at a range of a tracked module's own addresses, or else the reasons why it is not at hand.
    pub fn code(&self, module: ModuleId, addresses: Range<u64>) -> Result<(Arch, &[u8]), Vec<String>> {
        let slot = self.slot(module).ok_or_else(Vec::new)?;
        let found = slot.found(&self.finder);
        let mut log = found.log.clone();
        let Some(binary) = found.binaries.iter().find(|binary| binary.holds(addresses.start)) else {
            return Err(log.lines);
        };
        let size = usize::try_from(addresses.end.saturating_sub(addresses.start)).ok();
        let bytes = linker(slot, binary, &mut log)(addresses.start).and_then(|start| binary.image.code_from(start));
        let code = binary.image.layout.arch().zip(bytes.and_then(|bytes| bytes.get(..size?)));
        code.ok_or_else(|| [log.lines, vec!["that file has no x86 or ARM code at the address".to_owned()]].concat())
    }
}

/// A function from a module's own addresses to the linked ones of its binary.
pub(super) fn linker<'a>(slot: &'a Slot, binary: &'a Binary, log: &mut Log) -> impl Fn(u64) -> Option<u64> + use<'a> {
    let is_kernel = slot.module.kind == ModuleKind::Kernel;
    let bias = is_kernel.then(|| kernel::bias_of_image(&slot.module, &binary.image, log)).flatten();
    move |address| bias.map(|bias| address.wrapping_add(bias)).or_else(|| binary.linked_address(&slot.module, address))
}
