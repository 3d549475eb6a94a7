//! Real programs that generate code.

use crate::common::{Scratch, fixture, share};
use crate::{BY_SAMPLES, files_in, leaf_samples};

fn with_jit() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("jit.c", "jit", &["-fno-omit-frame-pointer"]);
    scratch
}

fn assert_true_split(scratch: &Scratch) {
    let folded = scratch.folded("perf.data", &[]);
    for (path, truth) in [(";main;run;first", 0.75), (";main;run;second", 0.25)] {
        assert!((share(&folded, path) - truth).abs() < 0.08, "{path} in {folded:#?}");
    }
}

#[test]
fn a_recording_keeps_the_code_of_a_dump_that_was_deleted() {
    let scratch = with_jit();
    scratch.run(&["record", "-q", "./jit"]);
    assert!(files_in(&scratch.path(""), ".dump").is_empty());
    assert_true_split(&scratch);
}

#[test]
#[ignore = "needs root"]
fn files_are_found_after_their_container_has_gone() {
    let scratch = with_jit();
    let in_container = |command: &str| {
        let script = format!("mount -t tmpfs none /tmp && cp jit /tmp && cd /tmp && exec {command}");
        scratch.run(&["record", "-q", "unshare", "--mount", "--pid", "--fork", "sh", "-c", &script]);
    };
    in_container("./jit");
    assert_true_split(&scratch);
    in_container("./jit mapped_at_exit");
    assert!(share(&scratch.folded("perf.data", &[]), ";main;run;mapped_at_exit") > 0.8);
}

fn assert_hot_javascript(scratch: &Scratch) {
    let script = fixture("pages/hot.js");
    let folded = scratch.folded("perf.data", &BY_SAMPLES);
    let hot = leaf_samples(&folded, &format!("hotLoop {}:2:17", script.display()));
    assert!(hot > folded.values().sum::<i64>() / 2, "{folded:#?}");
    let from_native =
        |stack: &&String| stack.split_once("node::Start").is_some_and(|(_, above)| above.contains(";driver "));
    let whole = folded.iter().filter(|(stack, _)| from_native(stack) && stack.contains(";hotLoop "));
    assert!(whole.map(|(_, count)| count).sum::<i64>() > hot * 9 / 10, "{folded:#?}");
    let hottest = &scratch.json(&["report", "--by", "line"])["lines"][0];
    assert!(hottest["file"] == script.to_str().unwrap() && (hottest["line"] == 4 || hottest["line"] == 5), "{hottest}");
}

const NODE: [&str; 3] = ["node", "--perf-prof", "--interpreted-frames-native-stack"];

#[test]
#[ignore = "needs node"]
fn stacks_run_from_native_code_through_javascript() {
    let scratch = Scratch::new();
    scratch.run(&[&["record", "-q"], &NODE[..], &[fixture("pages/hot.js").to_str().unwrap()]].concat());
    files_in(&scratch.path(""), ".dump").iter().for_each(|dump| std::fs::remove_file(scratch.path(dump)).unwrap());
    assert_hot_javascript(&scratch);
}

#[test]
#[ignore = "needs node and perf"]
fn perfs_recording_gets_the_names_that_inject_gives() {
    let scratch = Scratch::new();
    let record = ["record", "-q", "-N", "--no-bpf-event", "-e", "cpu-clock", "-k", "mono", "-g", "-o", "perf.data"];
    scratch.tool("perf", &[&record[..], &NODE, &[fixture("pages/hot.js").to_str().unwrap()]].concat());
    assert_hot_javascript(&scratch);
    scratch.tool("perf", &["inject", "--jit", "-i", "perf.data", "-o", "jitted.data"]);
    assert_same_javascript_as_perf(&scratch, "perf.data", "jitted.data");
}

/// Every JavaScript function that perf finds in the injected file has at least as many samples in the original.
pub fn assert_same_javascript_as_perf(scratch: &Scratch, original: &str, injected: &str) {
    let mut theirs = std::collections::BTreeMap::<&str, i64>::new();
    let leaves = scratch.tool("perf", &["script", "-i", injected, "-G", "--no-inline", "-F", "ip,sym"]);
    leaves
        .lines()
        .filter_map(|line| line.find("JS:").map(|at| &line[at..]))
        .for_each(|name| *theirs.entry(name).or_default() += 1);
    assert!(theirs.keys().any(|name| name.contains("hotLoop")), "{theirs:?}");
    let ours = scratch.folded(original, &[&BY_SAMPLES[..], &["--jit-tiers"]].concat());
    for (name, count) in theirs {
        let is_leaf = |stack: &&String| stack.ends_with(&format!(";{name}"));
        let samples: i64 = ours.iter().filter(|(stack, _)| is_leaf(stack)).map(|(_, count)| count).sum();
        // Code of the same name that is in the dump's lost tail has no name in perf.
        assert!(samples >= count, "{name}: {samples} against {count}");
    }
}

#[test]
#[ignore = "needs java"]
fn the_jvms_map_names_its_methods() {
    let scratch = Scratch::new();
    scratch.tool("javac", &["-d", ".", fixture("programs/Hot.java").to_str().unwrap()]);
    let java = ["java", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "-XX:+PreserveFramePointer"];
    let pid = scratch.run(&[&["record", "-q"], &java[..], &["-XX:-Inline", "Hot"]].concat());
    std::fs::remove_file(format!("/tmp/perf-{}.map", pid.trim())).unwrap();
    let folded = scratch.folded("perf.data", &BY_SAMPLES);
    assert!(leaf_samples(&folded, "Hot.hotLoop") > folded.values().sum::<i64>() / 2, "{folded:#?}");
    assert!(share(&folded, "JavaCalls::call_helper") > 0.5, "{folded:#?}");
}
