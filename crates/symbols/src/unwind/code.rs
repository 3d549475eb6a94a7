//! What a few well-known instructions tell about a frame that has no unwind rule.

use proftrace_model::Arch;

use super::registers::Abi;
use super::rule::Row;
use crate::elf::{Image, u32_at};

const PUSH_FRAME_POINTER: u8 = 0x55;
const RETURN: u8 = 0xc3;
/// The longest call instruction of any architecture, without prefixes.
const LONGEST_CALL: usize = 7;
/// More instructions than it takes to clear every register.
const MOST_SKIPPED: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    /// To this linked address.
    Direct(u64),
    Other,
}

/// The call that ends at a linked address. Without one, it is no return address.
pub fn call_before(image: &Image, arch: Arch, address: u64) -> Option<Call> {
    let code = image.bytes_from(address.checked_sub(LONGEST_CALL as u64)?)?.first_chunk::<LONGEST_CALL>()?;
    let last_word = u32_at(code, LONGEST_CALL - 4)?;
    match arch {
        Arch::X86_64 | Arch::X86 => {
            let target = address.wrapping_add_signed((last_word as i32).into());
            if code[LONGEST_CALL - 5] == 0xe8 && image.bytes_from(target).is_some() {
                return Some(Call::Direct(target));
            }
            (0..LONGEST_CALL - 1).any(|start| is_x86_indirect_call(&code[start..])).then_some(Call::Other)
        }
        Arch::Aarch64 if last_word >> 26 == 0b10_0101 => {
            Some(Call::Direct((address - 4).wrapping_add_signed(((last_word << 6) as i32 >> 4).into())))
        }
        // `blr`, with or without pointer authentication.
        Arch::Aarch64 => (last_word & 0xfeff_f000 == 0xd63f_0000).then_some(Call::Other),
        Arch::Arm => {
            let (first_half, second_half) = (last_word & 0xffff, last_word >> 16);
            let thumb = (first_half >> 11 == 0b1_1110 && second_half >> 14 == 0b11) || second_half & 0xff87 == 0x4780;
            let arm = last_word >> 24 & 0xf == 0xb || last_word >> 25 == 0x7d || last_word & 0x0fff_fff0 == 0x012f_ff30;
            (thumb || arm).then_some(Call::Other)
        }
    }
}

/// Whether the bytes are exactly one `call` through a register or memory.
fn is_x86_indirect_call(code: &[u8]) -> bool {
    let [0xff, operand, rest @ ..] = code else { return false };
    let (mode, base) = (operand >> 6, operand & 7);
    let has_index = mode != 3 && base == 4;
    let displacement = match mode {
        0 if base == 5 || (has_index && rest.first().is_some_and(|index| index & 7 == 5)) => 4,
        1 => 1,
        2 => 4,
        _ => 0,
    };
    operand >> 3 & 7 == 2 && rest.len() == usize::from(has_index) + displacement
}

/// Whether the x86 function at a linked address begins by saving the frame pointer.
pub fn saves_frame_pointer(image: &Image, address: u64) -> bool {
    matches!(image.bytes_from(address), Some([PUSH_FRAME_POINTER, ..] | [0xf3, 0x0f, 0x1e, _, PUSH_FRAME_POINTER, ..]))
}

/// Whether the x86 instruction at a linked address copies the stack pointer to the frame pointer.
pub fn sets_frame_pointer(image: &Image, address: u64) -> bool {
    matches!(image.bytes_from(address), Some([0x89, 0xe5, ..] | [0x48, 0x89, 0xe5, ..]))
}

/// Whether the x86 instruction at a linked address runs only while the return address is on top of the stack.
pub fn is_first_or_last(image: &Image, address: u64) -> bool {
    let next = |&at: &u64| Some(at.wrapping_add(length_if_stack_is_kept(image, at)?));
    let end = std::iter::successors(Some(address), next).take(MOST_SKIPPED).last();
    // The last pattern is `endbr`, which marks the start of a function.
    matches!(
        end.and_then(|end| image.bytes_from(end)),
        Some([PUSH_FRAME_POINTER | RETURN, ..] | [0xf3, 0x0f, 0x1e, 0xfa | 0xfb, ..])
    )
}

/// Knows what compilers put before a prologue, to find the global offset table, and after an epilogue, to clear
/// registers. The 32-bit vDSO has both, and no rules for them.
fn length_if_stack_is_kept(image: &Image, address: u64) -> Option<u64> {
    const STACK_POINTER: u8 = 4;
    match *image.bytes_from(address)? {
        // `xor` of a register.
        [0x31, operands @ 0xc0..=0xff, ..] if operands & 7 != STACK_POINTER => Some(2),
        // `add` of a constant to eax, or to another register.
        [0x05, ..] => Some(5),
        [0x81, operand @ 0xc0..=0xc7, ..] if operand & 7 != STACK_POINTER => Some(6),
        [0xe8, ..] if follows_thunk_call(image, address.wrapping_add(5)) => Some(5),
        _ => is_thunk(image, address).then_some(3),
    }
}

/// Whether the function at a linked address only reads its return address, by which 32-bit x86 code learns where it is.
fn is_thunk(image: &Image, address: u64) -> bool {
    matches!(image.bytes_from(address), Some([0x8b, operands, 0x24, RETURN, ..]) if operands & 0xc7 == 0x04)
}

/// Whether a linked address of x86 code is the return address of a call to such a thunk.
pub fn follows_thunk_call(image: &Image, address: u64) -> bool {
    matches!(call_before(image, Arch::X86, address), Some(Call::Direct(callee)) if is_thunk(image, callee))
}

/// The row of the code to which a signal handler returns. musl and the aarch64 vDSO have no table for it.
///
/// `address` is that of the frame's instruction, which for a caller is one before the return address.
pub fn signal_return_row(image: &Image, abi: &Abi, address: u64) -> Option<Row> {
    // The system call `rt_sigreturn`, the offset of the saved registers from the stack pointer, and their order.
    let (code, offset, order): (&[u8], i64, Vec<u8>) = match abi.arch {
        Arch::X86_64 => (
            &[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05],
            40,
            vec![8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16],
        ),
        Arch::Aarch64 => (&[0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4], 312, (0..=32).collect()),
        Arch::X86 | Arch::Arm => return None,
    };
    let starts_at = |start| image.bytes_from(start).is_some_and(|bytes| bytes.starts_with(code));
    (starts_at(address) || starts_at(address.wrapping_add(1))).then(|| Row {
        return_column: abi.program_counter,
        is_signal: true,
        ..Row::sized(abi, 0, order.into_iter().zip((offset..).step_by(8)))
    })
}
