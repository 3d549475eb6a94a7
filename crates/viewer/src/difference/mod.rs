//! Answers about a comparison, for any event and task that its runs have.

mod events;
mod tasks;
mod trees;

use std::borrow::Cow;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use proftrace_analysis::Measure;
use proftrace_analysis::diff::{Comparison, Difference, InvertedPaths, ProfileDifference, Side};
use proftrace_model::{Recording, Selection};
use proftrace_report::diff::DiffReport;
use serde_json::{Value, json};

use self::events::SharedEvent;
use self::tasks::NamedTasks;
use self::trees::{Inverted, figures};
use crate::api::{Answer, Question, to_json};
use crate::profile::{EventChoice, Flame, FlameAnswer, FlameQuestion, Scope};

const NO_STACKS: &str = "A flame graph needs stacks or slices on both sides.";

/// One recording of a comparison.
pub struct Run {
    pub side: Side,
    /// What to call it in a message.
    pub name: String,
    pub recording: Recording,
    /// The event that it would show on its own, if it has any.
    pub measure: Option<Measure>,
}

pub struct Compared {
    names: [String; 2],
    runs: Vec<Run>,
    events: Vec<SharedEvent>,
    tasks: NamedTasks,
    /// Questions about one scope come together, and all wait for the first to compare it.
    latest: Mutex<Option<(Scope, Arc<Changes>)>>,
}

/// What changed within one scope.
struct Changes {
    difference: Difference,
    top_down: OnceLock<Flame>,
    inverted: OnceLock<(InvertedPaths, Flame)>,
}

impl Compared {
    pub fn new(names: [String; 2], runs: Vec<Run>) -> Result<Self, String> {
        let (events, tasks) = (events::shared(&runs)?, NamedTasks::new(&runs));
        let compared = Self { names, runs, events, tasks, latest: Mutex::default() };
        compared.changes(Scope::default())?.difference.check().map_err(|error| error.to_string())?;
        Ok(compared)
    }

    pub fn events(&self) -> Vec<EventChoice> {
        self.events.iter().map(|event| EventChoice::new(event.name.clone(), &event.unit, false)).collect()
    }

    pub fn answer(&self, question: Question) -> Answer {
        match question {
            Question::Tasks { scope } => to_json(self.tasks.offered(&self.runs, self.measures(scope)?)),
            Question::Flame(question) => to_json(self.changes(question.scope)?.flame(&question)?),
            Question::Calls { scope, function } => to_json(calls(self.changes(scope)?.profile()?, &function)),
            Question::Difference { scope } => {
                let difference = &self.changes(scope)?.difference;
                to_json(DiffReport { difference, names: self.names.clone(), limit: usize::MAX, all: true })
            }
            _ => Err("A comparison has no such view.".to_owned()),
        }
    }

    /// One for each run, or none if the sides share no samples.
    fn measures(&self, scope: Scope) -> Result<&[Measure], String> {
        match self.events.get(scope.event) {
            Some(event) => Ok(&event.measures),
            None if self.events.is_empty() => Ok(&[]),
            None => Err("The recordings have no such event.".to_owned()),
        }
    }

    fn changes(&self, scope: Scope) -> Result<Arc<Changes>, String> {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, changes)) = latest.as_ref().filter(|latest| latest.0 == scope) {
            return Ok(changes.clone());
        }
        let (measures, mut comparison) = (self.measures(scope)?, Comparison::default());
        *latest = None;
        for (index, run) in self.runs.iter().enumerate() {
            let mut recording = Cow::Borrowed(&run.recording);
            if scope.process.is_some() || scope.thread.is_some() {
                recording.to_mut().narrow(&Selection { window: None, threads: Some(self.tasks.kept(index, scope)) });
            }
            comparison.add(run.side, &recording, measures.get(index));
        }
        let changes = Changes { difference: comparison.finish(), top_down: OnceLock::new(), inverted: OnceLock::new() };
        Ok(latest.insert((scope, Arc::new(changes))).1.clone())
    }
}

impl Changes {
    fn profile(&self) -> Result<&ProfileDifference, &'static str> {
        self.difference.profile.as_ref().ok_or(NO_STACKS)
    }

    fn flame(&self, question: &FlameQuestion) -> Result<FlameAnswer, String> {
        let paths = &self.profile()?.paths;
        if question.inverted {
            let (inverted, flame) = self.inverted.get_or_init(|| {
                let inverted = paths.inverted();
                let flame = Flame::new(&Inverted(paths, &inverted));
                (inverted, flame)
            });
            Ok(flame.answer(&Inverted(paths, inverted), question))
        } else {
            Ok(self.top_down.get_or_init(|| Flame::new(paths)).answer(paths, question))
        }
    }
}

fn calls(profile: &ProfileDifference, function: &str) -> Value {
    let row = profile.functions.iter().find(|row| row.name == function);
    let [own, total] = row.map(|row| [row.own, row.total]).unwrap_or_default().map(figures);
    let [callers, callees] = profile
        .paths
        .neighbours(function)
        .map(|calls| calls.into_iter().map(|(name, change)| (name, figures(change))).collect::<Vec<_>>());
    json!({"own": own, "total": total, "callers": callers, "callees": callees})
}
