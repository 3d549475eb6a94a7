//! The direct callers and callees of a function.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use proftrace_model::{FunctionId, Profile, Recording};

use crate::{Cost, StackCosts};

/// Finds the functions that a user means: those of exactly that name, or else those that have it as their last path
/// segment (`run` for `app::Worker::run(int)`), or else those that contain it.
pub fn find_functions(recording: &Recording, wanted: &str) -> Vec<FunctionId> {
    let is_last_segment = |name: &str| {
        name.match_indices(wanted).any(|(at, _)| {
            let (before, after) = (&name[..at], &name[at + wanted.len()..]);
            (before.is_empty() || before.ends_with([':', '.', ' ']))
                && (after.is_empty() || after.starts_with(['(', '<', ' ']))
        })
    };
    let tests: [&dyn Fn(&str) -> bool; 3] = [&|name| name == wanted, &is_last_segment, &|name| name.contains(wanted)];
    let functions = &recording.profile.functions;
    let matching = |test: &&dyn Fn(&str) -> bool| {
        functions.ids().filter(|&id| test(&recording.strings[functions[id].name])).collect::<Vec<_>>()
    };
    tests.iter().map(matching).find(|found| !found.is_empty()).unwrap_or_default()
}

#[derive(Clone, Debug, Default)]
pub struct Neighbours {
    pub own: Cost,
    pub total: Cost,
    /// Each with the cost of the samples in which that call is on the stack, largest first.
    pub callers: Vec<(FunctionId, Cost)>,
    pub callees: Vec<(FunctionId, Cost)>,
}

impl Neighbours {
    /// Takes `functions` as one, which suits a name that several modules define.
    pub fn of(profile: &Profile, costs: &StackCosts, functions: &[FunctionId]) -> Self {
        let is_wanted = |function: FunctionId| functions.contains(&function);
        let has_wanted: Vec<bool> = profile
            .locations
            .ids()
            .map(|id| profile.frames(id).iter().any(|frame| is_wanted(frame.function)))
            .collect();
        let mut result = Self::default();
        let (mut callers, mut callees) = (BTreeMap::new(), BTreeMap::new());
        let mut path = Vec::new();
        for (stack, &cost) in costs.entries() {
            let locations = &profile.stacks[stack];
            if cost.is_zero() || !locations.iter().any(|location| has_wanted[location.0 as usize]) {
                continue;
            }
            path.clear();
            path.extend(locations.iter().flat_map(|&location| profile.frames(location)).map(|frame| frame.function));
            result.total += cost;
            if is_wanted(path[0]) {
                result.own += cost;
            }
            for call in path.windows(2) {
                for (wanted, other, sums) in [(call[0], call[1], &mut callers), (call[1], call[0], &mut callees)] {
                    if is_wanted(wanted) {
                        let (sum, counted) = sums.entry(other).or_insert((Cost::default(), None));
                        if counted.replace(stack) != Some(stack) {
                            *sum += cost;
                        }
                    }
                }
            }
        }
        [result.callers, result.callees] = [callers, callees].map(|sums| {
            let mut list: Vec<_> = sums.into_iter().map(|(function, (cost, _))| (function, cost)).collect();
            list.sort_by_key(|(_, cost)| Reverse(cost.weight.unsigned_abs()));
            list
        });
        result
    }
}
