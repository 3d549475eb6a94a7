//! Names from the symbol tables of ELF files.

use std::cmp::Reverse;
use std::ops::Range;

use object::elf::STB_LOCAL;

use super::batch::{Query, queries_in};
use crate::binaries::Binary;
use crate::elf::symbols::{Symbol, Symbols};
use crate::elf::{Image, Section};

/// Orders the names of one function, so that the one that programmers write comes first: `malloc` before
/// `__libc_malloc`, and `free` before the obsolete `cfree`.
pub fn alias_rank(name: &[u8], is_local: bool) -> (usize, bool, usize, &[u8]) {
    let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
    // The vDSO's plain names are also those of the C library's functions that call it.
    (if name.starts_with(b"__vdso_") { 0 } else { 1 + underscores }, is_local, name.len(), name)
}

pub fn symbol_rank<'a>(symbol: &Symbol<'a>) -> (usize, bool, usize, &'a [u8]) {
    alias_rank(without_version(symbol.name()), symbol.binding == STB_LOCAL)
}

fn without_version(name: &[u8]) -> &[u8] {
    &name[..memchr::memchr(b'@', name).filter(|&at| at > 0).unwrap_or(name.len())]
}

/// For each sorted query, the name and the addresses of the symbol that holds it, from any table of `files`.
pub fn find<'a>(binary: &Binary, files: &[&'a Image], queries: &[Query<'_>]) -> Vec<Option<(&'a [u8], Range<u64>)>> {
    let is_better = |new: &Symbol<'a>, old: &Symbol<'a>| {
        let place = |symbol: &Symbol| (Reverse(symbol.value), symbol.size == 0);
        place(new).cmp(&place(old)).then_with(|| symbol_rank(new).cmp(&symbol_rank(old))).is_lt()
    };
    // For each query, the innermost symbol that holds it, and the last symbol since the query before.
    let mut holding: Vec<Option<Symbol>> = vec![None; queries.len()];
    let mut preceding: Vec<Option<(Symbol, &Section)>> = vec![None; queries.len() + 1];
    let mut next_starts = vec![u64::MAX; queries.len() + 1];
    for (symbol, section) in files.iter().flat_map(|file| Symbols::of(file)).flat_map(Symbols::code) {
        let held = queries_in(queries, symbol.value..symbol.value.saturating_add(symbol.size));
        next_starts[held.start] = next_starts[held.start].min(symbol.value);
        if preceding[held.start].is_none_or(|(old, _)| is_better(&symbol, &old)) {
            preceding[held.start] = Some((symbol, section));
        }
        for best in holding[held].iter_mut().filter(|best| best.is_none_or(|old| is_better(&symbol, &old))) {
            *best = Some(symbol);
        }
    }
    for index in (0..queries.len()).rev() {
        next_starts[index] = next_starts[index].min(next_starts[index + 1]);
    }

    // Assembly code often gives its symbols no size. One reaches to the next symbol, provided that the table lists
    // local symbols too and that the unwind table shows no other function in between.
    let lists_locals = files.iter().any(|file| file.has_symbol_table());
    let mut last = None;
    let choose = |(index, query): (usize, &Query)| {
        last = preceding[index].or(last);
        let reaches = |(label, section): &(Symbol, &Section)| {
            label.size == 0
                && (lists_locals || label.value == query.address)
                && section.contains(query.address)
                && binary.function_before(query.address).is_none_or(|function| function.start <= label.value)
        };
        let sized = holding[index].map(|symbol| (symbol, symbol.value.saturating_add(symbol.size)));
        let (symbol, end) = sized.or_else(|| {
            let (label, section) = last.filter(reaches)?;
            Some((label, next_starts[index + 1].min(section.address.saturating_add(section.size))))
        })?;
        Some((without_version(symbol.name()), symbol.value..end))
    };
    queries.iter().enumerate().map(choose).collect()
}
