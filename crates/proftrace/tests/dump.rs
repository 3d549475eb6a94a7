//! `dump`, on files that are built here field by field, and against perf and readelf.

mod common;

use std::collections::BTreeMap;
use std::io::Read;
use std::process::Stdio;

use common::perf_file::Field::*;
use common::perf_file::{self, PerfFile, USER_MARK};
use common::{PROFTRACE, Scratch, shared};
use serde_json::{Value, json};

const APP: (u32, u32) = (100, 101);

/// A hiperf file in which `main` (0x20 to 0x30 of the app) calls code without a name.
fn hiperf(big_endian: bool) -> PerfFile {
    let mut file = PerfFile { sample_id_all: false, ..PerfFile::new(big_endian) };
    file.comm(APP, 0, "app", false).mmap(100, 0, 0x1000, "/nowhere/app").mmap(100, 0, 0x5000, "/nowhere/lib.so");
    file.sample(APP, 10, 6, &[0x5010, 0x1025]).sample(APP, 20, 7, &[0x1022]);
    let app = [U32(1), U32(13), Bytes(b"/nowhere/app\0"), U32(3), U64(0), U64(0), U32(5), Bytes(b"abcd\0")];
    file.feature(192, &[&app[..], &[U32(1), U64(0x20), U32(0x10), U32(5), Bytes(b"main\0")]].concat());
    file.feature(3, &[U32(6), Bytes(b"board\0")]);
    file
}

fn dump(bytes: Vec<u8>, options: &[&str]) -> String {
    let scratch = Scratch::new();
    scratch.write("perf.data", bytes);
    scratch.run(&[&["dump"], options].concat())
}

fn entries(text: &str, kind: &str) -> Vec<Value> {
    let all = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    all.filter(|entry| entry["entry"] == kind).collect()
}

fn records(bytes: Vec<u8>) -> Vec<Value> {
    entries(&dump(bytes, &["-d", "--json"]), "record")
}

#[test]
fn samples_have_hiperfs_fields_and_named_frames() {
    let text = dump(hiperf(false).as_file(), &["-d"]);
    let sample = "
record sample: type 9, misc 2, size 80
  sample_type: 0x10127
  ID 1
  ip 5010
  pid 100, tid 101
  time 10
  period 6
  callchain nr=3
    0xfffffffffffffe00
    0x5010
    0x1025

 callchain: 2
  02: 0x0000000000005010 : /nowhere/lib.so+0x10
  01: 0x0000000000001025 : main[0x0000000000001020:0x0000000000000025][+0x5]@/nowhere/app
";
    assert!(text.contains(sample), "{text}");
    assert!(text.contains("  pid 100, tid 100, addr 0x1000, len 0x1000\n  pgoff 0x0, filename /nowhere/app\n"));
    assert!(text.ends_with("\n ======= there are 5 records ======== \n"));
}

#[test]
fn sections_combine_and_each_stands_alone() {
    let [head, data, features, all] =
        [&["--head"][..], &["-d"], &["-f"], &[]].map(|flags| dump(hiperf(false).as_file(), flags));
    assert_eq!(all, [&*head, &data, &features].concat());
    assert_eq!(dump(hiperf(false).as_file(), &["-f", "--head", "-i", "perf.data"]), [&*head, &features].concat());
    assert!(
        head.starts_with(
            "magic: PERFILE2\nheader_size: 104\nattr_size: 144\nattrs[file section]: offset 112, size 144\n"
        )
    );
    assert!(
        head.contains("feature: hiperf_files_symbol\nattr 1:\n")
            && head.contains("names: ip,tid,time,callchain,period,identifier\n")
    );
    assert!(features.contains("  feature 3:hostname content: \n    board\n"), "{features}");
    assert!(
        features.contains("buildId:'abcd'\n    symbol number: 1\n      00000 [0x0000000000000020@0x00000010]  main\n")
    );
}

#[test]
#[cfg(unix)]
fn a_dump_that_is_ended_while_it_waits_for_its_pipe_leaves_no_file() {
    use std::io::Write;

    let scratch = Scratch::new();
    std::fs::create_dir(scratch.path("tmp")).unwrap();
    let mut command = scratch.command(PROFTRACE);
    command.args(["dump", "-"]).env("TMPDIR", scratch.path("tmp")).stdin(std::process::Stdio::piped());
    let mut dump = command.spawn().unwrap();
    // More than a pipe holds, so this returns only once the dump is storing it.
    dump.stdin.as_mut().unwrap().write_all(&vec![0; 4 << 20]).unwrap();
    dump.kill().unwrap();
    dump.wait().unwrap();
    assert_eq!(std::fs::read_dir(scratch.path("tmp")).unwrap().count(), 0);
}

