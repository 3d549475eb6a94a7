//! Slices, counters and kernel events, by name.

use std::cmp::Reverse;
use std::fmt;

use proftrace_analysis::trace::{SliceStats, slice_stats};
use proftrace_model::trace::{CPU_FREQUENCY, CPU_IDLE, CounterTotal, Durations, Owner, TrackKind, Value};
use proftrace_model::{Nanos, Recording};
use serde::Serialize;
use serde_json::Number;

use super::{PERCENTILE_HEADINGS, Rows, name, percentiles, time};
use crate::units;

/// Counters and events only say what else there is to look at, so they get this share of a table's rows.
const OVERVIEW_SHARE: usize = 2;

#[derive(Debug, Serialize)]
pub struct SliceRow {
    name: String,
    #[serde(flatten)]
    durations: Durations,
    self_ns: Nanos,
    unfinished: u64,
}

impl SliceRow {
    /// The rows of plain slices, and those of async ones.
    pub fn all(recording: &Recording, limit: usize) -> [Rows<Self>; 2] {
        let row = |stats: SliceStats| Self {
            name: recording.strings[stats.name].to_owned(),
            durations: stats.durations,
            self_ns: stats.self_time,
            unfinished: stats.unfinished,
        };
        slice_stats(recording, [TrackKind::Slices, TrackKind::Async])
            .map(|stats| Rows::first(stats.into_iter().map(row), limit))
    }

    pub fn write(out: &mut fmt::Formatter<'_>, title: &str, rows: &Rows<Self>) -> fmt::Result {
        let headings = [&[">Total", ">Self", ">Count"], &PERCENTILE_HEADINGS[..], &["Name"]].concat();
        rows.write(out, title, &headings, |row| {
            let totals = [time(row.durations.total_ns), time(row.self_ns), units::count(row.durations.count)];
            let label = match row.unfinished {
                0 => name(&row.name),
                unfinished => format!("{} (+{} unfinished)", name(&row.name), units::count(unfinished)),
            };
            totals.into_iter().chain(percentiles(&row.durations)).chain([label]).collect()
        })
    }
}

#[derive(Debug, Serialize)]
pub struct CounterRow {
    name: String,
    owner: String,
    count: u64,
    min: Option<Number>,
    max: Option<Number>,
    last: Option<Number>,
}

fn number(value: Value) -> Option<Number> {
    match value {
        Value::Int(number) => Some(number.into()),
        Value::Uint(number) => Some(number.into()),
        _ => Number::from_f64(value.float()?),
    }
}

impl CounterRow {
    pub fn all(recording: &Recording, limit: usize) -> Rows<Self> {
        let Recording { trace, strings, .. } = recording;
        let totals = trace.counter_totals();
        let used = totals.entries().filter_map(|(track, totals)| Some((trace.tracks[track], (*totals)?)));
        let mut used: Vec<_> =
            used.filter(|(track, _)| !matches!(&strings[track.name], CPU_FREQUENCY | CPU_IDLE)).collect();
        used.sort_by_key(|(_, total)| Reverse(total.count));
        let rows = used.into_iter().map(|(track, CounterTotal { count, least, most, last, .. })| {
            let owner = match track.owner {
                Owner::Global => String::new(),
                Owner::Cpu(cpu) => format!("CPU {cpu}"),
                Owner::Gpu(gpu) => format!("GPU {gpu}"),
                Owner::Process(process) => recording.process_name(process).into_owned(),
                Owner::Thread(thread) => recording.thread_name(thread).into_owned(),
            };
            let [min, max, last] = [least, most, last].map(number);
            Self { name: strings[track.name].to_owned(), owner, count, min, max, last }
        });
        Rows::first(rows, limit.div_ceil(OVERVIEW_SHARE))
    }

    pub fn write(out: &mut fmt::Formatter<'_>, rows: &Rows<Self>) -> fmt::Result {
        let shown = |number: &Option<Number>| match number {
            Some(number) => number.as_i128().map_or_else(|| number.to_string(), units::count),
            None => "-".to_owned(),
        };
        rows.write(out, "Counters", &[">Readings", ">Least", ">Most", ">Last", "Of", "Counter"], |row| {
            vec![
                units::count(row.count),
                shown(&row.min),
                shown(&row.max),
                shown(&row.last),
                name(&row.owner),
                name(&row.name),
            ]
        })
    }
}

#[derive(Debug, Serialize)]
pub struct EventRow {
    name: String,
    count: u64,
}

impl EventRow {
    pub fn all(recording: &Recording, limit: usize) -> Rows<Self> {
        let mut counts: Vec<_> = recording.trace.kernel.counts().into_iter().collect();
        counts.sort_by_key(|(_, count)| Reverse(*count));
        Rows::first(counts.into_iter().map(|(name, count)| Self { name, count }), limit.div_ceil(OVERVIEW_SHARE))
    }

    pub fn write(out: &mut fmt::Formatter<'_>, rows: &Rows<Self>) -> fmt::Result {
        rows.write(out, "Kernel events", &[">Count", "Event"], |row| vec![units::count(row.count), name(&row.name)])
    }
}
