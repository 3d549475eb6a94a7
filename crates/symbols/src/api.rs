//! The interface that readers and the recorder are written against.
#![allow(unused)]

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use proftrace_model::{Arch, Module, ModuleId, Modules, Nanos, Recording, StackEnd};

use crate::AddressSpace;

/// Where to look for binaries and debug information.
#[derive(Clone, Debug, Default)]
pub struct SearchOptions {
    /// Folders from `--sympath`.
    pub sympaths: Vec<PathBuf>,
    /// Whether the recording was made on this machine. If not, a file at a module's own path needs a matching build id.
    pub recorded_here: bool,
    /// A file without a build id that was changed after this time is not the one that ran.
    pub recorded_at: Option<SystemTime>,
}

/// Names and ranges that a recording carries for one module, as simpleperf and hiperf write them.
#[derive(Clone, Debug, Default)]
pub struct SymbolTable {}

impl SymbolTable {
    /// Takes `(address, size, name)` in any order, with names possibly mangled. A size of 0 reaches to the next symbol.
    /// `bias` is added to a location's address to get the table's.
    pub fn new<'a>(symbols: impl IntoIterator<Item = (u64, u64, &'a str)>, bias: u64) -> Self {
        Self {}
    }

    /// Reads the text of `/proc/kallsyms`.
    pub fn from_kallsyms(text: &[u8]) -> Self {
        Self {}
    }
}

/// The files behind a recording's modules. Shared between threads; each file is found and opened on first use.
pub struct Binaries {}

impl Binaries {
    pub fn new(options: SearchOptions) -> Self {
        Self {}
    }

    /// Learns of the modules that were added since the last call. It opens nothing.
    pub fn track(&mut self, modules: &Modules) {}

    /// Supplies a module's file, such as one that the recorder opened through a live process.
    pub fn provide_image(&mut self, module: ModuleId, image: Image) {}

    /// Supplies names that the recording carries. They are used where no matching binary names an address.
    pub fn provide_symbols(&mut self, module: ModuleId, symbols: SymbolTable) {}

    /// Names every location that has no frames yet, and writes the search log of each module left unnamed.
    pub fn name_locations(&self, recording: &mut Recording) {}
}

/// The bytes of an ELF file.
pub struct Image {}

impl Image {
    /// Opens the file that a live process has mapped at `addresses`, even if it was deleted or lies in a container.
    /// A file with another build id or inode than the module's is refused.
    pub fn of_process(pid: u32, addresses: std::ops::Range<u64>, module: &Module) -> Option<Self> {
        None
    }

    /// The vDSO of this process, which is that of every process of the same word size on this machine.
    pub fn own_vdso() -> Option<Self> {
        None
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self {}
    }

    pub fn bytes(&self) -> &[u8] {
        &[]
    }

    pub fn build_id(&self) -> Option<proftrace_model::BuildId> {
        None
    }
}

/// The build id of the running kernel.
pub fn running_kernel_build_id() -> Option<proftrace_model::BuildId> {
    None
}

/// Turns a Rust or C++ symbol into its source form. Other names come back as they are.
pub fn demangle(name: &str) -> std::borrow::Cow<'_, str> {
    name.into()
}

/// A thread's user state at one sample.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    /// The architecture of the process.
    pub arch: Arch,
    /// The architecture of the kernel, which decides how registers are numbered.
    pub kernel_arch: Arch,
    /// One bit for each register present, in the numbering of the kernel's `perf_regs.h`.
    pub register_mask: u64,
    /// One little-endian 64-bit value for each bit of the mask, lowest first.
    pub registers: &'a [u8],
    /// The stack's valid bytes, from the stack pointer up.
    pub stack: &'a [u8],
    pub time: Nanos,
}

/// One frame that unwinding found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnwoundFrame {
    /// In the process, without Thumb or pointer authentication bits.
    pub address: u64,
    /// False for the first frame and for one that a signal interrupted.
    pub is_return_address: bool,
    /// The stack pointer while this frame ran.
    pub stack_pointer: u64,
}

/// Unwinds stacks. It caches rules, so keep one for each worker thread and use it with one [`Binaries`].
#[derive(Default)]
pub struct Unwinder {}

impl Unwinder {
    /// The registers that a recorder should ask for.
    pub fn register_mask(arch: Arch) -> u64 {
        0x1c0
    }

    /// Replaces the contents of `frames` with the stack, leaf first.
    pub fn unwind(
        &mut self,
        binaries: &Binaries,
        space: &AddressSpace,
        snapshot: &Snapshot<'_>,
        frames: &mut Vec<UnwoundFrame>,
    ) -> StackEnd {
        frames.clear();
        StackEnd::MissingBinary
    }
}
