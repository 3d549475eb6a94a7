//! Shows results: reports for the terminal and as JSON, folded stacks and flame graphs.

mod info;
mod table;
pub mod trace;
mod trust;
mod units;

pub use info::Info;
pub use table::printable;
pub use trust::Trust;
