//! The field numbers of `profile.proto` that proftrace uses. Every text is an index into the profile's string table.

pub mod profile {
    pub const SAMPLE_TYPE: u32 = 1;
    pub const SAMPLE: u32 = 2;
    pub const MAPPING: u32 = 3;
    pub const LOCATION: u32 = 4;
    pub const FUNCTION: u32 = 5;
    pub const STRING: u32 = 6;
    pub const DROP_FRAMES: u32 = 7;
    pub const TIME: u32 = 9;
    pub const DURATION: u32 = 10;
    pub const PERIOD_TYPE: u32 = 11;
    pub const PERIOD: u32 = 12;
    pub const COMMENT: u32 = 13;
    pub const DEFAULT_SAMPLE_TYPE: u32 = 14;
    pub const DOC_URL: u32 = 15;
}

pub mod value_type {
    pub const NAME: u32 = 1;
    pub const UNIT: u32 = 2;
}

pub mod sample {
    pub const LOCATION: u32 = 1;
    pub const VALUE: u32 = 2;
    pub const LABEL: u32 = 3;
}

pub mod label {
    pub const KEY: u32 = 1;
    pub const TEXT: u32 = 2;
    pub const NUMBER: u32 = 3;
    pub const UNIT: u32 = 4;
}

pub mod mapping {
    pub const ID: u32 = 1;
    pub const START: u32 = 2;
    pub const LIMIT: u32 = 3;
    pub const FILE_OFFSET: u32 = 4;
    pub const PATH: u32 = 5;
    pub const BUILD_ID: u32 = 6;
    pub const HAS_FUNCTIONS: u32 = 7;
    pub const HAS_FILE_NAMES: u32 = 8;
    pub const HAS_LINES: u32 = 9;
    pub const HAS_INLINE_FRAMES: u32 = 10;
}

pub mod location {
    pub const ID: u32 = 1;
    pub const MAPPING: u32 = 2;
    pub const ADDRESS: u32 = 3;
    pub const LINE: u32 = 4;
}

pub mod line {
    pub const FUNCTION: u32 = 1;
    pub const NUMBER: u32 = 2;
}

pub mod function {
    pub const ID: u32 = 1;
    pub const NAME: u32 = 2;
    pub const SYSTEM_NAME: u32 = 3;
    pub const FILE: u32 = 4;
}

/// The sample type that counts the samples behind the next one. With several events it is `<event>_samples`.
pub const SAMPLE_COUNT: &str = "samples";

/// The label keys that say where a sample ran. The first of each is written, and the rest are other profilers'.
pub const THREAD_NAME_KEYS: &[&str] = &["thread", "thread_comm", "thread_name", "thread name", "thread.name"];
pub const TID_KEYS: &[&str] = &["tid", "thread_id", "thread id", "thread.id"];
pub const PROCESS_NAME_KEYS: &[&str] = &["process", "comm", "process_name"];
pub const PID_KEYS: &[&str] = &["pid", "process_id", "process.pid"];
