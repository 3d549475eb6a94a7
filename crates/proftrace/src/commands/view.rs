use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use proftrace_analysis::annotate::SourceSearch;
use proftrace_viewer::{Opened, Server, Viewer};

use super::diff::difference_for_viewing;
use crate::input::{InputOptions, display_name};
use crate::output;

/// Explore a profile or trace in a browser, or the difference between two
#[derive(Debug, Default, clap::Args)]
pub struct View {
    /// A profile or trace, or a folder of runs to add up; - is standard input
    #[arg(default_value = "perf.data")]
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
            Some(after) => Viewer::of_difference(
                [&self.file, after].map(|path| display_name(path)),
                difference_for_viewing(&self.file, after, &self.input)?,
            ),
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
    let has_event = input.event.is_some() || !recording.profile.events.is_empty();
    let measure = has_event.then(|| input.measure(&recording, file)).transpose()?;
    let title = display_name(file.file_name().map_or(file, Path::new));
    Ok(Viewer::of_recording(Opened { title, recording, measure, sources }))
}
