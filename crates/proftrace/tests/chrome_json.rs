//! Chrome's JSON traces and CPU profiles, and the export for the Firefox Profiler.

mod common;

use std::collections::BTreeMap;

use common::Scratch;
use proftrace_formats::{Error, Input, ReadOptions, firefox};
use proftrace_model::trace::{Owner, SliceId, UNFINISHED, Value};
use proftrace_model::{Id, Recording};
use serde_json::json;

fn try_read(text: impl AsRef<[u8]>) -> proftrace_formats::Result<Recording> {
    proftrace_formats::read(&Input::from_bytes(text.as_ref().to_vec())?, &ReadOptions::default())
}

fn read(text: impl ToString) -> Recording {
    try_read(text.to_string()).unwrap()
}

fn name(recording: &Recording, slice: SliceId) -> &str {
    &recording.strings[recording.trace.slices.name[slice.index()]]
}

/// Each slice's start, duration and parent, by its name.
fn slices(recording: &Recording) -> BTreeMap<&str, (i64, i64, &str)> {
    let rows = recording.trace.slices.iter().map(|slice| {
        let parent = if slice.parent == SliceId::NONE { "" } else { name(recording, slice.parent) };
        (&recording.strings[slice.name], (slice.time, slice.duration, parent))
    });
    rows.collect()
}

fn event(phase: &str, name: &str, time: i64, more: serde_json::Value) -> serde_json::Value {
    let mut event = json!({"ph": phase, "name": name, "ts": time, "pid": 1, "tid": 1});
    more.as_object().into_iter().flatten().for_each(|(key, value)| event[key] = value.clone());
    event
}

fn plain(phase: &str, name: &str, time: i64) -> serde_json::Value {
    event(phase, name, time, json!({}))
}

fn complete(name: &str, time: i64, duration: i64) -> serde_json::Value {
    event("X", name, time, json!({"dur": duration}))
}

#[test]
fn every_kind_of_root_gives_the_same_slices() {
    let (a, b) = (complete("a", 1, 5), complete("b", 2, 1));
    for text in [
        format!("[{a},{b}]"),
        format!("[\r\n{a},\r\n{b},\r\n"),
        format!("[{a},{b},{{}}]"),
        format!("{a}\n{b}\n"),
        format!("[{a}]\n[{b}]"),
        format!("\u{feff}{{\"otherData\": {{\"traceEvents\": 1}}, \"traceEvents\": [{a},{b}], \"x\": NaN}}"),
        format!("$ cat trace.json\n\n{{\"traceEvents\": [{a},{b}]}}\n"),
    ] {
        let recording = read(&text);
        assert_eq!(slices(&recording), [("a", (1000, 5000, "")), ("b", (2000, 1000, "a"))].into(), "{text}");
        assert_eq!(recording.problems.iter().count(), 0, "{text}");
    }
}

#[test]
fn other_json_stays_foreign() {
    for text in
        ["[]", "[1, 2]", r#"{"nodes": [{"id": 1}]}"#, r#"[{"ph": 7.4, "ts": 1}]"#, r#"{"head": {"title": "x"}}"#]
    {
        assert!(matches!(try_read(text), Err(Error::Foreign(_))), "{text}");
    }
}

#[test]
fn unmatched_begins_and_ends_are_counted() {
    let other = event("X", "other", 1, json!({"dur": 2, "tid": 2}));
    let events = [plain("E", "", 0), plain("B", "open", 1), plain("B", "whole", 2), plain("E", "", 3), other];
    let recording = read(json!(events));
    let expected = [("open", (1000, UNFINISHED, "")), ("whole", (2000, 1000, "open")), ("other", (1000, 2000, ""))];
    assert_eq!(slices(&recording), expected.into());
    assert_eq!(["stray_ends", "unfinished_slices"].map(|kind| recording.problems.count(kind)), [1, 1]);
}

#[test]
fn nesting_does_not_depend_on_the_order_of_complete_events() {
    let mut events =
        [complete("child", 0, 4), complete("parent", 0, 9), complete("next", 4, 5), complete("last", 9, 1)];
    let pairs = [plain("B", "first", 20), plain("E", "", 25), plain("B", "second", 25), plain("E", "", 30)];
    for _ in 0..events.len() {
        events.rotate_left(1);
        let recording = read(json!([&events[..], &pairs].concat()));
        let parents: Vec<_> = slices(&recording).into_iter().map(|(name, row)| format!("{}/{name}", row.2)).collect();
        assert_eq!(parents, ["parent/child", "/first", "/last", "parent/next", "/parent", "/second"]);
    }
}

#[test]
fn times_counters_and_arguments_stay_exact() {
    let recording = read(
        r#"[{"ph":"X","name":"a\u00e9\"","pid":"Spans","tid":"stream 7","ts":"1700000000000000.001","dur":1.5e1,
             "args":{"data":{"list":[1,{"url":"C:\\x"}],"ok":true}}},
            {"ph":"C","name":"heap","pid":1,"ts":1,"args":{"a":-5,"b":0,"c":0.25,"value":9007199254740993,"d":"7","e":"x"}}]"#,
    );
    let Recording { trace, strings, .. } = &recording;
    assert_eq!(slices(&recording), [("aé\"", (1_700_000_000_000_000_001, 15_000, ""))].into());
    let args: Vec<_> = trace.args[trace.slices.args[0]].iter().map(|arg| (&strings[arg.key], arg.value)).collect();
    let url = Value::Text(strings.find("C:\\x").unwrap());
    assert_eq!(args, [("data.list[0]", Value::Int(1)), ("data.list[1].url", url), ("data.ok", Value::Bool(true))]);
    let Owner::Thread(thread) = trace.tracks[trace.slices.track[0]].owner else { panic!("expected a thread") };
    let process = recording.process_name(recording.tasks.threads[thread].process);
    assert_eq!([recording.thread_name(thread), process], ["stream 7", "Spans"]);

    let (names, values): (Vec<_>, Vec<_>) =
        trace.counters.iter().map(|c| (&strings[trace.tracks[c.track].name], c.value)).unzip();
    assert_eq!(names, ["heap a", "heap b", "heap c", "heap", "heap d"]);
    assert_eq!(values, [Value::Int(-5), Value::Int(0), Value::Float(0.25), Value::Int((1 << 53) + 1), Value::Int(7)]);
    assert_eq!(recording.problems.count("unreadable_counters"), 1);
}

