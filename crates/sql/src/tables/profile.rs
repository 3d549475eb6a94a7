use std::sync::Arc;

use proftrace_analysis::{ChildIndex, NodeId};
use proftrace_model::trace::Value;
use proftrace_model::{
    Frame, FunctionId, Id, Label, LabelSetId, LabelValue, Module, ModuleId, Sample, Samples, StackId,
};

use super::known_cpu;
use super::tasks::task_columns;
use crate::column::{Column, Part, Table, column, text};
use crate::source::{Key, Source};
use crate::values::values;

/// A part's index is its event.
#[inline]
fn samples(part: &Part) -> &Samples {
    &part.profile.events[part.index].samples
}

/// Innermost first, with whether each frame is inlined.
fn frames(source: &Source, stack: StackId) -> impl DoubleEndedIterator<Item = (Frame, bool)> {
    source.profile.stacks[stack].iter().flat_map(|&id| {
        let frames = source.profile.frames(id);
        frames.iter().enumerate().map(move |(index, &frame)| (frame, index + 1 < frames.len()))
    })
}

fn sample_columns() -> Vec<Column> {
    vec![
        column("id", "Its key", Part::id),
        column("ts", "When it was taken; null in files without times", |p, row| {
            p.profile.events[p.index].timed.then(|| samples(p).time[row])
        }),
        text("event", "What was measured. Never add the weights of two events", |p, _| &p.profile.events[p.index].name),
        column("weight", "What it counted, in the event's unit", |p, row| samples(p).weight[row]),
        text("unit", "The event's unit", |p, _| p.profile.events[p.index].unit.name()),
        column("count", "How many samples it stands for: 1, except in files of totals", |p, row| {
            samples(p).get(row).count
        }),
        column("cpu", "Where it was taken", |p, row| known_cpu(samples(p).cpu[row])),
    ]
}

fn frame_columns(frame: impl Fn(&Part, usize) -> Option<Frame> + Copy + Send + Sync + 'static) -> [Column; 4] {
    [
        column("function", "The function", move |p, row| {
            frame(p, row).map(|frame| p.profile.functions[frame.function].name).unwrap_or_default()
        }),
        text("module", "The function's program or library", move |p, row| {
            frame(p, row).map_or("", |frame| p.profile.modules[p.profile.functions[frame.function].module].name())
        }),
        column("source_file", "The source file", move |p, row| frame(p, row).map(|at| at.file).unwrap_or_default()),
        column("line", "The line in it", move |p, row| Some(i64::from(frame(p, row)?.line)).filter(|&line| line > 0)),
    ]
}

pub fn sample(name: &str, _: &[Arc<Source>]) -> Table {
    let mut columns = sample_columns();
    columns.extend(task_columns(|p, row| samples(p).thread[row]));
    columns.extend(frame_columns(|p, row| Some(frames(p, samples(p).stack[row]).next()?.0)));
    columns.extend([
        column("stack_id", "Its stack, for `stack_frame`", |p, row| p.key(samples(p).stack[row].index())),
        column("stack", "The functions of its stack, outermost first, with `;` between them", |p, row| {
            let name = |(frame, _): (Frame, _)| &p.strings[p.profile.functions[frame.function].name];
            frames(p, samples(p).stack[row]).rev().map(name).collect::<Vec<_>>().join(";")
        }),
        column("label_set_id", "Its labels, for `sample_label`", |p, row| {
            let Sample { labels, .. } = samples(p).get(row);
            (labels != LabelSetId::default()).then(|| p.key(labels.index()))
        }),
    ]);
    let about = "Samples, each with its thread and its innermost function. A row of a derived event, such as `wall`, \
                 is a stretch of time that starts at `ts` and lasts `weight`.";
    let lengths = |source: &Source| source.profile.events.iter().map(|event| event.samples.len()).collect();
    Table::in_parts(name, about, lengths, columns)
}

pub struct StackFrame {
    stack: StackId,
    depth: u32,
    frame: Frame,
    inlined: bool,
    repeated: bool,
}

fn stack_frames(source: &Source) -> &[StackFrame] {
    source.stack_frames.get_or_init(|| {
        let mut last_stack = vec![None; source.profile.functions.len()];
        let mut rows = Vec::new();
        for stack in source.profile.stacks.ids() {
            for (depth, (frame, inlined)) in (0..).zip(frames(source, stack)) {
                let repeated = last_stack[frame.function.index()].replace(stack) == Some(stack);
                rows.push(StackFrame { stack, depth, frame, inlined, repeated });
            }
        }
        rows
    })
}

