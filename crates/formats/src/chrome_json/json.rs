//! A JSON reader that borrows from the text and can start anywhere in it.
//!
//! Traces are often printed by hand-written code, or cut by a crash. So this reader takes stray commas, `NaN` and raw
//! control characters, and returns `None` only where it cannot tell where a value ends.

use std::borrow::Cow;

#[derive(Clone)]
pub struct Json<'a> {
    text: &'a str,
    pub position: usize,
}

/// A value as the file spells it. It is empty for a member that is absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Raw<'a>(pub &'a str);

impl<'a> Json<'a> {
    pub fn at(text: &'a str, position: usize) -> Self {
        Self { text, position }
    }

    /// Moves past blanks and commas to the next byte, and returns it.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.position)? {
                ..=b' ' | b',' => self.position += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Moves past the next byte if it is that one.
    #[inline(always)]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.position += usize::from(found);
        found
    }

    /// Reads a member's name, still escaped, and its colon.
    #[inline(always)]
    pub fn key(&mut self) -> Option<&'a str> {
        self.eat(b'"').then_some(())?;
        let start = self.position;
        self.skip_string()?;
        let key = &self.text[start..self.position - 1];
        self.eat(b':').then_some(key)
    }

    /// Reads an object. `member` gets each name and must read its value.
    #[inline]
    pub fn object(&mut self, mut member: impl FnMut(&'a str, &mut Self) -> Option<()>) -> Option<()> {
        self.eat(b'{').then_some(())?;
        while !self.eat(b'}') {
            member(self.key()?, self)?;
        }
        Some(())
    }

    /// Reads an array. `element` must read one value.
    pub fn array(&mut self, mut element: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.eat(b'[').then_some(())?;
        while !self.eat(b']') {
            element(self)?;
        }
        Some(())
    }

    #[inline(always)]
    pub fn value(&mut self) -> Option<Raw<'a>> {
        let first = self.peek()?;
        let start = self.position;
        match first {
            b'"' => {
                self.position += 1;
                self.skip_string()?;
            }
            b'{' | b'[' => self.skip_nested()?,
            b'}' | b']' | b':' => return None,
            _ => {
                let ends_word =
                    |byte: &u8| !matches!(byte, b'-'..=b'9') && matches!(byte, 0..=b' ' | b',' | b'}' | b']');
                self.position += self.text.as_bytes()[start..].iter().position(ends_word)?;
            }
        }
        Some(Raw(&self.text[start..self.position]))
    }

    /// Moves from inside a string to just after it.
    #[inline(always)]
    fn skip_string(&mut self) -> Option<()> {
        // Most strings end within two words, where this beats both a plain loop and a vector search.
        for _ in 0..2 {
            let Some(word) = self.word() else { break };
            let (quotes, escapes) = (first_match(word, b'"'), first_match(word, b'\\'));
            if quotes | escapes == 0 {
                self.position += size_of_val(&word);
            } else if quotes.trailing_zeros() < escapes.trailing_zeros() {
                self.position += quotes.trailing_zeros() as usize / 8 + 1;
                return Some(());
            } else {
                break;
            }
        }
        self.skip_any_string()
    }

    #[inline(always)]
    fn word(&self) -> Option<u64> {
        self.text.as_bytes().get(self.position..)?.first_chunk().copied().map(u64::from_le_bytes)
    }

    fn skip_any_string(&mut self) -> Option<()> {
        let bytes = self.text.as_bytes();
        loop {
            let rest = bytes.get(self.position..)?;
            let Some(length) = memchr::memchr2(b'"', b'\\', rest) else {
                self.position = bytes.len();
                return None;
            };
            if rest[length] == b'"' {
                self.position += length + 1;
                return Some(());
            }
            self.position += length + 2;
        }
    }

    fn skip_nested(&mut self) -> Option<()> {
        let mut depth = 0usize;
        loop {
            let byte = *self.text.as_bytes().get(self.position)?;
            self.position += 1;
            match byte {
                b'"' => self.skip_string()?,
                b'{' | b'[' => depth += 1,
                b'}' | b']' if depth == 1 => return Some(()),
                b'}' | b']' => depth -= 1,
                _ => {}
            }
        }
    }
}

/// A word whose lowest set bit lies in the first of the bytes that equals `byte`, or 0 if none does.
#[inline(always)]
fn first_match(word: u64, byte: u8) -> u64 {
    const ONES: u64 = u64::MAX / 0xff;
    let differences = word ^ (ONES * u64::from(byte));
    differences.wrapping_sub(ONES) & !differences & (ONES << 7)
}

impl<'a> Raw<'a> {
    pub fn is_absent(self) -> bool {
        matches!(self.0, "" | "null")
    }

    pub fn is_string(self) -> bool {
        self.0.starts_with('"')
    }

    /// The value without any quotes, since writers put numbers and ids in strings at will.
    #[inline]
    pub fn bare(self) -> &'a str {
        self.0.strip_circumfix('"', '"').unwrap_or(self.0)
    }

    /// A string's text, or another value's spelling.
    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        if self.is_absent() { "".into() } else { unescape(self.bare()) }
    }

    pub fn int(self) -> Option<i64> {
        self.bare().parse().ok().or_else(|| self.bare().parse::<f64>().ok().map(|number| number.round() as i64))
    }

    /// Reads microseconds as nanoseconds. A float would lose them in times that count from 1970.
    #[inline]
    pub fn nanos(self) -> Option<i64> {
        let text = self.bare();
        match crate::text::split_decimal(text, 3) {
            Some((nanos, dropped)) => nanos.checked_add((dropped.first() >= Some(&b'5')).into()),
            None => Some((text.parse::<f64>().ok()? * 1e3).round()).filter(|n| n.abs() < 9e18).map(|n| n as i64),
        }
    }

    /// The named members of an object, with absent ones empty.
    pub fn members<const N: usize>(self, names: [&str; N]) -> [Raw<'a>; N] {
        let mut found = [Raw::default(); N];
        for (key, value) in self.entries() {
            if let Some(index) = names.iter().position(|&name| name == key) {
                found[index] = value;
            }
        }
        found
    }

    pub fn member(self, name: &str) -> Raw<'a> {
        self.members([name])[0]
    }

    /// The whole members of an object, or nothing for another value.
    pub fn entries(self) -> impl Iterator<Item = (&'a str, Raw<'a>)> {
        let mut json = Json::at(self.0, 0);
        let is_object = json.eat(b'{');
        std::iter::from_fn(move || if is_object { Some((json.key()?, json.value()?)) } else { None })
    }

    /// The whole elements of an array, or nothing for another value.
    pub fn elements(self) -> impl Iterator<Item = Raw<'a>> {
        let mut json = Json::at(self.0, 0);
        let is_array = json.eat(b'[');
        std::iter::from_fn(move || if is_array { json.value() } else { None })
    }
}

/// The text between a string's quotes. If its escapes are not JSON's, as in a bare Windows path, they stay.
#[inline]
pub fn unescape(text: &str) -> Cow<'_, str> {
    if !text.contains('\\') {
        return text.into();
    }
    serde_json::from_str(&format!("\"{text}\"")).map_or(text.into(), Cow::Owned)
}
