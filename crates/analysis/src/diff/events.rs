//! Finding the event that two recordings have in common.

use proftrace_model::{Format, Profile, Recording, Unit};

use crate::{Measure, Weight};

/// Beside the derived ones, the events whose nanoseconds are no CPU time. The first is Go's, for blocking.
const NOT_CPU_TIME: [&str; 2] = ["delay", crate::trace::SLICE_EVENT];
/// The letters that perf puts after an event's name, as in `cycles:ppp`.
const MODIFIERS: &str = "ukhIGHpPSDWe";

#[derive(Debug, thiserror::Error)]
#[error(
    "one side measures {0} and the other {1}, which cannot be compared; record both alike, name an event of both with --event, or compare numbers of samples with --weight samples"
)]
pub struct UnlikeEvents(String, String);

fn without_modifiers(event: &str) -> &str {
    let split = event.rsplit_once(':').filter(|(_, letters)| letters.chars().all(|letter| MODIFIERS.contains(letter)));
    split.map_or(event, |(name, _)| name)
}

/// perf's `cycles` is `cpu-cycles` to simpleperf and `hw-cpu-cycles` to hiperf.
fn plain_name(event: &str) -> &str {
    ["hw-", "sw-", "cpu-"].into_iter().fold(without_modifiers(event), str::trim_start_matches)
}

/// The measure of the named event in a profile whose own choice would be `default`.
pub fn same_event(profile: &Profile, default: &Measure, name: &str) -> Option<Measure> {
    if default.name(profile) == name {
        return Some(default.clone());
    }
    [name, without_modifiers(name)]
        .into_iter()
        .find_map(|name| Measure::choose(profile, Some(name), default.weight).ok())
}

/// Takes each side's own choice, and returns measures that can be compared: the first side's event if both have it,
/// else the second's, else two events that count the same thing under different names.
pub fn pair_measures(recordings: [&Recording; 2], defaults: [Measure; 2]) -> Result<[Measure; 2], UnlikeEvents> {
    let profiles = recordings.map(|recording| &recording.profile);
    let names = [0, 1].map(|side| defaults[side].name(profiles[side]));
    let units = |measures: &[Measure; 2]| [0, 1].map(|side| measures[side].unit(profiles[side]));
    let in_both = |name: &String| {
        let [before, after] = [0, 1].map(|side| same_event(profiles[side], &defaults[side], name));
        Some([before?, after?]).filter(|measures| matches!(units(measures), [before, after] if before == after))
    };
    if let Some(measures) = names.iter().find_map(in_both) {
        return Ok(measures);
    }
    let [before, after] = units(&defaults);
    let alike = match before {
        _ if before != after => false,
        _ if defaults[0].weight == Weight::Samples => true,
        Unit::Nanoseconds => [0, 1].into_iter().all(|side| {
            let event = &profiles[side].events[defaults[side].events[0]];
            !event.derived && !NOT_CPU_TIME.contains(&event.name.as_str())
        }),
        _ if plain_name(&names[0]) == plain_name(&names[1]) => true,
        // Folded stacks do not say what they count.
        _ => recordings.iter().any(|recording| recording.format == Format::Folded),
    };
    let [before, after] =
        [(&names[0], before), (&names[1], after)].map(|(name, unit)| format!("{name} ({})", unit.name()));
    if alike { Ok(defaults) } else { Err(UnlikeEvents(before, after)) }
}
