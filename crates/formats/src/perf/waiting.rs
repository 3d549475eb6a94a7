//! Recordings that tell when threads were off the CPU: `record --wall`, perf with switch events, and the off-CPU
//! modes of simpleperf and hiperf.

use proftrace_model::trace::{FLAG_HARD_IRQ, FLAG_SOFT_IRQ, Trace};
use proftrace_model::{
    Event, Moment, NO_CPU, Nanos, Observation, Recording, Sample, Samples, Sampling, ThreadId, Unit, WALL_EVENT,
    WaitKind, Waker,
};
use rustc_hash::FxHashMap;

use super::sideband::{Change, Sideband};

pub const OFF_CPU_EVENT: &str = "off-cpu";
/// Wake-ups of recorded threads by anything else, which the recorder stores without stacks.
pub const OUTSIDE_WAKING_EVENT: &str = "sched:sched_waking:outside";
/// The events under which the recorder stores the stacks that it polled, by what the system call suggests.
pub const POLLED_EVENTS: [(&str, WaitKind); 5] = [
    ("blocked:thread", WaitKind::Thread),
    ("blocked:io", WaitKind::Io),
    ("blocked:disk", WaitKind::Disk),
    ("blocked:sleep", WaitKind::Sleep),
    ("blocked:other", WaitKind::Other),
];
/// The bits of `prev_state` that say why a thread cannot run, in every kernel version.
const WAITING_STATES: i64 = 0xff;
/// Below this share of one CPU, a program mostly waited.
const BUSY_SHARE: f64 = 0.5;
/// In a shorter run, starting up can be most of the time.
const SHORTEST_RUN: Nanos = 200_000_000;

/// The switch records, of threads that the recording already knows.
pub fn switches(sideband: &[Sideband], recording: &Recording) -> Vec<Moment> {
    let moment = |record: &Sideband| {
        let Change::Switch { out, preempted, .. } = record.change else { return None };
        Some(Moment {
            thread: recording.tasks.thread_at(record.trailer.pid_and_tid?.1.into(), record.time())?,
            time: record.time(),
            cpu: record.trailer.cpu.unwrap_or(NO_CPU),
            observation: if out { Observation::SwitchedOut { preempted } } else { Observation::SwitchedIn },
        })
    };
    sideband.iter().filter_map(moment).collect()
}

fn event_named<'a>(recording: &'a Recording, name: &str) -> Option<&'a Event> {
    recording.profile.events.iter().find(|event| event.name.split(':').any(|part| part == name))
}

/// The software event gives the stack of a leaving thread too, if it samples every switch.
fn every_context_switch(recording: &Recording) -> Option<&Event> {
    let is_it = |event: &&Event| ["context-switches", "cs"].iter().any(|name| event.name.starts_with(name));
    recording.profile.events.iter().filter(is_it).find(|event| event.sampling == Sampling::Period(1))
}

/// The first event that tells running time. A hybrid CPU has one, such as `cpu_atom/cycles/`, for each type of core.
fn on_cpu_events(recording: &Recording) -> Vec<&Event> {
    fn without_core_type(event: &Event) -> &str {
        event.name.split_once('/').map(|(_, rest)| rest).filter(|rest| rest.contains("cycles")).unwrap_or(&event.name)
    }
    let counts_cycles = |event: &Event| event.name.contains("cycles") && !event.name.contains("stalled");
    let tells_time = |event: &&Event| !event.derived && (event.unit == Unit::Nanoseconds || counts_cycles(event));
    let candidates = recording.profile.events.iter().filter(tells_time);
    let first = candidates.clone().next().map(without_core_type);
    candidates.filter(|event| Some(without_core_type(event)) == first).collect()
}

/// Adds the wall-clock events. `prefer` makes them what reports show first. Call it once frames are named.
pub fn add_wall_time(recording: &mut Recording, mut moments: Vec<Moment>, prefer: bool) {
    let mut observe = |event: Option<&Event>, observation: &dyn Fn(Sample) -> Observation| {
        let samples = event.into_iter().flat_map(|event| event.samples.iter());
        moments.extend(samples.map(|s| Moment {
            thread: s.thread,
            time: s.time,
            cpu: s.cpu,
            observation: observation(s),
        }));
    };
    let preemptions = preemptions(&recording.trace);
    for event in on_cpu_events(recording) {
        observe(Some(event), &|sample| Observation::Running(sample.stack));
    }
    observe(event_named(recording, "sched_switch").or_else(|| every_context_switch(recording)), &|sample| {
        Observation::Leaving {
            stack: sample.stack,
            preempted: preemptions.binary_search(&(sample.time, sample.thread)).is_ok(),
        }
    });
    for (name, hint) in POLLED_EVENTS {
        observe(recording.profile.events.iter().find(|event| event.name == name), &|sample| Observation::Polled {
            stack: sample.stack,
            hint,
        });
    }
    let wakings = wakings(recording);
    let has_wakers = wakings.is_some();
    moments.extend(wakings.into_iter().flatten());
    recording.profile.events.retain(|event| POLLED_EVENTS.iter().all(|polled| polled.0 != event.name));
    recording.account_wall_time(moments, has_wakers);
    if prefer {
        recording.profile.preferred_event = recording.profile.events.iter().position(|event| event.name == WALL_EVENT);
    }
}

