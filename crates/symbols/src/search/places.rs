//! The folders in which binaries and debug files are kept.

use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use proftrace_model::{BuildId, Module, ModuleKind};
use rustc_hash::FxHashMap;

use super::Log;
use crate::elf::{Bytes, Image, MAGIC};

pub const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";
/// How many bytes of a build id perf keeps. It pads shorter ones with zeros.
const RECORDED_ID_SIZE: usize = 20;

pub struct Places {
    pub sympaths: Vec<PathBuf>,
    perf_cache: Option<PathBuf>,
    /// Every ELF file under the sympaths.
    by_build_id: OnceLock<FxHashMap<[u8; RECORDED_ID_SIZE], Vec<PathBuf>>>,
}

impl Places {
    pub fn new(sympaths: Vec<PathBuf>) -> Self {
        let perf_cache = std::env::var_os("PERF_BUILDID_DIR").map(PathBuf::from);
        let perf_cache = perf_cache.or_else(|| Some(std::env::home_dir()?.join(".debug")));
        Self { sympaths, perf_cache, by_build_id: OnceLock::new() }
    }

    /// A recorded path under each sympath, in full and by its last part. A sympath may also be the file itself.
    pub fn in_sympaths(&self, path: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
        let mut found = Vec::new();
        if let Some(name) = path.as_ref().file_name() {
            for sympath in &self.sympaths {
                if sympath.is_file() {
                    found.extend((sympath.file_name() == Some(name)).then(|| sympath.clone()));
                } else {
                    found.extend([under(sympath, path.as_ref()), sympath.join(name)]);
                }
            }
        }
        found.dedup();
        found.into_iter()
    }

    /// Where a module's binary with this build id may be, and then its debug file.
    pub fn binaries_with_id<'a>(&'a self, id: &'a BuildId, module: &Module) -> impl Iterator<Item = PathBuf> + use<'a> {
        let cached = self.in_perf_cache(id, if module.path.starts_with("[vdso") { "vdso" } else { "elf" });
        let installed = if module.kind == ModuleKind::Kernel { installed_kernels(id) } else { Vec::new() };
        cached.into_iter().chain(self.indexed(id)).chain(installed).chain([system_debug_file(id)])
    }

    pub fn debug_files_with_id<'a>(&'a self, id: &'a BuildId) -> impl Iterator<Item = PathBuf> {
        let cached = self.in_perf_cache(id, "debug").filter(|path| path.exists());
        [system_debug_file(id)].into_iter().chain(cached).chain(self.indexed(id))
    }

    /// A file in perf's cache, which has a folder for each build id. Old versions kept just the binary in its place.
    pub fn in_perf_cache(&self, id: &BuildId, name: &str) -> Option<PathBuf> {
        let cache = self.perf_cache.as_ref()?;
        let padded = BuildId::new(&padded(id)).map(|id| build_id_path(cache, &id.to_string()));
        let entry = padded.filter(|entry| entry.exists()).unwrap_or_else(|| build_id_path(cache, &unpadded_hex(id)));
        Some(if entry.is_file() { entry } else { entry.join(name) })
    }

    pub fn log_sympaths(&self, log: &mut Log) {
        self.sympaths.iter().for_each(|sympath| log.add(sympath, "no file in it has the recorded build id"));
    }

    fn indexed<'a>(&'a self, id: &'a BuildId) -> impl Iterator<Item = PathBuf> {
        let look_up = move || self.by_build_id.get_or_init(|| index(&self.sympaths)).get(&padded(id));
        std::iter::once_with(look_up).flatten().flatten().cloned()
    }
}

/// Appends a path to a folder without ever leaving the folder.
pub fn under(folder: &Path, path: &Path) -> PathBuf {
    folder.components().chain(path.components().filter(|part| matches!(part, Component::Normal(_)))).collect()
}

/// The id as its file states it. Linkers write 8, 16 or 20 bytes.
pub fn unpadded_hex(id: &BuildId) -> String {
    let bytes = id.as_bytes();
    let is_padding = |size: &usize| bytes.len() == RECORDED_ID_SIZE && bytes[*size..].iter().all(|&byte| byte == 0);
    let mut hex = id.to_string();
    hex.truncate(2 * [8, 16].into_iter().find(is_padding).unwrap_or(bytes.len()));
    hex
}

fn padded(id: &BuildId) -> [u8; RECORDED_ID_SIZE] {
    std::array::from_fn(|index| id.as_bytes().get(index).copied().unwrap_or(0))
}

fn build_id_path(folder: &Path, hex: &str) -> PathBuf {
    folder.join(".build-id").join(&hex[..2]).join(&hex[2..])
}

fn system_debug_file(id: &BuildId) -> PathBuf {
    build_id_path(Path::new(SYSTEM_DEBUG_FOLDER), &(unpadded_hex(id) + ".debug"))
}

/// The uncompressed kernels that distributions install, if they have this build id.
fn installed_kernels(id: &BuildId) -> Vec<PathBuf> {
    let listed = |folder: &str| children(Path::new(folder)).into_iter();
    let is_kernel = |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("vmlinux"));
    let in_boot = listed("/usr/lib/debug/boot").chain(listed("/boot")).filter(is_kernel);
    let with_modules = listed("/usr/lib/debug/lib/modules").map(|folder| folder.join("vmlinux"));
    let built = listed("/lib/modules").map(|folder| folder.join("build/vmlinux"));
    in_boot.chain(with_modules).chain(built).filter(|path| build_id_of(path).is_some_and(|it| it.matches(id))).collect()
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn build_id_of(path: &Path) -> Option<BuildId> {
    let (bytes, _) = Bytes::map(path).ok()?;
    let is_packed_module = path.file_stem().is_some_and(|stem| stem.as_encoded_bytes().ends_with(b".ko"));
    (bytes.starts_with(MAGIC) || is_packed_module).then(|| Image::parse(bytes, None).ok()?.build_id())?
}

fn index(sympaths: &[PathBuf]) -> FxHashMap<[u8; RECORDED_ID_SIZE], Vec<PathBuf>> {
    let mut index: FxHashMap<_, Vec<_>> = FxHashMap::default();
    let mut pending: Vec<_> = sympaths.iter().rev().cloned().collect();
    while let Some(path) = pending.pop() {
        if !path.is_dir() {
            build_id_of(&path).into_iter().for_each(|id| index.entry(padded(&id)).or_default().push(path.clone()));
        } else if !path.is_symlink() || sympaths.contains(&path) {
            // Other links to folders are left alone: they can form loops, or lead to all of this machine.
            pending.extend(children(&path).into_iter().rev());
        }
    }
    index
}
