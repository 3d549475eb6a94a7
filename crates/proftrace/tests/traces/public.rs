//! The public traces, most of them beside trace-cmd.

use super::*;

#[test]
#[ignore = "needs trace-cmd and the shared corpus"]
fn public_trace_dat_gives_the_rows_of_its_report_text() {
    let scratch = Scratch::new();
    let own = scratch.write("own.dat", TraceDat { big_endian: false }.bytes());
    let public = ["v6-64bit-sched", "v6-64bit-sched-load", "v6-i686-sched", "v7-plain-converted", "v7-zstd-converted"];
    let public = public.map(|name| shared(&format!("corpus/trace-dat/{name}.dat")));
    for path in [own].iter().chain(&public) {
        let binary = read(std::fs::read(path).unwrap());
        let text = |options: &[&str]| {
            read(scratch.tool("trace-cmd", &[&["report", "-t"], options, &[path.to_str().unwrap()]].concat()))
        };
        assert!(rows(&binary, true).len() > 5);
        // trace-cmd's plugin prints R for R+, and its raw form keeps the number.
        assert_eq!(rows(&binary, false), rows(&text(&[]), false), "{path:?}");
        assert_eq!(rows(&binary, true), rows(&text(&["-r", "sched_switch"]), true), "{path:?}");
    }
}

#[test]
#[ignore = "needs trace-cmd and the shared corpus"]
fn what_trace_cmd_converts_reads_the_same_without_its_list_of_cpus() {
    let scratch = Scratch::new();
    // In the first, two CPUs have no events.
    for name in ["v6-64bit-sched", "v6-64bit-sched-load", "v6-32bit-thermal"] {
        let path = shared(&format!("corpus/trace-dat/{name}.dat"));
        let options = ["convert", "--file-version", "7", "--compression", "zstd", "-o", name, "-i"];
        scratch.tool("trace-cmd", &[&options[..], &[path.to_str().unwrap()]].concat());
        let file = std::fs::read(scratch.path(name)).unwrap();
        let list = file.windows(7).rposition(|window| window == b"\0local\0").unwrap();
        let [cut, whole] = [read(&file[..list]), read(std::fs::read(path).unwrap())];
        let cpus = |recording: &Recording| {
            let kernel = &recording.trace.kernel;
            kernel.order.iter().map(|event| kernel.tables[event.kind].cpu[event.row as usize]).collect::<Vec<_>>()
        };
        assert_eq!(cut.problems.count("missing_cpu_list"), 1);
        assert_eq!((events(&cut), cpus(&cut)), (events(&whole), cpus(&whole)), "{name}");
    }
}

#[test]
#[ignore = "needs trace-cmd and the shared corpus"]
fn public_bprint_messages_are_those_of_trace_cmd() {
    for name in ["v6-32bit-thermal", "v6-64bit-sched"] {
        let path = shared(&format!("corpus/trace-dat/{name}.dat"));
        let text = Scratch::new().tool("trace-cmd", &["report", "-t", path.to_str().unwrap()]);
        let [ours, theirs] = [read(std::fs::read(path).unwrap()), read(text)].map(|recording| {
            let messages = events(&recording).into_iter().filter(|event| event.starts_with("bprint"));
            messages.map(|event| event.split_once(" buf=").unwrap().1.to_owned()).collect::<Vec<_>>()
        });
        assert!(!ours.is_empty());
        assert_eq!(ours, theirs);
    }
}

#[test]
#[ignore = "needs the shared corpus"]
fn public_tracepoint_samples_are_kernel_events() {
    let recording = read(std::fs::read(shared("corpus/simpleperf/arm64-tracepoint.data")).unwrap());
    let events = events(&recording);
    assert_eq!(events.len(), recording.profile.events[0].samples.len());
    assert!(events.iter().all(|event| event.starts_with("sched_switch prev_comm=\"")), "{events:?}");
}
