//! SQL over recordings, on DataFusion.
//!
//! A [`Session`] holds one recording or many. Its tables (`tables`) are lists of columns that are read from the model a
//! batch at a time (`column`, `scan`), so nothing is stored twice. `dialect` and `functions` carry over the habits of
//! Perfetto's users, and `span_join` intersects intervals. No statement can read or write a file.
//!
//! A query runs on one thread, which makes the order of its rows and its sums of floats repeatable.

mod arithmetic;
mod catalog;
mod cell;
mod column;
mod dialect;
mod error;
mod functions;
mod output;
mod overflow;
mod scan;
mod session;
mod source;
mod span_join;
mod substring;
mod tables;
mod values;
mod window;

pub use arrow;
pub use cell::Cell;
pub use dialect::is_complete;
pub use error::{Error, Place, Result};
pub use output::{write_csv, write_json, write_parquet, write_table};
pub use session::{ColumnInfo, Preview, Rows, Session, Stop, TableInfo};
pub use tables::schema_page;
