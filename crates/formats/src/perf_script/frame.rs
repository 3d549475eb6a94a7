//! A frame's line, `address symbol+0xoffset (module)`, and the `file:line` that may stand under it.

use super::header::first_word;

/// perf pads an address to this many digits.
pub const ADDRESS_WIDTH: usize = 16;
const INLINED: &str = " (inlined)";

#[derive(Debug, Default, PartialEq, Eq)]
pub struct FrameText<'a> {
    pub address: u64,
    /// Empty when perf knew none.
    pub symbol: &'a str,
    /// Empty when perf knew none, and for an inlined frame.
    pub module: &'a str,
    pub is_inlined: bool,
    pub file: &'a str,
    pub line: u32,
}

/// The address that a frame's line starts with.
pub fn address(line: &str) -> Option<u64> {
    let (word, _) = first_word(line);
    u64::from_str_radix(word.strip_prefix("0x").unwrap_or(word), 16).ok()
}

/// Where the frame starts in what follows the event, on the line of a sample without a call chain.
pub fn find_in_header(rest: &str) -> Option<usize> {
    let mut unread = rest;
    let words = std::iter::from_fn(|| {
        let (start, (word, after)) = (rest.len() - unread.len(), first_word(unread));
        let width = unread.len() - after.len();
        unread = after;
        (!word.is_empty()).then_some((start, word, width))
    });
    // A data address or a tracepoint's fields come first.
    let padded = words.filter(|&(_, word, width)| width > ADDRESS_WIDTH && address(word).is_some()).last();
    padded.map(|(start, ..)| start).or_else(|| (address(rest).is_some() && rest.ends_with(')')).then_some(0))
}

impl<'a> FrameText<'a> {
    pub fn parse(text: &'a str) -> Self {
        let (line, source) = text.split_once('\n').unwrap_or((text, ""));
        let (line, source) = (line.trim_ascii_end(), source.trim_ascii());
        let is_inlined = line.ends_with(INLINED) || source.ends_with(INLINED);
        let (_, names) = first_word(line.trim_end_matches(INLINED));
        let (symbol, module) = if is_inlined { (names, "") } else { split_module(names) };
        let symbol = symbol.trim_ascii();
        let is_offset = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        let symbol = symbol.rsplit_once("+0x").filter(|(_, digits)| is_offset(digits)).map_or(symbol, |(name, _)| name);
        let module = module.trim_end_matches(" (deleted)");
        let known = |name: &'a str| if matches!(name, "[unknown]" | "unknown" | "??") { "" } else { name };
        // simpleperf names an address without a symbol `libfoo.so[+1f00]`.
        let is_stand_in = symbol.strip_suffix(']').and_then(|s| s.rsplit_once("[+")).is_some_and(|(_, o)| is_offset(o));
        let source = source.trim_end_matches(INLINED).rsplit_once(':');
        let (file, line_number) =
            source.and_then(|(file, line)| Some((file, first_word(line).0.parse().ok()?))).unzip();
        Self {
            address: address(line).unwrap_or(0),
            symbol: if is_stand_in { "" } else { known(symbol) },
            module: known(module),
            is_inlined,
            file: known(file.unwrap_or_default()),
            line: line_number.unwrap_or(0),
        }
    }
}

/// Splits `symbol (module)`, where both may hold spaces and parentheses, and further columns may follow.
fn split_module(text: &str) -> (&str, &str) {
    let mut depth = 0i64;
    let closes_last_group = |byte: u8| {
        depth += i64::from(byte == b')') - i64::from(byte == b'(');
        depth == 0
    };
    let group = text.ends_with(')').then(|| text.bytes().rposition(closes_last_group)).flatten();
    let group = group.filter(|&open| text[..open].ends_with([' ', '\t']));
    let path = || [" (/", " (["].iter().find_map(|start| text.rfind(start)).map(|space| space + 1);
    let Some(open) = group.filter(|&open| text[open + 1..].starts_with(['/', '['])).or_else(path).or(group) else {
        return (text, "");
    };
    let module = &text[open + 1..];
    (&text[..open], module.strip_suffix(')').or_else(|| Some(module.split_once(") ")?.0)).unwrap_or(module))
}
