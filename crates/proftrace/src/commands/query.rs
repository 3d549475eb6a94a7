#[cfg(feature = "sql")]
mod engine;
#[cfg(feature = "sql")]
mod prompt;

use std::path::PathBuf;

#[cfg(feature = "sql")]
pub use engine::export_parquet;

use crate::input::InputOptions;

#[cfg(not(feature = "sql"))]
const NOT_BUILT: &str = "this build leaves out SQL and Parquet; build it again with `--features sql`";

/// Run SQL over the tables of one file or many
#[derive(Debug, clap::Args)]
#[command(override_usage = "proftrace query [OPTIONS] <FILE>... [SQL]")]
pub struct Query {
    /// Profiles, traces, folders or patterns such as 'runs/**/*.pftrace', and then the SQL. Without SQL, it is read from a
    /// prompt or from standard input
    #[arg(value_name = "FILE", required_unless_present = "schema")]
    arguments: Vec<PathBuf>,
    /// Read the SQL from a file
    #[arg(short, long, value_name = "FILE", group = "job")]
    query_file: Option<PathBuf>,
    /// List the tables that have rows, with their columns
    #[arg(long, group = "job")]
    tables: bool,
    /// Explain one table's columns
    #[arg(long, value_name = "TABLE", group = "job")]
    columns: Option<String>,
    /// Print the manual's page on the tables
    #[arg(long, group = "job", conflicts_with = "arguments")]
    schema: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    input: InputOptions,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Table,
    Csv,
    Json,
}

#[cfg(not(feature = "sql"))]
impl Query {
    pub fn run(self) -> anyhow::Result<()> {
        anyhow::bail!(NOT_BUILT)
    }
}

#[cfg(not(feature = "sql"))]
pub fn export_parquet(_: &InputOptions, _: &std::path::Path, _: Option<&std::path::Path>) -> anyhow::Result<()> {
    anyhow::bail!(NOT_BUILT)
}
