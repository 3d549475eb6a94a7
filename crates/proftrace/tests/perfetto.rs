//! Reading and writing Perfetto traces. The traces in `perfetto/` are encoded by Perfetto's own Python classes.

mod common;
#[path = "perfetto/rows.rs"]
mod rows;

use std::collections::BTreeMap;

use common::{Scratch, fixture, problem_count};
use proftrace_formats::protobuf::Writer;
use proftrace_formats::{Input, ReadOptions, perfetto};
use proftrace_model::Recording;
use proftrace_report::trace::TraceReport;
use serde_json::{Value, json};

fn python(scratch: &Scratch, script: &str, arguments: &[&str]) -> String {
    scratch.tool("python3", &[&[fixture(script).to_str().unwrap()], arguments].concat())
}

/// Encodes one of the traces in `perfetto/` as `trace`.
fn encode(scratch: &Scratch, name: &str, compression: &[&str]) -> Vec<u8> {
    let text = fixture(&format!("perfetto/{name}.textproto"));
    python(scratch, "perfetto/encode.py", &[&[text.to_str().unwrap(), "trace"], compression].concat());
    std::fs::read(scratch.path("trace")).unwrap()
}

fn encode_text(scratch: &Scratch, text: &str) -> Vec<u8> {
    scratch.write("text", text);
    python(scratch, "perfetto/encode.py", &["text", "part"]);
    std::fs::read(scratch.path("part")).unwrap()
}

/// What Perfetto's classes find in a file.
fn check(scratch: &Scratch, file: &str) -> Value {
    serde_json::from_str(&python(scratch, "perfetto/check.py", &[file])).unwrap()
}

fn try_read(bytes: &[u8], options: &ReadOptions) -> proftrace_formats::Result<Recording> {
    proftrace_formats::read(&Input::from_bytes(bytes.to_vec())?, options)
}

fn read(bytes: &[u8]) -> Recording {
    try_read(bytes, &ReadOptions::default()).unwrap()
}

/// Exports a file as `out` and reads that.
fn export(scratch: &Scratch, file: &str, options: &[&str]) -> Recording {
    scratch.run(&[&["export", file, "--to", "perfetto", "-o", "out"], options].concat());
    read(&std::fs::read(scratch.path("out")).unwrap())
}

fn stacks<const N: usize>(lines: [(&str, i64); N]) -> BTreeMap<String, i64> {
    lines.into_iter().map(|(stack, value)| (stack.to_owned(), value)).collect()
}

const SYSTEM_TRACE: &str = "\
# tracer: nop
 <idle>-0  (-----) [001] d..2 1.000000: sched_switch: prev_comm=swapper/1 prev_pid=0 prev_prio=120 prev_state=R ==> next_comm=ui next_pid=11 next_prio=120
     ui-11 (   10) [001] ...1 1.100000: tracing_mark_write: C|10|queue|7
     ui-11 (   10) [001] ...1 1.200000: tracing_mark_write: B|10|draw
     ui-11 (   10) [001] d..2 1.300000: sched_switch: prev_comm=ui prev_pid=11 prev_prio=120 prev_state=R+ ==> next_comm=io next_pid=12 next_prio=110
 <idle>-0  (-----) [000] d..2 1.300000: sched_switch: prev_comm=swapper/0 prev_pid=0 prev_prio=120 prev_state=R ==> next_comm=ui next_pid=11 next_prio=120
     io-12 (   10) [001] ...1 1.400000: vendor_event: level=-5 what=high
     io-12 (   10) [001] d..2 1.600000: sched_switch: prev_comm=io prev_pid=12 prev_prio=110 prev_state=D ==> next_comm=swapper/1 next_pid=0 next_prio=120
     ui-11 (   10) [000] ...1 1.700000: tracing_mark_write: E|10
     ui-11 (   10) [000] d..2 1.800000: sched_switch: prev_comm=ui prev_pid=11 prev_prio=120 prev_state=S ==> next_comm=swapper/0 next_pid=0 next_prio=120
";

#[test]
fn an_exported_system_trace_reads_back_the_same() {
    let scratch = Scratch::new();
    scratch.write("trace.txt", SYSTEM_TRACE);
    let (original, exported) = (read(SYSTEM_TRACE.as_bytes()), export(&scratch, "trace.txt", &[]));
    assert_eq!(exported.trace.kernel.counts(), original.trace.kernel.counts());
    assert_eq!(rows::states(&exported), rows::states(&original));
    assert_eq!(rows::slices(&exported), ["1200000000+500000000 ui/ draw"]);
    assert!(rows::events(&exported).contains(&"1400000000 cpu1 12 vendor_event level=-5 what='high'".to_owned()));
    assert_eq!(exported.problems.iter().count(), 0);
}

