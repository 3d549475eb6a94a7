//! Names for the code that a runtime generates, from its jitdump and its perf map.
//!
//! While records are replayed, `traces` notes which processes have such code and where their files may be. `files`
//! opens those that belong to the recording, `dump` and `perf_map` parse them, and `code` merges them into loads over
//! time. The recorder keeps the loads that were hit (`stored`). The reader lays loads over each process's anonymous
//! memory before it decodes samples, and names the locations afterwards (`generated`).

mod code;
mod dump;
mod files;
mod generated;
mod host;
mod perf_map;
mod stored;
mod traces;
mod v8;

use std::io;
use std::time::SystemTime;

use proftrace_model::{Clock, ModuleId, ModuleKind, Nanos, ProcessId, Recording};
use proftrace_symbols::{Binaries, SymbolTable};
use rustc_hash::FxHashMap;

use self::code::{Code, Load};
use self::files::Origin;
pub(super) use self::generated::Generated;
pub use self::generated::JAVASCRIPT_MODULE;
pub(super) use self::traces::Traces;
use super::abi::feature;
use super::features;
use super::file::PerfFile;
use super::index::Index;
use super::machine::Machine;
use crate::{Input, ReadOptions};

/// Gives the machine the generated code that the file carries, or that is found outside it.
pub(super) fn load(
    input: &Input,
    options: &ReadOptions,
    (file, index): (&PerfFile<'_>, &Index<'_>),
    machine: &mut Machine,
    binaries: &mut Binaries,
    recording: &mut Recording,
) {
    let section = file.feature(feature::PROFTRACE_JIT).filter(|_| file.is_own);
    let mut found = section.map(|section| stored::decode(section, recording)).unwrap_or_default();
    let last_change = index.sideband.last().map_or(0, |record| record.time());
    let ended = input.modified().unwrap_or_else(SystemTime::now);
    let origin = Origin::new(recording, features::recorded_here(file), last_change, ended);
    let outside = files::read(&machine.traces, &origin, &options.sympaths, &found, recording);
    found.extend(outside);
    name_builtins(found.iter_mut(), machine, binaries, recording);
    machine.generated = Generated::new(found, recording);
}

/// For the recorder, before it names its locations: returns the section that holds the generated code that was hit.
/// `now` is the time on the recording's clock.
pub fn save(
    machine: &Machine,
    binaries: &mut Binaries,
    recording: &mut Recording,
    is_monotonic: bool,
    now: Nanos,
) -> io::Result<Vec<u8>> {
    let ended = SystemTime::now();
    recording.clocks.primary = if is_monotonic { Clock::Monotonic } else { Clock::Unknown };
    recording.clocks.sync(Clock::Realtime, host::since_epoch(ended), now);
    let origin = Origin::new(recording, true, now, ended);
    let mut found = files::read(&machine.traces, &origin, &[], &Default::default(), recording);
    name_builtins(found.iter_mut(), machine, binaries, recording);

    // Anonymous memory goes by its run-time addresses, under whatever name it is mapped.
    let profile = &recording.profile;
    let key = |module: ModuleId| match profile.modules[module].kind {
        ModuleKind::Anonymous => ModuleId::UNKNOWN,
        _ => module,
    };
    let mut hits: Vec<_> = profile.locations.iter().map(|hit| (key(hit.module), hit.address)).collect();
    hits.sort_unstable();
    for (&process, code) in &mut found {
        code.loads.retain(|load| {
            let (module, start) = place(machine, process, load);
            let next = hits.get(hits.partition_point(|&hit| hit < (key(module), start)));
            next.is_some_and(|hit| hit.0 == key(module) && hit.1 - start < load.size.into())
        });
    }
    stored::encode(&found, &recording.tasks)
}

/// The module that a load lies in, and that module's own address for its start.
fn place(machine: &Machine, process: ProcessId, load: &Load) -> (ModuleId, u64) {
    let region = machine.space(process).find(load.start, if load.is_timed { load.since } else { Nanos::MAX });
    region.map_or((ModuleId::UNKNOWN, load.start), |region| {
        (region.mapping.module, region.mapping.to_module_address(load.start))
    })
}

/// V8 lists its builtins although they lie in its binary. They become symbols of that binary, which is often stripped.
fn name_builtins<'a>(
    found: impl Iterator<Item = (&'a ProcessId, &'a mut Code)>,
    machine: &Machine,
    binaries: &mut Binaries,
    recording: &Recording,
) {
    let mut symbols: FxHashMap<ModuleId, FxHashMap<u64, (u32, &str)>> = FxHashMap::default();
    for (&process, Code { loads, strings, .. }) in found {
        let strings = &*strings;
        loads.retain(|load| {
            let name = &strings[load.name];
            let in_binary = v8::is_builtin(name)
                .then(|| place(machine, process, load))
                .filter(|&(module, _)| recording.profile.modules[module].kind == ModuleKind::File);
            in_binary
                .map(|(module, start)| symbols.entry(module).or_default().insert(start, (load.size, name)))
                .is_none()
        });
    }
    for (module, symbols) in symbols {
        let symbols = symbols.into_iter().map(|(start, (size, name))| (start, size.into(), name));
        binaries.provide_symbols(module, SymbolTable::new(symbols, 0));
    }
}
