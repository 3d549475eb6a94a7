//! The framing of proftrace's private sections: a version, then a zstd frame that holds one protobuf message.

use std::io;

use proftrace_model::Problems;

use crate::bytes::Cursor;
use crate::inflate::{inflate, inflation_limit};
use crate::{Error, Result};

const VERSION: u32 = 1;
const COMPRESSION_LEVEL: i32 = 3;

pub fn pack(message: &[u8]) -> io::Result<Vec<u8>> {
    let mut content = VERSION.to_le_bytes().to_vec();
    zstd::stream::copy_encode(message, &mut content, COMPRESSION_LEVEL)?;
    Ok(content)
}

pub fn unpack(mut content: Cursor<'_>, problems: &mut Problems) -> Result<Vec<u8>> {
    let version = content.u32().unwrap_or(0);
    if version != VERSION {
        return Err(Error::malformed(format!(
            "they have version {version}, and this proftrace reads version {VERSION}; upgrade it"
        )));
    }
    inflate(zstd::Decoder::with_buffer(content.rest())?, content.rest().len(), "symbol", problems)
}

/// [`unpack`] limits a section by its own size. Inside gzip or another wrapper that can be more than the size of the
/// whole file, whose limit must hold too.
pub fn check_limit_of_file(content: &[u8], stored_size: usize) -> Result<()> {
    let frame = content.get(size_of_val(&VERSION)..).unwrap_or_default();
    if inflation_limit(frame.len()) <= inflation_limit(stored_size) {
        return Ok(());
    }
    match inflate(zstd::Decoder::with_buffer(frame)?, stored_size, "symbol", &mut Problems::default()) {
        Err(limit @ Error::Limit(_)) => Err(limit),
        // Damage is counted when the section is used.
        _ => Ok(()),
    }
}
