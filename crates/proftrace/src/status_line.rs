//! A live line of progress on the terminal.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

const REDRAW_INTERVAL: Duration = Duration::from_millis(500);

/// It sits at the right margin and puts the cursor back, so that a recorded program's own output and prompts stay
/// intact. It shows nothing when standard error is no terminal, and disappears when dropped.
pub struct StatusLine {
    drawn: Instant,
    width: usize,
}

impl StatusLine {
    pub fn new() -> Self {
        Self { drawn: Instant::now(), width: 0 }
    }

    pub fn show(&mut self, text: &str) {
        if self.drawn.elapsed() >= REDRAW_INTERVAL && io::stderr().is_terminal() {
            self.drawn = Instant::now();
            self.width = self.width.max(text.chars().count());
            self.draw(text);
        }
    }

    fn draw(&self, text: &str) {
        let width = self.width;
        // Save the cursor, go to the right edge and back by the text's width, write dimmed, and restore.
        _ = io::stderr().write_all(format!("\x1b7\x1b[999C\x1b[{width}D\x1b[2m{text:>width$}\x1b8").as_bytes());
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        if self.width > 0 {
            self.draw("");
        }
    }
}
