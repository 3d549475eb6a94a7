//! What changed between two sets of runs.
//!
//! A [`Comparison`] takes one recording at a time and keeps only its sums, under names that survive a rebuild. It ends
//! as a [`Difference`], in which every amount is a [`Change`] that knows how much of it could be noise.

mod callers;
mod events;
mod names;
mod noise;
mod paths;
mod paths_builder;
mod timeline;

use proftrace_model::{Problems, Recording, Sampling, Unit, WALL_EVENT, WaitKind};

pub use self::callers::{InvertedNode, InvertedPaths};
pub use self::events::{UnlikeEvents, pair_measures, same_event};
pub use self::names::Families;
pub use self::noise::Change;
use self::noise::{Reading, Summary};
pub use self::paths::{FunctionChange, PathNode, Paths};
use self::paths_builder::PathsBuilder;
pub use self::timeline::SpanChange;
use self::timeline::{SLEEPING, SpanTable};
use crate::trace::SLICE_EVENT;
use crate::{Measure, NodeId, StackCosts, audit};

/// Whether a frame is one of the markers that end a stack whose thread was off the CPU.
fn is_wait(name: &str) -> bool {
    WaitKind::ALL.iter().any(|kind| kind.frame_name() == name)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Before,
    After,
}

/// What is known of one side as a whole.
#[derive(Clone, Debug, Default)]
pub struct SideFacts {
    pub runs: usize,
    /// Empty if the side has no samples to compare.
    pub event: String,
    pub sampling: Sampling,
    /// The mean nanoseconds from the first recorded moment to the last, if the files have times.
    pub elapsed: Option<f64>,
    pub problems: Problems,
}

#[derive(Default)]
pub struct Comparison {
    sides: [SideFacts; 2],
    elapsed: [Summary; 2],
    unit: Option<Unit>,
    paths: PathsBuilder,
    slices: SpanTable,
    thread_states: SpanTable,
}

impl Comparison {
    /// Adds one run. Either every run has a measure, of one unit, or none has.
    pub fn add(&mut self, side: Side, recording: &Recording, measure: Option<&Measure>) {
        let (profile, facts) = (&recording.profile, &mut self.sides[side as usize]);
        facts.runs += 1;
        if let Some(span) = recording.span.as_ref().filter(|span| !span.is_empty()) {
            self.elapsed[side as usize].add(Reading::exact(span.end as f64 - span.start as f64));
            facts.elapsed = Some(self.elapsed[side as usize].mean());
        }
        self.slices.add_slices(side, recording);
        // Its waits say the same by stack, and its scheduling events show other programs' threads only in glimpses.
        if !profile.events.iter().any(|event| event.name == WALL_EVENT) {
            self.thread_states.add_thread_states(side, recording);
        }
        let Some(measure) = measure else { return facts.problems.merge(recording.problems.clone()) };
        let costs = measure.by_stack(profile);
        (facts.event, facts.sampling) = (measure.name(profile), profile.events[measure.events[0]].sampling);
        self.unit = Some(measure.unit(profile));
        let is_timed = measure.unit(profile) == Unit::Nanoseconds && [SLICE_EVENT, "off-cpu"].contains(&&*facts.event);
        let period = || (!is_timed).then(|| typical_period(recording, measure, &costs));
        let add_paths = || self.paths.add(side, recording, &costs, period());
        facts.problems.merge(rayon::join(add_paths, || audit(recording, &costs)).1);
    }

    /// Call it once each side has a run.
    pub fn finish(self) -> Difference {
        let elapsed = self.sides.iter().filter_map(|side| side.elapsed).reduce(f64::max).unwrap_or(f64::INFINITY);
        let profile = self.unit.map(|unit| {
            let (paths, mut functions) =
                self.paths.finish(if unit == Unit::Nanoseconds { elapsed } else { f64::INFINITY });
            let size = |function: &FunctionChange| {
                let [own, total] = [function.own, function.total].map(|change| change.difference().abs());
                [if function.own.is_significant() { own } else { 0.0 }, total]
            };
            let larger_first = |a: &_, b: &_| size(b).partial_cmp(&size(a)).unwrap_or(std::cmp::Ordering::Equal);
            functions.sort_by(|a, b| larger_first(a, b).then_with(|| a.name.cmp(&b.name)));
            ProfileDifference { unit, paths, functions }
        });
        let [slices, thread_states] = [self.slices, self.thread_states].map(|table| {
            let mut rows = table.finish(elapsed);
            // A side without any is a file of another kind, not a run in which nothing happened.
            if [0, 1].iter().any(|&side| rows.iter().all(|row| row.counts[side] == 0.0)) {
                rows.clear();
            }
            rows.sort_by(|a, b| b.time.difference().abs().total_cmp(&a.time.difference().abs()));
            rows
        });
        Difference { sides: self.sides, profile, slices, thread_states }
    }
}

