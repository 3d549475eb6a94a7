//! Kernel traces as text, HTML and trace.dat, and what `report` says about them.

mod common;
#[path = "traces/trace_dat.rs"]
mod trace_dat;

use std::io::Write;

use common::{Scratch, problem_count, shared};
use proftrace_formats::{Input, ReadOptions};
use proftrace_model::trace::{DisplayFrame, Owner, SliceLabel, TaskState, Track, TrackKind, Value};
use proftrace_model::{Recording, Selection, StringId};
use serde_json::json;
use trace_dat::TraceDat;

const MS: i64 = 1_000_000;

fn read(bytes: impl Into<Vec<u8>>) -> Recording {
    proftrace_formats::read(&Input::from_bytes(bytes.into()).unwrap(), &ReadOptions::default()).unwrap()
}

/// A line of the kernel's `trace` file, at a time in milliseconds.
fn line(task: &str, cpu: u32, time: i64, event: &str) -> String {
    format!("{task:>22} [{cpu:03}] d..2. {}.{:03}000: {event}\n", time / 1000, time % 1000)
}

/// Tasks are written `name-tid`.
fn switch(cpu: u32, time: i64, from: &str, state: &str, to: &str) -> String {
    let ((from_name, from_tid), (name, tid)) = (from.rsplit_once('-').unwrap(), to.rsplit_once('-').unwrap());
    let previous = format!("prev_comm={from_name} prev_pid={from_tid} prev_prio=120 prev_state={state}");
    line(from, cpu, time, &format!("sched_switch: {previous} ==> next_comm={name} next_pid={tid} next_prio=120"))
}

fn wake(cpu: u32, time: i64, waker: &str, woken: &str) -> String {
    let (name, tid) = woken.rsplit_once('-').unwrap();
    line(waker, cpu, time, &format!("sched_waking: comm={name} pid={tid} prio=120 target_cpu=000"))
}

fn mark(task: &str, time: i64, text: &str) -> String {
    line(task, 0, time, &format!("tracing_mark_write: {text}"))
}

const IDLE: &str = "swapper-0";

/// One CPU for 100 ms. `app` runs 40, is blocked 20, waits 10 for the CPU, and runs 20; `io` runs 30 and wakes it.
fn story() -> String {
    [
        switch(0, 1000, IDLE, "R", "app-10"),
        mark("app-10", 1005, "B|10|frame"),
        line("app-10", 0, 1005, "cpu_frequency: state=1000000 cpu_id=0"),
        mark("app-10", 1010, "B|10|draw"),
        mark("app-10", 1015, "C|10|queue|3"),
        mark("app-10", 1020, "E|10"),
        switch(0, 1040, "app-10", "D", "io-11"),
        wake(0, 1060, "io-11", "app-10"),
        switch(0, 1070, "io-11", "S", "app-10"),
        line("app-10", 0, 1075, "cpu_frequency: state=2000000 cpu_id=0"),
        mark("app-10", 1085, "E|10"),
        switch(0, 1090, "app-10", "S", IDLE),
        line(IDLE, 0, 1100, "cpu_idle: state=0 cpu_id=0"),
    ]
    .concat()
}

fn report(text: impl AsRef<[u8]>, options: &[&str]) -> serde_json::Value {
    let scratch = Scratch::new();
    scratch.write("trace", text);
    scratch.json(&[&["report", "trace"], options].concat())
}

/// Each state of one thread, with its start and duration in milliseconds.
fn states(recording: &Recording, tid: i64) -> Vec<(&'static str, i64, i64)> {
    let all = recording.thread_states();
    let own = all.iter().filter(|span| recording.tasks.threads[span.thread].tid == tid);
    own.map(|span| (span.state.name(), span.time / MS, span.duration.div_euclid(MS))).collect()
}

/// Each slice's name, depth, start and duration in milliseconds, by track and time.
fn slices(recording: &Recording) -> Vec<(&str, u32, i64, i64)> {
    let rows = recording.trace.slice_order.iter().map(|id| recording.trace.slices.get(id.0 as usize));
    rows.map(|slice| (&recording.strings[slice.name], slice.depth, slice.time / MS, slice.duration.div_euclid(MS)))
        .collect()
}

/// Each event as its name and fields, with texts quoted.
fn events(recording: &Recording) -> Vec<String> {
    let kernel = &recording.trace.kernel;
    let show = |event: &proftrace_model::trace::EventRef| {
        let table = &kernel.tables[event.kind];
        let fields = table.fields.iter().map(|field| match field.values.get(event.row as usize) {
            Value::Null => String::new(),
            Value::Text(text) => format!(" {}={:?}", field.name, &recording.strings[text]),
            Value::Int(number) => format!(" {}={number}", field.name),
            other => format!(" {}={other:?}", field.name),
        });
        [table.name.clone()].into_iter().chain(fields).collect()
    };
    kernel.order.iter().map(show).collect()
}

