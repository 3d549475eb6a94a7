//! `android trace` on the real Perfetto daemons.

use std::os::unix::fs::PermissionsExt;

use proftrace_formats::protobuf::Writer;

use super::rig::{RECORDING, Rig, Running, SECOND_DEVICE, assert_has};
use crate::common::PROFTRACE;
use crate::common::viewing::assert_opens_viewer;

/// Quotes, a command substitution, a backslash and more, none of which may act.
pub const AWKWARD: &str = "a b'\"$(touch oops)`id`;*#é}\\";

pub const SCHED: &str = r#"buffers { size_kb: 4096 }
data_sources { config { name: "linux.ftrace" ftrace_config { ftrace_events: "sched/sched_switch" } } }
"#;

fn has_launch_marker(rig: &Rig, file: &str) -> bool {
    rig.scratch.json(&["info", file])["slices"] != 0
}

#[test]
#[ignore = "needs root and the device rig"]
fn text_and_binary_configs_give_a_private_trace_and_leave_nothing() {
    let rig = Rig::new();
    let found = rig.snapshot();
    rig.scratch.write("text", format!("{SCHED}duration_ms: 600000\n"));
    let output = rig.run(&["android", "trace", "-c", "text", "-d", "300ms"]);
    assert_has(&output, &["Wrote trace.pftrace"]);
    assert!(!output.contains("warning"), "{output}");
    assert!(rig.switches("trace.pftrace") > 0);
    assert_eq!(rig.scratch.path("trace.pftrace").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let mut binary = Writer::default();
    binary.message(1, |buffer| _ = buffer.uint(1, 4096)).uint(3, 300).message(2, |source| {
        source.message(1, |config| {
            config.bytes(1, "linux.ftrace").message(100, |ftrace| _ = ftrace.bytes(1, "sched/sched_switch"));
        });
    });
    rig.scratch.write("binary", binary.bytes);
    assert_has(&rig.run(&["android", "trace", "-c", "binary"]), &["the earlier one is now trace.pftrace.1"]);
    assert!(rig.switches("trace.pftrace") > 0);
    assert_eq!(rig.snapshot(), found);
}

#[test]
#[ignore = "needs root and the device rig"]
fn perfetto_parses_every_generated_config_and_names_stay_text() {
    let rig = Rig::new();
    super::gpu::offer_gpu_sources(&rig);
    let mut calls = vec![vec!["profile", "-n", AWKWARD], vec!["trace"], vec!["trace", AWKWARD, "--app", AWKWARD]];
    calls.extend(["sched", "freq", "gfx", "gpu", "memory", "frames", "irq/softirq_entry"].map(|it| vec!["trace", it]));
    calls.push(vec!["trace", "--gpu-counter", "7", "-b", "8"]);
    let events = proftrace_record::device::android::COUNTERS.map(|counter| ["-e", counter.name]);
    calls.push([&["profile", "-n", "a", "-k"], events.as_flattened()].concat());
    for call in calls {
        let duration = if call[0] == "trace" { "1ms" } else { "1" };
        rig.put("/data/rig/config", rig.run(&[&["android"], &*call, &["-d", duration, "--print-config"]].concat()));
        rig.shell("perfetto --txt -c /data/rig/config -o /data/rig/out");
        // A trace holds the config as Perfetto understood it.
        let trace = std::fs::read(rig.device_file("/data/rig/out")).unwrap();
        assert_eq!(String::from_utf8_lossy(&trace).contains(AWKWARD), call.contains(&AWKWARD), "{call:?}");
        rig.shell("rm /data/rig/out");
    }
}

#[test]
#[ignore = "needs root and the device rig"]
fn refused_configs_and_missing_sources_are_named() {
    let rig = Rig::new();
    let found = rig.snapshot();
    rig.scratch.write("typo", "buffers { size_kb: 64 }\nduration_msec: 1\n");
    assert_has(&rig.fail(&["android", "trace", "-c", "typo"]), &["-:2:1", "duration_msec"]);
    // perfetto itself ends with status 0 on this one.
    rig.scratch.write("no-buffers", SCHED.split_once('\n').unwrap().1);
    assert_has(&rig.fail(&["android", "trace", "-c", "no-buffers"]), &["recorded nothing", "Service error"]);
    assert_has(&rig.fail(&["android", "trace", "-o", "absent/trace"]), &["cannot write absent/trace"]);
    assert!(!rig.scratch.path("trace.pftrace").exists());

    let output = rig.run(&["android", "trace", "sched", "frames", "dalvik", "dalvic", "-d", "100ms"]);
    assert_has(&output, &["no data source android.surfaceflinger.frametimeline", "no atrace category dalvic"]);
    assert_eq!(output.matches("warning").count(), 2, "{output}");
    assert_eq!(rig.snapshot(), found);
}

#[test]
#[ignore = "needs root and the device rig"]
fn the_app_starts_inside_the_trace() {
    let rig = Rig::new();
    rig.install("com.example", "debuggable", &[".Main$Inner"]);
    rig.install("com.several", "debuggable", &[".First", ".Second"]);
    let launch = |app: &str, arguments: &[&str]| {
        let call = [&["android", "trace", "sched", "ftrace/print", "--app", app], arguments].concat();
        let running = rig.start(&call).until("Launching");
        running.signal("INT").finish(0);
        assert!(has_launch_marker(&rig, "trace.pftrace"));
        rig.shell("cat /data/rig/launch")
    };
    let arguments = launch("com.example", &["--", "--es", "key", AWKWARD]);
    assert!(arguments.ends_with(&format!("-n\ncom.example/.Main$Inner\n--es\nkey\n{AWKWARD}")), "{arguments}");
    rig.put("/data/rig/old-perfetto", "");
    assert!(launch("com.several", &[]).ends_with("com.several/.First"));
    assert!(launch("com.several/Second", &[]).ends_with("com.several/.Second"));

    let found = rig.snapshot();
    assert_has(&rig.fail(&["android", "trace", "--app", AWKWARD]), &[AWKWARD, "is not installed"]);
    assert_has(&rig.fail(&["android", "trace", "--app", "com.example/.Absent"]), &["does not exist"]);
    assert_eq!(rig.snapshot(), found);
}

#[test]
#[ignore = "needs root and the device rig"]
fn a_deferred_trace_starts_at_enter_and_a_cancelled_one_never() {
    let rig = Rig::new();
    rig.install("com.example", "debuggable", &[".Main"]);
    let found = rig.snapshot();
    let call = ["android", "trace", "sched", "ftrace/print", "--app", "com.example", "--defer", "-d", "200ms"];
    assert_has(&rig.start(&call).until("press Enter").signal("INT").finish(1), &["nothing was captured"]);
    assert_has(&rig.shell("cat /data/rig/launch; perfetto --query"), &["com.example/.Main", "(started: 0)"]);
    assert!(!rig.scratch.path("trace.pftrace").exists());

    rig.start(&call).until("press Enter").press_enter().finish(0);
    assert!(rig.switches("trace.pftrace") > 0 && !has_launch_marker(&rig, "trace.pftrace"));
    assert_eq!(rig.snapshot(), found);
}

#[test]
#[ignore = "needs root and the device rig"]
fn a_swipe_lock_is_dismissed_and_a_pin_is_asked_for() {
    let rig = Rig::new();
    let call = ["android", "trace", "sched", "-d", "50ms", "-q"];
    rig.shell("touch /data/rig/asleep; echo swipe >/data/rig/lock");
    rig.run(&call);
    assert_has(&rig.shell("dumpsys window"), &["mAwake=true", "mDreamingLockscreen=false"]);

    rig.shell("echo pin >/data/rig/lock");
    assert_has(&rig.fail(&call), &["PIN", "unlock it by hand"]);
    rig.run(&[&call[..], &["--no-unlock"]].concat());
}

#[test]
#[ignore = "needs root and the device rig"]
fn with_two_devices_the_flag_beats_the_variable() {
    let rig = Rig::with_devices(2);
    let call = ["android", "trace", "sched", "-q"];
    let undecided = Running::new(rig.command(PROFTRACE).args(call).env_remove("ANDROID_SERIAL"));
    assert_has(&undecided.finish(1), &["several devices", SECOND_DEVICE]);

    let second = rig.start(&[&call[..], &["-s", SECOND_DEVICE, "-o", "second"]].concat()).until(RECORDING);
    assert_has(&rig.shell("perfetto --query"), &["(started: 0)"]);
    let first = rig.start(&call).until(RECORDING);
    assert_has(&rig.shell("perfetto --query"), &["(started: 1)"]);
    for running in [first, second] {
        running.signal("TERM").finish(0);
    }
    assert!(rig.switches("trace.pftrace") > 0 && rig.switches("second") > 0);
}

#[test]
#[ignore = "needs root and the device rig"]
fn android_10_has_its_daemons_switched_on_for_the_capture_only() {
    let rig = Rig::new();
    rig.shell("setprop ro.build.version.sdk 29; setprop persist.traced.enable 0");
    let running = rig.start(&["android", "trace", "sched", "-q"]).until(RECORDING);
    assert_eq!(rig.shell("getprop persist.traced.enable"), "1");
    running.signal("INT").finish(0);
    assert_eq!(rig.shell("getprop persist.traced.enable"), "0");
}

#[test]
#[ignore = "needs root and the device rig"]
fn a_trace_opens_in_the_viewer() {
    let rig = Rig::new();
    assert_opens_viewer(
        &rig.scratch,
        rig.command(PROFTRACE).args(["android", "trace", "sched", "-d", "300ms", "--view"]),
    );
}
