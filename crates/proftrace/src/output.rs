//! Where results and messages go.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use proftrace_report::printable;

const BUFFER_BYTES: usize = 256 << 10;

/// Prints one line of progress or warning.
pub fn tell(line: &str) {
    // With standard error closed there is nobody left to tell.
    _ = writeln!(io::stderr(), "{}", printable(line));
}

/// Writes to standard output, or to a file that replaces any earlier one only once it is complete.
pub fn write_to(path: Option<&Path>, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let buffered = |out: &mut dyn Write| {
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, out);
        write(&mut out)?;
        Ok(out.flush()?)
    };
    let Some(path) = path.filter(|&path| path != Path::new("-")) else {
        return buffered(&mut io::stdout().lock());
    };
    let replace = || -> Result<()> {
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return buffered(&mut File::create(path)?);
        }
        // Replacing the target of a link keeps the link.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let create = |path: &Path| File::create_new(path);
        let mut draft =
            tempfile::Builder::new().prefix(".proftrace-").make_in(path.parent().unwrap_or(&path), create)?;
        if let Some(existing) = existing {
            draft.as_file().set_permissions(existing.permissions())?;
        }
        buffered(draft.as_file_mut())?;
        draft.persist(path).map_err(|failure| failure.error)?;
        Ok(())
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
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
