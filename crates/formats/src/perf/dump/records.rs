//! The fields of every record but samples.

use super::printer::{Printer, Value, put};
use super::{features, sample};
use crate::bytes::{Cursor, until_nul};
use crate::perf::abi::record;
use crate::perf::file::PerfFile;
use crate::perf::records::Record;
use crate::perf::sample::Words;
use crate::perf::sideband::{Change, Mmap, Sideband, Task};

const READ: u32 = 8;
const NAMESPACES: u32 = 16;
/// hiperf took the number that perf uses for `finishedInit`.
const HIPERF_MERGED_LIBRARY: u32 = 82;

#[derive(Clone, Copy)]
enum Field {
    U16,
    U32,
    I32,
    U64,
    /// To the end of the record or the first NUL.
    Text,
    Skip(u8),
}
use Field::{I32, Skip, Text, U16, U32, U64};

/// The type and name of each record. Those that no profile needs have their leading fields and a template too.
#[rustfmt::skip]
const LAYOUTS: [(u32, &str, &[Field], &str); 55] = [
    (1, "mmap", &[], ""),
    (2, "lost", &[], ""),
    (3, "comm", &[], ""),
    (4, "exit", &[], ""),
    (5, "throttle", &[], ""),
    (6, "unthrottle", &[], ""),
    (7, "fork", &[], ""),
    (8, "read", &[I32, I32], "  pid {pid}, tid {tid}\n"),
    (9, "sample", &[], ""),
    (10, "mmap2", &[], ""),
    (11, "aux", &[U64, U64, U64], "  aux_offset {aux_offset:x}, aux_size {aux_size:x}, flags {flags:x}\n"),
    (12, "itraceStart", &[I32, I32], "  pid {pid}, tid {tid}\n"),
    (13, "lostSamples", &[], ""),
    (14, "switch", &[], ""),
    (15, "switchCpuWide", &[], ""),
    (16, "namespaces", &[I32, I32], "  pid {pid}, tid {tid}\n"),
    (17, "ksymbol", &[], ""),
    (18, "bpfEvent", &[U16, U16, U32], "  bpf_type {bpf_type}, flags {flags}, id {id}\n"),
    (19, "cgroup", &[U64, Text], "  id {id}, path {path}\n"),
    (20, "textPoke", &[U64, U16, U16], "  addr 0x{addr:x}, old_len {old_len}, new_len {new_len}\n"),
    (21, "auxOutputHwId", &[U64], "  hw_id {hw_id}\n"),
    (22, "callchainDeferred", &[U64], "  cookie 0x{cookie:x}\n"),
    (64, "headerAttr", &[U32, U32, U64], "  attr_type {attr_type}, attr_size {attr_size}, config {config}\n"),
    (65, "headerEventType", &[U64, Text], "  event_id {event_id}, name {name}\n"),
    (66, "headerTracingData", &[U32], "  data_size {data_size}\n"),
    (67, "headerBuildId", &[I32, Skip(24), Text], "  pid {pid}, filename {filename}\n"),
    (68, "finishedRound", &[], ""),
    (69, "idIndex", &[U64], "  nr {nr}\n"),
    (70, "auxtraceInfo", &[U32], "  aux_type {aux_type}\n"),
    (71, "auxtrace", &[U64, U64, U64, U32, I32, I32],
        "  aux_size {aux_size}, offset 0x{offset:x}, reference 0x{reference:x}, idx {idx}, tid {tid}, cpu {cpu}\n"),
    (72, "auxtraceError", &[U32, U32, I32, I32, I32, Skip(4), U64],
        "  error_type {error_type}, code {code}, cpu {cpu}, pid {pid}, tid {tid}, ip 0x{ip:x}\n"),
    (73, "threadMap", &[U64], "  nr {nr}\n"),
    (74, "cpuMap", &[U16], "  map_type {map_type}\n"),
    (75, "statConfig", &[U64], "  nr {nr}\n"),
    (76, "stat", &[U64, I32, U32, U64, U64, U64],
        "  id {id}, cpu {cpu}, thread {thread}, value {value}, time_enabled {time_enabled}, time_running {time_running}\n"),
    (77, "statRound", &[U64, U64], "  round_type {round_type}, time {time}\n"),
    (78, "eventUpdate", &[U64, U64], "  update_type {update_type}, id {id}\n"),
    (79, "timeConv", &[U64, U64, U64], "  time_shift {time_shift}, time_mult {time_mult}, time_zero {time_zero}\n"),
    (80, "headerFeature", &[], ""),
    (81, "compressed", &[], ""),
    (82, "finishedInit", &[], ""),
    (83, "compressed2", &[], ""),
    (84, "bpfMetadata", &[], ""),
    (85, "schedstatCpu", &[], ""),
    (86, "schedstatDomain", &[], ""),
    (32769, "kernelSymbol", &[U32], "  kallsyms_size {kallsyms_size}\n"),
    (32770, "dso", &[U64, U64, U64, Text], "  dso_type {dso_type}, dso_id {dso_id}, min_vaddr 0x{min_vaddr:x}, name {name}\n"),
    (32771, "symbol", &[U64, U64, U64, Text], "  addr 0x{addr:x}, len 0x{len:x}, dso_id {dso_id}, name {name}\n"),
    (32772, "split", &[], ""),
    (32773, "splitEnd", &[], ""),
    (32774, "eventId", &[U64], "  count {count}\n"),
    (32775, "callchain", &[I32, I32, U64, U64], "  pid {pid}, tid {tid}, chain_type {chain_type}, time {time}\n"),
    (32776, "unwindingResult", &[U64, U64, U64], "  time {time}, used_time {used_time}, error_code {error_code}\n"),
    (32777, "tracingData", &[U32], "  data_size {data_size}\n"),
    (32778, "debug", &[U64, Text], "  time {time}, text {text}\n"),
];

