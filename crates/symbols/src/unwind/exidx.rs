//! The exception tables of 32-bit ARM, as the Exception Handling ABI defines them.
//!
//! They describe only the body of a function, so their answer is wrong inside a prologue or an epilogue.

use object::elf::PT_ARM_EXIDX;

use super::rule::{FrameAddress, Recovery, Row};
use crate::elf::{Image, u32_at};

const CANNOT_UNWIND: u32 = 1;
/// Set in a word that holds instructions, and clear in one that holds an offset.
const COMPACT: u32 = 1 << 31;
const SP: u8 = 13;
const LR: u8 = 14;
const PC: u8 = 15;

/// The row for a linked address, and the start of the code that shares it.
pub fn row(image: &Image, address: u64) -> Option<(Row, u64)> {
    let segment = image.layout.segment(PT_ARM_EXIDX)?;
    let table = image.bytes_from(segment.address)?.get(..segment.file_size as usize)?;
    // Each entry is two words, and both may be 31-bit offsets from their own place.
    let target = |at: usize| Some(relative(segment.address.wrapping_add(at as u64), u32_at(table, at)?));
    let (mut low, mut high) = (0, table.len() / 8);
    while low < high {
        let middle = low.midpoint(high);
        if target(8 * middle)? <= address { low = middle + 1 } else { high = middle }
    }
    let entry = 8 * low.checked_sub(1)?;
    let words = match u32_at(table, entry + 4)? {
        CANNOT_UNWIND => return None,
        word if word & COMPACT != 0 => &table[entry + 4..entry + 8],
        _ => image.bytes_from(target(entry + 4)?)?,
    };
    Some((interpret(&instructions(words)?)?, target(entry)?))
}

fn relative(place: u64, word: u32) -> u64 {
    (place as u32).wrapping_add_signed((word << 1) as i32 >> 1).into()
}

/// Extracts the instruction bytes, which run from the top of each word.
fn instructions(words: &[u8]) -> Option<Vec<u8>> {
    let first = u32_at(words, 0)?.to_be_bytes();
    let (skipped_bytes, word_count) = match first[0] {
        0x80 => (1, 1),
        0x81 | 0x82 => (2, 1 + usize::from(first[1])),
        // The offset of a personality routine. Those of GCC and LLVM are followed by a count and instructions.
        0..0x80 => (5, 2 + usize::from(*words.get(7)?)),
        _ => return None,
    };
    Some(
        words
            .get(..4 * word_count)?
            .chunks(4)
            .flat_map(|word| word.iter().rev())
            .skip(skipped_bytes)
            .copied()
            .collect(),
    )
}

fn interpret(instructions: &[u8]) -> Option<Row> {
    let mut bytes = gimli::EndianSlice::new(instructions, gimli::LittleEndian);
    let next = |bytes: &mut _| gimli::Reader::read_u8(bytes).ok();
    // The virtual stack pointer is `base + size`.
    let (mut base, mut size, mut saved) = (SP, 0i64, Vec::new());
    while let Some(opcode) = next(&mut bytes) {
        let low = |bits: u8| i64::from(opcode & ((1 << bits) - 1));
        let mut popped = 0u16;
        match opcode {
            0x00..=0x3f => size += 4 * low(6) + 4,
            0x40..=0x7f => size -= 4 * low(6) + 4,
            0x80..=0x8f => popped = Some(u16::from_be_bytes([opcode, next(&mut bytes)?]) << 4).filter(|&it| it != 0)?,
            0x90..=0x9f if saved.is_empty() => (base, size) = (opcode & 0xf, 0),
            0xa0..=0xaf => popped = ((2 << low(3)) - 1) << 4 | u16::from(opcode & 8 != 0) << LR,
            0xb0 => break,
            0xb1 => popped = (next(&mut bytes)? & 0xf).into(),
            0xb2 => size += 0x204 + 4 * i64::from(u32::try_from(gimli::leb128::read::unsigned(&mut bytes).ok()?).ok()?),
            // The rest pop floating-point registers, in two formats of which one has an extra word.
            0xb3 => size += 8 * i64::from(next(&mut bytes)? & 0xf) + 12,
            0xb8..=0xbf => size += 8 * low(3) + 12,
            0xc8 | 0xc9 => size += 8 * i64::from(next(&mut bytes)? & 0xf) + 8,
            0xd0..=0xd7 => size += 8 * low(3) + 8,
            _ => return None,
        }
        for register in (0..16).filter(|register| popped >> register & 1 != 0) {
            saved.retain(|&(earlier, _)| earlier != register);
            saved.push((register, size));
            size += 4;
        }
    }
    // Only the return from a signal handler restores the program counter itself.
    let is_signal = saved.iter().any(|&(register, _)| register == PC);
    Some(Row {
        frame_address: FrameAddress::Register(base, size),
        registers: saved.into_iter().map(|(register, offset)| (register, Recovery::At(offset - size))).collect(),
        return_column: if is_signal { PC } else { LR },
        is_signal,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(words: &[u32]) -> Option<Row> {
        interpret(&instructions(&words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())?)
    }

    #[test]
    fn a_short_entry_pops_registers() {
        // push {r4, r5, lr}; sub sp, #12
        let row = decode(&[0x8002_a9b0]).unwrap();
        assert_eq!(row.frame_address, FrameAddress::Register(SP, 24));
        assert_eq!(row.registers, [(4, Recovery::At(-12)), (5, Recovery::At(-8)), (LR, Recovery::At(-4))]);
    }

    #[test]
    fn an_entry_with_a_personality_routine_uses_the_frame_pointer() {
        // push {r7, lr}; vpush {d8, d9}; mov r7, sp
        let row = decode(&[0x7fff_ff00, 0x0197_c981, 0x8408_b0b0]).unwrap();
        assert_eq!(row.frame_address, FrameAddress::Register(7, 24));
        assert_eq!(row.registers, [(7, Recovery::At(-8)), (LR, Recovery::At(-4))]);
    }

    #[test]
    fn an_entry_may_refuse_to_unwind() {
        assert_eq!(decode(&[0x8080_00b0]), None);
    }
}
