//! Cuts a data section into records, undoing compression and simpleperf's splitting on the way.

use proftrace_model::Problems;
use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use super::abi::record;
use crate::bytes::{Cursor, Endian};
use crate::{Error, Result};

pub const HEADER_BYTES: usize = 8;
const INFLATE_STEP_BYTES: usize = 256 << 10;
/// No recorder writes a record near this size; the largest real ones hold the kernel's symbols.
const MAX_JOINED_RECORD_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub kind: u32,
    pub misc: u16,
    /// The whole record with its header, and with the payload that follows some records outside their stated size.
    pub bytes: &'a [u8],
    pub(super) endian: Endian,
}

/// Why the bytes do not start with a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum NoRecord {
    Incomplete,
    Garbage,
}

impl<'a> Record<'a> {
    /// The record at the start of the bytes, as the kernel of a little-endian machine writes it.
    pub fn first_of(bytes: &'a [u8]) -> Option<Self> {
        Self::split(bytes, Endian::Little).ok()
    }

    #[inline]
    pub(super) fn at(bytes: &'a [u8], endian: Endian) -> Option<Self> {
        Self::split(bytes, endian).ok()
    }

    #[inline]
    fn split(bytes: &'a [u8], endian: Endian) -> Result<Self, NoRecord> {
        let mut cursor = Cursor::new(bytes, endian);
        let mut header = || Some((cursor.u32()?, cursor.u16()?, cursor.u16()?));
        let (kind, misc, size) = header().ok_or(NoRecord::Incomplete)?;
        let size = match (kind, u64::from(size)) {
            (1..record::HEADER_TRACING_DATA, size @ 8..) => size,
            // simpleperf reused this type for a record whose size includes its payload.
            (record::HEADER_TRACING_DATA, size @ (12 | 16)) => {
                size + u64::from(cursor.u32().ok_or(NoRecord::Incomplete)?)
            }
            (record::AUXTRACE, size @ 16..) => size.saturating_add(cursor.u64().ok_or(NoRecord::Incomplete)?),
            (record::FIRST_OF_SIMPLEPERF..=0xffff, low) => u64::from(misc) << 16 | low,
            (1..record::FIRST_OF_SIMPLEPERF, size) => size,
            _ => return Err(NoRecord::Garbage),
        };
        if size < HEADER_BYTES as u64 {
            return Err(NoRecord::Garbage);
        }
        Ok(Self { kind, misc, bytes: Cursor::little(bytes).take(size).ok_or(NoRecord::Incomplete)?, endian })
    }

    #[inline]
    pub fn body(&self) -> &'a [u8] {
        &self.bytes[HEADER_BYTES..]
    }

    #[inline]
    pub(super) fn fields(&self) -> Cursor<'a> {
        Cursor::new(self.body(), self.endian)
    }
}

