//! Reading perf.data in all its forms. Files are built here, with modules that exist nowhere, so each frame shows as
//! its module's name.

mod common;

use std::collections::BTreeMap;
use std::io::Write;

use common::perf_file::Field::*;
use common::perf_file::{self, PerfFile, USER_MARK};
use common::{PROFTRACE, Scratch, problem_count, shared};

const APP: (u32, u32) = (100, 100);

fn stacks<const N: usize>(lines: [(&str, i64); N]) -> BTreeMap<String, i64> {
    lines.into_iter().map(|(stack, value)| (stack.to_owned(), value)).collect()
}

fn folded(bytes: Vec<u8>, options: &[&str]) -> BTreeMap<String, i64> {
    let scratch = Scratch::new();
    scratch.write("in", bytes);
    scratch.folded("in", options)
}

fn info(bytes: Vec<u8>) -> serde_json::Value {
    let scratch = Scratch::new();
    scratch.write("in", bytes);
    scratch.json(&["info", "in"])
}

fn app(mut file: PerfFile) -> PerfFile {
    file.comm(APP, 1, "app", true).mmap(100, 2, 0x1000, "/nowhere/app").mmap(100, 3, 0x5000, "/nowhere/lib.so");
    file
}

fn plain(big_endian: bool) -> PerfFile {
    let mut file = app(PerfFile::new(big_endian));
    file.sample(APP, 10, 300, &[0x5010, 0x1020]).sample(APP, 20, 40, &[0x1030]).sample(APP, 30, 5, &[0x5010, 0x1020]);
    file
}

fn plain_stacks() -> BTreeMap<String, i64> {
    stacks([("app;[app]", 40), ("app;[app];[lib.so]", 305)])
}

#[test]
fn every_framing_reads_like_the_plain_file() {
    for big_endian in [false, true] {
        for file in [plain(big_endian), plain(big_endian).compressed(81), plain(big_endian).compressed(83)] {
            assert_eq!(folded(file.as_file(), &[]), plain_stacks());
            assert_eq!(folded(file.as_pipe(), &[]), plain_stacks());
        }
    }
    for attr_size in [64, 72, 136, 200] {
        assert_eq!(folded(PerfFile { attr_size, ..plain(false) }.as_file(), &[]), plain_stacks());
    }
}

#[test]
fn wrappers_and_standard_input_read_like_the_plain_file() {
    let bytes = plain(false).as_file();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&bytes).unwrap();
    let gzip = gzip.finish().unwrap();
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, content) in [("notes.txt", &vec![b'x'; 9000]), ("inner/perf.data.gz", &gzip)] {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(content).unwrap();
    }
    for wrapped in [zip.finish().unwrap().into_inner(), gzip, zstd::encode_all(&*bytes, 1).unwrap()] {
        assert_eq!(folded(wrapped, &[]), plain_stacks());
    }
    let scratch = Scratch::new();
    scratch.write("pipe", plain(false).compressed(83).as_pipe());
    let piped = scratch.tool("sh", &["-c", "cat pipe | \"$0\" export - --to folded", PROFTRACE]);
    assert_eq!(piped, "app;[app] 40\napp;[app];[lib.so] 305\n");
}

#[test]
fn a_folder_of_streams_is_one_recording() {
    let (scratch, mut file) = (Scratch::new(), plain(false));
    scratch.write("run/data.1", file.records.pop().unwrap());
    scratch.write(
        "run/data.0",
        PerfFile { records: file.records.split_off(3), ..file.clone() }.compressed(81).records.concat(),
    );
    scratch.write("run/data", file.feature(24, &[U64(1)]).as_file());
    assert_eq!(scratch.folded("run", &[]), plain_stacks());
    assert_eq!(problem_count(&scratch.json(&["info", "run/data"]), "missing_files"), 1);
}

