//! The questions that the page asks. `web/api.js` has the types of their answers.

use std::sync::{Arc, OnceLock};

use proftrace_analysis::Measure;
use proftrace_analysis::annotate::SourceSearch;
use proftrace_model::{Nanos, Recording};
use proftrace_report::Info;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::difference::{Compared, Run};
use crate::profile::{FlameQuestion, Profiles, Scope};
use crate::timeline::{Item, MarksQuestion, Timeline};

/// The JSON of an answer, or a message for the user.
pub type Answer = Result<String, String>;

#[derive(Debug, Deserialize)]
#[serde(tag = "ask", rename_all = "lowercase")]
pub enum Question {
    Overview,
    About,
    Tasks {
        scope: Scope,
    },
    Flame(FlameQuestion),
    Functions {
        scope: Scope,
        search: String,
        limit: usize,
    },
    Calls {
        scope: Scope,
        function: String,
    },
    Source {
        scope: Scope,
        function: String,
    },
    Outline,
    Running {
        range: [Nanos; 2],
    },
    Marks(MarksQuestion),
    Details {
        item: Item,
    },
    Find {
        text: String,
        from: Option<Item>,
        backwards: bool,
    },
    Difference {
        scope: Scope,
    },
    Tables,
    #[cfg_attr(not(feature = "sql"), expect(dead_code, reason = "it is refused unread"))]
    Sql {
        text: String,
    },
}

/// One recording, and how the user asked to see it.
pub struct Opened {
    pub title: String,
    pub recording: Recording,
    /// The event to show first, if the recording has any.
    pub measure: Option<Measure>,
    /// `None` shows no source text.
    pub sources: Option<SourceSearch>,
}

pub struct Viewer {
    title: String,
    pub(crate) subject: Subject,
}

pub(crate) enum Subject {
    Single(Box<Single>),
    Compared(Box<Compared>),
}

pub(crate) struct Single {
    recording: Arc<Recording>,
    pub profiles: Profiles,
    timeline: OnceLock<Timeline>,
    #[cfg(feature = "sql")]
    sql: crate::sql::Sql,
}

impl Viewer {
    pub fn of_recording(Opened { title, recording, measure, sources }: Opened) -> Self {
        let recording = Arc::new(recording);
        let single = Single {
            profiles: Profiles::new(recording.clone(), measure, sources),
            timeline: OnceLock::new(),
            #[cfg(feature = "sql")]
            sql: crate::sql::Sql::new(recording.clone()),
            recording,
        };
        Self { title, subject: Subject::Single(Box::new(single)) }
    }

    /// `names` are what the user called the two sides.
    pub fn of_runs(names: [String; 2], runs: Vec<Run>) -> Result<Self, String> {
        Ok(Self { title: names.join(" → "), subject: Subject::Compared(Box::new(Compared::new(names, runs)?)) })
    }

    pub fn has_stacks(&self) -> bool {
        match &self.subject {
            Subject::Single(single) => !single.profiles.events().is_empty(),
            Subject::Compared(compared) => !compared.events().is_empty(),
        }
    }

    /// Does the work for the first picture, which can go on while the browser starts.
    pub(crate) fn prepare(&self) {
        if let Subject::Single(single) = &self.subject {
            std::thread::scope(|threads| {
                threads.spawn(|| single.timeline());
                single.profiles.prepare();
            });
        }
    }

    pub(crate) fn answer(&self, question: Question) -> Answer {
        match (&self.subject, question) {
            (Subject::Single(single), Question::Overview) => to_json(json!({
                "title": self.title,
                "events": single.profiles.events(),
                "duration": single.duration(),
                "traced": !single.recording.trace.is_empty() && single.recording.wall.spans.is_empty(),
                "compared": false,
            })),
            (Subject::Compared(compared), Question::Overview) => to_json(json!({
                "title": self.title, "events": compared.events(), "duration": null, "traced": false, "compared": true,
            })),
            (Subject::Single(single), question) => single.answer(question),
            (Subject::Compared(compared), question) => compared.answer(question),
        }
    }
}

impl Single {
    fn timeline(&self) -> &Timeline {
        self.timeline.get_or_init(|| Timeline::new(self.recording.clone()))
    }

    /// `None` if nothing in the recording has a time.
    fn duration(&self) -> Option<Nanos> {
        let Recording { trace, profile, span, .. } = &*self.recording;
        let is_timed = !trace.is_empty() || profile.events.iter().any(|event| event.timed && !event.samples.is_empty());
        span.as_ref().filter(|_| is_timed).map(|span| span.end.saturating_sub(span.start))
    }

    fn answer(&self, question: Question) -> Answer {
        match question {
            Question::About => {
                let mut info = json!(Info::new(&self.recording));
                // The page does not show where symbols were looked for, so an exported one must not carry those paths.
                info["unnamed_modules"].take();
                info["gaps"].take();
                to_json(info)
            }
            Question::Tasks { scope } => to_json(self.profiles.tasks(scope)?),
            Question::Flame(question) => to_json(self.profiles.flame(&question)?),
            Question::Functions { scope, search, limit } => {
                to_json(self.profiles.sums(scope)?.functions(&search, limit))
            }
            Question::Calls { scope, function } => to_json(self.profiles.sums(scope)?.calls(&function)),
            Question::Source { scope, function } => to_json(self.profiles.source(scope, &function)?),
            Question::Outline => to_json(self.timeline().outline()),
            Question::Running { range } => to_json(self.timeline().running(range)),
            Question::Marks(question) => to_json(self.timeline().marks(&question)),
            Question::Details { item } => to_json(self.timeline().details(item).ok_or("There is no such item.")?),
            Question::Find { text, from, backwards } => to_json(self.timeline().find(&text, from, backwards)),
            #[cfg(feature = "sql")]
            Question::Tables => to_json(self.sql.tables()),
            #[cfg(feature = "sql")]
            Question::Sql { text } => to_json(self.sql.run(&text, self.timeline())?),
            #[cfg(not(feature = "sql"))]
            Question::Tables | Question::Sql { .. } => Err(NO_SQL.to_owned()),
            Question::Overview | Question::Difference { .. } => Err("One recording has no such view.".to_owned()),
        }
    }
}

#[cfg(not(feature = "sql"))]
const NO_SQL: &str = "This proftrace was built without SQL. Build it with --features sql to query a recording.";

pub fn to_json(answer: impl Serialize) -> Answer {
    serde_json::to_string(&answer).map_err(|error| error.to_string())
}

/// What the page receives: the answer, or an object whose only key is `error`.
pub fn reply(answer: Answer) -> String {
    answer.unwrap_or_else(|message| json!({ "error": message }).to_string())
}
