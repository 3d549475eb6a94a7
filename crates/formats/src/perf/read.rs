//! The steps from a perf.data file to a recording: index, replay, decode in parallel, merge, name.

use proftrace_model::{Event, Format, PerThread, Recording, Unit, map_in_order};
use proftrace_symbols::{Binaries, SearchOptions, SymbolTable};

use super::abi::{feature, flag, sample};
use super::decode::{Context, decode};
use super::embedded::Embedded;
use super::file::PerfFile;
use super::hiperf::StackTables;
use super::index::{Index, Part};
use super::machine::{Machine, thread_of};
use super::merge::Merger;
use super::sideband::{Change, Mmap, Sideband};
use super::symbol_files::{self, SymbolFile};
use super::{features, jit, losses, simpleperf, waiting};
use crate::tracepoint::RawSample;
use crate::{Error, Input, ReadOptions, Result, tracepoint};

pub fn read(input: &Input, options: &ReadOptions) -> Result<Recording> {
    let mut recording = Recording::default();
    let mut file = PerfFile::parse(input, &mut recording.problems)?;
    let initial_state = file.features.get(&feature::SIMPLEPERF_INIT_MAP).cloned().unwrap_or_default();
    let siblings = sibling_streams(input, &file, &mut recording)?;
    let mut index = Index::default();
    let index_streams = || -> Result<()> {
        for stream in [&*initial_state, file.data].into_iter().chain(siblings.iter().map(|sibling| &**sibling)) {
            index.add(&mut file, stream, &mut recording.problems)?;
        }
        Ok(())
    };
    rayon::join(index_streams, || input.populate()).0?;
    if file.events.list.is_empty() {
        return Err(Error::malformed("it ends before the list of its events, so it holds nothing to read"));
    }
    index.sort_sideband();
    file.name_events();
    describe(&file, &index, &mut recording);

    let (machine, binaries) = reconstruct(input, options, &file, &index, &mut recording);
    let context = Context {
        file: &file,
        index: &index,
        machine: &machine,
        tasks: &recording.tasks.clone(),
        binaries: &binaries,
        stack_tables: &StackTables::of(&file),
        arch: features::arch(&file).or_else(|| features::arch_of_registers(&file)),
    };
    let tracepoints = add_samples(input, &context, &index.parts, &mut recording);
    name_idle_thread(&mut recording);
    losses::count(&mut recording, &index.sideband);
    if let Some(tracing_data) = file.features.get(&feature::TRACING_DATA).filter(|_| !tracepoints.is_empty()) {
        tracepoint::add_samples(&mut recording, tracing_data, tracepoints);
    }
    let mut has_content = file.events.list.iter().map(|event| !event.attr.is_dummy());
    recording.profile.events.retain(|event| has_content.next() == Some(true) || !event.samples.is_empty());
    machine.generated.name_locations(&mut recording, options.jit_tiers);
    name_locations(&file, options, &binaries, &mut recording);
    account_for_waiting(&file, &index.sideband, &mut recording);
    Ok(recording)
}

/// Decodes and merges the parts, and returns the tracepoint samples.
fn add_samples<'a>(
    input: &Input,
    context: &Context<'_>,
    parts: &'a [Part<'a>],
    recording: &mut Recording,
) -> Vec<RawSample<'a>> {
    let workspaces = PerThread::default();
    let decode_part = |part: &'a Part<'a>| {
        let decoded = workspaces.with(|workspace| decode(context, workspace, part));
        input.release(&part.bytes);
        decoded
    };
    let mut merger = Merger::new(recording);
    map_in_order(parts, decode_part, |part| merger.add(recording, part));
    merger.finish(&mut recording.profile)
}

