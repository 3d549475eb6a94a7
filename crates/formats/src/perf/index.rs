//! The one serial pass over a file: it gathers samples into parts for parallel decoding, and parses the rest.

use std::borrow::Cow;

use proftrace_model::{Nanos, Problems};
use rustc_hash::FxHashMap;

use super::abi::{record, sample};
use super::file::PerfFile;
use super::records::{self, Record};
use super::sample::{SampleRecord, Words};
use super::sideband::{Sideband, Truncated};
use crate::inflate::inflation_limit;
use crate::{Error, Result};

/// Fixed, so that results do not depend on the number of threads.
const PART_BYTES: usize = 4 << 20;

/// A run of sample records.
#[derive(Default)]
pub struct Part<'a> {
    /// A piece of the file, or a copy of records that were compressed.
    pub bytes: Cow<'a, [u8]>,
    pub starts: Vec<u32>,
    /// How many samples the file has before this part.
    pub first_sample: usize,
}

#[derive(Default)]
pub struct Index<'a> {
    pub parts: Vec<Part<'a>>,
    pub sample_count: usize,
    pub sideband: Vec<Sideband>,
    /// User call chains that have a record of their own, by thread and the kernel's cookie or the sample's time.
    pub detached_chains: FxHashMap<(i32, u64), Vec<u64>>,
    pub kallsyms: Vec<u8>,
    pub aux_bytes: u64,
    /// For files whose other records have no time: the time of each sample, and how many precede each record.
    sample_times: Vec<Nanos>,
    samples_before: Vec<usize>,
}

impl<'a> Index<'a> {
    /// Adds one stream of records.
    pub fn add(&mut self, file: &mut PerfFile<'_>, data: &'a [u8], problems: &mut Problems) -> Result<()> {
        let mut skipped = Problems::default();
        let limit = inflation_limit(data.len() / file.wrapper_ratio);
        let mut copy_budget = limit;
        let mut part_offset = None;
        self.parts.push(Part { first_sample: self.sample_count, ..Part::default() });
        records::walk(data, file.endian, problems, |record| {
            let offset = record.bytes.first().and_then(|first| data.element_offset(first));
            if offset.is_none() {
                copy_budget = copy_budget.checked_sub(record.bytes.len() as u64).ok_or_else(|| {
                    Error::Limit(format!("its records expand to more than {} MiB, the limit for its size", limit >> 20))
                })?;
            }
            if record.kind == record::SAMPLE {
                self.add_sample(file, &record, data, offset, &mut part_offset);
            } else if !record::is_known(record.kind) {
                skipped.note("unknown_records", 1, || {
                    format!(
                        "records of type {} are from a newer or another recorder and were stepped over",
                        record.kind
                    )
                });
            } else if self.add_other(file, &record).is_none() {
                skipped.damage("unreadable_records", 1, || {
                    format!("a record of type {} is too short for its fields and was left out", record.kind)
                });
            }
            Ok(())
        })?;
        problems.merge(skipped);
        Ok(())
    }

    /// `offset` is where the record lies in `data`, and `part_offset` where the last part does, unless they are copies.
    #[inline]
    fn add_sample(
        &mut self,
        file: &PerfFile<'_>,
        record: &Record<'_>,
        data: &'a [u8],
        offset: Option<usize>,
        part_offset: &mut Option<usize>,
    ) {
        let Some(mut part) = self.parts.last_mut() else { return };
        let mut start = match (offset, *part_offset) {
            (Some(offset), Some(part_offset)) => offset - part_offset,
            (Some(_), None) if part.starts.is_empty() => usize::MAX,
            // Once a part is a copy it stays one, so that mixed files do not fall apart into tiny parts.
            (_, None) => part.bytes.len(),
            (None, Some(_)) => usize::MAX,
        };
        if start >= PART_BYTES {
            part = self.parts.push_mut(Part { first_sample: self.sample_count, ..Part::default() });
            (start, *part_offset) = (0, offset);
        }
        match *part_offset {
            Some(part_offset) => part.bytes = Cow::Borrowed(&data[part_offset..][..start + record.bytes.len()]),
            None => part.bytes.to_mut().extend_from_slice(record.bytes),
        }
        part.starts.push(start as u32);
        if let Some(first) = file.events.list.first().filter(|first| !first.attr.times_all_records()) {
            let time = SampleRecord::parse(record, &first.attr)
                .filter(|_| first.attr.samples(sample::TIME))
                .map(|sample| sample.time as Nanos);
            let fallback = if first.attr.samples(sample::TIME) { Nanos::MAX } else { stand_in_time(self.sample_count) };
            self.sample_times.push(time.unwrap_or(fallback));
        }
        self.sample_count += 1;
    }

    pub fn add_other(&mut self, file: &mut PerfFile<'_>, record: &Record<'_>) -> Option<()> {
        let mut fields = record.fields();
        match record.kind {
            record::CALLCHAIN_DEFERRED => {
                let (cookie, chain) = (fields.u64()?, Words::counted(&mut fields, record.endian)?);
                let (_, tid) = file.events.trailer(record)?.pid_and_tid?;
                self.detached_chains.insert((tid, cookie), chain.iter().collect());
            }
            // simpleperf writes the chain as unwound and then as extended from other samples; the later one stays.
            record::SIMPLEPERF_CALLCHAIN => {
                let (_pid, tid, _chain_type, time) = (fields.i32()?, fields.i32()?, fields.u64()?, fields.u64()?);
                self.detached_chains.insert((tid, time), Words::counted(&mut fields, record.endian)?.iter().collect());
            }
            record::SIMPLEPERF_KALLSYMS => {
                let size = fields.u32()?;
                self.kallsyms = fields.take(size)?.to_vec();
            }
            record::AUXTRACE => self.aux_bytes = self.aux_bytes.saturating_add(fields.u64()?),
            _ => {}
        }
        match Sideband::parse(record, &file.events) {
            Ok(Some(sideband)) => {
                self.sideband.push(sideband);
                self.samples_before.push(self.sample_times.len());
                Some(())
            }
            Ok(None) => file.absorb(record),
            Err(Truncated) => None,
        }
    }

    /// Puts the records in the order of time. One without a time takes effect for every sample after it in the file.
    pub fn sort_sideband(&mut self) {
        let mut earliest_from = std::mem::take(&mut self.sample_times);
        let after_last = earliest_from.iter().filter(|&&time| time < Nanos::MAX).max().map_or(0, |last| last + 1);
        earliest_from.push(after_last);
        for index in (1..earliest_from.len()).rev() {
            earliest_from[index - 1] = earliest_from[index - 1].min(earliest_from[index]);
        }
        for (sideband, before) in self.sideband.iter_mut().zip(std::mem::take(&mut self.samples_before)) {
            sideband.trailer.time.get_or_insert(if before == 0 { 0 } else { earliest_from[before] as u64 });
        }
        self.sideband.sort_by_key(Sideband::time);
    }
}

/// Orders a sample that has no time among the other records.
pub fn stand_in_time(sample_number: usize) -> Nanos {
    sample_number as Nanos + 1
}
