//! Checked reading of binary fields. Every method returns `None` when the bytes run out.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Endian {
    #[default]
    Little,
    Big,
}

#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a> {
    rest: &'a [u8],
    endian: Endian,
}

macro_rules! read_integer {
    ($($name:ident),*) => {$(
        #[inline]
        pub fn $name(&mut self) -> Option<$name> {
            let (&bytes, rest) = self.rest.split_first_chunk()?;
            self.rest = rest;
            Some(match self.endian {
                Endian::Little => $name::from_le_bytes(bytes),
                Endian::Big => $name::from_be_bytes(bytes),
            })
        }
    )*};
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8], endian: Endian) -> Self {
        Self { rest: bytes, endian }
    }

    #[inline]
    pub fn little(bytes: &'a [u8]) -> Self {
        Self::new(bytes, Endian::Little)
    }

    read_integer!(u8, u16, u32, u64, i32);

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// Takes a length as files state it, so that a wild value fails here and not in an allocation.
    #[inline]
    pub fn take(&mut self, length: impl TryInto<usize>) -> Option<&'a [u8]> {
        let (taken, rest) = self.rest.split_at_checked(length.try_into().ok()?)?;
        self.rest = rest;
        Some(taken)
    }

    /// Takes `count` items of `size` bytes.
    #[inline]
    pub fn take_array(&mut self, count: u64, size: u64) -> Option<&'a [u8]> {
        self.take(count.checked_mul(size)?)
    }

    /// Cuts off the next bytes, to read inside them.
    #[inline]
    pub fn split(&mut self, length: impl TryInto<usize>) -> Option<Self> {
        Some(Self::new(self.take(length)?, self.endian))
    }

    /// Takes a string and its closing NUL, which is not returned.
    pub fn c_string(&mut self) -> Option<&'a [u8]> {
        let length = memchr::memchr(0, self.rest)?;
        Some(&self.take(length + 1)?[..length])
    }
}

/// The text of a field that is padded with NULs.
#[inline]
pub fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

/// The part of a file that an offset and a size name.
pub fn section(file: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    file.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?)
}
