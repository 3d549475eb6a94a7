//! The numbers of `perf_event.h` and of the perf.data format, under their own names without the prefix.

pub mod record {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const THROTTLE: u32 = 5;
    pub const UNTHROTTLE: u32 = 6;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const LOST_SAMPLES: u32 = 13;
    pub const SWITCH: u32 = 14;
    pub const SWITCH_CPU_WIDE: u32 = 15;
    pub const KSYMBOL: u32 = 17;
    pub const CALLCHAIN_DEFERRED: u32 = 22;
    /// From here on, records come from the recording tool and not from the kernel.
    pub const HEADER_ATTR: u32 = 64;
    pub const HEADER_EVENT_TYPE: u32 = 65;
    pub const HEADER_TRACING_DATA: u32 = 66;
    pub const HEADER_BUILD_ID: u32 = 67;
    pub const FINISHED_ROUND: u32 = 68;
    pub const AUXTRACE: u32 = 71;
    pub const EVENT_UPDATE: u32 = 78;
    pub const HEADER_FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
    pub const LAST_OF_PERF: u32 = 86;
    pub const FIRST_OF_SIMPLEPERF: u32 = 32768;
    pub const SIMPLEPERF_KALLSYMS: u32 = 32769;
    pub const SIMPLEPERF_SPLIT: u32 = 32772;
    pub const SIMPLEPERF_SPLIT_END: u32 = 32773;
    pub const SIMPLEPERF_EVENT_ID: u32 = 32774;
    pub const SIMPLEPERF_CALLCHAIN: u32 = 32775;
    pub const SIMPLEPERF_TRACING_DATA: u32 = 32777;
    pub const LAST_OF_SIMPLEPERF: u32 = 32778;

    pub fn is_known(kind: u32) -> bool {
        matches!(kind, MMAP..=CALLCHAIN_DEFERRED | HEADER_ATTR..=LAST_OF_PERF | SIMPLEPERF_KALLSYMS..=LAST_OF_SIMPLEPERF)
    }
}

pub mod misc {
    pub const CPUMODE_MASK: u16 = 7;
    pub const KERNEL: u16 = 1;
    pub const USER: u16 = 2;
    pub const MMAP_DATA: u16 = 1 << 13;
    pub const COMM_EXEC: u16 = 1 << 13;
    /// On a fork record that the tool made up for a thread that already ran.
    pub const FORK_EXEC: u16 = 1 << 13;
    pub const SWITCH_OUT: u16 = 1 << 13;
    pub const SWITCH_OUT_PREEMPT: u16 = 1 << 14;
    pub const MMAP_BUILD_ID: u16 = 1 << 14;
    pub const BUILD_ID_SIZE: u16 = 1 << 15;
    /// proftrace keeps a sample's `StackEnd` in three bits that the kernel leaves unused.
    pub const STACK_END_SHIFT: u16 = 8;
}

pub mod sample {
    pub const IP: u64 = 1 << 0;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
    pub const IDENTIFIER: u64 = 1 << 16;
    /// hiperf on the HongMeng kernel.
    pub const SERVER_PID: u64 = 1 << 31;
    /// The fields that `sample_id_all` appends to other records.
    pub const TRAILER: u64 = TID | TIME | ID | STREAM_ID | CPU | IDENTIFIER;
    pub const REGS_ABI_64: u64 = 2;
}

pub mod read_format {
    pub const TOTAL_TIME_ENABLED: u64 = 1 << 0;
    pub const TOTAL_TIME_RUNNING: u64 = 1 << 1;
    pub const ID: u64 = 1 << 2;
    pub const GROUP: u64 = 1 << 3;
    pub const LOST: u64 = 1 << 4;
}

pub mod branch {
    pub const CALL_STACK: u64 = 1 << 11;
    pub const HW_INDEX: u64 = 1 << 17;
    pub const COUNTERS: u64 = 1 << 19;
    pub const ENTRY_BYTES: u64 = 24;
}

