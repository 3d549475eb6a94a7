use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use proftrace_analysis::{Measure, Weight, trace};
use proftrace_formats::{self as formats, Input, ReadOptions, pprof};
use proftrace_model::{self as model, Severity};
use proftrace_report::{Info, Trust, write_flame_graph};
use proftrace_sql::Session;
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::FormatError;
use crate::parcel::Parcel;
use crate::table::Table;

#[pyclass(frozen, module = "proftrace._native")]
pub struct Recording {
    pub model: Arc<model::Recording>,
    session: OnceLock<Session>,
}

impl Recording {
    fn new(model: model::Recording) -> Self {
        Self { model: Arc::new(model), session: OnceLock::new() }
    }

    fn session(&self) -> &Session {
        self.session.get_or_init(|| Session::new(self.model.clone()))
    }

    /// A trace's slices become stacks if that event is named, or if it has no samples.
    fn with_stacks(&self, event: Option<&str>) -> Cow<'_, model::Recording> {
        let mut recording = Cow::Borrowed(&*self.model);
        let has_only_slices = recording.profile.events.is_empty() && recording.trace.slice_count() > 0;
        if has_only_slices || event == Some(trace::SLICE_EVENT) {
            trace::add_slice_event(recording.to_mut());
        }
        recording
    }
}

fn failure(error: formats::Error, name: &str) -> PyErr {
    match &error {
        // Given the number, Python picks the class, such as FileNotFoundError.
        formats::Error::Io(cause) if let Some(number) = cause.raw_os_error() => {
            let text = cause.to_string().replace(&format!(" (os error {number})"), "");
            PyOSError::new_err((number, text, name.to_owned()))
        }
        _ => FormatError::new_err(format!("{name}: {error}")),
    }
}

#[pymethods]
impl Recording {
    #[staticmethod]
    fn open(py: Python<'_>, path: PathBuf, sympaths: Vec<PathBuf>) -> PyResult<Self> {
        let opened = py.detach(|| formats::open(&path, &ReadOptions { sympaths, ..ReadOptions::default() }));
        opened.map(Self::new).map_err(|error| failure(error, &path.to_string_lossy()))
    }

    #[staticmethod]
    fn read(py: Python<'_>, bytes: PyBackedBytes, name: &str, sympaths: Vec<PathBuf>) -> PyResult<Self> {
        let options = ReadOptions { sympaths, ..ReadOptions::default() };
        let opened = py.detach(|| formats::read(&Input::from_bytes(bytes.to_vec())?, &options));
        opened.map(Self::new).map_err(|error| failure(error, name))
    }

    #[staticmethod]
    fn merge(py: Python<'_>, parcels: Vec<Parcel>) -> PyResult<Self> {
        py.detach(|| {
            let mut merged = None;
            for parcel in parcels {
                let profile = parcel.unpack().map_err(|error| failure(error, "a worker's profile"))?;
                merged.get_or_insert_with(|| model::Recording::new(profile.format)).merge_profile(&profile);
            }
            Ok(Self::new(merged.unwrap_or_default()))
        })
    }

    fn parcel(&self, py: Python<'_>) -> PyResult<Parcel> {
        py.detach(|| {
            let recording = self.with_stacks(None);
            Ok(Parcel::new(&recording, as_pprof(&recording)?))
        })
    }

    fn query(&self, py: Python<'_>, sql: &str) -> PyResult<Table> {
        Table::run(py, |stop| self.session().query(sql, stop))
    }

    fn table(&self, py: Python<'_>, name: &str) -> PyResult<Table> {
        Table::run(py, |stop| self.session().table(name, stop))
    }

    fn table_names(&self, py: Python<'_>) -> Vec<String> {
        py.detach(|| self.session().table_names().to_vec())
    }

    /// As `proftrace info` prints it.
    fn info(&self, py: Python<'_>, json: bool) -> String {
        py.detach(|| match Info::new(&self.model) {
            info if json => serde_json::to_string(&info).expect("its keys are text"),
            info => info.to_string(),
        })
    }

    fn problems(&self, damage_only: bool) -> Vec<String> {
        let at_least = if damage_only { Severity::Damage } else { Severity::Warning };
        Trust::new(&self.model.problems, at_least).lines().collect()
    }

    fn flame_graph(&self, py: Python<'_>, title: &str, event: Option<&str>) -> PyResult<String> {
        py.detach(|| {
            let recording = &*self.with_stacks(event);
            let measure = Measure::choose(&recording.profile, event, Weight::Period);
            let measure = measure.map_err(|error| PyValueError::new_err(format!("{title}: {error}")))?;
            let mut svg = Vec::new();
            write_flame_graph(recording, &measure, title, &mut svg)?;
            Ok(String::from_utf8_lossy_owned(svg))
        })
    }

    fn pprof(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        py.detach(|| as_pprof(&self.with_stacks(None)))
    }
}

fn as_pprof(recording: &model::Recording) -> PyResult<Vec<u8>> {
    if recording.profile.events.is_empty() {
        return Err(PyValueError::new_err("it holds no samples or slices"));
    }
    let mut bytes = Vec::new();
    pprof::write(recording, &mut bytes)?;
    Ok(bytes)
}
