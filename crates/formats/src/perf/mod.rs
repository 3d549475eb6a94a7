//! perf.data, as written by Linux perf, simpleperf, hiperf and proftrace.
//!
//! `file` and `records` know the frame, `sample` and `sideband` the records, and `machine` their meaning. `read` runs
//! the steps. The recorder uses the same parsers on what the kernel sends, and `writer` to store it.

pub mod abi;
mod attr;
mod chain;
mod decode;
pub mod dump;
mod embedded;
pub mod encode;
mod events;
mod features;
mod file;
mod hiperf;
mod index;
pub mod jit;
mod join;
mod location_index;
mod losses;
mod machine;
mod merge;
mod private_section;
mod read;
mod records;
mod sample;
mod sideband;
mod simpleperf;
mod symbol_files;
mod waiting;
mod writer;

pub use attr::{ATTR_BYTES, Attr, generic_events};
pub use chain::ChainUnwinder;
pub use embedded::name_and_encode;
pub use events::{EventDescription, Events, Trailer};
pub(crate) use file::sniff;
pub use machine::{KERNEL_PATH, Machine, VDSO_PATH};
pub(crate) use read::read;
pub use records::Record;
pub use sample::{Mode, SampleRecord, Words};
pub use sideband::{Change, Mmap, PROT_EXEC, Sideband, Task};
pub use waiting::{OUTSIDE_WAKING_EVENT, POLLED_EVENTS, add_off_cpu_time};
pub use writer::{Features, FileWriter};
