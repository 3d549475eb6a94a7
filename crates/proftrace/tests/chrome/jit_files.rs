//! Recordings, jitdumps and perf maps that are built field by field.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use crate::BY_SAMPLES;
use crate::common::perf_file::Field::{self, *};
use crate::common::perf_file::PerfFile;
use crate::common::{Scratch, problem_count};

/// Above the kernel's largest, so that no real process has it.
const PID: u32 = 5_000_001;
const TASK: (u32, u32) = (PID, PID);
const CODE: u64 = 0x7000_0000;
const DUMP: &str = "jit-5000001.dump";
const MAP: &str = "perf-5000001.map";
const HOUR: Duration = Duration::from_secs(3600);

struct Dump {
    packer: PerfFile,
    bytes: Vec<u8>,
}

impl Dump {
    fn new(big_endian: bool, padding: u32) -> Self {
        let packer = PerfFile::new(big_endian);
        let bytes = packer.pack(&[U32(0x4A69_5444), U32(1), U32(40), U32(62), U32(padding), U32(PID), U64(0), U64(0)]);
        Self { packer, bytes }
    }

    fn record(&mut self, kind: u32, time: u64, fields: &[Field<'_>]) -> &mut Self {
        let body = self.packer.pack(fields);
        self.bytes.extend(self.packer.pack(&[U32(kind), U32(body.len() as u32 + 16), U64(time), Bytes(&body)]));
        self
    }

    /// Its time is also its index.
    fn load(&mut self, time: u64, start: u64, name: &str) -> &mut Self {
        let numbers = [U32(PID), U32(PID), U64(start), U64(start), U64(0x100), U64(time)];
        self.record(0, time, &[&numbers[..], &[Bytes(name.as_bytes()), Bytes(&[0; 0x101])]].concat())
    }

    fn lines(&mut self, start: u64, lines: &[(u64, u32, &[u8])]) -> &mut Self {
        let entries = lines
            .iter()
            .flat_map(|&(offset, line, file)| [U64(start + offset), U32(line), U32(1), Bytes(file), Bytes(&[0])]);
        self.record(2, 0, &[U64(start), U64(lines.len() as u64)].into_iter().chain(entries).collect::<Vec<_>>())
    }
}

/// A process that started a moment ago on this machine, with memory for code and a mapped dump.
fn process(scratch: &Scratch, host: Option<&str>) -> PerfFile {
    let mut file = PerfFile::new(false);
    file.fork(TASK, 1, 1).comm(TASK, 1, "app", false).mmap(PID, 2, CODE, "//anon");
    file.mmap(PID, 3, 0x1000, scratch.path(DUMP).to_str().unwrap());
    let here = |name: &str| std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).unwrap().trim_end().to_owned();
    for (id, text) in [(3, host.map_or(here("hostname"), str::to_owned)), (4, here("osrelease"))] {
        file.feature(id, &[U32(text.len() as u32), Bytes(text.as_bytes())]);
    }
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap();
    file.feature(29, &[U32(1), U32(1), U64(now.as_nanos() as u64), U64(0)]);
    file
}

fn save(scratch: &Scratch, file: &mut PerfFile, samples: &[(u64, u64)], is_monotonic: bool) {
    const ATTR: usize = 112;
    samples.iter().for_each(|&(time, offset)| _ = file.sample(TASK, time, 1, &[CODE + offset]));
    let mut bytes = file.as_file();
    // `use_clockid` and `clockid`.
    bytes[ATTR + 43] |= u8::from(is_monotonic) << 1;
    bytes[ATTR + 92] = 1;
    scratch.write("perf.data", bytes);
}

#[track_caller]
fn assert_leaves(scratch: &Scratch, options: &[&str], expected: &[(&str, i64)]) {
    let expected: BTreeMap<_, _> = expected.iter().map(|&(name, count)| (format!("app;{name}"), count)).collect();
    assert_eq!(scratch.folded("perf.data", &[&BY_SAMPLES, options].concat()), expected);
}

