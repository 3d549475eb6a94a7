use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use proftrace_analysis::annotate::SourceSearch;
use proftrace_report::annotate::Annotation;
use proftrace_symbols::{Binaries, SearchOptions};

use crate::input::{InputOptions, display_name};
use crate::output;

/// Show a function's cost by source line and by instruction
#[derive(Debug, clap::Args)]
pub struct Annotate {
    /// The function; part of its name is enough
    function: String,
    /// A profile; - is standard input
    #[arg(default_value = "perf.data")]
    file: PathBuf,
    /// A folder that holds the source files as they were compiled (repeatable)
    #[arg(long, value_name = "DIR")]
    source: Vec<PathBuf>,
    /// Show only source lines
    #[arg(long, conflicts_with = "all")]
    no_instructions: bool,
    /// Show every instruction, not only those near samples
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: InputOptions,
}

impl Annotate {
    pub fn run(self) -> Result<()> {
        if let Some(missing) = self.source.iter().find(|folder| !folder.is_dir()) {
            bail!("the --source folder {} does not exist", missing.display());
        }
        let recording = self.input.load(&self.file)?;
        let measure = self.input.measure(&recording, &self.file)?;
        let sources = SourceSearch {
            folders: [&*self.source, &self.input.sympath].concat(),
            built_by: self.file.metadata().and_then(|metadata| metadata.modified()).ok(),
            confined_to: None,
        };
        let mut binaries =
            Binaries::new(SearchOptions { sympaths: self.input.sympath.clone(), ..SearchOptions::default() });
        binaries.track(&recording.profile.modules);
        let binaries = (!self.no_instructions).then_some(&binaries);
        let mut annotation = Annotation::new(&recording, &measure, &self.function, &sources, binaries)
            .with_context(|| display_name(&self.file))?;
        annotation.all = self.all;
        output::print(&annotation, self.json)
    }
}
