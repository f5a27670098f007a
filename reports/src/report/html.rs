//! The report for people: one page that loads nothing and runs nothing.

use super::model::Report;
use super::template;
use midfuzz_core::text::inert;
use minijinja::{HtmlEscape, Value};

pub(super) fn write(report: &Report) -> Result<String, Box<dyn std::error::Error>> {
    let mut environment = template::environment(|text| HtmlEscape(&inert(text)).to_string())?;
    environment.add_global("style", Value::from_safe_string(include_str!("report.css").into()));
    template::render(&environment, include_str!("report.html"), report)
}
