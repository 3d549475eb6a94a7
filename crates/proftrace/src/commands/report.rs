use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;
use proftrace_analysis::Direction;
use proftrace_model::WALL_EVENT;
use proftrace_report::trace::TraceReport;
use proftrace_report::{Grouping, ProfileReport, View, WallReport};

use crate::files::DEFAULT_FILE;
use crate::input::{InputOptions, display_name};
use crate::output;
use crate::status_line::Activity;

const DEFAULT_ROWS: usize = 25;
const DEFAULT_MIN_PERCENT: f64 = 1.0;

/// Show where the time went
#[derive(Debug, Default, clap::Args)]
pub struct Report {
    /// A profile or trace; - is standard input. The samples of several files, or of a folder of them, are added up
    #[arg(default_value = DEFAULT_FILE, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What each row stands for [default: function]
    #[arg(long, value_enum, group = "view")]
    by: Option<By>,
    /// The column that orders the rows [default: self]
    #[arg(long, value_enum, conflicts_with_all = ["tree", "inverted", "function", "callers", "callees"])]
    sort: Option<Sort>,
    /// Show the call tree
    #[arg(long, group = "view")]
    tree: bool,
    /// Show the call tree upside down: the innermost functions, then who called them
    #[arg(long, group = "view")]
    inverted: bool,
    /// Show a function's callers and callees; part of its name is enough
    #[arg(long, value_name = "NAME", group = "view")]
    function: Option<String>,
    /// Show only a function's callers
    #[arg(long, value_name = "NAME", group = "view")]
    callers: Option<String>,
    /// Show only a function's callees
    #[arg(long, value_name = "NAME", group = "view")]
    callees: Option<String>,
    /// The most rows in a table; 0 is all [default: 25, and all with --json]
    #[arg(short = 'n', long, value_name = "ROWS")]
    limit: Option<usize>,
    /// Leave out branches of a tree that are under this share [default: 1]
    #[arg(long, value_name = "PERCENT")]
    min_percent: Option<f64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: InputOptions,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum By {
    Function,
    Line,
    Module,
    Thread,
    Process,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Sort {
    #[value(name = "self")]
    Own,
    Total,
}

impl Report {
    /// The few rows that a recording ends with.
    pub fn short(file: PathBuf) -> Self {
        Self { files: vec![file], limit: Some(10), ..Self::default() }
    }

    pub fn run(mut self) -> Result<()> {
        (self.input.totals_only, self.input.without_fields) = (true, true);
        output::print(&self.build()?, self.json)
    }

    fn build(&self) -> Result<proftrace_report::Report> {
        let (recording, file) = (self.input.load_merged(&self.files)?, &self.files[0]);
        let _activity = Activity::begin("Adding up");
        let limit = match self.limit {
            None if !self.json => DEFAULT_ROWS,
            None | Some(0) => usize::MAX,
            Some(limit) => limit,
        };
        let view = self.view();
        let view_is_default = view.is_none();
        let wants_samples = view.is_some() || self.input.event.is_some();
        let profile = if wants_samples || !recording.profile.events.is_empty() {
            let measure = self.input.measure(&recording, file)?;
            Some(
                ProfileReport::new(&recording, &measure, &view.unwrap_or_default(), limit)
                    .with_context(|| display_name(file))?,
            )
        } else {
            None
        };
        let shows_wall = view_is_default && profile.as_ref().is_some_and(|profile| profile.event == WALL_EVENT);
        let wall = shows_wall.then(|| WallReport::new(&recording, limit)).flatten();
        // The scheduler events behind a wall-clock profile say nothing more.
        let trace =
            (!wants_samples && !shows_wall && !recording.trace.is_empty()).then(|| TraceReport::new(&recording, limit));
        let report = proftrace_report::Report::new(&recording, profile, wall, trace);
        // The process is about to end, which frees a large recording faster than dropping it does.
        std::mem::forget(recording);
        Ok(report)
    }

    /// The view of the samples that the flags ask for, if any.
    fn view(&self) -> Option<View> {
        if let Some(function) = [&self.function, &self.callers, &self.callees].into_iter().find_map(Clone::clone) {
            return Some(View::Calls { function, callers: self.callees.is_none(), callees: self.callers.is_none() });
        }
        if self.tree || self.inverted {
            let direction = if self.inverted { Direction::Inverted } else { Direction::TopDown };
            return Some(View::Tree { direction, min_percent: self.min_percent.unwrap_or(DEFAULT_MIN_PERCENT) });
        }
        let grouping = match self.by.or(self.sort.map(|_| By::Function))? {
            By::Function => Grouping::Function,
            By::Line => Grouping::Line,
            By::Module => Grouping::Module,
            By::Thread => Grouping::Thread,
            By::Process => Grouping::Process,
        };
        Some(View::Table { grouping, by_total: self.sort == Some(Sort::Total) })
    }
}
