//! Picks fields out of a message by number.

use proftrace_model::Pid;

use super::{Fields, Value};

/// An optional field. An absent one reads as zero or empty, as in protobuf.
#[derive(Clone, Copy, Debug, Default)]
pub struct Field<'a>(pub Option<Value<'a>>);

impl<'a> Field<'a> {
    #[inline]
    pub fn is_set(self) -> bool {
        self.0.is_some()
    }

    #[inline]
    pub fn uint(self) -> u64 {
        self.0.map_or(0, Value::uint)
    }

    #[inline]
    pub fn uint32(self) -> u32 {
        self.uint() as u32
    }

    #[inline]
    pub fn int(self) -> i64 {
        self.uint() as i64
    }

    /// A process or thread number, which some messages declare as signed and some as unsigned.
    #[inline]
    pub fn pid(self) -> Pid {
        (self.uint() as i32).into()
    }

    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.0.map_or(&[], Value::bytes)
    }

    pub fn text(self) -> std::borrow::Cow<'a, str> {
        String::from_utf8_lossy(self.bytes())
    }

    /// Reads the field only if it is there.
    #[inline]
    pub fn get<T>(self, read: impl FnOnce(Self) -> T) -> Option<T> {
        self.is_set().then(|| read(self))
    }

    #[inline]
    pub fn or(self, other: Self) -> Self {
        Self(self.0.or(other.0))
    }
}

/// The last value of each of the given fields.
#[inline]
pub fn pick<const N: usize>(message: &[u8], numbers: [u32; N]) -> [Field<'_>; N] {
    let mut picked = [Field(None); N];
    for (number, value) in Fields::new(message) {
        if let Some(index) = numbers.iter().position(|&wanted| wanted == number) {
            picked[index] = Field(Some(value));
        }
    }
    picked
}

pub fn field(message: &[u8], number: u32) -> Field<'_> {
    pick(message, [number])[0]
}

/// Each occurrence of a repeated field.
pub fn values(message: &[u8], number: u32) -> impl Iterator<Item = Value<'_>> {
    Fields::new(message).filter(move |field| field.0 == number).map(|field| field.1)
}

/// The strings or messages of a repeated field.
pub fn each(message: &[u8], number: u32) -> impl Iterator<Item = &[u8]> {
    values(message, number).map(Value::bytes)
}

/// The numbers of a repeated field, packed or not.
pub fn each_uint(message: &[u8], number: u32) -> impl Iterator<Item = u64> {
    values(message, number).flat_map(Value::varints)
}
