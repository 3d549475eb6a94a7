//! Joins the parts of a call tree, and adds up its totals.

use std::cmp::Reverse;

use proftrace_model::{Id, Profile, Table, ThreadId, pages};
use rayon::prelude::*;

use super::parts::{Branches, Link, Part, Placed, build_parts};
use super::{CallTree, Children, Direction, Node, NodeId};
use crate::Cost;

pub struct Builder<'a> {
    profile: &'a Profile,
    branches: Branches<'a>,
    threads: Vec<(NodeId, ThreadId)>,
    ends: Vec<(NodeId, Cost)>,
}

impl<'a> Builder<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self { profile, branches: Branches::new(profile, 0), threads: Vec::new(), ends: Vec::new() }
    }

    /// Adds a child of the root that stands for a thread.
    pub fn add_thread(&mut self, thread: ThreadId) -> NodeId {
        let node = self.branches.links.push(Link::default());
        self.threads.push((node, thread));
        node
    }

    pub fn finish(mut self, direction: Direction, stacks: &[Placed]) -> CallTree {
        build_parts(self.profile, direction, stacks, |part| self.graft(part));
        let links = self.branches.links;
        let node = |&Link { parent, function, in_several_modules, inlined }: &Link| Node {
            parent,
            function,
            in_several_modules,
            inlined,
            ..Node::default()
        };
        let add_up = || {
            let mut nodes: Table<NodeId, Node> = links.par_iter().map(node).collect::<Vec<_>>().into();
            self.threads.iter().for_each(|&(node, thread)| nodes[node].thread = Some(thread));
            self.ends.iter().for_each(|&(node, cost)| nodes[node].own += cost);
            for id in nodes.ids().rev() {
                let Node { parent, own, .. } = nodes[id];
                nodes[id].total += own;
                if id != NodeId::ROOT {
                    let total = nodes[id].total;
                    nodes[parent].total += total;
                }
            }
            nodes
        };
        let (nodes, mut children) = rayon::join(add_up, || Children::new(&links, |link| link.parent));
        children.sort_by_key(|id| Reverse(nodes[id].total.weight.unsigned_abs()));
        CallTree { nodes, children }
    }

    fn graft(&mut self, part: &Part) {
        let mut ids = Vec::with_capacity(part.links.len());
        for &Link { parent, function, in_several_modules, inlined } in part.links.iter() {
            let id = function.map_or(part.top, |function| self.branches.child(ids[parent.index()], function, inlined));
            self.branches.links[id].in_several_modules |= in_several_modules;
            ids.push(id);
        }
        pages::make_room(&mut self.ends, part.ends.len());
        self.ends.extend(part.ends.iter().map(|&(node, cost)| (ids[node.index()], cost)));
    }
}
