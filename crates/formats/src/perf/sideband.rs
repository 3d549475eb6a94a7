//! The kernel's records other than samples: mappings, names, forks, exits, switches and losses.

use proftrace_model::{BuildId, Nanos};

use super::abi::{misc, record};
use super::events::{Events, Trailer};
use super::records::Record;
use super::sample::Mode;
use crate::bytes::{Cursor, until_nul};

pub const PROT_EXEC: u32 = 4;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mmap {
    pub pid: i32,
    pub tid: i32,
    pub in_kernel: bool,
    pub start: u64,
    pub length: u64,
    pub file_offset: u64,
    /// Major and minor number.
    pub device: (u32, u32),
    pub inode: u64,
    pub inode_generation: u64,
    pub build_id: Option<BuildId>,
    pub protection: u32,
    pub flags: u32,
    pub path: String,
}

/// The fields of a fork or an exit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task {
    pub pid: i32,
    pub parent_pid: i32,
    pub tid: i32,
    pub parent_tid: i32,
    pub time: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Mmap(Box<Mmap>),
    Comm {
        pid: i32,
        tid: i32,
        name: String,
        exec: bool,
    },
    /// `existing` marks a record that the tool made up for a thread that already ran.
    Fork {
        task: Task,
        existing: bool,
    },
    Exit(Task),
    Lost {
        id: u64,
        count: u64,
    },
    LostSamples {
        count: u64,
    },
    Throttle {
        time: u64,
        id: u64,
        stream_id: u64,
        begins: bool,
    },
    Switch {
        out: bool,
        preempted: bool,
        other: Option<(i32, i32)>,
    },
    /// Code that the kernel generated, such as a BPF program.
    KernelSymbol {
        start: u64,
        length: u32,
        name: String,
    },
}

#[derive(Clone, Debug)]
pub struct Sideband {
    pub change: Change,
    pub trailer: Trailer,
}

/// The record is too short for its type.
#[derive(Clone, Copy, Debug)]
pub struct Truncated;

impl Sideband {
    /// Returns `None` for the types of record that change no result.
    pub fn parse(record: &Record<'_>, events: &Events) -> Result<Option<Self>, Truncated> {
        let parse: fn(&Record<'_>, Cursor<'_>) -> Option<Change> = match record.kind {
            record::MMAP | record::MMAP2 => mmap,
            record::COMM => comm,
            record::FORK => |record, fields| {
                Some(Change::Fork { task: task(fields)?, existing: record.misc & misc::FORK_EXEC != 0 })
            },
            record::EXIT => |_, fields| task(fields).map(Change::Exit),
            record::LOST => |_, mut fields| Some(Change::Lost { id: fields.u64()?, count: fields.u64()? }),
            record::LOST_SAMPLES => |_, mut fields| Some(Change::LostSamples { count: fields.u64()? }),
            record::THROTTLE | record::UNTHROTTLE => throttle,
            record::SWITCH | record::SWITCH_CPU_WIDE => switch,
            record::KSYMBOL => kernel_symbol,
            _ => return Ok(None),
        };
        let trailer = events.trailer(record).ok_or(Truncated)?;
        let change = parse(record, record.fields()).ok_or(Truncated)?;
        Ok(Some(Self { change, trailer }))
    }

    /// Records that describe the state before the recording began have time 0.
    pub fn time(&self) -> Nanos {
        self.trailer.time.unwrap_or(0) as Nanos
    }
}

fn text(fields: Cursor<'_>) -> String {
    String::from_utf8_lossy(until_nul(fields.rest())).into_owned()
}

fn mmap(record: &Record<'_>, mut fields: Cursor<'_>) -> Option<Change> {
    let mut mmap = Mmap {
        pid: fields.i32()?,
        tid: fields.i32()?,
        in_kernel: Mode::of(record) == Mode::Kernel,
        start: fields.u64()?,
        length: fields.u64()?,
        file_offset: fields.u64()?,
        protection: if record.misc & misc::MMAP_DATA == 0 { PROT_EXEC } else { 0 },
        ..Mmap::default()
    };
    if record.kind == record::MMAP2 {
        let mut file = fields.split(24)?;
        if record.misc & misc::MMAP_BUILD_ID != 0 {
            let size = file.split(4)?.u8()?;
            mmap.build_id = file.take(size).and_then(BuildId::new);
        } else {
            (mmap.device, mmap.inode, mmap.inode_generation) = ((file.u32()?, file.u32()?), file.u64()?, file.u64()?);
        }
        (mmap.protection, mmap.flags) = (fields.u32()?, fields.u32()?);
    }
    mmap.path = text(fields);
    Some(Change::Mmap(Box::new(mmap)))
}

fn comm(record: &Record<'_>, mut fields: Cursor<'_>) -> Option<Change> {
    Some(Change::Comm {
        pid: fields.i32()?,
        tid: fields.i32()?,
        name: text(fields),
        exec: record.misc & misc::COMM_EXEC != 0,
    })
}

fn task(mut fields: Cursor<'_>) -> Option<Task> {
    Some(Task {
        pid: fields.i32()?,
        parent_pid: fields.i32()?,
        tid: fields.i32()?,
        parent_tid: fields.i32()?,
        time: fields.u64()?,
    })
}

fn throttle(record: &Record<'_>, mut fields: Cursor<'_>) -> Option<Change> {
    Some(Change::Throttle {
        time: fields.u64()?,
        id: fields.u64()?,
        stream_id: fields.u64()?,
        begins: record.kind == record::THROTTLE,
    })
}

fn switch(record: &Record<'_>, mut fields: Cursor<'_>) -> Option<Change> {
    let other = if record.kind == record::SWITCH_CPU_WIDE { Some((fields.i32()?, fields.i32()?)) } else { None };
    Some(Change::Switch {
        out: record.misc & misc::SWITCH_OUT != 0,
        preempted: record.misc & misc::SWITCH_OUT_PREEMPT != 0,
        other,
    })
}

fn kernel_symbol(_: &Record<'_>, mut fields: Cursor<'_>) -> Option<Change> {
    let (start, length, _type_and_flags) = (fields.u64()?, fields.u32()?, fields.u32()?);
    Some(Change::KernelSymbol { start, length, name: text(fields) })
}
