//! The table that Go's runtime keeps for its own tracebacks (`pclntab`, Go 1.18 and later).
//!
//! It survives stripping, and gives names, lines, inlined calls and frame sizes with nothing to unpack.

use std::ops::Range;

use crate::elf::{Image, string_at, u32_at, word_at};

const MAGIC_1_18: u32 = 0xffff_fff0;
const MAGIC_1_20: u32 = 0xffff_fff1;

/// Words of the table's header, after its first 8 bytes.
mod header {
    pub const FUNCTION_COUNT: usize = 0;
    pub const TEXT_START: usize = 2;
    pub const NAMES: usize = 3;
    pub const UNITS: usize = 4;
    pub const FILES: usize = 5;
    pub const VALUES: usize = 6;
    pub const FUNCTIONS: usize = 7;
}

/// Offsets in a function's record.
mod field {
    pub const NAME: usize = 4;
    pub const FRAME_SIZES: usize = 16;
    pub const FILES: usize = 20;
    pub const LINES: usize = 24;
    pub const EXTRA_TABLE_COUNT: usize = 28;
    pub const UNIT: usize = 32;
}

/// The word of the runtime's `moduledata` that holds the start of the code.
const MODULE_TEXT_START: usize = 22;
/// The words of `moduledata` among which the base of the functions' data lies. Its place changes between versions.
const MODULE_FUNCTION_DATA: Range<usize> = 36..52;
const INLINE_INDEX_TABLE: usize = 2;
const INLINE_TREE_DATA: usize = 3;
const FLAG_TOP_FRAME: u8 = 1;
const FLAG_SWITCHES_STACK: u8 = 2;

/// Where the table and its parts lie.
pub struct GoTable {
    address: u64,
    text_start: u64,
    /// The base of the inline trees, if it was found.
    function_data: Option<u64>,
}

impl GoTable {
    pub fn find(image: &Image) -> Option<Self> {
        let word = image.layout.word_size();
        let address = table_address(image)?;
        let mut table = Self { address, text_start: 0, function_data: None };
        let header = image.bytes_from(address)?;
        let names = address.wrapping_add(word_at(header, 8 + header::NAMES * word, word)?);
        // `moduledata` starts with the addresses of the table and of its names.
        let start = [&address.to_le_bytes()[..word], &names.to_le_bytes()[..word]].concat();
        let module = [".go.module", ".noptrdata"].into_iter().find_map(|name| {
            let data = image.stored(image.layout.section(name)?);
            Some(&data[memchr::memmem::find(data, &start)?..])
        });
        let module_word = |index: usize| word_at(module?, index * word, word);
        let stated = word_at(header, 8 + header::TEXT_START * word, word).filter(|&start| start != 0);
        table.text_start = stated.or_else(|| module_word(MODULE_TEXT_START))?;
        let functions = table.functions(image)?;
        table.function_data = MODULE_FUNCTION_DATA.filter_map(module_word).find(|&base| {
            Functions { function_data: image.bytes_from(base).unwrap_or_default(), ..functions }
                .has_sound_inline_trees()
        });
        Some(table)
    }

    pub fn functions<'a>(&self, image: &'a Image) -> Option<Functions<'a>> {
        let (bytes, word) = (image.bytes_from(self.address)?, image.layout.word_size());
        let header = |index: usize| usize::try_from(word_at(bytes, 8 + index * word, word)?).ok();
        let part = |index| bytes.get(header(index)?..);
        let records = part(header::FUNCTIONS)?;
        Some(Functions {
            is_1_18: u32_at(bytes, 0)? == MAGIC_1_18,
            instruction_size: (*bytes.get(6)?).into(),
            text_start: self.text_start,
            index: records.as_chunks().0.get(..=header(header::FUNCTION_COUNT)?)?,
            records,
            names: part(header::NAMES)?,
            units: part(header::UNITS)?,
            files: part(header::FILES)?,
            values: part(header::VALUES)?,
            function_data: self.function_data.and_then(|base| image.bytes_from(base)).unwrap_or_default(),
        })
    }
}

fn table_address(image: &Image) -> Option<u64> {
    let layout = &image.layout;
    let is_header = |bytes: &[u8]| {
        matches!(u32_at(bytes, 0), Some(MAGIC_1_18 | MAGIC_1_20))
            && matches!(bytes.get(4..8), Some(&[0, 0, 1 | 2 | 4, word]) if usize::from(word) == layout.word_size())
    };
    // An external linker merges the table of a position-independent program into `.data.rel.ro`.
    let merged = || layout.section(".go.buildinfo").and(layout.section(".data.rel.ro"));
    let section = layout.section(".gopclntab").or(layout.section(".data.rel.ro.gopclntab")).or_else(merged)?;
    Some(section.address.wrapping_add(8 * image.stored(section).chunks(8).position(is_header)? as u64))
}

#[derive(Clone, Copy)]
pub struct Functions<'a> {
    is_1_18: bool,
    instruction_size: u64,
    text_start: u64,
    /// For each function, its distance from `text_start` and the offset of its record; then the end of the last.
    index: &'a [[u8; 8]],
    records: &'a [u8],
    names: &'a [u8],
    units: &'a [u8],
    files: &'a [u8],
    values: &'a [u8],
    function_data: &'a [u8],
}

