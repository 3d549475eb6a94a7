#![allow(unused)]
use crate::{Error, Input, ReadOptions, Result};
use proftrace_model::Recording;
pub fn write(recording: &Recording, out: &mut dyn std::io::Write) -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}
