//! Where the names in a profile come from, as the variables of Perfetto's tools set it.

use std::env;
use std::path::{Path, PathBuf};

use proftrace_formats::{ReadOptions, perfetto};
use proftrace_model::{Module, Recording};

use super::config_text::lines_of;
use crate::device::{Error, Result};

/// How to name a profile's frames.
#[derive(Clone, Debug)]
pub struct Naming {
    /// Folders that hold the binaries with their symbols.
    pub roots: Vec<PathBuf>,
    /// Whether the roots are searched all through, or only at the few places that a module's path suggests.
    pub walk_roots: bool,
    /// Whether frames in Android's runtime get a suffix such as ` [jit]`.
    pub art_annotations: bool,
    /// ProGuard maps, as trace packets.
    pub(super) deobfuscation: Vec<u8>,
}

impl Naming {
    /// Reads `PERFETTO_BINARY_PATH`, `PERFETTO_SYMBOLIZER_MODE` and the maps that `PERFETTO_PROGUARD_MAP` names.
    pub fn from_environment() -> Result<Self> {
        let list = |name: &str| {
            let value = env::var_os(name).unwrap_or_default();
            env::split_paths(&value).filter(|entry| !entry.as_os_str().is_empty()).collect::<Vec<_>>()
        };
        let walk_roots = match &*env::var_os("PERFETTO_SYMBOLIZER_MODE").unwrap_or_default().to_string_lossy() {
            "" | "index" => true,
            "find" => false,
            other => return Err(Error::Failed(format!("PERFETTO_SYMBOLIZER_MODE must be index or find, not {other}"))),
        };
        let mut deobfuscation = Vec::new();
        for entry in list("PERFETTO_PROGUARD_MAP") {
            let entry = entry.to_string_lossy();
            let malformed = || Error::Failed(format!("PERFETTO_PROGUARD_MAP must list PACKAGE=FILE, not {entry}"));
            let (package, file) = entry.split_once('=').ok_or_else(malformed)?;
            let map = std::fs::read(file).map_err(Error::io(format!("read the ProGuard map {file}")))?;
            let packets = perfetto::deobfuscation_packets(package, &lines_of(&map));
            deobfuscation.extend(packets.map_err(|error| Error::Failed(format!("{file}: {error}")))?);
        }
        Ok(Self { roots: list("PERFETTO_BINARY_PATH"), walk_roots, art_annotations: true, deobfuscation })
    }

    /// Options that look for no binaries.
    pub(super) fn plain_options(&self) -> ReadOptions {
        let perfetto = perfetto::Options { art_annotations: self.art_annotations };
        ReadOptions { perfetto, ..ReadOptions::default() }
    }

    /// Options that look for the binaries of a recording's modules.
    pub(super) fn searching_options(&self, recording: &Recording) -> ReadOptions {
        let sympaths = if self.walk_roots {
            self.roots.clone()
        } else {
            let modules = recording.profile.modules.entries();
            let places = modules.flat_map(|(_, module)| self.roots.iter().flat_map(move |root| places(root, module)));
            places.filter(|place| place.is_file()).collect()
        };
        ReadOptions { sympaths, ..self.plain_options() }
    }
}

/// For `/d/base.apk!foo.so`: that path and `/d/foo.so`, each also without its folder, and the build id's own place.
fn places(root: &Path, module: &Module) -> Vec<PathBuf> {
    let path = module.path.trim_start_matches('/');
    let (outer, member) = path.split_once('!').unwrap_or((path, path));
    let (folder, outer_name) = outer.rsplit_once('/').unwrap_or(("", outer));
    let (name, member_name) = (&path[outer.len() - outer_name.len()..], member.rsplit('/').next().unwrap_or(member));
    let mut places =
        vec![root.join(path), root.join(folder).join(member_name), root.join(name), root.join(member_name)];
    if let Some(id) = module.build_id.as_ref().map(ToString::to_string) {
        places.push(root.join(".build-id").join(&id[..2]).join(format!("{}.debug", &id[2..])));
    }
    places
}
