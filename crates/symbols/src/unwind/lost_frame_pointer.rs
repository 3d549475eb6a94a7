//! Finding the frame record of an x86-64 function when the sample lacks the frame pointer.
//!
//! `/proc` gives only the stack pointer and the program counter of a blocked thread. A stack is full of stale return
//! addresses, so a record counts only where the function's own code puts it, or if it returns from this very function.

use memchr::memmem;

use super::Walk;
use super::code::{self, Call};
use super::rule::Recovery;
use crate::elf::{plt, u32_at};

const WORD: u64 = 8;

impl Walk<'_> {
    /// The frame pointer of the function that is running at `address` in the process.
    #[cold]
    pub(super) fn find_frame_pointer(&mut self, address: u64) -> Option<u64> {
        let (binary, linked) = self.locate(address)?;
        let start = binary.function_before(linked).filter(|function| function.contains(&linked))?.start;
        let row = binary.row(&self.binaries.finder, self.cursor.abi, linked, self.cache.context())?;
        let saved = row.registers.iter().filter(|(_, recovery)| matches!(recovery, Recovery::At(_))).count() as u64;
        let reserved = reserved_size(binary.image.bytes_from(start)?.get(..(linked - start) as usize)?);
        // The return address and the frame pointer count as saved, and lie above the place where it points.
        let by_prologue = reserved.and_then(|size| Some(size + WORD * saved.checked_sub(2)?));

        let stack_pointer = self.cursor.stack_pointer;
        // `Some(true)` for a call of this function, and `Some(false)` for a call that may be of any.
        let call_in = |walk: &mut Self, record: u64| {
            let (caller, linked) = walk.locate(walk.cursor.read(record.wrapping_add(WORD)).ok()?)?;
            match code::call_before(&caller.image, walk.cursor.abi.arch, linked)? {
                Call::Direct(callee) if std::ptr::eq(caller, binary) && callee == start => Some(true),
                Call::Direct(callee) => plt::section_at(&caller.image, callee).map(|_| false),
                Call::Other => Some(false),
            }
        };
        let expected = by_prologue.map(|size| stack_pointer.wrapping_add(size));
        expected.filter(|&record| call_in(self, record).is_some()).or_else(|| {
            let mut records =
                (0..self.cursor.bytes_left() / WORD).map(|index| stack_pointer.wrapping_add(WORD * index));
            records.find(|&record| call_in(self, record) == Some(true))
        })
    }
}

/// What the code of a function has subtracted from the stack pointer, if that is one constant at most.
fn reserved_size(code: &[u8]) -> Option<u64> {
    // `sub rsp, register` and `and rsp, constant`.
    let varies = |bytes: &[u8]| matches!(bytes, [0x48 | 0x4c, 0x29, operand] if operand & 0xc7 == 0xc4);
    if code.windows(3).any(varies) || memmem::find(code, &[0x48, 0x83, 0xe4]).is_some() {
        return None;
    }
    let mut sizes = (0..code.len()).filter_map(|at| match code[at..] {
        [0x48, 0x83, 0xec, size, ..] => Some(size.into()),
        // Adding -128 is a byte shorter than subtracting 128.
        [0x48, 0x83, 0xc4, 0x80, ..] => Some(128),
        [0x48, 0x81, 0xec, ..] => u32_at(code, at + 3).map(u64::from),
        _ => None,
    });
    let size = sizes.next().unwrap_or(0);
    sizes.next().is_none().then_some(size)
}
