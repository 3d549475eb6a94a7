//! What a device can record, as its tracing service tells.

use base64::Engine;
use proftrace_formats::protobuf::Value;

use super::TraceConfig;
use super::config::path;
use super::perfetto;
use crate::device::error::excerpt;
use crate::device::session::Session;
use crate::device::{Error, Link, Result};

/// Field numbers, from `TracingServiceState` down.
mod field {
    pub const DATA_SOURCES: u32 = 2;
    pub const DESCRIPTOR: u32 = 1;
    pub const SOURCE_NAME: u32 = 1;
    pub const GPU_COUNTER_DESCRIPTOR: u32 = 5;
    pub const SPECS: u32 = 1;
    pub const MIN_PERIOD_NS: u32 = 3;
    pub const MAX_PERIOD_NS: u32 = 4;
    pub const COUNTER_ID: u32 = 1;
    pub const COUNTER_NAME: u32 = 2;
    pub const COUNTER_DESCRIPTION: u32 = 3;
    pub const SELECT_BY_DEFAULT: u32 = 9;
}

/// Everything that a trace on this device can ask for.
#[derive(Clone, Debug)]
pub struct Offer {
    /// In the order of their names. Those that live in an app are here only while it runs.
    pub sources: Vec<DataSource>,
    pub atrace_categories: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct DataSource {
    pub name: String,
    pub gpu_counters: Vec<GpuCounter>,
    /// Both are 0 where the driver states no limit.
    min_period_ns: u64,
    max_period_ns: u64,
}

#[derive(Clone, Debug)]
pub struct GpuCounter {
    pub id: u64,
    pub name: String,
    pub description: String,
    /// Whether the driver would have it recorded by default.
    pub suggested: bool,
}

/// Asks the device what it can record.
pub fn offer(link: &Link<'_>) -> Result<Offer> {
    let session = Session::open(link)?;
    perfetto::wake_service(&session, super::api_level(link)?)?;
    let sources = query(link)?.map_err(Error::Failed)?;
    Ok(Offer { sources, atrace_categories: atrace_categories(link)? })
}

/// The inner error says why the service gave no answer.
pub(super) fn query(link: &Link<'_>) -> Result<Result<Vec<DataSource>, String>> {
    // A terminal on the way would alter raw bytes.
    let text = link.shell("perfetto --query-raw | base64")?.text;
    let encoded: String = text.split_whitespace().collect();
    let Some(state) = base64::prelude::BASE64_STANDARD.decode(encoded).ok().filter(|state| !state.is_empty()) else {
        return Ok(Err(format!("cannot ask the device for its data sources: {}", excerpt(&text))));
    };
    let descriptors = each(Value::Bytes(&state), field::DATA_SOURCES).map(|source| one(source, field::DESCRIPTOR));
    let mut sources: Vec<_> = descriptors.map(DataSource::decode).collect();
    sources.sort_by(|a, b| a.name.cmp(&b.name).then(b.gpu_counters.len().cmp(&a.gpu_counters.len())));
    sources.dedup_by(|a, b| a.name == b.name);
    Ok(Ok(sources))
}

/// Empty if the device does not tell.
pub(super) fn atrace_categories(link: &Link<'_>) -> Result<Vec<String>> {
    let listing = link.ask("atrace --list_categories")?.unwrap_or_default();
    Ok(listing.lines().filter_map(|line| Some(line.split_once(" - ")?.0.trim().to_owned())).collect())
}

/// Perfetto passes over a source that nobody offers without a word.
pub(super) fn warn_of_missing_source(link: &Link<'_>, name: &str, offered: &[DataSource]) {
    let is_relative = |source: &&DataSource| source.is_kind(name) || is_kind(name, &source.name);
    let cure = match offered.iter().find(is_relative) {
        Some(relative) if relative.name == name => return,
        Some(relative) => format!("it offers {}, so name that in the config", relative.name),
        None if name.starts_with("gpu.counters") => "the GPU driver's counter producer must be running".to_owned(),
        None => "--list shows those it has".to_owned(),
    };
    link.warn(format!("the device has no data source {name}, so the trace will lack it; {cure}"));
}

pub(super) fn warn_of_missing_gpu_counters(link: &Link<'_>, config: &TraceConfig, offered: &[DataSource]) {
    let counters: Vec<_> = offered.iter().flat_map(|source| &source.gpu_counters).collect();
    let mut wanted = [config.values(path::GPU_COUNTER_ID), config.values(path::GPU_COUNTER_NAME)].concat();
    // A name with a star is a pattern, which the driver matches.
    wanted.retain(|wanted| !wanted.contains('*') && !counters.iter().any(|counter| counter.is(wanted)));
    if !wanted.is_empty() && !counters.is_empty() {
        link.warn(format!("the device has no GPU counter {}; --list shows those it has", wanted.join(", ")));
    }
}

/// Whether a source's name is `kind`, with or without a vendor's suffix as in `gpu.counters.adreno`.
pub(super) fn is_kind(name: &str, kind: &str) -> bool {
    name.strip_prefix(kind).is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('.'))
}

impl DataSource {
    fn decode(descriptor: Value<'_>) -> Self {
        let gpu = one(descriptor, field::GPU_COUNTER_DESCRIPTOR);
        let counter = |spec| GpuCounter {
            id: one(spec, field::COUNTER_ID).uint(),
            name: one(spec, field::COUNTER_NAME).text().into_owned(),
            description: one(spec, field::COUNTER_DESCRIPTION).text().into_owned(),
            suggested: one(spec, field::SELECT_BY_DEFAULT).uint() != 0,
        };
        Self {
            name: one(descriptor, field::SOURCE_NAME).text().into_owned(),
            gpu_counters: each(gpu, field::SPECS).map(counter).collect(),
            min_period_ns: one(gpu, field::MIN_PERIOD_NS).uint(),
            max_period_ns: one(gpu, field::MAX_PERIOD_NS).uint(),
        }
    }

    pub(super) fn is_kind(&self, kind: &str) -> bool {
        is_kind(&self.name, kind)
    }

    /// The sampling period nearest to the wanted one that the driver supports.
    pub(super) fn nearest_period_ns(&self, wanted: u64) -> u64 {
        if self.max_period_ns == 0 { wanted } else { wanted.min(self.max_period_ns) }.max(self.min_period_ns)
    }
}

impl GpuCounter {
    pub(super) fn is(&self, name_or_id: &str) -> bool {
        self.name.eq_ignore_ascii_case(name_or_id) || name_or_id.parse() == Ok(self.id)
    }
}

fn each(message: Value<'_>, wanted: u32) -> impl Iterator<Item = Value<'_>> {
    message.fields().filter(move |&(number, _)| number == wanted).map(|(_, value)| value)
}

fn one(message: Value<'_>, wanted: u32) -> Value<'_> {
    each(message, wanted).last().unwrap_or(Value::Varint(0))
}
