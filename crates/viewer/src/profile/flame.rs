//! The part of a flame graph that is wide enough to see.

use proftrace_analysis::NodeId;
use proftrace_model::{Table, WaitKind};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Scope;
use crate::names::NameList;

/// Running, and then each of [`WaitKind::ALL`].
const ACTIVITIES: usize = 1 + WaitKind::ALL.len();

/// A call tree or the paths of a comparison. A parent's id is below its children's.
pub trait Tree {
    fn node_count(&self) -> usize;
    fn parent(&self, node: NodeId) -> NodeId;
    fn children(&self, node: NodeId) -> &[NodeId];
    fn name(&self, node: NodeId) -> &str;
    /// Without the node's children.
    fn own_width(&self, node: NodeId) -> f64;
    /// With its children, if the tree has that at hand. It must do so for all nodes or for none.
    fn whole_width(&self, _node: NodeId) -> Option<f64> {
        None
    }
    /// False if no node is the marker of a wait.
    fn may_wait(&self) -> bool {
        true
    }
    /// With the name of its module, or an empty one.
    fn figures(&self, node: NodeId) -> (&str, Figures);
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Figures {
    /// Total, own, samples, and whether it was inlined.
    Cost(i64, i64, i64, bool),
    /// Before, after, noise, and whether the change is beyond it.
    Change(f64, f64, f64, bool),
}

#[derive(Debug, Default, Deserialize)]
pub struct FlameQuestion {
    pub scope: Scope,
    pub inverted: bool,
    /// The names that lead to the frame which fills the width.
    focus: Vec<String>,
    search: String,
    pixels: f64,
}

/// Depth, left, width, name, module, activity and figures.
#[derive(Debug, Serialize)]
struct Bar(usize, u64, u64, u32, u32, u8, Figures);

#[derive(Debug, Default, Serialize)]
pub struct FlameAnswer {
    names: NameList,
    /// Each parent comes right before its descendants.
    bars: Vec<Bar>,
    /// The name of each activity, or none if no stack waits.
    activities: Vec<&'static str>,
    /// The width under frames whose name holds the search, whether or not they can be seen.
    matched: f64,
    /// Whether frames were left out for being narrow.
    pruned: bool,
}

/// What drawing a tree needs beyond the tree.
pub struct Flame {
    /// Empty if the tree has them.
    widths: Table<NodeId, f64>,
    /// What most of each node's time went to. Empty if no stack waits.
    activities: Vec<u8>,
}

fn ids(tree: &impl Tree) -> impl DoubleEndedIterator<Item = NodeId> {
    (1..tree.node_count() as u32).map(NodeId)
}

impl Flame {
    pub fn new(tree: &impl Tree) -> Self {
        let mut widths = Table::default();
        if tree.whole_width(NodeId::ROOT).is_none() {
            widths = [NodeId::ROOT].into_iter().chain(ids(tree)).map(|id| tree.own_width(id)).collect();
            ids(tree).rev().for_each(|id| widths[tree.parent(id)] += widths[id]);
        }
        Self { widths, activities: if tree.may_wait() { main_activities(tree) } else { Vec::new() } }
    }

    fn width(&self, tree: &impl Tree, node: NodeId) -> f64 {
        tree.whole_width(node).unwrap_or_else(|| self.widths[node])
    }

    pub fn answer(&self, tree: &impl Tree, question: &FlameQuestion) -> FlameAnswer {
        let mut path = vec![NodeId::ROOT];
        for name in &question.focus {
            let Some(&child) = tree.children(path[path.len() - 1]).iter().find(|&&id| tree.name(id) == name) else {
                break;
            };
            path.push(child);
        }
        let narrowest = self.width(tree, path[path.len() - 1]) / question.pixels.max(1.0);
        let mut answer = FlameAnswer { matched: self.matched(tree, &question.search), ..FlameAnswer::default() };
        if !self.activities.is_empty() {
            answer.activities = ["[running]"].into_iter().chain(WaitKind::ALL.map(WaitKind::frame_name)).collect();
        }
        let mut pending = vec![(NodeId::ROOT, 0, 0.0)];
        while let Some((node, depth, mut left)) = pending.pop() {
            let (module, figures) = tree.figures(node);
            let [name, module] = [tree.name(node), module].map(|text| answer.names.position(text));
            let activity = self.activities.get(node.0 as usize).copied().unwrap_or(0);
            answer.bars.push(Bar(
                depth,
                left as u64,
                self.width(tree, node).ceil() as u64,
                name,
                module,
                activity,
                figures,
            ));
            let shown = path.get(depth + 1).map_or(tree.children(node), std::slice::from_ref);
            for (child, width) in shown.iter().map(|&child| (child, self.width(tree, child))).filter(|it| it.1 > 0.0) {
                if width >= narrowest {
                    pending.push((child, depth + 1, left));
                } else {
                    answer.pruned = true;
                }
                left += width;
            }
        }
        answer
    }

    fn matched(&self, tree: &impl Tree, search: &str) -> f64 {
        let search = search.to_lowercase();
        // Names are interned, so the address of one stands for its text.
        let mut verdicts = FxHashMap::default();
        let mut pending = if search.is_empty() { Vec::new() } else { tree.children(NodeId::ROOT).to_vec() };
        let mut sum = 0.0;
        while let Some(node) = pending.pop() {
            let name = tree.name(node);
            match *verdicts.entry((name.as_ptr(), name.len())).or_insert_with(|| name.to_lowercase().contains(&search))
            {
                true => sum += self.width(tree, node),
                false => pending.extend(tree.children(node)),
            }
        }
        sum
    }
}

/// A wait's marker is a stack's innermost frame, so it is a leaf of a top-down tree and tops a branch of an inverted one.
fn main_activities(tree: &impl Tree) -> Vec<u8> {
    let mut own: Table<NodeId, usize> = vec![0; tree.node_count()].into();
    for id in ids(tree) {
        let name = Some(tree.name(id)).filter(|name| name.starts_with('['));
        let marker = name.and_then(|name| WaitKind::ALL.iter().position(|kind| kind.frame_name() == name));
        own[id] = marker.map_or(own[tree.parent(id)], |position| position + 1);
    }
    if own.iter().all(|&activity| activity == 0) {
        return Vec::new();
    }
    let mut sums: Table<NodeId, [f64; ACTIVITIES]> = vec![[0.0; ACTIVITIES]; tree.node_count()].into();
    for id in ids(tree).rev() {
        sums[id][own[id]] += tree.own_width(id);
        let below = sums[id];
        sums[tree.parent(id)].iter_mut().zip(below).for_each(|(sum, part)| *sum += part);
    }
    let largest = |sums: &[f64; ACTIVITIES]| (0..ACTIVITIES).max_by(|&a, &b| sums[a].total_cmp(&sums[b])).unwrap_or(0);
    sums.iter().map(|sums| largest(sums) as u8).collect()
}
