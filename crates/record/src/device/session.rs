//! A capture's record on the device, from which any later run can clean up after it.
//!
//! Each capture has a folder there. Whether its owner still lives is known for sure on the owner's computer, where it
//! holds the lock of a file that the system releases however the process ends. Other computers cannot see that file,
//! and go by how long ago the owner last spoke to the device.

use std::cell::RefCell;
use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::job::{Job, StopSignal};
use super::link::quote;
use super::settings::{self, Change};
use super::{Error, Link, Result, fetch};

/// Followed by a capture's id, it names the capture's folder.
const FOLDER_PREFIX: &str = "/data/local/tmp/proftrace-";
/// Beyond its patience with a dropped link, the silence after which an owner on another computer counts as gone.
const SILENCE: Duration = Duration::from_secs(150);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Record {
    pub id: Id,
    /// The folder on the owner's computer that holds its lock file.
    lock_folder: PathBuf,
    longest_silence: Duration,
    pub changes: Vec<Change>,
    /// The file that the recorder writes, and how it is stopped.
    pub recorder: Option<(String, StopSignal)>,
    /// Seconds since the owner last spoke, when the record was read.
    #[serde(skip)]
    silence: u64,
}

/// A random number, which shows in the names of a capture's files and so in its processes' command lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Id(u64);

impl std::fmt::Display for Id {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{:016x}", self.0)
    }
}

impl Id {
    pub fn folder(self) -> String {
        format!("{FOLDER_PREFIX}{self}")
    }

    /// A shell command that tells other computers that the owner lives.
    pub fn heartbeat(self) -> String {
        format!("echo >{}/seen", self.folder())
    }

    fn lock_name(self) -> String {
        format!("proftrace-{self}.lock")
    }
}

impl Record {
    /// The records of all captures on the device, running or not.
    pub fn list(link: &Link<'_>) -> Result<Vec<Self>> {
        // The device's `echo` would interpret the backslashes in a record.
        let script = format!(
            "for f in {FOLDER_PREFIX}*/record; do [ -f \"$f\" ] || continue; \
             printf '%s ' \"$(date +%s)\" \"$(stat -c %Y \"${{f%/*}}/seen\")\"; cat \"$f\"; echo; done"
        );
        let parse = |line: &str| {
            let mut parts = line.splitn(3, ' ');
            let (now, seen) = (parts.next()?.parse::<u64>().ok()?, parts.next()?.parse().ok()?);
            Some(Self { silence: now.abs_diff(seen), ..serde_json::from_str(parts.next()?).ok()? })
        };
        Ok(link.shell(&script)?.text.lines().filter_map(parse).collect())
    }

    pub fn save(&self, link: &Link<'_>) -> Result<()> {
        let json = serde_json::to_string(self).map_err(|error| Error::io("describe the capture")(error.into()))?;
        let (folder, heartbeat, json) = (self.id.folder(), self.id.heartbeat(), quote(&json));
        let script =
            format!("mkdir -p {folder} && cd {folder} && {heartbeat} && printf %s {json} >new && mv new record");
        link.must(&format!("write to {folder}"), &script).map(drop)
    }

    pub fn is_abandoned(&self) -> bool {
        match File::open(self.lock_path()).map(|file| file.try_lock_shared()) {
            Ok(Ok(())) => true,
            Ok(Err(TryLockError::WouldBlock)) => false,
            _ => self.silence > self.longest_silence.as_secs(),
        }
    }

    fn lock_path(&self) -> PathBuf {
        self.lock_folder.join(self.id.lock_name())
    }
}

/// One capture's stay on a device. Dropping it undoes what the capture did there.
pub(super) struct Session<'a> {
    pub link: &'a Link<'a>,
    pub id: Id,
    record: RefCell<Record>,
    lock: NamedTempFile,
}

/// Cleans up after captures that were killed or lost their link. Every capture begins by doing the same.
pub fn restore(link: &Link<'_>) -> Result<()> {
    Session::open(link).map(drop)
}

impl<'a> Session<'a> {
    pub fn open(link: &'a Link<'a>) -> Result<Self> {
        let id = Id(fastrand::u64(..));
        let create_lock = || {
            let lock = tempfile::Builder::new().prefix(&id.lock_name()).rand_bytes(0).tempfile()?;
            lock.as_file().lock().map(|()| lock)
        };
        let lock = create_lock().map_err(Error::io("create a lock file in the temporary folder"))?;
        let record = Record {
            id,
            lock_folder: lock.path().parent().map(PathBuf::from).unwrap_or_default(),
            longest_silence: link.patience.saturating_add(SILENCE),
            changes: Vec::new(),
            recorder: None,
            silence: 0,
        };
        let session = Self { link, id, record: record.into(), lock };
        session.update(|_| {})?;
        session.clean_up_after_others()?;
        Ok(session)
    }

    /// Changes the record, here and on the device.
    pub fn update(&self, edit: impl FnOnce(&mut Record)) -> Result<()> {
        edit(&mut self.record.borrow_mut());
        self.record.borrow().save(self.link)
    }

    /// Fails if a stop was asked for, which before the recorder starts means that nothing is wanted.
    pub fn unless_cancelled(&self) -> Result<()> {
        if self.link.controls.is_stopped() { Err(Error::Cancelled) } else { Ok(()) }
    }

    fn clean_up_after_others(&self) -> Result<()> {
        for record in Record::list(self.link)?.iter().filter(|record| record.id != self.id && record.is_abandoned()) {
            match self.wind_up(record) {
                Ok(recording) => {
                    _ = fs::remove_file(record.lock_path());
                    if !record.changes.is_empty() {
                        self.link.note("Restored the settings that an interrupted capture had changed.");
                    }
                    if let Some(path) = recording {
                        let command = fetch::command(self.link.device, &path);
                        self.link.note(format!("An interrupted capture left {path}; `{command}` fetches it."));
                    }
                }
                Err(Error::Failed(reason)) => self.link.warn(format!("after an interrupted capture: {reason}")),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Stops a capture's recorder, restores its settings and removes its folder. Returns the recording that it leaves.
    fn wind_up(&self, record: &Record) -> Result<Option<String>> {
        let mut recording = None;
        if let Some((output, signal)) = &record.recorder {
            let holds_data = Job { link: self.link, id: record.id, output, signal: *signal }.shut_down()?;
            recording = holds_data.then(|| output.clone());
        }
        if !record.changes.is_empty() {
            settings::put_back(self, record)?;
        }
        self.link.must("remove the capture's folder", &format!("rm -rf {}", record.id.folder()))?;
        Ok(recording)
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        let record = self.record.borrow().clone();
        // Settings that are shared with a capture that has died meanwhile would otherwise be handed back to it.
        let others = if record.changes.is_empty() { Ok(()) } else { self.clean_up_after_others() };
        if let Err(error) = others.and_then(|()| self.wind_up(&record)) {
            // Once this file is unlocked, the next run knows at once that the owner is gone.
            self.lock.disable_cleanup(true);
            let what = if record.changes.is_empty() { "clean up" } else { "restore the settings" };
            let reason = if let Error::LinkLost { .. } = error { String::new() } else { format!(" ({error})") };
            self.link.warn(format!(
                "could not {what} on the device{reason}; the next capture does it, and so does \
                 `proftrace devices --restore`"
            ));
        }
    }
}
