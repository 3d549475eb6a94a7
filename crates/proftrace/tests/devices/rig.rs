//! Starts the device rig, and runs programs inside it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::common::{PROFTRACE, Scratch, eventually, fixture};

pub const RECORDING: &str = "Recording; press Ctrl-C";
pub const SECOND_DEVICE: &str = "127.0.0.1:5557";

pub struct Rig {
    pub scratch: Scratch,
    script: Child,
    /// A process in the rig's namespaces.
    inside: String,
    state: String,
}

impl Rig {
    pub fn new() -> Self {
        Self::with_devices(1)
    }

    pub fn with_devices(count: u32) -> Self {
        let image = std::env::home_dir().unwrap().join(".cache/proftrace/rig");
        let mut script = Command::new(fixture("../../../tests/rig/device-rig"));
        script.arg("run").arg(image).args(["--", "sh", "-c", "echo $$ $RIG_STATE; exec cat"]);
        script.env("RIG_DEVICES", count.to_string()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut script = script.spawn().unwrap();
        let mut line = String::new();
        BufReader::new(script.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let (inside, state) = line.trim().split_once(' ').expect("the rig did not start");
        let rig = Self { scratch: Scratch::new(), inside: inside.into(), state: state.into(), script };
        rig.shell("setprop ro.build.version.sdk 34; setprop ro.build.type user");
        rig
    }

    /// Programs in the scratch folder's `bin` come before the rig's.
    pub fn command(&self, program: &str) -> Command {
        let (folder, path) = (self.scratch.path(""), std::env::var("PATH").unwrap());
        let mut command = self.scratch.command("nsenter");
        command.args(["--target", &self.inside, "--net", "--mount", &format!("--wdns={}", folder.display()), program]);
        command.env("PATH", format!("{}/bin:{}/bin:{path}", folder.display(), self.state));
        command.env("RIG_STATE", &self.state).env("TMPDIR", folder).env("ANDROID_SERIAL", "127.0.0.1:5555");
        command.envs([("ADB_EMU", "0"), ("ADB_MDNS", "0"), ("ADB_USB", "0")]);
        for name in ["ADB_SERVER_SOCKET", "ANDROID_ADB_SERVER_ADDRESS", "ANDROID_ADB_SERVER_PORT"] {
            command.env_remove(name);
        }
        command
    }

    /// Runs a program on the host's side, which must succeed.
    pub fn tool(&self, program: &str, arguments: &[&str]) -> String {
        let output = self.command(program).args(arguments).output().unwrap();
        assert!(output.status.success(), "{program} {arguments:?}: {output:?}");
        String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
    }

    /// Runs a script on the first device.
    pub fn shell(&self, script: &str) -> String {
        self.tool("adb", &["shell", script])
    }

    /// A file of the first device, as the host reaches it.
    pub fn device_file(&self, path: &str) -> PathBuf {
        format!("/proc/{}/root{}/1{path}", self.inside, self.state).into()
    }

    pub fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.device_file(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// `kind` is `debuggable`, `profileable` or `non_profileable`.
    pub fn install(&self, package: &str, kind: &str, launchers: &[&str]) {
        let put = |name: &str, content: String| self.put(&format!("/data/rig/apps/{package}/{name}"), content);
        put("apk", format!("/data/app/{package}/base.apk"));
        put("type", format!("{kind}\n"));
        put("activities", launchers.iter().map(|activity| format!("{activity}\n")).collect());
    }

    /// Starts `split.c` on the device. Its name must be unique among the tests, because all rigs share their processes.
    pub fn start_busy_process(&self, name: &str) -> String {
        let program = self.scratch.compile("split.c", "split", &[]);
        self.tool("adb", &["push", program.to_str().unwrap(), &format!("/data/rig/{name}")]);
        self.shell(&format!(
            "setsid /data/rig/{name} 600000 </dev/null >/dev/null 2>&1 & until pidof {name}; do :; done"
        ))
    }

    /// Puts a script in front of adb, in which `real` runs the rig's.
    pub fn wrap_adb(&self, script: &str) {
        let script = format!("#!/bin/bash\nreal() {{ \"$RIG_STATE/bin/adb\" \"$@\"; }}\n{script}\n");
        self.scratch.write_program("bin/adb", &script);
    }

    /// Every setting and property, and every file that a capture could leave.
    pub fn snapshot(&self) -> String {
        self.shell("cd /data/rig; grep -rs '' settings properties | sort; ls settings /data/local/tmp /data/misc/perf*")
    }

    pub fn start(&self, arguments: &[&str]) -> Running {
        Running::new(self.command(PROFTRACE).args(arguments))
    }

    /// Runs proftrace, which must succeed, and returns all that it printed.
    pub fn run(&self, arguments: &[&str]) -> String {
        self.start(arguments).finish(0)
    }

    pub fn fail(&self, arguments: &[&str]) -> String {
        self.start(arguments).finish(1)
    }

    /// How many context switches a trace in the scratch folder holds.
    pub fn switches(&self, file: &str) -> u64 {
        self.scratch.json(&["info", file])["trace_events"]["sched_switch"].as_u64().unwrap_or(0)
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        // Waiting closes the standard input of the process inside, which ends the rig.
        _ = self.script.wait();
    }
}

/// proftrace in a process group of its own, as a shell would start it.
pub struct Running {
    child: Child,
    log: tempfile::NamedTempFile,
}

impl Running {
    pub fn new(command: &mut Command) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let append = || File::options().append(true).open(log.path()).unwrap();
        let child = command.stdin(Stdio::piped()).stdout(append()).stderr(append()).process_group(0).spawn().unwrap();
        Self { child, log }
    }

    #[track_caller]
    pub fn until(self, text: &str) -> Self {
        assert!(eventually(|| self.output().contains(text)), "no {text:?} in:\n{}", self.output());
        self
    }

    /// Signals the whole group, as a terminal does.
    pub fn signal(self, name: &str) -> Self {
        let script = format!("kill -{name} -{}", self.child.id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
        self
    }

    pub fn press_enter(mut self) -> Self {
        self.child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        self
    }

    pub fn kill(mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    #[track_caller]
    pub fn finish(mut self, status: i32) -> String {
        assert!(eventually(|| self.child.try_wait().unwrap().is_some()), "it did not end:\n{}", self.output());
        assert_eq!(self.child.wait().unwrap().code(), Some(status), "{}", self.output());
        self.output()
    }

    fn output(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
