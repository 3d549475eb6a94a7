//! One module for each command.

mod export;
mod info;
#[cfg(target_os = "linux")]
mod record;
mod report;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Record, open, explain and compare CPU profiles and system traces.
#[derive(Debug, Parser)]
#[command(name = "proftrace", version, max_term_width = 120)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    #[cfg(target_os = "linux")]
    Record(record::Record),
    Report(report::Report),
    Export(export::Export),
    Info(info::Info),
}

impl Cli {
    /// Returns the exit status.
    pub fn run(self) -> Result<u8> {
        match self.command {
            #[cfg(target_os = "linux")]
            Command::Record(command) => return command.run(),
            Command::Report(command) => command.run()?,
            Command::Export(command) => command.run()?,
            Command::Info(command) => command.run()?,
        }
        Ok(0)
    }
}
