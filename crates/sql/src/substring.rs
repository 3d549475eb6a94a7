//! `substr` as SQLite has it: a negative start counts from the end, and a negative length reaches backwards.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewArray};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};

/// Takes a text, a start and a length.
pub const NAME: &str = "sqlite_substr";

pub fn function() -> ScalarUDF {
    let invoke = |arguments: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(arguments)?;
        let [starts, lengths] = [1, 2].map(|index| arrays[index].as_primitive::<Int64Type>());
        let rows = arrays[0].as_string_view().iter().zip(starts).zip(lengths);
        let parts = rows.map(|((text, start), length)| Some(substring(text?, start?, length?)));
        Ok((Arc::new(StringViewArray::from_iter(parts)) as ArrayRef).into())
    };
    let types = vec![DataType::Utf8View, DataType::Int64, DataType::Int64];
    create_udf(NAME, types, DataType::Utf8View, Volatility::Immutable, Arc::new(invoke))
}

fn substring(text: &str, start: i64, length: i64) -> &str {
    let first = if start < 0 { text.chars().count() as i64 + start } else { start - 1 };
    let other = first.saturating_add(length);
    let offset = |index: i64| text.char_indices().nth(index.max(0) as usize).map_or(text.len(), |(offset, _)| offset);
    &text[offset(first.min(other))..offset(first.max(other))]
}
