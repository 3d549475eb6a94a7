//! Scheduler events that are stored as one array for each field, with times as differences.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::mpsc;

use proftrace_model::trace::{CompactEvent, TaskState};
use proftrace_model::{Nanos, Problems, Recording, StringId, pages};

use super::bundle::count_damage;
use crate::perfetto::message::each_uint;
use crate::perfetto::schema::compact::*;
use crate::protobuf::{Fields, Value, read_varint};

/// How many events pass from the decoding thread to the tracker at a time, and how many such batches can wait.
const BATCH_EVENTS: usize = 16384;
const WAITING_BATCHES: usize = 4;

/// The arrays of one bundle.
pub struct Block<'a> {
    message: &'a [u8],
    pub comms: Vec<StringId>,
    has_modern_states: bool,
    /// Whether an array's times may be out of order.
    may_go_back: bool,
    cpu: u32,
    /// From the kernel's clock to the trace's.
    offset: Nanos,
    /// Of the first event, on the kernel's clock.
    start: Nanos,
}

impl<'a> Block<'a> {
    /// Returns `None` if it has no events.
    pub fn new(message: &'a [u8], mut intern: impl FnMut(&'a [u8]) -> StringId) -> Option<Self> {
        let (mut comms, mut has_modern_states) = (Vec::new(), false);
        // The first time of each array, and whether a later one may be earlier.
        let (mut firsts, mut may_go_back) = ([None; 2], false);
        for (number, value) in Fields::new(message) {
            match number {
                COMMS => comms.push(intern(value.bytes())),
                PREV_STATE => has_modern_states |= holds_modern_state(value),
                SWITCH_TIME | WAKING_TIME => {
                    let (first, mut steps) = (&mut firsts[usize::from(number == WAKING_TIME)], value.bytes());
                    read_varint(&mut steps);
                    may_go_back |= first.is_some() || may_hold_negative(steps);
                    *first = first.or(value.varints().next().map(|time| time as Nanos));
                }
                _ => {}
            }
        }
        let start = if may_go_back { times(message).min() } else { firsts.into_iter().flatten().min() }?;
        Some(Self { message, comms, has_modern_states, may_go_back, cpu: 0, offset: 0, start })
    }

    pub fn place(&mut self, cpu: u32, offset: Nanos) {
        (self.cpu, self.offset) = (cpu, offset);
    }

    pub fn start(&self) -> Nanos {
        self.start.saturating_add(self.offset)
    }

    pub fn end(&self) -> Option<Nanos> {
        Some(times(self.message).max()?.saturating_add(self.offset))
    }
}

fn holds_modern_state(states: Value<'_>) -> bool {
    let is_modern = |state: u64| TaskState::is_modern(state as i64);
    match states {
        // Each byte is then one state, and they can be tested many at a time.
        Value::Bytes(packed) if packed.is_ascii() => {
            packed.iter().fold(false, |found, &state| found | is_modern(state.into()))
        }
        _ => states.varints().any(is_modern),
    }
}

/// A negative number has nine bytes in a row with their high bit set.
fn may_hold_negative(packed: &[u8]) -> bool {
    const HIGH_BITS: u32 = 0x8080_8080;
    packed.as_chunks().0.iter().fold(false, |found, &word| found | (u32::from_ne_bytes(word) & HIGH_BITS == HIGH_BITS))
}

fn times(message: &[u8]) -> impl Iterator<Item = Nanos> {
    [SWITCH_TIME, WAKING_TIME].into_iter().flat_map(|array| each_uint(message, array).map(running_time()))
}

/// Returns a function that adds up differences.
fn running_time() -> impl FnMut(u64) -> Nanos {
    let mut time: Nanos = 0;
    move |step| {
        time = time.saturating_add(step as Nanos);
        time
    }
}