#[test]
fn unknown_records_sections_and_fields_are_stepped_over_and_counted() {
    let mut file = app(PerfFile::new(false));
    file.sample_type |= 1 << 40;
    file.record(55, 0, &[U64(1)])
        .record(71, 0, &[U64(16), U64(0), U64(0), U64(0), U64(0)])
        .records
        .push(vec![0xff; 16]);
    file.sample_with(0, APP, 10, 7, 0x1010, &[U64(1), U64(0x1010), U64(0xdead)]).feature(77, &[U64(5)]);
    assert_eq!(folded(file.as_file(), &[]), stacks([("app;[app]", 7)]));
    let info = info(file.as_file());
    let counts = ["unknown_records", "unknown_sections", "undecoded_hardware_trace_bytes"]
        .map(|kind| problem_count(&info, kind));
    assert_eq!(counts, [1, 1, 16]);
}

#[test]
fn a_killed_recorder_leaves_every_whole_record() {
    let mut bytes = plain(false).as_file();
    bytes[48..56].fill(0);
    bytes.truncate(bytes.len() - 5);
    assert_eq!(folded(bytes.clone(), &[]), stacks([("app;[app]", 40), ("app;[app];[lib.so]", 300)]));
    assert_eq!(problem_count(&info(bytes), "unfinished_recording"), 1);
}

#[test]
fn every_prefix_gives_a_warning_or_one_line_of_error() {
    let scratch = Scratch::new();
    let bytes = plain(false).feature(3, &[U32(8), Text("host")]).as_file();
    let mut samples_seen = 0;
    for length in (0..bytes.len()).step_by(7) {
        scratch.write("cut", &bytes[..length]);
        let output = scratch.try_run(&["info", "--json", "cut"]);
        let message = String::from_utf8(output.stderr).unwrap();
        if output.status.success() {
            assert!(message.starts_with("warning: cut: "), "{length}: {message}");
            let samples =
                serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["samples"].as_u64().unwrap();
            assert!(samples >= std::mem::replace(&mut samples_seen, samples));
        } else {
            assert!(
                output.status.code() == Some(1)
                    && message.starts_with("proftrace: cut: ")
                    && message.lines().count() == 1,
                "{message}"
            );
        }
    }
    assert_eq!(samples_seen, 3);
}

#[test]
fn a_missing_empty_or_foreign_file_gets_one_line() {
    let scratch = Scratch::new();
    scratch.write("empty", "");
    scratch.write("letter", "Dear reader,\nthis is no profile.\n");
    for (name, cause) in
        [("absent", "No such file"), ("empty", "is empty"), ("letter", "not a profile"), ("/dev/null", "is empty")]
    {
        let message = scratch.fail(&["report", name]);
        assert!(
            message.starts_with(&format!("proftrace: {name}: "))
                && message.contains(cause)
                && message.lines().count() == 1,
            "{message}"
        );
    }
}

#[test]
fn mappings_follow_fork_and_exec_but_not_a_rename() {
    let mut file = app(PerfFile::new(false));
    file.fork((101, 101), 100, 10).fork((102, 102), 100, 11).comm((101, 101), 12, "renamed", false);
    file.sample((102, 102), 13, 1, &[0x5010]).comm((102, 102), 14, "other", true).mmap(
        102,
        15,
        0x1000,
        "/nowhere/other",
    );
    file.sample((101, 101), 20, 2, &[0x1010]).sample((102, 102), 21, 4, &[0x1010]).sample((102, 102), 22, 8, &[0x5010]);
    let expected = [("app;[lib.so]", 1), ("renamed;[app]", 2), ("other;[other]", 4), ("other;[unknown]", 8)];
    assert_eq!(folded(file.as_file(), &[]), stacks(expected));
}

#[test]
fn an_address_belongs_to_what_was_mapped_at_the_time_whatever_the_order_in_the_file() {
    let mut file = app(PerfFile::new(false));
    file.sample(APP, 30, 2, &[0x5010]).mmap(100, 20, 0x5000, "/nowhere/second.so").sample(APP, 10, 1, &[0x5010]);
    assert_eq!(folded(file.as_file(), &[]), stacks([("app;[lib.so]", 1), ("app;[second.so]", 2)]));
}

#[test]
fn code_in_plain_memory_has_one_name_wherever_it_lies() {
    let mut file = app(PerfFile::new(false));
    file.mmap(100, 4, 0x8000, "//anon").mmap(100, 5, 0x9000, "[heap]");
    file.sample(APP, 10, 1, &[0x8010]).sample(APP, 11, 2, &[0x9010]);
    assert_eq!(folded(file.as_file(), &[]), stacks([("app;[anon]", 3)]));
}

