//! Which module held an address at a given time.

use std::collections::BTreeMap;
use std::ops::Range;

use proftrace_model::{ModuleId, Nanos};

/// The fewest changes between two snapshots.
const SNAPSHOT_DISTANCE: usize = 64;

/// A range of addresses that shows part of a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    /// The module's own address for `start`: a file offset, or `start` itself where there is no file.
    pub module_address: u64,
    pub module: ModuleId,
}

impl Mapping {
    /// Converts an address in the process to the module's own.
    #[inline]
    pub fn to_module_address(&self, address: u64) -> u64 {
        address.wrapping_sub(self.start).wrapping_add(self.module_address)
    }

    fn part(&self, start: u64, end: u64) -> Self {
        let start = start.max(self.start);
        Self { start, end: end.min(self.end), module_address: self.to_module_address(start), module: self.module }
    }
}

/// The answer to a look-up, which holds for every address and time inside it, so callers can keep it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub mapping: Mapping,
    pub lifetime: Range<Nanos>,
}

impl Region {
    #[inline]
    pub fn contains(&self, address: u64, time: Nanos) -> bool {
        (self.mapping.start..self.mapping.end).contains(&address) && self.lifetime.contains(&time)
    }
}

#[derive(Clone, Debug)]
struct Layer {
    mapping: Mapping,
    since: Nanos,
    /// The parts of earlier mappings that this one covered, highest first, as a range of [`AddressSpace::covered`].
    beneath: Range<usize>,
}

/// What was visible before some change. A search for an early time starts at one, so that it need not dig through all
/// that came later, as when a program loads and unloads a library in a loop.
#[derive(Clone, Debug)]
struct Snapshot {
    /// No later change has an earlier time.
    until: Nanos,
    top: BTreeMap<u64, Layer>,
}

/// The mappings of one process over time. Recorders report no unmapping, so a mapping lasts until another covers it.
#[derive(Clone, Debug, Default)]
pub struct AddressSpace {
    /// What is visible after the last change, by start address.
    top: BTreeMap<u64, Layer>,
    covered: Vec<Layer>,
    /// When each mapping was made, in order.
    changes: Vec<Nanos>,
    snapshots: Vec<Snapshot>,
    changes_since_snapshot: usize,
}

impl AddressSpace {
    /// Adds a mapping. Call it in the order of time.
    pub fn map(&mut self, mapping: Mapping, since: Nanos) {
        let Mapping { start, end, .. } = mapping;
        if start >= end {
            return;
        }
        self.snapshots.truncate(self.snapshots.partition_point(|snapshot| snapshot.until <= since));
        // A copy for as many changes as it has entries keeps the memory linear.
        if self.changes_since_snapshot >= self.top.len().max(SNAPSHOT_DISTANCE) {
            self.snapshots.push(Snapshot { until: since, top: self.top.clone() });
            self.changes_since_snapshot = 0;
        }
        self.changes_since_snapshot += 1;
        self.changes.insert(self.changes.partition_point(|&change| change <= since), since);
        let first_covered = self.covered.len();
        while let Some((&key, _)) = self.top.range(..end).next_back().filter(|(_, old)| old.mapping.end > start) {
            let Some(old) = self.top.remove(&key) else { break };
            let part = |start, end| Layer { mapping: old.mapping.part(start, end), ..old.clone() };
            self.covered.push(part(start, end));
            if old.mapping.end > end {
                self.top.insert(end, part(end, u64::MAX));
            }
            if key < start {
                self.top.insert(key, part(key, start));
            }
        }
        self.top.insert(start, Layer { mapping, since, beneath: first_covered..self.covered.len() });
    }

    /// The address space of a child that forks now: the same mappings, without their history.
    pub fn fork(&self) -> Self {
        let inherit = |layer: &Layer| Layer { mapping: layer.mapping, since: Nanos::MIN, beneath: 0..0 };
        Self { top: self.top.iter().map(|(&start, layer)| (start, inherit(layer))).collect(), ..Self::default() }
    }

    /// A number that is the same for two times only if every address meant the same at both.
    #[inline]
    pub fn version(&self, time: Nanos) -> usize {
        self.changes.partition_point(|&change| change <= time)
    }

    pub fn find(&self, address: u64, time: Nanos) -> Option<Region> {
        let holds = |layer: &&Layer| (layer.mapping.start..layer.mapping.end).contains(&address);
        let snapshot = self.snapshots.get(self.snapshots.partition_point(|snapshot| snapshot.until <= time));
        let (top, mut until) = snapshot.map_or((&self.top, Nanos::MAX), |snapshot| (&snapshot.top, snapshot.until));
        let mut layer = top.range(..=address).next_back().map(|(_, layer)| layer).filter(holds)?;
        let mut mapping = layer.mapping;
        while layer.since > time {
            until = until.min(layer.since);
            let beneath = &self.covered[layer.beneath.clone()];
            layer = beneath.get(beneath.partition_point(|part| part.mapping.start > address)).filter(holds)?;
            mapping = layer.mapping.part(mapping.start, mapping.end);
        }
        Some(Region { mapping, lifetime: layer.since..until })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_mapping_covers_part_of_an_earlier_one() {
        let mut space = AddressSpace::default();
        space.map(Mapping { start: 100, end: 400, module_address: 1000, module: ModuleId(1) }, 10);
        space.map(Mapping { start: 200, end: 300, module_address: 0, module: ModuleId(2) }, 20);
        let find = |address, time| {
            space.find(address, time).map(|found| (found.mapping.module.0, found.mapping.to_module_address(address)))
        };
        assert_eq!(find(250, 5), None);
        assert_eq!(find(250, 15), Some((1, 1150)));
        assert_eq!(find(250, 20), Some((2, 50)));
        assert_eq!(find(150, 25), Some((1, 1050)));
        assert_eq!(find(350, 25), Some((1, 1250)));
        assert_eq!(find(400, 25), None);
        assert!(!space.find(250, 15).unwrap().contains(250, 20));
    }

    #[test]
    fn a_long_history_gives_the_last_mapping_made_until_then() {
        let mapping = |step: u64| {
            let start = step * 7919 % 97;
            Mapping { start, end: start + 1 + step % 23, module_address: step, module: ModuleId(step as u32) }
        };
        // Some records come late, with the time of much earlier ones.
        let since = |step: u64| (if step % 1000 == 999 { step - 300 } else { step }) as Nanos;
        let steps = 100_000;
        let mut space = AddressSpace::default();
        (0..steps).for_each(|step| space.map(mapping(step), since(step)));
        for time in 0..steps as Nanos {
            let address = time as u64 * 31 % 97;
            let holds =
                |&step: &u64| since(step) <= time && (mapping(step).start..mapping(step).end).contains(&address);
            let truth = (0..steps.min(time as u64 + 301)).rev().find(holds).map(mapping);
            let found = space.find(address, time);
            assert!(found.as_ref().is_none_or(|region| region.contains(address, time)));
            let meaning = |mapping: Mapping| (mapping.module, mapping.to_module_address(address));
            assert_eq!(found.map(|region| meaning(region.mapping)), truth.map(meaning), "at {time}");
        }
    }
}
