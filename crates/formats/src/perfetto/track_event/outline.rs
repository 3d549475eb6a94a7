//! What can be decoded of a track event without the packets before it, and so on any core.

use super::args;
use crate::perfetto::schema::{event_type, track_event};
use crate::protobuf::{Fields, Value};

/// The first fields of an event, which for most events are all of them.
#[derive(Clone, Copy, Default)]
pub struct Outline {
    pub(super) kind: u32,
    pub(super) track: Option<u64>,
    pub(super) name_iid: Option<u64>,
    pub(super) first_category_iid: Option<u64>,
    pub(super) first_extra_value: Option<u64>,
    /// How many of the event's bytes these fields take.
    pub(super) length: usize,
}

impl Outline {
    #[inline(always)]
    pub fn of(message: &[u8], without_details: bool) -> Self {
        let (mut outline, mut fields) = (Self::default(), Fields::new(message));
        let mut skipped_arguments = false;
        while let Some(field) = fields.next() {
            match field {
                // The type, which tells whether they are needed, may come after them.
                (number, value) if without_details && is_plain_argument(number, value) => skipped_arguments = true,
                (track_event::CATEGORY_IIDS, Value::Varint(iid)) if outline.first_category_iid.is_none() => {
                    outline.first_category_iid = Some(iid);
                }
                (track_event::EXTRA_VALUES, Value::Varint(bits)) if outline.first_extra_value.is_none() => {
                    outline.first_extra_value = Some(bits);
                }
                (number, value) if outline.takes(number, value) => {}
                _ => break,
            }
            outline.length = message.len() - fields.rest().len();
        }
        if skipped_arguments && outline.needs_arguments(without_details) { Self::default() } else { outline }
    }

    /// Takes in a field, unless it needs the state of the event's sequence.
    #[inline(always)]
    pub(super) fn takes(&mut self, number: u32, value: Value<'_>) -> bool {
        use track_event::*;
        match number {
            TYPE => self.kind = value.uint() as u32,
            TRACK => self.track = Some(value.uint()),
            NAME_IID => self.name_iid = Some(value.uint()),
            _ => return false,
        }
        true
    }

    /// Those of a legacy event are always needed, since they may be a counter's readings or a thread's name.
    pub(super) fn needs_arguments(&self, without_details: bool) -> bool {
        !without_details || !matches!(self.kind, event_type::BEGIN | event_type::END | event_type::INSTANT)
    }
}

/// Nested values are not, since they are flattened even if unneeded, which counts those that are left out.
#[inline(always)]
pub(super) fn is_plain_argument(number: u32, value: Value<'_>) -> bool {
    use track_event::*;
    match number {
        ANNOTATIONS => !args::nests(value.bytes()),
        _ => matches!(number, TASK_EXECUTION | SOURCE_LOCATION | SOURCE_LOCATION_IID),
    }
}
