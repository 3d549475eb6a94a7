//! A function's cost beside its source text.

use std::collections::BTreeMap;

use proftrace_analysis::annotate::{Source, SourceSearch, line_costs};
use proftrace_report::annotate::binary_time;
use serde::Serialize;

use super::sums::Sums;

/// Lines without cost that are shown on either side of one with cost.
const CONTEXT_LINES: usize = 8;
const NO_LINES: &str = "some samples have no source line; build with -g, or pass the debug file's folder as --sympath";
const NO_TEXT: &str = "this file holds no source text; export it with --source DIR to include that";

#[derive(Debug, Default, Serialize)]
pub struct Listing {
    files: Vec<File>,
    /// Why text is missing.
    notes: Vec<String>,
}

#[derive(Debug, Serialize)]
struct File {
    path: String,
    lines: Vec<Line>,
}

#[derive(Debug, Default, Serialize)]
struct Line {
    number: usize,
    own: i64,
    total: i64,
    text: String,
}

/// The page names a function and never a file, so only files that the profile names can be read.
pub fn listing(sums: &Sums, function: &str, sources: Option<&SourceSearch>) -> Listing {
    let (recording, functions) = (&*sums.recording, sums.named(function));
    let sources = sources.map(|sources| SourceSearch {
        built_by: sources.built_by.into_iter().chain(binary_time(recording, &functions)).min(),
        ..sources.clone()
    });
    let mut listing = Listing::default();
    for costs in line_costs(&recording.profile, &sums.costs, &functions).chunk_by(|a, b| a.file == b.file) {
        let path = &recording.strings[costs[0].file];
        if path.is_empty() {
            listing.notes.push(NO_LINES.to_owned());
            continue;
        }
        let source = match &sources {
            Some(sources) => sources.read(path, costs[costs.len() - 1].line),
            None => Source { lines: Vec::new(), problem: Some(NO_TEXT.to_owned()) },
        };
        listing.notes.extend(source.problem);
        let mut lines = BTreeMap::new();
        for cost in costs {
            let at = cost.line as usize;
            for number in at.saturating_sub(CONTEXT_LINES).max(1)..=(at + CONTEXT_LINES).min(source.lines.len()) {
                lines.entry(number).or_insert_with(|| Line {
                    number,
                    text: source.lines[number - 1].clone(),
                    ..Line::default()
                });
            }
            let line = lines.entry(at).or_insert_with(|| Line { number: at, ..Line::default() });
            (line.own, line.total) = (cost.own.weight, cost.total.weight);
        }
        listing.files.push(File { path: path.to_owned(), lines: lines.into_values().collect() });
    }
    listing.notes.dedup();
    listing
}
