//! What a binary offers for naming and unwinding.

use std::io::Write;
use std::path::Path;

use proftrace_symbols::{ElfDescription, Section, demangle, describe_elf};

use super::Syntax;
use super::printer::{Printer, put};
use crate::{Input, Result};

const FILE_TYPES: [(u32, &str); 4] = [(1, "REL"), (2, "EXEC"), (3, "DYN"), (4, "CORE")];
const MACHINES: [(u32, &str); 5] = [(3, "i386"), (40, "arm"), (62, "x86_64"), (183, "aarch64"), (243, "riscv")];
#[rustfmt::skip]
const SEGMENT_TYPES: [(u32, &str); 11] = [
    (1, "LOAD"), (2, "DYNAMIC"), (3, "INTERP"), (4, "NOTE"), (6, "PHDR"), (7, "TLS"), (0x6474_e550, "GNU_EH_FRAME"),
    (0x6474_e551, "GNU_STACK"), (0x6474_e552, "GNU_RELRO"), (0x6474_e553, "GNU_PROPERTY"), (0x7000_0001, "ARM_EXIDX"),
];
const SYMBOL_TYPES: [(u32, &str); 7] =
    [(0, "NOTYPE"), (1, "OBJECT"), (2, "FUNC"), (3, "SECTION"), (4, "FILE"), (6, "TLS"), (10, "IFUNC")];
const BINDINGS: [(u32, &str); 4] = [(0, "LOCAL"), (1, "GLOBAL"), (2, "WEAK"), (10, "UNIQUE")];
const UNDEFINED_SECTION: u16 = 0;

fn named(number: impl Into<u32>, names: &[(u32, &str)]) -> String {
    let number = number.into();
    names.iter().find(|known| known.0 == number).map_or_else(|| format!("{number:#x}"), |known| known.1.to_owned())
}

pub fn dump_elf(input: Input, path: &Path, syntax: Syntax, sink: &mut dyn Write) -> Result<()> {
    let elf = describe_elf(input)?;
    let mut out = Printer::new(syntax);
    out.entry("elf", |out| {
        put!(out, "dump elf: '{path}'\n", &path.to_string_lossy());
        print_headers(out, &elf);
        out.only_text(|out| put!(out, "symbol number: {}\n", elf.symbols.len()));
    });
    for (index, symbol) in elf.symbols.iter().enumerate() {
        out.entry("symbol", |out| {
            put!(
                out,
                "  {index:5} [0x{vaddr:16x}@0x{len:8x}]  {name}",
                index,
                symbol.address,
                symbol.size,
                &demangle(&symbol.name)
            );
            put!(
                out,
                "  ({type} {binding} {table}",
                &named(symbol.kind, &SYMBOL_TYPES),
                &named(symbol.binding, &BINDINGS),
                symbol.table
            );
            put!(out, if symbol.section == UNDEFINED_SECTION { ", undefined)\n" } else { ")\n" });
            out.only_json(|out| put!(out, "{section}{system_name}", symbol.section, &symbol.name));
        });
        out.flush_if_full(sink)?;
    }
    put!(out, "load elf succeed.\n");
    Ok(out.flush(sink)?)
}

fn print_headers(out: &mut Printer, elf: &ElfDescription) {
    let header = &elf.header;
    let (bits, endian) = (if header.is_64_bit { 64 } else { 32 }, if header.is_big_endian { "big" } else { "little" });
    put!(out, "class: {class}-bit, {endian}-endian\n", bits, endian);
    put!(
        out,
        "type: {type}\nmachine: {machine}\n",
        &named(header.kind, &FILE_TYPES),
        &named(header.machine, &MACHINES)
    );
    put!(out, "flags: 0x{flags:x}\nentry: 0x{entry_point:x}\n", header.flags, header.entry);
    put!(out, "phoff: {phoff}\nshoff: {shoff}\n", header.program_headers_offset, header.section_headers_offset);
    put!(out, "buildId:'{buildId}'\n", &elf.build_id.as_ref().map(ToString::to_string).unwrap_or_default());
    put!(out, "program headers:\n");
    out.rows("segments", &elf.segments, |out, segment| {
        let flags =
            [(4, 'r'), (2, 'w'), (1, 'x')].map(|(bit, letter)| if segment.flags & bit == 0 { '-' } else { letter });
        put!(out, "  {type} {flags}: ", &named(segment.kind, &SEGMENT_TYPES), &String::from_iter(flags));
        put!(out, "offset 0x{offset:x}, vaddr 0x{vaddr:x}, ", segment.offset, segment.address);
        put!(
            out,
            "filesz 0x{filesz:x}, memsz 0x{memsz:x}, align 0x{align:x}\n",
            segment.file_size,
            segment.memory_size,
            segment.alignment
        );
    });
    let print_section = |out: &mut Printer, section: &Section| {
        put!(out, "  {name}: type {type}, flags 0x{flags:x}, ", &section.name, section.kind, section.flags);
        put!(
            out,
            "addr 0x{addr:x}, offset 0x{offset:x}, size 0x{size:x}\n",
            section.address,
            section.offset,
            section.size
        );
    };
    put!(out, "section headers:\n");
    out.rows("sections", &elf.sections, print_section);
    put!(out, if elf.unwind_sections.is_empty() { "unwind sections: none\n" } else { "unwind sections:\n" });
    out.rows("unwind_sections", &elf.unwind_sections, print_section);
}
