//! Libraries inside an APK, a HAP or any other zip file.

use std::io::{self, Cursor, Read};

use zip::{CompressionMethod, ZipArchive};

use crate::binaries::{Binary, Member};
use crate::elf::{Bytes, Image, LARGEST_UNPACKED_FILE, MAGIC};

const PAGE_SIZE: u64 = 4096;

pub fn is_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04")
}

/// The library with this name.
pub fn entry(archive: &Bytes, name: &str) -> io::Result<Image> {
    let mut zip = ZipArchive::new(Cursor::new(&archive[..]))?;
    let entry = zip.by_name(name).map_err(|error| io::Error::other(format!("cannot read {name} in it: {error}")))?;
    let start = entry.data_start().filter(|_| entry.compression() == CompressionMethod::Stored);
    if let Some(stored) = start.and_then(|start| archive.part(start, entry.size())) {
        return Image::parse(stored, None);
    }
    let mut bytes = Vec::new();
    entry.take(LARGEST_UNPACKED_FILE).read_to_end(&mut bytes)?;
    Image::parse(bytes.into(), None)
}

/// The libraries that can run in place, because they are stored uncompressed at the start of a page.
pub fn mappable_libraries(archive: &Bytes) -> io::Result<Vec<Binary>> {
    let mut zip = ZipArchive::new(Cursor::new(&archive[..]))?;
    let count = zip.len();
    let library = |index| {
        let entry = zip.by_index_raw(index).ok().filter(|entry| entry.compression() == CompressionMethod::Stored)?;
        let start = entry.data_start().filter(|start| start.is_multiple_of(PAGE_SIZE))?;
        let bytes = archive.part(start, entry.size()).filter(|bytes| bytes.starts_with(MAGIC))?;
        let member = Member { name: entry.name().ok()?.into_owned(), offsets: start..start + entry.size() };
        Some(Binary::in_archive(Image::parse(bytes, None).ok()?, member))
    };
    let libraries: Vec<_> = (0..count).filter_map(library).collect();
    if libraries.is_empty() {
        Err(io::Error::other("an archive with no library that could be mapped"))
    } else {
        Ok(libraries)
    }
}
