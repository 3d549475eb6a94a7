//! Sorts a recording's spans into rows and lanes.

use std::collections::BTreeMap;
use std::ops::Range;

use proftrace_analysis::trace::SLICE_EVENT;
use proftrace_model::trace::{CPU_FREQUENCY, CPU_IDLE, Owner, SliceId, TaskState, ThreadStates, Track, TrackKind};
use proftrace_model::{Event, Id, NO_CPU, Nanos, Recording, Unit, WaitKind};
use rustc_hash::FxHashMap;

use super::{Axis, Lane, Row, Source};
use crate::names::thread_label;

/// Begins without ends can nest without limit.
const MOST_LANES: usize = 256;
/// The lanes of a thread's states, in the order of painting.
const ASLEEP: usize = 0;
const HELD_UP: usize = 1;
const RUNNING: usize = 2;
/// Kernel events that other rows already show.
const DRAWN_EVENTS: [&str; 7] =
    ["sched_switch", "sched_waking", "sched_wakeup", "print", "tracing_mark_write", "cpu_idle", "cpu_frequency"];

const GPU_FREQUENCY: &str = "gpufreq";
/// Chrome reads these at every slice. They only ever grow, so each would draw as a solid block under its thread.
const THREAD_CLOCKS: [&str; 2] = ["thread_time", "thread_instruction_count"];

/// The rows come by owner, and each owner's in the order of [`Source`].
pub fn build(recording: &Recording) -> (ThreadStates, Vec<Row>) {
    let axis = Axis::of(recording);
    let (mut states, mut scheduling_rows) = Default::default();
    let mut rows = std::thread::scope(|threads| {
        // Beside wall-clock spans, scheduling events show other programs' threads only in glimpses.
        if recording.wall.spans.is_empty() {
            threads.spawn(|| (states, scheduling_rows) = scheduling(recording, axis));
        }
        let builders = [gaps, wall, samples, slices, counters, kernel_events, logs];
        builders.into_iter().flat_map(|builder| builder(recording, axis)).collect::<Vec<_>>()
    });
    rows.append(&mut scheduling_rows);
    rows.retain(|row| row.source == Source::Run || row.lanes.iter().any(|lane| lane.len() > 0));
    rows.sort_by_key(|row| (row.owner, row.source));
    (states, rows)
}

fn scheduling(recording: &Recording, axis: Axis) -> (ThreadStates, Vec<Row>) {
    let states = recording.thread_states();
    let mut cpus: FxHashMap<u32, Lane> = FxHashMap::default();
    let mut threads = state_lanes(recording);
    for (row, state) in states.iter().enumerate() {
        let times = axis.state(state.time, state.duration);
        let cpu =
            (state.state == TaskState::Running && state.cpu != NO_CPU).then(|| cpus.entry(state.cpu).or_default());
        if recording.tasks.threads[state.thread].tid == 0 {
            continue;
        }
        if let Some(cpu) = cpu {
            cpu.push(times.clone(), row);
        }
        let lane = match state.state {
            TaskState::Running => RUNNING,
            TaskState::Runnable | TaskState::Preempted | TaskState::Blocked => HELD_UP,
            _ => ASLEEP,
        };
        threads[state.thread.index()][lane].push(times, row);
    }
    let cpus =
        cpus.into_iter().map(|(cpu, lane)| Row::new(Owner::Cpu(cpu), Source::Run, format!("CPU {cpu}"), vec![lane]));
    (states, cpus.chain(thread_rows(recording, Source::State, threads)).collect())
}

fn state_lanes(recording: &Recording) -> Vec<[Lane; 3]> {
    recording.tasks.threads.iter().map(|_| Default::default()).collect()
}

fn thread_rows(recording: &Recording, source: Source, lanes: Vec<[Lane; 3]>) -> impl Iterator<Item = Row> {
    let row = move |(thread, lanes): (_, [Lane; 3])| {
        Row::new(Owner::Thread(thread), source, thread_label(recording, thread), lanes.into())
    };
    recording.tasks.threads.ids().zip(lanes).map(row)
}

fn wall(recording: &Recording, axis: Axis) -> Vec<Row> {
    let (mut threads, mut path) = (state_lanes(recording), Lane::default());
    for (row, span) in recording.wall.spans.iter().enumerate() {
        let lane = match span.wait {
            None => RUNNING,
            Some(WaitKind::Cpu) => HELD_UP,
            Some(_) => ASLEEP,
        };
        threads[span.thread.index()][lane].push(axis.between(span.start, span.end), row);
    }
    for (row, span) in recording.wall.critical_path.iter().enumerate() {
        path.push(axis.between(span.start, span.end), row);
    }
    let path = Row::new(Owner::Global, Source::Path, "Critical path", vec![path]);
    thread_rows(recording, Source::Wall, threads).chain([path]).collect()
}

