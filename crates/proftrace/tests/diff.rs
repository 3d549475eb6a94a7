//! `diff` and `annotate`.

mod common;

use common::{Scratch, shared};
use serde_json::{Value, json};

fn row<'a>(result: &'a Value, table: &str, name: &str) -> &'a Value {
    let mut rows = result[table].as_array().unwrap().iter();
    rows.find(|row| row["name"] == name).unwrap_or_else(|| panic!("no {name} in {}", result[table]))
}

fn sides(row: &Value) -> [f64; 2] {
    ["before", "after"].map(|side| row[side].as_f64().unwrap())
}

fn marked(result: &Value, table: &str) -> Vec<String> {
    let rows = result[table].as_array().unwrap().iter().filter(|row| row["significant"] == true);
    let mut names: Vec<_> = rows.map(|row| row["name"].as_str().unwrap().to_owned()).collect();
    names.sort();
    names
}

fn with_files(before: &str, after: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("before", before);
    scratch.write("after", after);
    scratch
}

const DIFF: [&str; 3] = ["diff", "before", "after"];

/// `perf script` text with that many samples of each stack, which is leaf first.
fn script(program: &str, period: u64, stacks: &[(&[&str], u64)]) -> String {
    let (mut text, mut time) = (String::new(), 0);
    for &(stack, count) in stacks {
        for _ in 0..count {
            time += period;
            text += &format!("{program} 7 [000] {:.6}: {period} cpu-clock:\n", time as f64 / 1e9);
            stack.iter().for_each(|name| text += &format!("\t  1000 {name} (/bin/{program})\n"));
            text += "\n";
        }
    }
    text
}

#[test]
fn times_are_seconds_whatever_the_rate_or_the_programs_name() {
    let before =
        script("old", 1_000_000, &[(&["parse", "main"], 600), (&["sort", "main"], 300), (&["log", "main"], 100)]);
    let after =
        script("new", 2_000_000, &[(&["parse", "main"], 300), (&["sort", "main"], 450), (&["hash", "main"], 1)]);
    let scratch = with_files(&before, &after);
    let result = scratch.json(&DIFF);
    assert_eq!(result["unit"], "seconds");
    let expected = [
        ("main", [1.0, 1.502]),
        ("parse", [0.6, 0.6]),
        ("sort", [0.3, 0.9]),
        ("log", [0.1, 0.0]),
        ("hash", [0.0, 0.002]),
    ];
    assert_eq!(result["functions"].as_array().unwrap().len(), expected.len());
    expected.iter().for_each(|&(name, seconds)| assert_eq!(sides(row(&result, "functions", name)), seconds));
    // The share of parse fell from 60% to 40%, but it did not change.
    assert_eq!(marked(&result, "functions"), ["log", "main", "sort"]);
    assert_eq!(
        [0, 1].map(|index| &result["paths"][index]["path"]),
        [&json!(["main", "sort"]), &json!(["main", "log"])]
    );
    let text = scratch.run(&DIFF);
    assert!(
        text.contains("cpu-clock: 1.00 s → 1.50 s (+502 ms, +50.2%), beyond") && text.contains("main > sort"),
        "{text}"
    );
    assert!(!text.contains("parse") && scratch.run(&[&DIFF[..], &["--all"]].concat()).contains("parse"));
}

#[test]
fn functions_match_across_rebuilds_and_count_once_in_recursion() {
    let scratch = with_files(
        "main;walk;visit.llvm.111;walk;run::{closure#0} 500\nmain;pack;pack.part.0 300\nmain;pack.cold 50\n",
        "main;walk;visit.llvm.222;walk;run::{closure#1} 500\nmain;pack.isra.0 350\n",
    );
    let result = scratch.json(&DIFF);
    assert_eq!(result["significant_changes"], 0);
    assert_eq!(result["functions"].as_array().unwrap().len(), 5);
    assert_eq!(["walk", "pack"].map(|name| sides(row(&result, "functions", name))), [[500.0; 2], [350.0; 2]]);
    assert_eq!(row(&result, "functions", "pack")["spellings"], json!(["pack.cold", "pack.isra.0", "pack.part.0"]));
    assert!(scratch.run(&DIFF).contains("No change beyond noise"));
}

