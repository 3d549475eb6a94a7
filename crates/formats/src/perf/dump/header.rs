//! The file header and the event attributes.

use super::features;
use super::printer::{Printer, Value, bit_names, put};
use crate::perf::abi::flag;
use crate::perf::attr::Attr;
use crate::perf::file::PerfFile;

/// By bit. hiperf's spellings `stack` and `reg_intr` are kept.
#[rustfmt::skip]
const SAMPLE_FIELDS: [&str; 32] = [
    "ip", "tid", "time", "addr", "read", "callchain", "id", "cpu", "period", "stream_id", "raw", "stack", "regs_user",
    "stack_user", "weight", "data_src", "identifier", "transaction", "reg_intr", "phys_addr", "aux", "cgroup",
    "data_page_size", "code_page_size", "weight_struct", "", "", "", "", "", "", "server_pid",
];
const READ_FIELDS: [&str; 5] = ["total_time_enabled", "total_time_running", "id", "group", "lost"];

/// The one-bit fields of `perf_event_attr`, in order. `precise_ip` has two bits.
#[rustfmt::skip]
const FLAGS: [&str; 40] = [
    "disabled", "inherit", "pinned", "exclusive", "exclude_user", "exclude_kernel", "exclude_hv", "exclude_idle",
    "mmap", "comm", "freq", "inherit_stat", "enable_on_exec", "task", "watermark", "precise_ip", "", "mmap_data",
    "sample_id_all", "exclude_host", "exclude_guest", "exclude_callchain_kernel", "exclude_callchain_user", "mmap2",
    "comm_exec", "use_clockid", "context_switch", "write_backward", "namespaces", "ksymbol", "bpf_event", "aux_output",
    "cgroup", "text_poke", "build_id", "inherit_thread", "remove_on_exec", "sigtrap", "defer_callchain", "defer_output",
];

/// hiperf's lines, and then the fields that it does not know.
const FLAG_LINES: [&str; 11] = [
    "disabled inherit pinned exclusive",
    "exclude_user exclude_kernel exclude_hv exclude_idle",
    "mmap mmap2 comm comm_exec freq",
    "inherit_stat enable_on_exec task use_clockid",
    "watermark precise_ip mmap_data clockid",
    "sample_id_all exclude_host exclude_guest",
    "exclude_callchain_kernel exclude_callchain_user",
    "context_switch write_backward namespaces ksymbol bpf_event",
    "aux_output cgroup text_poke build_id",
    "inherit_thread remove_on_exec sigtrap",
    "defer_callchain defer_output",
];

pub fn print(out: &mut Printer, file: &PerfFile<'_>) {
    let header = &file.header;
    out.entry("header", |out| {
        put!(out, "magic: {magic}\nheader_size: {header_size}\n", &String::from_utf8_lossy(&header.magic), header.size);
        if !header.is_pipe() {
            put!(out, "attr_size: {attr_size}\n", header.attr_size);
            for (name, section) in [("attrs", header.attrs), ("data", header.data), ("event_types", header.event_types)]
            {
                out.only_text(|out| put!(out, "{}[file section]: ", name));
                out.object(name, |out| put!(out, "offset {offset}, size {size}\n", section.offset, section.size));
            }
            put!(out, "adds_features[]:");
            out.list("adds_features", header.feature_bits, |out, word| put!(out, " 0x{:x}", word));
            put!(out, "\n");
        }
        out.list("features", features::ids(file), |out, id| put!(out, "feature: {}\n", features::name(file, id)));
    });
    for (event, number) in file.events.list.iter().zip(1_u64..) {
        out.entry("attr", |out| {
            put!(out, "attr {attr}:\n  event_attr: \n", number);
            print_attr(out, &event.attr);
            put!(out, "  name: {name}\n  ids:", &event.name);
            out.list("ids", &event.ids, |out, &id| put!(out, " {}", id));
            put!(out, "\n");
        });
    }
}

fn print_attr(out: &mut Printer, attr: &Attr) {
    put!(out, "    type {type}, size {size}, config {config}\n", attr.kind, attr.size, attr.config);
    let rate =
        if attr.has(flag::FREQ) { "    sample_freq {sample_freq}\n" } else { "    sample_period {sample_period}\n" };
    put!(out, rate, attr.sample_period);
    put!(out, "    sample_type (0x{sample_type:x}) \n", attr.sample_type);
    put!(out, "    sample_type names: {sample_type_names}\n", &bit_names(attr.sample_type, &SAMPLE_FIELDS));
    put!(out, "    read_format (0x{read_format:x}) \n", attr.read_format);
    put!(out, "    read_format names: {read_format_names}\n", &bit_names(attr.read_format, &READ_FIELDS));
    for line in FLAG_LINES {
        let value = |name: &str| match FLAGS.iter().position(|&flag| flag == name) {
            Some(bit) => Value::from(attr.flags >> bit & if name == "precise_ip" { 3 } else { 1 }),
            None => attr.clockid.into(),
        };
        let fields: Vec<_> = line.split(' ').map(|name| format!("{name} {{{name}}}")).collect();
        out.fields(&format!("    {}\n", fields.join(", ")), &line.split(' ').map(value).collect::<Vec<_>>());
    }
    put!(out, "    branch_sample_type 0x{branch_sample_type:x}\n", attr.branch_sample_type);
    put!(out, "    sample_regs_user 0x{sample_regs_user:x}\n", attr.sample_regs_user);
    put!(out, "    sample_stack_user 0x{sample_stack_user:x}\n", attr.sample_stack_user);
    put!(out, "    sample_regs_intr 0x{sample_regs_intr:x}\n", attr.sample_regs_intr);
    put!(out, "    sample_max_stack {sample_max_stack}\n", attr.sample_max_stack);
}
