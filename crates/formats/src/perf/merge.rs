//! Joins decoded parts into the recording, in file order.

use proftrace_model::{Id, LocationId, Recording, Sample, StackId, Table, ThreadId};
use rustc_hash::FxHashMap;

use super::decode::{CounterReading, Decoded};
use super::machine::thread_of;
use crate::tracepoint::RawSample;

/// Returns the tracepoint samples of all parts.
pub fn merge<'a>(recording: &mut Recording, parts: Vec<Decoded<'a>>) -> Vec<RawSample<'a>> {
    let Recording { profile, strings, tasks, problems, .. } = recording;
    let known_threads = tasks.threads.len();
    let (mut readings, mut tracepoints) = (Vec::new(), Vec::new());
    for part in parts {
        let locations: Table<LocationId, _> =
            part.locations.iter().map(|&(module, address)| profile.location_at(module, address)).collect();
        let first_stack = profile.stacks.len();
        for stack in part.stacks.ids() {
            profile.add_stack(
                strings,
                part.stacks[stack].iter().map(|&location| locations[location]),
                part.stacks.end(stack),
            );
        }
        let new_threads: Vec<_> =
            part.new_threads.iter().map(|&(pid, tid, time)| thread_of(tasks, pid, tid, time)).collect();
        let thread =
            |thread: ThreadId| thread.index().checked_sub(known_threads).map_or(thread, |new| new_threads[new]);
        let renumber = |sample: Sample| Sample {
            thread: thread(sample.thread),
            stack: StackId::from_index(first_stack + sample.stack.index()),
            ..sample
        };
        for (event, samples) in part.samples {
            profile.events[event].samples.extend(samples.iter().map(renumber));
        }
        readings.extend(
            part.readings.into_iter().map(|reading| CounterReading { sample: renumber(reading.sample), ..reading }),
        );
        tracepoints.extend(part.tracepoints.into_iter().map(|raw| RawSample { thread: thread(raw.thread), ..raw }));
        problems.merge(part.problems);
    }
    readings.sort_by_key(|reading| reading.sample.time);
    let mut totals = FxHashMap::default();
    for CounterReading { event, counter, total, sample } in readings {
        let weight = total.saturating_sub(totals.insert((event, counter), total).unwrap_or(0)) as i64;
        // As in perf, a counter that did not advance gives no sample.
        if weight != 0 {
            profile.events[event].samples.push(Sample { weight, ..sample });
        }
    }
    tracepoints
}
