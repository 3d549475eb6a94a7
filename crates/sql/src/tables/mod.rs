//! What each table holds. Where Perfetto has a table, its name and main columns are Perfetto's.

mod kernel;
mod profile;
mod scheduling;
mod summary;
mod tasks;
mod timeline;
mod tracks;

use std::fmt::Write;
use std::sync::Arc;

pub use kernel::{event_names, event_table};
pub use profile::{Callsites, StackFrame};
use proftrace_model::NO_CPU;
pub use scheduling::{Runs, States};
pub use timeline::{ArgRow, arg_sets};

use crate::Session;
use crate::column::Table;
use crate::source::Source;

/// Describes a table. A few choose the types of their columns by what the files hold.
pub type Define = fn(&str, &[Arc<Source>]) -> Table;

/// The tables that every session has.
pub const TABLES: &[(&str, Define)] = &[
    ("process", tasks::process),
    ("thread", tasks::thread),
    ("sched", scheduling::sched),
    ("thread_state", scheduling::thread_state),
    ("slice", timeline::slice),
    ("thread_slice", timeline::thread_slice),
    ("args", timeline::args),
    ("flow", timeline::flow),
    ("counter", timeline::counter),
    ("track", tracks::track),
    ("thread_track", tracks::track),
    ("process_track", tracks::track),
    ("gpu_track", tracks::track),
    ("counter_track", tracks::track),
    ("thread_counter_track", tracks::track),
    ("process_counter_track", tracks::track),
    ("cpu_counter_track", tracks::track),
    ("gpu_counter_track", tracks::track),
    ("actual_frame_timeline_slice", timeline::frames),
    ("expected_frame_timeline_slice", timeline::frames),
    ("android_logs", timeline::android_logs),
    ("ftrace_event", kernel::ftrace_event),
    ("sample", profile::sample),
    ("stack_frame", profile::stack_frame),
    ("sample_label", profile::sample_label),
    ("perf_sample", profile::perf_sample),
    ("stack_profile_callsite", profile::callsite),
    ("stack_profile_frame", profile::frame),
    ("stack_profile_mapping", profile::mapping),
    ("trace_bounds", summary::trace_bounds),
    ("metadata", summary::metadata),
    ("stats", summary::stats),
];

/// Other names that Perfetto's queries use.
pub const ALIASES: &[(&str, &str)] = &[("sched_slice", "sched"), ("slices", "slice")];

#[inline]
fn known_cpu(cpu: u32) -> Option<i64> {
    (cpu != NO_CPU).then_some(cpu.into())
}

/// The manual's page on the tables, in Markdown.
pub fn schema_page() -> String {
    let mut page = String::from(
        "# SQL tables\n\n<!-- Written by `proftrace query --schema`. -->\n\n\
         Times are nanoseconds. Each kernel event also has a table of its own; see [SQL](sql.md).\n",
    );
    let session = Session::new(Arc::default());
    for table in session.table_names().iter().filter_map(|name| session.describe(name)) {
        _ = write!(page, "\n## {}\n\n{}\n\n| Column | Type | Meaning |\n|---|---|---|\n", table.name, table.about);
        for column in &table.columns {
            _ = writeln!(page, "| `{}` | {} | {} |", column.name, column.kind, column.about);
        }
    }
    page
}
