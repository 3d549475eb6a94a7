//! The addresses to name, and the names found for them.
//!
//! Every source of names takes all of a module's addresses at once, sorted. It can then make one pass over just the
//! parts of its tables that those addresses touch, and needs no index of the rest.

use std::borrow::Cow;
use std::ops::Range;

use proftrace_model::{Frame, FunctionId, Id, LocationId, ModuleId, Recording, StringId, Strings};

use super::demangle;

/// An address to name.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub location: LocationId,
    pub address: u64,
    /// The function's name in a symbol table, once that is known.
    pub symbol: Option<&'a [u8]>,
}

/// The indexes of the sorted queries whose addresses lie in a range.
#[inline]
pub fn queries_in(queries: &[Query<'_>], addresses: Range<u64>) -> Range<usize> {
    let start = queries.partition_point(|query| query.address < addresses.start);
    if queries.get(start).is_none_or(|query| query.address >= addresses.end) {
        return start..start;
    }
    start..start + queries[start..].partition_point(|query| query.address < addresses.end)
}

/// A frame whose text is in the strings of a [`Names`].
#[derive(Clone, Copy)]
pub struct FoundFrame {
    pub symbol: StringId,
    pub file: StringId,
    pub line: u32,
}

/// The frames of some locations. One thread fills it; adding it to the recording is then cheap.
#[derive(Default)]
pub struct Names {
    strings: Strings,
    /// By the id of a symbol, its name in the source, if that differs.
    demangled: Vec<Option<StringId>>,
    frames: Vec<FoundFrame>,
    /// Each location with the end of its frames.
    locations: Vec<(LocationId, usize)>,
}

impl Names {
    /// Names each query that has a symbol by that alone.
    pub fn from_symbols<'a>(queries: impl IntoIterator<Item = Query<'a>>) -> Self {
        let mut names = Self::default();
        for query in queries {
            let Some(symbol) = query.symbol.map(|symbol| names.symbol(symbol)) else { continue };
            names.push(query.location, [FoundFrame { symbol, file: StringId::EMPTY, line: 0 }]);
        }
        names
    }

    pub fn symbol(&mut self, symbol: &[u8]) -> StringId {
        let symbol = String::from_utf8_lossy(symbol);
        let id = self.strings.intern(&symbol);
        if self.demangled.len() <= id.index() {
            let name = Some(demangle(&symbol)).filter(|name| *name != symbol);
            self.demangled.resize(id.index(), None);
            self.demangled.push(name.map(|name: Cow<str>| self.strings.intern(&name)));
        }
        id
    }

    pub fn file(&mut self, path: &[u8]) -> StringId {
        self.strings.intern_bytes(path)
    }

    /// Names a location, innermost frame first. Frames without a name are left out.
    pub fn push(&mut self, location: LocationId, frames: impl IntoIterator<Item = FoundFrame>) {
        let start = self.frames.len();
        self.frames.extend(frames.into_iter().filter(|frame| !frame.symbol.is_empty()));
        if self.frames.len() > start {
            self.locations.push((location, self.frames.len()));
        }
    }

    pub fn locations(&self) -> impl Iterator<Item = LocationId> {
        self.locations.iter().map(|&(location, _)| location)
    }

    /// Gives the locations their frames, unless they have some by now.
    pub fn add_to(&self, recording: &mut Recording, module: ModuleId) {
        let Recording { strings, profile, .. } = recording;
        let shared: Vec<_> = self.strings.iter().map(|text| strings.intern(text)).collect();
        let mut functions: Vec<Option<FunctionId>> = vec![None; shared.len()];
        let (mut start, mut frames) = (0, Vec::new());
        for &(location, end) in &self.locations {
            let found = &self.frames[std::mem::replace(&mut start, end)..end];
            if !profile.frames(location).is_empty() {
                continue;
            }
            frames.extend(found.iter().map(|frame| {
                let symbol = frame.symbol.index();
                let function = *functions[symbol].get_or_insert_with(|| match self.demangled[symbol] {
                    Some(name) => profile.function(shared[name.index()], shared[symbol], module),
                    None => profile.function(shared[symbol], StringId::EMPTY, module),
                });
                Frame { function, file: shared[frame.file.index()], line: frame.line }
            }));
            profile.set_frames(location, frames.drain(..));
        }
    }
}
