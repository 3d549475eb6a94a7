//! What holds for every file of every format. Random cases are seeded, so each run tries the same ones.

#[path = "properties/call_trees.rs"]
mod call_trees;
mod common;
#[path = "properties/compact.rs"]
mod compact;
#[path = "properties/damage.rs"]
mod damage;
#[cfg(target_os = "linux")]
#[path = "properties/limits.rs"]
mod limits;
#[path = "properties/outputs.rs"]
mod outputs;
#[path = "properties/round_trips.rs"]
mod round_trips;
#[path = "properties/samples.rs"]
mod samples;
#[path = "properties/saved_files.rs"]
mod saved_files;
#[path = "traces/trace_dat.rs"]
mod trace_dat;

use std::io::{self, Write};
use std::path::Path;

use proftrace_formats::{Input, ReadOptions};
use proftrace_model::Recording;

const MS: i64 = 1_000_000;

fn try_read(bytes: impl Into<Vec<u8>>) -> proftrace_formats::Result<Recording> {
    proftrace_formats::read(&Input::from_bytes(bytes.into())?, &ReadOptions::default())
}

fn read(bytes: impl Into<Vec<u8>>) -> Recording {
    try_read(bytes).unwrap()
}

fn written(write: fn(&Recording, &mut dyn Write) -> io::Result<()>, recording: &Recording) -> Vec<u8> {
    let mut out = Vec::new();
    write(recording, &mut out).unwrap();
    out
}

/// Every report and export, by name.
fn all_outputs(recording: &Recording) -> [(&'static str, Vec<u8>); outputs::OUTPUTS.len()] {
    outputs::OUTPUTS.map(|(name, output)| {
        let mut out = Vec::new();
        output(recording, &mut out);
        (name, out)
    })
}

/// Knuth's linear congruential generator, which is the same everywhere.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % limit
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

/// It leaves the samples in `target/tmp/samples`, where `fuzz/seed.sh` finds them.
#[test]
fn each_sample_is_a_valid_file() {
    for (name, bytes) in samples::all() {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("samples").join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, &bytes).unwrap();
        let recording = try_read(bytes).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert!(recording.profile.sample_records > 0 || !recording.trace.is_empty(), "{name}");
        assert!(recording.problems.iter().all(|problem| !problem.kind.starts_with("unreadable")), "{name}");
    }
}

#[test]
fn the_number_of_threads_never_changes_the_output() {
    // Readers split a file into parts of up to 8 MiB, so long paths and deep stacks fill the profiles.
    let mut random = Random(1);
    let events = round_trips::chrome_events(&mut random, 15_000);
    let kernel = round_trips::kernel_events(&mut random, 20_000);
    let profile = round_trips::perf_script(&mut random, 4000).replace("/such", &"/such".repeat(140));
    let mut perf_data = samples::perf_data(false, 2000);
    (0..1200).for_each(|step| _ = perf_data.sample((10, 10), 300_000 + step, 1, &[0x1000 + step % 7; 1000]));
    assert!(profile.len().min(perf_data.as_file().len()) > 9 << 20);
    let files = [
        written(proftrace_formats::perfetto::write, &read(kernel.clone())),
        written(proftrace_formats::pprof::write, &read(profile.clone())),
        perf_data.as_file(),
        events.into(),
        kernel.into(),
        profile.into(),
    ];
    for (index, file) in files.iter().enumerate() {
        let [one, several] = [1, 5].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| all_outputs(&read(file.clone())))
        });
        for (one, several) in one.iter().zip(&several) {
            assert!(one == several, "file {index}: {} differs", one.0);
        }
    }
}
