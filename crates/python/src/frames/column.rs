//! A column on its way to NumPy.

use proftrace_model::Strings;
use proftrace_model::trace::Value;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyTuple};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Datum<'a> {
    Null,
    Int(i64),
    Uint(u64),
    Float(f64),
    Text(&'a str),
}

impl<'a> Datum<'a> {
    #[inline]
    pub fn new(value: Value, strings: &'a Strings) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Int(number) => Self::Int(number),
            Value::Uint(number) => Self::Uint(number),
            Value::Float(number) => Self::Float(number),
            Value::Bool(truth) => Self::Int(truth.into()),
            Value::Text(text) => Self::Text(&strings[text]),
        }
    }

    #[inline]
    fn as_int64(self) -> Option<u64> {
        if let Self::Int(number) = self { Some(number as u64) } else { None }
    }

    #[inline]
    fn as_uint64(self) -> Option<u64> {
        match self {
            Self::Int(number) => number.try_into().ok(),
            Self::Uint(number) => Some(number),
            _ => None,
        }
    }

    #[inline]
    fn as_float64(self) -> Option<u64> {
        match self {
            Self::Null => Some(f64::NAN.to_bits()),
            Self::Int(number) if number.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS => Some((number as f64).to_bits()),
            Self::Float(number) => Some(number.to_bits()),
            _ => None,
        }
    }
}

/// What a column of objects is made of.
pub enum Object {
    Number(i128),
    Float(f64),
    Text(String),
}

/// In Python it is the name of a NumPy type, the bytes of an array of that type, and a list of objects or `None`. If
/// there are objects, the array holds indices into them, with -1 for a missing value.
pub struct Column {
    numpy_type: &'static str,
    bytes: Vec<u8>,
    objects: Option<Vec<Object>>,
}

impl Column {
    /// Takes the first type that holds every value exactly.
    pub fn new<'a, Values: ExactSizeIterator<Item = Datum<'a>>>(values: impl Fn() -> Values) -> Self {
        let is_missing = values().len() > 0 && values().all(|value| value == Datum::Null);
        let numbers = || {
            Self::of_numbers("int64", values().map(Datum::as_int64))
                .or_else(|| Self::of_numbers("uint64", values().map(Datum::as_uint64)))
                .or_else(|| Self::of_numbers("float64", values().map(Datum::as_float64)))
        };
        if is_missing { None } else { numbers() }.unwrap_or_else(|| Self::of_objects(values()))
    }

    fn of_numbers(numpy_type: &'static str, numbers: impl ExactSizeIterator<Item = Option<u64>>) -> Option<Self> {
        let mut bytes = Vec::with_capacity(numbers.len() * size_of::<u64>());
        for number in numbers {
            bytes.extend(number?.to_ne_bytes());
        }
        Some(Self { numpy_type, bytes, objects: None })
    }

    fn of_objects<'a>(values: impl ExactSizeIterator<Item = Datum<'a>>) -> Self {
        let (mut objects, mut texts) = (Vec::new(), FxHashMap::default());
        let mut add = |object| {
            objects.push(object);
            objects.len() as i32 - 1
        };
        let mut bytes = Vec::with_capacity(values.len() * size_of::<i32>());
        for value in values {
            let index = match value {
                Datum::Null => -1,
                Datum::Int(number) => add(Object::Number(number.into())),
                Datum::Uint(number) => add(Object::Number(number.into())),
                Datum::Float(number) => add(Object::Float(number)),
                Datum::Text(text) => *texts.entry(text).or_insert_with(|| add(Object::Text(text.to_owned()))),
            };
            bytes.extend(index.to_ne_bytes());
        }
        Self { numpy_type: "int32", bytes, objects: Some(objects) }
    }
}

impl<'py> IntoPyObject<'py> for Column {
    type Target = PyTuple;
    type Output = Bound<'py, PyTuple>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let convert = |object| match object {
            Object::Number(number) => number.into_bound_py_any(py),
            Object::Float(number) => number.into_bound_py_any(py),
            Object::Text(text) => text.into_bound_py_any(py),
        };
        let objects = self.objects.map(|objects| objects.into_iter().map(convert).collect::<PyResult<Vec<_>>>());
        (self.numpy_type, PyByteArray::new(py, &self.bytes), objects.transpose()?).into_pyobject(py)
    }
}
