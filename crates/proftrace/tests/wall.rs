//! `record --wall` on programs whose waits are known.
#![cfg(target_os = "linux")]

mod common;

use common::{Scratch, problem_count, share};
use serde_json::Value;

fn with_waits(flags: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("waits.c", "waits", flags);
    scratch
}

fn wall_of(scratch: &Scratch, mode: &str) -> Value {
    scratch.run(&["record", "--wall", "./waits", mode]);
    scratch.json(&["report"])["wall"].take()
}

/// Milliseconds in one state, at places whose stack has the function.
fn milliseconds(rows: &Value, state: &str, function: &str) -> f64 {
    let matching = rows
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row["state"] == state && row["stack"].to_string().contains(function));
    matching.map(|row| row["time_ns"].as_f64().unwrap() / 1e6).sum()
}

fn assert_parts_add_up(wall: &Value) {
    for thread in wall["threads"].as_array().unwrap() {
        let parts: i64 = thread["states_ns"].as_object().unwrap().values().map(|time| time.as_i64().unwrap()).sum();
        assert_eq!(parts, thread["lifetime_ns"], "{thread}");
    }
}

#[test]
#[ignore = "needs root"]
fn a_sleep_under_a_mutex_is_the_critical_path_and_the_fix_shows() {
    let scratch = with_waits(&[]);
    let wall = wall_of(&scratch, "mutex");
    assert_parts_add_up(&wall);
    let path = &wall["critical_path"];
    assert!(
        path[0]["state"] == "sleep" && (390.0..440.0).contains(&milliseconds(path, "sleep", "sleep_under_lock")),
        "{path:#}"
    );
    assert!(
        milliseconds(path, "io", "idle_in_pool") < 40.0
            && milliseconds(&wall["waits"], "io", "idle_in_pool") > 8.0 * 350.0,
        "{wall:#}"
    );
    let lock = wall["waits"].as_array().unwrap().iter().find(|row| row["state"] == "lock").unwrap();
    assert!(milliseconds(&wall["waits"], "lock", "sleep_under_lock") > 450.0, "{lock:#}");
    assert!(
        lock["wakers"][0]["thread"] == "worker" && lock["wakers"][0]["stack"].to_string().contains("sleep_under_lock"),
        "{lock:#}"
    );
    assert!(milliseconds(&wall["waits"], "thread", "run_workers") > 350.0, "{wall:#}");
    assert!(share(&scratch.folded("perf.data", &["--event", "critical-path"]), "[sleep]") > 0.6);
    assert_eq!(milliseconds(&wall_of(&scratch, "fixed")["waits"], "lock", "sleep_"), 0.0);
    assert!(scratch.tool("perf", &["report", "--stdio", "-g", "none"]).contains("compute"));
}

#[test]
#[ignore = "needs root"]
fn a_pipe_leads_the_critical_path_to_its_writer() {
    let wall = wall_of(&with_waits(&[]), "pipe");
    assert!(milliseconds(&wall["waits"], "io", "consume") > 190.0, "{wall:#}");
    assert!((185.0..260.0).contains(&milliseconds(&wall["critical_path"], "running", "produce")), "{wall:#}");
    assert_eq!(milliseconds(&wall["critical_path"], "io", "consume"), 0.0);
}

#[test]
#[ignore = "needs root, and a temporary folder on a disk"]
fn disk_and_cpu_waits_are_told_apart() {
    let scratch = with_waits(&[]);
    let waits = wall_of(&scratch, "disk")["waits"].take();
    assert!(
        milliseconds(&waits, "disk", "save")
            > 4.0 * (milliseconds(&waits, "io", "save") + milliseconds(&waits, "other", "save")),
        "{waits:#}"
    );
    // Three threads share one CPU for 450 ms, so each waits about twice as long as it runs.
    let wall = wall_of(&scratch, "crowd");
    assert_parts_add_up(&wall);
    assert!(milliseconds(&wall["waits"], "runnable", "spin") > 700.0, "{wall:#}");
}

