//! The programs, libraries and other code that addresses fall in.

use std::fmt;
use std::ops::{Deref, Index, IndexMut};

use rustc_hash::FxHashMap;

use crate::{Table, define_id};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arch {
    X86_64,
    X86,
    Aarch64,
    Arm,
}

impl Arch {
    /// Reads the spelling of `uname -m`.
    pub fn from_machine(name: &str) -> Option<Self> {
        match name {
            "x86_64" | "amd64" => Some(Self::X86_64),
            "x86" | "i386" | "i486" | "i586" | "i686" => Some(Self::X86),
            "aarch64" | "arm64" => Some(Self::Aarch64),
            _ => name.starts_with("arm").then_some(Self::Arm),
        }
    }

    /// The architecture of a process with the given word size on this kind of machine.
    pub fn with_64_bits(self, wide: bool) -> Self {
        match (self, wide) {
            (Self::X86_64 | Self::X86, true) => Self::X86_64,
            (Self::X86_64 | Self::X86, false) => Self::X86,
            (Self::Aarch64 | Self::Arm, true) => Self::Aarch64,
            (Self::Aarch64 | Self::Arm, false) => Self::Arm,
        }
    }
}

/// The identity of one build of a binary. It displays as hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BuildId(Box<[u8]>);

impl BuildId {
    /// Returns `None` for the empty or all-zero ids that recorders write when they have none.
    pub fn new(bytes: &[u8]) -> Option<Self> {
        bytes.iter().any(|&byte| byte != 0).then(|| Self(bytes.into()))
    }

    pub fn from_hex(text: &str) -> Option<Self> {
        Self::new(&hex::decode(text).ok()?)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Compares as perf does: its records hold 20 bytes, so shorter ids are padded and longer ones cut.
    pub fn matches(&self, other: &Self) -> bool {
        (0..20).all(|index| self.0.get(index).unwrap_or(&0) == other.0.get(index).unwrap_or(&0))
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&hex::encode(&self.0))
    }
}

define_id!(ModuleId);

impl ModuleId {
    /// Holds addresses that lie in no mapping, and frames whose file names no module.
    pub const UNKNOWN: Self = Self(0);
}

/// What a module is, which also decides what the addresses of its locations mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ModuleKind {
    /// A mapped file, or the vDSO. Addresses are offsets in the file.
    #[default]
    File,
    /// A file whose addresses the recorder already converted to the ELF's own (link-time) addresses.
    Linked,
    /// The kernel image. Addresses are those at run time.
    Kernel,
    /// A loadable kernel module. Addresses are those at run time.
    KernelModule,
    /// Memory with no file behind it, as for JIT code. Addresses are those at run time.
    Anonymous,
}

/// Where a module was first seen in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    pub start: u64,
    pub end: u64,
    /// The file offset of `start`. For the kernel, the run-time address of the symbol in its name, such as `_text`.
    pub file_offset: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Module {
    /// The path on the recorded machine, or a name such as `[vdso]`. A library in an archive is `app.apk!/lib/x.so`.
    pub path: String,
    pub build_id: Option<BuildId>,
    /// The file's inode on the recorded machine, which tells a replaced file when there is no build id.
    pub inode: Option<u64>,
    pub kind: ModuleKind,
    pub placement: Placement,
    /// Where symbols were looked for and why each candidate was refused, one sentence each.
    pub search_log: Vec<String>,
}

impl Module {
    /// The short name that reports show.
    pub fn name(&self) -> &str {
        match self.kind {
            ModuleKind::Kernel => "[kernel]",
            _ if self.path.is_empty() => "[unknown]",
            _ if self.path.starts_with('[') => &self.path,
            _ => self.path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(&self.path),
        }
    }

    pub fn is_kernel(&self) -> bool {
        matches!(self.kind, ModuleKind::Kernel | ModuleKind::KernelModule)
    }
}

/// The distinct modules of a recording. The first is [`ModuleId::UNKNOWN`].
#[derive(Clone, Debug)]
pub struct Modules {
    rows: Table<ModuleId, Module>,
    by_identity: FxHashMap<(String, Option<BuildId>, Option<u64>, ModuleKind), ModuleId>,
}

impl Default for Modules {
    fn default() -> Self {
        let unknown = Module { kind: ModuleKind::Anonymous, ..Module::default() };
        Self { rows: vec![unknown].into(), by_identity: FxHashMap::default() }
    }
}

impl Modules {
    /// Returns the module with the same path, build id, inode and kind, adding it if it is new.
    pub fn intern(&mut self, module: Module) -> ModuleId {
        let identity = (module.path.clone(), module.build_id.clone(), module.inode, module.kind);
        *self.by_identity.entry(identity).or_insert_with(|| self.rows.push(module))
    }
}

impl Deref for Modules {
    type Target = Table<ModuleId, Module>;

    fn deref(&self) -> &Self::Target {
        &self.rows
    }
}

impl Index<ModuleId> for Modules {
    type Output = Module;

    fn index(&self, id: ModuleId) -> &Module {
        &self.rows[id]
    }
}

impl IndexMut<ModuleId> for Modules {
    fn index_mut(&mut self, id: ModuleId) -> &mut Module {
        &mut self.rows[id]
    }
}
