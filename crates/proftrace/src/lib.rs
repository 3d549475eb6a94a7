//! The command line. It turns flags into calls to the other crates, and holds no logic of its own.

mod commands;
mod files;
mod input;
mod output;
#[cfg(unix)]
mod shrinking;
mod status_line;

use std::ffi::OsString;
use std::io;

use clap::Parser;

/// Runs one command, and returns its exit status: 0 for success, 1 for a failure and 2 for a wrong call.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    #[cfg(unix)]
    shrinking::fail_cleanly();
    let result = commands::Cli::try_parse_from(arguments).map_err(anyhow::Error::from).and_then(commands::Cli::run);
    result.unwrap_or_else(|error| match error.downcast::<clap::Error>() {
        Ok(usage) => {
            _ = usage.print();
            usage.exit_code() as u8
        }
        Err(error) if is_closed_pipe(&error) => 0,
        Err(error) => {
            tell_failure(&error);
            1
        }
    })
}

fn tell_failure(error: &anyhow::Error) {
    if !is_closed_pipe(error) {
        output::tell(&format!("proftrace: {error:#}"));
    }
}

/// A reader such as `head` has seen enough, which is no failure.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