/// Decodes the blocks on one thread, while another tracks their events and the stored ones.
pub fn track(blocks: &[Block<'_>], recording: &mut Recording) {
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
    let mut problems = Problems::default();
    std::thread::scope(|threads| {
        threads.spawn(|| merge(blocks, &mut problems, send));
        recording.track_with_compact_events(refill, blocks.iter().any(|block| block.has_modern_states));
    });
    recording.problems.merge(problems);
}

/// Gives the events in the order of time, ties as in the file. A block is decoded when its first event is due, so only
/// about one for each CPU is held.
fn merge(blocks: &[Block<'_>], problems: &mut Problems, mut send: impl FnMut(&[CompactEvent])) {
    const NEVER: (Nanos, usize) = (Nanos::MAX, usize::MAX);
    let mut waiting: Vec<_> = blocks.iter().zip(0..).map(|(block, index)| (block.start(), index)).collect();
    waiting.sort_unstable_by_key(|&block| Reverse(block));
    let mut decoded = vec![Decoded::default(); blocks.len()];
    let (mut active, mut batch) = (BinaryHeap::new(), Vec::new());
    while let Some(mut first) = waiting.pop() {
        decoded[first.1] = Decoded::new(&blocks[first.1], problems);
        let next_block = waiting.last().copied().unwrap_or(NEVER);
        // `first` stays out of the heap while its events are taken, since CPUs take turns every few events.
        while first < next_block {
            let (index, rival) = (first.1, active.peek().map_or(next_block, |&Reverse(rival)| next_block.min(rival)));
            let events = &mut decoded[index];
            let last = if index < rival.1 { rival.0 } else { rival.0.saturating_sub(1) };
            first = match events.take_until(last, &mut batch).map(|time| (time, index)) {
                Some(next) => match active.peek_mut().filter(|other| other.0 < next) {
                    Some(mut other) => std::mem::replace(&mut other.0, next),
                    None => next,
                },
                None => {
                    *events = Decoded::default();
                    active.pop().map_or(NEVER, |other| other.0)
                }
            };
            if batch.len() >= BATCH_EVENTS {
                send(&batch);
                batch.clear();
            }
        }
        active.extend((first != NEVER).then_some(Reverse(first)));
    }
    send(&batch);
}

/// A block's switches and its wake-ups, each in the order of time.
#[derive(Clone, Default)]
struct Decoded {
    switches: std::vec::IntoIter<CompactEvent>,
    wakings: std::vec::IntoIter<CompactEvent>,
}

impl Decoded {
    fn new(block: &Block<'_>, problems: &mut Problems) -> Self {
        pages::touch(block.message);
        let mut arrays: [Cow<'_, [u8]>; WAKING_FLAGS as usize + 1] = Default::default();
        for (number, value) in Fields::new(block.message).filter(|field| field.0 != COMMS) {
            arrays.get_mut(number as usize).into_iter().for_each(|array| value.pack_onto(array));
        }
        let array = |number: u32| &*arrays[number as usize];
        let switches = [SWITCH_TIME, NEXT_PID, NEXT_COMM, NEXT_PRIO, PREV_STATE].map(array);
        let wakings = [WAKING_TIME, WAKING_PID, WAKING_COMM, WAKING_PRIO, TARGET_CPU].map(array);
        Self {
            switches: decode(block, true, switches, &[], problems).into_iter(),
            wakings: decode(block, false, wakings, array(WAKING_FLAGS), problems).into_iter(),
        }
    }

    /// Moves the events up to that time to the batch, and returns the time of the next.
    #[inline(always)]
    fn take_until(&mut self, last: Nanos, batch: &mut Vec<CompactEvent>) -> Option<Nanos> {
        loop {
            let events = match (self.switches.as_slice(), self.wakings.as_slice()) {
                ([switch, ..], [waking, ..]) if waking.time < switch.time => &mut self.wakings,
                ([], _) => &mut self.wakings,
                _ => &mut self.switches,
            };
            let event = events.as_slice().first()?;
            if event.time > last {
                return Some(event.time);
            }
            // A copy that is pushed passes through the stack in overlapping pieces, which stalls.
            batch.extend_from_slice(std::slice::from_ref(event));
            events.next();
        }
    }
}

#[inline(always)]
fn decode(
    block: &Block<'_>,
    is_switch: bool,
    [mut steps, mut tids, mut names, mut priorities, mut details]: [&[u8]; 5],
    mut flags: &[u8],
    problems: &mut Problems,
) -> Vec<CompactEvent> {
    let (mut events, mut time_after) = (Vec::with_capacity(names.len()), running_time());
    loop {
        let row = (
            read_varint(&mut steps),
            read_varint(&mut tids),
            read_varint(&mut names),
            read_varint(&mut priorities),
            read_varint(&mut details),
        );
        let (Some(step), Some(tid), Some(name), Some(priority), Some(detail)) = row else {
            count_damage(problems, row != (None, None, None, None, None));
            break;
        };
        events.push(CompactEvent {
            time: time_after(step).saturating_add(block.offset),
            cpu: block.cpu,
            tid: tid as i32,
            comm: block.comms.get(name as usize).copied().unwrap_or_default(),
            priority: priority as i32,
            detail: detail as i32,
            flags: read_varint(&mut flags).unwrap_or(0) as u8,
            is_switch,
        });
    }
    if block.may_go_back {
        events.sort_by_key(|event| event.time);
    }
    events
}
