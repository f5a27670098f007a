//! Writes a figure as a Mermaid state diagram.

use super::figure::{Arrow, Figure, Line, ROOT, Shape};
use std::fmt::Write;

pub(super) fn write(figure: &Figure) -> String {
    let mut text = String::from("stateDiagram-v2\n");
    inside(figure, ROOT, 1, &mut text);
    // Mermaid moves a state into the last block that names it, unless that is the top level.
    for arrow in figure.arrows.iter().filter(|arrow| figure.nodes[arrow.from].shape != Shape::Initial) {
        _ = writeln!(text, "  s{} --> s{}{}", arrow.from, arrow.to, label(arrow));
    }
    for (mark, style) in
        [("protected", "stroke:#27804a,stroke-width:2px"), ("dangerous", "stroke:#c2362c,stroke-width:3px")]
    {
        let marked = figure.nodes.iter().enumerate().filter(|(_, node)| node.mark == Some(mark));
        let ids: Vec<String> = marked.map(|(at, _)| format!("s{at}")).collect();
        if !ids.is_empty() {
            _ = writeln!(text, "  classDef {mark} {style}\n  class {} {mark}", ids.join(","));
        }
    }
    text
}

/// Mermaid reads HTML, Markdown and its own keywords in labels, so all but the plainest characters are entities.
fn escape(text: &str) -> String {
    let mut safe = String::new();
    let chars: Vec<char> = text.chars().collect();
    for (at, &c) in chars.iter().enumerate() {
        let joins =
            c == '_' && at > 0 && [at - 1, at + 1].iter().all(|&at| chars.get(at).is_some_and(|c| c.is_alphanumeric()));
        let ends_keyword = c == ' ' && safe.to_ascii_lowercase().ends_with("direction");
        if c.is_alphanumeric() || joins || (" ,./=+'?!()".contains(c) && !ends_keyword) {
            safe.push(c);
        } else {
            _ = write!(safe, "#{};", u32::from(c));
        }
    }
    safe
}

fn joined(lines: &[Line]) -> String {
    lines.iter().map(|line| escape(line.text.trim_start())).collect::<Vec<_>>().join("<br>")
}

fn label(arrow: &Arrow) -> String {
    if arrow.lines.is_empty() { String::new() } else { format!(" : {}", joined(&arrow.lines)) }
}

fn inside(figure: &Figure, holder: usize, depth: usize, text: &mut String) {
    let indent = "  ".repeat(depth);
    let mut after_region = false;
    for &at in &figure.nodes[holder].children {
        let node = &figure.nodes[at];
        let name = escape(&node.title());
        let declared = match node.shape {
            Shape::Initial => {
                // An initial arrow to a state further in would pull that state out, so it ends at the child on the way.
                for arrow in figure.arrows.iter().filter(|arrow| arrow.from == at) {
                    let path = figure.path(arrow.to);
                    let child = path.into_iter().find(|&step| step != ROOT && figure.nodes[step].parent == holder);
                    _ = writeln!(text, "{indent}[*] --> s{}{}", child.unwrap_or(arrow.to), label(arrow));
                }
                continue;
            }
            Shape::Choice | Shape::Junction => format!("s{at} <<choice>>"),
            Shape::Bar => format!("s{at} <<fork>>"),
            Shape::History => format!("\"{name} (H)\" as s{at}"),
            Shape::DeepHistory => format!("\"{name} (H#42;)\" as s{at}"),
            Shape::Entry | Shape::Exit | Shape::Terminate => format!("\"{name} ({})\" as s{at}", node.shape.class()),
            _ if name.trim().is_empty() => format!("\"#160;\" as s{at}"),
            _ => format!("\"{name}\" as s{at}"),
        };
        if after_region && node.shape == Shape::Region {
            _ = writeln!(text, "{indent}--");
        }
        after_region |= node.shape == Shape::Region;
        if node.children.is_empty() {
            _ = writeln!(text, "{indent}state {declared}");
        } else {
            _ = writeln!(text, "{indent}state {declared} {{");
            inside(figure, at, depth + 1, text);
            _ = writeln!(text, "{indent}}}");
        }
        if node.shape == Shape::Final {
            _ = writeln!(text, "{indent}s{at} --> [*]");
        }
        if !node.lines.is_empty() && node.children.is_empty() && node.shape.is_boxed() {
            _ = writeln!(text, "{indent}s{at} : {}", joined(&node.lines));
        } else if !node.lines.is_empty() {
            _ = writeln!(text, "{indent}note right of s{at} : {}", joined(&node.lines));
        }
    }
}
