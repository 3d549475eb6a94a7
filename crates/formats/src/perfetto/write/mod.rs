//! Writes any recording as a Perfetto trace.

mod android;
mod kernel;
mod samples;
mod tasks;
mod tracks;

use std::borrow::Cow;
use std::io::{self, Write};

use proftrace_model::trace::Value;
use proftrace_model::{Clock, Id, Nanos, Recording, Strings};

use self::tasks::Numbers;
use super::clocks::id_of;
use super::schema::{clock, clock_id, clock_snapshot, entry, packet, system_info, trace};
use crate::protobuf::Writer;

/// How an export names its recorder, before the version.
pub const RECORDER: &str = "proftrace ";

/// How much is gathered before it is handed to the output.
const BUFFER_BYTES: usize = 256 << 10;

pub fn write(recording: &Recording, out: &mut dyn Write) -> io::Result<()> {
    let start = recording.span.as_ref().map_or(0, |span| span.start);
    let numbers = Numbers::new(recording);
    let mut out = Output { out, buffer: Writer::default(), sequences: 0, origin: start.min(0), start, numbers };
    write_preamble(recording, &mut out)?;
    tasks::write(recording, &mut out)?;
    kernel::write(recording, &mut out)?;
    samples::write(recording, &mut out)?;
    tracks::write(recording, &mut out)?;
    android::write(recording, &mut out)?;
    out.out.write_all(&out.buffer.bytes)
}

struct Output<'a> {
    out: &'a mut dyn Write,
    buffer: Writer,
    sequences: u32,
    /// The time that is written as 0, because packets cannot have negative times.
    origin: Nanos,
    /// The recording's first moment.
    start: Nanos,
    numbers: Numbers,
}

impl Output<'_> {
    fn new_sequence(&mut self) -> u32 {
        self.sequences += 1;
        self.sequences
    }

    fn time(&self, time: Nanos) -> u64 {
        time.saturating_sub(self.origin).max(0) as u64
    }

    #[inline]
    fn packet(&mut self, sequence: u32, content: impl FnOnce(&mut Writer)) -> io::Result<()> {
        self.buffer.message(trace::PACKET, |out| content(out.uint(packet::SEQUENCE_ID, sequence.into())));
        if self.buffer.bytes.len() >= BUFFER_BYTES {
            self.out.write_all(&self.buffer.bytes)?;
            self.buffer.bytes.clear();
        }
        Ok(())
    }

    /// Writes a packet that has a time and one payload.
    fn timed(&mut self, sequence: u32, time: Nanos, kind: u32, payload: impl FnOnce(&mut Writer)) -> io::Result<()> {
        let time = self.time(time);
        self.packet(sequence, |out| _ = out.uint(packet::TIMESTAMP, time).message(kind, payload))
    }

    /// The calendar's time, which log messages must have. If the recording lacks it, its own clock stands in.
    fn realtime(&self, recording: &Recording, time: Nanos) -> u64 {
        recording.clocks.to_realtime(time).map_or(self.time(time), |time| time as u64)
    }
}

/// Kernel events are always taken to be on the boot clock, so the recording's clock is declared as equal to it.
fn write_preamble(recording: &Recording, out: &mut Output<'_>) -> io::Result<()> {
    let (sequence, now) = (out.new_sequence(), out.time(out.start));
    let mut readings = vec![(clock_id::BOOTTIME, now)];
    let own = Some(recording.clocks.primary).filter(|clock| !matches!(clock, Clock::Boottime | Clock::Realtime));
    readings.extend(own.and_then(id_of).map(|id| (id, now)));
    if recording.clocks.to_realtime(out.start).is_some() || !recording.trace.logs.is_empty() {
        readings.push((clock_id::REALTIME, out.realtime(recording, out.start)));
    }
    out.packet(sequence, |out| {
        out.message(packet::CLOCK_SNAPSHOT, |out| {
            for (id, reading) in readings {
                out.message(clock_snapshot::CLOCKS, |out| {
                    _ = out.uint(clock::ID, id.into()).uint(clock::TIMESTAMP, reading)
                });
            }
            out.uint(clock_snapshot::PRIMARY, clock_id::BOOTTIME.into());
        });
    })?;
    out.packet(sequence, |out| {
        out.message(packet::SYSTEM_INFO, |out| {
            out.bytes(system_info::SERVICE_VERSION, [RECORDER, env!("CARGO_PKG_VERSION")].concat());
            if recording.trace.cpu_count != 0 {
                out.uint(system_info::CPUS, recording.trace.cpu_count.into());
            }
            kernel::write_release(recording, out);
        });
    })
}

/// Writes an entry of an interned table of strings.
fn write_text(table: u32, iid: u64, text: &[u8], out: &mut Writer) {
    out.message(table, |out| _ = out.uint(entry::IID, iid).bytes(entry::TEXT, text));
}

/// The id under which a row is interned. Ids start at 1.
fn iid(row: impl Id) -> u64 {
    row.index() as u64 + 1
}

fn as_text(value: Value, strings: &Strings) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::Int(number) => number.to_string().into(),
        Value::Uint(number) => number.to_string().into(),
        Value::Float(number) => number.to_string().into(),
        Value::Bool(flag) => flag.to_string().into(),
        Value::Text(text) => strings[text].into(),
    }
}
