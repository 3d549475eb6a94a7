//! What limits the trust in a recording. Anything a reader drops, guesses or cannot name is counted here.

use serde::Serialize;

use crate::Nanos;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Changes no result. Only `info` lists it.
    Note,
    /// Results are incomplete. Reports end with it.
    Warning,
    /// Part of the file could not be read. Every command prints it.
    Damage,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    /// A stable name in snake case that says what is counted, such as `lost_samples`.
    pub kind: String,
    pub count: u64,
    /// The cause and the cure. It is shown after the kind and the count.
    pub message: String,
    pub severity: Severity,
}

/// A stretch of time in which data was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Gap {
    pub cpu: Option<u32>,
    pub start: Nanos,
    pub end: Nanos,
    /// Records lost, or 0 if the file does not say.
    pub count: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Problems {
    list: Vec<Problem>,
    pub gaps: Vec<Gap>,
}

impl Problems {
    /// Counts occurrences of a kind. The first one's message is kept, and a count of 0 does nothing.
    #[inline]
    pub fn add(&mut self, severity: Severity, kind: &str, count: u64, message: impl FnOnce() -> String) {
        if count != 0 {
            self.add_some(severity, kind, count, message);
        }
    }

    #[cold]
    fn add_some(&mut self, severity: Severity, kind: &str, count: u64, message: impl FnOnce() -> String) {
        match self.list.iter_mut().find(|problem| problem.kind == kind) {
            Some(problem) => problem.count = problem.count.saturating_add(count),
            None => self.list.push(Problem { kind: kind.to_owned(), count, message: message(), severity }),
        }
    }

    pub fn note(&mut self, kind: &str, count: u64, message: impl FnOnce() -> String) {
        self.add(Severity::Note, kind, count, message);
    }

    pub fn warn(&mut self, kind: &str, count: u64, message: impl FnOnce() -> String) {
        self.add(Severity::Warning, kind, count, message);
    }

    pub fn damage(&mut self, kind: &str, count: u64, message: impl FnOnce() -> String) {
        self.add(Severity::Damage, kind, count, message);
    }

    /// Adds the problems of a later part of the same file.
    pub fn merge(&mut self, later: Problems) {
        for problem in later.list {
            self.add(problem.severity, &problem.kind, problem.count, || problem.message);
        }
        self.gaps.extend(later.gaps);
    }

    /// Forgets a kind that concerns only data which was then left out.
    pub fn withdraw(&mut self, kind: &str) {
        self.list.retain(|problem| problem.kind != kind);
    }

    pub fn count(&self, kind: &str) -> u64 {
        self.iter().find(|problem| problem.kind == kind).map_or(0, |problem| problem.count)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Problem> {
        self.list.iter()
    }
}