#[test]
fn every_form_of_a_file_has_the_same_records() {
    let plain = records(hiperf(false).as_file());
    assert_eq!(plain[4]["frames"][0]["name"], "main");
    assert_eq!(records(hiperf(true).as_file()), plain);
    for kind in [81, 83] {
        assert_eq!(records(hiperf(false).compressed(kind).as_file()), plain);
    }
    let scratch = Scratch::new();
    let pipe = std::fs::File::open(scratch.write("pipe", hiperf(false).compressed(81).as_pipe())).unwrap();
    let output = scratch.command(PROFTRACE).args(["dump", "-", "--json"]).stdin(pipe).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!(entries(&text, "record")[3..], plain);
    assert_eq!(entries(&text, "attr")[0]["ids"], json!([1]));
}

#[test]
fn stats_count_records_and_tell_of_damage_once() {
    let counts = "\nrecords: 5\n  mmap (type 1): 2\n  comm (type 3): 1\n  sample (type 9): 2\nsamples by event:\n";
    let text = dump(hiperf(false).compressed(81).as_file(), &["--stats"]);
    assert_eq!(text, format!("{counts}  cpu-clock: 2\n"));
    let (scratch, mut cut) = (Scratch::new(), hiperf(false).as_pipe());
    cut.truncate(cut.len() - 3);
    scratch.write("perf.data", cut);
    let told = |flags: &[&str]| scratch.command(PROFTRACE).arg("dump").args(flags).output().unwrap().stderr;
    assert!(!told(&["-d"]).is_empty());
    assert_eq!([told(&["--stats"]), told(&["--stats", "-d"])], [told(&["-d"]), told(&["-d"])]);
}

#[test]
fn a_mapping_applies_by_its_time_and_not_by_its_place() {
    let mut file = PerfFile::new(false);
    file.mmap(100, 1, 0x1000, "/nowhere/old").sample(APP, 10, 1, &[0x1004]).sample(APP, 30, 1, &[0x1004]);
    file.mmap(100, 20, 0x1000, "/nowhere/new");
    let records = records(file.as_file());
    assert_eq!([1, 2].map(|index| &records[index]["frames"][0]["file"]), ["/nowhere/old", "/nowhere/new"]);
}

#[test]
fn counters_and_late_fields_are_decoded() {
    const DATA_SRC: u64 = 1 << 15;
    const WEIGHT_STRUCT: u64 = 1 << 24;
    let mut file = PerfFile::new(false);
    file.sample_type = file.sample_type & !perf_file::CALLCHAIN | perf_file::READ | DATA_SRC | WEIGHT_STRUCT;
    // A group, with the time enabled and ids.
    file.read_format = 1 | 4 | 8;
    let rest = [U64(2), U64(99), U64(500), U64(1), U64(70), U64(2), U32(31), U16(4), U16(5), U64(0xabc)];
    let sample = &records(file.sample_with(0, APP, 10, 1, 0x10, &rest).as_file())[0];
    assert_eq!(sample["values"], json!([{"value": 500, "id": 1}, {"value": 70, "id": 2}]));
    assert_eq!(["time_enabled", "weight", "var2_w", "var3_w"].map(|key| &sample[key]), [99, 31, 4, 5]);
    assert_eq!(sample["data_src"], "0xabc");
}

