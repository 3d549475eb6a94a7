//! How to get from a frame to its caller.
//!
//! Every kind of unwind table is read into a [`Row`]. Nearly all rows reduce to [`Offsets`], which is what the hot
//! loop applies. The *frame address* (DWARF's CFA) is the stack pointer just before the call.

use super::registers::Abi;

#[derive(Clone, Debug, PartialEq)]
pub enum FrameAddress {
    /// A register plus an offset.
    Register(u8, i64),
    Expression(Box<[u8]>),
}

/// Where the caller's value of a register is.
#[derive(Clone, Debug, PartialEq)]
pub enum Recovery {
    Undefined,
    /// Saved at this offset from the frame address.
    At(i64),
    /// Equal to the frame address plus this offset.
    Is(i64),
    Register(u8),
    AtExpression(Box<[u8]>),
    IsExpression(Box<[u8]>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub frame_address: FrameAddress,
    /// Registers that are not listed keep their values.
    pub registers: Vec<(u8, Recovery)>,
    pub return_column: u8,
    /// Whether the frame was made by a signal, so that its caller was interrupted and made no call.
    pub is_signal: bool,
}

impl Row {
    /// The row of a frame that takes up `size` bytes of the stack, with registers saved at offsets from its top.
    pub fn sized(abi: &Abi, size: i64, saved: impl IntoIterator<Item = (u8, i64)>) -> Self {
        Self {
            frame_address: FrameAddress::Register(abi.stack_pointer, size),
            registers: saved.into_iter().map(|(register, offset)| (register, Recovery::At(offset))).collect(),
            return_column: abi.return_column(),
            is_signal: false,
        }
    }

    /// The row at the first instruction of any function.
    pub fn on_entry(abi: &Abi) -> Self {
        let word = abi.word_size as i64;
        if abi.link.is_some() {
            Self::sized(abi, 0, [])
        } else {
            Self::sized(abi, word, [(abi.program_counter, -word)])
        }
    }

    /// The row of a thread's first frame.
    pub fn outermost(abi: &Abi) -> Self {
        Self { registers: vec![(abi.return_column(), Recovery::Undefined)], ..Self::on_entry(abi) }
    }

    pub fn is_outermost(&self) -> bool {
        self.recovery(self.return_column) == Some(&Recovery::Undefined)
    }

    /// The row as plain offsets, if that loses nothing that a caller's rule could need.
    pub fn to_offsets(&self, abi: &Abi) -> Option<Offsets> {
        let FrameAddress::Register(base, size) = self.frame_address else { return None };
        let offset = |register| match self.recovery(register) {
            None => Some(NOT_SAVED),
            Some(&Recovery::At(offset)) => i32::try_from(offset).ok().filter(|&offset| offset != NOT_SAVED),
            Some(_) => None,
        };
        let is_plain = !self.is_signal && self.return_column == abi.return_column();
        let offsets = Offsets {
            base,
            size: size.try_into().ok()?,
            return_address: offset(self.return_column)?,
            frame_registers: [offset(abi.frame_registers[0])?, offset(abi.frame_registers[1])?],
        };
        (is_plain && matches!(self.recovery(abi.stack_pointer), None | Some(Recovery::Is(0)))).then_some(offsets)
    }

    fn recovery(&self, register: u8) -> Option<&Recovery> {
        self.registers.iter().find(|(listed, _)| *listed == register).map(|(_, recovery)| recovery)
    }
}

/// The offset of a value that is still in its register.
pub const NOT_SAVED: i32 = 0;

/// The frame address is `base + size`, and the other fields are offsets from it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Offsets {
    pub base: u8,
    pub size: i32,
    pub return_address: i32,
    pub frame_registers: [i32; 2],
}

/// What is cached for an address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    Offsets(Offsets),
    /// An index into the cache's rows.
    Row(u32),
    Outermost,
    /// No table covers the address.
    Unknown,
    MissingBinary,
}
