//! What a run prints at its end.

use crate::commands::{print as write_out, print_json};
use crate::failure::Failure;
use midfuzz_core::text::inert;
use midfuzz_reports::{Coverage, Summary};
use std::fmt::Write;
use std::path::Path;

const SHOWN_REASONS: usize = 3;

/// `1 case`, `2 cases`.
pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `812 edges`, `9 kinds of reply`.
pub(super) fn reached(coverage: &Coverage) -> String {
    if coverage.by == "edges" { count(coverage.reached, "edge") } else { count(coverage.reached, "kind") + " of reply" }
}

pub(super) fn print(summary: &Summary, dir: &Path, report: &Path, json: bool) -> Result<(), Failure> {
    if json {
        let mut document = serde_json::json!(summary);
        document["folder"] = dir.to_string_lossy().into();
        return print_json(&document);
    }
    let Summary { cases, pass, fail, inconclusive, not_run, seconds, .. } = summary;
    let mut text = format!(
        "\n{} in {seconds:.1} s: {pass} pass, {fail} fail, {inconclusive} inconclusive; {not_run} not run\n",
        count(*cases, "case")
    );
    for (heading, reasons) in [("inconclusive", &summary.inconclusive_reasons), ("not run", &summary.not_run_reasons)] {
        for reason in reasons.iter().take(SHOWN_REASONS) {
            _ = writeln!(text, "  {} {heading}: {}", reason.cases, reason.reason);
        }
    }
    if let Some(coverage) = &summary.coverage {
        let (baseline, kept) = (coverage.baseline, count(coverage.kept, "case"));
        _ = writeln!(text, "  {} reached, {baseline} by the valid conversations; {kept} kept", reached(coverage));
    }
    for finding in &summary.findings {
        let known = if finding.known.is_some() { " (known)" } else { "" };
        let proof = match (finding.tries, finding.proved) {
            (0, _) => "could not be tried again".to_owned(),
            (tries, proved) => {
                format!("reproduced {} of {tries}{}", finding.reproduced, if proved { "" } else { ", not shrunk" })
            }
        };
        _ = writeln!(text, "\n{} {}: {}{known}", finding.id, finding.kind, finding.title);
        _ = writeln!(text, "   {}; {proof}", count(finding.cases, "case"));
        finding.threshold.iter().for_each(|threshold| _ = writeln!(text, "   {threshold}"));
        _ = writeln!(text, "   signature: {}", finding.signature);
    }
    _ = match summary.findings.first() {
        None => writeln!(text, "\nNo findings. The report is {}", report.display()),
        Some(first) => {
            let dir = shlex::try_quote(&dir.to_string_lossy()).unwrap_or_default().into_owned();
            writeln!(
                text,
                "\nThe report is {}\nSee one again with `midfuzz replay {dir} {}`",
                report.display(),
                first.id
            )
        }
    };
    write_out(&inert(&text))
}
