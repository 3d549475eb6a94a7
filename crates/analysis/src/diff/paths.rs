//! The stacks of every run in one tree, and the functions and waits that it sums to.

use proftrace_model::{Id, StringId, Strings, Table};
use rustc_hash::FxHashSet;

use super::Side;
use super::noise::{Change, Judge, Reading, summarize};
use crate::{Children, NodeId};

/// One call path. A parent's id is always below its children's.
#[derive(Clone, Debug, Default)]
pub struct PathNode {
    pub parent: NodeId,
    /// In [`Paths::names`]; empty for the root.
    pub name: StringId,
    /// Of the stacks that end here.
    pub own: Change,
    pub total: Change,
}

#[derive(Clone, Debug)]
pub struct FunctionChange {
    pub name: String,
    /// The names in the recordings that differ from `name`.
    pub spellings: Vec<String>,
    /// Whether it is a marker for time off the CPU.
    pub is_wait: bool,
    pub own: Change,
    pub total: Change,
}

/// The call tree of both sides.
#[derive(Clone, Debug)]
pub struct Paths {
    pub names: Strings,
    pub nodes: Table<NodeId, PathNode>,
    /// Ordered by name.
    pub children: Children,
    pub(super) kernel_names: FxHashSet<StringId>,
    /// Each run's own amount by node.
    pub(super) runs: Vec<(Side, Vec<Reading>)>,
    pub(super) judge: Judge,
}

impl Paths {
    /// The names from the outermost function to the node's.
    pub fn path(&self, node: NodeId) -> Vec<&str> {
        let up = std::iter::successors(Some(node), |&node| Some(self.nodes[node].parent));
        let mut names: Vec<_> =
            up.take_while(|&node| node != NodeId::ROOT).map(|node| &self.names[self.nodes[node].name]).collect();
        names.reverse();
        names
    }

    /// The change in the sum of the stacks that end at these nodes.
    pub(super) fn change_of(&self, ends: impl Iterator<Item = NodeId> + Clone) -> Change {
        self.judge.judge(&summarize(&self.runs, |own| {
            let mut sum = Reading::default();
            ends.clone().for_each(|end| sum += own[end.index()]);
            sum
        }))
    }

    pub fn is_in_kernel(&self, name: &str) -> bool {
        self.names.find(name).is_some_and(|name| self.kernel_names.contains(&name))
    }

    /// The paths at which a change arises, as opposed to those that only pass one on from a callee.
    pub fn origins(&self) -> impl Iterator<Item = (NodeId, Change)> {
        self.nodes.entries().skip(1).filter_map(|(id, node)| {
            let passes_on = || self.children[id].iter().any(|&child| self.nodes[child].total.is_significant());
            let change = if !node.total.is_significant() || passes_on() { node.own } else { node.total };
            change.is_significant().then_some((id, change))
        })
    }
}
