//! Lines, fields and the containers that text comes in.

use super::*;

#[test]
fn awkward_task_names_are_read_exactly() {
    for name in ["pool worker-3", "[net 0]", "a-1 [002]", "x", "42", "a: b=1 (c)"] {
        let task = format!("{name}-77");
        let texts = [
            line(&task, 5, 1000, "irq_handler_exit: irq=1"),
            switch(5, 1000, &task, "S", IDLE),
            line(&task, 5, 1000, &format!("sched_switch: {name}:77 [120] S ==> swapper/5:0 [120]")),
        ];
        for text in texts {
            let recording = read(text.clone() + &line("<...>-77", 5, 1001, "irq_handler_exit: irq=1"));
            let table = &recording.trace.kernel.tables[recording.trace.kernel.order[0].kind];
            assert_eq!((&*recording.thread_name(table.thread[0]), table.tid[0], table.cpu[0]), (name, 77, 5), "{text}");
        }
    }
}

#[test]
fn every_line_variant_gives_the_same_event() {
    let columns =
        ["[003]", "[003] d..3", "[003] d..2.", "[003] dNh2.1..", "(   40) [003] d..3", "(-----) [003]", " 3d..2."];
    for (columns, prefix) in columns.iter().flat_map(|columns| [(columns, ""), (columns, "instance: ")]) {
        let recording = read(format!("{prefix}{:>16}-41 {columns} 987654.123457: probe: ret=-11\r\n", "my task"));
        let table = recording.trace.kernel.table("probe").unwrap();
        assert_eq!((table.time[0], table.cpu[0], table.tid[0]), (987_654_123_457_000, 3, 41), "{columns}");
        assert_eq!(recording.thread_name(table.thread[0]), "my task");
        assert_eq!(events(&recording), ["probe ret=-11"]);
    }
}

#[test]
fn unreadable_lines_are_counted_and_the_first_is_shown() {
    let cut = &switch(0, 1200, IDLE, "R", "app-1234");
    let result = report(story() + "what is this\nand this\n" + &cut[..cut.find("34 next_prio").unwrap()], &[]);
    assert_eq!(problem_count(&result, "unreadable_lines"), 3);
    assert!(result["problems"].to_string().contains("the first is: what is this"));
}

#[test]
fn an_event_keeps_its_first_field_names_however_long_the_file_is() {
    const LINES: i64 = 30_000;
    // Each piece of the file meets hundreds of new names before `early` comes again.
    let early = |index: i64| if index % 1000 == 0 { format!(" early=at{index}") } else { String::new() };
    let text = (0..LINES).map(|index| line("app-1", 0, index + 1, &format!("probe: key{index}=5{}", early(index))));
    let recording = read(String::from_iter(text));
    let table = recording.trace.kernel.table("probe").unwrap();
    assert_eq!((table.fields.len(), &*table.fields[127].name), (128, "key126"));
    assert_eq!(recording.problems.count("dropped_fields"), LINES as u64 - 127);
    let kept = table.column("early").unwrap().iter().zip(0..);
    let kept = kept.filter_map(|(value, row)| Some((row, recording.strings[value.text()?].to_owned())));
    assert!(kept.eq((0..LINES).step_by(1000).map(|index| (index, format!("at{index}")))));
}

#[test]
fn an_array_with_too_many_items_or_too_long_a_key_is_one_text() {
    for (key, count) in [("load".to_owned(), 129), ("k".repeat(65), 2)] {
        let items = vec!["1"; count].join(" ");
        let recording = read(line("app-1", 0, 1000, &format!("probe: {key}={{{items}}}")));
        assert_eq!(events(&recording), [format!("probe {key}=\"{items}\"")]);
    }
}

#[test]
fn blank_lines_count_towards_the_length_of_a_message_wherever_the_file_is_cut() {
    let message = |time| line("a-1", 0, time, &format!("bprint: start: 0{}", "\n\nmore of it".repeat(200)));
    let text: String = (1000..2000).map(message).collect();
    for file in [zlib(&text), text.into()] {
        let recording = read(file);
        assert!(events(&recording).iter().all(|event| event.matches("more of it").count() == 128));
        assert_eq!(recording.problems.count("unreadable_lines"), 1000 * 72);
    }
}

