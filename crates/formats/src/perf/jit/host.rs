//! What the running Linux system tells of a process. Elsewhere `/proc` is missing, so each answer is `None`.

use std::fs::{self, Metadata};
use std::time::SystemTime;

use proftrace_model::{NANOS_PER_SECOND, Nanos};

/// The unit of times in `/proc`.
const NANOS_PER_TICK: Nanos = NANOS_PER_SECOND / 100;
/// Of the fields after the name in `/proc/PID/stat`.
const START_TIME_FIELD: usize = 19;

#[derive(Clone, Copy, Debug)]
pub struct LiveProcess {
    /// The number by which it knows itself, and names its files.
    pub own_pid: i64,
    pub uid: u32,
    since_boot: Nanos,
}

impl LiveProcess {
    pub fn inspect(pid: i64) -> Option<Self> {
        let read = |name| Some(String::from_utf8_lossy_owned(fs::read(format!("/proc/{pid}/{name}")).ok()?));
        let (status, stat) = (read("status")?, read("stat")?);
        let last_number = |key| status.lines().find_map(|line| line.strip_prefix(key))?.split('\t').next_back();
        let ticks: Nanos = stat.rsplit_once(") ")?.1.split(' ').nth(START_TIME_FIELD)?.parse().ok()?;
        Some(Self {
            own_pid: last_number("NSpid:").and_then(|pid| pid.parse().ok()).unwrap_or(pid),
            uid: last_number("Uid:")?.parse().ok()?,
            since_boot: ticks.checked_mul(NANOS_PER_TICK)?,
        })
    }

    /// On the calendar.
    pub fn started(&self, booted: Nanos) -> Nanos {
        booted.saturating_add(self.since_boot)
    }
}

pub fn since_epoch(time: SystemTime) -> Nanos {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_nanos().try_into().unwrap_or(Nanos::MAX))
}

/// When this machine started, on the calendar.
pub fn booted() -> Option<Nanos> {
    let uptime: f64 = fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
    since_epoch(SystemTime::now()).checked_sub((uptime * NANOS_PER_SECOND as f64) as Nanos)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    pub device: u64,
    pub inode: u64,
    pub owner: u32,
}

#[cfg(unix)]
pub fn identity(metadata: &Metadata) -> Identity {
    use std::os::unix::fs::MetadataExt;
    Identity { device: metadata.dev(), inode: metadata.ino(), owner: metadata.uid() }
}

#[cfg(not(unix))]
pub fn identity(_: &Metadata) -> Identity {
    Identity::default()
}

pub fn own_uid() -> u32 {
    fs::metadata("/proc/self").map_or(0, |own| identity(&own).owner)
}
