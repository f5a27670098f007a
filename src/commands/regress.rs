//! `midfuzz regress`: every finding of a run again, usually against a new build.

use super::stored::{self, Again, Status};
use crate::failure::Failure;
use midfuzz_core::finding::Symptom;
use midfuzz_core::text::inert;
use serde_json::json;
use std::process::ExitCode;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    again: Again,
}

pub(crate) fn run(Args { again }: Args) -> Result<ExitCode, Failure> {
    let (store, setup) = again.open()?;
    let crew = stored::crew(&setup, None)?;
    let (mut statuses, mut entries) = (Vec::new(), Vec::new());
    for finding in store.findings()? {
        let tried = stored::try_finding(&crew, &finding)?;
        let (status, now) = (Status::of(&tried, Some(&finding.symptom)), tried.symptom.as_ref().map(Symptom::title));
        let word = match status {
            Status::Fixed if finding.reproduced == 0 => "does not fail (it never reproduced)".into(),
            Status::Fixed => "fixed".into(),
            Status::StillFailing => "still failing".into(),
            Status::FailingDifferently => format!("failing differently, with {}", now.as_deref().unwrap_or_default()),
            Status::Inconclusive => "inconclusive, as its case was not delivered".into(),
        };
        if !again.json {
            super::print(&inert(&format!("{} {}: {word}\n", finding.id(), finding.title)))?;
        }
        entries.push(
            json!({"id": finding.id(), "title": finding.title, "status": status, "now": now, "tries": tried.tries}),
        );
        statuses.push(status);
    }
    let count = |wanted| statuses.iter().filter(|status| **status == wanted).count();
    let [fixed, still, differently, inconclusive] =
        [Status::Fixed, Status::StillFailing, Status::FailingDifferently, Status::Inconclusive].map(count);
    if again.json {
        super::print_json(&json!({
            "fixed": fixed, "still_failing": still, "failing_differently": differently, "inconclusive": inconclusive,
            "findings": entries,
        }))?;
    } else {
        super::print(&format!(
            "{fixed} fixed, {still} still failing, {differently} failing differently, {inconclusive} inconclusive\n"
        ))?;
    }
    Ok(stored::exit_code(&statuses))
}
