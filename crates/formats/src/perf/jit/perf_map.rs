//! perf maps: one `START SIZE NAME` line for each piece of code, in hexadecimal.

use proftrace_model::Strings;

use super::code::Load;
use crate::decode_text;

/// Returns the entries in the order of the file, and the number of lines that are none.
pub fn parse(bytes: &[u8], strings: &mut Strings) -> (Vec<Load>, u64) {
    let (mut entries, mut unreadable) = (Vec::new(), 0);
    for line in decode_text(bytes).lines().map(str::trim).filter(|line| !line.is_empty()) {
        match entry(line, strings) {
            Some(entry) => entries.push(entry),
            None => unreadable += 1,
        }
    }
    (entries, unreadable)
}

fn entry(line: &str, strings: &mut Strings) -> Option<Load> {
    let (start, rest) = hex_word(line)?;
    let (size, name) = hex_word(rest)?;
    Some(Load { start, size: size.try_into().ok()?, name: strings.intern(name), ..Load::default() })
}

/// The JVM writes `0x` before its numbers.
fn hex_word(text: &str) -> Option<(u64, &str)> {
    let (word, rest) = text.split_once([' ', '\t'])?;
    Some((u64::from_str_radix(word.trim_start_matches("0x"), 16).ok()?, rest.trim_start()))
}
