//! One function's cost beside its source text and its instructions.

use std::fmt;

use proftrace_analysis::annotate::{Code, SourceFile, SourceListing, SourceSearch, code_of};
use proftrace_analysis::{Measure, Neighbours, audit};
use proftrace_model::{Recording, Severity, Unit};
use proftrace_symbols::Binaries;
use serde::Serialize;

use crate::table::{TextTable, printable, shorten};
use crate::{Trust, ViewError, choose_function, units};

/// Rows without cost that are shown on either side of one with cost.
const CONTEXT_ROWS: usize = 4;
/// Code up to this length is shown whole.
const SHORT_LISTING: usize = 60;
/// A small function can be inlined in hundreds of places.
const MOST_LISTINGS: usize = 5;
const NAME_WIDTH: usize = 80;

#[derive(Debug, Serialize)]
pub struct Annotation {
    function: String,
    event: String,
    #[serde(serialize_with = "units::serialize_unit")]
    unit: Unit,
    #[serde(rename = "self")]
    own: i64,
    total: i64,
    profile_total: i64,
    files: Vec<SourceFile>,
    code: Vec<Listing>,
    /// Why source text or instructions are missing.
    notes: Vec<String>,
    problems: Trust,
    /// Whether the terminal shows every instruction.
    #[serde(skip)]
    pub all: bool,
}

#[derive(Debug, Serialize)]
struct Listing {
    module: String,
    /// The function that the binary contains.
    container: String,
    instructions: Vec<Instruction>,
}

#[derive(Debug, Serialize)]
struct Instruction {
    address: String,
    #[serde(rename = "self")]
    own: i64,
    total: i64,
    line: u32,
    text: String,
    target: Option<String>,
    inlined: Option<String>,
}

impl Annotation {
    /// With `binaries`, it has instructions too.
    pub fn new(
        recording: &Recording,
        measure: &Measure,
        wanted: &str,
        sources: &SourceSearch,
        binaries: Option<&Binaries>,
    ) -> Result<Self, ViewError> {
        let profile = &recording.profile;
        let (function, functions) = choose_function(recording, wanted)?;
        let costs = measure.by_stack(profile);
        let sums = Neighbours::of(profile, &costs, &functions);
        let mut notes = Vec::new();
        if sums.total.is_zero() {
            notes.push("none of the chosen samples lies in this function".to_owned());
        }
        let source = SourceListing::new(recording, &costs, &functions, Some(sources), CONTEXT_ROWS as u32);
        notes.extend(source.notes);
        let (code, missing) =
            binaries.map(|binaries| code_of(recording, &costs, &functions, binaries)).unwrap_or_default();
        notes.extend(
            missing
                .iter()
                .map(|it| format!("no instructions for {}: {}", profile.modules[it.module].name(), it.reason)),
        );
        Ok(Self {
            function,
            event: measure.name(profile),
            unit: measure.unit(profile),
            own: sums.own.weight,
            total: sums.total.weight,
            profile_total: costs.iter().copied().sum::<proftrace_analysis::Cost>().weight,
            files: source.files,
            code: code.into_iter().map(|code| listing(recording, code)).collect(),
            notes,
            problems: Trust::new(&audit(recording, &costs), Severity::Note),
            all: false,
        })
    }

    /// Shares are of the function's total.
    fn cost_cells(&self, own: i64, total: i64) -> [String; 3] {
        let share = |value| if value == 0 { String::new() } else { units::percent(value, self.total) };
        [share(own), share(total), if total == 0 { String::new() } else { units::amount(total, &self.unit) }]
    }

    fn write_source(&self, file: &SourceFile, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = TextTable::new(&[">Self", ">Total", ">", ">Line", "Source"]);
        for (index, line) in file.lines.iter().enumerate() {
            if index > 0 && line.text.is_some() && file.lines[index - 1].line + 1 < line.line {
                table.row(["", "", "", "…"].map(str::to_owned));
            }
            let text = line.text.as_deref().unwrap_or_default().replace('\t', "    ");
            let text = shorten(&text, 2 * NAME_WIDTH).into_owned();
            table.row(self.cost_cells(line.own, line.total).into_iter().chain([line.line.to_string(), text]));
        }
        write!(out, "\n{}\n{table}", printable(&file.path))
    }

    fn write_code(&self, listing: &Listing, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = &listing.instructions;
        let is_shown = |index: usize| {
            let around = &all[index.saturating_sub(CONTEXT_ROWS)..all.len().min(index + CONTEXT_ROWS + 1)];
            self.all || all.len() <= SHORT_LISTING || around.iter().any(|near| near.total != 0)
        };
        let mut table = TextTable::new(&[">Self", ">Total", ">", ">Line", ">Address", "Instruction"]);
        for (index, instruction) in all.iter().enumerate() {
            if is_shown(index) {
                let Instruction { address, own, total, line, text, target, inlined } = instruction;
                let target =
                    target.as_ref().map(|name| format!(" <{}>", shorten(name, NAME_WIDTH))).unwrap_or_default();
                let inlined =
                    inlined.as_ref().map(|name| format!("  ; {}", shorten(name, NAME_WIDTH))).unwrap_or_default();
                let line = if *line == 0 { String::new() } else { line.to_string() };
                table.row(self.cost_cells(*own, *total).into_iter().chain([
                    line,
                    address.clone(),
                    format!("{text}{target}{inlined}"),
                ]));
            } else if index == 0 || is_shown(index - 1) {
                table.row(["", "", "", "", "…"].map(str::to_owned));
            }
        }
        let place = if listing.container == self.function {
            String::new()
        } else {
            format!(", inlined into {}", shorten(&listing.container, NAME_WIDTH))
        };
        write!(out, "\nInstructions in {}{}\n{table}", printable(&listing.module), printable(&place))
    }
}

fn listing(recording: &Recording, code: Code) -> Listing {
    let instructions = code.instructions.into_iter().map(|it| Instruction {
        address: format!("{:#x}", it.address),
        own: it.own.weight,
        total: it.total.weight,
        line: it.line,
        text: it.text,
        target: it.target,
        inlined: it.inlined,
    });
    Listing {
        module: recording.profile.modules[code.module].name().to_owned(),
        container: recording.strings[recording.profile.functions[code.container].name].to_owned(),
        instructions: instructions.collect(),
    }
}

impl fmt::Display for Annotation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [own, total] = [self.own, self.total].map(|value| {
            format!("{} ({})", units::amount(value, &self.unit), units::percent(value, self.profile_total))
        });
        writeln!(
            out,
            "{}\n{}: {own} self, {total} with what it calls",
            printable(&self.function),
            printable(&self.event)
        )?;
        self.files.iter().try_for_each(|file| self.write_source(file, out))?;
        let shown = if self.all { usize::MAX } else { MOST_LISTINGS };
        self.code.iter().take(shown).try_for_each(|listing| self.write_code(listing, out))?;
        if self.code.len() > shown {
            writeln!(out, "\nIt was sampled in {} more places; --all shows them.", self.code.len() - shown)?;
        }
        let warnings: Vec<_> = self.problems.at_least(Severity::Warning).lines().collect();
        if !self.notes.is_empty() || !warnings.is_empty() {
            writeln!(out, "\nHow far to trust this")?;
        }
        self.notes.iter().chain(&warnings).try_for_each(|note| writeln!(out, "  - {}", printable(note)))
    }
}
