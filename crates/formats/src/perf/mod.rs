#![allow(unused)]
use crate::{Error, Input, ReadOptions, Result};
use proftrace_model::Recording;
pub fn sniff(head: &[u8]) -> bool {
    false
}
pub fn read(input: &Input, options: &ReadOptions) -> Result<Recording> {
    Err(Error::Foreign(""))
}
