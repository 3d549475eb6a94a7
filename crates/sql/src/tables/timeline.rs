use std::sync::Arc;

use arrow::datatypes::DataType;
use proftrace_model::trace::{Arg, ArgSetId, DisplayFrame, Owner, SliceId, Value};
use proftrace_model::{Id, ThreadId};

use super::tasks::task_columns;
use crate::column::{Column, Part, Table, column, shared, text};
use crate::source::Source;
use crate::values::{Survey, values};

fn slice_columns() -> Vec<Column> {
    vec![
        column("id", "Its key", Part::id),
        shared("ts", "When it began", |source, _| &source.trace.slices.time),
        shared("dur", "How long it lasted: 0 for an instant, and -1 if it is unfinished", |source, _| {
            &source.trace.slices.duration
        }),
        column("track_id", "Its track", |p, row| p.key(p.trace.slices.track[row].index())),
        column("category", "Its category", |p, row| p.trace.slices.category[row]),
        column("name", "Its name", |p, row| p.trace.slices.name[row]),
        column("depth", "How many slices enclose it", |p, row| i64::from(p.trace.slices.depth[row])),
        column("parent_id", "The slice that encloses it", |p, row| {
            Some(p.trace.slices.parent[row]).filter(|&parent| parent != SliceId::NONE).map(|id| p.key(id.index()))
        }),
        column("arg_set_id", "Its arguments, for `args` and `extract_arg`", |p, row| {
            Some(p.trace.slices.args[row]).filter(|&set| set != ArgSetId::EMPTY).map(|set| p.key(set.index()))
        }),
    ]
}

pub fn slice(name: &str, _: &[Arc<Source>]) -> Table {
    let about = "Named stretches of time: markers, calls, asynchronous work, frames and GPU stages.";
    Table::new(name, about, |source| source.trace.slices.len(), slice_columns())
}

fn owner(source: &Source, slice: usize) -> Owner {
    source.trace.tracks[source.trace.slices.track[slice]].owner
}

pub fn thread_slice(name: &str, _: &[Arc<Source>]) -> Table {
    let mut columns = slice_columns();
    columns.extend(task_columns(|p, row| match owner(p, row) {
        Owner::Thread(thread) => thread,
        _ => ThreadId::UNKNOWN,
    }));
    let rows = |source: &Source| {
        (0..source.trace.slices.len()).filter(|&row| matches!(owner(source, row), Owner::Thread(_))).collect()
    };
    Table::of_chosen(name, "The slices that belong to a thread, with that thread and its process.", rows, columns)
}

pub struct ArgRow(ArgSetId, Arg);

/// The sets that slices refer to, in order.
pub fn arg_sets(source: &Source) -> &[ArgSetId] {
    source.arg_sets.get_or_init(|| {
        let mut sets: Vec<_> = source.trace.slices.args.iter().copied().filter(|&set| set != ArgSetId::EMPTY).collect();
        sets.sort();
        sets.dedup();
        sets
    })
}

fn arg_rows(source: &Source) -> &[ArgRow] {
    source.args.get_or_init(|| {
        let rows = |set| source.trace.args[set].iter().map(move |&arg| ArgRow(set, arg));
        arg_sets(source).iter().copied().flat_map(rows).collect()
    })
}

pub fn args(name: &str, _: &[Arc<Source>]) -> Table {
    let value = |p: &Part, row: usize| arg_rows(p)[row].1.value;
    let columns = vec![
        column("arg_set_id", "The set that it belongs to", |p, row| p.key(arg_rows(p)[row].0.index())),
        column("key", "Its name, such as `data.frames[0].url`", |p, row| arg_rows(p)[row].1.key),
        column("int_value", "The value, if it is a signed integer or a truth value", move |p, row| {
            match value(p, row) {
                Value::Int(number) => Some(number),
                Value::Bool(truth) => Some(truth.into()),
                _ => None,
            }
        }),
        column("string_value", "The value, if it is text", move |p, row| value(p, row).text().unwrap_or_default()),
        values("real_value", "The value, if it is a float", DataType::Float64, move |p, row| {
            Some(value(p, row)).filter(|value| matches!(value, Value::Float(_))).unwrap_or_default()
        }),
        column("display_value", "Any value, as text", move |p, row| {
            value(p, row).display(&p.strings).unwrap_or_default().into_owned()
        }),
    ];
    Table::new(name, "The arguments of slices.", |source| arg_rows(source).len(), columns)
}