fn layout(kind: u32, is_hiperf: bool) -> (&'static str, &'static [Field], &'static str) {
    match LAYOUTS.binary_search_by_key(&kind, |layout| layout.0).map(|index| LAYOUTS[index]) {
        _ if is_hiperf && kind == HIPERF_MERGED_LIBRARY => {
            ("mergedLibrary", &[U16, U16], "  fragment {fragment}, fragments {fragments}\n")
        }
        Ok((_, name, fields, template)) => (name, fields, template),
        Err(_) => ("unknown", &[], ""),
    }
}

pub fn name(kind: u32, is_hiperf: bool) -> &'static str {
    layout(kind, is_hiperf).0
}

/// Returns `None` if the record is too short for its fields.
pub fn print(out: &mut Printer, file: &PerfFile<'_>, record: &Record<'_>, is_hiperf: bool) -> Option<()> {
    match Sideband::parse(record, &file.events).ok()? {
        Some(sideband) => print_change(out, record, &sideband.change),
        None => print_other(out, file, record, is_hiperf)?,
    }
    if !(record::MMAP..=record::CALLCHAIN_DEFERRED).contains(&record.kind) {
        return Some(());
    }
    let trailer = file.events.trailer(record)?;
    if trailer.size > 0 {
        out.object("sample_id", |out| {
            put!(out, "  sample_id:");
            trailer.pid_and_tid.inspect(|&(pid, tid)| put!(out, " pid {pid} tid {tid}", pid, tid));
            trailer.time.inspect(|&time| put!(out, " time {time}", time));
            trailer.cpu.inspect(|&cpu| put!(out, " cpu {cpu}", cpu));
            put!(out, "\n");
        });
    }
    Some(())
}

fn print_change(out: &mut Printer, record: &Record<'_>, change: &Change) {
    match *change {
        Change::Mmap(ref mmap) => print_mmap(out, mmap, record.kind == record::MMAP2),
        Change::Comm { pid, tid, ref name, .. } => put!(out, "  pid {pid}, tid {tid}, comm {comm}\n", pid, tid, name),
        Change::Fork { task, .. } | Change::Exit(task) => {
            let Task { pid, parent_pid, tid, parent_tid, time } = task;
            put!(out, "  pid {pid}, ppid {ppid}, tid {tid}, ptid {ptid}", pid, parent_pid, tid, parent_tid);
            out.only_text(|out| put!(out, " time 0x{:x}\n", time));
            out.only_json(|out| put!(out, "{time}", time));
        }
        Change::Lost { id, count } => put!(out, "  id {id}, lost {lost}\n", id, count),
        Change::LostSamples { count } => put!(out, "  lost {lost}\n", count),
        Change::Throttle { time, id, stream_id, .. } => {
            out.only_text(|out| put!(out, "  time 0x{:x}, id {:x}, stream_id {:x}\n", time, id, stream_id));
            out.only_json(|out| put!(out, "{time}{id}{stream_id}", time, id, stream_id));
        }
        Change::Switch { out: leaves, preempted, other } => {
            if let Some((pid, tid)) = other {
                put!(out, "  next_prev_pid {next_prev_pid}, next_prev_tid {next_prev_tid}\n", pid, tid);
            }
            put!(out, "  switch_out {switch_out}, preempted {preempted}\n", leaves, preempted);
        }
        Change::KernelSymbol { start, length, ref name } => {
            put!(out, "  addr 0x{addr:x}, len 0x{len:x}, name {name}\n", start, length, name);
        }
    }
}

