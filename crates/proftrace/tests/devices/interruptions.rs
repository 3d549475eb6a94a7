//! Dropped links, kills, and captures that overlap.

use super::gpu::rig_with_driver;
use super::rig::{RECORDING, Rig, Running, assert_has};
use super::trace::SCHED;
use crate::common::eventually;

/// A capture that has changed settings and launched its app, and runs until it is stopped.
fn start_capture(rig: &Rig, app: &str, flags: &[&str]) -> Running {
    rig.shell("rm -f /data/rig/seen-by-app");
    let running = rig.start(&[&["android", "trace", "sched", "gpu", "-q", "--app", app, "-o", app], flags].concat());
    assert!(eventually(|| rig.device_file("/data/rig/seen-by-app").exists()));
    running
}

fn debugged_app(rig: &Rig) -> String {
    rig.shell("settings get global gpu_debug_app")
}

/// Runs the command that a message suggests, and returns the name of the file that it fetched.
fn follow_advice(rig: &Rig, message: &str) -> String {
    let command = message.split('`').find(|part| part.contains(" pull ")).expect(message);
    rig.tool("sh", &["-c", command]);
    let remote = command.split(' ').find(|word| word.starts_with("/data")).unwrap();
    rig.shell(&format!("rm {remote}"));
    remote.rsplit('/').next().unwrap().to_owned()
}

#[test]
#[ignore = "needs root and the device rig"]
fn a_link_that_drops_during_the_capture_is_waited_for() {
    let rig = rig_with_driver();
    let found = rig.snapshot();
    let running = start_capture(&rig, "com.a", &["--reconnect", "80"]);
    rig.tool("device-rig", &["unplug", "1"]);
    let running = running.until("dropped").signal("INT");
    rig.tool("device-rig", &["plug", "1"]);
    assert_has(&running.finish(0), &["The device is back"]);
    assert!(rig.switches("com.a") > 0);
    assert_eq!(rig.snapshot(), found);
}

#[test]
#[ignore = "needs root and the device rig"]
fn after_a_pulled_cable_the_next_run_restores_the_device() {
    let rig = rig_with_driver();
    let found = rig.snapshot();
    let running = start_capture(&rig, "com.a", &["--reconnect", "1"]);
    rig.tool("device-rig", &["unplug", "1"]);
    let message = running.finish(1);
    assert_has(&message, &["did not come back", "lies at /data/misc/perfetto-traces/", "could not restore"]);
    rig.tool("device-rig", &["plug", "1"]);
    assert_eq!(debugged_app(&rig), "com.a");

    assert_has(&rig.run(&["devices", "--restore"]), &["Restored the settings"]);
    assert!(rig.switches(&follow_advice(&rig, &message)) > 0);
    assert_eq!(rig.snapshot(), found);
}

#[test]
#[ignore = "needs root and the device rig"]
fn after_a_kill_the_next_run_restores_all_but_what_the_user_has_set_since() {
    let rig = rig_with_driver();
    let found = rig.snapshot();
    start_capture(&rig, "com.a", &[]).kill();
    rig.shell("settings put global gpu_debug_app com.mine");
    let message = rig.run(&["android", "trace", "sched", "-d", "50ms", "-q"]);
    assert!(rig.switches(&follow_advice(&rig, &message)) > 0);
    assert_eq!(debugged_app(&rig), "com.mine");
    rig.shell("settings put global gpu_debug_app ''");
    assert_eq!(rig.snapshot(), found);
}

#[test]
#[ignore = "needs root and the device rig"]
fn a_capture_from_another_computer_is_left_alone_until_it_falls_silent() {
    let rig = rig_with_driver();
    start_capture(&rig, "com.a", &[]).kill();
    rig.tool("sh", &["-c", "rm proftrace-*.lock"]);
    rig.run(&["devices", "--restore"]);
    assert_eq!(debugged_app(&rig), "com.a");
    // The last command of the killed process may still be on its way, and refresh the time.
    assert!(eventually(|| {
        rig.shell("touch -d 2020-01-01T00:00:00 /data/local/tmp/proftrace-*/seen");
        rig.run(&["devices", "--restore"]).contains("Restored")
    }));
    assert_eq!(debugged_app(&rig), "");
}

