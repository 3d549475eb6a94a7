//! Android's global settings and system properties, changed for as long as a capture lasts.
//!
//! Captures that overlap share the value from before the first of them. One that ends hands a setting over to another
//! that still needs it, and the last one puts the old value back.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::link::join;
use super::session::{Record, Session};
use super::{Error, Link, Result};

/// A symbolic link, which is created in one step together with the id of its holder.
const MUTEX: &str = "/data/local/tmp/proftrace.lock";
const MUTEX_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Key {
    Setting(String),
    Property(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Change {
    key: Key,
    /// `None` for a setting that did not exist.
    before: Option<String>,
    during: String,
}

impl Key {
    pub fn setting(name: &str) -> Self {
        Self::Setting(name.to_owned())
    }

    pub fn property(name: &str) -> Self {
        Self::Property(name.to_owned())
    }

    pub fn read(&self, link: &Link<'_>) -> Result<Option<String>> {
        let (name, command) = match self {
            Self::Setting(name) => (name, join(&["settings", "get", "global", name])),
            Self::Property(name) => (name, join(&["getprop", name])),
        };
        let value = link.must(&format!("read {name}"), &command)?;
        Ok(Some(value).filter(|value| matches!(self, Self::Property(_)) || value != "null"))
    }

    /// The value, or nothing if it is unset or cannot be read.
    pub fn read_or_empty(&self, link: &Link<'_>) -> Result<String> {
        match self.read(link) {
            Err(Error::Failed(_)) => Ok(String::new()),
            value => Ok(value?.unwrap_or_default().trim().to_owned()),
        }
    }

    fn write(&self, link: &Link<'_>, value: Option<&str>) -> Result<()> {
        let (name, command) = match (self, value) {
            (Self::Setting(name), Some(value)) => (name, join(&["settings", "put", "global", name, value])),
            (Self::Setting(name), None) => (name, join(&["settings", "delete", "global", name])),
            (Self::Property(name), value) => (name, join(&["setprop", name, value.unwrap_or_default()])),
        };
        link.must(&format!("set {name}"), &command).map(drop)
    }
}

/// Sets the values in order, after the earlier ones are on record.
pub(super) fn change(session: &Session<'_>, wanted: &[(Key, &str)]) -> Result<()> {
    exclusively(session, |records| {
        let mut changes = Vec::new();
        for (key, value) in wanted {
            let current = key.read(session.link)?;
            let mut held = records.iter().flat_map(|record| &record.changes);
            let cause = held.find(|change| change.key == *key && Some(&change.during) == current.as_ref());
            let before = cause.map_or(current, |change| change.before.clone());
            changes.push(Change { key: key.clone(), before, during: (*value).to_owned() });
        }
        session.update(|record| record.changes.extend(changes))?;
        wanted.iter().try_for_each(|(key, value)| key.write(session.link, Some(value)))
    })
}

/// Undoes the changes of one capture, which need not be the session's own.
pub(super) fn put_back(session: &Session<'_>, owner: &Record) -> Result<()> {
    exclusively(session, |records| {
        let (own, others): (Vec<_>, Vec<_>) = records.into_iter().partition(|record| record.id == owner.id);
        // A third capture may have cleaned up after another one meanwhile. This session knows its own changes best.
        let own = if owner.id == session.id { Some(owner.clone()) } else { own.into_iter().next() };
        let Some(mut own) = own else { return Ok(()) };
        let undo = |change: &Change| {
            // Any other value was set later, by another capture or by the user, and is theirs.
            if change.key.read(session.link)?.as_ref() != Some(&change.during) {
                return Ok(());
            }
            let heir = others.iter().flat_map(|record| &record.changes).find(|other| other.key == change.key);
            change.key.write(session.link, heir.map(|heir| &*heir.during).or(change.before.as_deref()))
        };
        // One setting that resists must not keep the others from being restored.
        let results: Vec<_> = own.changes.iter().rev().map(undo).collect();
        results.into_iter().collect::<Result<()>>()?;
        own.changes.clear();
        own.save(session.link)
    })
}

/// Does some work with all captures' records, while no other capture touches a setting.
fn exclusively(session: &Session<'_>, work: impl FnOnce(Vec<Record>) -> Result<()>) -> Result<()> {
    let (link, id) = (session.link, session.id.to_string());
    let release = |holder: &str| {
        link.shell(&format!("[ \"$(readlink {MUTEX})\" != {} ] || rm -f {MUTEX}", join(&[holder]))).map(drop)
    };
    let began = Instant::now();
    loop {
        let holder = link.shell(&format!("ln -s {id} {MUTEX} 2>/dev/null; readlink {MUTEX}"))?.text;
        let records = Record::list(link)?;
        if holder == id {
            let result = work(records);
            return result.and(release(&id));
        }
        if began.elapsed() > MUTEX_TIMEOUT {
            return Err(Error::Failed(format!("another capture is changing the device's settings, and holds {MUTEX}")));
        }
        if !records.iter().any(|record| record.id.to_string() == holder && !record.is_abandoned()) {
            release(&holder)?;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}
