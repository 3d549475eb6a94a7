//! Tables as lists of columns, each of which knows how to read its rows from the model.

use std::ops::{Deref, Range};
use std::panic::AssertUnwindSafe;
use std::ptr::NonNull;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, StringViewBuilder, UInt32Array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use proftrace_model::StringId;

use crate::source::{Key, Source};

type Parts = Box<dyn Fn(&Arc<Source>) -> Vec<Part> + Send + Sync>;

pub struct Table {
    pub name: String,
    pub about: &'static str,
    pub parts: Parts,
    pub columns: Vec<Column>,
    /// The columns by which one file's rows are sorted, which saves queries from sorting them again.
    pub sorted_by: &'static [&'static str],
}

impl Table {
    /// A table with a row for each number below `rows`.
    pub fn new(name: &str, about: &'static str, rows: fn(&Source) -> usize, columns: Vec<Column>) -> Self {
        Self::in_parts(name, about, move |source| vec![rows(source)], columns)
    }

    /// A table with a row for each of the numbers that `rows` chooses.
    pub fn of_chosen(
        name: &str,
        about: &'static str,
        rows: impl Fn(&Source) -> Vec<usize> + Send + Sync + 'static,
        columns: Vec<Column>,
    ) -> Self {
        let parts = move |source: &Arc<Source>| {
            let chosen = rows(source);
            vec![Part { source: source.clone(), index: 0, first_row: 0, len: chosen.len(), chosen: Some(chosen) }]
        };
        Self { name: name.to_owned(), about, parts: Box::new(parts), columns, sorted_by: &[] }
    }

    /// A table whose rows lie in several places, of the given lengths.
    pub fn in_parts(
        name: &str,
        about: &'static str,
        lengths: impl Fn(&Source) -> Vec<usize> + Send + Sync + 'static,
        columns: Vec<Column>,
    ) -> Self {
        let parts = move |source: &Arc<Source>| {
            let mut rows = 0;
            let part = |(index, len)| {
                rows += len;
                Part { source: source.clone(), index, first_row: rows - len, len, chosen: None }
            };
            lengths(source).into_iter().enumerate().map(part).collect()
        };
        Self { name: name.to_owned(), about, parts: Box::new(parts), columns, sorted_by: &[] }
    }

    pub fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(self.columns.iter().map(|column| column.field.clone()).collect::<Vec<_>>()))
    }
}

/// Some of the rows that one file gives a table.
pub struct Part {
    source: Arc<Source>,
    /// Which of the file's parts this is.
    pub index: usize,
    first_row: usize,
    pub len: usize,
    chosen: Option<Vec<usize>>,
}

impl Part {
    /// The key of a row, counted over all the parts of its file.
    #[inline]
    pub fn id(&self, row: usize) -> Key {
        self.key(self.first_row + row)
    }

    #[inline]
    pub fn collect<T>(&self, rows: Range<usize>, get: impl Fn(usize) -> T) -> Vec<T> {
        match &self.chosen {
            None => rows.map(get).collect(),
            Some(chosen) => chosen[rows].iter().map(|&row| get(row)).collect(),
        }
    }
}

impl Deref for Part {
    type Target = Source;

    #[inline]
    fn deref(&self) -> &Source {
        &self.source
    }
}

type Read = Box<dyn Fn(&Part, Range<usize>) -> ArrayRef + Send + Sync>;

pub struct Column {
    pub field: Field,
    pub about: &'static str,
    pub read: Read,
}

/// A column that is computed row by row. Its type follows from what `get` returns.
pub fn column<T: Scalar>(
    name: &str,
    about: &'static str,
    get: impl Fn(&Part, usize) -> T + Send + Sync + 'static,
) -> Column {
    let read = move |part: &Part, rows| T::array(part.collect(rows, |row| get(part, row)), part);
    Column { field: Field::new(name, T::TYPE, T::NULLABLE), about, read: Box::new(read) }
}

