//! Writes a recording's samples as pprof.
//!
//! A protobuf message is a plain series of fields, so its parts are encoded, and compressed, independently.

use std::io::{self, Write};

use proftrace_model::{
    Event, LabelSetId, LabelValue, LocationId, NANOS_PER_SECOND, Recording, Sampling, Table, ThreadId, Unit,
};
use rayon::prelude::*;

use super::rows::{Rows, used_stacks};
use super::schema::{PID_KEYS, PROCESS_NAME_KEYS, THREAD_NAME_KEYS, TID_KEYS, label, profile, sample, value_type};
use super::tables::{self, Texts};
use super::{gzip, read};
use crate::protobuf::Writer;

/// Every row has a value for every event.
const MAX_EVENTS: usize = 4096;
const ROWS_PER_PART: usize = 8192;
const TABLE_BYTES_PER_PART: usize = 1 << 20;

/// Writes every event as a sample type of its own, compressed with gzip. Only what the samples use is written.
pub fn write(recording: &Recording, out: &mut dyn Write) -> io::Result<()> {
    gzip::join(&Encoder::new(recording)?.parts(gzip::Part::compress)?, out)
}

/// Does what [`write`] does, without the compression.
pub fn write_uncompressed(recording: &Recording, out: &mut dyn Write) -> io::Result<()> {
    Encoder::new(recording)?.parts(|bytes| Ok(bytes.to_vec()))?.iter().try_for_each(|part| out.write_all(part))
}

struct Encoder<'a> {
    recording: &'a Recording,
    rows: Rows,
    /// Everything but the samples. It goes first, so that a cut file still has its names.
    tables: Vec<u8>,
    location_ids: Table<LocationId, u32>,
    /// Encoded label fields, ready to be copied into a sample.
    thread_labels: Table<ThreadId, Option<Vec<u8>>>,
    own_labels: Table<LabelSetId, Option<Vec<u8>>>,
}

impl<'a> Encoder<'a> {
    fn new(recording: &'a Recording) -> io::Result<Self> {
        let shown = default_event(recording).ok_or_else(|| io::Error::other("the recording holds no samples"))?;
        if recording.profile.events.len() > MAX_EVENTS {
            return Err(io::Error::other(format!("it has more than {MAX_EVENTS} events; export one with --event")));
        }
        let stacks = used_stacks(&recording.profile);
        let (mut texts, mut out, mut names) = (Texts::default(), Writer::default(), Writer::default());
        let (rows, location_ids) =
            rayon::join(|| Rows::new(recording, &stacks), || tables::write(recording, &stacks, &mut texts, &mut names));
        write_header(recording, shown, &rows, &mut texts, &mut out);
        out.bytes.append(&mut names.bytes);

        let mut thread_labels: Table<ThreadId, _> = vec![None; recording.tasks.threads.len()].into();
        let mut own_labels: Table<LabelSetId, _> = vec![None; recording.profile.label_sets.len()].into();
        for row in &rows.rows {
            thread_labels[row.thread].get_or_insert_with(|| encode_thread(recording, row.thread, &mut texts));
            own_labels[row.labels].get_or_insert_with(|| encode_labels(recording, row.labels, &mut texts));
        }
        texts.0.iter().for_each(|text| _ = out.bytes(profile::STRING, text));
        Ok(Self { recording, rows, tables: out.bytes, location_ids, thread_labels, own_labels })
    }

    /// Passes each part of the message through `finish`, in parallel.
    fn parts<Part: Send>(&self, finish: impl Fn(&[u8]) -> io::Result<Part> + Sync) -> io::Result<Vec<Part>> {
        let tables = self.tables.par_chunks(TABLE_BYTES_PER_PART).map(&finish);
        let starts = (0..self.rows.rows.len()).into_par_iter().step_by(ROWS_PER_PART);
        let samples = starts.map_init(Writer::default, |out, start| {
            out.bytes.clear();
            (start..self.rows.rows.len()).take(ROWS_PER_PART).for_each(|row| self.write_sample(row, out));
            finish(&out.bytes)
        });
        tables.chain(samples).collect()
    }

