use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use proftrace_formats::perf::dump::{PerfDump, Sections, Syntax, dump_elf, dump_proto};
use proftrace_formats::{Error, Input, ReadOptions, sample_report};
use proftrace_model::{Problems, Severity};

use crate::files::{self, DEFAULT_FILE};
use crate::input::{display_name, show_reading, tell_problems};
use crate::output;

/// Print the raw structure of a perf.data file, as `hiperf dump` does
#[derive(Debug, clap::Args)]
pub struct Dump {
    /// A file from perf, simpleperf, hiperf or proftrace; - is standard input [default: perf.data]
    #[arg(group = "source")]
    file: Option<PathBuf>,
    /// The same as FILE
    #[arg(short, long, value_name = "FILE", group = "source")]
    input: Option<PathBuf>,
    /// Print the header and the event attributes
    #[arg(long)]
    head: bool,
    /// Print the records
    #[arg(short, long)]
    data: bool,
    /// Print the feature sections
    #[arg(short, long)]
    features: bool,
    /// Count the records of each type, and the samples of each event
    #[arg(long)]
    stats: bool,
    /// A folder that holds the recorded binaries or their debug files (repeatable, or separated by commas)
    #[arg(long, value_name = "DIR", value_delimiter = ',')]
    sympath: Vec<PathBuf>,
    /// Print a binary's headers, build id, unwind sections and symbols
    #[arg(long, value_name = "FILE", group = "source", conflicts_with = "export")]
    elf: Option<PathBuf>,
    /// Print a protobuf report of hiperf or simpleperf
    #[arg(long, value_name = "FILE", group = "source", conflicts_with = "export")]
    proto: Option<PathBuf>,
    /// Also write sample N, counted from 0, with its registers and stack to the current folder
    #[arg(long, value_name = "N")]
    export: Option<u64>,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

impl Dump {
    pub fn run(self) -> Result<()> {
        let named = [&self.file, &self.input, &self.elf, &self.proto].into_iter().flatten().next();
        let path = named.map_or(Path::new(DEFAULT_FILE), PathBuf::as_path);
        files::check_output("dump", self.output.as_deref(), &[path])?;
        files::check_sympaths(&self.sympath)?;
        let problems = self.dump(path).with_context(|| display_name(path))?;
        tell_problems(path, &problems, Severity::Warning);
        Ok(())
    }

    fn dump(&self, path: &Path) -> Result<Problems> {
        files::check_default(path)?;
        let _activity = show_reading(path);
        let syntax = if self.json { Syntax::JsonLines } else { Syntax::Text };
        let input = if path == Path::new("-") { spool_standard_input()? } else { Input::open(path)? };
        let is_elf = self.elf.is_some() || input.starts_with(b"\x7fELF");
        let is_proto = self.proto.is_some() || sample_report::sniff(&input);
        ensure!(
            !(self.stats && (is_elf || is_proto)),
            "--stats counts the records of a perf.data file, and this is none"
        );
        if is_elf {
            return self.print(|out| dump_elf(input, path, syntax, out).map(|()| Problems::default()));
        } else if is_proto {
            return self.print(|out| dump_proto(&input, syntax, out));
        }
        let all = !(self.head || self.data || self.features || self.stats);
        let sections = Sections {
            head: all || self.head,
            records: all || self.data,
            features: all || self.features,
            counts: self.stats,
        };
        let dump = PerfDump::open(&input, sections)?;
        self.export.map(|sample| export(&dump, sample)).transpose()?;
        let options = ReadOptions { sympaths: self.sympath.clone(), ..ReadOptions::default() };
        self.print(|out| dump.write(syntax, &options, out))
    }

    fn print(&self, write: impl FnOnce(&mut dyn io::Write) -> Result<Problems, Error>) -> Result<Problems> {
        let mut problems = Problems::default();
        output::write_to(self.output.as_deref(), |out| {
            // Only a bare I/O error is recognized as a closed pipe.
            problems = write(out).map_err(|error| match error {
                Error::Io(error) => anyhow::Error::from(error),
                other => other.into(),
            })?;
            Ok(())
        })?;
        Ok(problems)
    }
}

/// The dump reads its input several times, and a file needs no memory for that. It has no name, so that Ctrl-C leaves
/// nothing behind.
fn spool_standard_input() -> Result<Input> {
    let mut file = tempfile::tempfile().context("cannot make a temporary file")?;
    io::copy(&mut io::stdin().lock(), &mut file)?;
    Ok(Input::from_file(file)?)
}

fn export(dump: &PerfDump<'_>, sample: u64) -> Result<()> {
    let files = dump.export(sample)?;
    for file in &files {
        output::write_to(Some(Path::new(&file.name)), |out| Ok(out.write_all(&file.content)?))?;
        output::tell(&format!("wrote {}", file.name));
    }
    if files.len() == 1 {
        output::tell(&format!(
            "sample {sample} has no registers and stack to write; `hiperf record -s dwarf --disable-unwind` and `perf record --call-graph dwarf` keep them"
        ));
    }
    Ok(())
}
