//! Android's logcat, and the messages of GPU drivers.

use std::fmt::Write;

use proftrace_model::trace::Log;
use proftrace_model::{Nanos, Recording};

use super::clocks::{GlobalClocks, count_unconverted};
use super::message::{Field, each, field, pick};
use super::schema::{android_log, clock_id, gpu_log, log_arg, log_event, log_stats};
use super::threads::Threads;

pub fn read_android(message: &[u8], clocks: &mut GlobalClocks, threads: &mut Threads, recording: &mut Recording) {
    use log_event::*;
    for event in each(message, android_log::EVENTS) {
        let [pid, tid, time, tag, priority, text] = pick(event, [PID, TID, TIMESTAMP, TAG, PRIORITY, MESSAGE]);
        let Some(time) = clocks.convert(Some(clock_id::REALTIME), time.uint()) else {
            count_unconverted(&mut recording.problems);
            continue;
        };
        // The kernel's own messages have the number 0.
        let thread = (tid.pid() > 0).then(|| threads.at(&mut recording.tasks, tid.pid(), pid.get(Field::pid), time));
        let mut text = text.text().into_owned();
        for arg in each(event, ARGS) {
            let [name, int, float, string] = pick(arg, [log_arg::NAME, log_arg::INT, log_arg::FLOAT, log_arg::TEXT]);
            let number =
                int.get(|int| int.int().to_string()).or(float.0.map(|float| (float.float() as f32).to_string()));
            let space = if text.is_empty() { "" } else { " " };
            _ = write!(text, "{space}{}={}", name.text(), number.unwrap_or_else(|| string.text().into_owned()));
        }
        let (tag, message) = (recording.strings.intern_bytes(tag.bytes()), recording.strings.intern(&text));
        let thread = thread.unwrap_or_default();
        recording.trace.logs.push(Log { time, thread, priority: priority.uint() as u8, tag, message });
    }
    // Each flush repeats the statistics as totals since the start.
    let failed = field(field(message, android_log::STATS).bytes(), log_stats::FAILED).uint();
    let new = failed.saturating_sub(recording.problems.count("unreadable_logs"));
    recording.problems.warn("unreadable_logs", new, || "the device could not parse them; `adb logcat` may".to_owned());
}

pub fn read_gpu(message: &[u8], time: Nanos, recording: &mut Recording) {
    let [severity, tag, text] = pick(message, [gpu_log::SEVERITY, gpu_log::TAG, gpu_log::MESSAGE]);
    let [tag, message] = [tag, text].map(|text| recording.strings.intern_bytes(text.bytes()));
    // Severities count from 1 for verbose, and Android's priorities from 2.
    let priority = (severity.uint() as u8).saturating_add(1);
    recording.trace.logs.push(Log { time, priority, tag, message, ..Log::default() });
}
