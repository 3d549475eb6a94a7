//! A function's instructions, each with its cost and its line.

use std::collections::BTreeMap;
use std::ops::Range;

use proftrace_model::{Frame, FunctionId, LocationId, ModuleId, ModuleKind, Recording, StackId, Table};
use proftrace_symbols::Binaries;

use super::disassemble::{Decoded, disassemble};
use crate::{Cost, StackCosts};

/// No compiler makes a function near this size; a symbol table can claim any.
const MOST_CODE_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug)]
pub struct Instruction {
    /// As the binary's symbol table and `objdump` count it.
    pub address: u64,
    pub text: String,
    /// The other function that it calls or jumps to.
    pub target: Option<String>,
    /// In the annotated function; 0 if unknown.
    pub line: u32,
    /// The innermost function that was inlined here.
    pub inlined: Option<String>,
    /// Of the samples that were taken at it.
    pub own: Cost,
    /// With those taken in what it calls.
    pub total: Cost,
}

/// The instructions of the annotated function within one symbol of a binary.
#[derive(Clone, Debug)]
pub struct Code {
    pub module: ModuleId,
    /// The function that the binary contains, which is another if the annotated one was inlined into it.
    pub container: FunctionId,
    pub instructions: Vec<Instruction>,
}

/// Why some of a function's cost has no instructions.
#[derive(Clone, Debug)]
pub struct MissingCode {
    pub module: ModuleId,
    pub reason: String,
}

#[derive(Clone, Copy, Default)]
struct Hit {
    own: Cost,
    total: Cost,
    /// The last stack that was added to `total`, which keeps recursion from counting twice.
    counted: Option<StackId>,
}

/// Disassembles each piece of code in which `functions` were sampled, the costliest first.
pub fn code_of(
    recording: &Recording,
    costs: &StackCosts,
    functions: &[FunctionId],
    binaries: &Binaries,
) -> (Vec<Code>, Vec<MissingCode>) {
    let profile = &recording.profile;
    let mut by_module: BTreeMap<ModuleId, Vec<(LocationId, Hit)>> = BTreeMap::new();
    for (location, hit) in hits(recording, costs, functions) {
        by_module.entry(profile.locations[location].module).or_default().push((location, hit));
    }
    let (mut pieces, mut missing) = (Vec::new(), Vec::new());
    for (module, hits) in by_module {
        let name = &recording.strings[profile.functions[functions[0]].name];
        match pieces_in(recording, binaries, module, name, &hits) {
            Ok(found) => pieces.extend(found),
            Err(reason) => missing.push(MissingCode { module, reason }),
        }
    }
    pieces.sort_by_cached_key(|code| std::cmp::Reverse(code.instructions.iter().map(|it| it.total).sum::<Cost>()));
    (pieces, missing)
}

fn hits(recording: &Recording, costs: &StackCosts, functions: &[FunctionId]) -> Vec<(LocationId, Hit)> {
    let profile = &recording.profile;
    let is_wanted = |location| profile.frames(location).iter().any(|frame| functions.contains(&frame.function));
    let mut hits: Table<LocationId, Option<Hit>> =
        profile.locations.ids().map(|id| is_wanted(id).then(Hit::default)).collect();
    for (stack, &cost) in costs.entries().filter(|(_, cost)| !cost.is_zero()) {
        for (depth, &location) in profile.stacks[stack].iter().enumerate() {
            if let Some(hit) = hits[location].as_mut().filter(|hit| hit.counted != Some(stack)) {
                hit.counted = Some(stack);
                hit.total += cost;
                hit.own += if depth == 0 { cost } else { Cost::default() };
            }
        }
    }
    hits.entries().filter_map(|(location, hit)| Some((location, hit.filter(|hit| hit.counted.is_some())?))).collect()
}

