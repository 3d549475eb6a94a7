//! The named frames that follow each sample.

use proftrace_model::{LocationId, ModuleId, Nanos, Problems, Recording};
use proftrace_symbols::{Binaries, Extent};
use rustc_hash::FxHashMap;

use super::printer::{Printer, put};
use super::{Streams, initial_state, parse_sample};
use crate::inflate::inflation_limit;
use crate::perf::abi::{context, record};
use crate::perf::decode::Context;
use crate::perf::features;
use crate::perf::file::PerfFile;
use crate::perf::hiperf::StackTables;
use crate::perf::index::{Index, stand_in_time};
use crate::perf::read::{name_locations, reconstruct};
use crate::perf::records::{Record, walk};
use crate::perf::sideband::Sideband;
use crate::perf::{ChainUnwinder, Machine};
use crate::{Error, ReadOptions, Result};

/// Enough for the hot addresses of a large program, in a few megabytes.
const MOST_CACHED_LINES: usize = 1 << 15;

/// Gathers the records that change what an address means, and absorbs those that stand in for a header.
pub fn index_mappings<'a>(
    streams: &Streams<'_>,
    file: &mut PerfFile<'_>,
    problems: &mut Problems,
) -> Result<Index<'a>> {
    let (mut index, mut samples) = (Index::default(), 0);
    let initial_state = initial_state(file);
    let stored_size = streams.siblings.iter().fold(streams.input.stored_size(), |size, other| size + other.len());
    let limit = inflation_limit(stored_size);
    let mut kept_bytes = 0;
    // A record that is too short is counted when it is printed.
    let mut add = |record: Record<'_>| {
        match record.kind {
            record::SAMPLE => samples += 1,
            record::MMAP | record::MMAP2 | record::COMM | record::FORK | record::EXIT | record::KSYMBOL => {
                if let Ok(Some(mut sideband)) = Sideband::parse(&record, &file.events) {
                    if !times_all_records(file) {
                        sideband.trailer.time = Some(if samples == 0 { 0 } else { stand_in_time(samples) as u64 });
                    }
                    index.sideband.push(sideband);
                    kept_bytes += record.bytes.len().max(size_of::<Sideband>()) as u64;
                }
            }
            record::SIMPLEPERF_KALLSYMS => _ = index.add_other(file, &record),
            _ => _ = file.absorb(&record),
        }
        match kept_bytes > limit {
            true => Err(Error::Limit(format!("its mappings and threads take more than {} MiB", limit >> 20))),
            false => Ok(()),
        }
    };
    walk(&initial_state, streams.endian, problems, &mut add)?;
    streams.walk(problems, add)?;
    index.sideband.sort_by_key(Sideband::time);
    Ok(index)
}

/// If not, as in hiperf's files, records take effect in the order of the file.
fn times_all_records(file: &PerfFile<'_>) -> bool {
    file.events.list.first().is_some_and(|first| first.attr.times_all_records())
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Frame {
    ip: u64,
    module: ModuleId,
    /// The module's own address, which for a return address is that of the byte before.
    address: u64,
    is_return_address: bool,
}

pub struct Frames<'a> {
    pub stack_tables: StackTables,
    file: &'a PerfFile<'a>,
    index: &'a Index<'a>,
    arch: Option<proftrace_model::Arch>,
    machine: Machine,
    binaries: Binaries,
    /// Holds threads, modules and one location for each distinct address.
    recording: Recording,
    extents: FxHashMap<LocationId, Extent>,
    unwinder: ChainUnwinder,
    chain: Vec<u64>,
    stack: Vec<Frame>,
    lines: FxHashMap<Frame, Box<[u8]>>,
}

impl<'a> Frames<'a> {
    /// Names every address in the file's stacks.
    pub fn find(
        streams: &Streams<'_>,
        file: &'a PerfFile<'a>,
        index: &'a Index<'a>,
        options: &ReadOptions,
        problems: &mut Problems,
    ) -> Result<Self> {
        let mut recording = Recording::default();
        features::describe(file, &mut recording);
        let (machine, binaries) = reconstruct(streams.input, options, file, index, &mut recording);
        let mut this = Self {
            stack_tables: StackTables::of(file),
            file,
            index,
            arch: features::arch(file).or_else(|| features::arch_of_registers(file)),
            machine,
            binaries,
            recording,
            extents: FxHashMap::default(),
            unwinder: ChainUnwinder::default(),
            chain: Vec::new(),
            stack: Vec::new(),
            lines: FxHashMap::default(),
        };
        let mut samples = 0;
        streams.walk(&mut Problems::default(), |record| {
            if this.read_stack(&record, samples).is_some() {
                this.stack.iter().for_each(|frame| _ = this.recording.profile.location_at(frame.module, frame.address));
            }
            samples += usize::from(record.kind == record::SAMPLE);
            Ok(())
        })?;
        this.find_extents();
        this.machine.generated.name_locations(&mut this.recording, options.jit_tiers);
        name_locations(file, options, &this.binaries, &mut this.recording);
        problems.merge(std::mem::take(&mut this.recording.problems));
        Ok(this)
    }

