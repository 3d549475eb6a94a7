//! One function with its callers and callees.

use std::collections::BTreeSet;
use std::fmt;

use proftrace_analysis::{Cost, Neighbours, StackCosts, find_functions};
use proftrace_model::{FunctionId, Recording};
use serde::Serialize;

use super::{NAME_WIDTH, Scale, label};
use crate::table::{TextTable, printable, shorten};
use crate::units;

#[derive(Debug)]
pub enum ViewError {
    UnknownFunction(String),
    AmbiguousFunction { wanted: String, candidates: Vec<String> },
}

impl std::error::Error for ViewError {}

impl fmt::Display for ViewError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownFunction(wanted) => {
                write!(out, "no sampled function has {wanted} in its name; `report --limit 0` lists them")
            }
            Self::AmbiguousFunction { wanted, candidates } => {
                let some: Vec<_> = candidates.iter().take(5).map(|name| shorten(name, NAME_WIDTH)).collect();
                write!(out, "{} functions match {wanted}; name one, such as: {}", candidates.len(), some.join(" | "))
            }
        }
    }
}

/// Finds the functions of the one name that the user means.
pub fn choose_function(recording: &Recording, wanted: &str) -> Result<(String, Vec<FunctionId>), ViewError> {
    let functions = find_functions(recording, wanted);
    let names: BTreeSet<_> =
        functions.iter().map(|&id| &recording.strings[recording.profile.functions[id].name]).collect();
    let mut candidates: Vec<_> = names.into_iter().map(str::to_owned).collect();
    match candidates.len() {
        0 => Err(ViewError::UnknownFunction(wanted.to_owned())),
        1 => Ok((candidates.remove(0), functions)),
        _ => Err(ViewError::AmbiguousFunction { wanted: wanted.to_owned(), candidates }),
    }
}

#[derive(Debug, Serialize)]
pub struct Calls {
    function: Subject,
    #[serde(skip_serializing_if = "Option::is_none")]
    callers: Option<Vec<Call>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    callees: Option<Vec<Call>>,
}

#[derive(Debug, Serialize)]
struct Subject {
    name: String,
    #[serde(rename = "self")]
    own: i64,
    total: i64,
}

#[derive(Debug, Serialize)]
struct Call {
    name: String,
    total: i64,
    total_samples: i64,
}

impl Calls {
    pub fn new(
        recording: &Recording,
        costs: &StackCosts,
        wanted: &str,
        [callers, callees]: [bool; 2],
        limit: usize,
    ) -> Result<Self, ViewError> {
        let (name, functions) = choose_function(recording, wanted)?;
        let neighbours = Neighbours::of(&recording.profile, costs, &functions);
        let call = |&(function, cost): &(FunctionId, Cost)| Call {
            name: recording.strings[recording.profile.functions[function].name].to_owned(),
            total: cost.weight,
            total_samples: cost.samples,
        };
        Ok(Self {
            function: Subject { name, own: neighbours.own.weight, total: neighbours.total.weight },
            callers: callers.then(|| neighbours.callers.iter().take(limit).map(call).collect()),
            callees: callees.then(|| neighbours.callees.iter().take(limit).map(call).collect()),
        })
    }

    pub fn write(&self, scale: &Scale, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Subject { name, own, total } = &self.function;
        let ([total_share, total_amount], [own_share, own_amount]) = (scale.cells(*total), scale.cells(*own));
        writeln!(
            out,
            "\n{}\n  total {total_share} ({total_amount}), self {own_share} ({own_amount})",
            printable(name)
        )?;
        for (heading, calls) in [("Caller", &self.callers), ("Callee", &self.callees)] {
            match calls.as_deref() {
                None => {}
                Some([]) => writeln!(out, "\n  No {} was sampled", heading.to_lowercase())?,
                Some(calls) => {
                    let mut table = TextTable::new(&[">Of it", ">Of all", ">", heading]);
                    for call in calls {
                        table.row(
                            [units::percent(call.total, *total)]
                                .into_iter()
                                .chain(scale.cells(call.total))
                                .chain([label(&call.name, false)]),
                        );
                    }
                    write!(out, "\n{table}")?;
                }
            }
        }
        Ok(())
    }
}
