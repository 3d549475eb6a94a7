//! Numbers the distinct addresses of one part. It is asked once for nearly every frame of a file.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use proftrace_model::{LocationId, ModuleId, Table};
use rustc_hash::FxBuildHasher;

const RECENT_BITS: u32 = 13;
/// No table has this many modules.
const VACANT: ModuleId = ModuleId(u32::MAX);

pub struct LocationIndex {
    /// The last address with each hash. Most frames are found here, with one read and no probing.
    recent: Vec<(u64, ModuleId, LocationId)>,
    all: HashTable<LocationId>,
}

impl LocationIndex {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { recent: vec![(0, VACANT, LocationId(0)); 1 << RECENT_BITS], all: HashTable::with_capacity(capacity) }
    }

    #[inline(always)]
    pub fn intern(&mut self, locations: &mut Table<LocationId, (ModuleId, u64)>, key: (ModuleId, u64)) -> LocationId {
        let slot = (key.1.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - RECENT_BITS)) as usize;
        let (address, module, location) = self.recent[slot];
        if (module, address) == key {
            return location;
        }
        let location = self.look_up(locations, key);
        self.recent[slot] = (key.1, key.0, location);
        location
    }

    fn look_up(&mut self, locations: &mut Table<LocationId, (ModuleId, u64)>, key: (ModuleId, u64)) -> LocationId {
        let hash = |key: (ModuleId, u64)| FxBuildHasher.hash_one(key.1 ^ u64::from(key.0.0) << 32);
        if let Some(&known) = self.all.find(hash(key), |&id| locations[id] == key) {
            return known;
        }
        let new = locations.push(key);
        *self.all.insert_unique(hash(key), new, |&id| hash(locations[id])).get()
    }
}
