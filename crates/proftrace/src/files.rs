//! Arguments that stand for several recordings.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::input::display_name;

/// A folder with a file named `data` is one recording, written by `perf record --threads`.
pub fn is_recording(path: &Path) -> bool {
    !path.is_dir() || path.join("data").is_file()
}

/// The recordings in a folder, or else the path itself.
pub fn recordings_in(path: &Path) -> Result<Vec<PathBuf>> {
    if is_recording(path) {
        return Ok(vec![path.to_owned()]);
    }
    let entries =
        path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>());
    let mut files = entries.with_context(|| display_name(path))?;
    files.retain(|file| is_recording(file) && !name_starts_with(file, "."));
    // Whatever else was put beside the runs that `record` made, such as an export, is no run.
    let is_run = |file: &PathBuf| {
        name_starts_with(file, "run-") && file.extension().is_some_and(|extension| extension == "data")
    };
    if files.iter().any(is_run) {
        files.retain(is_run);
    }
    files.sort();
    ensure!(!files.is_empty(), "{}: the folder holds no files", path.display());
    Ok(files)
}

fn name_starts_with(path: &Path, start: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(start.as_bytes()))
}

/// Opens up folders, and patterns that were quoted because they match more files than a command line holds. A file
/// that is named twice counts once.
pub fn expand(arguments: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for argument in arguments {
        let pattern = argument.to_str().filter(|_| !argument.exists()).and_then(|pattern| glob::glob(pattern).ok());
        let matches: Vec<_> = pattern.into_iter().flatten().collect::<Result<_, _>>()?;
        for path in if matches.is_empty() { std::slice::from_ref(argument) } else { &matches } {
            files.extend(recordings_in(path)?);
        }
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
    Ok(files)
}
