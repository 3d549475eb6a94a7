//! Jitdumps and perf maps, which are read on behalf of a recording.

use std::sync::LazyLock;

use proftrace_formats::ReadOptions;

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../crates/proftrace/tests/common/perf_file.rs"]
mod perf_file;

/// Process 7 runs generated code at 0x1000 to 0x2000.
static RECORDING: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut file = perf_file::PerfFile::new(false);
    file.mmap(7, 1, 0x1000, "//anon").mmap(7, 2, 0x9000, "/jit-7.dump");
    for step in 0..8 {
        file.sample((7, 7), 10 << step, 1, &[0x1000 + (4 << step), 0x1101]);
    }
    file.as_file()
});

/// The input is a jitdump, a perf map, or both with a form feed between them.
pub fn jit(bytes: &[u8]) {
    let middle = bytes.iter().rposition(|&byte| byte == b'\x0c');
    let (dump, map) = middle.map_or((bytes, bytes), |middle| (&bytes[..middle], &bytes[middle + 1..]));
    crate::scratch_file("jit-7.dump", dump);
    let mut folder = crate::scratch_file("perf-7.map", map);
    folder.pop();
    crate::recordings::read_with(&RECORDING, &ReadOptions { sympaths: vec![folder], ..ReadOptions::default() });
}
