use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::new_null_array;
use arrow::datatypes::{DataType, Field};
use proftrace_model::trace::{self, EventTable, KindId};
use proftrace_model::{Id, Strings};

use super::{ALIASES, TABLES, known_cpu};
use crate::column::{Column, Part, Scalar, Table, column, shared, text};
use crate::source::Source;
use crate::values::{Survey, value_array};

pub fn ftrace_event(name: &str, _: &[Arc<Source>]) -> Table {
    #[inline]
    fn at(part: &Part, row: usize) -> (&EventTable, usize) {
        let event = part.trace.kernel.order[row];
        (&part.trace.kernel.tables[event.kind], event.row as usize)
    }
    let columns = vec![
        column("id", "Its key", Part::id),
        column("ts", "When it happened", |p, row| p.trace.kernel.time(p.trace.kernel.order[row])),
        text("name", "The event, which is also the table that holds its fields", |p, row| &at(p, row).0.name),
        column("cpu", "Where it happened", |p, row| {
            let (events, row) = at(p, row);
            known_cpu(events.cpu[row])
        }),
        column("utid", "The thread on that CPU", |p, row| {
            let (events, row) = at(p, row);
            p.utid(events.thread[row])
        }),
    ];
    let table = Table::new(name, "Every kernel event.", |source| source.trace.kernel.order.len(), columns);
    Table { sorted_by: &["ts"], ..table }
}

/// The event behind each table of kernel events. A name that is taken gets `_event` added.
pub fn event_names(sources: &[Arc<Source>]) -> BTreeMap<String, String> {
    let mut events: Vec<&str> = Vec::new();
    for source in sources {
        events.extend(source.trace.kernel.tables.iter().filter(|table| !table.is_empty()).map(|table| &*table.name));
    }
    events.sort_unstable();
    events.dedup();
    let mut names = BTreeMap::new();
    for event in events {
        // Such a name needs no quotes in SQL, and is safe as the name of a file.
        let mut name = event.to_ascii_lowercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        let fixed = || TABLES.iter().map(|table| table.0).chain(ALIASES.iter().map(|alias| alias.0));
        while names.contains_key(&name) || fixed().any(|taken| taken == name) {
            name.push_str("_event");
        }
        names.insert(name, event.to_owned());
    }
    names
}

/// A part's index is its kind of event.
#[inline]
fn events(source: &Source, kind: usize) -> &EventTable {
    &source.trace.kernel.tables[KindId::from_index(kind)]
}

pub fn event_table(name: &str, event: &str, sources: &[Arc<Source>]) -> Table {
    let mut fields: Vec<(&str, Survey)> = Vec::new();
    for field in sources.iter().filter_map(|source| source.trace.kernel.table(event)).flat_map(|table| &table.fields) {
        let index = fields.iter().position(|(name, _)| *name == field.name).unwrap_or_else(|| {
            fields.push((&field.name, Survey::default()));
            fields.len() - 1
        });
        fields[index].1.add_column(&field.values);
    }
    // As in the kernel's own filters, an event's field keeps its name and the common one gives way.
    let common = |name: &str| {
        let mut name = name.to_owned();
        while fields.iter().any(|field| field.0 == name) {
            name.insert_str(0, "common_");
        }
        name
    };
    let mut columns = vec![
        shared(&common("ts"), "When it happened", |source, kind| &events(source, kind).time),
        column(&common("cpu"), "Where it happened", |p, row| known_cpu(events(p, p.index).cpu[row])),
        column(&common("utid"), "The thread on that CPU", |p, row| p.utid(events(p, p.index).thread[row])),
    ];
    columns.extend(fields.iter().map(|(name, survey)| field_column(name, survey.exact_type())));
    let event = event.to_owned();
    let lengths = move |source: &Source| {
        source.trace.kernel.tables.iter().map(|table| if table.name == event { table.len() } else { 0 }).collect()
    };
    Table::in_parts(name, "A kernel event, with its fields.", lengths, columns)
}

fn field_column(name: &str, data_type: DataType) -> Column {
    let (field, name) = (Field::new(name, data_type.clone(), true), name.to_owned());
    let read = move |part: &Part, rows: std::ops::Range<usize>| match events(part, part.index).column(&name) {
        None => new_null_array(&data_type, rows.len()),
        Some(trace::Column::I32(values)) if data_type == DataType::Int64 && rows.end <= values.len() => {
            i64::array(values[rows].iter().map(|&number| number.into()).collect(), part)
        }
        Some(trace::Column::Text(ids))
            if ids.get(rows.clone()).is_some_and(|ids| !ids.contains(&Default::default())) =>
        {
            Scalar::array(ids[rows].to_vec(), part)
        }
        Some(values) => value_array(&data_type, rows.map(|row| (values.get(row), &part.strings as &Strings))),
    };
    Column { field, about: "", read: Box::new(read) }
}