#[test]
fn the_report_accounts_for_a_known_story() {
    let trace = &report(story(), &[])["trace"];
    assert_eq!(trace["cpus"], json!([{"cpu": 0, "busy_ns": 90 * MS, "idle_ns": 10 * MS, "runs": 3}]));
    let times = ["running_ns", "runnable_ns", "sleeping_ns", "blocked_ns"].map(|key| trace["threads"][0][key].clone());
    assert_eq!(times, [60 * MS, 10 * MS, 10 * MS, 20 * MS]);
    assert_eq!((&trace["processes"][0]["name"], &trace["processes"][0]["pid"]), (&json!("app"), &json!(10)));
    let worst = &trace["worst_wakeups"][0];
    assert_eq!((&worst["latency_ns"], &worst["waker"]["name"]), (&json!(10 * MS), &json!("io")));
    assert_eq!(trace["cpu_frequency"][0]["residency_ns"], json!({"1000000": 70 * MS, "2000000": 25 * MS}));
    assert_eq!(["total_ns", "self_ns"].map(|key| trace["slices"][0][key].clone()), [80 * MS, 70 * MS]);
    assert!(trace.get("frames").is_none() && trace.get("gpu_stages").is_none());
}

#[test]
fn frames_and_gpu_stages_are_summed() {
    let mut recording = Recording::default();
    let Recording { trace, strings, tasks, .. } = &mut recording;
    let queue = trace.tracks.intern(Track::new(Owner::Gpu(0), TrackKind::GpuQueue, strings.intern("graphics")));
    let frames = trace.tracks.intern(Track::new(Owner::Process(tasks.process(7)), TrackKind::Frames, StringId::EMPTY));
    for (time, duration, jank) in [(0, 8, 1), (16, 30, 64)] {
        trace.complete(queue, time * MS, 2 * MS, strings.intern("binning").into());
        let slice = trace.complete(frames, time * MS, duration * MS, SliceLabel::default());
        trace.frames.push(DisplayFrame { slice, actual: true, jank, ..DisplayFrame::default() });
    }
    recording.finish_trace();
    recording.finish();
    let report = serde_json::to_value(proftrace_report::trace::TraceReport::new(&recording, 10)).unwrap();
    assert_eq!(json!(["count", "janky"].map(|key| &report["frames"][0][key])), json!([2, 1]));
    let janky = json!(["at_ns", "duration_ns", "causes"].map(|key| &report["janky_frames"][0][key]));
    assert_eq!(janky, json!([16 * MS, 30 * MS, ["app deadline missed"]]));
    let stage = json!(["queue", "stage", "total_ns"].map(|key| &report["gpu_stages"][0][key]));
    assert_eq!(stage, json!(["graphics", "binning", 4 * MS]));
}

#[test]
fn slices_export_as_stacks_weighed_by_self_time() {
    let scratch = Scratch::new();
    scratch.write("trace", story());
    let expected = [("app;frame".to_owned(), 70 * MS), ("app;frame;draw".to_owned(), 10 * MS)];
    assert_eq!(scratch.folded("trace", &["--event", "slices"]), expected.into());
}

#[test]
fn a_window_keeps_the_state_at_the_cut() {
    let mut recording = read(story());
    recording.narrow(&Selection { window: Some(1050 * MS..1080 * MS), threads: None });
    assert_eq!(states(&recording, 10), [("D", 1050, 10), ("R", 1060, 10), ("Running", 1070, 10)]);
    assert_eq!(slices(&recording), [("frame", 0, 1050, 30)]);
    assert_eq!(recording.trace.counters.value, [1_000_000, 3, 2_000_000].map(Value::Int));
    let lead_in: Vec<_> = recording.trace.lead_in.counts().into_iter().collect();
    let expected = [("cpu_frequency", 1), ("print", 2), ("sched_switch", 2)];
    assert_eq!(lead_in, expected.map(|(name, count)| (name.to_owned(), count)));
    assert_eq!(report(story(), &["--marker", "draw"])["trace"]["slices"][0]["total_ns"].as_i64().unwrap() / MS, 10);
}

