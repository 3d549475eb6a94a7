//! What already runs when recording starts, which the kernel sends no records about.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};

use proftrace_formats::perf::{Change, KERNEL_PATH, Mmap, PROT_EXEC};
use proftrace_model::BuildId;

fn read(path: String) -> Option<String> {
    Some(String::from_utf8_lossy_owned(fs::read(path).ok()?))
}

fn numbered_entries(folder: &str) -> Vec<u32> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

pub fn processes() -> Vec<u32> {
    numbered_entries("/proc")
}

pub fn threads(pid: u32) -> Vec<u32> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

pub fn process_of(tid: u32) -> Option<u32> {
    read(format!("/proc/{tid}/status"))?.lines().find_map(|line| line.strip_prefix("Tgid:"))?.trim().parse().ok()
}

pub fn describe_thread(pid: i32, tid: i32) -> Option<Change> {
    let name = read(format!("/proc/{pid}/task/{tid}/comm"))?.trim_end_matches('\n').to_owned();
    Some(Change::Comm { pid, tid, name, exec: false })
}

/// The names of a process's threads, and its executable mappings.
pub fn describe_process(pid: u32) -> Vec<Change> {
    let threads = threads(pid);

    // A main thread that has exited lists no mappings, though the others still use them.
    let maps = threads
        .iter()
        .find_map(|tid| read(format!("/proc/{pid}/task/{tid}/maps")).filter(|maps| !maps.is_empty()))
        .unwrap_or_default();
    let mappings =
        maps.lines().filter_map(|line| executable_mapping(pid as i32, line)).map(|mmap| Change::Mmap(Box::new(mmap)));
    threads.iter().filter_map(|&tid| describe_thread(pid as i32, tid as i32)).chain(mappings).collect()
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

/// Reads `start-end rwxp offset major:minor inode path`.
fn executable_mapping(pid: i32, line: &str) -> Option<Mmap> {
    let mut fields = line.splitn(6, ' ');
    let (start, end) = fields.next()?.split_once('-')?;
    let access = fields.next()?;
    let bits = [('r', libc::PROT_READ), ('w', libc::PROT_WRITE), ('x', libc::PROT_EXEC)];
    let protection = bits.into_iter().filter(|bit| access.contains(bit.0)).fold(0, |all, bit| all | bit.1 as u32);
    let (file_offset, (major, minor), inode) =
        (hex(fields.next()?)?, fields.next()?.split_once(':')?, fields.next()?.parse().ok()?);
    let path = fields.next().map(str::trim_start).filter(|path| !path.is_empty()).unwrap_or("//anon");
    (protection & PROT_EXEC != 0).then_some(Mmap {
        pid,
        tid: pid,
        start: hex(start)?,
        length: hex(end)? - hex(start)?,
        file_offset,
        device: (hex(major)? as u32, hex(minor)? as u32),
        inode,
        protection,
        flags: if access.ends_with('s') { libc::MAP_SHARED } else { libc::MAP_PRIVATE } as u32,
        path: path.to_owned(),
        ..Mmap::default()
    })
}

/// Where the kernel and its modules lie. Addresses read as 0 for a user who may not see them.
pub fn describe_kernel() -> Vec<Change> {
    let in_kernel = Mmap { pid: -1, in_kernel: true, protection: PROT_EXEC, ..Mmap::default() };
    // The kernel formats each line on demand, so the search stops at the first hit, which is near the top.
    let symbols =
        File::open("/proc/kallsyms").into_iter().flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
    let first = symbols.filter_map(|line| Some((hex(line.split(' ').next()?)?, line.rsplit(' ').next()?.to_owned())));
    let (start, symbol) =
        { first }.find(|(_, name)| name == "_text" || name == "_stext").unwrap_or((0, "_text".to_owned()));
    let kernel = Mmap {
        start,
        length: if start == 0 { 0 } else { u64::MAX - start },
        file_offset: start,
        path: format!("{KERNEL_PATH}{symbol}"),
        build_id: proftrace_symbols::running_kernel_build_id(),
        ..in_kernel.clone()
    };
    let module = |line: &str| {
        let [name, size, _, _, _, address, ..] = *line.split(' ').collect::<Vec<_>>() else { return None };
        // An ELF note: three words and the name `GNU` come before the id.
        let build_id = fs::read(format!("/sys/module/{name}/notes/.note.gnu.build-id"))
            .ok()
            .and_then(|note| BuildId::new(note.get(16..)?));
        let start = hex(address).filter(|&start| start != 0)?;
        Some(Mmap { start, length: size.parse().ok()?, path: format!("[{name}]"), build_id, ..in_kernel.clone() })
    };
    let modules = read("/proc/modules".to_owned()).unwrap_or_default();
    [kernel].into_iter().chain(modules.lines().filter_map(module)).map(|mmap| Change::Mmap(Box::new(mmap))).collect()
}
