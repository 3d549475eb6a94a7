//! The DWARF sections that naming needs, unpacked.

use std::borrow::Cow;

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

/// The index of a package gives each unit's share of these, so they must be there though nothing reads them.
const ALSO_IN_PACKAGES: [SectionId; 4] =
    [SectionId::DebugLoc, SectionId::DebugLocLists, SectionId::DebugMacro, SectionId::DebugMacinfo];

pub struct Sections<'a>(Vec<(SectionId, Cow<'a, [u8]>)>);

impl<'a> Sections<'a> {
    /// A compressed `.debug_info` is unpacked only as far as `info_limit`.
    pub fn load(image: &'a Image, info_limit: u64) -> Self {
        let limit = |id| if id == SectionId::DebugInfo { info_limit } else { u64::MAX };
        Self(NEEDED.par_iter().with_max_len(1).map(|&id| (id, image.contents_up_to(id.name(), limit(id)))).collect())
    }

    /// Loads a `.dwo` or `.dwp` file.
    pub fn load_split(image: &'a Image) -> Self {
        let ids = NEEDED.into_iter().chain(ALSO_IN_PACKAGES);
        Self(ids.filter_map(|id| Some((id, image.contents(id.dwo_name()?)))).collect())
    }

    pub fn get(&self, id: SectionId) -> Reader<'_> {
        let section = self.0.iter().find(|(loaded, _)| *loaded == id);
        Reader::new(section.map_or(&[], |(_, bytes)| bytes), LittleEndian)
    }

    pub fn dwarf<'s>(&'s self, supplement: Option<&'s Sections<'_>>) -> Dwarf<'s> {
        let Ok(mut dwarf) = Dwarf::load(|id| Ok::<_, !>(self.get(id)));
        supplement.into_iter().for_each(|supplement| dwarf.set_sup(supplement.dwarf(None)));
        dwarf
    }
}
