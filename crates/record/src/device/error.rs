//! Why a capture failed. Each message is one line that says what to do.

use std::io;

use super::Bridge;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} is not installed, or not on PATH; {}", .0.program(), .0.where_to_get())]
    NoBridge(Bridge),
    /// There is no device to work with, or more than one.
    #[error("{0}")]
    NoDevice(String),
    #[error("the link to {serial} dropped and did not come back ({detail})")]
    LinkLost { serial: String, detail: String },
    #[error("the screen is locked with a PIN, pattern or password; unlock it by hand and run this again")]
    ScreenLocked,
    /// A stop came before the start.
    #[error("cancelled; nothing was captured")]
    Cancelled,
    /// A second stop came before the recording was fetched.
    #[error("interrupted")]
    Abandoned,
    /// The device cannot do what was asked, or one of its commands failed.
    #[error("{0}")]
    Failed(String),
    /// The recorder had started, and what it wrote is still on the device.
    #[error(
        "{cause}; the recording lies at {path} on the device, and `{fetch_command}` fetches it{}",
        if *.is_finished { "" } else { " once `proftrace devices --restore` has stopped the recorder" }
    )]
    LeftOnDevice { cause: Box<Error>, path: String, fetch_command: String, is_finished: bool },
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
}

impl Error {
    /// For `map_err`. The action completes "cannot ...".
    pub(super) fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Io { action: action.into(), cause }
    }
}

/// The end of a program's output as one line, without colour codes, Perfetto's log prefixes and rows of carets.
pub(super) fn excerpt(output: &str) -> String {
    const LINES: usize = 10;
    let mut pieces = output.split('\x1b');
    let first = pieces.next().unwrap_or_default();
    let plain: String = [first].into_iter().chain(pieces.filter_map(|piece| Some(piece.split_once('m')?.1))).collect();
    let lines = plain.split(['\n', '\r', '\0', '\x01']).map(without_log_prefix);
    let lines: Vec<_> = lines.filter(|line| line.contains(char::is_alphanumeric)).collect();
    if lines.is_empty() { "no message".to_owned() } else { lines[lines.len().saturating_sub(LINES)..].join(" | ") }
}

/// Perfetto's lines start like `[852.627] perfetto_cmd.cc:1138 `.
fn without_log_prefix(line: &str) -> &str {
    let message = line.strip_prefix('[').and_then(|rest| rest.split_once(".cc:")?.1.split_once(' '));
    message.map_or(line, |(_, message)| message).trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_keeps_only_the_words() {
        let log =
            "-:1:9 error: Bad\r\n   ^~~\n\n\x1b[90m[859.731]  perfetto_cmd.cc:676\x1b[0m \x1b[31mInvalid.\x1b[0m\n";
        assert_eq!(excerpt(log), "-:1:9 error: Bad | Invalid.");
    }
}
