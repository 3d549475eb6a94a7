use std::path::PathBuf;

use anyhow::{Context, Result};
use proftrace_analysis::annotate::SourceSearch;
use proftrace_report::annotate::Annotation;
use proftrace_symbols::{Binaries, SearchOptions};

use super::view::source_search;
use crate::files::DEFAULT_FILE;
use crate::input::{InputOptions, display_name};
use crate::output;
use crate::status_line::Activity;

/// Show a function's cost by source line and by instruction
#[derive(Debug, clap::Args)]
pub struct Annotate {
    /// The function; part of its name is enough
    function: String,
    /// A profile; - is standard input
    #[arg(default_value = DEFAULT_FILE)]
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
        let named = source_search(&self.file, &self.source)?;
        let recording = self.input.load(&self.file)?;
        let measure = self.input.measure(&recording, &self.file)?;
        let _activity = Activity::begin("Finding the code");
        let sources =
            SourceSearch { folders: [&*self.source, &self.input.sympath].concat(), confined_to: None, ..named };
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
