use std::path::PathBuf;

use anyhow::Result;
use proftrace_formats::{firefox, perfetto, pprof};

use crate::input::InputOptions;
use crate::output;

/// Convert a profile or trace for another tool
#[derive(Debug, clap::Args)]
pub struct Export {
    /// A profile or trace; - is standard input
    #[arg(default_value = "perf.data")]
    file: PathBuf,
    #[arg(long, value_enum)]
    to: Target,
    #[arg(short, long)]
    output: Option<PathBuf>,
    #[command(flatten)]
    input: InputOptions,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Target {
    Pprof,
    Perfetto,
    Firefox,
}

impl Export {
    pub fn run(self) -> Result<()> {
        let recording = self.input.load(&self.file)?;
        output::write_to(self.output.as_deref(), |out| {
            Ok(match self.to {
                Target::Pprof => pprof::write(&recording, out),
                Target::Perfetto => perfetto::write(&recording, out),
                Target::Firefox => firefox::write(&recording, out),
            }?)
        })
    }
}
