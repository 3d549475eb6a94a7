//! Where each thread's whole time went, and what decided the length of the run.

use std::collections::BTreeMap;
use std::fmt;

use proftrace_analysis::waits::{Place, PlaceTime, place_times, thread_times};
use proftrace_model::{Nanos, Pid, Recording, WaitKind};
use serde::Serialize;

use crate::table::{TextTable, shorten};
use crate::units;

const NAME_WIDTH: usize = 48;
/// The terminal leaves out places under this share of their table.
const SMALLEST_SHARE: f64 = 0.005;

#[derive(Debug, Serialize)]
pub struct WallReport {
    /// `None` when the recording has no wake-ups.
    critical_path: Option<Vec<PlaceRow>>,
    threads: Vec<ThreadRow>,
    waits: Vec<PlaceRow>,
    #[serde(skip)]
    limit: usize,
}

#[derive(Debug, Serialize)]
struct ThreadRow {
    name: String,
    tid: Pid,
    lifetime_ns: Nanos,
    states_ns: BTreeMap<&'static str, Nanos>,
}

#[derive(Debug, Serialize)]
struct PlaceRow {
    state: &'static str,
    /// Innermost first.
    stack: Vec<String>,
    time_ns: Nanos,
    count: u64,
    threads: usize,
    wakers: Vec<WakerRow>,
}

#[derive(Debug, Serialize)]
struct WakerRow {
    /// `None` for an interrupt.
    thread: Option<String>,
    stack: Vec<String>,
    time_ns: Nanos,
}

fn state_name(wait: Option<WaitKind>) -> &'static str {
    match wait {
        None => "running",
        Some(WaitKind::Cpu) => "runnable",
        Some(WaitKind::Lock) => "lock",
        Some(WaitKind::Thread) => "thread",
        Some(WaitKind::Io) => "io",
        Some(WaitKind::Disk) => "disk",
        Some(WaitKind::Sleep) => "sleep",
        Some(WaitKind::Other) => "other",
        Some(WaitKind::Lost) => "lost",
    }
}

impl WallReport {
    /// Returns `None` if the recording does not tell when threads waited.
    pub fn new(recording: &Recording, limit: usize) -> Option<Self> {
        let wall = Some(&recording.wall).filter(|wall| !wall.spans.is_empty())?;
        let names = |place: &Place| {
            place
                .iter()
                .map(|&function| recording.strings[recording.profile.functions[function].name].to_owned())
                .collect()
        };
        let row = |sum: PlaceTime| PlaceRow {
            state: state_name(sum.wait),
            stack: names(&sum.place),
            time_ns: sum.time,
            count: sum.spans,
            threads: sum.threads,
            wakers: (sum.wakers.into_iter())
                .map(|(who, time_ns)| WakerRow {
                    stack: who.as_ref().map(|who| names(&who.1)).unwrap_or_default(),
                    thread: who.map(|who| who.0),
                    time_ns,
                })
                .collect(),
        };
        let threads = thread_times(&wall.spans).into_iter().map(|times| ThreadRow {
            name: recording.thread_name(times.thread).into_owned(),
            tid: recording.tasks.threads[times.thread].tid,
            lifetime_ns: times.lifetime,
            states_ns: times.by_state.into_iter().map(|(wait, time)| (state_name(wait), time)).collect(),
        });
        Some(Self {
            critical_path: wall
                .has_wakers
                .then(|| place_times(recording, wall.critical_path.iter()).into_iter().map(row).collect()),
            threads: threads.collect(),
            waits: place_times(recording, wall.spans.iter().filter(|span| span.wait.is_some()))
                .into_iter()
                .map(row)
                .collect(),
            limit,
        })
    }

    fn write_critical_path(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(path) = &self.critical_path else {
            return writeln!(
                out,
                "\nThe critical path, wakers and wake-up delays are unavailable: they need `record --wall` as root."
            );
        };
        let mut table = TextTable::new(&[">Time", ">", "State", "Where"]);
        let length = total(path);
        for row in self.noticeable(path) {
            table.row([
                units::percent(row.time_ns, length),
                units::duration(row.time_ns),
                row.state.to_owned(),
                call_path(&row.stack),
            ]);
        }
        write!(out, "\nCritical path: what decided the run's {}\n{table}", units::duration(length))
    }

    fn write_threads(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let states = [None].into_iter().chain(WaitKind::ALL.map(Some)).map(state_name);
        let states: Vec<_> =
            states.filter(|state| self.threads.iter().any(|thread| thread.states_ns.contains_key(state))).collect();
        let headings: Vec<_> = ["lifetime"]
            .iter()
            .chain(&states)
            .map(|state| format!(">{}{}", state[..1].to_uppercase(), &state[1..]).replace("Io", "I/O"))
            .collect();
        let mut table =
            TextTable::new(&headings.iter().map(String::as_str).chain([">TID", "Name"]).collect::<Vec<_>>());
        for thread in self.threads.iter().take(self.limit) {
            let times = states
                .iter()
                .map(|state| thread.states_ns.get(state).map_or("-".to_owned(), |&time| units::duration(time)));
            table.row(
                [units::duration(thread.lifetime_ns)]
                    .into_iter()
                    .chain(times)
                    .chain([thread.tid.to_string(), thread.name.clone()]),
            );
        }
        write!(
            out,
            "\nEach thread's time (runnable: waiting for a CPU; thread: waiting for another thread or process)\n{table}"
        )?;
        match self.threads.len().saturating_sub(self.limit) {
            0 => Ok(()),
            more => writeln!(out, "  … and {} more that ran less", units::count(more as u64)),
        }
    }

    fn write_waits(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = TextTable::new(&[">Time", ">Waits", ">Threads", "State", "Where"]);
        for row in self.noticeable(&self.waits) {
            let counts = [units::duration(row.time_ns), units::count(row.count), row.threads.to_string()];
            table.row(counts.into_iter().chain([row.state.to_owned(), call_path(&row.stack)]));
            if let Some(waker) = row.wakers.first() {
                let who = waker.thread.as_ref().map_or("a timer or a device".to_owned(), |thread| {
                    if waker.stack.is_empty() {
                        thread.clone()
                    } else {
                        format!("{thread} in {}", call_path(&waker.stack))
                    }
                });
                let line = format!("  {} woken by {who}", units::percent(waker.time_ns, row.time_ns));
                table.row(std::iter::repeat_n(String::new(), 4).chain([line]));
            }
        }
        write!(out, "\nWaits\n{table}")
    }

    fn noticeable<'a>(&self, rows: &'a [PlaceRow]) -> impl Iterator<Item = &'a PlaceRow> {
        let least = if self.limit == usize::MAX { 0.0 } else { total(rows) as f64 * SMALLEST_SHARE };
        rows.iter().take(self.limit).take_while(move |row| row.time_ns as f64 >= least)
    }
}

fn total(rows: &[PlaceRow]) -> Nanos {
    rows.iter().fold(0, |sum, row| sum.saturating_add(row.time_ns))
}

fn call_path(stack: &[String]) -> String {
    if stack.is_empty() {
        "(no stack)".to_owned()
    } else {
        stack.iter().map(|name| shorten(name, NAME_WIDTH)).collect::<Vec<_>>().join(" ← ")
    }
}

impl fmt::Display for WallReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_critical_path(out)?;
        self.write_threads(out)?;
        self.write_waits(out)?;
        writeln!(out)
    }
}
