//! The report for programs: the summary's keys, and the rest of the model beside them.

use super::model::Report;
use std::fmt::Write;

pub(super) fn write(report: &Report) -> Result<String, Box<dyn std::error::Error>> {
    // JSON allows raw C1 controls and direction marks, which a terminal would obey. ASCII alone is safe to print.
    let mut json = String::new();
    for c in serde_json::to_string_pretty(report)?.chars() {
        match c {
            '\0'..='~' => json.push(c),
            _ => c.encode_utf16(&mut [0; 2]).iter().try_for_each(|unit| write!(json, "\\u{unit:04x}"))?,
        }
    }
    Ok(json + "\n")
}
