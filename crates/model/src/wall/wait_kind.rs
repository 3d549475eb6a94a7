//! What a thread waited for, told from the names on its stack.

use crate::{Recording, StackId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum WaitKind {
    /// Ready to run.
    Cpu,
    Lock,
    /// For another thread or a child: a condition variable, a join, a channel, `wait`.
    Thread,
    /// A pipe, a socket, a terminal, `poll`.
    Io,
    Disk,
    Sleep,
    Other,
    /// Records were lost, so the thread may have done anything.
    Lost,
}

/// Words in the kernel's functions, or in the C library's entry to the kernel. The first kind that matches wins.
const SIGNS: [(WaitKind, &[&str]); 5] = [
    (
        WaitKind::Disk,
        &["io_schedule", "folio_wait", "wait_on_page", "submit_bio", "jbd2_", "fsync", "fdatasync", "balance_dirty"],
    ),
    (WaitKind::Sleep, &["nanosleep"]),
    (WaitKind::Lock, &["mutex_lock", "rwsem_down", "lock_wait", "rwlock_", "flock", "fcntl_setlk"]),
    (
        WaitKind::Thread,
        &[
            "futex",
            "do_wait",
            "wait4",
            "waitid",
            "waitpid",
            "vfork",
            "cond_wait",
            "cond_timedwait",
            "sem_wait",
            "pthread_join",
        ],
    ),
    (
        WaitKind::Io,
        &[
            "poll", "epoll", "ppoll", "pselect", "select", "read", "write", "recv", "send", "accept", "connect",
            "binder_", "io_uring", "splice",
        ],
    ),
];
/// A futex serves locks and all other waits between threads alike, so only its callers tell which this is.
const SIGNS_OF_NO_LOCK: [&str; 4] = ["cond_wait", "cond_timedwait", "condvar::wait", "condition_variable"];
const SIGNS_OF_A_LOCK: [&str; 7] =
    ["mutex", "lock_wait", "rwlock", "lock_contended", "::lock", ".lock", "monitor::enter"];
/// How many frames of user code may belong to the waiting primitive.
const PRIMITIVE_FRAMES: usize = 5;

impl WaitKind {
    pub const ALL: [Self; 8] =
        [Self::Cpu, Self::Lock, Self::Thread, Self::Io, Self::Disk, Self::Sleep, Self::Other, Self::Lost];

    /// The innermost frame of the stacks of such waits.
    pub fn frame_name(self) -> &'static str {
        match self {
            Self::Cpu => "[waiting for a CPU]",
            Self::Lock => "[lock wait]",
            Self::Thread => "[waiting for a thread]",
            Self::Io => "[I/O wait]",
            Self::Disk => "[disk I/O wait]",
            Self::Sleep => "[sleep]",
            Self::Other => "[other wait]",
            Self::Lost => "[lost data]",
        }
    }

    /// `hint` is the kind that the system call suggests, where the stack has no kernel frames.
    pub(super) fn of_stack(recording: &Recording, stack: StackId, hint: Option<Self>) -> Self {
        let profile = &recording.profile;
        let names = |in_kernel: bool, most: usize| -> Vec<String> {
            let side = profile.stacks[stack]
                .iter()
                .filter(|&&at| profile.modules[profile.locations[at].module].is_kernel() == in_kernel);
            let frames = side.take(most).flat_map(|&location| profile.frames(location));
            frames.map(|frame| recording.strings[profile.functions[frame.function].name].to_lowercase()).collect()
        };
        let shows =
            |names: &[String], signs: &[&str]| names.iter().any(|name| signs.iter().any(|sign| has_word(name, sign)));
        let by_signs = |names: Vec<String>| SIGNS.iter().find(|(_, signs)| shows(&names, signs)).map(|sign| sign.0);
        let kind = hint.or_else(|| by_signs(names(true, usize::MAX))).or_else(|| by_signs(names(false, 2)));
        let primitive = names(false, PRIMITIVE_FRAMES);
        match kind.unwrap_or(Self::Other) {
            Self::Thread if shows(&primitive, &SIGNS_OF_A_LOCK) && !shows(&primitive, &SIGNS_OF_NO_LOCK) => Self::Lock,
            kind => kind,
        }
    }
}

/// Whether the sign starts a word of the name, so that `read` is found in `pipe_read` but not in `kthread`.
fn has_word(name: &str, sign: &str) -> bool {
    let inside_word = |at: usize| sign.starts_with(char::is_alphabetic) && name[..at].ends_with(char::is_alphabetic);
    name.match_indices(sign).any(|(at, _)| !inside_word(at))
}
