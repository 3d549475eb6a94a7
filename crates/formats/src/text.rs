//! What the readers of text formats share.

use proftrace_model::Problems;

use crate::detect::HEAD_BYTES;

/// Lines of a terminal session that may surround a profile.
pub const MAX_CHATTER_LINES: usize = 20;
const SHOWN_CHARACTERS: usize = 100;

/// A file's head without the line that the end of the head may have cut.
pub fn whole_lines(head: &str) -> &str {
    // UTF-16 shrinks to half when it is decoded.
    let may_be_cut = head.len() >= HEAD_BYTES / 2 - 2;
    head.rsplit_once('\n').filter(|_| may_be_cut).map_or(head, |(whole, _)| whole)
}

/// Whether a text's lines end in carriage returns alone, so that it would read as one line.
pub fn lacks_line_feeds(text: &str) -> bool {
    let text = text.trim_ascii_end();
    !text.contains('\n') && text.contains('\r')
}

/// Reads `12.5` as 12,500 for three places, exactly. Further digits are dropped.
#[inline]
pub fn decimal(text: &str, places: usize) -> Option<i64> {
    split_decimal(text, places).map(|(value, _)| value)
}

/// Also returns the digits that [`decimal`] drops.
#[inline]
pub fn split_decimal(text: &str, places: usize) -> Option<(i64, &[u8])> {
    let (whole, length @ 1..) = leading_number(text.as_bytes()) else { return None };
    let fraction = match &text.as_bytes()[length..] {
        rest @ [] | [b'.', rest @ ..] => rest,
        _ => return None,
    };
    let (kept, dropped) = fraction.split_at(places.min(fraction.len()));
    let (part, digits) = leading_number(kept);
    let whole = i64::try_from(whole).ok()?.checked_mul(10i64.pow(places as u32))?;
    let value = whole.checked_add(part as i64 * 10i64.pow((places - digits) as u32))?;
    (digits == kept.len() && dropped.iter().all(u8::is_ascii_digit)).then_some((value, dropped))
}

/// The number that a text starts with, and its length. It takes up to 19 digits, which cannot overflow.
#[inline(always)]
pub fn leading_number(text: &[u8]) -> (u64, usize) {
    let (mut number, mut length) = (0, 0);
    while let Some(digit @ 0..10) = text.get(length).map(|byte| byte.wrapping_sub(b'0'))
        && length < 19
    {
        number = number * 10 + u64::from(digit);
        length += 1;
    }
    (number, length)
}

/// Counts the lines that could not be read, and keeps the first.
#[derive(Default)]
pub struct Unreadable<'a> {
    pub count: u64,
    first: Option<&'a str>,
}

impl<'a> Unreadable<'a> {
    pub fn add(&mut self, line: &'a str) {
        self.count += 1;
        self.first.get_or_insert(line);
    }

    pub fn report(&self, expected: &str, problems: &mut Problems) {
        problems.warn("unreadable_lines", self.count, || {
            let first: String = self.first.unwrap_or_default().chars().take(SHOWN_CHARACTERS).collect();
            format!("these lines are not {expected} and were left out; the first is {first:?}")
        });
    }
}
