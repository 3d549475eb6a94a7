//! Replaces a file in one step. The new content has no name until it is whole, so a process that ends while it is
//! writing, in whatever way, leaves nothing behind.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::Path;

pub fn replace<E: From<io::Error>>(path: &Path, write: impl FnOnce(&mut File) -> Result<(), E>) -> Result<(), E> {
    // Replacing the target of a link keeps the link.
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    let earlier = fs::metadata(&path).ok();
    let keep_permissions = |file: &File| earlier.iter().try_for_each(|it| file.set_permissions(it.permissions()));
    // For a missing folder, the next call's error would name a temporary file.
    fs::metadata(folder)?;
    let mut content = tempfile::tempfile_in(folder)?;
    keep_permissions(&content)?;
    write(&mut content)?;

    let mut names = tempfile::Builder::new();
    names.prefix(".proftrace-");
    let named =
        names.make_in(folder, |name| link(&content, name)).map(|linked| linked.into_temp_path()).or_else(|_| {
            let mut copy = names.make_in(folder, |name| File::create_new(name))?;
            keep_permissions(copy.as_file())?;
            content.rewind()?;
            io::copy(&mut content, copy.as_file_mut()).map(|_| copy.into_temp_path())
        })?;
    Ok(named.persist(path).map_err(|failure| failure.error)?)
}

/// Gives a name to a file that never had one. Some file systems, such as NFS, cannot.
#[cfg(target_os = "linux")]
fn link(file: &File, name: &Path) -> io::Result<()> {
    use std::ffi::CString;
    use std::os::fd::AsRawFd;

    let from = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
    let to = CString::new(name.as_os_str().as_encoded_bytes())?;
    // SAFETY: both paths are live C strings.
    match unsafe { libc::linkat(libc::AT_FDCWD, from.as_ptr(), libc::AT_FDCWD, to.as_ptr(), libc::AT_SYMLINK_FOLLOW) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(not(target_os = "linux"))]
fn link(_: &File, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