fn samples(recording: &Recording, axis: Axis) -> Vec<Row> {
    let is_drawn = |event: &Event| event.timed && !event.derived && event.name != SLICE_EVENT;
    let has_several = recording.profile.events.iter().filter(|event| is_drawn(event)).count() > 1;
    let (mut rows, mut first) = (Vec::new(), 0);
    for event in &recording.profile.events {
        if is_drawn(event) && recording.wall.spans.is_empty() {
            for (thread, lane) in recording.tasks.threads.ids().zip(sample_lanes(recording, event, axis, first)) {
                let name = thread_label(recording, thread);
                let name = if has_several { format!("{name} · {}", event.name) } else { name };
                rows.push(Row::new(Owner::Thread(thread), Source::Sample, name, vec![lane]));
            }
        }
        first += event.samples.len();
    }
    rows
}

/// Each sample is drawn as long as the time that it stands for, so that a busy thread fills its row at any zoom. An
/// event that counts something else is taken to stand for one of its shorter intervals.
fn sample_lanes(recording: &Recording, event: &Event, axis: Axis, first: usize) -> Vec<Lane> {
    let mut counts = vec![0; recording.tasks.threads.len()];
    event.samples.thread.iter().for_each(|thread| counts[thread.index()] += 1);
    let mut threads: Vec<_> = counts.into_iter().map(Vec::with_capacity).collect();
    for (row, (&time, thread)) in event.samples.time.iter().zip(&event.samples.thread).enumerate() {
        threads[thread.index()].push((axis.at(time), row));
    }
    threads.iter_mut().for_each(|samples| samples.sort());
    let interval = (event.unit != Unit::Nanoseconds).then(|| {
        let pairs = threads.iter().flat_map(|samples| samples.windows(2));
        let mut intervals: Vec<_> = pairs.map(|pair| pair[1].0 - pair[0].0).chain([0]).collect();
        let lower_quartile = intervals.len() / 4;
        *intervals.select_nth_unstable(lower_quartile).1
    });
    let lane = |samples: Vec<(Nanos, usize)>| {
        let mut lane = Lane::with_capacity(samples.len());
        for (at, &(time, row)) in samples.iter().enumerate() {
            let next = samples.get(at + 1).map_or(Nanos::MAX, |next| next.0);
            lane.push(time..time.saturating_add(interval.unwrap_or(event.samples.weight[row])).min(next), first + row);
        }
        lane
    };
    threads.into_iter().map(lane).collect()
}

/// Puts a span in the first lane from `top` on that is free, and returns that lane.
fn pack(row: &mut Row, top: usize, times: Range<Nanos>, index: usize) -> usize {
    let is_free = |&lane: &usize| row.lanes.get(lane).is_none_or(|lane| lane.end() <= times.start);
    let Some(lane) = (top..MOST_LANES).find(is_free) else {
        row.hidden += 1;
        return MOST_LANES;
    };
    row.lanes.resize_with(row.lanes.len().max(lane + 1), Lane::default);
    row.lanes[lane].push(times, index);
    lane
}

/// Takes the first lanes that are free for a slice and all that it holds, so that no other slice seems to be inside it.
fn reserve(taken_until: &mut [Nanos], height: usize, times: &Range<Nanos>) -> usize {
    let is_free = |lanes: &[Nanos]| lanes.iter().all(|&until| until <= times.start);
    let Some(top) = taken_until.windows(height).position(is_free) else { return 0 };
    taken_until[top..top + height].fill(times.end);
    top
}

/// Tracks of one owner, kind and name share a row.
fn slices(recording: &Recording, axis: Axis) -> Vec<Row> {
    let (trace, slices) = (&recording.trace, &recording.trace.slices);
    let mut alike: BTreeMap<_, Vec<&[SliceId]>> = BTreeMap::new();
    for on_track in trace.slice_order.chunk_by(|a, b| slices.track[a.index()] == slices.track[b.index()]) {
        let track = &trace.tracks[slices.track[on_track[0].index()]];
        alike.entry((track.owner, track.kind, &recording.strings[track.name])).or_default().push(on_track);
    }
    let (mut lane_of, mut heights) = (vec![0_u16; slices.len()], vec![1; trace.tracks.len()]);
    let row = |tracks: Vec<&[SliceId]>| {
        let (track, mut ids) = (&trace.tracks[slices.track[tracks[0][0].index()]], tracks.concat());
        if tracks.len() > 1 {
            for slice in ids.iter().map(|id| slices.get(id.index())) {
                heights[slice.track.index()] = heights[slice.track.index()].max(slice.depth as usize + 1);
            }
            ids.sort_by_key(|id| slices.time[id.index()]);
        }
        let mut row = Row::new(track.owner, Source::Slice, track_name(recording, track), Vec::new());
        row.frames = track.kind == TrackKind::Frames;
        let mut taken_until = [0; MOST_LANES];
        for index in ids.iter().map(|id| id.index()) {
            let times = axis.slice(slices.time[index], slices.duration[index]);
            let top = match lane_of.get(slices.parent[index].index()) {
                Some(&parent) => usize::from(parent) + 1,
                None => reserve(&mut taken_until, heights[slices.track[index].index()], &times),
            };
            lane_of[index] = pack(&mut row, top, times, index) as u16;
        }
        row
    };
    alike.into_values().map(row).collect()
}

