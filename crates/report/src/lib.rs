//! Shows results: reports for the terminal and as JSON, folded stacks and flame graphs.

pub mod annotate;
mod browser;
pub mod diff;
mod flame_graph;
mod folded;
mod info;
mod profile;
mod report;
mod table;
pub mod trace;
mod trust;
pub mod units;
mod wall;

pub use browser::BrowserReport;
pub use flame_graph::write_flame_graph;
pub use folded::write_folded;
pub use info::Info;
pub use profile::{Grouping, ProfileReport, View, ViewError, choose_function};
pub use report::Report;
pub use table::{TextTable, printable};
pub use trust::Trust;
pub use wall::WallReport;
