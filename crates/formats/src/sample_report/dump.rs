//! A report's records as plain data, under the field names of the tool that wrote them.

use std::borrow::Cow;

use proftrace_model::Format;

use super::schema::{HIPERF, Kind, SIMPLEPERF, Schema};
use crate::protobuf::{Fields, Value};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Field<'a> {
    Unsigned(u64),
    Signed(i64),
    Text(Cow<'a, str>),
    Message(Message<'a>),
}

/// Named fields in the order of the file. A repeated field occurs once for each value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message<'a>(pub Vec<(Cow<'static, str>, Field<'a>)>);

impl<'a> Message<'a> {
    /// Decodes one of [`super::Records`]. It has one field, whose name is the kind of the record. A field that the
    /// schema lacks is named `field_N`.
    pub fn decode(format: Format, record: &'a [u8]) -> Self {
        Self::with_schema(if format == Format::HiperfProto { HIPERF } else { SIMPLEPERF }, record)
    }

    fn with_schema(schema: Schema, bytes: &'a [u8]) -> Self {
        let fields = Fields::new(bytes).map(|(number, value)| {
            let known = schema.get(number as usize - 1);
            let field = match (known.map(|known| known.1), value) {
                (Some(Kind::Message(schema)), Value::Bytes(bytes)) => Field::Message(Self::with_schema(schema, bytes)),
                (_, Value::Bytes(_)) => Field::Text(value.text()),
                (Some(Kind::Int32), _) => Field::Signed(value.int32().into()),
                _ => Field::Unsigned(value.uint()),
            };
            (known.map_or_else(|| format!("field_{number}").into(), |known| known.0.into()), field)
        });
        Self(fields.collect())
    }
}