/// When a thread left the CPU although it could have run on, sorted.
fn preemptions(trace: &Trace) -> Vec<(Nanos, ThreadId)> {
    let Some((table, states)) =
        trace.kernel.table("sched_switch").and_then(|table| Some((table, table.column("prev_state")?)))
    else {
        return Vec::new();
    };
    let is_preemption = |&row: &usize| states.get(row).int().is_some_and(|bits| bits & WAITING_STATES == 0);
    let mut found: Vec<_> =
        (0..table.thread.len()).filter(is_preemption).map(|row| (table.time[row], table.thread[row])).collect();
    found.sort_unstable();
    found
}

/// Returns `None` if wake-ups were not recorded.
fn wakings(recording: &Recording) -> Option<Vec<Moment>> {
    let (name, event) =
        ["sched_waking", "sched_wakeup"].into_iter().find_map(|name| Some((name, event_named(recording, name)?)))?;
    let Some(table) = recording.trace.kernel.table(name) else { return event.samples.is_empty().then(Vec::new) };
    let stacks: FxHashMap<_, _> =
        event.samples.iter().map(|sample| ((sample.time, sample.cpu), sample.stack)).collect();
    let woken = table.column("pid")?;
    let moment = |row: usize| {
        let (time, cpu) = (table.time[row], table.cpu[row]);
        let waker = match table.flags[row] & (FLAG_HARD_IRQ | FLAG_SOFT_IRQ) {
            0 if table.tid[row] != 0 => {
                Waker::Thread { thread: *table.thread.get(row)?, stack: stacks.get(&(time, cpu)).copied() }
            }
            _ => Waker::Interrupt,
        };
        Some(Moment {
            thread: recording.tasks.thread_at(woken.get(row).int()?, time)?,
            time,
            cpu,
            observation: Observation::Woken(waker),
        })
    };
    Some((0..table.len()).filter_map(moment).collect())
}

/// Adds simpleperf's own view, and the wall-clock events. Each `sched_switch` sample weighs as much as the thread then
/// stayed away: until it was switched in, or else until its next sample.
pub fn add_off_cpu_time(recording: &mut Recording, switches: Vec<Moment>) {
    let Some(leavings) = event_named(recording, "sched_switch") else { return };
    let sampled = recording
        .profile
        .events
        .iter()
        .flat_map(|event| event.samples.iter())
        .map(|sample| (sample.thread, sample.time));
    let switched_in = switches.iter().filter(|moment| matches!(moment.observation, Observation::SwitchedIn));
    let mut seen_running: Vec<_> = sampled.chain(switched_in.map(|moment| (moment.thread, moment.time))).collect();
    seen_running.sort_unstable();
    let with_wait = |sample: Sample| {
        let &(thread, back) =
            seen_running.get(seen_running.partition_point(|&seen| seen <= (sample.thread, sample.time)))?;
        (thread == sample.thread).then(|| Sample { weight: back.saturating_sub(sample.time), ..sample })
    };
    let samples: Samples = leavings.samples.iter().filter_map(with_wait).collect();
    recording.problems.note("unfinished_waits", (leavings.samples.len() - samples.len()) as u64, || {
        format!(
            "{OFF_CPU_EVENT} leaves out the waits that outlast the recording; {WALL_EVENT} counts them up to its end"
        )
    });
    recording.problems.warn("inexact_waits", (switches.is_empty() && !samples.is_empty()).into(), || {
        "the file has no switch records, so each wait counts until the thread's next sample and includes a little running".to_owned()
    });
    let event = Event {
        name: OFF_CPU_EVENT.to_owned(),
        unit: Unit::Nanoseconds,
        timed: true,
        derived: true,
        samples,
        ..Event::default()
    };
    add_wall_time(recording, switches, true);
    recording.profile.events.push(event);
}

/// Tells the user when a CPU profile of a run of that length misses most of the story.
pub fn warn_if_mostly_waiting(recording: &mut Recording, run: Nanos) {
    let events = on_cpu_events(recording);
    let Some(event) = events.first().filter(|_| run >= SHORTEST_RUN) else { return };
    let busy = events.iter().map(|event| match (&event.unit, event.sampling) {
        (Unit::Nanoseconds, _) => Some(event.samples.total_weight() as f64),
        (_, Sampling::Frequency(hertz)) => Some(1e9 * event.samples.len() as f64 / hertz as f64),
        _ => None,
    });
    let Some(busy) = busy.sum::<Option<f64>>() else { return };
    let (share, side) = (busy / run as f64, if event.name.ends_with(":u") { "in its own code" } else { "on a CPU" });
    let is_complete = recording.problems.count("lost_samples") == 0;
    recording.problems.warn("mostly_waiting", (share < BUSY_SHARE && is_complete).into(), || {
        format!("the program was {side} for only {:.0}% of the {:.2} s, and this profile shows just that part; record with --wall to see what it waited for", 100.0 * share, run as f64 / 1e9)
    });
}
