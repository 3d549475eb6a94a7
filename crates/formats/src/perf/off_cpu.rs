//! Off-CPU recordings of simpleperf and hiperf, which sample each thread's stack as it leaves the CPU.

use proftrace_model::{Event, Nanos, Recording, Sample, Samples, ThreadId, Unit};

pub const OFF_CPU_EVENT: &str = "off-cpu";

/// Adds an event that weighs each `sched_switch` sample by how long the thread then stayed away: until it was
/// switched in, or else until its next sample. `switch_ins` may be in any order.
pub fn add_off_cpu_event(recording: &mut Recording, switch_ins: impl IntoIterator<Item = (ThreadId, Nanos)>) {
    let events = &mut recording.profile.events;
    let Some(switches) = events.iter().find(|event| event.name.contains("sched_switch")) else { return };
    let sampled = events.iter().flat_map(|event| event.samples.iter()).map(|sample| (sample.thread, sample.time));
    let mut seen_running: Vec<_> = sampled.chain(switch_ins).collect();
    seen_running.sort_unstable();
    let with_wait = |sample: Sample| {
        let &(thread, back) =
            seen_running.get(seen_running.partition_point(|&seen| seen <= (sample.thread, sample.time)))?;
        (thread == sample.thread).then(|| Sample { weight: back.saturating_sub(sample.time), ..sample })
    };
    let samples: Samples = switches.samples.iter().filter_map(with_wait).collect();
    recording.problems.note("unfinished_waits", (switches.samples.len() - samples.len()) as u64, || {
        format!("threads that were still waiting at the end have no known length for that wait, so {OFF_CPU_EVENT} leaves it out")
    });
    events.push(Event {
        name: OFF_CPU_EVENT.to_owned(),
        unit: Unit::Nanoseconds,
        timed: true,
        samples,
        ..Event::default()
    });
}
