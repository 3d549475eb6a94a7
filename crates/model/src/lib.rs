//! The tables that hold any profile or trace. This crate knows no file format and does no I/O.
//!
//! A [`Recording`] is what every reader produces and every report consumes. It holds a [`Profile`] (samples and
//! their stacks), a [`trace::Trace`] (events on a timeline), the [`Tasks`] that both refer to, and the [`Problems`]
//! that limit how far it can be trusted.

mod clocks;
mod in_order;
mod merge;
mod modules;
pub mod pages;
mod problems;
mod profile;
mod recording;
mod samples;
mod selection;
mod stacks;
mod strings;
mod table;
mod tasks;
pub mod trace;
mod wall;

pub use clocks::{Clock, Clocks, NANOS_PER_SECOND, Nanos, covering};
pub use in_order::{PerThread, map_in_order};
pub use modules::{Arch, BuildId, Module, ModuleId, ModuleKind, Modules, Placement};
pub use problems::{Gap, Problem, Problems, Severity};
pub use profile::{CUT_STACK_ROOT, Frame, Function, FunctionId, Location, LocationId, Profile};
pub use recording::{Format, Recording};
pub use samples::{Event, Label, LabelSetId, LabelValue, NO_CPU, Sample, Samples, Sampling, Unit};
pub use selection::Selection;
pub use stacks::{DistinctStacks, StackEnd, StackId, Stacks};
pub use strings::{StringId, Strings};
pub use table::{Id, Table};
pub use tasks::{Pid, Process, ProcessId, Tasks, Thread, ThreadId};
pub use wall::{CRITICAL_PATH_EVENT, Moment, Observation, Span, WALL_EVENT, WaitKind, Waker, Wall};
