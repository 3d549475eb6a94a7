//! `query` and `export --to parquet`, on traces that are small enough to work out by hand.
#![cfg(feature = "sql")]

mod common;

use std::fmt::Write;

use common::Scratch;
use serde_json::{Value, json};

/// Thread 10 runs on CPU 0 from 0 to 30 µs and from 50 to 90 µs. Thread 20 runs between, and on CPU 1 from 60 µs on.
const TRACE: &str = "\
# tracer: nop
  <idle>-0 (-----) [000] d..2 1.000000: sched_switch: prev_comm=swapper/0 prev_pid=0 prev_prio=120 prev_state=R ==> next_comm=app next_pid=10 next_prio=120
     app-10 (  10) [000] ...1 1.000010: tracing_mark_write: B|10|draw
     app-10 (  10) [000] ...1 1.000012: tracing_mark_write: B|10|=1+1
     app-10 (  10) [000] ...1 1.000014: tracing_mark_write: E|10
     app-10 (  10) [000] ...1 1.000020: my_event: ret=-11 cpu=7 big=18446744073709551615 path=/a b
     app-10 (  10) [000] d..2 1.000030: sched_switch: prev_comm=app prev_pid=10 prev_prio=120 prev_state=S ==> next_comm=worker next_pid=20 next_prio=100
  worker-20 (  10) [000] d..2 1.000045: sched_waking: comm=app pid=10 prio=120 target_cpu=000
  worker-20 (  10) [000] d..2 1.000050: sched_switch: prev_comm=worker prev_pid=20 prev_prio=100 prev_state=R ==> next_comm=app next_pid=10 next_prio=120
  <idle>-0 (-----) [001] d..2 1.000060: sched_switch: prev_comm=swapper/1 prev_pid=0 prev_prio=120 prev_state=R ==> next_comm=worker next_pid=20 next_prio=100
     app-10 (  10) [000] ...1 1.000070: tracing_mark_write: E|10
     app-10 (  10) [000] ...1 1.000080: tracing_mark_write: B|10|unfinished
     app-10 (  10) [000] d..2 1.000090: sched_switch: prev_comm=app prev_pid=10 prev_prio=120 prev_state=D ==> next_comm=swapper/0 next_pid=0 next_prio=120
";

fn with_file(content: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("trace", content);
    scratch
}

/// The rows as CSV, without the heading.
fn rows(scratch: &Scratch, sql: &str) -> Vec<String> {
    scratch.run(&["query", "trace", sql, "--format", "csv"]).lines().skip(1).map(str::to_owned).collect()
}

fn as_json(scratch: &Scratch, arguments: &[&str]) -> Value {
    serde_json::from_str(&scratch.run(&[&["query", "--format", "json"], arguments].concat())).unwrap()
}

#[test]
fn scheduling_has_perfettos_shape() {
    let scratch = with_file(TRACE);
    assert_eq!(
        rows(
            &scratch,
            "select ts - trace_start(), dur, cpu, tid, end_state from sched join thread using (utid) order by ts"
        ),
        ["0,30000,0,10,S", "30000,20000,0,20,R", "50000,40000,0,10,D", "60000,-1,1,20,", "90000,-1,0,0,"]
    );
    let states = "select state, dur, waker.name from thread_state s join thread t using (utid)
                  left join thread waker on waker.utid = waker_utid where t.tid = 10 order by ts";
    assert_eq!(rows(&scratch, states), ["Running,30000,", "S,15000,", "R,5000,worker", "Running,40000,", "D,-1,"]);
    let gaps = "select ts - lag(ts) over (partition by cpu order by ts), lead(dur, 2, 7) over (order by ts desc) from sched order by ts";
    assert_eq!(rows(&scratch, gaps), [",7", "30000,7", "20000,30000", ",20000", "40000,40000"]);
}

