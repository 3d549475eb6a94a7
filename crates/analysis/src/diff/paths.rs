//! The stacks of every run in one tree, and the functions and waits that it sums to.

use std::collections::BTreeSet;

use proftrace_model::{Function, FunctionId, Id, Recording, StringId, Strings, Table, WaitKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::names::{library_name, only_program, stable_name};
use super::noise::{Change, Judge, Reading, Summary};
use super::{Side, is_wait};
use crate::{CallTree, Direction, NodeId, StackCosts};

/// One call path. A parent's id is always below its children's.
#[derive(Clone, Debug, Default)]
pub struct PathNode {
    pub parent: NodeId,
    /// In [`Paths::names`]; empty for the root.
    pub name: StringId,
    /// Ordered by name.
    pub children: Vec<NodeId>,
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
    kernel_names: FxHashSet<StringId>,
    pub nodes: Table<NodeId, PathNode>,
    /// Each run's own amount by node. Nodes that later runs added are past its end, until all runs are in.
    runs: Vec<(Side, Vec<Reading>)>,
    judge: Judge,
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
        let mut sides = [Summary::default(); 2];
        for (side, own) in &self.runs {
            let mut sum = Reading::default();
            ends.clone().for_each(|end| sum += own[end.index()]);
            sides[*side as usize].add(sum);
        }
        self.judge.judge(&sides)
    }

    pub fn is_in_kernel(&self, name: &str) -> bool {
        self.names.find(name).is_some_and(|name| self.kernel_names.contains(&name))
    }

    /// The paths at which a change arises, as opposed to those that only pass one on from a callee.
    pub fn origins(&self) -> impl Iterator<Item = (NodeId, Change)> {
        self.nodes.entries().skip(1).filter_map(|(id, node)| {
            let passes_on = node.children.iter().any(|&child| self.nodes[child].total.is_significant());
            let change = if passes_on || !node.total.is_significant() { node.own } else { node.total };
            change.is_significant().then_some((id, change))
        })
    }
}

pub struct PathsBuilder {
    paths: Paths,
    by_name: FxHashMap<(NodeId, StringId), NodeId>,
    /// The stable name of each name seen so far, since later runs repeat most of them.
    seen: FxHashMap<String, StringId>,
    program: Option<StringId>,
}

impl Default for PathsBuilder {
    fn default() -> Self {
        Self {
            paths: Paths {
                names: Strings::default(),
                kernel_names: FxHashSet::default(),
                nodes: vec![PathNode::default()].into(),
                runs: Vec::new(),
                judge: Judge::default(),
            },
            by_name: FxHashMap::default(),
            seen: FxHashMap::default(),
            program: None,
        }
    }
}

impl PathsBuilder {
    /// `period` is what one sample is worth, or `None` if every amount was timed.
    pub fn add(&mut self, side: Side, recording: &Recording, costs: &StackCosts, period: Option<f64>) {
        let profile = &recording.profile;
        let tree = CallTree::new(profile, costs, Direction::TopDown);
        let program = only_program(profile);
        let mut names: Table<FunctionId, Option<StringId>> = vec![None; profile.functions.len()].into();
        let mut merged: Table<NodeId, NodeId> = vec![NodeId::ROOT; tree.nodes.len()].into();
        let mut own = vec![Reading::default(); self.paths.nodes.len() + tree.nodes.len()];
        for (id, node) in tree.nodes.entries() {
            if let Some(function) = node.function {
                let row = &profile.functions[function];
                let name =
                    *names[function].get_or_insert_with(|| self.name(recording, row, Some(row.module) == program));
                merged[id] = self.child(merged[node.parent], name);
            }
            let (weight, count) = (node.own.weight as f64, node.own.samples as f64);
            let name = tree.name(recording, id);
            own[merged[id].index()] += match period {
                _ if name == WaitKind::Cpu.frame_name() => Reading { queued: weight, ..Reading::timed(weight, count) },
                Some(period) if !is_wait(&name) => Reading::sampled(weight, period),
                _ => Reading::timed(weight, count),
            };
        }
        own.truncate(self.paths.nodes.len());
        self.paths.runs.push((side, own));
    }

    fn name(&mut self, recording: &Recording, function: &Function, is_in_program: bool) -> StringId {
        let (spelling, names) = (&recording.strings[function.name], &mut self.paths.names);
        let module = &recording.profile.modules[function.module];
        let name = *self.seen.entry(spelling.to_owned()).or_insert_with(|| match library_name(module.name()) {
            _ if !function.unnamed => names.intern(&stable_name(spelling)),
            Some(library) => names.intern(&format!("[{library}]")),
            None if is_in_program => *self.program.get_or_insert_with(|| names.intern(spelling)),
            None => names.intern(spelling),
        });
        self.paths.kernel_names.extend(module.is_kernel().then_some(name));
        name
    }

