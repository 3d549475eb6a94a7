//! Cuts a trace into packets, and takes compressed packets out of their wrappers.

use std::io::Read;
use std::ops::Range;

use proftrace_model::Problems;
use rayon::prelude::*;

use super::schema::{packet, sequence_flag, trace};
use crate::inflate::inflation_limit;
use crate::protobuf::{Fields, Value, Writer, read_varint};
use crate::{Error, Input, Result};

/// The tag of `Trace.packet`.
const PACKET_TAG: u8 = 0x0a;

/// Ends a packet that the tracing service writes now and then, so that a reader can find its way after damage.
const SYNC_MARKER: &[u8] = b"\x82\x47\x7a\x76\xb2\x8d\x42\xba\x81\xdc\x33\x32\x6d\x57\xa0\x79";

pub const PART_BYTES: usize = 64 << 10;
/// Track events, the most numerous packets, take 16 bytes or more.
pub const USUAL_COUNT_IN_PART: usize = PART_BYTES / 16;

/// How many compressed packets, of about 500 KB each, are inflated side by side.
const BATCH: usize = 16;

/// One `TracePacket`, split into the fields that any packet may have and its payload.
#[derive(Clone, Copy, Debug, Default)]
pub struct Packet<'a> {
    pub bytes: &'a [u8],
    /// The payload's field number, or 0.
    pub kind: u32,
    pub payload: &'a [u8],
    pub timestamp: Option<u64>,
    pub clock: Option<u32>,
    pub sequence: u32,
    pub flags: u32,
    pub previous_dropped: bool,
    pub has_interned_data: bool,
    pub has_defaults: bool,
    /// Not 0 for a packet that was relayed from another machine.
    pub machine: u32,
}

impl<'a> Packet<'a> {
    /// Returns `None` unless the bytes are whole fields.
    #[inline(always)]
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut parsed = Self { bytes, ..Self::default() };
        let mut fields = Fields::new(bytes);
        for (number, value) in &mut fields {
            match (number, value) {
                (packet::TIMESTAMP, _) => parsed.timestamp = Some(value.uint()),
                (packet::CLOCK_ID, _) => parsed.clock = Some(value.uint() as u32).filter(|&clock| clock != 0),
                (packet::SEQUENCE_ID, _) => parsed.sequence = value.uint() as u32,
                (packet::SEQUENCE_FLAGS, _) => parsed.flags |= value.uint() as u32,
                (packet::STATE_CLEARED, Value::Varint(1)) => parsed.flags |= sequence_flag::STATE_CLEARED,
                (packet::PREVIOUS_DROPPED, _) => parsed.previous_dropped = value.uint() != 0,
                (packet::INTERNED_DATA, _) => parsed.has_interned_data = true,
                (packet::DEFAULTS, _) => parsed.has_defaults = true,
                (packet::MACHINE_ID, _) => parsed.machine = value.uint() as u32,
                (_, Value::Bytes(payload)) => (parsed.kind, parsed.payload) = (number, payload),
                _ => {}
            }
        }
        fields.finish().ok().map(|()| parsed)
    }

    pub fn clears_state(&self) -> bool {
        self.flags & sequence_flag::STATE_CLEARED != 0
    }

    /// Whether it resets its sequence's state or sets its defaults.
    pub fn changes_state(&self) -> bool {
        self.previous_dropped || self.clears_state() || self.has_defaults
    }

    pub fn is_compressed(&self) -> bool {
        matches!(self.kind, packet::DEFLATED_PACKETS | packet::ZSTD_PACKETS)
    }
}

/// Where a part of the file starts.
pub fn offset_in(file: &[u8], part: &[u8]) -> usize {
    part.as_ptr().addr() - file.as_ptr().addr()
}

/// Cuts a trace between packets.
pub fn split(file: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut rest = file;
    std::iter::from_fn(move || {
        let start = file.len() - rest.len();
        while file.len() - rest.len() < start + PART_BYTES && !rest.is_empty() {
            let mut fields = Fields::new(rest);
            rest = match fields.next() {
                Some((trace::PACKET, Value::Bytes(_))) => fields.rest(),
                _ => after_marker(rest).unwrap_or_default(),
            };
        }
        Some(start..file.len() - rest.len()).filter(|part| !part.is_empty())
    })
}

/// Where reading can go on after damage.
fn after_marker(bytes: &[u8]) -> Option<&[u8]> {
    memchr::memmem::find(bytes, SYNC_MARKER).map(|marker| &bytes[marker + SYNC_MARKER.len()..])
}

/// Calls `visit` with each sound packet in a part of the file, and counts what lies between them.
#[inline(always)]
pub fn for_each<'a>(file: &'a [u8], part: Range<usize>, problems: &mut Problems, mut visit: impl FnMut(&Packet<'a>)) {
    let mut rest = &file[part];
    while !rest.is_empty() {
        let offset = offset_in(file, rest);
        let mut fields = Fields::new(rest);
        if let Some((trace::PACKET, Value::Bytes(bytes))) = fields.next() {
            rest = fields.rest();
            match Packet::parse(bytes) {
                Some(packet) => visit(&packet),
                None => problems.damage("damaged_packets", 1, || {
                    format!("the packet at byte {offset} is not valid and was left out; copy the file again as binary")
                }),
            }
        } else if let Some(after) = after_marker(rest) {
            let skipped = std::mem::replace(&mut rest, after).len() - after.len();
            problems.damage("damaged_bytes", skipped as u64, || {
                format!("the data at byte {offset} is no packet and was left out; copy the file again as binary")
            });
        } else {
            return problems.damage("truncated_file", 1, || {
                let left = rest.len();
                format!("the last {left} bytes are no whole packet; let tracing end before copying the file")
            });
        }
    }
}

