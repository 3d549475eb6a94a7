//! Address spaces, stack unwinding and symbol look-up. This crate knows no recording format.
//!
//! An [`AddressSpace`] says which module held an address at a given time. [`Binaries`] finds and opens the file behind
//! each module, once and only when needed. An [`Unwinder`] uses both to turn registers and a copy of the stack into
//! addresses, and [`Binaries::name_locations`] gives each distinct address its functions and lines.
//!
//! Three kinds of address occur: one *in the process*, an *offset* in a file, and a *linked* address, which is the one
//! that the ELF file's own tables use.

mod address_space;
mod binaries;
mod elf;
mod go;
mod host;
mod names;
mod search;
mod unwind;

pub use address_space::{AddressSpace, Mapping, Region};
pub use binaries::Binaries;
pub use elf::{ElfDescription, ElfHeader, ElfSymbol, Image, Section, Segment, describe_elf, starts_threads_in_libc};
pub use host::running_kernel_build_id;
pub use names::{Extent, SymbolTable, demangle};
pub use search::SearchOptions;
pub use unwind::{Snapshot, Unwinder, UnwoundFrame};
