//! DWARF call frame information, from `.eh_frame` and `.debug_frame`.

use std::ops::Range;
use std::sync::OnceLock;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, LittleEndian, RegisterRule, UnwindContext,
    UnwindExpression, UnwindSection, Vendor,
};
use object::elf::PT_GNU_EH_FRAME;
use proftrace_model::Arch;

use super::registers::REGISTER_COUNT;
use super::rule::{FrameAddress, Recovery, Row};
use crate::elf::Image;

type Reader<'a> = gimli::EndianSlice<'a, LittleEndian>;
type Entry<'a> = gimli::FrameDescriptionEntry<Reader<'a>>;
pub type Context = UnwindContext<usize>;

/// The start address and the offset of each entry of a section, sorted.
struct Index(Vec<(u64, usize)>);

impl Index {
    fn new<'a, Section: UnwindSection<Reader<'a>>>(section: &Section, bases: &BaseAddresses) -> Self {
        let (mut entries, mut index) = (section.entries(bases), Vec::new());
        while let Ok(Some(entry)) = entries.next() {
            // The linker leaves the entries of discarded functions at address 0.
            if let CieOrFde::Fde(partial) = entry
                && let Ok(entry) = partial.parse(Section::cie_from_offset)
                && entry.initial_address() != 0
                && entry.len() != 0
            {
                index.push((entry.initial_address(), entry.offset()));
            }
        }
        index.sort_unstable();
        Self(index)
    }

    fn offset_for(&self, address: u64) -> Option<usize> {
        Some(self.0[self.0.partition_point(|&(start, _)| start <= address).checked_sub(1)?].1)
    }
}

/// The `.eh_frame` of one file. It is searched through the file's own index, and needs another only if that is missing.
#[derive(Default)]
pub struct EhFrameTable(OnceLock<Index>);

impl EhFrameTable {
    pub fn row(&self, image: &Image, address: u64, context: &mut Context) -> Option<Row> {
        let (section, bases, entry) = self.entry_before(image, address)?;
        row(&section, &bases, &entry, address, context)
    }

    /// The addresses of the last function that starts at or before `address`.
    pub fn function_before(&self, image: &Image, address: u64) -> Option<Range<u64>> {
        let (_, _, entry) = self.entry_before(image, address)?;
        Some(entry.initial_address()..entry.end_address()).filter(|function| function.start <= address)
    }

    fn entry_before<'a>(
        &self,
        image: &'a Image,
        address: u64,
    ) -> Option<(EhFrame<Reader<'a>>, BaseAddresses, Entry<'a>)> {
        let (layout, mut bases) = (&image.layout, BaseAddresses::default());
        let header = layout.segment(PT_GNU_EH_FRAME).and_then(|segment| {
            bases.eh_frame_hdr = BaseAddresses::default().set_eh_frame_hdr(segment.address).eh_frame_hdr;
            let header = EhFrameHdr::new(image.bytes_from(segment.address)?, LittleEndian);
            header.parse(&bases, layout.word_size() as u8).ok()
        });
        let start = match &header {
            Some(header) => header.eh_frame_ptr().direct().ok()?,
            None => layout.section(".eh_frame")?.address,
        };
        let bases = bases.set_eh_frame(start);
        let mut section = EhFrame::new(image.bytes_from(start)?, LittleEndian);
        section.set_address_size(layout.word_size() as u8);
        section.set_vendor(vendor(image));
        let offset = match header.as_ref().and_then(|header| header.table()) {
            Some(table) => table.pointer_to_offset(table.lookup(address, &bases).ok()?).ok()?,
            None => self.0.get_or_init(|| Index::new(&section, &bases)).offset_for(address)?.into(),
        };
        let entry = section.fde_from_offset(&bases, offset, EhFrame::cie_from_offset).ok()?;
        Some((section, bases, entry))
    }
}

/// The `.debug_frame` of one file, unpacked and indexed on first use.
#[derive(Default)]
pub struct DebugFrameTable(OnceLock<(Vec<u8>, Index)>);

impl DebugFrameTable {
    pub fn row(&self, image: &Image, address: u64, context: &mut Context) -> Option<Row> {
        let bases = BaseAddresses::default();
        let (bytes, index) = self.0.get_or_init(|| {
            let bytes = image.contents(".debug_frame").into_owned();
            let index = Index::new(&debug_frame(image, &bytes), &bases);
            (bytes, index)
        });
        let section = debug_frame(image, bytes);
        let entry = section.fde_from_offset(&bases, index.offset_for(address)?.into(), DebugFrame::cie_from_offset);
        row(&section, &bases, &entry.ok()?, address, context)
    }
}

fn debug_frame<'a>(image: &Image, bytes: &'a [u8]) -> DebugFrame<Reader<'a>> {
    let mut section = DebugFrame::new(bytes, LittleEndian);
    section.set_address_size(image.layout.word_size() as u8);
    section.set_vendor(vendor(image));
    section
}

fn vendor(image: &Image) -> Vendor {
    if image.layout.arch() == Some(Arch::Aarch64) { Vendor::AArch64 } else { Vendor::Default }
}

fn row<'a>(
    section: &impl UnwindSection<Reader<'a>>,
    bases: &BaseAddresses,
    entry: &Entry<'a>,
    address: u64,
    context: &mut Context,
) -> Option<Row> {
    if !entry.contains(address) {
        return None;
    }
    let found = entry.unwind_info_for_address(section, bases, context, address).ok()?;
    let number = |register: gimli::Register| (usize::from(register.0) < REGISTER_COUNT).then_some(register.0 as u8);
    let code = |expression: &UnwindExpression<usize>| Some(Box::from(expression.get(section).ok()?.0.slice()));
    let recovery = |(register, rule): &(gimli::Register, RegisterRule<usize>)| {
        let recovery = match rule {
            RegisterRule::SameValue => return None,
            &RegisterRule::Offset(offset) => Some(Recovery::At(offset)),
            &RegisterRule::ValOffset(offset) => Some(Recovery::Is(offset)),
            &RegisterRule::Register(other) => number(other).map(Recovery::Register),
            RegisterRule::Expression(expression) => code(expression).map(Recovery::AtExpression),
            RegisterRule::ValExpression(expression) => code(expression).map(Recovery::IsExpression),
            _ => None,
        };
        Some((number(*register)?, recovery.unwrap_or(Recovery::Undefined)))
    };
    Some(Row {
        frame_address: match found.cfa() {
            &CfaRule::RegisterAndOffset { register, offset } => FrameAddress::Register(number(register)?, offset),
            CfaRule::Expression(expression) => FrameAddress::Expression(code(expression)?),
        },
        registers: found.registers().filter_map(recovery).collect(),
        return_column: number(entry.cie().return_address_register())?,
        is_signal: entry.is_signal_trampoline(),
    })
}
