use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use proftrace_analysis::diff::{Comparison, Difference, Regression, Side, pair_measures, same_event};
use proftrace_analysis::{Measure, trace};
use proftrace_model::{Recording, Unit};
use proftrace_report::diff::{DiffReport, describe_regression, write_flame_graph};

use crate::files::{check_output, recordings_in};
use crate::input::{InputOptions, display_name, parse_duration, use_slices_as_stacks};
use crate::output;
use crate::status_line::{Activity, FileCount};

const MOST_REGRESSIONS_TOLD: usize = 5;

/// Show what changed between two recordings, or two folders of them
#[derive(Debug, clap::Args)]
pub struct Diff {
    /// A profile or trace, or a folder of runs as `record --runs` makes; - is standard input
    before: PathBuf,
    /// The same, after the change
    after: PathBuf,
    /// Exit with status 1 if anything grew beyond noise by more than this share of the total, or this time: 5%, 200ms
    #[arg(long, value_name = "LIMIT", value_parser = parse_threshold)]
    threshold: Option<Threshold>,
    /// Also write a differential flame graph
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Show differences that are within noise too
    #[arg(long)]
    all: bool,
    /// The most rows in a table; 0 is all
    #[arg(short = 'n', long, value_name = "ROWS", default_value_t = 15)]
    limit: usize,
    /// Print JSON, with every row
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: InputOptions,
}

#[derive(Clone, Copy, Debug)]
enum Threshold {
    Percent(f64),
    Time(Duration),
}

impl Threshold {
    fn is_passed_by(self, regression: &Regression) -> bool {
        match self {
            Self::Percent(percent) => regression.change.difference() > regression.whole * percent / 100.0,
            Self::Time(time) => regression.change.difference() > time.as_nanos() as f64,
        }
    }
}

fn parse_threshold(text: &str) -> Result<Threshold, String> {
    let threshold = match text.strip_suffix('%').unwrap_or(text).parse::<f64>() {
        Ok(percent) => (0.0..f64::INFINITY).contains(&percent).then_some(Threshold::Percent(percent)),
        Err(_) => parse_duration(text).ok().map(Threshold::Time),
    };
    threshold.ok_or_else(|| "expected a share such as 5% or a time such as 200ms".to_owned())
}

impl Diff {
    /// Returns the exit status.
    pub fn run(self) -> Result<u8> {
        let runs = runs_of(&self.before, &self.after)?;
        check_output("flame graph", self.svg.as_deref(), &runs.concat())?;
        let mut difference = Loader { input: &self.input, slices_as_stacks: self.svg.is_some() }.compare(&runs)?;
        if let Some(path) = &self.svg {
            let profile = difference.profile.as_ref().context("a flame graph needs stacks or slices on both sides")?;
            output::write_to(Some(path), |out| Ok(write_flame_graph(&self.report(&difference), profile, out)?))?;
            // Slices that became stacks only for the picture must not change the verdict.
            difference
                .profile
                .take_if(|_| self.input.event.is_none() && difference.sides[0].event == trace::SLICE_EVENT);
        }
        if let (Some(Threshold::Time(_)), Some(profile)) = (self.threshold, &difference.profile) {
            ensure!(
                profile.unit == Unit::Nanoseconds,
                "the event is no time, so give --threshold as a share, such as 5%"
            );
        }
        let printed = if self.svg.as_deref() == Some(Path::new("-")) {
            Ok(())
        } else {
            output::print(&self.report(&difference), self.json)
        };
        let mut failures = difference.regressions();
        failures.retain(|regression| self.threshold.is_some_and(|threshold| threshold.is_passed_by(regression)));
        for failure in failures.iter().take(MOST_REGRESSIONS_TOLD) {
            output::tell(&format!("proftrace: over the threshold: {}", describe_regression(failure)));
        }
        // The process is about to end, which frees the comparison faster than dropping it does.
        std::mem::forget(difference);
        // A reader that stopped early must not turn a regression into a success.
        if failures.is_empty() { printed.map(|()| 0) } else { Ok(1) }
    }

    fn report<'a>(&self, difference: &'a Difference) -> DiffReport<'a> {
        DiffReport {
            difference,
            names: [display_name(&self.before), display_name(&self.after)],
            limit: if self.limit == 0 { usize::MAX } else { self.limit },
            all: self.all,
        }
    }
}

pub(super) fn runs_of(before: &Path, after: &Path) -> Result<[Vec<PathBuf>; 2]> {
    ensure!([before, after] != [Path::new("-"); 2], "only one side can be standard input");
    Ok([recordings_in(before)?, recordings_in(after)?])
}

struct Loader<'a> {
    input: &'a InputOptions,
    slices_as_stacks: bool,
}

impl Loader<'_> {
    /// Holds at most two recordings at a time.
    fn compare(&self, runs: &[Vec<PathBuf>; 2]) -> Result<Difference> {
        let mut comparison = Comparison::default();
        let count = FileCount::new(runs.iter().map(Vec::len).sum());
        let load = |path| self.load(path).inspect(|_| count.add_one());
        let (before, after) = rayon::join(|| load(&runs[0][0]), || load(&runs[1][0]));
        let first = [before?, after?];
        let has_samples = |recording: &Recording| !recording.profile.events.is_empty();
        let measures = if self.input.event.is_some() || first.iter().all(has_samples) {
            let defaults = [self.input.measure(&first[0], &runs[0][0])?, self.input.measure(&first[1], &runs[1][0])?];
            pair_measures(first.each_ref(), defaults)?.map(Some)
        } else {
            [None, None]
        };
        let sides = [Side::Before, Side::After];
        let mut events = Vec::new();
        for ((side, recording), measure) in sides.into_iter().zip(first).zip(measures) {
            comparison.add(side, &recording, measure.as_ref());
            events.push(measure.map(|measure| measure.name(&recording.profile)));
            // Freeing a large recording takes long enough to do beside the next step.
            rayon::spawn(move || drop(recording));
        }
        for ((side, paths), event) in sides.into_iter().zip(runs).zip(events) {
            for path in &paths[1..] {
                let recording = load(path)?;
                let measure = event.as_deref().map(|event| self.measure_of(&recording, path, event)).transpose()?;
                comparison.add(side, &recording, measure.as_ref());
            }
        }
        drop(count);
        let _activity = Activity::begin("Comparing");
        let difference = comparison.finish();
        difference.check()?;
        Ok(difference)
    }

    fn load(&self, path: &Path) -> Result<Recording> {
        let mut recording = self.input.load(path)?;
        if self.slices_as_stacks {
            use_slices_as_stacks(&mut recording);
        }
        Ok(recording)
    }

    fn measure_of(&self, recording: &Recording, path: &Path, event: &str) -> Result<Measure> {
        same_event(&recording.profile, &self.input.measure(recording, path)?, event).with_context(|| {
            format!("{}: it lacks the event {event}, which the folder's first run has", path.display())
        })
    }
}
