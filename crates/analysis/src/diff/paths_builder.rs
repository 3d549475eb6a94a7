//! Merges one run after another into [`Paths`], under names that survive a rebuild.

use std::collections::BTreeSet;

use proftrace_model::{Function, FunctionId, Id, Recording, StringId, Strings, Table, WaitKind};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::names::{library_name, only_program, stable_name};
use super::noise::{Judge, Reading, Summary, summarize};
use super::{FunctionChange, PathNode, Paths, Side, is_wait};
use crate::call_tree::{ChildIndex, build_parts, under_root};
use crate::{Children, Cost, Direction, NodeId, StackCosts};

pub struct PathsBuilder {
    names: Strings,
    kernel_names: FxHashSet<StringId>,
    /// Each node's parent and name.
    links: Table<NodeId, (NodeId, StringId)>,
    children: ChildIndex,
    /// The stable name of each name seen so far, since later runs repeat most of them.
    seen: FxHashMap<String, StringId>,
    program: Option<StringId>,
    /// Each run's own amount by node. Nodes that later runs added are past its end.
    runs: Vec<(Side, Vec<Reading>)>,
}

/// One run's amounts.
struct Sums {
    node_own: Vec<Reading>,
    node_total: Vec<Reading>,
    function_own: Vec<Reading>,
    function_total: Vec<Reading>,
}

impl Default for PathsBuilder {
    fn default() -> Self {
        let (names, kernel_names, children, seen, program, runs) = Default::default();
        Self { names, kernel_names, links: vec![Default::default()].into(), children, seen, program, runs }
    }
}

impl PathsBuilder {
    /// `period` is what one sample is worth, or `None` if every amount was timed.
    pub fn add(&mut self, side: Side, recording: &Recording, costs: &StackCosts, period: Option<f64>) {
        let profile = &recording.profile;
        let program = only_program(profile);
        let mut names: Table<FunctionId, Option<StringId>> = vec![None; profile.functions.len()].into();
        let mut own = Vec::new();
        build_parts(profile, Direction::TopDown, &under_root(costs), |top, part| {
            let mut merged: Table<NodeId, NodeId> = Vec::with_capacity(part.len()).into();
            for node in part {
                let id = node.function.map_or(top, |function| {
                    let row = &profile.functions[function];
                    let name =
                        *names[function].get_or_insert_with(|| self.name(recording, row, Some(row.module) == program));
                    self.child(merged[node.parent], name)
                });
                merged.push(id);
                if !node.own.is_zero() {
                    let name =
                        node.function.map_or("", |function| &recording.strings[profile.functions[function].name]);
                    own.resize(self.links.len(), Reading::default());
                    own[id.index()] += reading(node.own, name, period);
                }
            }
        });
        self.runs.push((side, own));
    }

    fn name(&mut self, recording: &Recording, function: &Function, is_in_program: bool) -> StringId {
        let (spelling, names) = (&recording.strings[function.name], &mut self.names);
        let module = &recording.profile.modules[function.module];
        let name = *self.seen.entry(spelling.to_owned()).or_insert_with(|| match library_name(module.name()) {
            _ if !function.unnamed => names.intern(&stable_name(spelling)),
            Some(library) => names.intern(&format!("[{library}]")),
            None if is_in_program => *self.program.get_or_insert_with(|| names.intern(spelling)),
            None => names.intern(spelling),
        });
        self.kernel_names.extend(module.is_kernel().then_some(name));
        name
    }

    /// A function that calls itself, or a piece split off from itself, stays in one node.
    fn child(&mut self, parent: NodeId, name: StringId) -> NodeId {
        if self.links[parent].1 == name {
            return parent;
        }
        self.children.find_or_add(parent, name, || self.links.push((parent, name)))
    }

    /// For each node, whether no ancestor has its name, so that recursion counts once.
    fn outermost(&self, children: &Children) -> Table<NodeId, bool> {
        let mut outermost: Table<NodeId, bool> = vec![false; self.links.len()].into();
        let mut on_path = vec![false; self.names.iter().len()];
        let mut pending = vec![(NodeId::ROOT, true)];
        while let Some((node, entering)) = pending.pop() {
            if !std::mem::replace(&mut on_path[self.links[node].1.index()], entering) {
                outermost[node] = true;
                pending.push((node, false));
            }
            if entering {
                pending.extend(children[node].iter().map(|&child| (child, true)));
            }
        }
        outermost
    }

