//! Single values of a result.

use std::fmt;

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type, UInt64Type};
use arrow::util::display::{ArrayFormatter, FormatOptions};

use crate::Result;

#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    /// The digits of an exact number.
    Decimal(String),
    Text(String),
}

impl Cell {
    pub(crate) fn column(array: &dyn Array) -> Result<Vec<Self>> {
        fn cells<T>(values: impl IntoIterator<Item = Option<T>>, cell: impl Fn(T) -> Cell) -> Vec<Cell> {
            values.into_iter().map(|value| value.map_or(Cell::Null, &cell)).collect()
        }
        let data_type = array.data_type();
        Ok(if data_type.is_signed_integer() {
            cells(cast(array, &DataType::Int64)?.as_primitive::<Int64Type>(), |number| Self::Integer(number.into()))
        } else if data_type.is_unsigned_integer() {
            cells(cast(array, &DataType::UInt64)?.as_primitive::<UInt64Type>(), |number| Self::Integer(number.into()))
        } else if data_type.is_floating() {
            cells(cast(array, &DataType::Float64)?.as_primitive::<Float64Type>(), Self::Float)
        } else if let Some(truths) = array.as_boolean_opt() {
            cells(truths, Self::Bool)
        } else if let Some(texts) = array.as_string_view_opt() {
            cells(texts, |text| Self::Text(text.to_owned()))
        } else {
            let (formatter, present) = (ArrayFormatter::try_new(array, &FormatOptions::new())?, array.logical_nulls());
            let text = |row| {
                present.as_ref().is_none_or(|rows| rows.is_valid(row)).then(|| formatter.value(row).try_to_string())
            };
            let texts =
                (0..array.len()).map(|row| text(row).transpose()).collect::<std::result::Result<Vec<_>, _>>()?;
            cells(texts, if data_type.is_numeric() { Self::decimal } else { Self::Text })
        })
    }

    fn decimal(digits: String) -> Self {
        let short = if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits };
        short.parse().map_or_else(|_| Self::Decimal(short.to_owned()), Self::Integer)
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Integer(_) | Self::Float(_) | Self::Decimal(_))
    }
}

/// Null displays as nothing, and a float with the fewest digits that read back as it.
impl fmt::Display for Cell {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Bool(truth) => truth.fmt(out),
            Self::Integer(number) => number.fmt(out),
            Self::Float(number) if *number == 0.0 || (1e-9..1e16).contains(&number.abs()) => number.fmt(out),
            Self::Float(number) => write!(out, "{number:e}"),
            Self::Decimal(text) | Self::Text(text) => out.write_str(text),
        }
    }
}