#[test]
fn fields_are_typed_in_every_spelling() {
    let cases = [
        (
            "probe: a=0x10 b=two words c=0.25 d=9007199254740993",
            r#"probe a=16 b="two words" c=Float(0.25) d=9007199254740993"#,
        ),
        ("softirq_entry: vec=1 [action=TIMER]", r#"softirq_entry vec=1 action="TIMER""#),
        ("sched_stat_runtime: comm=a pid=1 runtime=5 [ns]", r#"sched_stat_runtime comm="a" pid=1 runtime=5"#),
        ("power: cpus=00000006 load={24 19}", r#"power cpus="00000006" load0=24 load1=19"#),
        ("clock_set_rate: gpu state=5 cpu_id=0", r#"clock_set_rate name="gpu" state=5 cpu_id=0"#),
        ("f2fs_write: dev = (8,0), ino = 5, pos = 0", r#"f2fs_write dev="(8,0)" ino=5 pos=0"#),
        ("ext4_write: dev 8,0 ino 5", r#"ext4_write dev="8,0" ino=5"#),
        ("ipi_exit: (Rescheduling interrupts)", r#"ipi_exit text="(Rescheduling interrupts)""#),
        ("sys_ioctl(fd: ff, cmd: 5410)", "sys_enter_ioctl fd=255 cmd=21520"),
        ("sys_open(name: 0x10 \"a, b: c\", mode: 0)", r#"sys_enter_open name=16 name_data="\"a, b: c\"" mode=0"#),
        ("sys_read -> 0xfffffffffffffff5", "sys_exit_read ret=-11"),
        ("sys_enter: NR 1 (a, 0, 0, 0, 0, 10)", "sys_enter id=1 args0=10 args1=0 args2=0 args3=0 args4=0 args5=16"),
        ("sys_exit: NR 1 = -11", "sys_exit id=1 ret=-11"),
        ("sched_wakeup: a:b:7 [120] CPU:002", r#"sched_wakeup comm="a:b" pid=7 prio=120 target_cpu=2"#),
        ("print: tracing_mark_write: E", r#"print ip="tracing_mark_write" buf="E""#),
        ("vfs_read <-ksys_read", r#"function ip="vfs_read" parent_ip="ksys_read""#),
        ("<stack trace>\n => inner\n => outer", r#"kernel_stack caller="inner\nouter""#),
    ];
    for (text, expected) in cases {
        assert_eq!(events(&read(line("a-1", 0, 1000, text))), [expected]);
    }
}

#[test]
fn compressed_text_is_read_in_pieces_as_the_plain_text_is() {
    let stack =
        |time| line("a-1", 0, time, &format!("<stack trace>{}", "\n => a_function".repeat(time as usize % 200)));
    let stacks: String = (1000..2500).map(stack).collect();
    let header = format!("# tracer: nop\n{}# entries-in-buffer/entries-written: 5/12 #P:3\n", "#\n".repeat(400_000));
    let text = [header, stacks, mark("a-1", 3000, &"x".repeat(1 << 20)), story()].concat();
    let packed = zstd::encode_all(text.as_bytes(), 1).unwrap();
    assert_eq!(Input::from_bytes(packed.clone()).unwrap().len(), packed.len(), "it is never inflated as a whole");
    let expected = events(&read(text.clone()));
    assert_eq!(expected.iter().map(|event| event.matches("a_function").count()).sum::<usize>(), 144_250);
    for file in [text.clone().into(), packed, zlib(&text)] {
        let recording = read(file);
        assert!(events(&recording) == expected);
        assert_eq!(recording.trace.cpu_count, 3);
        assert_eq!(["overwritten_events", "unreadable_lines"].map(|kind| recording.problems.count(kind)), [7, 0]);
    }
}

#[test]
fn the_deepest_stack_stays_whole_where_a_piece_ends_in_its_first_line() {
    const PIECE_BYTES: usize = 128 << 10;
    let stack = line("a-1", 0, 1000, &format!("<stack trace>{}", "\n => a_function".repeat(256)));
    let text = ["# tracer: nop\n".into(), "#\n".repeat(PIECE_BYTES / 2 - 12), stack, story()].concat();
    for file in [zlib(&text), text.into()] {
        assert_eq!(events(&read(file))[0].matches("a_function").count(), 256);
    }
}

#[test]
fn compressed_text_may_be_cut_or_in_any_form() {
    let packed = |text: &[u8]| zstd::encode_all(text, 1).unwrap();
    let (text, expected) = (story(), events(&read(story())));
    let wide: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(events(&read(packed(&wide))), expected);
    let cut = read([packed(text.as_bytes()), packed(text.as_bytes())[..40].to_vec()].concat());
    assert_eq!((events(&cut), cut.problems.count("damaged_compression")), (expected, 1));
    let calls = read(packed(b"# tracer: function_graph\n 0)   4.000 us    |  open();\n"));
    assert_eq!(calls.profile.events.len(), 1);
}

#[test]
fn every_container_gives_the_same_trace() {
    let text = format!("# tracer: nop\n{}", story());
    let through_terminal =
        zlib(&text).into_iter().flat_map(|byte| if byte == b'\n' { vec![b'\r', byte] } else { vec![byte] });
    let viewer =
        format!("<!DOCTYPE html>\n<script>find('<script class=\"trace-data\"');{}</script>\n", " ".repeat(300_000));
    let files: [(&str, Vec<u8>); 8] = [
        ("ftrace-text", format!("capturing trace... done\r\nTRACE:\r\n{}", text.replace('\n', "\r\n")).into()),
        ("ftrace-text", format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("ftrace-text", format!("\u{feff}{}", story().trim_end()).into()),
        ("atrace-z", [&b"capturing trace... done\nTRACE:\n"[..], &zlib(&text)].concat()),
        ("atrace-z", b"TRACE:\r\n".iter().copied().chain(through_terminal).collect()),
        ("atrace-z", zlib(&text)),
        (
            "systrace-html",
            format!("{viewer}  <script class=\"trace-data\" type=\"application/text\">\n{text}</script>").into(),
        ),
        (
            "systrace-html",
            format!("<html><script>\n var linuxPerfData = \"\\\n{}\\n\";\n</script>", text.replace('\n', "\\n\\\n"))
                .into(),
        ),
    ];
    let expected = events(&read(text));
    for (format, bytes) in files {
        let recording = read(bytes);
        assert_eq!((recording.format.name(), events(&recording)), (format, expected.clone()));
        assert_eq!(recording.problems.iter().count(), 0, "{:?}", recording.problems);
    }
}

#[test]
fn a_systrace_page_gives_all_of_its_blocks() {
    let dump = "PROCESS DUMP\nUSER PID PPID VSZ RSS WCHAN PC S NAME COMM\nu0 10 1 0 0 0 0 S com.example.app app\n\
                USER PID TID CMD\nu0 10 11 io\n";
    let chrome =
        r#"{"traceEvents": [{"ph": "X", "name": "script", "pid": 10, "tid": 11, "ts": 51050000, "dur": 2000}]}"#;
    let kernel = mark("app-10", 1000, "trace_event_clock_sync: parent_ts=51.0") + &story();
    let blocks =
        [dump, chrome, &kernel].map(|block| format!("<script class=\"trace-data\" type=\"text\">\n{block}</script>\n"));
    let trace = &report(format!("<html>\n{}</html>", blocks.concat()), &[])["trace"];
    assert_eq!(json!(["name", "threads"].map(|key| &trace["processes"][0][key])), json!(["com.example.app", 2]));
    assert_eq!(json!([0, 1, 2].map(|row| &trace["slices"][row]["name"])), json!(["frame", "draw", "script"]));
    assert_eq!(slices(&read(blocks.concat()))[..2], [("script", 0, 51050, 2), ("frame", 0, 51005, 80)]);
}

#[test]
fn a_function_graph_weighs_each_call_by_its_own_time() {
    // `cat` sleeps inside `read` and returns from it on another CPU.
    let plain = "\
# tracer: function_graph
#
# CPU  DURATION                  FUNCTION CALLS
 0)   0.500 us    |    early();
 0)   7.000 us    |  } /* began_before */
 0)               |  read(fd=3) {
 0)   1.250 us    |    fget(); /* = 0x0 */
 0)               |    /* a marker | with a bar */
 0)               |    schedule() {
 ------------------------------------------
 0)     cat-10     =>    sshd-11    
 ------------------------------------------

 0)   2.000 us    |  fget();
 1)   ==========> |
 1)   3.000 us    |  timer();
 1)   <========== |
 ------------------------------------------
 1)    <idle>-0    =>     cat-10    
 ------------------------------------------

 1) $ 1000068 us  |    }
 1) $ 1000080 us  |  }
 1)               |  never_returns() {
";
    let scratch = Scratch::new();
    scratch.write("plain", plain.replace('\n', "\r\n"));
    let expected = [
        ("cat;[unknown callers];early", 500),
        ("cat;read", 10_750),
        ("cat;read;fget", 1250),
        ("cat;read;schedule", 1_000_068_000),
        ("sshd;fget", 2000),
        ("<idle>;timer", 3000),
    ];
    assert_eq!(scratch.folded("plain", &[]), expected.map(|(stack, time)| (stack.to_owned(), time)).into());
    let info = scratch.json(&["info", "plain"]);
    assert_eq!(
        ["partial_calls", "unread_events", "unreadable_lines"].map(|kind| problem_count(&info, kind)),
        [2, 1, 0]
    );

    let all_columns = "\
  360.774522 |   1)    my sh-48    |  d..1. |               |  open() {
  360.774523 |   1)    my sh-48    |  d..1. | + 10.000 us   |  }
  360.774524 |   1)    my sh-48    |  d..1. |               |  close() {
CPU:1 [LOST 9 EVENTS]
  360.974524 |   1)    my sh-48    |  d..1. |   4.000 us    |  }
";
    scratch.write("columns", all_columns);
    assert_eq!(scratch.folded("columns", &[]), [("my sh;open".to_owned(), 10_000)].into());
    assert_eq!(problem_count(&scratch.json(&["info", "columns"]), "lost_events"), 9);

    scratch.write("bare", "# tracer: function_graph\n 0) open() {\n 0) }\n");
    assert!(scratch.fail(&["report", "bare"]).contains("funcgraph-duration"));
}
