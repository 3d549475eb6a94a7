#![allow(unused)]
use crate::{Error, Input, ReadOptions, Result};
use proftrace_model::Recording;
/// One tracepoint sample of a perf.data file. The perf reader has already put its thread in the recording's tasks.
pub struct RawSample<'a> {
    pub time: proftrace_model::Nanos,
    pub cpu: u32,
    pub thread: proftrace_model::ThreadId,
    /// The event's bytes, starting with its common fields.
    pub data: &'a [u8],
}

/// Adds tracepoint samples, given in file order, to the trace. `tracing_data` is perf's feature 1.
pub fn add_samples(recording: &mut Recording, tracing_data: &[u8], samples: Vec<RawSample<'_>>) {}