#[test]
fn code_without_names_matches_across_a_renamed_program_and_a_newer_library() {
    let [before, after] = [("old", "libz.so.1.2"), ("new", "libz.so.1.3")].map(|(program, library)| {
        script(program, 1_000_000, &[(&["inflate", "[unknown]"], 500)])
            .replace(&format!("inflate (/bin/{program})"), &format!("[unknown] (/lib/{library})"))
    });
    let result = with_files(&before, &after).json(&DIFF);
    assert_eq!(["[old]", "[libz.so]"].map(|name| sides(row(&result, "functions", name))), [[0.5; 2]; 2]);
    assert_eq!(result["significant_changes"], 0);
}

#[test]
fn cost_that_moves_between_callers_shows_as_paths() {
    let result = with_files("a;copy 900\nb;copy 100\n", "a;copy 100\nb;copy 900\n").json(&DIFF);
    assert_eq!(marked(&result, "functions"), ["a", "b"]);
    assert_eq!(result["paths"].as_array().unwrap().len(), 2);
}

#[test]
fn several_runs_show_a_small_change_unless_they_scatter() {
    let scratch = Scratch::new();
    let runs = [
        ("steady", [100, 101, 99, 100, 100]),
        ("slower", [112, 113, 111, 112, 112]),
        ("scattered", [80, 150, 95, 140, 95]),
    ];
    for (folder, thousands) in runs {
        for (thousands, run) in thousands.iter().zip(1..) {
            scratch.write(&format!("{folder}/run-{run}.data"), format!("main;work {thousands}000\n"));
        }
        scratch.write(&format!("{folder}/notes.txt"), "no recording");
    }
    let result = scratch.json(&["diff", "steady", "slower"]);
    assert_eq!((sides(&result["total"]), &result["after"]["runs"]), ([100_000.0, 112_000.0], &json!(5)));
    assert_eq!(marked(&result, "functions"), ["main", "work"]);
    assert_eq!(scratch.json(&["diff", "steady", "scattered"])["significant_changes"], 0);
    assert_eq!(scratch.json(&["diff", "steady/run-1.data", "slower/run-1.data"])["significant_changes"], 0);
}

#[test]
fn the_threshold_fails_only_on_real_growth_past_it() {
    let scratch = with_files("main;a 8000\nmain;b 1000\nmain;c 1000\n", "main;a 8100\nmain;b 1800\nmain;c 1000\n");
    assert!(
        scratch
            .fail(&["diff", "before", "after", "--threshold", "5%"])
            .contains("over the threshold: b: 1,000 → 1,800")
    );
    scratch.run(&["diff", "before", "after", "--threshold", "10%"]);
    scratch.run(&["diff", "after", "before", "--threshold", "0"]);
    assert!(scratch.fail(&["diff", "before", "after", "--threshold", "5ms"]).contains("no time"));
    assert_eq!(scratch.try_run(&["diff", "before", "after", "--threshold", "soon"]).status.code(), Some(2));
}

#[test]
fn the_flame_graph_colors_changes_and_keeps_removed_code() {
    let scratch = with_files("main;<gone> 1000\nmain;same 1000\nmain;grew 500\n", "main;same 1000\nmain;grew 2000\n");
    scratch.run(&["diff", "before", "after", "--svg", "out.svg"]);
    let svg = std::fs::read_to_string(scratch.path("out.svg")).unwrap();
    for (name, width, fill) in [("&lt;gone&gt;", 25, "hsl(212"), ("same", 25, "#d9d9d9"), ("grew", 50, "hsl(4,")] {
        let bar = svg.lines().find(|line| line.contains(&format!("data-name=\"{name}\""))).unwrap();
        assert!(bar.contains(&format!("width=\"{width}.00000%\"")) && bar.contains(fill), "{bar}");
    }
    assert!(scratch.fail(&["diff", "before", "after", "--svg", "after"]).contains("would replace"));
}

