//! CPU frequency and idle states.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use proftrace_analysis::trace::residency;
use proftrace_model::trace::{CPU_FREQUENCY, CPU_IDLE};
use proftrace_model::{Nanos, Recording};
use serde::Serialize;

use super::{Rows, time};
use crate::units;

/// How many frequencies the text names for each CPU.
const SHOWN_FREQUENCIES: usize = 4;

#[derive(Debug, Serialize)]
pub struct PowerReport {
    /// By frequency in kHz.
    #[serde(skip_serializing_if = "Rows::is_empty")]
    cpu_frequency: Rows<ResidencyRow>,
    /// By idle state, with -1 for awake.
    #[serde(skip_serializing_if = "Rows::is_empty")]
    cpu_idle: Rows<ResidencyRow>,
}

#[derive(Debug, Serialize)]
struct ResidencyRow {
    cpu: u32,
    residency_ns: BTreeMap<i64, Nanos>,
}

impl ResidencyRow {
    fn seen(&self) -> Nanos {
        self.residency_ns.values().fold(0, |sum, &time| sum.saturating_add(time))
    }

    fn shares<'a>(&self, entries: impl Iterator<Item = (&'a i64, &'a Nanos)>, label: fn(i64) -> String) -> String {
        let seen = self.seen();
        let shares: Vec<_> =
            entries.map(|(&value, &time)| format!("{} {}", units::percent(time, seen), label(value))).collect();
        shares.join(", ")
    }
}

impl PowerReport {
    pub fn new(recording: &Recording) -> Self {
        let [cpu_frequency, cpu_idle] = [CPU_FREQUENCY, CPU_IDLE].map(|counter| {
            let rows = residency(recording, counter).into_iter();
            Rows::first(rows.map(|(cpu, residency_ns)| ResidencyRow { cpu, residency_ns }), usize::MAX)
        });
        Self { cpu_frequency, cpu_idle }
    }
}

fn megahertz(kilohertz: f64) -> String {
    format!("{:.0} MHz", kilohertz / 1000.0)
}

impl fmt::Display for PowerReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cpu_frequency.write(out, "CPU frequency", &[">CPU", ">Seen for", ">Mean", "Most time"], |row| {
            let mut longest: Vec<_> = row.residency_ns.iter().collect();
            longest.sort_by_key(|(_, time)| Reverse(**time));
            let cycles: f64 = longest.iter().map(|&(&frequency, &time)| frequency as f64 * time as f64).sum();
            let most = row
                .shares(longest.into_iter().take(SHOWN_FREQUENCIES), |value| format!("at {}", megahertz(value as f64)));
            vec![row.cpu.to_string(), time(row.seen()), megahertz(cycles / row.seen() as f64), most]
        })?;
        self.cpu_idle.write(out, "CPU idle states", &[">CPU", ">Seen for", "Time"], |row| {
            let label = |state| if state < 0 { "awake".to_owned() } else { format!("in state {state}") };
            vec![row.cpu.to_string(), time(row.seen()), row.shares(row.residency_ns.iter(), label)]
        })
    }
}