#[test]
fn a_cut_keeps_names_and_the_state_at_the_cut() {
    let scratch = Scratch::new();
    scratch.write("trace.txt", SYSTEM_TRACE);
    let cut = export(&scratch, "trace.txt", &["--start", "0.5", "--end", "0.75"]);
    assert_eq!(
        rows::states(&cut),
        ["ui 1500000000+-1 Running", "io 1500000000+100000000 Running", "io 1600000000+-1 D"]
    );
    assert_eq!(rows::slices(&cut), ["1500000000+200000000 ui/ draw"]);
    assert_eq!(rows::counters(&cut), ["1500000000 [process 10]/queue 7"]);
    assert_eq!(cut.problems.iter().count(), 0);
}

#[test]
fn totals_become_samples_and_keep_their_values() {
    let scratch = Scratch::new();
    scratch.write("small.folded", "main;parse 3\nmain;draw;line 2\n");
    assert_eq!(export(&scratch, "small.folded", &[]).profile.sample_records, 5);
    assert_eq!(scratch.folded("out", &[]), stacks([("main;parse", 3), ("main;draw;line", 2)]));
}

#[test]
fn overlapping_slices_negative_times_and_flows_into_earlier_slices_survive_export() {
    let scratch = Scratch::new();
    let events = json!([
        {"ph": "X", "pid": "p", "tid": "a", "ts": -10, "dur": 30, "name": "wait"},
        {"ph": "X", "pid": "p", "tid": "a", "ts": 15, "dur": 10, "name": "overlap"},
        {"ph": "X", "pid": "p", "tid": "b", "ts": 0, "dur": 5, "name": "post", "args": {"n": 0.5}},
        {"ph": "s", "pid": "p", "tid": "b", "ts": 1, "id": 1, "name": "f", "cat": "c"},
        {"ph": "f", "pid": "p", "tid": "a", "ts": 2, "id": 1, "name": "f", "cat": "c", "bp": "e"},
    ]);
    scratch.write("trace.json", events.to_string());
    let exported = export(&scratch, "trace.json", &[]);
    assert_eq!(rows::slices(&exported), ["0+30000 a/ wait", "10000+5000 b/ post n=0.5", "25000+10000 a/ overlap"]);
    assert_eq!(rows::flows(&exported), ["post -> wait"]);
}

#[test]
fn the_count_of_unreadable_logs_is_a_running_total() {
    let mut trace = Writer::default();
    for total in [2, 5, 5] {
        trace.message(1, |packet| {
            _ = packet.uint(10, 1).message(39, |log| _ = log.message(2, |stats| _ = stats.uint(2, total)))
        });
    }
    assert_eq!(read(&trace.bytes).problems.count("unreadable_logs"), 5);
}

#[test]
fn every_prefix_gives_what_it_holds() {
    let scratch = Scratch::new();
    scratch.write("trace.txt", SYSTEM_TRACE);
    export(&scratch, "trace.txt", &[]);
    let whole = std::fs::read(scratch.path("out")).unwrap();
    let first_packet = 2 + usize::from(whole[1]);
    let events = |length| read(&whole[..length]).trace.kernel.order.len();
    assert!((first_packet..=whole.len()).map(events).is_sorted());
    assert!((1..9).contains(&events(whole.len() - 1)));
    assert_eq!(read(&whole[..whole.len() - 1]).problems.count("truncated_file"), 1);
}

#[test]
fn reading_resumes_at_the_marker_after_damage() {
    let instant = |name: &str, out: &mut Writer| {
        out.message(1, |out| _ = out.uint(8, 5).uint(10, 1).message(11, |out| _ = out.uint(9, 3).bytes(23, name)));
    };
    let mut file = Writer::default();
    instant("before", &mut file);
    file.bytes.extend([0; 100]);
    file.message(1, |out| _ = out.bytes(36, 0x82477a76_b28d_42ba_81dc_33326d57a079_u128.to_be_bytes()));
    instant("after", &mut file);
    let recording = read(&file.bytes);
    assert_eq!(rows::slices(&recording), ["5+0 Global/ before", "5+0 Global/ after"]);
    assert_eq!(recording.problems.count("damaged_bytes"), 121);
}

