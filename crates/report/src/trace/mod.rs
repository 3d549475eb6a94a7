//! The report on a trace. Each section is one type, which is both its JSON and its text.

mod graphics;
mod power;
mod scheduling;
mod slices;

use std::fmt;

use proftrace_model::trace::Durations;
use proftrace_model::{Nanos, Recording};
use serde::Serialize;

use self::graphics::GraphicsReport;
use self::power::PowerReport;
use self::scheduling::SchedulingReport;
use self::slices::{CounterRow, EventRow, SliceRow};
use crate::table::{TextTable, shorten};
use crate::units;

const NAME_WIDTH: usize = 70;

/// The answers to the first questions about a trace. It displays as sections that each start with a blank line.
#[derive(Debug, Serialize)]
pub struct TraceReport {
    #[serde(flatten)]
    scheduling: SchedulingReport,
    #[serde(flatten)]
    power: PowerReport,
    #[serde(skip_serializing_if = "Rows::is_empty")]
    slices: Rows<SliceRow>,
    #[serde(skip_serializing_if = "Rows::is_empty")]
    async_slices: Rows<SliceRow>,
    #[serde(flatten)]
    graphics: GraphicsReport,
    #[serde(skip_serializing_if = "Rows::is_empty")]
    counters: Rows<CounterRow>,
    #[serde(skip_serializing_if = "Rows::is_empty")]
    kernel_events: Rows<EventRow>,
}

impl TraceReport {
    /// `limit` is the most rows that a table shows.
    pub fn new(recording: &Recording, limit: usize) -> Self {
        let timeline =
            || (SliceRow::all(recording, limit), PowerReport::new(recording), CounterRow::all(recording, limit));
        let (scheduling, ([slices, async_slices], power, counters)) =
            rayon::join(|| SchedulingReport::new(recording, limit), timeline);
        let (graphics, kernel_events) = (GraphicsReport::new(recording, limit), EventRow::all(recording, limit));
        Self { scheduling, power, slices, async_slices, graphics, counters, kernel_events }
    }
}

impl fmt::Display for TraceReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.scheduling, self.power)?;
        SliceRow::write(out, "Slices", &self.slices)?;
        SliceRow::write(out, "Async slices", &self.async_slices)?;
        write!(out, "{}", self.graphics)?;
        CounterRow::write(out, &self.counters)?;
        EventRow::write(out, &self.kernel_events)
    }
}

/// The first rows of a table.
#[derive(Debug, Serialize)]
#[serde(transparent)]
struct Rows<Row> {
    shown: Vec<Row>,
    #[serde(skip)]
    total: usize,
}

impl<Row> Rows<Row> {
    fn first(rows: impl ExactSizeIterator<Item = Row>, limit: usize) -> Self {
        Self { total: rows.len(), shown: rows.take(limit).collect() }
    }

    fn is_empty(&self) -> bool {
        self.shown.is_empty()
    }

    /// Writes a section, or nothing if there are no rows.
    fn write(
        &self,
        out: &mut fmt::Formatter<'_>,
        title: &str,
        headings: &[&str],
        cells: impl Fn(&Row) -> Vec<String>,
    ) -> fmt::Result {
        if self.is_empty() {
            return Ok(());
        }
        let mut table = TextTable::new(headings);
        self.shown.iter().for_each(|row| table.row(cells(row)));
        write!(out, "\n{title}")?;
        if self.shown.len() < self.total {
            write!(out, " (top {} of {})", self.shown.len(), units::count(self.total as u64))?;
        }
        write!(out, "\n{table}")
    }
}

/// A duration, or a dash for none, which lets the eye find the others.
fn time(nanos: Nanos) -> String {
    if nanos == 0 { "-".to_owned() } else { units::duration(nanos) }
}

/// A moment as `--start` takes it.
fn moment(since_start: Nanos) -> String {
    format!("{:.6} s", since_start as f64 / 1e9)
}

fn since_start(recording: &Recording, time: Nanos) -> Nanos {
    time.saturating_sub(recording.span.as_ref().map_or(0, |span| span.start))
}

fn name(text: &str) -> String {
    shorten(text, NAME_WIDTH).into_owned()
}

const PERCENTILE_HEADINGS: [&str; 4] = [">Median", ">90%", ">99%", ">Longest"];

fn percentiles(durations: &Durations) -> [String; 4] {
    [durations.p50_ns, durations.p90_ns, durations.p99_ns, durations.max_ns].map(time)
}