pub fn flow(name: &str, _: &[Arc<Source>]) -> Table {
    let columns = vec![
        column("id", "Its key", Part::id),
        column("slice_out", "The slice that it leaves", |p, row| p.key(p.trace.flows[row].from.index())),
        column("slice_in", "The slice that it enters", |p, row| p.key(p.trace.flows[row].to.index())),
    ];
    Table::new(name, "Arrows from one slice to another.", |source| source.trace.flows.len(), columns)
}

pub fn counter(name: &str, sources: &[Arc<Source>]) -> Table {
    let mut survey = Survey::default();
    sources.iter().flat_map(|source| &source.trace.counters.value).for_each(|&value| survey.add(value));
    let columns = vec![
        column("id", "Its key", Part::id),
        shared("ts", "When it was read", |source, _| &source.trace.counters.time),
        column("track_id", "Its counter", |p, row| p.key(p.trace.counters.track[row].index())),
        values(
            "value",
            "The reading. The column is a decimal where a float would round an integer",
            survey.reading_type(),
            |p, row| p.trace.counters.value[row],
        ),
        column("int_value", "The reading, if it is a signed integer", |p, row| match p.trace.counters.value[row] {
            Value::Int(number) => Some(number),
            _ => None,
        }),
    ];
    let about = "Readings of counters. Each holds until the next on its track.";
    Table { sorted_by: &["ts"], ..Table::new(name, about, |source| source.trace.counters.len(), columns) }
}

pub fn frames(name: &str, _: &[Arc<Source>]) -> Table {
    fn at(part: &Part, row: usize) -> &DisplayFrame {
        &part.trace.frames[row]
    }
    let slice = |p: &Part, row| p.trace.slices.get(at(p, row).slice.index());
    let mut columns = vec![
        column("id", "Its slice", |p, row| p.key(at(p, row).slice.index())),
        column("ts", "When it began", move |p, row| slice(p, row).time),
        column("dur", "How long it lasted", move |p, row| slice(p, row).duration),
        column("track_id", "Its track", move |p, row| p.key(slice(p, row).track.index())),
        column("name", "Its name", move |p, row| slice(p, row).name),
        column("upid", "Its process", |p, row| match owner(p, at(p, row).slice.index()) {
            Owner::Process(process) => Some(p.upid(process)),
            _ => None,
        }),
        column("layer_name", "Its layer; null for the whole display", |p, row| at(p, row).layer),
        column("surface_frame_token", "The number of a layer's frame", |p, row| {
            (!at(p, row).layer.is_empty()).then_some(at(p, row).token)
        }),
        column("display_frame_token", "The number of the display's frame", |p, row| at(p, row).display_token),
    ];
    let actual = name.starts_with("actual");
    if actual {
        columns.push(text("present_type", "How it was shown", |p, row| match at(p, row).present {
            1 => "On-time Present",
            2 => "Late Present",
            3 => "Early Present",
            4 => "Dropped Frame",
            _ => "Unknown Present",
        }));
        columns.push(column("jank_type", "The causes of jank, or `None`", |p, row| {
            let causes: Vec<_> = at(p, row).jank_causes().collect();
            if causes.is_empty() { "None".to_owned() } else { causes.join(", ") }
        }));
    }
    let about = if actual { "Android's frames as they were drawn." } else { "Android's frames as they were planned." };
    let rows = move |source: &Source| {
        let frames = &source.trace.frames;
        (0..frames.len()).filter(|&row| frames[row].actual == actual).collect()
    };
    Table::of_chosen(name, about, rows, columns)
}

pub fn android_logs(name: &str, _: &[Arc<Source>]) -> Table {
    let columns = vec![
        column("id", "Its key", Part::id),
        column("ts", "When it was written", |p, row| p.trace.logs[row].time),
        column("utid", "Its thread", |p, row| p.utid(p.trace.logs[row].thread)),
        column("prio", "From 2 (verbose) to 7 (fatal)", |p, row| i64::from(p.trace.logs[row].priority)),
        column("tag", "Its tag", |p, row| p.trace.logs[row].tag),
        column("msg", "Its text", |p, row| p.trace.logs[row].message),
    ];
    Table::new(name, "Log messages.", |source| source.trace.logs.len(), columns)
}
