//! Stepping out of code that has no unwind rule, such as what a JIT compiler made.
//!
//! The frame pointer may hold anything there, so a step counts only if it lands just after a call instruction.

use proftrace_model::{Arch, StackEnd};

use super::Walk;
use super::code::{self, Call};
use super::cursor::Step;
use super::rule::{Row, Rule};
use crate::binaries::Binary;

/// How far into a function without a rule or a symbol the direct call that entered it is still recognized.
const LONGEST_LEAF: u64 = 0x200;

impl<'a> Walk<'a> {
    /// Steps out of the frame whose instruction is at `address` in the process.
    pub(super) fn step_without_rule(&mut self, address: u64, was_interrupted: bool) -> Step {
        if let Some((binary, linked)) = self.locate(address) {
            if !was_interrupted && binary.starts_threads(linked) {
                return Err(StackEnd::Whole);
            }
            let go_function = binary.go_table().and_then(|table| table.functions(&binary.image)?.at(linked));
            if go_function.is_some_and(|function| function.switches_stack()) {
                // Unless it is about to switch, its callers are on a goroutine's stack, which was not copied.
                return self.step_by_frame_pointer().map_err(|_| StackEnd::OutOfBytes);
            }
            let next = linked.wrapping_add((!was_interrupted).into());
            // A thunk is the one function that is called without a frame.
            let may_lack_frame =
                was_interrupted || (self.cursor.abi.arch == Arch::X86 && code::follows_thunk_call(&binary.image, next));
            if may_lack_frame && let Some(row) = self.row_of_leaf(binary, next) {
                let return_address = self.cursor.apply_row(&row)?;
                return self.check_return_address(return_address, false);
            }
        }
        self.step_by_frame_pointer()
    }

    fn step_by_frame_pointer(&mut self) -> Step {
        let abi = self.cursor.abi;
        let record = self.cursor.register(abi.frame_pointer())?;
        // Compilers for 32-bit ARM do not agree on the layout of a frame record.
        if abi.arch == Arch::Arm || record < self.cursor.stack_pointer || !record.is_multiple_of(abi.word_size as u64) {
            return Err(StackEnd::NoRule);
        }
        let return_address = self.cursor.apply_frame_record(record)?;
        self.check_return_address(return_address, true)
    }

    /// The row of an x86 function that has no frame record at the moment.
    fn row_of_leaf(&mut self, binary: &Binary, address: u64) -> Option<Row> {
        let (abi, image) = (self.cursor.abi, &binary.image);
        let top = self.cursor.read(self.cursor.stack_pointer).ok().filter(|_| abi.link.is_none())?;
        if code::is_first_or_last(image, address) {
            return Some(Row::on_entry(abi));
        }
        if self.cursor.register(abi.frame_pointer()) == Ok(top)
            && (top > self.cursor.stack_pointer || code::sets_frame_pointer(image, address))
        {
            // The frame pointer has just been pushed. A caller that keeps none may have left anything in it.
            let word = abi.word_size as i64;
            return Some(Row::sized(abi, 2 * word, [(abi.program_counter, -word)]));
        }
        let (caller, linked) = self.locate(top).filter(|(caller, _)| std::ptr::eq(*caller, binary))?;
        let Call::Direct(callee) = code::call_before(&caller.image, abi.arch, linked)? else { return None };
        let entered_here = match binary.function_start(address) {
            Some(start) => start == callee,
            None => address.wrapping_sub(callee) < LONGEST_LEAF && !code::saves_frame_pointer(image, callee),
        };
        entered_here.then(|| Row::on_entry(abi))
    }

    /// Passes on a return address that came from no exact rule, unless the code before it speaks against it.
    pub(super) fn check_return_address(&mut self, raw: u64, from_record: bool) -> Step {
        let address = self.code_address(raw).ok_or(StackEnd::NoRule)?;
        let Some((binary, linked)) = self.locate(address).filter(|(binary, _)| binary.image.layout.has_code()) else {
            return Ok(address);
        };
        let is_sound = match code::call_before(&binary.image, self.cursor.abi.arch, linked) {
            // If the callee has a rule and a record of its own, the record is that callee's, and a frame was skipped.
            Some(Call::Direct(callee)) if from_record && code::saves_frame_pointer(&binary.image, callee) => {
                self.rule_at(address.wrapping_add(callee.wrapping_sub(linked))) == Rule::Unknown
            }
            Some(_) => true,
            // Nothing calls the code to which a signal handler or a coroutine's first function returns.
            None => match self.rule_at(address.wrapping_sub(1)) {
                Rule::Row(index) => self.cache.row(index).is_signal,
                rule => rule == Rule::Outermost,
            },
        };
        if is_sound { Ok(address) } else { Err(StackEnd::NoRule) }
    }

    pub(super) fn locate(&mut self, address: u64) -> Option<(&'a Binary, u64)> {
        let mapping = self.mapping_at(address)?;
        self.binaries.locate(mapping.module, mapping.to_module_address(address))
    }
}
