//! The names of ftrace events, their fields and some enums, which a trace gives only by number.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldType {
    Int32,
    Int64,
    Unsigned,
    RepeatedUnsigned,
    Text,
}

#[derive(Clone, Debug)]
pub struct EventField<'a> {
    pub number: u32,
    pub name: &'a str,
    pub kind: FieldType,
}

#[derive(Clone, Debug)]
pub struct EventLayout<'a> {
    /// The event's field in `FtraceEvent`.
    pub number: u32,
    pub name: &'a str,
    pub fields: Vec<EventField<'a>>,
}

/// The rest of each line, by its kind and number.
static LINES: LazyLock<FxHashMap<(&str, u32), &str>> = LazyLock::new(|| {
    let parse = |line: &'static str| {
        let (kind, rest) = line.split_once(' ')?;
        let (number, rest) = rest.split_once(' ')?;
        Some(((kind, number.parse().ok()?), rest))
    };
    include_str!("names.txt").lines().filter_map(parse).collect()
});

/// The name of a field or an enum value. The kinds are the first words of the lines in `names.txt`.
pub fn name(kind: &'static str, number: u32) -> Option<&'static str> {
    LINES.get(&(kind, number))?.split(' ').next()
}

/// The reverse of [`name`].
pub fn number(kind: &'static str, name: &str) -> Option<u32> {
    LINES.iter().find(|(key, line)| key.0 == kind && line.split(' ').next() == Some(name)).map(|(key, _)| key.1)
}

pub fn event_layout(number: u32) -> Option<EventLayout<'static>> {
    let mut words = LINES.get(&("event", number))?.split(' ');
    Some(EventLayout { number, name: words.next()?, fields: words.map(event_field).collect::<Option<_>>()? })
}

fn event_field(word: &str) -> Option<EventField<'_>> {
    let (letter, rest) = word.split_at_checked(1)?;
    let (number, name) = rest.split_once(':')?;
    let kind = match letter {
        "i" => FieldType::Int32,
        "I" => FieldType::Int64,
        "u" => FieldType::Unsigned,
        "U" => FieldType::RepeatedUnsigned,
        "s" => FieldType::Text,
        _ => return None,
    };
    Some(EventField { number: number.parse().ok()?, name, kind })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_event_of_the_table_parses() {
        let events = include_str!("names.txt").lines().filter(|line| line.starts_with("event ")).count();
        assert_eq!((0..2000).filter_map(event_layout).count(), events);
    }
}
