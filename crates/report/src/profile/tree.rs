//! The call tree, down to the branches that matter.

use std::fmt;

use proftrace_analysis::{CallTree, Direction, NodeId, StackCosts};
use proftrace_model::Recording;
use serde::Serialize;

use super::{Scale, label};
use crate::table::TextTable;

/// Deeper lines stop moving right, and state their depth instead.
const MAX_INDENT: usize = 40;

/// Nodes in depth-first order. A flat list keeps JSON readers from recursing as deep as the program did.
#[derive(Debug, Serialize)]
pub struct Tree {
    tree: Vec<Line>,
    #[serde(skip)]
    direction: Direction,
    min_percent: f64,
}

#[derive(Debug, Serialize)]
struct Line {
    depth: usize,
    name: String,
    #[serde(rename = "self")]
    own: i64,
    total: i64,
    total_samples: i64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    inlined: bool,
}

impl Tree {
    pub fn new(recording: &Recording, costs: &StackCosts, direction: Direction, min_percent: f64) -> Self {
        let tree = CallTree::new(&recording.profile, costs, direction);
        let least = tree.nodes[NodeId::ROOT].total.weight.unsigned_abs() as f64 * min_percent / 100.0;
        let mut lines = Vec::new();
        let Ok(()) = tree.walk(|id, depth| {
            let node = &tree.nodes[id];
            let shown = node.total.weight.unsigned_abs() as f64 >= least;
            // In an inverted tree, the time of the first level is the functions' own.
            let own = match direction {
                Direction::TopDown => node.own.weight,
                Direction::Inverted if depth == 0 => node.total.weight,
                Direction::Inverted => 0,
            };
            lines.extend(shown.then(|| Line {
                depth,
                name: tree.name(recording, id).into_owned(),
                own,
                total: node.total.weight,
                total_samples: node.total.samples,
                inlined: node.inlined,
            }));
            Ok::<_, !>(shown)
        });
        Self { tree: lines, direction, min_percent }
    }

    pub fn write(&self, scale: &Scale, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading = if self.direction == Direction::TopDown {
            "Function, then its callees"
        } else {
            "Function, then its callers"
        };
        let mut table = TextTable::new(&[">Total", ">", ">Self", heading]);
        for line in &self.tree {
            let own = if line.own == 0 { String::new() } else { crate::units::percent(line.own, scale.total) };
            let depth = if line.depth > MAX_INDENT { format!("[{}] ", line.depth) } else { String::new() };
            let name = format!("{}{depth}{}", "  ".repeat(line.depth.min(MAX_INDENT)), label(&line.name, line.inlined));
            table.row(scale.cells(line.total).into_iter().chain([own, name]));
        }
        write!(out, "\n{table}")?;
        if self.min_percent > 0.0 {
            writeln!(out, "  Branches under {}% are left out; --min-percent 0 shows all", self.min_percent)?;
        }
        Ok(())
    }
}
