//! Decodes and unwinds the samples of one part, into tables of its own that `merge` then joins.

use std::ops::Range;

use proftrace_model::{
    Arch, DistinctStacks, Id, LocationId, ModuleId, NO_CPU, Nanos, Problems, Sample, StackEnd, Stacks, Table, Tasks,
    ThreadId,
};
use proftrace_symbols::Binaries;
use rustc_hash::FxHashMap;

use super::abi::{branch, context, event_type, flag, misc, sample};
use super::attr::Attr;
use super::chain::ChainUnwinder;
use super::file::PerfFile;
use super::hiperf::StackTables;
use super::index::{Index, Part, stand_in_time};
use super::join::Landmark;
use super::location_index::LocationIndex;
use super::machine::{Machine, ProcessSpace};
use super::records::{Record, read_ahead};
use super::sample::{Mode, SampleRecord};
use crate::tracepoint::RawSample;

/// The default of `kernel.perf_event_max_stack`.
const KERNEL_MAX_STACK: usize = 127;

/// What all parts share.
pub struct Context<'a> {
    pub file: &'a PerfFile<'a>,
    pub index: &'a Index<'a>,
    pub machine: &'a Machine,
    pub tasks: &'a Tasks,
    pub binaries: &'a Binaries,
    pub stack_tables: &'a StackTables,
    pub arch: Option<Arch>,
}

/// A counter's running total at one sample. Its weight is known only once the reading before it is.
pub struct CounterReading {
    pub event: usize,
    /// The counter's id, and the thread for counters that are kept per thread.
    pub counter: (u64, i32),
    pub total: u64,
    pub sample: Sample,
}

/// A sample whose stack was unwound here. Joining it needs earlier parts, so the merge does that.
pub struct Unwound {
    /// Among the part's samples.
    pub row: usize,
    pub landmarks: Range<usize>,
}

/// What a thread keeps from one part to the next. Results leave it as copies, since memory that another core has read
/// is slow to write piece by piece.
#[derive(Default)]
pub struct Workspace {
    unwinder: ChainUnwinder,
    stacks: DistinctStacks,
    /// Each with its event.
    samples: Vec<(usize, Sample)>,
    location_ids: LocationIndex,
}

/// Locations and stacks are numbered within the part, and so are threads past the end of the shared table.
#[derive(Default)]
pub struct Decoded<'a> {
    pub locations: Table<LocationId, (ModuleId, u64)>,
    pub stacks: Stacks,
    /// The pid, tid and first time of threads that no record announced.
    pub new_threads: Vec<(i32, i32, Nanos)>,
    /// Each with its event.
    pub samples: Vec<(usize, Sample)>,
    pub readings: Vec<CounterReading>,
    pub unwound: Vec<Unwound>,
    /// Those of all unwound stacks, end to end.
    pub landmarks: Vec<Landmark>,
    pub tracepoints: Vec<RawSample<'a>>,
    pub problems: Problems,
}

struct Decoder<'a, 'p> {
    context: &'a Context<'a>,
    workspace: &'a mut Workspace,
    out: Decoded<'p>,
    new_thread_ids: FxHashMap<(i32, i32), ThreadId>,
    chain: Vec<u64>,
    locations: Vec<LocationId>,
    previous: Previous,
}

/// The sample before the one being decoded.
#[derive(Default)]
struct Previous {
    /// Its address space and the version of that, if its outer frames were user code.
    mappings: Option<(*const ProcessSpace, usize)>,
    chain: Vec<u64>,
    locations: Vec<LocationId>,
}

