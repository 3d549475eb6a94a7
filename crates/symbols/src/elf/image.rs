//! The bytes of a file, and an ELF file read from them.

use std::borrow::Cow;
use std::fs::{self, File, Metadata};
use std::io;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::Mmap;
use object::elf::SHF_COMPRESSED;
use proftrace_model::BuildId;

use super::layout::Layout;
use super::{Section, compression, slice_at};
use crate::host::inode;

/// All or part of a mapped file or a buffer. Clones share it.
#[derive(Clone)]
pub(crate) struct Bytes {
    whole: Arc<dyn AsRef<[u8]> + Send + Sync>,
    range: Range<usize>,
}

impl Bytes {
    /// Maps a regular file. Recordings can name any path, and opening a FIFO or a device could block or act.
    pub fn map(path: &Path) -> io::Result<(Self, Metadata)> {
        let regular = |metadata: Metadata| {
            if metadata.is_file() { Ok(metadata) } else { Err(io::Error::other("not a regular file")) }
        };
        regular(fs::metadata(path)?)?;
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
        let file = options.read(true).open(path)?;
        let metadata = regular(file.metadata()?)?;
        Ok((Self::map_open(&file)?, metadata))
    }

    pub fn map_open(file: &File) -> io::Result<Self> {
        // SAFETY: the map is read-only, and its bytes are treated as untrusted. Linkers and package managers replace
        // a binary with a new file, which leaves the map as it was.
        unsafe { Mmap::map(file) }.map(Self::new)
    }

    pub fn new(whole: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self { range: 0..whole.as_ref().len(), whole: Arc::new(whole) }
    }

    pub fn part(&self, offset: u64, size: u64) -> Option<Self> {
        let size = slice_at(self, offset, size)?.len();
        let start = self.range.start + offset as usize;
        Some(Self { whole: self.whole.clone(), range: start..start + size })
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self::new(bytes)
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &(*self.whole).as_ref()[self.range.clone()]
    }
}

/// The bytes of an ELF file.
#[derive(Clone)]
pub struct Image {
    bytes: Bytes,
    pub(crate) layout: Layout,
    /// Where the file lies, for finding those that lie beside it.
    pub(crate) path: Option<PathBuf>,
    /// The state of a file that stays mapped for as long as a recording takes.
    pub(crate) mapped_as: Option<Metadata>,
}

impl Image {
    /// Bytes that are no ELF file give an image with nothing in it.
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self { layout: Layout::parse(&bytes).unwrap_or_default(), bytes: bytes.into(), path: None, mapped_as: None }
    }

    /// Reads an ELF file, which may be compressed as a whole, as kernel modules are.
    pub(crate) fn parse(bytes: Bytes, path: Option<&Path>) -> io::Result<Self> {
        let bytes = compression::unpack_file(&bytes).map_or(bytes, Bytes::from);
        let mut layout = Layout::parse(&bytes).ok_or_else(|| io::Error::other("not an ELF file"))?;
        if layout.is_relocatable() {
            layout.place_module_sections();
        }
        Ok(Self { bytes, layout, path: path.map(Path::to_owned), mapped_as: None })
    }

    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        Self::parse(Bytes::map(path)?.0, Some(path))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn build_id(&self) -> Option<BuildId> {
        self.layout.build_id.clone()
    }

    /// Whether the mapped file has been written to, so that its bytes are no longer the ones that ran.
    pub(crate) fn was_overwritten(&self) -> bool {
        let Some((then, path)) = self.mapped_as.as_ref().zip(self.path.as_ref()) else { return false };
        let is_changed = |now: Metadata| inode(&now) == inode(then) && now.modified().ok() != then.modified().ok();
        fs::metadata(path).is_ok_and(is_changed)
    }

    /// What the file holds from a linked address to the end of its segment.
    pub(crate) fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        let segment = self.layout.loads().find(|segment| address.wrapping_sub(segment.address) < segment.file_size)?;
        slice_at(&self.bytes, segment.offset, segment.file_size)?.get(address.wrapping_sub(segment.address) as usize..)
    }

    /// Like [`Self::bytes_from`], but also for a kernel module, which has no segments.
    pub(crate) fn code_from(&self, address: u64) -> Option<&[u8]> {
        self.bytes_from(address).filter(|_| self.layout.has_code()).or_else(|| {
            let section = self.layout.sections.iter().find(|section| section.is_code() && section.contains(address))?;
            self.stored(section).get(address.wrapping_sub(section.address) as usize..)
        })
    }

    /// A section as it is stored.
    pub(crate) fn stored(&self, section: &Section) -> &[u8] {
        slice_at(&self.bytes, section.offset, section.size).filter(|_| section.has_bytes()).unwrap_or_default()
    }

    /// Finds a section, also under the name that marks the older way of compressing it.
    pub(crate) fn section(&self, name: &str) -> Option<&Section> {
        self.layout.section(name).or_else(|| self.layout.section(&format!(".z{}", name.strip_prefix('.')?)))
    }

    /// The contents of a section, or nothing if it is missing.
    pub(crate) fn contents(&self, name: &str) -> Cow<'_, [u8]> {
        self.contents_up_to(name, u64::MAX)
    }

    /// Like [`Self::contents`], but a compressed section is unpacked only as far as `limit`.
    pub(crate) fn contents_up_to(&self, name: &str, limit: u64) -> Cow<'_, [u8]> {
        let Some(section) = self.section(name) else { return Cow::default() };
        let stored = self.stored(section);
        if section.flags & SHF_COMPRESSED.0 != 0 {
            compression::unpack_section(stored, self.layout.word_size(), limit).unwrap_or_default().into()
        } else if section.name != name {
            compression::unpack_gnu_section(stored, limit).unwrap_or_default().into()
        } else {
            stored.into()
        }
    }

    pub(crate) fn has_dwarf(&self) -> bool {
        self.section(".debug_info").is_some()
    }

    pub(crate) fn has_symbol_table(&self) -> bool {
        self.layout.section(".symtab").is_some()
    }

    /// The file that MiniDebugInfo embeds, which holds the symbols that are not dynamic.
    pub(crate) fn mini_debug_info(&self) -> Option<Self> {
        Some(Self::from_bytes(compression::unpack_file(self.stored(self.layout.section(".gnu_debugdata")?))?))
    }
}

/// Whether a file is a dynamically linked program that Go did not build.
pub fn starts_threads_in_libc(program: &Path) -> bool {
    Image::open(program).is_ok_and(|Image { layout, .. }| {
        layout.segment(object::elf::PT_INTERP).is_some()
            && [".gopclntab", ".go.buildinfo"].iter().all(|name| layout.section(name).is_none())
    })
}
