//! Kernel events in the shape of TRAPpy's data frames.

mod column;
mod messages;

use std::ops::Range;
use std::sync::Arc;

use proftrace_model::trace::{EventRef, EventTable, NO_TID};
use proftrace_model::{self as model, Id, NANOS_PER_SECOND, Nanos};
use pyo3::prelude::*;
use rayon::prelude::*;

use crate::FormatError;
use crate::recording::Recording;
use column::{Column, Datum};
use messages::{MARKER_FIELDS, MARKER_WORD, marker_field};

/// The events of a trace that lie in a window, sorted into tables.
#[pyclass(frozen, module = "proftrace._native")]
pub struct Events {
    recording: Arc<model::Recording>,
    /// The time of each event, in seconds.
    times: Vec<f64>,
    /// What each table is named in the trace, with its events as positions in the order of all events.
    tables: Vec<(String, Vec<u32>)>,
}

#[pymethods]
impl Events {
    /// `first` and `last` bound the window, and times are counted from `origin`.
    #[new]
    fn new(
        py: Python<'_>,
        recording: &Recording,
        words: Vec<String>,
        origin: Nanos,
        first: Nanos,
        last: Nanos,
    ) -> Self {
        let recording = recording.model.clone();
        let (times, lines) = py.detach(|| {
            let kernel = &recording.trace.kernel;
            let before = kernel.order.partition_point(|&event| kernel.time(event) < first);
            let window = before..kernel.order.partition_point(|&event| kernel.time(event) <= last).max(before);
            rayon::join(|| distinct_times(&recording, origin), || sort_into_tables(&recording, &words, window))
        });
        Self { recording, times, tables: words.into_iter().zip(lines).collect() }
    }

    /// The times of the first and the last kernel event, if there are any, and the number of CPUs.
    #[staticmethod]
    fn extent(recording: &Recording) -> Option<(Nanos, Nanos, u32)> {
        let model::trace::Trace { kernel, cpu_count, .. } = &recording.model.trace;
        let highest_cpu = kernel.tables.iter().flat_map(|table| &table.cpu).filter(|&&cpu| cpu != model::NO_CPU).max();
        let cpus = highest_cpu.map_or(0, |cpu| cpu + 1).max(*cpu_count);
        Some((kernel.time(*kernel.order.first()?), kernel.time(*kernel.order.last()?), cpus))
    }

    /// The named columns of one table, starting with its times, or none if it is empty. With `split_markers`, `B|1|name` becomes fields.
    fn columns(&self, py: Python<'_>, table: usize, split_markers: bool) -> PyResult<Vec<(String, Column)>> {
        let (word, lines) = &self.tables[table];
        if lines.is_empty() {
            return Ok(Vec::new());
        }
        py.detach(|| {
            let fields = || match word.as_str() {
                MARKER_WORD => Ok(self.marker_columns(lines, split_markers)),
                _ => self.field_columns(word, lines),
            };
            let (mut columns, fields) = rayon::join(|| self.header_columns(lines), fields);
            columns.extend(fields.map_err(|error| FormatError::new_err(format!("{word}: {error}")))?);
            Ok(columns)
        })
    }
}

impl Events {
    #[inline]
    fn at(&self, line: u32) -> (&EventTable, usize) {
        let kernel = &self.recording.trace.kernel;
        let EventRef { kind, row } = kernel.order[line as usize];
        (&kernel.tables[kind], row as usize)
    }

    fn header_columns(&self, lines: &[u32]) -> Vec<(String, Column)> {
        let model::Recording { strings, tasks, .. } = &*self.recording;
        let events = || lines.iter().map(|&line| self.at(line));
        let comm = |(table, row): (&EventTable, usize)| {
            let names = [table.header(row).comm, tasks.threads[table.thread[row]].name];
            let name = names.into_iter().find(|name| !name.is_empty()).map_or("<...>", |name| &strings[name]);
            Datum::Text(if table.tid[row] == 0 { "<idle>" } else { name })
        };
        let pid = |(table, row): (&EventTable, usize)| match table.tid[row] {
            NO_TID => Datum::Null,
            tid => Datum::Int(tid.into()),
        };
        let columns = [
            ("Time", Column::new(|| lines.iter().map(|&line| Datum::Float(self.times[line as usize])))),
            ("__comm", Column::new(|| events().map(comm))),
            ("__pid", Column::new(|| events().map(pid))),
            ("__cpu", Column::new(|| events().map(|(table, row)| Datum::Int(table.cpu[row].into())))),
            ("__line", Column::new(|| lines.iter().map(|&line| Datum::Int(line.into())))),
        ];
        columns.into_iter().map(|(name, column)| (name.to_owned(), column)).collect()
    }

