use std::{fmt, io};

use arrow::error::ArrowError;
use datafusion::common::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It displays with the line of SQL and a mark under the place.
    #[error("{message}{}", place.as_ref().map(|place| format!("\n{place}")).unwrap_or_default())]
    Sql { message: String, place: Option<Place> },
    #[error("the query was stopped")]
    Stopped,
    #[error(transparent)]
    Parquet(#[from] parquet::errors::ParquetError),
    #[error("cannot write the result")]
    Write(#[from] io::Error),
}

/// Some characters of a line of SQL. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub line: usize,
    pub column: usize,
    pub length: usize,
    text: String,
}

impl Place {
    pub(crate) fn new(sql: &str, line: u64, column: u64, length: u64) -> Option<Self> {
        let text = sql.lines().nth((line as usize).checked_sub(1)?)?.replace(char::is_control, " ");
        Some(Self { line: line as usize, column: (column as usize).max(1), length: (length as usize).max(1), text })
    }

    fn at_end(sql: &str) -> Option<Self> {
        let (index, last) = sql.trim_end().lines().enumerate().last()?;
        Self::new(sql, index as u64 + 1, last.chars().count() as u64 + 1, 1)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let margin = format!("  line {}: ", self.line);
        write!(out, "{margin}{}\n{}{}", self.text, " ".repeat(margin.len() + self.column - 1), "^".repeat(self.length))
    }
}

impl Error {
    pub(crate) fn plain(message: impl Into<String>) -> Self {
        Self::Sql { message: message.into(), place: None }
    }

    pub(crate) fn of_parser(error: ParserError, sql: &str) -> Self {
        let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
            return Self::plain("the query is nested too deeply");
        };
        // The parser gives the place only as part of its message, and none for the end of the text.
        let located = message.rsplit_once(" at Line: ").and_then(|(message, place)| {
            let (line, column) = place.split_once(", Column: ")?;
            Some((message.to_owned(), Place::new(sql, line.parse().ok()?, column.parse().ok()?, 1)))
        });
        let (message, place) = located.unwrap_or_else(|| (message, Place::at_end(sql)));
        Self::Sql { message, place }
    }

    pub(crate) fn of_planner(error: &DataFusionError, sql: &str) -> Self {
        let Some(diagnostic) = error.diagnostic() else { return Self::plain(cause(error)) };
        let mut message = diagnostic.message.clone();
        let notes = diagnostic.notes.iter().map(|note| &note.message);
        for remark in notes.chain(diagnostic.helps.iter().map(|help| &help.message)) {
            message.extend(["; ", remark]);
        }
        let place = diagnostic.span.and_then(|span| {
            let length = if span.end.line == span.start.line { span.end.column } else { 0 };
            Place::new(sql, span.start.line, span.start.column, length.saturating_sub(span.start.column))
        });
        if place.as_ref().is_some_and(|place| place.text.chars().nth(place.column - 1) == Some('"')) {
            message.push_str("; text goes in single quotes");
        }
        Self::Sql { message, place }
    }
}

fn cause(error: &DataFusionError) -> String {
    let message = error.find_root().message();
    // Before this sentence stands the same at length, once for each signature of the function.
    message[message.find("No function matches").unwrap_or(0)..].trim_end().to_owned()
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        Self::plain(cause(&error))
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::plain(error.to_string())
    }
}
