//! Reads compressed data within the limit for its size. If it breaks off, what came before is kept and the damage is
//! counted.

use std::io::{self, Read};
use std::ops::RangeInclusive;

use proftrace_model::{Problems, pages};

use crate::{Error, Result};

pub const GZIP: &[u8] = b"\x1f\x8b";
pub const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";

/// How much is inflated before it is stored.
const PIECE_BYTES: usize = 256 << 10;
/// A read that meets damage gives nothing, so each is short, and the first ones are shorter.
const READ_BYTES: RangeInclusive<u64> = 8 << 10..=32 << 10;

/// The most that compressed data may grow to. Real traces reach about 100 times, and raw stack copies a few hundred.
pub fn inflation_limit(compressed_size: usize) -> u64 {
    (compressed_size as u64).saturating_mul(1000).clamp(256 << 20, 16 << 30)
}

/// Reads a compressed stream to its end.
pub fn inflate(
    decoder: impl Read + Send,
    compressed_size: usize,
    what: &'static str,
    problems: &mut Problems,
) -> Result<Vec<u8>> {
    Stream::new(decoder, compressed_size, what).append_rest_to(Vec::new(), problems)
}

pub struct Stream<'a> {
    decoder: Box<dyn Read + Send + 'a>,
    what: &'static str,
    limit: u64,
    length: u64,
    end: Option<io::Result<()>>,
}

impl<'a> Stream<'a> {
    pub fn new(decoder: impl Read + Send + 'a, compressed_size: usize, what: &'static str) -> Self {
        let limit = inflation_limit(compressed_size);
        Self { decoder: Box::new(decoder.take(limit + 1)), what, limit, length: 0, end: None }
    }

    pub fn by_signature(bytes: &'a [u8], compressed_size: usize) -> Result<Option<Self>> {
        Ok(if bytes.starts_with(GZIP) {
            Some(Self::new(flate2::bufread::MultiGzDecoder::new(bytes), compressed_size, "gzip"))
        } else if bytes.starts_with(ZSTD) {
            Some(Self::new(zstd::Decoder::with_buffer(bytes)?, compressed_size, "zstd"))
        } else {
            None
        })
    }

    pub fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    pub fn is_past_limit(&self) -> bool {
        self.length > self.limit
    }

    /// Appends `count` bytes, or fewer if the stream ends or is damaged.
    pub fn append_to(&mut self, piece: &mut Vec<u8>, count: usize) {
        let mut filled = piece.len();
        if let Err(error) = piece.try_reserve(count) {
            return self.end = Some(Err(error.into()));
        }
        let wanted = filled + count;
        while filled < wanted && !self.has_ended() {
            piece.resize(wanted.min(filled + self.length.clamp(*READ_BYTES.start(), *READ_BYTES.end()) as usize), 0);
            match self.decoder.read(&mut piece[filled..]) {
                Ok(more @ 1..) => (filled, self.length) = (filled + more, self.length + more as u64),
                ended => self.end = Some(ended.map(drop)),
            }
        }
        piece.truncate(filled);
    }

    /// Getting new pages costs as much as decoding, so one core stores a piece while another decodes the next.
    pub fn append_rest_to(mut self, mut bytes: Vec<u8>, problems: &mut Problems) -> Result<Vec<u8>> {
        let [mut piece, mut next] = [Vec::new(), Vec::new()];
        rayon::scope(|_| {
            while !self.has_ended() || !piece.is_empty() {
                let store = || bytes.try_reserve(piece.len()).map(|()| pages::append(&mut bytes, &piece));
                rayon::join(|| self.append_to(&mut next, PIECE_BYTES), store).1?;
                piece.clear();
                std::mem::swap(&mut piece, &mut next);
            }
            io::Result::Ok(())
        })?;
        self.finish(problems).map(|()| bytes)
    }

    /// Judges how the stream ended.
    pub fn finish(self, problems: &mut Problems) -> Result<()> {
        let is_past_limit = self.is_past_limit();
        let Self { what, limit, length, end, .. } = self;
        match end.unwrap_or(Ok(())) {
            Ok(()) if is_past_limit => Err(Error::Limit(format!(
                "its {what} data expands to more than {} MiB, the limit for its size; decompress it first",
                limit >> 20
            ))),
            Ok(()) => Ok(()),
            Err(error) if error.kind() == io::ErrorKind::OutOfMemory => Err(error.into()),
            Err(error) if length == 0 => Err(Error::malformed(format!("its {what} data is damaged: {error}"))),
            Err(error) => {
                problems.damage("damaged_compression", 1, || {
                    format!(
                        "the {what} data breaks off after {length} bytes ({error}); copy the file again to get the rest"
                    )
                });
                Ok(())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::Input;

    #[test]
    fn a_stream_keeps_every_byte_wherever_it_ends_or_breaks_off() {
        for length in [1, PIECE_BYTES - 1, PIECE_BYTES, 2 * PIECE_BYTES, 3 * PIECE_BYTES + 1] {
            let content: Vec<u8> = (0..length).map(|index| (index % 251) as u8).collect();
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            gzip.write_all(&content).unwrap();
            let gzip = gzip.finish().unwrap();
            for cut in [0, 4] {
                let input = Input::from_bytes(gzip[..gzip.len() - cut].to_vec()).unwrap();
                assert!(*input == content, "{length} bytes, cut by {cut}");
                assert_eq!(input.problems().count("damaged_compression"), u64::from(cut > 0));
            }
            if length > 1 {
                let half = Input::from_bytes(gzip[..gzip.len() / 2].to_vec()).unwrap();
                assert!(content.starts_with(&half) && half.len() > length / 3, "{} of {length} bytes", half.len());
            }
        }
    }

    #[test]
    fn damage_costs_little_of_what_comes_before_it() {
        for length in [20_000, PIECE_BYTES - 1, 3 * PIECE_BYTES + 200_000] {
            let content: Vec<u8> = (0..length).map(|index| (index % 251) as u8).collect();
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            gzip.write_all(&content).and_then(|()| gzip.flush()).unwrap();
            // No block has the type 3.
            let input = Input::from_bytes([gzip.get_ref(), &[0x07; 9][..]].concat()).unwrap();
            assert!(content.starts_with(&input) && length - input.len() <= (length / 2).min(32 << 10), "{length}");
        }
    }
}
