//! The fields of a sample record, borrowed from the file.

use super::abi::{branch, context, misc, read_format, sample};
use super::attr::Attr;
use super::records::Record;
use crate::bytes::{Cursor, Endian};

/// An array of 64-bit values.
#[derive(Clone, Copy, Debug, Default)]
pub struct Words<'a> {
    pub bytes: &'a [u8],
    endian: Endian,
}

impl<'a> Words<'a> {
    #[inline]
    pub(super) fn take(fields: &mut Cursor<'a>, count: u64, endian: Endian) -> Option<Self> {
        Some(Self { bytes: fields.take_array(count, 8)?, endian })
    }

    /// Takes a count and that many values.
    #[inline]
    pub(super) fn counted(fields: &mut Cursor<'a>, endian: Endian) -> Option<Self> {
        let count = fields.u64()?;
        Self::take(fields, count, endian)
    }

    pub fn little_endian(bytes: &'a [u8]) -> Self {
        Self { bytes, endian: Endian::Little }
    }

    pub fn len(&self) -> usize {
        self.bytes.len() / 8
    }

    /// Faster than extending with [`Self::iter`], which decides the byte order for each word.
    #[inline]
    pub fn append_to(&self, words: &mut Vec<u64>) {
        let chunks = self.bytes.as_chunks().0.iter().copied();
        match self.endian {
            Endian::Little => words.extend(chunks.map(u64::from_le_bytes)),
            Endian::Big => words.extend(chunks.map(u64::from_be_bytes)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u64> + Clone + use<'a> {
        let big = self.endian == Endian::Big;
        self.bytes
            .as_chunks()
            .0
            .iter()
            .map(move |&word| if big { u64::from_be_bytes(word) } else { u64::from_le_bytes(word) })
    }
}

/// A field that the event does not record is 0 or empty, except `pid` and `tid`, which are -1.
#[derive(Clone, Copy, Debug, Default)]
pub struct SampleRecord<'a> {
    pub id: u64,
    pub ip: u64,
    pub pid: i32,
    pub tid: i32,
    pub time: u64,
    pub addr: u64,
    pub stream_id: u64,
    pub cpu: u32,
    pub period: u64,
    pub read: Words<'a>,
    /// The body up to the call chain's count.
    pub before_callchain: &'a [u8],
    pub callchain: Words<'a>,
    pub raw: &'a [u8],
    /// From, to and flags of each branch.
    pub branches: Words<'a>,
    pub registers_abi: u64,
    pub registers: Words<'a>,
    pub server_pids: Words<'a>,
    /// The room that the stack copy has in the record.
    pub stack_size: u64,
    /// The valid part of the stack copy.
    pub stack: &'a [u8],
    /// The fields after the stack copy, which no profile needs.
    pub rest: &'a [u8],
}

impl<'a> SampleRecord<'a> {
    #[inline(always)]
    pub fn parse(record: &Record<'a>, attr: &Attr) -> Option<Self> {
        let (mut fields, endian) = (record.fields(), record.endian);
        let word = |fields: &mut Cursor<'_>, field| if attr.samples(field) { fields.u64() } else { Some(0) };
        let mut sample = Self { pid: -1, tid: -1, ..Self::default() };
        sample.id = word(&mut fields, sample::IDENTIFIER)?;
        sample.ip = word(&mut fields, sample::IP)?;
        if attr.samples(sample::TID) {
            (sample.pid, sample.tid) = (fields.i32()?, fields.i32()?);
        }
        sample.time = word(&mut fields, sample::TIME)?;
        sample.addr = word(&mut fields, sample::ADDR)?;
        sample.id |= word(&mut fields, sample::ID)?;
        sample.stream_id = word(&mut fields, sample::STREAM_ID)?;
        if attr.samples(sample::CPU) {
            sample.cpu = fields.split(8)?.u32()?;
        }
        sample.period = word(&mut fields, sample::PERIOD)?;
        if attr.samples(sample::READ) {
            let layout = ReadLayout::new(attr.read_format);
            let members = if layout.grouped { { fields }.u64()? } else { 1 };
            sample.read = Words::take(
                &mut fields,
                members.checked_mul(layout.stride as u64)?.checked_add(layout.first as u64)?,
                endian,
            )?;
        }
        sample.before_callchain = &record.body()[..record.body().len() - fields.rest().len()];
        if attr.samples(sample::CALLCHAIN) {
            sample.callchain = Words::counted(&mut fields, endian)?;
        }
        if attr.samples(sample::RAW) {
            let size = fields.u32()?;
            sample.raw = fields.take(size)?;
        }
        if attr.samples(sample::BRANCH_STACK) {
            let count = fields.u64()?;
            fields.take_array(u64::from(attr.branch_sample_type & branch::HW_INDEX != 0), 8)?;
            sample.branches = Words { bytes: fields.take_array(count, branch::ENTRY_BYTES)?, endian };
            fields.take_array(if attr.branch_sample_type & branch::COUNTERS != 0 { count } else { 0 }, 8)?;
        }
        sample.registers_abi = word(&mut fields, sample::REGS_USER)?;
        if sample.registers_abi != 0 {
            sample.registers = Words::take(&mut fields, attr.sample_regs_user.count_ones().into(), endian)?;
        }
        if attr.samples(sample::SERVER_PID) {
            sample.server_pids = Words::counted(&mut fields, endian)?;
        }
        sample.stack_size = word(&mut fields, sample::STACK_USER)?;
        if sample.stack_size != 0 {
            let copy = fields.take(sample.stack_size)?;
            sample.stack = &copy[..fields.u64()?.min(sample.stack_size) as usize];
        }
        sample.rest = fields.rest();
        Some(sample)
    }