#[test]
fn everyday_perfetto_queries_carry_over() {
    let scratch = with_file(TRACE);
    let cases: [(&str, &[&str]); 11] = [
        (
            "select process.name, sum(dur) / 1e3 as us from sched_slice join thread using (utid) join process using (upid)
             where utid != 0 and dur > 0 group by upid order by process.name",
            &["app,90"],
        ),
        (
            "select slice.name, dur, depth, thread.name from slice join thread_track on track_id = thread_track.id
             join thread using (utid) where slice.name not glob '[=]*' order by ts",
            &["draw,60000,0,app", "unfinished,-1,0,app"],
        ),
        ("select name from slice where name like 'DR%' or name glob 'UN*' or name glob 'un.*'", &["draw"]),
        ("select tid, iif(tid > 10, 'high', 'low') from thread where is_main_thread = 1 and not is_idle", &["10,low"]),
        ("select name, count(*) from ftrace_event group by name order by 2 desc, 1 limit 2", &["print,5", "sched_switch,5"]),
        ("create perfetto table long as select * from slice where dur > 5000; select name from long;", &["draw"]),
        ("create view v as select tid from thread; select * from v order by tid limit 2", &["\"\"", "0"]),
        ("select dur / 1000 as us from sched where us > 30", &["40"]),
        ("select sum(dur > 0), sum(distinct cpu) from sched", &["3,1"]),
        ("select utid from thread left join thread_track using (utid) where utid = 0", &["0"]),
        ("select count(*) from slice s join slice parent on s.parent_id = parent.id", &["1"]),
    ];
    for (sql, expected) in cases {
        assert_eq!(rows(&scratch, sql), expected, "{sql}");
    }
    let ambiguous = scratch.fail(&["query", "trace", "select name, max(dur) from slice group by track_id"]);
    assert!(ambiguous.contains("name differs within a group"), "{ambiguous}");
}

#[test]
fn a_reused_thread_number_makes_two_threads() {
    let switch = |time: u32, (from, old): (&str, u32), state: &str, (to, new): (&str, u32)| {
        format!(
            "{from}-{old} [000] d..2 {time}.000000: sched_switch: prev_comm={from} prev_pid={old} prev_prio=120 \
             prev_state={state} ==> next_comm={to} next_pid={new} next_prio=120\n"
        )
    };
    let (shell, first, second) = (("shell", 7), ("first", 500), ("second", 500));
    let fork = "shell-7 [000] .... 3.000000: task_newtask: pid=500 comm=second clone_flags=1200000 oom_score_adj=0\n";
    let text = [switch(1, shell, "S", first), switch(2, first, "X", shell), fork.to_owned()].concat();
    let scratch = with_file(&[text, switch(4, shell, "S", second), switch(9, second, "S", shell)].concat());
    let sql =
        "select name, sum(dur) / 1e9 from sched join thread using (utid) where tid = 500 group by utid order by 2";
    assert_eq!(rows(&scratch, sql), ["first,1", "second,5"]);
}