#[test]
fn an_exported_window_reads_back_with_the_state_at_the_cut() {
    let scratch = Scratch::new();
    let earlier = [("a-1", "b-2"), ("b-2", "c-3"), ("c-3", "b-2"), ("b-2", "c-3"), ("c-3", IDLE)];
    let earlier: String = (900..).zip(earlier).map(|(time, (from, to))| switch(0, time, from, "S", to)).collect();
    scratch.write("trace", earlier + &story());
    scratch.run(&["export", "trace", "--start", "150ms", "--end", "195ms", "--to", "perfetto", "-o", "cut"]);
    let cut = read(std::fs::read(scratch.path("cut")).unwrap());
    let lasting = |tid| states(&cut, tid).into_iter().filter(|state| state.2 != 0).collect::<Vec<_>>();
    assert_eq!(lasting(10), [("D", 1050, 10), ("R", 1060, 10), ("Running", 1070, 20), ("S", 1090, -1)]);
    assert_eq!(lasting(1), [("S", 1050, -1)]);
    assert_eq!(slices(&cut), [("frame", 0, 1050, 35)]);
    assert_eq!(cut.problems.count("missing_switches"), 0);
    let runs = |arguments: &[&str]| scratch.json(arguments)["trace"]["cpus"][0]["runs"].clone();
    assert_eq!([runs(&["report", "cut"]), runs(&["report", "trace", "--start", "150ms", "--end", "195ms"])], [2, 2]);
}

#[test]
fn a_reused_number_is_another_thread() {
    let first = [switch(0, 1000, IDLE, "R", "old-500"), mark("old-500", 1001, "I|100|hello")].concat();
    let second = [switch(0, 1030, IDLE, "R", "new-500"), mark("new-500", 1031, "I|200|hello")].concat();
    let end = switch(0, 1035, "new-500", "S", IDLE);
    let exit = switch(0, 1010, "old-500", "X", IDLE);
    let fork = line("b-200", 1, 1020, "task_newtask: pid=500 comm=b clone_flags=3d0f00 oom_score_adj=0");
    for between in [exit.clone(), exit + &fork, switch(0, 1010, "old-500", "S", IDLE) + &fork] {
        let threads = &report([&*first, &between, &second, &end].concat(), &[])["trace"]["threads"];
        let rows = [0, 1].map(|row| json!(["name", "tid", "pid", "running_ns"].map(|key| &threads[row][key])));
        assert_eq!(rows, [json!(["old", 500, 100, 10 * MS]), json!(["new", 500, 200, 5 * MS])], "{between}");
    }
}

#[test]
fn no_state_stretches_across_lost_events() {
    for notice in ["CPU:0 [LOST 70 EVENTS]\n", "CPU:0 [70 EVENTS DROPPED]\n"] {
        let text = [
            switch(0, 1000, "a-1", "S", "b-2"),
            switch(1, 1000, IDLE, "R", "c-3"),
            mark("b-2", 1010, "B|2|open"),
            notice.to_owned(),
            mark("b-2", 1500, "E|2"),
            switch(0, 1510, "b-2", "S", "a-1"),
            switch(1, 1520, "c-3", "S", IDLE),
        ]
        .concat();
        let recording = read(text.clone());
        assert_eq!(states(&recording, 1), [("S", 1000, 10), ("Running", 1510, -1)]);
        assert_eq!(states(&recording, 2), [("Running", 1000, 10), ("S", 1510, -1)]);
        assert_eq!(states(&recording, 3)[0], ("Running", 1000, 520));
        assert_eq!(slices(&recording), [("open", 0, 1010, -1)]);
        assert_eq!(problem_count(&report(text, &[]), "lost_events"), 70);
    }
}

#[test]
fn a_trace_of_one_thread_claims_no_time_for_the_others() {
    let text: String = (0..5).map(|index| switch(0, 1000 + 10 * index, "a-1", "S", "b-2")).collect();
    let recording = read(text);
    assert_eq!(recording.thread_states().len(), 0);
    assert_eq!(recording.problems.count("missing_switches"), 4);
}

