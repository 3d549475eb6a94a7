//! Protobuf's text format, as far as Perfetto's configs use it.

use std::fmt::{Display, Write};
use std::ops::Range;

use proftrace_formats::decode_text;

use super::config::FieldPath;

/// The text of a file that a user saved. Perfetto ends a comment only at a line feed, so every line gets one.
pub(super) fn lines_of(bytes: &[u8]) -> String {
    decode_text(bytes).replace("\r\n", "\n").replace('\r', "\n")
}

/// The values at a path, each with its place in the text. Faulty text is passed over.
pub(super) fn find(text: &str, path: FieldPath) -> Vec<(String, Range<usize>)> {
    let is_word = |letter: char| !letter.is_whitespace() && !"{}:,;#\"".contains(letter);
    let (mut found, mut open, mut name) = (Vec::new(), Vec::new(), None);
    let mut letters = text.char_indices().peekable();
    while let Some((start, letter)) = letters.next() {
        let mut word = String::new();
        match letter {
            '#' => _ = letters.find(|&(_, letter)| letter == '\n'),
            '{' => open.push(name.take().unwrap_or_default()),
            '}' => (_, name) = (open.pop(), None),
            '"' => {
                while let Some((_, letter)) = letters.next().filter(|&(_, letter)| letter != '"') {
                    let escaped = if letter == '\\' { letters.next() } else { None };
                    word.push(escaped.map_or(letter, |(_, letter)| if letter == 'n' { '\n' } else { letter }));
                }
            }
            _ if is_word(letter) => {
                word.push(letter);
                word.extend(std::iter::from_fn(|| letters.next_if(|&(_, next)| is_word(next))).map(|(_, next)| next));
            }
            _ => {}
        }
        if letter != '"' && word.is_empty() {
            continue;
        }
        match name.take() {
            None => name = Some(word),
            Some(name) if open.iter().chain([&name]).eq(path.iter().map(|(name, _)| name)) => {
                found.push((word, start..letters.peek().map_or(text.len(), |&(end, _)| end)));
            }
            Some(_) => {}
        }
    }
    found
}

/// Writes a config, one field on each line.
#[derive(Default)]
pub(super) struct TextWriter {
    pub text: String,
    depth: usize,
}

impl TextWriter {
    /// A number, a boolean or the name of an enum value.
    pub fn value(&mut self, name: &str, value: impl Display) -> &mut Self {
        self.line(format_args!("{name}: {value}"))
    }

    /// A repeated string field. Whatever the strings hold stays inside their quotes.
    pub fn strings(&mut self, name: &str, values: impl IntoIterator<Item = impl AsRef<str>>) -> &mut Self {
        for value in values {
            let escaped = value.as_ref().replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            self.line(format_args!("{name}: \"{escaped}\""));
        }
        self
    }

    pub fn message(&mut self, name: &str, content: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        self.line(format_args!("{name} {{")).depth += 1;
        content(self).depth -= 1;
        self.line("}")
    }

    pub fn buffer(&mut self, size_kb: u32) -> &mut Self {
        self.message("buffers", |buffer| buffer.value("size_kb", size_kb))
    }

    /// A data source that writes to a buffer, with the fields that `options` adds to its config.
    pub fn source(&mut self, name: &str, buffer: u32, options: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        self.message("data_sources", |source| {
            source.message("config", |config| options(config.strings("name", [name]).value("target_buffer", buffer)))
        })
    }

    fn line(&mut self, line: impl Display) -> &mut Self {
        _ = writeln!(self.text, "{}{line}", "  ".repeat(self.depth));
        self
    }
}
