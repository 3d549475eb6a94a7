//! Stacks merged into a tree by the names of their functions.

use std::cmp::Reverse;
use std::hash::BuildHasher;

use proftrace_model::{FunctionId, LocationId, Profile, Recording, StackId, StringId, Table, ThreadId, define_id};
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{Cost, Measure, StackCosts};

const LARGE_TREE_STACKS: usize = 10_000;

define_id!(NodeId);

impl NodeId {
    pub const ROOT: Self = Self(0);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Direction {
    /// Children are callees.
    #[default]
    TopDown,
    /// The first level holds the innermost functions, and children are callers.
    Inverted,
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub parent: NodeId,
    /// `None` for the root and for threads.
    pub function: Option<FunctionId>,
    /// For a node that stands for all threads of one name, one of them.
    pub thread: Option<ThreadId>,
    pub inlined: bool,
    /// Of the stacks that end here.
    pub own: Cost,
    pub total: Cost,
}

/// A parent's id is always below its children's.
#[derive(Clone, Debug)]
pub struct CallTree {
    pub nodes: Table<NodeId, Node>,
    /// Every node but the root, grouped by parent; the children of `n` are `by_parent[starts[n]..starts[n + 1]]`.
    by_parent: Vec<NodeId>,
    starts: Vec<u32>,
}

impl CallTree {
    /// Children are ordered by total, largest first.
    pub fn new(profile: &Profile, costs: &StackCosts, direction: Direction) -> Self {
        let mut builder = Builder::new(profile, direction);
        let stacks = costs.entries().filter(|(_, cost)| !cost.is_zero());
        builder.add_all(stacks.map(|(stack, &cost)| (NodeId::ROOT, stack, cost)).collect());
        builder.finish()
    }

    /// A top-down tree whose first level is the name of each sample's thread, where it has one.
    pub fn under_threads(recording: &Recording, measure: &Measure) -> Self {
        let mut builder = Builder::new(&recording.profile, Direction::TopDown);
        let mut by_name = FxHashMap::default();
        let mut thread_nodes: Table<ThreadId, Option<NodeId>> = vec![None; recording.tasks.threads.len()].into();
        let has_threads = recording.tasks.threads.len() > 1;
        // Most stacks occur in one thread only, so each remembers where it went last.
        let mut last_place: Table<StackId, usize> = vec![usize::MAX; recording.profile.stacks.len()].into();
        let mut stacks: Vec<(NodeId, StackId, Cost)> = Vec::new();
        for (sample, cost) in measure.samples(&recording.profile) {
            let top = *thread_nodes[sample.thread].get_or_insert_with(|| {
                let new = Node { thread: Some(sample.thread), ..Node::default() };
                if has_threads {
                    *by_name.entry(recording.thread_name(sample.thread)).or_insert_with(|| builder.nodes.push(new))
                } else {
                    NodeId::ROOT
                }
            });
            match stacks.get_mut(last_place[sample.stack]) {
                Some((same_top, _, sum)) if *same_top == top => *sum += cost,
                _ => {
                    last_place[sample.stack] = stacks.len();
                    stacks.push((top, sample.stack, cost));
                }
            }
        }
        builder.add_all(stacks);
        builder.finish()
    }

    pub fn children(&self, node: NodeId) -> &[NodeId] {
        &self.by_parent[self.starts[node.0 as usize] as usize..self.starts[node.0 as usize + 1] as usize]
    }

    /// The function's or the thread's name; empty for the root.
    pub fn name<'a>(&self, recording: &'a Recording, node: NodeId) -> std::borrow::Cow<'a, str> {
        match self.nodes[node] {
            Node { function: Some(function), .. } => {
                recording.strings[recording.profile.functions[function].name].into()
            }
            Node { thread: Some(thread), .. } => recording.thread_name(thread),
            _ => "".into(),
        }
    }

    /// Orders children by name, which keeps a flame graph's layout steady from one run to the next.
    pub fn sort_by_name(&mut self, recording: &Recording) {
        let mut by_parent = std::mem::take(&mut self.by_parent);
        for bounds in self.starts.windows(2) {
            by_parent[bounds[0] as usize..bounds[1] as usize].sort_by_key(|&node| self.name(recording, node));
        }
        self.by_parent = by_parent;
    }

    /// Visits nodes below the root in depth-first order with their depth, counted from 0. A node's children are
    /// visited only if `visit` returns true for it.
    pub fn walk<E>(&self, mut visit: impl FnMut(NodeId, usize) -> Result<bool, E>) -> Result<(), E> {
        let mut pending = vec![self.children(NodeId::ROOT).iter()];
        while let Some(siblings) = pending.last_mut() {
            match siblings.next() {
                Some(&node) if visit(node, pending.len() - 1)? => pending.push(self.children(node).iter()),
                Some(_) => {}
                None => _ = pending.pop(),
            }
        }
        Ok(())
    }
}

struct Builder<'a> {
    profile: &'a Profile,
    direction: Direction,
    nodes: Table<NodeId, Node>,
    /// Most nodes have one child, which is found here without hashing.
    first_children: Vec<Option<(StringId, NodeId)>>,
    other_children: FxHashMap<(NodeId, StringId), NodeId>,
    /// The steps of the last stack. Stacks that follow each other mostly start alike, which saves their look-ups.
    last_path: Vec<(NodeId, LocationId, NodeId)>,
}

impl<'a> Builder<'a> {
    fn new(profile: &'a Profile, direction: Direction) -> Self {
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
    fn add_all(&mut self, mut stacks: Vec<(NodeId, StackId, Cost)>) {
        // In a large tree every step is a cache miss, unless stacks that start alike come together.
        if stacks.len() >= LARGE_TREE_STACKS {
            let profile = self.profile;
            let tag = |id| FxBuildHasher.hash_one(profile.frames(id).last().map(|frame| frame.function)) as u8;
            let tags: Table<LocationId, u8> = profile.locations.ids().map(tag).collect();
            stacks.par_sort_by_cached_key(|&(top, stack, _)| {
                let locations = &profile.stacks[stack];
                let tag_at = |depth| {
                    if depth < locations.len() { tags[locations[self.in_order(depth, locations.len())]] } else { 0 }
                };
                (top, u128::from_be_bytes(std::array::from_fn(tag_at)))
            });
        }
        stacks.into_iter().for_each(|(top, stack, cost)| self.add(top, stack, cost));
    }

    fn add(&mut self, top: NodeId, stack: StackId, cost: Cost) {
        let locations = &self.profile.stacks[stack];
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
            let function = frames[index].function;
            let new =
                || Node { parent, function: Some(function), inlined: index + 1 < frames.len(), ..Node::default() };
            let name = self.profile.functions[function].name;
            self.first_children.resize(self.nodes.len(), None);
            parent = match self.first_children[parent.0 as usize].get_or_insert_with(|| (name, self.nodes.push(new())))
            {
                &mut (first_name, first) if first_name == name => first,
                _ => *self.other_children.entry((parent, name)).or_insert_with(|| self.nodes.push(new())),
            };
        }
        parent
    }

    fn finish(self) -> CallTree {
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
