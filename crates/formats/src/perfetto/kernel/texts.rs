//! Interns the text fields of kernel events, nearly all of which are a few thread names over and over.

use proftrace_model::trace::Value;
use proftrace_model::{StringId, Strings};

use crate::bytes::until_nul;

const SLOT_BITS: u32 = 8;

/// A text of up to 16 bytes as its length and its two ends, which overlap if it is shorter.
type Key = (usize, u64, u64);

/// Remembers recent short texts, which saves hashing, comparing and validating them as strings.
pub struct Texts(Box<[(Key, StringId); 1 << SLOT_BITS]>);

impl Default for Texts {
    fn default() -> Self {
        Self(Box::new([((0, 0, 0), StringId::EMPTY); _]))
    }
}

impl Texts {
    #[inline(always)]
    pub fn get(&mut self, bytes: &[u8], strings: &mut Strings) -> Value {
        let Some(key) = key(bytes) else { return Value::Text(intern(bytes, strings)) };
        let hash = (key.1 ^ key.2.rotate_left(29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let slot = &mut self.0[(hash >> (u64::BITS - SLOT_BITS)) as usize];
        if slot.0 != key {
            *slot = (key, intern(bytes, strings));
        }
        Value::Text(slot.1)
    }
}

#[inline(always)]
fn key(bytes: &[u8]) -> Option<Key> {
    let (first, last) = match bytes.len() {
        17.. => return None,
        8.. => (u64::from_le_bytes(*bytes.first_chunk()?), u64::from_le_bytes(*bytes.last_chunk()?)),
        4.. => (u32::from_le_bytes(*bytes.first_chunk()?).into(), u32::from_le_bytes(*bytes.last_chunk()?).into()),
        _ => (bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)), 0),
    };
    Some((bytes.len(), first, last))
}

/// Leaves out the newline that ends a marker, as the text formats do.
fn intern(bytes: &[u8], strings: &mut Strings) -> StringId {
    let text = until_nul(bytes);
    strings.intern_bytes(text.strip_suffix(b"\n").unwrap_or(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_that_differ_in_any_byte_stay_apart() {
        let (mut texts, mut strings) = (Texts::default(), Strings::default());
        for length in 0..20 {
            for changed in 0..=length {
                let text: String = (0..length).map(|index| if index == changed { 'b' } else { 'a' }).collect();
                let id = texts.get(text.as_bytes(), &mut strings).text().unwrap();
                assert_eq!(&strings[id], text);
            }
        }
    }
}
