use std::path::PathBuf;

use anyhow::Result;

use crate::input::InputOptions;
use crate::output;

/// Say what a file holds, and what is wrong with it
#[derive(Debug, clap::Args)]
pub struct Info {
    /// A profile or trace; - is standard input
    #[arg(default_value = "perf.data")]
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: InputOptions,
}

impl Info {
    pub fn run(self) -> Result<()> {
        let recording = self.input.load(&self.file)?;
        output::print(&proftrace_report::Info::new(&recording), self.json)
    }
}
