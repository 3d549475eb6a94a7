//! Columns of the model's [`Value`], whose type depends on what the files hold.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Float64Array, Int64Array, StringViewArray, UInt64Array};
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field};
use proftrace_model::Strings;
use proftrace_model::trace::{self, Value};

use crate::column::{Column, Part};

/// Leaves the 20 digits that a 64-bit integer needs before the point.
const MAX_DECIMALS: usize = 18;

/// The kinds of value that a column has, from which follows a type that holds them all exactly.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    text: bool,
    negative: bool,
    above_signed: bool,
    /// Whether some integer would be rounded by a float.
    wide: bool,
    floats: Vec<f64>,
}

impl Survey {
    #[inline]
    pub fn add(&mut self, value: Value) {
        match value {
            Value::Null | Value::Bool(_) => {}
            Value::Int(number) => {
                self.negative |= number < 0;
                self.wide |= number.unsigned_abs() > 1 << f64::MANTISSA_DIGITS;
            }
            Value::Uint(_) => (self.above_signed, self.wide) = (true, true),
            Value::Float(number) => self.floats.push(number),
            Value::Text(_) => self.text = true,
        }
    }

    pub fn add_column(&mut self, column: &trace::Column) {
        match column {
            // Reading these two would not change the type, except where another file has huge unsigned numbers.
            trace::Column::I32(values) => self.negative |= !values.is_empty(),
            trace::Column::Text(values) => self.text |= !values.is_empty(),
            _ => column.iter().for_each(|value| self.add(value)),
        }
    }

    /// The plainest type that is exact.
    pub fn exact_type(&self) -> DataType {
        match self {
            Self { text: true, .. } => DataType::Utf8View,
            Self { floats, wide: false, .. } if !floats.is_empty() => DataType::Float64,
            Self { floats, .. } if !floats.is_empty() => self.decimal_type(),
            Self { above_signed: false, .. } => DataType::Int64,
            Self { negative: false, .. } => DataType::UInt64,
            _ => self.decimal_type(),
        }
    }

    /// A float wherever that is exact, so that division keeps its fraction.
    pub fn reading_type(&self) -> DataType {
        if self.wide { self.decimal_type() } else { DataType::Float64 }
    }

    /// A decimal with enough digits for each float, or else a float.
    fn decimal_type(&self) -> DataType {
        let decimals = |number: &f64| number.to_string().split_once('.').map_or(0, |(_, fraction)| fraction.len());
        let decimals = self.floats.iter().map(decimals).max().unwrap_or(0);
        let fits = decimals <= MAX_DECIMALS && self.floats.iter().all(|number| number.abs() < 1e20);
        if fits { DataType::Decimal128(DECIMAL128_MAX_PRECISION, decimals as i8) } else { DataType::Float64 }
    }
}

/// A column of values, in a type from a [`Survey`] of them.
pub fn values(
    name: &str,
    about: &'static str,
    data_type: DataType,
    get: impl Fn(&Part, usize) -> Value + Send + Sync + 'static,
) -> Column {
    let field = Field::new(name, data_type.clone(), true);
    let read = move |part: &Part, rows| {
        value_array(&data_type, part.collect(rows, |row| (get(part, row), &part.strings)).into_iter())
    };
    Column { field, about, read: Box::new(read) }
}

pub fn value_array<'a>(data_type: &DataType, values: impl Iterator<Item = (Value, &'a Strings)>) -> ArrayRef {
    match *data_type {
        DataType::Int64 => Arc::new(Int64Array::from_iter(values.map(|(value, _)| Some(integer(value)? as i64)))),
        DataType::UInt64 => Arc::new(UInt64Array::from_iter(values.map(|(value, _)| Some(integer(value)? as u64)))),
        DataType::Float64 => {
            let float = |value: Value| value.float().or_else(|| Some(integer(value)? as f64));
            Arc::new(Float64Array::from_iter(values.map(|(value, _)| float(value))))
        }
        DataType::Decimal128(_, scale) => {
            let numbers = Decimal128Array::from_iter(values.map(|(value, _)| decimal(value, scale as usize)));
            Arc::new(numbers.with_data_type(data_type.clone()))
        }
        _ => Arc::new(StringViewArray::from_iter(values.map(|(value, strings)| value.display(strings)))),
    }
}

#[inline]
fn integer(value: Value) -> Option<i128> {
    match value {
        Value::Int(number) => Some(number.into()),
        Value::Uint(number) => Some(number.into()),
        Value::Bool(truth) => Some(truth.into()),
        _ => None,
    }
}

/// The number times ten to the `scale`. A float counts as the shortest decimal that reads back as it.
fn decimal(value: Value, scale: usize) -> Option<i128> {
    let Value::Float(number) = value else { return Some(integer(value)? * 10_i128.pow(scale as u32)) };
    let digits = number.to_string();
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    format!("{whole}{fraction:0<scale$}").parse().ok()
}
