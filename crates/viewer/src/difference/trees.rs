//! The paths of a comparison, as a flame graph reads them.

use proftrace_analysis::NodeId;
use proftrace_analysis::diff::{Change, InvertedPaths, Paths};

use crate::profile::{Figures, Tree};

pub fn figures(change: Change) -> Figures {
    Figures::Change(change.before.round(), change.after.round(), change.noise.round(), change.is_significant())
}

/// That of the larger side, so that removed code shows too.
fn width([before, after]: [f64; 2]) -> f64 {
    before.abs().max(after.abs())
}

impl Tree for Paths {
    fn node_count(&self) -> usize {
        self.nodes.len()
    }

    fn parent(&self, node: NodeId) -> NodeId {
        self.nodes[node].parent
    }

    fn children(&self, node: NodeId) -> &[NodeId] {
        &self.children[node]
    }

    fn name(&self, node: NodeId) -> &str {
        &self.names[self.nodes[node].name]
    }

    fn own_width(&self, node: NodeId) -> f64 {
        width(self.own_means(node))
    }

    fn figures(&self, node: NodeId) -> (&str, Figures) {
        ("", figures(self.total(node)))
    }
}

/// The paths hold the names.
pub struct Inverted<'a>(pub &'a Paths, pub &'a InvertedPaths);

impl Tree for Inverted<'_> {
    fn node_count(&self) -> usize {
        self.1.nodes.len()
    }

    fn parent(&self, node: NodeId) -> NodeId {
        self.1.nodes[node].parent
    }

    fn children(&self, node: NodeId) -> &[NodeId] {
        &self.1.children[node]
    }

    fn name(&self, node: NodeId) -> &str {
        &self.0.names[self.1.nodes[node].name]
    }

    fn own_width(&self, node: NodeId) -> f64 {
        let own = self.1.own(node);
        width([own.before, own.after])
    }

    fn figures(&self, node: NodeId) -> (&str, Figures) {
        ("", figures(self.1.total(node)))
    }
}
