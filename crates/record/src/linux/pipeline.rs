//! Takes the kernel's records in order, unwinds their stacks, and writes the file.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;

use proftrace_formats::perf::abi::{feature, record, sample};
use proftrace_formats::perf::{
    Attr, ChainUnwinder, Change, Events, Features, FileWriter, Machine, Mmap, Mode, Record, SampleRecord, Sideband,
    Task, Trailer, VDSO_PATH, Words, encode, jit, name_and_encode,
};
use proftrace_model::{BuildId, ModuleKind, Nanos, Problems, Recording, Severity, StackEnd};
use proftrace_symbols::{Binaries, Image, SearchOptions};
use rustc_hash::FxHashMap;

use super::blocked::{self, Poller};
use super::live_stack::Extender;
use super::outside_wakers::OutsideWakers;
use super::session::Loss;
use super::settings::ClockId;
use super::{host, procfs};

const NOTICEABLE_PERCENT: f64 = 1.0;

/// Device, inode, inode generation and path.
type FileKey = ((u32, u32), u64, u64, String);

pub struct Pipeline {
    writer: FileWriter,
    /// Holds the tasks, and each distinct address until it is named at the end. Samples go only to the file.
    recording: Recording,
    machine: Machine,
    binaries: Binaries,
    unwinder: ChainUnwinder,
    extender: Extender,
    chain: Vec<u64>,
    /// For files whose build id the kernel did not give.
    build_ids: FxHashMap<FileKey, Option<BuildId>>,
    reported_losses: FxHashMap<u32, u64>,
    /// For `--wall`.
    pub poller: Option<Poller>,
    pub outside_wakers: Option<OutsideWakers>,
    pub samples: u64,
    /// Gives a running process a better name than the kernel has for it.
    pub role_of: fn(i32) -> Option<String>,
}

impl Pipeline {
    pub fn new(writer: FileWriter, problems: Problems) -> Self {
        Self {
            writer,
            recording: Recording { problems, ..Recording::default() },
            machine: Machine::live(host::arch()),
            binaries: Binaries::new(SearchOptions { recorded_here: true, ..SearchOptions::default() }),
            unwinder: ChainUnwinder::default(),
            extender: Extender::default(),
            chain: Vec::new(),
            build_ids: FxHashMap::default(),
            reported_losses: FxHashMap::default(),
            poller: None,
            outside_wakers: None,
            samples: 0,
            role_of: |_| None,
        }
    }

    /// Adds a name or a mapping from before recording started.
    pub fn add_existing(&mut self, change: Change) -> io::Result<()> {
        self.describe(change);
        self.flush_if_full()
    }

    fn describe(&mut self, change: Change) {
        match change {
            Change::Mmap(mmap) => self.add_mapping(*mmap, &Trailer::default()),
            Change::Comm { pid, tid, ref name, .. } => {
                self.writer.encoder().comm(pid, tid, name, &Trailer::default());
                self.machine.apply(&mut self.recording, &change, 0);
            }
            _ => {}
        }
    }

    pub fn add(&mut self, events: &Events, record: &Record<'_>) -> io::Result<()> {
        let mut role = None;
        let rewritten = match record.kind {
            record::SAMPLE => self.add_sample(events, record).is_some(),
            _ => match Sideband::parse(record, events) {
                Ok(Some(Sideband { change: Change::Mmap(mmap), trailer })) => {
                    self.add_mapping(*mmap, &trailer);
                    true
                }
                Ok(Some(sideband)) => {
                    match sideband.change {
                        Change::Lost { count, .. } => {
                            *self.reported_losses.entry(sideband.trailer.cpu.unwrap_or(0)).or_default() += count
                        }
                        Change::Comm { pid, exec: false, .. } => {
                            role = (self.role_of)(pid).map(|name| (pid, name, sideband.trailer))
                        }
                        Change::Exit(Task { tid, .. }) | Change::Comm { tid, exec: true, .. } => {
                            self.unwinder.forget(tid)
                        }
                        _ => {}
                    }
                    self.poller.iter_mut().for_each(|poller| poller.observe(&sideband));
                    self.outside_wakers.iter_mut().for_each(|wakers| wakers.observe(&sideband.change));
                    self.machine.apply(&mut self.recording, &sideband.change, sideband.time());
                    false
                }
                _ => false,
            },
        };
        if !rewritten {
            self.writer.encoder().out.extend_from_slice(record.bytes);
        }
        if let Some((pid, name, trailer)) = role {
            self.writer.encoder().comm(pid, pid, &name, &trailer);
        }
        self.flush_if_full()
    }

