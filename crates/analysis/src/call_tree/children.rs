//! The children of a tree's nodes: found by name while it grows, and listed once it is complete.

use std::hash::Hash;
use std::ops::Index;

use proftrace_model::{Id, StringId};
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::NodeId;

#[derive(Default)]
pub struct ChildIndex<Name = StringId> {
    /// Most nodes have one child, which is found here without hashing. The root stands for none.
    first: Vec<(Name, NodeId)>,
    others: FxHashMap<(NodeId, Name), NodeId>,
}

impl<Name: Copy + Default + Eq + Hash> ChildIndex<Name> {
    /// `forks` is how many of the nodes will have an older sibling.
    pub fn with_capacity(nodes: usize, forks: usize) -> Self {
        Self { first: Vec::with_capacity(nodes), others: FxHashMap::with_capacity_and_hasher(forks, FxBuildHasher) }
    }

    #[inline(always)]
    pub fn find_or_add(&mut self, parent: NodeId, name: Name, add: impl FnOnce() -> NodeId) -> NodeId {
        if self.first.len() <= parent.index() {
            self.first.resize(parent.index() + 1, (Name::default(), NodeId::ROOT));
        }
        match &mut self.first[parent.index()] {
            first @ &mut (_, NodeId::ROOT) => {
                *first = (name, add());
                first.1
            }
            &mut (first_name, first) if first_name == name => first,
            _ => *self.others.entry((parent, name)).or_insert_with(add),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Children {
    /// Every node but the root, grouped by parent; the children of `n` are `by_parent[starts[n]..starts[n + 1]]`.
    by_parent: Vec<NodeId>,
    starts: Vec<u32>,
}

impl Children {
    /// Siblings are in the order of their ids.
    pub(crate) fn new<Node>(nodes: &[Node], parent: impl Fn(&Node) -> NodeId) -> Self {
        let mut starts = vec![0_u32; nodes.len() + 1];
        nodes[1..].iter().for_each(|node| starts[parent(node).index()] += 1);
        // First the end of each group, which filling it from the back then turns into its start.
        (1..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
        let mut by_parent = vec![NodeId::ROOT; nodes.len() - 1];
        for (index, node) in nodes.iter().enumerate().skip(1).rev() {
            let start = &mut starts[parent(node).index()];
            *start -= 1;
            by_parent[*start as usize] = NodeId::from_index(index);
        }
        Self { by_parent, starts }
    }

    pub(crate) fn sort_by_key<Key: Ord>(&mut self, key: impl Fn(NodeId) -> Key + Sync) {
        let mut rest = &mut self.by_parent[..];
        let families = self.starts.windows(2).filter_map(|ends| rest.split_off_mut(..(ends[1] - ends[0]) as usize));
        let forks: Vec<_> = families.filter(|siblings| siblings.len() > 1).collect();
        forks.into_par_iter().for_each(|siblings| siblings.sort_by_key(|&node| key(node)));
    }
}

impl Index<NodeId> for Children {
    type Output = [NodeId];

    fn index(&self, node: NodeId) -> &[NodeId] {
        &self.by_parent[self.starts[node.index()] as usize..self.starts[node.index() + 1] as usize]
    }
}
