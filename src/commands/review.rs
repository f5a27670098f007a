//! `midfuzz settle` and `midfuzz assess`: the evaluator's own judgement, which the report keeps.

use super::cases::Choice;
use crate::documents;
use crate::failure::Failure;
use midfuzz_reports::{Assessment, Settlement, Store};
use serde::de::DeserializeOwned;
use std::path::PathBuf;
use std::process::ExitCode;

const LONGEST_NOTE: usize = 2000;

#[derive(Debug, clap::Args)]
pub(crate) struct Settle {
    /// The run folder
    #[arg(value_name = "RUN")]
    run: PathBuf,
    #[command(flatten)]
    choice: Choice,
    /// What to take the cases as
    #[arg(long = "as", value_name = "VERDICT", value_parser = ["pass", "fail"], ignore_case = true, required_unless_present = "undo")]
    verdict: Option<String>,
    /// Why
    #[arg(long, value_name = "TEXT", value_parser = note, required_unless_present = "undo")]
    note: Option<String>,
    /// Make them unsettled again
    #[arg(long, conflicts_with_all = ["verdict", "note"])]
    undo: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Assess {
    /// The run folder
    #[arg(value_name = "RUN")]
    run: PathBuf,
    /// A finding, such as F1
    #[arg(value_name = "ID")]
    id: String,
    /// Its severity, in place of the one that midfuzz gives
    #[arg(long, value_parser = ["critical", "high", "medium", "low", "info"], ignore_case = true)]
    severity: Option<String>,
    /// Its class, likewise
    #[arg(long, value_parser = ["vulnerability", "weakness", "concern", "exposure", "anomaly"], ignore_case = true)]
    class: Option<String>,
    /// Why, or what else the reader should know
    #[arg(long, value_name = "TEXT", value_parser = note, required_unless_present = "undo")]
    note: Option<String>,
    /// Go back to what midfuzz gives
    #[arg(long, conflicts_with_all = ["severity", "class", "note"])]
    undo: bool,
}

fn note(text: &str) -> Result<String, String> {
    match text.trim().chars().count() {
        1..=LONGEST_NOTE => Ok(text.trim().into()),
        _ => Err(format!("a note has from 1 to {LONGEST_NOTE} characters")),
    }
}

pub(crate) fn settle(Settle { run, choice, verdict, note, .. }: Settle) -> Result<ExitCode, Failure> {
    let context = documents::open(&run)?.1;
    let mut store = Store::resume(&run)?;
    let cases = choice.inconclusive(&store, &context.scripts)?;
    if cases.is_empty() {
        return Err(Failure::Usage(
            "no inconclusive case fits; `midfuzz cases --verdict inconclusive` lists them".into(),
        ));
    }
    let fail = verdict.is_some_and(|verdict| verdict.eq_ignore_ascii_case("fail"));
    let settlement = note.map(|note| Settlement { fail, note, date: documents::now() });
    store.settle(&cases, settlement.as_ref())?;
    let how = settlement.map_or("unsettled", |it| if it.fail { "settled as failed" } else { "settled as passed" });
    done(&store, &context, &format!("{} {how}", crate::run::count(cases.len() as u64, "case")))
}

pub(crate) fn assess(Assess { run, id, severity, class, note, .. }: Assess) -> Result<ExitCode, Failure> {
    fn named<T: DeserializeOwned>(word: Option<String>) -> Option<T> {
        serde_json::from_value(word?.to_lowercase().into()).ok()
    }
    let context = documents::open(&run)?.1;
    let mut store = Store::resume(&run)?;
    let number = documents::finding_number(&store, &id)?;
    let before = store.assessments()?.remove(&number).unwrap_or_default();
    let (severity, class) = (named(severity).or(before.severity), named(class).or(before.class));
    let how = if note.is_some() { "is assessed" } else { "is as midfuzz rates it" };
    store.assess(number, note.map(|note| Assessment { severity, class, note, date: documents::now() }))?;
    done(&store, &context, &format!("F{number} {how}"))
}

fn done(store: &Store, context: &midfuzz_reports::Context, what: &str) -> Result<ExitCode, Failure> {
    let report = documents::refresh(store, context)?;
    super::print(&midfuzz_core::text::inert(&format!("{what}. The report is {}\n", report.display())))?;
    Ok(ExitCode::SUCCESS)
}
