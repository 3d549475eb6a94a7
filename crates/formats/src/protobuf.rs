//! The protobuf wire format, read without copying and written without intermediate messages.
//!
//! Formats name the fields that they use by number, and step over the rest.

pub(crate) mod message;

use std::borrow::Cow;

/// The bytes are not a sequence of whole fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Varint(u64),
    Fixed64(u64),
    Fixed32(u32),
    Bytes(&'a [u8]),
}

impl<'a> Value<'a> {
    /// Any number as its bits; 0 for bytes.
    #[inline]
    pub fn uint(self) -> u64 {
        match self {
            Self::Varint(value) | Self::Fixed64(value) => value,
            Self::Fixed32(value) => value.into(),
            Self::Bytes(_) => 0,
        }
    }

    /// An `int64`.
    #[inline]
    pub fn int(self) -> i64 {
        self.uint() as i64
    }

    /// An `int32`, whether or not the writer extended its sign.
    #[inline]
    pub fn int32(self) -> i32 {
        self.uint() as i32
    }

    /// A `double` or a `float`.
    pub fn float(self) -> f64 {
        match self {
            Self::Fixed32(bits) => f32::from_bits(bits).into(),
            other => f64::from_bits(other.uint()),
        }
    }

    /// A string, bytes or message; empty for a number.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        if let Self::Bytes(bytes) = self { bytes } else { &[] }
    }

    pub fn text(self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.bytes())
    }

    /// The fields of a nested message.
    #[inline]
    pub fn fields(self) -> Fields<'a> {
        Fields::new(self.bytes())
    }

    /// The numbers of one occurrence of a repeated field, packed or not.
    #[inline]
    pub fn varints(self) -> impl Iterator<Item = u64> + 'a {
        let mut single = if let Self::Varint(value) = self { Some(value) } else { None };
        let mut packed = self.bytes();
        std::iter::from_fn(move || single.take().or_else(|| read_varint(&mut packed)))
    }

    /// Adds one occurrence of a repeated field to its packed numbers, which are copied only if there are several.
    pub fn pack_onto(self, packed: &mut Cow<'a, [u8]>) {
        match self {
            Self::Bytes(first) if packed.is_empty() => *packed = first.into(),
            _ => {
                let mut writer = Writer { bytes: std::mem::take(packed).into_owned() };
                // An unfinished number must not run into the next one.
                while writer.bytes.pop_if(|byte| *byte >= 0x80).is_some() {}
                self.varints().for_each(|number| writer.varint(number));
                *packed = writer.bytes.into();
            }
        }
    }
}

/// Iterates over the `(number, value)` pairs of a message. It stops at bytes that are no field; [`Fields::finish`]
/// tells whether that happened.
#[derive(Clone, Debug)]
pub struct Fields<'a> {
    rest: &'a [u8],
}

impl<'a> Fields<'a> {
    #[inline]
    pub fn new(message: &'a [u8]) -> Self {
        Self { rest: message }
    }

    /// The bytes after the last field returned.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Call after iterating.
    #[inline]
    pub fn finish(&self) -> Result<(), Malformed> {
        if self.rest.is_empty() { Ok(()) } else { Err(Malformed) }
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = (u32, Value<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        // Most fields start with a tag of one byte and a number or length of one byte.
        if let Some((&[tag @ 8..=0xff, small], mut rest)) = self.rest.split_first_chunk()
            && u16::from_le_bytes([tag, small]) & 0x8085 == 0
        {
            let value = match tag & 0b010 {
                0 => Value::Varint(small.into()),
                _ => Value::Bytes(rest.split_off(..small.into())?),
            };
            self.rest = rest;
            return Some(((tag >> 3).into(), value));
        }
        let mut rest = self.rest;
        let tag = read_varint(&mut rest)?;
        let number = u32::try_from(tag >> 3).ok().filter(|&number| number != 0)?;
        // The two common types both go on with a varint. Telling them by their bits spares an indirect jump.
        let value = if tag & 0b101 == 0 {
            let varint = read_varint(&mut rest)?;
            if tag & 0b010 == 0 {
                Value::Varint(varint)
            } else {
                Value::Bytes(rest.split_off(..varint.try_into().ok()?)?)
            }
        } else {
            match tag & 7 {
                1 => Value::Fixed64(u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?)),
                5 => Value::Fixed32(u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?)),
                _ => return None,
            }
        };
        self.rest = rest;
        Some((number, value))
    }
}