/// A column of text that is not among the recording's strings. Empty text is null.
pub fn text(name: &str, about: &'static str, get: impl Fn(&Part, usize) -> &str + Send + Sync + 'static) -> Column {
    let read = move |part: &Part, rows| text_array(&part.collect(rows, |row| get(part, row)));
    Column { field: Field::new(name, DataType::Utf8View, true), about, read: Box::new(read) }
}

/// A column that Arrow reads where it lies.
pub fn shared(name: &str, about: &'static str, get: fn(&Source, usize) -> &[i64]) -> Column {
    let read = move |part: &Part, rows: Range<usize>| -> ArrayRef {
        let values = get(&part.source, part.index);
        if part.chosen.is_some() {
            return i64::array(part.collect(rows, |row| values[row]), part);
        }
        let (values, owner) = (&values[rows], Arc::new(AssertUnwindSafe(part.source.clone())));
        // SAFETY: the values are borrowed from the source, which never changes what it has handed out, and which the
        // buffer keeps alive.
        let buffer =
            unsafe { Buffer::from_custom_allocation(NonNull::from(values).cast(), size_of_val(values), owner) };
        Arc::new(Int64Array::new(buffer.into(), None))
    };
    Column { field: Field::new(name, DataType::Int64, false), about, read: Box::new(read) }
}

fn text_array(texts: &[impl AsRef<str>]) -> ArrayRef {
    let mut builder = StringViewBuilder::with_capacity(texts.len());
    texts.iter().for_each(|text| builder.append_option(Some(text.as_ref()).filter(|text| !text.is_empty())));
    Arc::new(builder.finish())
}

/// What a computed column can hold. All integers have 64 bits, so that arithmetic on small ones cannot wrap.
pub trait Scalar: Sized {
    const TYPE: DataType;
    const NULLABLE: bool = true;

    fn array(values: Vec<Self>, source: &Source) -> ArrayRef;
}

impl Scalar for i64 {
    const TYPE: DataType = DataType::Int64;
    const NULLABLE: bool = false;

    fn array(values: Vec<Self>, _: &Source) -> ArrayRef {
        Arc::new(Int64Array::from(values))
    }
}

impl Scalar for Option<i64> {
    const TYPE: DataType = DataType::Int64;

    fn array(values: Vec<Self>, _: &Source) -> ArrayRef {
        let present = BooleanBuffer::collect_bool(values.len(), |row| values[row].is_some());
        let values: Vec<i64> = values.iter().map(|value| value.unwrap_or(0)).collect();
        Arc::new(Int64Array::new(values.into(), Some(NullBuffer::new(present))))
    }
}

impl Scalar for Key {
    const TYPE: DataType = DataType::Int64;
    const NULLABLE: bool = false;

    fn array(keys: Vec<Self>, source: &Source) -> ArrayRef {
        i64::array(keys.into_iter().map(|key| key.0).collect(), source)
    }
}

impl Scalar for Option<Key> {
    const TYPE: DataType = DataType::Int64;

    fn array(keys: Vec<Self>, source: &Source) -> ArrayRef {
        Option::<i64>::array(keys.into_iter().map(|key| Some(key?.0)).collect(), source)
    }
}

impl Scalar for bool {
    const TYPE: DataType = DataType::Boolean;
    const NULLABLE: bool = false;

    fn array(values: Vec<Self>, _: &Source) -> ArrayRef {
        Arc::new(BooleanArray::from(values))
    }
}

/// The empty string is null, as a missing name is in Perfetto.
impl Scalar for StringId {
    const TYPE: DataType = DataType::Utf8View;

    fn array(ids: Vec<Self>, source: &Source) -> ArrayRef {
        let present = BooleanBuffer::collect_bool(ids.len(), |row| !ids[row].is_empty());
        let ids = UInt32Array::new(ids.into_iter().map(|id| id.0).collect(), Some(NullBuffer::new(present)));
        take(source.string_array(), &ids, None).expect("every id names a string")
    }
}

impl Scalar for String {
    const TYPE: DataType = DataType::Utf8View;

    fn array(texts: Vec<Self>, _: &Source) -> ArrayRef {
        text_array(&texts)
    }
}
