//! Perfetto's compact scheduler events say the same as text does, whether they are stored or only added up.

use proftrace_formats::protobuf::Writer;
use proftrace_formats::{Input, ReadOptions};
use proftrace_model::Recording;
use proftrace_report::trace::TraceReport;
use serde_json::{Value, json};

use crate::{Random, read, samples, written};

const CPUS: usize = 3;
const THREADS: usize = 7;
const STATES: [(&str, u64); 4] = [("R", 0), ("S", 1), ("D", 2), ("I", 0x80)];

/// One CPU's events since its last bundle: the time, the thread switched to or woken, and for a switch the state left.
type Pending = Vec<(u64, usize, Option<u64>)>;

fn name(tid: usize) -> String {
    if tid == 0 { "swapper".to_owned() } else { format!("t{tid}") }
}

fn write_bundle(trace: &mut Writer, cpu: usize, events: Pending, markers: Vec<(u64, usize)>, follows_loss: bool) {
    let [switches, wakings] = [true, false].map(|is_switch| -> Pending {
        events.iter().copied().filter(|event| event.2.is_some() == is_switch).collect()
    });
    let steps = |events: &Pending| -> Vec<u64> {
        events.iter().scan(0, |last, event| Some(event.0.wrapping_sub(std::mem::replace(last, event.0)))).collect()
    };
    let tids = |events: &Pending| -> Vec<u64> { events.iter().map(|event| event.1 as u64).collect() };
    let arrays = |out: &mut Writer| {
        (0..=THREADS).for_each(|tid| _ = out.bytes(5, name(tid)));
        out.packed(1, steps(&switches)).packed(2, switches.iter().filter_map(|event| event.2));
        out.packed(3, tids(&switches)).packed(4, vec![120; switches.len()]).packed(6, tids(&switches));
        out.packed(7, steps(&wakings)).packed(8, tids(&wakings)).packed(9, vec![0; wakings.len()]);
        out.packed(10, vec![120; wakings.len()]).packed(11, tids(&wakings));
    };
    let bundle = |out: &mut Writer| {
        out.uint(1, cpu as u64).uint(3, follows_loss.into());
        for (time, tid) in markers {
            out.message(2, |out| _ = out.uint(1, time).uint(2, tid as u64).message(3, |out| _ = out.bytes(2, "note")));
        }
        out.message(4, arrays);
    };
    trace.message(1, |out| _ = out.uint(10, 1).message(1, bundle));
}

/// Threads that wander among CPUs, as ftrace text and as a Perfetto trace whose bundles end at random times.
pub fn schedule(random: &mut Random, events: usize, loses_events: bool) -> (String, Vec<u8>) {
    let (mut text, mut trace, mut time) = (String::new(), Writer::default(), 5_000_000_000);
    let mut running = [0; CPUS];
    let mut pending: [(Pending, Vec<_>); CPUS] = Default::default();
    for index in 0..events {
        let (cpu, tid) = (if index < CPUS { index } else { random.below(CPUS) }, random.below(THREADS + 1));
        let from = running[cpu];
        time += 1000 * (1 + random.below(90) as u64);
        text +=
            &format!("{}-{from} [00{cpu}] d..2. {}.{:09}: ", name(from), time / 1_000_000_000, time % 1_000_000_000);
        if index < CPUS || random.below(3) > 0 {
            let (to, (letter, bits)) = (if running.contains(&tid) { 0 } else { tid }, random.pick(&STATES));
            text += &format!(
                "sched_switch: prev_comm={} prev_pid={from} prev_prio=120 prev_state={letter} ==> next_comm={} \
                 next_pid={to} next_prio=120\n",
                name(from),
                name(to)
            );
            running[cpu] = to;
            pending[cpu].0.push((time, to, Some(bits)));
        } else if tid == 0 {
            text += "tracing_mark_write: note\n";
            pending[cpu].1.push((time, from));
        } else {
            text += &format!("sched_waking: comm={} pid={tid} prio=120 target_cpu=000\n", name(tid));
            pending[cpu].0.push((time, tid, None));
        }
        if random.below(20 << (2 * cpu)) == 0 {
            let (events, markers) = std::mem::take(&mut pending[cpu]);
            write_bundle(&mut trace, cpu, events, markers, loses_events && random.below(4) == 0);
        }
    }
    for (cpu, (events, markers)) in pending.into_iter().enumerate() {
        write_bundle(&mut trace, cpu, events, markers, false);
    }
    (text, trace.bytes)
}

