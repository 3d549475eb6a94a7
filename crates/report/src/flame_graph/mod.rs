//! A flame graph as one SVG file. It is complete without its script, which adds zoom and search.

use std::hash::BuildHasher;
use std::io::{self, Write};

use proftrace_analysis::{CallTree, Measure, NodeId, audit};
use proftrace_model::{CUT_STACK_ROOT, Recording, Severity, Table};
use rustc_hash::FxBuildHasher;

use crate::{Trust, printable, units};

const SCRIPT: &str = include_str!("flame-graph.js");
const STYLE: &str = include_str!("flame-graph.css");
const ROW_HEIGHT: usize = 18;
const HEADER_HEIGHT: usize = 56;
/// Narrower frames are left out, which keeps the file small enough for a browser.
const SMALLEST_SHARE: f64 = 1e-4;
/// For shortening labels before the script can measure the window.
const ASSUMED_CHARACTERS_ACROSS: f64 = 160.0;
const NOTE_CHARACTERS: usize = 150;

/// One rectangle. `left` and `width` are shares of the graph's width.
pub struct Bar {
    pub depth: usize,
    pub left: f64,
    pub width: f64,
    pub name: String,
    /// Shown after the name when the bar is pointed at.
    pub detail: String,
    pub color: String,
}

pub fn write_flame_graph(recording: &Recording, measure: &Measure, title: &str, out: &mut dyn Write) -> io::Result<()> {
    let profile = &recording.profile;
    let mut tree = CallTree::under_threads(recording, measure);
    tree.sort_by_name(recording);
    let (unit, total) = (measure.unit(profile), tree.nodes[NodeId::ROOT].total);
    let own = tree.nodes.iter().map(|node| node.own.weight as f64);
    let bars = lay_out(
        own,
        |id| tree.children(id),
        |id, bar| {
            let node = &tree.nodes[id];
            bar.name = if id == NodeId::ROOT { "all".to_owned() } else { tree.name(recording, id).into_owned() };
            let function = node.function.map(|function| &profile.functions[function]);
            let module = function.map(|function| &profile.modules[function.module]);
            let shade = FxBuildHasher.hash_one(&bar.name) >> 20;
            bar.color = match (function, module) {
                _ if bar.name == CUT_STACK_ROOT => "#e58a8a".to_owned(),
                (Some(function), _) if function.unnamed => "#d0cbc4".to_owned(),
                (_, Some(module)) if module.is_kernel() => {
                    format!("hsl({},55%,{}%)", 195 + shade % 25, 68 + shade / 32 % 8)
                }
                (Some(_), _) => {
                    format!("hsl({},88%,{}%)", 18 + shade % 32, if node.inlined { 78 } else { 62 } + shade / 32 % 8)
                }
                (None, _) => "#c9d1db".to_owned(),
            };
            let share = units::percent(node.total.weight, total.weight);
            let mut facts = vec![
                share,
                units::amount(node.total.weight, &unit),
                format!("{} samples", units::count(node.total.samples)),
            ];
            facts.extend(node.inlined.then(|| "inlined".to_owned()));
            facts.extend(module.filter(|module| !module.path.is_empty()).map(|module| module.name().to_owned()));
            bar.detail = facts.join(", ");
        },
    );
    let mut notes: Vec<_> =
        Trust::new(&audit(recording, &measure.by_stack(profile)), Severity::Warning).lines().collect();
    if tree.nodes.iter().any(|node| node.own.weight < 0) {
        notes.push("Stacks with a negative value take up no width.".to_owned());
    }
    let subtitle = format!(
        "{}: {} in {} samples",
        measure.name(profile),
        units::amount(total.weight, &unit),
        units::count(total.samples)
    );
    write_svg(title, &subtitle, &bars, &notes, out)
}

