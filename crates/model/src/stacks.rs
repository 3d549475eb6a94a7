//! Call stacks, stored end to end.

use std::ops::Index;

use crate::{Id, LocationId, define_id, pages};

define_id!(StackId);

/// Why a stack has no more frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum StackEnd {
    /// The file gave the stack as it is, with no word on whether it is whole.
    #[default]
    Given,
    /// Unwinding reached the thread's entry.
    Whole,
    /// The copy of the stack ran out, and the rest was taken from another sample of the same thread.
    Joined,
    /// The copy of the stack ran out.
    OutOfBytes,
    /// A frame has no usable unwind rule.
    NoRule,
    /// A frame lies in a binary that was not found.
    MissingBinary,
    /// The stack is as deep as the recorder allows.
    TooDeep,
    /// The recorder's own unwinder reported a failure.
    Failed,
}

impl StackEnd {
    /// Every variant, in the order of its number.
    pub const ALL: [Self; 8] = [
        Self::Given,
        Self::Whole,
        Self::Joined,
        Self::OutOfBytes,
        Self::NoRule,
        Self::MissingBinary,
        Self::TooDeep,
        Self::Failed,
    ];

    pub fn is_cut(self) -> bool {
        !matches!(self, Self::Given | Self::Whole | Self::Joined)
    }
}

/// Each stack lists its locations leaf first. Equal stacks may have different ids, which lets readers fill the table
/// from parallel parts without a shared index.
#[derive(Clone, Debug)]
pub struct Stacks {
    locations: Vec<LocationId>,
    /// Stack `i` is `locations[bounds[i]..bounds[i + 1]]`.
    bounds: Vec<usize>,
    ends: Vec<StackEnd>,
}

impl Default for Stacks {
    fn default() -> Self {
        Self { locations: Vec::new(), bounds: vec![0], ends: Vec::new() }
    }
}

impl Stacks {
    pub fn push(&mut self, locations: impl IntoIterator<Item = LocationId>, end: StackEnd) -> StackId {
        self.locations.extend(locations);
        self.bounds.push(self.locations.len());
        self.ends.push(end);
        StackId::from_index(self.ends.len() - 1)
    }

    /// Gets the memory for a copy of those stacks.
    pub fn make_room_for(&mut self, others: &Self) {
        pages::make_room(&mut self.locations, others.locations.len());
        pages::make_room(&mut self.bounds, others.len());
    }

    pub fn end(&self, stack: StackId) -> StackEnd {
        self.ends[stack.index()]
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn ids(&self) -> impl Iterator<Item = StackId> + use<> {
        (0..self.len()).map(StackId::from_index)
    }
}

impl Index<StackId> for Stacks {
    type Output = [LocationId];

    #[inline]
    fn index(&self, stack: StackId) -> &[LocationId] {
        &self.locations[self.bounds[stack.index()]..self.bounds[stack.index() + 1]]
    }
}

/// A [`Stacks`] table that gives equal stacks one id.
#[derive(Clone, Debug, Default)]
pub struct DistinctStacks {
    pub stacks: Stacks,
    by_content: hashbrown::HashTable<(u32, StackId)>,
}

impl DistinctStacks {
    /// Returns a copy of the stacks, and starts afresh in the same memory.
    pub fn take(&mut self) -> Stacks {
        let copy = self.stacks.clone();
        self.by_content.clear();
        self.stacks.locations.clear();
        self.stacks.bounds.truncate(1);
        self.stacks.ends.clear();
        copy
    }

    #[inline]
    pub fn intern(&mut self, locations: &[LocationId], end: StackEnd) -> StackId {
        let short_hash = (std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, locations) >> 16) as u32;
        // Keeping the hash beside the id lets the table grow without reading every stack again.
        let spread = |short_hash: u32| u64::from(short_hash).wrapping_mul(0x1_0000_0001);
        let stacks = &mut self.stacks;
        let same =
            |&(hash, id): &(u32, StackId)| hash == short_hash && stacks[id] == *locations && stacks.end(id) == end;
        let entry = self.by_content.entry(spread(short_hash), same, |entry| spread(entry.0));
        entry.or_insert_with(|| (short_hash, stacks.push(locations.iter().copied(), end))).get().1
    }
}
