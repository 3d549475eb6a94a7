//! The recorded machine as its records reveal it: threads, and what each process has mapped.
//!
//! The reader and the recorder both replay records through a [`Machine`], so an address means the same to both.

use std::ops::Deref;

use proftrace_model::{
    Arch, BuildId, Module, ModuleId, ModuleKind, Nanos, Pid, Placement, ProcessId, Recording, Tasks, ThreadId,
};
use proftrace_symbols::{AddressSpace, Mapping, Region};
use rustc_hash::{FxHashMap, FxHashSet};

use super::abi::context;
use super::jit::{Generated, Traces};
use super::sample::Mode;
use super::sideband::{Change, Mmap};

pub const KERNEL_PATH: &str = "[kernel.kallsyms]";
pub const VDSO_PATH: &str = "[vdso]";
/// simpleperf sets this bit on JIT code, whose symbols have run-time addresses.
const PROT_JIT_SYMFILE: u32 = 0x4000;

/// The mappings of one process.
#[derive(Default)]
pub struct ProcessSpace {
    process: ProcessId,
    mappings: AddressSpace,
}

impl Deref for ProcessSpace {
    type Target = AddressSpace;

    fn deref(&self) -> &AddressSpace {
        &self.mappings
    }
}

#[derive(Default)]
pub struct Machine {
    /// Build ids that the file lists apart from its mappings.
    build_ids: FxHashMap<String, BuildId>,
    has_two_vdsos: bool,
    spaces: FxHashMap<ProcessId, ProcessSpace>,
    kernel_modules: AddressSpace,
    kernel: ModuleId,
    nothing: ProcessSpace,
    /// The modules that are plain memory, in which a runtime may generate code.
    memory: FxHashSet<ModuleId>,
    pub(super) traces: Traces,
    pub(super) generated: Generated,
}

impl Machine {
    pub fn new(arch: Option<Arch>, build_ids: impl IntoIterator<Item = (String, BuildId)>) -> Self {
        // Only x86-64 kernels are known to map no 64-bit vDSO low in memory.
        Self {
            build_ids: build_ids.into_iter().collect(),
            has_two_vdsos: arch == Some(Arch::X86_64),
            ..Self::default()
        }
    }

    /// The machine that this program runs on, for records that arrive as they happen.
    pub fn live(arch: Option<Arch>) -> Self {
        let mut machine = Self::new(arch, []);
        machine.traces.is_live = true;
        machine
    }

    /// Applies a record. Call it in the order of time. For a mapping, it returns the module.
    pub fn apply(&mut self, recording: &mut Recording, change: &Change, time: Nanos) -> Option<ModuleId> {
        let tasks = &mut recording.tasks;
        match *change {
            Change::Mmap(ref mmap) => return Some(self.map(recording, mmap, time)),
            Change::Comm { pid, tid, ref name, exec } => {
                let mut thread = thread_of(tasks, pid, tid, time);
                // A launcher that was never seen running is not worth a process of its own.
                if exec && self.spaces.contains_key(&tasks.threads[thread].process) {
                    thread = tasks.exec(pid.into(), time);
                }
                tasks.threads[thread].name = recording.strings.intern(name);
            }
            Change::Fork { task, existing } if existing || time == 0 => _ = thread_of(tasks, task.pid, task.tid, time),
            Change::Fork { task, .. } => {
                let creator = thread_of(tasks, task.parent_pid, task.parent_tid, time);
                let thread = tasks.start_thread(task.tid.into(), Some(task.pid.into()), time, Some(creator));
                if task.pid == task.tid {
                    let [parent, child] = [creator, thread].map(|thread| tasks.threads[thread].process);
                    *self.space_mut(child) = self.space(parent).fork();
                    self.traces.note_fork(parent, child, task.pid);
                }
            }
            Change::Exit(task) => {
                let thread = thread_of(tasks, task.pid, task.tid, time);
                tasks.end_thread(thread, time);
            }
            _ => {}
        }
        None
    }

    fn map(&mut self, recording: &mut Recording, mmap: &Mmap, time: Nanos) -> ModuleId {
        let module = self.module_of(mmap);
        let (kind, Placement { start, end, file_offset }) = (module.kind, module.placement);
        // Runtimes that never make memory both writable and executable map a nameless file twice.
        let is_memory = kind == ModuleKind::Anonymous || module.path.starts_with("/memfd:");
        let module = recording.profile.modules.intern(module);
        let mapping =
            Mapping { start, end, module_address: if kind == ModuleKind::File { file_offset } else { start }, module };
        match kind {
            ModuleKind::Kernel => self.kernel = module,
            ModuleKind::KernelModule => self.kernel_modules.map(mapping, time),
            _ => {
                let main_thread = thread_of(&mut recording.tasks, mmap.pid, mmap.pid, time);
                let process = recording.tasks.threads[main_thread].process;
                self.space_mut(process).map(mapping, time);
                self.memory.extend(is_memory.then_some(module));
                self.traces.note_mapping(process, mmap, is_memory);
            }
        }
        module
    }

