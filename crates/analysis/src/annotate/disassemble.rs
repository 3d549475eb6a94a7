//! Machine code as text.

use std::fmt::Display;

use proftrace_model::Arch;
use yaxpeax_arch::{Decoder, Reader, U8Reader};

pub struct Decoded {
    pub address: u64,
    pub text: String,
    /// Where a direct jump or call goes.
    pub target: Option<u64>,
}

/// Decodes code that starts at `address`. Returns `None` for 32-bit ARM, where the bytes alone do not tell ARM from
/// Thumb instructions or from data.
pub fn disassemble(arch: Arch, bytes: &[u8], address: u64) -> Option<Vec<Decoded>> {
    let decode = match arch {
        Arch::X86_64 => decode_one::<yaxpeax_x86::long_mode::Arch>,
        Arch::X86 => decode_one::<yaxpeax_x86::protected_mode::Arch>,
        Arch::Aarch64 => decode_one::<yaxpeax_arm::armv8::a64::ARMv8>,
        Arch::Arm => return None,
    };
    let is_arm = arch == Arch::Aarch64;
    let (mut instructions, mut offset) = (Vec::new(), 0);
    while offset < bytes.len() {
        let (text, length) =
            decode(&bytes[offset..]).unwrap_or_else(|| ("(unknown)".to_owned(), if is_arm { 4 } else { 1 }));
        let address = address.wrapping_add(offset as u64);
        // x86 counts distances from the next instruction, and ARM from this one or from its page.
        let origin = match is_arm {
            true if text.starts_with("adrp") => address & !0xfff,
            true => address,
            false => address.wrapping_add(length as u64),
        };
        instructions.push(match split_distance(&text) {
            Some((start, distance)) => {
                let target = origin.wrapping_add(distance);
                Decoded {
                    address,
                    text: format!("{start}{target:#x}"),
                    target: (!text.starts_with("adr")).then_some(target),
                }
            }
            None => Decoded { address, text, target: None },
        });
        offset += length;
    }
    Some(instructions)
}

/// The text and the length of the first instruction.
fn decode_one<Machine: yaxpeax_arch::Arch>(bytes: &[u8]) -> Option<(String, usize)>
where
    Machine::Instruction: Display,
    Machine::Address: Into<u64>,
    for<'a> U8Reader<'a>: Reader<Machine::Address, Machine::Word>,
{
    let mut reader = U8Reader::new(bytes);
    let instruction = Machine::Decoder::default().decode(&mut reader).ok()?;
    Some((instruction.to_string(), reader.total_offset().into() as usize))
}

/// Takes a last operand such as `$-0x1c` off an instruction.
fn split_distance(text: &str) -> Option<(&str, u64)> {
    let (start, operand) = text.rsplit_once('$')?;
    let (sign, digits) = operand.split_once("0x")?;
    let distance = u64::from_str_radix(digits, 16).ok()?;
    Some((start, if sign == "-" { distance.wrapping_neg() } else { distance }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(arch: Arch, bytes: &[u8]) -> Vec<(u64, String)> {
        disassemble(arch, bytes, 0x1100).unwrap().into_iter().map(|decoded| (decoded.address, decoded.text)).collect()
    }

    #[test]
    fn jumps_show_where_they_go() {
        let x86 = texts(Arch::X86_64, &[0x48, 0x01, 0xd0, 0x75, 0xfb, 0xe8, 0x10, 0, 0, 0, 0xc3]);
        let expected = [(0x1100, "add rax, rdx"), (0x1103, "jnz 0x1100"), (0x1105, "call 0x111a"), (0x110a, "ret")];
        assert_eq!(x86, expected.map(|(address, text)| (address, text.to_owned())));

        let words = [0x9100_0400_u32, 0x54ff_ffe1, 0x9400_0004, 0xb000_0000, 0xd65f_03c0];
        let arm: Vec<_> =
            texts(Arch::Aarch64, words.map(u32::to_le_bytes).as_flattened()).into_iter().map(|it| it.1).collect();
        assert_eq!(arm, ["add x0, x0, #0x1", "b.ne 0x1100", "bl 0x1118", "adrp x0, 0x2000", "ret"]);
    }
}
