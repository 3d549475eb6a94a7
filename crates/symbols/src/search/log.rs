//! The record of where a search looked.

use std::fmt::Display;
use std::io;
use std::path::Path;

use proftrace_model::BuildId;

use crate::elf::Image;

#[derive(Clone, Debug, Default)]
pub struct Log {
    pub lines: Vec<String>,
    /// The first line about a file that was refused for its build id.
    pub mismatch: Option<String>,
}

impl Log {
    pub fn add(&mut self, place: &Path, outcome: impl Display) {
        self.push(format!("{}: {outcome}", place.display()));
    }

    pub fn failed(&mut self, place: &Path, error: &io::Error) {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => self.add(place, "not found"),
            _ => self.add(place, error),
        }
    }

    pub fn extend(&mut self, other: &Self) {
        other.lines.iter().for_each(|line| self.push(line.clone()));
        self.mismatch = self.mismatch.take().or_else(|| other.mismatch.clone());
    }

    /// Whether a file has the wanted build id, if one is wanted. A refusal is logged.
    pub fn check_build_id(&mut self, place: &Path, image: &Image, wanted: Option<&BuildId>) -> bool {
        let Some(wanted) = wanted else { return true };
        let found = match &image.layout.build_id {
            Some(found) if found.matches(wanted) => return true,
            Some(found) => format!("build id {found}"),
            None => "no build id".to_owned(),
        };
        let line = format!("{}: refused, because it has {found} and the one that ran had {wanted}", place.display());
        self.mismatch.get_or_insert_with(|| line.clone());
        self.push(line);
        false
    }

    /// Opens an ELF file that has the wanted build id, or logs why not.
    pub fn open(&mut self, path: &Path, wanted: Option<&BuildId>) -> Option<Image> {
        let image = Image::open(path).map_err(|error| self.failed(path, &error)).ok()?;
        self.check_build_id(path, &image, wanted).then_some(image)
    }

    fn push(&mut self, line: String) {
        if !self.lines.contains(&line) {
            self.lines.push(line);
        }
    }
}