#[test]
fn other_files_that_start_with_the_same_byte_are_not_taken_for_traces() {
    let scratch = Scratch::new();
    scratch.write("a.folded", "main;work 3\n");
    scratch.run(&["export", "a.folded", "--to", "pprof", "-o", "a.pb.gz"]);
    assert!(!perfetto::sniff(&Input::open(&scratch.path("a.pb.gz")).unwrap()));
    for blank_lines in 1..12 {
        for text in
            [SYSTEM_TRACE, "main;work 3\n", "[{\"ph\": \"X\", \"ts\": 1}]", "é;ü 1\n", "\tperf 12 1.0: cycles:\n"]
        {
            assert!(!perfetto::sniff(("\n".repeat(blank_lines) + &text.repeat(30)).as_bytes()), "{text}");
        }
    }
}

#[test]
#[ignore = "needs the perfetto package from PyPI"]
fn kernel_events_keep_their_fields_and_their_losses() {
    let scratch = Scratch::new();
    let original = read(&encode(&scratch, "kernel", &[]));
    for recording in [&original, &export(&scratch, "trace", &[])] {
        assert_eq!(
            rows::events(recording),
            [
                "1000 cpu0 -1 sched_switch prev_comm='' prev_pid=-1 prev_prio=0 prev_state=0 next_comm='worker' next_pid=11 next_prio=120",
                "1010 cpu0 11 print buf='B|10|load'",
                "1020 cpu0 11 sys_enter id=0 args0=3 args1=18446744073709551615",
                "1030 cpu0 11 sys_exit id=0 ret=-11",
                "1040 cpu0 11 vendor_event level=-5 what='a b'",
                "1100 cpu0 11 sched_waking comm='io' pid=12 prio=-1 target_cpu=1",
                "1200 cpu1 0 sched_switch prev_comm='swapper/1' prev_pid=0 prev_prio=120 prev_state=0 next_comm='io' next_pid=12 next_prio=-1",
                "1250 cpu1 12 cpu_frequency state=900000 cpu_id=1",
                "1300 cpu0 11 print buf='E|10'",
                "1400 cpu0 11 sched_switch prev_comm='worker' prev_pid=11 prev_prio=120 prev_state=2 next_comm='swapper/0' next_pid=0 next_prio=120",
                "1500 cpu0 0 sched_blocked_reason pid=11 caller='io_schedule' io_wait=1",
                "9000 cpu1 12 sched_switch prev_comm='io' prev_pid=12 prev_prio=-1 prev_state=1 next_comm='swapper/1' next_pid=0 next_prio=120",
            ]
        );
        let gaps: Vec<_> = recording.problems.gaps.iter().map(|gap| (gap.cpu, gap.start, gap.end)).collect();
        assert_eq!(gaps, [(Some(1), 1250, 9000)]);
        assert!(rows::states(recording).contains(&"io 1200+50 Running".to_owned()), "{:?}", rows::states(recording));
        let worker = recording.tasks.thread_at(11, 1000).unwrap();
        assert_eq!(recording.process_name(recording.tasks.threads[worker].process), "/bin/shop");
    }
    let kinds = ["lost_events", "overwritten_chunks", "unknown_ftrace_events"];
    assert_eq!(kinds.map(|kind| original.problems.count(kind)), [7, 3, 1]);
    assert_eq!(check(&scratch, "out")["events"], scratch.json(&["info", "trace"])["trace_events"]);
}

#[test]
#[ignore = "needs the perfetto package from PyPI"]
fn a_trace_can_describe_its_own_events_and_use_another_clock() {
    let scratch = Scratch::new();
    let mut bytes = encode_text(
        &scratch,
        r#"packet { trusted_packet_sequence_id: 1 ftrace_events { generic_event_descriptors {
            field_id: 65536 event_descriptor: "\n\x03fan\x12\x09\n\x03rpm\x18\x01\x28\x03" } } }
        packet { trusted_packet_sequence_id: 1 ftrace_events { cpu: 2 event { timestamp: 10 pid: 1 cpu_idle { state: 1 } }
            ftrace_clock: FTRACE_CLOCK_LOCAL ftrace_timestamp: 100 boot_timestamp: 600 } }"#,
    );
    let mut more = Writer::default();
    for number in [65536, 70000] {
        let event = |out: &mut Writer| _ = out.uint(1, 700).uint(2, 1).message(number, |out| _ = out.int(1, -3));
        more.message(1, |out| _ = out.message(1, |out| _ = out.message(2, event)));
    }
    bytes.extend(more.bytes);
    assert_eq!(
        rows::events(&read(&bytes)),
        ["510 cpu2 1 cpu_idle state=1", "700 cpu0 1 fan rpm=-3", "700 cpu0 1 event_70000 field_1=-3"]
    );
}