#[test]
fn a_mapping_with_the_name_of_generated_code_stays_unnamed() {
    let (scratch, mut file, start) = (Scratch::new(), app(PerfFile::new(false)), 0x7f00_0000_0000);
    let (place, is_jit_code) = ([U64(start), U64(0x1000), U64(0), Bytes(&[0; 24])], [U32(0x4004), U32(0)]);
    file.sideband(10, 2, APP, 4, &[&[U32(100), U32(100)], &place[..], &is_jit_code, &[Text("[jit]")]].concat());
    scratch.write("in", file.sample(APP, 10, 1, &[start + 8]).as_file());
    scratch.write("perf-100.map", "9000 10 elsewhere\n");
    assert_eq!(scratch.folded("in", &["--sympath", "."]), stacks([("app;[jit]", 1)]));
}

#[test]
fn records_without_a_time_apply_in_file_order() {
    let mut file = app(PerfFile { sample_id_all: false, ..PerfFile::new(false) });
    file.sample(APP, 10, 1, &[0x5010]).mmap(100, 0, 0x5000, "/nowhere/second.so").sample(APP, 30, 2, &[0x5010]);
    assert_eq!(folded(file.as_file(), &[]), stacks([("app;[lib.so]", 1), ("app;[second.so]", 2)]));
}

#[test]
fn a_reused_thread_number_is_a_second_thread() {
    let mut file = app(PerfFile::new(false));
    file.comm((200, 200), 4, "b", true).mmap(200, 5, 0x1000, "/nowhere/b");
    file.fork((100, 500), 100, 10)
        .comm((100, 500), 11, "a-1 [002]", false)
        .sample((100, 500), 12, 1, &[0x1010])
        .exit((100, 500), 13);
    file.fork((200, 500), 200, 20).comm((200, 500), 21, "[net 0]", false).sample((200, 500), 22, 2, &[0x1010]);
    assert_eq!(folded(file.as_file(), &[]), stacks([("a-1 [002];[app]", 1), ("[net 0];[b]", 2)]));
}

#[test]
fn events_stay_apart_and_the_clock_is_shown_in_either_order() {
    for (events, clock) in [(vec![(1, 3), (1, 0)], 1), (vec![(1, 0), (1, 3)], 0)] {
        let mut file = app(PerfFile { events, ..PerfFile::new(false) });
        file.sample_with(clock, APP, 10, 1000, 0x1010, &[U64(0)]);
        file.sample_with(1 - clock, APP, 11, 3, 0x5010, &[U64(0)]).sample_with(
            1 - clock,
            APP,
            12,
            4,
            0x5010,
            &[U64(0)],
        );
        assert_eq!(folded(file.as_file(), &[]), stacks([("app;[app]", 1000)]));
        assert_eq!(folded(file.as_file(), &["--event", "context-switches"]), stacks([("app;[lib.so]", 7)]));
        assert_eq!(
            folded(file.as_file(), &["--event", "context-switches", "--weight", "samples"]),
            stacks([("app;[lib.so]", 2)])
        );
    }
}

#[test]
fn both_types_of_core_count_by_default() {
    let mut file = app(PerfFile { events: vec![(0, 4 << 32), (0, 8 << 32)], ..PerfFile::new(false) });
    for (name, id) in [("cpu_core/cycles/", 1), ("cpu_atom/cycles/", 2)] {
        file.record(78, 0, &[U64(2), U64(id), Text(name)]).sample_with(id - 1, APP, 10, id * 10, 0x1010, &[U64(0)]);
    }
    assert_eq!(folded(file.as_file(), &[]), stacks([("app;[app]", 30)]));
    assert_eq!(folded(file.as_file(), &["--event", "cpu_atom/cycles/"]), stacks([("app;[app]", 20)]));
}

