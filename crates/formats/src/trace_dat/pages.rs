//! One page of the kernel's ring buffer: a timestamp, a length, and events that each carry the time since the last.

use crate::bytes::{Cursor, Endian};
use crate::tracepoint::TracingData;

const LOST_EVENTS: u64 = 1 << 31;
/// The count of lost events follows the page's data.
const LOST_COUNT_STORED: u64 = 1 << 30;
const LENGTH_MASK: u64 = (1 << 27) - 1;

const DELTA_BITS: u32 = 27;
const TYPE_BITS: u32 = 5;
/// An absolute timestamp leaves out the bits above these.
const STAMP_MASK: u64 = (1 << 59) - 1;

// The other types give an event's length in words.
const LONG_EVENT: u32 = 0;
const PADDING: u32 = 29;
const TIME_EXTEND: u32 = 30;
const TIME_STAMP: u32 = 31;

pub enum Entry<'a> {
    /// How many events were lost before the page, or 0 if it does not say.
    Loss(u64),
    /// With its timestamp.
    Event(u64, &'a [u8]),
}

/// Returns `None` if the page breaks off, after it has visited the events before that.
#[inline]
pub fn walk<'a>(page: &'a [u8], data: &TracingData<'_>, mut visit: impl FnMut(Entry<'a>)) -> Option<()> {
    let long = |cursor: &mut Cursor<'_>| if data.long_size == 4 { cursor.u32().map(u64::from) } else { cursor.u64() };
    let mut header = Cursor::new(page, data.endian);
    let (mut stamp, commit) = (header.u64()?, long(&mut header)?);
    let (body, length) = (page.get(data.page_data_offset..)?, (commit & LENGTH_MASK) as usize);
    let (events, after) = body.split_at(length.min(body.len()));
    if commit & LOST_EVENTS != 0 {
        let count = long(&mut Cursor::new(after, data.endian)).filter(|_| commit & LOST_COUNT_STORED != 0);
        visit(Entry::Loss(count.unwrap_or(0)));
    }
    let mut events = Cursor::new(events, data.endian);
    while !events.is_empty() {
        let word = events.u32()?;
        let (kind, delta) = match data.endian {
            Endian::Little => (word & ((1 << TYPE_BITS) - 1), u64::from(word >> TYPE_BITS)),
            Endian::Big => (word >> DELTA_BITS, u64::from(word & ((1 << DELTA_BITS) - 1))),
        };
        let before = stamp;
        stamp = stamp.wrapping_add(delta);
        match kind {
            PADDING if delta == 0 => break,
            PADDING => {
                // Padding at the end of a page can claim more than the page's length covers.
                if events.u32().and_then(|length| events.take(length.checked_sub(4)?)).is_none() {
                    break;
                }
            }
            TIME_EXTEND => stamp = stamp.wrapping_add(u64::from(events.u32()?) << DELTA_BITS),
            TIME_STAMP => stamp = before & !STAMP_MASK | u64::from(events.u32()?) << DELTA_BITS | delta,
            _ => {
                let length = if kind == LONG_EVENT { events.u32()?.checked_sub(4)? } else { kind * 4 };
                visit(Entry::Event(stamp, events.take(length.checked_next_multiple_of(4)?)?));
            }
        }
    }
    (length <= body.len()).then_some(())
}
