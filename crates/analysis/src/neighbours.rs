//! The direct callers and callees of a function.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use proftrace_model::{Frame, FunctionId, LocationId, Profile, Recording, StackId, Table};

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
        let (mut own, mut total) = (Cost::default(), OncePerStack::default());
        let [mut callers, mut callees]: [BTreeMap<FunctionId, OncePerStack>; 2] = Default::default();
        visit_frames_of(profile, costs, functions, |Visit { stack, cost, caller, callee, .. }| {
            total.add(stack, cost);
            caller.into_iter().for_each(|caller| callers.entry(caller).or_default().add(stack, cost));
            match callee {
                Some(callee) => callees.entry(callee).or_default().add(stack, cost),
                None => own += cost,
            }
        });
        let [callers, callees] = [callers, callees].map(|sums| {
            let mut list: Vec<_> = sums.into_iter().map(|(function, sum)| (function, sum.cost)).collect();
            list.sort_by_key(|(_, cost)| Reverse(cost.weight.unsigned_abs()));
            list
        });
        Self { own, total: total.cost, callers, callees }
    }
}

/// One frame of a stack, with the functions on either side.
pub(crate) struct Visit {
    pub stack: StackId,
    pub cost: Cost,
    pub frame: Frame,
    pub caller: Option<FunctionId>,
    pub callee: Option<FunctionId>,
}

/// Visits each frame of these functions in the stacks that have a cost, one stack after another.
pub(crate) fn visit_frames_of(
    profile: &Profile,
    costs: &StackCosts,
    functions: &[FunctionId],
    mut visit: impl FnMut(Visit),
) {
    let is_wanted = |frame: &Frame| functions.contains(&frame.function);
    let has_wanted: Table<LocationId, bool> =
        profile.locations.ids().map(|id| profile.frames(id).iter().any(is_wanted)).collect();
    for (stack, &cost) in costs.entries().filter(|(_, cost)| !cost.is_zero()) {
        let locations = &profile.stacks[stack];
        let frames_at = |depth: usize| locations.get(depth).map_or(&[][..], |&location| profile.frames(location));
        for depth in (0..locations.len()).filter(|&depth| has_wanted[locations[depth]]) {
            let frames = frames_at(depth);
            for (index, &frame) in frames.iter().enumerate().filter(|(_, frame)| is_wanted(frame)) {
                let caller = frames.get(index + 1).or_else(|| frames_at(depth + 1).first());
                let callee = frames[..index].last().or_else(|| frames_at(depth.checked_sub(1)?).last());
                let [caller, callee] = [caller, callee].map(|frame| frame.map(|frame| frame.function));
                visit(Visit { stack, cost, frame, caller, callee });
            }
        }
    }
}

/// A sum to which a stack adds once, however deep it recurses.
#[derive(Default)]
pub(crate) struct OncePerStack {
    pub cost: Cost,
    last: Option<StackId>,
}

impl OncePerStack {
    pub fn add(&mut self, stack: StackId, cost: Cost) {
        if self.last.replace(stack) != Some(stack) {
            self.cost += cost;
        }
    }
}
