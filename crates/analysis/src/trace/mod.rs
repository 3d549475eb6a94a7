//! Figures about a trace: how CPUs were clocked, how frames fared, and where slices spent their time.

mod flame;
mod graphics;
mod residency;
mod slices;

use proftrace_model::{Nanos, Recording};

pub use flame::{SLICE_EVENT, add_slice_event};
pub use graphics::{FrameStats, GpuStage, JankyFrame, frame_stats, gpu_stages};
pub use residency::{Residency, residency};
pub use slices::{SliceStats, marker_window, slice_stats};

/// When the counters and slices that have no end are taken to end.
fn trace_end(recording: &Recording) -> Nanos {
    recording.span.as_ref().map_or(0, |span| span.end)
}

/// Sums saturate, because a file can hold any times.
#[inline]
fn add(sum: &mut Nanos, duration: Nanos) {
    *sum = sum.saturating_add(duration);
}
