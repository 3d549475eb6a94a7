//! The headers of an ELF file, in one form for both word sizes and byte orders.

use object::Endianness;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use proftrace_model::{Arch, BuildId};

use super::{slice_at, string_at};

/// Names may overlap in a file, so copying them whole could take far more memory than the file has bytes.
const LONGEST_SECTION_NAME: usize = 256;

/// The file header. Numbers are those of the ELF specification.
#[derive(Clone, Debug, Default)]
pub struct ElfHeader {
    pub is_64_bit: bool,
    pub is_big_endian: bool,
    pub kind: u16,
    pub machine: u16,
    pub flags: u32,
    pub entry: u64,
    pub program_headers_offset: u64,
    pub section_headers_offset: u64,
}

/// A program header.
#[derive(Clone, Debug)]
pub struct Segment {
    pub kind: u32,
    pub flags: u32,
    pub offset: u64,
    pub address: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub alignment: u64,
}

/// A section header.
#[derive(Clone, Debug)]
pub struct Section {
    pub name: String,
    pub kind: u32,
    pub flags: u64,
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    pub link: u32,
    pub alignment: u64,
}

impl Section {
    pub(crate) fn is_code(&self) -> bool {
        self.flags & elf::SHF_EXECINSTR.0 != 0
    }

    pub(crate) fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.size
    }

    pub(crate) fn has_bytes(&self) -> bool {
        self.kind != elf::SHT_NOBITS.0 && self.size > 0
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Layout {
    pub header: ElfHeader,
    pub segments: Vec<Segment>,
    pub sections: Vec<Section>,
    pub build_id: Option<BuildId>,
}

impl Layout {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        Self::parse_as::<FileHeader64<Endianness>>(bytes).or_else(|| Self::parse_as::<FileHeader32<Endianness>>(bytes))
    }

    fn parse_as<Header: FileHeader<Endian = Endianness>>(bytes: &[u8]) -> Option<Self> {
        let file = Header::parse(bytes).ok()?;
        let endian = file.endian().ok()?;
        let header = ElfHeader {
            is_64_bit: file.is_class_64(),
            is_big_endian: file.is_big_endian(),
            kind: file.e_type(endian).0,
            machine: file.e_machine(endian).0,
            flags: file.e_flags(endian).0,
            entry: file.e_entry(endian).into(),
            program_headers_offset: file.e_phoff(endian).into(),
            section_headers_offset: file.e_shoff(endian).into(),
        };
        let segment = |raw: &Header::ProgramHeader| Segment {
            kind: raw.p_type(endian).0,
            flags: raw.p_flags(endian).0,
            offset: raw.p_offset(endian).into(),
            address: raw.p_vaddr(endian).into(),
            file_size: raw.p_filesz(endian).into(),
            memory_size: raw.p_memsz(endian).into(),
            alignment: raw.p_align(endian).into(),
        };
        let segments: Vec<_> = file.program_headers(endian, bytes).ok()?.iter().map(segment).collect();

        // A program runs without section headers, so a file that lacks them is still of use.
        let raw_sections = file.section_headers(endian, bytes).unwrap_or_default();
        let names = file.shstrndx(endian, bytes).ok().and_then(|index| raw_sections.get(index as usize));
        let names = names.and_then(|names| names.data(endian, bytes).ok()).unwrap_or_default();
        let name = |offset: u32| {
            let rest = names.get(offset as usize..).unwrap_or_default();
            String::from_utf8_lossy(string_at(&rest[..rest.len().min(LONGEST_SECTION_NAME)], 0)).into_owned()
        };
        let section = |raw: &Header::SectionHeader| Section {
            name: name(raw.sh_name(endian)),
            kind: raw.sh_type(endian).0,
            flags: raw.sh_flags(endian).0,
            address: raw.sh_addr(endian).into(),
            offset: raw.sh_offset(endian).into(),
            size: raw.sh_size(endian).into(),
            link: raw.sh_link(endian),
            alignment: raw.sh_addralign(endian).into(),
        };
        let sections: Vec<_> = raw_sections.iter().map(section).collect();

        let in_sections = sections.iter().filter(|it| it.kind == elf::SHT_NOTE.0).map(|it| (it.offset, it.size));
        let in_segments = segments.iter().filter(|it| it.kind == elf::PT_NOTE.0).map(|it| (it.offset, it.file_size));
        let mut notes = in_sections.chain(in_segments);
        let build_id = notes.find_map(|(offset, size)| build_id_in_notes(slice_at(bytes, offset, size)?, endian));
        Some(Self { header, segments, sections, build_id })
    }

    pub fn endian(&self) -> Endianness {
        if self.header.is_big_endian { Endianness::Big } else { Endianness::Little }
    }

    pub fn word_size(&self) -> usize {
        if self.header.is_64_bit { 8 } else { 4 }
    }

    pub fn arch(&self) -> Option<Arch> {
        match elf::Machine(self.header.machine) {
            _ if self.header.is_big_endian => None,
            elf::EM_X86_64 => Some(Arch::X86_64),
            elf::EM_386 => Some(Arch::X86),
            elf::EM_AARCH64 => Some(Arch::Aarch64),
            elf::EM_ARM => Some(Arch::Arm),
            _ => None,
        }
    }

    /// Whether the file is not linked yet, as a kernel module is.
    pub fn is_relocatable(&self) -> bool {
        self.header.kind == elf::ET_REL.0
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name && section.has_bytes())
    }

    pub fn segment(&self, kind: elf::ProgramType) -> Option<&Segment> {
        self.segments.iter().find(|segment| segment.kind == kind.0)
    }

    pub fn loads(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD.0)
    }

    /// False for a separate debug file, whose code sections are empty.
    pub fn has_code(&self) -> bool {
        self.sections.is_empty() || self.sections.iter().any(|section| section.is_code() && section.has_bytes())
    }

    /// Converts an offset in the file that ran to a linked address.
    pub fn linked_address(&self, offset: u64) -> Option<u64> {
        let mut previous_end = 0u64;
        for segment in self.loads() {
            let (start, size) = if segment.file_size == 0 && segment.flags & elf::PF_X.0 != 0 {
                // objcopy drops the offsets from a debug file. Linkers put a segment at the first free offset that
                // agrees with its address modulo the alignment.
                let padding = segment.address.wrapping_sub(previous_end) % segment.alignment.max(1);
                (previous_end.wrapping_add(padding), segment.memory_size)
            } else {
                (segment.offset, segment.file_size)
            };
            if offset.wrapping_sub(start) < size {
                return Some(offset.wrapping_sub(start).wrapping_add(segment.address));
            }
            previous_end = start.wrapping_add(segment.memory_size);
        }
        None
    }

    /// Gives the code sections of a kernel module their distance from its start, as the kernel's loader does.
    pub fn place_module_sections(&mut self) {
        let mut next = Some(0u64);
        for section in self.sections.iter_mut().filter(|section| section.is_code()) {
            // The loader resizes the PLT, so what follows it cannot be placed. Start-up code is loaded apart.
            next = next.filter(|_| section.name != ".plt");
            let start = next.and_then(|next| next.checked_next_multiple_of(section.alignment.max(1)));
            match start.filter(|_| !section.name.starts_with(".init")) {
                Some(start) => (section.address, next) = (start, start.checked_add(section.size)),
                None => section.flags &= !elf::SHF_EXECINSTR.0,
            }
        }
    }
}

pub(crate) fn build_id_in_notes(notes: &[u8], endian: Endianness) -> Option<BuildId> {
    let mut notes = NoteIterator::<FileHeader32<Endianness>>::new(endian, 4, notes).ok()?;
    while let Some(note) = notes.next().ok()? {
        if note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID {
            return BuildId::new(note.desc());
        }
    }
    None
}
