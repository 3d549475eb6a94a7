//! A small valid file of each format.

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use proftrace_formats::protobuf::Writer;
use proftrace_formats::{perfetto, pprof};

use crate::common::perf_file::Field::{U32, U64};
use crate::common::perf_file::PerfFile;
use crate::trace_dat::TraceDat;
use crate::{Random, compact, read, written};

pub const FOLDED: &str = include_str!("stacks.folded");
pub const PERF_SCRIPT: &str = include_str!("perf-script.txt");
pub const FTRACE: &str = include_str!("ftrace.txt");
pub const CHROME: &str = include_str!("chrome.json");
const FUNCTION_GRAPH: &str = "\
# tracer: function_graph
 1)               |  vfs_read() {
 1)   0.250 us    |    rw_verify_area();
 1) + 12.500 us   |  }
";

/// Each file is named `TARGET/NAME`, after the fuzz target that it seeds.
pub type Sample = (&'static str, Vec<u8>);

pub fn texts() -> Vec<Sample> {
    let block = |data| format!("<script class=\"trace-data\" type=\"application/text\">\n{data}</script>\n");
    let page = format!("<!DOCTYPE html>\n<html>\n<body>\n{}{}</body>\n</html>\n", block(FTRACE), block(CHROME));
    vec![
        ("folded/stacks", FOLDED.into()),
        ("perf_script/samples", PERF_SCRIPT.into()),
        ("ftrace_text/trace", FTRACE.into()),
        ("ftrace_text/function-graph", FUNCTION_GRAPH.into()),
        ("chrome_json/trace", CHROME.into()),
        ("systrace_html/page", page.into()),
    ]
}

pub fn all() -> Vec<Sample> {
    let mut samples = texts();
    samples.extend([
        ("perf_data/file", perf_data(false, 3).as_file()),
        ("perf_data/big-endian-pipe", perf_data(true, 3).as_pipe()),
        ("perf_data/compressed", perf_data(false, 3).compressed(81).as_file()),
        ("sample_report/simpleperf", sample_report("SIMPLEPERF")),
        ("sample_report/hiperf", sample_report("HIPERF_PB_")),
        ("trace_dat/little-endian", TraceDat { big_endian: false }.bytes()),
        ("trace_dat/big-endian", TraceDat { big_endian: true }.bytes()),
        ("trace_dat/version-7", TraceDat { big_endian: false }.version_7(false, None)),
        ("trace_dat/version-7-compressed", TraceDat { big_endian: true }.version_7(true, None)),
        ("perfetto/compact", compact::schedule(&mut Random(1), 90, true).1),
        ("ftrace_text/compressed", [b"TRACE:\n".to_vec(), zlib(FTRACE.as_bytes())].concat()),
        ("pprof/plain", written(pprof::write_uncompressed, &read(PERF_SCRIPT))),
        ("pprof/compressed", written(pprof::write, &read(PERF_SCRIPT))),
        ("perfetto/kernel", written(perfetto::write, &read(FTRACE))),
        ("perfetto/track-events", written(perfetto::write, &read(CHROME))),
    ]);
    samples
}

pub fn zlib(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn perf_data(big_endian: bool, rounds: u64) -> PerfFile {
    const LOST: u32 = 2;
    const SWITCH: u32 = 14;
    const SWITCH_OUT: u16 = 1 << 13;
    const CPU_COUNT: u32 = 7;
    let mut file = PerfFile::new(big_endian);
    file.comm((10, 10), 1, "app", true).mmap(10, 2, 0x1000, "/no/such/app").fork((10, 11), 10, 3);
    for round in 1..=rounds {
        let (task, time) = ((10, 10 + round as u32 % 2), 100 * round);
        file.sample(task, time, round, &[0x1000 + round % 997, 0x1800 + round % 13]);
        file.sideband(SWITCH, SWITCH_OUT, task, time + 10, &[]).sideband(SWITCH, 0, task, time + 50, &[]);
    }
    file.sideband(LOST, 0, (10, 10), 150, &[U64(1), U64(2)]).exit((10, 11), 100 * rounds + 90);
    file.feature(CPU_COUNT, &[U32(2), U32(2)]);
    file
}

/// The two tools number their fields alike, and hiperf's reader skips the context switches.
fn sample_report(magic: &str) -> Vec<u8> {
    let mut file = [magic.as_bytes(), &1_u16.to_le_bytes()].concat();
    let mut record = |kind, content: &Writer| {
        let bytes = Writer::default().bytes(kind, &content.bytes).bytes.clone();
        file.extend((bytes.len() as u32).to_le_bytes().into_iter().chain(bytes));
    };
    let new = Writer::default;
    record(5, new().bytes(1, "cpu-clock").uint(6, 1));
    for time in [100, 200] {
        record(1, new().uint(1, time).uint(2, 11).bytes(3, &new().uint(1, 64).uint(3, 1).bytes).uint(4, 50));
        record(6, new().uint(1, 0).uint(2, time + 10).uint(3, 11));
        record(6, new().uint(1, 1).uint(2, time + 40).uint(3, 11));
    }
    record(2, new().uint(1, 2).uint(2, 1));
    record(3, new().bytes(2, "/no/such/app").bytes(3, "main").bytes(3, "work"));
    record(4, new().uint(1, 11).uint(2, 10).bytes(3, "worker"));
    [file, vec![0; 4]].concat()
}
