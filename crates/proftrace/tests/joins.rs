//! Joining cut stacks, checked by cutting whole ones short.
#![cfg(target_os = "linux")]

mod common;

use common::{Scratch, fixture, share};
use proftrace_formats::perf::{Attr, Record, SampleRecord};
use proftrace_formats::{Input, ReadOptions};
use proftrace_model::{Recording, StackEnd};

/// This cuts most of the stacks that a full copy holds whole, and leaves enough whole ones to join to.
const SHORT_COPY: u64 = 16 << 10;

/// Lowers the valid size of every stack copy in a plain file of one event.
fn with_short_copies(mut file: Vec<u8>, limit: u64) -> Vec<u8> {
    let word = |file: &[u8], at: usize| u64::from_le_bytes(file[at..at + 8].try_into().unwrap());
    let (attr, mut at) = (word(&file, 24) as usize, word(&file, 40) as usize);
    let (end, attr) = (
        at + word(&file, 48) as usize,
        Attr { sample_type: word(&file, attr + 24), sample_regs_user: word(&file, attr + 80), ..Attr::default() },
    );
    while at < end {
        let record = Record::first_of(&file[at..]).unwrap();
        at += record.bytes.len();
        if let Some(sample) =
            SampleRecord::parse(&record, &attr).filter(|sample| record.kind == 9 && sample.stack.len() as u64 > limit)
        {
            let size_at = at - sample.rest.len() - 8;
            file[size_at..size_at + 8].copy_from_slice(&limit.to_le_bytes());
        }
    }
    file
}

fn stacks(file: Vec<u8>) -> Vec<(StackEnd, Vec<(u32, u64)>)> {
    let Recording { profile, .. } =
        proftrace_formats::read(&Input::from_bytes(file).unwrap(), &ReadOptions::default()).unwrap();
    let addresses = |stack| {
        profile.stacks[stack]
            .iter()
            .map(|&at| (profile.locations[at].module.0, profile.locations[at].address))
            .collect()
    };
    profile.events[0].samples.stack.iter().map(|&stack| (profile.stacks.end(stack), addresses(stack))).collect()
}

/// Returns how many stacks that are known whole were cut by the shorter copy, were joined, and were joined wrongly.
fn score(file: &[u8], limit: u64) -> [usize; 3] {
    let pairs = stacks(file.to_vec()).into_iter().zip(stacks(with_short_copies(file.to_vec(), limit)));
    let cut: Vec<_> = pairs.filter(|(truth, short)| truth.0 == StackEnd::Whole && short.0 != StackEnd::Whole).collect();
    let joined = cut.iter().filter(|(_, short)| short.0 == StackEnd::Joined);
    [cut.len(), joined.clone().count(), joined.filter(|(truth, short)| truth.1 != short.1).count()]
}

/// Compiles one of this project's own files, which needs no other crate.
fn rustc_command(scratch: &Scratch) -> Vec<String> {
    let sysroot = std::process::Command::new("rustc").args(["--print", "sysroot"]).output().unwrap().stdout;
    let source = std::fs::read_to_string(fixture("../../formats/src/protobuf.rs")).unwrap();
    let source = source.replace("//!", "//").replace("pub(crate) mod message;", "");
    scratch.write("many.rs", (0..12).map(|copy| format!("pub mod copy{copy} {{ {source} }}\n")).collect::<String>());
    let rustc = format!("{}/bin/rustc", String::from_utf8(sysroot).unwrap().trim());
    [&rustc, "--edition=2024", "--test", "-O", "many.rs"].map(str::to_owned).into()
}

#[test]
#[ignore = "needs perf_event_open and perf"]
fn under_one_percent_of_joins_are_wrong() {
    let scratch = Scratch::new();
    let rustc = rustc_command(&scratch);
    let record =
        ["record", "-N", "-operf.data", "--no-bpf-event", "-F999", "-m4096", "-ecpu-clock", "--call-graph=dwarf,65528"];
    scratch.tool("perf", &record.into_iter().chain(rustc.iter().map(String::as_str)).collect::<Vec<_>>());
    let [cut, joined, wrong] = score(&std::fs::read(scratch.path("perf.data")).unwrap(), SHORT_COPY);
    println!("of {cut} stacks that were cut short, {joined} were joined, {wrong} of them wrongly");
    assert!(joined * 4 > cut && wrong * 100 < joined);
}

#[test]
#[ignore = "needs perf_event_open"]
fn nine_in_ten_of_rustcs_stacks_reach_the_threads_entry() {
    let scratch = Scratch::new();
    let rustc = rustc_command(&scratch);
    scratch.run(&["record"].into_iter().chain(rustc.iter().map(String::as_str)).collect::<Vec<_>>());
    let info = scratch.json(&["info"]);
    println!("{}", info["stacks"]);
    assert!(info["stacks"]["cut"].as_u64().unwrap() * 10 < info["samples"].as_u64().unwrap(), "{info:#}");
}

#[test]
#[ignore = "needs perf_event_open and perf"]
fn a_deep_stack_is_joined_to_its_own_caller_and_no_other() {
    let scratch = Scratch::new();
    scratch.compile("deep.c", "deep", &[]);
    scratch.run(&["record", "--call-graph", "dwarf,8192", "./deep"]);
    assert_callers_are_true(&scratch);
    scratch.tool(
        "perf",
        &["record", "-N", "-operf.data", "--no-bpf-event", "-F999", "-ecpu-clock", "--call-graph=dwarf", "./deep"],
    );
    assert_callers_are_true(&scratch);
}

fn assert_callers_are_true(scratch: &Scratch) {
    let (folded, stacks) = (scratch.folded("perf.data", &[]), scratch.json(&["info"])["stacks"].take());
    assert!(stacks["joined"].as_u64().unwrap() > 50, "{stacks}");
    assert!(share(&folded, ";main;first;") > 0.3 && share(&folded, ";main;second;") > 0.3, "{folded:#?}");
    assert!(!folded.keys().any(|stack| stack.contains(";first;") && stack.contains("for_second")), "{folded:#?}");
    assert!(!folded.keys().any(|stack| stack.contains(";second;") && stack.contains("for_first")), "{folded:#?}");
}