/// Calls `visit` with each record of one stream, in constant memory. Bytes that are no whole record end the walk and
/// are counted as damage.
pub fn walk(
    data: &[u8],
    endian: Endian,
    problems: &mut Problems,
    visit: impl FnMut(Record<'_>) -> Result<()>,
) -> Result<()> {
    let mut walk = Walk { endian, visit, decoder: None, inflated: Vec::new(), pieces: Vec::new() };
    let mut rest = data;
    let mut stop = None;
    while !rest.is_empty() && stop.is_none() {
        stop = match Record::split(rest, endian) {
            Ok(record) => {
                read_ahead(rest);
                rest = &rest[record.bytes.len()..];
                walk.outer_record(record)?.err()
            }
            Err(NoRecord::Incomplete) => {
                // The front of a cut compressed record still holds whole blocks.
                let mut header = Cursor::new(rest, endian);
                if let (Some(kind @ (record::COMPRESSED | record::COMPRESSED2)), Some(_)) = (header.u32(), header.u32())
                {
                    _ = walk.outer_record(Record { kind, misc: 0, bytes: rest, endian })?;
                }
                Some(NoRecord::Incomplete)
            }
            Err(garbage) => Some(garbage),
        };
    }
    let unread = (rest.len() + walk.inflated.len() + walk.pieces.len()) as u64;
    let offset = data.len() - rest.len();
    match stop {
        Some(NoRecord::Garbage) => problems.damage("unreadable_bytes", unread.max(1), || {
            format!("what follows byte {offset} of the data is no record, so only the records before it were read; if this is a pipe, keep perf's messages out of it")
        }),
        _ => problems.damage("unreadable_bytes", unread, || {
            "the data ends inside a record; every whole record was read, and a full copy of the file would give the rest".to_owned()
        }),
    }
    Ok(())
}

/// Where a record starts is known only from the one before, so without this every header is a cache miss.
#[inline(always)]
pub(super) fn read_ahead(bytes: &[u8]) {
    const DISTANCE: usize = 4096;
    #[cfg(target_arch = "x86_64")]
    for line in 0..8 {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: every x86-64 CPU has SSE, and a prefetch accepts any address.
        unsafe { _mm_prefetch(bytes.as_ptr().wrapping_add(DISTANCE + 64 * line).cast(), _MM_HINT_T1) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    std::hint::black_box([0, 64, 128, 192].map(|line| bytes.get(DISTANCE + line).copied()));
}

struct Walk<Visit> {
    endian: Endian,
    visit: Visit,
    /// All compressed records of a stream continue one zstd stream.
    decoder: Option<Decoder<'static>>,
    /// The start of a record whose end is in a later compressed record.
    inflated: Vec<u8>,
    /// The pieces so far of a record that simpleperf split.
    pieces: Vec<u8>,
}

impl<Visit: FnMut(Record<'_>) -> Result<()>> Walk<Visit> {
    #[inline]
    fn outer_record(&mut self, record: Record<'_>) -> Result<Result<(), NoRecord>> {
        match record.kind {
            record::COMPRESSED => self.inflate(record.body()),
            record::COMPRESSED2 => {
                let mut fields = record.fields();
                let size = fields.u64().unwrap_or(0);
                self.inflate(fields.take(size).unwrap_or(fields.rest()))
            }
            _ => self.plain_record(record),
        }
    }

    #[inline]
    fn plain_record(&mut self, record: Record<'_>) -> Result<Result<(), NoRecord>> {
        match record.kind {
            record::SIMPLEPERF_SPLIT => self.pieces.extend_from_slice(record.body()),
            record::SIMPLEPERF_SPLIT_END => {
                let Some(joined) = Record::at(&self.pieces, self.endian) else { return Ok(Err(NoRecord::Garbage)) };
                (self.visit)(joined)?;
                self.pieces.clear();
            }
            _ => (self.visit)(record)?,
        }
        Ok(Ok(()))
    }

    fn inflate(&mut self, compressed: &[u8]) -> Result<Result<(), NoRecord>> {
        let mut decoder = self.decoder.take().map_or_else(Decoder::new, Ok)?;
        let mut inflated = std::mem::take(&mut self.inflated);
        let mut input = InBuffer::around(compressed);
        loop {
            if inflated.len() + self.pieces.len() > MAX_JOINED_RECORD_BYTES {
                return Err(Error::Limit(format!("it has a record of over {} MiB", MAX_JOINED_RECORD_BYTES >> 20)));
            }
            inflated.reserve(INFLATE_STEP_BYTES);
            let filled = inflated.len();
            if decoder.run(&mut input, &mut OutBuffer::around_pos(&mut inflated, filled)).is_err() {
                return Ok(Err(NoRecord::Garbage));
            }
            let drained = input.pos() == compressed.len() && inflated.len() < inflated.capacity();
            let mut used = 0;
            loop {
                match Record::split(&inflated[used..], self.endian) {
                    Ok(record) if self.plain_record(record)?.is_ok() => used += record.bytes.len(),
                    Err(NoRecord::Incomplete) => break,
                    _ => return Ok(Err(NoRecord::Garbage)),
                }
            }
            inflated.drain(..used);
            if drained {
                (self.decoder, self.inflated) = (Some(decoder), inflated);
                return Ok(Ok(()));
            }
        }
    }
}
