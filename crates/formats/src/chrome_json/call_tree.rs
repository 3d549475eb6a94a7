//! Stacks that are stored as a tree, in which each node names its parent.

use proftrace_model::{Frame, LocationId, Module, ModuleId, ModuleKind, Recording, StackEnd, StackId, StringId};
use rustc_hash::FxHashMap;

use super::json::Raw;

/// Far above what V8 records. It also ends the walk where parents form a circle.
const MAX_DEPTH: usize = 1024;
/// Cut stacks share no callers, so a long chain of nodes would grow a thousandfold. Past this many, they keep less.
const MANY_CUT_STACKS: usize = 1000;
const DEPTH_OF_MANY: usize = 32;

#[derive(Default)]
struct Node<'a> {
    /// `None` for the root that V8 puts above every stack.
    location: Option<LocationId>,
    parent: Option<&'a str>,
}

#[derive(Default)]
pub struct CallTree<'a> {
    nodes: FxHashMap<&'a str, Node<'a>>,
    stacks: FxHashMap<(&'a str, u32), StackId>,
    too_deep: usize,
}

impl<'a> CallTree<'a> {
    pub fn set_location(&mut self, node: Raw<'a>, location: Option<LocationId>) {
        self.nodes.entry(node.bare()).or_default().location = location;
    }

    pub fn set_parent(&mut self, node: Raw<'a>, parent: Raw<'a>) {
        if !parent.is_absent() {
            self.nodes.entry(node.bare()).or_default().parent = Some(parent.bare());
        }
    }

    /// The stack that ends in a node. A `line` other than 0 says where in its function the sample fell.
    pub fn stack(&mut self, leaf: Raw<'a>, line: u32, recording: &mut Recording) -> StackId {
        *self.stacks.entry((leaf.bare(), line)).or_insert_with(|| {
            let Recording { profile, strings, problems, .. } = recording;
            let (mut locations, mut next) = (Vec::new(), Some(leaf.bare()));
            for _ in 0..MAX_DEPTH {
                let Some(node) = next.and_then(|id| self.nodes.get(id)) else { break };
                locations.extend(node.location);
                next = node.parent;
            }
            let end = match next {
                None => StackEnd::Given,
                Some(id) if self.nodes.contains_key(id) => StackEnd::TooDeep,
                Some(_) => StackEnd::Failed,
            };
            self.too_deep += usize::from(end == StackEnd::TooDeep);
            if end == StackEnd::TooDeep && self.too_deep > MANY_CUT_STACKS {
                locations.truncate(DEPTH_OF_MANY);
            }
            match locations.first_mut() {
                Some(leaf) if line != 0 => {
                    let frame = Frame { line, ..profile.frames(*leaf)[0] };
                    *leaf = profile.add_location(profile.locations[*leaf].module, 0, [frame]);
                }
                Some(_) => {}
                None => locations.push(profile.location_at(ModuleId::UNKNOWN, 0)),
            }
            problems.warn("missing_frames", (end == StackEnd::Failed).into(), || {
                "stacks refer to frames that the file lacks, so they are cut; part of the trace was lost".to_owned()
            });
            profile.add_stack(strings, locations, end)
        })
    }
}

/// Adds a location for a function of a script or library. A `line` other than 0 makes the module its source file.
pub fn add_location(name: &str, module: &str, line: u32, recording: &mut Recording) -> LocationId {
    let Recording { profile, strings, .. } = recording;
    let file = if line == 0 { StringId::EMPTY } else { strings.intern(module) };
    let module = match module {
        "" => ModuleId::UNKNOWN,
        path => profile.modules.intern(Module { path: path.into(), kind: ModuleKind::Anonymous, ..Module::default() }),
    };
    let function = profile.function(strings.intern(name), StringId::EMPTY, module);
    profile.add_location(module, 0, [Frame { function, file, line }])
}
