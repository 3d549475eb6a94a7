//! Two sides of a comparison.

use proftrace_analysis::NodeId;
use proftrace_analysis::diff::{Difference, Paths};
use proftrace_report::diff::DiffReport;

use crate::profile::{EventChoice, Figures, Flame, FlameAnswer, FlameQuestion, Tree};

pub struct Compared {
    names: [String; 2],
    difference: Difference,
    flame: Option<Flame>,
}

impl Compared {
    pub fn new(names: [String; 2], difference: Difference) -> Self {
        Self { names, flame: difference.profile.as_ref().map(|profile| Flame::new(&profile.paths)), difference }
    }

    pub fn events(&self) -> Vec<EventChoice> {
        let name = &self.difference.sides[0].event;
        self.difference.profile.iter().map(|profile| EventChoice::new(name.clone(), &profile.unit, false)).collect()
    }

    pub fn flame(&self, question: &FlameQuestion) -> Result<FlameAnswer, String> {
        let both = self.flame.as_ref().zip(self.difference.profile.as_ref());
        let (flame, profile) = both.ok_or("A flame graph needs stacks or slices on both sides.")?;
        Ok(flame.answer(&profile.paths, question))
    }

    pub fn report(&self) -> DiffReport<'_> {
        DiffReport { difference: &self.difference, names: self.names.clone(), limit: usize::MAX, all: true }
    }
}

impl Tree for Paths {
    fn node_count(&self) -> usize {
        self.nodes.len()
    }

    fn parent(&self, node: NodeId) -> NodeId {
        self.nodes[node].parent
    }

    fn children(&self, node: NodeId) -> &[NodeId] {
        &self.nodes[node].children
    }

    fn name(&self, node: NodeId) -> &str {
        &self.names[self.nodes[node].name]
    }

    /// That of the larger side, so that removed code shows too.
    fn own_width(&self, node: NodeId) -> f64 {
        let own = self.nodes[node].own;
        own.before.abs().max(own.after.abs())
    }

    fn figures(&self, node: NodeId) -> (&str, Figures) {
        let change = self.nodes[node].total;
        (
            "",
            Figures::Change(change.before.round(), change.after.round(), change.noise.round(), change.is_significant()),
        )
    }
}
