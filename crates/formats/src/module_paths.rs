//! What perf's names for modules say about them.

use proftrace_model::ModuleKind;

/// The kind of module that a path names, for formats that keep nothing but the path.
pub fn module_kind(path: &str) -> ModuleKind {
    let name = path.rsplit('/').next().unwrap_or(path);
    let is_perf_map = name.starts_with("perf-") && name.ends_with(".map");
    if name.starts_with("[kernel") || name.starts_with("[guest.kernel") || name.starts_with("vmlinux") {
        ModuleKind::Kernel
    } else if [".ko", ".ko.gz", ".ko.xz", ".ko.zst"].iter().any(|suffix| name.ends_with(suffix)) {
        ModuleKind::KernelModule
    } else if is_perf_map || path == "//anon" || path.starts_with('[') && path != "[vdso]" {
        ModuleKind::Anonymous
    } else {
        ModuleKind::File
    }
}
