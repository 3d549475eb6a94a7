//! Finding the text of a source file, and noticing when it is no longer what was compiled.

use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

/// Larger than the largest amalgamated source files. A recording can name any path.
const MOST_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, Default)]
pub struct SourceSearch {
    /// Folders in which the user says the sources are. Each is tried with every tail of the recorded path.
    pub folders: Vec<PathBuf>,
    /// A file at its recorded path that was modified after this is not the one that was compiled.
    pub built_by: Option<SystemTime>,
    /// If set, only files that lie under one of these folders are read, wherever links lead.
    pub confined_to: Option<Vec<PathBuf>>,
}

impl SourceSearch {
    /// The file's lines, or why they cannot be shown and the cure. `last_line` is the highest line that the recording
    /// refers to.
    pub(super) fn read(&self, recorded_path: &str, last_line: u32) -> Result<Vec<String>, String> {
        self.lines(recorded_path, last_line)
            .map_err(|cause| format!("{cause}; pass a folder with the source that was compiled as --source"))
    }

    fn lines(&self, recorded_path: &str, last_line: u32) -> Result<Vec<String>, String> {
        let parts: Vec<_> =
            Path::new(recorded_path).components().filter(|part| matches!(part, Component::Normal(_))).collect();
        let tails = (0..parts.len()).map(|start| PathBuf::from_iter(&parts[start..]));
        let in_folders = tails
            .flat_map(|tail| self.folders.iter().map(move |folder| folder.join(&tail)))
            .find(|path| path.is_file());
        let path = in_folders.as_deref().unwrap_or(Path::new(recorded_path));
        let name = path.display();
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file());
        let metadata = metadata.ok_or_else(|| format!("the source file {name} was not found"))?;
        if let Some(folders) = &self.confined_to {
            let mut folders = folders.iter().filter_map(|folder| folder.canonicalize().ok());
            if !path.canonicalize().is_ok_and(|path| folders.any(|folder| path.starts_with(folder))) {
                return Err(format!("{name} lies outside the working folder and the source folders"));
            }
        }
        // The kernel's own files claim to be empty, and reading some of them never ends.
        if !(1..=MOST_BYTES).contains(&metadata.len()) {
            return Err(format!("{name} is empty or over {} MiB", MOST_BYTES >> 20));
        }
        if in_folders.is_none()
            && self.built_by.is_some_and(|built| metadata.modified().is_ok_and(|modified| modified > built))
        {
            return Err(format!(
                "{name} was changed after the recorded program was built, so its lines may have moved"
            ));
        }
        let bytes = std::fs::read(path).map_err(|error| format!("{name} cannot be read: {error}"))?;
        let lines: Vec<_> = encoding_rs::UTF_8.decode(&bytes).0.lines().map(str::to_owned).collect();
        if lines.len() < last_line as usize {
            return Err(format!(
                "{name} has changed: it has {} lines, and the recording refers to line {last_line}",
                lines.len()
            ));
        }
        Ok(lines)
    }
}
