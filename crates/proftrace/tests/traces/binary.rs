//! trace.dat, whole and cut.

use super::*;

#[test]
fn trace_dat_reads_in_both_byte_orders() {
    for big_endian in [false, true] {
        let recording = read(TraceDat { big_endian }.bytes());
        assert_eq!(states(&recording, 1), [("Running", 1000, 302), ("D", 1302, 1), ("Running", 2005, -1)]);
        assert_eq!(states(&recording, 2), [("Running", 1302, 1), ("I", 2000, -1)]);
        assert_eq!(slices(&recording), [(&*("long ".repeat(30) + "name"), 0, 1001, 300)]);
        assert!(events(&recording)[6].ends_with(r#"buf="error -11 on disk""#), "{:?}", events(&recording));
        assert_eq!(recording.problems.count("lost_events"), 9);
    }
}

#[test]
fn a_cut_trace_dat_7_gives_the_events_that_it_holds() {
    let by_cpu = |recording: &Recording| {
        let cpus = || recording.trace.kernel.tables.iter().flat_map(|table| &table.cpu);
        [0, 1, 2].map(|cpu| cpus().filter(|&&own| own == cpu).count())
    };
    for (big_endian, compressed) in [(false, false), (false, true), (true, true)] {
        let file = TraceDat { big_endian }.version_7(compressed, None);
        let whole = read(file.clone());
        assert_eq!((by_cpu(&whole), whole.problems.count("missing_cpu_list")), ([7, 0, 2], 0));

        let without_list = read(&file[..file.len() - 5]);
        assert_eq!((by_cpu(&without_list), rows(&without_list, true)), ([7, 0, 2], rows(&whole, true)));
        assert_eq!(["missing_cpu_list", "missing_bytes"].map(|kind| without_list.problems.count(kind)), [1, 0]);

        // Threads may have run on the CPU that is missing, so no wait is counted.
        let one_cpu = read(&file[..if compressed { 2 * 4096 } else { 3 * 4096 }]);
        assert_eq!(
            (by_cpu(&one_cpu), states(&one_cpu, 1)),
            ([7, 0, 0], vec![("Running", 1000, 302), ("Running", 2005, -1)])
        );
        assert!(one_cpu.problems.count("missing_bytes") > 0);

        for length in (20..file.len()).step_by(13) {
            let cut = proftrace_formats::read(&Input::from_bytes(file[..length].to_vec()).unwrap(), &<_>::default());
            assert!(cut.map_or(length < 4096, |cut| cut.problems.count("missing_cpu_list") == 1), "{length}");
        }
    }
}

#[test]
fn the_export_of_a_cut_file_counts_no_wait_where_a_cpu_is_missing() {
    let scratch = Scratch::new();
    let file = TraceDat { big_endian: false }.bytes();
    // The second CPU's page is cut after its first event, a switch to thread 3.
    let cut = &file[..3 * 4096 + 16 + 68];
    scratch.write("cut", cut);
    scratch.run(&["export", "cut", "--to", "perfetto", "-o", "out"]);
    let (original, exported) = (read(cut), read(std::fs::read(scratch.path("out")).unwrap()));
    assert_eq!(states(&original, 1), [("Running", 1000, 302), ("Running", 2005, -1)]);
    assert_eq!([1, 2, 3].map(|tid| states(&exported, tid)), [1, 2, 3].map(|tid| states(&original, tid)));
}

#[test]
fn trace_dat_7_gives_the_text_of_a_latency_tracer() {
    let text = story().repeat(5);
    for compressed in [false, true] {
        let recording = read(TraceDat { big_endian: false }.version_7(compressed, Some(&text)));
        assert_eq!(events(&recording), events(&read(text.clone())));
    }
}