fn problems(scratch: &Scratch, kind: &str) -> u64 {
    problem_count(&scratch.json(&["info", "perf.data"]), kind)
}

#[test]
fn a_sample_belongs_to_the_load_of_its_time() {
    for big_endian in [false, true] {
        let scratch = Scratch::new();
        let mut file = process(&scratch, None);
        // The kernel reports the region again when it grows, which must not hide the code in it.
        file.mmap(PID, 250, CODE, "//anon");
        save(&scratch, &mut file, &[(50, 8), (150, 8), (260, 8), (270, 9), (350, 0x208), (350, 0x100)], true);
        let mut dump = Dump::new(big_endian, 0);
        dump.load(100, CODE, "old").load(200, CODE, "new");
        dump.record(1, 300, &[U32(PID), U32(PID), U64(0), U64(CODE), U64(CODE + 0x200), U64(0x100), U64(200)]);
        scratch.write(DUMP, &dump.bytes);
        assert_leaves(&scratch, &[], &[("old", 1), ("new", 3), ("[anon]", 2)]);
    }
}

#[test]
fn an_address_that_is_reused_a_thousand_times_keeps_its_history() {
    let scratch = Scratch::new();
    let mut dump = Dump::new(false, 0);
    dump.load(5, CODE + 0x200, "lasting");
    (1..=1000).for_each(|turn| _ = dump.load(10 * turn, CODE, if turn % 4 == 0 { "fourth" } else { "other" }));
    let samples: Vec<_> =
        (1..=1000).flat_map(|turn| [(10 * turn, 8), (10 * turn + 9, 8), (10 * turn, 0x208)]).collect();
    save(&scratch, &mut process(&scratch, None), &samples, true);
    scratch.write(DUMP, &dump.bytes);
    assert_leaves(&scratch, &[], &[("fourth", 500), ("other", 1500), ("lasting", 1000)]);
}

#[test]
fn on_another_clock_a_reused_address_is_labelled() {
    let scratch = Scratch::new();
    save(&scratch, &mut process(&scratch, None), &[(50, 8), (50, 0x208)], false);
    scratch.write(
        DUMP,
        &Dump::new(false, 0).load(100, CODE, "old").load(200, CODE, "new").load(300, CODE + 0x200, "only").bytes,
    );
    assert_leaves(&scratch, &[], &[("[one of: new | old]", 1), ("only", 1)]);
    assert_eq!(problems(&scratch, "ambiguous_jit_addresses"), 1);
}

#[test]
fn the_map_supplies_the_lost_tail_of_a_dump() {
    let scratch = Scratch::new();
    save(&scratch, &mut process(&scratch, None), &[(150, 8), (400, 8), (400, 0x208), (400, 0x408)], true);
    let mut dump = Dump::new(false, 0);
    dump.load(100, CODE, "early").load(200, CODE + 0x200, "kept").load(300, CODE + 0x400, "lost");
    scratch.write(DUMP, &dump.bytes[..dump.bytes.len() - 9]);
    let map = "70000000 100 early\r\n70000200 100 kept\r\n\r\n0x70000400 0x100 lost\r\n70000000 100 late\r\n7000";
    scratch.write(MAP, format!("\u{feff}{map}"));
    assert_leaves(&scratch, &[], &[("early", 1), ("[one of: late | early]", 1), ("kept", 1), ("lost", 1)]);
    assert_eq!(problems(&scratch, "unreadable_jit_lines"), 1);
}

#[test]
fn every_prefix_of_a_dump_gives_the_loads_that_it_holds_whole() {
    let scratch = Scratch::new();
    save(&scratch, &mut process(&scratch, None), &[(150, 8)], true);
    let mut dump = Dump::new(false, 0);
    let whole = dump.lines(CODE, &[(0, 1, b"a.js")]).load(100, CODE, "first").bytes.len();
    dump.load(200, CODE, "second");
    for length in (0..dump.bytes.len()).step_by(13) {
        scratch.write(DUMP, &dump.bytes[..length]);
        assert_leaves(&scratch, &[], &[(if length < whole { "[anon]" } else { "first" }, 1)]);
    }
}

