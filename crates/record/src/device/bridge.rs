//! Runs the user's `adb` and `hdc` programs.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::{Error, Result};

/// The program that reaches a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Bridge {
    /// For Android.
    Adb,
    /// For OpenHarmony.
    Hdc,
}

pub(super) struct Output {
    /// Both programs report some failures with status 0, so success proves nothing.
    pub failed: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn excerpt(&self) -> String {
        super::error::excerpt(&format!("{}\n{}", self.stdout, self.stderr))
    }
}

impl Bridge {
    pub fn program(self) -> &'static str {
        match self {
            Self::Adb => "adb",
            Self::Hdc => "hdc",
        }
    }

    pub(super) fn where_to_get(self) -> &'static str {
        match self {
            Self::Adb => "install the Android SDK Platform-Tools, or set ANDROID_HOME to the SDK's folder",
            Self::Hdc => "it comes with the OpenHarmony SDK, in the folder toolchains",
        }
    }

    pub(super) fn serial_flag(self) -> &'static str {
        match self {
            Self::Adb => "-s",
            Self::Hdc => "-t",
        }
    }

    pub(super) fn pull_command(self) -> &'static [&'static str] {
        match self {
            Self::Adb => &["pull"],
            Self::Hdc => &["file", "recv"],
        }
    }

    pub(super) fn push_command(self) -> &'static [&'static str] {
        match self {
            Self::Adb => &["push"],
            Self::Hdc => &["file", "send"],
        }
    }

    pub(super) fn connect_command(self) -> &'static str {
        match self {
            Self::Adb => "connect",
            Self::Hdc => "tconn",
        }
    }

    /// Runs the program until it ends, or until `give_up`, which is told how long it has run, returns true.
    pub(super) fn run(self, arguments: &[&OsStr], mut give_up: impl FnMut(Duration) -> bool) -> Result<Output> {
        let mut run = || {
            // Files, because a server that the program starts can keep a pipe open for ever.
            let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
            let Some(mut child) = self.spawn(arguments, &stdout, &stderr)? else { return Ok(None) };
            let began = Instant::now();
            let status = loop {
                if let Some(status) = child.try_wait()? {
                    break status;
                }
                if give_up(began.elapsed()) {
                    child.kill()?;
                    child.wait()?;
                    return Ok(Some(Output { failed: true, stdout: String::new(), stderr: "no answer".to_owned() }));
                }
                std::thread::sleep((began.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(20)));
            };
            let (stdout, stderr) = (read_back(stdout)?, read_back(stderr)?);
            let failed =
                !status.success() || self == Self::Hdc && stdout.lines().any(|line| line.starts_with("[Fail]"));
            Ok(Some(Output { failed, stdout, stderr }))
        };
        run().map_err(Error::io(format!("run {}", self.program())))?.ok_or(Error::NoBridge(self))
    }

    /// Gives `None` if the program is nowhere to be found.
    fn spawn(self, arguments: &[&OsStr], stdout: &File, stderr: &File) -> io::Result<Option<Child>> {
        let sdks = ["ANDROID_HOME", "ANDROID_SDK_ROOT"].into_iter().filter(|_| self == Self::Adb);
        let in_sdks = sdks.filter_map(std::env::var_os).map(|sdk| Path::new(&sdk).join("platform-tools/adb"));
        for program in [PathBuf::from(self.program())].into_iter().chain(in_sdks) {
            let mut command = Command::new(program);
            command.args(arguments).stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
            keep_from_ctrl_c(&mut command);
            match command.spawn() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                spawned => return spawned.map(Some),
            }
        }
        Ok(None)
    }
}

/// Ctrl-C goes to a whole process group, and would cut short the command that is under way.
fn keep_from_ctrl_c(command: &mut Command) {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    #[cfg(windows)]
    {
        const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
        std::os::windows::process::CommandExt::creation_flags(command, CREATE_NEW_PROCESS_GROUP);
    }
}

fn read_back(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).replace("\r\n", "\n"))
}
