//! Turns signals into something that the recording loop can sleep on.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;

use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;

use crate::SignalGuard;

const STOPPING: [i32; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];

pub struct Signals {
    delivery: SignalDelivery<UnixStream, SignalOnly>,
    _guard: SignalGuard,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        // Under nohup a closed terminal must end neither the recorder nor the command, which inherits that choice.
        let stopping = STOPPING.into_iter().filter(|&signal| signal != SIGHUP || !is_ignored(signal));
        let stopping: Vec<_> = stopping.collect();
        let _guard = SignalGuard::new(stopping.iter().copied())?;
        let (read, write) = UnixStream::pair()?;
        // Catching SIGXFSZ turns a file size limit into an ordinary write error.
        let signals = stopping.into_iter().chain([SIGCHLD, SIGXFSZ]);
        Ok(Self { delivery: SignalDelivery::with_pipe(read, write, SignalOnly, signals)?, _guard })
    }

    /// Becomes readable when a signal arrives.
    pub fn descriptor(&self) -> RawFd {
        self.delivery.get_read().as_raw_fd()
    }

    /// The signal that asked for a stop since the last call, if any.
    pub fn take_stop_request(&mut self) -> Option<i32> {
        self.delivery.pending().filter(|signal| STOPPING.contains(signal)).last()
    }
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: an all-zero sigaction is valid, and with a null new action the call only reads the current one.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut current);
        current.sa_sigaction == libc::SIG_IGN
    }
}
