//! Naming addresses from one binary and its debug files.

use proftrace_model::Problems;
use rustc_hash::FxHashSet;

use super::batch::{Names, Query, queries_in};
use super::{dwarf, elf_symbols, go_frames};
use crate::binaries::Binary;
use crate::elf::{Image, plt};
use crate::search::{Finder, Log};

/// What was found for one module.
#[derive(Default)]
pub struct Outcome {
    /// Where several name a location, the first counts.
    pub names: Vec<Names>,
    pub log: Log,
    pub problems: Problems,
}

impl Outcome {
    /// Drops the queries that have been named.
    pub fn keep_unnamed(&self, queries: &mut Vec<Query<'_>>) {
        let named: FxHashSet<_> = self.names.iter().flat_map(Names::locations).collect();
        queries.retain(|query| !named.contains(&query.location));
    }

    /// Names linked addresses, from the cheapest source that is complete to the dearest.
    pub fn name_from_binary(&mut self, finder: &Finder, binary: &Binary, mut queries: Vec<Query<'static>>) {
        let image = &binary.image;
        if let Some(path) = image.path.as_ref().filter(|_| image.was_overwritten()) {
            return self.log.add(path, "refused, because it was overwritten while recording");
        }
        queries.sort_by_key(|query| query.address);
        if let Some(functions) = binary.go_table().and_then(|table| table.functions(image)) {
            self.names.extend(go_frames::name(functions, &queries));
        }
        self.name_stubs(image, &queries);
        self.keep_unnamed(&mut queries);
        if queries.is_empty() {
            return;
        }

        let (files, log) = binary.symbol_files(finder);
        self.log.extend(log);
        let symbols = elf_symbols::find(binary, &files, &queries);
        let with_symbol = |(query, found): (Query, Option<_>)| Query { symbol: found.map(|(name, _)| name), ..query };
        let mut queries: Vec<_> = queries.into_iter().zip(symbols).map(with_symbol).collect();

        // The DWARF of a kernel module is of no use until it is relocated.
        let is_readable =
            |file: &&Image| file.has_dwarf() && !file.layout.is_relocatable() && !file.layout.header.is_big_endian;
        if let Some(file) = files.iter().copied().find(is_readable) {
            self.names.extend(dwarf::name(finder, image, file, &queries, &mut self.problems));
            self.keep_unnamed(&mut queries);
        }
        if !files.iter().any(|file| file.has_symbol_table()) && queries.iter().any(|query| query.symbol.is_none()) {
            self.log.lines.push("the binary is stripped, and no debug file was found for it".to_owned());
        }
        self.names.push(Names::from_symbols(queries));
    }

    fn name_stubs(&mut self, image: &Image, queries: &[Query<'_>]) {
        let inside = |section: &crate::Section| {
            queries_in(queries, section.address..section.address.saturating_add(section.size))
        };
        let in_stubs: Vec<_> = plt::sections(image).flat_map(|section| &queries[inside(section)]).collect();
        if in_stubs.is_empty() {
            return;
        }
        let stubs = plt::Stubs::new(image);
        let name = |query: &&Query| Some([stubs.target_name(query.address)?, b"@plt"].concat());
        let symbols: Vec<_> = in_stubs.iter().map(name).collect();
        let named = in_stubs.iter().zip(&symbols).map(|(query, symbol)| Query { symbol: symbol.as_deref(), ..**query });
        self.names.push(Names::from_symbols(named));
    }
}
