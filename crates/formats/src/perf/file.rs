//! The frame of a perf.data file: its header, events, data section and features.

use std::borrow::Cow;
use std::collections::BTreeMap;

use proftrace_model::{Format, Problems};

use super::abi::{event_type, feature, record};
use super::attr::Attr;
use super::events::{EventDescription, Events};
use super::records::Record;
use super::sample::Words;
use super::{features, private_section, simpleperf};
use crate::bytes::{Cursor, Endian, section, until_nul};
use crate::{Error, Input, Result};

pub const MAGIC: &[u8; 8] = b"PERFILE2";
const SWAPPED_MAGIC: &[u8; 8] = b"2ELIFREP";
const OLD_MAGIC: &[u8; 8] = b"PERFFILE";
const PIPE_HEADER_BYTES: u64 = 16;
pub const FILE_HEADER_BYTES: u64 = 104;
/// Starts the block after the header in which proftrace keeps what it knows before the first sample.
pub const PREAMBLE_MAGIC: &[u8; 8] = b"PROFTRC\0";
/// The offset and size of an event's ids, which follow each attribute.
pub const SECTION_BYTES: u64 = 16;
const EVENT_UPDATE_NAME: u64 = 2;

pub fn sniff(head: &[u8]) -> bool {
    [MAGIC, SWAPPED_MAGIC, OLD_MAGIC].iter().any(|magic| head.starts_with(*magic))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Section {
    pub offset: u64,
    pub size: u64,
}

impl Section {
    fn parse(fields: &mut Cursor<'_>) -> Option<Self> {
        Some(Self { offset: fields.u64()?, size: fields.u64()? })
    }

    fn of(self, file: &[u8]) -> Option<&[u8]> {
        section(file, self.offset, self.size)
    }
}

/// A pipe's header has only the magic and the size.
#[derive(Clone, Copy, Debug, Default)]
pub struct Header {
    pub magic: [u8; 8],
    pub size: u64,
    pub attr_size: u64,
    pub attrs: Section,
    pub data: Section,
    pub event_types: Section,
    pub feature_bits: [u64; 4],
}

impl Header {
    fn parse(file: &[u8]) -> Option<(Self, Endian)> {
        // The old magic reads the same in both byte orders, but the header's size is small in only one.
        let endian = if Cursor::little(file.get(8..)?).u32()? == 0 { Endian::Big } else { Endian::Little };
        let mut fields = Cursor::new(file, endian);
        let mut header = Self { magic: *fields.take(8)?.first_chunk()?, size: fields.u64()?, ..Self::default() };
        if header.is_pipe() {
            return Some((header, endian));
        }
        header.attr_size = fields.u64()?;
        header.attrs = Section::parse(&mut fields)?;
        header.data = Section::parse(&mut fields)?;
        header.event_types = Section::parse(&mut fields)?;
        if header.size >= FILE_HEADER_BYTES {
            header.feature_bits = [fields.u64()?, fields.u64()?, fields.u64()?, fields.u64()?];
        }
        // The bitmap is made of the writer's longs. perf always sets the host name, which shows if they had 32 bits.
        if endian == Endian::Big && header.feature_bits[0] >> 32 & 1 << feature::HOSTNAME != 0 {
            header.feature_bits = header.feature_bits.map(|word| word.rotate_left(32));
        }
        Some((header, endian))
    }

    pub fn is_pipe(&self) -> bool {
        self.size == PIPE_HEADER_BYTES
    }

    pub fn feature_ids(&self) -> impl Iterator<Item = u32> + use<> {
        let bits = self.feature_bits;
        (0..256).filter(move |&id| bits[id as usize / 64] >> (id % 64) & 1 != 0)
    }
}

pub struct PerfFile<'a> {
    pub header: Header,
    pub endian: Endian,
    pub events: Events,
    pub data: &'a [u8],
    pub features: BTreeMap<u32, Cow<'a, [u8]>>,
    /// Whether proftrace wrote the file.
    pub is_own: bool,
    /// How many times it grew when gzip or another wrapper was taken off.
    pub wrapper_ratio: usize,
    has_simpleperf_records: bool,
    /// Tracepoint names by id, as files from before the event description feature have them.
    event_types: Vec<(u64, String)>,
}

