//! Shell completions and man pages, made from the same definition as `--help`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;

use super::Cli;
use crate::output;

/// Print the script that makes a shell complete proftrace's commands
#[derive(Debug, clap::Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        // The generator panics on a failed write, so it writes to memory.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "proftrace", &mut script);
        output::write_to(None, |out| Ok(out.write_all(&script)?))
    }
}

/// Print the man page, or write one for each command into a folder
#[derive(Debug, clap::Args)]
pub struct Man {
    /// Such as ~/.local/share/man/man1
    folder: Option<PathBuf>,
}

impl Man {
    pub fn run(self) -> Result<()> {
        match self.folder {
            None => output::write_to(None, |out| Ok(clap_mangen::Man::new(Cli::command()).render(out)?)),
            Some(folder) => std::fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
                .with_context(|| format!("cannot write to {}", folder.display())),
        }
    }
}
