//! Runs programs that record every instruction of a call, so that each expected stack is known exactly.
#![allow(dead_code, reason = "each test program uses its own part of this module")]

use std::collections::BTreeSet;

use crate::common::Scratch;

pub const RECORDING: &str = "steps.data";

/// The stacks of `plain` in calls.c, from that function on.
pub const PLAIN: [&str; 6] = [
    "plain",
    "plain;outer",
    "plain;outer;realigned",
    "plain;outer;realigned;leaf",
    "plain;outer;realigned;leaf;inlined",
    "plain;outer;realigned;leaf;local_leaf",
];

/// Builds calls.c as `calls` and runs it.
pub fn record(flags: &[&str], arguments: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("calls.c", "calls", &[&["-Wl,--build-id"], flags].concat());
    run(&scratch, arguments);
    scratch
}

pub fn run(scratch: &Scratch, arguments: &[&str]) {
    scratch.tool(scratch.path("calls").to_str().unwrap(), arguments);
}

pub fn stacks(scratch: &Scratch, options: &[&str]) -> BTreeSet<String> {
    scratch.folded(RECORDING, options).into_keys().collect()
}

/// The distinct stacks from a function on. Every stack must hold it and be whole.
pub fn stacks_from(scratch: &Scratch, function: &str, options: &[&str]) -> BTreeSet<String> {
    let from = |stack: String| {
        assert!(!stack.contains("[cut stack]"), "{stack}");
        let frames: Vec<_> = stack.split(';').skip_while(|frame| *frame != function).collect();
        assert!(!frames.is_empty(), "no {function} in {stack}");
        frames.join(";")
    };
    stacks(scratch, options).into_iter().map(from).collect()
}

/// [`PLAIN`] below its callers, with or without the inlined frame.
pub fn plain_below(callers: &str, with_inlined: bool) -> BTreeSet<String> {
    let kept = PLAIN.iter().filter(|stack| with_inlined || !stack.ends_with("inlined"));
    kept.map(|stack| format!("{callers};{stack}")).collect()
}

pub fn shared(path: &str) -> String {
    format!("{}/{path}", std::env::var("PROFTRACE_SHARED").expect("PROFTRACE_SHARED names the shared folder"))
}
