//! The processes that run on the device.

use crate::device::{Error, Link, Result};

pub(super) struct Process {
    pub pid: u32,
    pub name: String,
}

/// The names of the running processes that contain one of the parts, sorted and each once. None is an error.
pub fn running_names(link: &Link<'_>, parts: &[String]) -> Result<Vec<String>> {
    let mut names: Vec<_> = list(link)?.into_iter().map(|process| process.name).collect();
    if link.controls.is_stopped() {
        return Err(Error::Cancelled);
    }
    names.retain(|name| parts.iter().any(|part| name.contains(part)));
    names.sort();
    names.dedup();
    if names.is_empty() {
        return Err(Error::Failed(format!(
            "no running process has {} in its name; start it first",
            parts.join(" or ")
        )));
    }
    Ok(names)
}

pub(super) fn list(link: &Link<'_>) -> Result<Vec<Process>> {
    let snapshot = || -> Result<Vec<Process>> {
        let parse = |line: &str| {
            let (pid, name) = line.trim().split_once(' ')?;
            Some(Process { pid: pid.parse().ok()?, name: name.trim().to_owned() })
        };
        Ok(link.must("list the processes", "ps -A -o PID,NAME")?.lines().filter_map(parse).collect())
    };
    // Those in both lists exclude the commands that made the lists.
    let earlier: rustc_hash::FxHashSet<u32> = snapshot()?.iter().map(|process| process.pid).collect();
    Ok(snapshot()?.into_iter().filter(|process| earlier.contains(&process.pid)).collect())
}

impl Process {
    /// Matches a `target_cmdline`, which may be a path and may hold one `*`.
    pub fn matches(&self, pattern: &str) -> bool {
        let [name, pattern] = [&*self.name, pattern].map(|path| path.rsplit('/').next().unwrap_or(path));
        match pattern.split_once('*') {
            Some((head, tail)) => name.strip_prefix(head).is_some_and(|rest| rest.ends_with(tail)),
            None => name == pattern,
        }
    }
}
