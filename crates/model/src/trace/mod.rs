//! Events on a timeline: kernel events, scheduling, slices, counters and flows.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::{Nanos, Selection, Strings, Tasks};

#[derive(Clone, Debug, Default)]
pub struct Trace {}

impl Trace {
    pub fn is_empty(&self) -> bool {
        true
    }

    /// From the first event to the last.
    pub fn span(&self) -> Option<Range<Nanos>> {
        None
    }

    /// Drops what lies outside the selection.
    pub fn narrow(&mut self, _selection: &Selection, _tasks: &Tasks) {}

    /// How many kernel events of each name there are.
    pub fn event_counts(&self, _strings: &Strings) -> BTreeMap<String, u64> {
        BTreeMap::new()
    }

    pub fn slice_count(&self) -> usize {
        0
    }
}
