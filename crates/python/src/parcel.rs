//! A profile on its way between processes: a pprof file, and what that format forgets.

use proftrace_formats::{self as formats, Input, ReadOptions};
use proftrace_model::{Format, Recording};
use pyo3::prelude::*;

const FORMATS: [Format; 14] = [
    Format::LinuxPerf,
    Format::Simpleperf,
    Format::SimpleperfProto,
    Format::Hiperf,
    Format::HiperfProto,
    Format::Pprof,
    Format::Folded,
    Format::PerfScript,
    Format::Perfetto,
    Format::ChromeJson,
    Format::FtraceText,
    Format::SystraceHtml,
    Format::AtraceZ,
    Format::TraceDat,
];

/// In Python it is a dictionary, which can be pickled.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct Parcel {
    pprof: Vec<u8>,
    format: String,
    sample_records: i64,
    /// Each name, with whether the event is derived. pprof stores the counts of an event as one more event.
    events: Vec<(String, bool)>,
}

impl Parcel {
    pub fn new(recording: &Recording, pprof: Vec<u8>) -> Self {
        let events = recording.profile.events.iter().map(|event| (event.name.clone(), event.derived)).collect();
        Self { pprof, format: recording.format.name().into(), sample_records: recording.profile.sample_records, events }
    }

    pub fn unpack(self) -> formats::Result<Recording> {
        let mut recording = formats::read(&Input::from_bytes(self.pprof)?, &ReadOptions::default())?;
        recording.format = FORMATS.into_iter().find(|known| known.name() == self.format).unwrap_or(Format::Pprof);
        let profile = &mut recording.profile;
        let preferred = profile.preferred_event.map(|index| profile.events[index].name.clone());
        profile.events.retain_mut(|event| {
            let original = self.events.iter().find(|(name, _)| *name == event.name);
            original.inspect(|(_, derived)| event.derived = *derived).is_some()
        });
        profile.preferred_event = profile.events.iter().position(|event| Some(&event.name) == preferred.as_ref());
        profile.sample_records = self.sample_records;
        Ok(recording)
    }
}