    fn write_sample(&self, index: usize, out: &mut Writer) {
        let row = self.rows.rows[index];
        let stack = &self.recording.profile.stacks[row.stack];
        out.message(profile::SAMPLE, |out| {
            out.packed(sample::LOCATION, stack.iter().map(|&location| self.location_ids[location].into()));
            out.packed(sample::VALUE, self.rows.values(index).iter().map(|&value| value as u64));
            for labels in [&self.thread_labels[row.thread], &self.own_labels[row.labels]].into_iter().flatten() {
                out.bytes.extend_from_slice(labels);
            }
        });
    }
}

/// The event that pprof shows unless told otherwise, and that the profile's period describes.
pub fn default_event(recording: &Recording) -> Option<&Event> {
    let preferred = recording.profile.preferred_event;
    let rank = |&(index, event): &(usize, &Event)| {
        (event.samples.is_empty(), preferred != Some(index), event.unit != Unit::Nanoseconds)
    };
    recording.profile.events.iter().enumerate().min_by_key(rank).map(|(_, event)| event)
}

fn write_header(recording: &Recording, shown: &Event, rows: &Rows, texts: &mut Texts, out: &mut Writer) {
    let mut write_type = |field: u32, name: &str, unit: &str| {
        out.message(field, |out| {
            out.uint(value_type::NAME, texts.index(name)).uint(value_type::UNIT, texts.index(unit));
        });
    };
    rows.columns.iter().for_each(|(name, unit)| write_type(profile::SAMPLE_TYPE, name, unit));
    write_type(profile::PERIOD_TYPE, &shown.name, shown.unit.name());
    out.int(profile::PERIOD, period(shown)).uint(profile::DEFAULT_SAMPLE_TYPE, texts.index(&shown.name));
    if let Some(span) = &recording.span {
        out.int(profile::TIME, recording.clocks.to_realtime(span.start).unwrap_or(0));
        out.int(profile::DURATION, span.end.saturating_sub(span.start));
    }
    for (_, comment) in recording.metadata.iter().filter(|(key, _)| key == read::COMMENT_KEY) {
        out.uint(profile::COMMENT, texts.index(comment));
    }
}

/// The weight between two samples: as it was asked for, or else on average.
fn period(event: &Event) -> i64 {
    match event.sampling {
        Sampling::Period(period) => period as i64,
        Sampling::Frequency(hertz @ 1..) if event.unit == Unit::Nanoseconds => (NANOS_PER_SECOND as u64 / hertz) as i64,
        _ => event.samples.total_weight().checked_div(event.samples.total_count()).unwrap_or(0).max(0),
    }
}

fn encode_thread(recording: &Recording, id: ThreadId, texts: &mut Texts) -> Vec<u8> {
    let (tasks, mut out) = (&recording.tasks, Writer::default());
    let thread = &tasks.threads[id];
    for (keys, name) in [(THREAD_NAME_KEYS, thread.name), (PROCESS_NAME_KEYS, tasks.process_name(thread.process))] {
        if !name.is_empty() {
            out.message(sample::LABEL, |out| {
                out.uint(label::KEY, texts.index(keys[0])).uint(label::TEXT, texts.index(&recording.strings[name]));
            });
        }
    }
    for (keys, number) in [(TID_KEYS, thread.tid), (PID_KEYS, tasks.processes[thread.process].pid)] {
        if number != -1 {
            out.message(sample::LABEL, |out| _ = out.uint(label::KEY, texts.index(keys[0])).int(label::NUMBER, number));
        }
    }
    out.bytes
}

fn encode_labels(recording: &Recording, labels: LabelSetId, texts: &mut Texts) -> Vec<u8> {
    let mut index = |text| texts.index(&recording.strings[text]);
    let mut out = Writer::default();
    for own in &recording.profile.label_sets[labels] {
        out.message(sample::LABEL, |out| {
            out.uint(label::KEY, index(own.key));
            match own.value {
                LabelValue::Text(text) => out.uint(label::TEXT, index(text)),
                LabelValue::Number { value, unit } => out.int(label::NUMBER, value).uint(label::UNIT, index(unit)),
            };
        });
    }
    out.bytes
}
