//! The report for a ticket or a CI page, in GitHub's Markdown.

use super::template::{self, parts};
use super::{Document, Written};
use midfuzz_core::text::inert;
use minijinja::Value;
use minijinja::value::Serde;

const PARTS: &[(&str, &str)] = parts!("markdown", ".md":
    "macros" "report" "public" "plan" "suite"
    "summary" "scope" "requirements" "comparison" "finding" "finding-private" "tests" "untested" "conclusion"
    "explained" "review"
);

pub(super) fn write(document: &Document) -> Written {
    page(document.template(), document)
}

pub(super) fn page(name: &str, model: &impl serde::Serialize) -> Written {
    let mut environment = template::environment(PARTS, prose)?;
    environment.add_filter("code", |text: &str| Value::from_safe_string(code(text)));
    environment.add_filter("cell", |text: &str| Value::from_safe_string(code(text).replace('|', "\\|")));
    environment.add_filter("lines", |lines: Vec<String>| lines.join("\n"));
    environment.add_filter("block", |text: &str| {
        let fence = fence(text, 3);
        Value::from_safe_string(format!("{fence}text\n{}\n{fence}", inert(text).trim_end()))
    });
    Ok(environment.get_template(name)?.render(Serde(model))?)
}

/// Text on one line, in which nothing is markup, a link or a mention.
fn prose(text: &str) -> String {
    let mut escaped = String::new();
    for c in inert(text).trim().chars() {
        match c {
            '\n' => escaped.push(' '),
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '#' | '~' | '$' | '/' | '@' => {
                escaped.extend(['\\', c]);
            }
            '.' if escaped.to_ascii_lowercase().ends_with("www") => escaped.push_str("\\."),
            _ => escaped.push(c),
        }
    }
    escaped
}

fn code(text: &str) -> String {
    let (fence, line) = (fence(text, 1), inert(text).replace('\n', "\\n"));
    let pad = if line.is_empty() || line.starts_with('`') || line.ends_with('`') { " " } else { "" };
    format!("{fence}{pad}{line}{pad}{fence}")
}

/// More backticks than `text` has in a row.
fn fence(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(least, usize::max))
}
