use std::ffi::{OsStr, OsString};
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use clap::error::ErrorKind;
use proftrace_formats::perf::jit::JAVASCRIPT_MODULE;
use proftrace_record::chrome::{Browser, Launch, Renderer, role_of};
use proftrace_record::linux::{CallGraph, Rate, Recorder, Settings};
use proftrace_report::BrowserReport;

use super::record::{exit_status, run_with_progress};
use super::view;
use crate::files::DEFAULT_FILE;
use crate::input::{InputOptions, parse_duration};
use crate::output;
use crate::status_line::Place;

#[derive(Debug, clap::Subcommand)]
pub enum ChromeCommand {
    Chrome(Chrome),
    ChromeRenderer(ChromeRenderer),
}

impl ChromeCommand {
    /// Returns the exit status of the browser or the renderer.
    pub fn run(self) -> Result<u8> {
        match self {
            Self::Chrome(command) => command.run(),
            Self::ChromeRenderer(command) => command.run(),
        }
    }
}

/// Profile all processes of a Chrome or Chromium browser, in a throwaway profile
#[derive(Debug, clap::Args)]
pub struct Chrome {
    /// The page to open
    url: Option<OsString>,
    /// Flags for the browser, such as --headless
    #[arg(last = true)]
    flags: Vec<OsString>,
    /// Turn the browser's sandbox off, so that JavaScript functions get names
    ///
    /// V8 must write the names to files, which the sandbox forbids. Without it, a hostile page that breaks into its
    /// renderer can do all that you can, so open only pages that you trust. Root always needs this option.
    #[arg(long)]
    no_sandbox: bool,
    /// The browser's program [default: chromium or google-chrome, from PATH]
    #[arg(long, value_name = "PATH")]
    browser: Option<PathBuf>,
    /// The file to write; one that exists is kept as FILE.1, FILE.2 and so on
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_FILE)]
    output: PathBuf,
    /// Close the browser after this long: 5, 1.5s, 200ms
    #[arg(short, long, value_name = "TIME", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// Samples a second on each busy CPU, or max [default: 999]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = Rate::parse_frequency)]
    freq: Option<Rate>,
    /// How to find callers: fp for frame pointers, which Chrome keeps, dwarf or none
    #[arg(long, value_name = "METHOD", default_value = "fp")]
    call_graph: CallGraph,
    /// Open the recording in the viewer afterwards
    #[arg(long)]
    view: bool,
}

impl Chrome {
    fn run(self) -> Result<u8> {
        let status = self.record()?;
        show(&self.output)?;
        if self.view {
            view::open(&self.output)?;
        }
        Ok(status)
    }

    fn record(&self) -> Result<u8> {
        let browser = Browser::prepare(&Launch {
            program: self.browser.as_deref(),
            url: self.url.as_ref(),
            flags: &self.flags,
            no_sandbox: self.no_sandbox,
        })?;
        let settings = Settings {
            command: browser.command.clone(),
            duration: self.duration,
            output: self.output.clone(),
            rate: self.freq.unwrap_or_default(),
            call_graph: self.call_graph,
            ..Settings::default()
        };
        let mut recorder = Recorder::start(&settings)?;
        recorder.name_processes(role_of);
        output::tell("Recording; close the browser or press Ctrl-C to stop.");
        let backup = recorder.backup.take();
        let outcome = run_with_progress(recorder, Place::Title, &self.output, backup)?;
        if browser.is_sandboxed {
            output::tell("JavaScript functions have no names while the sandbox is on; see --no-sandbox in --help.");
        }
        Ok(exit_status(outcome.command, "browser"))
    }
}

/// What `chrome` ends with.
fn show(file: &Path) -> Result<()> {
    let input = InputOptions::default();
    let recording = input.load(file)?;
    let report = BrowserReport::new(&recording, &input.measure(&recording, file)?, JAVASCRIPT_MODULE);
    output::write_to(None, |out| Ok(write!(out, "{report}")?))
}

