//! Writing a recording and reading it back gives the same data.

use std::collections::BTreeMap;

use proftrace_analysis::{Measure, Weight};
use proftrace_formats::{perfetto, pprof};
use proftrace_model::Recording;
use proftrace_report::write_folded;

use crate::{Random, read, written};

const CASES: u64 = 25;
const NAMES: [&str; 6] = ["main", "größe", "a b", "Vec<T>::push", "operator\"\"", "名前"];

/// Samples of three threads, with stacks that recurse.
pub fn perf_script(random: &mut Random, samples: usize) -> String {
    let mut text = String::new();
    for time in 0..samples {
        let (tid, period) = (10 + random.below(3), 1 + random.below(1 << 30));
        text += &format!("task{tid} 10/{tid} [000] 5.{time:06}: {period} cycles:\n");
        for _ in 0..=random.below(6) {
            let function = random.below(NAMES.len());
            text += &format!("\t{:16x} {}+0x4 (/no/such/app)\n", 0x1004 + 0x100 * function, NAMES[function]);
        }
        text += "\n";
    }
    text
}

/// Two CPUs that each switch among three threads of their own.
pub fn kernel_events(random: &mut Random, switches: usize) -> String {
    let (mut text, mut running, mut time) = (String::new(), [10, 20], 0);
    for _ in 0..switches {
        let (cpu, state) = (random.below(2), random.pick(&["R", "S", "D"]));
        let (from, to) = (running[cpu], running[cpu] / 10 * 10 + (running[cpu] % 10 + 1 + random.below(2)) % 3);
        (running[cpu], time) = (to, time + 1 + random.below(40));
        text += &format!(
            "t{from}-{from} [00{cpu}] d..2. 5.{time:06}: sched_switch: prev_comm=t{from} prev_pid={from} \
             prev_prio=120 prev_state={state} ==> next_comm=t{to} next_pid={to} next_prio=120\n"
        );
    }
    text
}

/// Nested slices on three threads. Some never end.
pub fn chrome_events(random: &mut Random, events: usize) -> String {
    let mut depths = [0; 3];
    let event = |time| {
        let (tid, name) = (random.below(3), random.pick(&NAMES));
        let begins = random.below(6) >= depths[tid];
        depths[tid] = if begins { depths[tid] + 1 } else { depths[tid] - 1 };
        let mut event = serde_json::json!({"ph": "E", "pid": 1, "tid": tid + 1, "ts": time});
        if begins {
            (event["ph"], event["name"]) = ("B".into(), name.into());
        }
        event
    };
    serde_json::to_string_pretty(&(1..=events).map(event).collect::<Vec<_>>()).unwrap()
}

/// The weight of each stack of names, from the root down, without going through any export.
fn weights(recording: &Recording, with_thread: bool) -> BTreeMap<Vec<String>, i64> {
    let (profile, mut weights) = (&recording.profile, BTreeMap::new());
    for (sample, cost) in Measure::choose(profile, None, Weight::Period).unwrap().samples(profile) {
        let frames = profile.stacks[sample.stack].iter().flat_map(|&location| profile.frames(location));
        let names = frames.map(|frame| recording.strings[profile.functions[frame.function].name].to_owned());
        let thread = with_thread.then(|| recording.thread_name(sample.thread).into_owned());
        *weights.entry(names.chain(thread).rev().collect()).or_default() += cost.weight;
    }
    weights
}

#[test]
fn pprof_and_folded_keep_the_weight_of_each_stack() {
    for seed in 0..CASES {
        let original = read(perf_script(&mut Random(seed), 40));
        assert_eq!(original.profile.sample_records, 40);
        assert_eq!(weights(&read(written(pprof::write, &original)), true), weights(&original, true), "seed {seed}");
        let mut folded = Vec::new();
        write_folded(&original, &Measure::choose(&original.profile, None, Weight::Period).unwrap(), &mut folded)
            .unwrap();
        assert_eq!(weights(&read(folded), false), weights(&original, true), "seed {seed}");
    }
}

fn through_perfetto<Row: Ord + std::fmt::Debug>(
    make: fn(&mut Random, usize) -> String,
    rows: impl Fn(&Recording) -> Vec<Row>,
) {
    for seed in 0..CASES {
        let original = read(make(&mut Random(seed), 40));
        let (mut before, mut after) = (rows(&original), rows(&read(written(perfetto::write, &original))));
        before.sort();
        after.sort();
        assert!(!before.is_empty());
        assert_eq!(after, before, "seed {seed}");
    }
}

#[test]
fn perfetto_keeps_stacks_and_their_weights() {
    through_perfetto(perf_script, |recording| weights(recording, true).into_iter().collect());
}

#[test]
fn perfetto_keeps_thread_states() {
    through_perfetto(kernel_events, |recording| {
        let (spans, threads) = (recording.thread_states(), &recording.tasks.threads);
        spans.iter().map(|span| (threads[span.thread].tid, span.time, span.duration, span.state.name())).collect()
    });
}

#[test]
fn perfetto_keeps_slices() {
    through_perfetto(chrome_events, |Recording { trace, strings, .. }| {
        let slices = trace.slice_order.iter().map(|id| trace.slices.get(id.0 as usize));
        slices.map(|slice| (slice.time, slice.duration, slice.depth, strings[slice.name].to_owned())).collect()
    });
}
