//! The commands, one a file: each has its `Args` and its `run`.

pub(crate) mod anomaly;
pub(crate) mod cases;
pub(crate) mod cause;
pub(crate) mod chart;
pub(crate) mod check;
pub(crate) mod dataset;
pub(crate) mod demo;
pub(crate) mod format;
pub(crate) mod hook;
pub(crate) mod init;
pub(crate) mod manual;
pub(crate) mod merge;
pub(crate) mod parse;
pub(crate) mod plan;
pub(crate) mod record;
pub(crate) mod regress;
pub(crate) mod replay;
pub(crate) mod report;
pub(crate) mod retry;
pub(crate) mod review;
pub(crate) mod run;
mod shard;
pub(crate) mod simulate;
mod stored;
pub(crate) mod suite;
pub(crate) mod view;

use crate::failure::Failure;
use std::io::Write;

pub(crate) fn print(text: &str) -> Result<(), Failure> {
    format::written(std::io::stdout().write_all(text.as_bytes()))
}

pub(crate) fn print_json(document: &serde_json::Value) -> Result<(), Failure> {
    print(&midfuzz_reports::to_ascii(&format!("{document:#}\n")))
}

/// One line of JSON with nothing in it that can steer a terminal.
fn json_line(document: &serde_json::Value) -> String {
    midfuzz_reports::to_ascii(&document.to_string()) + "\n"
}
