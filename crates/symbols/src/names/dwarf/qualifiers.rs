//! The namespaces and classes around C++ functions that have no linker's name.
//!
//! GCC gives none to lambdas or to what is local to a file. By its plain name, every lambda would be `operator()`.

use gimli::{AttributeValue, DebuggingInformationEntry, UnitOffset};
use rustc_hash::FxHashMap;

use super::units::UnitIn;
use crate::names::demangle;

/// For each declaration, the text to put before its name, such as `ns::Type::`. Empty unless the unit is C++.
pub fn of(unit: UnitIn<'_, '_>, mut declarations: Vec<UnitOffset>) -> FxHashMap<UnitOffset, String> {
    declarations.sort_unstable_by(|a, b| b.cmp(a));
    declarations.dedup();
    let mut found = FxHashMap::default();
    walk(unit, declarations, &mut found);
    found
}

/// `wanted` is sorted with the first one last.
fn walk(unit: UnitIn<'_, '_>, mut wanted: Vec<UnitOffset>, found: &mut FxHashMap<UnitOffset, String>) -> Option<()> {
    let (mut entries, mut entry) = (unit.unit.entries_raw(None).ok()?, DebuggingInformationEntry::null());
    entries.read_entry(&mut entry).ok()?;
    let Some(AttributeValue::Language(language)) = entry.attr_value(gimli::DW_AT_language) else { return None };
    language.static_string().filter(|name| name.contains("C_plus_plus"))?;
    let mut open = Vec::new();
    while let Some(&next) = wanted.last() {
        if !entries.read_entry(&mut entry).ok()? {
            open.pop()?;
            continue;
        }
        if entry.offset() >= next {
            found.insert(wanted.pop()?, open.iter().filter_map(|&outer| part(unit, outer)).collect());
        }
        match entry.attr_value(gimli::DW_AT_sibling) {
            Some(AttributeValue::UnitRef(sibling)) if sibling > entry.offset() && sibling <= *wanted.last()? => {
                entries = unit.unit.entries_raw(Some(sibling)).ok()?;
            }
            _ => open.extend(entry.has_children().then(|| entry.offset())),
        }
    }
    Some(())
}

fn part(unit: UnitIn<'_, '_>, offset: UnitOffset) -> Option<String> {
    let unnamed = match unit.unit.entry(offset).ok()?.tag() {
        gimli::DW_TAG_namespace => "(anonymous namespace)",
        gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => "{unnamed type}",
        gimli::DW_TAG_subprogram => "{unnamed function}",
        _ => return None,
    };
    let name = unit.name(offset).map_or(unnamed.into(), |name| String::from_utf8_lossy(name.text));
    Some(format!("{}::", demangle(&name)))
}
