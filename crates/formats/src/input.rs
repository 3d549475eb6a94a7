//! Gets a file's bytes into memory: mapped if possible, and taken out of gzip, zstd or zip unless its reader does that.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use memmap2::Mmap;
use proftrace_model::Problems;

use crate::inflate::{GZIP, Stream, ZSTD, inflate};
use crate::{Error, Result, detect};

/// Wrappers inside wrappers, such as a gzip file in a zip archive.
const MAX_WRAPPERS: usize = 4;
/// How much of a mapped file is read before its pages are given back.
pub(crate) const RELEASE_BYTES: usize = 4 << 20;

enum Storage {
    Mapped(Mmap),
    Owned(Vec<u8>),
}

/// The bytes of one profile or trace.
pub struct Input {
    storage: Storage,
    stored_size: usize,
    /// The folder that was opened, for a recording that is a folder of files.
    folder: Option<PathBuf>,
    modified: Option<SystemTime>,
    problems: Problems,
}

impl Input {
    /// Opens a file, standard input for `-`, or the `data` file of a folder written by `perf record --threads`.
    pub fn open(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Self::from_reader(io::stdin().lock());
        }
        if path.is_dir() {
            let data = path.join("data");
            if !data.is_file() {
                return Err(Error::Foreign(": it is a folder, and not one written by `perf record --threads`"));
            }
            return Ok(Self { folder: Some(path.to_owned()), ..Self::open(&data)? });
        }
        Self::from_file(File::open(path)?)
    }

    pub fn from_file(file: File) -> Result<Self> {
        Self::as_stored(file)?.unwrapped()
    }

    /// Opens a file without looking at what it holds.
    pub(crate) fn open_as_stored(path: &Path) -> Result<Self> {
        Self::as_stored(File::open(path)?)
    }

    fn as_stored(mut file: File) -> Result<Self> {
        let metadata = file.metadata()?;
        // Pipes and the kernel's own files have no length and cannot be mapped.
        if !metadata.is_file() || metadata.len() == 0 {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            return Ok(Self::new(Storage::Owned(bytes), None));
        }
        // SAFETY: the mapping is only read, and every parser checks each value as it reads it, so a concurrent writer
        // can change results but not break bounds. If the file shrinks, the process gets SIGBUS.
        let mapped = unsafe { Mmap::map(&file) }?;
        Ok(Self::new(Storage::Mapped(mapped), metadata.modified().ok()))
    }

    fn from_reader(mut reader: impl Read) -> Result<Self> {
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes)?;
        Self::from_bytes(bytes)
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        Self::new(Storage::Owned(bytes), None).unwrapped()
    }

    fn new(storage: Storage, modified: Option<SystemTime>) -> Self {
        let input = Self { storage, stored_size: 0, folder: None, modified, problems: Problems::default() };
        Self { stored_size: input.len(), ..input }
    }

    /// The size with the wrappers on. Limits on expansion count from it, so that layers cannot multiply them.
    pub(crate) fn stored_size(&self) -> usize {
        self.stored_size
    }

    pub(crate) fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    pub(crate) fn modified(&self) -> Option<SystemTime> {
        self.modified
    }

    /// What went wrong while taking off the compression.
    pub fn problems(&self) -> &Problems {
        &self.problems
    }

    /// Maps every page now, for another thread that is about to walk the whole file.
    pub(crate) fn populate(&self) {
        #[cfg(target_os = "linux")]
        if let Storage::Mapped(mapped) = &self.storage {
            // In steps, since no thread can get new memory during one.
            const STEP_BYTES: usize = 2 << 20;
            for start in (0..mapped.len()).step_by(STEP_BYTES) {
                _ = mapped.advise_range(memmap2::Advice::PopulateRead, start, STEP_BYTES.min(mapped.len() - start));
            }
        }
    }

    /// Says that a part will not be read again soon, so that its pages stop counting as this process's memory.
    #[cfg_attr(not(unix), expect(unused_variables, reason = "only Unix takes this advice"))]
    pub(crate) fn release(&self, part: &[u8]) {
        #[cfg(unix)]
        if let Storage::Mapped(mapped) = &self.storage
            && let Some(range) = mapped.subslice_range(part)
        {
            // SAFETY: the mapping is a read-only view of a file, so a dropped page reads the same when touched again.
            _ = unsafe { mapped.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, range.start, part.len()) };
        }
    }

    /// Returns a function to call with how far `data` has been read, which releases it a few megabytes at a time.
    pub(crate) fn releaser(&self, data: &[u8]) -> impl FnMut(usize) {
        let mut released = 0;
        move |end| {
            if end >= released + RELEASE_BYTES {
                self.release(&data[std::mem::replace(&mut released, end)..end]);
            }
        }
    }

    /// What the input holds, if it is still in gzip or zstd. Only those that [`detect::is_streamed`] are left so.
    pub(crate) fn stream(&self) -> Result<Option<Stream<'_>>> {
        Stream::by_signature(self, self.stored_size)
    }

    fn unwrapped(mut self) -> Result<Self> {
        for layer in 0..=MAX_WRAPPERS {
            let mut problems = self.problems.clone();
            let inner = match (self.stream()?, &*self) {
                (Some(mut stream), _) => {
                    let mut head = Vec::new();
                    stream.append_to(&mut head, detect::HEAD_BYTES);
                    if layer < MAX_WRAPPERS && detect::is_streamed(&head) {
                        None
                    } else {
                        Some(stream.append_rest_to(head, &mut problems)?)
                    }
                }
                (_, []) => return Err(Error::Empty),
                (_, [b'P', b'K', 3, 4, ..]) => Some(unzip(&self, &mut problems)?),
                _ => None,
            };
            self.problems = problems;
            match inner {
                Some(inner) => self.storage = Storage::Owned(inner),
                None => return Ok(self),
            }
        }
        Err(Error::Limit(format!("it is compressed more than {MAX_WRAPPERS} times over")))
    }
}

impl Deref for Input {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.storage {
            Storage::Mapped(mapped) => mapped,
            Storage::Owned(bytes) => bytes,
        }
    }
}

impl AsRef<[u8]> for Input {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// Turns a text file into UTF-8. A byte-order mark selects UTF-16, and stray bytes become U+FFFD.
pub fn decode_text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Takes the largest profile or trace out of an archive.
fn unzip(input: &Input, problems: &mut Problems) -> Result<Vec<u8>> {
    let damaged = |error| Error::malformed(format!("its zip data cannot be read: {error}"));
    let mut archive = zip::ZipArchive::new(io::Cursor::new(&**input)).map_err(damaged)?;
    let mut found = Vec::new();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(damaged)?;
        let mut head = Vec::new();
        // A damaged entry is reported below, if it is the one that is read.
        _ = entry.by_ref().take(detect::HEAD_BYTES as u64).read_to_end(&mut head);
        if head.starts_with(GZIP) || head.starts_with(ZSTD) || detect::recognize(&head).is_some() {
            found.push((entry.size(), index, String::from_utf8_lossy(entry.name_raw()).into_owned()));
        }
    }
    let (_, index, name) = found.iter().max().ok_or(Error::Foreign(": it is a zip archive that holds none"))?;
    problems.warn("unread_archive_members", found.len() as u64 - 1, || {
        format!(
            "the archive holds several recordings and only the largest, {name}, was read; unpack it to open the others"
        )
    });
    inflate(archive.by_index(*index).map_err(damaged)?, input.stored_size, "zip", problems)
}
