//! Small files that ask for much memory, time or stack.

use std::process::Output;

use proftrace_formats::protobuf::Writer;
use proftrace_formats::{Input, perfetto};

use crate::common::perf_file::Field::{Bytes, U32, U64};
use crate::common::perf_file::PerfFile;
use crate::common::{PROFTRACE, Scratch};
use crate::samples;
use crate::trace_dat::TraceDat;

const MIB: usize = 1 << 20;

/// Runs `report` with 1.2 GB of address space. The cap on CPU time only ends a run that would never stop.
fn report_under_caps(file: &[u8]) -> Output {
    run_under_caps("report", file)
}

fn run_under_caps(command: &str, file: &[u8]) -> Output {
    let scratch = Scratch::new();
    scratch.write("file", file);
    let script = "ulimit -v 1200000 && ulimit -t 60 && exec \"$0\" $1 file";
    scratch.command("sh").args(["-c", script, PROFTRACE, command]).env("RAYON_NUM_THREADS", "2").output().unwrap()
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

    // An unfinished recording of proftrace's own, with the section in its preamble.
    let with_private_section = |id: u32| {
        let section = [1_u32.to_le_bytes().to_vec(), zstd_bomb(200_000)].concat();
        let preamble = perf.pack(&[Bytes(b"PROFTRC\0"), U32(1), U32(id), U32(section.len() as u32), Bytes(&section)]);
        let attr_at = 104 + preamble.len() as u64;
        let header = [104, 80, attr_at, 80, attr_at + 80, 0, 0, 0, 0, 0, 0, 0].map(U64);
        packed(&[b"PERFILE2".to_vec(), perf.pack(&header), preamble, vec![0; 80]].concat())
    };

    let streamed = |line: &[u8]| {
        let head = format!("# tracer: nop\n{}", "#\n".repeat(MIB / 4));
        [packed(head.as_bytes()), packed(&line.repeat(MIB / line.len())).repeat(4096)].concat()
    };
    let event = format!("a-1 [000] 1.0: tracing_mark_write: {}\n", "x".repeat(4000));

    // A wrapper must not raise the limit for the layer inside it.
    let cases = [
        ("zstd", zstd_bomb(4096)),
        ("streamed events", streamed(event.as_bytes())),
        ("a streamed line", streamed(b"\xff")),
        ("many wrappers", (0..8).fold(samples::FOLDED.into(), |inner: Vec<u8>, _| packed(&inner))),
        ("wrapped zstd", packed(&zstd_bomb(200_000))),
        ("wrapped Perfetto", packed(&trace.bytes)),
        ("wrapped perf.data", packed(&perf.as_file())),
        ("wrapped names", with_private_section(250)),
        ("wrapped JIT code", with_private_section(251)),
    ];
    for (case, file) in cases {
        let output = report_under_caps(&file);
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{case}: {message}");
        assert!(message.contains("more than"), "{case}: {message}");
    }
}

fn assert_refused(command: &str, file: &[u8], cause: &str) {
    let output = run_under_caps(command, file);
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && message.contains(cause), "{command}: {message}");
}

#[test]
fn a_dump_refuses_a_bomb_of_mappings() {
    let mut file = PerfFile::new(false);
    let mapping = file.clone().mmap(1, 1, 0x1000, &"/".repeat(60_000)).records.concat();
    let frames = zstd::encode_all(&mapping.repeat(16)[..], 1).unwrap().repeat(2000);
    frames.chunks(60_000).for_each(|piece| _ = file.record(81, 0, &[Bytes(piece)]));
    assert_refused("dump", &file.as_file(), "more than");
}

