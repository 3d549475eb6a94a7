//! One live line on the terminal, which says what long work is doing and how long it has taken.
//!
//! The line is drawn at the cursor, which does not move, so it never harms what stands before it. Where standard error
//! is no terminal, nothing here starts a thread or writes a byte.

use std::env;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use proftrace_report::{printable, units};

/// Work that is over sooner shows nothing.
const DELAY: Duration = Duration::from_secs(1);
/// How often the line is drawn. A step that begins this soon after another is part of the same work.
const TICK: Duration = Duration::from_millis(200);
/// It keeps the line shorter than the two messages that cannot erase it first, but write over it: the one about a file
/// that shrank, and the one about a download.
const NAME_WIDTH: usize = 32;

static STATE: LazyLock<Option<Mutex<State>>> = LazyLock::new(|| {
    // Of the consoles on Windows, only Windows Terminal follows escape sequences without being asked to.
    let follows_escapes =
        env::var_os("TERM").is_none_or(|name| name != "dumb") && (cfg!(unix) || env::var_os("WT_SESSION").is_some());
    (follows_escapes && io::stderr().is_terminal()).then(Mutex::default)
});

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Line,
    /// The window's title, for when another program writes to the terminal. Its output would scroll a line out of reach.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only the recorder shares the terminal"))]
    Title,
}

#[derive(Default)]
struct State {
    /// Each activity's number, place and text. The oldest is shown, since the others are parts of it.
    activities: Vec<(usize, Place, String)>,
    began: Option<Instant>,
    last_end: Option<Instant>,
    drawn: Option<Place>,
    is_ticking: bool,
}

/// A step of work, which is shown until it is dropped.
#[must_use]
pub struct Activity {
    number: usize,
    place: Place,
}

impl Activity {
    /// It shows nothing until it has a text.
    pub fn new(place: Place) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        Self { number: COUNT.fetch_add(1, Relaxed), place }
    }

    pub fn begin(text: impl Display) -> Self {
        let activity = Self::new(Place::Line);
        activity.show(text);
        activity
    }

    pub fn show(&self, text: impl Display) {
        let Some(mut state) = state() else { return };
        if state.activities.is_empty() && state.last_end.is_none_or(|end| end.elapsed() > TICK) {
            state.began = Some(Instant::now());
        }
        let text = printable(&text.to_string()).into_owned();
        match state.activities.iter_mut().find(|(number, ..)| *number == self.number) {
            Some((.., shown)) => *shown = text,
            None => state.activities.push((self.number, self.place, text)),
        }
        state.is_ticking = state.is_ticking || thread::Builder::new().spawn(tick).is_ok();
    }
}

impl Drop for Activity {
    fn drop(&mut self) {
        let Some(mut state) = state() else { return };
        if state.activities.extract_if(.., |(number, ..)| *number == self.number).count() > 0 {
            state.last_end = Some(Instant::now());
        }
        if state.activities.is_empty() {
            state.erase();
        }
    }
}

/// The reading of several files, on any number of threads.
pub struct FileCount {
    activity: Activity,
    done: AtomicUsize,
    all: usize,
}

impl FileCount {
    pub fn new(all: usize) -> Self {
        let count = Self { activity: Activity::new(Place::Line), done: AtomicUsize::new(0), all };
        count.show(0);
        count
    }

    pub fn add_one(&self) {
        self.show(self.done.fetch_add(1, Relaxed) + 1);
    }

    fn show(&self, done: usize) {
        let [done, all] = [done, self.all].map(|number| units::count(number as u64));
        self.activity.show(format_args!("Reading files: {done} of {all} done"));
    }
}

pub fn short_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().chars().take(NAME_WIDTH).collect()
}

/// Takes the line away while a message is printed.
pub fn make_room(print: impl FnOnce()) {
    let mut state = state();
    state.iter_mut().for_each(|state| state.erase());
    print();
}

/// Ends every activity, and makes the next one count its time from 0.
pub fn clear() {
    if let Some(mut state) = state() {
        state.erase();
        state.activities.clear();
        state.last_end = None;
    }
}

fn state() -> Option<MutexGuard<'static, State>> {
    Some(STATE.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
}

fn tick() {
    loop {
        thread::sleep(TICK);
        let Some(mut state) = state() else { return };
        if state.activities.is_empty() {
            state.is_ticking = false;
            return;
        }
        state.draw();
    }
}

impl State {
    fn draw(&mut self) {
        let Some(elapsed) = self.began.map(|began| began.elapsed()).filter(|&elapsed| elapsed >= DELAY) else { return };
        let (_, place, text) = &self.activities[0];
        let (place, text) = (*place, format!("{text}, {} s", elapsed.as_secs()));
        if self.drawn != Some(place) {
            self.erase();
        }
        let was_sent = send(&match place {
            // Save the cursor, erase, turn wrapping off, write dimmed, and undo both. The blanks leave room for `^C`.
            Place::Line => format!("\x1b7\x1b[K\x1b[?7l\x1b[2m  {text}\x1b[?7h\x1b8"),
            // Save the title the first time, and set it.
            Place::Title => format!("{}\x1b]2;{text}\x07", if self.drawn.is_none() { "\x1b[22;2t" } else { "" }),
        });
        self.drawn = self.drawn.or(was_sent.then_some(place));
    }

    fn erase(&mut self) {
        match self.drawn.take() {
            Some(Place::Line) => _ = send("\x1b[K"),
            // A terminal that cannot save titles shows its own in place of an empty one.
            Some(Place::Title) => _ = send("\x1b]2;\x07\x1b[23;2t"),
            None => {}
        }
    }
}

fn send(escapes: &str) -> bool {
    // The terminal of a job in the background is the shell's. One that has no jobs gives -1.
    #[cfg(unix)]
    // SAFETY: neither call has preconditions.
    if unsafe { ![libc::getpgrp(), -1].contains(&libc::tcgetpgrp(libc::STDERR_FILENO)) } {
        return false;
    }
    io::stderr().write_all(escapes.as_bytes()).is_ok()
}
