//! `android profile`. The rig has no `traced_perf`, so samples come from `perf`, or are added to a real trace.

use std::fs;

use proftrace_formats::protobuf::Writer;

use super::gpu::source;
use super::rig::{RECORDING, Rig, Running, assert_has};
use crate::common::{PROFTRACE, eventually, share};

const BUILD_ID: [u8; 8] = [0xab, 0xcd, 1, 2, 3, 4, 5, 6];

fn files(rig: &Rig, folder: &str) -> Vec<String> {
    rig.scratch.tool("ls", &["-A", folder]).lines().map(String::from).collect()
}

/// Profiles into a new folder, with some variables set.
fn profile(rig: &Rig, folder: &str, flags: &[&str], variables: &[(&str, &str)]) -> Running {
    fs::create_dir(rig.scratch.path(folder)).unwrap();
    let mut command = rig.command(PROFTRACE);
    Running::new(command.args(["android", "profile", "-o", folder]).args(flags).envs(variables.iter().copied()))
}

/// What `traced_perf` would write for one event: samples of one stack, in which the interpreted method `a.b.c` calls
/// an address in a library without names.
fn samples(sequence: u64, counter: u64, address: u64, pids: &[u64]) -> Vec<u8> {
    let mut trace = Writer::default();
    trace.message(1, |packet| {
        packet.uint(10, sequence).uint(13, 1).message(59, |defaults| {
            defaults.message(12, |perf| _ = perf.message(1, |timebase| _ = timebase.uint(2, 100).uint(4, counter)));
        });
        packet.message(12, |interned| {
            let strings: [(u32, u64, &[u8]); 6] = [
                (5, 1, b"a.b.c"),
                (16, 1, &BUILD_ID),
                (17, 1, b"data"),
                (17, 2, b"com.example-1"),
                (17, 3, b"base.apk"),
                (17, 4, b"base.apk!libsplit.so"),
            ];
            for (table, iid, text) in strings {
                interned.message(table, |entry| _ = entry.uint(1, iid).bytes(2, text));
            }
            interned.message(19, |apk| _ = apk.uint(1, 1).uint(7, 1).uint(7, 2).uint(7, 3));
            interned.message(19, |library| _ = library.uint(1, 2).uint(2, 1).uint(7, 1).uint(7, 2).uint(7, 4));
            interned.message(6, |method| _ = method.uint(1, 1).uint(2, 1).uint(3, 1).uint(4, 64));
            interned.message(6, |native| _ = native.uint(1, 2).uint(3, 2).uint(4, address));
            interned.message(7, |stack| _ = stack.uint(1, 1).uint(2, 1).uint(2, 2));
        });
    });
    for (time, &pid) in (1..).zip(pids) {
        trace.message(1, |packet| {
            packet.uint(8, time).uint(10, sequence).uint(13, 2);
            packet.message(66, |sample| _ = sample.uint(2, pid).uint(3, pid).uint(4, 1).uint(5, 2));
        });
    }
    trace.bytes
}

#[test]
#[ignore = "needs root and the device rig"]
fn perfettos_samples_become_the_files_of_cpu_profile() {
    let rig = Rig::new();
    let found = rig.snapshot();
    fs::create_dir_all(rig.scratch.path("roots/deep/down")).unwrap();
    let linking = ["-shared", "-fPIC", "-Wl,--build-id=0xabcd010203040506"];
    rig.scratch.compile("split.c", "roots/deep/down/libsplit.so", &linking);
    let symbols = rig.scratch.tool("nm", &["roots/deep/down/libsplit.so"]);
    let heavy = u64::from_str_radix(symbols.lines().find_map(|it| it.strip_suffix(" T heavy")).unwrap(), 16).unwrap();
    rig.put("/data/rig/more-sources", source("linux.perf", |_| {}));
    let (cycles, instructions) = (samples(901, 10, heavy, &[70, 70, 70, 80]), samples(902, 11, heavy, &[70, 70]));
    rig.put("/data/rig/more-packets", [cycles, instructions].concat());
    rig.scratch.write("map", "# compiler: R8\rcom.example.Game -> a.b:\r\n    void draw() -> c\n");
    let flags = ["-n", "com.example", "-d", "1", "-e", "HW_CPU_CYCLES", "-e", "HW_INSTRUCTIONS"];
    let stacks = |file: &str, event: &str| {
        let folded = rig.scratch.folded(file, &["--event", event]).into_iter();
        folded.map(|(stack, value)| format!("{} {value}", stack.split_once(';').unwrap().1)).collect::<Vec<_>>()
    };

    let report = profile(&rig, "index", &flags, &[("PERFETTO_BINARY_PATH", "roots")]).finish(0);
    assert_has(&report, &["heavy"]);
    let expected = ["profile.1.pid.70.pb", "profile.2.pid.80.pb", "raw-trace", "symbolized-trace", "symbols"];
    assert_eq!(files(&rig, "index"), expected);
    let read = |name: &str| fs::read(rig.scratch.path("index").join(name)).unwrap();
    assert_eq!(read("symbolized-trace"), [read("raw-trace"), read("symbols")].concat());
    assert_eq!(stacks("index/profile.1.pid.70.pb", "cpu-cycles"), ["a.b.c [interp];heavy 3"]);
    assert_eq!(stacks("index/profile.1.pid.70.pb", "instructions"), ["a.b.c [interp];heavy 2"]);
    assert_eq!(stacks("index/profile.2.pid.80.pb", "cpu-cycles"), ["a.b.c [interp];heavy 1"]);

    let find = |root| [("PERFETTO_BINARY_PATH", root), ("PERFETTO_SYMBOLIZER_MODE", "find")];
    profile(&rig, "too-deep", &flags, &find("roots")).finish(0);
    assert!(!stacks("too-deep/profile.2.pid.80.pb", "cpu-cycles")[0].contains("heavy"));
    let variables = [&find("absent:roots/deep/down")[..], &[("PERFETTO_PROGUARD_MAP", "com.example=map")]].concat();
    profile(&rig, "find", &[&flags[..], &["--no-annotations"]].concat(), &variables).finish(0);
    assert_eq!(stacks("find/profile.2.pid.80.pb", "cpu-cycles"), ["com.example.Game.draw;heavy 1"]);
    assert_eq!(rig.snapshot(), found);
}

