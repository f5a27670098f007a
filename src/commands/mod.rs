//! The commands, one a file: each has its `Args` and its `run`.

pub(crate) mod anomaly;
pub(crate) mod cause;
pub(crate) mod chart;
pub(crate) mod check;
pub(crate) mod demo;
pub(crate) mod format;
pub(crate) mod hook;
pub(crate) mod init;
pub(crate) mod parse;
pub(crate) mod record;
pub(crate) mod regress;
pub(crate) mod replay;
pub(crate) mod report;
pub(crate) mod run;
mod stored;

use crate::failure::Failure;
use std::io::Write;

pub(crate) fn print(text: &str) -> Result<(), Failure> {
    format::written(std::io::stdout().write_all(text.as_bytes()))
}

pub(crate) fn print_json(document: &serde_json::Value) -> Result<(), Failure> {
    print(&format!("{document:#}\n"))
}

/// One line of JSON with nothing in it that can steer a terminal.
fn json_line(document: &serde_json::Value) -> String {
    let escape = |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect::<String>();
    let text = document.to_string();
    let is_plain = |c: char| c < '\x7f';
    if text.chars().all(is_plain) {
        return text + "\n";
    }
    text.chars().map(|c| if is_plain(c) { c.into() } else { escape(c) }).chain(["\n".into()]).collect()
}
