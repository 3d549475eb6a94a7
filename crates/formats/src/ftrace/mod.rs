#![allow(unused)]
use crate::{Error, Input, ReadOptions, Result};
use proftrace_model::Recording;
pub fn sniff_compressed(head: &[u8]) -> bool {
    false
}
pub fn read_compressed(input: &Input, options: &ReadOptions) -> Result<Recording> {
    Err(Error::Foreign(""))
}
pub fn sniff_html(head: &str) -> bool {
    false
}
pub fn read_html(input: &Input, options: &ReadOptions) -> Result<Recording> {
    Err(Error::Foreign(""))
}
pub fn sniff_text(head: &str) -> bool {
    false
}
pub fn read_text(input: &Input, options: &ReadOptions) -> Result<Recording> {
    Err(Error::Foreign(""))
}
pub(crate) fn add_text(text: &[u8], recording: &mut Recording) {}
