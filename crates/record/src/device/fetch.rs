//! Copies a recording from the device, and deletes it there only once the copy is known to be the same.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::link::{ATTEMPTS, join, quote};
use super::{Device, Error, Event, Link, Result};
use crate::PendingOutput;

/// A copy that has not grown for this long has lost its link without the bridge noticing.
const STALL: Duration = Duration::from_secs(30);

/// A recording that has arrived.
#[derive(Clone, Debug)]
pub struct Saved {
    pub path: PathBuf,
    pub bytes: u64,
    /// The new name of the file that had this one's name.
    pub backup: Option<PathBuf>,
}

/// The place of a recording on this computer, known to be writable before anything is recorded.
pub(super) struct Destination {
    path: PathBuf,
}

impl Destination {
    /// Leaves no file, so that a capture that is killed leaves none either.
    pub fn new(path: &Path) -> Result<Self> {
        let destination = Self { path: path.to_owned() };
        PendingOutput::create(path).map_err(destination.write_error())?;
        Ok(destination)
    }

    pub fn fetch(self, link: &Link<'_>, remote: &str, bytes: u64) -> Result<Saved> {
        let output = PendingOutput::create(&self.path).map_err(self.write_error())?;
        // The bridges replace the file that they are given, with permissions of their own.
        let folder = std::path::absolute(output.path()).and_then(|draft| private_folder_beside(&draft));
        let folder = folder.map_err(self.write_error())?;
        let copy = folder.path().join("copy");
        let mut detail = String::new();
        for _ in 0..ATTEMPTS {
            _ = fs::remove_file(&copy);
            detail = pull(link, remote, &copy, bytes)?;
            if link.controls.is_abandoned() {
                return Err(Error::Abandoned);
            }
            // This is also what waits for a link that dropped during the pull.
            let checksum = link.must("compute the recording's checksum", &format!("md5sum <{}", quote(remote)))?;
            if size_of(&copy) != bytes {
                continue;
            }
            if !checksum.starts_with(&copy_with_md5(&copy, output.file()).map_err(self.write_error())?) {
                "its checksum differs".clone_into(&mut detail);
                continue;
            }
            let backup = output.commit().map_err(self.write_error())?;
            if let Err(error) = link.must(&format!("remove {remote}"), &format!("rm -f {}", quote(remote))) {
                link.warn(format!("the recording has arrived, but is still on the device too: {error}"));
            }
            return Ok(Saved { path: self.path, bytes, backup });
        }
        Err(Error::Failed(format!("no whole copy of the recording arrived ({detail})")))
    }

    fn write_error(&self) -> impl FnOnce(io::Error) -> Error + use<> {
        Error::io(format!("write {}", self.path.display()))
    }
}

/// What a user types to fetch a file.
pub(super) fn command(Device { bridge, serial, .. }: &Device, remote: &str) -> String {
    join(&[&[bridge.program(), bridge.serial_flag(), serial], bridge.pull_command(), &[remote, "."]].concat())
}

/// Returns what the bridge said.
fn pull(link: &Link<'_>, remote: &str, copy: &Path, total: u64) -> Result<String> {
    let mut arguments: Vec<_> = link.device.bridge.pull_command().iter().map(OsStr::new).collect();
    arguments.extend([remote.as_ref(), copy.as_os_str()]);
    let (mut bytes, mut last_growth) = (0, Duration::ZERO);
    link.emit(Event::Fetching { bytes, total });
    let output = link.bridge(&arguments, |elapsed| {
        if size_of(copy) > bytes {
            (bytes, last_growth) = (size_of(copy), elapsed);
            link.emit(Event::Fetching { bytes, total });
        }
        elapsed - last_growth > STALL || link.controls.is_abandoned()
    })?;
    Ok(output.excerpt())
}

fn private_folder_beside(file: &Path) -> io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix(".proftrace-").tempdir_in(file.parent().unwrap_or(file))
}

fn size_of(file: &Path) -> u64 {
    fs::metadata(file).map_or(0, |metadata| metadata.len())
}

/// Overwrites `to`, which is on the disk when this returns.
fn copy_with_md5(from: &Path, mut to: &File) -> io::Result<String> {
    let mut reader = BufReader::with_capacity(1 << 20, File::open(from)?);
    let mut digest = md5::Context::new();
    to.rewind()?;
    while let block @ [_, ..] = reader.fill_buf()? {
        digest.consume(block);
        to.write_all(block)?;
        let length = block.len();
        reader.consume(length);
    }
    to.sync_all()?;
    Ok(format!("{:x}", digest.finalize()))
}
