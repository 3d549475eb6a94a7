//! Merges stacks into small trees, in parallel, that add up to the tree of all of them.

use std::hash::BuildHasher;

use proftrace_model::{FunctionId, Id, LocationId, Profile, StackId, Table, map_in_order, pages};
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{ChildIndex, Direction, NodeId};
use crate::{Cost, StackCosts};

const STACKS_PER_PART: usize = 16_384;
const STACKS_PER_FETCH: usize = 32;
const LOCATIONS_PER_CACHE_LINE: usize = 16;
const TAG_BITS: u32 = 6;

/// A stack, with the node to put it under.
pub type Placed = (NodeId, StackId, Cost);

pub fn under_root(costs: &StackCosts) -> Vec<Placed> {
    let costly = costs.entries().filter(|(_, cost)| !cost.is_zero());
    let mut placed = Vec::new();
    pages::make_room(&mut placed, costly.clone().count());
    placed.extend(costly.map(|(stack, &cost)| (NodeId::ROOT, stack, cost)));
    placed
}

/// A node without its costs. The fields mean what those of [`super::Node`] do.
#[derive(Clone, Copy, Default)]
pub struct Link {
    pub parent: NodeId,
    pub function: Option<FunctionId>,
    pub in_several_modules: bool,
    pub inlined: bool,
}

/// The shape of a tree that is growing.
pub struct Branches<'a> {
    profile: &'a Profile,
    pub links: Table<NodeId, Link>,
    children: ChildIndex,
}

impl<'a> Branches<'a> {
    pub fn new(profile: &'a Profile, stacks: usize) -> Self {
        let mut links = Vec::with_capacity(4 * stacks);
        links.push(Link::default());
        Self { profile, children: ChildIndex::with_capacity(links.capacity(), stacks), links: links.into() }
    }

    #[inline(always)]
    pub fn child(&mut self, parent: NodeId, function: FunctionId, inlined: bool) -> NodeId {
        let add = || self.links.push(Link { parent, function: Some(function), inlined, in_several_modules: false });
        let functions = &self.profile.functions;
        let id = self.children.find_or_add(parent, functions[function].name, add);
        let link = &mut self.links[id];
        link.inlined &= inlined;
        if let Some(first) = link.function.filter(|&first| first != function) {
            link.in_several_modules |= functions[first].module != functions[function].module;
        }
        id
    }
}

pub struct Part {
    /// The node that its root stands for.
    pub top: NodeId,
    pub links: Table<NodeId, Link>,
    /// Where its stacks end. A node can occur more than once.
    pub ends: Vec<(NodeId, Cost)>,
}

/// Passes the parts to `graft` in an order that does not depend on the number of threads.
pub fn build_parts(profile: &Profile, direction: Direction, stacks: &[Placed], mut graft: impl FnMut(&Part) + Send) {
    let stand_ins = || if stacks.len() > STACKS_PER_PART { stand_ins(profile) } else { Vec::new() };
    let (order, stand_ins) = rayon::join(|| Order::new(profile, direction, stacks), stand_ins);
    let build = |keys: &[u128]| {
        let mut builder = PartBuilder::new(profile, direction, keys.len());
        for group in keys.chunks(STACKS_PER_FETCH) {
            // Reads that do not depend on each other miss the cache side by side.
            let mut placed = [Placed::default(); STACKS_PER_FETCH];
            placed.iter_mut().zip(group).for_each(|(slot, &key)| *slot = stacks[Order::position(key)]);
            let fetched = placed.map(|(_, stack, cost)| (&profile.stacks[stack], cost));
            for (locations, _) in fetched {
                let lines = locations.iter().step_by(LOCATIONS_PER_CACHE_LINE).chain(locations.last());
                lines.for_each(|&first| _ = std::hint::black_box(first));
            }
            fetched[..group.len()].iter().for_each(|&(locations, cost)| builder.add(locations, cost, &stand_ins));
        }
        Part { top: stacks[Order::position(keys[0])].0, links: builder.branches.links, ends: builder.ends }
    };
    map_in_order(order.by_top().flat_map(|run| run.chunks(STACKS_PER_PART)), build, |part| graft(&part));
}