#[test]
#[ignore = "needs root and the device rig"]
fn without_linux_perf_simpleperf_records() {
    let rig = Rig::new();
    rig.install("com.busy", "profileable", &[]);
    rig.shell("setprop security.perf_harden 1");
    let pid = rig.start_busy_process("com.busy");
    let found = rig.snapshot();
    let running = profile(&rig, "out", &["-p", "-n", "om.bus,", "-f", "500"], &[("PERFETTO_BINARY_PATH", ".")]);
    let running = running.until(RECORDING);
    // Some samples, each with its copy of the stack, must have been written.
    assert!(eventually(|| rig.shell("stat -c %s /data/local/tmp/*.data").parse::<u64>().unwrap() > 400_000));
    assert_has(&running.signal("INT").finish(0), &["Matching processes: com.busy\n", "simpleperf records", "heavy"]);
    assert_has(&rig.shell("cat /data/rig/simpleperf"), &["-f\n500\n-e\ncpu-clock:u\n--app\ncom.busy"]);
    let pprof = format!("profile.1.pid.{pid}.pb");
    assert_eq!(files(&rig, "out"), [&pprof, "raw-trace", "symbolized-trace"]);
    assert!(share(&rig.scratch.folded(&format!("out/{pprof}"), &[]), "heavy") > 0.5);
    assert_eq!(rig.snapshot(), found);
}

#[test]
#[ignore = "needs root and the device rig"]
fn an_empty_result_is_a_failure_with_its_cause() {
    let rig = Rig::new();
    rig.install("com.closed", "non_profileable", &[]);
    let found = rig.snapshot();
    let failure = |folder, name| {
        let output = profile(&rig, folder, &["-n", name, "-d", "1"], &[]).finish(1);
        output.lines().last().unwrap().to_owned()
    };
    assert_has(&failure("a", "com.closed"), &["com.closed is not profileable", "<profileable"]);
    assert_has(&failure("b", "absent"), &["no process named absent"]);
    rig.put("/data/rig/more-sources", source("linux.perf", |_| {}));
    assert_has(&failure("c", "com.closed:remote"), &["holds no stacks", "com.closed is not profileable"]);
    assert_has(&failure("d", "absent"), &["holds no stacks", "no process named absent"]);
    assert_has(&rig.fail(&["android", "profile", "-p", "-n", "NAME"]), &["no running process has NAME"]);
    assert_eq!(rig.snapshot(), found);
}

#[test]
#[ignore = "needs root and the device rig"]
fn simpleperf_waits_for_an_app_until_it_starts_or_ctrl_c() {
    let rig = Rig::new();
    rig.install("com.late", "debuggable", &[]);
    let found = rig.snapshot();
    let flags = ["-n", "com.late", "-d", "1000", "-f", "1000", "--sympath", "."];
    assert_has(
        &profile(&rig, "never", &flags, &[]).until(RECORDING).signal("INT").finish(1),
        &["nothing was captured"],
    );
    assert!(files(&rig, "never").is_empty());

    let running = profile(&rig, "late", &flags, &[]).until(RECORDING);
    rig.start_busy_process("com.late");
    assert_has(&running.finish(0), &["start it now", "heavy"]);
    assert_eq!(rig.snapshot(), found);
}
