//! The viewer's server and its exported page. What a browser shows is tested in `crates/viewer/tests`.

mod common;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use common::{PROFTRACE, Scratch};
use serde_json::{Value, json};

struct Viewer {
    process: Child,
    host: String,
    token: String,
}

impl Viewer {
    fn start(scratch: &Scratch, arguments: &[&str]) -> Self {
        let mut command = scratch.command(PROFTRACE);
        command.args(["view", "--no-open"]).args(arguments).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut viewer = Self { process: command.spawn().unwrap(), host: String::new(), token: String::new() };
        let url = BufReader::new(viewer.process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let ["http:", "", host, token, ""] = url.split('/').collect::<Vec<_>>()[..] else { panic!("{url}") };
        (viewer.host, viewer.token) = (host.to_owned(), token.to_owned());
        viewer
    }

    fn send(&self, method: &str, path: &str, host: &str, body: &str) -> String {
        let mut stream = TcpStream::connect(&self.host).unwrap();
        let head =
            format!("{method} {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\nContent-Length: {}", body.len());
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        reply
    }

    fn ask(&self, question: Value) -> Value {
        let reply = self.send("POST", &format!("/{}/ask", self.token), &self.host, &question.to_string());
        serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap()
    }

    /// Each function's name, own cost and total.
    fn functions(&self, scope: Value) -> Value {
        let answer = self.ask(json!({"ask": "functions", "scope": scope, "search": "", "limit": 100}));
        answer["rows"].as_array().unwrap().iter().map(|row| json!([row["name"], row["own"], row["total"]])).collect()
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn slice(name: &str, start: i64, duration: i64) -> Value {
    json!({"ph": "X", "pid": 1, "tid": 1, "name": name, "ts": start, "dur": duration})
}

/// A profile in which each function is named after its position, and lies on line 1 of that file.
fn write_profile_of(scratch: &Scratch, files: &[&std::path::Path]) {
    let ids: Vec<_> = (2..2 + files.len()).collect();
    let mut nodes = vec![json!({"id": 1, "callFrame": {"functionName": "(root)"}, "children": ids})];
    for (index, file) in files.iter().enumerate() {
        let frame = json!({"functionName": format!("f{index}"), "url": file, "lineNumber": 0});
        nodes.push(json!({"id": ids[index], "callFrame": frame}));
    }
    let profile =
        json!({"nodes": nodes, "startTime": 0, "endTime": 99, "samples": ids, "timeDeltas": vec![10; ids.len()]});
    scratch.write("app.cpuprofile", profile.to_string());
}

#[test]
fn every_request_needs_the_token_and_a_loopback_name() {
    let scratch = Scratch::new();
    scratch.write("app.folded", "main;work 1\n");
    let [viewer, other] = [(); 2].map(|()| Viewer::start(&scratch, &["app.folded"]));
    assert!(viewer.host.starts_with("127.0.0.1:") && viewer.token.len() == 32 && viewer.token != other.token);
    let status = |method, path: &str, host: &str| viewer.send(method, path, host, "")[9..12].to_owned();
    for (method, file) in [("GET", ""), ("GET", "main.js"), ("GET", "style.css"), ("POST", "ask")] {
        let own = format!("/{}/{file}", viewer.token);
        assert_eq!([&viewer.host, "localhost:8000"].map(|host| status(method, &own, host)), ["200"; 2]);
        assert_eq!(["other.test", "localhost.other.test:80", ""].map(|host| status(method, &own, host)), ["403"; 3]);
        for token in ["", &other.token, &viewer.token[..31]] {
            assert_eq!(status(method, &format!("/{token}/{file}"), &viewer.host), "403");
        }
    }
    assert_eq!(status("GET", &format!("/{}/app.folded", viewer.token), &viewer.host), "404");
    let page = viewer.send("GET", &format!("/{}/", viewer.token), &viewer.host, "");
    assert!(page.contains("default-src 'none'") && !page.contains("Set-Cookie"));

    let port = viewer.host.rsplit(':').next().unwrap();
    assert!(scratch.fail(&["view", "--no-open", "--port", port, "app.folded"]).contains("choose another with --port"));
}

#[test]
#[cfg(unix)]
fn source_comes_only_from_the_working_folder_and_the_given_ones() {
    let [scratch, elsewhere] = [Scratch::new(), Scratch::new()];
    let [inside, outside] = [scratch.write("near.js", "near text"), elsewhere.write("far.js", "far text")];
    std::os::unix::fs::symlink(&outside, scratch.path("link.js")).unwrap();
    let climbing = scratch.path("..").join(outside.strip_prefix(std::env::temp_dir()).unwrap());
    write_profile_of(&scratch, &[&inside, &outside, &scratch.path("link.js"), &climbing]);
    let texts = |options: &[&str]| {
        let viewer = Viewer::start(&scratch, &[&["app.cpuprofile"], options].concat());
        ["f0", "f1", "f2", "f3"].map(|function| {
            let listing = viewer.ask(json!({"ask": "source", "scope": {"event": 0}, "function": function}));
            assert_eq!(listing["files"][0]["lines"][0]["line"], 1);
            let text = listing["files"][0]["lines"][0]["text"].as_str().unwrap_or_default().to_owned();
            assert_eq!(text.is_empty(), listing["notes"].to_string().contains("lies outside"), "{listing}");
            text
        })
    };
    assert_eq!(texts(&[]), ["near text", "", "", ""]);
    assert_eq!(
        texts(&["--source", elsewhere.path("").to_str().unwrap()]),
        ["near text", "far text", "far text", "far text"]
    );
}

#[test]
fn the_exported_page_holds_source_only_when_asked() {
    let scratch = Scratch::new();
    write_profile_of(&scratch, &[&scratch.write("app.js", "private text")]);
    let export = ["export", "app.cpuprofile", "--to", "html"];
    assert!(!scratch.run(&export).contains("private text"));
    assert!(scratch.run(&[&export[..], &["--source", "."]].concat()).contains("private text"));

    scratch.write("counter.json", json!([{"ph": "C", "pid": 1, "name": "n", "ts": 1, "args": {"n": 1}}]).to_string());
    assert!(scratch.fail(&["export", "counter.json", "--to", "html"]).contains("no samples or slices"));
}

#[test]
fn a_range_counts_only_the_part_of_a_slice_inside_it() {
    let scratch = Scratch::new();
    scratch.write("trace.json", json!([slice("outer", 1000, 100), slice("inner", 1020, 30)]).to_string());
    let viewer = Viewer::start(&scratch, &["trace.json"]);
    let within = |range: [i64; 2]| viewer.functions(json!({"event": 0, "range": range}));
    assert_eq!(within([40_000, 90_000]), json!([["outer", 40_000, 50_000], ["inner", 10_000, 10_000]]));
    assert_eq!(within([200_000, 300_000]), json!([]));
}

#[test]
fn answers_grow_with_pixels_and_not_with_the_recording() {
    let scratch = Scratch::new();
    scratch.write("trace.json", Value::from_iter((0..20_000).map(|at| slice("tick", 10 * at, 5))).to_string());
    let viewer = Viewer::start(&scratch, &["trace.json"]);
    let question =
        json!({"ask": "marks", "start": 0, "end": 200_000_000, "pixels": 100, "rows": [[0, 0, 1]], "groups": []});
    let marks: Vec<i64> = serde_json::from_value(viewer.ask(question)["lanes"][0]["marks"].take()).unwrap();
    assert_eq!(marks.chunks(6).map(|mark| (mark[4], mark[5])).collect::<Vec<_>>(), [(400, 50); 50]);

    let narrow: String = (0..1000).map(|index| format!("main;many;rare{index} 1\n")).collect();
    scratch.write("app.folded", narrow + "main;hot 99000\n");
    let viewer = Viewer::start(&scratch, &["app.folded"]);
    let flame = |focus: &[&str]| {
        let question = json!({"ask": "flame", "scope": {"event": 0}, "inverted": false, "focus": focus, "search": "rare", "pixels": 1000});
        let answer = viewer.ask(question);
        (answer["bars"].as_array().unwrap().len(), answer["matched"].as_f64().unwrap())
    };
    assert_eq!([flame(&[]), flame(&["main", "many"])], [(4, 1000.0), (1003, 1000.0)]);
}

#[test]
fn a_stale_or_odd_question_gets_an_answer_and_the_viewer_goes_on() {
    let scratch = Scratch::new();
    scratch.write("trace.json", json!([slice("only", 0, 10)]).to_string());
    let viewer = Viewer::start(&scratch, &["trace.json"]);
    for source in ["gap", "run", "path", "state", "wall", "sample", "slice", "counter", "event", "log"] {
        assert_eq!(viewer.ask(json!({"ask": "details", "item": [source, 7]}))["error"], "There is no such item.");
    }
    assert!(viewer.ask(json!({"ask": "tasks", "scope": {"event": 9}}))["error"].is_string());
    assert!(viewer.ask(json!("nonsense"))["error"].is_string());
    for [start, end] in [[i64::MIN, i64::MAX], [i64::MAX, i64::MIN], [5, 5]] {
        let question = json!({"ask": "marks", "start": start, "end": end, "pixels": 0, "rows": [[0, 0, 9], [9, 0, 1]], "groups": [null, 9]});
        assert_eq!(viewer.ask(question)["lanes"].as_array().unwrap().len(), 1);
    }
    assert_eq!(viewer.functions(json!({"event": 0, "thread": 99})), json!([]));
    assert_eq!(viewer.functions(json!({"event": 0})), json!([["only", 10_000, 10_000]]));
}

#[test]
fn a_comparison_matches_tasks_by_name_and_counts_a_recursive_call_once() {
    let scratch = Scratch::new();
    let trace = |pid: i64, program: &str, work: i64| {
        let name = |kind: &str, tid: i64, name: String| json!({"ph": "M", "name": kind, "pid": pid, "tid": tid, "args": {"name": name}});
        let slice = |tid: i64, name: &str, dur: i64| json!({"ph": "X", "pid": pid, "tid": tid, "name": name, "ts": 0, "dur": dur});
        let mut events = vec![name("process_name", pid, program.into()), name("thread_name", pid, program.into())];
        events.extend([name("thread_name", pid + 1, format!("pool:{pid}")), slice(pid, "idle", 50)]);
        events.extend(["a", "b", "a", "b"].iter().zip(0..).map(|(name, depth)| slice(pid + 1, name, work - depth)));
        Value::from(events).to_string()
    };
    scratch.write("before.json", trace(10, "app", 100));
    scratch.write("after.json", trace(20, "app-new", 300));
    let viewer = Viewer::start(&scratch, &["before.json", "after.json"]);
    let tasks = viewer.ask(json!({"ask": "tasks", "scope": {"event": 0}}));
    let names = |kind: &str| Value::from_iter(tasks[kind].as_array().unwrap().iter().map(|task| task["name"].clone()));
    assert_eq!([names("processes"), names("threads")], [json!(["app-new"]), json!(["pool:N", "app-new"])]);
    let scope = json!({"event": 0, "thread": tasks["threads"][0]["id"]});
    let total = &viewer.ask(json!({"ask": "difference", "scope": scope}))["total"];
    assert_eq!([&total["before"], &total["after"]], [100e-6, 300e-6]);
    let callers = &viewer.ask(json!({"ask": "calls", "scope": scope, "function": "b"}))["callers"];
    assert_eq!(
        (callers[0][0].as_str(), &callers[0][1].as_array().unwrap()[..2]),
        (Some("a"), &[json!(99e3), json!(299e3)][..])
    );

    scratch.write("counter.json", json!([{"ph": "C", "pid": 1, "name": "n", "ts": 1, "args": {"n": 1}}]).to_string());
    assert!(scratch.fail(&["view", "--no-open", "before.json", "counter.json"]).contains("nothing to compare"));
}

#[test]
#[ignore = "needs root, to record waits"]
fn a_range_cuts_the_waits_of_a_wall_clock_recording() {
    let scratch = Scratch::new();
    scratch.compile("waits.c", "waits", &[]);
    scratch.run(&["record", "--wall", "-q", "--", "./waits", "sleep", "1000"]);
    let viewer = Viewer::start(&scratch, &[]);
    let end = viewer.ask(json!({"ask": "overview"}))["duration"].as_i64().unwrap();
    let scope = json!({"event": 0, "range": [end / 2, end / 2 + 10_000_000]});
    assert_eq!(viewer.functions(scope.clone())[0], json!(["[sleep]", 10_000_000, 10_000_000]));
    let flame = viewer
        .ask(json!({"ask": "flame", "scope": scope, "inverted": false, "focus": [], "search": "", "pixels": 100}));
    assert_eq!(flame["activities"][flame["bars"][1][5].as_u64().unwrap() as usize], "[sleep]");
}

#[test]
#[cfg(not(feature = "sql"))]
fn without_sql_the_panel_says_how_to_get_it() {
    let scratch = Scratch::new();
    scratch.write("app.folded", "main;work 1\n");
    let answer = Viewer::start(&scratch, &["app.folded"]).ask(json!({"ask": "tables"}));
    assert!(answer["error"].as_str().unwrap().contains("--features sql"));
}
