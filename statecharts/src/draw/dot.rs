//! Writes a figure in Graphviz's DOT. A state that holds others is a cluster, with an unseen node for arrows to aim at.

use super::figure::{Figure, Line, ROOT, Shape};
use std::fmt::Write;

pub(super) fn write(figure: &Figure) -> String {
    let mut text = String::from(
        "digraph chart {\n  graph [compound=true, fontname=Helvetica, fontsize=12, labeljust=l]\n  \
         node [shape=box, style=rounded, fontname=Helvetica, fontsize=12]\n  edge [fontname=Helvetica, fontsize=10]\n",
    );
    figure.nodes[ROOT].children.iter().for_each(|&child| node(figure, child, 1, &mut text));
    for arrow in &figure.arrows {
        _ = write!(text, "  s{} -> s{} [label=\"{}\"", arrow.from, arrow.to, left_aligned(&arrow.lines));
        for (key, end, other) in [("ltail", arrow.from, arrow.to), ("lhead", arrow.to, arrow.from)] {
            if !figure.nodes[end].children.is_empty() && !figure.path(other).contains(&end) {
                _ = write!(text, ", {key}=cluster{end}");
            }
        }
        text.push_str("]\n");
    }
    text + "}\n"
}

fn escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

fn left_aligned(lines: &[Line]) -> String {
    lines.iter().map(|line| format!(" {}\\l", escape(&line.text))).collect()
}

fn node(figure: &Figure, at: usize, depth: usize, text: &mut String) {
    let (this, indent) = (&figure.nodes[at], "  ".repeat(depth));
    let label = format!("label=\"{}\\n{}\"", escape(&this.title()), left_aligned(&this.lines));
    let colour = match this.mark {
        Some("dangerous") => "firebrick",
        Some(_) => "forestgreen",
        None => "black",
    };
    let style = if matches!(this.shape, Shape::Region | Shape::Any) { "dashed" } else { "rounded" };
    if !this.children.is_empty() {
        _ = writeln!(text, "{indent}subgraph cluster{at} {{\n{indent}  graph [{label}, style={style}, color={colour}]");
        if figure.arrows.iter().any(|arrow| arrow.from == at || arrow.to == at) {
            _ = writeln!(text, "{indent}  s{at} [shape=point, style=invis]");
        }
        this.children.iter().for_each(|&child| node(figure, child, depth + 1, text));
        _ = writeln!(text, "{indent}}}");
        return;
    }
    let (shape, sign) = match this.shape {
        Shape::State | Shape::Final | Shape::Parallel | Shape::Region | Shape::Any => {
            let rings = if this.shape == Shape::Final { 2 } else { 1 };
            _ = writeln!(text, "{indent}s{at} [{label}, style={style}, color={colour}, peripheries={rings}]");
            return;
        }
        Shape::Initial | Shape::Junction => ("point, width=0.15", ""),
        Shape::Bar => ("box, style=filled, fillcolor=black, width=0.8, height=0.06", ""),
        Shape::Choice => ("diamond, style=solid, width=0.3, height=0.3", ""),
        Shape::History => ("circle, width=0.35", "H"),
        Shape::DeepHistory => ("circle, width=0.35", "H*"),
        Shape::Entry => ("circle, width=0.2", ""),
        Shape::Exit => ("circle, width=0.2", "×"),
        Shape::Terminate => ("none, width=0.2, height=0.2", "✕"),
    };
    let name = left_aligned(&this.side_lines());
    _ = writeln!(text, "{indent}s{at} [shape={shape}, fixedsize=true, label=\"{sign}\", xlabel=\"{name}\"]");
}
