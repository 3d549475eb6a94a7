//! The cost of one function by source line and by instruction.

mod code;
mod disassemble;
mod source;

use proftrace_model::{FunctionId, Profile, StringId};

pub use self::code::{Code, Instruction, MissingCode, code_of};
pub use self::source::{Source, SourceSearch};
use crate::{Breakdown, Cost, StackCosts};

#[derive(Clone, Copy, Debug)]
pub struct LineCost {
    /// Empty, with line 0, for addresses that have no line.
    pub file: StringId,
    pub line: u32,
    /// Of the function's own instructions on this line.
    pub own: Cost,
    /// With what the line calls, inlined or not.
    pub total: Cost,
}

/// The lines of `functions` that have any cost, in the order of file and line. It covers every place that they were
/// inlined into.
pub fn line_costs(profile: &Profile, costs: &StackCosts, functions: &[FunctionId]) -> Vec<LineCost> {
    let rows = Breakdown::by_frame(profile, costs, |frame| {
        functions.contains(&frame.function).then_some((frame.file, frame.line))
    })
    .rows;
    let mut lines: Vec<_> = rows
        .iter()
        .filter_map(|row| row.key.map(|(file, line)| LineCost { file, line, own: row.own, total: row.total }))
        .collect();
    lines.sort_by_key(|line| (line.file, line.line));
    lines
}
