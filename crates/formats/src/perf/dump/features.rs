//! The feature sections.

use std::collections::BTreeSet;

use proftrace_model::{Format, Recording};

use super::printer::{Printer, put};
use crate::bytes::Cursor;
use crate::perf::abi::feature;
use crate::perf::embedded::Embedded;
use crate::perf::features::{build_ids, command_line, string};
use crate::perf::file::PerfFile;
use crate::perf::hiperf::StackTables;
use crate::perf::symbol_files::SymbolFile;
use crate::perf::{hiperf, simpleperf};

/// Each tool's first number, and its names from there on.
#[rustfmt::skip]
const NAMES: [(u32, &[&str]); 4] = [
    (0, &[
        "reserved", "tracing_data", "build_id", "hostname", "osrelease", "version", "arch", "nrcpus", "cpudesc", "cpuid",
        "total_mem", "cmdline", "event_desc", "cpu_topology", "numa_topology", "branch_stack", "pmu_mappings",
        "group_desc", "auxtrace", "stat", "cache", "sample_time", "mem_topology", "clockid", "dir_format",
        "bpf_prog_info", "bpf_btf", "compressed", "cpu_pmu_caps", "clock_data", "hybrid_topology", "pmu_caps",
        "cpu_domain_info", "e_machine",
    ]),
    (feature::SIMPLEPERF_FILE, &[
        "file", "meta_info", "debug_unwind", "debug_unwind_file", "file2", "etm_branch_list", "init_map",
    ]),
    (feature::HIPERF_FILES_SYMBOL, &[
        "hiperf_files_symbol", "hiperf_workloader_cmd", "hiperf_record_time", "hiperf_cpu_off", "hiperf_hm_devhost",
        "hiperf_stack_table", "hiperf_add_counter",
    ]),
    (feature::PROFTRACE_SYMBOLS, &["proftrace_symbols", "proftrace_jit"]),
];

/// The features that the header lists, and those that came as records.
pub fn ids(file: &PerfFile<'_>) -> BTreeSet<u32> {
    file.header.feature_ids().chain(file.features.keys().copied()).collect()
}

pub fn name(file: &PerfFile<'_>, id: u32) -> &'static str {
    let holds_stacks = || file.feature(id).and_then(StackTables::parse).is_some_and(|tables| !tables.by_pid.is_empty());
    let id = if id == feature::HIPERF_HM_DEVHOST && holds_stacks() { feature::HIPERF_STACK_TABLE } else { id };
    let known = NAMES.iter().find_map(|(first, names)| names.get(id.checked_sub(*first)? as usize));
    known.unwrap_or(&"unknown")
}

pub fn print(out: &mut Printer, file: &PerfFile<'_>) {
    out.only_text(|out| {
        put!(out, "\n ==== features ====\n");
        ids(file).into_iter().for_each(|id| put!(out, "  feature {}:{}\n", id, name(file, id)));
        put!(out, "\n ==== feature sections ====\n");
    });
    for id in ids(file) {
        out.entry("feature", |out| {
            let name = name(file, id);
            put!(out, "  feature {feature}:{name} content: \n", id, name);
            match file.feature(id) {
                Some(content) if print_content(out, file, name, content).is_some() => {}
                Some(content) => put!(out, "    {undecoded_bytes} bytes, not decoded\n", content.rest().len()),
                None => put!(out, "    {error}\n", "missing from the file"),
            }
        });
    }
}

/// Returns `None` for a section that is too short or whose layout the dump does not know.
fn print_content(out: &mut Printer, file: &PerfFile<'_>, name: &str, mut fields: Cursor<'_>) -> Option<()> {
    match name {
        "hostname"
        | "osrelease"
        | "version"
        | "arch"
        | "cpudesc"
        | "cpuid"
        | "hiperf_workloader_cmd"
        | "hiperf_record_time"
        | "hiperf_hm_devhost"
        | "hiperf_add_counter" => put!(out, "    {value}\n", &string(&mut fields)?),
        "cmdline" => put!(out, "    {value}\n", &command_line(file).join(" ")),
        "total_mem" | "clockid" | "dir_format" | "hiperf_cpu_off" => put!(out, "    {value}\n", fields.u64()?),
        "nrcpus" if file.format() == Format::Hiperf => {
            put!(out, "    offline {offline}, online {online}\n", fields.u32()?, fields.u32()?);
        }
        "nrcpus" => put!(out, "    available {available}, online {online}\n", fields.u32()?, fields.u32()?),
        "sample_time" => put!(out, "    first {first}, last {last}\n", fields.u64()?, fields.u64()?),
        "compressed" => {
            put!(
                out,
                "    version {version}, type {type}, level {level}\n",
                fields.u32()?,
                fields.u32()?,
                fields.u32()?
            );
        }
        "clock_data" => {
            let template = "    version {version}, clockid {clockid}, wall_clock_ns {wall_clock_ns}, clockid_time_ns {clockid_time_ns}\n";
            put!(out, template, fields.u32()?, fields.u32()?, fields.u64()?, fields.u64()?);
        }
        "build_id" => out.rows("build_ids", build_ids(file), |out, (path, id)| {
            put!(out, "    {build_id} {filename}\n", &id.to_string(), &path);
        }),
        "event_desc" => print_event_descriptions(out, file),
        "pmu_mappings" => {
            let units = counted(fields, |fields| fields.u32().zip(string(fields)))?;
            out.rows("pmus", units, |out, (kind, name)| put!(out, "    {type} {name}\n", kind, &name));
        }
        "group_desc" => {
            let groups = counted(fields, |fields| Some((string(fields)?, fields.u32()?, fields.u32()?)))?;
            out.rows("groups", groups, |out, (name, leader, members)| {
                put!(out, "    {name}: leader_idx {leader_idx}, nr_members {nr_members}\n", &name, leader, members);
            });
        }
        "meta_info" => out.rows("meta_info", simpleperf::meta_info(file), |out, (key, value)| {
            put!(out, "    {key} = {value}\n", &key, &value);
        }),
        "file" | "file2" => print_symbol_files(out, &simpleperf::symbol_files(file)),
        "hiperf_files_symbol" => print_symbol_files(out, &hiperf::symbol_files(file)),
        "hiperf_stack_table" => print_stack_tables(out, &StackTables::parse(fields)?),
        "proftrace_symbols" => {
            let embedded = Embedded::open(fields, &mut Recording::default()).ok()?;
            put!(
                out,
                "    {size} bytes of names and lines, which the frames of the samples show\n",
                fields.rest().len()
            );
            out.rows("problems", embedded.problems().iter(), |out, problem| {
                put!(out, "    {kind} ({count}): {message}\n", &problem.kind, problem.count, &problem.message);
            });
        }
        _ => return None,
    }
    Some(())
}

fn counted<Item>(mut fields: Cursor<'_>, item: impl Fn(&mut Cursor<'_>) -> Option<Item>) -> Option<Vec<Item>> {
    (0..fields.u32()?).map(|_| item(&mut fields)).collect()
}

