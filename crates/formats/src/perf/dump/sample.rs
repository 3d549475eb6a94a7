//! The fields of a sample record.

use super::parse_sample;
use super::printer::{Printer, put};
use crate::bytes::{Cursor, Endian};
use crate::perf::abi::{read_format, sample};
use crate::perf::attr::Attr;
use crate::perf::file::PerfFile;
use crate::perf::hiperf::StackTables;
use crate::perf::records::Record;
use crate::perf::sample::{SampleRecord, Words};

/// The bits of `sample_type` for the fields that follow the stack copy.
mod late {
    pub const WEIGHT: u64 = 1 << 14;
    pub const DATA_SRC: u64 = 1 << 15;
    pub const TRANSACTION: u64 = 1 << 17;
    pub const REGS_INTR: u64 = 1 << 18;
    pub const PHYS_ADDR: u64 = 1 << 19;
    pub const AUX: u64 = 1 << 20;
    pub const CGROUP: u64 = 1 << 21;
    pub const DATA_PAGE_SIZE: u64 = 1 << 22;
    pub const CODE_PAGE_SIZE: u64 = 1 << 23;
    pub const WEIGHT_STRUCT: u64 = 1 << 24;
}

/// Returns `None` if the record cannot be decoded to its end.
pub fn print(out: &mut Printer, file: &PerfFile<'_>, record: &Record<'_>, stack_tables: &StackTables) -> Option<()> {
    let (event, fields) = parse_sample(file, record)?;
    let attr = &file.events.list[event].attr;
    out.only_json(|out| put!(out, "{attr}", event + 1));
    put!(out, "  sample_type: 0x{sample_type:x}\n", attr.sample_type);
    print_identity(out, attr, &fields);
    if attr.samples(sample::READ) {
        print_counters(out, attr, Cursor::new(fields.read.bytes, file.endian))?;
    }
    if let Some(id) = stack_tables.stack_id(&fields) {
        put!(out, "  stackid 0x{stackid:x}\n", id);
    }
    if attr.samples(sample::CALLCHAIN) {
        print_callchain(out, fields.callchain);
    }
    if attr.samples(sample::RAW) {
        put!(out, "  raw size={raw_size}\n", fields.raw.len());
        let mut raw = Cursor::new(fields.raw, file.endian);
        out.list("raw", std::iter::from_fn(|| raw.u32()), |out, word| put!(out, "    0x{:8x}\n", word));
    }
    if attr.samples(sample::BRANCH_STACK) {
        print_branches(out, fields.branches, file.endian);
    }
    if attr.samples(sample::REGS_USER) {
        put!(out, "  user regs: abi={abi}, reg_nr={reg_nr}\n", fields.registers_abi, fields.registers.len());
        print_words(out, "user_regs", fields.registers);
    }
    if attr.samples(sample::SERVER_PID) {
        out.only_text(|out| put!(out, "  server nr={}\n", fields.server_pids.len()));
        out.list("server_pids", fields.server_pids.iter(), |out, pid| put!(out, "    pid: {}\n", pid));
    }
    if attr.samples(sample::STACK_USER) {
        put!(out, "  user stack: size {stack_size} dyn_size {dyn_size}\n", fields.stack_size, fields.stack.len());
    }
    print_late_fields(out, attr, fields.rest, file.endian)
}

fn print_identity(out: &mut Printer, attr: &Attr, fields: &SampleRecord<'_>) {
    if attr.samples(sample::ID | sample::IDENTIFIER) {
        put!(out, "  ID {id}\n", fields.id);
    }
    if attr.samples(sample::IP) {
        put!(out, "  ip {ip:x}\n", fields.ip);
    }
    if attr.samples(sample::TID) {
        put!(out, "  pid {pid}, tid {tid}\n", fields.pid, fields.tid);
    }
    if attr.samples(sample::TIME) {
        put!(out, "  time {time}\n", fields.time);
    }
    if attr.samples(sample::ADDR) {
        put!(out, "  addr 0x{addr:x}\n", fields.addr);
    }
    if attr.samples(sample::STREAM_ID) {
        put!(out, "  stream_id {stream_id}\n", fields.stream_id);
    }
    if attr.samples(sample::CPU) {
        let fields_before = sample::IDENTIFIER
            | sample::IP
            | sample::TID
            | sample::TIME
            | sample::ADDR
            | sample::ID
            | sample::STREAM_ID;
        let at = (attr.sample_type & fields_before).count_ones() as usize * 8 + 4;
        let reserved = fields.before_callchain.get(at..).and_then(|bytes| Cursor::little(bytes).u32());
        put!(out, "  cpu {cpu}, res {res}\n", fields.cpu, reserved.unwrap_or(0));
    }
    if attr.samples(sample::PERIOD) {
        put!(out, "  period {period}\n", fields.period);
    }
}

