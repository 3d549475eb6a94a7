//! Cuts a text trace into pieces that can be read on their own.

use super::line;
use crate::inflate::Stream;

const LEAST_PIECE_BYTES: usize = 128 << 10;
const MOST_PIECE_BYTES: usize = 1 << 20;
/// A small file is cut into this many pieces, so that the cores finish together.
const LEAST_PIECES: usize = 8;
/// Small enough to stay in the cache from inflating to reading.
const STREAMED_PIECE_BYTES: usize = 512 << 10;
/// A streamed piece is cut this near its end. If no event starts there, it grows.
const CUT_RANGE_BYTES: usize = 8 << 10;
/// The most lines that one stack or message takes.
pub const MAX_CONTINUATION_LINES: usize = 256;

pub fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

/// Cutting maps the pages around each cut, which may be all of them, so it keeps just ahead of the reading.
pub fn of_text(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let least = (text.len() / LEAST_PIECES).clamp(LEAST_PIECE_BYTES, MOST_PIECE_BYTES);
    std::iter::from_fn(move || text.split_off(..first_length(text, least)).filter(|piece| !piece.is_empty()))
}

pub fn of_stream(stream: &mut Stream<'_>) -> impl Iterator<Item = Vec<u8>> {
    let mut rest = Vec::new();
    std::iter::from_fn(move || {
        let mut piece = std::mem::take(&mut rest);
        while rest.is_empty() {
            stream.append_to(&mut piece, STREAMED_PIECE_BYTES);
            if stream.has_ended() {
                break;
            }
            rest = piece.split_off(first_length(&piece, piece.len().saturating_sub(CUT_RANGE_BYTES)));
        }
        Some(piece).filter(|piece| !piece.is_empty() && !stream.is_past_limit())
    })
}

/// The next piece starts with an event, so that the lines of a stack stay together.
fn first_length(text: &[u8], least: usize) -> usize {
    let least = least.min(text.len());
    let later = lines(&text[least..]).enumerate().take(1 + MAX_CONTINUATION_LINES);
    let tail = later.take_while(|(index, line)| *index == 0 || line::parse(line).is_none());
    least + tail.map(|(_, line)| line.len()).sum::<usize>()
}
