#![allow(unused)]
use proftrace_model::{Nanos, Recording};
use std::ops::Range;

/// The name of the event that [`add_slice_event`] adds.
pub const SLICE_EVENT: &str = "slices";

/// Adds the slices to the profile as an event, each nesting a stack weighed by self time, for flame graphs.
pub fn add_slice_event(recording: &mut Recording) {}

/// When the first slice of that name ran.
pub fn marker_window(recording: &Recording, name: &str) -> Option<Range<Nanos>> {
    None
}