    /// Returns `None` if the record is to be stored as it is, and otherwise has stored or dropped it.
    fn add_sample(&mut self, events: &Events, record: &Record<'_>) -> Option<()> {
        let event = events.of_sample(record)?;
        let attr = &events.list[event].attr;
        let sample = SampleRecord::parse(record, attr)?;
        if let Some(wakers) = self.outside_wakers.as_mut().filter(|wakers| wakers.event == event) {
            if !wakers.keeps(&sample) {
                return Some(());
            }
            if let Some(name) =
                wakers.is_new(sample.tid).then(|| procfs::describe_thread(sample.pid, sample.tid)).flatten()
            {
                self.describe(name);
            }
        }
        let end = self.follow_stack(attr, &sample, Mode::of(record));
        // A kernel thread has no user stack, but its sample must still lose the fields that the file does not declare.
        (attr.sample_stack_user != 0)
            .then(|| self.writer.encoder().unwound_sample(record.misc, &sample, &self.chain, end))
    }

    /// Leaves the sample's call chain in `self.chain`, and notes its addresses for naming.
    fn follow_stack(&mut self, attr: &Attr, sample: &SampleRecord<'_>, mode: Mode) -> StackEnd {
        self.samples += 1;
        let Recording { tasks, profile, .. } = &mut self.recording;
        let space = self.machine.space_at(tasks, sample.pid, sample.time as Nanos);
        let Self { unwinder, binaries, chain, extender, .. } = self;
        let mut unwind = |unwinder: &mut ChainUnwinder, sample: &SampleRecord<'_>| {
            chain.clear();
            chain.extend(sample.callchain.iter());
            if chain.is_empty() {
                chain.extend([mode.mark(), sample.ip]);
            }
            let end = unwinder.unwind(binaries, space, host::arch()?, attr, sample, chain)?;
            Some(unwinder.join(sample, end, chain))
        };
        let mut end = unwind(unwinder, sample);
        if end == Some(StackEnd::OutOfBytes)
            && let Some((stack_pointer, witness)) = unwinder.last_saved_registers()
            && let Some(stack) = extender.extend(sample, stack_pointer, witness)
        {
            end = match unwind(unwinder, &SampleRecord { stack: &stack, ..*sample }) {
                Some(StackEnd::Whole | StackEnd::Joined) => Some(StackEnd::Joined),
                // Frames from memory that was read later count only if they lead to the thread's entry.
                _ => unwind(unwinder, sample),
            };
        }
        self.machine.locate(space, sample.time as Nanos, &self.chain, |module, address| {
            _ = profile.location_at(module, address)
        });
        end.unwrap_or(StackEnd::Given)
    }

    /// Stores the stacks of the last poll. Call it once the records up to that poll are in.
    pub fn add_polled_stacks(&mut self) -> io::Result<()> {
        for snapshot in self.poller.as_mut().map(Poller::confirmed).unwrap_or_default() {
            let registers = snapshot.registers.map(u64::to_le_bytes);
            let sample = SampleRecord {
                ip: snapshot.registers[1],
                pid: snapshot.pid,
                tid: snapshot.tid,
                time: snapshot.taken.0 as u64,
                registers_abi: if snapshot.registers[0] >> 32 == 0 { 1 } else { sample::REGS_ABI_64 },
                registers: Words::little_endian(registers.as_flattened()),
                stack: &snapshot.stack,
                ..SampleRecord::default()
            };
            let end = self.follow_stack(&blocked::unwinding_attr(), &sample, Mode::User);
            self.writer.encoder().own_sample(snapshot.id, &sample, &self.chain, end);
            self.flush_if_full()?;
        }
        Ok(())
    }

    /// Opens the file through the process while that lives, and stores the mapping with its build id.
    fn add_mapping(&mut self, mut mmap: Mmap, trailer: &Trailer) {
        let mut image = None;
        if mmap.build_id.is_none() && !mmap.in_kernel {
            let key = (mmap.device, mmap.inode, mmap.inode_generation, self.machine.module_of(&mmap).path);
            if !self.build_ids.contains_key(&key) {
                image = self.open(&mmap);
                self.build_ids.extend(image.as_ref().map(|image| (key.clone(), image.build_id())));
            }
            mmap.build_id = self.build_ids.get(&key).cloned().flatten();
        }
        self.writer.encoder().mmap(&mmap, trailer);
        let known_modules = self.recording.profile.modules.len();
        let module = self.machine.apply(
            &mut self.recording,
            &Change::Mmap(Box::new(mmap.clone())),
            trailer.time.unwrap_or(0) as Nanos,
        );
        if let Some(module) = module.filter(|_| self.recording.profile.modules.len() > known_modules) {
            self.binaries.track(&self.recording.profile.modules);
            if let Some(image) = image.or_else(|| self.open(&mmap)) {
                self.binaries.provide_image(module, image);
            }
        }
    }

    fn open(&self, mmap: &Mmap) -> Option<Image> {
        let module = Some(self.machine.module_of(mmap)).filter(|module| module.kind == ModuleKind::File)?;
        if module.path == VDSO_PATH {
            return Image::own_vdso();
        }
        Image::of_process(mmap.pid as u32, module.placement.start..module.placement.end, &module)
    }

    /// The kernel reports a loss only with the next record that fits, so those at the very end have none.
    pub fn add_unreported_losses(&mut self, losses: impl Iterator<Item = Loss>, now: Nanos) {
        let mut skipped = 0;
        for Loss { cpu, id, count, may_be_overflow } in losses {
            let unreported = count.saturating_sub(self.reported_losses.get(&cpu).copied().unwrap_or(0));
            if !may_be_overflow {
                skipped += unreported;
            } else if unreported > 0 {
                self.writer.encoder().lost(
                    id,
                    unreported,
                    &Trailer { time: Some(now as u64), cpu: Some(cpu), ..Trailer::default() },
                );
            }
        }
        let share = 100.0 * skipped as f64 / (skipped + self.samples) as f64;
        self.recording.problems.add(if share < NOTICEABLE_PERCENT { Severity::Note } else { Severity::Warning }, "skipped_samples", skipped, || {
            format!("the kernel took {share:.1}% fewer samples than were due although the buffers had room, as it does at high rates in a virtual machine; a lower -F avoids that")
        });
    }

    fn flush_if_full(&mut self) -> io::Result<()> {
        if self.writer.is_full() { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }

    pub fn bytes_written(&self) -> u64 {
        self.writer.bytes_written()
    }

    /// Names every sampled address, completes the file and returns its size.
    pub fn finish(mut self, span: Range<Nanos>, clock: ClockId) -> io::Result<u64> {
        self.writer.flush()?;
        self.recording.span = Some(span);
        self.recording.problems.warn("unreadable_waits", self.poller.map_or(0, |poller| poller.refusals), || {
            "this user may not look at the program's waiting threads; launch it with `record --wall -- COMMAND`, or record as root".to_owned()
        });
        let profile = &self.recording.profile;
        let sampled: BTreeSet<_> = profile.locations.iter().map(|location| location.module).collect();
        let build_ids = encode::build_id_feature(sampled.into_iter().map(|module| &profile.modules[module]));
        let is_monotonic = clock == ClockId::MONOTONIC;
        let generated = jit::save(&self.machine, &mut self.binaries, &mut self.recording, is_monotonic, clock.now())?;
        let symbols = name_and_encode(&mut self.recording, &self.binaries)?;
        self.writer.finish(Features::from([
            (feature::BUILD_ID, build_ids),
            (feature::PROFTRACE_SYMBOLS, symbols),
            (feature::PROFTRACE_JIT, generated),
        ]))
    }
}