fn pieces_in(
    recording: &Recording,
    binaries: &Binaries,
    module: ModuleId,
    name: &str,
    hits: &[(LocationId, Hit)],
) -> Result<Vec<Code>, String> {
    let profile = &recording.profile;
    let addresses: Vec<_> = hits.iter().map(|hit| profile.locations[hit.0].address).collect();
    match profile.modules[module].kind {
        _ if addresses.iter().all(|&address| address == 0) => return Err("the file holds no addresses".to_owned()),
        ModuleKind::Anonymous => return Err("the code was generated at run time and has no file".to_owned()),
        _ => {}
    }
    let read = |range: Range<u64>| {
        binaries.code(module, range).map_err(|log| {
            format!(
                "the binary is gone or has changed ({}); pass a folder with the build that ran as --sympath",
                log.join("; ")
            )
        })
    };
    read(addresses[0]..addresses[0].saturating_add(1))?;

    // By the module's own addresses of a symbol, and what to add to those to get the symbol table's.
    let mut by_symbol: BTreeMap<(u64, u64, u64), Vec<_>> = BTreeMap::new();
    for ((&(location, hit), &address), extent) in hits.iter().zip(&addresses).zip(binaries.extents(module, &addresses))
    {
        let extent = extent.filter(|extent| extent.function.end.wrapping_sub(extent.function.start) <= MOST_CODE_BYTES);
        let extent = extent.ok_or(
            "the binary has no symbol that says where the function starts; pass its debug file's folder as --sympath",
        )?;
        let bias = extent.address.wrapping_sub(address);
        let [start, end] = [extent.function.start, extent.function.end].map(|edge| edge.wrapping_sub(bias));
        by_symbol.entry((start, end, bias)).or_default().push((extent.address, location, hit));
    }
    let mut listings = Vec::new();
    for ((start, end, bias), hits) in by_symbol {
        let (arch, bytes) = read(start..end)?;
        let decoded =
            disassemble(arch, bytes, start.wrapping_add(bias)).ok_or("32-bit ARM code cannot be disassembled")?;
        listings.push((decoded, bias, hits));
    }

    let wanted = listings.iter().flat_map(|(decoded, bias, _)| {
        decoded
            .iter()
            .flat_map(|it| [it.address].into_iter().chain(it.target))
            .map(|address| address.wrapping_sub(*bias))
    });
    let names = Names::new(recording, binaries, module, wanted);
    let piece = |(decoded, bias, hits): (Vec<Decoded>, u64, Vec<(u64, LocationId, Hit)>)| {
        let frames = profile.frames(hits.iter().max_by_key(|hit| hit.2.total)?.1);
        let container = frames.last()?.function;
        let own_frame = frames.iter().find(|frame| recording.strings[profile.functions[frame.function].name] == *name);
        let file = &recording.strings[own_frame?.file];
        let is_container = recording.strings[profile.functions[container].name] == *name;
        let mut instructions: Vec<_> =
            decoded.into_iter().map(|decoded| names.describe(decoded, bias, name, file)).collect();
        for (address, _, hit) in hits {
            // A caller's address lies inside its call instruction.
            let index = instructions.partition_point(|it| it.0.address <= address).checked_sub(1)?;
            instructions[index].0.own += hit.own;
            instructions[index].0.total += hit.total;
        }
        instructions.retain(|(instruction, belongs)| is_container || *belongs || !instruction.total.is_zero());
        Some(Code { module, container, instructions: instructions.into_iter().map(|it| it.0).collect() })
    };
    Ok(listings.into_iter().filter_map(piece).collect())
}

/// The frames of addresses that were not sampled, in a recording of their own.
struct Names {
    recording: Recording,
    locations: BTreeMap<u64, LocationId>,
}

impl Names {
    fn new(sampled: &Recording, binaries: &Binaries, module: ModuleId, addresses: impl Iterator<Item = u64>) -> Self {
        let mut recording = Recording::default();
        recording.profile.modules = sampled.profile.modules.clone();
        let locations = addresses.map(|address| (address, recording.profile.location_at(module, address))).collect();
        binaries.name_locations(&mut recording);
        Self { recording, locations }
    }

    /// Also says whether the instruction came from the function `name`. Lines of another file than `file` are left out.
    fn describe(&self, decoded: Decoded, bias: u64, name: &str, file: &str) -> (Instruction, bool) {
        let Recording { profile, strings, .. } = &self.recording;
        let frames = |address: u64| profile.frames(self.locations[&address.wrapping_sub(bias)]);
        let name_of = |frame: &Frame| &strings[profile.functions[frame.function].name];
        let here = frames(decoded.address);
        let own_frame = here.iter().find(|frame| name_of(frame) == name);
        let target = decoded.target.and_then(|target| frames(target).last()).map(name_of);
        let instruction = Instruction {
            address: decoded.address,
            text: decoded.text,
            target: target.filter(|&target| Some(target) != here.last().map(name_of)).map(str::to_owned),
            line: own_frame.filter(|frame| strings[frame.file] == *file).map_or(0, |frame| frame.line),
            inlined: own_frame.and(here.first()).map(name_of).filter(|&inner| inner != name).map(str::to_owned),
            own: Cost::default(),
            total: Cost::default(),
        };
        (instruction, own_frame.is_some())
    }
}
