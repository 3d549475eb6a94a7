//! The fields of an event, which most events print as `key=value`.

use proftrace_model::trace::{EventTable, MAX_NAMED_FIELDS, Value};
use proftrace_model::{StringId, Strings};

use super::line::skip_blanks;
use super::numbers;
use crate::recent::{Recent, are_equal};

/// Each item of an array copies its key.
const MAX_ARRAY_KEY_BYTES: usize = 64;

#[inline(always)]
pub fn name_length(text: &[u8]) -> usize {
    const IN_NAME: [bool; 256] = {
        let (mut in_name, mut byte) = ([false; 256], 0);
        while byte < 128 {
            in_name[byte] = (byte as u8).is_ascii_alphanumeric() || matches!(byte as u8, b'_' | b'.');
            byte += 1;
        }
        in_name
    };
    text.iter().position(|&byte| !IN_NAME[usize::from(byte)]).unwrap_or(text.len())
}

/// A key, and all that follows its equals sign.
type Pair<'a> = (&'a [u8], &'a [u8]);

/// The pair that a text starts with.
#[inline(always)]
fn split_key(text: &[u8]) -> Option<Pair<'_>> {
    let text = text.strip_prefix(b"[").unwrap_or(text);
    let (key, rest) = text.split_at(name_length(text));
    let value = rest.strip_prefix(b"=").or_else(|| rest.strip_prefix(b" = "))?;
    (!key.first()?.is_ascii_digit()).then_some((key, value))
}

/// Writes the fields of the event that was just pushed.
pub struct Fields<'t> {
    pub table: &'t mut EventTable,
    pub strings: &'t mut Strings,
    pub recent_texts: &'t mut Recent<StringId>,
    /// Events repeat their fields in the same order, so this one is tried first.
    pub next: usize,
}

