//! The signs of generated code that mappings give: executable memory without a file, and a mapped jitdump.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use proftrace_model::ProcessId;

use super::host::{self, LiveProcess};
use crate::perf::sideband::Mmap;

/// The recorder needs its other descriptors for counters and binaries.
const MOST_HELD_FILES: usize = 256;

/// A runtime maps its dump only to leave this record.
#[derive(Debug)]
pub struct MappedDump {
    /// As the process saw it.
    pub path: PathBuf,
    pub inode: u64,
    /// The number in its name, which differs from the recording's inside a container.
    pub own_pid: i64,
    /// A path that reaches it after the process has gone.
    pub held: Option<PathBuf>,
}

#[derive(Debug, Default)]
pub struct Trace {
    pub dumps: Vec<MappedDump>,
    /// What the recorder saw while the process ran.
    pub live: Option<LiveProcess>,
    /// Paths that reach its perf map after it has gone, if it has a `/tmp` of its own.
    pub held_maps: Vec<PathBuf>,
}

#[derive(Debug, Default)]
pub struct Traces {
    pub by_process: BTreeMap<ProcessId, Trace>,
    /// Whether records come from processes that still run. Their files are then held open, so that neither deletion
    /// nor the end of a container takes them away.
    pub is_live: bool,
    held: Vec<File>,
}

impl Traces {
    pub fn note_mapping(&mut self, process: ProcessId, mmap: &Mmap, is_memory: bool) {
        let path = Path::new(mmap.path.strip_suffix(" (deleted)").unwrap_or(&mmap.path));
        let own_pid = pid_in_dump_name(path);
        if is_memory || own_pid.is_some() {
            self.note_process(process, mmap.pid);
        }
        let (Some(own_pid), Some(trace)) = (own_pid, self.by_process.get_mut(&process)) else { return };
        if trace.dumps.iter().all(|known| known.path != path) {
            let (pid, end) = (mmap.pid, mmap.start.saturating_add(mmap.length));
            let links = [format!("/proc/{pid}/map_files/{:x}-{end:x}", mmap.start), in_root(pid.into(), path)];
            let held = links.iter().filter(|_| self.is_live).find_map(|link| hold(&mut self.held, link));
            trace.dumps.push(MappedDump { path: path.to_owned(), inode: mmap.inode, own_pid, held });
        }
    }

    /// A child gets its parent's memory with no records of its own, and may go on to write its own map.
    pub fn note_fork(&mut self, parent: ProcessId, child: ProcessId, pid: i32) {
        if self.by_process.contains_key(&parent) {
            self.note_process(child, pid);
        }
    }

    fn note_process(&mut self, process: ProcessId, pid: i32) {
        self.by_process.entry(process).or_insert_with(|| {
            let live = self.is_live.then(|| LiveProcess::inspect(pid.into())).flatten();
            let mut held_maps = Vec::new();
            if let (Some(live), Some(folder)) = (live, live.and_then(|_| private_tmp(pid.into()))) {
                // The folder serves for a map that is written later, and the file for a folder that is emptied.
                let name = map_name(live.own_pid);
                held_maps.push(hold(&mut self.held, &folder).unwrap_or_else(|| folder.clone().into()).join(&name));
                held_maps.extend(hold(&mut self.held, &format!("{folder}/{name}")));
            }
            Trace { dumps: Vec::new(), live, held_maps }
        });
    }
}

/// Reads `jit-PID.dump` and `jit-PID-SUFFIX.dump`.
fn pid_in_dump_name(path: &Path) -> Option<i64> {
    path.file_name()?.to_str()?.strip_circumfix("jit-", ".dump")?.split('-').next()?.parse().ok()
}

pub fn map_name(pid: i64) -> String {
    format!("perf-{pid}.map")
}

/// A path as a running process sees it.
pub fn in_root(pid: i64, path: &Path) -> String {
    format!("/proc/{pid}/root{}", path.display())
}

/// The way to a running process's `/tmp`, unless that is the same as ours.
pub fn private_tmp(pid: i64) -> Option<String> {
    let identity = |path: &str| fs::metadata(path).ok().map(|folder| host::identity(&folder));
    let path = in_root(pid, Path::new("/tmp"));
    (Some(identity(&path)?) != identity("/tmp")).then_some(path)
}

/// Opens a file or folder, and returns a path that leads to it for as long as it is open.
fn hold(held: &mut Vec<File>, path: &str) -> Option<PathBuf> {
    fs::metadata(path).ok().filter(|kind| (kind.is_file() || kind.is_dir()) && held.len() < MOST_HELD_FILES)?;
    path_of(held.push_mut(File::open(path).ok()?))
}

#[cfg(unix)]
fn path_of(file: &File) -> Option<PathBuf> {
    Some(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into())
}

#[cfg(not(unix))]
fn path_of(_: &File) -> Option<PathBuf> {
    None
}
