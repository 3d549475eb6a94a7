//! The difference as JSON. Times are in seconds.

use proftrace_analysis::diff::{Change, FunctionChange, SpanChange};
use proftrace_model::{NANOS_PER_SECOND, Severity, Unit};
use serde::{Serialize, Serializer};

use super::{DiffReport, origins};
use crate::Trust;

#[derive(Serialize)]
struct Document<'a> {
    unit: &'a str,
    before: Side<'a>,
    after: Side<'a>,
    significant_changes: usize,
    total: Option<Amounts>,
    functions: Vec<Function<'a>>,
    waits: Vec<Function<'a>>,
    paths: Vec<Path<'a>>,
    slices: Vec<Span<'a>>,
    thread_states: Vec<Span<'a>>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Side<'a> {
    name: &'a str,
    runs: usize,
    event: &'a str,
    elapsed: Option<f64>,
    problems: Trust,
}

#[derive(Serialize)]
struct Amounts {
    before: f64,
    after: f64,
    noise: f64,
    significant: bool,
}

impl Amounts {
    fn new(change: Change, unit: &Unit) -> Self {
        let [before, after, noise] = [change.before, change.after, change.noise].map(|value| scaled(value, unit));
        Self { before, after, noise, significant: change.is_significant() }
    }
}

fn scaled(value: f64, unit: &Unit) -> f64 {
    if *unit == Unit::Nanoseconds { value.round() / NANOS_PER_SECOND as f64 } else { value }
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    #[serde(flatten)]
    total: Amounts,
    #[serde(rename = "self")]
    own: Amounts,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    spellings: &'a [String],
}

#[derive(Serialize)]
struct Path<'a> {
    path: Vec<&'a str>,
    #[serde(flatten)]
    amounts: Amounts,
}

#[derive(Serialize)]
struct Span<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    state: &'a str,
    #[serde(flatten)]
    time: Amounts,
    count_before: f64,
    count_after: f64,
}

fn spans(rows: &[SpanChange]) -> Vec<Span<'_>> {
    let spans = rows.iter().map(|row| Span {
        name: &row.name,
        state: row.state,
        time: Amounts::new(row.time, &Unit::Nanoseconds),
        count_before: row.counts[0],
        count_after: row.counts[1],
    });
    spans.collect()
}

fn functions<'a>(rows: impl Iterator<Item = &'a FunctionChange>, unit: &Unit) -> Vec<Function<'a>> {
    let functions = rows.map(|row| Function {
        name: &row.name,
        total: Amounts::new(row.total, unit),
        own: Amounts::new(row.own, unit),
        spellings: &row.spellings,
    });
    functions.collect()
}

impl Serialize for DiffReport<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let profile = self.difference.profile.as_ref();
        let unit = profile.map_or(&Unit::Nanoseconds, |profile| &profile.unit);
        let [before, after] = [0, 1].map(|index| {
            let side = &self.difference.sides[index];
            Side {
                name: &self.names[index],
                runs: side.runs,
                event: &side.event,
                elapsed: side.elapsed.map(|nanos| scaled(nanos, &Unit::Nanoseconds)),
                problems: Trust::new(&side.problems, Severity::Note),
            }
        });
        let rows = || profile.into_iter().flat_map(|profile| &profile.functions);
        let paths = profile.into_iter().flat_map(|profile| {
            let path = |(node, change)| Path { path: profile.paths.path(node), amounts: Amounts::new(change, unit) };
            origins(profile).into_iter().map(path)
        });
        let document = Document {
            unit: if *unit == Unit::Nanoseconds { "seconds" } else { unit.name() },
            before,
            after,
            significant_changes: self.significant_changes(),
            total: profile.map(|profile| Amounts::new(profile.total(), unit)),
            functions: functions(rows(), unit),
            waits: functions(rows().filter(|row| row.is_wait), unit),
            paths: paths.collect(),
            slices: spans(&self.difference.slices),
            thread_states: spans(&self.difference.thread_states),
            notes: self.notes(),
        };
        document.serialize(serializer)
    }
}
