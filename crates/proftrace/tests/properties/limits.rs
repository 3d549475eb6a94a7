//! Small files that ask for much memory, time or stack.

use std::process::Output;

use proftrace_formats::protobuf::Writer;

use crate::common::perf_file::Field::{Bytes, U64};
use crate::common::perf_file::PerfFile;
use crate::common::{PROFTRACE, Scratch};
use crate::samples;

const MIB: usize = 1 << 20;

/// Runs `report` with 1.2 GB of address space. The cap on CPU time only ends a run that would never stop.
fn report_under_caps(file: &[u8]) -> Output {
    let scratch = Scratch::new();
    scratch.write("file", file);
    let script = "ulimit -v 1200000 && ulimit -t 60 && exec \"$0\" report file";
    scratch.command("sh").args(["-c", script, PROFTRACE]).env("RAYON_NUM_THREADS", "2").output().unwrap()
}

fn assert_answers(case: &str, file: &[u8]) {
    let output = report_under_caps(file);
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(matches!(output.status.code(), Some(0 | 1)) && !message.contains("memory"), "{case}: {message}");
}

/// Each frame is a few dozen bytes that stand for 1 MiB.
fn zstd_bomb(mebibytes: usize) -> Vec<u8> {
    zstd::encode_all(&vec![0; MIB][..], 1).unwrap().repeat(mebibytes)
}

#[test]
fn compression_bombs_are_refused() {
    const ZSTD_PACKETS: u32 = 133;
    const COMPRESSED: u32 = 81;
    let packed = |bytes: &[u8]| zstd::encode_all(bytes, 1).unwrap();
    let mut trace = Writer::default();
    trace.message(1, |packet| _ = packet.bytes(ZSTD_PACKETS, zstd_bomb(200_000)));
    let mut perf = PerfFile::new(false);
    let sample = perf.clone().sample((1, 1), 1, 1, &[0; 8000]).records.concat();
    let frames = packed(&sample.repeat(16)).repeat(400);
    (0..200).for_each(|_| frames.chunks(60_000).for_each(|piece| _ = perf.record(COMPRESSED, 0, &[Bytes(piece)])));

    // A wrapper must not raise the limit for the layer inside it.
    let cases = [
        ("zstd", zstd_bomb(4096)),
        ("many wrappers", (0..8).fold(samples::FOLDED.into(), |inner: Vec<u8>, _| packed(&inner))),
        ("wrapped zstd", packed(&zstd_bomb(200_000))),
        ("wrapped Perfetto", packed(&trace.bytes)),
        ("wrapped perf.data", packed(&perf.as_file())),
    ];
    for (case, file) in cases {
        let output = report_under_caps(&file);
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{case}: {message}");
        assert!(message.contains("more than"), "{case}: {message}");
    }
}

#[test]
fn claimed_sizes_are_not_allocated() {
    let whole = samples::perf_data(false, 3).as_file();
    // The sizes and offsets in the file's header.
    for at in (8..56).step_by(8) {
        let mut file = whole.clone();
        file[at..at + 8].copy_from_slice(&(1_u64 << 40).to_le_bytes());
        assert_answers(&format!("perf.data header at {at}"), &file);
    }
    let mut long_chain = PerfFile::new(false);
    long_chain.sample_with(0, (1, 1), 1, 1, 1, &[U64(1 << 40)]);
    assert_answers("call chain", &long_chain.as_file());
    assert_answers("report", b"SIMPLEPERF\x01\0\xff\xff\xff\xff\x0a");
    assert_answers("packet", b"\x0a\x02\x50\x01\x0a\x80\x80\x80\x80\x80\x20");
    assert_answers("trace.dat", b"\x17\x08\x44tracing6\0\0\x08\0\x10\0\0header_page\0\0\0\0\0\0\x01\0\0");
    assert_answers(
        "CPU",
        samples::FTRACE.replace("[001]", "[2000000000]").replace("_id=1", "_id=2000000000").as_bytes(),
    );
    assert_answers("thread", samples::FTRACE.replace("=11", "=2000000000").as_bytes());
}

#[test]
fn deep_nesting_overflows_no_stack() {
    const DEPTH: usize = 100_000;
    let event = |args: &str| format!(r#"[{{"ph": "X", "name": "a", "ts": 1, "dur": 1, "pid": 1, "args": {args}}}]"#);
    assert_answers("arrays", "[".repeat(DEPTH).as_bytes());
    assert_answers("arguments", event(&(r#"{"a":"#.repeat(DEPTH) + "1" + &"}".repeat(DEPTH))).as_bytes());
    let node = r#"{"functionName": "f", "hitCount": 1, "children": ["#;
    assert_answers("profile nodes", format!(r#"{{"head": {}{}}}"#, node.repeat(DEPTH), "]}".repeat(DEPTH)).as_bytes());
    assert_answers("slices", r#"{"ph": "B", "name": "a", "ts": 1, "pid": 1}"#.repeat(DEPTH).as_bytes());
    assert_answers("frames", ("f;".repeat(DEPTH) + "g 1\n").as_bytes());
    assert_answers("mangled name", format!("main;_Z1f{}i 1\n", "P".repeat(DEPTH)).as_bytes());
}
