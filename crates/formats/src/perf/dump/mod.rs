//! The raw structure of a file, with the sections and field names of `hiperf dump`.
//!
//! [`PerfDump`] walks the records up to three times and keeps none of the samples: once for mappings and threads, once
//! to learn which addresses need names, and once to print.

mod counts;
mod elf;
mod features;
mod frames;
mod header;
mod printer;
mod proto;
mod records;
mod sample;

use std::io::Write;

use proftrace_model::{Format, Problems, Recording};

pub use self::elf::dump_elf;
use self::frames::Frames;
use self::printer::{Printer, put};
pub use self::proto::dump_proto;
use super::abi::{feature, record};
use super::file::{PerfFile, sniff};
use super::index::Index;
use super::read::sibling_streams;
use super::records::{Record, walk};
use super::sample::SampleRecord;
use crate::input::RELEASE_BYTES;
use crate::{Error, Input, ReadOptions, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Text,
    JsonLines,
}

/// Which parts of a perf.data file to print.
#[derive(Clone, Copy, Debug)]
pub struct Sections {
    pub head: bool,
    pub records: bool,
    pub features: bool,
    /// How many records there are of each type.
    pub counts: bool,
}

/// A file that `--export` writes.
pub struct ExportedFile {
    pub name: String,
    pub content: Vec<u8>,
}

pub struct PerfDump<'a> {
    sections: Sections,
    streams: Streams<'a>,
    file: PerfFile<'a>,
    /// The records that say what is mapped where, without any sample.
    index: Index<'a>,
    is_indexed: bool,
    problems: Problems,
}

impl<'a> PerfDump<'a> {
    pub fn open(input: &'a Input, sections: Sections) -> Result<Self> {
        if !sniff(input) {
            return Err(Error::malformed("not a perf.data file; `proftrace info` describes the other formats"));
        }
        let mut recording = Recording { problems: input.problems().clone(), ..Recording::default() };
        let mut file = PerfFile::parse(input, &mut recording.problems)?;
        let siblings = sibling_streams(input, &file, &mut recording)?;
        let streams = Streams { input, data: file.data, siblings, endian: file.endian };
        // Pipes and simpleperf keep part of their header among the records.
        let is_indexed = sections.records || file.header.is_pipe() || file.format() == Format::Simpleperf;
        let index = if is_indexed {
            frames::index_mappings(&streams, &mut file, &mut recording.problems)?
        } else {
            Index::default()
        };
        file.name_events();
        Ok(Self { sections, streams, file, index, is_indexed, problems: recording.problems })
    }

    /// Prints the sections, and returns what was wrong with the file.
    pub fn write(&self, syntax: Syntax, options: &ReadOptions, sink: &mut dyn Write) -> Result<Problems> {
        let (mut out, mut problems) = (Printer::new(syntax), self.problems.clone());
        if self.sections.head {
            header::print(&mut out, &self.file);
        }
        if self.sections.records {
            self.write_records(&mut out, options, &mut problems, sink)?;
        }
        if self.sections.features {
            features::print(&mut out, &self.file);
        }
        if self.sections.counts {
            // Indexing has told of any damage already.
            let mut told = Problems::default();
            counts::print(
                &mut out,
                &self.streams,
                &self.file,
                if self.is_indexed { &mut told } else { &mut problems },
            )?;
        }
        out.flush(sink)?;
        Ok(problems)
    }

