//! One gzip member whose parts are compressed in parallel. Not every reader accepts a series of members.

use std::io::{self, Write};

use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};

/// The magic, the deflate method, no flags, no time and an unknown system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const EMPTY_LAST_BLOCK: [u8; 2] = [3, 0];

/// Deflate blocks that end on a whole byte and refer to nothing before them.
pub struct Part {
    blocks: Vec<u8>,
    checksum: Crc,
}

impl Part {
    pub fn compress(bytes: &[u8]) -> io::Result<Self> {
        let mut checksum = Crc::new();
        checksum.update(bytes);
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(bytes)?;
        Ok(Self { blocks: encoder.flush_finish()?, checksum })
    }
}

pub fn join(parts: &[Part], out: &mut dyn Write) -> io::Result<()> {
    let mut checksum = Crc::new();
    out.write_all(&HEADER)?;
    for part in parts {
        checksum.combine(&part.checksum);
        out.write_all(&part.blocks)?;
    }
    out.write_all(&EMPTY_LAST_BLOCK)?;
    out.write_all(&checksum.sum().to_le_bytes())?;
    out.write_all(&checksum.amount().to_le_bytes())
}
