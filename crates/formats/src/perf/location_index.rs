//! Numbers the distinct addresses of one part. It is asked once for nearly every frame of a file.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use proftrace_model::{Id, LocationId, ModuleId, Table};
use rustc_hash::FxBuildHasher;

const RECENT_BITS: u32 = 13;
/// No table has this many modules.
const VACANT: (u64, ModuleId, LocationId) = (0, ModuleId(u32::MAX), LocationId(0));

pub struct LocationIndex {
    locations: Vec<(ModuleId, u64)>,
    /// The last address with each hash. Most frames are found here, with one read and no probing.
    recent: Box<[(u64, ModuleId, LocationId); 1 << RECENT_BITS]>,
    all: HashTable<LocationId>,
}

impl Default for LocationIndex {
    fn default() -> Self {
        Self { locations: Vec::new(), recent: Box::new([VACANT; _]), all: HashTable::new() }
    }
}

impl LocationIndex {
    /// Returns a copy of the locations, and starts afresh in the same memory.
    pub fn take(&mut self) -> Table<LocationId, (ModuleId, u64)> {
        self.recent.fill(VACANT);
        self.all.clear();
        let copy = self.locations.clone();
        self.locations.clear();
        copy.into()
    }

    #[inline(always)]
    pub fn intern(&mut self, key: (ModuleId, u64)) -> LocationId {
        let slot = (key.1.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - RECENT_BITS)) as usize;
        let (address, module, location) = self.recent[slot];
        if (module, address) == key {
            return location;
        }
        let location = self.look_up(key);
        self.recent[slot] = (key.1, key.0, location);
        location
    }

    fn look_up(&mut self, key: (ModuleId, u64)) -> LocationId {
        let hash = |key: (ModuleId, u64)| FxBuildHasher.hash_one(key.1 ^ u64::from(key.0.0) << 32);
        if let Some(&known) = self.all.find(hash(key), |&id| self.locations[id.index()] == key) {
            return known;
        }
        let new = LocationId::from_index(self.locations.len());
        self.locations.push(key);
        *self.all.insert_unique(hash(key), new, |&id| hash(self.locations[id.index()])).get()
    }
}