    fn write_records(
        &self,
        out: &mut Printer,
        options: &ReadOptions,
        problems: &mut Problems,
        sink: &mut dyn Write,
    ) -> Result<()> {
        let file = &self.file;
        let is_hiperf = file.format() == Format::Hiperf;
        let mut frames = Frames::find(&self.streams, file, &self.index, options, problems)?;
        let (mut count, mut samples) = (0_u64, 0_usize);
        self.streams.walk(&mut Problems::default(), |record| {
            out.entry("record", |out| {
                let name = records::name(record.kind, is_hiperf);
                put!(
                    out,
                    "\nrecord {record}: type {type}, misc {misc}, size {size}\n",
                    name,
                    record.kind,
                    record.misc,
                    record.bytes.len()
                );
                let decoded = if record.kind == record::SAMPLE {
                    out.only_json(|out| put!(out, "{sample}", samples));
                    sample::print(out, file, &record, &frames.stack_tables)
                } else {
                    records::print(out, file, &record, is_hiperf)
                };
                if decoded.is_none() {
                    put!(out, "  {error}\n", "too short for its fields, or of no event in the file");
                    problems.damage("unreadable_records", 1, || {
                        format!("record {count} ({name}) cannot be decoded, so the dump shows only its start")
                    });
                }
                frames.print(out, &record, samples);
            });
            count += 1;
            samples += usize::from(record.kind == record::SAMPLE);
            Ok(out.flush_if_full(sink)?)
        })?;
        out.entry("end_of_records", |out| {
            put!(out, "\n ======= there are {records} records ======== \n", count);
            out.only_json(|out| put!(out, "{samples}", samples));
        });
        Ok(())
    }

    /// The files for one sample, counted from 0: the record, then its registers and stack if it has them.
    pub fn export(&self, wanted: u64) -> Result<Vec<ExportedFile>> {
        let (mut files, mut samples) = (Vec::new(), 0);
        self.streams.walk(&mut Problems::default(), |record| {
            if record.kind == record::SAMPLE && samples == wanted {
                let (_, sample) = parse_sample(&self.file, &record)
                    .ok_or_else(|| Error::malformed(format!("sample {wanted} is damaged and cannot be exported")))?;
                let mut add = |what: String, content: &[u8]| {
                    let name = format!("hiperf_{}_{}_{what}.dump", sample.pid, sample.tid);
                    files.push(ExportedFile { name, content: content.to_vec() });
                };
                add(format!("sample_record_{wanted}_{}", sample.time), record.bytes);
                if !sample.registers.is_empty() && !sample.stack.is_empty() {
                    add(format!("user_regs_{wanted}"), sample.registers.bytes);
                    add(format!("user_data_{wanted}"), sample.stack);
                }
            }
            samples += u64::from(record.kind == record::SAMPLE);
            Ok(())
        })?;
        if files.is_empty() {
            return Err(Error::malformed(format!(
                "it has no sample {wanted}; its {samples} samples are counted from 0"
            )));
        }
        Ok(files)
    }
}

/// A sample's event, as an index into the file's list, and its fields.
#[inline]
fn parse_sample<'r>(file: &PerfFile<'_>, record: &Record<'r>) -> Option<(usize, SampleRecord<'r>)> {
    let event = file.events.of_sample(record)?;
    Some((event, SampleRecord::parse(record, &file.events.list[event].attr)?))
}

/// The data section, and the other files of a `perf record --threads` folder.
struct Streams<'a> {
    input: &'a Input,
    data: &'a [u8],
    siblings: Vec<Input>,
    endian: crate::bytes::Endian,
}

impl Streams<'_> {
    fn walk(&self, problems: &mut Problems, mut visit: impl FnMut(Record<'_>) -> Result<()>) -> Result<()> {
        let siblings = self.siblings.iter().map(|sibling| (sibling, &**sibling));
        for (input, data) in [(self.input, self.data)].into_iter().chain(siblings) {
            let (mut released, mut held) = (0, 0);
            walk(data, self.endian, problems, |record| {
                held += record.bytes.len();
                if held >= RELEASE_BYTES {
                    // A record that was compressed does not tell how far the walk has come.
                    let offset = data.element_offset(&record.bytes[0]);
                    input.release(&data[released..offset.unwrap_or(data.len())]);
                    (released, held) = (offset.unwrap_or(released), 0);
                }
                visit(record)
            })?;
            input.release(data);
        }
        Ok(())
    }
}

/// The records in which simpleperf describes the state before the first sample.
fn initial_state(file: &PerfFile<'_>) -> Vec<u8> {
    file.features.get(&feature::SIMPLEPERF_INIT_MAP).map(|records| records.to_vec()).unwrap_or_default()
}