#[test]
fn unlike_inputs_are_refused() {
    let scratch = with_files(&script("app", 1000, &[(&["main"], 5)]), "main;work 5\n");
    assert!(scratch.fail(&DIFF).contains("cannot be compared"));
    assert_eq!(sides(&scratch.json(&[&DIFF[..], &["--weight", "samples"]].concat())["total"]), [5.0; 2]);
    std::fs::create_dir(scratch.path("empty")).unwrap();
    assert!(scratch.fail(&["diff", "before", "empty"]).contains("holds no files"));
    scratch.write("trace", r#"[{"ph":"X","name":"a","ts":0,"dur":5,"pid":1,"tid":1}]"#);
    assert!(scratch.fail(&["diff", "before", "trace"]).contains("nothing to compare"));
}

#[test]
fn slices_compare_by_name_without_their_serial_numbers() {
    let trace = |first_frame: u64, layout_micros: u64| {
        let slice =
            |name: &str, ts: u64, dur: u64| json!({"ph": "X", "name": name, "ts": ts, "dur": dur, "pid": 1, "tid": 1});
        let frame = |index: u64| {
            let start = index * 20_000;
            let layouts = [slice("layout", start + 1, layout_micros), slice("layout", start + 2, 100)];
            [slice(&format!("frame {}", first_frame + index), start, 16_000)].into_iter().chain(layouts)
        };
        Value::from_iter((0..50).flat_map(frame)).to_string()
    };
    let scratch = with_files(&trace(100, 4000), &trace(900, 9000));
    let result = scratch.json(&DIFF);
    assert_eq!(["layout", "frame N"].map(|name| sides(row(&result, "slices", name))), [[0.2, 0.45], [0.8, 0.8]]);
    assert_eq!(marked(&result, "slices"), ["layout"]);
    assert!(scratch.fail(&["diff", "before", "after", "--threshold", "200ms", "--svg", "out.svg"]).contains("layout"));
    assert!(std::fs::read_to_string(scratch.path("out.svg")).unwrap().contains("data-name=\"layout\""));
}

#[test]
fn thread_states_compare_by_thread_name() {
    // The worker runs, blocks for the given time, and runs again for 0.1 s.
    let trace = |tid: u32, blocked: f64| {
        let switch = |time: f64, (from, from_tid): (&str, u32), state: &str, (to, to_tid): (&str, u32)| {
            format!(
                "{from}-{from_tid} [000] d..2 {time:.6}: sched_switch: prev_comm={from} prev_pid={from_tid} prev_prio=120 prev_state={state} ==> next_comm={to} next_pid={to_tid} next_prio=120\n"
            )
        };
        let (idle, worker, back) = (("swapper", 0), ("worker", tid), 1.1 + blocked);
        let wake =
            format!("swapper-0 [000] d..2 {back:.6}: sched_wakeup: comm=worker pid={tid} prio=120 target_cpu=000\n");
        [
            switch(1.0, idle, "R", worker),
            switch(1.1, worker, "D", idle),
            wake,
            switch(back, idle, "R", worker),
            switch(back + 0.1, worker, "S", idle),
        ]
        .concat()
    };
    let result = with_files(&trace(10, 0.1), &trace(20, 0.5)).json(&DIFF);
    let state =
        |state: &str| result["thread_states"].as_array().unwrap().iter().find(|row| row["state"] == state).unwrap();
    assert_eq!([sides(state("running")), sides(state("blocked"))], [[0.2, 0.2], [0.1, 0.5]]);
    assert_eq!((&state("blocked")["significant"], &result["significant_changes"]), (&json!(true), &json!(1)));
}

#[cfg(target_os = "linux")]
mod recorded {
    use super::*;

    #[test]
    fn a_program_that_uses_known_cpu_time() {
        let scratch = Scratch::new();
        scratch.compile("split.c", "split", &[]);
        scratch.compile("split.c", "renamed", &["-O1"]);
        for (file, program, milliseconds) in
            [("before", "./split", "400"), ("again", "./renamed", "400"), ("after", "./renamed", "1000")]
        {
            scratch.run(&["record", "-o", file, "--", program, milliseconds]);
        }
        let result = scratch.json(&DIFF);
        let [before, after] = sides(row(&result, "functions", "heavy"));
        assert!((before / 0.24 - 1.0).abs() < 0.15 && (after / 0.6 - 1.0).abs() < 0.15, "{before} {after}");
        assert!(marked(&result, "functions").contains(&"heavy".to_owned()));
        assert!(!marked(&scratch.json(&["diff", "before", "again"]), "functions").contains(&"heavy".to_owned()));
    }

    #[test]
    fn a_lock_that_is_no_longer_held_while_sleeping_shows_as_less_waiting() {
        let scratch = Scratch::new();
        scratch.compile("waits.c", "waits", &[]);
        scratch.run(&["record", "--wall", "-o", "before", "--", "./waits", "mutex"]);
        scratch.run(&["record", "--wall", "-o", "after", "--", "./waits", "fixed"]);
        let result = scratch.json(&DIFF);
        let lock = row(&result, "waits", "[lock wait]");
        assert!(lock["significant"] == true && sides(lock)[1] < sides(lock)[0] / 2.0, "{}", result["waits"]);
    }

    /// Builds a copy of the source, which a test may then change, and records it.
    fn recorded_steps() -> (Scratch, String) {
        let (scratch, source) = (Scratch::new(), std::fs::read_to_string(common::fixture("programs/steps.c")).unwrap());
        scratch.write("steps.c", &source);
        scratch.tool("cc", &["-O2", "-g", "-Wl,--build-id", "steps.c", "-o", "steps"]);
        scratch.run(&["record", "--", "./steps"]);
        (scratch, source)
    }

    fn share(result: &Value, rows: &Value, column: &str, is_wanted: impl Fn(&Value) -> bool) -> f64 {
        let rows = rows.as_array().unwrap().iter().filter(|row| is_wanted(row));
        rows.map(|row| row[column].as_f64().unwrap()).sum::<f64>() / result["total"].as_f64().unwrap()
    }

    fn has_text(marker: &str) -> impl Fn(&Value) -> bool {
        move |row| row["text"].as_str().is_some_and(|text| text.contains(marker))
    }

    #[test]
    fn annotate_puts_cost_on_lines_and_instructions() {
        let (scratch, _) = recorded_steps();
        for (function, marker, container) in
            [("parse", "// parse loop", "parse"), ("compare", "// compare loop", "sort")]
        {
            let result = scratch.json(&["annotate", function]);
            assert!(share(&result, &result["files"][0]["lines"], "total", has_text(marker)) > 0.95, "{result:#}");
            assert_eq!(result["code"][0]["container"], container);
            assert_eq!(share(&result, &result["code"][0]["instructions"], "total", |_| true), 1.0);
        }
        let sort = scratch.json(&["annotate", "sort"]);
        assert!(share(&sort, &sort["files"][0]["lines"], "total", has_text("// inlined call")) > 0.95);

        let main = scratch.json(&["annotate", "main"]);
        let on_call = share(&main, &main["code"][0]["instructions"], "total", |row| row["target"] == "parse");
        assert!(
            on_call > 0.3 && on_call == share(&main, &main["files"][0]["lines"], "total", has_text("// call of parse"))
        );

        let listing = scratch.tool("objdump", &["--disassemble=parse", "--no-show-raw-insn", "steps"]);
        let addresses = listing.lines().filter_map(|line| Some(format!("0x{}", line.split_once(":\t")?.0.trim())));
        let parse = scratch.json(&["annotate", "parse"]);
        let ours =
            parse["code"][0]["instructions"].as_array().unwrap().iter().map(|row| row["address"].as_str().unwrap());
        assert_eq!(ours.collect::<Vec<_>>(), addresses.collect::<Vec<_>>());
        assert!(scratch.fail(&["annotate", "absent"]).contains("no sampled function"));
    }

    #[test]
    fn annotate_refuses_a_changed_source_or_binary() {
        let (scratch, source) = recorded_steps();
        scratch.write("kept/steps.c", &source);
        std::fs::copy(scratch.path("steps"), scratch.path("kept/steps")).unwrap();
        let edited =
            std::fs::File::options().write(true).open(scratch.write("steps.c", format!("\n\n{source}"))).unwrap();
        edited.set_modified(std::time::SystemTime::now() + std::time::Duration::from_secs(5)).unwrap();
        scratch.tool("cc", &["-O1", "-g", "-Wl,--build-id", "steps.c", "-o", "steps"]);
        let text = scratch.run(&["annotate", "parse"]);
        assert!(text.contains("steps.c was changed after") && text.contains("no instructions for steps"), "{text}");
        assert!(!text.contains("WORK") && !text.contains("Instructions in"));
        let text = scratch.run(&["annotate", "parse", "--source", "kept", "--sympath", "kept"]);
        assert!(text.contains("// parse loop") && text.contains("Instructions in steps"), "{text}");
        std::fs::remove_file(scratch.path("steps.c")).unwrap();
        assert!(scratch.run(&["annotate", "parse"]).contains("steps.c was not found"));
    }
}

#[test]
#[ignore = "needs the shared folder"]
fn public_annotate_reads_aarch64() {
    let (scratch, arm) = (Scratch::new(), shared("arm"));
    let annotate = |function: &str, file: &str| {
        scratch.run(&["annotate", function, arm.join(file).to_str().unwrap(), "--sympath", arm.to_str().unwrap()])
    };
    let text = annotate("middle", "w64.data");
    assert!(
        text.lines().any(|line| line.contains("100.0%") && line.contains(" bl 0x") && line.ends_with("<leaf>")),
        "{text}"
    );
    assert!(annotate("leaf", "w32.data").contains("32-bit ARM code cannot be disassembled"));
}
