//! pprof, folded stacks, `perf script` text and the protobuf reports.

mod common;

use std::collections::BTreeMap;
use std::process::Command;

use common::{Scratch, problem_count};
use proftrace_formats::protobuf::Writer;
use proftrace_formats::sample_report::{Field, Message, Records};
use proftrace_formats::{Input, ReadOptions, pprof};
use proftrace_model::{Event, LabelValue, Recording, StackId, Unit};

fn try_read(bytes: impl AsRef<[u8]>) -> proftrace_formats::Result<Recording> {
    proftrace_formats::read(&Input::from_bytes(bytes.as_ref().to_vec())?, &ReadOptions::default())
}

fn read(bytes: impl AsRef<[u8]>) -> Recording {
    try_read(bytes).unwrap()
}

fn event<'a>(recording: &'a Recording, name: &str) -> &'a Event {
    recording.profile.events.iter().find(|event| event.name == name).unwrap()
}

/// A stack's locations, leaf first, each as `function:line<outer function@module`.
fn describe(recording: &Recording, stack: StackId) -> Vec<String> {
    let Recording { profile, strings, .. } = recording;
    let location = |&location| {
        let frames =
            profile.frames(location).iter().map(|frame| match &strings[profile.functions[frame.function].name] {
                name if frame.line == 0 => name.to_owned(),
                name => format!("{name}:{}", frame.line),
            });
        format!("{}@{}", frames.collect::<Vec<_>>().join("<"), profile.modules[profile.locations[location].module].path)
    };
    profile.stacks[stack].iter().map(location).collect()
}

fn folded(content: impl AsRef<[u8]>, options: &[&str]) -> BTreeMap<String, i64> {
    let scratch = Scratch::new();
    scratch.write("input", content);
    scratch.folded("input", options)
}

fn totals<const N: usize>(rows: [(&str, i64); N]) -> BTreeMap<String, i64> {
    rows.into_iter().map(|(stack, value)| (stack.to_owned(), value)).collect()
}

const SCRIPT: &str = "\
# ========
# cmdline : perf record -g ./app
# ========
app 10/11 [001] 100.000001:       2500 cpu-clock:u:
\t            1163 inner+0x23
  app.c:2 (inlined)
\t            1163 outer+0x23 (/opt/app)
  app.c:7
\t            1046 main+0x6 (/opt/app)
  app.c:9

app 10/11 [000] 100.000002500:          3 page-faults:
\tffffffff81000cb2 asm_exc_page_fault+0x22 ([kernel.kallsyms])
\t            2000 [unknown] (/lib/libz.so)
\t            1046 main+0x6 (/opt/app)
  app.c:9

other 20/20 [000] 100.500001:       1500 cpu-clock:u:
\t            1046 main+0x6 (/opt/app)
  app.c:9
";

#[test]
fn perf_script_keeps_events_inlined_frames_and_lines() {
    let recording = read(SCRIPT);
    let (clock, faults) = (event(&recording, "cpu-clock:u"), event(&recording, "page-faults"));
    assert_eq!((&clock.unit, &clock.samples.weight[..]), (&Unit::Nanoseconds, &[2500, 1500][..]));
    assert_eq!(faults.samples.time, [100_000_002_500]);
    assert_eq!(describe(&recording, clock.samples.stack[0]), ["inner:2<outer:7@/opt/app", "main:9@/opt/app"]);
    let expected = ["asm_exc_page_fault@[kernel.kallsyms]", "[libz.so]@/lib/libz.so", "main:9@/opt/app"];
    assert_eq!(describe(&recording, faults.samples.stack[0]), expected);
    assert_eq!(folded(SCRIPT, &["--no-inline"]), totals([("app;main;outer", 2500), ("other;main", 1500)]));
}

