//! A function's cost beside its source text.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use proftrace_model::{FunctionId, Recording};
use serde::Serialize;

use super::SourceSearch;
use crate::neighbours::{OncePerStack, Visit, visit_frames_of};
use crate::{Cost, StackCosts};

const NO_LINES: &str = "some samples have no source line; build with -g, or pass the debug file's folder as --sympath";
/// Reproducible builds and images set the times of files at or near zero.
const EARLIEST_REAL_TIME: Duration = Duration::from_secs(1 << 30);

#[derive(Debug, Default, Serialize)]
pub struct SourceListing {
    pub files: Vec<SourceFile>,
    /// Why lines or their text are missing.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct SourceFile {
    pub path: String,
    /// Those with cost, and a few around them.
    pub lines: Vec<Line>,
}

#[derive(Debug, Default, Serialize)]
pub struct Line {
    pub line: u32,
    /// Of the function's own instructions on this line.
    #[serde(rename = "self")]
    pub own: i64,
    /// With what the line calls, inlined or not.
    pub total: i64,
    pub text: Option<String>,
}

impl SourceListing {
    /// Covers every place that `functions` were inlined into, with `context` lines on either side of each that has
    /// cost. Without `sources` it has no text.
    pub fn new(
        recording: &Recording,
        costs: &StackCosts,
        functions: &[FunctionId],
        sources: Option<&SourceSearch>,
        context: u32,
    ) -> Self {
        let mut sums: BTreeMap<_, (Cost, OncePerStack)> = BTreeMap::new();
        visit_frames_of(&recording.profile, costs, functions, |Visit { stack, cost, frame, callee, .. }| {
            let (own, total) = sums.entry((frame.file, frame.line)).or_default();
            *own += if callee.is_none() { cost } else { Cost::default() };
            total.add(stack, cost);
        });
        let mut by_file: BTreeMap<_, BTreeMap<u32, Line>> = BTreeMap::new();
        for ((file, line), (own, total)) in sums {
            let costs = Line { line, own: own.weight, total: total.cost.weight, text: None };
            by_file.entry(file).or_default().insert(line, costs);
        }
        let sources = sources.map(|sources| SourceSearch {
            built_by: sources.built_by.into_iter().chain(binary_time(recording, functions)).min(),
            ..sources.clone()
        });
        let mut listing = Self::default();
        for (file, mut lines) in by_file {
            let path = &recording.strings[file];
            if path.is_empty() {
                listing.notes.push(NO_LINES.to_owned());
                continue;
            }
            let last = lines.keys().next_back().copied().unwrap_or(0);
            match sources.as_ref().map(|sources| sources.read(path, last)) {
                Some(Ok(text)) => add_text(&mut lines, &text, context),
                Some(Err(problem)) => listing.notes.push(problem),
                None => {}
            }
            listing.files.push(SourceFile { path: path.to_owned(), lines: lines.into_values().collect() });
        }
        listing
    }
}

fn add_text(lines: &mut BTreeMap<u32, Line>, text: &[String], context: u32) {
    let around = |&line: &u32| line.saturating_sub(context).max(1)..=line.saturating_add(context);
    for line in lines.keys().flat_map(around).collect::<Vec<_>>() {
        if let Some(text) = text.get(line as usize - 1) {
            lines.entry(line).or_insert_with(|| Line { line, ..Line::default() }).text = Some(text.clone());
        }
    }
}

/// When the function's binary was written, if it is at its recorded path.
fn binary_time(recording: &Recording, functions: &[FunctionId]) -> Option<SystemTime> {
    let modules = functions.iter().map(|&id| &recording.profile.modules[recording.profile.functions[id].module]);
    let times = modules.filter_map(|module| std::fs::metadata(&module.path).ok()?.modified().ok());
    times.max().filter(|&time| time > SystemTime::UNIX_EPOCH + EARLIEST_REAL_TIME)
}
