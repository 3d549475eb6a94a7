//! Stacks merged into a tree by the names of their functions.

mod builder;
mod children;
mod parts;

use proftrace_model::{FunctionId, Profile, Recording, StackId, Table, ThreadId, define_id};
use rustc_hash::FxHashMap;

use self::builder::Builder;
pub use self::children::{ChildIndex, Children};
use self::parts::Placed;
pub(crate) use self::parts::{build_parts, under_root};
use crate::{Cost, Measure, StackCosts};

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
    /// `None` for the root and for threads. Of several functions with one name, one of them.
    pub function: Option<FunctionId>,
    /// Whether it stands for functions of one name in different modules.
    pub in_several_modules: bool,
    /// For a node that stands for all threads of one name, one of them.
    pub thread: Option<ThreadId>,
    /// Whether every frame that it stands for was inlined.
    pub inlined: bool,
    /// Of the stacks that end here.
    pub own: Cost,
    pub total: Cost,
}

/// A parent's id is always below its children's.
#[derive(Clone, Debug)]
pub struct CallTree {
    pub nodes: Table<NodeId, Node>,
    children: Children,
}

impl CallTree {
    /// Children are ordered by total, largest first.
    pub fn new(profile: &Profile, costs: &StackCosts, direction: Direction) -> Self {
        Builder::new(profile).finish(direction, &under_root(costs))
    }

    /// A top-down tree whose first level is the name of each sample's thread, where it has one.
    pub fn under_threads(recording: &Recording, measure: &Measure) -> Self {
        let mut builder = Builder::new(&recording.profile);
        let mut by_name = FxHashMap::default();
        let mut thread_nodes: Table<ThreadId, Option<NodeId>> = vec![None; recording.tasks.threads.len()].into();
        let has_threads = recording.tasks.threads.len() > 1;
        // Most stacks occur in one thread only, so each remembers where it went last.
        let mut last_place: Table<StackId, usize> = vec![usize::MAX; recording.profile.stacks.len()].into();
        let mut stacks: Vec<Placed> = Vec::new();
        for (sample, cost) in measure.samples(&recording.profile) {
            let top = *thread_nodes[sample.thread].get_or_insert_with(|| {
                if has_threads {
                    *by_name
                        .entry(recording.thread_name(sample.thread))
                        .or_insert_with(|| builder.add_thread(sample.thread))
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
        builder.finish(Direction::TopDown, &stacks)
    }

    pub fn children(&self, node: NodeId) -> &[NodeId] {
        &self.children[node]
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
        let mut children = std::mem::take(&mut self.children);
        children.sort_by_key(|node| self.name(recording, node));
        self.children = children;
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