fn print_mmap(out: &mut Printer, mmap: &Mmap, is_mmap2: bool) {
    put!(out, "  pid {pid}, tid {tid}, addr 0x{addr:x}, len 0x{len:x}\n", mmap.pid, mmap.tid, mmap.start, mmap.length);
    put!(out, "  pgoff 0x{pgoff:x}, ", mmap.file_offset);
    if is_mmap2 {
        match &mmap.build_id {
            Some(id) => put!(out, "build_id {build_id}\n", &id.to_string()),
            None => {
                put!(out, "maj {maj}, min {min}, ino {ino}, ", mmap.device.0, mmap.device.1, mmap.inode);
                put!(out, "ino_generation {ino_generation}\n", mmap.inode_generation);
            }
        }
        put!(out, "  prot {prot}, flags {flags}, ", mmap.protection, mmap.flags);
    }
    put!(out, "filename {filename}\n", &mmap.path);
}

fn print_other(out: &mut Printer, file: &PerfFile<'_>, record: &Record<'_>, is_hiperf: bool) -> Option<()> {
    let (_, layout, template) = layout(record.kind, is_hiperf);
    let (mut fields, mut values) = (record.fields(), Vec::new());
    for &field in layout {
        match field {
            U16 => values.push(fields.u16()?.into()),
            U32 => values.push(fields.u32()?.into()),
            I32 => values.push(fields.i32()?.into()),
            U64 => values.push(fields.u64()?.into()),
            Skip(bytes) => _ = fields.take(bytes)?,
            Text => {}
        }
    }
    let text = matches!(layout.last(), Some(Text)).then(|| String::from_utf8_lossy(until_nul(fields.rest())));
    values.extend(text.as_ref().map(Value::from));
    out.fields(template, &values);
    match record.kind {
        READ => sample::print_counters(out, &file.events.list.first()?.attr, fields)?,
        NAMESPACES => {
            let count = fields.u64()?;
            let mut pairs = Cursor::new(fields.take_array(count, 16)?, file.endian);
            out.rows("namespaces", std::iter::from_fn(|| pairs.u64().zip(pairs.u64())), |out, (device, inode)| {
                put!(out, "    dev {dev}, inode {inode}\n", device, inode);
            });
        }
        record::HEADER_FEATURE => {
            let id = u32::try_from(fields.u64()?).ok()?;
            put!(out, "  feature {feature}:{name}\n", id, features::name(file, id));
        }
        record::CALLCHAIN_DEFERRED | record::SIMPLEPERF_CALLCHAIN => {
            sample::print_callchain(out, DetachedChain::parse(file, record)?.addresses);
        }
        _ => {}
    }
    Some(())
}

/// A user call chain that has a record of its own.
pub struct DetachedChain<'a> {
    pub pid: i32,
    pub time: u64,
    pub addresses: Words<'a>,
}

impl<'a> DetachedChain<'a> {
    pub fn parse(file: &PerfFile<'_>, record: &Record<'a>) -> Option<Self> {
        let mut fields = record.fields();
        let (pid, time) = match record.kind {
            record::CALLCHAIN_DEFERRED => {
                let (_cookie, trailer) = (fields.u64()?, file.events.trailer(record)?);
                (trailer.pid_and_tid.map_or(-1, |ids| ids.0), trailer.time.unwrap_or(0))
            }
            record::SIMPLEPERF_CALLCHAIN => (fields.split(16)?.i32()?, fields.u64()?),
            _ => return None,
        };
        Some(Self { pid, time, addresses: Words::counted(&mut fields, file.endian)? })
    }
}