/// Record one renderer, as Chrome's --renderer-cmd-prefix
///
/// Start Chrome with --renderer-cmd-prefix='proftrace chrome-renderer [OPTIONS]'. Each renderer leaves
/// DIR/PREFIX_<browser pid>_<client id>.perf.data. For JavaScript names, also give Chrome --no-sandbox and
/// --js-flags=--perf-prof,--perf-basic-prof,--interpreted-frames-native-stack.
#[derive(Debug, clap::Args)]
#[command(args_override_self = true)]
pub struct ChromeRenderer {
    /// The folder to write to, which must exist
    #[arg(long, value_name = "DIR", default_value = ".")]
    perf_data_dir: OsString,
    /// The start of each file's name
    #[arg(long, value_name = "PREFIX", default_value = "chrome_renderer")]
    perf_data_prefix: OsString,
    /// Samples a second, or max
    #[arg(long, value_name = "HZ", default_value = "10000")]
    perf_freq: String,
    /// Take one sample for this many nanoseconds of CPU time, instead of a frequency
    #[arg(long, value_name = "COUNT")]
    perf_count: Option<String>,
    /// The clock that stamps samples: mono, raw, boot, real or tai
    #[arg(long, value_name = "CLOCK", default_value = "mono")]
    perf_clockid: String,
    /// How to find callers: fp, dwarf, dwarf,BYTES or none
    #[arg(long, value_name = "METHOD", default_value = "fp")]
    perf_call_graph: String,
    /// The renderer and its arguments, which Chrome adds
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

impl ChromeRenderer {
    fn run(self) -> Result<u8> {
        // Options that are not ours come before the program, whose path Chrome never starts with a dash.
        let program = self.command.iter().position(|word| !word.as_encoded_bytes().starts_with(b"-")).unwrap_or(0);
        let mut command = Command::new(&self.command[program]);
        command.args(&self.command[program + 1..]).env("JITDUMPDIR", unquoted(&self.perf_data_dir));
        let renderer = Renderer::new(command, |message| output::tell(&format!("proftrace: {message}")));
        match self.settings() {
            Ok(settings) => Ok(renderer.record(settings)),
            // Chrome would hang on a page without its renderer.
            Err(mistake) if self.chrome_flag("--type=").is_some() => Ok(renderer.run_unrecorded(&mistake)),
            Err(mistake) => Err(clap::Error::raw(ErrorKind::InvalidValue, mistake + "\n").into()),
        }
    }

    fn chrome_flag(&self, flag: &str) -> Option<&str> {
        self.command.iter().rev().find_map(|word| word.to_str()?.strip_prefix(flag))
    }

    fn settings(&self) -> Result<Settings, String> {
        if self.command[0].as_encoded_bytes().starts_with(b"-") {
            return Err(format!("chrome-renderer has no option {}", self.command[0].display()));
        }
        let wrong = |option: &'static str| move |expected: String| format!("wrong value for {option}: {expected}");
        let rate = match self.perf_count.as_deref().map(str::parse::<i64>) {
            Some(Ok(count @ 1..)) => Rate::Period(count as u64),
            Some(_) => return Err(wrong("--perf-count")("expected a number above 0".to_owned())),
            None => Rate::parse_frequency(&self.perf_freq).map_err(wrong("--perf-freq"))?,
        };
        let client: u64 = self.chrome_flag("--renderer-client-id=").and_then(|id| id.parse().ok()).unwrap_or(0);
        let mut name = unquoted(&self.perf_data_prefix).to_owned();
        name.push(format!("_{}_{client}.perf.data", parent_id()));
        let output = Path::new(unquoted(&self.perf_data_dir)).join(name);
        let call_graph = self.perf_call_graph.parse().map_err(wrong("--perf-call-graph"))?;
        let clock = self.perf_clockid.parse().map_err(wrong("--perf-clockid"))?;
        Ok(Settings { output, rate, call_graph, clock, compress: false, ..Settings::default() })
    }
}

/// Quotes keep a value with blanks together in Chrome's prefix, but Chrome leaves them in it.
fn unquoted(value: &OsStr) -> &OsStr {
    let inside = |quote: char| value.to_str()?.strip_circumfix(quote, quote);
    inside('\'').or_else(|| inside('"')).map_or(value, OsStr::new)
}
