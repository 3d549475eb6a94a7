//! Finds the name and fields of an ftrace event from its number.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use crate::perfetto::message::{each, field, pick};
use crate::perfetto::names::{self, EventField, EventLayout, FieldType};
use crate::perfetto::schema::{bundle, descriptor_proto, event_descriptor, field_proto, field_type};

pub struct Layouts<'a> {
    bundles: Vec<&'a [u8]>,
    /// The events that the trace itself describes. Few traces do, so they are looked for only on need.
    described: OnceLock<FxHashMap<u32, EventLayout<'a>>>,
}

impl<'a> Layouts<'a> {
    pub fn new(bundles: Vec<&'a [u8]>) -> Self {
        Self { bundles, described: OnceLock::new() }
    }

    pub fn get(&self, number: u32) -> Option<EventLayout<'a>> {
        let find_described = || {
            let descriptors = self.bundles.iter().flat_map(|message| each(message, bundle::DESCRIPTORS));
            descriptors.filter_map(read_descriptor).map(|layout| (layout.number, layout)).collect()
        };
        names::event_layout(number).or_else(|| self.described.get_or_init(find_described).get(&number).cloned())
    }
}

fn read_descriptor(message: &[u8]) -> Option<EventLayout<'_>> {
    let [number, descriptor] = pick(message, [event_descriptor::FIELD_ID, event_descriptor::DESCRIPTOR]);
    let read_field = |message| {
        let [name, number, kind] = pick(message, [field_proto::NAME, field_proto::NUMBER, field_proto::TYPE]);
        let kind = match kind.uint32() {
            field_type::INT32 => FieldType::Int32,
            field_type::INT64 => FieldType::Int64,
            field_type::STRING | field_type::BYTES => FieldType::Text,
            _ => FieldType::Unsigned,
        };
        Some(EventField { number: number.uint32(), name: str::from_utf8(name.bytes()).ok()?, kind })
    };
    Some(EventLayout {
        number: number.uint32(),
        name: str::from_utf8(field(descriptor.bytes(), descriptor_proto::NAME).bytes()).ok()?,
        fields: each(descriptor.bytes(), descriptor_proto::FIELDS).filter_map(read_field).collect(),
    })
}

/// Whether a field holds the id of an interned kernel symbol, in place of the address that the kernel wrote.
pub fn holds_symbol(event: &str, field: &EventField<'_>) -> bool {
    let names_function = matches!(field.name, "caller" | "function" | "shrink");
    field.kind == FieldType::Unsigned && (names_function || field.name == "func" && event.starts_with("funcgraph"))
}
