//! `midfuzz cases`: lists a run's cases, or shows some of them. It runs nothing.

use crate::documents;
use crate::failure::Failure;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use midfuzz_core::case::CaseId;
use midfuzz_core::outcome::{Outcome, Verdict};
use midfuzz_core::script::Script;
use midfuzz_core::text::inert;
use midfuzz_reports::{Filter, Listed, Query, Selection, Store, VerdictKind, to_ascii};
use serde_json::json;
use std::io::{BufWriter, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The run folder
    #[arg(value_name = "RUN")]
    run: PathBuf,
    #[command(flatten)]
    choice: Choice,
    /// Only cases with this verdict
    #[arg(long, value_parser = verdicts(), ignore_case = true, conflicts_with = "ids")]
    verdict: Option<VerdictKind>,
    /// Only the cases of this finding
    #[arg(long, value_name = "ID", conflicts_with = "ids")]
    finding: Option<String>,
    /// List at most this many
    #[arg(long, value_name = "N", conflicts_with = "ids")]
    limit: Option<u64>,
    /// Print one JSON document and nothing else
    #[arg(long)]
    json: bool,
}

/// Which cases a command is about.
#[derive(Debug, clap::Args)]
pub(super) struct Choice {
    /// Cases, such as 17 or R17 [default: all that fit the flags]
    #[arg(value_name = "ID", conflicts_with_all = ["state", "message", "field", "algorithm", "reason"])]
    ids: Vec<CaseId>,
    /// Only cases in this state
    #[arg(long, value_name = "NAME")]
    state: Option<String>,
    /// Only cases of this message
    #[arg(long, value_name = "NAME")]
    message: Option<String>,
    /// Only cases of this field
    #[arg(long, value_name = "NAME")]
    field: Option<String>,
    /// Only cases of this algorithm; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    algorithm: Vec<String>,
    /// Only cases that were inconclusive or not run for a reason that holds this text
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

fn verdicts() -> impl TypedValueParser<Value = VerdictKind> {
    let find = |word: String| VerdictKind::NAMED.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(&word));
    let names = PossibleValuesParser::new(VerdictKind::NAMED.map(|(name, _)| name));
    names.map(move |word| find(word).map_or(VerdictKind::Pass, |(_, verdict)| verdict))
}

impl Choice {
    fn query(&self, filter: Filter) -> Query {
        let (state, message, field) = (self.state.clone(), self.message.clone(), self.field.clone());
        let selection = Selection { state, message, field, algorithms: self.algorithm.clone() };
        Query { filter, selection, reason: self.reason.clone(), after: None }
    }

    fn named(&self, store: &Store) -> Result<Vec<(Outcome, Option<u32>)>, Failure> {
        let missing = |id| Failure::Usage(format!("{} has no case {id}", store.dir().display()));
        self.ids.iter().map(|id| store.outcome(*id)?.ok_or_else(|| missing(id))).collect()
    }

    /// The inconclusive cases that it names or fits, in order.
    pub(super) fn inconclusive(&self, store: &Store, scripts: &[Script]) -> Result<Vec<CaseId>, Failure> {
        let mut ids = self.ids.clone();
        if let Some((other, _)) = self.named(store)?.iter().find(|it| !matches!(it.0.verdict, Verdict::Inconclusive(_)))
        {
            return Err(Failure::Usage(format!("case {} is not inconclusive", other.case.id)));
        } else if ids.is_empty() {
            let filter = Filter { verdict: Some(VerdictKind::Inconclusive), ..Filter::default() };
            self.query(filter).each(store, scripts, |outcome, _| {
                ids.push(outcome.case.id);
                ControlFlow::Continue(())
            })?;
        }
        ids.sort();
        ids.dedup();
        Ok(ids)
    }
}

pub(crate) fn run(args: Args) -> Result<ExitCode, Failure> {
    let (store, context) = documents::open(&args.run)?;
    if args.choice.ids.is_empty() {
        list(&args, &store, &context.scripts)
    } else {
        show(&args, &store, &context.scripts)
    }?;
    Ok(ExitCode::SUCCESS)
}

fn show(args: &Args, store: &Store, scripts: &[Script]) -> Result<(), Failure> {
    let (mut texts, mut documents) = (Vec::new(), Vec::new());
    for (outcome, finding) in args.choice.named(store)? {
        let (listed, script) = (Listed::of(store, scripts, &outcome, finding)?, scripts.get(outcome.case.conversation));
        let mut text = script.map_or_else(|| line(&listed), |script| midfuzz_reports::show_case(script, &outcome));
        text.extend(listed.finding.iter().map(|id| format!("\nit belongs to {id}\n")));
        text.extend(listed.settled.iter().map(|it| inert(&format!("\n{}: {}\n", settled_as(it.fail), it.note))));
        texts.push(text);
        let mut document = json!(listed);
        document["edits"] = json!(outcome.case.edits);
        document["sent"] = json!(script.and_then(|it| midfuzz_reports::as_sent(it, &outcome)).map(|it| it.entries));
        document["exchange"] = json!(outcome.transcript.as_ref().map(|it| &it.entries));
        document["symptom"] = json!(outcome.verdict.symptom());
        documents.push(document);
    }
    if args.json { super::print_json(&json!({"cases": documents})) } else { super::print(&texts.join("\n")) }
}

/// Writes as it reads, so that a million cases need no memory, and `| head` ends it.
fn list(args: &Args, store: &Store, scripts: &[Script]) -> Result<(), Failure> {
    let finding = args.finding.as_deref().map(|id| documents::finding_number(store, id)).transpose()?;
    let query = args.choice.query(Filter { verdict: args.verdict, finding, series: None });
    let (mut out, mut count) = (BufWriter::new(std::io::stdout().lock()), 0);
    let mut result = if args.json { out.write_all(b"{\"cases\": [") } else { Ok(()) };
    query.list(store, scripts, |case| {
        if result.is_err() || Some(count) == args.limit {
            return ControlFlow::Break(());
        }
        let comma = if count > 0 { "," } else { "" };
        let text = if args.json { format!("{comma}\n{}", to_ascii(&json!(case).to_string())) } else { line(&case) };
        (result, count) = (out.write_all(text.as_bytes()), count + 1);
        ControlFlow::Continue(())
    })?;
    if count == 0 && !args.json {
        crate::run::say("no case fits");
    }
    let end = if args.json { "\n]}\n" } else { "" };
    super::format::written(result.and_then(|()| out.write_all(end.as_bytes())).and_then(|()| out.flush()))
}

fn settled_as(fail: bool) -> &'static str {
    if fail { "settled as failed" } else { "settled as passed" }
}

fn line(case: &Listed) -> String {
    let settled = case.settled.as_ref().map(|it| settled_as(it.fail));
    let notes: Vec<&str> = [case.finding.as_deref(), case.reason.as_deref(), settled].into_iter().flatten().collect();
    let notes = if notes.is_empty() { String::new() } else { format!("  ({})", notes.join("; ")) };
    let line = format!("{:<8} {:<12} {:<13} {}{notes}", case.id, case.verdict, case.algorithm, case.description);
    inert(&line).replace('\n', "\\n") + "\n"
}
