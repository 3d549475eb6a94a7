//! Merges stacks into nodes, in parallel parts if there are many.

use std::cmp::Reverse;
use std::hash::BuildHasher;

use proftrace_model::{FunctionId, LocationId, Profile, StackId, StringId, Table};
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{CallTree, Direction, Node, NodeId};
use crate::Cost;

const STACKS_PER_PART: usize = 16_384;
const PARTS_PER_WAVE: usize = 16;
const STACKS_PER_FETCH: usize = 16;

pub struct Builder<'a> {
    profile: &'a Profile,
    direction: Direction,
    pub nodes: Table<NodeId, Node>,
    /// Most nodes have one child, which is found here without hashing.
    first_children: Vec<Option<(StringId, NodeId)>>,
    other_children: FxHashMap<(NodeId, StringId), NodeId>,
    /// The steps of the last stack. Stacks that follow each other mostly start alike, which saves their look-ups.
    last_path: Vec<(NodeId, LocationId, NodeId)>,
}

impl<'a> Builder<'a> {
    pub fn new(profile: &'a Profile, direction: Direction) -> Self {
        Self {
            profile,
            direction,
            nodes: vec![Node::default()].into(),
            first_children: Vec::new(),
            other_children: FxHashMap::default(),
            last_path: Vec::new(),
        }
    }

    /// Takes each stack with the node to put it under.
    pub fn add_all(&mut self, stacks: &[(NodeId, StackId, Cost)]) {
        if stacks.len() < STACKS_PER_PART {
            return stacks.iter().for_each(|&(top, stack, cost)| self.add(top, &self.profile.stacks[stack], cost));
        }
        // Once stacks that start alike come together, parts share few nodes and each part's tree fits in the cache.
        let (profile, direction) = (self.profile, self.direction);
        let tag = |id| FxBuildHasher.hash_one(profile.frames(id).last().map(|frame| frame.function)) as u8;
        let tags: Table<LocationId, u8> = profile.locations.ids().map(tag).collect();
        let sort_key = |(index, &(top, stack, _)): (usize, &(NodeId, StackId, Cost))| {
            let locations = &profile.stacks[stack];
            let tag_at = |depth| {
                if depth < locations.len() { tags[locations[self.in_order(depth, locations.len())]] } else { 0 }
            };
            let [outer, inner] =
                [0, 8].map(|first| u64::from_be_bytes(std::array::from_fn(|depth| tag_at(first + depth))));
            (top, outer, inner, index as u32)
        };
        let mut order: Vec<_> = stacks.par_iter().enumerate().map(sort_key).collect();
        order.par_sort_unstable();
        let build = |part: &&[(NodeId, u64, u64, u32)]| {
            let mut builder = Self::new(profile, direction);
            for group in part.chunks(STACKS_PER_FETCH) {
                // Reads that do not depend on each other miss the cache side by side.
                let mut fetched = [(&[][..], Cost::default()); STACKS_PER_FETCH];
                for (slot, &(.., index)) in fetched.iter_mut().zip(group) {
                    let (_, stack, cost) = stacks[index as usize];
                    *slot = (&profile.stacks[stack], cost);
                }
                let lines =
                    fetched.iter().flat_map(|(locations, _)| locations.iter().step_by(16).chain(locations.last()));
                std::hint::black_box(lines.fold(0, |any, location| any | location.0));
                fetched.into_iter().for_each(|(locations, cost)| builder.add(NodeId::ROOT, locations, cost));
            }
            (part[0].0, builder.nodes)
        };
        let parts: Vec<_> = order.chunk_by(|a, b| a.0 == b.0).flat_map(|run| run.chunks(STACKS_PER_PART)).collect();
        let mut built = Vec::new();
        for wave in parts.chunks(PARTS_PER_WAVE).chain([&[][..]]) {
            let graft = || built.iter().for_each(|(top, part)| self.graft(*top, part));
            built = rayon::join(graft, || wave.par_iter().map(build).collect()).1;
        }
    }

    /// Adds another tree's nodes under `top`.
    fn graft(&mut self, top: NodeId, part: &Table<NodeId, Node>) {
        let mut ids: Table<NodeId, NodeId> = Vec::with_capacity(part.len()).into();
        for node in part.iter() {
            let id = node.function.map_or(top, |function| self.child(ids[node.parent], function, node.inlined));
            self.nodes[id].own += node.own;
            ids.push(id);
        }
    }

    fn add(&mut self, top: NodeId, locations: &[LocationId], cost: Cost) {
        let mut node = top;
        for depth in 0..locations.len() {
            let location = locations[self.in_order(depth, locations.len())];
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

    /// The model lists locations and frames innermost first.
    fn in_order(&self, step: usize, count: usize) -> usize {
        if self.direction == Direction::TopDown { count - 1 - step } else { step }
    }

    fn descend(&mut self, mut parent: NodeId, location: LocationId) -> NodeId {
        let frames = self.profile.frames(location);
        for step in 0..frames.len() {
            let index = self.in_order(step, frames.len());
            parent = self.child(parent, frames[index].function, index + 1 < frames.len());
        }
        parent
    }

    #[inline(always)]
    fn child(&mut self, parent: NodeId, function: FunctionId, inlined: bool) -> NodeId {
        let new = || Node { parent, function: Some(function), inlined, ..Node::default() };
        let name = self.profile.functions[function].name;
        self.first_children.resize(self.nodes.len(), None);
        match self.first_children[parent.0 as usize].get_or_insert_with(|| (name, self.nodes.push(new()))) {
            &mut (first_name, first) if first_name == name => first,
            _ => *self.other_children.entry((parent, name)).or_insert_with(|| self.nodes.push(new())),
        }
    }

    pub fn finish(self) -> CallTree {
        let mut nodes = self.nodes;
        let mut starts = vec![0_u32; nodes.len() + 1];
        for id in nodes.ids().rev() {
            let Node { parent, own, .. } = nodes[id];
            nodes[id].total += own;
            if id != NodeId::ROOT {
                let total = nodes[id].total;
                nodes[parent].total += total;
                starts[parent.0 as usize] += 1;
            }
        }
        // First the end of each group, which filling it from the back then turns into its start.
        (1..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
        let mut by_parent = vec![NodeId::ROOT; nodes.len() - 1];
        for (id, node) in nodes.entries().rev().filter(|&(id, _)| id != NodeId::ROOT) {
            starts[node.parent.0 as usize] -= 1;
            by_parent[starts[node.parent.0 as usize] as usize] = id;
        }
        for bounds in starts.windows(2) {
            by_parent[bounds[0] as usize..bounds[1] as usize]
                .sort_by_key(|&id| Reverse(nodes[id].total.weight.unsigned_abs()));
        }
        CallTree { nodes, by_parent, starts }
    }
}
