//! The kernel's descriptions of its tracepoints. Nothing here changes the state of tracing.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::PathBuf;

use super::error::{Error, Result};
use super::host;

const USUAL_PLACES: [&str; 2] = ["/sys/kernel/tracing/events", "/sys/kernel/debug/tracing/events"];

#[derive(Clone, Debug)]
pub struct Tracepoint {
    pub system: String,
    pub name: String,
    pub id: u64,
}

pub struct Tracefs {
    events: PathBuf,
    _private_mount: Option<OwnedFd>,
}

impl Tracefs {
    pub fn open() -> Result<Self> {
        if let Some(place) = USUAL_PLACES.into_iter().find(|place| fs::read_dir(place).is_ok()) {
            return Ok(Self { events: place.into(), _private_mount: None });
        }
        let mount = mount_privately().map_err(|_| {
            Error::Refused(format!(
                "tracepoints are described in {}, which this user cannot read; record as root",
                USUAL_PLACES[0]
            ))
        })?;
        Ok(Self { events: format!("/proc/self/fd/{}/events", mount.as_raw_fd()).into(), _private_mount: Some(mount) })
    }

    /// The tracepoints that match two patterns, in which `*` stands for any text.
    pub fn find(&self, system_pattern: &str, name_pattern: &str) -> Vec<Tracepoint> {
        let matching = |folder: PathBuf, pattern: &str| {
            let names = fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .filter_map(|entry| entry.file_name().into_string().ok());
            let mut names: Vec<_> = names.filter(|name| matches(pattern, name)).collect();
            names.sort();
            names
        };
        let mut found = Vec::new();
        for system in matching(self.events.clone(), system_pattern) {
            for name in matching(self.events.join(&system), name_pattern) {
                let id = fs::read_to_string(self.events.join(&system).join(&name).join("id"))
                    .ok()
                    .and_then(|id| id.trim().parse().ok());
                found.extend(id.map(|id| Tracepoint { system: system.clone(), name, id }));
            }
        }
        found
    }

    /// Where a field lies in a tracepoint's data.
    pub fn field_offset(&self, tracepoint: &Tracepoint, field: &str) -> Option<usize> {
        let format =
            fs::read_to_string(self.events.join(&tracepoint.system).join(&tracepoint.name).join("format")).ok()?;
        format.split_once(&format!(" {field};\toffset:"))?.1.split_once(';')?.0.parse().ok()
    }

    /// perf's tracing data feature: the layout of each of the tracepoints.
    pub fn tracing_data<'a>(&self, tracepoints: impl Iterator<Item = &'a Tracepoint>) -> io::Result<Vec<u8>> {
        let sized = |path: &str| {
            fs::read(self.events.join(path)).map(|text| [&(text.len() as u64).to_le_bytes(), &*text].concat())
        };
        let mut out = b"\x17\x08Dtracing0.6\0".to_vec();
        out.extend([u8::from(cfg!(target_endian = "big")), size_of::<libc::c_long>() as u8]);
        out.extend((host::page_bytes() as u32).to_le_bytes());
        for header in ["header_page", "header_event"] {
            out.extend(header.bytes().chain([0]).chain(sized(header)?));
        }
        let mut by_system: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        tracepoints
            .for_each(|tracepoint| _ = by_system.entry(&tracepoint.system).or_default().insert(&tracepoint.name));
        let ftrace_formats = 0_u32;
        out.extend(ftrace_formats.to_le_bytes().into_iter().chain((by_system.len() as u32).to_le_bytes()));
        for (system, names) in by_system {
            out.extend(system.bytes().chain([0]).chain((names.len() as u32).to_le_bytes()));
            for name in names {
                out.extend(sized(&format!("{system}/{name}/format"))?);
            }
        }
        // Kernel symbols, printk formats and saved task names, each empty.
        out.extend([0; 4 + 4 + 8]);
        Ok(out)
    }
}

/// Mounts tracefs where only this process can reach it, for machines that have not mounted it.
fn mount_privately() -> io::Result<OwnedFd> {
    const CLOSE_ON_EXEC: libc::c_uint = 1;
    const FSCONFIG_CMD_CREATE: libc::c_uint = 6;
    let checked = |result: libc::c_long| if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as i32) };
    // SAFETY: the name is a C string, the other arguments are plain numbers, and fsopen and fsmount each return a new
    // descriptor that nothing else owns.
    unsafe {
        let context =
            OwnedFd::from_raw_fd(checked(libc::syscall(libc::SYS_fsopen, c"tracefs".as_ptr(), CLOSE_ON_EXEC))?);
        checked(libc::syscall(libc::SYS_fsconfig, context.as_raw_fd(), FSCONFIG_CMD_CREATE, 0_usize, 0_usize, 0))?;
        Ok(OwnedFd::from_raw_fd(checked(libc::syscall(libc::SYS_fsmount, context.as_raw_fd(), CLOSE_ON_EXEC, 0))?))
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        None => pattern == name,
        Some((before, after)) => name
            .strip_prefix(before)
            .is_some_and(|rest| (0..=rest.len()).any(|skip| rest.get(skip..).is_some_and(|tail| matches(after, tail)))),
    }
}
