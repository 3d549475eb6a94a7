//! One event, opened for one CPU and one thread.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};

use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, perf_event_attr};
use perf_event_open_sys::ioctls;
use proftrace_formats::perf::{ATTR_BYTES, Attr};

use super::error::Scope;

const _: () = assert!(size_of::<perf_event_attr>() >= ATTR_BYTES);

pub struct Counter {
    pub file: File,
    pub cpu: u32,
    /// The number by which records name this counter.
    pub id: u64,
}

fn checked(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

impl Counter {
    pub fn open(attr: &Attr, scope: Scope, cpu: u32) -> io::Result<Self> {
        let thread = match scope {
            Scope::Own => 0,
            Scope::Thread(tid) => tid as i32,
            Scope::Everything => -1,
        };
        let mut raw = perf_event_attr::default();
        let mut id = 0;
        // SAFETY: the attribute is plain data at least as long as the bytes copied into it. The call returns a new
        // descriptor that nothing else owns, and the ioctl writes one u64.
        let file = unsafe {
            (&raw mut raw).cast::<[u8; ATTR_BYTES]>().write(attr.to_bytes());
            let descriptor =
                perf_event_open_sys::perf_event_open(&raw mut raw, thread, cpu as i32, -1, PERF_FLAG_FD_CLOEXEC.into());
            let file = File::from_raw_fd(checked(descriptor)?);
            checked(ioctls::ID(descriptor, &raw mut id))?;
            file
        };
        Ok(Self { file, cpu, id })
    }

    pub fn descriptor(&self) -> RawFd {
        self.file.as_raw_fd()
    }

    /// Sends this counter's records to the buffer of another on the same CPU.
    pub fn share_buffer_of(&self, owner: RawFd) -> io::Result<()> {
        // SAFETY: the ioctl takes descriptors only.
        checked(unsafe { ioctls::SET_OUTPUT(self.descriptor(), owner) }).map(drop)
    }

    pub fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        // SAFETY: the ioctls take a descriptor only.
        checked(unsafe {
            if enabled { ioctls::ENABLE(self.descriptor(), 0) } else { ioctls::DISABLE(self.descriptor(), 0) }
        })
        .map(drop)
    }

    /// How many records did not fit in the buffer. Kernels before 6.0 do not tell.
    pub fn lost(&self) -> Option<u64> {
        let mut value_and_lost = [[0; 8]; 2];
        let length = (&self.file).read(value_and_lost.as_flattened_mut()).ok()?;
        (length == 16).then_some(u64::from_ne_bytes(value_and_lost[1]))
    }
}
