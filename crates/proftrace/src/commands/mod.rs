//! One module for each command.

mod annotate;
#[cfg(target_os = "linux")]
mod chrome;
mod device;
mod diff;
mod dump;
mod export;
mod info;
mod manual;
mod query;
#[cfg(target_os = "linux")]
mod record;
mod report;
mod view;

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
    View(view::View),
    Diff(diff::Diff),
    Annotate(annotate::Annotate),
    Export(export::Export),
    Query(query::Query),
    Info(info::Info),
    Dump(dump::Dump),
    #[cfg(target_os = "linux")]
    #[command(flatten)]
    Chrome(chrome::ChromeCommand),
    #[command(flatten)]
    Device(device::DeviceCommand),
    Completions(manual::Completions),
    Man(manual::Man),
}

impl Cli {
    /// Returns the exit status.
    pub fn run(self) -> Result<u8> {
        match self.command {
            #[cfg(target_os = "linux")]
            Command::Record(command) => return command.run(),
            Command::Report(command) => command.run()?,
            Command::View(command) => command.run()?,
            Command::Diff(command) => return command.run(),
            Command::Annotate(command) => command.run()?,
            Command::Query(command) => command.run()?,
            Command::Dump(command) => command.run()?,
            #[cfg(target_os = "linux")]
            Command::Chrome(command) => return command.run(),
            Command::Device(command) => command.run()?,
            Command::Completions(command) => command.run()?,
            Command::Man(command) => command.run()?,
            Command::Export(command) => command.run()?,
            Command::Info(command) => command.run()?,
        }
        Ok(0)
    }
}
