//! Perfetto traces: a run of protobuf packets from many writers, each with its own interned data and clocks.
//!
//! `survey` and then `reader` walk the packets. `schema` names the fields that are used, and `names` those that a trace
//! only numbers.

mod clocks;
mod counters;
mod facts;
mod frames;
mod gpu;
mod kernel;
mod logs;
mod message;
mod names;
mod packets;
mod profile;
mod reader;
mod schema;
mod sequence;
mod survey;
mod threads;
mod track_event;
mod write;

use proftrace_model::{Format, Recording};

pub use self::packets::sniff;
use self::profile::Sampler;
pub use self::profile::deobfuscation_packets;
use self::survey::Survey;
pub use self::write::write;
use crate::{Error, Input, ReadOptions, Result};

#[derive(Clone, Debug)]
pub struct Options {
    /// Whether the names of frames in Android's runtime get a suffix such as ` [jit]`.
    pub art_annotations: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { art_annotations: true }
    }
}

pub fn read(input: &Input, options: &ReadOptions) -> Result<Recording> {
    read_then(input, options, |sampler, mut recording| {
        sampler.finish(&mut recording, options);
        recording.finish_trace();
        recording
    })
}

/// Names a trace's frames from the binaries that `options` lead to, and returns `ModuleSymbols` packets. Appended to
/// the trace, they make it carry its symbols.
pub fn symbol_packets(input: &Input, options: &ReadOptions) -> Result<Vec<u8>> {
    read_then(input, options, |sampler, mut recording| sampler.symbol_packets(&mut recording, options))
}

fn read_then<T>(input: &Input, options: &ReadOptions, finish: impl FnOnce(Sampler<'_>, Recording) -> T) -> Result<T> {
    let mut recording = options.new_trace(Format::Perfetto);
    let expanded;
    let (mut file, mut survey) = (&**input, Survey::new(input));
    if survey.has_compressed_packets {
        expanded = packets::expand(input, &mut recording.problems)?;
        input.release(file);
        (file, survey) = (&expanded, Survey::new(&expanded));
    }
    if survey.packet_count == 0 {
        return Err(Error::malformed("it is a Perfetto trace without one whole packet; copy the file again"));
    }
    let sampler = reader::read(file, survey, input, options, &mut recording);
    Ok(finish(sampler, recording))
}
