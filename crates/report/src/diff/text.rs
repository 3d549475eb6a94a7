//! The difference in the terminal.

use std::fmt;

use proftrace_analysis::NodeId;
use proftrace_analysis::diff::{Change, FunctionChange, Paths, ProfileDifference, SpanChange};
use proftrace_model::Unit;

use super::{DiffReport, amount, origins, relative, sentence, signed};
use crate::table::{TextTable, printable, shorten};

const NAME_WIDTH: usize = 90;
/// A path is shown from its end, as far as this width allows.
const PATH_WIDTH: usize = 110;
const COLUMNS: [&str; 5] = [">Before", ">After", ">Change", ">%", ">Noise"];

/// One row of a table, ready to show.
struct Row {
    change: Change,
    is_significant: bool,
    last_cells: Vec<String>,
}

impl fmt::Display for DiffReport<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let difference = self.difference;
        for ((label, name), side) in ["Before:", "After: "].iter().zip(&self.names).zip(&difference.sides) {
            let runs = if side.runs == 1 { "1 run".to_owned() } else { format!("mean of {} runs", side.runs) };
            let elapsed = side.elapsed.map(|nanos| format!(", {} elapsed", amount(nanos, &Unit::Nanoseconds)));
            writeln!(out, "{label} {} ({runs}{})", printable(name), elapsed.unwrap_or_default())?;
        }
        if let Some(profile) = &difference.profile {
            let [before, after] = difference.sides.each_ref().map(|side| printable(&side.event));
            let event = if before == after { before } else { format!("{before} against {after}").into() };
            writeln!(out, "{event}: {}", sentence(profile.total(), &profile.unit))?;
            self.write_profile(profile, out)?;
        }
        let count = |row: &SpanChange| format!("{:.0} → {:.0}", row.counts[0], row.counts[1]);
        let row = |row: &SpanChange, first: String| Row {
            change: row.time,
            is_significant: row.time.is_significant(),
            last_cells: vec![first, shorten(&row.name, NAME_WIDTH).into_owned()],
        };
        let slices = difference.slices.iter().map(|slice| row(slice, count(slice)));
        self.write_table("Slices", &[">Count", "Slice"], &Unit::Nanoseconds, slices, out)?;
        let states = difference.thread_states.iter().map(|state| row(state, state.state.to_owned()));
        self.write_table("Thread states", &["State", "Thread"], &Unit::Nanoseconds, states, out)?;
        if self.significant_changes() == 0 {
            writeln!(out, "\nNo change beyond noise.{}", if self.all { "" } else { " --all shows every difference." })?;
        }
        let notes = self.notes();
        if !notes.is_empty() {
            writeln!(out, "\nHow far to trust this")?;
        }
        notes.iter().try_for_each(|note| writeln!(out, "  - {note}"))
    }
}

impl DiffReport<'_> {
    fn write_profile(&self, profile: &ProfileDifference, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = &profile.unit;
        let row = |function: &FunctionChange| {
            let own = (!function.is_wait).then(|| signed(function.own, unit));
            Row {
                change: function.total,
                is_significant: function.total.is_significant() || function.own.is_significant(),
                last_cells: own.into_iter().chain([shorten(&function.name, NAME_WIDTH).into_owned()]).collect(),
            }
        };
        // Every wait passes through the same dozen kernel functions, which would crowd out the program's own.
        let hides_kernel = !self.all && profile.functions.iter().any(|function| function.is_wait);
        let is_shown = |function: &&FunctionChange| {
            !hides_kernel || function.own.is_significant() || !profile.paths.is_in_kernel(&function.name)
        };
        let rows = |is_wait: bool| {
            profile.functions.iter().filter(move |row| row.is_wait == is_wait).filter(is_shown).map(row)
        };
        self.write_table("Waits", &["Wait"], unit, rows(true), out)?;
        self.write_table("Functions, with what they call", &[">Self change", "Function"], unit, rows(false), out)?;
        let paths = origins(profile).into_iter().map(|(node, change)| Row {
            change,
            is_significant: true,
            last_cells: vec![end_of_path(&profile.paths, node)],
        });
        self.write_table("Call paths where the changes arise", &["Path"], unit, paths, out)
    }

    fn write_table(
        &self,
        title: &str,
        last_headings: &[&str],
        unit: &Unit,
        rows: impl Iterator<Item = Row>,
        out: &mut fmt::Formatter<'_>,
    ) -> fmt::Result {
        let mut rows = rows.filter(|row| self.all || row.is_significant).peekable();
        if rows.peek().is_none() {
            return Ok(());
        }
        let mark_heading: &[&str] = if self.all { &["Real"] } else { &[] };
        let mut table = TextTable::new(&[&COLUMNS, mark_heading, last_headings].concat());
        for Row { change, is_significant, last_cells } in rows.by_ref().take(self.limit) {
            let [before, after, noise] = [change.before, change.after, change.noise].map(|value| amount(value, unit));
            let mark = self.all.then(|| if is_significant { "yes" } else { "" }.to_owned());
            let cells = [before, after, signed(change, unit), relative(change), format!("±{noise}")];
            table.row(cells.into_iter().chain(mark).chain(last_cells));
        }
        write!(out, "\n{title}\n{table}")?;
        match rows.count() {
            0 => Ok(()),
            more => writeln!(out, "  and {more} more; --limit 0 shows all"),
        }
    }
}

fn end_of_path(paths: &Paths, node: NodeId) -> String {
    let mut names = paths.path(node);
    if names.last().is_some_and(|last| !paths.is_in_kernel(last)) {
        names.retain(|name| !paths.is_in_kernel(name));
    }
    let mut shown = Vec::new();
    let mut width = 0;
    for name in names.iter().rev().map(|name| shorten(name, PATH_WIDTH / 2)) {
        width += name.chars().count() + " > ".len();
        if width > PATH_WIDTH && shown.len() >= 2 {
            shown.push("…".into());
            break;
        }
        shown.push(name);
    }
    shown.reverse();
    shown.join(" > ")
}
