//! The state of one frame, and the steps that turn it into its caller's.

use gimli::{EvaluationResult, Location, Value};
use proftrace_model::StackEnd;

use super::registers::{Abi, Registers};
use super::rule::{FrameAddress, NOT_SAVED, Offsets, Recovery, Row};
use crate::elf::word_at;

/// An address further than this past the copy is taken to lie outside the stack, so that a longer copy is no cure.
const LARGEST_FRAME: u64 = 8 << 20;
const PRELOADED_BYTES: usize = 4096;
const CACHE_LINE: usize = 64;
const MOST_EXPRESSION_STEPS: u32 = 200;

/// A step gives the return address, or the reason why the stack ends.
pub type Step = Result<u64, StackEnd>;

pub struct Cursor<'a> {
    pub abi: &'static Abi,
    pub registers: Registers,
    pub stack_pointer: u64,
    stack: &'a [u8],
    stack_start: u64,
}

impl<'a> Cursor<'a> {
    pub fn new(abi: &'static Abi, registers: Registers, stack: &'a [u8]) -> Option<Self> {
        let stack_pointer = registers.get(abi.stack_pointer)?;
        // The copy is seldom in the cache. Touching its lines together overlaps the misses that a walk takes in turn.
        std::hint::black_box(stack.iter().take(PRELOADED_BYTES).step_by(CACHE_LINE).fold(0, |all, byte| all | byte));
        Some(Self { abi, registers, stack_pointer, stack, stack_start: stack_pointer })
    }

    #[inline]
    pub fn read(&self, address: u64) -> Result<u64, StackEnd> {
        let offset = address.wrapping_sub(self.stack_start);
        let word = usize::try_from(offset).ok().and_then(|offset| word_at(self.stack, offset, self.abi.word_size));
        word.ok_or(if offset < LARGEST_FRAME { StackEnd::OutOfBytes } else { StackEnd::NoRule })
    }

    /// How much of the copy lies above the stack pointer.
    pub fn bytes_left(&self) -> u64 {
        (self.stack.len() as u64).saturating_sub(self.stack_pointer.wrapping_sub(self.stack_start))
    }

    #[inline]
    pub fn register(&self, register: u8) -> Result<u64, StackEnd> {
        self.registers.get(register).ok_or(StackEnd::NoRule)
    }

    #[inline]
    pub fn apply_offsets(&mut self, offsets: Offsets) -> Step {
        let frame_address = match self.registers.get(offsets.base) {
            Some(base) => base.wrapping_add_signed(offsets.size.into()),
            None => self.frame_address_from_record(offsets)?,
        };
        let at = |offset: i32| frame_address.wrapping_add_signed(offset.into());
        let return_address = match offsets.return_address {
            NOT_SAVED if frame_address >= self.stack_pointer => {
                self.register(self.abi.link.ok_or(StackEnd::NoRule)?)?
            }
            offset if frame_address > self.stack_pointer => self.read(at(offset))?,
            _ => return Err(StackEnd::NoRule),
        };
        self.registers.keep_frame_registers(self.abi);
        for (register, offset) in self.abi.frame_registers.into_iter().zip(offsets.frame_registers) {
            if offset != NOT_SAVED && !self.was_popped(at(offset)) {
                self.registers.set(register, self.read(at(offset)).ok());
            }
        }
        self.move_to(frame_address);
        Ok(return_address)
    }

    /// After a step by frame pointer on aarch64 the stack pointer is unknown, since a frame record may lie anywhere
    /// in its frame. The caller's rule says where in its frame its own record lies.
    #[cold]
    fn frame_address_from_record(&self, offsets: Offsets) -> Result<u64, StackEnd> {
        let record = offsets.frame_registers[0];
        let has_record = record != NOT_SAVED && record.checked_add(8) == Some(offsets.return_address);
        if offsets.base != self.abi.stack_pointer || !has_record {
            return Err(StackEnd::NoRule);
        }
        Ok(self.register(self.abi.frame_pointer())?.wrapping_add_signed(-i64::from(record)))
    }

