//! Writes each entry of a dump as hiperf's text or as one line of JSON, from one description of both.
//!
//! A template is the text itself, with `{key}` where a value goes. JSON keeps only the keys and the values. `{key:x}`
//! is hexadecimal, which JSON gets as a string because many of its readers round large numbers, and `{key:16x}` or
//! `{key:2}` pads the text with zeros. A value without a key is an element of a list.

use std::fmt::NumBuffer;
use std::io::{self, Write};

use super::Syntax;

const FLUSH_BYTES: usize = 128 << 10;

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Unsigned(u64),
    Signed(i64),
    Text(&'a str),
}

macro_rules! value_from {
    ($variant:ident: $($type:ty),*) => {$(
        impl From<$type> for Value<'_> {
            #[inline]
            fn from(number: $type) -> Self {
                Self::$variant(number as _)
            }
        }
    )*};
}
value_from!(Unsigned: bool, u8, u16, u32, u64, usize);
value_from!(Signed: i32, i64);

impl<'a, Text: AsRef<str> + ?Sized> From<&'a Text> for Value<'a> {
    fn from(text: &'a Text) -> Self {
        Self::Text(text.as_ref())
    }
}

/// Calls [`Printer::fields`] with values of mixed types.
macro_rules! put {
    ($out:expr, $template:expr $(, $value:expr)* $(,)?) => {
        $out.fields($template, &[$($value.into()),*])
    };
}
pub(super) use put;

pub struct Printer {
    is_json: bool,
    bytes: Vec<u8>,
}

impl Printer {
    pub fn new(syntax: Syntax) -> Self {
        Self { is_json: syntax == Syntax::JsonLines, bytes: Vec::new() }
    }

    /// One part of the dump that is complete in itself.
    #[inline]
    pub fn entry(&mut self, kind: &str, content: impl FnOnce(&mut Self)) {
        if self.is_json {
            self.bytes.extend([b"{\"entry\":\"", kind.as_bytes(), b"\""].into_iter().flatten());
        }
        content(self);
        if self.is_json {
            self.bytes.extend_from_slice(b"}\n");
        }
    }

    pub fn object(&mut self, key: &str, content: impl FnOnce(&mut Self)) {
        self.enclose(key, *b"{}", content);
    }

    pub fn list<Item>(
        &mut self,
        key: &str,
        items: impl IntoIterator<Item = Item>,
        mut element: impl FnMut(&mut Self, Item),
    ) {
        self.enclose(key, *b"[]", |out| items.into_iter().for_each(|item| element(out, item)));
    }

    /// A list whose elements have several fields.
    pub fn rows<Item>(
        &mut self,
        key: &str,
        items: impl IntoIterator<Item = Item>,
        mut row: impl FnMut(&mut Self, Item),
    ) {
        self.list(key, items, |out, item| out.object("", |out| row(out, item)));
    }

    #[inline]
    fn enclose(&mut self, key: &str, [open, close]: [u8; 2], content: impl FnOnce(&mut Self)) {
        if self.is_json {
            self.key(key.as_bytes());
            self.bytes.push(open);
        }
        content(self);
        if self.is_json {
            self.bytes.push(close);
        }
    }

    /// For what JSON says by its structure.
    #[inline]
    pub fn only_text(&mut self, content: impl FnOnce(&mut Self)) {
        if !self.is_json {
            content(self);
        }
    }

    /// For what the text says by its position.
    #[inline]
    pub fn only_json(&mut self, content: impl FnOnce(&mut Self)) {
        if self.is_json {
            content(self);
        }
    }

    /// Returns the bytes that `content` prints, for [`Printer::repeat`] to print in the same kind of place.
    pub fn capture(&mut self, content: impl FnOnce(&mut Self)) -> Box<[u8]> {
        let start = self.bytes.len();
        content(self);
        self.bytes[start..].into()
    }

    #[inline]
    pub fn repeat(&mut self, captured: &[u8]) {
        self.bytes.extend_from_slice(captured);
    }

