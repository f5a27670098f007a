//! The pages of the live view, each from the store as it stands. Serving them is the caller's job.

use super::context::{About, Context};
use super::curve::{Curve, curves};
use super::finding::{Detail, ends};
use super::{html, overview, unmade};
use crate::list::{Listed, Query};
use crate::store::{RunInfo, Store, StoreError, Summary};
use crate::view::{self, Changed, Line};
use midfuzz_core::Side;
use midfuzz_core::case::CaseId;
use serde::Serialize;
use serde_json::json;
use std::ops::ControlFlow;

/// It keeps the first page up to date. The pages load it from `/live.js`.
pub const SCRIPT: &str = include_str!("html/live.js");

const CASES_A_PAGE: usize = 100;
const FINDINGS: usize = 200;
const LINES: usize = 400;
const BYTES_A_MESSAGE: usize = 4096;

#[derive(Serialize)]
struct Status<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    about: &'a About,
    state: &'static str,
    headline: String,
    duration: String,
    run: &'a RunInfo,
    details: Vec<Detail>,
    curves: Vec<Curve>,
    /// A process is writing the run.
    running: bool,
}

#[derive(Serialize)]
struct CasePage {
    case: Listed,
    changed: Vec<Changed>,
    unshown: Option<String>,
    exchange: Vec<Line>,
    /// False for a case that passed, of which only what was sent is kept.
    has_replies: bool,
    stack: Vec<String>,
    output: String,
}

fn page(store: &Store, name: &str, model: &impl Serialize) -> Result<String, StoreError> {
    html::page(name, model, None).map_err(|error| unmade(store, error))
}

/// A page that says one thing. If it `waits`, it gives way to the first page once there is one.
pub fn notice(text: &str, waits: bool) -> String {
    html::page("live", &json!({"notice": text, "waits": waits}), None).unwrap_or_default()
}

/// Progress, and the findings so far.
pub fn status(store: &Store, context: &Context) -> Result<String, StoreError> {
    let (summary, run, findings, assessments) =
        store.at_one_moment(|| Ok((store.summary()?, store.info()?, store.findings()?, store.assessments()?)))?;
    let each = findings.iter().zip(&summary.findings).take(FINDINGS);
    let details = each.map(|it| Detail::of(store.dir(), it, assessments.get(&it.0.number), &context.scripts, false));
    let (state, headline) = overview::headline(&summary, [0; 2]);
    let status = Status {
        summary: &summary,
        about: &context.about,
        state,
        headline,
        duration: overview::duration(summary.seconds),
        run: &run,
        details: details.collect(),
        curves: curves(&summary, &run.timeline),
        running: store.is_being_written(),
    };
    page(store, "live-status", &status)
}

/// `None` if the run has no such finding.
pub fn finding(store: &Store, context: &Context, number: u32) -> Result<Option<String>, StoreError> {
    let (summary, findings) = store.at_one_moment(|| Ok((store.summary()?, store.findings()?)))?;
    let Some(found) = findings.iter().zip(&summary.findings).find(|it| it.0.number == number) else { return Ok(None) };
    let mut finding = Detail::of(store.dir(), found, store.assessments()?.get(&number), &context.scripts, true);
    finding.explained = super::precursors::Explainer::new(store.precursors()?).explain(found.0);
    page(store, "live-finding", &json!({"finding": finding})).map(Some)
}

/// One page of the cases that fit. `form` is the query as the user typed it, by the names of the form's fields.
pub fn cases(store: &Store, context: &Context, query: &Query, form: &[(String, String)]) -> Result<String, StoreError> {
    let mut cases = Vec::new();
    query.list(store, &context.scripts, |case| {
        cases.push(case);
        if cases.len() > CASES_A_PAGE { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    let more = cases.len() > CASES_A_PAGE;
    cases.truncate(CASES_A_PAGE);
    let form: std::collections::BTreeMap<_, _> = form.iter().cloned().collect();
    page(store, "live-cases", &json!({"cases": cases, "more": more, "form": form}))
}

/// `None` if the run has no such case.
pub fn case(store: &Store, context: &Context, id: CaseId) -> Result<Option<String>, StoreError> {
    let Some((outcome, finding)) = store.outcome(id)? else { return Ok(None) };
    let script = context.scripts.get(outcome.case.conversation);
    let changed = script.map(|script| view::changed(script, &outcome.case, &outcome.differences, 8)).transpose();
    let transcript = outcome.transcript.clone().or_else(|| view::as_sent(script?, &outcome)).unwrap_or_default();
    let (target, symptom) = (script.map_or(Side::Server, |it| it.conversation.target), outcome.verdict.symptom());
    let model = CasePage {
        case: Listed::of(store, &context.scripts, &outcome, finding)?,
        unshown: changed.as_ref().err().map(ToString::to_string),
        changed: changed.ok().flatten().unwrap_or_default(),
        exchange: view::lines(&transcript, target, LINES, BYTES_A_MESSAGE),
        has_replies: outcome.transcript.is_some(),
        stack: symptom.iter().flat_map(|it| &it.stack).map(ToString::to_string).collect(),
        output: symptom.map(|it| ends(it.output.trim_end())).unwrap_or_default(),
    };
    page(store, "live-case", &model).map(Some)
}
