//! What only the running Linux system can tell. Elsewhere `/proc` and `/sys` are missing, so each answer is `None`.

use std::fs::{self, File, Metadata};
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, SystemTime};

use proftrace_model::{BuildId, Module};

use crate::elf::{Bytes, Image, build_id_in_notes};

/// A file up to this size is copied, so that it stays intact if `cp` overwrites it while recording goes on.
const LARGEST_COPIED_FILE: usize = 1 << 20;

/// The build id of the running kernel.
pub fn running_kernel_build_id() -> Option<BuildId> {
    build_id_in_notes(&fs::read("/sys/kernel/notes").ok()?, object::Endianness::default())
}

pub(crate) fn boot_time() -> Option<SystemTime> {
    let statistics = fs::read_to_string("/proc/stat").ok()?;
    let seconds = statistics.lines().find_map(|line| line.strip_prefix("btime "))?.parse().ok()?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds))
}

#[cfg(unix)]
pub(crate) fn inode(metadata: &Metadata) -> Option<u64> {
    Some(std::os::unix::fs::MetadataExt::ino(metadata))
}

#[cfg(not(unix))]
pub(crate) fn inode(_: &Metadata) -> Option<u64> {
    None
}

impl Image {
    /// Opens the file that a live process has mapped at `addresses`, even if it was deleted or lies in a container.
    /// A file with another build id or inode than the module's is refused.
    pub fn of_process(pid: u32, addresses: Range<u64>, module: &Module) -> Option<Self> {
        let is_same = |image: &Self, inode: Option<u64>| match &module.build_id {
            Some(wanted) => image.layout.build_id.as_ref().is_some_and(|found| found.matches(wanted)),
            None => module.inode.is_none() || module.inode == inode,
        };
        if module.path.starts_with("[vdso") {
            return Self::from_memory(&pid.to_string(), addresses).filter(|image| is_same(image, module.inode));
        }
        // Only a privileged user may follow the first link. The last one reaches a deleted program for anyone.
        let mapped = format!("/proc/{pid}/map_files/{:x}-{:x}", addresses.start, addresses.end);
        let in_root = format!("/proc/{pid}/root{}", module.path);
        let program = (module.build_id.is_some() || module.inode.is_some()).then(|| format!("/proc/{pid}/exe"));
        [mapped, in_root].into_iter().chain(program).find_map(|link| {
            let (bytes, metadata) = Bytes::map(Path::new(&link)).ok()?;
            let (is_small, inode) = (bytes.len() <= LARGEST_COPIED_FILE, inode(&metadata));
            let bytes = if is_small { bytes.to_vec().into() } else { bytes };
            let mut image = Self::parse(bytes, Some(Path::new(&module.path))).ok()?;
            image.mapped_as = (!is_small).then_some(metadata);
            is_same(&image, inode).then_some(image)
        })
    }

    /// The vDSO of this process, which is that of every process of the same word size on this machine.
    pub fn own_vdso() -> Option<Self> {
        let maps = fs::read("/proc/self/maps").ok()?;
        let maps = String::from_utf8_lossy(&maps);
        let (start, end) = maps.lines().find(|line| line.ends_with(" [vdso]"))?.split(' ').next()?.split_once('-')?;
        Self::from_memory("self", u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
    }

    fn from_memory(process: &str, addresses: Range<u64>) -> Option<Self> {
        let mut memory = File::open(format!("/proc/{process}/mem")).ok()?;
        memory.seek(SeekFrom::Start(addresses.start)).ok()?;
        let mut bytes = Vec::new();
        memory.take(addresses.end.checked_sub(addresses.start)?).read_to_end(&mut bytes).ok()?;
        Self::parse(bytes.into(), None).ok()
    }
}
