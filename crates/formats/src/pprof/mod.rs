//! pprof, the protobuf profile of Go and of most continuous profilers.

mod gzip;
mod labels;
mod read;
mod rows;
mod schema;
mod sniff;
mod tables;
mod write;

pub(crate) use read::read;
pub(crate) use sniff::sniff;
pub(crate) use write::default_event;
pub use write::{write, write_uncompressed};
