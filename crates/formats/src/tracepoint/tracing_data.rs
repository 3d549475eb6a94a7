//! What a file says about the kernel that it was recorded on. perf and simpleperf copy this part of trace.dat 6.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::format::EventFormat;
use super::symbols::Symbols;
use crate::bytes::{Cursor, Endian};

pub const MAGIC: &[u8] = b"\x17\x08\x44tracing";

pub struct Preamble<'a> {
    pub version: &'a [u8],
    pub endian: Endian,
    pub long_size: usize,
    pub page_size: usize,
}

impl<'a> Preamble<'a> {
    /// Also returns what follows it.
    pub fn read(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let mut cursor = Cursor::little(bytes.strip_prefix(MAGIC)?);
        let version = cursor.c_string()?;
        let endian = if cursor.u8()? == 0 { Endian::Little } else { Endian::Big };
        let mut cursor = Cursor::new(cursor.rest(), endian);
        let long_size = if cursor.u8()? == 4 { 4 } else { 8 };
        Some((Self { version, endian, long_size, page_size: cursor.u32()? as usize }, cursor.rest()))
    }
}

#[derive(Default)]
pub struct TracingData<'a> {
    pub endian: Endian,
    /// The kernel's, once the page header has been read. A 32-bit recorder can run on a 64-bit kernel.
    pub long_size: usize,
    /// Where the events of a ring buffer page start.
    pub page_data_offset: usize,
    formats: FxHashMap<u16, (&'a [u8], OnceLock<EventFormat>)>,
    pub(super) symbols: Symbols<'a>,
    /// The kernel's constant strings by address, among them the formats of `trace_printk`.
    pub(super) texts: FxHashMap<u64, String>,
    pub(super) comms: FxHashMap<i32, &'a [u8]>,
}

fn sized64<'a>(cursor: &mut Cursor<'a>) -> Option<&'a [u8]> {
    cursor.u64().and_then(|size| cursor.take(size))
}

fn sized32<'a>(cursor: &mut Cursor<'a>) -> Option<&'a [u8]> {
    cursor.u32().and_then(|size| cursor.take(size))
}

/// Each `read_` method takes one section, and returns `None` if it is cut short.
impl<'a> TracingData<'a> {
    pub fn new(&Preamble { endian, long_size, .. }: &Preamble<'_>) -> Self {
        Self { endian, long_size, page_data_offset: 8 + long_size, ..Self::default() }
    }

    pub fn read_sections(&mut self, cursor: &mut Cursor<'a>) -> Option<()> {
        self.read_headers(cursor)?;
        self.read_formats(cursor)?;
        self.read_systems(cursor)?;
        self.read_symbols(cursor)?;
        self.read_texts(cursor)?;
        self.read_comms(cursor)
    }

    pub fn read_headers(&mut self, cursor: &mut Cursor<'a>) -> Option<()> {
        cursor.c_string()?;
        let page = EventFormat::parse(sized64(cursor)?, self.long_size);
        if let (Some(commit), Some(data)) = (page.field("commit"), page.field("data")) {
            (self.long_size, self.page_data_offset) = (if commit.size == 4 { 4 } else { 8 }, data.offset);
        }
        cursor.c_string()?;
        sized64(cursor).map(drop)
    }

    pub fn read_formats(&mut self, cursor: &mut Cursor<'a>) -> Option<()> {
        for _ in 0..cursor.u32()? {
            let text = sized64(cursor)?;
            self.formats.extend(EventFormat::id_of(text).map(|id| (id, (text, OnceLock::new()))));
        }
        Some(())
    }

    pub fn read_systems(&mut self, cursor: &mut Cursor<'a>) -> Option<()> {
        (0..cursor.u32()?).try_for_each(|_| cursor.c_string().and_then(|_| self.read_formats(cursor)))
    }

    pub fn read_symbols(&mut self, cursor: &mut Cursor<'a>) -> Option<()> {
        sized32(cursor).map(|text| self.symbols = Symbols::new(text))
    }

    /// Reads lines such as `0xffffffff81e0 : "cpu=%d\n"`.
    pub fn read_texts(&mut self, cursor: &mut Cursor<'a>) -> Option<()> {
        let entry = |line: &str| {
            let (address, text) = line.split_once(" : ")?;
            let text = text.strip_circumfix('"', '"').unwrap_or(text);
            let text = text.replace("\\n", "\n").replace("\\t", "\t").replace("\\\"", "\"");
            Some((u64::from_str_radix(address.trim_start_matches("0x"), 16).ok()?, text))
        };
        self.texts.extend(String::from_utf8_lossy(sized32(cursor)?).lines().filter_map(entry));
        Some(())
    }

    pub fn read_comms(&mut self, cursor: &mut Cursor<'a>) -> Option<()> {
        let entry = |line: &'a [u8]| {
            let (tid, comm) = line.split_at(memchr::memchr(b' ', line)?);
            (comm != b" <...>").then_some((str::from_utf8(tid).ok()?.parse().ok()?, &comm[1..]))
        };
        self.comms.extend(sized64(cursor)?.split(|&byte| byte == b'\n').filter_map(entry));
        Some(())
    }

    pub(super) fn format(&self, id: u16) -> Option<&EventFormat> {
        let (text, format) = self.formats.get(&id)?;
        Some(format.get_or_init(|| EventFormat::parse(text, self.long_size)))
    }
}
