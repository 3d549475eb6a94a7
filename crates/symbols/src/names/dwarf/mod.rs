//! Inlined functions, files and lines from DWARF.
//!
//! Addresses are grouped by compilation unit, and only units that hold one are read, in parallel.

mod lines;
mod qualifiers;
mod scopes;
mod sections;
mod split;
mod units;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering;

use gimli::{DebugAranges, LittleEndian};
use proftrace_model::{Problems, StringId};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use self::scopes::{Scope, Scopes};
use self::sections::Sections;
use self::split::SplitFiles;
use self::units::{Name, UnitIn, Units};
use super::batch::{FoundFrame, Names, Query, queries_in};
use crate::elf::Image;
use crate::search::Finder;

type Reader<'a> = gimli::EndianSlice<'a, LittleEndian>;
type Dwarf<'a> = gimli::Dwarf<Reader<'a>>;
type Unit<'a> = gimli::Unit<Reader<'a>>;

/// Names the sorted queries that the DWARF in `file` covers. `binary` is the file that ran, which may be the same.
pub fn name(
    finder: &Finder,
    binary: &Image,
    file: &Image,
    queries: &[Query<'_>],
    problems: &mut Problems,
) -> Vec<Names> {
    let mut owners = Owners { queries, units: vec![None; queries.len()] };
    let listed = owners.claim_from_index(&file.contents(".debug_aranges"));
    let is_complete = owners.units.iter().all(Option::is_some);
    // Unpacking `.debug_info` is most of the work for a system library, so it stops after the last unit needed.
    let last = owners.units.iter().flatten().max().filter(|_| is_complete);
    let limit = last.and_then(|last| listed.get(listed.partition_point(|unit| unit <= last)));

    let supplement = finder.find_supplement(file).unwrap_or_else(|name| {
        warn_of_missing(problems, &name);
        None
    });
    let supplement = supplement.as_ref().map(|file| Sections::load(file, u64::MAX));
    let packages = finder.find_packages(binary);
    let split_files = SplitFiles::new(finder, binary, &packages);
    let mut name_within = |limit: u64| {
        let sections = Sections::load(file, limit);
        let units = Units::new(sections.dwarf(supplement.as_ref()));
        if !is_complete {
            owners.claim_from_units(&units, &listed);
        }
        let by_unit = owners.by_unit().into_par_iter().with_max_len(1);
        let named: Vec<_> =
            by_unit.filter_map(|(offset, queries)| name_unit(&units, offset, &queries, &split_files)).collect();
        // After link-time optimization, units refer to later ones.
        (limit == u64::MAX || !units.looked_past_end.load(Ordering::Relaxed)).then_some(named)
    };
    let named = limit.and_then(|&limit| name_within(limit as u64)).or_else(|| name_within(u64::MAX));
    let (names, missing): (Vec<_>, Vec<_>) = named.into_iter().flatten().unzip();
    missing.iter().flatten().for_each(|name| warn_of_missing(problems, name));
    names
}

fn warn_of_missing(problems: &mut Problems, name: &str) {
    problems.warn("missing_debug_files", 1, || {
        format!("{name} was not found, so inlined functions are missing; pass its folder as --sympath")
    });
}

/// The offset of the unit that holds each query.
struct Owners<'a, 'q> {
    queries: &'a [Query<'q>],
    units: Vec<Option<usize>>,
}

impl<'q> Owners<'_, 'q> {
    fn claim(&mut self, unit: usize, range: gimli::Range) {
        for owner in &mut self.units[held_by(self.queries, range)] {
            owner.get_or_insert(unit);
        }
    }

    /// Reads `.debug_aranges`, and returns the sorted offsets of the units that it lists.
    fn claim_from_index(&mut self, aranges: &[u8]) -> Vec<usize> {
        let (mut headers, mut listed) = (DebugAranges::new(aranges, LittleEndian).headers(), Vec::new());
        while let Ok(Some(header)) = headers.next() {
            let unit = header.debug_info_offset().0;
            listed.push(unit);
            header.entries().map_while(Result::ok).for_each(|entry| self.claim(unit, entry.range()));
        }
        listed.sort_unstable();
        listed
    }

    /// Asks each unit that the index leaves out, as it does those that Clang compiled.
    fn claim_from_units(&mut self, units: &Units<'_>, listed: &[usize]) {
        let unlisted: Vec<_> = units.offsets().filter(|offset| listed.binary_search(offset).is_err()).collect();
        let ranges = |offset| {
            let ranges = units.parse(offset).and_then(|unit| units.dwarf.unit_ranges(&unit).ok());
            ranges.into_iter().flatten().map_while(Result::ok).map(move |range| (offset, range))
        };
        let claims: Vec<_> = unlisted.into_par_iter().flat_map_iter(ranges).collect();
        claims.into_iter().for_each(|(unit, range)| self.claim(unit, range));
    }

    fn by_unit(&self) -> Vec<(usize, Vec<Query<'q>>)> {
        let mut groups: BTreeMap<usize, Vec<_>> = BTreeMap::new();
        for (query, unit) in self.queries.iter().zip(&self.units) {
            unit.iter().for_each(|&unit| groups.entry(unit).or_default().push(*query));
        }
        groups.into_iter().collect()
    }
}

