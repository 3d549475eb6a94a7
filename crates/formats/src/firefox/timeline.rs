//! Slices, scheduling, kernel events, logs and counters, as markers.

use fxprof_processed_profile::{CategoryColor, MarkerTiming, StringHandle};
use proftrace_model::trace::{Owner, TaskState, UNFINISHED, Value};
use proftrace_model::{NO_CPU, Nanos, Recording};
use rustc_hash::FxHashMap;

use super::Export;
use super::markers::{Field, Kind};

/// The kernel events that thread states, slices and counters are made from.
const SHOWN_OTHERWISE: [&str; 7] =
    ["sched_switch", "sched_waking", "sched_wakeup", "print", "tracing_mark_write", "cpu_frequency", "cpu_idle"];

pub fn add(export: &mut Export<'_>) {
    add_slices(export);
    add_scheduling(export);
    add_kernel_events(export);
    add_logs(export);
    add_counters(export);
}

fn timing(export: &Export<'_>, time: Nanos, duration: Nanos) -> MarkerTiming {
    let start = export.timestamp(time);
    match duration {
        0 => MarkerTiming::Instant(start),
        UNFINISHED => MarkerTiming::IntervalStart(start),
        _ => MarkerTiming::Interval(start, export.timestamp(time.saturating_add(duration))),
    }
}

/// Writes named values as `a=1, b=2`.
fn describe<'a>(export: &mut Export<'_>, values: impl Iterator<Item = (&'a str, Value)>) -> StringHandle {
    let pairs = values.map(|(key, value)| match value {
        Value::Null => format!("{key}=null"),
        Value::Int(value) => format!("{key}={value}"),
        Value::Uint(value) => format!("{key}={value}"),
        Value::Float(value) => format!("{key}={value}"),
        Value::Bool(value) => format!("{key}={value}"),
        Value::Text(value) => format!("{key}={}", &export.recording.strings[value]),
    });
    let text = pairs.collect::<Vec<_>>().join(", ");
    export.profile.intern_string(&text)
}

fn add_slices(export: &mut Export<'_>) {
    let Recording { trace, strings, .. } = export.recording;
    let kind = Kind::register(&mut export.profile, "Slice", "Arguments", Field::Text, CategoryColor::Blue);
    let mut texts = FxHashMap::default();
    for slice in trace.slices.iter() {
        let text = *texts.entry(slice.args).or_insert_with(|| {
            describe(export, trace.args[slice.args].iter().map(|arg| (&strings[arg.key], arg.value)))
        });
        let (thread, name) = (export.row(trace.tracks[slice.track].owner).handle, export.string(slice.name));
        export.profile.add_marker(thread, timing(export, slice.time, slice.duration), kind.with_text(name, text));
    }
}

/// Each thread gets its states, and each CPU the threads that ran on it.
fn add_scheduling(export: &mut Export<'_>) {
    let recording = export.recording;
    let kind = Kind::register(&mut export.profile, "Scheduling", "Details", Field::Text, CategoryColor::LightGreen);
    let (mut state_names, mut cpu_names, mut thread_names) =
        (FxHashMap::default(), FxHashMap::default(), FxHashMap::default());
    recording.visit_thread_states(|span| {
        let is_idle_task = recording.tasks.threads[span.thread].tid == 0;
        if is_idle_task || matches!(span.state, TaskState::Unknown | TaskState::Dead) {
            return;
        }
        let (when, profile) = (timing(export, span.time, span.duration), &mut export.profile);
        let state =
            *state_names.entry(span.state).or_insert_with(|| profile.intern_string(&format!("{:?}", span.state)));
        let mut details = export.string(span.blocked_function);
        if span.state == TaskState::Running && span.cpu != NO_CPU {
            let profile = &mut export.profile;
            details = *cpu_names.entry(span.cpu).or_insert_with(|| profile.intern_string(&format!("CPU {}", span.cpu)));
            let name = *thread_names
                .entry(span.thread)
                .or_insert_with(|| profile.intern_string(&recording.thread_name(span.thread)));
            let cpu = export.row(Owner::Cpu(span.cpu)).handle;
            export.profile.add_marker(cpu, when.clone(), kind.with_text(name, state));
        }
        let thread = export.row(Owner::Thread(span.thread)).handle;
        export.profile.add_marker(thread, when, kind.with_text(state, details));
    });
}

fn add_kernel_events(export: &mut Export<'_>) {
    let kind = Kind::register(&mut export.profile, "Kernel event", "Fields", Field::Text, CategoryColor::Red);
    let tables = export.recording.trace.kernel.tables.iter();
    for table in tables.filter(|table| !SHOWN_OTHERWISE.contains(&table.name.as_str())) {
        let name = export.profile.intern_string(&table.name);
        for (row, (&time, &thread)) in table.time.iter().zip(&table.thread).enumerate() {
            let text = describe(export, table.fields.iter().map(|field| (field.name.as_str(), field.values.get(row))));
            let thread = export.row(Owner::Thread(thread)).handle;
            export.profile.add_marker(thread, timing(export, time, 0), kind.with_text(name, text));
        }
    }
}

fn add_logs(export: &mut Export<'_>) {
    let kind = Kind::register(&mut export.profile, "Log message", "Message", Field::Text, CategoryColor::Gray);
    for log in &export.recording.trace.logs {
        let marker = kind.with_text(export.string(log.tag), export.string(log.message));
        let thread = export.row(Owner::Thread(log.thread)).handle;
        export.profile.add_marker(thread, timing(export, log.time, 0), marker);
    }
}

/// The format's counters hold changes, and the viewer draws only a few kinds of them. So each reading is also a marker
/// with a graph, which it draws whatever the name.
fn add_counters(export: &mut Export<'_>) {
    let Recording { trace, strings, .. } = export.recording;
    let kind = Kind::register(&mut export.profile, "Counter", "Value", Field::Graph, CategoryColor::Brown);
    let mut counters = FxHashMap::default();
    for reading in trace.counters.iter() {
        let Some(value) = reading.value.float().filter(|value| value.is_finite()) else { continue };
        let (track, time) = (trace.tracks[reading.track], export.timestamp(reading.time));
        let row = export.row(track.owner);
        let (thread, process) = (row.handle, row.process);
        let (counter, last) = counters.entry(reading.track).or_insert_with(|| {
            let name = match track.owner {
                Owner::Cpu(cpu) => format!("CPU {cpu} {}", &strings[track.name]),
                _ => strings[track.name].to_owned(),
            };
            (export.profile.add_counter(process, &name, "Counter", &strings[track.unit]), 0.0)
        });
        export.profile.add_counter_sample(*counter, time, value - std::mem::replace(last, value), 1);
        let marker = kind.with_number(export.string(track.name), value);
        export.profile.add_marker(thread, MarkerTiming::Instant(time), marker);
    }
}