#[test]
fn async_events_pair_by_id_within_and_across_processes() {
    let with =
        |phase, name, time, pid: i64, id: i64| event(phase, name, time, json!({"pid": pid, "tid": time, "id": id}));
    let recording = read(json!([
        with("e", "one", 6, 1, 1),
        with("b", "one", 1, 1, 1),
        with("b", "two", 2, 2, 1),
        with("n", "step", 3, 2, 1),
        with("e", "two", 9, 2, 1),
        with("S", "crossing", 1, 1, 2),
        with("F", "crossing", 4, 2, 2),
    ]));
    let expected = [
        ("one", (1000, 5000, "")),
        ("two", (2000, 7000, "")),
        ("step", (3000, 0, "two")),
        ("crossing", (1000, 3000, "")),
    ];
    assert_eq!(slices(&recording), expected.into());
}

#[test]
fn flows_bind_to_the_enclosing_the_next_or_their_own_slice() {
    let recording = read(json!([
        event("X", "post", 0, json!({"dur": 5, "bind_id": "0x1", "flow_out": true})),
        complete("around", 10, 5),
        complete("next", 20, 5),
        event("X", "bound", 30, json!({"dur": 5, "bind_id": "0x1", "flow_in": true})),
        event("s", "task", 1, json!({"id": 1})),
        event("f", "task", 11, json!({"id": 1})),
        event("s", "task", 2, json!({"id": 2})),
        event("f", "task", 12, json!({"id": 2, "bp": "e"})),
    ]));
    let mut flows: Vec<_> =
        recording.trace.flows.iter().map(|f| [f.from, f.to].map(|end| name(&recording, end))).collect();
    flows.sort();
    assert_eq!(flows, [["post", "around"], ["post", "bound"], ["post", "next"]]);
}

#[test]
fn a_large_trace_reads_whole_despite_lookalikes_and_damage() {
    // The arguments hold objects that look like events, so parts start at wrong guesses.
    let decoys = vec![complete("decoy", 0, 1); 6];
    let line = |time: i64| event("X", "real", time, json!({"dur": 1, "args": {"list": decoys, "n": time}})).to_string();
    let mut lines: Vec<_> = (0..24_000).map(line).collect();
    lines.insert(9000, complete(&"long".repeat(400_000), 0, 0).to_string());
    lines.insert(15_000, "WARNING: not JSON".to_owned());
    let text = format!("{{\"traceEvents\":[{}]}}", lines.join(",\n"));
    let recording = read(&text);
    let real = recording.trace.slices.iter().filter(|slice| &recording.strings[slice.name] == "real");
    let numbers = real.map(|slice| (slice.time / 1000, recording.trace.args[slice.args].last().unwrap().value));
    assert!(numbers.eq((0..24_000).map(|time| (time, Value::Int(time)))));
    assert_eq!((recording.trace.slices.len(), recording.problems.count("damaged_json")), (24_001, 1));

    let cut = read(&text[..text.len() - 10]);
    assert_eq!((cut.trace.slices.len(), cut.problems.count("damaged_json")), (24_000, 2));
}

