//! Every report and export of a recording. The fuzz targets use this file too.

use std::fmt::Display;
use std::io::Write;

use proftrace_analysis::diff::{Comparison, Side};
use proftrace_analysis::{Direction, Measure, Weight, trace};
use proftrace_formats::{firefox, perfetto, pprof};
use proftrace_model::{Recording, Selection};
use proftrace_report::diff::{self, DiffReport};
use proftrace_report::trace::TraceReport;
use proftrace_report::{Grouping, Info, ProfileReport, Report, View, WallReport, write_flame_graph, write_folded};
use serde::Serialize;

const ROWS: usize = 25;
const MOST_REPEATS: u64 = 2000;

pub type Output = fn(&Recording, &mut Vec<u8>);

pub const OUTPUTS: [(&str, Output); 11] = [
    ("info", |recording, out| print(&Info::new(recording), out)),
    ("profile report", profile_report),
    ("trace report", trace_report),
    ("flame graphs", flame_graphs),
    ("pprof", |recording, out| note(pprof::write_uncompressed(recording, out), out)),
    ("perfetto", perfetto_export),
    ("firefox", |recording, out| note(firefox::write(recording, out), out)),
    ("slices as stacks", slices_as_stacks),
    ("second half", second_half),
    ("every other thread", every_other_thread),
    ("sum and difference", sum_and_difference),
];

fn print(result: &(impl Display + Serialize), out: &mut Vec<u8>) {
    write!(out, "{result}").unwrap();
    serde_json::to_writer(out, result).unwrap();
}

/// A refusal is a fair answer, and part of the output.
fn note(result: Result<(), impl Display>, out: &mut Vec<u8>) {
    if let Err(error) = result {
        write!(out, "{error}").unwrap();
    }
}

fn measure(recording: &Recording) -> Option<Measure> {
    Measure::choose(&recording.profile, None, Weight::Period).ok()
}

fn profile_report(recording: &Recording, out: &mut Vec<u8>) {
    let Some(measure) = measure(recording) else { return };
    let tables = [Grouping::Function, Grouping::Line, Grouping::Module, Grouping::Thread, Grouping::Process]
        .map(|grouping| View::Table { grouping, by_total: false });
    let trees = [Direction::TopDown, Direction::Inverted].map(|direction| View::Tree { direction, min_percent: 1.0 });
    let first = recording.profile.functions.iter().next().map(|function| recording.strings[function.name].to_owned());
    let calls = first.map(|function| View::Calls { function, callers: true, callees: true });
    for view in tables.into_iter().chain(trees).chain(calls) {
        let report = ProfileReport::new(recording, &measure, &view, ROWS);
        note(report.map(|report| print(&Report::new(recording, Some(report), None, None), out)), out);
    }
}

fn trace_report(recording: &Recording, out: &mut Vec<u8>) {
    let trace = (!recording.trace.is_empty()).then(|| TraceReport::new(recording, ROWS));
    print(&Report::new(recording, None, WallReport::new(recording, ROWS), trace), out);
}

fn flame_graphs(recording: &Recording, out: &mut Vec<u8>) {
    let Some(measure) = measure(recording) else { return };
    note(write_folded(recording, &measure, out), out);
    note(write_flame_graph(recording, &measure, "title", out), out);
}

/// This export repeats a row for each sample that it stands for, so a wild count would take seconds.
fn perfetto_export(recording: &Recording, out: &mut Vec<u8>) {
    let mut samples = recording.profile.events.iter().flat_map(|event| event.samples.iter());
    if samples.all(|sample| sample.count.unsigned_abs() <= MOST_REPEATS) {
        note(perfetto::write(recording, out), out);
    }
}

fn slices_as_stacks(recording: &Recording, out: &mut Vec<u8>) {
    if recording.trace.slice_count() > 0 {
        let mut recording = recording.clone();
        trace::add_slice_event(&mut recording);
        flame_graphs(&recording, out);
    }
}

fn second_half(recording: &Recording, out: &mut Vec<u8>) {
    let Some(span) = &recording.span else { return };
    let mut recording = recording.clone();
    recording.narrow(&Selection { window: Some(span.start.midpoint(span.end)..i64::MAX), threads: None });
    trace_report(&recording, out);
    perfetto_export(&recording, out);
}

fn every_other_thread(recording: &Recording, out: &mut Vec<u8>) {
    let threads = (0..recording.tasks.threads.len()).map(|index| index % 2 == 0).collect();
    let mut recording = recording.clone();
    recording.narrow(&Selection { window: None, threads: Some(threads) });
    recording.profile.remove_inlined_frames();
    flame_graphs(&recording, out);
    trace_report(&recording, out);
    perfetto_export(&recording, out);
}

fn sum_and_difference(recording: &Recording, out: &mut Vec<u8>) {
    let mut doubled = Recording::new(recording.format);
    (0..2).for_each(|_| doubled.merge_profile(recording));
    let mut comparison = Comparison::default();
    for (side, run) in [(Side::Before, recording), (Side::After, recording), (Side::After, &doubled)] {
        comparison.add(side, run, measure(run).as_ref());
    }
    let difference = &comparison.finish();
    let report = DiffReport { difference, names: ["before", "after"].map(String::from), limit: ROWS, all: true };
    print(&report, out);
    if let Some(profile) = &difference.profile {
        note(diff::write_flame_graph(&report, profile, out), out);
    }
}