    /// A function that calls itself, or a piece split off from itself, stays in one node.
    fn child(&mut self, parent: NodeId, name: StringId) -> NodeId {
        let nodes = &mut self.paths.nodes;
        if nodes[parent].name == name {
            return parent;
        }
        *self.by_name.entry((parent, name)).or_insert_with(|| {
            let child = nodes.push(PathNode { parent, name, ..PathNode::default() });
            nodes[parent].children.push(child);
            child
        })
    }

    /// For each node, whether no ancestor has its name, so that recursion counts once.
    fn outermost(&self, name_count: usize) -> Table<NodeId, bool> {
        let nodes = &self.paths.nodes;
        let mut outermost: Table<NodeId, bool> = vec![false; nodes.len()].into();
        let mut on_path = vec![false; name_count];
        let mut pending = vec![(NodeId::ROOT, true)];
        while let Some((node, entering)) = pending.pop() {
            if !std::mem::replace(&mut on_path[nodes[node].name.index()], entering) {
                outermost[node] = true;
                pending.push((node, false));
            }
            if entering {
                pending.extend(nodes[node].children.iter().map(|&child| (child, true)));
            }
        }
        outermost
    }

    /// `longest_scale` bounds the size of a run, which idle threads would otherwise inflate.
    pub fn finish(mut self, longest_scale: f64) -> (Paths, Vec<FunctionChange>) {
        let name_count = self.paths.names.iter().len();
        let outermost = self.outermost(name_count);
        let Paths { names, nodes, runs, judge, .. } = &mut self.paths;
        let blank = |count| vec![[Summary::default(); 2]; count];
        let [mut node_own, mut node_total] = [blank(nodes.len()), blank(nodes.len())];
        let [mut function_own, mut function_total] = [blank(name_count), blank(name_count)];
        for (side, own) in runs {
            own.resize(nodes.len(), Reading::default());
            let mut total = own.clone();
            let [mut own_by_name, mut total_by_name] = [(); 2].map(|()| vec![Reading::default(); name_count]);
            for (id, node) in nodes.entries().rev().filter(|&(id, _)| id != NodeId::ROOT) {
                let sum = total[id.index()];
                total[node.parent.index()] += sum;
                own_by_name[node.name.index()] += own[id.index()];
                total_by_name[node.name.index()] += if outermost[id] { sum } else { Reading::default() };
            }
            let tables = [&mut node_own, &mut node_total, &mut function_own, &mut function_total];
            for (rows, readings) in tables.into_iter().zip([&*own, &total, &own_by_name, &total_by_name]) {
                rows.iter_mut().zip(readings).for_each(|(row, &reading)| row[*side as usize].add(reading));
            }
        }

        let scale = node_total[0].iter().map(|side| side.mean().abs()).fold(0.0, f64::max).min(longest_scale);
        let cpu_wait =
            names.find(WaitKind::Cpu.frame_name()).map(|name| function_own[name.index()].map(|side| side.mean()));
        let disturbance = cpu_wait.map_or(0.0, |[before, after]| (after - before).abs());
        *judge = Judge::new([&node_own, &node_total].into_iter().flatten(), scale, disturbance);
        let mut children: Vec<_> = nodes.iter_mut().map(|node| std::mem::take(&mut node.children)).collect();
        children.iter_mut().for_each(|children| children.sort_by_key(|&child| &names[nodes[child].name]));
        for (index, (node, children)) in nodes.iter_mut().zip(children).enumerate() {
            (node.own, node.total, node.children) =
                (judge.judge(&node_own[index]), judge.judge(&node_total[index]), children);
        }

        let mut spellings = vec![BTreeSet::new(); name_count];
        for (spelling, name) in self.seen.into_iter().filter(|(spelling, name)| *spelling != names[*name]) {
            spellings[name.index()].insert(spelling);
        }
        let judge = Judge::new([&function_own, &function_total].into_iter().flatten(), scale, disturbance);
        let function = |(index, (name, spellings)): (usize, (&str, BTreeSet<String>))| FunctionChange {
            name: name.to_owned(),
            spellings: spellings.into_iter().collect(),
            is_wait: is_wait(name),
            own: judge.judge(&function_own[index]),
            total: judge.judge(&function_total[index]),
        };
        let functions = names.iter().zip(spellings).enumerate().skip(1).map(function).collect();
        (self.paths, functions)
    }
}
