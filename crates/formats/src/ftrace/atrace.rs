//! Compressed text traces: `atrace -z` and `hitrace -z`.

use std::borrow::Cow;
use std::io::Read;

use flate2::bufread::ZlibDecoder;
use proftrace_model::{Format, Recording};

use crate::inflate::Stream;
use crate::{Error, Input, ReadOptions, Result};

/// How much progress text may come before `TRACE:`.
const MAX_PREFACE_BYTES: usize = 4096;
const SNIFFED_BYTES: u64 = 16 << 10;

fn is_zlib(bytes: &[u8]) -> bool {
    matches!(bytes, [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..])
}

/// The zlib stream of a file. adb's terminal turns every line feed into CR LF or CR CR LF, which the one after
/// `TRACE:` gives away.
fn stream(file: &[u8]) -> Option<Cow<'_, [u8]>> {
    if is_zlib(file) {
        return Some(file.into());
    }
    let preface = &file[..file.len().min(MAX_PREFACE_BYTES)];
    let rest = &file[memchr::memmem::find(preface, b"TRACE:")? + b"TRACE:".len()..];
    let line_end = [&b"\n"[..], b"\r\n", b"\r\r\n"].into_iter().find(|end| rest.starts_with(end))?;
    let rest = Some(&rest[line_end.len()..]).filter(|rest| is_zlib(rest))?;
    if line_end == b"\n" {
        return Some(rest.into());
    }
    let (mut repaired, mut start) = (Vec::with_capacity(rest.len()), 0);
    for found in memchr::memmem::find_iter(rest, line_end) {
        repaired.extend_from_slice(&rest[start..found]);
        start = found + line_end.len() - 1;
    }
    repaired.extend_from_slice(&rest[start..]);
    Some(repaired.into())
}

pub fn sniff_compressed(head: &[u8]) -> bool {
    stream(head).is_some_and(|stream| {
        let mut text = Vec::new();
        // The head ends in the middle of the stream.
        _ = ZlibDecoder::new(&*stream).take(SNIFFED_BYTES).read_to_end(&mut text);
        !is_zlib(head) || super::sniff_text(&String::from_utf8_lossy(&text))
    })
}

pub fn read_compressed(input: &Input, options: &ReadOptions) -> Result<Recording> {
    let stream = stream(input).ok_or(Error::Foreign(""))?;
    super::read_stream(Stream::new(ZlibDecoder::new(&*stream), input.stored_size(), "zlib"), Format::AtraceZ, options)
}