    fn find_extents(&mut self) {
        let locations = &self.recording.profile.locations;
        let mut ids: Vec<_> = locations.ids().collect();
        ids.sort_by_key(|&id| locations[id].module);
        for ids in ids.chunk_by(|&a, &b| locations[a].module == locations[b].module) {
            let addresses: Vec<_> = ids.iter().map(|&id| locations[id].address).collect();
            let extents = self.binaries.extents(locations[ids[0]].module, &addresses);
            self.extents.extend(ids.iter().zip(extents).filter_map(|(&id, extent)| Some((id, extent?))));
        }
    }

    /// Fills `self.stack`, leaf first, if the record has one. `samples` is how many came before it.
    #[inline]
    fn read_stack(&mut self, record: &Record<'_>, samples: usize) -> Option<()> {
        let Self { file, index, machine, binaries, stack_tables, chain, .. } = self;
        let tasks = &self.recording.tasks;
        let time_of = |time: u64| if times_all_records(file) { time as Nanos } else { stand_in_time(samples) };
        let (space, time);
        if record.kind == record::SAMPLE {
            let (event, mut sample) = parse_sample(file, record)?;
            let attr = &file.events.list[event].attr;
            let context = Context { file, index, machine, tasks, binaries, stack_tables, arch: self.arch };
            context.read_chain(record, attr, &sample, chain);
            time = time_of(sample.time);
            sample.time = time as u64;
            space = machine.space_at(tasks, sample.pid, time);
            self.arch.and_then(|arch| self.unwinder.unwind(binaries, space, arch, attr, &sample, chain));
        } else {
            let detached = super::records::DetachedChain::parse(file, record)?;
            time = time_of(detached.time);
            space = machine.space_at(tasks, detached.pid, time);
            chain.clear();
            chain.extend(detached.addresses.iter());
        }
        // Without nulls, `locate` gives one frame for each entry that is no mark.
        chain.retain(|&entry| entry != 0);
        let mut position = 0;
        self.stack.clear();
        machine.locate(space, time, chain, |module, address| {
            let marks = chain[position..].iter().take_while(|&&entry| entry >= context::MAX).count();
            let is_return_address = marks == 0 && position > 0;
            self.stack.push(Frame { ip: chain[position + marks], module, address, is_return_address });
            position += marks + 1;
        });
        Some(())
    }

    /// Prints the frames of a record that has any.
    #[inline]
    pub fn print(&mut self, out: &mut Printer, record: &Record<'_>, samples: usize) {
        if self.read_stack(record, samples).is_none() {
            return;
        }
        if self.lines.len() > MOST_CACHED_LINES {
            self.lines.clear();
        }
        out.only_text(|out| put!(out, "\n callchain: {}\n", self.stack.len()));
        out.rows("frames", self.stack.iter().zip((1..self.stack.len() + 1).rev()), |out, (frame, number)| {
            out.only_text(|out| put!(out, "  {:2}", number));
            if let Some(line) = self.lines.get(frame) {
                return out.repeat(line);
            }
            let location = self.recording.profile.location_at(frame.module, frame.address);
            let line =
                out.capture(|out| print_frame(out, &self.recording, frame, location, self.extents.get(&location)));
            self.lines.insert(*frame, line);
        });
    }
}

fn print_frame(out: &mut Printer, recording: &Recording, frame: &Frame, location: LocationId, extent: Option<&Extent>) {
    let profile = &recording.profile;
    let module = &profile.modules[profile.locations[location].module];
    let path = if module.path.is_empty() { module.name() } else { &module.path };
    let exact = |address: u64| address.wrapping_add(frame.is_return_address.into());
    put!(out, ": 0x{ip:16x} : ", frame.ip);
    let Some(outermost) = profile.frames(location).last() else {
        return put!(out, "{file}+0x{file_offset:x}\n", path, exact(profile.locations[location].address));
    };
    put!(out, "{name}", &recording.strings[profile.functions[outermost.function].name]);
    if let Some(extent) = extent {
        let offset = exact(extent.address).wrapping_sub(extent.function.start);
        put!(
            out,
            "[0x{start:16x}:0x{vaddr:16x}][+0x{offset:x}]",
            frame.ip.wrapping_sub(offset),
            exact(extent.address),
            offset
        );
    }
    put!(out, "@{file}\n", path);
}