fn print_event_descriptions(out: &mut Printer, file: &PerfFile<'_>) {
    out.only_text(|out| put!(out, "    Event descriptions: {}\n", file.events.list.len()));
    out.rows("events", file.events.list.iter().enumerate(), |out, (index, event)| {
        put!(out, "    event name[{index}]: {name} ids:", index, &event.name);
        out.list("ids", event.ids.iter().enumerate(), |out, (at, &id)| {
            put!(out, if at == 0 { " {}" } else { ",{}" }, id)
        });
        put!(out, "\n");
    });
}

fn print_symbol_files(out: &mut Printer, files: &[SymbolFile]) {
    out.only_text(|out| put!(out, "    SymbolFiles:{}\n", files.len()));
    out.rows("files", files.iter().enumerate(), |out, (id, file)| {
        put!(
            out,
            "\n    fileid:{fileid}\n    filePath:{filePath}\n    symbolType:{symbolType}\n",
            id,
            &file.path,
            file.kind
        );
        put!(out, "    minExecAddr:0x{minExecAddr:x}\n", file.text_address);
        file.text_offset
            .inspect(|&offset| put!(out, "    minExecAddrFileOffset:0x{minExecAddrFileOffset:8x}\n", offset));
        file.build_id.as_ref().inspect(|id| put!(out, "    buildId:'{buildId}'\n", &id.to_string()));
        out.only_text(|out| put!(out, "    symbol number: {}\n", file.symbols.len()));
        out.rows("symbols", file.symbols.iter().enumerate(), |out, (index, (address, length, name))| {
            put!(out, "      {index:5} [0x{vaddr:16x}@0x{len:8x}]  {name}\n", index, *address, *length, name);
        });
    });
}

fn print_stack_tables(out: &mut Printer, tables: &StackTables) {
    out.only_text(|out| put!(out, "    TableNums: {}\n\n", tables.by_pid.len()));
    out.rows("tables", tables.by_pid.iter().enumerate(), |out, (id, (&pid, table))| {
        put!(out, "      tableid: {tableid}\n      pid: {pid}\n      tableSize: {tableSize}\n", id, pid, table.size);
        put!(out, "      numNodes: {numNodes}\n      no      index   node\n", table.nodes.len());
        out.rows("nodes", table.nodes.iter().enumerate(), |out, (row, (&index, &node))| {
            out.only_text(|out| put!(out, "      {}\n", &format!("{row:<7} {index:<7} {node:#x}")));
            out.only_json(|out| put!(out, "{index}{node:x}", index, node));
        });
    });
}