#[test]
fn a_compact_switch_gets_the_current_name_of_the_thread_that_leaves() {
    let rename = line("old-5", 0, 1001, "task_rename: pid=5 oldcomm=old newcomm=new oom_score_adj=0");
    let compact = switch(0, 1002, "old-5", "S", IDLE).replace("=old prev_pid=5", "= prev_pid=-1");
    let recording = read(switch(0, 1000, IDLE, "R", "old-5") + &rename + &compact);
    assert!(events(&recording)[2].starts_with(r#"sched_switch prev_comm="new" prev_pid=5 "#));
}

#[test]
fn awkward_task_names_are_read_exactly() {
    for name in ["pool worker-3", "[net 0]", "a-1 [002]", "x", "42", "a: b=1 (c)"] {
        let task = format!("{name}-77");
        let texts = [
            line(&task, 5, 1000, "irq_handler_exit: irq=1"),
            switch(5, 1000, &task, "S", IDLE),
            line(&task, 5, 1000, &format!("sched_switch: {name}:77 [120] S ==> swapper/5:0 [120]")),
        ];
        for text in texts {
            let recording = read(text.clone() + &line("<...>-77", 5, 1001, "irq_handler_exit: irq=1"));
            let table = &recording.trace.kernel.tables[recording.trace.kernel.order[0].kind];
            assert_eq!((&*recording.thread_name(table.thread[0]), table.tid[0], table.cpu[0]), (name, 77, 5), "{text}");
        }
    }
}

#[test]
fn every_line_variant_gives_the_same_event() {
    let columns =
        ["[003]", "[003] d..3", "[003] d..2.", "[003] dNh2.1..", "(   40) [003] d..3", "(-----) [003]", " 3d..2."];
    for (columns, prefix) in columns.iter().flat_map(|columns| [(columns, ""), (columns, "instance: ")]) {
        let recording = read(format!("{prefix}{:>16}-41 {columns} 987654.123457: probe: ret=-11\r\n", "my task"));
        let table = recording.trace.kernel.table("probe").unwrap();
        assert_eq!((table.time[0], table.cpu[0], table.tid[0]), (987_654_123_457_000, 3, 41), "{columns}");
        assert_eq!(recording.thread_name(table.thread[0]), "my task");
        assert_eq!(events(&recording), ["probe ret=-11"]);
    }
}

#[test]
fn unreadable_lines_are_counted_and_the_first_is_shown() {
    let cut = &switch(0, 1200, IDLE, "R", "app-1234");
    let result = report(story() + "what is this\nand this\n" + &cut[..cut.find("34 next_prio").unwrap()], &[]);
    assert_eq!(problem_count(&result, "unreadable_lines"), 3);
    assert!(result["problems"].to_string().contains("the first is: what is this"));
}

#[test]
fn fields_are_typed_in_every_spelling() {
    let cases = [
        (
            "probe: a=0x10 b=two words c=0.25 d=9007199254740993",
            r#"probe a=16 b="two words" c=Float(0.25) d=9007199254740993"#,
        ),
        ("softirq_entry: vec=1 [action=TIMER]", r#"softirq_entry vec=1 action="TIMER""#),
        ("sched_stat_runtime: comm=a pid=1 runtime=5 [ns]", r#"sched_stat_runtime comm="a" pid=1 runtime=5"#),
        ("power: cpus=00000006 load={24 19}", r#"power cpus="00000006" load0=24 load1=19"#),
        ("clock_set_rate: gpu state=5 cpu_id=0", r#"clock_set_rate name="gpu" state=5 cpu_id=0"#),
        ("f2fs_write: dev = (8,0), ino = 5, pos = 0", r#"f2fs_write dev="(8,0)" ino=5 pos=0"#),
        ("ext4_write: dev 8,0 ino 5", r#"ext4_write dev="8,0" ino=5"#),
        ("ipi_exit: (Rescheduling interrupts)", r#"ipi_exit text="(Rescheduling interrupts)""#),
        ("sys_ioctl(fd: ff, cmd: 5410)", "sys_enter_ioctl fd=255 cmd=21520"),
        ("sys_open(name: 0x10 \"a, b: c\", mode: 0)", r#"sys_enter_open name=16 name_data="\"a, b: c\"" mode=0"#),
        ("sys_read -> 0xfffffffffffffff5", "sys_exit_read ret=-11"),
        ("sys_enter: NR 1 (a, 0, 0, 0, 0, 10)", "sys_enter id=1 args0=10 args1=0 args2=0 args3=0 args4=0 args5=16"),
        ("sys_exit: NR 1 = -11", "sys_exit id=1 ret=-11"),
        ("sched_wakeup: a:b:7 [120] CPU:002", r#"sched_wakeup comm="a:b" pid=7 prio=120 target_cpu=2"#),
        ("print: tracing_mark_write: E", r#"print ip="tracing_mark_write" buf="E""#),
        ("vfs_read <-ksys_read", r#"function ip="vfs_read" parent_ip="ksys_read""#),
        ("<stack trace>\n => inner\n => outer", r#"kernel_stack caller="inner\nouter""#),
    ];
    for (text, expected) in cases {
        assert_eq!(events(&read(line("a-1", 0, 1000, text))), [expected]);
    }
}

#[test]
fn unmatched_begins_and_ends_are_counted_and_harm_no_other_thread() {
    let marks = [(1, "E"), (1, "B|1|outer"), (2, "B|1|other"), (1, "B|1|inner"), (1, "E"), (2, "E"), (1, "F|1|none|9")];
    let text: String = (1000..).zip(marks).map(|(time, (tid, text))| mark(&format!("t-{tid}"), time, text)).collect();
    assert_eq!(slices(&read(text.clone())), [("outer", 0, 1001, -1), ("inner", 1, 1003, 1), ("other", 0, 1002, 3)]);
    let result = report(text, &[]);
    assert_eq!(["stray_ends", "unfinished_slices"].map(|kind| problem_count(&result, kind)), [2, 1]);
    let outer = &result["trace"]["slices"][2];
    assert_eq!(json!(["name", "count", "total_ns", "unfinished"].map(|key| &outer[key])), json!(["outer", 0, 0, 1]));
}

#[test]
fn overlapping_async_slices_end_by_their_cookies() {
    let marks = ["S|1|load|1", "S|1|load|2", "F|1|load|1", "I|1|tap", "F|1|load|2"];
    let recording = read((1000..).zip(marks).map(|(time, text)| mark("t-1", time, text)).collect::<String>());
    assert_eq!(slices(&recording), [("load", 0, 1000, 2), ("load", 0, 1001, 3), ("tap", 0, 1003, 0)]);
}

#[test]
fn nesting_does_not_depend_on_the_order_of_complete_slices() {
    let expected = [("parent", 0, 0, 10), ("child", 1, 0, 4), ("second", 1, 4, 6), ("next", 0, 10, 5)];
    for order in [[0, 1, 2, 3], [3, 2, 1, 0], [1, 3, 0, 2]] {
        let mut recording = Recording::default();
        let track = recording.trace.tracks.of_thread(Default::default());
        for (name, _, time, duration) in order.map(|index| expected[index]) {
            recording.trace.complete(track, time * MS, duration * MS, SliceLabel::from(recording.strings.intern(name)));
        }
        recording.finish_trace();
        assert_eq!(slices(&recording), expected);
    }
}

#[test]
fn markers_at_one_instant_keep_the_order_of_the_file() {
    let marks = [(1005, "E"), (1000, "B|1|a"), (1000, "E"), (1000, "B|1|b"), (1002, "E"), (1002, "B|1|c")];
    let recording = read(marks.map(|(time, text)| mark("t-1", time, text)).concat());
    assert_eq!(slices(&recording), [("a", 0, 1000, 0), ("b", 0, 1000, 2), ("c", 0, 1002, 3)]);
}

#[test]
fn counters_keep_sign_fraction_and_every_digit() {
    let values = ["-5", "0.25", "9007199254740993", "9007199254740992", "0"];
    let text: String = (1000..).zip(values).map(|(time, value)| mark("t-1", time, &format!("C|1|n|{value}"))).collect();
    assert_eq!(read(text.clone()).trace.counters.value[..2], [Value::Int(-5), Value::Float(0.25)]);
    let counter = &report(text, &[])["trace"]["counters"][0];
    assert_eq!(json!(["min", "max", "last"].map(|key| &counter[key])), json!([-5, 9_007_199_254_740_993_i64, 0]));
}

fn zlib(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_container_gives_the_same_trace() {
    let text = format!("# tracer: nop\n{}", story());
    let through_terminal =
        zlib(&text).into_iter().flat_map(|byte| if byte == b'\n' { vec![b'\r', byte] } else { vec![byte] });
    let viewer =
        format!("<!DOCTYPE html>\n<script>find('<script class=\"trace-data\"');{}</script>\n", " ".repeat(300_000));
    let files: [(&str, Vec<u8>); 8] = [
        ("ftrace-text", format!("capturing trace... done\r\nTRACE:\r\n{}", text.replace('\n', "\r\n")).into()),
        ("ftrace-text", format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("ftrace-text", format!("\u{feff}{}", story().trim_end()).into()),
        ("atrace-z", [&b"capturing trace... done\nTRACE:\n"[..], &zlib(&text)].concat()),
        ("atrace-z", b"TRACE:\r\n".iter().copied().chain(through_terminal).collect()),
        ("atrace-z", zlib(&text)),
        (
            "systrace-html",
            format!("{viewer}  <script class=\"trace-data\" type=\"application/text\">\n{text}</script>").into(),
        ),
        (
            "systrace-html",
            format!("<html><script>\n var linuxPerfData = \"\\\n{}\\n\";\n</script>", text.replace('\n', "\\n\\\n"))
                .into(),
        ),
    ];
    let expected = events(&read(text));
    for (format, bytes) in files {
        let recording = read(bytes);
        assert_eq!((recording.format.name(), events(&recording)), (format, expected.clone()));
        assert_eq!(recording.problems.iter().count(), 0, "{:?}", recording.problems);
    }
}

#[test]
fn a_systrace_page_gives_all_of_its_blocks() {
    let dump = "PROCESS DUMP\nUSER PID PPID VSZ RSS WCHAN PC S NAME COMM\nu0 10 1 0 0 0 0 S com.example.app app\n\
                USER PID TID CMD\nu0 10 11 io\n";
    let chrome =
        r#"{"traceEvents": [{"ph": "X", "name": "script", "pid": 10, "tid": 11, "ts": 51050000, "dur": 2000}]}"#;
    let kernel = mark("app-10", 1000, "trace_event_clock_sync: parent_ts=51.0") + &story();
    let blocks =
        [dump, chrome, &kernel].map(|block| format!("<script class=\"trace-data\" type=\"text\">\n{block}</script>\n"));
    let trace = &report(format!("<html>\n{}</html>", blocks.concat()), &[])["trace"];
    assert_eq!(json!(["name", "threads"].map(|key| &trace["processes"][0][key])), json!(["com.example.app", 2]));
    assert_eq!(json!([0, 1, 2].map(|row| &trace["slices"][row]["name"])), json!(["frame", "draw", "script"]));
    assert_eq!(slices(&read(blocks.concat()))[..2], [("script", 0, 51050, 2), ("frame", 0, 51005, 80)]);
}

#[test]
fn trace_dat_reads_in_both_byte_orders() {
    for big_endian in [false, true] {
        let recording = read(TraceDat { big_endian }.bytes());
        assert_eq!(states(&recording, 1), [("Running", 1000, 302), ("D", 1302, 1), ("Running", 2005, -1)]);
        assert_eq!(states(&recording, 2), [("Running", 1302, 1), ("I", 2000, -1)]);
        assert_eq!(slices(&recording), [(&*("long ".repeat(30) + "name"), 0, 1001, 300)]);
        assert!(events(&recording)[6].ends_with(r#"buf="error -11 on disk""#), "{:?}", events(&recording));
        assert_eq!(recording.problems.count("lost_events"), 9);
    }
}

#[test]
fn a_cut_trace_dat_7_gives_the_events_that_it_holds() {
    let by_cpu = |recording: &Recording| {
        let cpus = || recording.trace.kernel.tables.iter().flat_map(|table| &table.cpu);
        [0, 1, 2].map(|cpu| cpus().filter(|&&own| own == cpu).count())
    };
    for (big_endian, compressed) in [(false, false), (false, true), (true, true)] {
        let file = TraceDat { big_endian }.version_7(compressed, None);
        let whole = read(file.clone());
        assert_eq!((by_cpu(&whole), whole.problems.count("missing_cpu_list")), ([7, 0, 2], 0));

        let without_list = read(&file[..file.len() - 5]);
        assert_eq!((by_cpu(&without_list), rows(&without_list, true)), ([7, 0, 2], rows(&whole, true)));
        assert_eq!(["missing_cpu_list", "missing_bytes"].map(|kind| without_list.problems.count(kind)), [1, 0]);

        // Threads may have run on the CPU that is missing, so no wait is counted.
        let one_cpu = read(&file[..if compressed { 2 * 4096 } else { 3 * 4096 }]);
        assert_eq!(
            (by_cpu(&one_cpu), states(&one_cpu, 1)),
            ([7, 0, 0], vec![("Running", 1000, 302), ("Running", 2005, -1)])
        );
        assert!(one_cpu.problems.count("missing_bytes") > 0);

        for length in (20..file.len()).step_by(13) {
            let cut = proftrace_formats::read(&Input::from_bytes(file[..length].to_vec()).unwrap(), &<_>::default());
            assert!(cut.map_or(length < 4096, |cut| cut.problems.count("missing_cpu_list") == 1), "{length}");
        }
    }
}

#[test]
fn the_export_of_a_cut_file_counts_no_wait_where_a_cpu_is_missing() {
    let scratch = Scratch::new();
    let file = TraceDat { big_endian: false }.bytes();
    // The second CPU's page is cut after its first event, a switch to thread 3.
    let cut = &file[..3 * 4096 + 16 + 68];
    scratch.write("cut", cut);
    scratch.run(&["export", "cut", "--to", "perfetto", "-o", "out"]);
    let (original, exported) = (read(cut), read(std::fs::read(scratch.path("out")).unwrap()));
    assert_eq!(states(&original, 1), [("Running", 1000, 302), ("Running", 2005, -1)]);
    assert_eq!([1, 2, 3].map(|tid| states(&exported, tid)), [1, 2, 3].map(|tid| states(&original, tid)));
}

#[test]
fn trace_dat_7_gives_the_text_of_a_latency_tracer() {
    let text = story().repeat(5);
    for compressed in [false, true] {
        let recording = read(TraceDat { big_endian: false }.version_7(compressed, Some(&text)));
        assert_eq!(events(&recording), events(&read(text.clone())));
    }
}

#[test]
fn a_function_graph_weighs_each_call_by_its_own_time() {
    // `cat` sleeps inside `read` and returns from it on another CPU.
    let plain = "\
# tracer: function_graph
#
# CPU  DURATION                  FUNCTION CALLS
 0)   0.500 us    |    early();
 0)   7.000 us    |  } /* began_before */
 0)               |  read(fd=3) {
 0)   1.250 us    |    fget(); /* = 0x0 */
 0)               |    /* a marker | with a bar */
 0)               |    schedule() {
 ------------------------------------------
 0)     cat-10     =>    sshd-11    
 ------------------------------------------

 0)   2.000 us    |  fget();
 1)   ==========> |
 1)   3.000 us    |  timer();
 1)   <========== |
 ------------------------------------------
 1)    <idle>-0    =>     cat-10    
 ------------------------------------------

 1) $ 1000068 us  |    }
 1) $ 1000080 us  |  }
 1)               |  never_returns() {
";
    let scratch = Scratch::new();
    scratch.write("plain", plain.replace('\n', "\r\n"));
    let expected = [
        ("cat;[unknown callers];early", 500),
        ("cat;read", 10_750),
        ("cat;read;fget", 1250),
        ("cat;read;schedule", 1_000_068_000),
        ("sshd;fget", 2000),
        ("<idle>;timer", 3000),
    ];
    assert_eq!(scratch.folded("plain", &[]), expected.map(|(stack, time)| (stack.to_owned(), time)).into());
    let info = scratch.json(&["info", "plain"]);
    assert_eq!(
        ["partial_calls", "unread_events", "unreadable_lines"].map(|kind| problem_count(&info, kind)),
        [2, 1, 0]
    );

    let all_columns = "\
  360.774522 |   1)    my sh-48    |  d..1. |               |  open() {
  360.774523 |   1)    my sh-48    |  d..1. | + 10.000 us   |  }
  360.774524 |   1)    my sh-48    |  d..1. |               |  close() {
CPU:1 [LOST 9 EVENTS]
  360.974524 |   1)    my sh-48    |  d..1. |   4.000 us    |  }
