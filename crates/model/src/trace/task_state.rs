//! What a thread is doing, and how kernels spell that in `sched_switch`.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum TaskState {
    #[default]
    Unknown,
    Running,
    /// Waiting for a CPU.
    Runnable,
    /// Waiting for a CPU after being preempted inside the kernel.
    Preempted,
    Sleeping,
    /// In a wait that signals cannot end, usually for I/O or a kernel lock.
    Blocked,
    /// A kernel thread with nothing to do.
    Idle,
    Stopped,
    Traced,
    Parked,
    Dead,
}

impl TaskState {
    /// The spelling of the kernel and of Perfetto's tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unknown => "",
            Self::Running => "Running",
            Self::Runnable => "R",
            Self::Preempted => "R+",
            Self::Sleeping => "S",
            Self::Blocked => "D",
            Self::Idle => "I",
            Self::Stopped => "T",
            Self::Traced => "t",
            Self::Parked => "P",
            Self::Dead => "X",
        }
    }

    pub fn is_runnable(self) -> bool {
        matches!(self, Self::Runnable | Self::Preempted)
    }

    /// The number that Linux 4.14 and later put in `prev_state`.
    pub fn kernel_bits(self) -> i64 {
        match self {
            Self::Unknown | Self::Running | Self::Runnable => 0,
            Self::Sleeping => 1,
            Self::Blocked => 2,
            Self::Stopped => 4,
            Self::Traced => 8,
            Self::Dead => 0x10,
            Self::Parked => 0x40,
            Self::Idle => 0x80,
            Self::Preempted => 0x100,
        }
    }

    /// Reads `S`, `R+` or `D|K`.
    pub fn from_letters(letters: &str) -> Self {
        match letters.as_bytes() {
            [b'R', b'+', ..] => Self::Preempted,
            [b'R', ..] => Self::Runnable,
            [b'S', ..] => Self::Sleeping,
            [b'D', .., b'N'] | [b'I', ..] => Self::Idle,
            [b'D', ..] => Self::Blocked,
            [b'T', ..] => Self::Stopped,
            [b't', ..] => Self::Traced,
            [b'P', ..] => Self::Parked,
            [b'X' | b'x' | b'Z', ..] => Self::Dead,
            // A thread that is being woken as it leaves the CPU.
            [b'W', ..] => Self::Runnable,
            _ => Self::Unknown,
        }
    }

    /// Whether only Linux 4.14 and later would write this number. They report one bit for each state, where earlier
    /// kernels wrote the task's raw state, and most files do not name their kernel.
    #[inline]
    pub fn is_modern(bits: i64) -> bool {
        matches!(bits, 0x10 | 0x20 | 0x80 | 0x100)
    }

    #[inline]
    pub(super) fn from_bits(bits: i64, modern: bool) -> Self {
        const OLD_NO_LOAD: i64 = 0x400;
        match bits {
            0 => Self::Runnable,
            _ if bits & 1 != 0 => Self::Sleeping,
            _ if bits & 2 != 0 && bits & OLD_NO_LOAD != 0 => Self::Idle,
            _ if bits & 2 != 0 => Self::Blocked,
            _ if bits & 4 != 0 => Self::Stopped,
            _ if bits & 8 != 0 => Self::Traced,
            0x40 if modern => Self::Parked,
            _ if bits & 0x70 != 0 => Self::Dead,
            0x80 => Self::Idle,
            // The mark of preemption is the bit above the highest state, which moved up as states were added.
            _ => Self::Preempted,
        }
    }
}
