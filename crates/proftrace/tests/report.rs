//! Reports and exports, on a profile small enough to add up by eye.

mod common;

use common::{PROFTRACE, Scratch, fixture, share};
use serde_json::{Value, json};

fn with_profile() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("p", "main;parse;read 30\nmain;parse 10\nmain;walk;walk;read 50\nmain;walk;visit<[u8]> 10\n");
    scratch
}

fn columns(rows: &Value, keys: &[&str]) -> Value {
    rows.as_array().unwrap().iter().map(|row| keys.iter().map(|&key| row[key].clone()).collect::<Value>()).collect()
}

#[test]
fn functions_have_self_and_total_with_recursion_counted_once() {
    let scratch = with_profile();
    let rows = columns(&scratch.json(&["report", "p"])["functions"], &["name", "self", "total"]);
    assert_eq!(
        rows,
        json!([["read", 80, 80], ["parse", 10, 40], ["visit<[u8]>", 10, 10], ["main", 0, 100], ["walk", 0, 60]])
    );
    let top = scratch.json(&["report", "p", "--sort", "total", "-n", "2"]);
    assert_eq!((columns(&top["functions"], &["name"]), &top["omitted_rows"]), (json!([["main"], ["read"]]), &json!(3)));
    assert!(!scratch.run(&["report", "p"]).contains("trust"));
}

#[test]
fn trees_go_both_ways() {
    let scratch = with_profile();
    let tree = |flag| {
        columns(&scratch.json(&["report", "p", flag, "--min-percent", "20"])["tree"], &["depth", "name", "total"])
    };
    assert_eq!(
        tree("--tree"),
        json!([[0, "main", 100], [1, "walk", 60], [2, "walk", 50], [3, "read", 50], [1, "parse", 40], [2, "read", 30]])
    );
    let upside_down =
        json!([[0, "read", 80], [1, "walk", 50], [2, "walk", 50], [3, "main", 50], [1, "parse", 30], [2, "main", 30]]);
    assert_eq!(tree("--inverted"), upside_down);
}

#[test]
fn a_function_shows_its_callers_and_callees() {
    let scratch = with_profile();
    let walk = scratch.json(&["report", "p", "--function", "wal"]);
    assert_eq!(columns(&walk["callers"], &["name", "total"]), json!([["main", 60], ["walk", 50]]));
    assert_eq!(columns(&walk["callees"], &["name", "total"]), json!([["read", 50], ["walk", 50], ["visit<[u8]>", 10]]));
    assert!(scratch.fail(&["report", "p", "--callers", "a"]).contains("4 functions match"));
    assert!(scratch.fail(&["report", "p", "--callers", "absent"]).contains("no sampled function"));
}

#[test]
fn filters_keep_a_process_a_thread_or_a_time() {
    let scratch = Scratch::new();
    let sample = |task: &str, time: &str| format!("{task} [000] {time}: 1000 cpu-clock:\n\t10 work+0x1 (/bin/x)\n\n");
    scratch
        .write("p", [sample("a 1/1", "5.000000"), sample("b 1/2", "5.100000"), sample("c 3/3", "5.200000")].concat());
    let threads = |filter: &[&str]| {
        scratch.folded("p", filter).into_keys().map(|stack| stack[..1].to_owned()).collect::<String>()
    };
    assert_eq!(
        [threads(&["--process", "1"]), threads(&["--thread", "b"]), threads(&["--tid", "3", "--tid", "1"])],
        ["ab", "b", "ac"]
    );
    assert_eq!([threads(&["--start", "50ms"]), threads(&["--start", "0.05", "--end", "0.15"])], ["bc", "b"]);
    assert!(scratch.fail(&["report", "p", "--thread", "z"]).contains("no thread z"));
    assert_eq!(scratch.try_run(&["report", "p", "--start", "soon"]).status.code(), Some(2));
    assert_eq!(
        columns(&scratch.json(&["report", "p", "--by", "process"])["processes"], &["pid", "self"]),
        json!([[1, 2000], [3, 1000]])
    );
}

#[test]
fn names_stay_text_in_every_output() {
    let scratch = Scratch::new();
    let name = "hash<[u8; 32]>&\"</text>\u{1b}[2J";
    scratch.write("p", format!("app 1 1.000000: 1 cpu-clock:\n\t10 {name}+0x1 (/bin/x)\n\t20 main+0x1 (/bin/x)\n\n"));
    assert_eq!(scratch.run(&["export", "p", "--to", "folded"]), "app;main;hash<[u8: 32]>&\"</text>\u{fffd}[2J 1\n");
    assert_eq!(scratch.json(&["report", "p"])["functions"][0]["name"], name);
    assert!(!scratch.run(&["report", "p"]).contains('\u{1b}'));
    assert!(
        scratch
            .run(&["export", "p", "--to", "svg"])
            .contains("data-name=\"hash&lt;[u8; 32]&gt;&amp;&quot;&lt;/text&gt;\u{fffd}[2J\"")
    );
}

#[test]
#[cfg(unix)]
fn a_failed_export_leaves_the_earlier_file_and_a_closed_pipe_is_no_failure() {
    let scratch = Scratch::new();
    scratch.write("p", (0..30_000).map(|index| format!("main;function_{index} 1\n")).collect::<String>());
    scratch.write("out", "earlier");
    let limited = scratch
        .command("sh")
        .args(["-c", "trap '' XFSZ; ulimit -f 8; \"$0\" export p --to folded -o out", PROFTRACE])
        .output()
        .unwrap();
    assert_eq!(
        (limited.status.code(), std::fs::read_to_string(scratch.path("out")).unwrap()),
        (Some(1), "earlier".to_owned())
    );
    assert_eq!(std::fs::read_dir(scratch.path("")).unwrap().count(), 2);
    assert!(scratch.fail(&["export", "p", "--to", "svg", "-o", "p"]).contains("its own input"));
    scratch.tool("sh", &["-c", "(\"$0\" export p --to folded 2>errors; echo $? >>errors) | head -1", PROFTRACE]);
    assert_eq!(std::fs::read_to_string(scratch.path("errors")).unwrap(), "0\n");
}

