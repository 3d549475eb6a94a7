//! The entries of `.symtab` and `.dynsym`.

use object::Endianness;
use object::elf::{self, Sym32, Sym64};
use object::read::elf::Sym;
use proftrace_model::Arch;

use super::{Image, Section, string_at};

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    /// The string table from the name on. Most names are never looked at.
    strings: &'a [u8],
    pub value: u64,
    pub size: u64,
    pub kind: elf::SymbolType,
    pub binding: elf::SymbolBind,
    pub section: u16,
}

impl<'a> Symbol<'a> {
    pub fn name(&self) -> &'a [u8] {
        string_at(self.strings, 0)
    }
}

/// One symbol table of a file.
#[derive(Clone, Copy)]
pub struct Symbols<'a> {
    image: &'a Image,
    entries: &'a [u8],
    strings: &'a [u8],
}

impl<'a> Symbols<'a> {
    pub fn new(image: &'a Image, table: &Section) -> Self {
        let strings = image.layout.sections.get(table.link as usize).map_or(&[][..], |strings| image.stored(strings));
        Self { image, entries: image.stored(table), strings }
    }

    /// Every table of a file.
    pub fn of(image: &'a Image) -> impl Iterator<Item = Self> {
        [".symtab", ".dynsym"].into_iter().filter_map(|name| Some(Self::new(image, image.layout.section(name)?)))
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<Symbol<'a>> {
        match self.image.layout.header.is_64_bit {
            true => self.get_as::<Sym64<Endianness>>(index),
            false => self.get_as::<Sym32<Endianness>>(index),
        }
    }

    #[inline]
    fn get_as<Raw: Sym<Endian = Endianness>>(&self, index: usize) -> Option<Symbol<'a>> {
        let (raw, _) =
            object::pod::from_bytes::<Raw>(self.entries.get(index.checked_mul(size_of::<Raw>())?..)?).ok()?;
        let endian = self.image.layout.endian();
        Some(Symbol {
            strings: self.strings.get(raw.st_name(endian) as usize..).unwrap_or_default(),
            value: raw.st_value(endian).into(),
            size: raw.st_size(endian).into(),
            kind: raw.st_type(),
            binding: raw.st_bind(),
            section: raw.st_shndx(endian).0,
        })
    }

    pub fn iter(self) -> impl Iterator<Item = Symbol<'a>> {
        (0..).map_while(move |index| self.get(index))
    }

    /// The functions and code labels with their sections. Each one's value is its linked address.
    pub fn code(self) -> impl Iterator<Item = (Symbol<'a>, &'a Section)> {
        let layout = &self.image.layout;
        let thumb_bit = u64::from(layout.arch() == Some(Arch::Arm));
        self.iter().filter_map(move |mut symbol| {
            let section = layout.sections.get(usize::from(symbol.section)).filter(|section| section.is_code())?;
            let names_code = match symbol.kind {
                elf::STT_FUNC | elf::STT_GNU_IFUNC => !matches!(symbol.strings, [] | [0, ..]),
                // ARM marks stretches of code and data with `$x`, `$t` and the like.
                elf::STT_NOTYPE => !matches!(symbol.strings, [] | [0 | b'$' | b'.', ..]),
                _ => false,
            };
            let base = if layout.is_relocatable() { section.address } else { 0 };
            symbol.value = (symbol.value & !thumb_bit).wrapping_add(base);
            names_code.then_some((symbol, section))
        })
    }
}
