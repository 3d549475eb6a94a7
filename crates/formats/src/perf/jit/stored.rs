//! proftrace's private feature section for generated code.

use std::io;

use proftrace_model::{Nanos, ProcessId, Recording, StringId, Strings, Tasks};

use super::code::{Code, CodeByProcess, Line, Load};
use crate::bytes::Cursor;
use crate::perf::private_section;
use crate::protobuf::Writer;
use crate::protobuf::message::{each, each_uint};

const PROCESS: u32 = 1;

mod process {
    /// Packed: the pid, and a time at which the process had it.
    pub const IDENTITY: u32 = 1;
    pub const STRING: u32 = 2;
    /// Packed, in the order of time: start, size, time, whether that is a true time, name, and a count of lines, each
    /// of which is an offset, a file and a number.
    pub const LOADS: u32 = 3;
}

pub fn encode(found: &CodeByProcess, tasks: &Tasks) -> io::Result<Vec<u8>> {
    let mut message = Writer::default();
    for (&id, code) in found {
        let (mut strings, mut numbers) = (Strings::default(), Vec::new());
        let mut text = |id: StringId| u64::from(strings.intern(&code.strings[id]).0);
        for load in &code.loads {
            let lines = &code.lines[load.lines.clone()];
            numbers.extend([load.start, load.size.into(), load.since as u64, load.is_timed.into(), text(load.name)]);
            numbers.push(lines.len() as u64);
            numbers.extend(lines.iter().flat_map(|line| [line.offset.into(), text(line.file), line.number.into()]));
        }
        let process = &tasks.processes[id];
        message.message(PROCESS, |out| {
            out.packed(process::IDENTITY, [process.pid as u64, process.start.unwrap_or(0) as u64]);
            strings.iter().for_each(|text| _ = out.bytes(process::STRING, text));
            out.packed(process::LOADS, numbers);
        });
    }
    private_section::pack(&message.bytes)
}

pub fn decode(section: Cursor<'_>, recording: &mut Recording) -> CodeByProcess {
    let message = private_section::unpack(section, &mut recording.problems).unwrap_or_else(|error| {
        let message = || format!("the stored names of generated code cannot be used: {error}");
        recording.problems.damage("unreadable_symbols", 1, message);
        Vec::new()
    });
    each(&message, PROCESS).filter_map(|process| decode_process(process, &recording.tasks)).collect()
}

fn decode_process(message: &[u8], tasks: &Tasks) -> Option<(ProcessId, Code)> {
    let mut identity = each_uint(message, process::IDENTITY);
    let main_thread = tasks.thread_at(identity.next()? as i64, identity.next()? as Nanos)?;
    let mut code = Code::default();
    let texts: Vec<_> = each(message, process::STRING).map(|text| code.strings.intern_bytes(text)).collect();
    let text = |number: u64| texts.get(usize::try_from(number).ok()?).copied();
    let mut numbers = each_uint(message, process::LOADS);
    while let Some(start) = numbers.next() {
        let mut next = || numbers.next();
        let (size, since, is_timed, name) = (next()? as u32, next()? as Nanos, next()? == 1, text(next()?)?);
        let first_line = code.lines.len();
        for _ in 0..next()? {
            code.lines.push(Line { offset: next()? as u32, file: text(next()?)?, number: next()? as u32 });
        }
        code.loads.push(Load { start, size, since, is_timed, name, lines: first_line..code.lines.len() });
    }
    Some((tasks.threads[main_thread].process, code))
}