#[test]
fn perf_script_reads_awkward_names_with_any_columns() {
    let names =
        ["pool worker-3", "[net 0]", "a-1 [002]", "x", "42", "dd", "Binder:1_2", "#1", "fourteen_chars", "v 1.5: U"];
    let frame = "7f00 f(int, void (*)(char)) const (/opt/my app (x86)/lib [v2].so)";
    let columns = [
        ("  700 [003] 5.000001:          9 cycles: ", Some(3), 9),
        ("  600/700   5.000001: cycles: ", None, 1),
        ("  600/700  [003] U  5.000001000:          9 cycles:u: ", Some(3), 9),
        ("\t700 [003] 5.000001:\t\t9 cycles:", Some(3), 9),
        ("  700          9 cycles: ", None, 9),
        ("  700 [003] cycles: ", Some(3), 1),
    ];
    for (name, (columns, cpu, weight)) in names.iter().flat_map(|name| columns.map(|columns| (name, columns))) {
        let with_chain = format!("{name}{columns}\n\t            {frame}\n\n");
        let with_spaces = format!("{name}{columns}\n        {frame}\n\n");
        let on_one_line = format!("{name:>16}{columns}             {frame}\n");
        for text in [with_chain, with_spaces, on_one_line] {
            let recording = try_read(text.repeat(2)).unwrap_or_else(|error| panic!("{error}:\n{text}"));
            let samples = &recording.profile.events[0].samples;
            assert_eq!(samples.len(), 2, "{text}");
            let sample = samples.get(1);
            let found =
                (&*recording.thread_name(sample.thread), recording.tasks.threads[sample.thread].tid, sample.cpu);
            assert_eq!((found, sample.weight), ((*name, 700, cpu.unwrap_or(u32::MAX)), weight), "{text}");
            let expected = ["f(int, void (*)(char)) const@/opt/my app (x86)/lib [v2].so"];
            assert_eq!(describe(&recording, sample.stack), expected, "{text}");
        }
    }
}

#[test]
fn perf_script_tells_apart_threads_that_share_a_number() {
    let sample = |task: &str| format!("{task} 1.000000: 1 cycles:\n\t  10 f (/a)\n\n");
    let fork = "a 100/100 1.000000: PERF_RECORD_FORK(100:500):(100:100)\n";
    let text = [&sample("w 100/500"), &sample("<...> 100/500"), fork, &sample("w 100/500"), &sample("w 200/500")];
    let recording = read(text.concat());
    let threads = &recording.profile.events[0].samples.thread;
    let pid = |row: usize| recording.tasks.processes[recording.tasks.threads[threads[row]].process].pid;
    assert!(threads[0] == threads[1] && threads[1] != threads[2] && threads[2] != threads[3]);
    assert_eq!([0, 2, 3].map(pid), [100, 100, 200]);
    let without_pids = sample("first 500") + &sample("second 500");
    assert_eq!(folded(without_pids, &[]), totals([("first;f", 1), ("second;f", 1)]));
}

#[test]
fn perf_script_counts_what_it_cannot_read_across_parts() {
    let lost = "app 10/11 [000] 101.000000: PERF_RECORD_LOST lost 7\n";
    let recording = read(format!("\t  1 cut (/a)\n$ perf script\n{}{lost}", SCRIPT.repeat(40_000)));
    assert_eq!(event(&recording, "cpu-clock:u").samples.total_weight(), 40_000 * 4000);
    assert_eq!(["unreadable_lines", "lost_samples"].map(|kind| recording.problems.count(kind)), [2, 7]);
}

#[test]
fn saved_text_reads_like_clean_text() {
    for text in [SCRIPT, "main;f(a, b) [clone .part.1] 3\nmain;g 1 -2\n"] {
        let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let (crlf, chatter) = (text.replace('\n', "\r\n"), format!("\n$ cat profile\n\n{text}"));
        for variant in [&utf16, crlf.as_bytes(), chatter.as_bytes(), text.trim_end().as_bytes()] {
            assert_eq!(folded(variant, &[]), folded(text, &[]));
        }
        assert!(try_read(text.replace('\n', "\r")).unwrap_err().to_string().contains("carriage returns"));
    }
}

#[test]
fn folded_stacks_keep_their_first_frame_and_their_fractions() {
    let text = "main;a b;c 2\nmain 5\nmain;a b;c 1\nmain;g -4\n";
    assert_eq!(folded(text, &[]), totals([("main", 5), ("main;a b;c", 3), ("main;g", -4)]));
    assert_eq!(read(text).profile.sample_records, 4);
    assert_eq!(read("a;b 0.25\na;c 2\n").profile.events[0].samples.weight, [250_000, 2_000_000]);
    assert_eq!(read("a;b 1 2\na;c 3 4\n").problems.count("two_values"), 2);
}

