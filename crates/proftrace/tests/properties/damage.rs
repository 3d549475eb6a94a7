//! A cut or damaged file gives a result or a clear error, and each result can be reported on and exported.

use std::panic::catch_unwind;

use proftrace_formats::protobuf::{Fields, Value, Writer};

use crate::{Random, all_outputs, samples, try_read};

const CUTS: usize = 150;
const CHANGES: usize = 60;
const WILD_NUMBERS: [&str; 9] = [
    "0",
    "-1",
    "2147483647",
    "4294967295",
    "9223372036",
    "9223372036854775",
    "-9223372036854775",
    "9223372036854775807",
    "18446744073709551615",
];
const WILD_WORDS: [u64; 6] = [0, u64::MAX, i64::MAX as u64, i64::MIN as u64, u32::MAX as u64, 1 << 62];

fn check(case: &str, bytes: &[u8], with_outputs: bool) {
    let outcome = catch_unwind(|| try_read(bytes).map(|recording| with_outputs.then(|| all_outputs(&recording))));
    if let Err(error) = outcome.unwrap_or_else(|_| panic!("{case} panics")) {
        let message = error.to_string();
        assert!(message.split(' ').count() > 2 && !message.contains('\n'), "{case}: {message}");
    }
}

#[test]
fn any_prefix_gives_a_result_or_a_clear_error() {
    let mut random = Random(2);
    for (name, bytes) in samples::all() {
        // Headers lie at the start, so every cut is tried there.
        let lengths = (0..bytes.len().min(CUTS)).chain((0..CUTS).map(|_| random.below(bytes.len())));
        lengths.for_each(|length| check(&format!("{name} cut at {length}"), &bytes[..length], length % 8 == 0));
    }
}

#[test]
fn wild_numbers_in_text_cause_no_panic() {
    let mut random = Random(3);
    for (name, bytes) in samples::texts() {
        let pieces: Vec<_> = bytes.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).collect();
        for case in 0..CHANGES {
            let change = |&piece: &&'_ [u8]| match piece[0].is_ascii_digit() && random.below(12) == 0 {
                true => random.pick(&WILD_NUMBERS).as_bytes().to_vec(),
                false => piece.to_vec(),
            };
            check(&format!("{name}, case {case}"), &pieces.iter().flat_map(change).collect::<Vec<_>>(), true);
        }
    }
}

#[test]
fn wild_words_cause_no_panic() {
    let mut random = Random(4);
    for (name, bytes) in samples::all().into_iter().skip(samples::texts().len()) {
        // Padding is not worth changing.
        let places: Vec<_> = (0..bytes.len() - 8).step_by(4).filter(|&at| bytes[at..at + 8] != [0; 8]).collect();
        for case in 0..CHANGES {
            let mut changed = bytes.clone();
            for _ in 0..=random.below(3) {
                changed[random.pick(&places)..][..8].copy_from_slice(&random.pick(&WILD_WORDS).to_le_bytes());
            }
            check(&format!("{name}, case {case}"), &changed, true);
        }
    }
}

/// Writes a message again with some wild numbers. Bytes that parse as a message are taken for one.
fn with_wild_fields(message: &[u8], random: &mut Random) -> Vec<u8> {
    let (mut fields, mut out) = (Fields::new(message), Writer::default());
    for (number, value) in fields.by_ref() {
        match value {
            Value::Bytes(inner) => out.bytes(number, with_wild_fields(inner, random)),
            Value::Varint(_) if random.below(30) == 0 => out.uint(number, random.pick(&WILD_WORDS)),
            Value::Varint(value) => out.uint(number, value),
            _ => out.fixed64(number, value.uint()),
        };
    }
    if fields.finish().is_ok() { out.bytes } else { message.to_vec() }
}

#[test]
fn wild_numbers_in_protobuf_cause_no_panic() {
    let mut random = Random(5);
    for (name, bytes) in
        samples::all().iter().filter(|(name, _)| name.starts_with("perfetto") || *name == "pprof/plain")
    {
        (0..CHANGES)
            .for_each(|case| check(&format!("{name}, case {case}"), &with_wild_fields(bytes, &mut random), true));
    }
}