/// Places the root and every node that is wide enough, and lets `describe` fill in the text and the color. `own` is
/// each node's width without its children, whose ids are above their parent's.
pub fn lay_out<'a>(
    own: impl Iterator<Item = f64>,
    children: impl Fn(NodeId) -> &'a [NodeId],
    mut describe: impl FnMut(NodeId, &mut Bar),
) -> Vec<Bar> {
    let mut widths: Table<NodeId, f64> = own.map(|own| own.max(0.0)).collect();
    for id in widths.ids().rev() {
        widths[id] += children(id).iter().map(|&child| widths[child]).sum::<f64>();
    }
    let mut bars = Vec::new();
    let mut pending = vec![(NodeId::ROOT, 0, 0.0)];
    while let Some((id, depth, left)) = pending.pop() {
        let width = widths[id] / widths[NodeId::ROOT].max(1.0);
        if width >= SMALLEST_SHARE {
            let mut bar = Bar { depth, left, width, name: String::new(), detail: String::new(), color: String::new() };
            describe(id, &mut bar);
            bars.push(bar);
            let mut next = left;
            for &child in children(id) {
                pending.push((child, depth + 1, next));
                next += widths[child] / widths[NodeId::ROOT];
            }
        }
    }
    bars
}

/// Draws the root at the top, so that the graph starts on the first screen however deep it is.
pub fn write_svg(title: &str, subtitle: &str, bars: &[Bar], notes: &[String], out: &mut dyn Write) -> io::Result<()> {
    let note_lines: Vec<_> = notes.iter().flat_map(|note| wrap(note)).collect();
    let top = HEADER_HEIGHT + ROW_HEIGHT * (1 + note_lines.len());
    let rows = bars.iter().map(|bar| bar.depth + 1).max().unwrap_or(1);
    let height = top + (rows + 1) * ROW_HEIGHT;
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{height}">"#)?;
    writeln!(out, "<title>{}</title>\n<style>{STYLE}</style>", escape(title))?;
    writeln!(out, r#"<rect id="background" width="100%" height="100%"/>"#)?;
    writeln!(out, r#"<text id="heading" x="1%" y="24">{}</text>"#, escape(title))?;
    writeln!(out, r#"<text class="quiet" x="1%" y="44">{}</text>"#, escape(subtitle))?;
    writeln!(out, r#"<text id="matched" class="quiet end" x="99%" y="44"/>"#)?;
    writeln!(
        out,
        r#"<foreignObject x="74%" y="6" width="25%" height="26"><input xmlns="http://www.w3.org/1999/xhtml" id="search" type="search" placeholder="Search (press /)"/></foreignObject>"#
    )?;
    for (line, row) in note_lines.iter().zip(0..) {
        writeln!(
            out,
            r#"<text class="note" x="1%" y="{}">{}</text>"#,
            HEADER_HEIGHT + 6 + row * ROW_HEIGHT,
            escape(line)
        )?;
    }
    let hint =
        if bars.is_empty() { "There are no samples to show." } else { "Click a frame to zoom in; Escape zooms out." };
    writeln!(out, r#"<text id="detail" x="1%" y="{}">{hint}</text>"#, top - 8)?;
    writeln!(out, r#"<svg id="frames" x="1%" y="{top}" width="98%">"#)?;
    for Bar { depth, left, width, name, detail, color } in bars {
        let room = (width * ASSUMED_CHARACTERS_ACROSS) as usize;
        let shown: String = if room < 3 { String::new() } else { name.chars().take(room).collect() };
        writeln!(
            out,
            r#"<svg x="{:.5}%" y="{}" width="{:.5}%" height="{}" data-name="{}"><title>{4} ({})</title><rect width="100%" height="100%" rx="2" fill="{color}"/><text x="4" y="13">{}</text></svg>"#,
            100.0 * left,
            depth * ROW_HEIGHT,
            100.0 * width,
            ROW_HEIGHT - 1,
            escape(name),
            escape(detail),
            escape(&shown),
        )?;
    }
    writeln!(out, "</svg>\n<script><![CDATA[\n{SCRIPT}]]></script>\n</svg>")
}

fn wrap(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut().filter(|line| line.len() + word.len() < NOTE_CHARACTERS) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(word.to_owned()),
        }
    }
    lines
}

/// Makes any text safe between tags and in a quoted attribute. XML forbids control characters and two non-characters.
fn escape(text: &str) -> String {
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
