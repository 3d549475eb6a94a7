//! A new recording that takes its name only once recording has started, and never at an older one's cost.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// A file that only its owner can read, under a temporary name beside its destination. Dropping it removes it.
pub struct PendingOutput {
    draft: NamedTempFile,
    destination: PathBuf,
}

impl PendingOutput {
    /// Fails now, before anything is recorded, if the destination cannot be written.
    pub fn create(destination: &Path) -> io::Result<Self> {
        let holds_runs = destination.join(run_name(1)).is_file();
        if destination == Path::new("-")
            || fs::metadata(destination).is_ok_and(|existing| !existing.is_file() && !holds_runs)
        {
            return Err(io::Error::other("a recording must go to a regular file"));
        }
        let folder = destination.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let create = |path: &Path| {
            let mut options = File::options();
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
            options.read(true).write(true).create_new(true).open(path)
        };
        Ok(Self {
            draft: tempfile::Builder::new().prefix(".proftrace-").make_in(folder, create)?,
            destination: destination.to_owned(),
        })
    }

    pub fn file(&self) -> &File {
        self.draft.as_file()
    }

    /// The temporary name, for another program to write to.
    pub fn path(&self) -> &Path {
        self.draft.path()
    }

    /// Gives the file its name. What had that name becomes `NAME.1`, or the next number after the highest in use,
    /// which is returned.
    pub fn commit(self) -> io::Result<Option<PathBuf>> {
        let Self { mut draft, destination } = self;
        let mut backup = None;
        loop {
            match draft.persist_noclobber(&destination) {
                Ok(_) => return Ok(backup),
                Err(taken) if taken.error.kind() == io::ErrorKind::AlreadyExists => draft = taken.file,
                Err(failure) => return Err(failure.error),
            }
            backup = Some(move_to_backup(&destination)?);
        }
    }
}

/// The name of one of several runs in their folder.
pub fn run_name(run: u32) -> String {
    format!("run-{run}.data")
}

/// Renames a file or folder to `NAME.N`, with the next number after the highest in use.
pub fn move_to_backup(path: &Path) -> io::Result<PathBuf> {
    let is_folder = fs::symlink_metadata(path)?.is_dir();
    let mut number = highest_backup(path);
    loop {
        number += 1;
        let backup = path.with_added_extension(number.to_string());
        // Creating the name first reserves it against another recorder that starts at the same moment.
        match if is_folder { fs::create_dir(&backup) } else { File::create_new(&backup).map(drop) } {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            reserved => return reserved.and_then(|()| fs::rename(path, &backup)).and(Ok(backup)),
        }
    }
}

fn highest_backup(destination: &Path) -> u64 {
    let siblings = std::path::absolute(destination).ok().and_then(|path| fs::read_dir(path.parent()?).ok());
    let number = |path: PathBuf| {
        path.extension()?.to_str()?.parse::<u32>().ok().filter(|_| path.file_stem() == destination.file_name())
    };
    siblings.into_iter().flatten().flatten().filter_map(|entry| number(entry.path())).max().unwrap_or(0).into()
}
