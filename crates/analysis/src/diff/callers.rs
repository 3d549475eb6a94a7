//! The compared stacks seen from their functions: the inverted tree, and one function's callers and callees.

use std::collections::BTreeMap;

use proftrace_model::{StringId, Table};

use super::{Change, Paths};
use crate::{Children, NodeId};

/// The tree whose first level holds the innermost functions, and whose children are callers. It has many times the
/// nodes of [`Paths`], mostly in chains without a fork, so the nodes of a chain share their change.
pub struct InvertedPaths {
    pub nodes: Table<NodeId, InvertedNode>,
    /// Ordered by name.
    pub children: Children,
    /// The first is no change at all.
    changes: Vec<Change>,
}

/// A parent's id is always below its children's.
#[derive(Default)]
pub struct InvertedNode {
    pub parent: NodeId,
    /// In [`Paths::names`].
    pub name: StringId,
    own: u32,
    total: u32,
}

impl InvertedPaths {
    /// Of the stacks that start here.
    pub fn own(&self, node: NodeId) -> Change {
        self.changes[self.nodes[node].own as usize]
    }

    pub fn total(&self, node: NodeId) -> Change {
        self.changes[self.nodes[node].total as usize]
    }
}

/// A stack that is being followed outwards.
#[derive(Clone, Copy)]
struct Walk {
    end: NodeId,
    at: NodeId,
}

impl Paths {
    fn stack_ends(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.ids().filter(|&node| self.own_means(node) != [0.0; 2])
    }

    pub fn inverted(&self) -> InvertedPaths {
        let next_name = |walk: &Walk| (walk.at != NodeId::ROOT).then(|| self.nodes[walk.at].name);
        let mut walks: Vec<_> = self.stack_ends().map(|end| Walk { end, at: end }).collect();
        let mut nodes: Table<NodeId, InvertedNode> = vec![InvertedNode { total: 1, ..InvertedNode::default() }].into();
        let mut changes = vec![Change::default(), self.total(NodeId::ROOT)];
        let mut pending = vec![(NodeId::ROOT, &mut walks[..])];
        while let Some((parent, walks)) = pending.pop() {
            walks.sort_by_key(next_name);
            let count = walks.len();
            for alike in walks.chunk_by_mut(|a, b| next_name(a) == next_name(b)) {
                let total = if alike.len() == count {
                    nodes[parent].total
                } else {
                    changes.push(self.change_of(alike.iter().map(|walk| walk.end)));
                    changes.len() as u32 - 1
                };
                let Some(name) = next_name(&alike[0]) else {
                    nodes[parent].own = total;
                    continue;
                };
                alike.iter_mut().for_each(|walk| walk.at = self.nodes[walk.at].parent);
                let child = nodes.push(InvertedNode { parent, name, total, ..InvertedNode::default() });
                pending.push((child, alike));
            }
        }
        let mut children = Children::new(&nodes, |node| node.parent);
        children.sort_by_key(|child| &self.names[nodes[child].name]);
        InvertedPaths { nodes, children, changes }
    }

    /// A function's callers and then its callees, each with the stacks that hold that call. The largest change is first.
    pub fn neighbours(&self, function: &str) -> [Vec<(&str, Change)>; 2] {
        let Some(function) = self.names.find(function) else { return Default::default() };
        let [mut callers, mut callees]: [BTreeMap<StringId, Vec<NodeId>>; 2] = Default::default();
        for end in self.stack_ends() {
            let mut callee = &self.nodes[end];
            while callee.parent != NodeId::ROOT {
                let caller = &self.nodes[callee.parent];
                for (own, other, calls) in [(callee, caller, &mut callers), (caller, callee, &mut callees)] {
                    if own.name == function {
                        let ends = calls.entry(other.name).or_default();
                        // A stack that recurses holds a call more than once.
                        ends.extend((ends.last() != Some(&end)).then_some(end));
                    }
                }
                callee = caller;
            }
        }
        [callers, callees].map(|calls| {
            let change = |(name, ends): (StringId, Vec<NodeId>)| (&self.names[name], self.change_of(ends.into_iter()));
            let mut changes: Vec<_> = calls.into_iter().map(change).collect();
            changes.sort_by(|a, b| b.1.difference().abs().total_cmp(&a.1.difference().abs()));
            changes
        })
    }
}