/// For each location, the first one that has the same functions. Those are few enough to stay in the cache.
fn stand_ins(profile: &Profile) -> Vec<LocationId> {
    let mut firsts = FxHashMap::<Vec<FunctionId>, LocationId>::default();
    let mut functions = Vec::new();
    let first_like = |location| {
        functions.clear();
        functions.extend(profile.frames(location).iter().map(|frame| frame.function));
        firsts.get(&functions).copied().unwrap_or_else(|| *firsts.entry(functions.clone()).or_insert(location))
    };
    profile.locations.ids().map(first_like).collect()
}

/// Once stacks that start alike come together, parts share few nodes and each part's tree fits in the cache.
struct Order {
    /// From the highest bit down: a stack's node, short hashes of its first functions, and its position.
    keys: Vec<u128>,
    top_bits: u32,
}

impl Order {
    fn new(profile: &Profile, direction: Direction, stacks: &[Placed]) -> Self {
        let top_bits = stacks.iter().map(|placed| placed.0.0).max().unwrap_or(0).max(1).ilog2() + 1;
        let tag =
            |id| (FxBuildHasher.hash_one(profile.frames(id).last().map(|it| it.function)) % (1 << TAG_BITS)) as u8;
        let is_large = stacks.len() > STACKS_PER_PART;
        let tags: Table<LocationId, u8> = profile.locations.ids().take_while(|_| is_large).map(tag).collect();
        let depth = if is_large { (u128::BITS - top_bits - u32::BITS) / TAG_BITS } else { 0 } as usize;
        let key = |(position, &(top, stack, _)): (usize, &Placed)| {
            let locations = &profile.stacks[stack];
            let steps = depth.min(locations.len());
            let tag_at = |step| u128::from(tags[locations[direction.index(step, locations.len())]]);
            let start = (0..steps).fold(u128::from(top.0), |start, step| start << TAG_BITS | tag_at(step));
            start << (u128::BITS - top_bits - TAG_BITS * steps as u32) | position as u128
        };
        let mut keys: Vec<_> = stacks.par_iter().enumerate().map(key).collect();
        keys.par_sort_unstable();
        Self { keys, top_bits }
    }

    fn position(key: u128) -> usize {
        key as u32 as usize
    }

    fn by_top(&self) -> impl Iterator<Item = &[u128]> {
        self.keys.chunk_by(|a, b| (a ^ b).leading_zeros() >= self.top_bits)
    }
}

impl Direction {
    /// The model lists locations and frames innermost first.
    fn index(self, step: usize, count: usize) -> usize {
        if self == Self::TopDown { count - 1 - step } else { step }
    }
}

struct PartBuilder<'a> {
    direction: Direction,
    branches: Branches<'a>,
    ends: Vec<(NodeId, Cost)>,
    /// The steps of the last stack. Stacks that follow each other mostly start alike, which saves their look-ups.
    last_path: Vec<(NodeId, LocationId, NodeId)>,
}

impl<'a> PartBuilder<'a> {
    fn new(profile: &'a Profile, direction: Direction, stacks: usize) -> Self {
        let (branches, ends) = (Branches::new(profile, stacks), Vec::with_capacity(stacks));
        Self { direction, branches, ends, last_path: Vec::new() }
    }

    fn add(&mut self, locations: &[LocationId], cost: Cost, stand_ins: &[LocationId]) {
        let mut node = NodeId::ROOT;
        for depth in 0..locations.len() {
            let location = locations[self.direction.index(depth, locations.len())];
            let location = stand_ins.get(location.index()).copied().unwrap_or(location);
            node = match self.last_path.get(depth) {
                Some(&(from, through, to)) if (from, through) == (node, location) => to,
                _ => {
                    let to = self.descend(node, location);
                    self.last_path.truncate(depth);
                    self.last_path.push((node, location, to));
                    to
                }
            };
        }
        match self.ends.last_mut() {
            Some((last, sum)) if *last == node => *sum += cost,
            _ => self.ends.push((node, cost)),
        }
    }

    fn descend(&mut self, mut parent: NodeId, location: LocationId) -> NodeId {
        let frames = self.branches.profile.frames(location);
        for step in 0..frames.len() {
            let index = self.direction.index(step, frames.len());
            parent = self.branches.child(parent, frames[index].function, index + 1 < frames.len());
        }
        parent
    }
}