/// Replays the records other than samples, and hands the names that the file carries to the binaries.
pub fn reconstruct(
    input: &Input,
    options: &ReadOptions,
    file: &PerfFile<'_>,
    index: &Index<'_>,
    recording: &mut Recording,
) -> (Machine, Binaries) {
    let stored_symbols = symbol_files::of(file);
    let mut machine = replay(file, &index.sideband, &stored_symbols, recording);
    let generated = map_generated_kernel_code(&index.sideband, &mut machine, recording);
    let mut binaries = Binaries::new(search_options(input, options, file, index, recording));
    binaries.track(&recording.profile.modules);
    if !index.kallsyms.is_empty() {
        let kernel = recording.profile.modules.entries().filter(|(_, module)| module.is_kernel());
        let table = SymbolTable::from_kallsyms(&index.kallsyms);
        kernel.for_each(|(id, _)| binaries.provide_symbols(id, table.clone()));
    }
    for files in [&stored_symbols, &generated] {
        symbol_files::provide(files, &recording.profile.modules, &mut binaries);
    }
    jit::load(input, options, (file, index), &mut machine, &mut binaries, recording);
    (machine, binaries)
}

/// The other files of a folder that `perf record --threads` wrote, each a stream of records with no header.
pub fn sibling_streams(input: &Input, file: &PerfFile<'_>, recording: &mut Recording) -> Result<Vec<Input>> {
    let Some(folder) = input.folder() else {
        recording.problems.damage("missing_files", file.features.contains_key(&feature::DIR_FORMAT).into(), || {
            "this is one file of a `perf record --threads` folder, and the samples are in the others; open the folder".to_owned()
        });
        return Ok(Vec::new());
    };
    let mut paths = std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| {
        path.is_file() && path.file_stem().is_some_and(|stem| stem == "data") && path.extension().is_some()
    });
    paths.sort();
    paths.iter().map(|path| Input::open_as_stored(path)).collect()
}

fn describe(file: &PerfFile<'_>, index: &Index<'_>, recording: &mut Recording) {
    recording.format = file.format();
    features::describe(file, recording);
    if recording.format == Format::Simpleperf {
        simpleperf::describe(file, recording);
        // simpleperf lists the events as the user named them, and its own tools show the first.
        recording.profile.preferred_event = Some(0);
    }
    recording.profile.sample_records = index.sample_count as i64;
    recording.profile.events.extend(file.events.list.iter().map(|event| {
        let knows_period = event.attr.samples(sample::PERIOD | sample::READ) || !event.attr.has(flag::FREQ);
        Event {
            name: event.name.clone(),
            unit: if knows_period { Unit::of_perf_event(&event.name) } else { Unit::Count },
            sampling: event.attr.sampling(),
            timed: event.attr.samples(sample::TIME),
            ..Event::default()
        }
    }));
    recording.problems.warn("undecoded_hardware_trace_bytes", index.aux_bytes, || {
        "the file holds an instruction trace, which proftrace steps over; `perf inject --itrace` turns it into samples".to_owned()
    });
}

fn replay(
    file: &PerfFile<'_>,
    sideband: &[Sideband],
    stored_symbols: &[SymbolFile],
    recording: &mut Recording,
) -> Machine {
    let stored_ids = stored_symbols.iter().filter_map(|stored| Some((stored.path.clone(), stored.build_id.clone()?)));
    let mut machine = Machine::new(features::arch(file), features::build_ids(file).into_iter().chain(stored_ids));
    for record in sideband {
        machine.apply(recording, &record.change, record.time());
        if let (Change::Switch { .. }, Some((pid, tid))) = (&record.change, record.trailer.pid_and_tid) {
            thread_of(&mut recording.tasks, pid, tid, record.time());
        }
    }
    machine.ensure_kernel(recording);
    machine
}

/// Makes one module of the BPF programs and trampolines that the kernel announced.
fn map_generated_kernel_code(
    sideband: &[Sideband],
    machine: &mut Machine,
    recording: &mut Recording,
) -> Vec<SymbolFile> {
    let mut generated = SymbolFile { path: "[bpf]".to_owned(), ..SymbolFile::default() };
    for record in sideband {
        if let Change::KernelSymbol { start, length, ref name } = record.change {
            let mmap =
                Mmap { in_kernel: true, start, length: length.into(), path: generated.path.clone(), ..Mmap::default() };
            machine.apply(recording, &Change::Mmap(Box::new(mmap)), record.time());
            generated.symbols.push((start, length.into(), name.clone()));
        }
    }
    vec![generated]
}