#[test]
fn foreign_text_stays_foreign() {
    let texts = [
        "\nhello world\n",
        "Chapter 1\nChapter 2\n",
        "nr_free_pages 1234\nnr_zone_active 5\n",
        "It rained; we stayed until 5\n",
        "for (i = 0;i < 3;i++) // loop 1\n{\n  f();\n}\nreturn 0;\n",
        "name;value\na;1\nb;2\n",
        "server 812 1700000000.123456: error: no route\n",
        "make 4 error: failed\n",
        "all: main.o\n\tcc main.o -o main\n",
        "Shopping\n\t2 apples\n\t3 pears\n",
        "    1 file changed (2 lines)\n",
    ];
    for text in texts {
        assert!(matches!(try_read(text), Err(proftrace_formats::Error::Foreign(_))), "{text}");
    }
}

/// A heap profile of differences, with ids that do not count from 1 and its names at the end, as Go orders them.
fn pprof_file() -> Vec<u8> {
    let texts =
        ["", "objects", "count", "space", "bytes", "main", "_Z4leafi", "a.c", "/bin/a", "size", "thread", "io", "tid"];
    let mut out = Writer::default();
    out.message(1, |t| _ = t.uint(1, 1).uint(2, 2)).message(1, |t| _ = t.uint(1, 3).uint(2, 4));
    out.message(2, |sample| {
        sample.packed(1, [70, 2]).packed(2, [2, 64]).message(3, |l| _ = l.uint(1, 9).uint(3, 32).uint(4, 4));
        sample.message(3, |l| _ = l.uint(1, 10).uint(2, 11)).message(3, |l| _ = l.uint(1, 12).uint(3, 77));
    });
    out.message(2, |sample| _ = sample.uint(1, 2).int(2, -1).int(2, -16));
    out.message(3, |m| _ = m.uint(1, 5).uint(2, 0x40_1000).uint(3, 0x40_9000).uint(4, 0x1000).uint(5, 8));
    out.message(4, |location| {
        location.uint(1, 70).uint(2, 5).uint(3, 0x40_1234);
        location.message(4, |l| _ = l.uint(1, 9).uint(2, 3)).message(4, |l| _ = l.uint(1, 1).uint(2, 8));
    });
    out.message(4, |location| _ = location.uint(1, 2).uint(2, 5).uint(3, 0x40_2000));
    out.message(5, |f| _ = f.uint(1, 1).uint(2, 5).uint(4, 7)).message(5, |f| _ = f.uint(1, 9).uint(3, 6).uint(4, 7));
    texts.iter().for_each(|text| _ = out.bytes(6, text));
    out.bytes
}

#[test]
fn pprof_keeps_types_labels_and_signs_through_an_export() {
    let first = read(pprof_file());
    let (mut plain, mut gzip) = (Vec::new(), Vec::new());
    pprof::write_uncompressed(&first, &mut plain).unwrap();
    pprof::write(&first, &mut gzip).unwrap();
    assert_eq!(*Input::from_bytes(gzip).unwrap(), *plain);
    for recording in [first, read(plain)] {
        let (profile, space) = (&recording.profile, event(&recording, "space"));
        assert_eq!((profile.events.len(), profile.preferred_event, profile.sample_records), (2, Some(1), 1));
        assert_eq!(space.samples.iter().map(|row| (row.weight, row.count)).collect::<Vec<_>>(), [(64, 2), (-16, -1)]);
        let sample = space.samples.get(0);
        assert_eq!(describe(&recording, sample.stack), ["leaf(int):3<main:8@/bin/a", "[a]@/bin/a"]);
        assert_eq!(profile.locations[profile.stacks[sample.stack][0]].address, 0x1234);
        assert_eq!((&*recording.thread_name(sample.thread), recording.tasks.threads[sample.thread].tid), ("io", 77));
        let [label] = &profile.label_sets[sample.labels][..] else { panic!("expected one label") };
        assert!(&recording.strings[label.key] == "size" && matches!(label.value, LabelValue::Number { value: 32, .. }));
    }
}

