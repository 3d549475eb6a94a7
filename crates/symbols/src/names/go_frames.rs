//! Names, lines and inlined calls from the table of a Go binary.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::batch::{FoundFrame, Names, Query, queries_in};
use crate::go::Functions;

const QUERIES_PER_TASK: usize = 4096;
/// Ends the walk of an inline tree that a damaged file made circular.
const DEEPEST_INLINING: usize = 1024;

pub fn name(functions: Functions<'_>, queries: &[Query<'_>]) -> Vec<Names> {
    queries.par_chunks(QUERIES_PER_TASK).map(|queries| name_part(functions, queries)).collect()
}

fn name_part(functions: Functions<'_>, mut queries: &[Query<'_>]) -> Names {
    let mut names = Names::default();
    let (mut symbols, mut paths, mut frames) = (FxHashMap::default(), FxHashMap::default(), Vec::new());
    while let Some(first) = queries.first() {
        let function = functions.at(first.address);
        let count = function.as_ref().map_or(0, |function| queries_in(queries, function.addresses.clone()).end);
        let inside;
        (inside, queries) = queries.split_at(count.max(1));
        let Some(function) = function else { continue };
        let (files, lines, inline_indexes) = (function.files(), function.lines(), function.inline_indexes());
        for query in inside {
            // The padding after a function has no line, and neither has the C code between Go functions.
            let mut next = Some(query.address);
            while let Some(address) = next.filter(|_| frames.len() < DEEPEST_INLINING)
                && let Some(line) = lines.at(address)
            {
                let call = inline_indexes.at(address).and_then(|index| function.inlined_call(index));
                let name = call.as_ref().map_or(function.name(), |call| call.name);
                let file = files.at(address).and_then(|number| function.file(number));
                let file = file.map(|file| *paths.entry(file).or_insert_with(|| names.file(functions.file(file))));
                let symbol = *symbols.entry(name).or_insert_with(|| names.symbol(functions.name(name)));
                frames.push(FoundFrame { symbol, file: file.unwrap_or_default(), line });
                next = call.map(|call| call.call_site);
            }
            names.push(query.location, frames.drain(..));
        }
    }
    names
}
