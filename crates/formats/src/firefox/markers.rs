//! The kinds of marker that the export uses. Each has one field.

use fxprof_processed_profile::{
    CategoryColor, CategoryHandle, Marker, MarkerFieldFlags, MarkerFieldFormat, MarkerGraphType, MarkerLocations,
    MarkerTypeHandle, Profile, RuntimeSchemaMarkerField, RuntimeSchemaMarkerGraph, RuntimeSchemaMarkerSchema,
    StringHandle,
};

const FIELD: &str = "value";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Field {
    Text,
    Number,
    /// A number that the viewer draws as a track.
    Graph,
}

#[derive(Clone, Copy)]
pub struct Kind {
    schema: MarkerTypeHandle,
    category: CategoryHandle,
}

impl Kind {
    pub fn register(profile: &mut Profile, name: &str, label: &str, field: Field, color: CategoryColor) -> Self {
        let format = if field == Field::Text { MarkerFieldFormat::String } else { MarkerFieldFormat::Decimal };
        let graph = RuntimeSchemaMarkerGraph { key: FIELD.into(), graph_type: MarkerGraphType::Line, color: None };
        let mut locations = MarkerLocations::MARKER_CHART | MarkerLocations::MARKER_TABLE;
        locations.set(MarkerLocations::TIMELINE_OVERVIEW, field == Field::Text);
        let schema = profile.register_marker_type(RuntimeSchemaMarkerSchema {
            type_name: name.to_owned(),
            description: None,
            locations,
            chart_label: Some("{marker.name}".to_owned()),
            tooltip_label: None,
            table_label: Some(format!("{{marker.data.{FIELD}}}")),
            fields: vec![RuntimeSchemaMarkerField {
                key: FIELD.into(),
                label: label.to_owned(),
                format,
                flags: MarkerFieldFlags::SEARCHABLE,
            }],
            graphs: (field == Field::Graph).then_some(graph).into_iter().collect(),
        });
        Self { schema, category: profile.add_category(name, color) }
    }

    pub fn with_text(self, name: StringHandle, text: StringHandle) -> impl Marker {
        Entry { kind: self, name, text, number: 0.0 }
    }

    pub fn with_number(self, name: StringHandle, number: f64) -> impl Marker {
        Entry { kind: self, name, text: name, number }
    }
}

struct Entry {
    kind: Kind,
    name: StringHandle,
    text: StringHandle,
    number: f64,
}

impl Marker for Entry {
    fn marker_type(&self, _: &mut Profile) -> MarkerTypeHandle {
        self.kind.schema
    }

    fn name(&self, _: &mut Profile) -> StringHandle {
        self.name
    }

    fn category(&self, _: &mut Profile) -> CategoryHandle {
        self.kind.category
    }

    fn string_field_value(&self, _: u32) -> StringHandle {
        self.text
    }

    fn number_field_value(&self, _: u32) -> f64 {
        self.number
    }
}
