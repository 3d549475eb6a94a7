//! A flat table of self and total cost.

use std::fmt;

use proftrace_analysis::{Breakdown, Measure, StackCosts};
use proftrace_model::{FunctionId, ModuleId, Pid, Recording};
use serde::Serialize;
use serde::ser::SerializeMap;

use super::{Scale, label};
use crate::table::TextTable;
use crate::units;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    Function,
    Line,
    Module,
    Thread,
    Process,
}

impl Grouping {
    fn plural(self) -> &'static str {
        match self {
            Self::Function => "functions",
            Self::Line => "lines",
            Self::Module => "modules",
            Self::Thread => "threads",
            Self::Process => "processes",
        }
    }
}

/// What a row is about. Each grouping fills its own fields.
#[derive(Debug, Default, Serialize)]
struct Subject {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    module: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pid: Option<Pid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tid: Option<Pid>,
}

#[derive(Debug, Serialize)]
struct Row {
    #[serde(flatten)]
    subject: Subject,
    #[serde(rename = "self")]
    own: i64,
    total: i64,
    self_samples: i64,
    total_samples: i64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    inlined: bool,
}

#[derive(Debug)]
pub struct Rows {
    grouping: Grouping,
    rows: Vec<Row>,
    omitted: usize,
}

impl Serialize for Rows {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry(self.grouping.plural(), &self.rows)?;
        map.serialize_entry("omitted_rows", &self.omitted)?;
        map.end()
    }
}

impl Rows {
    pub fn new(
        recording: &Recording,
        measure: &Measure,
        costs: &StackCosts,
        grouping: Grouping,
        by_total: bool,
        limit: usize,
    ) -> Self {
        let Recording { profile, strings, tasks, .. } = recording;
        let function = |id: FunctionId| {
            let function = &profile.functions[id];
            Subject {
                name: strings[function.name].to_owned(),
                module: (function.module != ModuleId::UNKNOWN)
                    .then(|| profile.modules[function.module].name().to_owned()),
                ..Subject::default()
            }
        };
        let mut rows = Self { grouping, rows: Vec::new(), omitted: 0 };
        match grouping {
            Grouping::Function => rows.fill(Breakdown::by_function(profile, costs), by_total, limit, function),
            Grouping::Line => rows.fill(Breakdown::by_line(profile, costs), by_total, limit, |source| Subject {
                file: Some(strings[source.file].to_owned()),
                line: Some(source.line),
                ..function(source.function)
            }),
            Grouping::Module => rows.fill(Breakdown::by_module(profile, costs), by_total, limit, |id| {
                let module = &profile.modules[id];
                Subject { name: module.name().to_owned(), file: Some(module.path.clone()), ..Subject::default() }
            }),
            Grouping::Thread => rows.fill(Breakdown::by_thread(recording, measure), by_total, limit, |id| Subject {
                name: recording.thread_name(id).into_owned(),
                pid: Some(tasks.processes[tasks.threads[id].process].pid),
                tid: Some(tasks.threads[id].tid),
                ..Subject::default()
            }),
            Grouping::Process => rows.fill(Breakdown::by_process(recording, measure), by_total, limit, |id| Subject {
                name: recording.process_name(id).into_owned(),
                pid: Some(tasks.processes[id].pid),
                ..Subject::default()
            }),
        }
        rows
    }

    fn fill<Key>(
        &mut self,
        mut breakdown: Breakdown<Key>,
        by_total: bool,
        limit: usize,
        subject: impl Fn(Key) -> Subject,
    ) {
        if by_total {
            breakdown.sort_by_total();
        }
        self.omitted = breakdown.rows.len().saturating_sub(limit);
        self.rows.extend(breakdown.rows.into_iter().take(limit).map(|row| Row {
            subject: subject(row.key),
            own: row.own.weight,
            total: row.total.weight,
            self_samples: row.own.samples,
            total_samples: row.total.samples,
            inlined: row.inlined,
        }));
    }

    pub fn write(&self, scale: &Scale, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = |number: Option<Pid>| {
            number.filter(|&number| number != -1).map_or("-".to_owned(), |number| number.to_string())
        };
        let has_modules = self.rows.iter().any(|row| row.subject.module.is_some());
        let subjects: &[&str] = match self.grouping {
            Grouping::Function if has_modules => &["Module", "Function"],
            Grouping::Function => &["Function"],
            Grouping::Line => &["Line", "Function"],
            Grouping::Module => &["Module", "Path"],
            Grouping::Thread => &[">PID", ">TID", "Thread"],
            Grouping::Process => &[">PID", "Process"],
        };
        let has_total = !matches!(self.grouping, Grouping::Thread | Grouping::Process);
        let costs: &[&str] =
            if has_total { &[">Self", ">", ">Samples", ">Total", ">"] } else { &[">Total", ">", ">Samples"] };
        let mut table = TextTable::new(&[costs, subjects].concat());
        for row in &self.rows {
            let Subject { name, module, file, line, pid, tid } = &row.subject;
            let (name, file) = (label(name, row.inlined), file.as_deref().unwrap_or_default());
            let subject = match self.grouping {
                Grouping::Function => {
                    has_modules.then(|| module.clone().unwrap_or_default()).into_iter().chain([name]).collect()
                }
                Grouping::Line if file.is_empty() || *line == Some(0) => vec!["-".to_owned(), name],
                Grouping::Line => {
                    vec![format!("{}:{}", file.rsplit('/').next().unwrap_or(file), line.unwrap_or(0)), name]
                }
                Grouping::Module => vec![name, file.to_owned()],
                Grouping::Thread => vec![number(*pid), number(*tid), name],
                Grouping::Process => vec![number(*pid), name],
            };
            let total = scale.cells(row.total).into_iter().filter(|_| has_total);
            table.row(
                scale.cells(row.own).into_iter().chain([units::count(row.self_samples)]).chain(total).chain(subject),
            );
        }
        write!(out, "\n{table}")?;
        if self.omitted > 0 {
            writeln!(
                out,
                "  … and {} more; --limit 0 shows all {}",
                units::count(self.omitted as u64),
                self.grouping.plural()
            )?;
        }
        Ok(())
    }
}
