//! The readers of profiles and traces. A file's content chooses its reader, so these targets differ in their seeds.

use std::io::sink;

use proftrace_formats::perf::dump::{PerfDump, Sections, Syntax, dump_proto};
use proftrace_formats::{Input, ReadOptions, decode_text};
use proftrace_report::trace::TraceReport;

use crate::findings::step;
use crate::outputs::OUTPUTS;

pub use self::{
    read as perf_data, read as pprof, read as folded, read as perf_script, read_trace as ftrace_text,
    read_trace as systrace_html, read_trace as trace_dat, read_trace as chrome_json, read_trace as perfetto,
};

/// A trace with one sample in the Java method `a.b`, in a process that is named after the package `app`.
const OBFUSCATED_TRACE: &[u8] = b"\x0a\x0b\x12\x09\x0a\x07\x08\x01\x1a\x03app\
    \x0a\x3b\x50\x01\x68\x01\x40\x01\x62\x28\
    \x2a\x07\x08\x01\x12\x03a.b\x8a\x01\x07\x08\x01\x12\x03app\x9a\x01\x04\x08\x01\x38\x01\
    \x32\x06\x08\x01\x10\x01\x18\x01\x3a\x04\x08\x01\x10\x01\
    \x92\x04\x08\x08\x00\x10\x01\x18\x01\x20\x01";

pub fn read(bytes: &[u8]) {
    read_with(bytes, &ReadOptions::default());
}

pub(crate) fn read_with(bytes: &[u8], options: &ReadOptions) {
    let Ok(input) = Input::from_bytes(bytes.to_vec()) else { return };
    let Ok(recording) = proftrace_formats::read(&input, options) else { return };
    for (_, output) in OUTPUTS {
        step(|| output(&recording, &mut Vec::new()));
    }
}

/// A report reads less of a trace than other commands do, which must not change it.
pub fn read_trace(bytes: &[u8]) {
    read(bytes);
    let Ok(input) = Input::from_bytes(bytes.to_vec()) else { return };
    let [stored, added_up] = [false, true].map(|less| {
        let options =
            ReadOptions { totals_only: less, without_details: less, without_fields: less, ..ReadOptions::default() };
        let recording = proftrace_formats::read(&input, &options).ok()?;
        serde_json::to_string(&TraceReport::new(&recording, usize::MAX)).ok()
    });
    assert_eq!(stored, added_up);
}

pub fn perf_dump(bytes: &[u8]) {
    let Ok(input) = Input::from_bytes(bytes.to_vec()) else { return };
    let Ok(dump) = PerfDump::open(&input, Sections { head: true, records: true, features: true, counts: true }) else {
        return;
    };
    for syntax in [Syntax::Text, Syntax::JsonLines] {
        _ = dump.write(syntax, &ReadOptions::default(), &mut sink());
    }
    _ = dump.export(0);
}

pub fn sample_report(bytes: &[u8]) {
    let Ok(input) = Input::from_bytes(bytes.to_vec()) else { return };
    _ = dump_proto(&input, Syntax::Text, &mut sink());
    read(bytes);
}

pub fn proguard(bytes: &[u8]) {
    if let Ok(packets) = proftrace_formats::perfetto::deobfuscation_packets("app", &decode_text(bytes)) {
        read(&[OBFUSCATED_TRACE, &packets].concat());
    }
}