#[test]
#[ignore = "needs the perfetto package from PyPI, and zstd"]
fn track_events_give_slices_counters_and_flows() {
    let scratch = Scratch::new();
    let originals = [&[][..], &["deflate"], &["zstd"]].map(|method| read(&encode(&scratch, "track_events", method)));
    for recording in originals.iter().chain([&export(&scratch, "trace", &[])]) {
        assert_eq!(
            rows::slices(recording),
            [
                "12000+5000 ui/ outer data.urls[0]='a' data.big=18446744073709551615 ok=true",
                "14000+0 ui/ >tick",
                "20000+10000 shop/network fetch",
                "41000+4000 old/ first",
                "42000+8000 [process 20]/job job",
                "43000+4000 old/ second",
                "60000+0 ui/ renamed",
            ]
        );
        assert_eq!(
            rows::counters(recording),
            [
                "1 Global/level -5 m",
                "2 Global/level 0.25 m",
                "3 Global/level 9007199254740993 m",
                "12000 ui/thread_time 5000 ns",
                "17000 ui/thread_time 7000 ns",
            ]
        );
        assert_eq!(rows::flows(recording), ["outer -> fetch"]);
    }
    assert_eq!(["lost_packets", "unresolved_packets"].map(|kind| originals[0].problems.count(kind)), [1, 1]);
    assert_eq!(check(&scratch, "out")["slices"].as_object().unwrap().len(), 7);
}

#[test]
#[ignore = "needs the perfetto package from PyPI"]
fn track_events_give_one_report_whether_stored_or_added_up() {
    let scratch = Scratch::new();
    let more = "packet { timestamp: 80000 track_event { type: TYPE_SLICE_END flow_ids: 5 } }
        packet { timestamp: 90000 track_event { type: TYPE_COUNTER track_uuid: 5 counter_value: 4 } }
        packet { timestamp: 50 track_event { type: TYPE_COUNTER track_uuid: 5 counter_value: 3 } }
        packet { timestamp: 60 track_event { name: 'heap' legacy_event { phase: 67 }
          debug_annotations { name: 'used' int_value: 8 } } }";
    // Chrome puts an event's type (9) before its annotations (4), which Python never does. This one nests too deeply.
    let message = |field, inner: &[u8]| Writer::default().bytes(field, inner).bytes.clone();
    let deep = (0..40).fold(Writer::default().uint(4, 1).bytes.clone(), |inner, _| message(12, &inner));
    let instant = message(1, &message(11, &Writer::default().uint(9, 3).bytes(4, deep).bytes));
    let trace = [encode(&scratch, "track_events", &[]), encode_text(&scratch, more), instant].concat();
    let [stored, added_up] = [false, true].map(|totals_only| {
        let recording =
            try_read(&trace, &ReadOptions { totals_only, without_details: totals_only, ..ReadOptions::default() })
                .unwrap();
        assert_eq!(recording.trace.counters.len(), if totals_only { 1 } else { 8 });
        assert_eq!(["unread_event_details", "unbound_flow_events"].map(|kind| recording.problems.count(kind)), [1, 1]);
        assert_eq!(recording.span, Some(1..90000));
        serde_json::to_value(TraceReport::new(&recording, usize::MAX)).unwrap()
    });
    assert_eq!(stored, added_up);
    let level = json!({"name": "level", "owner": "", "count": 5, "min": -5, "max": 9007199254740993_i64, "last": 4});
    assert_eq!(added_up["counters"][0], level);
}