#[test]
fn numbers_stay_exact() {
    let counters = |values: &[&str]| {
        let event = |(time, value)| format!(r#"{{"ph":"C","name":"c","pid":1,"ts":{time},"args":{{"v":{value}}}}}"#);
        with_file(&format!("[{}]", values.iter().enumerate().map(event).collect::<Vec<_>>().join(",")))
    };
    let values = ["-5", "0", "0.25", "9007199254740993"];
    let scratch = counters(&values);
    assert_eq!(rows(&scratch, "select value from counter order by ts"), values);
    assert_eq!(as_json(&scratch, &["trace", "select max(value) as v from counter"]), json!([{"v": (1_u64 << 53) + 1}]));
    assert_eq!(rows(&counters(&["1", "3"]), "select value / 2 from counter"), ["0.5", "1.5"]);

    let fields = as_json(&with_file(TRACE), &["trace", "select ret, cpu, common_cpu, big, path from my_event"]);
    assert_eq!(fields, json!([{"ret": -11, "cpu": 7, "common_cpu": 0, "big": u64::MAX, "path": "/a b"}]));
}

#[test]
fn integers_never_wrap_or_shrink() {
    let scratch = with_file(TRACE);
    for sql in [
        "select ts * ts * ts from sched",
        "select sum(ts * 4000000000) from sched",
        "select ts + 9223372036854775807 from sched",
        "select -9223372036854775807 - ts from sched",
    ] {
        assert!(scratch.fail(&["query", "trace", sql]).contains("overflow"), "{sql}");
    }
    let casts = "select cast(ts * 10 + 1 as int), cast(ts + 1 as real), sum(dur) over (order by ts) / 7 from sched order by ts limit 1";
    assert_eq!(rows(&scratch, casts), ["10000000001,1000000001,4285"]);
}

#[test]
fn arithmetic_can_be_grouped_by_and_chained() {
    let scratch = with_file(TRACE);
    let grouped = "select cpu * 2 + 1 - 5, count(*) from sched group by cpu * 2 order by cpu * 2";
    assert_eq!(rows(&scratch, grouped), ["-4,4", "-2,1"]);
    assert_eq!(rows(&scratch, "select count(*) from sched group by rollup(3 * (cpu + 1)) order by 1"), ["1", "4", "5"]);
    let alike = "select max(2 * (cpu + 1)), max(2 * cpu + 1), sum(9 - (cpu - 1)), sum(9 - cpu - 1) from sched";
    assert_eq!(rows(&scratch, alike), ["4,3,49,39"]);
    let long = format!("select max(cpu{}) from sched", " + cpu * 2".repeat(450));
    assert_eq!(rows(&scratch, &long), ["901"]);
}

/// The expected values are SQLite's.
#[test]
fn text_and_literals_mean_what_they_do_in_sqlite() {
    let scratch = with_file(TRACE);
    let ends = "select substr(name, -3), substr(name, -3, 2), substr(name, -8, 3) from thread where tid = 20";
    assert_eq!(rows(&scratch, ends), ["ker,ke,w"]);
    let parts = "select substr('größe', 3, 2), substr('hello', 0, 2), substr('hello', 4, -2), substr(tid, 1 - 2) \
                 from thread where tid = 20";
    assert_eq!(rows(&scratch, parts), ["öß,h,el,0"]);
    let nested = format!("select {}'hello'{}, x'00ff'", "substr(".repeat(20), ", -3)".repeat(20));
    assert_eq!(rows(&scratch, &nested), ["llo,00ff"]);
    let patterns = r"select 'a\b' like 'a\b', 'a_b' like 'a\_b', 'a_b' like 'a\_b' escape '\'";
    assert_eq!(rows(&scratch, patterns), ["true,false,true"]);
    assert_eq!(rows(&scratch, "select tid & 0x0f, 0x100 from thread where 1 = is_main_thread and tid > 0"), ["10,256"]);
}

#[test]
fn arguments_keep_their_types() {
    let scratch = with_file(
        r#"[{"ph":"X","name":"a","pid":1,"tid":1,"ts":1,"dur":1,"args":{"n":9007199254740993,"data":{"url":"x"}}},
            {"ph":"X","name":"b","pid":1,"tid":1,"ts":3,"dur":1}]"#,
    );
    let sql = "select extract_arg(arg_set_id, 'args.n') as n, extract_arg(arg_set_id, 'data.url') as url from slice order by ts";
    assert_eq!(
        as_json(&scratch, &["trace", sql]),
        json!([{"n": (1_u64 << 53) + 1, "url": "x"}, {"n": null, "url": null}])
    );
    assert_eq!(
        rows(&scratch, "select display_value from slice join args using (arg_set_id) where key = 'n'"),
        ["9007199254740993"]
    );
    assert_eq!(rows(&scratch, "select extract_arg(-1, 'n'), extract_arg(4000000000, 'n')"), [","]);
}

#[test]
fn samples_come_with_their_functions() {
    let scratch = with_file("main;parse;parse 3\nmain;parse;read 2\nmain;draw 4\n");
    assert_eq!(
        rows(&scratch, "select function, stack, weight from sample order by weight"),
        ["read,\"main;parse;read\",2", "parse,\"main;parse;parse\",3", "draw,\"main;draw\",4"]
    );
    let totals = "select f.function, sum(weight) from sample join stack_frame f using (stack_id) where not repeated group by 1 order by 2";
    assert_eq!(rows(&scratch, totals), ["read,2", "draw,4", "parse,5", "main,9"]);
    let leaves = "select f.name, depth from perf_sample join stack_profile_callsite c on callsite_id = c.id
                  join stack_profile_frame f on frame_id = f.id order by weight";
    assert_eq!(rows(&scratch, leaves), ["read,2", "parse,2", "draw,1"]);
}

