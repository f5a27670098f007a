//! Documents for people: one page that loads nothing and runs nothing.

use super::template::{self, parts};
use super::{Document, Written};
use midfuzz_core::text::inert;
use minijinja::value::Serde;
use minijinja::{HtmlEscape, Value};

const PARTS: &[(&str, &str)] = parts!("html", ".html":
    "page" "macros" "evidence" "report" "public" "plan" "suite"
    "head" "summary" "scope" "environment" "requirements" "comparison" "finding" "finding-private" "algorithms" "curves"
    "untested" "undecided" "matrix" "conclusion" "precursors"
    "live" "live-status" "live-cases" "live-case" "live-finding"
);
const STYLE: &str =
    concat!(include_str!("html/base.css"), include_str!("html/parts.css"), include_str!("html/media.css"));

pub(super) fn write(document: &Document) -> Written {
    let drawing = match document {
        Document::Confidential(report) => report.tested.drawing.as_deref(),
        Document::Public(_) => None,
    };
    page(document.template(), document, drawing)
}

pub(super) fn page(name: &str, model: &impl serde::Serialize, drawing: Option<&str>) -> Written {
    let mut environment = template::environment(PARTS, |text| HtmlEscape(&inert(text)).to_string())?;
    environment.add_global("style", Value::from_safe_string(STYLE.into()));
    environment.add_global("drawing", Value::from_safe_string(drawing.unwrap_or_default().into()));
    Ok(environment.get_template(name)?.render(Serde(model))?)
}
