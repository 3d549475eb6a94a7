//! Where the samples of one event fell.

mod calls;
mod rows;
mod tree;

use std::fmt;

use proftrace_analysis::{Cost, Direction, Measure, audit};
use proftrace_model::{Problems, Recording, Sampling, Unit};
use serde::Serialize;

pub use self::calls::{ViewError, choose_function};
pub use self::rows::Grouping;
use crate::table::printable;
use crate::units;

/// The longest name that a terminal table shows whole.
const NAME_WIDTH: usize = 100;

#[derive(Clone, Debug)]
pub enum View {
    Table {
        grouping: Grouping,
        by_total: bool,
    },
    /// Branches below `min_percent` of the total are left out.
    Tree {
        direction: Direction,
        min_percent: f64,
    },
    Calls {
        function: String,
        callers: bool,
        callees: bool,
    },
}

impl Default for View {
    fn default() -> Self {
        Self::Table { grouping: Grouping::Function, by_total: false }
    }
}

#[derive(Debug, Serialize)]
pub struct ProfileReport {
    pub event: String,
    #[serde(flatten)]
    scale: Scale,
    samples: i64,
    #[serde(skip)]
    sampling: Sampling,
    other_events: Vec<OtherEvent>,
    #[serde(flatten)]
    body: Body,
    #[serde(skip)]
    pub(crate) problems: Problems,
}

#[derive(Debug, Serialize)]
struct OtherEvent {
    name: String,
    samples: i64,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
enum Body {
    Table(rows::Rows),
    Tree(tree::Tree),
    Calls(calls::Calls),
}

/// What values are measured in and against.
#[derive(Debug, Serialize)]
struct Scale {
    #[serde(serialize_with = "units::serialize_unit")]
    unit: Unit,
    total: i64,
}

impl Scale {
    /// A value as a share and as an amount.
    fn cells(&self, value: i64) -> [String; 2] {
        [units::percent(value, self.total), units::amount(value, &self.unit)]
    }
}

impl ProfileReport {
    /// `limit` is the most rows that a table shows.
    pub fn new(recording: &Recording, measure: &Measure, view: &View, limit: usize) -> Result<Self, ViewError> {
        let profile = &recording.profile;
        let costs = measure.by_stack(profile);
        let (body, problems) = rayon::join(
            || match *view {
                View::Table { grouping, by_total } => {
                    Ok(Body::Table(rows::Rows::new(recording, measure, &costs, grouping, by_total, limit)))
                }
                View::Tree { direction, min_percent } => {
                    Ok(Body::Tree(tree::Tree::new(recording, &costs, direction, min_percent)))
                }
                View::Calls { ref function, callers, callees } => {
                    calls::Calls::new(recording, &costs, function, [callers, callees], limit).map(Body::Calls)
                }
            },
            || audit(recording, &costs),
        );
        let total: Cost = costs.iter().copied().sum();
        let others = profile.events.iter().enumerate().filter(|(index, _)| !measure.events.contains(index));
        Ok(Self {
            event: measure.name(profile),
            scale: Scale { unit: measure.unit(profile), total: total.weight },
            samples: total.samples,
            sampling: profile.events[measure.events[0]].sampling,
            other_events: others
                .map(|(_, event)| OtherEvent { name: event.name.clone(), samples: event.samples.total_count() })
                .collect(),
            body: body?,
            problems,
        })
    }

    fn write_other_events(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 8;
        let mut others: Vec<_> = self.other_events.iter().collect();
        others.sort_by_key(|other| other.samples == 0);
        let listed = others
            .iter()
            .take(SHOWN)
            .map(|other| format!("{} ({} samples)", printable(&other.name), units::count(other.samples)));
        let more = (others.len() > SHOWN).then(|| format!("and {} more that `info` lists", others.len() - SHOWN));
        writeln!(out, "Other events, shown with --event: {}", listed.chain(more).collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Display for ProfileReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: ", printable(&self.event))?;
        if self.scale.total != self.samples || self.scale.unit != Unit::Count {
            let counted = if self.scale.unit == Unit::Count { " events" } else { "" };
            write!(out, "{}{counted} in ", units::amount(self.scale.total, &self.scale.unit))?;
        }
        write!(out, "{} sample{}", units::count(self.samples), if self.samples == 1 { "" } else { "s" })?;
        match self.sampling {
            Sampling::Frequency(hertz) => writeln!(out, " at {} Hz", units::count(hertz))?,
            _ => writeln!(out)?,
        }
        if !self.other_events.is_empty() {
            self.write_other_events(out)?;
        }
        match &self.body {
            _ if self.samples == 0 && self.scale.total == 0 => Ok(()),
            Body::Table(rows) => rows.write(&self.scale, out),
            Body::Tree(tree) => tree.write(&self.scale, out),
            Body::Calls(calls) => calls.write(&self.scale, out),
        }
    }
}

/// A function's name as the terminal shows it.
fn label(name: &str, inlined: bool) -> String {
    format!("{}{}", crate::table::shorten(name, NAME_WIDTH), if inlined { " (inlined)" } else { "" })
}
