//! Names for generated code, and profiling Chrome.
#![cfg(target_os = "linux")]

mod browser;
#[path = "../common/mod.rs"]
mod common;
mod jit_files;
mod renderer;
mod runtimes;

use std::collections::BTreeMap;

/// The samples whose innermost frame contains the text.
fn leaf_samples(folded: &BTreeMap<String, i64>, text: &str) -> i64 {
    folded.iter().filter(|(stack, _)| stack.rsplit(';').next().unwrap().contains(text)).map(|(_, count)| count).sum()
}

fn files_in(folder: &std::path::Path, suffix: &str) -> Vec<String> {
    let names = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.ends_with(suffix)).collect()
}

const BY_SAMPLES: [&str; 2] = ["--weight", "samples"];
