//! Figures derived from a recording. Nothing here knows where the recording came from or how results are shown.
//!
//! For profiles, a [`Measure`] picks the samples and sums them by stack. [`Breakdown`], [`CallTree`] and
//! [`Neighbours`] are views of those sums, and [`audit`] says how much of them rests on incomplete stacks.

pub mod annotate;
mod audit;
mod breakdown;
mod call_tree;
pub mod diff;
mod measure;
mod neighbours;
pub mod trace;
pub mod waits;

pub use audit::audit;
pub use breakdown::{Breakdown, Row, SourceLine};
pub use call_tree::{CallTree, ChildIndex, Children, Direction, Node, NodeId};
pub use measure::{Cost, Measure, MeasureError, StackCosts, Weight};
pub use neighbours::{Neighbours, find_functions};