#[test]
#[ignore = "needs the perfetto package from PyPI"]
fn android_sources_give_stages_frames_counters_and_logs() {
    let scratch = Scratch::new();
    let original = read(&encode(&scratch, "android", &[]));
    assert_eq!(
        rows::slices(&original),
        [
            "60+5 game/Vulkan vkQueueSubmit queue=3 submission_id=1",
            "100+20 Gpu(0)/Graphics Binning pid=10 event_id=1 context=9 render_pass=7 render_pass_name='shadows' width='640'",
            "110+30 Gpu(1)/Compute Dispatch event_id=2",
            "200+40 game/Actual Timeline Main on_time_finish=false gpu_composition=false",
            "210+10 game/Actual Timeline Main on_time_finish=true gpu_composition=false",
            "250+-1 game/Expected Timeline display frame",
        ]
    );
    assert_eq!(
        rows::counters(&original),
        [
            "40 game/mem.vm_rss 2048 bytes",
            "40 game/oom_score_adj -900",
            "41 Global/meminfo.mem_free 3072 bytes",
            "70 game/vulkan.type1.allocated 100 bytes",
            "71 game/vulkan.type1.allocated 70 bytes",
            "120 Gpu(0)/Read 1.5 byte/second",
        ]
    );
    assert_eq!(original.problems.count("unread_packets"), 1);
    for recording in [&original, &export(&scratch, "trace", &[])] {
        assert_eq!(rows::logs(recording), ["10 game 4 am_gc: ms=3", "20 game 5 Game: slow", "30 [unknown] 6 gl: hang"]);
        assert_eq!(
            rows::frames(recording),
            [
                "5/6 actual=true present=2 [\"app deadline missed\"]",
                "7/8 actual=true present=1 []",
                "8/8 actual=false present=0 []"
            ]
        );
    }
    assert_eq!(check(&scratch, "out")["processes"], json!({"10": "game"}));
    let stages = |file| scratch.json(&["report", file])["trace"]["gpu_stages"].clone();
    assert_eq!(stages("out").as_array().unwrap().len(), 2);
    assert_eq!(stages("out"), stages("trace"));
}

#[test]
#[ignore = "needs the perfetto package from PyPI"]
fn samples_take_appended_symbols_maps_and_art_annotations() {
    let scratch = Scratch::new();
    let mut bytes = encode(&scratch, "samples", &[]);
    // A build id is raw bytes in a string field, which the Python classes refuse.
    let symbols = encode_text(
        &scratch,
        r#"packet { module_symbols { path: "/base.apk!libx.so" build_id: "??" address_symbols { address: 64
            lines { function_name: "inlined" } lines { function_name: "outer" } } } }"#,
    );
    let build_id = symbols.windows(2).position(|pair| pair == b"??").unwrap();
    bytes.extend([&symbols[..build_id], b"\xab\xcd", &symbols[build_id + 2..]].concat());
    bytes.extend(perfetto::deobfuscation_packets("com.shop", "com.shop.Cart -> a.b:\n    void add() -> c\n").unwrap());
    scratch.write("trace", &bytes);
    let managed = "com.shop;art::Invoke();com.shop.Cart.add [aot];nterp_helper [common-frame-interp];Hot.loop [jit];\
        art::Invoke() [common-frame];art_jni_trampoline [common-frame];art::Invoke()";
    let native = "worker;[cut stack];[base.apk!libx.so];outer;inlined";
    export(&scratch, "trace", &[]);
    for file in ["trace", "out"] {
        assert_eq!(
            scratch.folded(file, &["--event", "cpu-clock"]),
            stacks([(managed, 10_000_000), (native, 10_000_000)])
        );
        assert_eq!(scratch.folded(file, &["--event", "cache-misses"]), stacks([("worker;copy_page", 1000)]));
    }
    let info = scratch.json(&["info", "trace"]);
    assert_eq!(info["samples"], 4);
    assert_eq!(["lost_samples", "skipped_samples"].map(|kind| problem_count(&info, kind)), [4, 1]);

    let options = ReadOptions { perfetto: perfetto::Options { art_annotations: false }, ..ReadOptions::default() };
    let plain = try_read(&bytes, &options).unwrap();
    assert_eq!(plain.profile.events[0].samples.time, [5100, 5200]);
    assert!(plain.strings.find("Hot.loop").is_some() && plain.strings.find("Hot.loop [jit]").is_none());
}

