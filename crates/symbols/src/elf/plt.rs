//! The stubs through which a file calls functions of other files.
//!
//! Linkers lay stubs out differently, so each is decoded to find the slot it jumps through. The slot's relocation
//! names the function.

use object::elf::{SHF_ALLOC, SHT_REL, SHT_RELA, STT_GNU_IFUNC};
use proftrace_model::Arch;
use rustc_hash::FxHashMap;

use super::symbols::Symbols;
use super::{Image, Section, u32_at, word_at};

/// The section of stubs that holds a linked address.
pub fn section_at(image: &Image, address: u64) -> Option<&Section> {
    sections(image).find(|section| section.contains(address))
}

pub fn sections(image: &Image) -> impl Iterator<Item = &Section> {
    let holds_stubs = |name: &str| matches!(name, ".plt" | ".plt.got" | ".plt.sec" | ".iplt");
    image.layout.sections.iter().filter(move |section| section.is_code() && holds_stubs(&section.name))
}

/// What the loader puts in a slot.
#[derive(Clone, Copy)]
enum Target<'a> {
    Symbol(Symbols<'a>, usize),
    /// The result of the function at this address, which picks an implementation for the processor.
    Resolver(u64),
}

pub struct Stubs<'a> {
    image: &'a Image,
    slots: FxHashMap<u64, Target<'a>>,
}

impl<'a> Stubs<'a> {
    pub fn new(image: &'a Image) -> Self {
        let (layout, mut slots) = (&image.layout, FxHashMap::default());
        let word = layout.word_size();
        let tables: Vec<_> = layout.sections.iter().filter(|section| section.name.starts_with(".got")).collect();
        for section in layout.sections.iter().filter(|section| section.flags & SHF_ALLOC.0 != 0) {
            let Some(words) = [(SHT_REL.0, 2), (SHT_RELA.0, 3)].iter().find(|it| it.0 == section.kind) else {
                continue;
            };
            let symbols = layout.sections.get(section.link as usize).map(|table| Symbols::new(image, table));
            let relocations = image.stored(section).chunks_exact(words.1 * word);
            slots.extend(relocations.filter_map(|relocation| {
                let field = |index| word_at(relocation, index * word, word);
                let slot = field(0).filter(|&slot| tables.iter().any(|table| table.contains(slot)))?;
                let target = match field(1)? >> if word == 8 { 32 } else { 8 } {
                    0 => Target::Resolver(field(2).or_else(|| word_at(image.bytes_from(slot)?, 0, word))?),
                    index => Target::Symbol(symbols?, index as usize),
                };
                Some((slot, target))
            }));
        }
        Self { image, slots }
    }

    /// The name of the function that the stub at a linked address leads to.
    pub fn target_name(&self, address: u64) -> Option<&'a [u8]> {
        let section = section_at(self.image, address)?;
        let (code, at) = (self.image.stored(section), address.wrapping_sub(section.address) as usize);
        let slot = match self.image.layout.arch()? {
            arch @ (Arch::X86_64 | Arch::X86) => self.x86_slot(arch, code, section.address, at),
            Arch::Aarch64 => aarch64_slot(code, section.address, at),
            Arch::Arm => arm_slot(code, section.address, at),
        };
        match *self.slots.get(&slot?)? {
            Target::Symbol(symbols, index) => Some(symbols.get(index)?.name()),
            Target::Resolver(resolver) => {
                let symbols = Symbols::of(self.image).flat_map(Symbols::iter);
                let aliases = symbols.filter(|symbol| symbol.kind == STT_GNU_IFUNC && symbol.value == resolver);
                aliases.min_by_key(crate::names::symbol_rank).map(|symbol| symbol.name())
            }
        }
    }

    /// A stub is 8 bytes that start with an indirect jump, or 16 bytes that contain one.
    fn x86_slot(&self, arch: Arch, code: &[u8], base: u64, at: usize) -> Option<u64> {
        const JUMP_SIZE: usize = 6;
        let jump = |at: usize| {
            let operand = u32_at(code, at.checked_add(2)?)?;
            let origin = match (arch, code.get(at..at + 2)?) {
                (Arch::X86_64, [0xff, 0x25]) => base.wrapping_add((at + JUMP_SIZE) as u64),
                (_, [0xff, 0x25]) => 0,
                // Relative to ebx, which points at the table of slots.
                (_, [0xff, 0xa3]) => self.image.section(".got.plt").or(self.image.section(".got"))?.address,
                _ => return None,
            };
            Some(origin.wrapping_add_signed(i64::from(operand as i32))).filter(|slot| self.slots.contains_key(slot))
        };
        jump(at & !7).or_else(|| (0..=16 - JUMP_SIZE).find_map(|inside| jump((at & !15) + inside)))
    }
}

/// A stub is `[bti c;] adrp x16, page; ldr x17, [x16, offset]; ...`.
fn aarch64_slot(code: &[u8], base: u64, at: usize) -> Option<u64> {
    const BTI_C: u32 = 0xd503_245f;
    let at = (at & !3) + if u32_at(code, at & !3)? == BTI_C { 4 } else { 0 };
    (0..6).find_map(|back| {
        let start = at.checked_sub(4 * back)?;
        let adrp = u32_at(code, start).filter(|word| word & 0x9f00_001f == 0x9000_0010)?;
        let load = u32_at(code, start + 4).filter(|word| word & 0xffc0_03ff == 0xf940_0211)?;
        let pages = (((adrp << 8) as i32 >> 13) << 2) | (adrp >> 29 & 3) as i32;
        let page = (base.wrapping_add(start as u64) & !0xfff).wrapping_add_signed(i64::from(pages) << 12);
        Some(page.wrapping_add(u64::from(load >> 10 & 0xfff) * 8))
    })
}

/// A stub is `add ip, pc, #a; add ip, ip, #b; ...; ldr pc, [ip, #c]!`.
fn arm_slot(code: &[u8], base: u64, at: usize) -> Option<u64> {
    const ADD_TO_PC: u32 = 0xe28f_c000;
    const ADD_TO_IP: u32 = 0xe28c_c000;
    const LOAD_PC: u32 = 0xe5bc_f000;
    let mut starts = (0..4).filter_map(|back| (at & !3).checked_sub(4 * back));
    let start = starts.find(|&start| u32_at(code, start).is_some_and(|word| word & !0xfff == ADD_TO_PC))?;
    let mut slot = (base as u32).wrapping_add(start as u32).wrapping_add(8);
    for word in (0..4).map_while(|index| u32_at(code, start + 4 * index)) {
        match word & !0xfff {
            ADD_TO_PC | ADD_TO_IP => slot = slot.wrapping_add((word & 0xff).rotate_right(2 * (word >> 8 & 0xf))),
            LOAD_PC => return Some(slot.wrapping_add(word & 0xfff).into()),
            _ => break,
        }
    }
    None
}
