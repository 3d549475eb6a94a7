//! Aligned columns for the terminal.

use std::borrow::Cow;
use std::fmt;

/// Replaces control characters, so that a name from a file cannot move the cursor or start a new line.
pub fn printable(text: &str) -> Cow<'_, str> {
    if text.contains(char::is_control) { text.replace(char::is_control, "\u{fffd}").into() } else { text.into() }
}

/// Shortens a long name in the middle, where generic arguments are.
pub fn shorten(text: &str, width: usize) -> Cow<'_, str> {
    let length = text.chars().count();
    if length <= width {
        return text.into();
    }
    let tail = width / 3;
    let head = text.chars().take(width.saturating_sub(tail + 1));
    head.chain(['…']).chain(text.chars().skip(length - tail)).collect::<String>().into()
}

pub struct TextTable {
    right_aligned: Vec<bool>,
    rows: Vec<Vec<String>>,
}

impl TextTable {
    /// A heading that starts with `>` marks a column of numbers, which is aligned to the right.
    pub fn new(headings: &[&str]) -> Self {
        Self {
            right_aligned: headings.iter().map(|heading| heading.starts_with('>')).collect(),
            rows: vec![headings.iter().map(|heading| heading.trim_start_matches('>').to_owned()).collect()],
        }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().map(|cell| printable(&cell).into_owned()).collect());
    }
}

impl fmt::Display for TextTable {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width =
            |column: usize| self.rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
        let widths: Vec<usize> = (0..self.right_aligned.len()).map(|column| width(column).unwrap_or(0)).collect();
        for row in &self.rows {
            let mut line = String::new();
            for ((cell, &width), &right) in row.iter().zip(&widths).zip(&self.right_aligned) {
                let padding = " ".repeat(width - cell.chars().count());
                line.extend(if right { ["  ", &padding, cell] } else { ["  ", cell, &padding] });
            }
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}