#[test]
fn v8_tiers_are_one_function_and_lines_are_corrected() {
    let scratch = Scratch::new();
    let samples = [(50, 8), (50, 0x108), (50, 0x208), (50, 0x228), (50, 0x229), (50, 0x328)];
    save(&scratch, &mut process(&scratch, None), &samples, true);
    let mut dump = Dump::new(false, 0xdead_beef);
    dump.load(10, CODE, "JS:~f /src/a.js:1:2");
    dump.lines(CODE + 0x100, &[(64, 9, b"/src/a.js")]).load(20, CODE + 0x100, "JS:^f /src/a.js:1:2");
    dump.lines(CODE + 0x200, &[(64, 3, b"/src/a.js"), (64 + 0x20, 4, b"\xff")]);
    dump.load(30, CODE + 0x200, "JS:+'f /src/a.js:1:2");
    // As Node 20 writes them.
    dump.lines(CODE + 0x300, &[(64, 5, b"\x9cm\0\0\0\0\0\0\x01"), (64 + 0x20, 6, b"\x9cm\0\0\0\0\0\0\x01")]);
    dump.load(40, CODE + 0x300, "JS:*f /src/a.js:1:2");
    scratch.write(DUMP, &dump.bytes);
    assert_leaves(&scratch, &[], &[("f /src/a.js:1:2", 6)]);
    let tiers =
        [("~", 1), ("^", 1), ("+'", 3), ("*", 1)].map(|(mark, count)| (format!("JS:{mark}f /src/a.js:1:2"), count));
    assert_leaves(&scratch, &["--jit-tiers"], &tiers.each_ref().map(|(name, count)| (&**name, *count)));
    let report = scratch.json(&["report", "--by", "line"]);
    let rows = report["lines"].as_array().unwrap();
    assert!(rows.iter().all(|row| row["file"] == "/src/a.js"), "{report}");
    let lines: BTreeMap<_, _> =
        rows.iter().map(|row| (row["line"].as_u64().unwrap(), row["self"].as_u64().unwrap())).collect();
    assert_eq!(lines, [(0, 2), (3, 1), (4, 2), (6, 1)].into());
}

#[test]
fn a_forked_child_has_the_code_that_its_parent_had_then() {
    let scratch = Scratch::new();
    let mut file = process(&scratch, None);
    let child = (PID + 1, PID + 1);
    file.fork(child, PID, 150).sample(child, 300, 1, &[CODE + 8]);
    save(&scratch, &mut file, &[(300, 8)], true);
    scratch.write(DUMP, &Dump::new(false, 0).load(100, CODE, "old").load(200, CODE, "new").bytes);
    assert_leaves(&scratch, &[], &[("old", 1), ("new", 1)]);
}

/// Checks that the map is refused for that cause, and is used once the user points to it.
fn assert_refused(host: Option<&str>, spoil: impl FnOnce(&std::fs::File), cause: &str) {
    let scratch = Scratch::new();
    save(&scratch, process(&scratch, host).exit(TASK, 100), &[(50, 8)], true);
    spoil(&std::fs::File::open(scratch.write(MAP, "70000000 100 named\n")).unwrap());
    assert_leaves(&scratch, &[], &[("[anon]", 1)]);
    let report = scratch.run(&["report"]);
    assert!(report.contains(cause) && report.contains(MAP), "{report}");
    assert_leaves(&scratch, &["--sympath", "."], &[("named", 1)]);
}

#[test]
fn stale_and_foreign_files_are_refused() {
    let now = SystemTime::now();
    assert_refused(None, |map| map.set_modified(now - HOUR).unwrap(), "before the process started");
    assert_refused(None, |map| map.set_modified(now + HOUR).unwrap(), "after the process ended");
    assert_refused(Some("elsewhere"), |_| {}, "another machine");
}

#[test]
#[ignore = "needs root"]
fn another_users_file_is_refused() {
    assert_refused(None, |map| std::os::unix::fs::fchown(map, Some(65534), None).unwrap(), "another user");
}
