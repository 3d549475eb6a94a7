//! GPU sources and the settings that render stages need. The rig has no GPU, so no GPU event is ever recorded.

use proftrace_formats::protobuf::Writer;

use super::rig::{Rig, assert_has};
use super::trace::{AWKWARD, SCHED};

/// A data source, as the tracing service lists it.
pub fn source(name: &str, descriptor: impl FnOnce(&mut Writer)) -> Vec<u8> {
    let mut state = Writer::default();
    state.message(2, |source| _ = source.message(1, |out| descriptor(out.bytes(1, name))));
    state.bytes
}

pub fn offer_gpu_sources(rig: &Rig) {
    let counters = source("gpu.counters.adreno", |descriptor| {
        descriptor.message(5, |gpu| {
            gpu.message(1, |spec| _ = spec.uint(1, 3).bytes(2, "GPU Busy").uint(9, 1));
            gpu.message(1, |spec| _ = spec.uint(1, 7).bytes(2, "Texture Misses")).uint(3, 2_000_000);
        });
    });
    rig.put("/data/rig/more-sources", [counters, source("gpu.renderstages.adreno", |_| {})].concat());
}

/// A device with a developer driver, two apps, and settings of the user's own that a capture must change.
pub fn rig_with_driver() -> Rig {
    let rig = Rig::new();
    for package in ["com.a", "com.b", "com.driver"] {
        rig.install(package, "debuggable", &[".Main"]);
    }
    rig.shell("setprop ro.gfx.driver.1 com.driver; settings put global updatable_driver_prerelease_opt_in_apps com.ab");
    rig.shell("settings put global gpu_debug_app ''; settings put global gpu_debug_layers ''");
    rig.put("/data/rig/settings/gpu_debug_layers", AWKWARD);
    rig
}

/// Returns the settings and properties that the app saw.
fn capture(rig: &Rig) -> String {
    let found = rig.snapshot();
    rig.start(&["android", "trace", "gpu", "--app", "com.a", "-q"]).until("Launching").signal("INT").finish(0);
    assert_eq!(rig.snapshot(), found);
    rig.shell("cat /data/rig/seen-by-app") + "\n"
}

#[test]
#[ignore = "needs root and the device rig"]
fn the_layer_comes_from_the_driver_that_the_rules_choose() {
    let rig = rig_with_driver();
    offer_gpu_sources(&rig);
    let developer = [
        "enable_gpu_debug_layers:1\n",
        "gpu_debug_app:com.a\n",
        "gpu_debug_layer_app:com.driver\n",
        "gpu_debug_layers:VkRenderStagesProducer\n",
        "updatable_driver_prerelease_opt_in_apps:com.ab,com.a\n",
        "debug.graphics.gpu.profiler.perfetto:1\n",
    ];
    assert_has(&capture(&rig), &developer);

    rig.shell("settings put global gapid.driver_package_override com.b");
    assert_has(&capture(&rig), &["gpu_debug_layer_app:com.b\n"]);

    // The preinstalled driver is a stub, which leaves the system's.
    rig.put("/data/rig/apps/com.driver/apk", "/vendor/app/driver.apk");
    rig.shell("settings delete global gapid.driver_package_override; setprop graphics.gpu.profiler.support true");
    rig.shell("setprop graphics.gpu.profiler.vulkan_layer_apk com.b");
    assert_has(&capture(&rig), &["gpu_debug_layer_app:com.b\n", "opt_in_apps:com.ab\n"]);
}

#[test]
#[ignore = "needs root and the device rig"]
fn a_missing_driver_is_named_and_a_failure_restores_the_settings() {
    let rig = rig_with_driver();
    let call = ["android", "trace", "gpu", "--app", "com.a", "-d", "50ms", "-q"];
    rig.shell("echo pin >/data/rig/lock");
    let found = rig.snapshot();
    assert_has(&rig.fail(&call), &["PIN"]);
    assert_eq!(rig.snapshot(), found);

    rig.shell("rm /data/rig/lock; setprop ro.gfx.driver.1 com.absent");
    assert_has(&rig.fail(&call), &["driver package com.absent", "not installed"]);
    rig.shell("setprop ro.gfx.driver.1 ''");
    assert_has(&rig.run(&call), &["no GPU driver", "no data source gpu.renderstages", "no data source gpu.counters"]);
}

#[test]
#[ignore = "needs root and the device rig"]
fn sources_and_counters_are_those_of_the_device() {
    let rig = Rig::new();
    offer_gpu_sources(&rig);
    assert_has(&rig.run(&["android", "trace", "--list"]), &["linux.ftrace", "Texture Misses", "gfx view dalvik"]);
    let suggested = rig.run(&["android", "trace", "gpu", "--print-config"]);
    assert_has(&suggested, &["\"gpu.renderstages.adreno\"", "\"gpu.counters.adreno\"", "counter_period_ns: 2000000"]);
    let chosen = rig.run(&["android", "trace", "--gpu-counter", "texture misses", "--print-config"]);
    let ids = |config: &str| [3, 7].map(|id| config.contains(&format!("counter_ids: {id}")));
    assert_eq!([ids(&suggested), ids(&chosen)], [[true, false], [false, true]]);
    assert_has(&rig.fail(&["android", "trace", "--gpu-counter", "Heat"]), &["no GPU counter Heat"]);

    let counters =
        r#"data_sources { config { name: "gpu.counters" gpu_counter_config { counter_ids: 3 counter_ids: 9 } } }"#;
    rig.scratch.write("config", format!("{SCHED}{counters}"));
    let output = rig.run(&["android", "trace", "-c", "config", "-d", "50ms", "-q"]);
    assert_has(&output, &["it offers gpu.counters.adreno", "no GPU counter 9;"]);
}