#[test]
fn a_program_that_is_busy_on_the_second_type_of_core_is_not_called_waiting() {
    const MS: u64 = 1_000_000;
    let warnings = |samples: u64| {
        let (events, flags) = (vec![(0, 8 << 32), (0, 4 << 32)], perf_file::FREQUENCY | perf_file::ENABLE_ON_EXEC);
        let mut file = app(PerfFile { events, flags, period: 100, ..PerfFile::new(false) });
        for (name, id) in [("cpu_atom/cycles/", 1), ("cpu_core/cycles/", 2)] {
            file.record(78, 0, &[U64(2), U64(id), Text(name)]);
        }
        (1..=samples).for_each(|index| _ = file.sample_with(1, APP, index * 10 * MS, 1, 0x1010, &[U64(0)]));
        problem_count(&info(file.exit(APP, 1000 * MS).as_file()), "mostly_waiting")
    };
    assert_eq!((warnings(90), warnings(10)), (0, 1));
}

#[test]
fn the_kernels_walk_continues_a_stack_that_leaves_its_copy_if_the_two_agree() {
    const FRAME_STACK_AND_INSTRUCTION_POINTERS: u64 = 0x1c0;
    const KERNEL_MARK: u64 = -128_i64 as u64;
    const KERNEL_ADDRESS: u64 = 0xffff_ffff_8100_0000;
    // The copy holds one frame record, whose caller's record lies on another stack, as after Go has switched stacks.
    let frames_in = |kernel: &[u64], walk: &[u64]| {
        let mut file = app(PerfFile { register_mask: FRAME_STACK_AND_INSTRUCTION_POINTERS, ..PerfFile::new(false) });
        file.sample_type |= perf_file::REGS_USER | perf_file::STACK_USER;
        let (registers, copy) = ([2, 0x7_0000, 0x7_0000, 0x8010], [16, 0x7_1000, 0x8020, 16]);
        let chain = [&[(kernel.len() + walk.len()) as u64 + 1], kernel, &[USER_MARK], walk].concat();
        let words = [&[1, KERNEL_ADDRESS, 100 << 32 | 100, 10, 1][..], &chain, &registers, &copy].concat();
        file.mmap(100, 4, 0x8000, "//anon").feature(6, &[U32(8), Text("x86_64")]);
        file.record(9, if kernel.is_empty() { 2 } else { 1 }, &words.into_iter().map(U64).collect::<Vec<_>>());
        let joined = info(file.as_file())["stacks"]["joined"].as_u64().unwrap();
        (folded(file.as_file(), &[]).into_keys().collect::<String>(), joined)
    };
    let frames_with = |walk: &[u64]| frames_in(&[KERNEL_MARK, KERNEL_ADDRESS], walk);
    assert_eq!(frames_in(&[], &[0x8010, 0x8020, 0x8030, 0]), ("app;[anon];[anon];[anon]".to_owned(), 1));
    assert_eq!(
        frames_with(&[0x8010, 0x8020, 0x8030, 0x8040, 0]),
        ("app;[anon];[anon];[anon];[anon];[kernel]".to_owned(), 1)
    );
    let cut = ("app;[cut stack];[anon];[anon];[kernel]".to_owned(), 0);
    assert_eq!(frames_with(&[0x8010, 0x8028, 0x8030]), cut, "it disagrees with unwinding");
    assert_eq!(frames_with(&[0x8010, 0x8020, 0x8030, 0x5010]), cut, "it leaves the module");
    assert_eq!(frames_with(&[&[0x8010, 0x8020][..], &[0x8030; 125]].concat()), cut, "the kernel may have cut it");
}

#[test]
fn group_reads_weigh_each_counter_by_its_advance() {
    let (group_with_ids, mut file) = (8 | 4, app(PerfFile { events: vec![(0, 0), (0, 1)], ..PerfFile::new(false) }));
    (file.sample_type, file.read_format) = (file.sample_type | perf_file::READ, group_with_ids);
    file.sample_with(0, APP, 10, 1, 0x1010, &[2, 100, 1, 30, 2, 0].map(U64));
    file.sample_with(0, APP, 20, 1, 0x5010, &[2, 250, 1, 37, 2, 0].map(U64));
    assert_eq!(folded(file.as_file(), &[]), stacks([("app;[app]", 100), ("app;[lib.so]", 150)]));
    assert_eq!(folded(file.as_file(), &["--event", "instructions"]), stacks([("app;[app]", 30), ("app;[lib.so]", 7)]));
    assert_eq!(info(file.as_file())["samples"], 2);
}