";
    scratch.write("columns", all_columns);
    assert_eq!(scratch.folded("columns", &[]), [("my sh;open".to_owned(), 10_000)].into());
    assert_eq!(problem_count(&scratch.json(&["info", "columns"]), "lost_events"), 9);

    scratch.write("bare", "# tracer: function_graph\n 0) open() {\n 0) }\n");
    assert!(scratch.fail(&["report", "bare"]).contains("funcgraph-duration"));
}

#[test]
fn any_prefix_gives_a_part_of_the_events_or_an_error() {
    for file in [TraceDat { big_endian: false }.bytes(), story().into(), [b"TRACE:\n".into(), zlib(&story())].concat()]
    {
        let whole = read(file.clone()).trace.kernel.order.len();
        let counts = (1..file.len()).step_by(7).map(|length| {
            let read =
                proftrace_formats::read(&Input::from_bytes(file[..length].to_vec()).ok()?, &ReadOptions::default());
            Some(read.ok()?.trace.kernel.order.len())
        });
        let counts: Vec<_> = counts.flatten().collect();
        assert!(counts.contains(&(whole / 2)) && counts.iter().all(|&count| count <= whole), "{counts:?}");
    }
}

#[test]
fn damaged_bytes_never_give_a_negative_duration() {
    let mut seed: usize = 1;
    let mut random = |limit: usize| {
        seed = seed.wrapping_mul(1_103_515_245).wrapping_add(12_345);
        (seed >> 8) % limit
    };
    let trace_dat = TraceDat { big_endian: false };
    let cut_version_7 = trace_dat.version_7(false, None)[..3 * 4096 + 200].to_vec();
    for file in [trace_dat.bytes(), cut_version_7, story().into()] {
        let used: Vec<_> = (0..file.len() - 1).filter(|&at| file[at] != 0 || file[at + 1] != 0).collect();
        for _ in 0..500 {
            let mut bytes = file.clone();
            (0..4).for_each(|_| bytes[used[random(used.len())]] = b"\0\x7f\xff9-[]| :\n"[random(11)]);
            let input = Input::from_bytes(bytes).unwrap();
            let Ok(mut recording) = proftrace_formats::read(&input, &ReadOptions::default()) else { continue };
            for window in [None, Some(1050 * MS..1500 * MS)] {
                recording.narrow(&Selection { window, threads: None });
                proftrace_report::trace::TraceReport::new(&recording, 10).to_string();
                let states = recording.thread_states();
                assert!(states.duration.iter().chain(&recording.trace.slices.duration).all(|&duration| duration >= -1));
            }
        }
    }
}

