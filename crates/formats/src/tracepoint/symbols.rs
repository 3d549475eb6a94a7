//! The copy of `/proc/kallsyms` in a trace, parsed only if an event holds a code address.

use std::sync::OnceLock;

#[derive(Default)]
pub struct Symbols<'a> {
    text: &'a [u8],
    /// Each symbol's address, and where its name starts in the text.
    by_address: OnceLock<Vec<(u64, usize)>>,
}

impl<'a> Symbols<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, by_address: OnceLock::new() }
    }

    /// The name of the function that holds an address, and the offset into it.
    pub fn find(&self, address: u64) -> Option<(&'a [u8], u64)> {
        let symbols = self.by_address.get_or_init(|| {
            let offset = |name: &[u8]| name.as_ptr().addr() - self.text.as_ptr().addr();
            let lines = self.text.split(|&byte| byte == b'\n').filter_map(parse_line);
            let mut symbols: Vec<_> = lines.map(|(address, name)| (address, offset(name))).collect();
            symbols.sort_by_key(|symbol| symbol.0);
            symbols
        });
        // The list gives no sizes, so nothing past its last symbol is named.
        let after = symbols.partition_point(|symbol| symbol.0 <= address);
        let &(start, name) = symbols[..after].last().filter(|_| after < symbols.len())?;
        Some((self.text[name..].split(u8::is_ascii_whitespace).next()?, address - start))
    }
}

fn parse_line(line: &[u8]) -> Option<(u64, &[u8])> {
    let mut words = line.split(u8::is_ascii_whitespace);
    let address = u64::from_str_radix(str::from_utf8(words.next()?).ok()?, 16).ok()?;
    let (kind, name) = (words.next()?, words.next()?);
    // Absolute symbols are offsets into per-CPU data, and ARM's `$x` marks only the kind of code.
    (address != 0 && !kind.eq_ignore_ascii_case(b"a") && !name.starts_with(b"$")).then_some((address, name))
}
