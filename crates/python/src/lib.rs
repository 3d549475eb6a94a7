//! The native part of the Python package. It does the work with the GIL released, and `python/proftrace` gives it a
//! Python face.

mod frames;
mod parcel;
mod recording;
mod table;

use std::ffi::OsString;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;

pyo3::create_exception!(proftrace, Error, PyException, "The base of proftrace's exceptions.");
pyo3::create_exception!(proftrace, FormatError, Error, "A file is no profile or trace, or too little of it is sound.");
pyo3::create_exception!(proftrace, QueryError, Error, "SQL is wrong, or failed while it ran.");

/// Runs the command line, and returns its exit status.
#[pyfunction]
fn run(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| proftrace::run(arguments))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::frames::Events;
    #[pymodule_export]
    use super::recording::Recording;
    #[pymodule_export]
    use super::table::Table;
    #[pymodule_export]
    use super::{Error, FormatError, QueryError, run};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