    pub fn apply_row(&mut self, row: &Row) -> Step {
        let frame_address = match &row.frame_address {
            &FrameAddress::Register(base, offset) => self.register(base)?.wrapping_add_signed(offset),
            FrameAddress::Expression(expression) => self.evaluate(expression, None)?,
        };
        let mut caller = self.registers.clone();
        caller.set(self.abi.program_counter, None);
        caller.set(self.abi.stack_pointer, Some(frame_address));
        for (register, recovery) in &row.registers {
            let saved_at =
                |address| if self.was_popped(address) { self.register(*register) } else { self.read(address) };
            let value = match recovery {
                Recovery::Undefined => Err(StackEnd::NoRule),
                &Recovery::At(offset) => saved_at(frame_address.wrapping_add_signed(offset)),
                &Recovery::Is(offset) => Ok(frame_address.wrapping_add_signed(offset)),
                &Recovery::Register(other) => self.register(other),
                Recovery::AtExpression(expression) => match self.evaluate(expression, Some(frame_address)) {
                    // GCC says that the frame pointer is saved where it points, even after it has been restored.
                    Ok(address) if address >= frame_address && !row.is_signal => self.register(*register),
                    address => address.and_then(saved_at),
                },
                Recovery::IsExpression(expression) => self.evaluate(expression, Some(frame_address)),
            };
            caller.set(*register, if *register == row.return_column { Some(value?) } else { value.ok() });
        }
        let return_address = caller.get(row.return_column).ok_or(StackEnd::NoRule)?;
        let stack_pointer = caller.get(self.abi.stack_pointer).ok_or(StackEnd::NoRule)?;
        // A signal handler may run on a stack of its own. Any other caller lies further up the same stack.
        let stands_still = stack_pointer == self.stack_pointer && Some(return_address) == self.program_counter();
        if stands_still || (stack_pointer < self.stack_pointer && !row.is_signal) {
            return Err(StackEnd::NoRule);
        }
        caller.set(row.return_column, None);
        self.registers = caller;
        self.move_to(stack_pointer);
        Ok(return_address)
    }

    /// Steps through the frame record at `record`, which holds the caller's frame pointer and the return address.
    pub fn apply_frame_record(&mut self, record: u64) -> Step {
        let word = self.abi.word_size as u64;
        let (frame_pointer, return_address) = (self.read(record)?, self.read(record.wrapping_add(word))?);
        self.registers.keep_frame_registers(self.abi);
        self.registers.set(self.abi.frame_registers[0], Some(frame_pointer));
        self.registers.set(self.abi.frame_registers[1], None);
        self.move_to(record.wrapping_add(2 * word));
        if self.abi.link.is_some() {
            self.registers.set(self.abi.stack_pointer, None);
        }
        Ok(return_address)
    }

    fn program_counter(&self) -> Option<u64> {
        self.registers.get(self.abi.program_counter)
    }

    /// Compilers leave a register listed as saved after the epilogue has popped it.
    #[inline]
    fn was_popped(&self, address: u64) -> bool {
        address < self.stack_pointer
    }

    #[inline]
    fn move_to(&mut self, stack_pointer: u64) {
        self.stack_pointer = stack_pointer;
        self.registers.set(self.abi.stack_pointer, Some(stack_pointer));
    }

    fn evaluate(&self, expression: &[u8], frame_address: Option<u64>) -> Result<u64, StackEnd> {
        let encoding =
            gimli::Encoding { address_size: self.abi.word_size as u8, format: gimli::Format::Dwarf32, version: 4 };
        let mut evaluation = gimli::Evaluation::new(gimli::EndianSlice::new(expression, gimli::LittleEndian), encoding);
        evaluation.set_max_iterations(MOST_EXPRESSION_STEPS);
        frame_address.into_iter().for_each(|address| evaluation.set_initial_value(address));
        let mut state = evaluation.evaluate();
        loop {
            state = match state.map_err(|_| StackEnd::NoRule)? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. } => {
                    evaluation.resume_with_memory(Value::Generic(self.read(address)? & u64::MAX >> (64 - 8 * size)))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    let value = self.register(register.0.try_into().map_err(|_| StackEnd::NoRule)?)?;
                    evaluation.resume_with_register(Value::Generic(value))
                }
                _ => return Err(StackEnd::NoRule),
            };
        }
        match evaluation.as_result().first().map(|piece| &piece.location) {
            Some(&Location::Address { address }) => Ok(address),
            _ => Err(StackEnd::NoRule),
        }
    }
}