    fn message(&self, line: u32) -> &str {
        let (table, row) = self.at(line);
        messages::text(table, "buf", row, &self.recording.strings)
    }

    fn marker_columns(&self, lines: &[u32], split: bool) -> Vec<(String, Column)> {
        let column = |&name: &&str| {
            let values = || lines.iter().map(move |&line| marker_field(self.message(line), name, split));
            values().any(|value| value != Datum::Null).then(|| (name.to_owned(), Column::new(values)))
        };
        let absent = |name: &str| (name.to_owned(), Column::new(|| lines.iter().map(|_| Datum::Null)));
        let mut columns: Vec<_> = MARKER_FIELDS.par_iter().map(column).collect();
        // Code that reads markers expects all four of their fields, even if no marker has data.
        for (column, name) in columns.iter_mut().zip(MARKER_FIELDS).filter(|(_, name)| split && *name != "string") {
            column.get_or_insert_with(|| absent(name));
        }
        columns.into_iter().flatten().collect()
    }

    /// A table holds the kernel events of its name, and the messages that start with it.
    fn field_columns(&self, word: &str, lines: &[u32]) -> proftrace_formats::Result<Vec<(String, Column)>> {
        let is_message = |line: u32| self.at(line).0.name != word;
        let bodies = lines.iter().filter(|&&line| is_message(line)).map(|&line| self.message(line));
        let parsed = messages::parse_fields(word, bodies)?;
        let sources = [&*self.recording, &parsed].map(|source| (source.trace.kernel.table(word), &source.strings));
        let mut names: Vec<&str> = Vec::new();
        for field in sources.iter().filter_map(|source| source.0).flat_map(|table| &table.fields) {
            if !names.contains(&field.name.as_str()) {
                names.push(&field.name);
            }
        }
        let mut messages = 0..;
        let place = |&line: &u32| match is_message(line) {
            true => (1, messages.next().unwrap_or(0)),
            false => (0, self.at(line).1 as u32),
        };
        let places: Vec<(u8, u32)> = lines.iter().map(place).collect();
        let column = |&name: &&str| {
            let values = sources.map(|(table, strings)| Some((table?.column(name)?, strings)));
            let datum = move |&(source, row): &(u8, u32)| match values[usize::from(source)] {
                Some((values, strings)) => Datum::new(values.get(row as usize), strings),
                None => Datum::Null,
            };
            (name.to_owned(), Column::new(|| places.iter().map(datum)))
        };
        Ok(names.par_iter().map(column).collect())
    }
}

/// pandas aligns frames by their index, so events of the same time are set apart by the least step of a float.
fn distinct_times(recording: &model::Recording, origin: Nanos) -> Vec<f64> {
    let (kernel, mut last) = (&recording.trace.kernel, f64::NEG_INFINITY);
    let time = |&event: &EventRef| {
        last = (kernel.time(event).saturating_sub(origin) as f64 / NANOS_PER_SECOND as f64).max(last.next_up());
        last
    };
    kernel.order.iter().map(time).collect()
}

fn sort_into_tables(recording: &model::Recording, words: &[String], window: Range<usize>) -> Vec<Vec<u32>> {
    let kernel = &recording.trace.kernel;
    let find = |word: &str| words.iter().position(|known| known == word);
    let describe = |table: &EventTable| (find(&table.name), messages::KINDS.contains(&table.name.as_str()));
    let kinds: Vec<_> = kernel.tables.iter().map(describe).collect();
    let (markers, mut tables) = (find(MARKER_WORD), vec![Vec::new(); words.len()]);
    for line in window {
        let EventRef { kind, row } = kernel.order[line];
        let (own, is_message) = kinds[kind.index()];
        let events = &kernel.tables[kind];
        let named = is_message.then(|| messages::words(events, row as usize, &recording.strings).find_map(find));
        let table = named.flatten().or(own).or(markers.filter(|_| events.name == "print"));
        table.into_iter().for_each(|table| tables[table].push(line as u32));
    }
    tables
}