    fn sums(&self, mut node_own: Vec<Reading>, outermost: &Table<NodeId, bool>) -> Sums {
        node_own.resize(self.links.len(), Reading::default());
        let mut node_total = node_own.clone();
        let [mut function_own, mut function_total] =
            [(); 2].map(|()| vec![Reading::default(); self.names.iter().len()]);
        for (id, &(parent, name)) in self.links.entries().rev().filter(|&(id, _)| id != NodeId::ROOT) {
            let sum = node_total[id.index()];
            node_total[parent.index()] += sum;
            function_own[name.index()] += node_own[id.index()];
            function_total[name.index()] += if outermost[id] { sum } else { Reading::default() };
        }
        Sums { node_own, node_total, function_own, function_total }
    }

    /// `longest_scale` bounds the size of a run, which idle threads would otherwise inflate.
    pub fn finish(mut self, longest_scale: f64) -> (Paths, Vec<FunctionChange>) {
        let mut children = Children::new(&self.links, |link| link.0);
        let outermost = self.outermost(&children);
        let runs = std::mem::take(&mut self.runs).into_par_iter();
        let runs: Vec<_> = runs.map(|(side, own)| (side, self.sums(own, &outermost))).collect();
        let Self { names, kernel_names, links, seen, .. } = self;
        let node_rows =
            |row: usize| [summarize(&runs, |run| run.node_own[row]), summarize(&runs, |run| run.node_total[row])];
        let function_rows = |row: usize| {
            [summarize(&runs, |run| run.function_own[row]), summarize(&runs, |run| run.function_total[row])]
        };

        let scale = node_rows(0)[1].iter().map(|side| side.mean().abs()).fold(0.0, f64::max).min(longest_scale);
        let cpu_wait = names.find(WaitKind::Cpu.frame_name()).map(|name| function_rows(name.index())[0]);
        let disturbance = cpu_wait.map_or(0.0, |[before, after]: [Summary; 2]| (after.mean() - before.mean()).abs());

        let mut spellings = vec![BTreeSet::new(); names.iter().len()];
        for (spelling, name) in seen.into_iter().filter(|(spelling, name)| *spelling != names[*name]) {
            spellings[name.index()].insert(spelling);
        }
        let judge = Judge::new((0..spellings.len()).flat_map(function_rows), scale, disturbance);
        let function = |(index, (name, spellings)): (usize, (&str, BTreeSet<String>))| {
            let [own, total] = function_rows(index).map(|sides| judge.judge(&sides));
            let spellings = spellings.into_iter().collect();
            FunctionChange { name: name.to_owned(), spellings, is_wait: is_wait(name), own, total }
        };
        let functions = names.iter().zip(spellings).enumerate().skip(1).map(function).collect();

        let (judge, ()) = rayon::join(
            || Judge::new((0..links.len()).flat_map(node_rows), scale, disturbance),
            || children.sort_by_key(|child| &names[links[child].1]),
        );
        let node = |(index, &(parent, name)): (usize, &(NodeId, StringId))| {
            let [own, total] = node_rows(index).map(|sides| judge.judge(&sides));
            PathNode { parent, name, own, total }
        };
        let nodes = links.par_iter().enumerate().map(node).collect::<Vec<_>>().into();
        let runs = runs.into_iter().map(|(side, sums)| (side, sums.node_own)).collect();
        (Paths { names, nodes, children, kernel_names, runs, judge }, functions)
    }
}

/// What the stacks that end in the function `name` weigh, and how certain that is.
fn reading(cost: Cost, name: &str, period: Option<f64>) -> Reading {
    let (weight, count) = (cost.weight as f64, cost.samples as f64);
    match period {
        _ if name == WaitKind::Cpu.frame_name() => Reading { queued: weight, ..Reading::timed(weight, count) },
        Some(period) if !is_wait(name) => Reading::sampled(weight, period),
        _ => Reading::timed(weight, count),
    }
}
