use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use proftrace_model::Severity;
use proftrace_record::device::android::{self, COUNTERS, Counter, Naming, ProfileFiles, Sampling, TraceConfig};
use proftrace_record::device::{Bridge, Device};
use proftrace_report::{Trust, units};

use super::capture::{DeviceOptions, Ending, print_config, read_config};
use crate::output::tell;
use crate::status_line::Activity;

const DEFAULT_FREQUENCY: u32 = 100;

/// Profile processes by name; takes the flags of Perfetto's cpu_profile and writes the same files
#[derive(Debug, clap::Args)]
#[command(
    after_help = "PERFETTO_BINARY_PATH, PERFETTO_SYMBOLIZER_MODE and PERFETTO_PROGUARD_MAP apply, as in Perfetto."
)]
pub struct Profile {
    /// The processes to profile, separated by commas; they may start later
    #[arg(short, long, value_name = "NAMES")]
    name: Option<String>,
    /// Take each name as part of the name of a running process
    #[arg(short, long)]
    partial_matching: bool,
    /// Samples a second [default: 100]
    #[arg(short, long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..))]
    frequency: Option<u32>,
    /// Stop after this many milliseconds [default: 0, which is at Ctrl-C]
    #[arg(short, long, value_name = "MS")]
    duration: Option<u32>,
    /// What to sample (repeatable) [default: SW_CPU_CLOCK]
    #[arg(short, long, value_parser = counter_parser())]
    event: Vec<Counter>,
    /// Include the kernel's frames in the stacks
    #[arg(short, long)]
    kernel_frames: bool,
    /// A Perfetto config to send, instead of --name and the flags that go with it
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Leave [interp], [jit], [aot] and the like off the function names in the pprof files
    #[arg(long)]
    no_annotations: bool,
    /// Print the config and record nothing
    #[arg(long)]
    print_config: bool,
    /// An empty folder for the results [default: a new temporary one]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// A folder that holds the binaries with their symbols, besides those in PERFETTO_BINARY_PATH (repeatable)
    #[arg(long, value_name = "DIR", value_delimiter = ',')]
    sympath: Vec<PathBuf>,
    #[command(flatten)]
    device: DeviceOptions,
    #[command(flatten)]
    ending: Ending,
}

fn counter_parser() -> impl TypedValueParser<Value = Counter> {
    let names = PossibleValuesParser::new(COUNTERS.map(|counter| counter.name));
    names.try_map(|name| COUNTERS.into_iter().find(|counter| counter.name == name).ok_or("no such event"))
}

impl Profile {
    pub fn run(self) -> Result<()> {
        if let Some(folder) = &self.output {
            let mut entries = fs::read_dir(folder).with_context(|| format!("output folder {}", folder.display()))?;
            ensure!(entries.next().is_none(), "the output folder {} is not empty", folder.display());
        }
        let config = self.config()?;
        if self.print_config {
            return print_config(&config);
        }
        let naming = self.naming()?;
        let device = Device::choose(Bridge::Adb, self.device.serial())?;
        let folder = self.record(&device, &config)?;

        let activity = Activity::begin("Naming the sampled code");
        let files = ProfileFiles::write(&folder, &naming)?;
        drop(activity);
        if files.profiles.is_empty() {
            let cause = self.device.with_link_to(&device, |link| android::explain_empty_profile(link, &config));
            let cause = cause.unwrap_or_else(|error| format!("the device could not be asked why: {error}"));
            bail!("{} holds no stacks: {cause}", folder.join(android::RAW_TRACE).display());
        }
        for line in Trust::new(&files.untold_problems, Severity::Warning).lines() {
            tell(&format!("warning: {line}"));
        }
        tell(&format!("Wrote {}", files.fullest.display()));
        for profile in &files.profiles {
            let samples = units::count(profile.samples as u64);
            tell(&format!("Wrote {}: {samples} samples of {}", profile.path.display(), profile.name));
        }
        self.ending.show(files.fullest)
    }

    /// `cpu_profile` ends with status 1 on these conflicts, so they are not left to clap.
    fn config(&self) -> Result<TraceConfig> {
        let names = match (&self.name, &self.config) {
            (Some(names), None) => names,
            (None, Some(file)) => {
                ensure!(self.event.is_empty(), "-e/--event cannot be used with -c/--config");
                if self.frequency.or(self.duration).is_some() || self.kernel_frames || self.partial_matching {
                    tell("warning: -f, -d, -k and -p have no effect with -c/--config");
                }
                return read_config(file);
            }
            _ => bail!("give exactly one of -n/--name and -c/--config"),
        };
        let mut names: Vec<_> = names.split(',').map(str::trim).filter(|it| !it.is_empty()).map(String::from).collect();
        ensure!(!names.is_empty(), "-n/--name holds no name");
        if self.partial_matching {
            names = self.device.with_link(Bridge::Adb, |link| android::running_names(link, &names))?;
            tell(&format!("Matching processes: {}", names.join(", ")));
        }
        let sampling = Sampling {
            names,
            counters: self.event.clone(),
            frequency: self.frequency.unwrap_or(DEFAULT_FREQUENCY),
            kernel_frames: self.kernel_frames,
            duration_ms: self.duration.unwrap_or(0),
        };
        Ok(sampling.config())
    }

    fn naming(&self) -> Result<Naming> {
        let mut naming = Naming::from_environment()?;
        naming.art_annotations = !self.no_annotations;
        naming.roots.extend(self.sympath.iter().cloned());
        for missing in naming.roots.iter().filter(|root| !root.exists()) {
            tell(&format!("warning: the symbol folder {} does not exist", missing.display()));
        }
        if std::env::var_os("BREAKPAD_SYMBOL_DIR").is_some() {
            tell("warning: Breakpad symbols are not read; point PERFETTO_BINARY_PATH at the unstripped binaries");
        }
        Ok(naming)
    }

    /// Returns the folder that holds the raw trace.
    fn record(&self, device: &Device, config: &TraceConfig) -> Result<PathBuf> {
        let record_into = |folder: &Path| {
            self.device.with_link_to(device, |link| android::profile(link, config, &folder.join(android::RAW_TRACE)))
        };
        if let Some(folder) = &self.output {
            return record_into(folder).map(|_| folder.clone());
        }
        let folder = tempfile::Builder::new().prefix("proftrace-").tempdir().context("cannot create a folder")?;
        record_into(folder.path()).map(|_| folder.keep())
    }
}
