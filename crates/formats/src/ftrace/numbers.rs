//! Numbers at the start of a text. Each function returns the number and how many bytes it takes.

use proftrace_model::trace::Value;

use crate::text::leading_number;

/// Up to 16 digits, with or without `0x`.
#[inline(always)]
pub fn hexadecimal(text: &[u8]) -> (u64, usize) {
    const DIGITS: [u8; 256] = {
        let mut digits = [u8::MAX; 256];
        let mut digit = 0;
        while digit < 16 {
            digits[b"0123456789abcdef"[digit] as usize] = digit as u8;
            digits[b"0123456789ABCDEF"[digit] as usize] = digit as u8;
            digit += 1;
        }
        digits
    };
    let start = if text.starts_with(b"0x") { 2 } else { 0 };
    let (mut number, mut length) = (0, 0);
    while let Some(digit @ 0..16) = text.get(start + length).map(|&byte| DIGITS[usize::from(byte)])
        && length < 16
    {
        number = number << 4 | u64::from(digit);
        length += 1;
    }
    (number, if length == 0 { 0 } else { start + length })
}

/// The number that a field's value starts with: decimal, a fraction, or hexadecimal after `0x`.
#[inline(always)]
pub fn value(text: &[u8]) -> Option<(Value, usize)> {
    let (number, length) = leading_number(text);
    match text.get(length) {
        // CPUs are padded to three digits. More zeros mean a mask or an address in hexadecimal.
        None | Some(b' ' | b',') if length > 0 && (length <= 3 || text[0] != b'0') => {
            Some((Value::unsigned(number), length))
        }
        Some(b'-' | b'.' | b'x' | b'0'..=b'9' | b']') => unusual_value(text),
        _ => None,
    }
}

fn unusual_value(text: &[u8]) -> Option<(Value, usize)> {
    if text.starts_with(b"0x") {
        let (number, length) = hexadecimal(text);
        return (length > 0).then_some((Value::unsigned(number), length));
    }
    let length = text.iter().position(|byte| !matches!(byte, b'-' | b'.' | b'0'..=b'9')).unwrap_or(text.len());
    let value = Value::parse_number(str::from_utf8(&text[..length]).ok()?)?;
    // An integer too long for 64 bits stays text rather than being rounded.
    (!matches!(value, Value::Float(_)) || text[..length].contains(&b'.')).then_some((value, length))
}
