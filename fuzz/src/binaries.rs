//! ELF files: headers, symbols, DWARF, Go's table and unwind rules.

use std::io::sink;

use proftrace_formats::Input;
use proftrace_formats::perf::dump::{Syntax, dump_elf};
use proftrace_model::{Arch, Module, Recording};
use proftrace_symbols::{
    AddressSpace, Binaries, Image, Mapping, SearchOptions, Snapshot, SymbolTable, Unwinder, describe_elf,
};

use crate::findings::step;

const LOADED_AT: u64 = 0x1000_0000;
const STACK_AT: u64 = 0x7000_0000;
const EXECUTABLE_SECTION: u64 = 4;
/// How many addresses are tried in each section of code.
const PROBES: u64 = 24;

pub fn elf(bytes: &[u8]) {
    SymbolTable::from_kallsyms(bytes);
    let path = crate::scratch_file("program", bytes);
    let Ok(elf) = describe_elf(bytes.to_vec()) else { return };
    _ = Input::open(&path).and_then(|input| dump_elf(input, &path, Syntax::Text, &mut sink()));

    let code = elf.sections.iter().filter(|section| section.flags & EXECUTABLE_SECTION != 0).take(4);
    let probes =
        code.flat_map(|code| (0..PROBES).map(move |at| code.offset.wrapping_add(code.size / PROBES * at + at)));
    let offsets: Vec<u64> = probes.collect();

    let mut recording = Recording::default();
    let module = recording.profile.modules.intern(Module { path: "program".to_owned(), ..Module::default() });
    let mut binaries = Binaries::new(SearchOptions::default());
    binaries.track(&recording.profile.modules);
    binaries.provide_image(module, Image::from_bytes(bytes.to_vec()));

    let mut space = AddressSpace::default();
    space.map(Mapping { start: LOADED_AT, end: STACK_AT, module_address: 0, module }, 0);
    step(|| unwind(&binaries, &space, elf.arch.unwrap_or(Arch::X86_64), &offsets));
    step(|| _ = binaries.extents(module, &offsets));
    for &offset in &offsets {
        _ = binaries.code(module, offset..offset.saturating_add(16));
        recording.profile.location_at(module, offset);
    }
    binaries.name_locations(&mut recording);
}

/// Unwinds from each address, over a stack of code addresses, stack addresses and extremes.
fn unwind(binaries: &Binaries, space: &AddressSpace, arch: Arch, offsets: &[u64]) {
    let addresses = || offsets.iter().map(|offset| offset.wrapping_add(LOADED_AT));
    let word_size = if arch == arch.with_64_bits(true) { 8 } else { 4 };
    let words = addresses().zip(1..).flat_map(|(address, row)| [STACK_AT + 40 * row, address, address, u64::MAX, 0]);
    let stack: Vec<u8> = words.flat_map(|word| word.to_le_bytes().into_iter().take(word_size)).collect();
    // The numbers of the stack pointer and the instruction pointer in the kernel's `perf_regs.h`.
    let (sp, pc) = match arch {
        Arch::X86_64 | Arch::X86 => (7, 8),
        Arch::Aarch64 => (31, 32),
        Arch::Arm => (13, 15),
    };
    let (mut unwinder, mut frames) = (Unwinder::default(), Vec::new());
    for (index, address) in addresses().enumerate() {
        let register_mask = if index % 4 == 3 { 1 << sp | 1 << pc } else { Unwinder::register_mask(arch) };
        let others = [STACK_AT, address, u64::MAX][index % 3];
        let value = |number| [(sp, STACK_AT), (pc, address)].iter().find(|it| it.0 == number).map_or(others, |it| it.1);
        let numbers = (0..u64::BITS).filter(|number| register_mask >> number & 1 != 0);
        let registers: Vec<u8> = numbers.flat_map(|number| value(number).to_le_bytes()).collect();
        let snapshot =
            Snapshot { arch, kernel_arch: arch, register_mask, registers: &registers, stack: &stack, time: 1 };
        unwinder.unwind(binaries, space, &snapshot, &mut frames);
    }
}
