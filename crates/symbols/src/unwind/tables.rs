//! Which of a binary's tables gives the row for an address.

use std::ops::Range;
use std::sync::{Mutex, OnceLock};

use object::elf::{ET_EXEC, PT_INTERP};
use proftrace_model::Arch;
use rustc_hash::FxHashMap;

use super::cfi::{Context, DebugFrameTable, EhFrameTable};
use super::registers::Abi;
use super::rule::{Offsets, Row};
use super::{code, exidx};
use crate::binaries::Binary;
use crate::elf::symbols::Symbols;
use crate::elf::{Image, plt};
use crate::go;
use crate::search::Finder;

/// The code at a program's entry point is shorter than this.
const LONGEST_ENTRY_CODE: u64 = 0x80;
/// Functions of C libraries that call a new thread's function, and in some builds have no table to say so.
const THREAD_STARTS: [&[u8]; 6] = [b"clone", b"__clone", b"clone3", b"__clone3", b"__bionic_clone", b"thread_start"];

/// What unwinding has derived from one binary. Each part is made when first needed.
#[derive(Default)]
pub(crate) struct UnwindTables {
    /// The rules that any thread has worked out, by linked address.
    pub(super) offsets: Mutex<FxHashMap<u64, Offsets>>,
    eh_frame: EhFrameTable,
    debug_frame: DebugFrameTable,
    separate_debug_frame: DebugFrameTable,
    thread_starts: OnceLock<Vec<Range<u64>>>,
    function_starts: OnceLock<Vec<u64>>,
}

impl Binary {
    /// The row for a linked address. Tables that cost nothing to open come first.
    pub(super) fn row(&self, finder: &Finder, abi: &Abi, address: u64, context: &mut Context) -> Option<Row> {
        let (image, tables) = (&self.image, &self.unwind_tables);
        if let Some(function) = self.go_table().and_then(|table| table.functions(image)?.at(address)) {
            return go_row(&function, abi, address);
        }
        // Some aarch64 kernels describe the signal frame as a plain frame record, which skips the interrupted function.
        let signal_return = || code::signal_return_row(image, abi, address);
        (abi.arch == Arch::Aarch64)
            .then(signal_return)
            .flatten()
            .or_else(|| tables.eh_frame.row(image, address, context))
            .or_else(|| tables.debug_frame.row(image, address, context))
            .or_else(signal_return)
            // The 32-bit vDSO's entry for the return from a handler does not cover the byte before that code.
            .or_else(|| tables.eh_frame.row(image, address.wrapping_add(1), context).filter(|row| row.is_signal))
            .or_else(|| plt::section_at(image, address).map(|_| Row::on_entry(abi)))
            .or_else(|| self.is_entry_code(address).then(|| Row::outermost(abi)))
            .or_else(|| tables.separate_debug_frame.row(self.debug_file(finder).0.as_ref()?, address, context))
            .or_else(|| {
                let (row, start) = exidx::row(image, address).filter(|_| abi.arch == Arch::Arm)?;
                Some(if address == start && !row.is_signal { Row::on_entry(abi) } else { row })
            })
    }

    /// The linked addresses of the last function in `.eh_frame` that starts at or before `address`.
    pub(crate) fn function_before(&self, address: u64) -> Option<Range<u64>> {
        self.unwind_tables.eh_frame.function_before(&self.image, address)
    }

    /// Whether a caller at this linked address is the first frame of a thread.
    pub(super) fn starts_threads(&self, address: u64) -> bool {
        let functions = self.unwind_tables.thread_starts.get_or_init(|| {
            let symbols = Symbols::of(&self.image).flat_map(Symbols::code).map(|(symbol, _)| symbol);
            let starts = symbols.filter(|symbol| THREAD_STARTS.contains(&symbol.name()));
            starts.map(|symbol| symbol.value..symbol.value.saturating_add(symbol.size)).collect()
        });
        functions.iter().any(|function| function.contains(&address))
    }

    /// The start of the function that holds a linked address, unless the binary is stripped.
    pub(super) fn function_start(&self, address: u64) -> Option<u64> {
        let starts = self.unwind_tables.function_starts.get_or_init(|| {
            let table = self.image.section(".symtab").map(|table| Symbols::new(&self.image, table));
            let mut starts: Vec<_> =
                table.into_iter().flat_map(Symbols::code).map(|(symbol, _)| symbol.value).collect();
            starts.sort_unstable();
            starts
        });
        Some(starts[starts.partition_point(|&start| start <= address).checked_sub(1)?])
    }

    /// Whether the address is in the code with which a process starts. That of glibc's loader has no table.
    fn is_entry_code(&self, address: u64) -> bool {
        let entry = self.image.layout.header.entry & !u64::from(self.image.layout.arch() == Some(Arch::Arm));
        address.wrapping_sub(entry) < LONGEST_ENTRY_CODE
            && is_program(&self.image)
            && self.function_before(address).is_none_or(|function| function.end <= entry)
            && exidx::row(&self.image, address).is_none()
    }
}

/// Libraries may state an entry point too, though no process starts there.
fn is_program(image: &Image) -> bool {
    let is_loader = || {
        let mut exports = Symbols::of(image).flat_map(Symbols::iter).filter(|symbol| symbol.section != 0);
        exports.any(|symbol| matches!(symbol.name(), b"_dl_debug_state" | b"_r_debug" | b"rtld_db_dlactivity"))
    };
    image.layout.header.kind == ET_EXEC.0 || image.layout.segment(PT_INTERP).is_some() || is_loader()
}

fn go_row(function: &go::Function<'_>, abi: &Abi, address: u64) -> Option<Row> {
    if function.is_outermost() {
        return Some(Row::outermost(abi));
    }
    let size = i64::from(function.frame_sizes().at(address).filter(|_| !function.switches_stack())?);
    let word = abi.word_size as i64;
    Some(match abi.link {
        _ if size == 0 => Row::on_entry(abi),
        Some(link) => Row::sized(abi, size, [(link, -size)]),
        None => Row::sized(abi, size + word, [(abi.program_counter, -word), (abi.frame_pointer(), -2 * word)]),
    })
}