/// What a sample is worth, with heavy samples counting for more, as they do in the uncertainty of a sum.
fn typical_period(recording: &Recording, measure: &Measure, costs: &StackCosts) -> f64 {
    let profile = &recording.profile;
    let waits: Vec<_> = profile.functions.iter().map(|function| is_wait(&recording.strings[function.name])).collect();
    let ends_in_wait =
        |stack| profile.stacks[stack].first().is_some_and(|&leaf| waits[profile.frames(leaf)[0].function.0 as usize]);
    let has_waits = waits.contains(&true);
    let is_sampled: Vec<_> = costs.ids().map(|stack| !(has_waits && ends_in_wait(stack))).collect();
    let (mut squares, mut sum) = (0.0, 0.0);
    for (_, cost) in measure.samples(profile).filter(|(sample, _)| is_sampled[sample.stack.0 as usize]) {
        let weight = (cost.weight as f64).abs();
        squares += weight * weight / (cost.samples as f64).abs().max(1.0);
        sum += weight;
    }
    squares / f64::max(sum, 1.0)
}

#[derive(Clone, Debug)]
pub struct ProfileDifference {
    pub unit: Unit,
    pub paths: Paths,
    /// Every function of either side, first those whose own cost changed, then by the change in total.
    pub functions: Vec<FunctionChange>,
}

impl ProfileDifference {
    pub fn total(&self) -> Change {
        self.paths.total(NodeId::ROOT)
    }
}

#[derive(Clone, Debug)]
pub struct Difference {
    /// Before, then after.
    pub sides: [SideFacts; 2],
    pub profile: Option<ProfileDifference>,
    /// In nanoseconds, the largest change first.
    pub slices: Vec<SpanChange>,
    pub thread_states: Vec<SpanChange>,
}

/// Something that grew by more than noise explains.
#[derive(Clone, Debug)]
pub struct Regression {
    pub name: String,
    pub change: Change,
    pub unit: Unit,
    /// What the growth is a share of: the total before, or for a trace the length of the run before.
    pub whole: f64,
}

#[derive(Debug, thiserror::Error)]
#[error("there is nothing to compare: both sides need samples, or both slices, or both scheduling events")]
pub struct NothingToCompare;

impl Difference {
    pub fn check(&self) -> Result<(), NothingToCompare> {
        let is_empty = self.profile.is_none() && self.slices.is_empty() && self.thread_states.is_empty();
        if is_empty { Err(NothingToCompare) } else { Ok(()) }
    }

    /// The total, functions, waits, slices and thread states that grew. Sleeping longer is no regression in a trace,
    /// where it is what a thread does once its work gets faster.
    pub fn regressions(&self) -> Vec<Regression> {
        let mut all = Vec::new();
        if let Some(profile) = &self.profile {
            let functions = profile.functions.iter().map(|function| (function.name.as_str(), function.total));
            all.extend([("the total", profile.total())].into_iter().chain(functions).map(|(name, change)| {
                Regression { name: name.to_owned(), change, unit: profile.unit.clone(), whole: profile.total().before }
            }));
        }
        all.extend(self.slices.iter().chain(&self.thread_states).filter(|row| row.state != SLEEPING).map(|row| {
            Regression {
                name: if row.state.is_empty() { row.name.clone() } else { format!("{} ({})", row.name, row.state) },
                change: row.time,
                unit: Unit::Nanoseconds,
                whole: self.sides[0].elapsed.unwrap_or(0.0),
            }
        }));
        all.retain(|row| row.change.is_significant() && row.change.difference() > 0.0);
        all
    }
}
