//! Figures derived from a recording. Nothing here knows where the recording came from or how results are shown.

mod measure;
pub mod trace;

pub use measure::{Cost, Measure, MeasureError, Weight};
