//! The events that every run of a comparison has.

use proftrace_analysis::Measure;
use proftrace_analysis::diff::{Side, pair_measures, same_event};
use proftrace_model::Unit;

use super::Run;

pub struct SharedEvent {
    pub name: String,
    pub unit: Unit,
    /// One for each run.
    pub measures: Vec<Measure>,
}

/// The event that `diff` would choose comes first.
pub fn shared(runs: &[Run]) -> Result<Vec<SharedEvent>, String> {
    let first_of = |side| runs.iter().find(|run| run.side == side).and_then(|run| Some((run, run.measure.clone()?)));
    let (Some(before), Some(after)) = (first_of(Side::Before), first_of(Side::After)) else { return Ok(Vec::new()) };
    let recordings = [&before.0.recording, &after.0.recording];
    let usual = pair_measures(recordings, [before.1, after.1]).map_err(|error| error.to_string())?;
    let profile = &recordings[0].profile;
    let mut events = vec![in_every_run(runs, [0, 1].map(|side| usual[side].name(&recordings[side].profile)))?];
    for (index, event) in profile.events.iter().enumerate() {
        if usual[0].events != [index] && !event.samples.is_empty() {
            events.extend(in_every_run(runs, [event.name.clone(), event.name.clone()]).ok());
        }
    }
    Ok(events)
}

/// `names` are the event's on each side.
fn in_every_run(runs: &[Run], names: [String; 2]) -> Result<SharedEvent, String> {
    let (mut unit, mut measures) = (None, Vec::new());
    for run in runs {
        let (profile, name) = (&run.recording.profile, &names[run.side as usize]);
        let measure = run.measure.as_ref().and_then(|own| same_event(profile, own, name));
        let measure = measure.filter(|found| *unit.get_or_insert_with(|| found.unit(profile)) == found.unit(profile));
        measures.push(
            measure.ok_or_else(|| format!("{}: it lacks the event {name}, which the other runs have", run.name))?,
        );
    }
    let [name, _] = names;
    Ok(SharedEvent { name, unit: unit.unwrap_or(Unit::Count), measures })
}
