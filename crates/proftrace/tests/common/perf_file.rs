//! Builds perf.data files field by field, independently of proftrace's own writer.

pub const IP: u64 = 1;
pub const TID: u64 = 2;
pub const TIME: u64 = 4;
pub const READ: u64 = 1 << 4;
pub const CALLCHAIN: u64 = 1 << 5;
pub const PERIOD: u64 = 1 << 8;
pub const REGS_USER: u64 = 1 << 12;
pub const STACK_USER: u64 = 1 << 13;
pub const IDENTIFIER: u64 = 1 << 16;
pub const USER_MARK: u64 = -512_i64 as u64;
pub const FREQUENCY: u64 = 1 << 10;
pub const ENABLE_ON_EXEC: u64 = 1 << 12;
const SAMPLE_ID_ALL: u64 = 1 << 18;

#[derive(Clone, Copy)]
pub enum Field<'a> {
    U16(u16),
    U32(u32),
    U64(u64),
    Bytes(&'a [u8]),
    /// With a NUL, and padded to 8 bytes.
    Text(&'a str),
}
use Field::*;

#[derive(Clone)]
pub struct PerfFile {
    pub big_endian: bool,
    pub attr_size: usize,
    pub sample_type: u64,
    pub read_format: u64,
    pub flags: u64,
    /// A frequency, with that flag.
    pub period: u64,
    pub register_mask: u64,
    /// Whether records other than samples carry a time.
    pub sample_id_all: bool,
    /// Type and config. Event `n` has the id `n + 1`.
    pub events: Vec<(u32, u64)>,
    pub records: Vec<Vec<u8>>,
    pub features: Vec<(u32, Vec<u8>)>,
}

impl PerfFile {
    pub fn new(big_endian: bool) -> Self {
        Self {
            big_endian,
            attr_size: 128,
            sample_type: IDENTIFIER | IP | TID | TIME | PERIOD | CALLCHAIN,
            read_format: 0,
            flags: 0,
            period: 1,
            register_mask: 0,
            sample_id_all: true,
            events: vec![(1, 0)],
            records: Vec::new(),
            features: Vec::new(),
        }
    }

    pub fn pack(&self, fields: &[Field<'_>]) -> Vec<u8> {
        let ordered =
            |bytes: &[u8]| if self.big_endian { bytes.iter().rev().copied().collect() } else { bytes.to_vec() };
        let one = |field: &Field<'_>| match *field {
            U16(value) => ordered(&value.to_le_bytes()),
            U32(value) => ordered(&value.to_le_bytes()),
            U64(value) => ordered(&value.to_le_bytes()),
            Bytes(bytes) => bytes.to_vec(),
            Text(text) => text.bytes().chain(vec![0; 8 - text.len() % 8]).collect(),
        };
        fields.iter().flat_map(one).collect()
    }

    pub fn encode(&self, kind: u32, misc: u16, fields: &[Field<'_>]) -> Vec<u8> {
        let body = self.pack(fields);
        self.pack(&[U32(kind), U16(misc), U16(body.len() as u16 + 8), Bytes(&body)])
    }

    pub fn record(&mut self, kind: u32, misc: u16, fields: &[Field<'_>]) -> &mut Self {
        self.records.push(self.encode(kind, misc, fields));
        self
    }

    pub fn sideband(
        &mut self,
        kind: u32,
        misc: u16,
        (pid, tid): (u32, u32),
        time: u64,
        fields: &[Field<'_>],
    ) -> &mut Self {
        let trailer = [U32(pid), U32(tid), U64(time), U64(1)];
        self.record(kind, misc, &[fields, if self.sample_id_all { &trailer } else { &[] }].concat())
    }

    pub fn comm(&mut self, task: (u32, u32), time: u64, name: &str, exec: bool) -> &mut Self {
        self.sideband(3, u16::from(exec) << 13, task, time, &[U32(task.0), U32(task.1), Text(name)])
    }

    /// Maps 4 KiB of a file from its start.
    pub fn mmap(&mut self, pid: u32, time: u64, start: u64, path: &str) -> &mut Self {
        self.sideband(1, 2, (pid, pid), time, &[U32(pid), U32(pid), U64(start), U64(0x1000), U64(0), Text(path)])
    }

    pub fn fork(&mut self, child: (u32, u32), parent: u32, time: u64) -> &mut Self {
        self.sideband(7, 0, child, time, &[U32(child.0), U32(parent), U32(child.1), U32(parent), U64(time)])
    }

    pub fn exit(&mut self, task: (u32, u32), time: u64) -> &mut Self {
        self.sideband(4, 0, task, time, &[U32(task.0), U32(1), U32(task.1), U32(1), U64(time)])
    }

    /// A user-mode sample of the first event; `stack` is leaf first.
    pub fn sample(&mut self, task: (u32, u32), time: u64, period: u64, stack: &[u64]) -> &mut Self {
        let chain = [stack.len() as u64 + 1, USER_MARK].into_iter().chain(stack.iter().copied());
        self.sample_with(0, task, time, period, stack[0], &chain.map(U64).collect::<Vec<_>>())
    }

    /// `rest` is what follows the period.
    pub fn sample_with(
        &mut self,
        event: u64,
        task: (u32, u32),
        time: u64,
        period: u64,
        ip: u64,
        rest: &[Field<'_>],
    ) -> &mut Self {
        self.record(
            9,
            2,
            &[&[U64(event + 1), U64(ip), U32(task.0), U32(task.1), U64(time), U64(period)], rest].concat(),
        )
    }

    pub fn feature(&mut self, id: u32, fields: &[Field<'_>]) -> &mut Self {
        self.features.push((id, self.pack(fields)));
        self.features.sort();
        self
    }

    /// Replaces the records with zstd records of the given type, cut small so that records straddle them.
    pub fn compressed(&self, kind: u32) -> Self {
        let stream = zstd::encode_all(&*self.records.concat(), 1).unwrap();
        let wrap = |piece: &[u8]| match kind {
            81 => self.encode(81, 0, &[Bytes(piece)]),
            _ => self.encode(83, 0, &[U64(piece.len() as u64), Bytes(piece), Bytes(&[0; 3])]),
        };
        Self { records: stream.chunks(37).map(wrap).collect(), ..self.clone() }
    }

    fn attr(&self, (kind, config): (u32, u64)) -> Vec<u8> {
        let flags = self.flags | if self.sample_id_all { SAMPLE_ID_ALL } else { 0 };
        let flags = if self.big_endian { flags.reverse_bits() } else { flags };
        let size = self.attr_size as u32;
        let mut attr = self.pack(&[
            U32(kind),
            U32(size),
            U64(config),
            U64(self.period),
            U64(self.sample_type),
            U64(self.read_format),
            U64(flags),
            Bytes(&[0; 32]),
            U64(self.register_mask),
        ]);
        attr.resize(self.attr_size, 0);
        attr
    }

    fn magic(&self) -> Field<'static> {
        U64(u64::from_le_bytes(*b"PERFILE2"))
    }

    pub fn as_pipe(&self) -> Vec<u8> {
        let attrs =
            self.events.iter().zip(1..).map(|(&event, id)| self.encode(64, 0, &[Bytes(&self.attr(event)), U64(id)]));
        let features =
            self.features.iter().map(|(id, content)| self.encode(80, 0, &[U64((*id).into()), Bytes(content)]));
        [self.pack(&[self.magic(), U64(16)])]
            .into_iter()
            .chain(attrs)
            .chain(features)
            .chain(self.records.clone())
            .flatten()
            .collect()
    }

    pub fn as_file(&self) -> Vec<u8> {
        let ids: Vec<u8> = (1..=self.events.len() as u64).flat_map(|id| self.pack(&[U64(id)])).collect();
        let entry =
            |(&event, index): (&(u32, u64), u64)| self.pack(&[Bytes(&self.attr(event)), U64(104 + 8 * index), U64(8)]);
        let attrs: Vec<u8> = self.events.iter().zip(0..).flat_map(entry).collect();
        let data = self.records.concat();
        let (attrs_at, data_at) = (104 + ids.len(), 104 + ids.len() + attrs.len());
        let mut header = [104, self.attr_size + 16, attrs_at, attrs.len(), data_at, data.len(), 0, 0, 0, 0, 0, 0]
            .map(|word| word as u64);
        let (mut table, mut offset) = (Vec::new(), data_at + data.len() + 16 * self.features.len());
        for (id, content) in &self.features {
            header[8 + *id as usize / 64] |= 1 << (id % 64);
            table.extend(self.pack(&[U64(offset as u64), U64(content.len() as u64)]));
            offset += content.len();
        }
        let contents = self.features.iter().flat_map(|feature| feature.1.clone()).collect();
        [self.pack(&[self.magic()]), self.pack(&header.map(U64)), ids, attrs, data, table, contents].concat()
    }
}
