//! Completes a stack whose copy ran out, from earlier stacks of the same thread.
//!
//! A frame that has the same stack pointer and return address as one seen before is likely to have the same callers,
//! but not surely: two paths can reach the same function at the same depth. So the registers that each frame saved
//! are compared too. They hold the callers' pointers and counters, which two different calls rarely share.

use std::hash::BuildHasher;

use proftrace_model::{Pid, StackEnd};
use proftrace_symbols::UnwoundFrame;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// The top of a frame, where a function saves its caller's registers.
pub const SAVED_BYTES: usize = 64;
/// How many frames must have the registers that they had, at a place that was seen under different callers.
const WITNESSES_IF_AMBIGUOUS: usize = 3;
/// What is remembered starts anew past this many frames, which bounds the memory of a long recording.
const MOST_NODES: usize = 1 << 21;
const ROOT: u32 = u32::MAX;

/// What identifies one frame of one call.
#[derive(Clone, Copy, Debug)]
pub struct Landmark {
    stack_pointer: u64,
    address: u64,
    /// A hash of the saved registers, or 0 if the copy ended before them.
    saved: u32,
}

impl Landmark {
    /// One for each frame. `stack` is the copy that they were unwound from.
    pub fn of_frames<'a>(frames: &'a [UnwoundFrame], stack: &'a [u8]) -> impl Iterator<Item = Self> + 'a {
        let offset =
            |frame: &UnwoundFrame| usize::try_from(frame.stack_pointer.wrapping_sub(frames[0].stack_pointer)).ok();
        frames.iter().enumerate().map(move |(index, frame)| {
            let bytes = frames.get(index + 1).and_then(|caller| stack.get(offset(frame)?..offset(caller)?));
            let saved = bytes.map_or(0, |bytes| {
                (FxBuildHasher.hash_one(&bytes[bytes.len().saturating_sub(SAVED_BYTES)..]) >> 32) as u32 | 1
            });
            Self { stack_pointer: frame.stack_pointer, address: frame.address, saved }
        })
    }

    fn place(&self) -> (u64, u64) {
        (self.stack_pointer, self.address)
    }
}

struct Node<Frame> {
    caller: u32,
    frame: Frame,
    /// As last seen.
    saved: u32,
    /// Whether this place was also seen under other callers.
    is_ambiguous: bool,
}

#[derive(Default)]
struct History {
    /// The node that was last seen at each place.
    by_place: FxHashMap<(u64, u64), u32>,
    /// The last stack, from its root. Most of the next one is the same, which saves its look-ups.
    last: Vec<((u64, u64), u32)>,
}

/// Remembers stacks as a tree. `Frame` is whatever the caller wants back for the frames that a cut stack lacks.
pub struct Joiner<Frame> {
    nodes: Vec<Node<Frame>>,
    threads: FxHashMap<Pid, History>,
}

impl<Frame> Default for Joiner<Frame> {
    fn default() -> Self {
        Self { nodes: Vec::new(), threads: FxHashMap::default() }
    }
}

impl<Frame: Copy> Joiner<Frame> {
    /// Takes each stack of a thread, leaf first, with one landmark for each frame. If it can be completed, the missing
    /// callers are appended to `frames` and the result is [`StackEnd::Joined`]; otherwise it is `end`.
    pub fn add(&mut self, thread: Pid, landmarks: &[Landmark], frames: &mut Vec<Frame>, end: StackEnd) -> StackEnd {
        if self.nodes.len() > MOST_NODES {
            *self = Self::default();
        }
        let history = self.threads.entry(thread).or_default();
        let caller = match end {
            StackEnd::Whole => ROOT,
            StackEnd::OutOfBytes => match known_caller(&self.nodes, history, landmarks) {
                Some(caller) => caller,
                None => return end,
            },
            _ => return end,
        };
        let mut node = caller;
        // The leaf is in no call, so no later stack can join there.
        for (depth, (landmark, &frame)) in landmarks.iter().zip(&*frames).skip(1).rev().enumerate() {
            let remembered = history.last.get(depth).filter(|last| last.0 == landmark.place()).map(|last| last.1);
            let seen = remembered.or_else(|| history.by_place.get(&landmark.place()).copied());
            node = seen.filter(|&seen| self.nodes[seen as usize].caller == node).unwrap_or_else(|| {
                self.nodes.push(Node { caller: node, frame, saved: 0, is_ambiguous: seen.is_some() });
                history.by_place.insert(landmark.place(), self.nodes.len() as u32 - 1);
                self.nodes.len() as u32 - 1
            });
            if landmark.saved != 0 {
                self.nodes[node as usize].saved = landmark.saved;
            }
            if remembered != Some(node) {
                history.last.truncate(depth);
                history.last.push((landmark.place(), node));
            }
        }
        let callers =
            std::iter::successors(self.nodes.get(caller as usize), |node| self.nodes.get(node.caller as usize));
        frames.extend(callers.map(|node| node.frame));
        if end == StackEnd::Whole { end } else { StackEnd::Joined }
    }

    /// Forgets a thread that has ended, since its number may come again.
    pub fn forget(&mut self, thread: Pid) {
        self.threads.remove(&thread);
    }
}

/// The caller of the outermost frame, if enough speaks for it.
fn known_caller<Frame>(nodes: &[Node<Frame>], history: &History, landmarks: &[Landmark]) -> Option<u32> {
    let (outermost, inner) = landmarks.get(1..)?.split_last()?;
    let mut at = *history.by_place.get(&outermost.place())?;
    let top = &nodes[at as usize];
    let mut unchanged = 0;
    for landmark in inner.iter().rev() {
        let Some(&next) = history.by_place.get(&landmark.place()).filter(|&&next| nodes[next as usize].caller == at)
        else {
            break;
        };
        unchanged += usize::from(nodes[next as usize].saved == landmark.saved);
        at = next;
    }
    (unchanged >= if top.is_ambiguous { WITNESSES_IF_AMBIGUOUS } else { 1 }).then_some(top.caller)
}
