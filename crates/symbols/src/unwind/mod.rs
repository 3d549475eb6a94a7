//! Turning registers and a copy of the stack into the addresses of frames.

mod cache;
mod cfi;
mod code;
mod cursor;
mod exidx;
mod fallback;
mod lost_frame_pointer;
mod registers;
mod rule;
mod tables;

use proftrace_model::{Arch, Nanos, StackEnd};

use self::cache::RuleCache;
use self::cursor::Cursor;
use self::registers::{Abi, Registers};
use self::rule::Rule;
pub(crate) use self::tables::UnwindTables;
use crate::{AddressSpace, Binaries, Mapping};

/// More than any copy of a stack holds, so only rules that go in a circle reach it.
const MOST_FRAMES: usize = 1 << 14;
/// The sizes of address space that aarch64 kernels offer. Pointer authentication fills the bits above.
const AARCH64_ADDRESS_BITS: [u32; 6] = [52, 48, 47, 42, 39, 36];

/// A thread's user state at one sample.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    /// The architecture of the process.
    pub arch: Arch,
    /// The architecture of the kernel, which decides how registers are numbered.
    pub kernel_arch: Arch,
    /// One bit for each register present, in the numbering of the kernel's `perf_regs.h`.
    pub register_mask: u64,
    /// One little-endian 64-bit value for each bit of the mask, lowest first.
    pub registers: &'a [u8],
    /// The stack's valid bytes, from the stack pointer up.
    pub stack: &'a [u8],
    pub time: Nanos,
}

/// One frame that unwinding found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnwoundFrame {
    /// In the process, without Thumb or pointer authentication bits.
    pub address: u64,
    /// False for the first frame, for one that a signal interrupted, and for the code that a handler returns to.
    pub is_return_address: bool,
    /// The stack pointer while this frame ran.
    pub stack_pointer: u64,
}

/// Unwinds stacks. It caches rules, so keep one for each worker thread and use it with one [`Binaries`].
#[derive(Default)]
pub struct Unwinder {
    cache: RuleCache,
    replacements: u32,
}

impl Unwinder {
    /// The registers that a recorder should ask a kernel of this architecture for: the general ones, since a rule in
    /// a prologue or in assembly code may use any of them.
    pub fn register_mask(arch: Arch) -> u64 {
        let is_used = |&number: &u32| registers::from_perf_number(arch, arch, number).is_some();
        (0..u64::BITS).filter(is_used).map(|number| 1 << number).sum()
    }

    /// Replaces the contents of `frames` with the stack, leaf first. A thread that is inside `exec` has no frames.
    pub fn unwind(
        &mut self,
        binaries: &Binaries,
        space: &AddressSpace,
        snapshot: &Snapshot<'_>,
        frames: &mut Vec<UnwoundFrame>,
    ) -> StackEnd {
        frames.clear();
        if self.replacements != binaries.replacements {
            *self = Self { cache: RuleCache::default(), replacements: binaries.replacements };
        }
        let abi = Abi::of(snapshot.arch);
        let registers = Registers::of(snapshot, abi);
        let program_counter = registers.get(abi.program_counter);
        let Some((address, cursor)) = program_counter.zip(Cursor::new(abi, registers, snapshot.stack)) else {
            return StackEnd::NoRule;
        };
        // During `exec` the registers are still those of the old program, whose memory is gone.
        if snapshot.stack.is_empty() && space.find(address, snapshot.time).is_none() {
            return StackEnd::Given;
        }
        let cache = &mut self.cache;
        Walk { binaries, space, time: snapshot.time, cache, cursor, recent: [None; 2] }.run(address, frames)
    }
}

/// The unwinding of one sample.
struct Walk<'a> {
    binaries: &'a Binaries,
    space: &'a AddressSpace,
    time: Nanos,
    cache: &'a mut RuleCache,
    cursor: Cursor<'a>,
    /// The last mappings that were found, latest first. Most callers lie in one of them.
    recent: [Option<Mapping>; 2],
}

impl Walk<'_> {
    fn run(&mut self, program_counter: u64, frames: &mut Vec<UnwoundFrame>) -> StackEnd {
        let abi = self.cursor.abi;
        let mut address = self.code_address(program_counter).unwrap_or(program_counter);
        let mut is_return_address = false;
        while frames.len() < MOST_FRAMES {
            // A return address may lie past the end of the function that made the call.
            let instruction = address.wrapping_sub(is_return_address.into());
            let rule = self.rule_at(instruction);
            let is_signal = matches!(rule, Rule::Row(index) if self.cache.row(index).is_signal);
            let stack_pointer = self.cursor.stack_pointer;
            frames.push(UnwoundFrame { address, is_return_address: is_return_address && !is_signal, stack_pointer });
            let mut step = match rule {
                Rule::Offsets(offsets) => {
                    let frame_pointer = abi.frame_pointer();
                    if offsets.base == frame_pointer
                        && abi.arch == Arch::X86_64
                        && self.cursor.register(frame_pointer).is_err()
                    {
                        let found = self.find_frame_pointer(instruction);
                        self.cursor.registers.set(frame_pointer, found);
                    }
                    self.cursor.apply_offsets(offsets)
                }
                Rule::Row(index) => self.cursor.apply_row(self.cache.row(index)),
                Rule::Unknown => self.step_without_rule(instruction, !is_return_address),
                Rule::Outermost => Err(StackEnd::Whole),
                Rule::MissingBinary => Err(StackEnd::MissingBinary),
            };
            // ARM's exception tables do not hold in a prologue or an epilogue, where any word may be read.
            if abi.arch == Arch::Arm && !is_signal && (!is_return_address || step != Ok(0)) {
                step = step.and_then(|raw| self.check_return_address(raw, false));
            }
            address = match step.map(|raw| (raw, self.code_address(raw))) {
                Ok((_, Some(address))) => address,
                Ok((0, None)) if !is_signal => return StackEnd::Whole,
                Ok((_, None)) => return StackEnd::NoRule,
                Err(end) => return end,
            };
            self.cursor.registers.set(abi.program_counter, Some(address));
            is_return_address = !is_signal;
        }
        StackEnd::TooDeep
    }

    #[inline]
    fn rule_at(&mut self, address: u64) -> Rule {
        let Some(mapping) = self.mapping_at(address) else { return Rule::Unknown };
        self.cache.rule(self.binaries, self.cursor.abi, mapping.module, mapping.to_module_address(address))
    }

    /// Removes the bits that are no part of an address. Gives `None` if nothing is mapped there.
    #[inline]
    fn code_address(&mut self, raw: u64) -> Option<u64> {
        let arch = self.cursor.abi.arch;
        let mut mapped = |address| self.mapping_at(address).map(|_| address);
        match arch {
            Arch::X86_64 | Arch::X86 => mapped(raw),
            Arch::Arm => mapped(raw & !1),
            Arch::Aarch64 => AARCH64_ADDRESS_BITS.iter().find_map(|bits| mapped(raw & ((1 << bits) - 1))),
        }
    }

    #[inline]
    fn mapping_at(&mut self, address: u64) -> Option<Mapping> {
        let holds = |mapping: &Mapping| (mapping.start..mapping.end).contains(&address);
        if let Some(latest) = self.recent[0].filter(holds) {
            return Some(latest);
        }
        let mapping = self.recent[1].filter(holds).or_else(|| Some(self.space.find(address, self.time)?.mapping))?;
        self.recent = [Some(mapping), self.recent[0]];
        Some(mapping)
    }
}
