//! Runs proftrace on a pseudo-terminal.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::process::Child;

use super::{PROFTRACE, Scratch};

/// Only ends a test that would otherwise hang.
const PATIENCE_MS: i32 = 60_000;

pub struct Terminal {
    child: Child,
    master: File,
    received: Vec<u8>,
}

impl Terminal {
    pub fn run(scratch: &Scratch, arguments: &[&str]) -> Self {
        let master = File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open("/dev/ptmx").unwrap();
        // SAFETY: the calls take a live descriptor and plain numbers, and the second returns a descriptor of its own.
        let screen = unsafe {
            libc::unlockpt(master.as_raw_fd());
            let screen =
                libc::ioctl(master.as_raw_fd(), libc::TIOCGPTPEER, libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC);
            assert!(screen >= 0);
            File::from_raw_fd(screen)
        };
        let mut command = scratch.command(PROFTRACE);
        command.args(arguments).env("TERM", "xterm").stdout(screen.try_clone().unwrap()).stderr(screen);
        Self { child: command.spawn().unwrap(), master, received: Vec::new() }
    }

    pub fn wait_for(&mut self, text: &str) {
        while !self.received().contains(text) {
            assert!(self.receive() && self.received.len() < 20_000, "no {text:?} in {:?}", self.received());
        }
    }

    /// Waits for a successful end, and returns all but the progress. Nothing may be printed while a line of progress
    /// stands, and the line and the title must be gone in the end.
    pub fn lasting_text(mut self) -> String {
        while self.receive() {}
        let (received, mut text) = (self.received(), String::new());
        assert!(self.child.wait().unwrap().success(), "{received:?}");
        let (mut rest, mut has_line, mut saved_titles) = (&*received, false, 0);
        while let Some(letter) = rest.chars().next() {
            let after = |start: &str, end: &str| Some(rest.strip_prefix(start)?.split_once(end)?.1);
            if let Some(next) = after("\x1b7", "\x1b8") {
                (rest, has_line) = (next, true);
            } else if let Some(next) = rest.strip_prefix("\x1b[K") {
                (rest, has_line) = (next, false);
            } else if let Some(next) = after("\x1b[22;", "t") {
                (rest, saved_titles) = (next, saved_titles + 1);
            } else if let Some(next) = after("\x1b[23;", "t") {
                (rest, saved_titles) = (next, saved_titles - 1);
            } else if let Some(next) = after("\x1b]2;", "\x07") {
                rest = next;
            } else {
                assert!(!has_line && letter != '\x1b', "{received:?}");
                text.push(letter);
                rest = &rest[letter.len_utf8()..];
            }
        }
        assert!(!has_line && saved_titles == 0, "{received:?}");
        text
    }

    fn received(&self) -> String {
        String::from_utf8_lossy(&self.received).into_owned()
    }

    /// Returns false once every program has closed the terminal.
    fn receive(&mut self) -> bool {
        let mut wanted = libc::pollfd { fd: self.master.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: the pointer is to one live entry.
        assert_ne!(unsafe { libc::poll(&raw mut wanted, 1, PATIENCE_MS) }, 0, "silence after {:?}", self.received());
        let mut bytes = [0; 4096];
        let length = self.master.read(&mut bytes).unwrap_or(0);
        self.received.extend(&bytes[..length]);
        length > 0
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
