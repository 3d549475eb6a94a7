//! What the fuzz targets do. It is one library, so that each target costs only a link step.

mod binaries;
mod device;
mod findings;
mod jit;
#[path = "../../crates/proftrace/tests/properties/outputs.rs"]
mod outputs;
mod recordings;

use std::path::PathBuf;
use std::sync::{LazyLock, Once};

pub use self::binaries::elf;
pub use self::device::device_config;
pub use self::jit::jit;
pub use self::recordings::*;

/// Runs a target on the calling thread alone, so that its coverage depends on nothing but the input.
pub fn run(target: fn(&[u8]), bytes: &[u8]) {
    static START: Once = Once::new();
    START.call_once(|| rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap());
    findings::watch(bytes, || target(bytes));
}

/// Writes a file for the parsers that take only a path.
fn scratch_file(name: &str, bytes: &[u8]) -> PathBuf {
    static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
    let path = FOLDER.path().join(name);
    // A file that is written anew in place is flushed to the disk each time.
    _ = std::fs::remove_file(&path);
    std::fs::write(&path, bytes).unwrap();
    path
}
