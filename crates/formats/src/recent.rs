//! Short texts that come over and over, such as the names of threads, events and fields.

const SLOT_BITS: u32 = 8;

/// A text of up to 16 bytes as its length and its two ends, which overlap if it is shorter.
type Key = (usize, u64, u64);

/// Remembers what recent short texts stood for, which saves hashing, comparing and validating them as strings.
pub struct Recent<T>(Box<[(Key, T); 1 << SLOT_BITS]>);

impl<T: Copy + Default> Default for Recent<T> {
    fn default() -> Self {
        Self(Box::new([((usize::MAX, 0, 0), T::default()); _]))
    }
}

impl<T: Copy> Recent<T> {
    /// `look_up` must always give the same for the same bytes.
    #[inline(always)]
    pub fn get(&mut self, bytes: &[u8], look_up: impl FnOnce() -> T) -> T {
        let slot = key(bytes).map(|key| {
            let hash = (key.1 ^ key.2.rotate_left(29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            (key, &mut self.0[(hash >> (u64::BITS - SLOT_BITS)) as usize])
        });
        match slot {
            Some((key, slot)) if slot.0 == key => slot.1,
            slot => {
                let value = look_up();
                slot.into_iter().for_each(|(key, slot)| *slot = (key, value));
                value
            }
        }
    }
}

/// Compares without a call to `memcmp`, if the texts are short.
#[inline(always)]
pub fn are_equal(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && key(a).map_or_else(|| a == b, |short| Some(short) == key(b))
}

#[inline(always)]
fn key(bytes: &[u8]) -> Option<Key> {
    let (first, last) = match *bytes {
        _ if bytes.len() > 16 => return None,
        _ if let Some((first, last)) = bytes.first_chunk().zip(bytes.last_chunk()) => {
            (u64::from_le_bytes(*first), u64::from_le_bytes(*last))
        }
        _ if let Some((first, last)) = bytes.first_chunk().zip(bytes.last_chunk()) => {
            (u32::from_le_bytes(*first).into(), u32::from_le_bytes(*last).into())
        }
        [] => (0, 0),
        [first, ..] => (u16::from_le_bytes([first, bytes[bytes.len() / 2]]).into(), bytes[bytes.len() - 1].into()),
    };
    Some((bytes.len(), first, last))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_that_differ_in_any_byte_stay_apart() {
        let text = |(length, changed)| -> Vec<u8> { (0..length).map(|index| u8::from(index == changed)).collect() };
        let cases = || (0..20_usize).flat_map(|length| (0..=length).map(move |changed| (length, changed)));
        let mut recent = Recent::default();
        for (a, b) in cases().flat_map(|a| cases().map(move |b| (a, b))) {
            assert_eq!(are_equal(&text(a), &text(b)), a == b);
            assert_eq!([a, b].map(|case| recent.get(&text(case), || case)), [a, b]);
        }
    }
}
