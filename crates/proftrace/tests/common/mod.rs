//! Runs the real binary in a scratch folder.
#![allow(dead_code, reason = "each test program uses its own part of this module")]

pub mod perf_file;
#[cfg(target_os = "linux")]
pub mod terminal;
#[cfg(unix)]
pub mod viewing;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

pub const PROFTRACE: &str = env!("CARGO_BIN_EXE_proftrace");

/// A file under `tests/`.
pub fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(path)
}

/// A file of the public test data, which is not part of the project.
pub fn shared(path: &str) -> PathBuf {
    Path::new(&std::env::var_os("PROFTRACE_SHARED").expect("set PROFTRACE_SHARED to the folder that holds corpus/"))
        .join(path)
}

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// Writes a script under `bin/`.
    pub fn write_program(&self, name: &str, script: &str) {
        // A file that this process writes can be busy when it is run, if another test forks meanwhile.
        self.write("script", script);
        self.tool("mkdir", &["-p", "bin"]);
        self.tool("install", &["script", name]);
    }

    /// Any program, set to run in the folder and to leave the user's caches and symbol servers alone.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env("HOME", self.0.path());
        command.env_remove("XDG_CACHE_HOME").env_remove("DEBUGINFOD_URLS");
        command
    }

    /// Runs another program, which must succeed, and returns what it printed.
    pub fn tool(&self, program: &str, arguments: &[&str]) -> String {
        let output = self.command(program).args(arguments).output();
        stdout_of_success(output.unwrap_or_else(|error| panic!("cannot run {program}: {error}")))
    }

    pub fn try_run(&self, arguments: &[&str]) -> Output {
        self.command(PROFTRACE).args(arguments).output().unwrap()
    }

    /// Runs proftrace, which must succeed, and returns what it printed.
    pub fn run(&self, arguments: &[&str]) -> String {
        stdout_of_success(self.try_run(arguments))
    }

    /// Runs proftrace, which must exit with status 1, and returns its message.
    pub fn fail(&self, arguments: &[&str]) -> String {
        let output = self.try_run(arguments);
        let message = String::from_utf8_lossy(&output.stderr).into_owned();
        assert_eq!(output.status.code(), Some(1), "{message}");
        message
    }

    /// Runs a copy of proftrace as an ordinary user, who is given the folder. It needs root.
    #[cfg(unix)]
    pub fn as_nobody(&self, arguments: &[&str]) -> Output {
        use std::os::unix::process::CommandExt;
        const NOBODY: u32 = 65534;
        // Another process makes the copy, so that no thread of this one can inherit it while it is open for writing.
        self.tool("cp", &[PROFTRACE, "proftrace"]);
        self.tool("chown", &["-R", &NOBODY.to_string(), "."]);
        self.command(self.path("proftrace")).args(arguments).uid(NOBODY).gid(NOBODY).output().unwrap()
    }

    /// Runs proftrace with `--json` added.
    pub fn json(&self, arguments: &[&str]) -> serde_json::Value {
        serde_json::from_str(&self.run(&[arguments, &["--json"]].concat())).unwrap()
    }

    /// The folded export of a file, from stack to value.
    pub fn folded(&self, file: &str, options: &[&str]) -> BTreeMap<String, i64> {
        let text = self.run(&[&["export", file, "--to", "folded"], options].concat());
        let lines = text.lines().map(|line| line.rsplit_once(' ').unwrap());
        lines.map(|(stack, value)| (stack.to_owned(), value.parse().unwrap())).collect()
    }

    /// Builds a C program from `tests/programs` with `-O2 -g` and the given flags.
    pub fn compile(&self, source: &str, output: &str, flags: &[&str]) -> PathBuf {
        let source = fixture("programs").join(source);
        self.tool("cc", &[&["-O2", "-g", "-pthread", source.to_str().unwrap(), "-o", output], flags].concat());
        self.path(output)
    }
}

fn stdout_of_success(output: Output) -> String {
    assert!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// The count of one kind of problem in the JSON of `info` or `report`.
pub fn problem_count(result: &serde_json::Value, kind: &str) -> u64 {
    let problems = result["problems"].as_array().unwrap();
    problems.iter().find(|problem| problem["kind"] == kind).map_or(0, |problem| problem["count"].as_u64().unwrap())
}

/// The share of a folded profile that lies in stacks containing the text.
pub fn share(folded: &BTreeMap<String, i64>, text: &str) -> f64 {
    let matching: i64 = folded.iter().filter(|(stack, _)| stack.contains(text)).map(|(_, value)| value).sum();
    matching as f64 / folded.values().sum::<i64>() as f64
}

/// Waits for a condition, for far longer than any should take.
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !condition() {
        if began.elapsed() > Duration::from_secs(60) {
            return false;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    true
}
