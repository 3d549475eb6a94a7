//! Split DWARF, in which the binary keeps only a skeleton of each unit, and the rest is in a `.dwo` or `.dwp` file.

use std::path::PathBuf;

use gimli::{DwarfPackage, DwoId, LittleEndian};

use super::sections::Sections;
use super::units::{UnitIn, Units};
use super::{Dwarf, Reader};
use crate::elf::Image;
use crate::names::batch::Names;
use crate::search::Finder;

pub struct SplitFiles<'a> {
    finder: &'a Finder,
    binary: &'a Image,
    packages: Vec<Sections<'a>>,
}

impl<'a> SplitFiles<'a> {
    pub fn new(finder: &'a Finder, binary: &'a Image, packages: &'a [Image]) -> Self {
        Self { finder, binary, packages: packages.iter().map(Sections::load_split).collect() }
    }

    /// Calls `name` with the full unit for a skeleton. The error is the path of the file that should hold it.
    pub fn with_unit(
        &self,
        skeleton: UnitIn<'_, '_>,
        id: DwoId,
        name: &dyn Fn(UnitIn<'_, '_>) -> Names,
    ) -> Result<Names, String> {
        let parent = &skeleton.units.dwarf;
        let name_from = |dwarf: Dwarf<'_>| {
            let units = Units::new(dwarf);
            let mut unit =
                units.offsets().filter_map(|offset| units.parse(offset)).find(|unit| unit.dwo_id == Some(id))?;
            (unit.low_pc, unit.addr_base) = (skeleton.unit.low_pc, skeleton.unit.addr_base);
            if unit.header.version() < 5 {
                unit.rnglists_base = skeleton.unit.rnglists_base;
            }
            Some(name(UnitIn { units: &units, unit: &unit }))
        };
        let from_package = |sections: &Sections<'_>| {
            let package = DwarfPackage::load(|id| gimli::Result::Ok(sections.get(id)), Reader::new(&[], LittleEndian));
            name_from(package.ok()?.find_cu(id, parent).ok()??)
        };
        let from_file = |path: &PathBuf| {
            let image = Image::open(path).ok()?;
            let sections = Sections::load_split(&image);
            let mut dwarf = sections.dwarf(None);
            dwarf.make_dwo(parent);
            name_from(dwarf)
        };
        let to_path = |bytes: Option<&[u8]>| PathBuf::from(&*String::from_utf8_lossy(bytes.unwrap_or_default()));
        let file = to_path(skeleton.unit.dwo_name().ok().flatten().and_then(|name| skeleton.string(name)));
        let folder = to_path(skeleton.unit.comp_dir.map(|folder| folder.slice()));
        let packed = self.packages.iter().find_map(from_package);
        let names =
            packed.or_else(|| self.finder.split_unit_paths(self.binary, &folder, &file).iter().find_map(from_file));
        names.ok_or_else(|| folder.join(file).display().to_string())
    }
}