fn node(id: i64, function: &str, links: serde_json::Value) -> serde_json::Value {
    let frame = json!({"functionName": function, "url": "file:///app.js", "lineNumber": id, "columnNumber": 0});
    event("", "", 0, json!({"id": id, "callFrame": frame, "parent": links["parent"], "children": links["children"]}))
}

/// One profile in each form: `main` runs for 10 µs, and an anonymous function under it for 30 µs.
fn cpu_profiles() -> [serde_json::Value; 4] {
    let nodes = [
        node(1, "(root)", json!({"children": [2]})),
        node(2, "main", json!({"children": [3]})),
        node(3, "", json!({})),
    ];
    let whole =
        json!({"nodes": nodes, "startTime": 100, "endTime": 140, "samples": [2, 3, 3], "timeDeltas": [0, 30, -20]});
    let chunk = |time, data| event("P", "ProfileChunk", time, json!({"id": "0x1", "tid": 9, "args": {"data": data}}));
    let streamed = json!([
        chunk(
            150,
            json!({"cpuProfile": {"nodes": [node(3, "", json!({"parent": 2}))], "samples": [3, 3]}, "timeDeltas": [10, 20]})
        ),
        event("P", "Profile", 101, json!({"id": "0x1", "args": {"data": {"startTime": 100}}})),
        chunk(
            120,
            json!({"cpuProfile": {"nodes": [&nodes[0], node(2, "main", json!({"parent": 1}))], "samples": [2]}, "timeDeltas": [0]})
        ),
        chunk(160, json!({"endTime": 140})),
    ]);
    let inner = json!({"functionName": "", "url": "file:///app.js", "lineNumber": 4, "columnNumber": 1, "id": 3, "children": []});
    let head = json!({"functionName": "(root)", "id": 1, "children": [{"functionName": "main", "id": 2, "children": [inner]}]});
    let old = json!({"head": head, "startTime": 0.0001, "endTime": 0.00014, "samples": [2, 3, 3], "timestamps": [100, 110, 130]});
    let in_event = json!([event("I", "CpuProfile", 140, json!({"args": {"data": {"cpuProfile": whole}}}))]);
    [streamed, in_event, whole, old]
}

#[test]
fn every_form_of_cpu_profile_gives_the_same_stacks() {
    let scratch = Scratch::new();
    for (profile, thread) in cpu_profiles().iter().zip(["[thread 1];", "[thread 1];", "", ""]) {
        scratch.write("profile", profile.to_string());
        let expected = [(format!("{thread}main"), 10_000), (format!("{thread}main;(anonymous:4:1)"), 30_000)];
        assert_eq!(scratch.folded("profile", &[]), expected.into(), "{profile}");
        assert_eq!(scratch.json(&["info", "profile"])["samples"], 3);
    }
}

const KERNEL_TEXT: &str = "# tracer: nop
 <idle>-0 [000] d..2 0.000010: sched_switch: prev_comm=swapper/0 prev_pid=0 prev_prio=120 prev_state=R ==> next_comm=ui next_pid=1 next_prio=120
     ui-1 [000] d..2 0.000030: sched_switch: prev_comm=ui prev_pid=1 prev_prio=120 prev_state=S ==> next_comm=swapper/0 next_pid=0 next_prio=120
 <idle>-0 [000] d.h2 0.000040: irq_handler_entry: irq=5 name=disk
";

fn mixed_trace() -> serde_json::Value {
    json!({
        "traceEvents": [
            event("M", "thread_name", 0, json!({"args": {"name": "ui"}})),
            event("X", "draw", 10, json!({"dur": 15, "args": {"frame": 7}})),
            event("C", "heap", 10, json!({"args": {"value": 5}})),
            event("C", "heap", 20, json!({"args": {"value": 3.5}})),
            event("P", "cycles", 14, json!({"stack": ["main", "paint"], "weight": 4})),
        ],
        "stackFrames": {"1": {"name": "main", "category": "app"}, "2": {"name": "layout", "category": "app", "parent": 1}},
        "samples": [{"name": "cycles", "ts": 12, "pid": 1.0, "tid": 1, "cpu": 0, "sf": "2", "weight": 6}],
        "systemTraceEvents": KERNEL_TEXT,
    })
}

#[test]
fn samples_and_kernel_events_join_the_threads_of_the_trace() {
    let scratch = Scratch::new();
    scratch.write("trace.json", mixed_trace().to_string());
    let expected = [("ui;main;layout".to_owned(), 6), ("ui;main;paint".to_owned(), 4)];
    assert_eq!(scratch.folded("trace.json", &[]), expected.into());
    assert_eq!(
        scratch.json(&["info", "trace.json"])["trace_events"],
        json!({"sched_switch": 2, "irq_handler_entry": 1})
    );
}

