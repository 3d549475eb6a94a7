//! trace-cmd's trace.dat, versions 6 and 7: the kernel's ring buffer pages, with the descriptions of its events.

mod compression;
mod layout;
mod pages;
mod recovery;

use proftrace_model::{Clock, Format, Recording};

use self::compression::Compression;
use self::layout::{CpuData, Layout, Sections};
use self::pages::Entry;
use crate::bytes::Cursor;
use crate::tracepoint::{Decoder, MAGIC, Part, Preamble, TracingData, read_parts};
use crate::{Error, Input, ReadOptions, Result, ftrace};

/// About how much ring buffer data one thread reads at a time.
const PIECE_BYTES: usize = 256 << 10;

pub fn sniff(head: &[u8]) -> bool {
    head.starts_with(MAGIC)
}

pub fn read(input: &Input, options: &ReadOptions) -> Result<Recording> {
    let cut = || Error::malformed("this trace.dat ends or is damaged before its events; copy the file again");
    let (preamble, rest) = Preamble::read(input).ok_or_else(cut)?;
    let mut cursor = Cursor::new(rest, preamble.endian);
    let mut layout = Layout::new(input, &preamble);
    let sections: Sections<'_>;
    let mut data = TracingData::new(&preamble);
    match preamble.version {
        b"6" => data.read_sections(&mut cursor).and_then(|()| layout.read_version_6(cursor)).ok_or_else(cut)?,
        b"7" => {
            layout.compression = Compression::named(cursor.c_string().ok_or_else(cut)?)?;
            sections = layout.read_version_7(cursor).ok_or_else(cut)?;
            sections.describe(&mut data).ok_or_else(cut)?;
        }
        other => {
            let version = String::from_utf8_lossy(&other[..other.len().min(10)]);
            return Err(Error::malformed(format!("it is trace.dat version {version}, and proftrace reads 6 and 7")));
        }
    }

    let mut recording = options.new_trace(Format::TraceDat);
    describe(&layout, &mut recording);
    if let Some(unlisted) = layout.unlisted {
        layout.cpus.extend(recovery::cpus(unlisted, &layout, &data));
        recording.problems.damage("missing_cpu_list", 1, || {
            "the file ends before the list of its CPUs, so their numbers are inferred from the order of the events \
             and may be too low; copy it again"
                .to_owned()
        });
    }
    recording.problems.damage("missing_bytes", layout.missing_bytes, || {
        "the file is cut short, so the later events of some CPUs are missing; copy it again".to_owned()
    });
    let pieces = cut_into_pieces(&layout)?;
    read_parts(&mut recording, &pieces, |piece| {
        let part = read_piece(piece, &layout, &data, options);
        input.release(piece.bytes);
        part
    });
    if let Some(text) = &layout.latency_text {
        ftrace::add_text(text, options, &mut recording);
    }
    recording.finish_trace();
    Ok(recording)
}

fn describe(layout: &Layout<'_>, recording: &mut Recording) {
    recording.trace.cpu_count = layout.cpu_count;
    recording.describe("system", layout.uname.clone());
    recording.describe("clock", layout.clock.clone());
    recording.clocks.primary = match &*layout.clock {
        _ if layout.timing.offset != 0 => Clock::Unknown,
        "mono" => Clock::Monotonic,
        "mono_raw" => Clock::MonotonicRaw,
        "boot" => Clock::Boottime,
        _ => Clock::Unknown,
    };
    if matches!(&*layout.clock, "counter" | "uptime" | "x86-tsc" | "ppc-tb") && layout.timing.scale.is_none() {
        ftrace::warn_of_ticks(&mut recording.problems, 1);
    }
}

fn cut_into_pieces<'a>(layout: &Layout<'a>) -> Result<Vec<CpuData<'a>>> {
    let mut pieces = Vec::new();
    let mut expanded: u64 = 0;
    for &cpu in &layout.cpus {
        let (bytes, size) = match cpu.compressed {
            true => compression::group_chunks(cpu.bytes, layout.endian, PIECE_BYTES),
            false => (cpu.bytes.chunks(PIECE_BYTES.next_multiple_of(cpu.page_size)).collect(), cpu.bytes.len() as u64),
        };
        expanded = expanded.saturating_add(size);
        if expanded > layout.size_limit() {
            return Err(Error::Limit(format!("its events take more than {} MiB", layout.size_limit() >> 20)));
        }
        pieces.extend(bytes.into_iter().map(|bytes| CpuData { bytes, is_cut: false, ..cpu }));
        if cpu.is_cut {
            pieces.push(CpuData { bytes: &[], ..cpu });
        }
    }
    Ok(pieces)
}

fn read_piece(piece: &CpuData<'_>, layout: &Layout<'_>, data: &TracingData<'_>, options: &ReadOptions) -> Part {
    let expanded;
    let (mut bytes, mut whole) = (piece.bytes, !piece.is_cut);
    if piece.compressed && whole {
        (expanded, whole) = layout.compression.expand_chunks(piece.bytes, layout.endian);
        bytes = &expanded;
    }
    let mut decoder = Decoder::new(data, options);
    for page in bytes.chunks(piece.page_size) {
        proftrace_model::pages::touch(page);
        let walked = pages::walk(
            page,
            data,
            #[inline(always)]
            |entry| match entry {
                Entry::Event(stamp, event) => decoder.add(layout.timing.nanos(stamp), piece.cpu, event),
                Entry::Loss(count) => decoder.lose(piece.cpu, count),
            },
        );
        if walked.is_none() {
            decoder.lose(piece.cpu, 0);
            decoder.problems.damage("damaged_pages", 1, || {
                "these pages of the kernel's buffer break off, and the rest of each is missing".to_owned()
            });
        }
    }
    if !whole {
        decoder.lose(piece.cpu, 0);
        decoder.problems.damage("damaged_compression", (!piece.is_cut).into(), || {
            "a block of compressed events is damaged; copy the file again".to_owned()
        });
    }
    decoder.finish()
}
