//! Samples, and the code that their stacks point at.
//!
//! A stack is a list of locations. A location is one instruction address, and holds one frame for each function that
//! is inlined there. Readers first collect locations, and name each distinct one afterwards.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::{
    Event, Label, LabelSetId, ModuleId, Modules, StackEnd, StackId, Stacks, StringId, Strings, Table, define_id,
};

/// The name of the root frame under which incomplete stacks are gathered.
pub const CUT_STACK_ROOT: &str = "[cut stack]";

define_id!(FunctionId);
define_id!(LocationId);

/// A function is identified by its name and its module.
#[derive(Clone, Debug)]
pub struct Function {
    /// Demangled and never shortened.
    pub name: StringId,
    /// The name as the binary spells it, or empty.
    pub system_name: StringId,
    pub module: ModuleId,
    /// True for the stand-in, such as `[libc.so.6]`, that gathers a module's addresses without a name.
    pub unnamed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub function: FunctionId,
    /// The source file, or empty.
    pub file: StringId,
    /// Counted from 1; 0 is unknown.
    pub line: u32,
}

impl From<FunctionId> for Frame {
    fn from(function: FunctionId) -> Self {
        Self { function, file: StringId::EMPTY, line: 0 }
    }
}

#[derive(Clone, Debug)]
pub struct Location {
    pub module: ModuleId,
    /// See [`crate::ModuleKind`] for its meaning; 0 if the file has none. In a caller it points into the call
    /// instruction, not at the return address.
    pub address: u64,
    frames: Range<u32>,
}

#[derive(Clone, Debug)]
pub struct Profile {
    pub events: Vec<Event>,
    /// The event that the file asks to be shown first, as an index into `events`.
    pub preferred_event: Option<usize>,
    /// The file's own count of samples, over all events. Group reads and skipped samples make it differ from the rows.
    pub sample_records: i64,
    pub stacks: Stacks,
    pub locations: Table<LocationId, Location>,
    pub functions: Table<FunctionId, Function>,
    pub modules: Modules,
    pub label_sets: Table<LabelSetId, Vec<Label>>,
    frames: Vec<Frame>,
    function_by_name: FxHashMap<(StringId, ModuleId), FunctionId>,
    location_by_address: FxHashMap<(ModuleId, u64), LocationId>,
    cut_root: Option<LocationId>,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            events: Vec::new(),
            preferred_event: None,
            sample_records: 0,
            stacks: Stacks::default(),
            locations: Table::default(),
            functions: Table::default(),
            modules: Modules::default(),
            label_sets: vec![Vec::new()].into(),
            frames: Vec::new(),
            function_by_name: FxHashMap::default(),
            location_by_address: FxHashMap::default(),
            cut_root: None,
        }
    }
}

impl Profile {
    /// Returns the module's function of that name, adding it if it is new.
    pub fn function(&mut self, name: StringId, system_name: StringId, module: ModuleId) -> FunctionId {
        let new = Function { name, system_name, module, unnamed: false };
        *self.function_by_name.entry((name, module)).or_insert_with(|| self.functions.push(new))
    }

    /// Returns the one location for that address, adding it without frames if it is new.
    pub fn location_at(&mut self, module: ModuleId, address: u64) -> LocationId {
        let new = Location { module, address, frames: 0..0 };
        *self.location_by_address.entry((module, address)).or_insert_with(|| self.locations.push(new))
    }

    /// Adds a location that no address identifies, with its frames innermost first.
    pub fn add_location(
        &mut self,
        module: ModuleId,
        address: u64,
        frames: impl IntoIterator<Item = Frame>,
    ) -> LocationId {
        let location = self.locations.push(Location { module, address, frames: 0..0 });
        self.set_frames(location, frames);
        location
    }

    /// Names a location, innermost inlined function first.
    pub fn set_frames(&mut self, location: LocationId, frames: impl IntoIterator<Item = Frame>) {
        let start = self.frames.len() as u32;
        self.frames.extend(frames);
        self.locations[location].frames = start..self.frames.len() as u32;
    }

    /// The frames at a location, innermost first; all but the last are inlined. Never empty in a finished recording.
    #[inline]
    pub fn frames(&self, location: LocationId) -> &[Frame] {
        let frames = &self.locations[location].frames;
        &self.frames[frames.start as usize..frames.end as usize]
    }

    /// Adds a stack, leaf first. One that is cut gets [`CUT_STACK_ROOT`] as its root.
    pub fn add_stack(
        &mut self,
        strings: &mut Strings,
        locations: impl IntoIterator<Item = LocationId>,
        end: StackEnd,
    ) -> StackId {
        let root = end.is_cut().then(|| self.ensure_cut_root(strings));
        self.stacks.push(locations.into_iter().chain(root), end)
    }

    /// The location that stands for [`CUT_STACK_ROOT`], if any stack is cut.
    pub fn cut_root(&self) -> Option<LocationId> {
        self.cut_root
    }

    fn ensure_cut_root(&mut self, strings: &mut Strings) -> LocationId {
        if let Some(root) = self.cut_root {
            return root;
        }
        let function = self.function(strings.intern(CUT_STACK_ROOT), StringId::EMPTY, ModuleId::UNKNOWN);
        let root = self.add_location(ModuleId::UNKNOWN, 0, [function.into()]);
        *self.cut_root.insert(root)
    }

    /// Gives each location that still has no name its module's stand-in function.
    pub(crate) fn mark_unnamed(&mut self, strings: &mut Strings) {
        let mut stand_ins: FxHashMap<ModuleId, FunctionId> = FxHashMap::default();
        for location in self.locations.ids() {
            if !self.frames(location).is_empty() {
                continue;
            }
            let module = self.locations[location].module;
            let function = *stand_ins.entry(module).or_insert_with(|| {
                let name = self.modules[module].name();
                let name = strings.intern(&if name.starts_with('[') { name.to_owned() } else { format!("[{name}]") });
                self.functions.push(Function { name, system_name: StringId::EMPTY, module, unnamed: true })
            });
            self.set_frames(location, [function.into()]);
        }
    }

    /// Keeps only the outermost frame of each location, which is the function that the binary really contains.
    pub fn remove_inlined_frames(&mut self) {
        for location in self.locations.iter_mut() {
            location.frames.start = location.frames.end.saturating_sub(1).max(location.frames.start);
        }
    }
}