#[test]
fn a_pprof_export_of_many_parts_reads_back_the_same() {
    let scratch = Scratch::new();
    let lines = (0..40_000).map(|index| format!("main;f{};g{} {}\n", index % 150, index % 151, 1 + index % 7));
    scratch.write("many.folded", lines.collect::<String>());
    scratch.write("script.txt", SCRIPT);
    for (file, options) in [("many.folded", &[][..]), ("script.txt", &[]), ("script.txt", &["--weight", "samples"])] {
        scratch.run(&["export", file, "--to", "pprof", "-o", "out.pb.gz"]);
        assert_eq!(scratch.folded("out.pb.gz", options), scratch.folded(file, options));
    }
}

#[test]
fn an_export_named_gz_is_compressed_once() {
    let scratch = Scratch::new();
    scratch.write("stacks", "main;parse 30\nmain 5\n");
    for format in ["firefox", "folded", "html", "perfetto", "svg"] {
        for name in ["plain", "packed.gz"] {
            scratch.run(&["export", "stacks", "--to", format, "-o", name]);
        }
        scratch.tool("sh", &["-c", "gzip -dc packed.gz | cmp - plain && rm packed.gz plain"]);
    }
    scratch.run(&["diff", "stacks", "stacks", "--svg", "change.svg.gz"]);
    assert!(scratch.tool("gzip", &["-dc", "change.svg.gz"]).contains("<svg"));
    scratch.run(&["export", "stacks", "--to", "pprof", "-o", "profile.pb.gz"]);
    assert_eq!(scratch.tool("sh", &["-c", "gzip -dc profile.pb.gz | grep -ac parse"]).trim(), "1");
}

#[test]
fn a_time_window_on_pprof_is_refused() {
    let scratch = Scratch::new();
    scratch.write("script.txt", SCRIPT);
    scratch.run(&["export", "script.txt", "--to", "pprof", "-o", "out.pb.gz"]);
    assert!(scratch.fail(&["report", "out.pb.gz", "--start", "0.1"]).contains("no times"));
}

#[test]
fn pprof_addresses_are_named_from_the_sympath() {
    let scratch = Scratch::new();
    scratch.write("app.c", "int wanted(int x) { return x + 1; } int main(int n, char **v) { return wanted(n); }");
    scratch.write("symbols/.keep", "");
    scratch.tool("cc", &["-O0", "app.c", "-o", "symbols/app"]);
    let symbols = scratch.tool("nm", &["symbols/app"]);
    let line = symbols.lines().find(|line| line.ends_with(" wanted")).unwrap();
    let address = u64::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap();
    let mut out = Writer::default();
    out.message(1, |t| _ = t.uint(1, 1).uint(2, 2)).message(2, |sample| _ = sample.uint(1, 1).uint(2, 3));
    out.message(3, |m| _ = m.uint(1, 1).uint(5, 3)).message(4, |l| _ = l.uint(1, 1).uint(2, 1).uint(3, address + 1));
    ["", "samples", "count", "/elsewhere/app"].iter().for_each(|text| _ = out.bytes(6, text));
    scratch.write("cpu.pb", out.bytes);
    assert_eq!(scratch.folded("cpu.pb", &[]), totals([("[app]", 3)]));
    assert_eq!(scratch.folded("cpu.pb", &["--sympath", "symbols"]), totals([("wanted", 3)]));
}

/// A thread that runs in `work`, sleeps in an unnamed function for 700 ns, and runs again.
fn report_file(magic: &str) -> Vec<u8> {
    let mut file = [magic.as_bytes(), &[1, 0]].concat();
    let mut add = |kind: u32, content: &dyn Fn(&mut Writer)| {
        let mut record = Writer::default();
        record.message(kind, content);
        file.extend((record.bytes.len() as u32).to_le_bytes().into_iter().chain(record.bytes));
    };
    add(5, &|info| _ = info.bytes(1, "cpu-clock").bytes(1, "sched:sched_switch"));
    for (time, symbol, weight, event) in [(1000, 1, 250, 0), (1100, -1, 1, 1), (2000, 1, 250, 0)] {
        add(1, &|sample| {
            sample.uint(1, time).uint(2, 8).message(3, |frame| _ = frame.uint(1, 0x10).uint(2, 4).int(3, symbol));
            sample.message(3, |frame| _ = frame.uint(1, 0x20).uint(2, 4).int(3, 0)).uint(4, weight).uint(5, event);
        });
    }
    if magic == "SIMPLEPERF" {
        add(5, &|info| _ = info.uint(6, 1));
        add(6, &|switch| _ = switch.uint(1, 1).uint(2, 1800).uint(3, 8));
    }
    add(2, &|totals| _ = totals.uint(1, 3).uint(2, 5));
    add(3, &|file| _ = file.uint(1, 4).bytes(2, "/system/lib/libx.so").bytes(3, "main").bytes(3, "work"));
    add(4, &|thread| _ = thread.uint(1, 8).uint(2, 7).bytes(3, "Render"));
    [file, vec![0; 4]].concat()
}

