//! Where a trace.dat keeps each CPU's pages, and the options that say how to read them.

use std::borrow::Cow;

use proftrace_model::Nanos;
use rustc_hash::{FxHashMap, FxHashSet};

use super::compression::{Compression, group_chunks, take_block};
use crate::bytes::{Cursor, Endian, until_nul};
use crate::inflate::inflation_limit;
use crate::input::Input;
use crate::tracepoint::{Preamble, TracingData};

mod option {
    pub const DONE: u16 = 0;
    pub const DATE: u16 = 1;
    pub const CPU_STATISTICS: u16 = 2;
    pub const BUFFER: u16 = 3;
    pub const TRACE_CLOCK: u16 = 4;
    pub const UNAME: u16 = 5;
    pub const OFFSET: u16 = 7;
    pub const CPU_COUNT: u16 = 8;
    pub const TSC_TO_NANOS: u16 = 14;
    pub const HEADERS: u16 = 16;
    pub const FTRACE_EVENTS: u16 = 17;
    pub const EVENT_FORMATS: u16 = 18;
    pub const KALLSYMS: u16 = 19;
    pub const PRINTK: u16 = 20;
    pub const CMDLINES: u16 = 21;
    pub const BUFFER_TEXT: u16 = 22;
}

const SECTION_COMPRESSED: u16 = 1;
/// The length of the words `options  `, `latency  ` and `flyrecord` of version 6, with their NUL.
const TAG_SIZE: usize = 10;
const LEAST_PAGE_SIZE: usize = 64;

/// Turns the buffer's timestamps into nanoseconds.
#[derive(Default)]
pub struct Timing {
    /// A multiplier and a shift.
    pub scale: Option<(u32, u32)>,
    pub offset: Nanos,
}

impl Timing {
    #[inline]
    pub fn nanos(&self, stamp: u64) -> Nanos {
        let scale = |(multiplier, shift): (u32, u32)| (u128::from(stamp) * u128::from(multiplier)) >> shift.min(127);
        (self.scale.map_or(stamp, |factors| scale(factors) as u64) as Nanos).wrapping_add(self.offset)
    }
}

#[derive(Clone, Copy)]
pub struct CpuData<'a> {
    pub cpu: u32,
    pub bytes: &'a [u8],
    /// Whether there should be more bytes.
    pub is_cut: bool,
    pub page_size: usize,
    pub compressed: bool,
}

/// What the file has of a buffer whose CPUs it does not list, from its first page on.
#[derive(Clone, Copy)]
pub struct Unlisted<'a> {
    pub bytes: &'a [u8],
    pub compressed: bool,
    pub is_cut: bool,
}

struct SectionHeader<'a> {
    id: u16,
    compressed: bool,
    size: u64,
    /// Where the next section starts.
    end: u64,
    /// To the end of the file.
    content: Cursor<'a>,
}

#[derive(Default)]
pub struct Layout<'a> {
    file: &'a [u8],
    stored_size: usize,
    pub page_size: usize,
    pub endian: Endian,
    pub compression: Compression,
    /// Of every tracefs instance in the file.
    pub cpus: Vec<CpuData<'a>>,
    pub unlisted: Option<Unlisted<'a>>,
    pub missing_bytes: u64,
    /// By CPU, what the kernel's statistics say.
    pub has_events: FxHashMap<u32, bool>,
    /// The latency tracers are saved as text.
    pub latency_text: Option<Cow<'a, [u8]>>,
    pub cpu_count: u32,
    pub clock: String,
    pub uname: String,
    pub timing: Timing,
    /// The bytes of sections and tables read so far. Offsets could point at the same ones again and again.
    spent: u64,
}

/// The sections of version 7 that describe the kernel, under the ids of their options.
pub struct Sections<'a>(FxHashMap<u16, Cow<'a, [u8]>>);

impl Sections<'_> {
    pub fn describe<'a>(&'a self, data: &mut TracingData<'a>) -> Option<()> {
        type Read<'a> = fn(&mut TracingData<'a>, &mut Cursor<'a>) -> Option<()>;
        let readers: [(u16, Read<'a>); 6] = [
            (option::HEADERS, TracingData::read_headers),
            (option::FTRACE_EVENTS, TracingData::read_formats),
            (option::EVENT_FORMATS, TracingData::read_systems),
            (option::KALLSYMS, TracingData::read_symbols),
            (option::PRINTK, TracingData::read_texts),
            (option::CMDLINES, TracingData::read_comms),
        ];
        let mut present = readers.iter().filter_map(|(id, read)| Some((self.0.get(id)?, read)));
        present.try_for_each(|(bytes, read)| read(data, &mut Cursor::new(bytes, data.endian)))
    }
}

