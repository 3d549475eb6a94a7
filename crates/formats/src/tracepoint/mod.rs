//! Kernel events in their binary form, decoded from the kernel's own descriptions. trace.dat and perf.data share it.

mod decoder;
mod format;
mod parts;
mod printk;
mod symbols;
mod tracing_data;

use proftrace_model::{Nanos, Recording};

pub use decoder::Decoder;
pub use parts::{Loss, Part, read_parts, warn_of_lost_events};
pub use tracing_data::{MAGIC, Preamble, TracingData};

use crate::ReadOptions;
use crate::bytes::Cursor;

const SAMPLES_PER_PART: usize = 1 << 15;

/// One tracepoint sample of a perf.data file. The perf reader has already put its thread in the recording's tasks.
pub struct RawSample<'a> {
    pub time: Nanos,
    pub cpu: u32,
    /// The event's bytes, starting with its common fields.
    pub data: &'a [u8],
}

/// Adds tracepoint samples, given in file order, to the trace. `tracing_data` is perf's feature 1.
pub fn add_samples(recording: &mut Recording, tracing_data: &[u8], samples: Vec<RawSample<'_>>) {
    let mut data = TracingData::default();
    if let Some((preamble, rest)) = Preamble::read(tracing_data) {
        data = TracingData::new(&preamble);
        // Only the descriptions matter here, and events that lack one are counted below.
        _ = data.read_sections(&mut Cursor::new(rest, preamble.endian));
    }
    let options = ReadOptions::default();
    read_parts(recording, samples.chunks(SAMPLES_PER_PART), |samples| {
        let mut decoder = Decoder::new(&data, &options);
        samples.iter().for_each(|sample| decoder.add(sample.time, sample.cpu, sample.data));
        decoder.finish()
    });
    recording.finish_trace();
}