#[test]
#[ignore = "needs root and the device rig"]
fn overlapping_captures_keep_their_settings_and_spare_other_processes() {
    let rig = rig_with_driver();
    let found = rig.snapshot();
    rig.put("/data/rig/config", SCHED);
    let stranger = rig.shell("perfetto --txt -c /data/rig/config -o /data/rig/stranger --background-wait");
    for (ends_first, ends_last) in [(0, 1), (1, 0)] {
        let apps = ["com.a", "com.b"];
        let mut captures = apps.map(|app| Some(start_capture(&rig, app, &[])));
        captures[ends_first].take().unwrap().signal("INT").finish(0);
        assert_eq!(debugged_app(&rig), apps[ends_last]);
        assert_has(&rig.shell("settings get global gpu_debug_layers; perfetto --query"), &["VkRender", "sessions: 2"]);
        captures[ends_last].take().unwrap().signal("INT").finish(0);
        assert_eq!(rig.snapshot(), found);
        assert!(apps.iter().all(|app| rig.switches(app) > 0));
    }
    rig.shell(&format!("[ -d /proc/{stranger} ]"));
}

#[test]
#[ignore = "needs root and the device rig"]
fn a_link_that_drops_during_the_pull_costs_nothing() {
    const PADDING: usize = 48 << 20;
    let rig = Rig::new();
    let found = rig.snapshot();
    let mut packet = proftrace_formats::protobuf::Writer::default();
    packet.message(1, |packet| _ = packet.bytes(9999, vec![7; PADDING]));
    rig.put("/data/rig/more-packets", packet.bytes);
    rig.wrap_adb(
        r#"[[ $3 == pull ]] && mkdir once 2>/dev/null || { real "$@"; exit; }
        real "$@" & until [[ -s $5 ]]; do sleep 0.001; done; device-rig unplug 1; wait $!"#,
    );
    let running = rig.start(&["android", "trace", "sched", "-d", "200ms", "-q", "--reconnect", "80"]).until("dropped");
    rig.tool("device-rig", &["plug", "1"]);
    running.finish(0);
    assert!(rig.scratch.path("trace.pftrace").metadata().unwrap().len() > PADDING as u64);
    assert!(rig.switches("trace.pftrace") > 0);
    assert_eq!(rig.snapshot(), found);
}

#[test]
#[ignore = "needs root and the device rig"]
fn a_copy_that_differs_leaves_the_trace_on_the_device() {
    let rig = Rig::new();
    rig.wrap_adb(
        r#"real "$@" || exit; [[ $3 != pull || $5 == . ]] || printf XX | dd of="$5" conv=notrunc status=none"#,
    );
    let message = rig.fail(&["android", "trace", "sched", "-d", "200ms"]);
    assert_has(&message, &["checksum differs"]);
    assert!(!rig.scratch.path("trace.pftrace").exists());
    assert!(rig.switches(&follow_advice(&rig, &message)) > 0);
}

#[test]
#[ignore = "needs root and the device rig"]
fn a_recorder_that_is_killed_is_a_failure() {
    let rig = Rig::new();
    let found = rig.snapshot();
    rig.scratch.write("config", SCHED);
    let running = rig.start(&["android", "trace", "-c", "config"]).until(RECORDING);
    rig.shell("kill -KILL $(cat /data/local/tmp/proftrace-*/recorder)");
    assert_has(&running.finish(1), &["perfetto recorded nothing"]);
    assert_eq!(rig.snapshot(), found);
}

#[test]
#[ignore = "needs root and the device rig"]
fn a_second_ctrl_c_ends_the_wait_for_a_lost_device() {
    let rig = Rig::new();
    let running = rig.start(&["android", "trace", "sched", "--reconnect", "1h"]).until(RECORDING);
    rig.tool("device-rig", &["unplug", "1"]);
    let running = running.until("dropped").signal("INT");
    // Two signals within a second count as one.
    std::thread::sleep(std::time::Duration::from_secs(4));
    let running = running.signal("INT");
    assert_has(&running.finish(1), &["/data/misc/perfetto-traces/", "devices --restore"]);
}
