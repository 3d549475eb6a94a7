//! Most packets are a track event of a few numbers. Those pass from core to core in a quarter of the bytes.

use std::num::{NonZeroU32, NonZeroU64};

use super::Outline;
use crate::perfetto::packets::Packet;
use crate::perfetto::schema::{packet, sequence_flag};

#[derive(Clone, Copy)]
pub struct Brief {
    pub sequence: u32,
    timestamp: u64,
    needs_state: bool,
    kind: u8,
    track: Option<NonZeroU64>,
    name_iid: Option<NonZeroU32>,
    category_iid: Option<NonZeroU32>,
    has_extra_value: bool,
    extra_value: u64,
}

impl Brief {
    /// Returns `None` if anything would be lost.
    #[inline(always)]
    pub fn of(packet: &Packet<'_>, outline: &Outline) -> Option<Self> {
        let &Packet { kind: packet::TRACK_EVENT, timestamp: Some(timestamp), clock: None, machine: 0, .. } = packet
        else {
            return None;
        };
        if packet.changes_state() || packet.has_interned_data || outline.length < packet.payload.len() {
            return None;
        }
        let small = |iid: Option<u64>| iid.map_or(Some(None), |iid| NonZeroU32::new(iid.try_into().ok()?).map(Some));
        Some(Self {
            sequence: packet.sequence,
            timestamp,
            needs_state: packet.flags & sequence_flag::NEEDS_STATE != 0,
            kind: outline.kind.try_into().ok()?,
            track: outline.track.map_or(Some(None), |track| NonZeroU64::new(track).map(Some))?,
            name_iid: small(outline.name_iid)?,
            category_iid: small(outline.first_category_iid)?,
            has_extra_value: outline.first_extra_value.is_some(),
            extra_value: outline.first_extra_value.unwrap_or(0),
        })
    }

    /// Once this is inlined, the reader's tests for all that a brief packet lacks fall away.
    #[inline(always)]
    pub fn unfold(&self) -> (Packet<'static>, Outline) {
        let packet = Packet {
            kind: packet::TRACK_EVENT,
            timestamp: Some(self.timestamp),
            sequence: self.sequence,
            flags: if self.needs_state { sequence_flag::NEEDS_STATE } else { 0 },
            ..Packet::default()
        };
        let outline = Outline {
            kind: self.kind.into(),
            track: self.track.map(NonZeroU64::get),
            name_iid: self.name_iid.map(|iid| iid.get().into()),
            first_category_iid: self.category_iid.map(|iid| iid.get().into()),
            first_extra_value: self.has_extra_value.then_some(self.extra_value),
            length: 0,
        };
        (packet, outline)
    }
}
