//! The costs of one scope, and the views of them.

use std::cmp::Reverse;
use std::sync::{Arc, OnceLock};

use proftrace_analysis::{Breakdown, CallTree, Cost, Direction, Measure, Neighbours, NodeId, Row, StackCosts, Weight};
use proftrace_model::{FunctionId, ModuleId, Recording, Selection, WaitKind};
use serde::Serialize;

use super::{Figures, Flame, FlameAnswer, FlameQuestion, Tree};

pub struct Sums {
    pub(super) recording: Arc<Recording>,
    pub(super) measure: Measure,
    pub(super) costs: StackCosts,
    total: Cost,
    /// Whether no cost is negative and their sum is exact, so that a node is as wide as its total.
    totals_are_widths: bool,
    /// Top-down, then inverted.
    trees: [OnceLock<(CallTree, Flame)>; 2],
    functions: OnceLock<Breakdown<FunctionId>>,
}

#[derive(Debug, Serialize)]
pub struct Functions<'a> {
    total: i64,
    rows: Vec<FunctionRow<'a>>,
    /// How many cheaper functions were left out.
    omitted: usize,
}

#[derive(Debug, Serialize)]
struct FunctionRow<'a> {
    name: &'a str,
    module: &'a str,
    own: i64,
    total: i64,
    inlined: bool,
}

#[derive(Debug, Serialize)]
pub struct Calls<'a> {
    whole: i64,
    own: i64,
    total: i64,
    modules: Vec<&'a str>,
    callers: Vec<(&'a str, i64)>,
    callees: Vec<(&'a str, i64)>,
}

impl Sums {
    pub(super) fn new(recording: Arc<Recording>, measure: Measure, selection: &Selection) -> Self {
        let profile = &recording.profile;
        let are_stretches = measure.events.iter().any(|&index| profile.events[index].derived);
        let mut costs: StackCosts = vec![Cost::default(); profile.stacks.len()].into();
        for (sample, cost) in measure.samples(profile).filter(|(sample, _)| selection.has_thread(sample.thread)) {
            if !are_stretches {
                costs[sample.stack] += if selection.has_time(sample.time) { cost } else { Cost::default() };
            } else if let Some(kept) = selection.clip(sample.time..sample.time.saturating_add(sample.weight)) {
                let weight = if measure.weight == Weight::Period { kept.end - kept.start } else { cost.weight };
                costs[sample.stack] += Cost { weight, ..cost };
            }
        }
        let total: Cost = costs.iter().copied().sum();
        let totals_are_widths = total.weight < i64::MAX && costs.iter().all(|cost| cost.weight >= 0);
        Self {
            recording,
            measure,
            costs,
            total,
            totals_are_widths,
            trees: Default::default(),
            functions: OnceLock::new(),
        }
    }

    /// What one pass over the profile has to visit.
    pub fn size(&self) -> usize {
        self.costs.len() + self.recording.profile.locations.len() + 1
    }

    pub(super) fn flame(&self, question: &FlameQuestion) -> FlameAnswer {
        let (tree, flame) = self.trees[usize::from(question.inverted)].get_or_init(|| {
            let direction = if question.inverted { Direction::Inverted } else { Direction::TopDown };
            let tree = CallTree::new(&self.recording.profile, &self.costs, direction);
            let flame = Flame::new(&NamedTree { tree: &tree, sums: self });
            (tree, flame)
        });
        flame.answer(&NamedTree { tree, sums: self }, question)
    }

    fn name(&self, function: FunctionId) -> &str {
        &self.recording.strings[self.recording.profile.functions[function].name]
    }

    fn module(&self, function: FunctionId) -> &str {
        match self.recording.profile.functions[function].module {
            ModuleId::UNKNOWN => "",
            module => self.recording.profile.modules[module].name(),
        }
    }

    /// The functions of exactly that name, in any module.
    pub(super) fn named(&self, name: &str) -> Vec<FunctionId> {
        let (name, functions) = (self.recording.strings.find(name), &self.recording.profile.functions);
        functions.ids().filter(|&id| Some(functions[id].name) == name).collect()
    }

    /// Up to `limit` matching rows, half of them the largest by own cost and the rest by total.
    fn costliest(&self, search: &str, limit: usize) -> (Vec<&Row<FunctionId>>, usize) {
        let all = self.functions.get_or_init(|| Breakdown::by_function(&self.recording.profile, &self.costs));
        let search = search.to_lowercase();
        let matches = |row: &&Row<FunctionId>| search.is_empty() || self.name(row.key).to_lowercase().contains(&search);
        let mut rows: Vec<_> = all.rows.iter().filter(matches).collect();
        let omitted = rows.len().saturating_sub(limit);
        if omitted > 0 {
            rows[limit.div_ceil(2)..].sort_by_key(|row| Reverse(row.total.weight.unsigned_abs()));
            rows.truncate(limit);
        }
        (rows, omitted)
    }

    pub fn costliest_names(&self, limit: usize) -> Vec<&str> {
        self.costliest("", limit).0.iter().map(|row| self.name(row.key)).collect()
    }

    pub fn functions(&self, search: &str, limit: usize) -> Functions<'_> {
        let (rows, omitted) = self.costliest(search, limit);
        let rows = rows.iter().map(|row| FunctionRow {
            name: self.name(row.key),
            module: self.module(row.key),
            own: row.own.weight,
            total: row.total.weight,
            inlined: row.inlined,
        });
        Functions { total: self.total.weight, rows: rows.collect(), omitted }
    }

    pub fn calls(&self, name: &str) -> Calls<'_> {
        let functions = self.named(name);
        let Neighbours { own, total, callers, callees } =
            Neighbours::of(&self.recording.profile, &self.costs, &functions);
        let [callers, callees] =
            [callers, callees].map(|list| list.iter().map(|&(id, cost)| (self.name(id), cost.weight)).collect());
        let mut modules: Vec<_> = functions.iter().map(|&id| self.module(id)).filter(|name| !name.is_empty()).collect();
        modules.dedup();
        Calls { whole: self.total.weight, own: own.weight, total: total.weight, modules, callers, callees }
    }
}

struct NamedTree<'a> {
    tree: &'a CallTree,
    sums: &'a Sums,
}

impl Tree for NamedTree<'_> {
    fn node_count(&self) -> usize {
        self.tree.nodes.len()
    }

    fn parent(&self, node: NodeId) -> NodeId {
        self.tree.nodes[node].parent
    }

    fn children(&self, node: NodeId) -> &[NodeId] {
        self.tree.children(node)
    }

    fn name(&self, node: NodeId) -> &str {
        self.tree.nodes[node].function.map_or("", |function| self.sums.name(function))
    }

    /// A profile of differences has negative costs, which must be seen too.
    fn own_width(&self, node: NodeId) -> f64 {
        self.tree.nodes[node].own.weight.unsigned_abs() as f64
    }

    fn whole_width(&self, node: NodeId) -> Option<f64> {
        self.sums.totals_are_widths.then(|| self.tree.nodes[node].total.weight as f64)
    }

    fn may_wait(&self) -> bool {
        WaitKind::ALL.iter().any(|kind| self.sums.recording.strings.find(kind.frame_name()).is_some())
    }

    fn figures(&self, node: NodeId) -> (&str, Figures) {
        let node = &self.tree.nodes[node];
        let module = match node.function {
            _ if node.in_several_modules => "several modules",
            function => function.map_or("", |function| self.sums.module(function)),
        };
        (module, Figures::Cost(node.total.weight, node.own.weight, node.total.samples, node.inlined))
    }
}