#[test]
fn protobuf_reports_name_samples_from_the_tables_after_them() {
    for (magic, format) in [("SIMPLEPERF", "simpleperf-proto"), ("HIPERF_PB_", "hiperf-proto")] {
        let (scratch, file) = (Scratch::new(), report_file(magic));
        scratch.write("report", &file);
        let info = scratch.json(&["info", "report"]);
        assert_eq!((&info["format"], &info["samples"]), (&format.into(), &3.into()));
        assert_eq!(problem_count(&info, "lost_samples"), 5);
        assert_eq!(scratch.folded("report", &["--event", "cpu-clock"]), totals([("Render;main;work", 500)]));
        assert_eq!(read(&file[..file.len() - 6]).problems.count("cut_file"), 1);
    }
    assert_eq!(folded(report_file("SIMPLEPERF"), &["--event", "off-cpu"]), totals([("Render;main;[libx.so]", 700)]));
}

#[test]
fn report_records_decode_under_their_writers_names() {
    let file = report_file("HIPERF_PB_");
    let records = Records::new(&file).unwrap();
    let last = Message::decode(records.format, records.last().unwrap());
    let fields = [("tid", Field::Unsigned(8)), ("pid", Field::Unsigned(7)), ("name", Field::Text("Render".into()))];
    let thread = Message(fields.map(|(name, field)| (name.into(), field)).to_vec());
    assert_eq!(last, Message(vec![("thread".into(), Field::Message(thread))]));
}

#[test]
fn cut_and_damaged_files_give_a_result_or_an_error() {
    for file in [pprof_file(), report_file("SIMPLEPERF"), SCRIPT.into(), "a;é 1\nb;c 9e18\nb;c 9e18\n".into()] {
        let cut = (0..file.len()).map(|length| file[..length].to_vec());
        let changes = (0..file.len()).flat_map(|at| [0, b'\n', b' ', b'9', 0x7f, 0xff].map(|byte| (at, byte)));
        let damaged = changes.map(|(at, byte)| [&file[..at], &[byte], &file[at + 1..]].concat());
        let readable = cut.chain(damaged).filter_map(|bytes| try_read(bytes).ok());
        assert!(readable.filter(|recording| pprof::write_uncompressed(recording, &mut Vec::new()).is_ok()).count() > 0);
    }
}

#[test]
#[ignore = "needs go"]
fn go_tool_pprof_reads_the_export() {
    let scratch = Scratch::new();
    scratch.write("script.txt", SCRIPT);
    scratch.run(&["export", "script.txt", "--to", "pprof", "-o", "out.pb.gz"]);
    // Go builds its tools into the user's own cache, so this keeps the real home folder.
    let mut go = Command::new("go");
    go.args(["tool", "pprof", "-symbolize=none", "-raw"]).arg(scratch.path("out.pb.gz")).env("CGO_ENABLED", "0");
    let raw = String::from_utf8(go.output().unwrap().stdout).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    for expected in [
        "PeriodType: cpu-clock:u nanoseconds Period: 2000 Duration: 500m",
        "cpu-clock:u_samples/count cpu-clock:u/nanoseconds[dflt] page-faults_samples/count page-faults/count",
        "1 2500 0 0: 1 2 thread:[app] pid:[10] tid:[11]",
        "1 1500 0 0: 2 process:[other] thread:[other] pid:[20] tid:[20]",
        "0 0 1 3: 3 4 2",
        "1: 0x1163 M=1 inner app.c:2:0 s=0() outer app.c:7:0",
        "4: 0x2000 M=3 Mappings",
        "/opt/app [FN][FL][LN][IN]",
    ] {
        assert!(raw.contains(expected), "no {expected:?} in {raw}");
    }
}