    /// The running total and the id (0 if not recorded) of each counter that was read with the sample.
    pub fn counters(&self, attr: &Attr) -> impl Iterator<Item = (u64, u64)> + use<'a> {
        let (layout, words) = (ReadLayout::new(attr.read_format), self.read);
        (layout.first..words.len()).step_by(layout.stride).filter_map(move |member| {
            let id = layout.id.map_or(Some(0), |offset| words.iter().nth(member + offset));
            Some((words.iter().nth(member)?, id?))
        })
    }
}

/// Positions, in words, within the values of `PERF_SAMPLE_READ`.
#[derive(Clone, Copy)]
struct ReadLayout {
    grouped: bool,
    first: usize,
    stride: usize,
    id: Option<usize>,
}

impl ReadLayout {
    fn new(format: u64) -> Self {
        let count = |fields: u64| (format & fields).count_ones() as usize;
        let times = count(read_format::TOTAL_TIME_ENABLED | read_format::TOTAL_TIME_RUNNING);
        let grouped = format & read_format::GROUP != 0;
        let (first, before_id) = if grouped { (1 + times, 1) } else { (0, 1 + times) };
        let stride = before_id + count(read_format::ID | read_format::LOST);
        Self { grouped, first, stride, id: (format & read_format::ID != 0).then_some(before_id) }
    }
}

/// Whose addresses a frame uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Kernel,
    User,
    /// A hypervisor or a guest, for which the file has no mappings.
    Foreign,
}

impl Mode {
    #[inline]
    pub fn of(record: &Record<'_>) -> Self {
        match record.misc & misc::CPUMODE_MASK {
            misc::KERNEL => Self::Kernel,
            0 | misc::USER => Self::User,
            _ => Self::Foreign,
        }
    }

    #[inline]
    pub(super) fn after_mark(mark: u64) -> Self {
        match mark {
            context::KERNEL => Self::Kernel,
            context::USER | context::USER_DEFERRED => Self::User,
            _ => Self::Foreign,
        }
    }

    pub fn mark(self) -> u64 {
        match self {
            Self::Kernel => context::KERNEL,
            Self::User => context::USER,
            Self::Foreign => context::MAX,
        }
    }
}
