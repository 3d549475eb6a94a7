//! The files and folders that arguments name, of which one may stand for several recordings.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

/// What `record` writes and the other commands read, unless they are given a name.
pub const DEFAULT_FILE: &str = "perf.data";

/// The system's own message would puzzle a user who named no file.
pub fn check_default(path: &Path) -> Result<()> {
    let record = if cfg!(target_os = "linux") { ", or make one with `proftrace record -- PROGRAM`" } else { "" };
    ensure!(
        path != Path::new(DEFAULT_FILE) || path.symlink_metadata().is_ok(),
        "there is no such file in this folder; name a profile or trace{record}"
    );
    Ok(())
}

pub fn check_sympaths(sympaths: &[PathBuf]) -> Result<()> {
    match sympaths.iter().find(|folder| !folder.exists()) {
        Some(missing) => bail!("the --sympath folder {} does not exist", missing.display()),
        None => Ok(()),
    }
}

/// Refuses an output that is one of the inputs, under whatever name.
pub fn check_output(what: &str, output: Option<&Path>, inputs: &[impl AsRef<Path>]) -> Result<()> {
    let Some(output) = output.and_then(|output| output.canonicalize().ok()) else { return Ok(()) };
    match inputs.iter().map(AsRef::as_ref).find(|input| input.canonicalize().is_ok_and(|input| input == output)) {
        Some(input) => bail!("{}: the {what} would replace its own input", input.display()),
        None => Ok(()),
    }
}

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
    let mut files = entries.with_context(|| path.display().to_string())?;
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
