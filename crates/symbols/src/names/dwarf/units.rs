//! The units of one file, and references from one to another.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use gimli::{AttributeValue, DebugInfoOffset, UnitOffset};

use super::{Dwarf, Reader, Unit};

/// An entry reaches its name in two references, through its origin and its declaration. More allows for dwz.
const MOST_REFERENCES: u32 = 8;

type LazyUnit<'a> = OnceLock<Option<Box<Unit<'a>>>>;

pub struct Units<'a> {
    pub dwarf: Arc<Dwarf<'a>>,
    supplement: Option<Box<Units<'a>>>,
    /// The offset of each unit, and the unit itself once another has referred to it.
    all: OnceLock<Vec<(usize, LazyUnit<'a>)>>,
    /// Whether a reference led beyond the part of `.debug_info` that was loaded.
    pub looked_past_end: AtomicBool,
}

impl<'a> Units<'a> {
    pub fn new(dwarf: impl Into<Arc<Dwarf<'a>>>) -> Self {
        let dwarf = dwarf.into();
        let supplement = dwarf.sup.clone().map(|supplement| Box::new(Self::new(supplement)));
        Self { dwarf, supplement, all: OnceLock::new(), looked_past_end: AtomicBool::new(false) }
    }

    pub fn parse(&self, offset: usize) -> Option<Unit<'a>> {
        self.dwarf.unit(self.dwarf.unit_header(DebugInfoOffset(offset)).ok()?).ok()
    }

    pub fn offsets(&self) -> impl Iterator<Item = usize> {
        self.dwarf.units().map_while(Result::ok).map(|header| header.offset().0)
    }

    fn entry_at(&self, offset: DebugInfoOffset) -> Option<(UnitIn<'_, 'a>, UnitOffset)> {
        let all = self.all.get_or_init(|| self.offsets().map(|start| (start, OnceLock::new())).collect());
        let (start, unit) = &all[all.partition_point(|(start, _)| *start <= offset.0).checked_sub(1)?];
        let unit = unit.get_or_init(|| self.parse(*start).map(Box::new)).as_deref()?;
        let entry = offset.to_unit_offset(&unit.header);
        self.looked_past_end.fetch_or(entry.is_none(), Ordering::Relaxed);
        Some((UnitIn { units: self, unit }, entry?))
    }
}

pub struct Name<'a> {
    pub text: &'a [u8],
    /// For a plain name, the entry that states it, if that is in the unit that was asked.
    pub declaration: Option<UnitOffset>,
}

/// A unit with the file that it is in.
#[derive(Clone, Copy)]
pub struct UnitIn<'u, 'a> {
    pub units: &'u Units<'a>,
    pub unit: &'u Unit<'a>,
}

impl<'u, 'a> UnitIn<'u, 'a> {
    pub fn string(self, value: AttributeValue<Reader<'a>>) -> Option<&'a [u8]> {
        Some(self.units.dwarf.attr_string(self.unit, value).ok()?.slice())
    }

    /// The linker's name for what an entry describes, or else its plain name.
    pub fn name(self, entry: UnitOffset) -> Option<Name<'a>> {
        let (mut next, mut plain) = (Some((self, entry)), None);
        for _ in 0..MOST_REFERENCES {
            let Some((unit, offset)) = next.take() else { break };
            let Ok(entry) = unit.unit.entry(offset) else { break };
            for attribute in entry.attrs() {
                match attribute.name() {
                    gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name => {
                        let Some(text) = unit.string(attribute.value()) else { continue };
                        let name = Some(Name { text, declaration: None });
                        // In C this is an assembler alias, such as glibc's `__GI_` names, and only a last resort.
                        if text.starts_with(b"_Z") || text.starts_with(b"_R") {
                            return name;
                        }
                        plain = plain.or(name);
                    }
                    gimli::DW_AT_name => {
                        let declaration = std::ptr::eq(unit.unit, self.unit).then_some(offset);
                        plain = unit.string(attribute.value()).map(|text| Name { text, declaration }).or(plain);
                    }
                    gimli::DW_AT_abstract_origin | gimli::DW_AT_specification => next = unit.follow(attribute.value()),
                    _ => {}
                }
            }
        }
        plain
    }

    fn follow(self, reference: AttributeValue<Reader<'a>>) -> Option<(Self, UnitOffset)> {
        match reference {
            AttributeValue::UnitRef(entry) => Some((self, entry)),
            AttributeValue::DebugInfoRef(offset) => self.units.entry_at(offset),
            AttributeValue::DebugInfoRefSup(offset) => self.units.supplement.as_ref()?.entry_at(offset),
            _ => None,
        }
    }
}