/// One sample, whose stack is one address `depth` times over, and which has `value` for each of `types`.
fn pprof(types: usize, value: u64, depth: usize, inlined: usize) -> Vec<u8> {
    let mut file = Writer::default();
    for index in 0..types as u64 {
        file.message(1, |kind| _ = kind.uint(1, 2 + index));
    }
    file.message(2, |sample| _ = sample.packed(1, vec![1; depth]).packed(2, vec![value; types]));
    file.message(4, |location| {
        location.uint(1, 1);
        (0..inlined).for_each(|_| _ = location.message(4, |line| _ = line.uint(1, 1)));
    });
    file.message(5, |function| _ = function.uint(1, 1).uint(2, 1)).bytes(6, "").bytes(6, "f");
    (0..types).for_each(|index| _ = file.bytes(6, format!("type{index}")));
    file.bytes
}

#[test]
fn what_a_file_stores_once_is_not_repeated_without_end() {
    assert_refused("report", &pprof(1, 1, 20_000, 20_000), "inlined frames");
    assert!(report_under_caps(&pprof(1, 1, 100, 100)).status.success());
    assert_refused("export --to perfetto -o out", &pprof(4000, 1, 20_000, 1), "--event");
    assert_refused("export --to pprof -o out", &pprof(5000, 1, 1, 1), "--event");
    assert!(run_under_caps("export --to perfetto --event type7 -o out", &pprof(4000, 1, 20_000, 1)).status.success());
}

#[test]
fn many_events_with_huge_counts_share_one_number_of_exported_samples() {
    let read = |bytes: Vec<u8>| proftrace_formats::read(&Input::from_bytes(bytes).unwrap(), &<_>::default()).unwrap();
    // The start of the export holds the first event.
    let mut start = vec![0; MIB];
    perfetto::write(&read(pprof(1000, 8_000_000_000, 1, 1)), &mut &mut start[..]).unwrap_err();
    let samples = &read(start).profile.events[0].samples;
    assert_eq!((samples.len(), samples.total_weight()), (4000, 8_000_000_000));
}

#[test]
fn a_long_chain_of_json_frames_does_not_grow_a_thousandfold() {
    let frames: Vec<_> = (0..4000).map(|id| format!(r#""{id}": {{"name": "f", "parent": {}}}"#, id - 1)).collect();
    let samples: Vec<_> = (0..4000).rev().map(|id| format!(r#"{{"ts": 1, "sf": {id}}}"#)).collect();
    let text = format!(r#"{{"stackFrames": {{{}}}, "samples": [{}]}}"#, frames.join(","), samples.join(","));
    let profile = proftrace_formats::read(&Input::from_bytes(text.into()).unwrap(), &<_>::default()).unwrap().profile;
    let depth = |row: usize| profile.stacks[profile.events[0].samples.stack[row]].len();
    // Each has the root `[cut stack]` too.
    assert_eq!([999, 1000, 3499].map(depth), [1025, 33, 502]);
}

#[test]
fn deeply_nested_tracks_are_exported() {
    const DEPTH: u64 = 50_000;
    let mut trace = Writer::default();
    for uuid in 1..=DEPTH {
        // A descriptor, and an end without a begin on every track but the last, which has an instant.
        trace
            .message(1, |packet| _ = packet.uint(10, 1).message(60, |track| _ = track.uint(1, uuid).uint(5, uuid - 1)));
        let kind = if uuid == DEPTH { 3 } else { 2 };
        trace.message(1, |packet| _ = packet.uint(8, 1).message(11, |event| _ = event.uint(9, kind).uint(11, uuid)));
    }
    let output = run_under_caps("export --to perfetto -o out", &trace.bytes);
    assert!(output.status.success(), "{output:?}");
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
    // The size of the section with the events, and the count of blocks, where no list of CPUs stands in for them.
    let mut unlisted = TraceDat { big_endian: false }.version_7(true, None)[..2 * 4096].to_vec();
    let section = unlisted.windows(8).position(|header| header == [3, 0, 1, 0, 0, 0, 0, 0]).unwrap();
    unlisted[section + 8..section + 16].fill(0xff);
    unlisted[4096..4100].fill(0xff);
    assert_answers("trace.dat 7", &unlisted);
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
