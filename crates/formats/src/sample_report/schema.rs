//! The messages of the two reports.

pub mod record {
    pub const SAMPLE: u32 = 1;
    pub const TOTALS: u32 = 2;
    pub const FILE: u32 = 3;
    pub const THREAD: u32 = 4;
    pub const INFO: u32 = 5;
    pub const CONTEXT_SWITCH: u32 = 6;
}

pub mod sample {
    pub const TIME: u32 = 1;
    pub const TID: u32 = 2;
    pub const FRAME: u32 = 3;
    pub const PERIOD: u32 = 4;
    pub const EVENT: u32 = 5;
    pub const UNWINDING_RESULT: u32 = 6;
}

pub mod frame {
    pub const ADDRESS: u32 = 1;
    pub const FILE: u32 = 2;
    pub const SYMBOL: u32 = 3;
}

pub mod unwinding_result {
    pub const ERROR_CODE: u32 = 3;
}

pub mod totals {
    pub const LOST: u32 = 2;
}

pub mod file {
    pub const ID: u32 = 1;
    pub const PATH: u32 = 2;
    pub const SYMBOL: u32 = 3;
    pub const MANGLED_SYMBOL: u32 = 4;
}

pub mod thread {
    pub const TID: u32 = 1;
    pub const PID: u32 = 2;
    pub const NAME: u32 = 3;
}

pub mod info {
    pub const EVENT: u32 = 1;
    /// simpleperf's app, or hiperf's command.
    pub const TARGET: u32 = 2;
    pub const ANDROID_SDK: u32 = 4;
    pub const OFF_CPU: u32 = 6;
}

pub mod context_switch {
    pub const IS_ON: u32 = 1;
    pub const TIME: u32 = 2;
    pub const TID: u32 = 3;
}

#[derive(Clone, Copy)]
pub enum Kind {
    Unsigned,
    Int32,
    Text,
    Message(Schema),
}

/// A message's fields by the writer's own names, in the order of their numbers from 1.
pub type Schema = &'static [(&'static str, Kind)];

use Kind::{Int32, Message, Text, Unsigned};

#[rustfmt::skip]
pub const SIMPLEPERF: Schema = &[
    ("sample", Message(&[
        ("time", Unsigned),
        ("thread_id", Int32),
        ("callchain", Message(&[
            ("vaddr_in_file", Unsigned), ("file_id", Unsigned), ("symbol_id", Int32), ("execution_type", Unsigned),
        ])),
        ("event_count", Unsigned),
        ("event_type_id", Unsigned),
        ("unwinding_result", Message(&[("raw_error_code", Unsigned), ("error_addr", Unsigned), ("error_code", Unsigned)])),
    ])),
    ("lost", Message(&[("sample_count", Unsigned), ("lost_count", Unsigned)])),
    ("file", Message(&[("id", Unsigned), ("path", Text), ("symbol", Text), ("mangled_symbol", Text)])),
    ("thread", Message(&[("thread_id", Unsigned), ("process_id", Unsigned), ("thread_name", Text)])),
    ("meta_info", Message(&[
        ("event_type", Text), ("app_package_name", Text), ("app_type", Text), ("android_sdk_version", Text),
        ("android_build_type", Text), ("trace_offcpu", Unsigned),
    ])),
    ("context_switch", Message(&[("switch_on", Unsigned), ("time", Unsigned), ("thread_id", Unsigned)])),
];

#[rustfmt::skip]
pub const HIPERF: Schema = &[
    ("sample", Message(&[
        ("time", Unsigned),
        ("tid", Unsigned),
        ("callStackFrame", Message(&[
            ("symbols_vaddr", Unsigned), ("symbols_file_id", Unsigned), ("function_name_id", Int32),
            ("loaded_vaddr", Unsigned),
        ])),
        ("event_count", Unsigned),
        ("config_name_id", Unsigned),
    ])),
    ("statistic", Message(&[("count", Unsigned), ("lost", Unsigned)])),
    ("file", Message(&[("id", Unsigned), ("path", Text), ("function_name", Text)])),
    ("thread", Message(&[("tid", Unsigned), ("pid", Unsigned), ("name", Text)])),
    ("info", Message(&[("config_name", Text), ("workload_cmd", Text)])),
];