/// Reads a number as C's `strtoll` does with base 0.
fn parse_offset(text: &str) -> Nanos {
    let text = text.trim();
    text.strip_prefix("0x").map_or(text.parse(), |digits| i64::from_str_radix(digits, 16)).unwrap_or(0)
}

impl<'a> Layout<'a> {
    pub fn new(file: &'a Input, preamble: &Preamble<'_>) -> Self {
        Self {
            file,
            stored_size: file.stored_size(),
            page_size: preamble.page_size,
            endian: preamble.endian,
            ..Self::default()
        }
    }

    /// The most bytes that the file's parts may add up to.
    pub fn size_limit(&self) -> u64 {
        if self.compression == Compression::None { self.file.len() as u64 } else { inflation_limit(self.stored_size) }
    }

    fn spend(&mut self, bytes: u64) -> Option<()> {
        self.spent = self.spent.checked_add(bytes).filter(|&spent| spent <= self.size_limit())?;
        Some(())
    }

    fn at(&self, offset: u64) -> Option<Cursor<'a>> {
        Some(Cursor::new(self.file.get(usize::try_from(offset).ok()?..)?, self.endian))
    }

    /// Reads on from the end of the saved command lines.
    pub fn read_version_6(&mut self, mut cursor: Cursor<'a>) -> Option<()> {
        let cpus = cursor.u32()?;
        self.cpu_count = cpus;
        let mut tag = cursor.take(TAG_SIZE)?;
        let mut instances = Vec::new();
        if tag.starts_with(b"options") {
            while let id @ 1.. = cursor.u16()? {
                let mut value = cursor.u32().and_then(|size| cursor.split(size))?;
                match id {
                    option::BUFFER => instances.push(value.u64()?),
                    _ => self.read_option(id, value),
                }
            }
            tag = cursor.take(TAG_SIZE)?;
        }
        if tag.starts_with(b"latency") {
            self.latency_text = Some(cursor.rest().into());
            return Some(());
        }
        self.read_cpu_table(cursor, cpus)?;
        instances
            .into_iter()
            .try_for_each(|offset| self.read_cpu_table(self.at(offset.checked_add(TAG_SIZE as u64)?)?, cpus))
    }

    /// Version 6 follows each table with the content of `trace_clock`.
    fn read_cpu_table(&mut self, mut cursor: Cursor<'a>, cpus: u32) -> Option<()> {
        self.spend(16 * u64::from(cpus))?;
        for cpu in 0..cpus {
            self.add_cpu(cpu, cursor.u64()?, cursor.u64()?, self.page_size, false)?;
        }
        if let Some(clocks) = cursor.u64().filter(|&size| size < 256).and_then(|size| cursor.split(size)) {
            self.read_option(option::TRACE_CLOCK, clocks);
        }
        Some(())
    }

    /// Reads on from the name of the compression.
    pub fn read_version_7(&mut self, mut cursor: Cursor<'a>) -> Option<Sections<'a>> {
        let _compression_version = cursor.c_string()?;
        let (mut sections, mut visited) = (FxHashMap::default(), FxHashSet::default());
        let (mut next, mut last_read) = (cursor.u64()?, None);
        while next != 0 && visited.insert(next) {
            let Some(options) = self.section(next) else { break };
            last_read = Some(next);
            let mut options = Cursor::new(&options, self.endian);
            next = loop {
                let id = options.u16()?;
                let mut value = options.u32().and_then(|size| options.split(size))?;
                match id {
                    option::DONE => break value.u64()?,
                    option::BUFFER => self.read_buffer(value)?,
                    option::BUFFER_TEXT => self.read_latency_text(value.u64()?)?,
                    option::HEADERS..=option::CMDLINES => _ = sections.insert(id, self.section(value.u64()?)?),
                    _ => self.read_option(id, value),
                }
            };
        }
        let after_options = self.section_header(last_read?)?.end;
        if self.find_unlisted(after_options).is_none() && next != 0 {
            // Only a later instance can be missing, or else all events are.
            self.cpus.first()?;
            self.missing_bytes = self.missing_bytes.max(next.saturating_sub(self.file.len() as u64)).max(1);
        }
        Some(Sections(sections))
    }

    /// trace-cmd lists a buffer's CPUs after its section, so one that follows the last options has lost its list.
    fn find_unlisted(&mut self, offset: u64) -> Option<()> {
        let header = self.section_header(offset).filter(|header| header.id == option::BUFFER)?;
        let is_listed = |cpu: &CpuData<'_>| cpu.bytes.as_ptr_range().start > header.content.rest().as_ptr();
        if self.page_size < LEAST_PAGE_SIZE || self.cpus.iter().any(is_listed) {
            return None;
        }
        // A recorder that was killed has not filled in the size.
        let (start, length) = (self.file.len() - header.content.rest().len(), self.file.len() as u64);
        let end = if header.size == 0 { length + 1 } else { header.end };
        let bytes = self.file.get(start.next_multiple_of(self.page_size)..end.min(length) as usize).unwrap_or_default();
        self.missing_bytes = self.missing_bytes.saturating_add(end.saturating_sub(length));
        self.unlisted = Some(Unlisted { bytes, compressed: header.compressed, is_cut: end > length });
        Some(())
    }

    fn section_header(&self, offset: u64) -> Option<SectionHeader<'a>> {
        let mut content = self.at(offset)?;
        let (id, flags, _description, size) = (content.u16()?, content.u16()?, content.u32()?, content.u64()?);
        let end = size.saturating_add((self.file.len() - content.rest().len()) as u64);
        Some(SectionHeader { id, compressed: flags & SECTION_COMPRESSED != 0, size, end, content })
    }

    fn section(&mut self, offset: u64) -> Option<Cow<'a, [u8]>> {
        let SectionHeader { compressed, size, content: mut cursor, .. } = self.section_header(offset)?;
        if !compressed {
            return self.spend(size).and(cursor.take(size)).map(Cow::Borrowed);
        }
        let (block, mut plain) = (take_block(&mut cursor)?, Vec::new());
        self.spend(block.1.into())?;
        self.compression.expand(block, &mut plain).map(|()| Cow::Owned(plain))
    }

    /// Unlike the other sections, this one is compressed in many blocks.
    fn read_latency_text(&mut self, offset: u64) -> Option<()> {
        let SectionHeader { compressed, size, content, .. } = self.section_header(offset)?;
        let stored = &content.rest()[..size.min(content.rest().len() as u64) as usize];
        self.missing_bytes = self.missing_bytes.saturating_add(size - stored.len() as u64);
        self.latency_text = Some(stored.into());
        if compressed {
            self.spend(group_chunks(stored, self.endian, usize::MAX).1.max(stored.len() as u64))?;
            let (text, is_whole) = self.compression.expand_chunks(stored.get(4..)?, self.endian);
            self.latency_text = Some(text.into());
            (is_whole || self.missing_bytes > 0).then_some(())?;
        }
        Some(())
    }

    fn read_buffer(&mut self, mut value: Cursor<'_>) -> Option<()> {
        let compressed = self.section_header(value.u64()?)?.compressed;
        let (_instance, clock) = (value.c_string()?, value.c_string()?);
        let (page_size, cpus) = (value.u32()? as usize, value.u32()?);
        if cpus > 0 {
            self.clock = String::from_utf8_lossy(clock).into_owned();
        }
        (0..cpus).try_for_each(|_| self.add_cpu(value.u32()?, value.u64()?, value.u64()?, page_size, compressed))
    }

    fn add_cpu(&mut self, cpu: u32, offset: u64, size: u64, page_size: usize, compressed: bool) -> Option<()> {
        let rest = self.at(offset).map_or(&[][..], |cursor| cursor.rest());
        // The size of compressed data leaves out the count that precedes its blocks.
        let wanted = size.saturating_add(if compressed { 4 } else { 0 });
        let bytes = &rest[..wanted.min(rest.len() as u64) as usize];
        if size > 0 {
            let missing = size.saturating_sub(bytes.len() as u64);
            self.missing_bytes = self.missing_bytes.saturating_add(missing);
            self.cpus.push(CpuData { cpu, bytes, is_cut: missing > 0, page_size, compressed });
        }
        (page_size >= LEAST_PAGE_SIZE).then_some(())
    }

    fn read_option(&mut self, id: u16, mut value: Cursor<'_>) {
        let text = String::from_utf8_lossy(until_nul(value.rest()));
        match id {
            option::DATE => {
                self.timing.offset = self.timing.offset.wrapping_add(parse_offset(&text).wrapping_mul(1000))
            }
            option::OFFSET => self.timing.offset = self.timing.offset.wrapping_add(parse_offset(&text)),
            option::CPU_STATISTICS => {
                if let Some(Ok(cpu)) = text.lines().find_map(|line| line.strip_prefix("CPU: ")).map(str::parse) {
                    let is_empty =
                        ["entries: 0", "read events: 0"].iter().all(|zero| text.lines().any(|line| line == *zero));
                    *self.has_events.entry(cpu).or_default() |= !is_empty;
                }
            }
            option::UNAME => self.uname = text.into_owned(),
            option::TRACE_CLOCK => {
                if let Some((chosen, _)) = text.split_once('[').and_then(|(_, rest)| rest.split_once(']')) {
                    chosen.clone_into(&mut self.clock);
                }
            }
            // gpuvis's trace-cmd used this id for a table in text.
            option::CPU_COUNT if value.rest().len() == 4 => self.cpu_count = value.u32().unwrap_or(0),
            option::TSC_TO_NANOS => self.timing.scale = value.u32().filter(|&factor| factor != 0).zip(value.u32()),
            _ => {}
        }
    }
}
