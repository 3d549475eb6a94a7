use std::path::PathBuf;

use anyhow::Result;

use crate::files::DEFAULT_FILE;
use crate::input::InputOptions;
use crate::output;
use crate::status_line::Activity;

/// Say what a file holds, and what is wrong with it
#[derive(Debug, clap::Args)]
pub struct Info {
    /// A profile or trace; - is standard input
    #[arg(default_value = DEFAULT_FILE)]
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: InputOptions,
}

impl Info {
    pub fn run(mut self) -> Result<()> {
        self.input.totals_only = true;
        let recording = self.input.load(&self.file)?;
        let _activity = Activity::begin("Adding up");
        output::print(&proftrace_report::Info::new(&recording), self.json)
    }
}
