//! Records on Android: system traces with Perfetto, and CPU profiles with Perfetto or simpleperf.

mod app;
mod config;
mod config_text;
mod gpu;
mod naming;
mod perfetto;
mod presets;
mod processes;
mod profile;
mod profile_files;
mod sampling;
mod screen;
mod simpleperf;
mod sources;
mod trace;

pub use app::Launch;
pub use config::TraceConfig;
pub use naming::Naming;
pub use presets::Presets;
pub use processes::running_names;
pub use profile::{explain_empty_profile, profile};
pub use profile_files::{ProcessProfile, ProfileFiles, RAW_TRACE};
pub use sampling::{COUNTERS, Counter, Sampling};
pub use sources::{DataSource, GpuCounter, Offer, offer};
pub use trace::{ConfigSource, TraceRequest, trace};

use super::settings::Key;
use super::{Link, Result};

/// The API levels at which something changes for a capture.
mod api {
    pub const ANDROID_10: u32 = 29;
    pub const ANDROID_11: u32 = 30;
    pub const ANDROID_12: u32 = 31;
    pub const ANDROID_13: u32 = 33;
}

fn property(link: &Link<'_>, name: &str) -> Result<String> {
    Key::property(name).read_or_empty(link)
}

/// The device's API level. One that does not tell counts as new.
fn api_level(link: &Link<'_>) -> Result<u32> {
    let level = match property(link, "ro.build.version.sdk")?.parse() {
        Ok(level) => level,
        Err(_) => property(link, "ro.system.build.version.sdk")?.parse().unwrap_or(u32::MAX),
    };
    // Previews of Android 13 still had the level of 12L.
    let is_preview =
        level == api::ANDROID_13 - 1 && matches!(&*property(link, "ro.build.version.codename")?, "T" | "Tiramisu");
    Ok(if is_preview { api::ANDROID_13 } else { level })
}

/// Whether the system is a release build, on which only apps that allow it can be looked into.
fn is_user_build(link: &Link<'_>) -> Result<bool> {
    Ok(!matches!(&*property(link, "ro.build.type")?, "userdebug" | "eng"))
}
