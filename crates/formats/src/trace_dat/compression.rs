//! The compressed blocks of version 7. Each is its compressed size, its plain size and its data.

use std::io::Read;

use crate::bytes::{Cursor, Endian};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compression {
    #[default]
    None,
    Zlib,
    Zstd,
}

/// A block's data and its plain size.
pub fn take_block<'a>(cursor: &mut Cursor<'a>) -> Option<(&'a [u8], u32)> {
    let (size, plain_size) = (cursor.u32()?, cursor.u32()?);
    Some((cursor.take(size)?, plain_size))
}

/// Splits a CPU's blocks into runs that expand to about `wanted` bytes, and adds up their plain sizes.
pub fn group_chunks(bytes: &[u8], endian: Endian, wanted: usize) -> (Vec<&[u8]>, u64) {
    let mut cursor = Cursor::new(bytes, endian);
    let count = cursor.u32().unwrap_or(0);
    let (mut groups, mut rest, mut total, mut grouped) = (Vec::new(), cursor.rest(), 0, 0);
    for left in (0..count).rev() {
        let Some((_, plain_size)) = take_block(&mut cursor) else {
            groups.push(rest);
            break;
        };
        total += u64::from(plain_size);
        if left == 0 || total - grouped >= wanted as u64 {
            groups.push(&rest[..rest.len() - cursor.rest().len()]);
            (rest, grouped) = (cursor.rest(), total);
        }
    }
    (groups, total)
}

impl Compression {
    pub fn named(name: &[u8]) -> Result<Self> {
        match name {
            b"none" => Ok(Self::None),
            b"zlib" => Ok(Self::Zlib),
            b"zstd" => Ok(Self::Zstd),
            _ => Err(Error::malformed("its compression is unknown; run `trace-cmd convert --compression none` on it")),
        }
    }

    /// Appends a block's content, unless the block is damaged.
    pub fn expand(self, (data, plain_size): (&[u8], u32), plain: &mut Vec<u8>) -> Option<()> {
        let before = plain.len();
        let read = match self {
            Self::None => return None,
            Self::Zlib => flate2::bufread::ZlibDecoder::new(data).take(plain_size.into()).read_to_end(plain),
            Self::Zstd => zstd::Decoder::with_buffer(data).ok()?.take(plain_size.into()).read_to_end(plain),
        };
        let whole = read.is_ok_and(|size| size == plain_size as usize);
        plain.truncate(if whole { plain.len() } else { before });
        whole.then_some(())
    }

    /// The content of a run of blocks, and whether all of them were sound.
    pub fn expand_chunks(self, bytes: &[u8], endian: Endian) -> (Vec<u8>, bool) {
        let (mut cursor, mut plain) = (Cursor::new(bytes, endian), Vec::new());
        while !cursor.is_empty() {
            if take_block(&mut cursor).and_then(|block| self.expand(block, &mut plain)).is_none() {
                return (plain, false);
            }
        }
        (plain, true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sound_zlib_blocks_before_a_damaged_one_are_kept() {
        // Python's zlib.compress(b"page").
        let block =
            [&12_u32.to_le_bytes()[..], &4_u32.to_le_bytes(), b"\x78\x9c\x2b\x48\x4c\x4f\x05\x00\x04\x1a\x01\x9e"]
                .concat();
        let blocks = block.repeat(2);
        assert_eq!(Compression::Zlib.expand_chunks(&blocks, Endian::Little), (b"pagepage".to_vec(), true));
        assert_eq!(Compression::Zlib.expand_chunks(&blocks[..35], Endian::Little), (b"page".to_vec(), false));
    }
}
