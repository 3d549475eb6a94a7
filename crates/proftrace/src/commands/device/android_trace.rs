use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use proftrace_record::device::Bridge;
use proftrace_record::device::android::{self, ConfigSource, Launch, Offer, Presets, TraceRequest};
use proftrace_report::{TextTable, printable};

use super::capture::{DeviceOptions, Ending, print_config, read_config};
use crate::input::parse_duration;
use crate::output;

/// Capture a system trace with Perfetto, with the GPU's render stages and counters if asked
#[derive(Debug, clap::Args)]
pub struct Trace {
    /// What to trace: sched, freq, gfx, gpu, memory, frames, any atrace category, or an ftrace event as GROUP/NAME
    /// [default: sched freq gfx frames]
    #[arg(value_name = "CATEGORY", value_delimiter = ',')]
    categories: Vec<String>,
    /// A Perfetto config, as text or binary, instead of categories
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["categories", "gpu_counter", "buffer"])]
    config: Option<PathBuf>,
    /// The file to write; one that exists is kept as FILE.1, FILE.2 and so on
    #[arg(short, long, value_name = "FILE", default_value = "trace.pftrace")]
    output: PathBuf,
    /// Stop after this long: 5, 1.5s, 200ms [default: as the config says, or else at Ctrl-C]
    #[arg(short, long, value_name = "TIME", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// An app to stop and launch again once tracing has begun
    #[arg(short, long, value_name = "PACKAGE[/ACTIVITY]")]
    app: Option<String>,
    /// More arguments for `am start`
    #[arg(last = true, value_name = "AM_ARGUMENT", requires = "app")]
    launch_arguments: Vec<String>,
    /// Launch the app first, and begin tracing when Enter is pressed
    #[arg(long)]
    defer: bool,
    /// Leave the screen as it is, instead of waking and unlocking it
    #[arg(long)]
    no_unlock: bool,
    /// A GPU counter to record, by name or number (repeatable) [default with gpu: those that the driver suggests]
    #[arg(long, value_name = "NAME|ID")]
    gpu_counter: Vec<String>,
    /// The size of the trace buffer, in MiB [default: 64]
    #[arg(short, long, value_name = "MIB", value_parser = clap::value_parser!(u32).range(1..=2048))]
    buffer: Option<u32>,
    /// List the device's data sources, GPU counters and atrace categories, and record nothing
    #[arg(long, conflicts_with = "print_config")]
    list: bool,
    /// Print the config and record nothing
    #[arg(long)]
    print_config: bool,
    #[command(flatten)]
    device: DeviceOptions,
    #[command(flatten)]
    ending: Ending,
}

impl Trace {
    pub fn run(self) -> Result<()> {
        let offer = || self.device.with_link(Bridge::Adb, android::offer);
        if self.list {
            return print_offer(&offer()?);
        }
        let request = self.request()?;
        if self.print_config {
            let needs_device = matches!(&request.config, ConfigSource::Presets(presets) if presets.needs_device());
            return print_config(&request.config(&if needs_device { offer()?.sources } else { Vec::new() })?);
        }
        self.ending.announce(self.device.with_link(Bridge::Adb, |link| android::trace(link, &request, &self.output))?)
    }

    fn request(&self) -> Result<TraceRequest> {
        let config = match &self.config {
            Some(file) => ConfigSource::Given(read_config(file)?),
            None => ConfigSource::Presets(Presets {
                categories: self.categories.iter().filter(|category| !category.is_empty()).cloned().collect(),
                gpu_counters: self.gpu_counter.clone(),
                buffer_kb: self.buffer.map_or(Presets::default().buffer_kb, |mib| mib << 10),
            }),
        };
        Ok(TraceRequest {
            config,
            duration: self.duration,
            launch: self.app.clone().map(|app| Launch { app, arguments: self.launch_arguments.clone() }),
            defer_start: self.defer,
            unlock: !self.no_unlock,
        })
    }
}

fn print_offer(Offer { sources, atrace_categories }: &Offer) -> Result<()> {
    output::write_to(None, |out| {
        writeln!(out, "Data sources")?;
        sources.iter().try_for_each(|source| writeln!(out, "  {}", printable(&source.name)))?;
        for source in sources.iter().filter(|source| !source.gpu_counters.is_empty()) {
            let mut table = TextTable::new(&[">Id", "Name", "Default", "Description"]);
            for counter in &source.gpu_counters {
                let default = if counter.suggested { "yes" } else { "" };
                table.row([counter.id.to_string(), counter.name.clone(), default.into(), counter.description.clone()]);
            }
            write!(out, "\nCounters of {}\n{table}", printable(&source.name))?;
        }
        if !atrace_categories.is_empty() {
            writeln!(out, "\natrace categories\n  {}", printable(&atrace_categories.join(" ")))?;
        }
        Ok(())
    })
}
