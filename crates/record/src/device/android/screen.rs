//! Wakes and unlocks the screen, without which an app draws nothing.

use std::time::{Duration, Instant};

use crate::device::{Error, Link, Result};

const KEYCODE_WAKEUP: u32 = 224;
const KEYCODE_MENU: u32 = 82;
/// How long the lock screen may take to go.
const SETTLE: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Screen {
    Usable,
    Off,
    Locked,
    Unknown,
}

pub(super) fn unlock(link: &Link<'_>) -> Result<()> {
    let mut screen = read(link)?;
    // Some lock screens yield only to the menu key, which an unlocked screen must not get.
    let remedies =
        [format!("input keyevent {KEYCODE_WAKEUP}; wm dismiss-keyguard"), format!("input keyevent {KEYCODE_MENU}")];
    for remedy in remedies {
        if matches!(screen, Screen::Off | Screen::Locked) {
            link.shell(&remedy)?;
            screen = settle(link)?;
        }
    }
    match screen {
        Screen::Usable => {}
        Screen::Locked => return Err(Error::ScreenLocked),
        Screen::Off => link.warn("the screen did not wake, so apps may draw nothing"),
        Screen::Unknown => link.warn("cannot tell whether the screen is on and unlocked; make sure that it is"),
    }
    Ok(())
}

fn settle(link: &Link<'_>) -> Result<Screen> {
    let began = Instant::now();
    loop {
        let is_last_look = began.elapsed() > SETTLE;
        match read(link)? {
            Screen::Off | Screen::Locked if !is_last_look => std::thread::sleep(Duration::from_millis(200)),
            screen => return Ok(screen),
        }
    }
}

fn read(link: &Link<'_>) -> Result<Screen> {
    Ok(parse(&link.ask("dumpsys window")?.unwrap_or_default()))
}

fn parse(dump: &str) -> Screen {
    let flag = |text: &str, name: &str| text.split_once(name).map(|(_, rest)| rest.starts_with("true"));
    // Releases and vendors differ in which of these they keep up to date.
    let monitor = dump.split_once("KeyguardStateMonitor").and_then(|(_, block)| flag(block, "mIsShowing="));
    let locks = [flag(dump, "mShowingLockscreen="), flag(dump, "mDreamingLockscreen="), monitor];
    match flag(dump, "mAwake=") {
        _ if locks.contains(&Some(true)) => Screen::Locked,
        Some(false) => Screen::Off,
        Some(true) if locks.contains(&Some(false)) => Screen::Usable,
        _ => Screen::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_of_the_three_lock_flags_means_locked() {
        let monitor = "mAwake=true mDreamingLockscreen=false\n KeyguardStateMonitor\n  mIsShowing=true";
        let dumps = [
            ("mAwake=true mShowingLockscreen=true", Screen::Locked),
            ("mAwake=false mDreamingLockscreen=true", Screen::Locked),
            (monitor, Screen::Locked),
            ("mAwake=false mDreamingLockscreen=false", Screen::Off),
            ("mIsShowing=true mAwake=true mDreamingLockscreen=false", Screen::Usable),
            ("mAwake=true", Screen::Unknown),
        ];
        for (dump, screen) in dumps {
            assert_eq!(parse(dump), screen, "{dump}");
        }
    }
}
