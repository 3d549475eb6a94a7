//! Gathers the interned call stacks of all sequences, with their frames as the device named them.

use std::ops::Range;

use proftrace_model::{BuildId, Module, ModuleId, ModuleKind, Placement, ProcessId, Recording, StackId, StringId};
use rustc_hash::FxHashMap;

use crate::perfetto::message::{each_uint, pick};
use crate::perfetto::schema::{callstack, frame, interned, mapping};
use crate::perfetto::sequence::Interned;

/// The mapping of kernel frames.
pub const KERNEL_PATH: &str = "/kernel";
/// Remembers that a list lacks a frame, so that it is not read again for every sample.
const BROKEN_LIST: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RawFrame {
    pub module: ModuleId,
    pub rel_pc: u64,
    /// Possibly mangled, obfuscated or empty.
    pub name: StringId,
    pub file: StringId,
    pub line: u32,
}

/// Naming waits until the trace has been read, because symbols are appended to it.
#[derive(Default)]
pub struct Callstacks {
    /// Each with the first process that was seen in it.
    pub frames: Vec<(RawFrame, ProcessId)>,
    frame_rows: FxHashMap<RawFrame, u32>,
    /// Rows of `frames`, root first.
    listed_frames: Vec<u32>,
    /// Each list's part of `listed_frames`.
    lists: Vec<Range<usize>>,
    /// By [`StackId`]: the list, if there is one, and whether unwinding failed.
    stacks: Vec<(Option<u32>, bool)>,
    stack_ids: FxHashMap<(Option<u32>, bool), StackId>,
}

impl Callstacks {
    /// The id that a stack will have in the profile, or `None` if part of it was never interned.
    pub fn stack(
        &mut self,
        iid: Option<u64>,
        failed: bool,
        process: ProcessId,
        interned: &mut Interned<'_>,
        recording: &mut Recording,
    ) -> Option<StackId> {
        let list = match iid {
            None => None,
            Some(iid) => {
                let row = interned.row(interned::CALLSTACKS, iid, |interned, message| {
                    Some(self.add_list(message, process, interned, recording).unwrap_or(BROKEN_LIST))
                });
                Some(row.filter(|&row| row != BROKEN_LIST)?)
            }
        };
        Some(*self.stack_ids.entry((list, failed)).or_insert_with(|| {
            self.stacks.push((list, failed));
            StackId(self.stacks.len() as u32 - 1)
        }))
    }

    /// Each stack in the order of its id: rows of `frames` from the root, and whether unwinding failed.
    pub fn stacks(&self) -> impl Iterator<Item = (&[u32], bool)> {
        let frames = |list: u32| &self.listed_frames[self.lists[list as usize].clone()];
        self.stacks.iter().map(move |&(list, failed)| (list.map_or(&[][..], frames), failed))
    }

    fn add_list(
        &mut self,
        message: &[u8],
        process: ProcessId,
        interned: &mut Interned<'_>,
        recording: &mut Recording,
    ) -> Option<u32> {
        let start = self.listed_frames.len();
        for iid in each_uint(message, callstack::FRAMES) {
            let row = interned.row(interned::FRAMES, iid, |interned, message| {
                let frame = read_frame(message, interned, recording)?;
                Some(*self.frame_rows.entry(frame).or_insert_with(|| {
                    self.frames.push((frame, process));
                    self.frames.len() as u32 - 1
                }))
            });
            let Some(row) = row else {
                self.listed_frames.truncate(start);
                return None;
            };
            self.listed_frames.push(row);
        }
        self.lists.push(start..self.listed_frames.len());
        Some(self.lists.len() as u32 - 1)
    }
}

fn read_frame(message: &[u8], interned: &mut Interned<'_>, recording: &mut Recording) -> Option<RawFrame> {
    let [name, mapping, rel_pc, file, line] =
        pick(message, [frame::FUNCTION_NAME, frame::MAPPING, frame::REL_PC, frame::SOURCE_PATH, frame::LINE]);
    let module = interned.row(interned::MAPPINGS, mapping.uint(), |interned, message| {
        Some(recording.profile.modules.intern(read_mapping(message, interned)?).0)
    });
    // Writers need not intern id 0, which stands for nothing.
    let module = module.map(ModuleId).or((mapping.uint() == 0).then_some(ModuleId::UNKNOWN))?;
    let mut string =
        |table, iid| interned.string(table, iid, &mut recording.strings).or((iid == 0).then_some(StringId::EMPTY));
    let (name, file) = (string(interned::FUNCTION_NAMES, name.uint())?, string(interned::SOURCE_PATHS, file.uint())?);
    Some(RawFrame { module, rel_pc: rel_pc.uint(), name, file, line: line.uint32() })
}

fn read_mapping(message: &[u8], interned: &Interned<'_>) -> Option<Module> {
    let [build_id, start, end, load_bias, offset] =
        pick(message, [mapping::BUILD_ID, mapping::START, mapping::END, mapping::LOAD_BIAS, mapping::EXACT_OFFSET]);
    let mut path = String::new();
    for iid in each_uint(message, mapping::PATH_PARTS) {
        path.push('/');
        path.push_str(&String::from_utf8_lossy(
            interned.text(interned::MAPPING_PATHS, iid).or((iid == 0).then_some(b""))?,
        ));
    }
    let path = module_path(&path);
    let kind = match path {
        KERNEL_PATH => ModuleKind::Kernel,
        _ if path.is_empty() || path.starts_with("/memfd:") || path.starts_with("[anon") => ModuleKind::Anonymous,
        // A frame's address is its offset in the file plus the load bias. Some versions of Android fail to find the
        // bias and give 0, so that only a bias that is stated makes it the binary's own address.
        _ if load_bias.uint() == 0 => ModuleKind::File,
        _ => ModuleKind::Linked,
    };
    Some(Module {
        path: path.to_owned(),
        build_id: interned.text(interned::BUILD_IDS, build_id.uint()).and_then(BuildId::new),
        kind,
        placement: Placement { start: start.uint(), end: end.uint(), file_offset: offset.uint() },
        ..Module::default()
    })
}

/// Takes off the slash that joining a path's parts puts before names such as `[vdso]`.
pub fn module_path(joined: &str) -> &str {
    let bare = joined.strip_prefix('/').filter(|rest| rest.is_empty() || rest.starts_with(['/', '[']));
    bare.unwrap_or(joined)
}
