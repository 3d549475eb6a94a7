//! Writes a perf.data file so that it opens whenever the writing stops.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};

use super::abi::{feature, record};
use super::attr::ATTR_BYTES;
use super::encode::{self, RecordEncoder};
use super::events::EventDescription;
use super::file::{FILE_HEADER_BYTES, MAGIC, PREAMBLE_MAGIC, SECTION_BYTES, Section};

pub type Features = BTreeMap<u32, Vec<u8>>;

const ZSTD: u32 = 1;
const COMPRESSION_LEVEL: i32 = 3;
/// Records are written once this many bytes of them wait.
const BATCH_BYTES: usize = 256 << 10;
/// perf inflates each compressed record into a buffer of the size that the file states. A batch fits four times.
const INFLATION_BUFFER_BYTES: u32 = 1 << 20;
const COMPRESSED_RECORD_BYTES: usize = 60 << 10;

pub struct FileWriter {
    file: File,
    events: Vec<EventDescription>,
    features: Features,
    attrs: Section,
    /// What has safely reached the file.
    data: Section,
    batch: Vec<u8>,
    plain_bytes: u64,
    compressor: Option<zstd::Encoder<'static, Vec<u8>>>,
}

impl FileWriter {
    /// Writes all that precedes the records. `features` are those known now; they go in the preamble as well as at the
    /// end, so that a killed recorder leaves them.
    pub fn new(file: File, events: Vec<EventDescription>, mut features: Features, compress: bool) -> io::Result<Self> {
        features.insert(feature::EVENT_DESC, encode::event_description_feature(&events));
        let mut front = vec![0; FILE_HEADER_BYTES as usize];
        front.extend(PREAMBLE_MAGIC.iter().copied().chain((features.len() as u32).to_le_bytes()));
        for (&id, content) in &features {
            front.extend(encode::numbers_feature(&[id, content.len() as u32]).iter().chain(content));
        }
        front.resize(front.len().next_multiple_of(8), 0);
        let mut attrs = Vec::new();
        for event in &events {
            let ids = [front.len() as u64, 8 * event.ids.len() as u64];
            attrs.extend(event.attr.to_bytes().into_iter().chain(ids.into_iter().flat_map(u64::to_le_bytes)));
            front.extend(event.ids.iter().flat_map(|id| id.to_le_bytes()));
        }
        let mut writer = Self {
            file,
            events,
            features,
            attrs: Section { offset: front.len() as u64, size: attrs.len() as u64 },
            data: Section { offset: (front.len() + attrs.len()) as u64, size: 0 },
            batch: Vec::new(),
            plain_bytes: 0,
            compressor: compress.then(|| zstd::Encoder::new(Vec::new(), COMPRESSION_LEVEL)).transpose()?,
        };
        writer.file.write_all(&[front, attrs].concat())?;
        writer.write_header(0, &Features::new())?;
        Ok(writer)
    }

    /// Adds records. They wait in memory until [`Self::flush`], which must follow whenever [`Self::is_full`].
    pub fn encoder(&mut self) -> RecordEncoder<'_> {
        RecordEncoder { attr: &self.events[0].attr, out: &mut self.batch }
    }

    pub fn is_full(&self) -> bool {
        self.batch.len() >= BATCH_BYTES
    }

    pub fn bytes_written(&self) -> u64 {
        self.data.offset + self.data.size
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if self.batch.is_empty() {
            return Ok(());
        }
        self.plain_bytes += self.batch.len() as u64;
        if let Some(compressor) = &mut self.compressor {
            compressor.write_all(&self.batch)?;
            compressor.flush()?;
            self.batch.clear();
            for piece in std::mem::take(compressor.get_mut()).chunks(COMPRESSED_RECORD_BYTES) {
                encode::push_record(&mut self.batch, record::COMPRESSED, 0, |out| out.extend_from_slice(piece));
            }
        }
        // This lets perf hand on what it has sorted so far, and not hold the whole file in memory.
        encode::push_record(&mut self.batch, record::FINISHED_ROUND, 0, |_| {});
        self.file.seek(SeekFrom::Start(self.bytes_written()))?;
        self.file.write_all(&self.batch)?;
        self.data.size += self.batch.len() as u64;
        self.batch.clear();
        Ok(())
    }

    /// Appends the features and returns the file's size. The header is rewritten before and after, so that a reader
    /// never takes half-written features for records.
    pub fn finish(mut self, late_features: Features) -> io::Result<u64> {
        self.flush()?;
        let mut features = std::mem::take(&mut self.features);
        features.extend(late_features);
        if self.compressor.is_some() {
            let ratio = (self.plain_bytes / self.data.size.max(1)).max(1) as u32;
            features.insert(
                feature::COMPRESSED,
                encode::numbers_feature(&[0, ZSTD, COMPRESSION_LEVEL as u32, ratio, INFLATION_BUFFER_BYTES]),
            );
        }
        self.write_header(self.data.size, &Features::new())?;
        let mut offset = self.bytes_written() + SECTION_BYTES * features.len() as u64;
        let mut tail = Vec::new();
        for content in features.values() {
            tail.extend([offset, content.len() as u64].into_iter().flat_map(u64::to_le_bytes));
            offset += content.len() as u64;
        }
        features.values().for_each(|content| tail.extend_from_slice(content));
        self.file.seek(SeekFrom::Start(self.bytes_written()))?;
        self.file.write_all(&tail)?;
        self.write_header(self.data.size, &features)?;
        Ok(offset)
    }

    /// A data size of 0 is how perf, too, marks a file that is not finished.
    fn write_header(&mut self, data_size: u64, features: &Features) -> io::Result<()> {
        let mut bits = [0_u64; 4];
        features
            .keys()
            .filter(|id| !feature::WITHOUT_BITS.contains(id))
            .for_each(|&id| bits[id as usize / 64] |= 1 << (id % 64));
        let sizes = [FILE_HEADER_BYTES, ATTR_BYTES as u64 + SECTION_BYTES];
        let sections = [self.attrs.offset, self.attrs.size, self.data.offset, data_size, 0, 0];
        let words = sizes.into_iter().chain(sections).chain(bits).flat_map(u64::to_le_bytes);
        self.file.rewind()?;
        self.file.write_all(&MAGIC.iter().copied().chain(words).collect::<Vec<_>>())
    }
}
