//! How a caller steers a capture, and what it hears back.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};

use crate::SignalGuard;

/// A second stop within this time is an echo of the first: `timeout`, for one, signals a program and then its group.
const ECHO: Duration = Duration::from_secs(1);

/// What a capture is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    /// Something that the user should know.
    Note(&'a str),
    /// Something that makes the result less than was asked for.
    Warning(&'a str),
    /// A deferred capture is set up, and waits for [`Controls::start`].
    AwaitingStart,
    /// The recorder runs.
    Started,
    /// Comes about once a second. `bytes` stays 0 while the recorder keeps everything in memory.
    Recording { elapsed: Duration, bytes: u64 },
    /// The recorder was told to stop, and is writing its file.
    Stopping,
    /// The file is being copied from the device.
    Fetching { bytes: u64, total: u64 },
}

/// Starts and stops one capture from any thread. Clones steer the same capture.
#[derive(Clone, Debug, Default)]
pub struct Controls {
    started: Arc<AtomicBool>,
    /// Set by signal handlers too, which may do no more than that.
    new_stop: Arc<AtomicBool>,
    first_stop: Arc<OnceLock<Instant>>,
    abandoned: Arc<AtomicBool>,
}

impl Controls {
    /// Lets a deferred capture begin.
    pub fn start(&self) {
        self.started.store(true, SeqCst);
    }

    /// Ends the recording, which is then fetched. Before the start, it cancels the capture.
    pub fn stop(&self) {
        self.first_stop.get_or_init(Instant::now);
    }

    /// Stops, and gives up waiting for the device. The recording stays there.
    pub fn abandon(&self) {
        self.stop();
        self.abandoned.store(true, SeqCst);
    }

    /// Makes Ctrl-C and SIGTERM call [`Self::stop`], and [`Self::abandon`] the second time, while the guard lives.
    /// A process may have one guard at a time.
    pub fn catch_signals(&self) -> io::Result<SignalGuard> {
        // Under nohup, which takes standard error off the terminal, a hangup must stay ignored.
        #[cfg(unix)]
        let hangup = io::IsTerminal::is_terminal(&io::stderr()).then_some(signal_hook::consts::SIGHUP);
        #[cfg(not(unix))]
        let hangup = None;
        let signals = [SIGINT, SIGTERM].into_iter().chain(hangup);
        let guard = SignalGuard::new(signals.clone())?;
        for signal in signals {
            signal_hook::flag::register(signal, self.new_stop.clone())?;
        }
        Ok(guard)
    }

    pub(super) fn is_started(&self) -> bool {
        self.started.load(SeqCst)
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.take_signal();
        self.first_stop.get().is_some()
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.take_signal();
        self.abandoned.load(SeqCst)
    }

    /// Sleeps until the time is over or the condition holds.
    pub(super) fn sleep(&self, time: Duration, wake: impl Fn() -> bool) {
        let began = Instant::now();
        while began.elapsed() < time && !wake() {
            self.take_signal();
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn take_signal(&self) {
        if self.new_stop.swap(false, SeqCst) && self.first_stop.get_or_init(Instant::now).elapsed() > ECHO {
            self.abandon();
        }
    }
}