/// Returns the trace with each compressed packet replaced by the packets that it holds.
pub fn expand(file: &Input, problems: &mut Problems) -> Result<Vec<u8>> {
    let limit = inflation_limit(file.stored_size());
    let mut packets = Vec::new();
    for_each(file, 0..file.len(), problems, |packet| {
        packets.push(if packet.is_compressed() { (packet.kind, packet.payload) } else { (0, packet.bytes) });
    });
    let mut expanded = Writer::default();
    for run in packets.chunk_by(|a, b| a.0 == b.0) {
        if run[0].0 == 0 {
            run.iter().for_each(|(_, bytes)| _ = expanded.bytes(trace::PACKET, bytes));
            continue;
        }
        for batch in run.chunks(BATCH) {
            let room = limit.saturating_sub(expanded.bytes.len() as u64) / batch.len() as u64;
            let parts: Vec<_> = batch.par_iter().map(|&(kind, bytes)| inflate(kind, bytes, room)).collect();
            for (part, complete) in parts {
                if part.len() as u64 > room {
                    return Err(Error::Limit(format!(
                        "its compressed packets expand to more than the limit for its size, {} MiB",
                        limit >> 20
                    )));
                }
                let mut whole = Fields::new(&part);
                whole.by_ref().for_each(drop);
                expanded.bytes.extend_from_slice(&part[..part.len() - whole.rest().len()]);
                problems.damage("damaged_compression", u64::from(!complete || whole.finish().is_err()), || {
                    "a group of compressed packets breaks off; copy the file again as binary".to_owned()
                });
            }
        }
    }
    Ok(expanded.bytes)
}

/// Returns at most `room + 1` bytes, and whether the stream was sound.
fn inflate(kind: u32, bytes: &[u8], room: u64) -> (Vec<u8>, bool) {
    let mut inflated = Vec::new();
    let result = match kind {
        packet::ZSTD_PACKETS => {
            zstd::Decoder::with_buffer(bytes).and_then(|decoder| decoder.take(room + 1).read_to_end(&mut inflated))
        }
        _ if bytes.starts_with(b"\x1f\x8b") => {
            flate2::bufread::GzDecoder::new(bytes).take(room + 1).read_to_end(&mut inflated)
        }
        _ => flate2::bufread::ZlibDecoder::new(bytes).take(room + 1).read_to_end(&mut inflated),
    };
    (inflated, result.is_ok())
}

/// Whether a file starts like a trace. There is no signature, and pprof files and text that opens with a blank line
/// have the same first byte, so the first packets must be sound and hold something that only a trace would.
pub fn sniff(head: &[u8]) -> bool {
    const ENOUGH_PACKETS: usize = 32;
    let mut rest = head;
    let mut telling = false;
    for _ in 0..ENOUGH_PACKETS {
        let Some(mut after_tag) = rest.strip_prefix(&[PACKET_TAG]) else { break };
        let Some(length) = read_varint(&mut after_tag) else { break };
        let Some((bytes, after)) = usize::try_from(length).ok().and_then(|length| after_tag.split_at_checked(length))
        else {
            // The file, or the part of it that is looked at, ends inside this packet.
            telling |= starts_like_packet(after_tag, length);
            break;
        };
        let Some(parsed) = Packet::parse(bytes) else { break };
        telling |= is_telling(&parsed);
        rest = after;
    }
    // Text never holds these bytes, and a packet can hardly avoid them.
    let is_binary = |byte: &u8| *byte < 0x20 && !b"\t\n\r\x0c\x1b".contains(byte);
    telling && head.iter().take(64).any(is_binary)
}

fn is_telling(parsed: &Packet<'_>) -> bool {
    let is_message = || {
        let mut fields = Fields::new(parsed.payload);
        fields.by_ref().count() > 0 && fields.finish().is_ok()
    };
    match parsed.kind {
        packet::SYNC_MARKER => parsed.payload == SYNC_MARKER,
        packet::DEFLATED_PACKETS | packet::ZSTD_PACKETS => !parsed.payload.is_empty(),
        0 => parsed.has_interned_data || parsed.has_defaults,
        kind => is_message() && (parsed.sequence != 0 || super::names::name("payload", kind).is_some()),
    }
}

/// Whether the start of a packet of that length is numbers and then a known payload that fits in it.
fn starts_like_packet(start: &[u8], length: u64) -> bool {
    const LARGE: u64 = 1 << 10;
    let mut fields = Fields::new(start);
    fields.by_ref().for_each(drop);
    let mut rest = fields.rest();
    let (Some(tag), Some(size)) = (read_varint(&mut rest), read_varint(&mut rest)) else { return false };
    let is_known = |kind| kind == packet::INTERNED_DATA || super::names::name("payload", kind).is_some();
    length >= LARGE && size <= length && tag & 7 == 2 && u32::try_from(tag >> 3).is_ok_and(is_known)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_of_a_damaged_trace_hold_every_sound_packet() {
        let mut trace = Writer::default();
        for time in 0..200_000 {
            if time == 150_000 {
                trace.bytes.extend([0xff; 20].iter().chain(SYNC_MARKER));
            }
            trace.message(trace::PACKET, |fields| _ = fields.uint(packet::TIMESTAMP, time));
        }
        let (file, mut times, mut problems) = (&trace.bytes, Vec::new(), Problems::default());
        split(file).for_each(|part| for_each(file, part, &mut problems, |packet| times.extend(packet.timestamp)));
        assert!(split(file).all(|part| part.len() < 2 * PART_BYTES) && times.into_iter().eq(0..200_000));
        assert!(problems.iter().map(|problem| problem.count).eq([36]));
    }
}
