//! Recognizes pprof, which has no signature, by holding its first fields against the schema.

use super::schema::{location, profile, sample};
use crate::protobuf::{Fields, Value, read_varint};

/// Writers put the fields in any order, so a large file can open with this many entries and no sample type.
const CONVINCING_ENTRIES: usize = 64;
/// Later versions of the schema may add this many fields to a message.
const LAST_PLAUSIBLE_FIELD: u32 = 15;

pub fn sniff(head: &[u8]) -> bool {
    let (mut types, mut entries, mut strings, mut unknown) = (0, 0, 0, 0);
    let mut fields = Fields::new(head);
    for (number, value) in &mut fields {
        let fits = match number {
            profile::SAMPLE_TYPE | profile::PERIOD_TYPE | profile::MAPPING | profile::FUNCTION => {
                is_message(value, |_, value| matches!(value, Value::Varint(_)))
            }
            profile::SAMPLE => is_message(value, |number, _| number <= sample::LABEL),
            profile::LOCATION => {
                is_message(value, |number, value| (number == location::LINE) == matches!(value, Value::Bytes(_)))
            }
            profile::STRING => matches!(value, Value::Bytes(text) if strings > 0 || text.is_empty()),
            profile::COMMENT => true,
            ..=profile::DOC_URL => matches!(value, Value::Varint(_)),
            _ => true,
        };
        if !fits {
            return false;
        }
        types += usize::from(number == profile::SAMPLE_TYPE);
        entries += usize::from((profile::SAMPLE..=profile::STRING).contains(&number));
        strings += usize::from(number == profile::STRING);
        unknown += usize::from(number > profile::DOC_URL);
    }
    let has_both = types > 0 && strings > 1;
    let is_cut_field =
        read_varint(&mut fields.rest()).is_some_and(|tag| tag & 7 == 2 && tag >> 3 <= profile::STRING.into());
    has_both || unknown == 0 && (types > 0 && entries > 0 && is_cut_field || entries >= CONVINCING_ENTRIES)
}

fn is_message(value: Value<'_>, fits: impl Fn(u32, Value<'_>) -> bool) -> bool {
    let mut fields = value.fields();
    matches!(value, Value::Bytes(_))
        && fields.all(|(number, value)| number <= LAST_PLAUSIBLE_FIELD && fits(number, value))
        && fields.finish().is_ok()
}
