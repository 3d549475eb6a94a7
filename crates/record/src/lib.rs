//! Recorders. Each one leaves a file that the readers open like any other.

#[cfg(target_os = "linux")]
pub mod chrome;
pub mod device;
#[cfg(target_os = "linux")]
pub mod linux;
mod output;
mod signal_guard;

pub use output::{PendingOutput, move_to_backup, run_name};
pub use signal_guard::SignalGuard;
