use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use proftrace_analysis::Measure;
use proftrace_analysis::annotate::SourceSearch;
use proftrace_analysis::diff::Side;
use proftrace_model::Recording;
use proftrace_viewer::{Opened, Run, Server, Viewer};

use super::diff::runs_of;
use crate::input::{InputOptions, display_name, use_slices_as_stacks};
use crate::status_line::{Activity, FileCount};
use crate::{files, output};

/// Explore a profile or trace in a browser, or the difference between two
#[derive(Debug, Default, clap::Args)]
pub struct View {
    /// A profile or trace, or a folder of runs to add up; - is standard input
    #[arg(default_value = files::DEFAULT_FILE)]
    file: PathBuf,
    /// The same after a change, to show the difference
    after: Option<PathBuf>,
    /// Only print the address
    #[arg(long)]
    no_open: bool,
    /// The port to listen on [default: any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// A folder whose source files may be shown, besides the working folder (repeatable)
    #[arg(long, value_name = "DIR")]
    source: Vec<PathBuf>,
    #[command(flatten)]
    input: InputOptions,
}

/// Shows a file in the browser, until the user ends the process.
pub fn open(path: &Path) -> Result<()> {
    View { file: path.to_owned(), ..View::default() }.run()
}

impl View {
    pub fn run(self) -> Result<()> {
        let port = self.port.unwrap_or(0);
        let server =
            Server::bind(port).with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
        let viewer = match &self.after {
            Some(after) => comparison_of(&self.input, [&self.file, after])?,
            None => {
                let mut sources = source_search(&self.file, &self.source)?;
                sources.confined_to.get_or_insert_default().push(".".into());
                viewer_of(&self.input, &self.file, Some(sources))?
            }
        };
        output::write_to(None, |out| Ok(writeln!(out, "{}", server.url())?))?;
        output::tell("Press Ctrl-C to stop the viewer.");
        if !self.no_open && open::that_detached(server.url()).is_err() {
            output::tell("No browser could be started; open that address in one.");
        }
        Ok(server.serve(&viewer)?)
    }
}

/// Finds source files in the folders, and nowhere else.
pub(super) fn source_search(file: &Path, folders: &[PathBuf]) -> Result<SourceSearch> {
    if let Some(missing) = folders.iter().find(|folder| !folder.is_dir()) {
        bail!("the --source folder {} does not exist", missing.display());
    }
    let built_by = file.metadata().and_then(|metadata| metadata.modified()).ok();
    Ok(SourceSearch { folders: folders.to_vec(), built_by, confined_to: Some(folders.to_vec()) })
}

pub(super) fn viewer_of(input: &InputOptions, file: &Path, sources: Option<SourceSearch>) -> Result<Viewer> {
    let recording = input.load_merged(&[file.to_owned()])?;
    let measure = usual_measure(input, &recording, file)?;
    let title = display_name(file.file_name().map_or(file, Path::new));
    Ok(Viewer::of_recording(Opened { title, recording, measure, sources }))
}

fn comparison_of(input: &InputOptions, sides: [&Path; 2]) -> Result<Viewer> {
    let paths = runs_of(sides[0], sides[1])?;
    let (count, mut runs) = (FileCount::new(paths.iter().map(Vec::len).sum()), Vec::new());
    for (side, paths) in [Side::Before, Side::After].into_iter().zip(paths) {
        for file in paths {
            let mut recording = input.load(&file)?;
            count.add_one();
            use_slices_as_stacks(&mut recording);
            let measure = usual_measure(input, &recording, &file)?;
            runs.push(Run { side, name: display_name(&file), recording, measure });
        }
    }
    drop(count);
    let _activity = Activity::begin("Comparing");
    Viewer::of_runs(sides.map(display_name), runs).map_err(|message| anyhow!(message))
}

fn usual_measure(input: &InputOptions, recording: &Recording, file: &Path) -> Result<Option<Measure>> {
    let has_event = input.event.is_some() || !recording.profile.events.is_empty();
    has_event.then(|| input.measure(recording, file)).transpose()
}