#[test]
#[ignore = "needs root, to become an ordinary user at perf_event_paranoid=2"]
fn an_ordinary_user_gets_blocked_stacks_without_disturbing_the_program() {
    for flags in [&[][..], &["-O0"]] {
        let scratch = with_waits(flags);
        let output = scratch.as_nobody(&["record", "--wall", "./waits", "mutex"]);
        assert!(output.status.success() && String::from_utf8(output.stdout).unwrap().contains("unavailable"));
        let wall = scratch.json(&["report"])["wall"].take();
        assert_parts_add_up(&wall);
        assert!(wall["critical_path"].is_null());
        assert!(milliseconds(&wall["waits"], "sleep", "sleep_under_lock") > 300.0, "{flags:?} {wall:#}");
        assert!(milliseconds(&wall["waits"], "lock", "sleep_under_lock") > 400.0, "{flags:?} {wall:#}");
    }
}

#[test]
#[ignore = "needs root"]
fn a_thread_that_waits_throughout_is_seen_when_attaching() {
    let scratch = with_waits(&[]);
    let mut sleeper = scratch.command("./waits").args(["sleep", "60000"]).spawn().unwrap();
    while !std::fs::read_to_string(format!("/proc/{}/wchan", sleeper.id())).unwrap().contains("sleep") {}
    let recorded = scratch.try_run(&["record", "--wall", "-d", "200ms", "-p", &sleeper.id().to_string()]);
    assert!(sleeper.kill().is_ok() && sleeper.wait().is_ok() && recorded.status.success());
    assert!(milliseconds(&scratch.json(&["report"])["wall"]["waits"], "sleep", "pause_for") >= 200.0);
    assert_eq!(scratch.folded("perf.data", &["--start", "50ms", "--end", "150ms"]).values().sum::<i64>(), 100_000_000);
}

#[test]
#[ignore = "needs root"]
fn time_during_a_loss_is_not_given_to_any_state() {
    let scratch = with_waits(&[]);
    scratch.run(&[
        "record",
        "--wall",
        "-m",
        "16",
        "sh",
        "-c",
        "kill -STOP $PPID; ./waits mutex; kill -CONT $PPID; sleep 0.1",
    ]);
    assert!(problem_count(&scratch.json(&["info"]), "lost_samples") > 0);
    assert!(share(&scratch.folded("perf.data", &[]), "[lost data]") > 0.5);
}

#[test]
#[ignore = "needs root and perf"]
fn perf_files_with_switch_events_give_the_same_view() {
    let scratch = with_waits(&[]);
    let record = [
        "record",
        "-N",
        "-operf.data",
        "--no-bpf-event",
        "--switch-events",
        "--call-graph",
        "dwarf",
        "-m",
        "1024",
        "-e",
        "cpu-clock",
    ];
    scratch.tool("perf", &[&record[..], &["-e", "context-switches/period=1/", "./waits", "sleep"]].concat());
    let wall = scratch.json(&["report", "--event", "wall"])["wall"].take();
    assert!((300.0..330.0).contains(&milliseconds(&wall["waits"], "sleep", "pause_for")), "{wall:#}");
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_cpu_profile_of_a_waiting_program_suggests_wall() {
    let scratch = with_waits(&[]);
    assert!(scratch.run(&["record", "./waits", "mutex"]).contains("record with --wall"));
}

#[test]
#[ignore = "needs perf_event_open"]
fn several_runs_make_a_folder_that_reports_as_one() {
    let scratch = Scratch::new();
    scratch.compile("split.c", "split", &[]);
    scratch.write("runs/run-1.data", "kept");
    scratch.write("work/notes", "not ours");
    assert!(scratch.fail(&["record", "--runs", "2", "-o", "work", "true"]).contains("other files"));
    scratch.run(&["record", "--runs", "3", "-o", "runs", "./split", "100"]);
    let samples = |file: &str| scratch.json(&["report", file])["samples"].as_i64().unwrap();
    let each: i64 = ["runs/run-1.data", "runs/run-2.data", "runs/run-3.data"].map(samples).iter().sum();
    assert_eq!([samples("runs"), samples("runs/*.data")], [each, each]);
    assert!(scratch.path("runs.1/run-1.data").exists());
    let with_bad = scratch.json(&["report", "runs", "runs.1"]);
    assert_eq!((problem_count(&with_bad, "unreadable_files"), &with_bad["functions"][0]["name"]), (1, &"heavy".into()));
    assert_eq!(scratch.folded("runs", &["--weight", "samples"]).values().sum::<i64>(), each);
    scratch.run(&["record", "-o", "runs", "true"]);
    assert!(scratch.path("runs").is_file() && scratch.path("runs.2/run-3.data").exists());
}