/// The scheduling, thread-state and slice rows, in words that do not depend on the order of interning.
fn rows(recording: &Recording, tells_preemption: bool) -> Vec<String> {
    let state = |state| if state == TaskState::Preempted && !tells_preemption { TaskState::Runnable } else { state };
    let thread = |id| (recording.tasks.threads[id].tid, recording.thread_name(id));
    let states = recording.thread_states();
    let states = states.iter().map(|span| {
        let states = [span.state, span.end_state].map(state);
        format!(
            "{:?}",
            (span.time, span.duration, thread(span.thread), states, span.cpu, span.priority, thread(span.waker))
        )
    });
    let name = |name: StringId| &recording.strings[name];
    let slices = recording
        .trace
        .slices
        .iter()
        .map(|slice| format!("{:?}", (slice.time, slice.duration, name(slice.name), slice.depth)));
    states.chain(slices).collect()
}

#[test]
#[ignore = "needs trace-cmd and the shared corpus"]
fn public_trace_dat_gives_the_rows_of_its_report_text() {
    let scratch = Scratch::new();
    let own = scratch.write("own.dat", TraceDat { big_endian: false }.bytes());
    let public = ["v6-64bit-sched", "v6-64bit-sched-load", "v6-i686-sched", "v7-plain-converted", "v7-zstd-converted"];
    let public = public.map(|name| shared(&format!("corpus/trace-dat/{name}.dat")));
    for path in [own].iter().chain(&public) {
        let binary = read(std::fs::read(path).unwrap());
        let text = |options: &[&str]| {
            read(scratch.tool("trace-cmd", &[&["report", "-t"], options, &[path.to_str().unwrap()]].concat()))
        };
        assert!(rows(&binary, true).len() > 5);
        // trace-cmd's plugin prints R for R+, and its raw form keeps the number.
        assert_eq!(rows(&binary, false), rows(&text(&[]), false), "{path:?}");
        assert_eq!(rows(&binary, true), rows(&text(&["-r", "sched_switch"]), true), "{path:?}");
    }
}

