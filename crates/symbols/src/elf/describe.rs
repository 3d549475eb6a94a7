//! An ELF file as plain data, for printing.

use std::io;

use proftrace_model::{Arch, BuildId};

use super::image::Bytes;
use super::symbols::Symbols;
use super::{ElfHeader, Image, Section, Segment};

const UNWIND_SECTIONS: [&str; 6] =
    [".eh_frame_hdr", ".eh_frame", ".debug_frame", ".ARM.exidx", ".ARM.extab", ".gopclntab"];

#[derive(Clone, Debug)]
pub struct ElfDescription {
    pub header: ElfHeader,
    /// `None` for a machine whose stacks cannot be unwound.
    pub arch: Option<Arch>,
    pub build_id: Option<BuildId>,
    pub segments: Vec<Segment>,
    pub sections: Vec<Section>,
    /// Those of `sections` that hold unwind rules.
    pub unwind_sections: Vec<Section>,
    /// Every named symbol, in the order of the file.
    pub symbols: Vec<ElfSymbol>,
}

#[derive(Clone, Debug)]
pub struct ElfSymbol {
    /// As the file spells it.
    pub name: String,
    pub address: u64,
    pub size: u64,
    /// An `STT_*` number.
    pub kind: u8,
    /// An `STB_*` number.
    pub binding: u8,
    /// The index of its section; 0 if it is undefined.
    pub section: u16,
    /// `.symtab`, `.dynsym` or `.gnu_debugdata`.
    pub table: &'static str,
}

/// Reads the headers and symbols of an ELF file.
pub fn describe_elf(file: impl AsRef<[u8]> + Send + Sync + 'static) -> io::Result<ElfDescription> {
    let image = Image::parse(Bytes::new(file), None)?;
    let embedded = image.mini_debug_info();
    let own = [".symtab", ".dynsym"].map(|name| (&image, name, name));
    let mut symbols = Vec::new();
    for (file, section, table) in own.into_iter().chain(embedded.iter().map(|file| (file, ".symtab", ".gnu_debugdata")))
    {
        let entries = file.section(section).into_iter().flat_map(|section| Symbols::new(file, section).iter());
        symbols.extend(entries.filter(|symbol| !symbol.name().is_empty()).map(|symbol| ElfSymbol {
            name: String::from_utf8_lossy(symbol.name()).into_owned(),
            address: symbol.value,
            size: symbol.size,
            kind: symbol.kind.0,
            binding: symbol.binding.0,
            section: symbol.section,
            table,
        }));
    }
    let unwind_sections = UNWIND_SECTIONS.iter().filter_map(|name| image.section(name)).cloned().collect();
    // The image has moved the sections of a kernel module, and this shows them as the file states them.
    let layout = super::layout::Layout::parse(image.bytes()).unwrap_or_default();
    let (arch, build_id) = (layout.arch(), layout.build_id);
    let (header, segments, sections) = (layout.header, layout.segments, layout.sections);
    Ok(ElfDescription { header, arch, build_id, segments, sections, unwind_sections, symbols })
}
