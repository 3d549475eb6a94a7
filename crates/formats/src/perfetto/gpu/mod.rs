//! What GPU drivers and Vulkan layers report.

mod counters;
mod stages;
mod vulkan;

pub use counters::{Counters, read_memory_total};
pub use stages::{STAGE_NUMBERS, Stages};
pub use vulkan::Vulkan;
