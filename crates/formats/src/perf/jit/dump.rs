//! The jitdump format: `tools/perf/Documentation/jitdump-specification.txt` in Linux.

use std::ops::Range;

use proftrace_model::{Nanos, StringId};
use rustc_hash::FxHashMap;

use super::code::{Code, Line, Load};
use super::v8;
use crate::bytes::{Cursor, Endian};

const HEADER_BYTES: u32 = 40;
const RECORD_PREFIX_BYTES: u32 = 16;
/// Times are the processor's own counter.
const FLAG_ARCH_TIMESTAMP: u64 = 1;
/// The C library writes whole blocks, so a file of such a size was most likely never flushed.
const BLOCK_BYTES: usize = 4096;
const SAME_FILE_AS_BEFORE: &[u8] = b"\xff";

mod record {
    pub const LOAD: u32 = 0;
    pub const MOVE: u32 = 1;
    pub const DEBUG_INFO: u32 = 2;
    pub const CLOSE: u32 = 3;
}

struct Header {
    /// What V8 adds to the addresses of its lines, or `None` for other writers.
    v8_line_bias: Option<u64>,
    flags: u64,
}

/// Adds a dump's loads, and returns whether it is cut short. Returns `None` if it is no jitdump.
pub fn parse(bytes: &[u8], is_monotonic: bool, code: &mut Code) -> Option<bool> {
    let endian = match bytes.first_chunk() {
        Some(b"DTiJ") => Endian::Little,
        Some(b"JiTD") => Endian::Big,
        // The header, too, waits in the writer's buffer.
        None => return Some(true),
        _ => return None,
    };
    let mut rest = Cursor::new(bytes, endian);
    let Some(header) = header(&mut rest) else { return Some(true) };
    let is_timed = is_monotonic && header.flags & FLAG_ARCH_TIMESTAMP == 0;
    let mut parser =
        Parser { code, header, is_timed, by_index: FxHashMap::default(), debug_info: FxHashMap::default() };
    while !rest.is_empty() {
        match parser.next_record(&mut rest) {
            Some(record::CLOSE) => return Some(false),
            Some(_) => {}
            None => return Some(true),
        }
    }
    Some(bytes.len().is_multiple_of(BLOCK_BYTES))
}

fn header(rest: &mut Cursor<'_>) -> Option<Header> {
    let (_magic, _version, size, machine, padding) = (rest.u32()?, rest.u32()?, rest.u32()?, rest.u32()?, rest.u32()?);
    let (_pid, _time, flags) = (rest.u32()?, rest.u64()?, rest.u64()?);
    rest.take(size.checked_sub(HEADER_BYTES)?)?;
    Some(Header { v8_line_bias: v8::line_bias(machine, padding), flags })
}

struct Parser<'a, 'b> {
    code: &'a mut Code,
    header: Header,
    is_timed: bool,
    /// Where each load is in `code`, by the writer's number for it.
    by_index: FxHashMap<u64, usize>,
    /// Records that wait for their load, by its address.
    debug_info: FxHashMap<u64, Cursor<'b>>,
}

impl<'b> Parser<'_, 'b> {
    /// Returns the record's type.
    fn next_record(&mut self, rest: &mut Cursor<'b>) -> Option<u32> {
        let (kind, size, since) = (rest.u32()?, rest.u32()?, rest.u64()? as Nanos);
        let mut fields = rest.split(size.checked_sub(RECORD_PREFIX_BYTES)?)?;
        let (index, load) = match kind {
            record::LOAD => {
                let (_pid_and_tid, _vma, start, size) = (fields.u64()?, fields.u64()?, fields.u64()?, fields.u64()?);
                let (index, name) = (fields.u64()?, self.code.strings.intern_bytes(fields.c_string()?));
                let mut load = Load { start, size: size.try_into().ok()?, name, ..Load::default() };
                load.lines = self.debug_info.remove(&start).and_then(|info| self.lines(info, &load)).unwrap_or(0..0);
                (index, load)
            }
            record::MOVE => {
                let (_pid_and_tid, _vma, _old, start) = (fields.u64()?, fields.u64()?, fields.u64()?, fields.u64()?);
                let (size, index) = (fields.u64()?.try_into().ok()?, fields.u64()?);
                let Some(&moved) = self.by_index.get(&index) else { return Some(kind) };
                (index, Load { start, size, ..self.code.loads[moved].clone() })
            }
            record::DEBUG_INFO => {
                self.debug_info.insert(fields.u64()?, fields);
                return Some(kind);
            }
            _ => return Some(kind),
        };
        self.by_index.insert(index, self.code.loads.len());
        self.code.loads.push(Load { since, is_timed: self.is_timed, ..load });
        Some(kind)
    }

    fn lines(&mut self, info: Cursor<'_>, load: &Load) -> Option<Range<usize>> {
        if self.header.v8_line_bias.is_none() {
            return self.read_lines(info, load, None);
        }
        let function = v8::Function::parse(&self.code.strings[load.name]);
        if function.as_ref().is_some_and(v8::Function::has_bytecode_lines) {
            return None;
        }
        let script = function.and_then(|function| function.script()).map(str::to_owned);
        // Node 20 writes stray memory of the right length in place of each entry's file name.
        self.read_lines(info, load, None).or_else(|| self.read_lines(info, load, Some(&script?)))
    }

    /// Adds all of a load's lines or none. With `only_file`, every entry is taken to name that file.
    fn read_lines(&mut self, mut info: Cursor<'_>, load: &Load, only_file: Option<&str>) -> Option<Range<usize>> {
        let Code { lines, strings, .. } = &mut *self.code;
        let (first, bias) = (lines.len(), self.header.v8_line_bias);
        let (mut spelling, mut file) = (&[][..], StringId::EMPTY);
        let mut read_all = || {
            for _ in 0..info.u64()? {
                let (address, number, _column) = (info.u64()?, info.u32()?, info.u32()?);
                let name = match only_file {
                    Some(name) => {
                        info.take(name.len() + 1).filter(|field| field.ends_with(&[0])).and(Some(name.as_bytes()))?
                    }
                    None => info.c_string()?,
                };
                if name != spelling && name != SAME_FILE_AS_BEFORE {
                    (spelling, file) = (name, strings.intern_bytes(name));
                }
                let offset = address.wrapping_sub(load.start).wrapping_sub(bias.unwrap_or(0));
                lines.push(Line {
                    offset: offset.try_into().ok().filter(|&offset| offset <= load.size)?,
                    file,
                    number,
                });
            }
            // V8 pads the record to a multiple of 8, so more than that left over means that the entries were misread.
            (bias.is_none() || info.rest().len() < 8).then_some(())
        };
        if read_all().is_none() {
            lines.truncate(first);
            return None;
        }
        lines[first..].sort_by_key(|line| line.offset);
        Some(first..lines.len())
    }
}
