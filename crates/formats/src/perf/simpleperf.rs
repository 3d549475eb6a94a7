//! The features that Android's simpleperf adds to perf.data.

use proftrace_model::{Clock, Recording};

use super::abi::feature;
use super::file::PerfFile;
use super::symbol_files::SymbolFile;
use crate::bytes::Cursor;
use crate::protobuf::Fields;
use crate::protobuf::message::{field, pick};

mod file_type {
    pub const KERNEL_MODULE: u32 = 1;
    pub const ELF: u32 = 2;
    pub const DEX: u32 = 3;
    pub const SYMBOL_MAP: u32 = 4;
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Pairs of key and value.
pub fn meta_info(file: &PerfFile<'_>) -> Vec<(String, String)> {
    let Some(mut fields) = file.feature(feature::SIMPLEPERF_META_INFO) else { return Vec::new() };
    std::iter::from_fn(|| Some((text(fields.c_string()?), text(fields.c_string()?))))
        .filter(|pair| !pair.0.is_empty())
        .collect()
}

fn meta_value(file: &PerfFile<'_>, key: &str) -> Option<String> {
    meta_info(file).into_iter().find(|pair| pair.0 == key).map(|pair| pair.1)
}

pub fn is_off_cpu(file: &PerfFile<'_>) -> bool {
    meta_value(file, "trace_offcpu").is_some_and(|value| value == "true")
}

/// The name of each event, or an empty one where the file lists none for its type and config.
pub fn event_names(file: &PerfFile<'_>) -> Vec<String> {
    let lines = meta_value(file, "event_type_info").unwrap_or_default();
    let name =
        |suffix: String| lines.lines().find_map(|line| line.strip_suffix(&suffix)).unwrap_or_default().to_owned();
    file.events.list.iter().map(|event| name(format!(",{},{}", event.attr.kind, event.attr.config))).collect()
}

pub fn describe(file: &PerfFile<'_>, recording: &mut Recording) {
    for (key, value) in meta_info(file) {
        match key.as_str() {
            "simpleperf_version" => recording.describe("recorder", format!("simpleperf {value}")),
            "app_package_name" => recording.describe("app", value),
            "product_props" => recording.describe("device", value),
            "android_version" => recording.describe("android", value),
            "clockid" if value == "monotonic" => recording.clocks.primary = Clock::Monotonic,
            _ => {}
        }
    }
}

/// The files of both versions of the feature. An entry that is cut short is left out.
pub fn symbol_files(file: &PerfFile<'_>) -> Vec<SymbolFile> {
    let entries = |id| {
        let mut entries = file.feature(id).unwrap_or(Cursor::little(&[]));
        std::iter::from_fn(move || entries.u32().and_then(|size| entries.split(size)))
    };
    let old = entries(feature::SIMPLEPERF_FILE).filter_map(packed_file);
    let mut files: Vec<_> =
        old.chain(entries(feature::SIMPLEPERF_FILE2).map(|entry| protobuf_file(entry.rest()))).collect();
    for file in &mut files {
        file.run_time_addresses = file.kind == file_type::SYMBOL_MAP;
        file.text_offset = file.text_offset.filter(|&offset| offset != u64::MAX);
        // Bytecode is addressed by its offset in the file.
        if file.kind == file_type::DEX {
            (file.text_address, file.text_offset) = (0, Some(0));
        }
    }
    files
}

fn packed_file(mut fields: Cursor<'_>) -> Option<SymbolFile> {
    let mut file = SymbolFile {
        path: text(fields.c_string()?),
        kind: fields.u32()?,
        text_address: fields.u64()?,
        ..SymbolFile::default()
    };
    for _ in 0..fields.u32()? {
        file.symbols.push((fields.u64()?, fields.u32()?.into(), text(fields.c_string()?)));
    }
    if matches!(file.kind, file_type::ELF | file_type::KERNEL_MODULE) {
        file.text_offset = fields.u64();
    }
    Some(file)
}

fn protobuf_file(message: &[u8]) -> SymbolFile {
    const PATH: u32 = 1;
    const TYPE: u32 = 2;
    const MIN_VADDR: u32 = 3;
    const SYMBOL: u32 = 4;
    const ELF_FILE: u32 = 6;
    const KERNEL_MODULE: u32 = 7;
    const SYMBOL_ADDRESS_SIZE_AND_NAME: [u32; 3] = [1, 2, 3];
    const TEXT_OFFSET: u32 = 1;
    let mut file = SymbolFile::default();
    for (number, value) in Fields::new(message) {
        match number {
            PATH => file.path = text(value.bytes()),
            TYPE => file.kind = value.uint() as u32,
            MIN_VADDR => file.text_address = value.uint(),
            SYMBOL => {
                let [address, size, name] = pick(value.bytes(), SYMBOL_ADDRESS_SIZE_AND_NAME);
                file.symbols.push((address.uint(), size.uint(), text(name.bytes())));
            }
            ELF_FILE | KERNEL_MODULE => file.text_offset = Some(field(value.bytes(), TEXT_OFFSET).uint()),
            _ => {}
        }
    }
    file
}