#[test]
#[ignore = "needs the perfetto package from PyPI, and lld"]
fn frames_are_named_from_binaries_with_or_without_a_load_bias() {
    let scratch = Scratch::new();
    scratch.write("lib.c", "int first(int x) { return x * 3; }\nint second(int x) { return x - 7; }\n");
    std::fs::create_dir(scratch.path("symbols")).unwrap();
    let flags =
        ["-O1", "-g", "-shared", "-fPIC", "-fuse-ld=lld", "-Wl,--build-id=0xaabbccdd", "lib.c", "-o", "symbols/lib.so"];
    scratch.tool("cc", &flags);
    let hex = |word: &str| u64::from_str_radix(word.trim_start_matches("0x"), 16).unwrap();
    let words = |text: String, wanted: &str| -> Vec<String> {
        text.lines().find(|line| line.contains(wanted)).unwrap().split_whitespace().map(str::to_owned).collect()
    };
    let address = hex(&words(scratch.tool("nm", &["symbols/lib.so"]), " second")[0]);
    let code = words(scratch.tool("readelf", &["-lW", "symbols/lib.so"]), " R E ");
    let true_bias = hex(&code[2]) - hex(&code[1]);
    assert_ne!(true_bias, 0);
    for bias in [true_bias, 0] {
        let trace = encode_text(
            &scratch,
            &format!(
                r#"packet {{ trusted_packet_sequence_id: 1 sequence_flags: 1 timestamp: 1 interned_data {{
                    mapping_paths {{ iid: 1 str: "lib.so" }} build_ids {{ iid: 1 str: "\xaa\xbb\xcc\xdd" }}
                    mappings {{ iid: 1 path_string_ids: 1 build_id: 1 load_bias: {bias} }}
                    frames {{ iid: 1 mapping_id: 1 rel_pc: {} }} callstacks {{ iid: 1 frame_ids: 1 }} }}
                    perf_sample {{ pid: 5 tid: 5 callstack_iid: 1 }} }}"#,
                address - true_bias + bias
            ),
        );
        assert_eq!(scratch.folded("part", &[]), stacks([("[thread 5];[lib.so]", 1)]));
        export(&scratch, "part", &[]);
        let options = ReadOptions { sympaths: vec![scratch.path("symbols")], ..ReadOptions::default() };
        let symbols = perfetto::symbol_packets(&Input::from_bytes(trace.clone()).unwrap(), &options).unwrap();
        scratch.write("symbolized", [trace, symbols].concat());
        for (file, options) in
            [("part", &["--sympath", "symbols"][..]), ("out", &["--sympath", "symbols"]), ("symbolized", &[])]
        {
            assert_eq!(scratch.folded(file, options), stacks([("[thread 5];second", 1)]), "{file} with bias {bias}");
        }
    }
}

#[test]
#[ignore = "needs the perfetto package from PyPI"]
fn perfettos_classes_read_exports() {
    let scratch = Scratch::new();
    scratch.write("trace.txt", SYSTEM_TRACE);
    export(&scratch, "trace.txt", &[]);
    let found = check(&scratch, "out");
    assert_eq!(found["events"], json!({"sched_switch": 5, "print": 3, "vendor_event": 1}));
    assert_eq!(found["switches"][2], json!([1_300_000_000, 1, 11, 256, "io"]));
    assert_eq!([&found["threads"]["11"], &found["threads"]["12"]], ["ui", "io"]);

    scratch.write("small.folded", "main;parse 3\nmain;draw;line 2\n");
    export(&scratch, "small.folded", &[]);
    assert_eq!(check(&scratch, "out")["stacks"], json!({"main;parse": 3, "main;draw;line": 2}));
}

#[test]
#[ignore = "needs the perfetto package from PyPI"]
fn no_changed_byte_makes_reading_or_writing_panic() {
    let scratch = Scratch::new();
    for name in ["kernel", "track_events", "samples", "android"] {
        let whole = encode(&scratch, name, &[]);
        let mut readable = 0;
        for (position, byte) in (0..whole.len()).zip([0x00, 0xff, 0x7f].into_iter().cycle()) {
            let changed = [&whole[..position], &[byte], &whole[position + 1..]].concat();
            if let Ok(recording) = try_read(&changed, &ReadOptions::default()) {
                perfetto::write(&recording, &mut std::io::sink()).unwrap();
                readable += 1;
            }
        }
        assert!(readable > whole.len() / 2, "{name}");
    }
}

#[test]
#[ignore = "needs the perfetto package from PyPI, in the version that the table names"]
fn the_table_of_names_is_fresh() {
    let generated = python(&Scratch::new(), "../../../tools/perfetto_names.py", &[]);
    let committed = include_str!("../../formats/src/perfetto/names.txt");
    assert!(generated == committed, "run tools/perfetto_names.py > crates/formats/src/perfetto/names.txt");
}
