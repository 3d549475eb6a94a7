//! Formats a `bprint` event, which holds the address of a `trace_printk` format and its packed arguments.

use super::TracingData;
use super::decoder::integer;
use crate::bytes::until_nul;

const MAX_WIDTH: usize = 256;

/// The arguments as the kernel's `vbin_printf` packs them.
struct Arguments<'a> {
    data: &'a TracingData<'a>,
    bytes: &'a [u8],
    offset: usize,
}

impl Arguments<'_> {
    fn number(&mut self, size: usize, signed: bool) -> Option<i128> {
        let start = self.offset.next_multiple_of(size.min(4));
        self.offset = start + size;
        let bits = integer(self.bytes.get(start..self.offset)?, signed, self.data.endian);
        Some(if signed { (bits as i64).into() } else { bits.into() })
    }

    fn text(&mut self) -> Option<String> {
        let text = until_nul(self.bytes.get(self.offset..)?);
        self.offset += text.len() + 1;
        Some(String::from_utf8_lossy(text).into_owned())
    }
}

/// The message, or `None` if the arguments run out.
pub fn format(mut format: &str, bytes: &[u8], data: &TracingData<'_>) -> Option<String> {
    let mut arguments = Arguments { data, bytes, offset: 0 };
    let mut message = String::new();
    while let Some((literal, rest)) = format.split_once('%') {
        format = rest;
        message += literal;
        message += &convert(&mut format, &mut arguments)?;
    }
    Some(message + format)
}

fn take_while<'a>(format: &mut &'a str, wanted: impl Fn(char) -> bool) -> &'a str {
    let taken;
    (taken, *format) = format.split_at(format.find(|letter| !wanted(letter)).unwrap_or(format.len()));
    taken
}

fn width(format: &mut &str, arguments: &mut Arguments<'_>) -> Option<usize> {
    let width = match take_while(format, |letter| letter == '*' || letter.is_ascii_digit()) {
        "*" => arguments.number(4, true)?.unsigned_abs() as usize,
        digits => digits.parse().unwrap_or(0),
    };
    Some(width.min(MAX_WIDTH))
}

/// Takes one conversion, after its `%`, off the format.
fn convert(format: &mut &str, arguments: &mut Arguments<'_>) -> Option<String> {
    let flags = take_while(format, |letter| "-+ #0".contains(letter));
    let least = width(format, arguments)?;
    let has_precision = !take_while(format, |letter| letter == '.').is_empty();
    let precision = if has_precision { Some(width(format, arguments)?) } else { None };
    let long_size = arguments.data.long_size;
    let size = match take_while(format, |letter| "hlLzZt".contains(letter)) {
        "" => 4,
        "hh" => 1,
        "h" => 2,
        "ll" | "L" => 8,
        _ => long_size,
    };
    let conversion = format.chars().next()?;
    *format = &format[conversion.len_utf8()..];
    let (prefix, body) = match conversion {
        '%' => ("", "%".to_owned()),
        'c' => ("", char::from(arguments.number(1, false)? as u8).to_string()),
        's' => ("", arguments.text()?.chars().take(precision.unwrap_or(usize::MAX)).collect()),
        'p' => ("", pointer(take_while(format, |letter| letter.is_ascii_alphanumeric()), arguments)?),
        _ => {
            let number = arguments.number(size, matches!(conversion, 'd' | 'i'))?;
            let (magnitude, digits) = (number.unsigned_abs(), precision.unwrap_or(0));
            let marked = |prefix| if flags.contains('#') { prefix } else { "" };
            match conversion {
                'x' => (marked("0x"), format!("{magnitude:0digits$x}")),
                'X' => (marked("0X"), format!("{magnitude:0digits$X}")),
                'o' => (marked("0"), format!("{magnitude:0digits$o}")),
                'd' | 'i' if number < 0 => ("-", format!("{magnitude:0digits$}")),
                'd' | 'i' | 'u' => (if flags.contains('+') { "+" } else { "" }, format!("{magnitude:0digits$}")),
                _ => return None,
            }
        }
    };
    let padding = least.saturating_sub(prefix.len() + body.len());
    Some(match flags {
        _ if flags.contains('-') => format!("{prefix}{body}{}", " ".repeat(padding)),
        _ if flags.contains('0') => format!("{prefix}{}{body}", "0".repeat(padding)),
        _ => format!("{}{prefix}{body}", " ".repeat(padding)),
    })
}

fn pointer(extension: &str, arguments: &mut Arguments<'_>) -> Option<String> {
    // Kernels format at once whatever has to be read through the pointer.
    if !extension.is_empty() && !extension.starts_with(['s', 'S', 'f', 'F', 'x', 'K', 'e']) {
        return arguments.text();
    }
    let address = arguments.number(arguments.data.long_size, false)? as u64;
    let symbol = extension.starts_with(['s', 'S', 'f', 'F']).then(|| arguments.data.symbols.find(address)).flatten();
    Some(match symbol.map(|(name, offset)| (String::from_utf8_lossy(name), offset)) {
        Some((name, offset)) if extension.starts_with(['S', 'F']) => format!("{name}+{offset:#x}"),
        Some((name, _)) => name.into_owned(),
        None => format!("{address:#x}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_unpacked_with_the_kernels_alignment() {
        let mut data = TracingData::default();
        data.long_size = 8;
        let bytes =
            [&(-11_i32).to_le_bytes()[..], b"ab\0", b"c", &u64::MAX.to_le_bytes(), &255_u32.to_le_bytes()].concat();
        let message = format("%05d [%-4s] %c %lu %#x 100%%", &bytes, &data);
        assert_eq!(message.unwrap(), "-0011 [ab  ] c 18446744073709551615 0xff 100%");
        assert_eq!(format("%d %d", &bytes[..4], &data), None);
    }
}
