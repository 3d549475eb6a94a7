//! Gets a file's bytes into memory: mapped if possible, and taken out of gzip, zstd or zip.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::ops::{Deref, RangeInclusive};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use memmap2::Mmap;
use proftrace_model::{Problems, pages};

use crate::{Error, Result, detect};

/// Wrappers inside wrappers, such as a gzip file in a zip archive.
const MAX_WRAPPERS: usize = 4;
/// How much of a mapped file is read before its pages are given back.
pub(crate) const RELEASE_BYTES: usize = 4 << 20;
/// How much is inflated before it is stored.
const PIECE_BYTES: usize = 256 << 10;
/// A read that meets damage gives nothing, so each is short, and the first ones are shorter.
const READ_BYTES: RangeInclusive<usize> = 8 << 10..=32 << 10;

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
            && let Some(offset) = part.as_ptr().addr().checked_sub(mapped.as_ptr().addr())
            && offset + part.len() <= mapped.len()
        {
            // SAFETY: the mapping is a read-only view of a file, so a dropped page reads the same when touched again.
            _ = unsafe { mapped.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, offset, part.len()) };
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

    fn unwrapped(mut self) -> Result<Self> {
        for _ in 0..=MAX_WRAPPERS {
            let mut problems = std::mem::take(&mut self.problems);
            let inner = match *self {
                [] => return Err(Error::Empty),
                [0x1f, 0x8b, ..] => Some(inflate(
                    flate2::bufread::MultiGzDecoder::new(&*self),
                    self.stored_size,
                    "gzip",
                    &mut problems,
                )?),
                [0x28, 0xb5, 0x2f, 0xfd, ..] => {
                    Some(inflate(zstd::Decoder::with_buffer(&*self)?, self.stored_size, "zstd", &mut problems)?)
                }
                [b'P', b'K', 3, 4, ..] => Some(unzip(&self, &mut problems)?),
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

/// The most that compressed data may grow to. Real traces reach about 100 times, and raw stack copies a few hundred.
pub(crate) fn inflation_limit(compressed_size: usize) -> u64 {
    (compressed_size as u64).saturating_mul(1000).clamp(256 << 20, 16 << 30)
}

/// Reads a compressed stream to its end. If it breaks off, what came before is kept and the damage is counted.
pub(crate) fn inflate(
    decoder: impl Read + Send,
    compressed_size: usize,
    what: &str,
    problems: &mut Problems,
) -> Result<Vec<u8>> {
    let limit = inflation_limit(compressed_size);
    let mut bytes = Vec::new();
    match rayon::scope(|_| read_on_two_cores(decoder.take(limit + 1), &mut bytes)) {
        Ok(()) if bytes.len() as u64 > limit => Err(Error::Limit(format!(
            "its {what} data expands to more than {} MiB, the limit for its size; decompress it first",
            limit >> 20
        ))),
        Ok(()) => Ok(bytes),
        Err(error) if error.kind() == io::ErrorKind::OutOfMemory => Err(error.into()),
        Err(error) if bytes.is_empty() => Err(Error::malformed(format!("its {what} data is damaged: {error}"))),
        Err(error) => {
            problems.damage("damaged_compression", 1, || {
                format!(
                    "the {what} data breaks off after {} bytes ({error}); copy the file again to get the rest",
                    bytes.len()
                )
            });
            Ok(bytes)
        }
    }
}

/// Getting new pages costs as much as decoding, so one core stores a piece while another decodes the next.
fn read_on_two_cores(mut decoder: impl Read + Send, bytes: &mut Vec<u8>) -> io::Result<()> {
    let [mut piece, mut next] = [(); 2].map(|()| vec![0; PIECE_BYTES]);
    let mut store = |piece: &[u8]| bytes.try_reserve(piece.len()).map(|()| pages::append(bytes, piece));
    let mut length = 0;
    loop {
        let ((next_length, decoded), stored) =
            rayon::join(|| fill(&mut next, &mut decoder), || store(&piece[..length]));
        stored?;
        if next_length < PIECE_BYTES {
            store(&next[..next_length])?;
            return decoded;
        }
        std::mem::swap(&mut piece, &mut next);
        length = next_length;
    }
}

/// Returns how much it has filled, also if the stream ends or is damaged before the piece is full.
fn fill(piece: &mut [u8], decoder: &mut impl Read) -> (usize, io::Result<()>) {
    let mut length = 0;
    while length < piece.len() {
        let end = piece.len().min(length + length.clamp(*READ_BYTES.start(), *READ_BYTES.end()));
        match decoder.read(&mut piece[length..end]) {
            Ok(more @ 1..) => length += more,
            ended => return (length, ended.map(drop)),
        }
    }
    (length, Ok(()))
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
        if matches!(*head, [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..]) || detect::recognize(&head).is_some() {
            found.push((entry.size(), index, entry.name().to_owned()));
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

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_stream_keeps_every_byte_wherever_it_ends_or_breaks_off() {
        for length in [1, PIECE_BYTES - 1, PIECE_BYTES, 2 * PIECE_BYTES, 3 * PIECE_BYTES + 1] {
            let content: Vec<u8> = (0..length).map(|index| (index % 251) as u8).collect();
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            gzip.write_all(&content).unwrap();
            let gzip = gzip.finish().unwrap();
            for cut in [0, 4] {
                let input = Input::from_bytes(gzip[..gzip.len() - cut].to_vec()).unwrap();
                assert!(*input == content, "{length} bytes, cut by {cut}");
                assert_eq!(input.problems().count("damaged_compression"), u64::from(cut > 0));
            }
            if length > 1 {
                let half = Input::from_bytes(gzip[..gzip.len() / 2].to_vec()).unwrap();
                assert!(content.starts_with(&half) && half.len() > length / 3, "{} of {length} bytes", half.len());
            }
        }
    }

    #[test]
    fn damage_costs_little_of_what_comes_before_it() {
        for length in [20_000, PIECE_BYTES - 1, 3 * PIECE_BYTES + 200_000] {
            let content: Vec<u8> = (0..length).map(|index| (index % 251) as u8).collect();
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            gzip.write_all(&content).and_then(|()| gzip.flush()).unwrap();
            // No block has the type 3.
            let input = Input::from_bytes([gzip.get_ref(), &[0x07; 9][..]].concat()).unwrap();
            assert!(content.starts_with(&input) && length - input.len() <= (length / 2).min(32 << 10), "{length}");
        }
    }
}
