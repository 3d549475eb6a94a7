//! Compressed sections and files.

use std::io::Read;

use flate2::bufread::{GzDecoder, ZlibDecoder};
use object::elf::{CompressionType, ELFCOMPRESS_ZLIB, ELFCOMPRESS_ZSTD};

use super::{MAGIC, u32_at, word_at};

/// The most that a compressed file may unpack to.
pub(crate) const LARGEST_UNPACKED_FILE: u64 = 1 << 30;
/// Debug sections seldom shrink by more than this, so a larger claim gets no memory in advance.
const USUAL_RATIO: u64 = 8;
/// Beyond this size, nothing is unpacked to more than zlib's own greatest ratio. zstd and xz could go far higher.
const ALWAYS_UNPACKED: u64 = 256 << 20;
const GREATEST_RATIO: u64 = 1032;

/// Unpacks a section that starts with a compression header of three words: the method, the size and the alignment.
pub fn unpack_section(stored: &[u8], word_size: usize, limit: u64) -> Option<Vec<u8>> {
    let size = word_at(stored, word_size, word_size)?.min(limit);
    let packed = stored.get(3 * word_size..)?;
    match CompressionType(u32_at(stored, 0)?) {
        ELFCOMPRESS_ZLIB => read(ZlibDecoder::new(packed), packed, size),
        ELFCOMPRESS_ZSTD => read(zstd::Decoder::with_buffer(packed).ok()?, packed, size),
        _ => None,
    }
}

/// Unpacks a `.zdebug_*` section.
pub fn unpack_gnu_section(stored: &[u8], limit: u64) -> Option<Vec<u8>> {
    let (size, packed) = stored.strip_prefix(b"ZLIB")?.split_first_chunk()?;
    read(ZlibDecoder::new(packed), packed, u64::from_be_bytes(*size).min(limit))
}

/// Unpacks an ELF file from xz, zstd or gzip. Anything else gives `None`.
pub fn unpack_file(packed: &[u8]) -> Option<Vec<u8>> {
    let mut decoder: Box<dyn Read> = match packed {
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Box::new(lzma_rust2::XzReader::new(packed, true)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(packed).ok()?),
        [0x1f, 0x8b, ..] => Box::new(GzDecoder::new(packed)),
        _ => return None,
    };
    let mut magic = [0; MAGIC.len()];
    decoder.read_exact(&mut magic).ok().filter(|()| magic == MAGIC)?;
    read(MAGIC.chain(decoder), packed, LARGEST_UNPACKED_FILE)
}

fn read(decoder: impl Read, packed: &[u8], size: u64) -> Option<Vec<u8>> {
    let size = size.min(ALWAYS_UNPACKED.max(packed.len() as u64 * GREATEST_RATIO));
    let mut bytes = Vec::with_capacity(size.min(packed.len() as u64 * USUAL_RATIO) as usize);
    decoder.take(size).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_section_that_claims_a_terabyte_stops_growing() {
        let header = [ELFCOMPRESS_ZSTD.0.into(), 1_u64 << 40, 1].map(u64::to_le_bytes).concat();
        let frames = zstd::encode_all(&vec![0; 1 << 20][..], 1).unwrap().repeat(1024);
        let section = unpack_section(&[header, frames].concat(), 8, u64::MAX).unwrap();
        assert_eq!(section.len() as u64, ALWAYS_UNPACKED);
    }
}
