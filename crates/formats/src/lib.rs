//! Readers and writers for profile and trace files, one module for each format.
//!
//! [`open`] is the way in: it maps a file, takes off any compression, recognizes the format by content and returns
//! the [`Recording`] with its addresses named.

mod bytes;
mod chrome_json;
mod detect;
mod error;
pub mod firefox;
mod folded;
mod ftrace;
mod inflate;
mod input;
mod module_paths;
pub mod perf;
mod perf_script;
pub mod perfetto;
pub mod pprof;
pub mod protobuf;
mod recent;
pub mod sample_report;
mod text;
mod trace_dat;
mod tracepoint;

use std::path::{Path, PathBuf};

use proftrace_model::trace::tracked_fields;
use proftrace_model::{Format, Recording};
use proftrace_symbols::SearchOptions;

pub use error::{Error, Result};
pub use input::{Input, decode_text};

#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// Folders that hold the recorded binaries or their debug information.
    pub sympaths: Vec<PathBuf>,
    /// Whether each tier that V8 compiled of a function is a function of its own.
    pub jit_tiers: bool,
    /// Whether the caller needs only totals of the scheduler's events and of programs' counters: the events' counts,
    /// [`Recording::scheduler_totals`] and [`proftrace_model::trace::Trace::counter_totals`]. A reader may then leave
    /// out their rows and the thread states.
    pub totals_only: bool,
    /// Whether the caller shows neither the arguments of slices nor flows, which a reader may then leave out.
    pub without_details: bool,
    /// Whether the caller shows neither the fields of kernel events nor what is wrong with them. A reader may then leave
    /// out all but the [`tracked_fields`].
    pub without_fields: bool,
    pub perfetto: perfetto::Options,
}

impl ReadOptions {
    /// An empty recording for a format that holds kernel events.
    fn new_trace(&self, format: Format) -> Recording {
        let mut recording = Recording::new(format);
        recording.trace.totals_only = self.totals_only;
        recording
    }

    /// Returns a test of whether a field of that kernel event is needed.
    fn needed_fields(&self, event: &str) -> impl Fn(&str) -> bool + use<> {
        let only = self.without_fields.then(|| tracked_fields(event));
        move |field| only.as_ref().is_none_or(|only| only.iter().any(|needed| needed == field))
    }

    fn needs_any_field(&self, event: &str) -> bool {
        !self.without_fields || !tracked_fields(event).is_empty()
    }

    /// How to search for the binaries of a recording that may come from any machine.
    fn search(&self) -> SearchOptions {
        SearchOptions { sympaths: self.sympaths.clone(), ..SearchOptions::default() }
    }
}

/// Reads a file of any supported format. `-` is standard input.
pub fn open(path: &Path, options: &ReadOptions) -> Result<Recording> {
    let input = Input::open(path)?;
    let recording = read(&input, options);
    // Giving back the pages of an inflated file takes a twentieth of the time of reading it.
    rayon::spawn(move || drop(input));
    recording
}

/// Reads an input of any supported format.
pub fn read(input: &Input, options: &ReadOptions) -> Result<Recording> {
    let mut recording = detect::read(input, options)?;
    recording.problems.merge(input.problems().clone());
    recording.finish();
    Ok(recording)
}