pub fn print_callchain(out: &mut Printer, addresses: Words<'_>) {
    out.only_text(|out| put!(out, "  callchain nr={}\n", addresses.len()));
    print_words(out, "callchain", addresses);
}

fn print_words(out: &mut Printer, key: &str, words: Words<'_>) {
    out.list(key, words.iter(), |out, word| put!(out, "    0x{:x}\n", word));
}

/// The values of `PERF_SAMPLE_READ` or of a read record.
pub fn print_counters(out: &mut Printer, attr: &Attr, mut fields: Cursor<'_>) -> Option<()> {
    let print = |out: &mut Printer, fields: &mut Cursor<'_>, parts: [(u64, &str); 2]| {
        let mut present = parts.into_iter().filter(|part| attr.read_format & part.0 != 0);
        present.try_for_each(|(_, template)| fields.u64().map(|value| put!(out, template, value)))
    };
    let times = [
        (read_format::TOTAL_TIME_ENABLED, ", time_enabled {time_enabled}"),
        (read_format::TOTAL_TIME_RUNNING, ", time_running {time_running}"),
    ];
    let identity = [(read_format::ID, ", id {id}"), (read_format::LOST, ", lost {lost}")];
    let is_group = attr.read_format & read_format::GROUP != 0;
    let count = if is_group { fields.u64()? } else { 1 };
    if count > fields.rest().len() as u64 / 8 {
        return None;
    }
    if is_group {
        put!(out, "  read nr={read_nr}", count);
        print(out, &mut fields, times)?;
        put!(out, "\n");
    }
    let mut whole = Some(());
    out.rows("values", 0..count, |out, _| {
        let value = fields.u64().map(|value| put!(out, "  values: value {value}", value));
        let times = if is_group { Some(()) } else { print(out, &mut fields, times) };
        whole = whole.and(value).and(times).and(print(out, &mut fields, identity));
        put!(out, "\n");
    });
    whole
}

fn print_branches(out: &mut Printer, branches: Words<'_>, endian: Endian) {
    out.only_text(|out| put!(out, "  branch_stack nr={}\n", branches.len() / 3));
    let mut words = branches.iter();
    let entries = std::iter::from_fn(|| Some((words.next()?, words.next()?, words.next()?)));
    out.rows("branch_stack", entries, |out, (from, to, flags)| {
        // Big-endian compilers fill bit fields from the top.
        let (outcome, cycles) =
            if endian == Endian::Big { (flags.reverse_bits(), flags >> 44) } else { (flags, flags >> 4) };
        let outcome = ["unknown", "mispred", "predicted", "mispred"][outcome as usize & 3];
        put!(out, "    from 0x{from:x}, to 0x{to:x} {prediction}, cycles {cycles}\n", from, to, outcome, cycles as u16);
    });
}

fn print_late_fields(out: &mut Printer, attr: &Attr, rest: &[u8], endian: Endian) -> Option<()> {
    let mut fields = Cursor::new(rest, endian);
    let in_order = [
        (late::WEIGHT, "  weight {weight}\n"),
        (late::WEIGHT_STRUCT, "  weight {weight}, var2_w {var2_w}, var3_w {var3_w}\n"),
        (late::DATA_SRC, "  data_src 0x{data_src:x}\n"),
        (late::TRANSACTION, "  transaction 0x{transaction:x}\n"),
        (late::REGS_INTR, "  intr regs: abi={intr_abi}\n"),
        (late::PHYS_ADDR, "  phys_addr 0x{phys_addr:x}\n"),
        (late::CGROUP, "  cgroup {cgroup}\n"),
        (late::DATA_PAGE_SIZE, "  data_page_size {data_page_size}\n"),
        (late::CODE_PAGE_SIZE, "  code_page_size {code_page_size}\n"),
        (late::AUX, "  aux size={aux_size}\n"),
    ];
    for (field, template) in in_order.into_iter().filter(|&(field, _)| attr.samples(field)) {
        let value = fields.u64()?;
        if field == late::WEIGHT_STRUCT {
            put!(out, template, value as u32, (value >> 32) as u16, (value >> 48) as u16);
        } else {
            put!(out, template, value);
        }
        if field == late::REGS_INTR && value != 0 {
            print_words(out, "intr_regs", Words::take(&mut fields, attr.sample_regs_intr.count_ones().into(), endian)?);
        }
    }
    Some(())
}
