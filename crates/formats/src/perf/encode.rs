//! The bytes of the records and features that proftrace writes, in little-endian order.

use proftrace_model::{BuildId, Module, ModuleKind, Nanos, StackEnd};

use super::abi::{misc, record, sample};
use super::attr::{ATTR_BYTES, Attr};
use super::events::{EventDescription, Trailer};
use super::machine::KERNEL_PATH;
use super::records::HEADER_BYTES;
use super::sample::SampleRecord;
use super::sideband::Mmap;

const BUILD_ID_BYTES: usize = 20;
/// perf pads the strings of features and build id entries to this.
const NAME_ALIGN: usize = 64;

/// Appends one record. `body` must keep it within the 65,535 bytes that its header can state.
pub(super) fn push_record(out: &mut Vec<u8>, kind: u32, misc: u16, body: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend(kind.to_le_bytes().into_iter().chain(misc.to_le_bytes()).chain([0, 0]));
    body(out);
    let size = (out.len() - start) as u16;
    out[start + 6..start + HEADER_BYTES].copy_from_slice(&size.to_le_bytes());
}

fn push_words(out: &mut Vec<u8>, words: impl IntoIterator<Item = u64>) {
    out.extend(words.into_iter().flat_map(u64::to_le_bytes));
}

fn pair(low: i32, high: i32) -> u64 {
    u64::from(low as u32) | u64::from(high as u32) << 32
}

fn push_padded(out: &mut Vec<u8>, text: &str, alignment: usize) {
    out.extend_from_slice(text.as_bytes());
    out.resize(out.len() + alignment - text.len() % alignment, 0);
}

fn padded_build_id(id: &BuildId) -> (u8, [u8; BUILD_ID_BYTES]) {
    let mut padded = [0; BUILD_ID_BYTES];
    padded.iter_mut().zip(id.as_bytes()).for_each(|(to, from)| *to = *from);
    (id.as_bytes().len().min(BUILD_ID_BYTES) as u8, padded)
}

/// Encodes records as the kernel would for the first event of a file.
pub struct RecordEncoder<'a> {
    pub attr: &'a Attr,
    pub out: &'a mut Vec<u8>,
}

