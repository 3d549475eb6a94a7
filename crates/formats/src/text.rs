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
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let (fraction, dropped) = fraction.split_at_checked(places).unwrap_or((fraction, ""));
    let mut value = 0i64;
    for digit in whole.bytes().chain(fraction.bytes()) {
        value = value.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into())?;
    }
    let is_number = !whole.is_empty() && dropped.bytes().all(|byte| byte.is_ascii_digit());
    value.checked_mul(10i64.pow((places - fraction.len()) as u32)).filter(|_| is_number)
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