fn track_name(recording: &Recording, track: &Track) -> String {
    match (track.owner, &recording.strings[track.name]) {
        (Owner::Thread(thread), "") => thread_label(recording, thread),
        (Owner::Thread(thread), name) => format!("{} · {name}", thread_label(recording, thread)),
        (Owner::Cpu(cpu), CPU_FREQUENCY) => format!("CPU {cpu} frequency"),
        (Owner::Cpu(cpu), CPU_IDLE) => format!("CPU {cpu} idle state"),
        (Owner::Cpu(cpu), name) => format!("CPU {cpu} {name}"),
        (Owner::Gpu(gpu), name) => format!("GPU {gpu} · {name}"),
        (_, "") if track.kind == TrackKind::Async => "Async".to_owned(),
        (_, "") => "Events".to_owned(),
        (_, name) => name.to_owned(),
    }
}

fn counters(recording: &Recording, axis: Axis) -> Vec<Row> {
    let is_clock = |track: &Track| {
        matches!(track.owner, Owner::Thread(_)) && THREAD_CLOCKS.contains(&&recording.strings[track.name])
    };
    let is_drawn: Vec<_> = recording.trace.tracks.iter().map(|track| !is_clock(track)).collect();
    let mut rows = BTreeMap::new();
    for (index, counter) in recording.trace.counters.iter().enumerate().filter(|(_, it)| is_drawn[it.track.index()]) {
        let row = rows.entry(counter.track).or_insert_with(|| {
            let track = &recording.trace.tracks[counter.track];
            let row = Row::new(track.owner, Source::Counter, track_name(recording, track), vec![Lane::default()]);
            let unit = match &recording.strings[track.name] {
                CPU_FREQUENCY | GPU_FREQUENCY => "kHz",
                _ => &recording.strings[track.unit],
            };
            Row { unit: unit.to_owned(), ..row }
        });
        row.lanes[0].push(axis.between(counter.time, counter.time), index);
        row.values.push(counter.value.float().filter(|value| value.is_finite()).unwrap_or(0.0));
    }
    let mut rows: Vec<_> = rows.into_values().collect();
    rows.sort_by(|a, b| a.name.cmp(&b.name));
    rows
}

fn kernel_events(recording: &Recording, axis: Axis) -> Vec<Row> {
    let kernel = &recording.trace.kernel;
    let is_drawn: Vec<_> = kernel.tables.iter().map(|table| DRAWN_EVENTS.contains(&&*table.name)).collect();
    let mut cpus: FxHashMap<u32, Lane> = FxHashMap::default();
    for (position, event) in kernel.order.iter().enumerate().filter(|(_, event)| !is_drawn[event.kind.index()]) {
        let (table, row) = (&kernel.tables[event.kind], event.row as usize);
        cpus.entry(table.cpu[row]).or_default().push(axis.between(table.time[row], table.time[row]), position);
    }
    let row = |(cpu, lane)| {
        let name = if cpu == NO_CPU { "Events".to_owned() } else { format!("CPU {cpu} events") };
        Row::new(Owner::Cpu(cpu), Source::Event, name, vec![lane])
    };
    cpus.into_iter().map(row).collect()
}

fn logs(recording: &Recording, axis: Axis) -> Vec<Row> {
    let mut lane = Lane::default();
    for (row, log) in recording.trace.logs.iter().enumerate() {
        lane.push(axis.between(log.time, log.time), row);
    }
    vec![Row::new(Owner::Global, Source::Log, "Log", vec![lane])]
}

fn gaps(recording: &Recording, axis: Axis) -> Vec<Row> {
    let mut gaps: Vec<_> = recording.problems.gaps.iter().enumerate().collect();
    gaps.sort_by_key(|(_, gap)| gap.start);
    let mut rows = BTreeMap::new();
    for (index, gap) in gaps {
        let row = rows.entry(gap.cpu).or_insert_with(|| match gap.cpu {
            Some(cpu) => Row::new(Owner::Cpu(cpu), Source::Gap, format!("Lost on CPU {cpu}"), vec![Lane::default()]),
            None => Row::new(Owner::Global, Source::Gap, "Lost data", vec![Lane::default()]),
        });
        row.lanes[0].push(axis.between(gap.start, gap.end.min(axis.end)), index);
    }
    rows.into_values().collect()
}
