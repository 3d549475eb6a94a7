//! The end of every report: how far it can be trusted.

use std::fmt;

use proftrace_model::{Problem, Problems, Severity};
use serde::Serialize;

use crate::table::printable;
use crate::units;

/// The problems worth a reader's attention. It displays as nothing when all is well.
#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct Trust(Vec<Problem>);

impl Trust {
    pub fn new(problems: &Problems, at_least: Severity) -> Self {
        let mut list: Vec<_> = problems.iter().filter(|problem| problem.severity >= at_least).cloned().collect();
        list.sort_by_key(|problem| std::cmp::Reverse(problem.severity));
        Self(list)
    }

    pub fn at_least(&self, severity: Severity) -> Self {
        Self(self.0.iter().filter(|problem| problem.severity >= severity).cloned().collect())
    }

    /// One line for each problem.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|Problem { kind, count, message, .. }| {
            format!("{} ({}): {}", printable(kind).replace('_', " "), units::count(*count), printable(message))
        })
    }
}

impl fmt::Display for Trust {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.is_empty() {
            writeln!(out, "\nHow far to trust this")?;
        }
        self.lines().try_for_each(|line| writeln!(out, "  - {line}"))
    }
}
