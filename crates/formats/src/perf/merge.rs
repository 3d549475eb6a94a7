//! Joins decoded parts into the recording, in file order.

use proftrace_model::{Id, LocationId, Profile, Recording, Sample, StackEnd, StackId, Table, ThreadId};
use rustc_hash::FxHashMap;

use super::decode::{CounterReading, Decoded, Unwound};
use super::join::Joiner;
use super::machine::thread_of;
use crate::tracepoint::RawSample;

pub struct Merger<'a> {
    /// How many threads there were when decoding began.
    known_threads: usize,
    joiner: Joiner<LocationId>,
    readings: Vec<CounterReading>,
    tracepoints: Vec<RawSample<'a>>,
}

impl<'a> Merger<'a> {
    pub fn new(recording: &Recording) -> Self {
        Self {
            known_threads: recording.tasks.threads.len(),
            joiner: Joiner::default(),
            readings: Vec::new(),
            tracepoints: Vec::new(),
        }
    }

    pub fn add(&mut self, recording: &mut Recording, mut part: Decoded<'a>) {
        let Recording { profile, strings, tasks, problems, .. } = recording;
        let Self { known_threads, joiner, readings, tracepoints } = self;
        let locations: Table<LocationId, _> =
            part.locations.iter().map(|&(module, address)| profile.location_at(module, address)).collect();
        let first_stack = profile.stacks.len();
        profile.stacks.make_room_for(&part.stacks);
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
            |thread: ThreadId| thread.index().checked_sub(*known_threads).map_or(thread, |new| new_threads[new]);
        let renumber = |sample: Sample| Sample {
            thread: thread(sample.thread),
            stack: StackId::from_index(first_stack + sample.stack.index()),
            ..sample
        };
        let mut frames = Vec::new();
        for Unwound { row, landmarks } in part.unwound {
            let sample = &mut part.samples[row].1;
            let (stack, landmarks) = (sample.stack, &part.landmarks[landmarks]);
            let Some(kernel_frames) = part.stacks[stack].len().checked_sub(landmarks.len()) else { continue };
            let (kernel, user) = part.stacks[stack].split_at(kernel_frames);
            frames.clear();
            frames.extend(user.iter().map(|&location| locations[location]));
            if joiner.add(thread(sample.thread).0.into(), landmarks, &mut frames, part.stacks.end(stack))
                == StackEnd::Joined
            {
                let whole = kernel.iter().map(|&location| locations[location]).chain(frames.iter().copied());
                sample.stack =
                    StackId::from_index(profile.add_stack(strings, whole, StackEnd::Joined).index() - first_stack);
            }
        }
        for (event, sample) in part.samples {
            profile.events[event].samples.push(renumber(sample));
        }
        readings.extend(
            part.readings.into_iter().map(|reading| CounterReading { sample: renumber(reading.sample), ..reading }),
        );
        tracepoints.extend(part.tracepoints);
        problems.merge(part.problems);
    }

    /// Weighs the counter readings, and returns the tracepoint samples of all parts.
    pub fn finish(mut self, profile: &mut Profile) -> Vec<RawSample<'a>> {
        self.readings.sort_by_key(|reading| reading.sample.time);
        let mut totals = FxHashMap::default();
        for CounterReading { event, counter, total, sample } in self.readings {
            let weight = total.saturating_sub(totals.insert((event, counter), total).unwrap_or(0)) as i64;
            // As in perf, a counter that did not advance gives no sample.
            if weight != 0 {
                profile.events[event].samples.push(Sample { weight, ..sample });
            }
        }
        self.tracepoints
    }
}
