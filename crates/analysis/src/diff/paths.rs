//! The stacks of every run in one tree, and the functions and waits that it sums to.

use proftrace_model::{Id, StringId, Strings, Table};
use rustc_hash::FxHashSet;

use super::Side;
use super::noise::{Change, Judge, Reading, Summary, summarize};
use crate::{Children, NodeId};

/// One call path. A parent's id is always below its children's.
#[derive(Clone, Copy, Debug, Default)]
pub struct PathNode {
    pub parent: NodeId,
    /// In [`Paths::names`]; empty for the root.
    pub name: StringId,
}

/// One run's amounts, by node or by name.
#[derive(Clone, Debug)]
pub(super) struct Amounts {
    pub own: Vec<Reading>,
    pub total: Vec<Reading>,
}

/// A row's own and total amounts over the runs of each side.
pub(super) fn summaries(runs: &[(Side, Amounts)], row: usize) -> [[Summary; 2]; 2] {
    [summarize(runs, |run| run.own[row]), summarize(runs, |run| run.total[row])]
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
    pub(super) runs: Vec<(Side, Amounts)>,
    /// The nodes that are large enough to have a significant change.
    pub(super) large: Vec<NodeId>,
    pub(super) judge: Judge,
}

impl Paths {
    /// Of the stacks that end at the node.
    pub fn own(&self, node: NodeId) -> Change {
        self.change_of(std::iter::once(node))
    }

    pub fn total(&self, node: NodeId) -> Change {
        self.judge.judge(&summarize(&self.runs, |run| run.total[node.index()]))
    }

    /// What [`Paths::own`] has for before and after, without the work of judging it.
    pub fn own_means(&self, node: NodeId) -> [f64; 2] {
        summarize(&self.runs, |run| run.own[node.index()]).map(|side| side.mean())
    }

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
        self.judge.judge(&summarize(&self.runs, |run| {
            let mut sum = Reading::default();
            ends.clone().for_each(|end| sum += run.own[end.index()]);
            sum
        }))
    }

    pub fn is_in_kernel(&self, name: &str) -> bool {
        self.names.find(name).is_some_and(|name| self.kernel_names.contains(&name))
    }

    /// The paths at which a change arises, as opposed to those that only pass one on from a callee.
    pub fn origins(&self) -> impl Iterator<Item = (NodeId, Change)> {
        self.large.iter().filter(|&&id| id != NodeId::ROOT).filter_map(|&id| {
            let passes_on = || self.children[id].iter().any(|&child| self.total(child).is_significant());
            let total = self.total(id);
            let change = if !total.is_significant() || passes_on() { self.own(id) } else { total };
            change.is_significant().then_some((id, change))
        })
    }
}
