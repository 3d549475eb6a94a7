//! Scheduler events that are stored as one array for each field, with times as differences.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::mpsc;

use proftrace_model::trace::CompactEvent;
use proftrace_model::{Nanos, Problems, Recording, StringId};

use super::bundle::count_damage;
use super::texts::Texts;
use crate::perfetto::message::{each, each_uint};
use crate::perfetto::schema::compact::*;
use crate::protobuf::Fields;

/// How many events pass from the decoding thread to the tracker at a time, and how many such batches can wait.
const BATCH_EVENTS: usize = 8192;
const WAITING_BATCHES: usize = 4;

/// The arrays of one bundle.
pub struct Block<'a> {
    message: &'a [u8],
    cpu: u32,
    /// From the kernel's clock to the trace's.
    offset: Nanos,
    /// From the first event to the last, on the kernel's clock.
    times: Range<Nanos>,
}

impl<'a> Block<'a> {
    /// Returns `None` if it has no events.
    pub fn new(message: &'a [u8]) -> Option<Self> {
        let (mut start, mut end) = (Nanos::MAX, Nanos::MIN);
        for array in [SWITCH_TIME, WAKING_TIME] {
            let mut time: Nanos = 0;
            each_uint(message, array).for_each(|step| {
                time = time.wrapping_add(step as Nanos);
                (start, end) = (start.min(time), end.max(time));
            });
        }
        (start <= end).then_some(Self { message, cpu: 0, offset: 0, times: start..end })
    }

    pub fn place(&mut self, cpu: u32, offset: Nanos) {
        (self.cpu, self.offset) = (cpu, offset);
    }

    pub fn times(&self) -> Range<Nanos> {
        self.times.start.saturating_add(self.offset)..self.times.end.saturating_add(self.offset)
    }
}

/// Decodes the blocks on one thread, while another tracks their events and the stored ones.
pub fn track(blocks: &[Block<'_>], totals_only: bool, recording: &mut Recording) {
    let mut texts = Texts::default();
    let comms_of = |block: &Block<'_>| {
        each(block.message, COMMS).filter_map(|comm| texts.get(comm, &mut recording.strings).text()).collect()
    };
    let comms: Vec<Vec<StringId>> = blocks.iter().map(comms_of).collect();
    let (sender, batches) = mpsc::sync_channel(WAITING_BATCHES);
    // Memory that another core has read is slow to write piece by piece. So batches are filled with one copy, and
    // reused, since freed ones would come back as the decoder's own buffers.
    let (recycler, used) = mpsc::channel::<Vec<CompactEvent>>();
    let send = move |events: &[CompactEvent]| {
        let mut batch = used.try_recv().unwrap_or_default();
        batch.clear();
        batch.extend_from_slice(events);
        _ = sender.send(batch);
    };
    let refill =
        move |batch: &mut _| batches.recv().map(|next| _ = recycler.send(std::mem::replace(batch, next))).is_ok();
    let mut decoder = Decoder::default();
    std::thread::scope(|threads| {
        let decode = |index: usize| decoder.decode(&blocks[index], &comms[index]);
        threads.spawn(move || merge(blocks, decode, send));
        let states = blocks.iter().flat_map(|block| each_uint(block.message, PREV_STATE)).map(|state| state as i64);
        recording.track_with_compact_events(refill, states, totals_only);
    });
    recording.problems.merge(decoder.problems);
}

/// Gives the events in the order of time, ties as in the file. A block is decoded when its first event is due, so only
/// about one for each CPU is held.
fn merge(
    blocks: &[Block<'_>],
    mut decode: impl FnMut(usize) -> Vec<CompactEvent>,
    mut send: impl FnMut(&[CompactEvent]),
) {
    let mut waiting: Vec<_> = blocks.iter().zip(0..).map(|(block, index)| (block.times().start, index)).collect();
    waiting.sort_unstable_by_key(|&block| Reverse(block));
    let mut decoded = vec![Vec::new().into_iter(); blocks.len()];
    let (mut active, mut batch) = (BinaryHeap::new(), Vec::new());
    let earliest = |active: &BinaryHeap<Reverse<(Nanos, usize)>>| active.peek().map(|block| block.0);
    loop {
        if let Some((_, index)) = waiting.pop_if(|block| earliest(&active).is_none_or(|first| *block < first)) {
            decoded[index] = decode(index).into_iter();
            active.extend(decoded[index].as_slice().first().map(|event| Reverse((event.time, index))));
            continue;
        }
        let Some(Reverse((_, index))) = active.pop() else { return send(&batch) };
        let rival =
            earliest(&active).into_iter().chain(waiting.last().copied()).min().unwrap_or((Nanos::MAX, usize::MAX));
        let events = &mut decoded[index];
        while let Some(&event) = events.as_slice().first().filter(|event| (event.time, index) < rival) {
            events.next();
            batch.push(event);
            if batch.len() == BATCH_EVENTS {
                send(&batch);
                batch.clear();
            }
        }
        match events.as_slice().first() {
            Some(event) => active.push(Reverse((event.time, index))),
            None => *events = Vec::new().into_iter(),
        }
    }
}

#[derive(Default)]
struct Decoder {
    /// By field number.
    arrays: [Vec<u64>; WAKING_FLAGS as usize + 1],
    problems: Problems,
}

impl Decoder {
    /// Returns a block's events in the order of time.
    fn decode(&mut self, block: &Block<'_>, comms: &[StringId]) -> Vec<CompactEvent> {
        self.arrays.iter_mut().for_each(Vec::clear);
        for (number, value) in Fields::new(block.message).filter(|field| field.0 != COMMS) {
            self.arrays.get_mut(number as usize).into_iter().for_each(|array| value.append_varints(array));
        }
        let array = |number: u32| &*self.arrays[number as usize];
        let switches = [SWITCH_TIME, NEXT_PID, NEXT_COMM, NEXT_PRIO, PREV_STATE].map(array);
        let wakings = [WAKING_TIME, WAKING_PID, WAKING_COMM, WAKING_PRIO, TARGET_CPU].map(array);
        let mut events = Vec::with_capacity(switches[0].len() + wakings[0].len());
        for (is_switch, arrays, flags) in [(true, switches, &[][..]), (false, wakings, array(WAKING_FLAGS))] {
            let rows = arrays.iter().map(|array| array.len()).min().unwrap_or(0);
            count_damage(&mut self.problems, arrays.iter().any(|array| array.len() != rows));
            let [steps, tids, names, priorities, details] = arrays.map(|array| &array[..rows]);
            let mut time: Nanos = 0;
            events.extend((0..rows).map(|row| {
                time = time.wrapping_add(steps[row] as Nanos);
                CompactEvent {
                    time: time.saturating_add(block.offset),
                    cpu: block.cpu,
                    tid: tids[row] as i32,
                    comm: comms.get(names[row] as usize).copied().unwrap_or_default(),
                    priority: priorities[row] as i32,
                    detail: details[row] as i32,
                    flags: flags.get(row).map_or(0, |&flags| flags as u8),
                    is_switch,
                }
            }));
        }
        events.sort_by_key(|event| event.time);
        events
    }
}