#[test]
fn a_deferred_user_chain_joins_its_sample() {
    let mut file = app(PerfFile::new(false));
    file.sample_with(0, APP, 10, 5, 0, &[4, -128_i64 as u64, 0xffff_ffff_8100_0000, -640_i64 as u64, 77].map(U64));
    file.sideband(22, 2, APP, 11, &[77, 2, 0x5010, 0x1020].map(U64));
    assert_eq!(folded(file.as_file(), &[]), stacks([("app;[app];[lib.so];[kernel]", 5)]));
}

#[test]
fn lost_samples_are_stated_and_placed() {
    let mut file = plain(false);
    file.sideband(2, 0, APP, 25, &[U64(1), U64(9)]).sideband(13, 0, APP, 0, &[U64(9)]);
    let info = info(file.as_file());
    assert_eq!(problem_count(&info, "lost_samples"), 9);
    assert_eq!((&info["gaps"][0]["start"], &info["gaps"][0]["end"]), (&20.into(), &25.into()));
    let scratch = Scratch::new();
    scratch.write("in", file.as_file());
    assert!(scratch.run(&["report", "in"]).contains("lost samples (9)"));
    assert!(scratch.run(&["export", "in", "--to", "svg"]).contains("lost samples (9)"));
}

#[test]
fn simpleperf_names_come_from_the_file_and_split_records_are_joined() {
    let mut file = app(PerfFile::new(false));
    let whole = file.sample(APP, 10, 6, &[0x1014, 0x1031]).records.pop().unwrap();
    file.record(32772, 0, &[Bytes(&whole[..21])]).record(32772, 0, &[Bytes(&whole[21..])]).record(32773, 0, &[]);
    let symbols = [U64(0x8010), U32(0x10), Bytes(b"_ZN3app4leafEv\0"), U64(0x8020), U32(0x11), Bytes(b"main\0")];
    let entry =
        file.pack(&[&[Bytes(b"/nowhere/app\0"), U32(2), U64(0x8000), U32(2)], &symbols[..], &[U64(0)]].concat());
    file.feature(128, &[U32(entry.len() as u32), Bytes(&entry)]);
    assert_eq!(folded(file.as_file(), &[]), stacks([("app;main;app::leaf()", 6)]));
    assert_eq!(info(file.as_file())["format"], "simpleperf");
}

#[test]
fn off_cpu_time_runs_from_the_switch_to_the_return() {
    let mut file = app(PerfFile { events: vec![(1, 0), (2, 50)], ..PerfFile::new(false) });
    file.feature(129, &[Bytes(b"trace_offcpu\0true\0event_type_info\0cpu-clock,1,0\nsched:sched_switch,2,50\0")]);
    file.sample_with(1, APP, 100, 1, 0x5010, &[U64(0)]).sideband(14, 1 << 13, APP, 101, &[]).sideband(
        14,
        0,
        APP,
        900,
        &[],
    );
    file.sample(APP, 950, 50, &[0x1010]).sample_with(1, APP, 1000, 1, 0x1010, &[U64(0)]);
    assert_eq!(folded(file.as_file(), &["--event", "off-cpu"]), stacks([("app;[lib.so]", 800)]));
}

#[test]
fn hiperf_stacks_come_from_its_table() {
    let mut file = app(PerfFile { sample_id_all: false, ..PerfFile::new(false) });
    let node = |address: u64, next: u64| U64(address & ((1 << 40) - 1) | next << 40 | address & 1 << 63);
    file.feature(
        197,
        &[
            U32(1),
            U32(100),
            U32(64),
            U32(3),
            U32(7),
            node(USER_MARK, 8),
            U32(8),
            node(0x5010, 9),
            U32(9),
            node(0x1021, 0),
        ],
    );
    let symbols = [U32(1), U64(0x20), U32(8), U32(5), Bytes(b"main\0")];
    file.feature(
        192,
        &[&[U32(1), U32(13), Bytes(b"/nowhere/app\0"), U32(3), U64(0), U64(0), U32(1), Bytes(b"\0")], &symbols[..]]
            .concat(),
    );
    file.sample_with(0, APP, 10, 6, 0x5010, &[U64(0), U64(7 | 3 << 23)]);
    assert_eq!(folded(file.as_file(), &[]), stacks([("app;main;[lib.so]", 6)]));
    assert_eq!(info(file.as_file())["format"], "hiperf");
}

