//! What changed between two sets of runs: for the terminal, as JSON, and as a flame graph.

mod flame_graph;
mod json;
mod text;

use proftrace_analysis::NodeId;
use proftrace_analysis::diff::{Change, Difference, ProfileDifference, Regression};
use proftrace_model::{Sampling, Severity, Unit};

pub use self::flame_graph::write_flame_graph;
use crate::{Trust, units};

const SIDE_NAMES: [&str; 2] = ["before", "after"];

pub struct DiffReport<'a> {
    pub difference: &'a Difference,
    /// What the user called each side.
    pub names: [String; 2],
    /// The most rows in a table of the terminal. JSON has them all.
    pub limit: usize,
    /// Whether the terminal shows differences that are within noise too.
    pub all: bool,
}

impl DiffReport<'_> {
    /// How many rows changed by more than noise explains.
    fn significant_changes(&self) -> usize {
        let Difference { profile, slices, thread_states, .. } = self.difference;
        let in_profile = profile.as_ref().map_or(0, |profile| {
            let functions =
                profile.functions.iter().filter(|row| row.own.is_significant() || row.total.is_significant());
            usize::from(profile.total().is_significant()) + functions.count() + profile.paths.origins().count()
        });
        in_profile + slices.iter().chain(thread_states).filter(|row| row.time.is_significant()).count()
    }

    /// What limits the comparison, one sentence each.
    fn notes(&self) -> Vec<String> {
        let [before, after] = &self.difference.sides;
        let mut notes = Vec::new();
        if before.runs + after.runs == 2 {
            notes.push(
                "one run a side shows only large changes, which a busy machine can also cause; `record --runs 5` \
                 measures the noise and shows small ones"
                    .to_owned(),
            );
        }
        if let Some(profile) = &self.difference.profile {
            let rates = [before.sampling, after.sampling];
            if profile.unit == Unit::Count && rates[0] != rates[1] && !rates.contains(&Sampling::Unknown) {
                notes.push(
                    "the sides were sampled at different rates, so numbers of samples are not comparable".to_owned(),
                );
            }
            let stretch = before.elapsed.zip(after.elapsed).map_or(0.0, |(before, after)| (after - before).abs());
            let unexplained = stretch - profile.total().difference().abs();
            let shows_waits = profile.functions.iter().any(|function| function.is_wait);
            if profile.unit == Unit::Nanoseconds && !shows_waits && unexplained > before.elapsed.unwrap_or(0.0) / 4.0 {
                notes.push(
                    "the elapsed time changed more than this event did; `record --wall` compares waiting too"
                        .to_owned(),
                );
            }
        }
        for (side, facts) in SIDE_NAMES.iter().zip([before, after]) {
            notes.extend(Trust::new(&facts.problems, Severity::Warning).lines().map(|line| format!("{side}: {line}")));
        }
        notes
    }
}

/// The call paths at which changes arise, the largest first.
fn origins(profile: &ProfileDifference) -> Vec<(NodeId, Change)> {
    let mut origins: Vec<_> = profile.paths.origins().collect();
    origins.sort_by(|a, b| b.1.difference().abs().total_cmp(&a.1.difference().abs()));
    origins
}

fn amount(value: f64, unit: &Unit) -> String {
    units::amount(value.round() as i64, unit)
}

/// `+1.25 s`
fn signed(change: Change, unit: &Unit) -> String {
    format!("{}{}", if change.difference() >= 0.5 { "+" } else { "" }, amount(change.difference(), unit))
}

/// `+12.5%`, `new` or `gone`
fn relative(change: Change) -> String {
    match (change.before == 0.0, change.after == 0.0) {
        (true, true) => "-".to_owned(),
        (true, false) => "new".to_owned(),
        (false, true) => "gone".to_owned(),
        (false, false) => format!("{:+.1}%", 100.0 * change.difference() / change.before.abs()),
    }
}

/// `400 ms → 640 ms (+240 ms, +60.0%), beyond the noise of ±90.0 ms`
fn sentence(change: Change, unit: &Unit) -> String {
    let [before, after, noise] = [change.before, change.after, change.noise].map(|value| amount(value, unit));
    let verdict = if change.is_significant() { "beyond" } else { "within" };
    format!("{before} → {after} ({}, {}), {verdict} the noise of ±{noise}", signed(change, unit), relative(change))
}

/// One line that says what grew and by how much.
pub fn describe_regression(regression: &Regression) -> String {
    format!("{}: {}", regression.name, sentence(regression.change, &regression.unit))
}
