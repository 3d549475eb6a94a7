use std::path::PathBuf;

use anyhow::Result;

use crate::input::InputOptions;
use crate::output;

/// Show where the time went
#[derive(Debug, clap::Args)]
pub struct Report {
    /// A profile or trace; - is standard input
    #[arg(default_value = "perf.data")]
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: InputOptions,
}

impl Report {
    pub fn run(self) -> Result<()> {
        let recording = self.input.load(&self.file)?;
        output::print(&proftrace_report::trace::TraceReport::new(&recording, 20), self.json)
    }
}
