//! Why recording failed, with the cure.

use std::io;
use std::path::PathBuf;

use super::host;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The settings cannot work on this machine. The text says what to change.
    #[error("{0}")]
    Refused(String),
    #[error("cannot run {}: {cause}", .program.display())]
    Launch { program: PathBuf, cause: io::Error },
    #[error("cannot write {}: {cause}", .path.display())]
    Output { path: PathBuf, cause: io::Error },
    #[error("cannot write {}: {cause}; the samples up to that point are in it, and it opens", .path.display())]
    CutShort { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// What the kernel was asked to watch, which decides the setting that it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    Own,
    Thread(u32),
    Everything,
}

pub(super) fn explain_refusal(cause: &io::Error, event: &str, scope: Scope, needs_kernel: bool) -> Error {
    let paranoid = host::kernel_setting("perf_event_paranoid").unwrap_or(2);
    let needed = match scope {
        Scope::Everything => 0,
        _ if needs_kernel => 1,
        _ => 2,
    };
    let advice = match (cause.raw_os_error().unwrap_or(0), scope) {
        (libc::EACCES | libc::EPERM, _) if paranoid > needed && !host::is_root() => format!(
            "kernel.perf_event_paranoid is {paranoid}, and this needs {needed} or less; run `sudo sysctl kernel.perf_event_paranoid={needed}`, or record as root"
        ),
        (libc::EACCES | libc::EPERM, Scope::Thread(tid)) if !host::is_root() => {
            format!("{tid} belongs to another user or is protected; record as root")
        }
        (libc::EACCES | libc::EPERM | libc::ENOSYS, _) => format!(
            "kernel.perf_event_paranoid is {paranoid}, so a container or security policy must be blocking perf_event_open; for Docker, add `--cap-add PERFMON`"
        ),
        (libc::ENOENT | libc::EOPNOTSUPP | libc::ENODEV, _) => {
            "this machine cannot sample it, as most virtual machines cannot for hardware events; use -e cpu-clock"
                .to_owned()
        }
        (libc::EMFILE, _) => {
            "it needs one file for each thread, CPU and event; raise `ulimit -Hn`, or record with -a".to_owned()
        }
        _ => cause.to_string(),
    };
    Error::Refused(format!("the kernel refused to record {event}: {advice}"))
}
