//! Runs one renderer under a recorder.
//!
//! Chrome ends a renderer by sending SIGTERM to the process that it started, and SIGKILL two seconds later. So there
//! are three processes. The one that Chrome started passes signals on to the renderer, takes the renderer with it if
//! it is killed, and waits for the file. The recorder is in a session of its own, where no such signal reaches it.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, PipeReader, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt, parent_id};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use super::role_of;
use crate::linux::{Error, Recorder, Settings, Target, as_shell_status};

const AWAITED: [i32; 5] = [libc::SIGCHLD, libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGQUIT];
/// As in a shell.
const CANNOT_RUN: u8 = 127;
/// Of the fields after the name in `/proc/PID/stat`.
const START_TIME_FIELD: usize = 19;

/// A renderer's command, and how to reach the user.
pub struct Renderer {
    command: Command,
    tell: fn(&str),
    /// Exists once one of this browser's renderers has told of a failure.
    told: PathBuf,
}

impl Renderer {
    pub fn new(command: Command, tell: fn(&str)) -> Self {
        let browser = parent_id();
        let stat = fs::read_to_string(format!("/proc/{browser}/stat")).unwrap_or_default();
        let started = stat.rsplit(") ").next().and_then(|fields| fields.split(' ').nth(START_TIME_FIELD));
        let told = std::env::temp_dir().join(format!("proftrace-told-{browser}-{}", started.unwrap_or_default()));
        Self { command, tell, told }
    }

    /// Runs the renderer and records it, whatever the target of `settings`. Returns its exit status once the file is
    /// complete. If recording cannot start, the renderer runs all the same. The caller must have no other threads.
    pub fn record(mut self, mut settings: Settings) -> u8 {
        let inherited = open_descriptors();
        // The renderer waits at this gate until the last copy of its key is closed.
        let (gate, key) = match io::pipe() {
            Ok(ends) => ends,
            Err(error) => return self.run_unrecorded(&error),
        };
        let signals = BlockedSignals::new();
        let renderer = match fork() {
            Ok(Some(renderer)) => renderer,
            Ok(None) => {
                drop((key, signals));
                wait_at(gate);
                exit(self.become_renderer())
            }
            Err(error) => {
                drop(signals);
                return self.run_unrecorded(&error);
            }
        };
        drop(gate);
        // Chrome learns that a renderer has gone when its channels close, so nobody else may keep them open.
        for descriptor in inherited {
            // SAFETY: nothing in this program owns a descriptor that it inherited.
            unsafe { libc::close(descriptor) };
        }
        let recorder = fork().inspect_err(|error| self.tell_once(error));
        if let Ok(None) = recorder {
            // SAFETY: setsid has no preconditions.
            unsafe { libc::setsid() };
            drop(signals);
            settings.target = Target::Running { processes: vec![renderer as u32], threads: Vec::new() };
            let started = Recorder::start(&settings).inspect_err(|error| self.tell_once(error));
            drop(key);
            if let Ok(mut recorder) = started {
                recorder.name_processes(role_of);
                _ = recorder.run(|_| {}).inspect_err(|error| (self.tell)(&error.to_string()));
            }
            exit(0);
        }
        drop(key);
        let status = supervise(&signals, renderer, recorder.ok().flatten());
        // A signal that came while the file was being completed must not replace the renderer's status.
        std::mem::forget(signals);
        status
    }

    /// Replaces this process with the renderer. It returns only if that fails.
    pub fn run_unrecorded(mut self, cause: &dyn Display) -> u8 {
        self.tell_once(cause);
        self.become_renderer()
    }

    fn become_renderer(&mut self) -> u8 {
        let cause = self.command.exec();
        (self.tell)(&Error::Launch { program: self.command.get_program().into(), cause }.to_string());
        CANNOT_RUN
    }

    /// A browser starts renderers all the time, and they all fail alike.
    fn tell_once(&self, cause: &dyn Display) {
        if !File::create_new(&self.told).is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists) {
            (self.tell)(&format!("renderers run without being recorded: {cause}"));
        }
    }
}

/// Those other than standard input, output and error.
fn open_descriptors() -> Vec<i32> {
    let entries = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let mut numbers: Vec<i32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    // The listing's own descriptor is closed by now.
    numbers.retain(|&number| number > libc::STDERR_FILENO && fs::read_link(format!("/proc/self/fd/{number}")).is_ok());
    numbers
}

/// Returns the child's pid in the parent, and `None` in the child.
fn fork() -> io::Result<Option<i32>> {
    // SAFETY: the process has one thread, so the child finds no lock held and may do anything.
    match unsafe { libc::fork() } {
        ..0 => Err(io::Error::last_os_error()),
        0 => Ok(None),
        child => Ok(Some(child)),
    }
}

/// Ends a forked process without running what its parent has left to do.
fn exit(status: u8) -> ! {
    // SAFETY: _exit has no preconditions.
    unsafe { libc::_exit(status.into()) }
}

fn wait_at(mut gate: PipeReader) {
    // SAFETY: the call takes plain numbers.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
    _ = gate.read_to_end(&mut Vec::new());
}

/// Passes signals on until the renderer has exited, waits for the recorder, and returns the renderer's status.
fn supervise(signals: &BlockedSignals, renderer: i32, recorder: Option<i32>) -> u8 {
    let mut status = 0;
    // SAFETY: the pointers are to a live integer or null, and the renderer's number is its own until it is reaped.
    unsafe {
        while libc::waitpid(renderer, &raw mut status, libc::WNOHANG) == 0 {
            match signals.next() {
                libc::SIGCHLD => {}
                signal => _ = libc::kill(renderer, signal),
            }
        }
        recorder.inspect(|&recorder| _ = libc::waitpid(recorder, std::ptr::null_mut(), 0));
    }
    as_shell_status(ExitStatus::from_raw(status))
}

/// Holds the awaited signals back from before the first fork, so that none is missed. Dropping it lets them through.
struct BlockedSignals {
    awaited: libc::sigset_t,
    before: libc::sigset_t,
}

impl BlockedSignals {
    fn new() -> Self {
        // SAFETY: an all-zero set is valid and empty, and the pointers are to live sets.
        unsafe {
            let mut this = Self { awaited: std::mem::zeroed(), before: std::mem::zeroed() };
            AWAITED.iter().for_each(|&signal| _ = libc::sigaddset(&raw mut this.awaited, signal));
            libc::sigprocmask(libc::SIG_BLOCK, &raw const this.awaited, &raw mut this.before);
            // While it is ignored, children leave neither a signal nor a status.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            this
        }
    }

    fn next(&self) -> i32 {
        let mut signal = libc::SIGCHLD;
        // SAFETY: the pointers are to a live set and a live integer.
        unsafe { libc::sigwait(&raw const self.awaited, &raw mut signal) };
        signal
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // SAFETY: the pointer is to a live set.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, &raw const self.before, std::ptr::null_mut()) };
    }
}