impl<'a> PerfFile<'a> {
    pub fn parse(input: &'a Input, problems: &mut Problems) -> Result<Self> {
        let file = &**input;
        let (header, endian) =
            Header::parse(file).ok_or_else(|| Error::malformed("it ends inside its perf.data header"))?;
        let mut this = Self {
            header,
            endian,
            events: Events::default(),
            data: &file[PIPE_HEADER_BYTES as usize..],
            features: BTreeMap::new(),
            is_own: false,
            wrapper_ratio: (input.len() / input.stored_size()).max(1),
            has_simpleperf_records: false,
            event_types: Vec::new(),
        };
        if header.is_pipe() {
            return Ok(this);
        }
        this.read_events(file).ok_or_else(|| {
            Error::malformed("the list of its events is cut off or damaged, so its samples cannot be decoded")
        })?;
        for entry in header.event_types.of(file).unwrap_or_default().as_chunks::<72>().0 {
            this.add_event_type(Cursor::new(entry, endian));
        }
        this.read_preamble(file);
        let from_data = section(file, header.data.offset, (file.len() as u64).saturating_sub(header.data.offset))
            .unwrap_or_default();
        this.data = header.data.of(file).unwrap_or(from_data);
        if header.data.size == 0 && (header.feature_ids().next().is_none() || Record::at(from_data, endian).is_some()) {
            this.data = from_data;
            problems.damage("unfinished_recording", 1, || {
                "the recorder was killed or is still running; every whole record was read, but names that are stored at the end are missing".to_owned()
            });
        } else if (this.data.len() as u64) < header.data.size {
            problems.damage("missing_bytes", header.data.size - this.data.len() as u64, || {
                "the file is cut short; every whole record was read, and a full copy would give the rest".to_owned()
            });
        } else {
            this.read_features(file, &from_data[this.data.len()..], problems);
        }
        for content in feature::WITHOUT_BITS.iter().filter_map(|id| this.features.get(id)) {
            private_section::check_limit_of_file(content, input.stored_size())?;
        }
        Ok(this)
    }

    fn read_events(&mut self, file: &[u8]) -> Option<()> {
        let attr_bytes = usize::try_from(self.header.attr_size.checked_sub(SECTION_BYTES)?).ok()?;
        let mut id_budget = file.len() as u64;
        for entry in self.header.attrs.of(file)?.chunks_exact(attr_bytes.checked_add(SECTION_BYTES as usize)?) {
            let (attr, ids) = entry.split_at(attr_bytes);
            let ids = Section::parse(&mut Cursor::new(ids, self.endian))?;
            // Each event's ids have their own place, so together they fit in the file.
            id_budget = id_budget.checked_sub(ids.size)?;
            self.add_event(attr, ids.of(file)?)?;
        }
        (!self.events.list.is_empty()).then_some(())
    }

    fn add_event(&mut self, attr: &[u8], ids: &[u8]) -> Option<()> {
        let ids = Words::take(&mut Cursor::little(ids), ids.len() as u64 / 8, self.endian)?.iter().collect();
        self.events.push(EventDescription { attr: Attr::parse(attr, self.endian)?, name: String::new(), ids });
        Some(())
    }

    fn add_event_type(&mut self, mut fields: Cursor<'_>) -> Option<()> {
        self.event_types.push((fields.u64()?, String::from_utf8_lossy(until_nul(fields.rest())).into_owned()));
        Some(())
    }

    fn read_preamble(&mut self, file: &'a [u8]) -> Option<()> {
        let mut fields = Cursor::little(file.get(FILE_HEADER_BYTES as usize..)?.strip_prefix(PREAMBLE_MAGIC)?);
        self.is_own = true;
        for _ in 0..fields.u32()? {
            let (id, size) = (fields.u32()?, fields.u32()?);
            self.features.insert(id, fields.take(size)?.into());
        }
        Some(())
    }

