//! Text files as people save them read like the clean file.

use crate::common::Scratch;
use crate::{all_outputs, read, samples, try_read};

const CHATTER: &str = "me@box:~$ adb shell cat trace\n* daemon not running; starting now at tcp:5037\n\n";

fn utf16(text: &str, encode: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(encode).collect()
}

#[test]
fn each_way_of_saving_gives_the_same_results() {
    let mut faults = Vec::new();
    for (name, bytes) in samples::texts() {
        let text = String::from_utf8(bytes).unwrap();
        let windows = text.replace('\n', "\r\n");
        let variants: [(&str, Vec<u8>); 9] = [
            ("CR LF", windows.clone().into()),
            ("CR CR LF from adb", text.replace('\n', "\r\r\n").into()),
            ("byte-order mark", format!("\u{feff}{text}").into()),
            ("UTF-16 from PowerShell", utf16(&windows, u16::to_le_bytes)),
            ("big-endian UTF-16", utf16(&text, u16::to_be_bytes)),
            ("blank lines around", format!("\n\n{text}\n\n").into()),
            ("no last line end", text.trim_end().into()),
            ("trailing blanks", text.replace('\n', " \n").into()),
            ("chatter", format!("{CHATTER}{text}").into()),
        ];
        // Lines that were left out are rightly counted, so the problems may differ.
        let results = |bytes: Vec<u8>| {
            let mut recording = try_read(bytes).ok()?;
            recording.problems = Default::default();
            Some(all_outputs(&recording))
        };
        let clean = results(text.into()).unwrap();
        for (variant, bytes) in variants {
            match results(bytes) {
                None => faults.push(format!("{name}, {variant}: refused")),
                Some(saved) => faults.extend(
                    saved.iter().zip(&clean).find(|(a, b)| a != b).map(|(a, _)| format!("{name}, {variant}: {}", a.0)),
                ),
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn odd_bytes_in_a_thread_name_change_nothing_else() {
    for (name, bytes) in samples::texts() {
        let text = String::from_utf8(bytes).unwrap();
        // The kernel cuts names at 15 bytes, also in the middle of a letter.
        let odd = text.split("worker").map(str::as_bytes).collect::<Vec<_>>().join(&b"w\xe9rk\xd0"[..]);
        let replaced = text.replace("worker", "w\u{fffd}rk\u{fffd}");
        assert!(all_outputs(&read(odd)) == all_outputs(&read(replaced)), "{name}");
    }
}

#[test]
fn paths_may_hold_spaces_accents_and_pattern_characters() {
    let scratch = Scratch::new();
    scratch.write("plain", samples::PERF_SCRIPT);
    for path in ["Mes données/été 2 (copie).txt", "run [1]/a, b.txt"] {
        scratch.write(path, samples::PERF_SCRIPT);
        assert_eq!(scratch.run(&["report", path]), scratch.run(&["report", "plain"]));
        let export = format!("{path} écrit.pb.gz");
        scratch.run(&["export", path, "--to", "pprof", "-o", &export]);
        assert_eq!(scratch.folded(&export, &[]), scratch.folded("plain", &[]));
    }
}

#[test]
fn carriage_returns_alone_are_named_as_the_cause() {
    for (name, bytes) in samples::texts() {
        let text = String::from_utf8(bytes).unwrap();
        match try_read(text.replace('\n', "\r")) {
            Ok(recording) => assert!(all_outputs(&recording) == all_outputs(&read(text)), "{name}"),
            Err(error) => assert!(error.to_string().contains("carriage returns"), "{name}: {error}"),
        }
    }
}