#[test]
#[ignore = "needs trace-cmd and the shared corpus"]
fn what_trace_cmd_converts_reads_the_same_without_its_list_of_cpus() {
    let scratch = Scratch::new();
    // In the first, two CPUs have no events.
    for name in ["v6-64bit-sched", "v6-64bit-sched-load", "v6-32bit-thermal"] {
        let path = shared(&format!("corpus/trace-dat/{name}.dat"));
        let options = ["convert", "--file-version", "7", "--compression", "zstd", "-o", name, "-i"];
        scratch.tool("trace-cmd", &[&options[..], &[path.to_str().unwrap()]].concat());
        let file = std::fs::read(scratch.path(name)).unwrap();
        let list = file.windows(7).rposition(|window| window == b"\0local\0").unwrap();
        let [cut, whole] = [read(&file[..list]), read(std::fs::read(path).unwrap())];
        let cpus = |recording: &Recording| {
            let kernel = &recording.trace.kernel;
            kernel.order.iter().map(|event| kernel.tables[event.kind].cpu[event.row as usize]).collect::<Vec<_>>()
        };
        assert_eq!(cut.problems.count("missing_cpu_list"), 1);
        assert_eq!((events(&cut), cpus(&cut)), (events(&whole), cpus(&whole)), "{name}");
    }
}

#[test]
#[ignore = "needs trace-cmd and the shared corpus"]
fn public_bprint_messages_are_those_of_trace_cmd() {
    for name in ["v6-32bit-thermal", "v6-64bit-sched"] {
        let path = shared(&format!("corpus/trace-dat/{name}.dat"));
        let text = Scratch::new().tool("trace-cmd", &["report", "-t", path.to_str().unwrap()]);
        let [ours, theirs] = [read(std::fs::read(path).unwrap()), read(text)].map(|recording| {
            let messages = events(&recording).into_iter().filter(|event| event.starts_with("bprint"));
            messages.map(|event| event.split_once(" buf=").unwrap().1.to_owned()).collect::<Vec<_>>()
        });
        assert!(!ours.is_empty());
        assert_eq!(ours, theirs);
    }
}

#[test]
#[ignore = "needs the shared corpus"]
fn public_tracepoint_samples_are_kernel_events() {
    let recording = read(std::fs::read(shared("corpus/simpleperf/arm64-tracepoint.data")).unwrap());
    let events = events(&recording);
    assert_eq!(events.len(), recording.profile.events[0].samples.len());
    assert!(events.iter().all(|event| event.starts_with("sched_switch prev_comm=\"")), "{events:?}");
}
