//! A whole report: what the samples say, what the trace says, and how far to trust both.

use std::fmt;

use proftrace_model::{Recording, Severity};
use serde::Serialize;

use crate::trace::TraceReport;
use crate::{ProfileReport, Trust, WallReport};

#[derive(Debug, Serialize)]
pub struct Report {
    format: &'static str,
    #[serde(flatten)]
    profile: Option<ProfileReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    wall: Option<WallReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace: Option<TraceReport>,
    problems: Trust,
}

impl Report {
    pub fn new(
        recording: &Recording,
        profile: Option<ProfileReport>,
        wall: Option<WallReport>,
        trace: Option<TraceReport>,
    ) -> Self {
        let problems =
            Trust::new(profile.as_ref().map_or(&recording.problems, |profile| &profile.problems), Severity::Note);
        Self { format: recording.format.name(), profile, wall, trace, problems }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let profile = self.profile.as_ref().map(ToString::to_string).unwrap_or_default();
        let trace = self.trace.as_ref().map(ToString::to_string).unwrap_or_default();
        let wall = self.wall.as_ref().map(ToString::to_string).unwrap_or_default();
        match (wall + &profile + &trace).trim_start_matches('\n') {
            "" => writeln!(
                out,
                "There are no samples, scheduling events or slices to report on; `proftrace info` lists what the file holds."
            )?,
            sections => out.write_str(sections)?,
        }
        write!(out, "{}", self.problems.at_least(Severity::Warning))
    }
}
