//! A real Chromium on a local page whose hot function is known.

use std::collections::BTreeSet;
use std::process::Output;

use crate::common::viewing::assert_opens_viewer;
use crate::common::{PROFTRACE, Scratch, fixture, problem_count};
use crate::runtimes::assert_same_javascript_as_perf;
use crate::{BY_SAMPLES, files_in, leaf_samples};

const OFFLINE: [&str; 7] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
];
const NOBODY: &str = "65534";

fn with_page() -> (Scratch, String) {
    let scratch = Scratch::new();
    for name in ["hot.html", "hot.js"] {
        std::fs::copy(fixture("pages").join(name), scratch.path(name)).unwrap();
    }
    let url = format!("file://{}", scratch.path("hot.html").display());
    (scratch, url)
}

fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn assert_roles(scratch: &Scratch) {
    let report = scratch.json(&["report", "--by", "process"]);
    let names: BTreeSet<_> =
        report["processes"].as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap()).collect();
    let roles = ["browser", "renderer", "gpu-process", "zygote", "utility-network"];
    assert!(roles.iter().all(|role| names.contains(role)), "{names:?}");
}

#[test]
#[ignore = "needs chromium"]
fn one_command_names_processes_and_javascript_and_leaves_one_file() {
    let (scratch, url) = with_page();
    scratch.tool("mkdir", &["tmp"]);
    let mut command = scratch.command(PROFTRACE);
    command.args(["chrome", "--no-sandbox", &url, "--", "--dump-dom"]).args(OFFLINE).env("TMPDIR", scratch.path("tmp"));
    let report = stdout(command.output().unwrap());
    let (_, javascript) = report.split_once("JavaScript functions\n").unwrap();
    assert!(javascript.lines().nth(1).unwrap().ends_with("/hot.js:2:17"), "{report}");
    assert!(javascript.contains("Native functions"), "{report}");
    assert_roles(&scratch);
    let folded = scratch.folded("perf.data", &["--process", "renderer"]);
    let is_whole = |stack: &String| {
        stack.starts_with("renderer;") && stack.contains(";Builtin:JSEntry;") && stack.contains(";driver ")
    };
    assert!(folded.keys().any(|stack| is_whole(stack) && stack.contains(";hotLoop ")), "{folded:#?}");
    let left =
        [files_in(&scratch.path("tmp"), ""), files_in(&scratch.path(""), ".dump"), files_in(&scratch.path(""), ".log")];
    assert!(left.concat().iter().all(|name| name.contains("org.chromium")), "{left:?}");
}

#[test]
#[ignore = "needs root and chromium"]
fn the_sandbox_stays_on_unless_it_is_turned_off() {
    let (scratch, url) = with_page();
    let arguments = [&["chrome", &url, "--", "--dump-dom"], &OFFLINE[..]].concat();
    assert!(scratch.fail(&arguments).contains("--no-sandbox"));
    let report = stdout(scratch.as_nobody(&arguments));
    assert!(report.contains("Native functions") && !report.contains("JavaScript functions"), "{report}");
    assert_roles(&scratch);
    assert!(
        leaf_samples(&scratch.folded("perf.data", &[&BY_SAMPLES[..], &["--process", "renderer"]].concat()), "[anon")
            > 100
    );
}

#[test]
#[ignore = "needs chromium"]
fn a_duration_closes_the_browser_whose_idle_time_is_no_problem() {
    let (scratch, url) = with_page();
    let output = scratch.try_run(&[&["chrome", "--no-sandbox", "-d", "2", &url, "--"], &OFFLINE[..]].concat());
    assert!(!String::from_utf8_lossy(&output.stderr).contains("still runs"));
    assert!(stdout(output).contains("Processes"));
    // This browser does nothing but wait.
    scratch
        .tool("sh", &["-c", "printf '#!/bin/sh\\nhead -c 20000000 /dev/zero | md5sum; sleep 1' >idle; chmod +x idle"]);
    scratch.run(&["chrome", "--no-sandbox", "--browser", "./idle"]);
    assert_eq!(problem_count(&scratch.json(&["report"]), "mostly_waiting"), 0);
    scratch.run(&["record", "./idle"]);
    assert_eq!(problem_count(&scratch.json(&["report"]), "mostly_waiting"), 1);
}

/// Returns the recording with the most time in generated code. The output ends only once every recorder has gone.
fn run_with_prefix(scratch: &Scratch, url: &str, launcher: &[&str], flags: &[&str]) -> String {
    let prefix = format!("--renderer-cmd-prefix={} chrome-renderer", scratch.path("proftrace").display());
    let own = ["chromium", "--user-data-dir=profile", "--dump-dom", &prefix];
    let page = scratch.tool("env", &[launcher, &own, &OFFLINE, flags, &[url]].concat());
    assert!(page.contains("Hot loop"), "{page}");
    let mut files = files_in(&scratch.path(""), ".perf.data");
    for file in &files {
        let info = scratch.json(&["info", file]);
        assert!(info["problems"].as_array().unwrap().iter().all(|problem| problem["severity"] != "damage"), "{info}");
    }
    files.sort_by_cached_key(|file| {
        let folded = scratch.folded(file, &BY_SAMPLES);
        leaf_samples(&folded, "hotLoop") + leaf_samples(&folded, "[anon")
    });
    files.pop().unwrap()
}

#[test]
#[ignore = "needs chromium and perf"]
fn a_renderers_file_has_javascript_names_and_suits_perf_inject() {
    let (scratch, url) = with_page();
    scratch.tool("cp", &[PROFTRACE, "proftrace"]);
    let js_flags =
        "--js-flags=--perf-prof --perf-basic-prof --perf-basic-prof-path=. --interpreted-frames-native-stack";
    let file = run_with_prefix(&scratch, &url, &[], &["--no-sandbox", js_flags]);
    assert!(leaf_samples(&scratch.folded(&file, &BY_SAMPLES), "hotLoop") > 1000);
    scratch.tool("perf", &["inject", "--jit", "-i", &file, "-o", "jitted.data"]);
    assert_same_javascript_as_perf(&scratch, &file, "jitted.data");
}

#[test]
#[ignore = "needs root and chromium"]
fn a_sandboxed_renderer_is_recorded() {
    let (scratch, url) = with_page();
    stdout(scratch.as_nobody(&["--version"]));
    let file =
        run_with_prefix(&scratch, &url, &["setpriv", "--reuid", NOBODY, "--regid", NOBODY, "--clear-groups"], &[]);
    assert!(leaf_samples(&scratch.folded(&file, &BY_SAMPLES), "[anon") > 1000);
}

#[test]
#[ignore = "needs chromium"]
fn a_recording_opens_in_the_viewer() {
    let (scratch, url) = with_page();
    let mut command = scratch.command(PROFTRACE);
    assert_opens_viewer(
        &scratch,
        command.args(["chrome", "--view", "--no-sandbox", &url, "--", "--dump-dom"]).args(OFFLINE),
    );
}
