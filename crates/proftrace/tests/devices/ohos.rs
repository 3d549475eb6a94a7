//! `ohos record`, with stand-ins for hdc, hiperf and hitrace.

use super::rig::{RECORDING, Rig, assert_has};
use super::trace::AWKWARD;
use crate::common::eventually;

#[test]
#[ignore = "needs root and the device rig"]
fn hiperf_records_until_ctrl_c_across_a_dropped_link() {
    let rig = Rig::new();
    rig.start_busy_process("com.ohos.busy");
    let found = rig.snapshot();
    let call = ["ohos", "record", "--app", "com.ohos.busy", "-e", "sw-cpu-clock", "--reconnect", "80"];
    let running = rig.start(&call).until(RECORDING);
    let size = || rig.shell("cat /data/local/tmp/*.data | wc -c").parse::<u64>().unwrap();
    assert!(eventually(|| size() > 400_000));
    rig.tool("device-rig", &["unplug", "1"]);
    let running = running.until("dropped").signal("INT");
    rig.tool("device-rig", &["plug", "1"]);
    assert_has(&running.finish(0), &["Wrote perf.data"]);
    assert!(crate::common::share(&rig.scratch.folded("perf.data", &["--sympath", "."]), "heavy") > 0.5);
    assert_eq!(rig.snapshot(), found);
}

#[test]
#[ignore = "needs root and the device rig"]
fn hiperf_runs_a_command_and_its_silent_failures_are_noticed() {
    let rig = Rig::new();
    let found = rig.snapshot();
    let script = "printf %s \"$0\" >/data/rig/argument";
    rig.run(&["ohos", "record", "-q", "-e", "sw-cpu-clock", "--", "sh", "-c", script, AWKWARD]);
    assert_eq!(rig.shell("cat /data/rig/argument"), AWKWARD);
    assert_has(&rig.fail(&["ohos", "record", "-p", "1"]), &["hiperf recorded nothing", "event is not supported"]);
    assert_eq!(rig.snapshot(), found);
}

#[test]
#[ignore = "needs root and the device rig"]
fn hitrace_is_finished_by_whoever_began_it() {
    let rig = Rig::new();
    let found = rig.snapshot();
    let call = ["ohos", "record", "--trace", "sched"];
    let running = rig.start(&call).until(RECORDING);
    assert_has(&rig.fail(&call), &["OpenRecording failed"]);
    assert_eq!(rig.shell("cat /sys/kernel/tracing/tracing_on"), "1");
    running.signal("INT").finish(0);
    assert!(rig.switches("trace.ftrace") > 0);

    rig.start(&call).until(RECORDING).kill();
    assert_has(&rig.run(&[&call[..], &["-d", "100ms"]].concat()), &["An interrupted capture left", "file recv"]);
    assert_has(&rig.fail(&["ohos", "record", "--trace", AWKWARD]), &[AWKWARD, "not support category"]);
    rig.shell("rm /data/local/tmp/*.data");
    assert_eq!(rig.snapshot(), found);
}