pub fn decode<'p>(context: &Context<'_>, workspace: &mut Workspace, part: &'p Part<'p>) -> Decoded<'p> {
    workspace.samples.clear();
    let mut decoder = Decoder {
        context,
        workspace,
        out: Decoded::default(),
        new_thread_ids: FxHashMap::default(),
        chain: Vec::new(),
        locations: Vec::new(),
        previous: Previous::default(),
    };
    for (&start, number) in part.starts.iter().zip(part.first_sample..) {
        read_ahead(&part.bytes[start as usize..]);
        let record = Record::at(&part.bytes[start as usize..], context.file.endian);
        if record.and_then(|record| decoder.add(&record, number)).is_none() {
            decoder.out.problems.damage("unreadable_samples", 1, || {
                format!(
                    "sample {number} belongs to no event in the file or is too short for its fields, and was left out"
                )
            });
        }
    }
    let Workspace { stacks, samples, location_ids, .. } = decoder.workspace;
    Decoded { locations: location_ids.take(), stacks: stacks.take(), samples: samples.clone(), ..decoder.out }
}

impl<'p> Decoder<'_, 'p> {
    #[inline]
    fn add(&mut self, record: &Record<'p>, number: usize) -> Option<()> {
        let Context { file, machine, tasks, binaries, arch, .. } = *self.context;
        let event = file.events.of_sample(record)?;
        let attr = &file.events.list[event].attr;
        let mut fields = SampleRecord::parse(record, attr)?;
        let recorded_time = fields.time as Nanos;
        if !attr.samples(sample::TIME) {
            fields.time = stand_in_time(number) as u64;
        }
        let time = fields.time as Nanos;
        let space = machine.space_at(tasks, fields.pid, time);

        let given = self.context.read_chain(record, attr, &fields, &mut self.chain);
        let unwound =
            arch.and_then(|arch| self.workspace.unwinder.unwind(binaries, space, arch, attr, &fields, &mut self.chain));
        self.locate_chain(space, time);

        let sample = Sample {
            time: recorded_time,
            thread: self.thread(fields.pid, fields.tid, time),
            cpu: if attr.samples(sample::CPU) { fields.cpu } else { NO_CPU },
            stack: self.workspace.stacks.intern(&self.locations, unwound.unwrap_or(given)),
            weight: match (attr.samples(sample::PERIOD), attr.has(flag::FREQ)) {
                (true, _) => fields.period as i64,
                (false, false) => attr.sample_period.max(1) as i64,
                (false, true) => 1,
            },
            ..Sample::default()
        };
        if attr.kind == event_type::TRACEPOINT && !fields.raw.is_empty() {
            self.out.tracepoints.push(RawSample { time: sample.time, cpu: sample.cpu, data: fields.raw });
        }
        if fields.read.is_empty() {
            let Workspace { samples, unwinder, .. } = self.workspace;
            if unwound.is_some() {
                let first = self.out.landmarks.len();
                self.out.landmarks.extend(unwinder.landmarks(&fields));
                self.out.unwound.push(Unwound { row: samples.len(), landmarks: first..self.out.landmarks.len() });
            }
            samples.push((event, sample));
            return Some(());
        }
        for ((total, id), member) in fields.counters(attr).zip(0..) {
            let event = file.events.with_id(id).unwrap_or(event + member);
            let counter =
                (if id == 0 { sample.cpu.into() } else { id }, if attr.has(flag::INHERIT) { fields.tid } else { 0 });
            self.out.readings.extend((event < file.events.list.len()).then_some(CounterReading {
                event,
                counter,
                total,
                sample,
            }));
        }
        Some(())
    }

    /// Fills `self.locations` from `self.chain`. Samples that follow each other mostly share their outer frames, and
    /// those are taken from the sample before.
    #[inline]
    fn locate_chain(&mut self, space: &ProcessSpace, time: Nanos) {
        let is_mark = |entry: &u64| *entry >= context::MAX;
        let Self { chain, previous, locations, .. } = self;
        // Generated code changes without a new mapping.
        let mappings =
            self.context.machine.generated.is_empty().then(|| (std::ptr::from_ref(space), space.version(time)));
        let mut shared = 0;
        if mappings.is_some() && mappings == previous.mappings {
            let pairs = chain.iter().rev().zip(previous.chain.iter().rev());
            // An address right after a mark is no return address, so the innermost of the equal ones is not shared.
            shared = pairs.take_while(|(own, other)| own == other && !is_mark(own)).count().saturating_sub(1);
        }
        let ends_in_user_code = chain[..chain.len() - shared].iter().copied().rfind(is_mark) == Some(context::USER);
        let (mappings, shared) = if ends_in_user_code { (mappings, shared) } else { (None, 0) };
        let shared_locations = chain[chain.len() - shared..].iter().filter(|&&address| address != 0).count();
        std::mem::swap(locations, &mut previous.locations);
        locations.clear();
        self.context.machine.locate(
            space,
            time,
            &chain[..chain.len() - shared],
            #[inline(always)]
            |module, address| {
                locations.push(self.workspace.location_ids.intern((module, address)));
            },
        );
        locations.extend_from_slice(&previous.locations[previous.locations.len() - shared_locations..]);
        std::mem::swap(chain, &mut previous.chain);
        previous.mappings = mappings;
    }

    #[inline]
    fn thread(&mut self, pid: i32, tid: i32, time: Nanos) -> ThreadId {
        let tasks = self.context.tasks;
        let in_process =
            |&thread: &ThreadId| tasks.processes[tasks.threads[thread].process].pid == i64::from(pid) || tid == -1;
        tasks.thread_at(tid.into(), time).filter(in_process).unwrap_or_else(|| {
            *self.new_thread_ids.entry((pid, tid)).or_insert_with(|| {
                self.out.new_threads.push((pid, tid, time));
                ThreadId::from_index(tasks.threads.len() + self.out.new_threads.len() - 1)
            })
        })
    }
}

