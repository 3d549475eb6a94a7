//! Kernel traces as text, HTML and trace.dat, and what `report` says about them.
//! This file holds what the tests in `traces/` share.

#[path = "traces/binary.rs"]
mod binary;
mod common;
#[path = "traces/damage.rs"]
mod damage;
#[path = "traces/meaning.rs"]
mod meaning;
#[path = "traces/public.rs"]
mod public;
#[path = "traces/text.rs"]
mod text;
#[path = "traces/trace_dat.rs"]
mod trace_dat;

use std::io::Write;

use common::{Scratch, problem_count, shared};
use proftrace_formats::{Input, ReadOptions};
use proftrace_model::trace::{DisplayFrame, Owner, SliceLabel, TaskState, Track, TrackKind, Value};
use proftrace_model::{Recording, Selection, StringId};
use serde_json::json;
use trace_dat::TraceDat;

const MS: i64 = 1_000_000;

fn read(bytes: impl Into<Vec<u8>>) -> Recording {
    proftrace_formats::read(&Input::from_bytes(bytes.into()).unwrap(), &ReadOptions::default()).unwrap()
}

/// A line of the kernel's `trace` file, at a time in milliseconds.
fn line(task: &str, cpu: u32, time: i64, event: &str) -> String {
    format!("{task:>22} [{cpu:03}] d..2. {}.{:03}000: {event}\n", time / 1000, time % 1000)
}

/// Tasks are written `name-tid`.
fn switch(cpu: u32, time: i64, from: &str, state: &str, to: &str) -> String {
    let ((from_name, from_tid), (name, tid)) = (from.rsplit_once('-').unwrap(), to.rsplit_once('-').unwrap());
    let previous = format!("prev_comm={from_name} prev_pid={from_tid} prev_prio=120 prev_state={state}");
    line(from, cpu, time, &format!("sched_switch: {previous} ==> next_comm={name} next_pid={tid} next_prio=120"))
}

fn wake(cpu: u32, time: i64, waker: &str, woken: &str) -> String {
    let (name, tid) = woken.rsplit_once('-').unwrap();
    line(waker, cpu, time, &format!("sched_waking: comm={name} pid={tid} prio=120 target_cpu=000"))
}

fn mark(task: &str, time: i64, text: &str) -> String {
    line(task, 0, time, &format!("tracing_mark_write: {text}"))
}

const IDLE: &str = "swapper-0";

/// One CPU for 100 ms. `app` runs 40, is blocked 20, waits 10 for the CPU, and runs 20; `io` runs 30 and wakes it.
fn story() -> String {
    [
        switch(0, 1000, IDLE, "R", "app-10"),
        mark("app-10", 1005, "B|10|frame"),
        line("app-10", 0, 1005, "cpu_frequency: state=1000000 cpu_id=0"),
        mark("app-10", 1010, "B|10|draw"),
        mark("app-10", 1015, "C|10|queue|3"),
        mark("app-10", 1020, "E|10"),
        switch(0, 1040, "app-10", "D", "io-11"),
        wake(0, 1060, "io-11", "app-10"),
        switch(0, 1070, "io-11", "S", "app-10"),
        line("app-10", 0, 1075, "cpu_frequency: state=2000000 cpu_id=0"),
        mark("app-10", 1085, "E|10"),
        switch(0, 1090, "app-10", "S", IDLE),
        line(IDLE, 0, 1100, "cpu_idle: state=0 cpu_id=0"),
    ]
    .concat()
}

fn report(text: impl AsRef<[u8]>, options: &[&str]) -> serde_json::Value {
    let scratch = Scratch::new();
    scratch.write("trace", text);
    scratch.json(&[&["report", "trace"], options].concat())
}

/// Each state of one thread, with its start and duration in milliseconds.
fn states(recording: &Recording, tid: i64) -> Vec<(&'static str, i64, i64)> {
    let all = recording.thread_states();
    let own = all.iter().filter(|span| recording.tasks.threads[span.thread].tid == tid);
    own.map(|span| (span.state.name(), span.time / MS, span.duration.div_euclid(MS))).collect()
}

/// Each slice's name, depth, start and duration in milliseconds, by track and time.
fn slices(recording: &Recording) -> Vec<(&str, u32, i64, i64)> {
    let rows = recording.trace.slice_order.iter().map(|id| recording.trace.slices.get(id.0 as usize));
    rows.map(|slice| (&recording.strings[slice.name], slice.depth, slice.time / MS, slice.duration.div_euclid(MS)))
        .collect()
}

/// Each event as its name and fields, with texts quoted.
fn events(recording: &Recording) -> Vec<String> {
    let kernel = &recording.trace.kernel;
    let show = |event: &proftrace_model::trace::EventRef| {
        let table = &kernel.tables[event.kind];
        let fields = table.fields.iter().map(|field| match field.values.get(event.row as usize) {
            Value::Null => String::new(),
            Value::Text(text) => format!(" {}={:?}", field.name, &recording.strings[text]),
            Value::Int(number) => format!(" {}={number}", field.name),
            other => format!(" {}={other:?}", field.name),
        });
        [table.name.clone()].into_iter().chain(fields).collect()
    };
    kernel.order.iter().map(show).collect()
}

fn zlib(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// The scheduling, thread-state and slice rows, in words that do not depend on the order of interning.
fn rows(recording: &Recording, tells_preemption: bool) -> Vec<String> {
    let state = |state| if state == TaskState::Preempted && !tells_preemption { TaskState::Runnable } else { state };
    let thread = |id| (recording.tasks.threads[id].tid, recording.thread_name(id));
    let states = recording.thread_states();
    let states = states.iter().map(|span| {
        let states = [span.state, span.end_state].map(state);
        format!(
            "{:?}",
            (span.time, span.duration, thread(span.thread), states, span.cpu, span.priority, thread(span.waker))
        )
    });
    let name = |name: StringId| &recording.strings[name];
    let slices = recording
        .trace
        .slices
        .iter()
        .map(|slice| format!("{:?}", (slice.time, slice.duration, name(slice.name), slice.depth)));
    states.chain(slices).collect()
}