#[test]
#[ignore = "needs perf"]
fn text_from_real_perf_agrees_with_its_own_counts() {
    let scratch = Scratch::new();
    scratch
        .write("spin.c", "void spin(void) { for (volatile long i = 0; i < 100000000; i++); } int main() { spin(); }");
    scratch.tool("cc", &["-g", "spin.c", "-o", "spin"]);
    scratch.tool(
        "perf",
        &["record", "-q", "--no-bpf-event", "-e", "cpu-clock:u", "-F", "500", "-g", "-o", "perf.data", "./spin"],
    );
    let leaves = scratch.tool("perf", &["script", "-i", "perf.data", "-G", "-F", "ip,sym"]);
    let in_spin = leaves.lines().filter(|line| line.ends_with(" spin")).count() as i64;
    assert!(in_spin > 0);
    for options in [
        &["--header"][..],
        &["-G"],
        &["-F", "+pid,+srcline,+misc", "--ns", "--show-task-events", "--show-mmap-events"],
        &["-G", "-F", "+srcline"],
        &["-F", "comm,tid,event,ip,sym,dso"],
        &["-F", "comm,pid,tid,ip,sym"],
        &["-F", "ip,sym"],
        &["-G", "-F", "comm,tid,ip,sym,dso"],
    ] {
        scratch.write("script.txt", scratch.tool("perf", &[&["script", "-i", "perf.data"], options].concat()));
        let (info, stacks) =
            (scratch.json(&["info", "script.txt"]), scratch.folded("script.txt", &["--weight", "samples"]));
        assert_eq!(info["samples"], leaves.lines().count(), "{options:?}");
        assert_eq!(problem_count(&info, "unreadable_lines"), 0, "{options:?}");
        assert_eq!(
            stacks.iter().filter(|row| row.0.ends_with(";spin")).map(|row| row.1).sum::<i64>(),
            in_spin,
            "{options:?}"
        );
    }
}

#[test]
#[ignore = "needs shared/corpus"]
fn the_public_profiles_have_the_figures_of_their_manifest() {
    let corpus = common::shared("corpus");
    let manifest = std::fs::read_to_string(corpus.join("MANIFEST.tsv")).unwrap();
    let formats = ["pprof", "folded", "perf-script", "simpleperf-proto", "hiperf-proto"];
    let rows = manifest.lines().map(|line| line.split('\t').collect::<Vec<_>>());
    let rows: Vec<_> = rows.filter(|row| formats.contains(&row[1])).collect();
    assert!(!rows.is_empty());
    for row in rows {
        let input = Input::open(&corpus.join(row[0])).unwrap();
        let recording = read(&*input);
        let (profile, events) = (&recording.profile, &recording.profile.events);
        let leaf = |stack: StackId| &profile.functions[profile.frames(profile.stacks[stack][0])[0].function];
        let mut own = BTreeMap::<&str, i64>::new();
        events[0]
            .samples
            .iter()
            .for_each(|s| *own.entry(&recording.strings[leaf(s.stack).name]).or_default() += s.weight);
        let top = own.into_iter().max_by_key(|row| row.1).unwrap();
        let records = |kind: &str| {
            let records = Records::new(&input).unwrap();
            records.clone().filter(|record| Message::decode(records.format, record).0[0].0 == kind).count().to_string()
        };
        for (key, expected) in row[6].split("; ").map(|pair| pair.split_once('=').unwrap()) {
            let recorded = events.iter().filter(|event| !event.derived).flat_map(|event| &event.samples.stack);
            let found = match key {
                "samples" => profile.sample_records.to_string(),
                "stacks" | "first_event_samples" => events[0].samples.len().to_string(),
                "second_event_samples" => events[1].samples.len().to_string(),
                "top_symbol" => top.0.to_owned(),
                "top_self" => top.1.to_string(),
                "unnamed_leaves" => recorded.filter(|&&stack| leaf(stack).unnamed).count().to_string(),
                "context_switches" => records("context_switch"),
                "files" => records("file"),
                "threads" | "thread_records" => records("thread"),
                _ => event(&recording, key.strip_prefix("total_").unwrap()).samples.total_weight().to_string(),
            };
            assert_eq!(found, expected, "{key} of {}", row[0]);
        }
    }
}