/// The queries in a range of code. Linkers move the ranges of discarded functions to address 0 or 1.
fn held_by(queries: &[Query<'_>], range: gimli::Range) -> Range<usize> {
    if range.begin <= 1 { 0..0 } else { queries_in(queries, range.begin..range.end) }
}

/// Names the queries of one unit. The second result is the name of its split file, if that is missing.
fn name_unit(
    units: &Units<'_>,
    offset: usize,
    queries: &[Query<'_>],
    split: &SplitFiles<'_>,
) -> Option<(Names, Option<String>)> {
    let unit = units.parse(offset)?;
    let skeleton = UnitIn { units, unit: &unit };
    let name = |entries: UnitIn<'_, '_>| frames(skeleton, entries, queries);
    Some(match unit.dwo_id.map(|id| split.with_unit(skeleton, id, &name)) {
        Some(Ok(names)) => (names, None),
        Some(Err(missing)) => (name(skeleton), Some(missing)),
        None => (name(skeleton), None),
    })
}

/// Joins the line table of `skeleton` with the functions in `entries`, which is the same unit unless it is split.
fn frames(skeleton: UnitIn<'_, '_>, entries: UnitIn<'_, '_>, queries: &[Query<'_>]) -> Names {
    let (scopes, places) = (Scopes::find(entries, queries), lines::places(skeleton.unit, queries));
    let (mut names, mut frames) = (Names::default(), Vec::new());
    let symbols = scope_names(entries, &scopes, queries, &mut names);
    let mut files = FxHashMap::default();
    for ((query, &innermost), mut place) in queries.iter().zip(&scopes.innermost).zip(places) {
        let mut next = innermost;
        loop {
            let scope = next.map(|index| &scopes.list[index]);
            let caller = scope.and_then(|scope| scope.inlined_into);
            // The symbol table has the name that users know: DWARF calls `malloc` `__libc_malloc`.
            let symbol = match query.symbol.filter(|_| caller.is_none()) {
                Some(symbol) => names.symbol(symbol),
                None => next.map_or(StringId::EMPTY, |index| symbols[index]),
            };
            let file =
                place.file.map(|file| *files.entry(file).or_insert_with(|| names.file(&lines::path(skeleton, file))));
            frames.push(FoundFrame { symbol, file: file.unwrap_or_default(), line: place.line });
            let Some(scope) = scope.filter(|_| caller.is_some()) else { break };
            (next, place) = (caller, scope.call_site);
        }
        names.push(query.location, frames.drain(..));
    }
    names
}

/// The name of each scope. Those of whole functions are looked up only if a query lacks a symbol.
fn scope_names(unit: UnitIn<'_, '_>, scopes: &Scopes, queries: &[Query<'_>], names: &mut Names) -> Vec<StringId> {
    let lacks_symbols = queries.iter().any(|query| query.symbol.is_none());
    let name = |scope: &Scope| (scope.inlined_into.is_some() || lacks_symbols).then(|| unit.name(scope.entry))?;
    let found: Vec<_> = scopes.list.iter().map(name).collect();
    let qualifiers = qualifiers::of(unit, found.iter().flatten().filter_map(|name| name.declaration).collect());
    let mut intern = |name: Name<'_>| match name.declaration.and_then(|declaration| qualifiers.get(&declaration)) {
        Some(qualifier) => names.symbol(&[qualifier.as_bytes(), name.text].concat()),
        None => names.symbol(name.text),
    };
    found.into_iter().map(|name| name.map_or(StringId::EMPTY, &mut intern)).collect()
}
