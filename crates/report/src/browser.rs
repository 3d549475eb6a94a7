//! The summary of a browser's recording: its processes, and its hottest JavaScript and native functions.

use std::fmt;

use proftrace_analysis::{Breakdown, Cost, Measure, audit};
use proftrace_model::{FunctionId, Recording, Severity};

use crate::table::{TextTable, shorten};
use crate::{Trust, units};

const ROWS: usize = 10;
const NAME_WIDTH: usize = 100;

pub struct BrowserReport {
    sections: Vec<(&'static str, TextTable)>,
    trust: Trust,
}

impl BrowserReport {
    /// `javascript_module` is the name of the module that holds JavaScript functions.
    pub fn new(recording: &Recording, measure: &Measure, javascript_module: &str) -> Self {
        let Recording { profile, strings, tasks, .. } = recording;
        let costs = measure.by_stack(profile);
        let (whole, unit): (Cost, _) = (costs.iter().copied().sum(), measure.unit(profile));
        let cells = |cost: Cost| [units::percent(cost.weight, whole.weight), units::amount(cost.weight, &unit)];

        let mut processes = TextTable::new(&[">Total", ">", ">PID", "Process"]);
        for row in Breakdown::by_process(recording, measure).rows.iter().take(ROWS) {
            let subject = [tasks.processes[row.key].pid.to_string(), recording.process_name(row.key).into_owned()];
            processes.row(cells(row.own).into_iter().chain(subject));
        }
        let mut sections = vec![("Processes", processes)];

        let module = |function: FunctionId| profile.modules[profile.functions[function].module].name();
        let functions = Breakdown::by_function(profile, &costs).rows;
        for (title, is_javascript) in [("JavaScript functions", true), ("Native functions", false)] {
            let subjects: &[&str] = if is_javascript { &["Function"] } else { &["Module", "Function"] };
            let mut table = TextTable::new(&[&[">Self", ">", ">Total", ">"], subjects].concat());
            let mut rows =
                functions.iter().filter(|row| (module(row.key) == javascript_module) == is_javascript).peekable();
            if rows.peek().is_none() {
                continue;
            }
            for row in rows.take(ROWS) {
                let name = shorten(&strings[profile.functions[row.key].name], NAME_WIDTH).into_owned();
                let module = (!is_javascript).then(|| module(row.key).to_owned());
                table.row(cells(row.own).into_iter().chain(cells(row.total)).chain(module).chain([name]));
            }
            sections.push((title, table));
        }
        Self { sections, trust: Trust::new(&audit(recording, &costs), Severity::Warning) }
    }
}

impl fmt::Display for BrowserReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (title, table) in &self.sections {
            write!(out, "\n{title}\n{table}")?;
        }
        write!(out, "{}", self.trust)
    }
}
