//! Where results and messages go.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, IntoInnerError, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use proftrace_report::{printable, units};

use crate::status_line::{self, Activity};

const BUFFER_BYTES: usize = 256 << 10;

/// Prints one line of progress or warning.
pub fn tell(line: &str) {
    // With standard error closed there is nobody left to tell.
    status_line::make_room(|| _ = writeln!(io::stderr(), "{}", printable(line)));
}

/// Says where a recording is now, and where the file went that had its name.
pub fn tell_saved(path: &Path, content: &str, backup: Option<PathBuf>) {
    let kept = backup.map_or(String::new(), |backup| format!("; the earlier one is now {}", backup.display()));
    tell(&format!("Wrote {}: {content}{kept}", path.display()));
}

/// Like [`write_as_is`], but a file whose name ends in `.gz` gets gzip.
pub fn write_to(path: Option<&Path>, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    write_as_is(path, |file| {
        if path.and_then(Path::extension).is_none_or(|extension| extension != "gz") {
            return write(file);
        }
        // The encoder is slow with small pieces.
        let mut out = BufWriter::new(GzEncoder::new(file, Compression::fast()));
        write(&mut out)?;
        Ok(out.into_inner().map_err(IntoInnerError::into_error)?.try_finish()?)
    })
}

/// Writes to standard output, or to a file that replaces any earlier one only once it is complete.
pub fn write_as_is(path: Option<&Path>, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let path = path.filter(|&path| path != Path::new("-"));
    let text = path.map_or("Preparing the result".into(), |path| format!("Writing {}", status_line::short_name(path)));
    let activity = Activity::begin(&text);
    let buffered = |out: &mut dyn Write, is_file: bool| {
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, Watched { out, is_file, activity, text, bytes: 0 });
        write(&mut out)?;
        Ok(out.flush()?)
    };
    let Some(path) = path else { return buffered(&mut io::stdout().lock(), is_stdout_a_file()) };
    let written = if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
        File::create(path).map_err(Into::into).and_then(|mut device| buffered(&mut device, false))
    } else {
        proftrace_draft::replace(path, |file| buffered(file, true))
    };
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Shows how much has been written. What goes to anything but a file may reach the terminal, so it ends the line.
struct Watched<'a> {
    out: &'a mut dyn Write,
    is_file: bool,
    activity: Activity,
    text: String,
    bytes: usize,
}

impl Write for Watched<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.is_file {
            self.activity.show(format_args!("{} ({})", self.text, units::bytes(self.bytes as i64)));
        } else {
            status_line::clear();
        }
        self.out.write(bytes).inspect(|length| self.bytes += length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

fn is_stdout_a_file() -> bool {
    cfg!(unix) && Path::new("/dev/stdout").is_file()
}

/// Prints a result for people, or as JSON.
pub fn print(result: &(impl Display + serde::Serialize), json: bool) -> Result<()> {
    write_to(None, |out| {
        if json {
            serde_json::to_writer_pretty(&mut *out, result).map_err(io::Error::from)?;
            Ok(writeln!(out)?)
        } else {
            Ok(write!(out, "{result}")?)
        }
    })
}
