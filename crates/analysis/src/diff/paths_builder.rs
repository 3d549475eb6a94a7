//! Merges one run after another into [`Paths`], under names that survive a rebuild.

use std::collections::BTreeSet;

use proftrace_model::{Function, FunctionId, Id, Recording, StringId, Strings, Table, WaitKind};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::names::{library_name, only_program, stable_name};
use super::noise::{Judge, Reading, Summary};
use super::paths::{Amounts, summaries};
use super::{FunctionChange, PathNode, Paths, Side, is_wait};
use crate::call_tree::{ChildIndex, build_parts, under_root};
use crate::{Children, Cost, Direction, NodeId, StackCosts};

pub struct PathsBuilder {
    names: Strings,
    kernel_names: FxHashSet<StringId>,
    nodes: Table<NodeId, PathNode>,
    children: ChildIndex,
    /// The stable name of each name seen so far, since later runs repeat most of them.
    seen: FxHashMap<String, StringId>,
    program: Option<StringId>,
    /// Each run's own amount by node. Nodes that later runs added are past its end.
    runs: Vec<(Side, Vec<Reading>)>,
}

impl Default for PathsBuilder {
    fn default() -> Self {
        let (names, kernel_names, children, seen, program, runs) = Default::default();
        Self { names, kernel_names, nodes: vec![Default::default()].into(), children, seen, program, runs }
    }
}

impl PathsBuilder {
    /// `period` is what one sample is worth, or `None` if every amount was timed.
    pub fn add(&mut self, side: Side, recording: &Recording, costs: &StackCosts, period: Option<f64>) {
        let profile = &recording.profile;
        let program = only_program(profile);
        let mut names: Table<FunctionId, Option<StringId>> = vec![None; profile.functions.len()].into();
        let by_name = |function: &Function| Weighing::of(&recording.strings[function.name], period);
        let weighings: Table<FunctionId, _> = profile.functions.iter().map(by_name).collect();
        let mut own = Vec::new();
        build_parts(profile, Direction::TopDown, &under_root(costs), |part| {
            let mut merged: Table<NodeId, NodeId> = Vec::with_capacity(part.links.len()).into();
            for link in part.links.iter() {
                merged.push(link.function.map_or(part.top, |function| {
                    let row = &profile.functions[function];
                    let name =
                        *names[function].get_or_insert_with(|| self.name(recording, row, Some(row.module) == program));
                    self.child(merged[link.parent], name)
                }));
            }
            let mut costs: Table<NodeId, Cost> = vec![Cost::default(); part.links.len()].into();
            part.ends.iter().for_each(|&(node, cost)| costs[node] += cost);
            own.resize(self.nodes.len(), Reading::default());
            for (node, &cost) in costs.entries().filter(|(_, cost)| !cost.is_zero()) {
                let weighing =
                    part.links[node].function.map_or(Weighing::of("", period), |function| weighings[function]);
                own[merged[node].index()] += weighing.reading(cost);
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
        if self.nodes[parent].name == name {
            return parent;
        }
        self.children.find_or_add(parent, name, || self.nodes.push(PathNode { parent, name }))
    }

    /// For each node, whether no ancestor has its name, so that recursion counts once.
    fn outermost(&self, children: &Children) -> Table<NodeId, bool> {
        let mut outermost: Table<NodeId, bool> = vec![false; self.nodes.len()].into();
        let mut on_path = vec![false; self.names.iter().len()];
        let mut pending = vec![(NodeId::ROOT, true)];
        while let Some((node, entering)) = pending.pop() {
            if !std::mem::replace(&mut on_path[self.nodes[node].name.index()], entering) {
                outermost[node] = true;
                pending.push((node, false));
            }
            if entering {
                pending.extend(children[node].iter().map(|&child| (child, true)));
            }
        }
        outermost
    }

    fn by_node(&self, mut own: Vec<Reading>) -> Amounts {
        own.resize(self.nodes.len(), Reading::default());
        let mut total = own.clone();
        for (id, node) in self.nodes.entries().rev().filter(|&(id, _)| id != NodeId::ROOT) {
            let sum = total[id.index()];
            total[node.parent.index()] += sum;
        }
        Amounts { own, total }
    }

    fn by_name(&self, by_node: &Amounts, outermost: &Table<NodeId, bool>) -> Amounts {
        let [mut own, mut total] = [(); 2].map(|()| vec![Reading::default(); self.names.iter().len()]);
        for (id, node) in self.nodes.entries().rev().filter(|&(id, _)| id != NodeId::ROOT) {
            own[node.name.index()] += by_node.own[id.index()];
            total[node.name.index()] += if outermost[id] { by_node.total[id.index()] } else { Reading::default() };
        }
        Amounts { own, total }
    }

    /// `longest_scale` bounds the size of a run, which idle threads would otherwise inflate.
    pub fn finish(mut self, longest_scale: f64) -> (Paths, Vec<FunctionChange>) {
        let runs = std::mem::take(&mut self.runs).into_par_iter();
        let shape = || {
            let mut children = Children::new(&self.nodes, |node| node.parent);
            let outermost = self.outermost(&children);
            children.sort_by_key(|child| &self.names[self.nodes[child].name]);
            (children, outermost)
        };
        let add_up = || runs.map(|(side, own)| (side, self.by_node(own))).collect::<Vec<_>>();
        let ((children, outermost), runs) = rayon::join(shape, add_up);
        let by_name: Vec<_> = runs.par_iter().map(|(side, run)| (*side, self.by_name(run, &outermost))).collect();
        let Self { names, kernel_names, nodes, seen, .. } = self;
        let function_rows = |row| summaries(&by_name, row);

        let [_, whole] = summaries(&runs, NodeId::ROOT.index());
        let scale = whole.iter().map(|side| side.mean().abs()).fold(0.0, f64::max).min(longest_scale);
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

        let negligible = Judge::negligible(scale);
        let size = |run: &Amounts, row: usize| run.own[row].value.abs().max(run.total[row].value.abs());
        let is_large = |&row: &usize| runs.iter().any(|(_, run)| size(run, row) > negligible);
        let large: Vec<_> = (0..nodes.len()).into_par_iter().filter(is_large).map(NodeId::from_index).collect();
        let judge = Judge::new(large.iter().flat_map(|node| summaries(&runs, node.index())), scale, disturbance);
        (Paths { names, nodes, children, kernel_names, runs, large, judge }, functions)
    }
}

/// How the cost of the stacks that end in a function was measured, which tells how certain it is.
#[derive(Clone, Copy)]
enum Weighing {
    Sampled { period: f64 },
    Timed,
    WaitForCpu,
}

impl Weighing {
    fn of(function: &str, period: Option<f64>) -> Self {
        match period {
            _ if function == WaitKind::Cpu.frame_name() => Self::WaitForCpu,
            Some(period) if !is_wait(function) => Self::Sampled { period },
            _ => Self::Timed,
        }
    }

    fn reading(self, cost: Cost) -> Reading {
        let (weight, count) = (cost.weight as f64, cost.samples as f64);
        match self {
            Self::Sampled { period } => Reading::sampled(weight, period),
            Self::Timed => Reading::timed(weight, count),
            Self::WaitForCpu => Reading { queued: weight, ..Reading::timed(weight, count) },
        }
    }
}
