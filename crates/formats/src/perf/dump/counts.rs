//! How many records a file has of each type, and how many samples of each event.

use std::collections::BTreeMap;

use proftrace_model::{Format, Problems};

use super::printer::{Printer, put};
use super::{PerfFile, Streams, record, records};
use crate::Result;

pub fn print(out: &mut Printer, streams: &Streams<'_>, file: &PerfFile<'_>, problems: &mut Problems) -> Result<()> {
    let (mut by_type, mut by_event) = (BTreeMap::<u32, u64>::new(), vec![0_u64; file.events.list.len()]);
    streams.walk(problems, |record| {
        *by_type.entry(record.kind).or_default() += 1;
        if let Some(event) = (record.kind == record::SAMPLE).then(|| file.events.of_sample(&record)).flatten() {
            by_event[event] += 1;
        }
        Ok(())
    })?;
    out.entry("counts", |out| {
        put!(out, "\nrecords: {records}\n", by_type.values().sum::<u64>());
        out.rows("types", by_type, |out, (kind, count)| {
            let name = records::name(kind, file.format() == Format::Hiperf);
            put!(out, "  {record} (type {type}): {count}\n", name, kind, count);
        });
        out.only_text(|out| put!(out, "samples by event:\n"));
        out.rows("events", file.events.list.iter().zip(by_event), |out, (event, samples)| {
            put!(out, "  {name}: {samples}\n", &event.name, samples);
        });
    });
    Ok(())
}
