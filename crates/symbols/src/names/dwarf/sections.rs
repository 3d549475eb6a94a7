//! The DWARF sections that naming needs, unpacked.

use std::borrow::Cow;
use std::convert::Infallible;

use gimli::{LittleEndian, SectionId};
use rayon::prelude::*;

use super::{Dwarf, Reader};
use crate::elf::Image;

const NEEDED: [SectionId; 10] = [
    SectionId::DebugInfo,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
    SectionId::DebugAddr,
    SectionId::DebugCuIndex,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugAbbrev,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
];

/// The contents of each of [`NEEDED`].
pub struct Sections<'a>(Vec<Cow<'a, [u8]>>);

impl<'a> Sections<'a> {
    /// A compressed `.debug_info` is unpacked only as far as `info_limit`.
    pub fn load(image: &'a Image, info_limit: u64) -> Self {
        let limit = |id| if id == SectionId::DebugInfo { info_limit } else { u64::MAX };
        Self(NEEDED.par_iter().with_max_len(1).map(|&id| image.contents_up_to(id.name(), limit(id))).collect())
    }

    /// Loads a `.dwo` or `.dwp` file.
    pub fn load_split(image: &'a Image) -> Self {
        Self(NEEDED.iter().map(|id| id.dwo_name().map(|name| image.contents(name)).unwrap_or_default()).collect())
    }

    pub fn into_owned(self) -> Sections<'static> {
        Sections(self.0.into_iter().map(|section| section.into_owned().into()).collect())
    }

    pub fn get(&self, id: SectionId) -> Reader<'_> {
        let index = NEEDED.iter().position(|&needed| needed == id);
        Reader::new(index.map_or(&[], |index| &self.0[index]), LittleEndian)
    }

    pub fn dwarf<'s>(&'s self, supplement: Option<&'s Sections<'_>>) -> Dwarf<'s> {
        let Ok(mut dwarf) = Dwarf::load(|id| Ok::<_, Infallible>(self.get(id)));
        supplement.into_iter().for_each(|supplement| dwarf.set_sup(supplement.dwarf(None)));
        dwarf
    }
}
