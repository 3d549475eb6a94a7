//! Perfetto configs. Their parser is private to the recorder, so its files are compiled here.
#![allow(dead_code, reason = "the recorder uses the rest")]

use std::time::Duration;

#[path = "../../crates/record/src/device/android/config.rs"]
mod config;
#[path = "../../crates/record/src/device/android/config_text.rs"]
mod config_text;

pub enum Error {
    Failed(String),
}

pub type Result<T> = std::result::Result<T, Error>;

pub fn device_config(bytes: &[u8]) {
    let Ok(mut config) = config::TraceConfig::from_bytes(bytes) else { return };
    for path in [config::path::SOURCE_NAME, config::path::TARGET_PID, config::path::TRACEPOINT] {
        config.values(path);
    }
    _ = config.set_duration(Duration::from_secs(1));
    config.duration();
}
