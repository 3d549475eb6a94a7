//! Numbers as people read them.

use proftrace_model::{Nanos, Unit};

/// `1,234,567`
pub fn count(value: impl Into<i128>) -> String {
    let value = value.into();
    let digits = value.unsigned_abs().to_string();
    let mut text = String::from(if value < 0 { "-" } else { "" });
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// `1.25 s`, `37.0 ms`
pub fn duration(nanos: Nanos) -> String {
    scaled(nanos, 1000.0, &["ns", "µs", "ms", "s"])
}

/// `4.00 KiB`
pub fn bytes(bytes: i64) -> String {
    scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

pub fn amount(value: i64, unit: &Unit) -> String {
    match unit {
        Unit::Nanoseconds => duration(value),
        Unit::Bytes => bytes(value),
        Unit::Count => count(value),
        Unit::Other(name) => format!("{} {name}", count(value)),
    }
}

/// `12.3%`, or a dash when there is no whole.
pub fn percent(part: i64, whole: i64) -> String {
    if whole == 0 { "-".to_owned() } else { format!("{:.1}%", 100.0 * part as f64 / whole.unsigned_abs() as f64) }
}

pub fn serialize_unit<S: serde::Serializer>(unit: &Unit, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(unit.name())
}

/// Three significant digits in the largest unit that fits.
fn scaled(value: i64, step: f64, units: &[&str]) -> String {
    let (mut size, mut unit) = (value as f64, 0);
    while size.abs() >= step - 0.5 && unit + 1 < units.len() {
        size /= step;
        unit += 1;
    }
    let decimals = match size.abs() {
        _ if unit == 0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{size:.decimals$} {}", units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits_and_their_sign() {
        assert_eq!(
            [0, 999, 1250, -37_000_000, 999_900_000].map(duration),
            ["0 ns", "999 ns", "1.25 µs", "-37.0 ms", "1.00 s"]
        );
        assert_eq!([12, -1234, 1_234_567].map(count), ["12", "-1,234", "1,234,567"]);
    }
}
