//! Checks `--view` with a stand-in for the browser.

use std::io::{BufRead, BufReader};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};

use super::{Scratch, eventually};

/// Runs a recording command with `--view`, which must give the browser its address and then end at Ctrl-C.
pub fn assert_opens_viewer(scratch: &Scratch, command: &mut Command) {
    let opened = scratch.path("opened");
    scratch.write_program("bin/xdg-open", &format!("#!/bin/sh\necho \"$1\" >'{}'\n", opened.display()));
    if command.get_envs().all(|(name, _)| name != "PATH") {
        command.env("PATH", format!("{}:{}", scratch.path("bin").display(), std::env::var("PATH").unwrap()));
    }
    // A background job starts with Ctrl-C ignored.
    // SAFETY: `signal` may be called between fork and exec.
    unsafe { command.pre_exec(|| Ok(_ = libc::signal(libc::SIGINT, libc::SIG_DFL))) };
    let mut viewer = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(viewer.stdout.take().unwrap()).lines().map(Result::unwrap);
    let address = lines.find(|line| line.starts_with("http://127.0.0.1:")).expect("an address");

    let was_opened = eventually(|| std::fs::read_to_string(&opened).is_ok_and(|text| text.trim_end() == address));
    scratch.tool("sh", &["-c", &format!("kill -INT {}", viewer.id())]);
    let has_ended = eventually(|| viewer.try_wait().unwrap().is_some());
    viewer.kill().unwrap();
    let signal = viewer.wait().unwrap().signal();
    assert_eq!((was_opened, has_ended, signal), (true, true, Some(libc::SIGINT)));
}
