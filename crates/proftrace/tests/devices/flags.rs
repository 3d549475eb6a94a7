//! What needs no device: conflicts between flags, and printed configs.

use super::rig::assert_has;
use crate::common::Scratch;

fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn the_default_profile_config_is_that_of_cpu_profile() {
    let config = Scratch::new().run(&["android", "profile", "-n", " com.a , b,", "--print-config"]);
    let expected = r#"
        buffers { size_kb: 2048 } buffers { size_kb: 63488 }
        data_sources { config { name: "linux.process_stats" target_buffer: 0
            process_stats_config { proc_stats_poll_ms: 100 } } }
        data_sources { config { name: "linux.perf" target_buffer: 1 perf_event_config {
            timebase { counter: SW_CPU_CLOCK frequency: 100 timestamp_clock: PERF_CLOCK_MONOTONIC }
            callstack_sampling { scope { target_cmdline: "com.a" target_cmdline: "b" } kernel_frames: false } } } }
        duration_ms: 0 write_into_file: true flush_timeout_ms: 30000 flush_period_ms: 604800000"#;
    assert_eq!(words(&config), words(expected));
}

#[test]
fn each_event_gets_a_source_of_its_own() {
    let flags = "android profile -n a -f 250 -d 1500 -k -e HW_CPU_CYCLES -e HW_CACHE_MISSES --print-config";
    let config = words(&Scratch::new().run(&flags.split(' ').collect::<Vec<_>>()));
    assert_has(&config, &["HW_CPU_CYCLES frequency: 250", "HW_CACHE_MISSES frequency: 250", "duration_ms: 1500"]);
    assert_eq!([config.matches("linux.perf").count(), config.matches("kernel_frames: true").count()], [2, 2]);
}

#[test]
fn conflicts_end_with_the_statuses_of_cpu_profile() {
    let scratch = Scratch::new();
    scratch.write("full/config", "duration_ms: 5\n");
    let call =
        |flags: &'static str| [vec!["android", "profile", "--print-config"], flags.split(' ').collect()].concat();
    assert_has(&scratch.fail(&call("-k")), &["exactly one of"]);
    assert_has(&scratch.fail(&call("-n a -c full/config")), &["exactly one of"]);
    assert_has(&scratch.fail(&call("-c full/config -e HW_CPU_CYCLES")), &["cannot be used with"]);
    assert_has(&scratch.fail(&call("-n , -p")), &["no name"]);
    assert_has(&scratch.fail(&call("-n a -o full")), &["not empty"]);
    assert_has(&scratch.fail(&call("-n a -o absent")), &["absent"]);
    for malformed in ["-n a -f fast", "-n a -e CYCLES"] {
        assert_eq!(scratch.try_run(&call(malformed)).status.code(), Some(2));
    }
    assert_eq!(scratch.run(&call("-c full/config -d 9")), "duration_ms: 5\n");
}

#[test]
fn a_config_reads_the_same_however_an_editor_saved_it() {
    let scratch = Scratch::new();
    let text = "\u{feff}# Größe\r\nbuffers { size_kb: 64 }\r\nduration_ms: 5\r\n";
    scratch.write("utf8", text);
    scratch.write("utf16", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    scratch.write("cr", text.replace('\n', ""));
    for file in ["utf8", "utf16", "cr"] {
        let config = scratch.run(&["android", "trace", "-c", file, "-d", "2s", "--print-config"]);
        assert_eq!(config, "# Größe\nbuffers { size_kb: 64 }\nduration_ms: 2000\n");
    }
    scratch.write("empty", "\n");
    assert_has(&scratch.fail(&["android", "trace", "-c", "empty", "--print-config"]), &["empty: the config is empty"]);
}
