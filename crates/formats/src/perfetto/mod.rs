#![allow(unused)]
use crate::{Error, Input, ReadOptions, Result};
use proftrace_model::Recording;
pub fn sniff(head: &[u8]) -> bool {
    false
}
pub fn read(input: &Input, options: &ReadOptions) -> Result<Recording> {
    Err(Error::Foreign(""))
}
pub fn write(recording: &Recording, out: &mut dyn std::io::Write) -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}
#[derive(Clone, Debug, Default)]
pub struct Options {}
