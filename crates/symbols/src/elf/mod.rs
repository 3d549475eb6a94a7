//! ELF files: their bytes, headers, sections and symbols.

mod compression;
mod describe;
mod image;
mod layout;
pub(crate) mod plt;
pub(crate) mod symbols;

pub(crate) use compression::LARGEST_UNPACKED_FILE;
pub use describe::{ElfDescription, ElfSymbol, describe_elf};
pub(crate) use image::Bytes;
pub use image::{Image, starts_threads_in_libc};
pub(crate) use layout::build_id_in_notes;
pub use layout::{ElfHeader, Section, Segment};

pub(crate) const MAGIC: &[u8] = b"\x7fELF";

/// The `size` bytes at `offset`, if they are all there.
pub(crate) fn slice_at(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?)
}

#[inline]
pub(crate) fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// A little-endian word of 4 or 8 bytes.
#[inline]
pub(crate) fn word_at(bytes: &[u8], offset: usize, word_size: usize) -> Option<u64> {
    match word_size {
        8 => Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?)),
        _ => u32_at(bytes, offset).map(u64::from),
    }
}

/// The text at `offset`, up to its terminating zero.
pub(crate) fn string_at(bytes: &[u8], offset: usize) -> &[u8] {
    let rest = bytes.get(offset..).unwrap_or_default();
    &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())]
}
