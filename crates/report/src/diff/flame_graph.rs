//! The differential flame graph.

use std::io::{self, Write};

use proftrace_analysis::NodeId;
use proftrace_analysis::diff::{Change, ProfileDifference};

use super::{DiffReport, sentence};
use crate::flame_graph::{lay_out, write_svg};

const LEGEND: &str = "Red grew, blue shrank, grey is within noise. Each stack is as wide as on its larger side, so removed code shows too.";

pub fn write_flame_graph(report: &DiffReport<'_>, profile: &ProfileDifference, out: &mut dyn Write) -> io::Result<()> {
    let paths = &profile.paths;
    let own = paths.nodes.ids().map(|id| paths.own_means(id)).map(|[before, after]| before.max(after));
    let bars = lay_out(
        own,
        |id| &paths.children[id],
        |id, bar| {
            bar.name = if id == NodeId::ROOT { "all" } else { &paths.names[paths.nodes[id].name] }.to_owned();
            bar.detail = sentence(paths.total(id), &profile.unit);
            bar.color = color(paths.total(id));
        },
    );
    let title = format!("{} → {}", report.names[0], report.names[1]);
    let subtitle = format!("{}: {}", report.difference.sides[0].event, sentence(profile.total(), &profile.unit));
    write_svg(&title, &subtitle, &bars, &[vec![LEGEND.to_owned()], report.notes()].concat(), out)
}

/// The larger the share of a frame that changed, the deeper its color.
fn color(change: Change) -> String {
    if !change.is_significant() {
        return "#d9d9d9".to_owned();
    }
    let share = (change.difference().abs() / change.before.abs().max(change.after.abs())).min(1.0);
    format!("hsl({},80%,{:.0}%)", if change.difference() > 0.0 { 4 } else { 212 }, 88.0 - 28.0 * share)
}
