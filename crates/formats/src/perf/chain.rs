//! From a sample's registers and stack copy to a call chain, for the reader and the recorder alike.

use proftrace_model::{Arch, Nanos, StackEnd};
use proftrace_symbols::{AddressSpace, Binaries, Snapshot, Unwinder, UnwoundFrame};

use super::abi::{context, sample};
use super::attr::Attr;
use super::sample::SampleRecord;

#[derive(Default)]
pub struct ChainUnwinder {
    unwinder: Unwinder,
    frames: Vec<UnwoundFrame>,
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
        if !self.frames.is_empty() {
            chain.truncate(chain.iter().position(|&entry| entry == context::USER).unwrap_or(chain.len()));
        }
        for frame in &self.frames {
            // A mark before an address says that it is exact, which holds for the leaf and for interrupted code.
            if !frame.is_return_address {
                chain.push(context::USER);
            }
            chain.push(frame.address);
        }
        Some(end)
    }
}