#[test]
fn span_join_tells_what_ran_during_a_slice() {
    let scratch = with_file(TRACE);
    let during = "with draws as (select * from slice where name = 'draw')
                  select tid, sum(dur) from span_join(draws, sched) join thread using (utid) group by tid order by tid";
    assert_eq!(rows(&scratch, during), ["10,40000", "20,30000"]);
    let states = "select name, state, dur from span_join(thread_slice, thread_state, utid) where depth = 0 order by ts";
    assert_eq!(
        rows(&scratch, states),
        [
            "draw,Running,20000",
            "draw,S,15000",
            "draw,R,5000",
            "draw,Running,20000",
            "unfinished,Running,10000",
            "unfinished,D,-1"
        ]
    );
}

#[test]
fn span_join_agrees_with_a_plain_join() {
    let mut sql = String::new();
    for (table, step) in [("a", 7919), ("b", 104_729)] {
        _ = write!(
            sql,
            "create table {table} as select value as id, value * {step} % 1000 as ts, value * {step} % 37 as dur,
             nullif(value % 4, 3) as k from range(1500);"
        );
    }
    sql += "select count(*), sum(a_id * 7 + b_id), sum(ts), sum(dur) from span_join(a, b, k) union all
            select count(*), sum(a.id * 7 + b.id), sum(greatest(a.ts, b.ts)),
                sum(least(a.ts + a.dur, b.ts + b.dur) - greatest(a.ts, b.ts))
            from a join b on a.k = b.k and a.ts < b.ts + greatest(b.dur, 1) and b.ts < a.ts + greatest(a.dur, 1)";
    let results = rows(&with_file(TRACE), &sql);
    assert_eq!(results[0], results[1]);
    assert!(results[0].split(',').next().unwrap().parse::<u32>().unwrap() > 10_000, "it must fill several batches");
}

#[test]
fn text_stays_text_and_numbers_stay_numbers() {
    let scratch = with_file(TRACE);
    let sql = "select name, -5 as n, -0.5 as f, '-7' as digits, '@x' as \"+y\", 'a\"b,\nc' as q, '' as e from slice where depth = 1";
    assert_eq!(
        scratch.run(&["query", "trace", sql, "--format", "csv"]),
        "name,n,f,digits,'+y,q,e\n'=1+1,-5,-0.5,-7,'@x,\"a\"\"b,\nc\",\"\"\n"
    );
    assert_eq!(as_json(&scratch, &["trace", sql])[0]["name"], "=1+1");
    let table = scratch.run(&[
        "query",
        "trace",
        "select tid, name || chr(27) as name from thread where tid > 0 or tid is null",
    ]);
    assert_eq!(table, " tid  name\n----  -------\nNULL  NULL\n  10  app\u{fffd}\n  20  worker\u{fffd}\n");
    let twice = "select thread.name, process.name from thread join process using (upid) where tid = 20";
    assert_eq!(as_json(&scratch, &["trace", twice]), json!([{"thread.name": "worker", "process.name": "app"}]));
}

#[test]
fn errors_point_at_the_place() {
    let scratch = with_file(TRACE);
    scratch.write("q.sql", "\u{feff}-- Slow slices\r\nselect name,\r\n  durr from slice\r\n");
    let unknown = scratch.fail(&["query", "trace", "-q", "q.sql"]);
    assert!(
        unknown.contains("  line 3:   durr from slice\n            ^^^^\n") && unknown.contains("slice.dur"),
        "{unknown}"
    );
    let syntax = scratch.fail(&["query", "trace", "select * from slice where ) = 1"]);
    assert!(syntax.contains(&format!("{}^\n", " ".repeat("  line 1: select * from slice where ".len()))), "{syntax}");
    for deep in [format!("select {}1", "(".repeat(20_000)), format!("select 1{}", "+1".repeat(20_000))] {
        assert!(scratch.fail(&["query", "trace", &deep]).contains("nested too deeply"));
    }
}