impl Fields<'_> {
    #[inline(always)]
    pub fn set(&mut self, key: &[u8], value: Value) {
        if self.table.fields.get(self.next).is_some_and(|field| are_equal(field.name.as_bytes(), key)) {
            self.set_next(value);
        } else {
            self.set_other(key, value);
        }
    }

    #[inline(always)]
    fn set_next(&mut self, value: Value) {
        self.table.set(self.next, value);
        self.next += 1;
    }

    #[inline(always)]
    pub fn set_text(&mut self, key: &[u8], text: &[u8]) {
        let text = self.text(text);
        self.set(key, text);
    }

    #[inline(always)]
    pub fn text(&mut self, text: &[u8]) -> Value {
        Value::Text(self.recent_texts.get(text, || self.strings.intern_bytes(text)))
    }

    #[cold]
    fn set_other(&mut self, key: &[u8], value: Value) {
        if let Some(field) = self.table.set_named(&String::from_utf8_lossy(key), value) {
            self.next = field + 1;
        }
    }

    /// Reads pairs, and keeps whatever is not one as the field `text`. With `pid_follows_comm`, a task's name runs to
    /// its number even if it looks like more pairs.
    #[inline]
    pub fn read_pairs(&mut self, body: &[u8], pid_follows_comm: bool) {
        let mut pair = split_key(body).or_else(|| self.read_preface(body));
        while let Some((key, text)) = pair {
            let is_comm = key.ends_with(b"comm");
            if !is_comm
                && let Some((value, length)) = self.number(key, text)
                && let Some(next) = self.after_number(&text[length..])
            {
                self.set(key, value);
                pair = next;
                continue;
            }
            let (mut value, next) = text_value(text, is_comm && pid_follows_comm);
            if !is_comm {
                value = value.strip_suffix(b" ==>").or_else(|| value.strip_suffix(b",")).unwrap_or(value);
            }
            match value {
                _ if is_comm => self.set_text(key, value),
                [b'{', items @ .., b'}'] => self.read_array(key, items),
                [inside @ .., b']'] if !inside.contains(&b'[') => self.set_text(key, inside),
                // As in binary traces, a code address is only its function.
                _ if key == b"caller" => self.set_text(key, value.split(|&byte| byte == b'+').next().unwrap_or(value)),
                _ => self.set_text(key, value),
            }
            pair = next;
        }
    }

    #[inline(always)]
    fn number(&self, key: &[u8], text: &[u8]) -> Option<(Value, usize)> {
        if key == b"clone_flags" {
            let (flags, length) = numbers::hexadecimal(text);
            return (length > 0).then_some((Value::unsigned(flags), length));
        }
        numbers::value(text)
    }

    /// The next pair if there is one, or `None` if the number was only the start of a text.
    #[inline(always)]
    fn after_number<'a>(&self, rest: &'a [u8]) -> Option<Option<Pair<'a>>> {
        if rest.is_empty() {
            return Some(None);
        }
        if let Some(field) = self.table.fields.get(self.next + 1)
            && let Some(([b' ', key @ .., b'='], value)) = rest.split_at_checked(field.name.len() + 2)
            && are_equal(key, field.name.as_bytes())
        {
            return Some(Some((key, value)));
        }
        let [b' ' | b',' | b']', rest @ ..] = rest else { return None };
        let rest = skip_blanks(rest);
        let skipped = [&b"[ns]"[..], b"[ms]", b"==>"].iter().find_map(|filler| rest.strip_prefix(*filler));
        match skipped.map_or(rest, skip_blanks) {
            [] => Some(None),
            rest => split_key(rest).map(Some),
        }
    }

    /// Reads what comes before the first pair, and returns that pair.
    #[cold]
    fn read_preface<'a>(&mut self, body: &'a [u8]) -> Option<Pair<'a>> {
        let (preface, pair) = text_value(body, false);
        let words = || preface.split(|&byte| byte == b' ');
        let is_key = |word: &[u8]| word.first().is_some_and(u8::is_ascii_alphabetic) && name_length(word) == word.len();
        let is_value = |word: &[u8]| word.first().is_some_and(|byte| byte.is_ascii_digit() || *byte == b'-');
        let pairs = || words().step_by(2).zip(words().skip(1).step_by(2));
        match words().count() {
            _ if preface.is_empty() => {}
            1 if pair.is_some() => self.set_text(b"name", preface),
            // File systems print `dev 8,0 ino 12 pos 0`.
            count if count >= 4 && count % 2 == 0 && pairs().all(|(key, value)| is_key(key) && is_value(value)) => {
                pairs().for_each(|(key, value)| self.set_word(key, value));
            }
            _ => self.set_text(b"text", preface),
        }
        pair
    }

    fn set_word(&mut self, key: &[u8], word: &[u8]) {
        match numbers::value(word) {
            Some((value, length)) if length == word.len() => self.set(key, value),
            _ => self.set_text(key, word),
        }
    }

    /// `load={1 2}` becomes `load0` and `load1`. An array that no table has room for stays one text.
    fn read_array(&mut self, key: &[u8], text: &[u8]) {
        let items = text.split(|byte| matches!(byte, b' ' | b',')).filter(|item| !item.is_empty());
        if key.len() > MAX_ARRAY_KEY_BYTES || items.clone().nth(MAX_NAMED_FIELDS).is_some() {
            return self.set_text(key, text);
        }
        for (index, item) in items.enumerate() {
            self.set_word(&[key, index.to_string().as_bytes()].concat(), item);
        }
    }
}

/// Splits a text at the next pair.
#[inline(always)]
fn text_value(text: &[u8], ends_at_pid: bool) -> (&[u8], Option<Pair<'_>>) {
    let pair_at = |blank: usize| (text[blank] == b' ').then(|| split_key(&text[blank + 1..]))?;
    let mut pairs = (0..text.len()).filter_map(|blank| Some((blank, pair_at(blank)?)));
    let Some(first) = pairs.next() else { return (text, None) };
    let is_pid = |(_, (key, _)): &(usize, Pair<'_>)| key.ends_with(b"pid");
    let (blank, pair) = if ends_at_pid && !is_pid(&first) { pairs.find(is_pid).unwrap_or(first) } else { first };
    (&text[..blank], Some(pair))
}