    /// The module that a mapping shows.
    pub fn module_of(&self, mmap: &Mmap) -> Module {
        let mut path = mmap.path.strip_suffix(" (deleted)").unwrap_or(&mmap.path);
        let is_memory = ["//anon", "/dev/zero", "/anon_hugepage", "/SYSV", "[heap", "[stack", "[anon"]
            .iter()
            .any(|name| path.starts_with(name));
        let kind = match mmap.in_kernel || mmap.pid == -1 {
            true if path.starts_with(KERNEL_PATH) || path.contains("vmlinux") => ModuleKind::Kernel,
            true => ModuleKind::KernelModule,
            false if is_memory || path.is_empty() || mmap.protection & PROT_JIT_SYMFILE != 0 => ModuleKind::Anonymous,
            false => ModuleKind::File,
        };
        // The kernel calls memory the heap if it happens to lie next to it, as V8's code does in some runs.
        if matches!(path, "" | "//anon" | "[heap]") {
            path = "[anon]";
        } else if path == VDSO_PATH && mmap.start >> 32 == 0 && self.has_two_vdsos {
            // A 64-bit kernel gives 32-bit processes another image under the same name.
            path = "[vdso32]";
        }
        let listed = self.build_ids.get(if kind == ModuleKind::Kernel { KERNEL_PATH } else { path });
        let build_id = mmap.build_id.as_ref().or(listed).cloned();
        Module {
            path: path.to_owned(),
            inode: (build_id.is_none() && kind == ModuleKind::File && mmap.inode != 0).then_some(mmap.inode),
            build_id,
            kind,
            placement: Placement {
                start: mmap.start,
                end: mmap.start.saturating_add(mmap.length),
                file_offset: mmap.file_offset,
            },
            search_log: Vec::new(),
        }
    }

    /// Gives kernel addresses a module even if the recorder was not allowed to see where the kernel lies.
    pub fn ensure_kernel(&mut self, recording: &mut Recording) {
        if self.kernel == ModuleId::UNKNOWN {
            self.map(recording, &Mmap { in_kernel: true, path: KERNEL_PATH.to_owned(), ..Mmap::default() }, 0);
        }
    }

    pub fn space(&self, process: ProcessId) -> &ProcessSpace {
        self.spaces.get(&process).unwrap_or(&self.nothing)
    }

    fn space_mut(&mut self, process: ProcessId) -> &mut AddressSpace {
        &mut self.spaces.entry(process).or_insert_with(|| ProcessSpace { process, ..ProcessSpace::default() }).mappings
    }

    /// The address space of the process that had that number at that time.
    #[inline]
    pub fn space_at(&self, tasks: &Tasks, pid: i32, time: Nanos) -> &ProcessSpace {
        tasks
            .thread_at(pid.into(), time)
            .map_or(&self.nothing, |main_thread| self.space(tasks.threads[main_thread].process))
    }

    /// Calls `visit` with the module and its own address for each frame of a call chain, leaf first.
    #[inline(always)]
    pub fn locate(&self, space: &ProcessSpace, time: Nanos, chain: &[u64], mut visit: impl FnMut(ModuleId, u64)) {
        let (mut mode, mut is_return_address) = (Mode::User, false);
        // Neighbouring frames mostly lie in one mapping.
        let mut recent: Option<Region> = None;
        // The addresses that need no more than a subtraction: those of the last mapping, if nothing is generated.
        let mut plain = Mapping { start: 0, end: 0, module_address: 0, module: ModuleId::UNKNOWN };
        for &entry in chain {
            if (plain.start..plain.end).contains(&entry.wrapping_sub(1)) {
                visit(plain.module, plain.to_module_address(entry - 1));
                continue;
            }
            if entry >= context::MAX {
                (mode, is_return_address, plain.end) = (Mode::after_mark(entry), false, 0);
                continue;
            }
            // Frame-pointer chains end in a null return address.
            if entry == 0 && is_return_address {
                continue;
            }
            // One byte back lies the call, which may be the last instruction of its function or of its line.
            let address = entry - u64::from(is_return_address);
            is_return_address = true;
            let (region, fallback) = match mode {
                Mode::User => {
                    if !recent.as_ref().is_some_and(|region| region.contains(address, time)) {
                        recent = space.find(address, time);
                    }
                    let mapping = recent.as_ref().map(|region| region.mapping);
                    plain = mapping
                        .filter(|mapping| self.generated.is_empty() && mapping.end < context::MAX)
                        .unwrap_or(plain);
                    (self.generated_code(space, mapping, address, time).or(mapping), ModuleId::UNKNOWN)
                }
                Mode::Kernel => (self.kernel_modules.find(address, time).map(|region| region.mapping), self.kernel),
                Mode::Foreign => (None, ModuleId::UNKNOWN),
            };
            match region {
                Some(mapping) => visit(mapping.module, mapping.to_module_address(address)),
                None => visit(fallback, address),
            }
        }
    }

    /// The generated code at an address, unless the mapping `beneath` it shows a file.
    #[inline]
    fn generated_code(
        &self,
        space: &ProcessSpace,
        beneath: Option<Mapping>,
        address: u64,
        time: Nanos,
    ) -> Option<Mapping> {
        let may_hold =
            !self.generated.is_empty() && beneath.is_none_or(|mapping| self.memory.contains(&mapping.module));
        may_hold.then(|| self.generated.find(space.process, address, time))?
    }
}

/// The thread with that number, whose process is sure to have a main thread afterwards.
pub fn thread_of(tasks: &mut Tasks, pid: i32, tid: i32, time: Nanos) -> ThreadId {
    let (pid, tid) = (Pid::from(pid), Pid::from(tid));
    if pid != tid {
        tasks.thread(pid, Some(pid), Some(time));
    }
    tasks.thread(tid, Some(pid), Some(time))
}
