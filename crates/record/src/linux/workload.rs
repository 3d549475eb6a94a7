//! The command that a recording launches.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use super::error::{Error, Result};

/// Ctrl-C reaches the command as well, which gets this long to act on it before it is told again.
const TIME_TO_REACT: Duration = Duration::from_millis(500);
const TIME_TO_EXIT: Duration = Duration::from_secs(5);

pub struct Workload(Child);

impl Workload {
    /// Returns `None` for an empty command.
    pub fn launch(command: &[OsString]) -> Result<Option<Self>> {
        let Some((program, arguments)) = command.split_first() else { return Ok(None) };
        let child = Command::new(program)
            .args(arguments)
            .spawn()
            .map_err(|cause| Error::Launch { program: program.into(), cause })?;
        Ok(Some(Self(child)))
    }

    /// The exit status as a shell reports it, once there is one.
    pub fn status(&mut self) -> io::Result<Option<u8>> {
        Ok(self.0.try_wait()?.map(as_shell_status))
    }

    pub fn wait(&mut self) -> io::Result<u8> {
        self.0.wait().map(as_shell_status)
    }

    pub fn ask_to_stop(&mut self, was_interrupted: bool) -> io::Result<()> {
        if self.wait_at_most(if was_interrupted { TIME_TO_REACT } else { Duration::ZERO })?.is_none() {
            // SAFETY: kill takes plain numbers, and the child has not been reaped, so the number is still its own.
            unsafe { libc::kill(self.0.id() as i32, libc::SIGTERM) };
        }
        Ok(())
    }

    /// The status of a command that has ended or was asked to, unless it keeps running.
    pub fn final_status(&mut self) -> io::Result<Option<u8>> {
        self.wait_at_most(TIME_TO_EXIT)
    }

    fn wait_at_most(&mut self, limit: Duration) -> io::Result<Option<u8>> {
        let start = Instant::now();
        while self.status()?.is_none() && start.elapsed() < limit {
            std::thread::sleep(Duration::from_millis(2));
        }
        self.status()
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }
}

pub fn as_shell_status(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}