fn search_options(
    input: &Input,
    options: &ReadOptions,
    file: &PerfFile<'_>,
    index: &Index<'_>,
    recording: &Recording,
) -> SearchOptions {
    let last_change = index.sideband.last().map(Sideband::time).filter(|&time| time != 0);
    let by_own_clock = last_change.and_then(|time| features::calendar_time(recording, time));
    SearchOptions {
        recorded_here: features::recorded_here(file),
        recorded_at: by_own_clock.or(input.modified()),
        ..options.search()
    }
}

/// No record names the idle task.
fn name_idle_thread(recording: &mut Recording) {
    if let Some(idle) = recording.tasks.thread_at(0, 0).filter(|&idle| recording.tasks.threads[idle].name.is_empty()) {
        recording.tasks.threads[idle].name = recording.strings.intern("swapper");
    }
}

fn account_for_waiting(file: &PerfFile<'_>, sideband: &[Sideband], recording: &mut Recording) {
    let asks_for = |flag| file.events.list.iter().any(|event| event.attr.has(flag));
    if asks_for(flag::ENABLE_ON_EXEC) {
        // A launched command's run is that of its records, which can be long after the last sample.
        let mut times = sideband.iter().map(Sideband::time).filter(|&time| time != 0);
        let first = times.next();
        let end = recording.span.as_ref().map(|span| span.end).or(times.next_back());
        recording.span = first.zip(end).map(|(first, end)| first..end.max(first));
    }
    let switches = waiting::switches(sideband, recording);
    if simpleperf::is_off_cpu(file) || file.features.contains_key(&feature::HIPERF_CPU_OFF) {
        waiting::add_off_cpu_time(recording, switches);
    } else if !switches.is_empty() || file.is_own && asks_for(flag::CONTEXT_SWITCH) {
        waiting::add_wall_time(recording, switches, file.is_own);
        // One program's scheduler events give no picture of the machine, and the spans hold all that they say.
        if file.is_own
            && asks_for(flag::INHERIT)
            && recording.trace.kernel.counts().keys().all(|name| name == "sched_switch" || name == "sched_waking")
        {
            recording.trace = Default::default();
            recording.problems.withdraw("missing_switches");
        }
    } else if let Some(span) = recording.span.clone().filter(|_| !is_of_browser(file)) {
        waiting::warn_if_mostly_waiting(recording, span.end.saturating_sub(span.start));
    }
}

/// A browser waits for its user most of the time, which is no cause for doubt.
fn is_of_browser(file: &PerfFile<'_>) -> bool {
    // The command's place varies, since an interpreter may come before the program.
    let is_command = |word: &String| matches!(&**word, "record" | "chrome" | "chrome-renderer");
    file.is_own && features::command_line(file).into_iter().find(is_command).is_some_and(|command| command != "record")
}

pub fn name_locations(file: &PerfFile<'_>, options: &ReadOptions, binaries: &Binaries, recording: &mut Recording) {
    let stored = file.feature(feature::PROFTRACE_SYMBOLS).filter(|_| file.is_own);
    let embedded =
        stored.map_or(Ok(Embedded::default()), |content| Embedded::open(content, recording)).unwrap_or_else(|error| {
            recording.problems.damage("unreadable_symbols", 1, || format!("the stored names cannot be used: {error}"));
            Embedded::default()
        });
    recording.problems.merge(embedded.problems());
    recording.span = embedded.span();
    // Files that the user points to may know more than the recorder did.
    if options.sympaths.is_empty() {
        embedded.name_locations(recording);
        binaries.name_locations(recording);
    } else {
        binaries.name_locations(recording);
        embedded.name_locations(recording);
    }
}
