//! Facts about the machine that is recording.

use std::fs;
use std::io;

use proftrace_formats::perf::abi::feature;
use proftrace_formats::perf::{Features, encode};
use proftrace_model::Arch;

use super::settings::ClockId;

fn kernel_text(name: &str) -> Option<String> {
    Some(fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim_end().to_owned())
}

pub fn kernel_setting(name: &str) -> Option<i64> {
    kernel_text(name)?.parse().ok()
}

pub fn is_root() -> bool {
    // SAFETY: geteuid has no preconditions.
    unsafe { libc::geteuid() == 0 }
}

pub fn page_bytes() -> usize {
    // SAFETY: sysconf has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

pub fn arch() -> Option<Arch> {
    Arch::from_machine(std::env::consts::ARCH)
}

/// Reads a list such as `0-3,8` from sysfs.
pub fn cpu_list(path: &str) -> io::Result<Vec<u32>> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse::<u32>().ok()?..=last.parse().ok()?)
    };
    let text = fs::read_to_string(path)
        .map_err(|error| io::Error::new(error.kind(), format!("cannot read {path}: {error}")))?;
    Ok(text.trim().split(',').filter_map(range).flatten().collect())
}

pub fn limit(resource: Resource) -> libc::rlimit {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to a live rlimit.
    unsafe { libc::getrlimit(resource as _, &raw mut limit) };
    limit
}

#[derive(Clone, Copy)]
pub enum Resource {
    LockedMemory = libc::RLIMIT_MEMLOCK as isize,
    OpenFiles = libc::RLIMIT_NOFILE as isize,
}

/// Raises the limit on open files only if it is too low, because a launched command inherits it.
pub fn allow_open_files(count: usize) {
    const FOR_OTHER_USES: usize = 256;
    let mut limit = limit(Resource::OpenFiles);
    limit.rlim_cur = limit.rlim_cur.max((count + FOR_OTHER_USES) as libc::rlim_t).min(limit.rlim_max);
    // SAFETY: the pointer is to a live rlimit. If the call fails, opening the files will say so.
    unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &raw const limit) };
}

/// The features that describe this machine and this run.
pub fn features(online_cpus: &[u32], clock: ClockId) -> Features {
    let available = online_cpus.iter().max().map_or(0, |highest| highest + 1);
    let arguments: Vec<_> = std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect();
    let strings = [
        (feature::HOSTNAME, kernel_text("hostname").unwrap_or_default()),
        (feature::OSRELEASE, kernel_text("osrelease").unwrap_or_default()),
        (feature::VERSION, concat!("proftrace ", env!("CARGO_PKG_VERSION")).to_owned()),
        (feature::ARCH, std::env::consts::ARCH.to_owned()),
    ];
    let mut features: Features = strings.into_iter().map(|(id, text)| (id, encode::string_feature(&text))).collect();
    features.insert(feature::NRCPUS, encode::numbers_feature(&[available, online_cpus.len() as u32]));
    features.insert(feature::CMDLINE, encode::string_list_feature(&arguments));
    features.insert(feature::CLOCK_DATA, encode::clock_feature(clock.0, ClockId::REALTIME.now(), clock.now()));
    features
}
