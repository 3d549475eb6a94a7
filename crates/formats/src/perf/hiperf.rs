//! The features that OpenHarmony's hiperf adds to perf.data.

use std::collections::BTreeMap;

use proftrace_model::BuildId;

use super::abi::feature;
use super::features::string;
use super::file::PerfFile;
use super::sample::SampleRecord;
use super::symbol_files::SymbolFile;
use crate::bytes::Cursor;

/// The files up to the first that is cut short.
pub fn symbol_files(file: &PerfFile<'_>) -> Vec<SymbolFile> {
    let Some(mut fields) = file.feature(feature::HIPERF_FILES_SYMBOL) else { return Vec::new() };
    (0..fields.u32().unwrap_or(0)).map_while(|_| symbol_file(&mut fields)).collect()
}

fn symbol_file(fields: &mut Cursor<'_>) -> Option<SymbolFile> {
    let mut file = SymbolFile {
        path: string(fields)?,
        kind: fields.u32()?,
        text_address: fields.u64()?,
        text_offset: Some(fields.u64()?),
        build_id: BuildId::from_hex(&string(fields)?),
        ..SymbolFile::default()
    };
    for _ in 0..fields.u32()? {
        file.symbols.push((fields.u64()?, fields.u32()?.into(), string(fields)?));
    }
    // hiperf writes all ones for a file whose segments it could not read, and then uses file offsets.
    if file.text_address == u64::MAX {
        (file.text_address, file.text_offset) = (0, Some(0));
    }
    Some(file)
}

const ADDRESS_BITS: u32 = 40;
const INDEX_BITS: u32 = 23;
const INDEX_MASK: u64 = (1 << INDEX_BITS) - 1;
/// Far deeper than hiperf unwinds; it bounds the walk through a table with a cycle.
const MAX_DEPTH: u64 = 4096;

/// The call chains of `--dedup_stack`, as linked nodes.
#[derive(Clone, Debug, Default)]
pub struct StackTables {
    pub by_pid: BTreeMap<i32, StackTable>,
}

#[derive(Clone, Debug, Default)]
pub struct StackTable {
    pub size: u32,
    pub nodes: BTreeMap<u32, u64>,
}

impl StackTables {
    pub fn of(file: &PerfFile<'_>) -> Self {
        let candidates = [feature::HIPERF_STACK_TABLE, feature::HIPERF_HM_DEVHOST];
        candidates.into_iter().find_map(|id| Self::parse(file.feature(id)?)).unwrap_or_default()
    }

    pub fn parse(mut fields: Cursor<'_>) -> Option<Self> {
        let mut tables = Self::default();
        for _ in 0..fields.u32()? {
            let (pid, size) = (fields.i32()?, fields.u32()?);
            let nodes = (0..fields.u32()?).map(|_| Some((fields.u32()?, fields.u64()?))).collect::<Option<_>>()?;
            tables.by_pid.insert(pid, StackTable { size, nodes });
        }
        Some(tables)
    }

    /// The word at the end of a sample that points into the table.
    #[inline]
    pub fn stack_id(&self, sample: &SampleRecord<'_>) -> Option<u64> {
        sample.rest.last_chunk().filter(|_| !self.by_pid.is_empty()).map(|&word| u64::from_le_bytes(word))
    }

    /// Appends the call chain that a sample points to, marks included.
    #[inline]
    pub fn expand(&self, sample: &SampleRecord<'_>, chain: &mut Vec<u64>) {
        let (Some(id), Some(table)) = (self.stack_id(sample), self.by_pid.get(&sample.pid)) else { return };
        let mut index = id & INDEX_MASK;
        for _ in 0..(id >> INDEX_BITS).min(MAX_DEPTH) {
            let Some(&node) = table.nodes.get(&(index as u32)).filter(|_| index != 0) else { break };
            let high_bits = if node >> 63 == 1 { u64::MAX << ADDRESS_BITS } else { 0 };
            chain.push(high_bits | node & !(u64::MAX << ADDRESS_BITS));
            index = node >> ADDRESS_BITS & INDEX_MASK;
        }
    }
}
