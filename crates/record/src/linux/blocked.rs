//! Stacks of waiting threads, taken through `/proc` where the kernel gives none.
//!
//! The kernel shows a blocked thread's system call, stack pointer and program counter, and lets its parent read its
//! memory. Neither stops the thread or interrupts the call.

use std::fs;

use proftrace_formats::perf::abi::{event_type, flag, sample};
use proftrace_formats::perf::{Attr, Change, EventDescription, POLLED_EVENTS, Sideband};
use proftrace_model::{Arch, Nanos, WaitKind};
use rustc_hash::FxHashMap;

use super::settings::{ClockId, MAX_STACK_BYTES};
use super::{host, live_stack};

const SOFTWARE_DUMMY: u64 = 9;
/// Far above the ids that the kernel hands out.
const FIRST_ID: u64 = 1 << 62;

pub struct Snapshot {
    pub pid: i32,
    pub tid: i32,
    /// The thread was blocked from before the first moment until after the second, unless it switched in between.
    pub taken: (Nanos, Nanos),
    /// The id of the event to store it under.
    pub id: u64,
    pub registers: [u64; 2],
    pub stack: Vec<u8>,
}

pub struct Poller {
    clock: ClockId,
    /// False where `sched_switch` gives the stacks, which leaves only the waits that began before recording.
    follows_switches: bool,
    /// The process of each thread that waits without a known stack.
    unseen: FxHashMap<i32, i32>,
    unconfirmed: FxHashMap<i32, Snapshot>,
    pub refusals: u64,
}

/// The events that snapshots are stored under. Their samples have the fields of `first`, with a call chain.
pub fn events(first: &Attr) -> impl Iterator<Item = EventDescription> {
    let attr = Attr {
        kind: event_type::SOFTWARE,
        config: SOFTWARE_DUMMY,
        sample_period: 1,
        sample_type: sample::IDENTIFIER | sample::IP | sample::TID | sample::TIME | sample::CPU | sample::CALLCHAIN,
        flags: flag::SAMPLE_ID_ALL | flag::USE_CLOCKID,
        clockid: first.clockid,
        sample_max_stack: u16::MAX,
        ..Attr::default()
    };
    POLLED_EVENTS.into_iter().zip(FIRST_ID..).map(move |((name, _), id)| EventDescription {
        attr: attr.clone(),
        name: name.to_owned(),
        ids: vec![id],
    })
}

/// The attribute by which a snapshot is unwound: it has only the stack pointer and the program counter.
pub fn unwinding_attr() -> Attr {
    let sample_regs_user = match host::arch() {
        Some(Arch::X86_64 | Arch::X86) => 1 << 7 | 1 << 8,
        Some(Arch::Aarch64) => 1 << 31 | 1 << 32,
        Some(Arch::Arm) | None => 1 << 13 | 1 << 15,
    };
    Attr { sample_type: sample::STACK_USER, sample_regs_user, ..Attr::default() }
}

impl Poller {
    /// `existing` lists the process and number of each thread that ran before recording.
    pub fn new(clock: ClockId, follows_switches: bool, existing: impl Iterator<Item = (u32, u32)>) -> Self {
        let unseen = existing.map(|(pid, tid)| (tid as i32, pid as i32)).collect();
        Self { clock, follows_switches, unseen, unconfirmed: FxHashMap::default(), refusals: 0 }
    }

    pub fn follows_switches(&self) -> bool {
        self.follows_switches
    }

    pub fn observe(&mut self, record: &Sideband) {
        let Some((pid, tid)) = record.trailer.pid_and_tid else { return };
        match record.change {
            Change::Switch { out: true, preempted: false, .. } if self.follows_switches => {
                _ = self.unseen.insert(tid, pid)
            }
            Change::Switch { out: false, .. } => {
                self.unseen.remove(&tid);
                if self.unconfirmed.get(&tid).is_some_and(|snapshot| record.time() <= snapshot.taken.1) {
                    self.unconfirmed.remove(&tid);
                }
            }
            _ => {}
        }
    }

    /// Looks at each thread that has begun a wait since the last call.
    pub fn poll(&mut self) {
        for (tid, pid) in std::mem::take(&mut self.unseen) {
            match snapshot(pid, tid, self.clock) {
                Ok(snapshot) => self.unconfirmed.extend(snapshot.map(|snapshot| (tid, snapshot))),
                Err(error) => self.refusals += u64::from(error.kind() == std::io::ErrorKind::PermissionDenied),
            }
        }
    }

    /// The snapshots whose threads stayed blocked. All records up to the last poll must have been observed.
    pub fn confirmed(&mut self) -> Vec<Snapshot> {
        let mut snapshots: Vec<_> = self.unconfirmed.drain().map(|entry| entry.1).collect();
        snapshots.sort_by_key(|snapshot| snapshot.taken);
        snapshots
    }
}

/// Returns `None` for a thread that runs.
fn snapshot(pid: i32, tid: i32, clock: ClockId) -> std::io::Result<Option<Snapshot>> {
    let before = clock.now();
    let state = fs::read_to_string(format!("/proc/{pid}/task/{tid}/syscall"))?;
    let words: Vec<_> = state.split_whitespace().collect();
    let hex = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok().filter(|&value| value != 0);
    let [call, .., stack_pointer, program_counter] = *words else { return Ok(None) };
    let (Ok(call), Some(stack_pointer), Some(program_counter)) =
        (call.parse(), hex(stack_pointer), hex(program_counter))
    else {
        return Ok(None);
    };
    let status = fs::read(format!("/proc/{pid}/task/{tid}/stat"))?;
    let is_uninterruptible = status.rsplit(|&byte| byte == b')').next().is_some_and(|rest| rest.starts_with(b" D"));
    let kind = kind_of_call(call, is_uninterruptible);
    let id = FIRST_ID + POLLED_EVENTS.iter().position(|event| event.1 == kind).unwrap_or(0) as u64;
    let stack = live_stack::read(tid, stack_pointer, MAX_STACK_BYTES as usize)?;
    Ok(Some(Snapshot {
        pid,
        tid,
        taken: (before, clock.now()),
        id,
        registers: [stack_pointer, program_counter],
        stack,
    }))
}

/// `call` is -1 outside a system call, as in a page fault.
fn kind_of_call(call: libc::c_long, is_uninterruptible: bool) -> WaitKind {
    match call {
        libc::SYS_nanosleep | libc::SYS_clock_nanosleep => WaitKind::Sleep,
        libc::SYS_futex | libc::SYS_wait4 | libc::SYS_waitid | libc::SYS_clone | libc::SYS_clone3 => WaitKind::Thread,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_vfork => WaitKind::Thread,
        // These wait for a lock of the kernel's, if at all.
        libc::SYS_munmap | libc::SYS_mprotect | libc::SYS_madvise | libc::SYS_brk => WaitKind::Other,
        _ if is_uninterruptible => WaitKind::Disk,
        libc::SYS_read | libc::SYS_readv | libc::SYS_write | libc::SYS_writev | libc::SYS_splice => WaitKind::Io,
        libc::SYS_recvfrom | libc::SYS_recvmsg | libc::SYS_recvmmsg | libc::SYS_sendto | libc::SYS_sendmsg => {
            WaitKind::Io
        }
        libc::SYS_accept | libc::SYS_accept4 | libc::SYS_connect | libc::SYS_io_uring_enter => WaitKind::Io,
        libc::SYS_ppoll | libc::SYS_pselect6 | libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => WaitKind::Io,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_poll | libc::SYS_select | libc::SYS_epoll_wait => WaitKind::Io,
        _ => WaitKind::Other,
    }
}
