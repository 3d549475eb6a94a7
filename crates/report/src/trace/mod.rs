#![allow(unused)]
use proftrace_model::Recording;

/// The answers to the first questions about a trace. It displays as sections that each start with a blank line.
#[derive(Debug, serde::Serialize)]
pub struct TraceReport {}

impl TraceReport {
    /// `limit` is the most rows that a table shows.
    pub fn new(recording: &Recording, limit: usize) -> Self {
        Self {}
    }
}

impl std::fmt::Display for TraceReport {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Ok(())
    }
}