impl RecordEncoder<'_> {
    fn push(&mut self, kind: u32, misc: u16, trailer: &Trailer, body: impl FnOnce(&mut Vec<u8>)) {
        let (pid, tid) = trailer.pid_and_tid.unwrap_or_default();
        let fields = [
            (sample::TID, pair(pid, tid)),
            (sample::TIME, trailer.time.unwrap_or(0)),
            (sample::ID, 0),
            (sample::STREAM_ID, 0),
            (sample::CPU, trailer.cpu.unwrap_or(0).into()),
            (sample::IDENTIFIER, 0),
        ];
        push_record(self.out, kind, misc, |out| {
            body(out);
            push_words(out, fields.into_iter().filter(|field| self.attr.samples(field.0)).map(|field| field.1));
        });
    }

    pub fn mmap(&mut self, mmap: &Mmap, trailer: &Trailer) {
        let mode = if mmap.in_kernel { misc::KERNEL } else { misc::USER };
        self.push(
            record::MMAP2,
            mode | if mmap.build_id.is_some() { misc::MMAP_BUILD_ID } else { 0 },
            trailer,
            |out| {
                push_words(out, [pair(mmap.pid, mmap.tid), mmap.start, mmap.length, mmap.file_offset]);
                match mmap.build_id.as_ref().map(padded_build_id) {
                    Some((size, id)) => out.extend([size, 0, 0, 0].into_iter().chain(id)),
                    None => push_words(
                        out,
                        [pair(mmap.device.0 as i32, mmap.device.1 as i32), mmap.inode, mmap.inode_generation],
                    ),
                }
                push_words(out, [pair(mmap.protection as i32, mmap.flags as i32)]);
                push_padded(out, &mmap.path, 8);
            },
        );
    }

    pub fn comm(&mut self, pid: i32, tid: i32, name: &str, trailer: &Trailer) {
        self.push(record::COMM, 0, trailer, |out| {
            push_words(out, [pair(pid, tid)]);
            push_padded(out, name, 8);
        });
    }

    pub fn lost(&mut self, id: u64, count: u64, trailer: &Trailer) {
        self.push(record::LOST, 0, trailer, |out| push_words(out, [id, count]));
    }

    /// A sample that the recorder took itself, for an event with an identifier, an address, a thread, a time, a CPU
    /// and a call chain.
    pub fn own_sample(&mut self, id: u64, fields: &SampleRecord<'_>, chain: &[u64], end: StackEnd) {
        let mut front = Vec::new();
        push_words(&mut front, [id, fields.ip, pair(fields.pid, fields.tid), fields.time, fields.cpu.into()]);
        self.unwound_sample(misc::USER, &SampleRecord { before_callchain: &front, ..*fields }, chain, end);
    }

    /// Rewrites a sample with `chain` in place of its call chain, registers and stack copy.
    pub fn unwound_sample(&mut self, misc: u16, fields: &SampleRecord<'_>, chain: &[u64], mut end: StackEnd) {
        let raw_bytes = if fields.raw.is_empty() { 0 } else { 4 + fields.raw.len() };
        let room = (usize::from(u16::MAX) - HEADER_BYTES - fields.before_callchain.len() - 8 - raw_bytes) / 8;
        if chain.len() > room {
            end = StackEnd::TooDeep;
        }
        let chain = &chain[..chain.len().min(room)];
        push_record(self.out, record::SAMPLE, misc | (end as u16) << misc::STACK_END_SHIFT, |out| {
            out.extend_from_slice(fields.before_callchain);
            push_words(out, [chain.len() as u64].into_iter().chain(chain.iter().copied()));
            if !fields.raw.is_empty() {
                out.extend((fields.raw.len() as u32).to_le_bytes());
                out.extend_from_slice(fields.raw);
            }
        });
    }
}

pub fn string_feature(text: &str) -> Vec<u8> {
    let mut out = ((text.len() + 1).next_multiple_of(NAME_ALIGN) as u32).to_le_bytes().to_vec();
    push_padded(&mut out, text, NAME_ALIGN);
    out
}

pub fn string_list_feature(texts: &[String]) -> Vec<u8> {
    (texts.len() as u32).to_le_bytes().into_iter().chain(texts.iter().flat_map(|text| string_feature(text))).collect()
}

pub fn numbers_feature(numbers: &[u32]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
}

/// Ties the recording's clock to the calendar.
pub fn clock_feature(clockid: i32, realtime: Nanos, reading: Nanos) -> Vec<u8> {
    const VERSION: i32 = 1;
    let mut out = Vec::new();
    push_words(&mut out, [pair(VERSION, clockid), realtime as u64, reading as u64]);
    out
}

pub(super) fn event_description_feature(events: &[EventDescription]) -> Vec<u8> {
    let mut out = numbers_feature(&[events.len() as u32, ATTR_BYTES as u32]);
    for event in events {
        out.extend(
            event
                .attr
                .to_bytes()
                .into_iter()
                .chain((event.ids.len() as u32).to_le_bytes())
                .chain(string_feature(&event.name)),
        );
        push_words(&mut out, event.ids.iter().copied());
    }
    out
}

pub fn build_id_feature<'a>(modules: impl IntoIterator<Item = &'a Module>) -> Vec<u8> {
    const HOST_PID: i32 = -1;
    let mut out = Vec::new();
    for module in modules {
        let Some((size, id)) = module.build_id.as_ref().map(padded_build_id) else { continue };
        push_record(
            &mut out,
            0,
            misc::BUILD_ID_SIZE | if module.is_kernel() { misc::KERNEL } else { misc::USER },
            |out| {
                out.extend(HOST_PID.to_le_bytes().into_iter().chain(id).chain([size, 0, 0, 0]));
                push_padded(
                    out,
                    if module.kind == ModuleKind::Kernel { KERNEL_PATH } else { &module.path },
                    NAME_ALIGN,
                );
            },
        );
    }
    out
}