#[test]
fn the_firefox_export_has_samples_markers_counters_and_scheduling() {
    let scratch = Scratch::new();
    scratch.write("trace.json", mixed_trace().to_string());
    let export: serde_json::Value =
        serde_json::from_str(&scratch.run(&["export", "trace.json", "--to", "firefox"])).unwrap();
    let thread =
        |name: &str| export["threads"].as_array().unwrap().iter().find(|thread| thread["name"] == name).unwrap();
    let at = |list: &serde_json::Value, index: &serde_json::Value| list[index.as_u64().unwrap() as usize].clone();
    let markers = |thread: &serde_json::Value| {
        let table = &thread["markers"];
        let rows = table["name"].as_array().unwrap().iter().enumerate();
        json!(
            rows.map(|(row, name)| json!([
                at(&thread["stringArray"], name),
                table["startTime"][row],
                table["endTime"][row]
            ]))
            .collect::<Vec<_>>()
        )
    };

    let ui = thread("ui");
    let leaves = ui["samples"]["stack"].as_array().unwrap().iter().map(|stack| {
        let function = at(&ui["frameTable"]["func"], &at(&ui["stackTable"]["frame"], stack));
        at(&ui["stringArray"], &at(&ui["funcTable"]["name"], &function))
    });
    assert_eq!(leaves.collect::<Vec<_>>(), ["layout", "paint"]);
    assert_eq!(ui["samples"]["weight"], json!([6, 4]));
    assert_eq!([&markers(ui)[0], &markers(ui)[1]], [&json!(["draw", 0.0, 0.015]), &json!(["Running", 0.0, 0.02])]);
    assert_eq!(at(&ui["stringArray"], &ui["markers"]["data"][0]["value"]), "frame=7");
    assert_eq!(markers(thread("CPU 0")), json!([["ui", 0.0, 0.02]]));
    assert!(export.to_string().contains("irq=5, name=disk"));
    assert_eq!(export["counters"][0]["samples"]["count"], json!([5.0, -1.5]));
}

#[test]
#[ignore = "needs root and `npm ci`"]
fn the_firefox_profilers_own_code_reads_the_export() {
    let scratch = Scratch::new();
    scratch.write("trace.json", mixed_trace().to_string());
    scratch.run(&["export", "trace.json", "--to", "firefox", "-o", "profile.json"]);
    let program = concat!(env!("CARGO_MANIFEST_DIR"), "/../../node_modules/.bin/profiler-cli");
    let script = "$0 load profile.json && $0 thread functions --json >functions &&
        $0 profile markers --json --limit 99 >markers
        status=$?; $0 stop; exit $status";
    // Without a network it can ask no symbol server.
    scratch.tool("unshare", &["--net", "sh", "-c", script, program]);
    let rows = |list: &str, keys: [&str; 2]| -> Vec<_> {
        let answer: serde_json::Value = serde_json::from_slice(&std::fs::read(scratch.path(list)).unwrap()).unwrap();
        answer[list].as_array().unwrap().iter().map(|row| json!(keys.map(|key| &row[key]))).collect()
    };
    assert_eq!(rows("functions", ["name", "selfSamples"])[..2], [json!(["layout", 6]), json!(["paint", 4])]);
    let markers = rows("markers", ["name", "duration"]);
    for marker in [json!(["draw", 0.015]), json!(["Running", 0.02]), json!(["ui", 0.02])] {
        assert!(markers.contains(&marker), "{marker} is not among {markers:?}");
    }
}

#[test]
fn firefox_weights_beyond_32_bits_keep_their_proportions() {
    let mut export = Vec::new();
    firefox::write(&read("a;b 9000000000\na;c 3000000000\n"), &mut export).unwrap();
    let export: serde_json::Value = serde_json::from_slice(&export).unwrap();
    assert_eq!(export["threads"][0]["samples"]["weight"], json!([9_000_000, 3_000_000]));
}

#[test]
fn cut_and_damaged_files_give_a_result_or_an_error() {
    for file in cpu_profiles().into_iter().chain([mixed_trace()]).map(|json| json.to_string().into_bytes()) {
        let cut = (0..file.len()).map(|length| file[..length].to_vec());
        let changes = (0..file.len()).map(|at| (at, ["\"", "{", "]", "\\", "é", "9e99", "-", "}"][at % 8]));
        let damaged = changes.map(|(at, text)| [&file[..at], text.as_bytes(), &file[at + 1..]].concat());
        let readable = cut.chain(damaged).filter_map(|bytes| try_read(bytes).ok());
        assert!(readable.filter(|recording| firefox::write(recording, &mut Vec::new()).is_ok()).count() > 0);
    }
}
