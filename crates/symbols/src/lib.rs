//! Address spaces, stack unwinding and symbol look-up. This crate knows no recording format.
//!
//! An [`AddressSpace`] says which module held an address at a given time. [`Binaries`] finds and opens the file behind
//! each module, once and only when needed. An [`Unwinder`] uses both to turn registers and a copy of the stack into
//! addresses, and [`Binaries::name_locations`] gives each distinct address its functions and lines.

mod address_space;
mod api;

pub use address_space::{AddressSpace, Mapping, Region};
pub use api::*;
