//! Turns the gathered call stacks into the profile's locations and stacks.

use proftrace_model::{CUT_STACK_ROOT, Frame, LocationId, ProcessId, Recording, StackEnd, StringId};
use proftrace_symbols::demangle;
use rustc_hash::FxHashMap;

use super::art::{Role, Tag, Walk};
use super::callstacks::{Callstacks, RawFrame};
use super::proguard::Maps;
use super::symbols::{Line, Symbols, name_locations};
use crate::ReadOptions;

pub fn add_stacks(
    callstacks: &Callstacks,
    symbols: &Symbols,
    maps: &Maps,
    annotates: bool,
    recording: &mut Recording,
    options: &ReadOptions,
) {
    let located = |&(frame, process): &(RawFrame, ProcessId)| {
        let role = Role::of(&recording.strings[frame.name], &recording.profile.modules[frame.module].path);
        (location(frame, process, symbols, maps, recording), role)
    };
    let locations: Vec<(LocationId, Role)> = callstacks.frames.iter().map(located).collect();
    name_locations(recording, options);

    let exported_root = recording.strings.find(CUT_STACK_ROOT);
    let mut tagged: FxHashMap<(LocationId, Tag), LocationId> = FxHashMap::default();
    let mut stack = Vec::new();
    for (mut rows, failed) in callstacks.stacks() {
        if let [root, rest @ ..] = rows
            && failed
            && Some(callstacks.frames[*root as usize].0.name) == exported_root
        {
            rows = rest;
        }
        let mut walk = Walk::default();
        stack.extend(rows.iter().map(|&row| {
            let (location, role) = locations[row as usize];
            match walk.step(role).filter(|_| annotates) {
                Some(tag) => *tagged.entry((location, tag)).or_insert_with(|| with_tag(location, tag, recording)),
                None => location,
            }
        }));
        let end = if failed { StackEnd::Failed } else { StackEnd::Given };
        recording.profile.add_stack(&mut recording.strings, stack.drain(..).rev(), end);
    }
}

/// Names a frame from its symbols, or else by its original Java name, or else as the device did.
fn location(
    frame: RawFrame,
    process: ProcessId,
    symbols: &Symbols,
    maps: &Maps,
    recording: &mut Recording,
) -> LocationId {
    let Recording { profile, strings, tasks, .. } = recording;
    let lines = if let Some(lines) = symbols.0.get(&(frame.module, frame.rel_pc)) {
        lines.clone()
    } else if frame.name.is_empty() {
        return profile.location_at(frame.module, frame.rel_pc);
    } else {
        let (name, path) = (&strings[frame.name], &profile.modules[frame.module].path);
        let original = maps.original(name, frame.line, path, &strings[tasks.process_name(process)]);
        let names = original.unwrap_or_else(|| vec![(demangle(name).into_owned(), frame.line)]);
        let line = |(name, number): (String, u32)| Line { function: strings.intern(&name), file: frame.file, number };
        names.into_iter().map(line).collect()
    };
    let frames = lines.iter().enumerate().map(|(index, line)| {
        // The device's name is that of the function that the others are inlined into.
        let system_name = if index + 1 == lines.len() { frame.name } else { StringId::EMPTY };
        Frame {
            function: profile.function(line.function, system_name, frame.module),
            file: line.file,
            line: line.number,
        }
    });
    let frames: Vec<_> = frames.collect();
    profile.add_location(frame.module, frame.rel_pc, frames)
}

fn with_tag(location: LocationId, tag: Tag, recording: &mut Recording) -> LocationId {
    let Recording { profile, strings, .. } = recording;
    let mut frames = profile.frames(location).to_vec();
    if frames.is_empty() {
        return location;
    }
    for frame in &mut frames {
        let function = profile.functions[frame.function].clone();
        if !function.unnamed {
            let name = strings.intern(&[&strings[function.name], tag.suffix()].concat());
            frame.function = profile.function(name, function.system_name, function.module);
        }
    }
    let (module, address) = (profile.locations[location].module, profile.locations[location].address);
    profile.add_location(module, address, frames)
}
