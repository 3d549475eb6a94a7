//! The values of one field of one kind of kernel event, in the narrowest type that holds them all exactly.

use std::ops::Range;

use super::Value;
use crate::{StringId, pages};

/// A column may be shorter than its table: rows past its end are [`Value::Null`].
#[derive(Clone, Debug)]
pub enum Column {
    I32(Vec<i32>),
    I64(Vec<i64>),
    U64(Vec<u64>),
    Text(Vec<StringId>),
    /// Floats, values of several types, or values with holes between them.
    Mixed(Vec<Value>),
}

impl Default for Column {
    fn default() -> Self {
        Self::I32(Vec::new())
    }
}

impl Column {
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::I32(values) => values.len(),
            Self::I64(values) => values.len(),
            Self::U64(values) => values.len(),
            Self::Text(values) => values.len(),
            Self::Mixed(values) => values.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, row: usize) -> Value {
        let value = match self {
            Self::I32(values) => values.get(row).map(|&number| Value::Int(number.into())),
            Self::I64(values) => values.get(row).map(|&number| Value::Int(number)),
            Self::U64(values) => values.get(row).map(|&number| Value::unsigned(number)),
            Self::Text(values) => values.get(row).map(|&text| Value::Text(text)),
            Self::Mixed(values) => values.get(row).copied(),
        };
        value.unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = Value> {
        (0..self.len()).map(|row| self.get(row))
    }

    /// Sets a row, which is fast unless the column has to change its type.
    #[inline(always)]
    pub fn set(&mut self, row: usize, value: Value) {
        match (&mut *self, value) {
            (Self::I32(values), Value::Int(number)) if values.len() == row && number as i32 as i64 == number => {
                values.push(number as i32);
            }
            (Self::Text(values), Value::Text(text)) if values.len() == row => values.push(text),
            (Self::I64(values), Value::Int(number)) if values.len() == row => values.push(number),
            (Self::I32(values), Value::Int(number)) if row < values.len() && number as i32 as i64 == number => {
                values[row] = number as i32;
            }
            (Self::Text(values), Value::Text(text)) if row < values.len() => values[row] = text,
            _ => self.set_any(row, value),
        }
    }

    fn set_any(&mut self, row: usize, value: Value) {
        fn put<T>(values: &mut Vec<T>, row: usize, value: T) {
            match values.get_mut(row) {
                Some(slot) => *slot = value,
                None => values.push(value),
            }
        }
        let leaves_hole = row > self.len();
        match (&mut *self, value) {
            (Self::Mixed(values), _) => {
                values.resize(values.len().max(row), Value::Null);
                return put(values, row, value);
            }
            _ if leaves_hole => *self = Self::Mixed(self.iter().collect()),
            (Self::I32(values), Value::Int(number)) if i32::try_from(number).is_ok() => {
                return put(values, row, number as i32);
            }
            (Self::I64(values), Value::Int(number)) => return put(values, row, number),
            (Self::U64(values), Value::Int(number @ 0..)) => return put(values, row, number as u64),
            (Self::U64(values), Value::Uint(number)) => return put(values, row, number),
            (Self::Text(values), Value::Text(text)) => return put(values, row, text),
            (Self::I32(values), Value::Text(_)) if values.is_empty() => *self = Self::Text(Vec::new()),
            (Self::I32(values), Value::Int(_) | Value::Uint(_)) => {
                *self = Self::I64(values.iter().map(|&number| number.into()).collect());
            }
            (Self::I64(values), Value::Uint(_)) if values.iter().all(|&number| number >= 0) => {
                *self = Self::U64(values.iter().map(|&number| number as u64).collect());
            }
            _ => *self = Self::Mixed(self.iter().collect()),
        }
        self.set_any(row, value);
    }

    /// Brings rows into the cache, if the column is of a type that the tracker often reads.
    pub(super) fn touch(&self, rows: &Range<usize>) {
        match self {
            Self::I32(values) => touch_rows(values, rows),
            Self::Text(values) => touch_rows(values, rows),
            _ => {}
        }
    }

    pub(super) fn retain(&mut self, is_kept: &[bool]) {
        match self {
            Self::I32(values) => retain_rows(values, is_kept),
            Self::I64(values) => retain_rows(values, is_kept),
            Self::U64(values) => retain_rows(values, is_kept),
            Self::Text(values) => retain_rows(values, is_kept),
            Self::Mixed(values) => {
                retain_rows(values, is_kept);
                // A field that no row has any more must count as absent.
                while values.pop_if(|value| *value == Value::Null).is_some() {}
            }
        }
    }

    /// Adds the values of a part that starts at `first_row`. `rename` gives the id that each of its strings has here.
    pub(super) fn append(&mut self, first_row: usize, part: &Self, rename: impl Fn(StringId) -> StringId) {
        let adjacent = self.len() == first_row;
        match (&mut *self, part) {
            (Self::I32(values), Self::I32(more)) if adjacent => pages::append(values, more),
            (Self::I64(values), Self::I64(more)) if adjacent => pages::append(values, more),
            (Self::U64(values), Self::U64(more)) if adjacent => pages::append(values, more),
            (Self::Text(values), Self::Text(more)) if adjacent => {
                pages::make_room(values, more.len());
                values.extend(more.iter().map(|&text| rename(text)));
            }
            _ => {
                for (row, value) in (first_row..).zip(part.iter()) {
                    self.set(row, value.renamed(&rename));
                }
            }
        }
    }
}

pub(super) fn touch_rows<T: Copy>(values: &[T], rows: &Range<usize>) {
    pages::touch(values.get(rows.start..rows.end.min(values.len())).unwrap_or_default());
}

pub(super) fn retain_rows<T>(values: &mut Vec<T>, is_kept: &[bool]) {
    let mut is_kept = is_kept.iter();
    values.retain(|_| is_kept.next() == Some(&true));
    values.shrink_to_fit();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_is_empty_once_its_last_value_is_dropped() {
        let mut column = Column::default();
        column.set(2, Value::Int(1));
        column.retain(&[true, true, false]);
        assert!(column.is_empty());
    }

    #[test]
    fn a_column_widens_without_changing_a_value() {
        let values =
            [Value::Int(7), Value::Int((1 << 53) + 1), Value::Uint(u64::MAX), Value::Int(-11), Value::Float(0.25)];
        let mut column = Column::default();
        for (row, &value) in values.iter().enumerate() {
            column.set(row, value);
            assert!(column.iter().eq(values[..=row].iter().copied()), "{column:?}");
        }
        column.set(6, Value::Int(1));
        assert_eq!([5, 6, 7].map(|row| column.get(row)), [Value::Null, Value::Int(1), Value::Null]);
    }
}