#[test]
fn no_statement_reaches_a_file() {
    let scratch = with_file(TRACE);
    scratch.write("secret.csv", "word\nswordfish\n");
    for sql in [
        "select * from 'secret.csv'",
        "create external table t (word text) stored as csv location 'secret.csv'; select * from t",
        "copy thread to 'out.csv'",
        "explain analyze insert into thread select * from thread",
        "set datafusion.execution.target_partitions = 4",
        "drop table thread",
    ] {
        assert!(!scratch.fail(&["query", "trace", sql]).contains("swordfish"), "{sql}");
    }
    assert!(!scratch.path("out.csv").exists());
}

#[test]
fn many_files_join_within_each_file_and_a_bad_one_is_listed() {
    let scratch = Scratch::new();
    scratch.write("runs/a.txt", TRACE);
    scratch.write("runs/b.txt", TRACE.replace("app", "game").replace("ret=-11", "ret=none extra=1"));
    scratch.write("runs/c.txt", "not a trace");
    let run = |sql: &str| {
        let output = scratch.try_run(&["query", "runs/*.txt", "runs/a.txt", sql, "--format", "csv"]);
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && message.contains("c.txt: not a profile or trace"), "{message}");
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(
        run(
            "select sched.file, name, sum(dur) as ns from sched join thread using (utid) where tid = 10 group by utid order by 1"
        ),
        "file,name,ns\nruns/a.txt,app,70000\nruns/b.txt,game,70000\n"
    );
    assert_eq!(run("select ret, extra from my_event"), "ret,extra\n-11,\nnone,1\n");
    assert_eq!(run("select count(*) as n from span_join(slice, sched) where name = 'draw'"), "n\n8\n");
    assert_eq!(as_json(&scratch, &["runs/a.txt", "select distinct file from sched"]), json!([{"file": "runs/a.txt"}]));
    assert!(scratch.fail(&["query", "none/*.txt", "select 1"]).contains("none/*.txt"));
}

#[test]
fn tables_and_columns_are_listed() {
    let scratch = with_file(TRACE);
    let tables = scratch.run(&["query", "trace", "--tables"]);
    let line = tables.lines().find(|line| line.starts_with("sched_waking ")).unwrap();
    assert_eq!(
        line.split_whitespace().collect::<Vec<_>>().join(" "),
        "sched_waking 1 ts, cpu, utid, comm, pid, prio, target_cpu"
    );
    assert!(scratch.run(&["query", "trace", "--columns", "slice"]).contains("-1 if it is unfinished"));
}

#[test]
fn the_page_on_the_tables_is_current() {
    let page = std::fs::read_to_string(common::fixture("../../../docs/sql-tables.md")).unwrap();
    assert!(Scratch::new().run(&["query", "--schema"]) == page, "run: proftrace query --schema > docs/sql-tables.md");
}

/// The Python package's tests read the files back.
#[test]
fn parquet_is_never_mixed_with_that_of_another_trace() {
    let scratch = with_file(TRACE);
    let export = ["export", "trace", "--to", "parquet", "-o", "tables"];
    scratch.run(&export);
    scratch.run(&export);
    assert!(std::fs::read(scratch.path("tables/my_event.parquet")).unwrap().ends_with(b"PAR1"));
    scratch.write("trace", TRACE.replace("my_event", "other_event"));
    assert!(scratch.fail(&export).contains("my_event.parquet would pass for a table"));
}

#[test]
#[ignore = "needs perf events"]
fn advice_is_not_data_loss() {
    let scratch = Scratch::new();
    scratch.compile("waits.c", "waits", &[]);
    scratch.run(&["record", "-q", "-o", "trace", "--", "./waits", "sleep", "1000"]);
    assert_eq!(rows(&scratch, "select severity from stats where name = 'mostly_waiting'"), ["info"]);
}
