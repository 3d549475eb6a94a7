//! Finding the files that hold what was stripped or split from a binary.

use std::path::{Path, PathBuf};

use proftrace_model::BuildId;

use super::debuginfod::Artifact;
use super::places::{SYSTEM_DEBUG_FOLDER, under};
use super::{Finder, Log};
use crate::elf::{Image, string_at, u32_at};

impl Finder {
    /// The file on this machine that has the DWARF that a binary lacks, or else at least its symbol table.
    pub fn find_debug_file(&self, binary: &Image) -> (Option<Image>, Log) {
        let (mut log, mut with_symbols) = (Log::default(), None);
        if binary.has_dwarf() {
            return (None, log);
        }
        let id = binary.layout.build_id.as_ref();
        let link = binary.contents(".gnu_debuglink");
        let name = string_at(&link, 0);
        let checksum = u32_at(&link, (name.len() + 1).next_multiple_of(4));
        let by_id = id.into_iter().flat_map(|id| self.places.debug_files_with_id(id));
        for path in self.linked_debug_files(binary, &String::from_utf8_lossy(name)).into_iter().chain(by_id) {
            let Some(file) = log.open(&path, id) else { continue };
            if id.is_none() && checksum != Some(crc32(file.bytes())) {
                log.add(&path, "refused, because its checksum is not the one in .gnu_debuglink");
            } else if file.has_dwarf() {
                log.add(&path, "used");
                return (Some(file), log);
            } else if file.has_symbol_table() && !binary.has_symbol_table() && with_symbols.is_none() {
                log.add(&path, "used");
                with_symbols = Some(file);
            }
        }
        (with_symbols, log)
    }

    /// Asks the debuginfod servers, if the user has named any.
    pub fn download_debug_file(&self, binary: &Image, log: &mut Log) -> Option<Image> {
        self.debuginfod.fetch(binary.layout.build_id.as_ref()?, Artifact::DebugInfo, log)
    }

    fn linked_debug_files(&self, binary: &Image, name: &str) -> Vec<PathBuf> {
        let Some(name) = Path::new(name).file_name() else { return Vec::new() };
        let mut paths: Vec<_> = self.places.in_sympaths(name).collect();
        if let Some(folder) = folder_of(binary) {
            let in_system = under(Path::new(SYSTEM_DEBUG_FOLDER), &folder);
            paths.extend([folder.join(name), folder.join(".debug").join(name), in_system.join(name)]);
        }
        paths
    }

    /// The file into which dwz moved what several debug files share. The error is the name of a missing one.
    pub fn find_supplement(&self, file: &Image) -> Result<Option<Image>, String> {
        let link = file.contents(".gnu_debugaltlink");
        let name = string_at(&link, 0);
        let Some(id) = link.get(name.len() + 1..).and_then(BuildId::new) else { return Ok(None) };
        let name = String::from_utf8_lossy(name).into_owned();
        let named = folder_of(file).unwrap_or_default().join(&name);
        let mut paths = [named].into_iter().chain(self.places.debug_files_with_id(&id));
        let mut log = Log::default();
        let local = paths.find_map(|path| log.open(&path, Some(&id)));
        local.or_else(|| self.debuginfod.fetch(&id, Artifact::DebugInfo, &mut log)).map(Some).ok_or(name)
    }

    /// The packages that may hold a binary's split DWARF. Each unit in them carries an id to check.
    pub fn find_packages(&self, binary: &Image) -> Vec<Image> {
        let Some(path) = &binary.path else { return Vec::new() };
        let beside = path.with_added_extension("dwp");
        self.places.in_sympaths(&beside).chain([beside.clone()]).filter_map(|path| Image::open(&path).ok()).collect()
    }

    /// Where the split DWARF of one unit may be, given its name and the folder in which it was compiled.
    pub fn split_unit_paths(&self, binary: &Image, compiled_in: &Path, name: &Path) -> Vec<PathBuf> {
        let mut paths = vec![compiled_in.join(name)];
        paths.extend(self.places.in_sympaths(compiled_in.join(name)).chain(self.places.in_sympaths(name)));
        if let Some((folder, last_part)) = folder_of(binary).zip(name.file_name()) {
            paths.extend([under(&folder, name), folder.join(last_part)]);
        }
        paths
    }
}

/// The folder in which a file really lies. Names in it are relative to that one, and not to a link's.
fn folder_of(image: &Image) -> Option<PathBuf> {
    let path = image.path.as_ref()?;
    Some(path.canonicalize().as_ref().unwrap_or(path).parent()?.to_owned())
}

fn crc32(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}