#[test]
#[cfg(unix)]
fn an_export_that_a_signal_ends_leaves_nothing_behind() {
    use std::os::unix::process::ExitStatusExt;
    let scratch = Scratch::new();
    scratch.write("p", (0..30_000).map(|index| format!("main;function_{index} 1\n")).collect::<String>());
    scratch.write("out", "earlier");
    // Like Ctrl-C this signal ends the process at once, and it is sure to come in the middle of the writing.
    let script = "ulimit -c 0; ulimit -f 8; exec \"$0\" export p --to folded -o out";
    assert_eq!(scratch.command("sh").args(["-c", script, PROFTRACE]).status().unwrap().signal(), Some(libc::SIGXFSZ));
    assert_eq!(scratch.tool("ls", &["-A"]), "out\np\n");
    assert_eq!(std::fs::read_to_string(scratch.path("out")).unwrap(), "earlier");
}

#[test]
#[cfg(unix)]
fn an_export_keeps_a_link_and_permissions_and_never_replaces_a_run() {
    use std::os::unix::fs::PermissionsExt;
    let scratch = with_profile();
    let script = "umask 027; : >private; chmod 600 private; ln -s private link; \
        for out in new link; do \"$0\" export p --to folded -o $out; done";
    scratch.tool("sh", &["-ec", script, PROFTRACE]);
    let mode = |name| scratch.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("new"), mode("private"), scratch.path("link").is_symlink()), (0o640, 0o600, true));
    assert_eq!(scratch.folded("private", &[]), scratch.folded("p", &[]));
    scratch.write("runs/run-1.data", "main 1\n");
    assert!(scratch.fail(&["export", "runs", "--to", "svg", "-o", "runs/run-1.data"]).contains("its own input"));
    for (folder, picture) in [("others", "others/flame.svg"), ("more", "more/flame.svg.gz")] {
        scratch.write(&format!("{folder}/first"), "main;work 1\n");
        for _ in 0..2 {
            scratch.run(&["export", folder, "--to", "svg", "-o", picture]);
        }
    }
}

#[test]
fn without_a_file_the_message_says_how_to_get_one() {
    let scratch = Scratch::new();
    for call in [&["report"][..], &["info"], &["dump"], &["annotate", "main"], &["export", "--to", "svg"]] {
        let message = scratch.fail(call);
        assert!(message.contains("perf.data") && message.contains("name a profile or trace"), "{message}");
    }
}

/// A named pipe holds the work up until the line has been seen.
#[test]
#[cfg(target_os = "linux")]
fn long_work_shows_a_line_that_is_gone_before_warnings_and_results() {
    use common::terminal::Terminal;
    let scratch = with_profile();
    scratch.tool("mkfifo", &["slow"]);
    let mut terminal = Terminal::run(&scratch, &["report", "p", "slow"]);
    terminal.wait_for("Reading files: 1 of 2 done, ");
    scratch.write("slow", "");
    let text = terminal.lasting_text();
    assert!(text.starts_with("warning: slow: ") && text.contains("parse"), "{text}");

    let mut terminal = Terminal::run(&scratch, &["export", "p", "--to", "folded", "-o", "slow"]);
    terminal.wait_for("Writing slow, ");
    assert!(std::fs::read_to_string(scratch.path("slow")).unwrap().contains("main;parse 10"));
    assert_eq!(terminal.lasting_text(), "");
}

#[test]
#[cfg(unix)]
fn a_file_that_shrinks_while_it_is_read_gives_an_error() {
    let scratch = Scratch::new();
    let mut file = common::perf_file::PerfFile::new(false);
    (0..20_000).for_each(|time| _ = file.sample((1, 1), time, 1, &[0x1000]));
    scratch.write("in", file.as_file());
    // The dump stalls on the full pipe until the file has been emptied.
    scratch.tool(
        "sh",
        &["-c", "(\"$0\" dump in 2>errors; echo $? >>errors) | (read -r line; : >in; cat >/dev/null)", PROFTRACE],
    );
    let errors = std::fs::read_to_string(scratch.path("errors")).unwrap();
    assert!(errors.contains("became shorter") && errors.ends_with("\n1\n"), "{errors}");
}

#[test]
fn completions_and_man_pages_cover_the_commands() {
    let scratch = Scratch::new();
    assert!(scratch.run(&["completions", "bash"]).contains("--min-percent"));
    scratch.run(&["man", "pages"]);
    assert!(std::fs::read_to_string(scratch.path("pages/proftrace-android-profile.1")).unwrap().contains("frequency"));
}

/// The example is also the proof that version 1 of the private section keeps opening. Never replace it.
#[test]
fn the_example_recording_opens_with_its_names_and_lines() {
    let (scratch, example) = (Scratch::new(), fixture("../../../examples/wordcount.data"));
    let folded = scratch.folded(example.to_str().unwrap(), &[]);
    assert!(share(&folded, ";main;count_words;") > 0.5 && share(&folded, ";hash_word") > 0.05, "{folded:#?}");
    let lines = scratch.json(&["report", example.to_str().unwrap(), "--by", "line"]);
    assert!(
        lines["lines"]
            .as_array()
            .unwrap()
            .iter()
            .any(|row| row["name"] == "hash_word" && row["inlined"] == true && row["line"] != 0)
    );
}
