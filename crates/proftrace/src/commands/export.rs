use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use proftrace_analysis::Weight;
use proftrace_formats::{firefox, perfetto, pprof};
use proftrace_model::{Event, Recording, Sample, Unit};
use proftrace_report::{write_flame_graph, write_folded};

use super::view::{source_search, viewer_of};
use crate::files::{self, DEFAULT_FILE};
use crate::input::{InputOptions, display_name, use_slices_as_stacks};
use crate::output;

/// Convert a profile or trace for another tool
#[derive(Debug, clap::Args)]
pub struct Export {
    /// A profile or trace; - is standard input
    #[arg(default_value = DEFAULT_FILE)]
    file: PathBuf,
    /// The format to write
    #[arg(long, value_enum, value_name = "FORMAT")]
    to: Target,
    /// The file to write, in gzip if its name ends in .gz [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// With --to html, include source text from this folder (repeatable)
    #[arg(long, value_name = "DIR")]
    source: Vec<PathBuf>,
    #[command(flatten)]
    input: InputOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Target {
    /// For `go tool pprof` and profile stores
    Pprof,
    /// One line for each stack, for flame graph tools
    Folded,
    /// A flame graph with zoom and search
    Svg,
    /// The viewer's profile views in one file
    Html,
    /// For the Perfetto UI and trace processor
    Perfetto,
    /// For the Firefox Profiler
    Firefox,
    /// A folder with a file for each SQL table
    Parquet,
}

impl Export {
    pub fn run(self) -> Result<()> {
        ensure!(self.source.is_empty() || self.to == Target::Html, "only --to html can hold source text");
        if self.to == Target::Parquet {
            return super::query::export_parquet(&self.input, &self.file, self.output.as_deref());
        }
        let is_binary = matches!(self.to, Target::Pprof | Target::Perfetto);
        ensure!(
            !is_binary || self.output.is_some() || !io::stdout().is_terminal(),
            "that format is binary; name a file with -o"
        );
        let checked = files::check_output("export", self.output.as_deref(), &files::recordings_in(&self.file)?);
        if checked.is_err() && !(self.file.is_dir() && self.output.as_deref().is_some_and(is_earlier_picture)) {
            return checked;
        }
        if self.to == Target::Html {
            let sources = (!self.source.is_empty()).then(|| source_search(&self.file, &self.source)).transpose()?;
            let viewer = viewer_of(&self.input, &self.file, sources)?;
            ensure!(viewer.has_stacks(), "{}: it holds no samples or slices", display_name(&self.file));
            return output::write_to(self.output.as_deref(), |out| Ok(proftrace_viewer::write_html(&viewer, out)?));
        }

        let mut recording = self.input.load(&self.file)?;
        let holds_only_stacks = matches!(self.to, Target::Pprof | Target::Folded | Target::Svg);
        if holds_only_stacks {
            use_slices_as_stacks(&mut recording);
        }
        let path = self.output.as_deref();
        let write = match self.to {
            Target::Folded | Target::Svg => {
                let measure = self.input.measure(&recording, &self.file)?;
                let title = display_name(self.file.file_name().map_or(&self.file, |name| name.as_ref()));
                return output::write_to(path, |out| match self.to {
                    Target::Folded => Ok(write_folded(&recording, &measure, out)?),
                    _ => Ok(write_flame_graph(&recording, &measure, &title, out)?),
                });
            }
            Target::Pprof => pprof::write,
            Target::Perfetto => perfetto::write,
            Target::Firefox => firefox::write,
            Target::Parquet | Target::Html => unreachable!("it has been written"),
        };
        if holds_only_stacks || self.input.event.is_some() || !recording.profile.events.is_empty() {
            self.apply_measure(&mut recording)?;
        }
        // pprof is always gzip.
        let write_to = if self.to == Target::Pprof { output::write_as_is } else { output::write_to };
        write_to(path, |out: &mut dyn Write| Ok(write(&recording, out)?))
    }

    /// These formats hold several events, so all are kept unless one is named.
    fn apply_measure(&self, recording: &mut Recording) -> Result<()> {
        let measure = self.input.measure(recording, &self.file)?;
        let profile = &mut recording.profile;
        profile.preferred_event = Some(measure.events[0]);
        if self.input.event.is_some() {
            profile.events = measure.events.iter().map(|&index| std::mem::take(&mut profile.events[index])).collect();
            profile.preferred_event = Some(0);
        }
        if measure.weight == Weight::Samples {
            for Event { unit, samples, .. } in &mut profile.events {
                *samples = samples.iter().map(|sample| Sample { weight: sample.count, ..sample }).collect();
                *unit = Unit::Count;
            }
        }
        Ok(())
    }
}

/// Whether a file in a folder of runs is an export that proftrace does not read, and so none of the runs.
fn is_earlier_picture(path: &Path) -> bool {
    let name = path.to_string_lossy();
    [".svg", ".html", ".json"].iter().any(|ending| name.trim_end_matches(".gz").ends_with(ending))
        && proftrace_formats::open(path, &Default::default()).is_err()
}