fn report(recording: &Recording) -> Value {
    json!({"span": recording.span, "report": TraceReport::new(recording, usize::MAX)})
}

/// As the command `report` reads a file.
fn read_totals(file: &[u8]) -> Recording {
    let options =
        ReadOptions { totals_only: true, without_details: true, without_fields: true, ..ReadOptions::default() };
    proftrace_formats::read(&Input::from_bytes(file.to_vec()).unwrap(), &options).unwrap()
}

fn added_up(trace: &[u8]) -> Recording {
    let recording = read_totals(trace);
    assert!(recording.trace.kernel.table("sched_switch").is_none());
    recording
}

#[test]
fn compact_events_give_the_report_of_their_text() {
    for (seed, events) in [(1, 40), (2, 500), (3, 20_000)] {
        let (text, trace) = schedule(&mut Random(seed), events, false);
        let expected = report(&read(text));
        assert!(expected["report"]["wakeup_latency"]["count"].as_u64() > Some(0));
        assert_eq!(report(&read(trace.clone())), expected);
        assert_eq!(report(&added_up(&trace)), expected);
    }
}

#[test]
fn lost_events_cut_the_same_states_whether_stored_or_added_up() {
    let (_, trace) = schedule(&mut Random(4), 3000, true);
    let (stored, added_up) = (read(trace.clone()), added_up(&trace));
    assert!(stored.problems.gaps.len() > 5);
    assert_eq!(report(&added_up), report(&stored));
    assert!(added_up.problems.iter().eq(stored.problems.iter()));
}

#[test]
fn every_format_gives_one_report_whether_stored_or_added_up() {
    let (text, _) = schedule(&mut Random(5), 3000, false);
    let filtered: String = text.split_inclusive('\n').filter(|line| line.contains("pid=3 ")).collect();
    assert!(read(filtered.clone()).problems.count("missing_switches") > 50);
    let exported = written(proftrace_formats::perfetto::write, &read(text.clone()));
    let larger = [("text", text.into()), ("filtered", filtered.into()), ("exported", exported)];
    for (name, file) in samples::all().into_iter().chain(larger) {
        let (stored, added_up) = (read(file.clone()), read_totals(&file));
        assert_eq!(report(&added_up), report(&stored), "{name}");
        assert!(added_up.problems.iter().eq(stored.problems.iter()), "{name}");
    }
}

#[test]
fn a_bundle_whose_times_go_back_is_merged_by_time() {
    let [in_order, backwards] = [[100, 300, 500], [500, 100, 300]].map(|times| {
        let mut trace = Writer::default();
        let switch = |time: u64| (time, time as usize / 100, Some(1));
        write_bundle(&mut trace, 0, times.map(switch).into(), Vec::new(), false);
        write_bundle(&mut trace, 1, vec![(50, 6, Some(1)), (400, 1, None), (600, 0, Some(1))], Vec::new(), false);
        report(&added_up(&trace.bytes))
    });
    assert_eq!(in_order["span"], json!({"start": 50, "end": 600}));
    assert_eq!(backwards, in_order);
}

#[test]
fn arrays_may_be_split_or_unpacked_and_a_short_one_is_counted() {
    let trace = |arrays: fn(&mut Writer)| {
        let mut trace = Writer::default();
        let others = |out: &mut Writer| {
            arrays(out.bytes(5, "app").packed(2, [1; 3]).packed(4, [120; 3]).packed(6, [0; 3]));
        };
        trace.message(1, |out| _ = out.uint(10, 1).message(1, |out| _ = out.message(4, others)));
        added_up(&trace.bytes)
    };
    let packed = trace(|out| _ = out.packed(1, [1000, 300, 20]).packed(3, [700, 8, 0]));
    let mixed = trace(|out| _ = out.packed(1, [1000]).uint(3, 700).packed(1, [300, 20]).uint(3, 8).packed(3, [0]));
    assert_eq!((packed.span.clone(), packed.scheduler_totals().cpus[0].busy_ns), (Some(1000..1320), 320));
    assert_eq!(report(&mixed), report(&packed));
    let short = trace(|out| _ = out.packed(1, [1000, 300, 20]).packed(3, [700, 8]));
    assert_eq!(short.span, Some(1000..1300));
    assert_eq!([packed, short].map(|recording| recording.problems.count("damaged_events")), [0, 1]);
}
