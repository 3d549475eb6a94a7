//! Shows a recording's tables as lines of text.

use proftrace_model::trace::{
    Counter, DisplayFrame, EventRef, Log, Owner, Slice, SliceId, StateSpan, TaskState, TrackId, Value,
};
use proftrace_model::{Id, Recording};

fn show(recording: &Recording, value: Value) -> String {
    match value {
        Value::Null => "null".to_owned(),
        Value::Int(number) => number.to_string(),
        Value::Uint(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        Value::Bool(flag) => flag.to_string(),
        Value::Text(text) => format!("'{}'", &recording.strings[text]),
    }
}

fn place(recording: &Recording, track: TrackId) -> String {
    let track = &recording.trace.tracks[track];
    let owner = match track.owner {
        Owner::Thread(thread) => recording.thread_name(thread).into_owned(),
        Owner::Process(process) => recording.process_name(process).into_owned(),
        other => format!("{other:?}"),
    };
    format!("{owner}/{}", &recording.strings[track.name])
}

pub fn events(recording: &Recording) -> Vec<String> {
    let kernel = &recording.trace.kernel;
    let line = |event: &EventRef| {
        let (table, row) = (&kernel.tables[event.kind], event.row as usize);
        let fields =
            table.fields.iter().map(|field| format!(" {}={}", field.name, show(recording, field.values.get(row))));
        format!(
            "{} cpu{} {} {}{}",
            table.time[row],
            table.cpu[row],
            table.tid[row],
            table.name,
            fields.collect::<String>()
        )
    };
    kernel.order.iter().map(line).collect()
}

/// Each thread's states, without the idle task's.
pub fn states(recording: &Recording) -> Vec<String> {
    let mut spans = Vec::new();
    recording.visit_thread_states(|span| spans.push((recording.tasks.threads[span.thread].tid, span)));
    spans.retain(|(tid, span)| *tid > 0 && span.duration != 0 && span.state != TaskState::Unknown);
    spans.sort_by_key(|(tid, span)| (*tid, span.time));
    let line = |(_, span): &(_, StateSpan)| {
        format!("{} {}+{} {}", recording.thread_name(span.thread), span.time, span.duration, span.state.name())
    };
    spans.iter().map(line).collect()
}

pub fn slices(recording: &Recording) -> Vec<String> {
    let Recording { trace, strings, .. } = recording;
    let mut slices: Vec<_> = trace.slices.iter().collect();
    slices.sort_by_key(|slice| (slice.time, slice.depth));
    let line = |slice: &Slice| {
        let args =
            trace.args[slice.args].iter().map(|arg| format!(" {}={}", &strings[arg.key], show(recording, arg.value)));
        let (place, indent) = (place(recording, slice.track), ">".repeat(slice.depth as usize));
        format!(
            "{}+{} {place} {indent}{}{}",
            slice.time,
            slice.duration,
            &strings[slice.name],
            args.collect::<String>()
        )
    };
    slices.iter().map(line).collect()
}

pub fn counters(recording: &Recording) -> Vec<String> {
    let line = |counter: Counter| {
        let (place, unit) =
            (place(recording, counter.track), &recording.strings[recording.trace.tracks[counter.track].unit]);
        format!("{} {place} {} {unit}", counter.time, show(recording, counter.value)).trim_end().to_owned()
    };
    recording.trace.counters.iter().map(line).collect()
}

pub fn flows(recording: &Recording) -> Vec<String> {
    let name = |slice: SliceId| &recording.strings[recording.trace.slices.name[slice.index()]];
    recording.trace.flows.iter().map(|flow| format!("{} -> {}", name(flow.from), name(flow.to))).collect()
}

pub fn logs(recording: &Recording) -> Vec<String> {
    let Recording { trace, strings, .. } = recording;
    let line = |log: &Log| {
        let thread = recording.thread_name(log.thread);
        format!("{} {thread} {} {}: {}", log.time, log.priority, &strings[log.tag], &strings[log.message])
    };
    trace.logs.iter().map(line).collect()
}

pub fn frames(recording: &Recording) -> Vec<String> {
    let line = |frame: &DisplayFrame| {
        let causes: Vec<_> = frame.jank_causes().collect();
        format!("{}/{} actual={} present={} {causes:?}", frame.token, frame.display_token, frame.actual, frame.present)
    };
    recording.trace.frames.iter().map(line).collect()
}