impl<'a> Functions<'a> {
    pub fn at(&self, address: u64) -> Option<Function<'a>> {
        let distance = u32::try_from(address.checked_sub(self.text_start)?).ok()?;
        self.get(self.index.partition_point(|entry| u32_at(entry, 0) <= Some(distance)).checked_sub(1)?)
    }

    pub fn name(&self, offset: u32) -> &'a [u8] {
        string_at(self.names, offset as usize)
    }

    pub fn file(&self, offset: u32) -> &'a [u8] {
        string_at(self.files, offset as usize)
    }

    fn get(&self, number: usize) -> Option<Function<'a>> {
        let start = |number: usize| Some(self.text_start.wrapping_add(u32_at(self.index.get(number)?, 0)?.into()));
        let record = self.records.get(u32_at(self.index.get(number)?, 4)? as usize..)?;
        Some(Function { functions: *self, addresses: start(number)?..start(number + 1)?, record })
    }

    /// Whether the first few inline trees make sense, which shows that `function_data` is right.
    fn has_sound_inline_trees(&self) -> bool {
        const CHECKED: usize = 16;
        let is_sound = |function: &Function| {
            function.inlined_call(0).is_some_and(|call| {
                let before_name = (call.name as usize).checked_sub(1).and_then(|index| self.names.get(index));
                function.addresses.contains(&call.call_site) && before_name == Some(&0)
            })
        };
        let with_trees = (0..).map_while(|number| self.get(number)).filter(|function| function.inline_tree().is_some());
        with_trees.take(CHECKED).filter(is_sound).count() == CHECKED
    }
}

pub struct InlinedCall {
    pub name: u32,
    /// An address whose file, line and inline index are those of the call.
    pub call_site: u64,
}

pub struct Function<'a> {
    functions: Functions<'a>,
    pub addresses: Range<u64>,
    record: &'a [u8],
}

impl<'a> Function<'a> {
    pub fn name(&self) -> u32 {
        self.field(field::NAME)
    }

    /// Whether stacks end here, as at `runtime.goexit`. `runtime.mcall` starts the scheduler on an empty stack.
    pub fn is_outermost(&self) -> bool {
        self.flags() & FLAG_TOP_FRAME != 0 || self.functions.name(self.name()) == b"runtime.mcall"
    }

    pub fn switches_stack(&self) -> bool {
        self.flags() & FLAG_SWITCHES_STACK != 0
    }

    /// How far the stack pointer has moved since the function was entered.
    pub fn frame_sizes(&self) -> Values {
        self.values(self.field(field::FRAME_SIZES))
    }

    pub fn lines(&self) -> Values {
        self.values(self.field(field::LINES))
    }

    /// Numbers for [`Self::file`].
    pub fn files(&self) -> Values {
        self.values(self.field(field::FILES))
    }

    /// The offset of a file's name.
    pub fn file(&self, number: u32) -> Option<u32> {
        u32_at(self.functions.units, (self.field(field::UNIT).checked_add(number)? as usize).checked_mul(4)?)
    }

    /// Numbers for [`Self::inlined_call`].
    pub fn inline_indexes(&self) -> Values {
        let has_table = INLINE_INDEX_TABLE < self.field(field::EXTRA_TABLE_COUNT) as usize;
        self.values(if has_table { self.field(self.fixed_size() + 4 * INLINE_INDEX_TABLE) } else { 0 })
    }

    pub fn inlined_call(&self, index: u32) -> Option<InlinedCall> {
        let (size, name) = if self.functions.is_1_18 { (20, 12) } else { (16, 4) };
        let tree = self.functions.function_data.get(self.inline_tree()? as usize..)?;
        let call = tree.get((index as usize).checked_mul(size)?..)?;
        let call_site = self.addresses.start.wrapping_add(u32_at(call, name + 4)?.into());
        Some(InlinedCall { name: u32_at(call, name)?, call_site })
    }

    fn inline_tree(&self) -> Option<u32> {
        let data_count = usize::from(*self.record.get(self.fixed_size() - 1)?);
        let place = (self.field(field::EXTRA_TABLE_COUNT) as usize).checked_add(INLINE_TREE_DATA)?.checked_mul(4)?;
        let offset = u32_at(self.record.get(self.fixed_size()..)?, place)?;
        (INLINE_TREE_DATA < data_count && offset != u32::MAX).then_some(offset)
    }

    /// The size of the record before its lists. It ends with four bytes: an id, flags, padding and a count.
    fn fixed_size(&self) -> usize {
        if self.functions.is_1_18 { 40 } else { 44 }
    }

    fn flags(&self) -> u8 {
        self.record.get(self.fixed_size() - 3).copied().unwrap_or(0)
    }

    fn field(&self, offset: usize) -> u32 {
        u32_at(self.record, offset).unwrap_or(0)
    }

    /// Decodes pairs of a change of value and a length of code. Offset 0 stands for no table.
    fn values(&self, offset: u32) -> Values {
        let bytes = self.functions.values.get(offset as usize..).filter(|_| offset != 0).unwrap_or_default();
        let mut bytes = gimli::EndianSlice::new(bytes, gimli::LittleEndian);
        let mut next = || gimli::leb128::read::unsigned(&mut bytes).ok();
        let (mut runs, mut value, mut end) = (Vec::new(), -1i32, self.addresses.start);
        while let Some(change) = next().filter(|&change| change != 0 || runs.is_empty())
            && let Some(length) = next()
        {
            value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
            end = end.wrapping_add(length.wrapping_mul(self.functions.instruction_size));
            runs.push((end, value));
        }
        Values(runs)
    }
}

/// A value for each address of a function, as runs with their ends.
pub struct Values(Vec<(u64, i32)>);

impl Values {
    /// `None` also stands for the table's -1.
    pub fn at(&self, address: u64) -> Option<u32> {
        u32::try_from(self.0.get(self.0.partition_point(|&(end, _)| end <= address))?.1).ok()
    }
}