#[test]
fn the_number_of_threads_never_changes_the_output() {
    let (scratch, mut file) = (Scratch::new(), app(PerfFile::new(false)));
    // Enough for several parts.
    for index in 0..20_000 {
        let stack: Vec<u64> =
            (0..100).map(|depth| 0x1001 + (index * 7 + depth) % 50 + 0x4000 * (index >> (depth % 9) & 1)).collect();
        file.sample((100, 100 + index as u32 % 3), 10 + index, 1 + index % 5, &stack);
    }
    scratch.write("in", file.as_file());
    for format in ["folded", "pprof"] {
        let export = |threads| {
            scratch
                .command(PROFTRACE)
                .args(["export", "in", "--to", format])
                .env("RAYON_NUM_THREADS", threads)
                .output()
                .unwrap()
                .stdout
        };
        assert!(export("1") == export("5") && export("1").len() > 1000);
    }
    assert_eq!(scratch.folded("in", &[]).values().sum::<i64>(), 60_000);
}

#[test]
#[ignore = "needs the public corpus"]
fn the_figures_of_the_public_corpus_hold() {
    let scratch = Scratch::new();
    let report = |file: &str, options: &[&str]| {
        scratch.json(&[&["report", shared("corpus").join(file).to_str().unwrap()], options].concat())
    };
    let top = |report: serde_json::Value, key: &str| {
        (report["functions"][0]["name"].as_str().unwrap().to_owned(), report["functions"][0][key].as_i64().unwrap())
    };
    let totals = |report: serde_json::Value| (report["samples"].as_i64().unwrap(), report["total"].as_i64().unwrap());
    assert_eq!(totals(report("simpleperf/arm64-offcpu.data", &["--event", "cpu-clock"])), (208, 52_000_000));
    assert_eq!(totals(report("simpleperf/arm64-offcpu.data", &["--event", "off-cpu"])), (91, 344_124_304));
    let jit = report("simpleperf/arm64-jit-symbols.data", &["--weight", "samples"]);
    assert_eq!(top(jit, "self"), ("com.android.simpleperf.debuggable.MainActivity$1.run".to_owned(), 128));
    assert_eq!(
        top(report("simpleperf/arm64-tracepoint.data", &["--event", "sched_switch"]), "self_samples"),
        ("__schedule".to_owned(), 31)
    );
    assert_eq!(totals(report("hiperf/arm32-report-test.data", &[])), (20, 271_445));
    assert_eq!(top(report("hiperf/arm32-report-test.data", &[]), "self"), ("[ld-musl-arm.so.1]".to_owned(), 165_584));
    for (file, rows) in [("linux-perf/x86_64-6.6-group-read-lost.data", 68), ("simpleperf/x86_64-add-counter.data", 24)]
    {
        let info = scratch.json(&["info", shared("corpus").join(file).to_str().unwrap()]);
        assert_eq!(
            info["events"].as_array().unwrap().iter().map(|event| event["samples"].as_i64().unwrap()).sum::<i64>(),
            rows
        );
    }
}

#[test]
#[ignore = "needs the public corpus"]
fn every_report_and_export_works_on_every_public_file() {
    let scratch = Scratch::new();
    let manifest = std::fs::read_to_string(shared("corpus/MANIFEST.tsv")).unwrap();
    for line in manifest.lines().skip(1) {
        let path = shared("corpus").join(line.split('\t').next().unwrap());
        let path = path.to_str().unwrap();
        let info = scratch.json(&["info", path]);
        assert!(!scratch.run(&["report", path]).is_empty(), "{path}");
        let has_samples = !info["events"].as_array().unwrap().is_empty();
        for view in ["--tree", "--inverted", "--by=line", "--by=thread"].into_iter().filter(|_| has_samples) {
            scratch.run(&["report", path, view]);
        }
        let of_stacks = ["folded", "svg", "pprof"].into_iter().filter(|_| has_samples || info["slices"] != 0);
        for format in of_stacks.chain(["perfetto", "firefox"]) {
            scratch.run(&["export", path, "--to", format, "-o", "out"]);
        }
    }
}
