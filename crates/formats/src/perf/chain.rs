//! From a sample's registers and stack copy to a call chain, for the reader and the recorder alike.

use std::ops::Range;

use proftrace_model::{Arch, Nanos, StackEnd};
use proftrace_symbols::{AddressSpace, Binaries, Snapshot, Unwinder, UnwoundFrame};

use super::abi::{context, sample};
use super::attr::Attr;
use super::join::{Joiner, Landmark, SAVED_BYTES};
use super::sample::SampleRecord;

/// Keep one for each worker thread.
#[derive(Default)]
pub struct ChainUnwinder {
    unwinder: Unwinder,
    frames: Vec<UnwoundFrame>,
    landmarks: Vec<Landmark>,
    joiner: Joiner<UnwoundFrame>,
}

impl ChainUnwinder {
    /// Replaces the user part of `chain` with the unwound stack. Returns `None` if the sample has no user registers.
    pub fn unwind(
        &mut self,
        binaries: &Binaries,
        space: &AddressSpace,
        kernel_arch: Arch,
        attr: &Attr,
        sample: &SampleRecord<'_>,
        chain: &mut Vec<u64>,
    ) -> Option<StackEnd> {
        if sample.registers.is_empty() || !attr.samples(sample::STACK_USER) {
            return None;
        }
        let snapshot = Snapshot {
            arch: kernel_arch.with_64_bits(sample.registers_abi == sample::REGS_ABI_64),
            kernel_arch,
            register_mask: attr.sample_regs_user,
            registers: sample.registers.bytes,
            stack: sample.stack,
            time: sample.time as Nanos,
        };
        let end = self.unwinder.unwind(binaries, space, &snapshot, &mut self.frames);
        let user_start = chain.iter().position(|&entry| entry == context::USER).unwrap_or(chain.len());
        let marks = chain[user_start..].iter().take_while(|&&entry| entry == context::USER).count();
        let by_frame_pointers = if end == StackEnd::OutOfBytes { &chain[user_start + marks..] } else { &[] };
        let continued = continue_by_frame_pointers(&mut self.frames, by_frame_pointers, space, snapshot.time);
        if !self.frames.is_empty() {
            chain.truncate(user_start);
        }
        push_frames(&self.frames, chain);
        Some(if continued { StackEnd::Joined } else { end })
    }

    /// For the stack that was just unwound, its stack pointer and where in the copy the outermost whole frame saved
    /// its registers.
    pub fn last_saved_registers(&self) -> Option<(u64, Range<usize>)> {
        let [leaf, .., outermost] = &*self.frames else { return None };
        let end = usize::try_from(outermost.stack_pointer.checked_sub(leaf.stack_pointer)?).ok()?;
        let own = outermost.stack_pointer.checked_sub(self.frames[self.frames.len() - 2].stack_pointer)?;
        Some((leaf.stack_pointer, end.checked_sub((own as usize).min(SAVED_BYTES))?..end))
    }

    /// The landmarks of the stack that was just unwound from `sample`.
    pub(super) fn landmarks<'a>(&'a self, sample: &SampleRecord<'a>) -> impl Iterator<Item = Landmark> + 'a {
        Landmark::of_frames(&self.frames, sample.stack)
    }

    /// Completes the chain that was just unwound, if it is cut. It must see every stack of a thread, in order.
    pub fn join(&mut self, sample: &SampleRecord<'_>, end: StackEnd, chain: &mut Vec<u64>) -> StackEnd {
        self.landmarks.clear();
        self.landmarks.extend(Landmark::of_frames(&self.frames, sample.stack));
        let end = self.joiner.add(sample.tid.into(), &self.landmarks, &mut self.frames, end);
        push_frames(&self.frames[self.landmarks.len()..], chain);
        end
    }

    /// Call it when a thread ends or runs another program.
    pub fn forget(&mut self, tid: i32) {
        self.joiner.forget(tid.into());
    }
}

fn push_frames(frames: &[UnwoundFrame], chain: &mut Vec<u64>) {
    for frame in frames {
        // A mark before an address says that it is exact, which holds for the leaf and for interrupted code.
        if !frame.is_return_address {
            chain.push(context::USER);
        }
        chain.push(frame.address);
    }
}

/// Go runs parts of its runtime on a second stack, so the callers are in no copy, but the kernel's walk along frame
/// pointers finds them. That walk counts only if it agrees with unwinding as far as that went and stays in the module,
/// which shows that the code keeps frame pointers.
fn continue_by_frame_pointers(frames: &mut Vec<UnwoundFrame>, walk: &[u64], space: &AddressSpace, time: Nanos) -> bool {
    // A longer walk may have hit the kernel's limit on depth, which kernel frames share.
    const LONGEST_WALK: usize = 100;
    let Some(&last) = frames.last().filter(|_| walk.len() < LONGEST_WALK) else { return false };
    // The walk misses the caller of a leaf that has no frame yet.
    let agrees = |&count: &usize| {
        count >= 2
            && walk.len() > count
            && walk[1..count].iter().rev().zip(frames.iter().rev()).all(|(&address, frame)| address == frame.address)
    };
    let Some(known) = [frames.len(), frames.len() - 1].into_iter().find(agrees) else { return false };
    let rest = walk[known..].iter().copied().filter(|&address| address != 0);
    let module =
        space.find(last.address, time).map(|region| region.mapping.start..region.mapping.end).unwrap_or_default();
    if rest.clone().next().is_none() || !rest.clone().all(|address| module.contains(&address)) {
        return false;
    }
    frames.extend(rest.map(|address| UnwoundFrame { address, is_return_address: true, stack_pointer: 0 }));
    true
}
