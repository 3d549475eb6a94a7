//! A result, handed to dataframe libraries through Arrow's C stream.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use proftrace_sql::arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchOptions};
use proftrace_sql::arrow::compute::cast;
use proftrace_sql::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use proftrace_sql::arrow::ffi_stream::FFI_ArrowArrayStream;
use proftrace_sql::{Rows, Stop};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::QueryError;

/// Looking for Ctrl-C takes the GIL, so it is not done for every batch.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(100);

#[pyclass(frozen, module = "proftrace._native")]
pub struct Table {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
}

impl Table {
    /// Runs a query without the GIL, until it is done or a signal handler raises an exception.
    pub fn run(
        py: Python<'_>,
        query: impl Send + for<'a> FnOnce(Stop<'a>) -> proftrace_sql::Result<Rows<'a>>,
    ) -> PyResult<Self> {
        py.detach(|| {
            let (checked, raised) = (Cell::new(Instant::now()), Cell::new(None));
            let stop = || {
                if checked.get().elapsed() < SIGNAL_INTERVAL {
                    return false;
                }
                let outcome = Python::attach(|py| py.check_signals());
                checked.set(Instant::now());
                outcome.map_err(|error| raised.set(Some(error))).is_err()
            };
            let table = query(&stop).and_then(Self::collect);
            table.map_err(|error| raised.take().unwrap_or_else(|| QueryError::new_err(error.to_string())))
        })
    }

    fn collect(rows: Rows<'_>) -> proftrace_sql::Result<Self> {
        // Much of pyarrow does not work on string views.
        let plain = |field: &FieldRef| match field.data_type() {
            DataType::Utf8View | DataType::Utf8 => Field::new(field.name(), DataType::LargeUtf8, true),
            other => Field::new(field.name(), other.clone(), true),
        };
        let schema = Arc::new(Schema::new(rows.schema().fields().iter().map(plain).collect::<Vec<_>>()));
        let convert = |batch: RecordBatch| {
            let columns = batch.columns().iter().zip(schema.fields());
            let columns = columns.map(|(column, field)| cast(column, field.data_type())).collect::<Result<_, _>>()?;
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
        };
        let batches = rows.map(|batch| convert(batch?)).collect::<proftrace_sql::Result<_>>()?;
        Ok(Self { schema, batches })
    }
}

#[pymethods]
impl Table {
    /// A reader may ask for other types, and must cope when it does not get them.
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        _requested_schema: Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let reader = RecordBatchIterator::new(self.batches.clone().into_iter().map(Ok), self.schema.clone());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), c"arrow_array_stream")
    }

    #[getter]
    fn column_names(&self) -> Vec<&str> {
        self.schema.fields().iter().map(|field| field.name().as_str()).collect()
    }

    fn __len__(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }
}