/// The bit fields of an attribute.
pub mod flag {
    pub const DISABLED: u64 = 1 << 0;
    pub const INHERIT: u64 = 1 << 1;
    pub const EXCLUDE_USER: u64 = 1 << 4;
    pub const EXCLUDE_KERNEL: u64 = 1 << 5;
    pub const EXCLUDE_HV: u64 = 1 << 6;
    pub const MMAP: u64 = 1 << 8;
    pub const COMM: u64 = 1 << 9;
    pub const FREQ: u64 = 1 << 10;
    pub const ENABLE_ON_EXEC: u64 = 1 << 12;
    pub const TASK: u64 = 1 << 13;
    pub const WATERMARK: u64 = 1 << 14;
    pub const SAMPLE_ID_ALL: u64 = 1 << 18;
    pub const EXCLUDE_CALLCHAIN_KERNEL: u64 = 1 << 21;
    pub const EXCLUDE_CALLCHAIN_USER: u64 = 1 << 22;
    pub const MMAP2: u64 = 1 << 23;
    pub const COMM_EXEC: u64 = 1 << 24;
    pub const USE_CLOCKID: u64 = 1 << 25;
    pub const CONTEXT_SWITCH: u64 = 1 << 26;
    pub const BUILD_ID: u64 = 1 << 34;
}

pub mod event_type {
    pub const HARDWARE: u32 = 0;
    pub const SOFTWARE: u32 = 1;
    pub const TRACEPOINT: u32 = 2;
    pub const HW_CACHE: u32 = 3;
    pub const RAW: u32 = 4;
}

/// Marks in a call chain that say whose addresses follow.
pub mod context {
    pub const KERNEL: u64 = -128_i64 as u64;
    pub const USER: u64 = -512_i64 as u64;
    /// Followed by a cookie that names a later `CALLCHAIN_DEFERRED` record.
    pub const USER_DEFERRED: u64 = -640_i64 as u64;
    pub const MAX: u64 = -4095_i64 as u64;
}

pub mod feature {
    pub const TRACING_DATA: u32 = 1;
    pub const BUILD_ID: u32 = 2;
    pub const HOSTNAME: u32 = 3;
    pub const OSRELEASE: u32 = 4;
    pub const VERSION: u32 = 5;
    pub const ARCH: u32 = 6;
    pub const NRCPUS: u32 = 7;
    pub const CPUDESC: u32 = 8;
    pub const CMDLINE: u32 = 11;
    pub const EVENT_DESC: u32 = 12;
    pub const DIR_FORMAT: u32 = 24;
    pub const COMPRESSED: u32 = 27;
    pub const CLOCK_DATA: u32 = 29;
    pub const LAST_OF_PERF: u32 = 33;
    pub const SIMPLEPERF_FILE: u32 = 128;
    pub const SIMPLEPERF_META_INFO: u32 = 129;
    pub const SIMPLEPERF_FILE2: u32 = 132;
    pub const SIMPLEPERF_INIT_MAP: u32 = 134;
    pub const HIPERF_FILES_SYMBOL: u32 = 192;
    pub const HIPERF_WORKLOAD: u32 = 193;
    pub const HIPERF_RECORD_TIME: u32 = 194;
    pub const HIPERF_CPU_OFF: u32 = 195;
    /// Older versions keep the stack table here, and newer ones a process number.
    pub const HIPERF_HM_DEVHOST: u32 = 196;
    pub const HIPERF_STACK_TABLE: u32 = 197;
    pub const LAST_OF_HIPERF: u32 = 198;
    pub const PROFTRACE_SYMBOLS: u32 = 250;
    pub const PROFTRACE_JIT: u32 = 251;
    /// `perf inject` crashes on a feature bit that it does not know. So these have no bit, and in a finished file of
    /// proftrace their entries always follow the others in the table of sections.
    pub const WITHOUT_BITS: [u32; 2] = [PROFTRACE_SYMBOLS, PROFTRACE_JIT];

    pub fn is_known(id: u32) -> bool {
        matches!(
            id,
            TRACING_DATA..=LAST_OF_PERF
                | SIMPLEPERF_FILE..=SIMPLEPERF_INIT_MAP
                | HIPERF_FILES_SYMBOL..=LAST_OF_HIPERF
                | PROFTRACE_SYMBOLS
                | PROFTRACE_JIT
        )
    }
}
