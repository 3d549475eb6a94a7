//! Reads a running thread's stack, for the outer frames that no sample's copy reaches.
//!
//! Those frames live long, so they are mostly still there when the recorder comes to a sample a few milliseconds later.

use std::io;
use std::ops::Range;

use proftrace_formats::perf::SampleRecord;
use proftrace_model::Nanos;
use rustc_hash::FxHashMap;

/// How far past the copy to read. One of rustc's frames alone has 540 KB.
const EXTENSION_BYTES: usize = 2 << 20;
/// Joining covers the samples in between, and this keeps a thread whose stacks never join from costing much.
const PAUSE: Nanos = 20_000_000;

/// Reads up to `most` bytes, or to the end of the mapping. The thread is not stopped.
pub fn read(tid: i32, address: u64, most: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; most];
    let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: most };
    let remote = libc::iovec { iov_base: address as *mut libc::c_void, iov_len: most };
    // SAFETY: the local range is the vector's, and the remote one is only read, by the kernel, which checks it.
    let length = unsafe { libc::process_vm_readv(tid, &raw const local, 1, &raw const remote, 1, 0) };
    bytes.truncate(usize::try_from(length).map_err(|_| io::Error::last_os_error())?);
    Ok(bytes)
}

#[derive(Default)]
pub struct Extender {
    last_tries: FxHashMap<i32, Nanos>,
}

impl Extender {
    /// The sample's copy, continued with what the thread's stack holds now. `witness` is the part of the copy in which
    /// its outermost frame saved registers and a return address; if that has changed, the callers may have too.
    pub fn extend(&mut self, sample: &SampleRecord<'_>, stack_pointer: u64, witness: Range<usize>) -> Option<Vec<u8>> {
        let time = sample.time as Nanos;
        if self.last_tries.get(&sample.tid).is_some_and(|&last| time - last < PAUSE) {
            return None;
        }
        self.last_tries.insert(sample.tid, time);
        let expected = sample.stack.get(witness.clone()).filter(|bytes| !bytes.is_empty())?;
        let copied = sample.stack.len() - witness.start;
        let live = read(sample.tid, stack_pointer + witness.start as u64, copied + EXTENSION_BYTES).ok()?;
        Some([sample.stack, live.get(copied..).filter(|_| live.starts_with(expected))?].concat())
    }
}
