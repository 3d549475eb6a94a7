//! The functions and inlined calls of a unit that hold the wanted addresses.

use std::ops::Range;

use gimli::{Abbreviation, AttributeValue, EntriesRaw, UnitOffset};

use super::lines::Place;
use super::units::UnitIn;
use super::{Reader, held_by};
use crate::names::batch::Query;

/// A function, or one inlined call of a function.
pub struct Scope {
    pub entry: UnitOffset,
    /// The index of the scope that makes the call. It is always less than this scope's own.
    pub inlined_into: Option<usize>,
    pub call_site: Place,
}

pub struct Scopes {
    pub list: Vec<Scope>,
    /// For each query, an index into `list`.
    pub innermost: Vec<Option<usize>>,
    unplaced: usize,
}

/// The attributes of an entry that matter here.
#[derive(Default)]
struct Attributes {
    sibling: Option<UnitOffset>,
    call_site: Place,
    /// The queries that the entry's code holds.
    held: Vec<Range<usize>>,
}

impl Scopes {
    pub fn find(unit: UnitIn<'_, '_>, queries: &[Query<'_>]) -> Self {
        let mut scopes = Self { list: Vec::new(), innermost: vec![None; queries.len()], unplaced: queries.len() };
        // Most of a unit can be jumped over. But the code of a lambda or a nested function may be described inside a
        // type or another function, so a second pass looks everywhere. After damage, what was found before it stands.
        for jumps in [true, false] {
            if scopes.unplaced > 0 && scopes.walk(unit, queries, jumps).is_err() {
                break;
            }
        }
        scopes
    }

    fn walk(&mut self, unit: UnitIn<'_, '_>, queries: &[Query<'_>], jumps: bool) -> gimli::Result<()> {
        let mut entries = unit.unit.entries_raw(None)?;
        // For each entry whose children are being read, the scope that they lie in.
        let mut open: Vec<Option<usize>> = Vec::new();
        let mut attributes = Attributes::default();
        while !entries.is_empty() {
            let around = open.last().copied().flatten();
            if self.unplaced == 0 && open.iter().all(Option::is_none) {
                break;
            }
            let entry = entries.next_offset();
            let Some(abbreviation) = entries.read_abbreviation()? else {
                open.pop();
                continue;
            };
            let tag = abbreviation.tag();
            let is_code =
                tag == gimli::DW_TAG_subprogram || (tag == gimli::DW_TAG_inlined_subroutine && around.is_some());
            if !is_code && !abbreviation.has_children() {
                entries.skip_attributes(abbreviation.attributes())?;
                continue;
            }
            attributes.read(unit, &mut entries, abbreviation, if is_code { queries } else { &[] })?;
            let inlined_into = around.filter(|_| tag == gimli::DW_TAG_inlined_subroutine);
            let scope = self.add(Scope { entry, inlined_into, call_site: attributes.call_site }, &attributes.held);
            if !abbreviation.has_children() {
                continue;
            }
            let groups_code =
                matches!(tag, gimli::DW_TAG_lexical_block | gimli::DW_TAG_namespace | gimli::DW_TAG_module);
            match attributes.sibling.filter(|&sibling| jumps && scope.is_none() && !groups_code && sibling > entry) {
                Some(sibling) => entries = unit.unit.entries_raw(Some(sibling))?,
                None => open.push(if is_code { scope } else { around }),
            }
        }
        Ok(())
    }

    /// Makes a scope the innermost one of the queries that it holds, and returns its index if there are any.
    fn add(&mut self, scope: Scope, held: &[Range<usize>]) -> Option<usize> {
        let (index, mut is_used) = (self.list.len(), false);
        for range in held {
            for innermost in self.innermost[range.clone()].iter_mut().filter(|it| **it == scope.inlined_into) {
                self.unplaced -= usize::from(innermost.is_none());
                (*innermost, is_used) = (Some(index), true);
            }
        }
        is_used.then(|| self.list.push(scope)).map(|()| index)
    }
}

impl Attributes {
    fn read<'a>(
        &mut self,
        unit: UnitIn<'_, 'a>,
        entries: &mut EntriesRaw<'_, Reader<'a>>,
        abbreviation: &Abbreviation,
        queries: &[Query<'_>],
    ) -> gimli::Result<()> {
        let (dwarf, unit) = (&unit.units.dwarf, unit.unit);
        let (mut low, mut high) = (None, None);
        (self.sibling, self.call_site) = (None, Place::default());
        self.held.clear();
        for &specification in abbreviation.attributes() {
            let attribute = entries.read_attribute_inline(specification)?;
            match attribute.name() {
                gimli::DW_AT_sibling => {
                    if let AttributeValue::UnitRef(sibling) = attribute.raw_value() {
                        self.sibling = Some(sibling);
                    }
                }
                _ if queries.is_empty() => {}
                gimli::DW_AT_low_pc => low = dwarf.attr_address(unit, attribute.raw_value())?,
                gimli::DW_AT_high_pc => high = Some(attribute),
                gimli::DW_AT_ranges => {
                    let ranges = dwarf.attr_ranges(unit, attribute.value())?.into_iter().flatten();
                    self.held.extend(ranges.map_while(Result::ok).map(|range| held_by(queries, range)));
                }
                gimli::DW_AT_call_file => self.call_site.file = attribute.udata_value(),
                gimli::DW_AT_call_line => self.call_site.line = attribute.udata_value().unwrap_or(0) as u32,
                _ => {}
            }
        }
        if let Some((begin, high)) = low.zip(high) {
            let by_size = || begin.checked_add(high.udata_value()?);
            let end = dwarf.attr_address(unit, high.raw_value())?.or_else(by_size);
            self.held.extend(end.map(|end| held_by(queries, gimli::Range { begin, end })));
        }
        Ok(())
    }
}
