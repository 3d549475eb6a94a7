//! Cut and damaged files of each form.

use super::*;

#[test]
fn any_prefix_gives_a_part_of_the_events_or_an_error() {
    for file in [TraceDat { big_endian: false }.bytes(), story().into(), [b"TRACE:\n".into(), zlib(&story())].concat()]
    {
        let whole = read(file.clone()).trace.kernel.order.len();
        let counts = (1..file.len()).step_by(7).map(|length| {
            let read =
                proftrace_formats::read(&Input::from_bytes(file[..length].to_vec()).ok()?, &ReadOptions::default());
            Some(read.ok()?.trace.kernel.order.len())
        });
        let counts: Vec<_> = counts.flatten().collect();
        assert!(counts.contains(&(whole / 2)) && counts.iter().all(|&count| count <= whole), "{counts:?}");
    }
}

#[test]
fn damaged_bytes_never_give_a_negative_duration() {
    let mut seed: usize = 1;
    let mut random = |limit: usize| {
        seed = seed.wrapping_mul(1_103_515_245).wrapping_add(12_345);
        (seed >> 8) % limit
    };
    let trace_dat = TraceDat { big_endian: false };
    let cut_version_7 = trace_dat.version_7(false, None)[..3 * 4096 + 200].to_vec();
    for file in [trace_dat.bytes(), cut_version_7, story().into()] {
        let used: Vec<_> = (0..file.len() - 1).filter(|&at| file[at] != 0 || file[at + 1] != 0).collect();
        for _ in 0..500 {
            let mut bytes = file.clone();
            (0..4).for_each(|_| bytes[used[random(used.len())]] = b"\0\x7f\xff9-[]| :\n"[random(11)]);
            let input = Input::from_bytes(bytes).unwrap();
            let Ok(mut recording) = proftrace_formats::read(&input, &ReadOptions::default()) else { continue };
            for window in [None, Some(1050 * MS..1500 * MS)] {
                recording.narrow(&Selection { window, threads: None });
                proftrace_report::trace::TraceReport::new(&recording, 10).to_string();
                let states = recording.thread_states();
                assert!(states.duration.iter().chain(&recording.trace.slices.duration).all(|&duration| duration >= -1));
            }
        }
    }
}
