use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use proftrace_record::device::Bridge;
use proftrace_record::device::ohos::{self, Hiperf, Hitrace, Request, Target};

use super::capture::{DeviceOptions, Ending};
use crate::files::DEFAULT_FILE;
use crate::input::parse_duration;

/// Profile with hiperf, or trace with hitrace
#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("target").required(true))]
pub struct Record {
    /// A program on the device to run and profile, with its arguments
    #[arg(group = "target", last = true)]
    command: Vec<String>,
    /// Profile a debuggable app, by its bundle name
    #[arg(long, group = "target", value_name = "BUNDLE")]
    app: Option<String>,
    /// Profile a running process (repeatable, or separated by commas)
    #[arg(short, long, group = "target", value_delimiter = ',')]
    pid: Vec<u32>,
    /// Profile everything on the device
    #[arg(short, long, group = "target")]
    all_cpus: bool,
    /// Trace these hitrace categories instead of profiling, such as sched freq app
    #[arg(long, group = "target", value_name = "CATEGORY", num_args = 1.., value_delimiter = ',')]
    #[arg(conflicts_with_all = ["event", "frequency", "call_graph", "off_cpu"])]
    trace: Vec<String>,
    /// The file to write; one that exists is kept as FILE.1, FILE.2 and so on [default: perf.data, or trace.ftrace]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Stop after this long: 5, 1.5s, 200ms [default: at Ctrl-C]
    #[arg(short, long, value_name = "TIME", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// What to sample, as `hiperf list` names it (repeatable) [default: hw-cpu-cycles]
    #[arg(short, long)]
    event: Vec<String>,
    /// Samples a second
    #[arg(short, long, short_alias = 'F', value_name = "HZ", default_value_t = 1000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    frequency: u32,
    /// How to find callers: dwarf (with dwarf,BYTES to set how much stack is copied), fp for frame pointers, or none
    #[arg(long, value_name = "METHOD", default_value = "dwarf")]
    call_graph: String,
    /// Also measure the time that threads spend waiting
    #[arg(long, alias = "offcpu")]
    off_cpu: bool,
    /// The size of hitrace's buffer, in MiB
    #[arg(short, long, value_name = "MIB", conflicts_with_all = ["command", "app", "pid", "all_cpus"])]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=2048))]
    buffer: Option<u32>,
    #[command(flatten)]
    device: DeviceOptions,
    #[command(flatten)]
    ending: Ending,
}

impl Record {
    pub fn run(self) -> Result<()> {
        let (request, default_output) = if self.trace.is_empty() {
            (Request::Hiperf(self.hiperf()), DEFAULT_FILE)
        } else {
            let buffer_kb = self.buffer.map(|mib| mib << 10);
            (Request::Hitrace(Hitrace { categories: self.trace, buffer_kb }), "trace.ftrace")
        };
        let output = self.output.unwrap_or_else(|| default_output.into());
        let saved = self.device.with_link(Bridge::Hdc, |link| ohos::record(link, &request, self.duration, &output))?;
        self.ending.announce(saved)
    }

    fn hiperf(&self) -> Hiperf {
        Hiperf {
            target: match &self.app {
                Some(bundle) => Target::App(bundle.clone()),
                None if self.all_cpus => Target::Everything,
                None if self.pid.is_empty() => Target::Command(self.command.clone()),
                None => Target::Processes(self.pid.clone()),
            },
            events: self.event.clone(),
            frequency: self.frequency,
            call_stack: Some(self.call_graph.clone()).filter(|method| method != "none"),
            off_cpu: self.off_cpu,
        }
    }
}
