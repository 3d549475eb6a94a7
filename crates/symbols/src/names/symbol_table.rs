//! Names for ranges of addresses, from a recording or from the kernel's list of symbols.

use std::ops::Range;
use std::sync::Arc;

use super::{Extent, alias_rank};

const PAGE_SIZE: u64 = 4096;
/// Kernel symbols have no sizes. One that is further than this from the next is the last of its module.
const LONGEST_KERNEL_FUNCTION: u64 = 256 << 10;

#[derive(Clone, Debug)]
struct Entry {
    start: u64,
    /// Equal to `start` until the size is known.
    end: u64,
    /// Empty for an entry that only ends the one before it.
    name: Range<usize>,
    is_local: bool,
}

/// Names and ranges that a recording carries for one module, as simpleperf and hiperf write them. Clones share
/// them.
#[derive(Clone, Debug, Default)]
pub struct SymbolTable {
    /// Its entries are sorted, with one for each start.
    list: Arc<List>,
    bias: u64,
}

#[derive(Debug, Default)]
struct List {
    entries: Vec<Entry>,
    names: Vec<u8>,
}

impl SymbolTable {
    /// Takes `(address, size, name)` in any order, with names possibly mangled. A size of 0 reaches to the next symbol.
    /// `bias` is added to a location's address to get the table's.
    pub fn new<'a>(symbols: impl IntoIterator<Item = (u64, u64, &'a str)>, bias: u64) -> Self {
        let mut table = List::default();
        symbols.into_iter().for_each(|(start, size, name)| table.push(start, size, name.as_bytes(), false));
        table.finish(u64::MAX).with_bias(bias)
    }

    /// Reads the text of `/proc/kallsyms`.
    pub fn from_kallsyms(text: &[u8]) -> Self {
        let mut table = List::default();
        // A reader without the right to see addresses gets zeros.
        for line in kallsyms_lines(text).filter(|line| line.address != 0) {
            let names_code = line.is_code() && !matches!(line.name, b"_etext" | b"_einittext");
            table.push(line.address, 0, if names_code { line.name } else { b"" }, line.kind.is_ascii_lowercase());
        }
        table.finish(LONGEST_KERNEL_FUNCTION)
    }

    pub(crate) fn with_bias(self, bias: u64) -> Self {
        Self { bias, ..self }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.list.entries.is_empty()
    }

    pub(crate) fn find(&self, address: u64) -> Option<&[u8]> {
        Some(&self.list.names[self.entry(address)?.name.clone()])
    }

    pub(crate) fn extent(&self, address: u64) -> Option<Extent> {
        let entry = self.entry(address)?;
        Some(Extent { address: address.wrapping_add(self.bias), function: entry.start..entry.end })
    }

    fn entry(&self, address: u64) -> Option<&Entry> {
        let (address, entries) = (address.wrapping_add(self.bias), &self.list.entries);
        let entry = &entries[entries.partition_point(|entry| entry.start <= address).checked_sub(1)?];
        (address < entry.end && !entry.name.is_empty()).then_some(entry)
    }
}

impl List {
    fn push(&mut self, start: u64, size: u64, name: &[u8], is_local: bool) {
        let range = self.names.len()..self.names.len() + name.len();
        self.names.extend_from_slice(name);
        self.entries.push(Entry { start, end: start.saturating_add(size), name: range, is_local });
    }

    fn finish(mut self, longest: u64) -> SymbolTable {
        let rank = |entry: &Entry| {
            (
                entry.name.is_empty(),
                entry.end == entry.start,
                alias_rank(&self.names[entry.name.clone()], entry.is_local),
            )
        };
        self.entries.sort_by_key(|entry| entry.start);
        self.entries.dedup_by(|later, kept| {
            if later.start == kept.start && rank(later) < rank(kept) {
                std::mem::swap(later, kept);
            }
            later.start == kept.start
        });
        let mut next: Option<u64> = None;
        for entry in self.entries.iter_mut().rev() {
            if entry.end == entry.start {
                let end_of_page = (entry.start | (PAGE_SIZE - 1)).saturating_add(1);
                entry.end = next.filter(|next| next - entry.start <= longest).unwrap_or(end_of_page);
            }
            next = Some(entry.start);
        }
        SymbolTable { list: Arc::new(self), bias: 0 }
    }
}

/// One line of `/proc/kallsyms`: an address, a letter as `nm` prints it, a name, and perhaps a module.
pub(super) struct KallsymsLine<'a> {
    pub address: u64,
    kind: u8,
    pub name: &'a [u8],
    pub in_module: bool,
}

impl<'a> KallsymsLine<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let (digits, rest) = line.split_at(memchr::memchr(b' ', line)?);
        let address =
            digits.iter().try_fold(0u64, |sum, &digit| Some(sum << 4 | u64::from(char::from(digit).to_digit(16)?)))?;
        let [b' ', kind, b' ', rest @ ..] = rest.trim_ascii_end() else { return None };
        let name = &rest[..memchr::memchr2(b'\t', b' ', rest).unwrap_or(rest.len())];
        // ARM marks stretches of code and data with `$x`, `$d` and the like.
        (!name.starts_with(b"$")).then_some(Self { address, kind: *kind, name, in_module: name.len() < rest.len() })
    }

    pub fn is_code(&self) -> bool {
        matches!(self.kind, b't' | b'T' | b'w' | b'W')
    }
}

pub(super) fn kallsyms_lines(text: &[u8]) -> impl Iterator<Item = KallsymsLine<'_>> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', text).chain([text.len()]);
    ends.filter_map(move |end| KallsymsLine::parse(&text[std::mem::replace(&mut start, end + 1)..end]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symbol_ends_at_its_size_or_at_the_next() {
        let table = SymbolTable::new([(0x300, 0x10, "c"), (0x100, 0x10, "a"), (0x200, 0, "b")], 0x100);
        let found = [0x0, 0xf, 0x10, 0x1ff, 0x200, 0x210].map(|address| table.find(address));
        assert_eq!(found, [Some(&b"a"[..]), Some(b"a"), None, Some(b"b"), Some(b"c"), None]);
    }

    #[test]
    fn kernel_symbols_name_only_code() {
        let table = SymbolTable::from_kallsyms(
            b"81000000 T _stext\r\n81000000 T startup\r\n81000100 t __pi_copy\r\n81000100 T copy\r\n\
              81000200 T _etext\r\n81000300 D jiffies\r\nc0000000 t probe\t[driver]\r\nc0800000 t other\t[second]",
        );
        let found = [0x8100_0010, 0x8100_01ff, 0x8100_0200, 0x8100_0300, 0xc000_0010, 0xc040_0000];
        let found = found.map(|address| table.find(address));
        assert_eq!(found, [Some(&b"startup"[..]), Some(b"copy"), None, None, Some(b"probe"), None]);
        assert!(SymbolTable::from_kallsyms(b"00000000 T hidden\n").is_empty());
    }
}