    /// Inlined so that the compiler can take each template apart.
    #[inline(always)]
    pub fn fields(&mut self, template: &str, values: &[Value<'_>]) {
        let mut rest = template.as_bytes();
        for &value in values {
            let mut until = |mark: u8| {
                let (before, after) = rest.split_at(rest.iter().position(|&byte| byte == mark).unwrap_or(rest.len()));
                rest = after.get(1..).unwrap_or_default();
                before
            };
            let (literal, field) = (until(b'{'), until(b'}'));
            let (key, format) = field.split_at(field.iter().position(|&byte| byte == b':').unwrap_or(field.len()));
            let digits = format.iter().filter(|byte| byte.is_ascii_digit());
            let width = digits.fold(0, |width, digit| width * 10 + usize::from(digit - b'0'));
            if self.is_json {
                self.json_field(key, value, format.ends_with(b"x"));
            } else {
                self.bytes.extend_from_slice(literal);
                self.text_value(value, width, format.ends_with(b"x"));
            }
        }
        if !self.is_json {
            self.bytes.extend_from_slice(rest);
        }
    }

    #[inline]
    fn key(&mut self, key: &[u8]) {
        if !matches!(self.bytes.last(), Some(b'{' | b'[')) {
            self.bytes.push(b',');
        }
        if !key.is_empty() {
            self.bytes.push(b'"');
            self.bytes.extend_from_slice(key);
            self.bytes.extend_from_slice(b"\":");
        }
    }

    fn json_field(&mut self, key: &[u8], value: Value<'_>, is_hex: bool) {
        self.key(key);
        match value {
            Value::Unsigned(number) if is_hex => {
                self.bytes.extend_from_slice(b"\"0x");
                self.hex(number, 0);
                self.bytes.push(b'"');
            }
            // Writing a string to memory cannot fail.
            Value::Text(text) => _ = serde_json::to_writer(&mut self.bytes, text),
            number => self.text_value(number, 0, false),
        }
    }

    #[inline]
    fn text_value(&mut self, value: Value<'_>, width: usize, is_hex: bool) {
        let (mut unsigned, mut signed) = (NumBuffer::new(), NumBuffer::new());
        let text = match value {
            Value::Unsigned(number) if is_hex => return self.hex(number, width),
            Value::Unsigned(number) => number.format_into(&mut unsigned),
            Value::Signed(number) => number.format_into(&mut signed),
            Value::Text(text) => return self.printable(text),
        };
        (text.len()..width).for_each(|_| self.bytes.push(b'0'));
        self.bytes.extend_from_slice(text.as_bytes());
    }

    /// Text from a file must not move the cursor or pass for a line of the dump.
    fn printable(&mut self, text: &str) {
        for piece in text.split_inclusive(char::is_control) {
            let plain = piece.trim_end_matches(char::is_control);
            self.bytes.extend_from_slice(plain.as_bytes());
            self.bytes.extend(piece[plain.len()..].escape_default().map(|escaped| escaped as u8));
        }
    }

    #[inline]
    fn hex(&mut self, number: u64, width: usize) {
        let length = (number.max(1).ilog2() as usize / 4 + 1).max(width);
        let aligned = number << (64 - 4 * length);
        let digits: [u8; 16] = std::array::from_fn(|at| b"0123456789abcdef"[(aligned >> (60 - 4 * at)) as usize & 15]);
        // A copy of fixed size is much faster than one of the exact length.
        self.bytes.extend_from_slice(&digits);
        self.bytes.truncate(self.bytes.len() - (digits.len() - length));
    }

    /// Call it between entries.
    #[inline]
    pub fn flush_if_full(&mut self, sink: &mut dyn Write) -> io::Result<()> {
        if self.bytes.len() < FLUSH_BYTES { Ok(()) } else { self.flush(sink) }
    }

    pub fn flush(&mut self, sink: &mut dyn Write) -> io::Result<()> {
        sink.write_all(&self.bytes)?;
        self.bytes.clear();
        Ok(())
    }
}

/// The names of the bits that are set, with commas between them. A bit without a name shows as its number.
pub fn bit_names(bits: u64, names: &[&str]) -> String {
    let name = |bit: usize| names.get(bit).filter(|name| !name.is_empty()).map(|&name| name.to_owned());
    let set = (0..64).filter(|bit| bits >> bit & 1 != 0);
    set.map(|bit| name(bit).unwrap_or_else(|| format!("bit{bit}"))).collect::<Vec<_>>().join(",")
}
