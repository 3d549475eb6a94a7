//! Recording real programs whose true behaviour is known, and checking the files with perf.
#![cfg(target_os = "linux")]

mod common;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};
use std::time::Duration;

use common::terminal::Terminal;
use common::viewing::assert_opens_viewer;
use common::{PROFTRACE, Scratch, problem_count, share};

fn with_split() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("split.c", "split", &[]);
    scratch
}

fn assert_true_split(folded: &BTreeMap<String, i64>) {
    for (path, truth) in [(";main;heavy", 0.6), (";main;outer;light", 0.3), (";main;outer;inlined_part", 0.1)] {
        assert!((share(folded, path) - truth).abs() < 0.05, "{path} in {folded:#?}");
    }
}

/// Ends the child when a test does.
struct Running(Child);

impl Running {
    fn start(scratch: &Scratch, program: &str, arguments: &[&str]) -> Self {
        Self(scratch.command(program).args(arguments).stdout(Stdio::null()).spawn().unwrap())
    }

    fn pid(&self) -> String {
        self.0.id().to_string()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

fn wait_for_samples(scratch: &Scratch, count: u64) {
    let samples = || {
        serde_json::from_slice::<serde_json::Value>(&scratch.try_run(&["info", "--json"]).stdout).ok()?["samples"]
            .as_u64()
    };
    assert!((0..600).any(|_| samples().is_some_and(|samples| samples >= count)
        || (std::thread::sleep(Duration::from_millis(50)), false).1));
}

/// Samples and summed periods for each innermost symbol, as `perf script` reads them.
fn perf_leaves(scratch: &Scratch) -> BTreeMap<String, (i64, i64)> {
    let mut leaves = BTreeMap::<String, (i64, i64)>::new();
    for line in scratch.tool("perf", &["script", "-G", "--no-inline", "-F", "period,ip,sym"]).lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        let entry = leaves.entry(words[2].to_owned()).or_default();
        *entry = (entry.0 + 1, entry.1 + words[0].parse::<i64>().unwrap());
    }
    leaves
}

fn assert_agrees_with_perf(scratch: &Scratch, functions: &[&str]) {
    let (leaves, report) = (perf_leaves(scratch), scratch.json(&["report", "--no-inline"]));
    assert_eq!(report["samples"], leaves.values().map(|leaf| leaf.0).sum::<i64>());
    assert_eq!(report["total"], leaves.values().map(|leaf| leaf.1).sum::<i64>());
    for &name in functions {
        let row = report["functions"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap();
        assert_eq!((row["self_samples"].as_i64().unwrap(), row["self"].as_i64().unwrap()), leaves[name], "{name}");
    }
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_command_is_profiled_with_inlined_names_that_outlive_the_program() {
    let scratch = with_split();
    let output = scratch.try_run(&["record", "--", "./split", "600", "7"]);
    assert_eq!(output.status.code(), Some(7));
    let report = String::from_utf8(output.stdout).unwrap();
    assert!(
        report.contains("heavy") && report.contains("inlined_part (inlined)") && !report.contains("cut stack"),
        "{report}"
    );
    assert_eq!(std::fs::metadata(scratch.path("perf.data")).unwrap().permissions().mode() & 0o777, 0o600);
    let before = scratch.folded("perf.data", &[]);
    assert_true_split(&before);
    std::fs::remove_file(scratch.path("split")).unwrap();
    assert_eq!(scratch.folded("perf.data", &[]), before);
    let lines = scratch.json(&["report", "--by", "line"]);
    assert!(
        lines["lines"][0]["file"].as_str().unwrap().ends_with("split.c") && lines["lines"][0]["line"] == 5,
        "{lines}"
    );
    let info = scratch.json(&["info"]);
    assert!(info["stacks"]["whole"].as_f64().unwrap() > 0.98 * info["samples"].as_f64().unwrap(), "{info}");
}

#[test]
#[ignore = "needs perf_event_open and perf"]
fn perf_reads_the_same_samples_and_stacks_from_a_recording() {
    let scratch = with_split();
    for options in [&[][..], &["--no-compress"], &["-F", "9000"]] {
        scratch.run(&[&["record"], options, &["./split"]].concat());
        assert_agrees_with_perf(&scratch, &["heavy", "light", "outer"]);
        let script = scratch.tool("perf", &["script", "--no-inline", "-F", "ip,sym"]);
        let symbols: Vec<_> = script.lines().map(|line| line.split_whitespace().nth(1).unwrap_or("")).collect();
        let through_light = symbols.windows(3).filter(|calls| *calls == ["light", "outer", "main"]).count() as i64;
        let ours = scratch.folded("perf.data", &["--weight", "samples"]);
        assert_eq!(
            ours.iter().filter(|(stack, _)| stack.contains(";main;outer;light")).map(|(_, count)| count).sum::<i64>(),
            through_light
        );
    }
    assert!(scratch.tool("perf", &["report", "--stdio"]).contains("heavy"));
}

#[test]
#[ignore = "needs root and perf"]
fn what_perf_records_reads_as_perf_reads_it() {
    let scratch = Scratch::new();
    scratch.compile("split.c", "split", &["-fno-omit-frame-pointer"]);
    for options in [&["-g"][..], &["--call-graph", "dwarf"], &["--call-graph", "dwarf", "-z"], &["-a", "-g"]] {
        scratch.tool(
            "perf",
            &[
                &["record", "-N", "-operf.data", "--no-bpf-event", "-F", "999", "-e", "cpu-clock"],
                options,
                &["./split"],
            ]
            .concat(),
        );
        assert_agrees_with_perf(&scratch, &["heavy", "light", "outer"]);
        assert_true_split(&scratch.folded("perf.data", &["--process", "split"]));
    }
}

#[test]
#[ignore = "needs perf_event_open and perf"]
fn samples_of_unequal_weight_add_up_as_in_perf() {
    let scratch = Scratch::new();
    scratch.compile("faults.c", "faults", &[]);
    scratch.run(&["record", "-e", "page-faults", "./faults"]);
    assert_agrees_with_perf(&scratch, &["burst"]);
    assert!(share(&scratch.folded("perf.data", &[]), ";burst") > 0.8);
    scratch.run(&["record", "-e", "page-faults:u", "-c", "100", "./faults"]);
    let exact = scratch.json(&["report", "--function", "burst"]);
    assert!((39_700..=40_300).contains(&exact["function"]["total"].as_i64().unwrap()), "{exact}");
}

#[test]
#[ignore = "needs perf_event_open"]
fn threads_and_children_keep_their_own_names_and_code() {
    let scratch = with_split();
    scratch.compile("family.c", "family", &[]);
    scratch.run(&["record", "./family", "./split", "200"]);
    let folded = scratch.folded("perf.data", &[]);
    for (thread, function, truth) in
        [("renamed;", ";main;in_forked_child", 0.25), ("pool worker-3;", ";in_thread", 0.25), ("split;", ";main;", 0.5)]
    {
        let own: i64 = folded
            .iter()
            .filter(|(stack, _)| stack.starts_with(thread) && stack.contains(function))
            .map(|(_, time)| time)
            .sum();
        assert!((own as f64 / folded.values().sum::<i64>() as f64 - truth).abs() < 0.06, "{thread} in {folded:#?}");
    }
}

#[test]
#[ignore = "needs root"]
fn running_programs_are_profiled_by_process_thread_or_machine_even_when_deleted() {
    let scratch = with_split();
    let target = Running::start(&scratch, "./split", &["100000"]);
    std::fs::remove_file(scratch.path("split")).unwrap();
    for how in [&["-p", &target.pid()][..], &["-t", &target.pid()], &["-a"]] {
        scratch.run(&[&["record", "-d", "300ms"], how].concat());
        assert!(share(&scratch.folded("perf.data", &["--process", &target.pid()]), ";main;heavy") > 0.95, "{how:?}");
    }
    assert!(!scratch.run(&["report", "--by", "module", "--process", &target.pid()]).contains("deleted"));
}

#[test]
#[ignore = "needs root"]
fn several_events_and_tracepoints_are_kept_apart() {
    let scratch = with_split();
    scratch.run(&["record", "-e", "context-switches,cpu-clock", "-e", "sched:sched_process_e*", "./split", "100"]);
    let info = scratch.json(&["info"]);
    let names: Vec<_> =
        info["events"].as_array().unwrap().iter().map(|event| event["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["context-switches", "cpu-clock", "sched:sched_process_exec", "sched:sched_process_exit"]);
    assert_eq!(
        (&info["trace_events"]["sched_process_exec"], &scratch.json(&["report"])["event"]),
        (&1.into(), &"cpu-clock".into())
    );
    assert!(scratch.tool("perf", &["script", "-G"]).contains("filename=./split"));
}

#[test]
#[ignore = "needs root, to become an ordinary user at perf_event_paranoid=2"]
fn an_ordinary_user_records_with_no_options_and_is_told_what_more_needs() {
    let scratch = with_split();
    assert!(scratch.as_nobody(&["record", "./split"]).status.success());
    assert_true_split(&scratch.folded("perf.data", &[]));
    let refused = scratch.as_nobody(&["record", "-a", "-d", "1"]);
    let message = String::from_utf8(refused.stderr).unwrap();
    assert!(refused.status.code() == Some(1) && message.contains("sysctl kernel.perf_event_paranoid=0"), "{message}");
}

#[test]
#[ignore = "needs perf_event_open"]
fn earlier_outputs_are_kept_and_a_failed_start_changes_nothing() {
    let scratch = Scratch::new();
    scratch.write("perf.data", "first");
    assert_eq!(scratch.try_run(&["record", "./no-such-program"]).status.code(), Some(127));
    assert!(scratch.fail(&["record", "-e", "no-such-event", "true"]).contains("no-such-event"));
    assert!(scratch.fail(&["record", "-o", "absent/out", "touch", "ran"]).contains("absent/out"));
    assert_eq!(std::fs::read_dir(scratch.path("")).unwrap().count(), 1);
    scratch.run(&["record", "true"]);
    scratch.run(&["record", "true"]);
    assert_eq!(std::fs::read_to_string(scratch.path("perf.data.1")).unwrap(), "first");
    assert_eq!(scratch.json(&["info", "perf.data.2"])["format"], "linux-perf");
}

#[test]
#[ignore = "needs perf_event_open"]
fn an_interrupt_finishes_the_file_and_ends_the_command() {
    let scratch = with_split();
    let mut recorder = Running::start(&scratch, PROFTRACE, &["record", "./split", "60000"]);
    wait_for_samples(&scratch, 50);
    scratch.tool("sh", &["-c", "kill -INT $0", &recorder.pid()]);
    assert_eq!(recorder.0.wait().unwrap().code(), Some(128 + 15));
    assert_eq!(problem_count(&scratch.json(&["info"]), "unfinished_recording"), 0);
    assert!(share(&scratch.folded("perf.data", &[]), ";main;heavy") > 0.9);
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_killed_recorder_leaves_a_file_that_refuses_a_rebuilt_program() {
    let scratch = with_split();
    let target = Running::start(&scratch, "./split", &["100000"]);
    let recorder = Running::start(&scratch, PROFTRACE, &["record", "-p", &target.pid()]);
    wait_for_samples(&scratch, 50);
    drop((recorder, target));
    assert_eq!(problem_count(&scratch.json(&["info"]), "unfinished_recording"), 1);
    assert!(share(&scratch.folded("perf.data", &[]), ";main;heavy") > 0.9);
    scratch.compile("split.c", "split", &["-O1"]);
    assert_eq!(share(&scratch.folded("perf.data", &[]), "heavy"), 0.0);
    assert_eq!(problem_count(&scratch.json(&["info"]), "mismatched_binaries"), 1);
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_full_disk_leaves_what_was_written() {
    let scratch = with_split();
    let script = "ulimit -f 16; exec \"$0\" record -F 5000 ./split 1500";
    let output = scratch.command("sh").args(["-c", script, PROFTRACE]).output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(1) && message.contains("cannot write perf.data"), "{message}");
    assert!(share(&scratch.folded("perf.data", &[]), ";main;heavy") > 0.8);
}

#[test]
#[ignore = "needs perf_event_open"]
fn every_sample_is_either_kept_or_counted_as_lost() {
    let scratch = with_split();
    // The program stops the recorder, so that the small buffer overflows while it runs and stays full to the end.
    let script = "kill -STOP $PPID; ./split 400; kill -CONT $PPID";
    let report = scratch.run(&["record", "-m", "16", "--call-graph", "dwarf,8192", "sh", "-c", script]);
    assert!(report.contains("lost samples"), "{report}");
    let info = scratch.json(&["info"]);
    let (kept, lost) = (info["samples"].as_u64().unwrap(), problem_count(&info, "lost_samples"));
    assert!(lost > 300 && (380..520).contains(&(kept + lost)), "{kept} kept, {lost} lost");
}

#[test]
#[ignore = "needs perf_event_open"]
fn progress_stays_off_a_screen_that_the_program_writes_to() {
    let scratch = with_split();
    let script = "until [ -e stop ]; do echo line; sleep 0.05; done";
    let mut terminal = Terminal::run(&scratch, &["record", "sh", "-c", script]);
    terminal.wait_for("\x1b]2;Recording: ");
    scratch.write("stop", "");
    let text = terminal.lasting_text();
    let (own, _) = text.split_once("Wrote perf.data").unwrap();
    assert!(own.lines().all(|line| line == "line"), "{text}");

    let mut command = scratch.command("./split");
    let target = Running(command.arg("100000").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    let mut terminal = Terminal::run(&scratch, &["record", "-p", &target.pid()]);
    terminal.wait_for("  Recording: ");
    drop(target);
    assert!(terminal.lasting_text().contains("Ctrl-C to stop.\r\nWrote perf.data"));
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_recording_opens_in_the_viewer() {
    let scratch = Scratch::new();
    assert_opens_viewer(&scratch, scratch.command(PROFTRACE).args(["record", "--view", "--", "true"]));
}
