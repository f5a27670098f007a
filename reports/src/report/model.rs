//! All that the confidential report says, as data. Text in it is as the target or user gave it; each kind of report
//! escapes it.

use super::compare::{Earlier, compare};
use super::context::Context;
use super::finding::{Brief, Detail};
use super::overview::Overview;
use super::precursors::Explainer;
use super::tested::{self, Tested};
use super::{Edition, cells, curve, requirement};
use crate::store::{Glimpse, RunInfo, Settled, Settlement, Store, StoreError, Summary};
use midfuzz_core::case::CaseId;
use midfuzz_core::script::Script;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// The bytes of JSON that the evidence of all findings may take. Findings past it keep their facts alone.
const EVIDENCE_BUDGET: usize = 1 << 20;

#[derive(Serialize)]
pub(super) struct Report {
    edition: &'static str,
    #[serde(flatten)]
    pub(super) summary: Summary,
    #[serde(flatten)]
    pub(super) overview: Overview,
    pub(super) run: RunInfo,
    conversations: Vec<Conversation>,
    /// One for each of `requirements`.
    requirement_tests: Vec<String>,
    /// One for each of `findings`, gravest first.
    pub(super) details: Vec<Detail>,
    /// Passing cases with a striking anomaly.
    review: Vec<Glimpse>,
    pub(super) tested: Tested,
    settlements: Vec<SettledCases>,
    earlier: Option<Earlier>,
    #[serde(skip)]
    pub(super) roots: Vec<PathBuf>,
}

#[derive(Serialize)]
pub(super) struct Conversation {
    name: String,
    /// The names of the messages that it sends.
    sends: Vec<String>,
}

#[derive(Serialize)]
struct SettledCases {
    #[serde(flatten)]
    settlement: Settlement,
    /// Why they were inconclusive.
    reason: String,
    cases: u64,
    examples: Vec<CaseId>,
}

impl Report {
    pub(super) fn gather(store: &Store, context: &Context, edition: &Edition) -> Result<Report, StoreError> {
        let (summary, run, findings) = (store.summary()?, store.info()?, store.findings()?);
        let (census, settled, assessments) = (store.census()?, store.settled()?, store.assessments()?);
        let mut each: Vec<_> = findings.iter().zip(&summary.findings).collect();
        each.sort_by_cached_key(|(it, summary)| Brief::of(it, summary, assessments.get(&it.number)).severity);
        let (mut details, mut spent, mut explainer) = (Vec::new(), 0, Explainer::new(store.precursors()?));
        for finding in each {
            let number = finding.0.number;
            let evidence =
                edition.public.as_ref().map_or(spent < EVIDENCE_BUDGET, |released| released.contains(&number));
            let mut detail = Detail::of(store.dir(), finding, assessments.get(&number), &context.scripts, evidence);
            spent += serde_json::to_vec(&detail).map_or(0, |json| json.len());
            detail.explained = explainer.explain(finding.0);
            details.push(detail);
        }
        let cells = cells::gather(&context.scripts, &census, store.tallies()?, &settled);
        let (tested, extent) = Tested::of(context, &cells, false);
        let overview = Overview {
            about: context.about.clone(),
            requirements: requirement::judge(context, &cells, &findings),
            algorithms: tested::algorithms(&census, &cells),
            extent,
            settled: [0, 1].map(|verdict| cells.iter().map(|cell| cell.settled[verdict]).sum()),
            curves: curve::curves(&summary, &run.timeline),
            ..Overview::default()
        };
        let mut report = Report {
            edition: "confidential",
            summary,
            overview,
            run,
            conversations: conversations(&context.scripts),
            requirement_tests: requirement::tests(context),
            details,
            review: explainer.review(),
            tested,
            settlements: settlements(settled),
            earlier: None,
            roots: context.roots.clone(),
        };
        if let Some(earlier) = edition.earlier {
            let (comparison, earlier) = earlier.0.at_one_moment(|| compare((store, context, &report), earlier))?;
            (report.overview.comparison, report.earlier) = (Some(comparison), Some(earlier));
        }
        let briefs: Vec<Brief> = report.briefs().cloned().collect();
        report.overview.conclude(&report.summary, &briefs);
        Ok(report)
    }

    pub(super) fn briefs(&self) -> impl Iterator<Item = &Brief> {
        self.details.iter().map(|detail| &detail.disclosure.brief)
    }
}

pub(super) fn conversations(scripts: &[Script]) -> Vec<Conversation> {
    let conversation = |Script { conversation, .. }: &Script| Conversation {
        name: conversation.name.clone(),
        sends: conversation.sent().map(|(_, said)| said.message.name.to_string()).collect(),
    };
    scripts.iter().map(conversation).collect()
}

/// One for each note and reason, oldest first.
fn settlements(groups: Vec<Settled>) -> Vec<SettledCases> {
    let mut all = BTreeMap::<_, (u64, Vec<CaseId>)>::new();
    for Settled { reason, settlement, cases, first, .. } in groups {
        let (sum, examples) = all.entry((settlement.date.clone(), settlement, reason)).or_default();
        *sum += cases;
        examples.extend(Some(first).filter(|_| examples.len() < 5));
    }
    let group = |((_, settlement, reason), (cases, examples))| SettledCases { settlement, reason, cases, examples };
    all.into_iter().map(group).collect()
}
