//! Merging stacks into a tree loses nothing and claims nothing.

use std::collections::BTreeMap;

use proftrace_analysis::{CallTree, Direction, Measure, Weight};
use proftrace_report::write_folded;

use crate::{Random, read};

#[test]
fn a_tree_that_is_built_in_parts_keeps_every_stack() {
    let (mut random, mut text, mut expected) = (Random(1), String::new(), BTreeMap::<String, usize>::new());
    for time in 0..50_000 {
        let (tid, period) = (10 + random.below(2), 1 + random.below(1000));
        let frames: Vec<_> = (0..5 + random.below(15)).map(|depth| random.below(1 + depth % 4)).collect();
        text += &format!("task{tid} 10/{tid} [000] 5.{time:06}: {period} cycles:\n");
        for function in frames.iter().rev() {
            text += &format!("\t{:x} f{function}+0x4 (/no/such/app)\n", 0x1000 * function + random.below(3));
        }
        text += "\n";
        let path: String = frames.iter().map(|function| format!(";f{function}")).collect();
        *expected.entry(format!("task{tid}{path}")).or_default() += period;
    }
    let (recording, mut folded) = (read(text), Vec::new());
    let measure = Measure::choose(&recording.profile, None, Weight::Period).unwrap();
    write_folded(&recording, &measure, &mut folded).unwrap();
    let lines = expected.iter().map(|(stack, weight)| format!("{stack} {weight}"));
    assert!(String::from_utf8(folded).unwrap().lines().eq(lines));
}

#[test]
fn a_node_of_several_modules_claims_none_of_them() {
    let sample =
        |module| format!("app 1/1 5.0: 1 cycles:\n\t10 work (/no/such/lib)\n\t20 main (/no/such/{module})\n\n");
    let recording = read(sample("compiler") + &sample("linker"));
    let costs = Measure::choose(&recording.profile, None, Weight::Period).unwrap().by_stack(&recording.profile);
    let tree = CallTree::new(&recording.profile, &costs, Direction::TopDown);
    let nodes: Vec<_> =
        tree.nodes.entries().map(|(id, node)| (tree.name(&recording, id), node.in_several_modules)).collect();
    assert_eq!(nodes, [("".into(), false), ("main".into(), true), ("work".into(), false)]);
}
