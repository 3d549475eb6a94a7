//! Finding the file that ran, and the files that hold its debug information.

mod archive;
mod debug_files;
mod debuginfod;
mod log;
mod places;

use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use proftrace_model::{Module, ModuleKind};

use self::debuginfod::{Artifact, Debuginfod};
pub(crate) use self::log::Log;
use self::places::Places;
use crate::binaries::{Binary, Found};
use crate::elf::{Bytes, Image};
use crate::host;

/// Where to look for binaries and debug information.
#[derive(Clone, Debug, Default)]
pub struct SearchOptions {
    /// Folders from `--sympath`.
    pub sympaths: Vec<PathBuf>,
    /// Whether the recording was made on this machine. If not, a file at a module's own path needs a matching build id.
    pub recorded_here: bool,
    /// A file without a build id that was changed after this time is not the one that ran. `None` stands for now.
    pub recorded_at: Option<SystemTime>,
}

pub(crate) struct Finder {
    recorded_here: bool,
    recorded_at: Option<SystemTime>,
    pub places: Places,
    debuginfod: Debuginfod,
}

/// Who vouches for a candidate when the recording has no build id to check it by.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// The user pointed at it.
    User,
    /// It merely lies at the path that was recorded.
    OwnPath,
}

impl Finder {
    pub fn new(options: SearchOptions) -> Self {
        let SearchOptions { sympaths, recorded_here, recorded_at } = options;
        Self { recorded_here, recorded_at, places: Places::new(sympaths), debuginfod: Debuginfod::from_environment() }
    }

    /// Whether the recording was made by the kernel that is running now, since it last started.
    pub fn is_same_boot(&self) -> bool {
        self.recorded_here && self.recorded_at.is_none_or(|time| host::boot_time().is_some_and(|boot| boot <= time))
    }

    pub fn find(&self, module: &Module) -> Found {
        let mut log = Log::default();
        if module.kind == ModuleKind::Anonymous {
            return Found::default();
        }
        if module.path == "[vdso]"
            && let Some(image) = self.own_vdso(module, &mut log)
        {
            return Found { binaries: vec![Binary::new(image)], log };
        }
        // A debug file has names but neither code nor `.eh_frame`, so it serves only if nothing better turns up.
        let mut binaries = Vec::new();
        for (path, entry, origin) in self.candidates(module) {
            let opened = self.open(module, &path, entry, origin, &mut log);
            if opened.iter().any(|binary| binary.image.layout.has_code()) {
                return Found { binaries: opened, log };
            }
            if binaries.is_empty() {
                binaries = opened;
            }
        }
        let Some(id) = &module.build_id else { return Found { binaries, log } };
        if binaries.is_empty() {
            self.places.log_sympaths(&mut log);
        }
        // A kernel's file takes hundreds of megabytes, and the running one lists its own symbols.
        if !(module.is_kernel() && self.is_same_boot()) {
            let debug_file_serves = binaries.is_empty();
            let mut fetch = |artifact| self.debuginfod.fetch(id, artifact, &mut log);
            let executable = if module.is_kernel() { None } else { fetch(Artifact::Executable) };
            let fetched = executable.or_else(|| debug_file_serves.then(|| fetch(Artifact::DebugInfo))?);
            binaries = fetched.map_or(binaries, |image| vec![Binary::new(image)]);
        }
        Found { binaries, log }
    }

    /// Each path to try, with the entry to read if it is an archive. The costly places come last, and lazily.
    fn candidates<'a>(&'a self, module: &'a Module) -> impl Iterator<Item = (PathBuf, Option<&'a str>, Origin)> {
        let path = if module.kind == ModuleKind::Kernel { "vmlinux" } else { &module.path };
        let archive = path.split_once("!/");
        let (outer, entry) = archive.map_or((path, None), |(outer, entry)| (outer, Some(entry)));
        let given = self.places.in_sympaths(path).map(|path| (path, None, Origin::User));
        let given_archives = archive.into_iter().flat_map(|(outer, _)| self.places.in_sympaths(outer));
        // Windows would take a recorded `//host/name` for a file on the network.
        let own = (cfg!(unix) && outer.starts_with('/')).then(|| (PathBuf::from(outer), entry, Origin::OwnPath));
        let by_id = module.build_id.iter().flat_map(|id| self.places.binaries_with_id(id, module));
        let given = given.chain(given_archives.map(move |path| (path, entry, Origin::User)));
        given.chain(own).chain(by_id.map(|path| (path, None, Origin::User)))
    }

    fn open(&self, module: &Module, path: &Path, entry: Option<&str>, origin: Origin, log: &mut Log) -> Vec<Binary> {
        let opened = Bytes::map(path).and_then(|(bytes, metadata)| {
            if module.build_id.is_none() && origin == Origin::OwnPath {
                self.check_unchanged(module, &metadata).map_err(std::io::Error::other)?;
            }
            match entry {
                Some(entry) => Ok(vec![Binary::new(archive::entry(&bytes, entry)?)]),
                None if archive::is_archive(&bytes) => archive::mappable_libraries(&bytes),
                None => Ok(vec![Binary::new(Image::parse(bytes, Some(path))?)]),
            }
        });
        let mut binaries = opened.map_err(|error| log.failed(path, &error)).unwrap_or_default();
        binaries.retain(|binary| log.check_build_id(path, &binary.image, module.build_id.as_ref()));
        binaries.iter().take(1).for_each(|_| log.add(path, "used"));
        binaries
    }

    fn check_unchanged(&self, module: &Module, metadata: &Metadata) -> Result<(), &'static str> {
        let changed_since = |time| metadata.modified().is_ok_and(|modified| modified > time);
        if !self.recorded_here {
            Err("refused, because the recording was made elsewhere and has no build id to check it by")
        } else if module.inode.is_some_and(|inode| Some(inode) != host::inode(metadata)) {
            Err("refused, because it is another file than the one that ran (its inode differs)")
        } else if self.recorded_at.is_some_and(changed_since) {
            Err("refused, because it changed after the recording, which has no build id to check it by")
        } else {
            Ok(())
        }
    }

    fn own_vdso(&self, module: &Module, log: &mut Log) -> Option<Image> {
        let (image, place) = (Image::own_vdso()?, Path::new("this machine's vDSO"));
        let in_64_bit_process = module.placement.start > u64::from(u32::MAX);
        let is_same = match &module.build_id {
            Some(wanted) => image.build_id().is_some_and(|found| found.matches(wanted)),
            None => self.is_same_boot() && in_64_bit_process == image.layout.header.is_64_bit,
        };
        log.add(place, if is_same { "used" } else { "refused, because it is not known to be the recorded one" });
        is_same.then_some(image)
    }
}
