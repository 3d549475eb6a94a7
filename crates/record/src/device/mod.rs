//! Records on Android devices through `adb`, and on OpenHarmony devices through `hdc`.
//!
//! [`Device::choose`] finds a device, and a [`Link`] joins it to the [`Controls`] that start and stop a capture and to
//! a function that hears of its progress. Each capture is then one blocking call: [`android::trace`],
//! [`android::profile`] or [`ohos::record`].
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use proftrace_record::device::android::{self, ConfigSource, Launch, Presets, TraceRequest};
//! use proftrace_record::device::{Bridge, Controls, Device, Event, Link};
//!
//! let device = Device::choose(Bridge::Adb, None)?;
//! let request = TraceRequest {
//!     config: ConfigSource::Presets(Presets { categories: vec!["sched".into(), "gpu".into()], ..Presets::default() }),
//!     launch: Some(Launch { app: "com.example.game".into(), arguments: Vec::new() }),
//!     defer_start: true,
//!     ..TraceRequest::default()
//! };
//! // Any thread may call `start` and `stop`. Here the observer does.
//! let controls = Controls::default();
//! let observer = |event: Event<'_>| match event {
//!     Event::AwaitingStart => controls.start(),
//!     Event::Recording { elapsed, .. } if elapsed > Duration::from_secs(5) => controls.stop(),
//!     Event::Warning(text) => eprintln!("{text}"),
//!     _ => {}
//! };
//! let saved = android::trace(&Link::new(&device, &controls, &observer), &request, "game.pftrace".as_ref())?;
//! println!("{} bytes", saved.bytes);
//! # Ok::<(), proftrace_record::device::Error>(())
//! ```
//!
//! The recorder runs detached on the device, so it outlives a dropped link. What a capture changes is written down on
//! the device first, and undone when the call returns, however it returns, or else by the next capture.

pub mod android;
mod bridge;
mod controls;
mod error;
mod fetch;
mod job;
mod link;
mod list;
pub mod ohos;
mod session;
mod settings;

pub use bridge::Bridge;
pub use controls::{Controls, Event};
pub use error::{Error, Result};
pub use fetch::Saved;
pub use link::Link;
pub use list::Device;
pub use session::restore;
