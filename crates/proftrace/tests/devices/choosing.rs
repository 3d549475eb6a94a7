//! Listing and choosing devices, with scripts that print what adb and hdc print.

use std::process::Output;

use super::rig::assert_has;
use crate::common::{PROFTRACE, Scratch};

const PHONE: &str = "R58M12   device usb:1-2 product:a52 model:SM_A525F device:a52 transport_id:1";
const UNAUTHORIZED: &str = "9A271F   unauthorized usb:1-3 transport_id:2";
const FORBIDDEN: &str = "0B11   no permissions (missing udev rules? user is in the plugdev group); see [x] usb:1-4";

/// Runs proftrace with nothing on its PATH but an adb and an hdc that print these lines.
fn run(adb: Option<&[&str]>, hdc: Option<&[&str]>, serial: &str, arguments: &[&str]) -> Output {
    let scratch = Scratch::new();
    let heading = ["* daemon started successfully", "List of devices attached"];
    for (program, lines) in [("bin/adb", adb.map(|lines| [&heading, lines].concat())), ("bin/hdc", hdc.map(Vec::from))]
    {
        if let Some(lines) = lines {
            scratch.write_program(program, &format!("#!/bin/sh\nprintf %s '{}\r\n'\n", lines.join("\r\n")));
        }
    }
    let mut command = scratch.command(PROFTRACE);
    command.env_clear().env("PATH", scratch.path("bin")).env("ANDROID_SERIAL", serial);
    command.args(arguments).output().unwrap()
}

fn failure(output: Output) -> String {
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn devices_of_both_kinds_are_listed_with_their_state() {
    let (adb, hdc) = ([PHONE, UNAUTHORIZED, FORBIDDEN], ["7001\t\tUSB\tConnected\tlocalhost"]);
    let output = run(Some(&adb), Some(&hdc), "", &["devices", "--json"]);
    let expected = serde_json::json!({"devices": [
        {"bridge": "adb", "serial": "R58M12", "state": "device", "model": "SM A525F"},
        {"bridge": "adb", "serial": "9A271F", "state": "unauthorized", "model": ""},
        {"bridge": "adb", "serial": "0B11", "state": "no permissions", "model": ""},
        {"bridge": "hdc", "serial": "7001", "state": "connected", "model": "localhost"},
    ]});
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap(), expected);

    let table = String::from_utf8(run(Some(&adb), None, "9A271F", &["devices"]).stdout).unwrap();
    assert_has(&table, &["9A271F", "accept the prompt"]);
    assert!(!table.contains("R58M12"));
}

#[test]
fn each_obstacle_gets_its_cure() {
    let android = |adb, serial| failure(run(adb, None, serial, &["android", "trace"]));
    assert_has(&android(None, ""), &["adb is not installed", "Platform-Tools"]);
    assert_has(&android(Some(&[]), ""), &["no device", "USB debugging"]);
    assert_has(&android(Some(&[PHONE, UNAUTHORIZED]), ""), &["several devices", "-s", "R58M12", "9A271F"]);
    assert_has(&android(Some(&[PHONE, UNAUTHORIZED]), "9A271F"), &["unauthorized", "accept the prompt"]);
    assert_has(&android(Some(&[FORBIDDEN]), ""), &["udev"]);
    assert_has(&android(Some(&[PHONE]), "other"), &["no device other", "R58M12"]);

    let ohos = |hdc| failure(run(None, hdc, "", &["ohos", "record", "-a"]));
    assert_has(&ohos(None), &["hdc is not installed"]);
    assert_has(&ohos(Some(&["[Empty]"])), &["no device"]);
    assert_has(
        &ohos(Some(&["COM1\t\tUART\tReady\tunknown", "70\t\tUSB\tUnauthorized\tx"])),
        &["70", "accept the prompt"],
    );
    assert_has(&ohos(Some(&["[Fail]Connect server failed"])), &["Connect server failed"]);
    assert_has(&failure(run(None, None, "", &["devices"])), &["adb is not installed", "hdc is not installed"]);
}
