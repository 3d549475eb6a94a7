//! `chrome-renderer`, with a shell or a C program in the renderer's place.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;
use std::time::Duration;

use crate::common::{PROFTRACE, Scratch, share};

fn file_name(prefix: &str, client: u32) -> String {
    format!("{prefix}_{}_{client}.perf.data", std::process::id())
}

#[test]
fn the_renderer_gets_its_arguments_and_descriptors_and_leaves_a_file() {
    let scratch = Scratch::new();
    scratch.compile("split.c", "split", &["-fno-omit-frame-pointer"]);
    scratch.write("a b/seven", "inherited\n");
    scratch.write("renderer", r#"printf '%s\n' "$@"; cat <&7; ./split >/dev/null; exit 3"#);
    let theirs = ["--js-flags=--a --b", "*", "", "--help", "--", "--perf-freq=1", "--renderer-client-id=12"];
    let ours = ["--perf-data-prefix=x", "--perf-data-dir='a b'", "--perf-data-prefix=tab", "--perf-freq=2000"];
    let mut command = scratch.command("sh");
    command.args(["-c", r#"exec "$@" 7<'a b/seven'"#, "sh", PROFTRACE, "chrome-renderer"]);
    let output = command.args(ours).args(["sh", "renderer"]).args(theirs).output().unwrap();
    assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(3), ""));
    assert_eq!(String::from_utf8_lossy(&output.stdout), theirs.join("\n") + "\ninherited\n");
    let file = format!("a b/{}", file_name("tab", 12));
    assert!(share(&scratch.folded(&file, &[]), ";heavy") > 0.5);
    assert!(scratch.run(&["report", &file]).contains("at 2,000 Hz"));
}

#[test]
fn the_file_is_completed_after_sigterm_and_sigkill() {
    let scratch = Scratch::new();
    let script = "trap 'echo terminated' TERM; echo running; while :; do :; done";
    let mut command = scratch.command(PROFTRACE);
    command.args(["chrome-renderer", "sh", "-c", script]).stdout(Stdio::piped());
    let mut wrapper = command.spawn().unwrap();
    let mut output = BufReader::new(wrapper.stdout.take().unwrap());
    let mut said = String::new();
    output.read_line(&mut said).unwrap();
    std::thread::sleep(Duration::from_millis(200));
    scratch.tool("sh", &["-c", &format!("kill {}", wrapper.id())]);
    output.read_line(&mut said).unwrap();
    wrapper.kill().unwrap();
    wrapper.wait().unwrap();
    // The pipe ends once both the renderer and the recorder have gone.
    output.read_to_string(&mut said).unwrap();
    assert_eq!(said, "running\nterminated\n");
    let info = scratch.json(&["info", &file_name("chrome_renderer", 0)]);
    assert!(info["samples"].as_u64().unwrap() > 0);
    assert!(info["problems"].as_array().unwrap().iter().all(|problem| problem["severity"] != "damage"), "{info}");
}

#[test]
fn without_a_recording_the_renderer_runs_and_the_user_is_told_once() {
    for (option, cause) in [("--perf-data-dir=absent", "absent"), ("--perf-freq=x", "--perf-freq"), ("--odd", "--odd")]
    {
        let scratch = Scratch::new();
        let told = [(); 2].map(|()| {
            let mut command = scratch.command(PROFTRACE);
            command.args(["chrome-renderer", option, "echo", "--type=renderer"]).env("TMPDIR", scratch.path(""));
            let output = command.output().unwrap();
            assert_eq!((output.status.code(), &*output.stdout), (Some(0), &b"--type=renderer\n"[..]));
            String::from_utf8(output.stderr).unwrap()
        });
        assert!(told[0].contains(cause) && told[0].lines().count() == 1 && told[1].is_empty(), "{told:?}");
    }
    assert_eq!(Scratch::new().try_run(&["chrome-renderer", "--perf-freq=x", "true"]).status.code(), Some(2));
}
