use std::sync::Arc;

use proftrace_model::{Problem, Severity};

use crate::column::{Part, Table, column, text};
use crate::source::Source;

pub fn trace_bounds(name: &str, _: &[Arc<Source>]) -> Table {
    let columns = vec![
        column("start_ts", "The first recorded moment", |p, _| Some(p.span.as_ref()?.start)),
        column("end_ts", "The last recorded moment", |p, _| Some(p.span.as_ref()?.end)),
        text("format", "The format of the file", |p, _| p.format.name()),
    ];
    Table::new(name, "One row for each file.", |_| 1, columns)
}

pub fn metadata(name: &str, _: &[Arc<Source>]) -> Table {
    let columns = vec![
        text("name", "What it tells", |p, row| &p.metadata[row].0),
        text("str_value", "Its text", |p, row| &p.metadata[row].1),
    ];
    Table::new(name, "Facts such as the command line and the kernel version.", |source| source.metadata.len(), columns)
}

/// Warnings that tell how to record better, although nothing is missing from what was recorded.
const ADVICE: [&str; 2] = ["mostly_waiting", "lowered_frequency"];

pub fn stats(name: &str, _: &[Arc<Source>]) -> Table {
    fn at(part: &Part, row: usize) -> &Problem {
        part.problems.iter().nth(row).expect("there is a row for each problem")
    }
    let columns = vec![
        text("name", "The kind of problem", |p, row| &at(p, row).kind),
        text("severity", "`info`, `data_loss` (results are incomplete) or `error` (the file is damaged)", |p, row| {
            match at(p, row).severity {
                Severity::Note => "info",
                Severity::Warning if ADVICE.contains(&&*at(p, row).kind) => "info",
                Severity::Warning => "data_loss",
                Severity::Damage => "error",
            }
        }),
        column("value", "How often it occurred", |p, row| i64::try_from(at(p, row).count).unwrap_or(i64::MAX)),
        text("description", "The cause and the cure", |p, row| &at(p, row).message),
    ];
    Table::new(name, "What limits the trust in the results.", |source| source.problems.iter().count(), columns)
}
