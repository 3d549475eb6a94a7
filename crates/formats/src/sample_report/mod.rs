//! The protobuf reports of `simpleperf report-sample --protobuf` and `hiperf report --proto`.
//!
//! Both are a magic, a version and a series of records, each behind its length. Their schemas differ in names, and
//! hardly in numbers.

mod dump;
mod read;
mod schema;

use proftrace_model::Format;

use crate::bytes::Cursor;
use crate::{Error, Result};

pub use dump::{Field, Message};
pub(crate) use read::read;

const MAGICS: [(&[u8], Format); 2] = [(b"SIMPLEPERF", Format::SimpleperfProto), (b"HIPERF_PB_", Format::HiperfProto)];
const VERSION: u16 = 1;

pub fn sniff(head: &[u8]) -> bool {
    // The version's high byte tells a report from text that starts with the same word.
    MAGICS.iter().any(|(magic, _)| head.starts_with(magic) && head.get(magic.len() + 1).is_none_or(|&byte| byte == 0))
}

/// Iterates over the encoded records of a report. [`Message::decode`] gives one as plain data.
#[derive(Clone)]
pub struct Records<'a> {
    pub format: Format,
    pub version: u16,
    rest: Cursor<'a>,
}

impl<'a> Records<'a> {
    pub fn new(file: &'a [u8]) -> Result<Self> {
        let found = MAGICS.iter().find_map(|&(magic, format)| Some((file.strip_prefix(magic)?, format)));
        let (rest, format) = found.ok_or_else(|| Error::malformed("not a protobuf report of simpleperf or hiperf"))?;
        let mut rest = Cursor::little(rest);
        match rest.u16() {
            Some(VERSION) => Ok(Self { format, version: VERSION, rest }),
            Some(other) => Err(Error::malformed(format!("the report has version {other}; proftrace reads {VERSION}"))),
            None => Err(Error::malformed("the report ends inside its header; copy the file again")),
        }
    }

    /// After iterating: whether the records ended with their closing mark, and not at a cut.
    pub fn is_whole(&self) -> bool {
        self.rest.clone().u32() == Some(0)
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let mut rest = self.rest;
        let length = rest.u32().filter(|&length| length != 0)?;
        let record = rest.take(length)?;
        self.rest = rest;
        Some(record)
    }
}