pub fn stack_frame(name: &str, _: &[Arc<Source>]) -> Table {
    let mut columns = vec![
        column("stack_id", "Its stack", |p, row| p.key(stack_frames(p)[row].stack.index())),
        column("depth", "0 for the innermost frame", |p, row| i64::from(stack_frames(p)[row].depth)),
    ];
    columns.extend(frame_columns(|p, row| Some(stack_frames(p)[row].frame)));
    columns.extend([
        column("inlined", "Whether it is inlined into the next frame", |p, row| stack_frames(p)[row].inlined),
        column("repeated", "Whether its function is also further in. Leave these out of totals", |p, row| {
            stack_frames(p)[row].repeated
        }),
    ]);
    Table::new(name, "The frames of each stack.", |source| stack_frames(source).len(), columns)
}

pub fn sample_label(name: &str, _: &[Arc<Source>]) -> Table {
    fn at(part: &Part, row: usize) -> &Label {
        &part.profile.label_sets[LabelSetId::from_index(part.index)][row]
    }
    let columns = vec![
        column("label_set_id", "The set that it belongs to", |p, _| p.key(p.index)),
        column("key", "Its name", |p, row| at(p, row).key),
        column("string_value", "The value, if it is text", |p, row| match at(p, row).value {
            LabelValue::Text(text) => text,
            LabelValue::Number { .. } => Default::default(),
        }),
        column("int_value", "The value, if it is a number", |p, row| match at(p, row).value {
            LabelValue::Number { value, .. } => Some(value),
            LabelValue::Text(_) => None,
        }),
    ];
    let lengths = |source: &Source| source.profile.label_sets.iter().map(Vec::len).collect();
    Table::in_parts(name, "The tags that a program put on its samples, as in pprof.", lengths, columns)
}

struct Callsite {
    parent: NodeId,
    function: FunctionId,
    depth: u32,
}

/// The tree of calls that all stacks make, without its root.
pub struct Callsites {
    rows: Vec<Callsite>,
    of_stack: Vec<NodeId>,
}

fn callsite_key(part: &Part, node: NodeId) -> Option<Key> {
    Some(part.key(node.index().checked_sub(1)?))
}

fn callsites(source: &Source) -> &Callsites {
    source.callsites.get_or_init(|| {
        let (mut rows, mut children) = (Vec::new(), ChildIndex::default());
        let leaf = |stack| {
            (0..).zip(frames(source, stack).rev()).fold(NodeId::ROOT, |parent, (depth, (Frame { function, .. }, _))| {
                children.find_or_add(parent, function, || {
                    rows.push(Callsite { parent, function, depth });
                    NodeId::from_index(rows.len())
                })
            })
        };
        let of_stack = source.profile.stacks.ids().map(leaf).collect();
        Callsites { rows, of_stack }
    })
}

pub fn perf_sample(name: &str, _: &[Arc<Source>]) -> Table {
    let mut columns = sample_columns();
    columns.extend([
        column("utid", "Its thread", |p, row| p.utid(samples(p).thread[row])),
        column("callsite_id", "Its innermost call", |p, row| {
            callsite_key(p, callsites(p).of_stack[samples(p).stack[row].index()])
        }),
    ]);
    let lengths = |source: &Source| {
        source.profile.events.iter().map(|event| if event.derived { 0 } else { event.samples.len() }).collect()
    };
    Table::in_parts(
        name,
        "The samples in Perfetto's form, without events that are derived from others.",
        lengths,
        columns,
    )
}

pub fn callsite(name: &str, _: &[Arc<Source>]) -> Table {
    let columns = vec![
        column("id", "Its key", Part::id),
        column("depth", "0 for an outermost call", |p, row| i64::from(callsites(p).rows[row].depth)),
        column("parent_id", "Its caller", |p, row| callsite_key(p, callsites(p).rows[row].parent)),
        column("frame_id", "Its function", |p, row| p.key(callsites(p).rows[row].function.index())),
    ];
    Table::new(name, "The tree of calls that all stacks make.", |source| callsites(source).rows.len(), columns)
}

pub fn frame(name: &str, _: &[Arc<Source>]) -> Table {
    let columns = vec![
        column("id", "Its key", Part::id),
        column("name", "The function", |p, row| p.profile.functions[FunctionId::from_index(row)].name),
        column("mapping", "Its module", |p, row| {
            p.key(p.profile.functions[FunctionId::from_index(row)].module.index())
        }),
    ];
    Table::new(name, "Functions.", |source| source.profile.functions.len(), columns)
}

pub fn mapping(name: &str, _: &[Arc<Source>]) -> Table {
    fn at(part: &Part, row: usize) -> &Module {
        &part.profile.modules[ModuleId::from_index(row)]
    }
    let address = arrow::datatypes::DataType::UInt64;
    let columns = vec![
        column("id", "Its key", Part::id),
        text("name", "Its path on the recorded machine", |p, row| &at(p, row).path),
        column("build_id", "Its build id, in hexadecimal", |p, row| {
            at(p, row).build_id.as_ref().map(ToString::to_string).unwrap_or_default()
        }),
        values("start", "The address at which it was first seen", address, |p, row| {
            Value::unsigned(at(p, row).placement.start)
        }),
    ];
    Table::new(name, "Programs and libraries.", |source| source.profile.modules.len(), columns)
}