#[inline(always)]
pub fn read_varint(bytes: &mut &[u8]) -> Option<u64> {
    if let [byte @ ..0x80, rest @ ..] = *bytes {
        *bytes = rest;
        return Some((*byte).into());
    }
    if let [low, high @ ..0x80, rest @ ..] = *bytes {
        *bytes = rest;
        return Some(u64::from(low & 0x7f) | u64::from(*high) << 7);
    }
    let mut value = 0;
    for (index, &byte) in bytes.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *bytes = &bytes[index + 1..];
            return Some(value);
        }
    }
    None
}

/// Builds a message field by field.
#[derive(Clone, Debug, Default)]
pub struct Writer {
    pub bytes: Vec<u8>,
}

impl Writer {
    #[inline]
    pub fn uint(&mut self, field: u32, value: u64) -> &mut Self {
        self.varint(u64::from(field) << 3);
        self.varint(value);
        self
    }

    /// An `int32` or `int64`.
    #[inline]
    pub fn int(&mut self, field: u32, value: i64) -> &mut Self {
        self.uint(field, value as u64)
    }

    pub fn fixed64(&mut self, field: u32, value: u64) -> &mut Self {
        self.varint(u64::from(field) << 3 | 1);
        self.bytes.extend(value.to_le_bytes());
        self
    }

    pub fn double(&mut self, field: u32, value: f64) -> &mut Self {
        self.fixed64(field, value.to_bits())
    }

    /// A string, bytes or an encoded message.
    #[inline]
    pub fn bytes(&mut self, field: u32, value: impl AsRef<[u8]>) -> &mut Self {
        let value = value.as_ref();
        self.varint(u64::from(field) << 3 | 2);
        self.varint(value.len() as u64);
        self.bytes.extend_from_slice(value);
        self
    }

    #[inline]
    pub fn packed(&mut self, field: u32, values: impl IntoIterator<Item = u64>) -> &mut Self {
        self.message(field, |packed| values.into_iter().for_each(|value| packed.varint(value)))
    }

    /// Writes a nested message in place.
    #[inline]
    pub fn message(&mut self, field: u32, content: impl FnOnce(&mut Self)) -> &mut Self {
        self.varint(u64::from(field) << 3 | 2);
        // Most messages are short, so one byte is kept for the length and the content moves only if that is too few.
        let length_at = self.bytes.len();
        self.bytes.push(0);
        content(self);
        let length = self.bytes.len() - length_at - 1;
        if length < 0x80 {
            self.bytes[length_at] = length as u8;
        } else {
            let content_end = self.bytes.len();
            self.varint((length >> 7) as u64);
            let added = self.bytes.len() - content_end;
            self.bytes[length_at] = length as u8 | 0x80;
            self.bytes[length_at + 1..].rotate_right(added);
        }
        self
    }

    #[inline]
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.bytes.push(value as u8);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_the_bytes_of_the_specification() {
        let mut writer = Writer::default();
        writer.message(3, |inner| _ = inner.uint(1, 150)).packed(4, [3, 270]);
        assert_eq!(writer.bytes, [0x1a, 3, 0x08, 0x96, 0x01, 0x22, 3, 3, 0x8e, 0x02]);
    }

    #[test]
    fn an_unfinished_number_does_not_join_the_next_occurrence() {
        let mut packed = Cow::default();
        [Value::Bytes(&[0xe8, 0x07, 0x80]), Value::Varint(20)]
            .into_iter()
            .for_each(|value| value.pack_onto(&mut packed));
        assert!(Value::Bytes(&packed).varints().eq([1000, 20]));
    }

    #[test]
    fn long_messages_read_back_and_a_cut_one_is_noticed() {
        let mut writer = Writer::default();
        writer.packed(1, 0..20_000).int(2, -1);
        let fields: Vec<_> = Fields::new(&writer.bytes).collect();
        assert!(fields[0].1.varints().eq(0..20_000));
        assert_eq!(fields[1].1.int(), -1);
        let mut cut = Fields::new(&writer.bytes[..100]);
        assert_eq!((cut.next(), cut.finish()), (None, Err(Malformed)));
    }
}
