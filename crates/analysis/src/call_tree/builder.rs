//! Merges stacks into nodes, in parallel parts if there are many.

use std::cmp::Reverse;
use std::hash::BuildHasher;

use proftrace_model::{FunctionId, LocationId, Profile, StackId, Table};
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use super::{CallTree, ChildIndex, Children, Direction, Node, NodeId};
use crate::{Cost, StackCosts};

const STACKS_PER_PART: usize = 16_384;
const PARTS_PER_WAVE: usize = 16;
const STACKS_PER_FETCH: usize = 16;
const LOCATIONS_PER_CACHE_LINE: usize = 16;

/// A stack, with the node to put it under.
pub type Placed = (NodeId, StackId, Cost);
/// A stack's node, hashes of its first 16 functions, and its position.
type SortKey = (NodeId, [u64; 2], u32);

pub fn under_root(costs: &StackCosts) -> Vec<Placed> {
    costs.entries().filter(|(_, cost)| !cost.is_zero()).map(|(stack, &cost)| (NodeId::ROOT, stack, cost)).collect()
}

/// Builds small trees that add up to the tree of all stacks, and passes each to `graft` with the node to put it under.
/// Their nodes have no totals yet.
pub fn build_parts(
    profile: &Profile,
    direction: Direction,
    stacks: &[Placed],
    mut graft: impl FnMut(NodeId, &[Node]) + Send,
) {
    let build = |part: &&[SortKey]| {
        let mut builder = Builder::new(profile, direction);
        for group in part.chunks(STACKS_PER_FETCH) {
            // Reads that do not depend on each other miss the cache side by side.
            let mut fetched = [(&[][..], Cost::default()); STACKS_PER_FETCH];
            for (slot, &(.., index)) in fetched.iter_mut().zip(group) {
                let (_, stack, cost) = stacks[index as usize];
                *slot = (&profile.stacks[stack], cost);
            }
            for (locations, _) in fetched {
                locations.iter().step_by(LOCATIONS_PER_CACHE_LINE).for_each(|&first| _ = std::hint::black_box(first));
            }
            fetched.into_iter().for_each(|(locations, cost)| builder.add(locations, cost));
        }
        (part[0].0, builder.nodes)
    };
    let order = alike_together(profile, direction, stacks);
    let parts: Vec<_> = order.chunk_by(|a, b| a.0 == b.0).flat_map(|run| run.chunks(STACKS_PER_PART)).collect();
    let mut built: Vec<(NodeId, Table<NodeId, Node>)> = Vec::new();
    for wave in parts.chunks(PARTS_PER_WAVE).chain([&[][..]]) {
        let graft_last_wave = || built.iter().for_each(|(top, part)| graft(*top, part));
        built = rayon::join(graft_last_wave, || wave.par_iter().map(build).collect()).1;
    }
}

/// Once stacks that start alike come together, parts share few nodes and each part's tree fits in the cache.
fn alike_together(profile: &Profile, direction: Direction, stacks: &[Placed]) -> Vec<SortKey> {
    let tag = |id| FxBuildHasher.hash_one(profile.frames(id).last().map(|frame| frame.function)) as u8;
    let tags: Option<Table<LocationId, u8>> =
        (stacks.len() > STACKS_PER_PART).then(|| profile.locations.ids().map(tag).collect());
    let sort_key = |(index, &(top, stack, _)): (usize, &Placed)| {
        let (locations, mut start) = (&profile.stacks[stack], [[0; 8]; 2]);
        if let Some(tags) = &tags {
            for (depth, tag) in start.as_flattened_mut().iter_mut().enumerate().take(locations.len()) {
                *tag = tags[locations[direction.index(depth, locations.len())]];
            }
        }
        (top, start.map(u64::from_be_bytes), index as u32)
    };
    let mut order: Vec<_> = stacks.par_iter().enumerate().map(sort_key).collect();
    order.par_sort_unstable();
    order
}

impl Direction {
    /// The model lists locations and frames innermost first.
    fn index(self, step: usize, count: usize) -> usize {
        if self == Self::TopDown { count - 1 - step } else { step }
    }
}

pub struct Builder<'a> {
    profile: &'a Profile,
    direction: Direction,
    pub nodes: Table<NodeId, Node>,
    children: ChildIndex,
    /// The steps of the last stack. Stacks that follow each other mostly start alike, which saves their look-ups.
    last_path: Vec<(NodeId, LocationId, NodeId)>,
}

impl<'a> Builder<'a> {
    pub fn new(profile: &'a Profile, direction: Direction) -> Self {
        let nodes = vec![Node::default()].into();
        Self { profile, direction, nodes, children: ChildIndex::default(), last_path: Vec::new() }
    }

    pub fn finish(mut self, stacks: &[Placed]) -> CallTree {
        build_parts(self.profile, self.direction, stacks, |top, part| self.graft(top, part));
        let mut nodes = self.nodes;
        for id in nodes.ids().rev() {
            let Node { parent, own, .. } = nodes[id];
            nodes[id].total += own;
            if id != NodeId::ROOT {
                let total = nodes[id].total;
                nodes[parent].total += total;
            }
        }
        let mut children = Children::new(&nodes, |node| node.parent);
        children.sort_by_key(|id| Reverse(nodes[id].total.weight.unsigned_abs()));
        CallTree { nodes, children }
    }

    fn graft(&mut self, top: NodeId, part: &[Node]) {
        let mut ids: Table<NodeId, NodeId> = Vec::with_capacity(part.len()).into();
        for node in part {
            let id = node.function.map_or(top, |function| self.child(ids[node.parent], function, node.inlined));
            self.nodes[id].own += node.own;
            self.nodes[id].in_several_modules |= node.in_several_modules;
            ids.push(id);
        }
    }

    fn add(&mut self, locations: &[LocationId], cost: Cost) {
        let mut node = NodeId::ROOT;
        for depth in 0..locations.len() {
            let location = locations[self.direction.index(depth, locations.len())];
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
        self.nodes[node].own += cost;
    }

    fn descend(&mut self, mut parent: NodeId, location: LocationId) -> NodeId {
        let frames = self.profile.frames(location);
        for step in 0..frames.len() {
            let index = self.direction.index(step, frames.len());
            parent = self.child(parent, frames[index].function, index + 1 < frames.len());
        }
        parent
    }

    #[inline(always)]
    fn child(&mut self, parent: NodeId, function: FunctionId, inlined: bool) -> NodeId {
        let add = || self.nodes.push(Node { parent, function: Some(function), inlined, ..Node::default() });
        let functions = &self.profile.functions;
        let id = self.children.find_or_add(parent, functions[function].name, add);
        let node = &mut self.nodes[id];
        node.inlined &= inlined;
        if let Some(first) = node.function.filter(|&first| first != function) {
            node.in_several_modules |= functions[first].module != functions[function].module;
        }
        id
    }
}
