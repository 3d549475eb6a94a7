//! How much of a profile rests on cut stacks and unnamed frames.

use std::cmp::Reverse;

use proftrace_model::{
    CUT_STACK_ROOT, Id, LocationId, ModuleId, ModuleKind, Problems, Profile, Recording, Severity, StackEnd, StackId,
    Table, map_in_order,
};

use crate::{Cost, StackCosts};

const STACKS_PER_PART: usize = 1 << 15;
/// Below this share of the samples a fault cannot change a conclusion, so only `info` and JSON list it.
const NOTICEABLE_SHARE: f64 = 0.005;
/// A stripped C library leaves one start-up frame unnamed in every stack, which should not count as a fault.
const NOTICEABLE_SHARE_OF_CALLERS: f64 = 0.3;

/// Returns the recording's problems together with those of the given samples.
pub fn audit(recording: &Recording, costs: &StackCosts) -> Problems {
    let mut problems = recording.problems.clone();
    let samples = costs.iter().map(|cost| cost.samples.unsigned_abs() as f64).sum();
    count_cut_stacks(recording, costs, samples, &mut problems);
    count_unnamed_frames(recording, costs, samples, &mut problems);
    problems
}

fn severity(noticeable: bool) -> Severity {
    if noticeable { Severity::Warning } else { Severity::Note }
}

fn count_cut_stacks(recording: &Recording, costs: &StackCosts, samples: f64, problems: &mut Problems) {
    let mut by_end = [0_u64; StackEnd::ALL.len()];
    for (stack, cost) in costs.entries() {
        let count = &mut by_end[recording.profile.stacks.end(stack) as usize];
        *count = count.saturating_add(cost.samples.unsigned_abs());
    }
    let mut causes: Vec<_> =
        StackEnd::ALL.into_iter().zip(by_end).filter(|&(end, count)| end.is_cut() && count > 0).collect();
    causes.sort_by_key(|&(_, count)| Reverse(count));
    let cut = causes.iter().fold(0_u64, |sum, cause| sum.saturating_add(cause.1));
    problems.add(severity(cut as f64 >= NOTICEABLE_SHARE * samples), "cut_stacks", cut, || {
        let causes: Vec<_> = causes.iter().map(|&(end, count)| format!("{count} {}", cause_and_cure(end))).collect();
        format!(
            "{:.1}% of the stacks lack their outer callers and lie under {CUT_STACK_ROOT}: {}",
            100.0 * cut as f64 / samples,
            causes.join("; ")
        )
    });
}

fn cause_and_cure(end: StackEnd) -> &'static str {
    match end {
        StackEnd::OutOfBytes => {
            "ran out of copied stack (record with --call-graph dwarf,65528, or with frame pointers)"
        }
        StackEnd::MissingBinary => "entered a binary that was not found (give its folder with --sympath)",
        StackEnd::TooDeep => {
            "reached the recorder's depth limit (raise kernel.perf_event_max_stack, or record with --call-graph dwarf)"
        }
        StackEnd::Failed => "were given up by the recorder's unwinder (check that the binaries have unwind tables)",
        _ => "reached code without unwind rules (build it with -fasynchronous-unwind-tables or frame pointers)",
    }
}

/// Each is counted once for every sample.
struct Unnamed {
    /// Named or not.
    frames: f64,
    leaves: f64,
    affected: f64,
    by_module: Table<ModuleId, f64>,
}

impl Unnamed {
    fn new(profile: &Profile) -> Self {
        Self { frames: 0.0, leaves: 0.0, affected: 0.0, by_module: vec![0.0; profile.modules.len()].into() }
    }

    fn add(&mut self, other: &Self) {
        self.frames += other.frames;
        self.leaves += other.leaves;
        self.affected += other.affected;
        self.by_module.iter_mut().zip(other.by_module.iter()).for_each(|(sum, more)| *sum += more);
    }
}

fn count_unnamed_frames(recording: &Recording, costs: &StackCosts, samples: f64, problems: &mut Problems) {
    let profile = &recording.profile;
    let is_unnamed = |location| profile.functions[profile.frames(location)[0].function].unnamed;
    let unnamed: Table<LocationId, bool> = profile.locations.ids().map(is_unnamed).collect();
    if !unnamed.contains(&true) {
        return;
    }
    let count_part = |(part, costs): (usize, &[Cost])| {
        let mut sums = Unnamed::new(profile);
        for (stack, cost) in (part * STACKS_PER_PART..).zip(costs).filter(|(_, cost)| cost.samples != 0) {
            let (locations, count) = (&profile.stacks[StackId::from_index(stack)], cost.samples.unsigned_abs() as f64);
            sums.frames += count * locations.len() as f64;
            let Some(first) = locations.iter().position(|&location| unnamed[location]) else { continue };
            sums.affected += count;
            sums.leaves += if first == 0 { count } else { 0.0 };
            for &location in locations[first..].iter().filter(|&&location| unnamed[location]) {
                sums.by_module[profile.locations[location].module] += count;
            }
        }
        sums
    };
    let mut sums = Unnamed::new(profile);
    map_in_order(costs.chunks(STACKS_PER_PART).enumerate(), count_part, |part| sums.add(&part));
    let Unnamed { frames, leaves, affected, by_module } = sums;
    let noticeable =
        leaves >= NOTICEABLE_SHARE * samples || by_module.iter().sum::<f64>() >= NOTICEABLE_SHARE_OF_CALLERS * frames;
    problems.add(severity(noticeable), "unnamed_frames", affected as u64, || {
        let mut worst: Vec<_> = by_module.entries().filter(|(_, count)| **count > 0.0).collect();
        worst.sort_by(|a, b| b.1.total_cmp(a.1));
        let names: Vec<_> = worst.iter().take(3).map(|&(module, _)| profile.modules[module].name()).collect();
        let cure = match profile.modules[worst[0].0].kind {
            _ if worst[0].0 == ModuleId::UNKNOWN => "they lie in no known mapping, as happens when frame-pointer stacks cross code built without frame pointers",
            ModuleKind::Anonymous => "that is generated code, so have the runtime write a perf map or a jitdump",
            _ => "give unstripped binaries or debug files with --sympath; `proftrace info` says where it looked",
        };
        format!(
            "{:.1}% of the samples have a frame without a name, and in {:.1}% it is the innermost, mostly in {}; {cure}",
            100.0 * affected / samples,
            100.0 * leaves / samples,
            names.join(", "),
        )
    });
}