impl Context<'_> {
    /// Fills `chain` with the addresses that the file gives for a sample, in the kernel's form with marks.
    #[inline]
    pub fn read_chain(
        &self,
        record: &Record<'_>,
        attr: &Attr,
        fields: &SampleRecord<'_>,
        chain: &mut Vec<u64>,
    ) -> StackEnd {
        let Context { file, index, stack_tables, .. } = *self;
        chain.clear();
        chain.push(Mode::of(record).mark());
        fields.callchain.append_to(chain);
        if fields.callchain.is_empty() {
            stack_tables.expand(fields, chain);
        }
        let depth = chain.iter().filter(|&&entry| entry < context::MAX).count();
        if let [.., context::USER_DEFERRED, cookie] = **chain {
            chain.pop();
            let Some(deferred) = index.detached_chains.get(&(fields.tid, cookie)) else { return StackEnd::Failed };
            chain.extend(deferred);
            return StackEnd::Given;
        }
        if depth == 0 {
            chain.truncate(1);
            chain.push(fields.ip);
        }
        let user_start = |chain: &[u64]| chain.iter().position(|&entry| entry == context::USER).unwrap_or(chain.len());
        if !index.detached_chains.is_empty()
            && let Some(unwound) = index.detached_chains.get(&(fields.tid, fields.time))
        {
            chain.truncate(user_start(chain));
            chain.push(context::USER);
            chain.extend(unwound);
            return StackEnd::Given;
        }
        if attr.branch_sample_type & branch::CALL_STACK != 0 && !fields.branches.is_empty() {
            // The hardware's stack of calls replaces all user frames but the leaf. It holds the calls themselves.
            let leaf = chain.iter().skip(user_start(chain)).find(|&&entry| entry < context::MAX).copied();
            chain.truncate(user_start(chain));
            let calls = leaf.into_iter().chain(fields.branches.iter().step_by(3));
            chain.extend(calls.flat_map(|address| [context::USER, address]));
            return StackEnd::Given;
        }
        let limit = if attr.sample_max_stack == 0 { KERNEL_MAX_STACK } else { attr.sample_max_stack.into() };
        match StackEnd::ALL[usize::from(record.misc >> misc::STACK_END_SHIFT & 7)] {
            end if file.is_own && end != StackEnd::Given => end,
            _ if depth == limit && !attr.samples(sample::STACK_USER) => StackEnd::TooDeep,
            _ => StackEnd::Given,
        }
    }
}
