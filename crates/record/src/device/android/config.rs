//! Perfetto's `TraceConfig`, as text or binary, and the few of its fields that a capture needs to know.

use std::time::Duration;

use proftrace_formats::protobuf::{Fields, Value, Writer};

use super::config_text::{self, lines_of};
use crate::device::{Error, Result};

/// The names and numbers of the fields that lead to a value, from `TraceConfig` down.
pub(super) type FieldPath = &'static [(&'static str, u32)];

pub(super) mod path {
    use super::FieldPath;

    const SOURCES: (&str, u32) = ("data_sources", 2);
    const CONFIG: (&str, u32) = ("config", 1);
    const GPU: (&str, u32) = ("gpu_counter_config", 108);
    const PERF: (&str, u32) = ("perf_event_config", 111);
    const TIMEBASE: (&str, u32) = ("timebase", 15);
    const STACKS: (&str, u32) = ("callstack_sampling", 16);
    const SCOPE: (&str, u32) = ("scope", 1);

    pub const DURATION_MS: FieldPath = &[("duration_ms", 3)];
    pub const SOURCE_NAME: FieldPath = &[SOURCES, CONFIG, ("name", 1)];
    pub const GPU_COUNTER_ID: FieldPath = &[SOURCES, CONFIG, GPU, ("counter_ids", 2)];
    pub const GPU_COUNTER_NAME: FieldPath = &[SOURCES, CONFIG, GPU, ("counter_names", 6)];
    pub const PERIOD: FieldPath = &[SOURCES, CONFIG, PERF, TIMEBASE, ("period", 1)];
    pub const FREQUENCY: FieldPath = &[SOURCES, CONFIG, PERF, TIMEBASE, ("frequency", 2)];
    pub const TRACEPOINT: FieldPath = &[SOURCES, CONFIG, PERF, TIMEBASE, ("tracepoint", 3), ("name", 1)];
    pub const COUNTER: FieldPath = &[SOURCES, CONFIG, PERF, TIMEBASE, ("counter", 4)];
    pub const RAW_EVENT: FieldPath = &[SOURCES, CONFIG, PERF, TIMEBASE, ("raw_event", 5), ("config", 2)];
    pub const KERNEL_FRAMES: FieldPath = &[SOURCES, CONFIG, PERF, STACKS, ("kernel_frames", 2)];
    pub const TARGET_PID: FieldPath = &[SOURCES, CONFIG, PERF, STACKS, SCOPE, ("target_pid", 1)];
    pub const TARGET_NAME: FieldPath = &[SOURCES, CONFIG, PERF, STACKS, SCOPE, ("target_cmdline", 2)];
}

/// What Perfetto is to record. Whether it is valid is for the device's own `perfetto` to say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TraceConfig {
    Text(String),
    Binary(Vec<u8>),
}

impl TraceConfig {
    /// Takes the content of a file in either form.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let text = lines_of(bytes);
        let mut fields = Fields::new(bytes);
        fields.by_ref().for_each(drop);
        if text.trim().is_empty() {
            Err(Error::Failed("the config is empty".to_owned()))
        } else if !text.contains(|letter: char| letter.is_ascii_control() && !letter.is_whitespace()) {
            // The tags of a binary config's buffer size and data sources are control characters.
            Ok(Self::Text(text))
        } else if fields.finish().is_ok() {
            Ok(Self::Binary(bytes.to_vec()))
        } else {
            Err(Error::Failed("it is neither a text config nor a whole binary one".to_owned()))
        }
    }

    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Binary(bytes) => bytes,
        }
    }

    pub(super) fn duration(&self) -> Option<Duration> {
        self.values(path::DURATION_MS).last()?.parse().ok().filter(|&millis| millis > 0).map(Duration::from_millis)
    }

    pub(super) fn set_duration(&mut self, duration: Duration) -> Result<()> {
        let millis = u32::try_from(duration.as_nanos().div_ceil(1_000_000))
            .map_err(|_| Error::Failed("Perfetto takes no duration above 49 days".to_owned()))?;
        match self {
            // As text a field may occur only once.
            Self::Text(text) => match config_text::find(text, path::DURATION_MS).pop() {
                Some((_, place)) => text.replace_range(place, &millis.to_string()),
                None => text.push_str(&format!("\nduration_ms: {millis}\n")),
            },
            Self::Binary(bytes) => bytes.extend(&Writer::default().uint(path::DURATION_MS[0].1, millis.into()).bytes),
        }
        Ok(())
    }

    /// Each distinct value of a field, in order. A binary config gives enums and booleans as numbers.
    pub(super) fn values(&self, path: FieldPath) -> Vec<String> {
        let mut values = match self {
            Self::Text(text) => config_text::find(text, path).into_iter().map(|(value, _)| value).collect(),
            Self::Binary(bytes) => binary_values(Value::Bytes(bytes), path),
        };
        let mut seen = rustc_hash::FxHashSet::default();
        values.retain(|value| seen.insert(value.clone()));
        values
    }
}

fn binary_values(value: Value<'_>, path: FieldPath) -> Vec<String> {
    match (path, value) {
        ([(_, wanted), deeper @ ..], _) => {
            let matching = value.fields().filter(|(number, _)| number == wanted);
            matching.flat_map(|(_, value)| binary_values(value, deeper)).collect()
        }
        ([], Value::Bytes(_)) => vec![value.text().into_owned()],
        ([], _) => vec![value.uint().to_string()],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_configs_own_duration_is_replaced() {
        let text = "# duration_ms: 1\ndata_sources: { config { name: \"a}\\\"#\" duration_ms: 2 } }\nduration_ms:3";
        let mut config = TraceConfig::from_bytes(text.as_bytes()).unwrap();
        assert_eq!(config.values(path::SOURCE_NAME), ["a}\"#"]);
        assert_eq!(config.duration(), Some(Duration::from_millis(3)));
        config.set_duration(Duration::from_secs(4)).unwrap();
        assert_eq!(config, TraceConfig::Text(text.replace(":3", ":4000")));
    }

    #[test]
    fn a_binary_config_is_recognized_although_it_starts_with_a_newline() {
        let bytes = b"\x0a\x02\x08\x40\x12\x05\x0a\x03\x0a\x01x\x18\x07";
        let mut config = TraceConfig::from_bytes(bytes).unwrap();
        assert_eq!(config.values(path::SOURCE_NAME), ["x"]);
        config.set_duration(Duration::from_millis(9)).unwrap();
        assert_eq!(config.duration(), Some(Duration::from_millis(9)));
        assert!(TraceConfig::from_bytes(&bytes[..8]).is_err());
    }

    #[test]
    fn every_prefix_of_a_text_config_can_be_searched() {
        let text = "} data_sources { config { name: \"é\\\\\\n\" } } # é";
        for (end, _) in text.char_indices() {
            assert!(TraceConfig::Text(text[..end].to_owned()).values(path::SOURCE_NAME).len() <= 1);
        }
    }
}
