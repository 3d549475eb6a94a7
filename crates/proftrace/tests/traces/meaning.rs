//! Thread states, slices and counters, and what the report makes of them.

use super::*;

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