#[test]
fn odd_records_do_not_end_the_dump() {
    let mut file = PerfFile::new(false);
    file.record(4242, 0, &[U64(7)]).record(9, 2, &[U64(1)]).comm(APP, 5, "a\nrecord \"b\"\x1b", false);
    let scratch = Scratch::new();
    scratch.write("perf.data", file.as_file());
    let output = scratch.try_run(&["dump", "-d"]);
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && String::from_utf8_lossy(&output.stderr).contains("unreadable records (1)"));
    assert!(text.contains("record unknown: type 4242, misc 0, size 16") && text.contains("there are 3 records"));
    assert!(text.contains(r#"comm a\nrecord "b"\u{1b}"#), "{text}");
    assert_eq!(records(file.as_file())[2]["comm"], "a\nrecord \"b\"\x1b");
}

#[test]
fn every_prefix_gives_whole_lines_of_json_or_an_error() {
    let (scratch, bytes) = (Scratch::new(), hiperf(false).as_file());
    for length in (0..bytes.len()).step_by(11) {
        scratch.write("perf.data", &bytes[..length]);
        let output = scratch.try_run(&["dump", "--json"]);
        assert!(matches!(output.status.code(), Some(0 | 1)) && !output.stderr.is_empty(), "{length}: {output:?}");
        entries(&String::from_utf8(output.stdout).unwrap(), "record");
    }
}

#[test]
fn export_writes_a_samples_record_registers_and_stack() {
    const REGS_USER: u64 = 1 << 12;
    const STACK_USER: u64 = 1 << 13;
    let mut file = PerfFile::new(false);
    file.sample_type |= REGS_USER | STACK_USER;
    let with_stack =
        [U64(1), U64(USER_MARK), U64(2), U64(0x11), U64(0x22), U64(16), Bytes(b"validjunkjunkjun"), U64(5)];
    file.comm(APP, 1, "app", false).sample_with(0, APP, 10, 1, 0x10, &with_stack).sample_with(
        0,
        APP,
        20,
        1,
        0x10,
        &[U64(0); 3],
    );
    let mut bytes = file.as_file();
    // The attribute's register mask.
    bytes[112 + 80] = 0b101;
    let scratch = Scratch::new();
    scratch.write("perf.data", bytes);
    let read = |name: &str| std::fs::read(scratch.path(&format!("hiperf_100_101_{name}.dump")));

    assert!(scratch.run(&["dump", "--export", "0"]).contains("  user regs: abi=2, reg_nr=2\n    0x11\n    0x22\n"));
    assert_eq!(read("sample_record_0_10").unwrap(), file.records[1]);
    assert_eq!(read("user_regs_0").unwrap(), file.pack(&[U64(0x11), U64(0x22)]));
    assert_eq!(read("user_data_0").unwrap(), b"valid");
    scratch.run(&["dump", "--head", "--export", "1"]);
    assert!(read("sample_record_1_20").is_ok() && read("user_regs_1").is_err());
    assert!(scratch.fail(&["dump", "--export", "2"]).contains("no sample 2"));
}

#[test]
fn wrong_calls_fail_and_lose_nothing() {
    let scratch = Scratch::new();
    scratch.write("perf.data", hiperf(false).as_file());
    scratch.write("text", "main;work 1\n");
    assert_eq!(scratch.try_run(&["dump", "perf.data", "--elf", "text"]).status.code(), Some(2));
    assert!(scratch.fail(&["dump", "text"]).contains("not a perf.data file"));
    assert!(scratch.fail(&["dump", "--proto", "perf.data"]).contains("not a protobuf report"));
    assert!(scratch.fail(&["dump", "--elf", "text"]).contains("ELF"));
    assert!(scratch.fail(&["dump", "--stats", "--elf", "text"]).contains("--stats counts"));
    assert!(scratch.fail(&["dump", "-o", "perf.data"]).contains("its own input"));
    assert_eq!(scratch.run(&["dump", "-o", "out"]), "");
    assert_eq!(std::fs::read_to_string(scratch.path("out")).unwrap(), scratch.run(&["dump"]));
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let (scratch, mut file) = (Scratch::new(), hiperf(false));
    (0..20_000).for_each(|time| _ = file.sample(APP, time, 1, &[0x1022]));
    scratch.write("perf.data", file.as_file());
    let mut child =
        scratch.command(PROFTRACE).arg("dump").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn a_protobuf_report_shows_its_fields() {
    // A sample at time 5 in thread 7, whose one frame has address 0x20.
    let report = [&b"HIPERF_PB_\x01\0"[..], &[10, 0, 0, 0, 0x0a, 8, 8, 5, 16, 7, 0x1a, 2, 8, 0x20], &[0; 4]].concat();
    let text = dump(report.clone(), &["--proto", "perf.data"]);
    assert!(
        text.ends_with("record length:10\nsample:\n  time:5\n  tid:7\n  callStackFrame:\n    symbols_vaddr:0x20\n"),
        "{text}"
    );
    let records = entries(&dump(report, &["--json"]), "record");
    assert_eq!(records[0]["sample"], json!({"time": 5, "tid": 7, "callStackFrame": [{"symbols_vaddr": "0x20"}]}));
}

#[test]
#[cfg(target_os = "linux")]
fn a_binary_shows_what_nm_finds() {
    let scratch = Scratch::new();
    scratch.compile("split.c", "split", &["-Wl,--build-id=0x0123abcd"]);
    let text = scratch.run(&["dump", "--elf", "split", "--json"]);
    let elf = &entries(&text, "elf")[0];
    assert_eq!(elf["buildId"], "0123abcd");
    assert!(elf["unwind_sections"].as_array().unwrap().iter().any(|section| section["name"] == ".eh_frame"));
    let listing = scratch.tool("nm", &["-S", "split"]);
    let words: Vec<_> = listing.lines().find(|line| line.ends_with(" heavy")).unwrap().split(' ').collect();
    let line = format!("[0x{}@0x{}]  heavy  (FUNC GLOBAL .symtab)", words[0], &words[1][8..]);
    assert!(scratch.run(&["dump", "--elf", "split"]).contains(&line));
    let piped = scratch.tool("sh", &["-c", "cat split | \"$0\" dump -", PROFTRACE]);
    assert!(piped.starts_with("dump elf: '-'") && piped.contains(&line));
}

#[test]
#[ignore = "needs the shared folder"]
fn public_stack_copies_are_unwound_with_a_symbol_path() {
    let arm = shared("arm");
    let arguments = ["dump", "-d", "--json", "--sympath", arm.to_str().unwrap(), "-i"];
    let text = Scratch::new().run(&[&arguments[..], &[arm.join("w64.data").to_str().unwrap()]].concat());
    let is_whole = |record: &&Value| {
        let names: Vec<_> = record["frames"].as_array().into_iter().flatten().map(|frame| &frame["name"]).collect();
        names.windows(4).any(|names| names == ["leaf", "middle", "outer", "main"])
    };
    // As many as perf unwinds.
    assert!(entries(&text, "record").iter().filter(is_whole).count() >= 174);
}

#[test]
#[ignore = "needs perf"]
fn record_counts_and_addresses_agree_with_perf() {
    let scratch = Scratch::new();
    scratch.compile("split.c", "split", &[]);
    scratch.tool(
        "perf",
        &["record", "-q", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "--switch-events", "-o", "perf.data", "./split"],
    );
    let records = entries(&scratch.run(&["dump", "--json"]), "record");
    let mut ours = BTreeMap::<String, usize>::new();
    records.iter().for_each(|record| *ours.entry(record["record"].as_str().unwrap().to_uppercase()).or_default() += 1);
    let statistics = scratch.tool("perf", &["report", "--stats"]);
    let theirs = statistics.lines().skip(2).map_while(|line| line.split_once(" events:"));
    let mut theirs: BTreeMap<_, usize> = theirs
        .map(|(kind, count)| (kind.trim().replace('_', ""), count.split_whitespace().next().unwrap().parse().unwrap()))
        .collect();
    assert_eq!(theirs.remove("TOTAL"), Some(records.len()));
    assert_eq!(ours, theirs);
    let counts = &entries(&scratch.run(&["dump", "--stats", "--json"]), "counts")[0];
    let row = |row: &Value| (row["record"].as_str().unwrap().to_uppercase(), row["count"].as_u64().unwrap() as usize);
    assert_eq!(counts["types"].as_array().unwrap().iter().map(row).collect::<BTreeMap<_, _>>(), theirs);

    let in_split = |frame: &&Value| {
        frame["file"].as_str().is_some_and(|file| file.ends_with("/split")) && frame["name"] == "heavy"
    };
    let leaves = records.iter().map(|record| &record["frames"][0]).filter(in_split);
    let mut ours: Vec<_> = leaves
        .map(|frame| format!("{} heavy+{}", &frame["ip"].as_str().unwrap()[2..], frame["offset"].as_str().unwrap()))
        .collect();
    let script = scratch.tool("perf", &["script", "-F", "ip,sym,symoff"]);
    let mut theirs: Vec<_> = script.lines().map(str::trim).filter(|line| line.contains(" heavy+")).collect();
    ours.sort();
    theirs.sort();
    assert!(!ours.is_empty() && ours == theirs);
}