    fn read_features(&mut self, file: &'a [u8], table: &[u8], problems: &mut Problems) {
        let mut table = Cursor::new(table, self.endian);
        let is_own = self.is_own;
        for id in self.header.feature_ids().chain(feature::WITHOUT_BITS.into_iter().filter(|_| is_own)) {
            match Section::parse(&mut table).and_then(|section| section.of(file)) {
                Some(content) => _ = self.features.insert(id, content.into()),
                None => problems.damage("missing_sections", 1, || {
                    "the end of the file, with names and build ids, is cut off; a full copy would give them".to_owned()
                }),
            }
        }
    }

    /// Takes in a record that carries what a header would: pipes have no other place for it, and simpleperf learns
    /// some of it late. Returns `None` if the record is too short.
    pub fn absorb(&mut self, record: &Record<'_>) -> Option<()> {
        let mut fields = record.fields();
        self.has_simpleperf_records |= record.kind >= record::FIRST_OF_SIMPLEPERF && record::is_known(record.kind);
        match record.kind {
            record::HEADER_ATTR => {
                let size = fields.split(8).and_then(|mut start| start.u32().and(start.u32()))?;
                let (attr, ids) = record.body().split_at_checked(size.max(64) as usize)?;
                self.add_event(attr, ids)?;
            }
            record::HEADER_EVENT_TYPE => self.add_event_type(fields)?,
            record::HEADER_TRACING_DATA | record::SIMPLEPERF_TRACING_DATA => {
                let size = fields.u32()? as usize;
                // perf pads before the data, and simpleperf after it.
                let padding = fields.rest().len().checked_sub(size).filter(|_| fields.rest().starts_with(&[0; 4]));
                fields.take(padding.unwrap_or(0))?;
                self.features.insert(feature::TRACING_DATA, fields.take(size)?.to_vec().into());
            }
            record::HEADER_BUILD_ID => {
                self.features.entry(feature::BUILD_ID).or_default().to_mut().extend(record.bytes)
            }
            record::HEADER_FEATURE => {
                let id = u32::try_from(fields.u64()?).ok()?;
                if !fields.is_empty() {
                    self.features.insert(id, fields.rest().to_vec().into());
                }
            }
            record::EVENT_UPDATE => {
                if let (EVENT_UPDATE_NAME, Some(event)) = (fields.u64()?, self.events.with_id(fields.u64()?)) {
                    self.events.list[event].name = String::from_utf8_lossy(until_nul(fields.rest())).into_owned();
                }
            }
            record::SIMPLEPERF_EVENT_ID => {
                for _ in 0..fields.u64()? {
                    self.events.add_id(fields.u64()? as usize, fields.u64()?);
                }
            }
            _ => {}
        }
        Some(())
    }

    pub fn feature(&self, id: u32) -> Option<Cursor<'_>> {
        self.features.get(&id).map(|content| Cursor::new(content, self.endian))
    }

    /// Which of the three tools' dialects the file is in.
    pub fn format(&self) -> Format {
        let has_any = |first, last| {
            self.features.range(first..=last).next().is_some()
                || self.header.feature_ids().any(|id| (first..=last).contains(&id))
        };
        let written_by = |tool| features::command_line(self).first().is_some_and(|program| program.contains(tool));
        if self.is_own {
            Format::LinuxPerf
        } else if has_any(feature::HIPERF_FILES_SYMBOL, feature::LAST_OF_HIPERF) {
            Format::Hiperf
        } else if self.has_simpleperf_records
            || has_any(feature::SIMPLEPERF_FILE, feature::SIMPLEPERF_INIT_MAP)
            || written_by("simpleperf")
        {
            Format::Simpleperf
        } else {
            Format::LinuxPerf
        }
    }

    /// Gives every event a name, from the best source that the file has.
    pub fn name_events(&mut self) {
        let mut stored = features::event_names(self).unwrap_or_else(|| simpleperf::event_names(self)).into_iter();
        for EventDescription { attr, name, .. } in &mut self.events.list {
            let tracepoint =
                self.event_types.iter().find(|known| attr.kind == event_type::TRACEPOINT && known.0 == attr.config);
            let candidates = [stored.next(), Some(name.clone()), tracepoint.map(|known| known.1.clone())];
            *name =
                candidates.into_iter().flatten().find(|name| !name.is_empty()).unwrap_or_else(|| attr.default_name());
        }
    }
}
