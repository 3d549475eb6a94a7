//! Names from the symbol tables of ELF files.

use std::cmp::Reverse;

use object::elf::STB_LOCAL;

use super::batch::{Query, queries_in};
use crate::binaries::Binary;
use crate::elf::symbols::{Symbol, Symbols};
use crate::elf::{Image, Section};

/// Orders the names of one function, so that the one that programmers write comes first: `malloc` before
/// `__libc_malloc`, and `free` before the obsolete `cfree`.
pub fn alias_rank(name: &[u8], is_local: bool) -> (usize, bool, usize, &[u8]) {
    (name.iter().take_while(|&&byte| byte == b'_').count(), is_local, name.len(), name)
}

pub fn symbol_rank<'a>(symbol: &Symbol<'a>) -> (usize, bool, usize, &'a [u8]) {
    alias_rank(without_version(symbol.name()), symbol.binding == STB_LOCAL)
}

fn without_version(name: &[u8]) -> &[u8] {
    &name[..memchr::memchr(b'@', name).filter(|&at| at > 0).unwrap_or(name.len())]
}

/// Gives each query the symbol that holds its address, from any table of `files`.
pub fn find_symbols<'a>(binary: &Binary, files: &[&'a Image], queries: &mut [Query<'a>]) {
    let is_better = |new: &Symbol<'a>, old: &Symbol<'a>| {
        let place = |symbol: &Symbol| (Reverse(symbol.value), symbol.size == 0);
        place(new).cmp(&place(old)).then_with(|| symbol_rank(new).cmp(&symbol_rank(old))).is_lt()
    };
    // For each query, the innermost symbol that holds it, and the last symbol since the query before.
    let mut holding: Vec<Option<Symbol>> = vec![None; queries.len()];
    let mut preceding: Vec<Option<(Symbol, &Section)>> = vec![None; queries.len() + 1];
    for (symbol, section) in files.iter().flat_map(|file| Symbols::of(file)).flat_map(Symbols::code) {
        let held = queries_in(queries, symbol.value..symbol.value.saturating_add(symbol.size));
        if preceding[held.start].is_none_or(|(old, _)| is_better(&symbol, &old)) {
            preceding[held.start] = Some((symbol, section));
        }
        for best in holding[held].iter_mut().filter(|best| best.is_none_or(|old| is_better(&symbol, &old))) {
            *best = Some(symbol);
        }
    }

    // Assembly code often gives its symbols no size. One reaches to the next symbol, provided that the table lists
    // local symbols too and that the unwind table shows no other function in between.
    let lists_locals = files.iter().any(|file| file.has_symbol_table());
    let mut last = None;
    for ((query, holding), preceding) in queries.iter_mut().zip(holding).zip(preceding) {
        last = preceding.or(last);
        let reaches = |(label, section): &(Symbol, &Section)| {
            label.size == 0
                && (lists_locals || label.value == query.address)
                && section.contains(query.address)
                && binary.function_before(query.address).is_none_or(|function| function.start <= label.value)
        };
        let symbol = holding.or_else(|| last.filter(reaches).map(|(label, _)| label));
        query.symbol = symbol.map(|symbol| without_version(symbol.name()));
    }
}
