//! Folded stacks: one line for each distinct stack, as flame graph tools read them.

use std::fmt::NumBuffer;
use std::io::{self, Write};

use proftrace_analysis::{CallTree, Measure, NodeId};
use proftrace_model::Recording;

use crate::printable;

/// Each line is the thread's name, the frames from the root, and the weight. Lines are sorted by their frames.
pub fn write_folded(recording: &Recording, measure: &Measure, out: &mut dyn Write) -> io::Result<()> {
    let mut tree = CallTree::under_threads(recording, measure);
    tree.sort_by_name(recording);
    // A semicolon would split one frame in two.
    let as_frame = |name: &str| printable(name).replace(';', ":");
    let mut function_names = vec![None; recording.profile.functions.len()];
    let (mut line, mut frame_ends) = (Vec::new(), vec![0]);
    let mut number = NumBuffer::new();
    let stackless = tree.nodes[NodeId::ROOT].own.weight;
    if stackless != 0 {
        writeln!(out, "[no stack] {stackless}")?;
    }
    tree.walk(|id, depth| {
        let node = &tree.nodes[id];
        frame_ends.truncate(depth + 1);
        line.truncate(frame_ends[depth]);
        line.extend((depth > 0).then_some(b';'));
        let name = || as_frame(&tree.name(recording, id));
        match node.function {
            Some(function) => {
                line.extend_from_slice(function_names[function.0 as usize].get_or_insert_with(name).as_bytes())
            }
            None => line.extend_from_slice(name().as_bytes()),
        }
        frame_ends.push(line.len());
        if node.own.weight != 0 {
            line.push(b' ');
            line.extend_from_slice(node.own.weight.format_into(&mut number).as_bytes());
            line.push(b'\n');
            out.write_all(&line)?;
        }
        Ok(true)
    })
}
