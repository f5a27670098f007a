//! All that a report says, as data. Text in it is as the target or user gave it; each kind of report escapes it.

use super::curve::Curve;
use super::finding::Detail;
use super::template::{count, grouped};
use super::tested::Tested;
use crate::store::{RunInfo, Store, StoreError, Summary};
use midfuzz_core::script::Script;
use serde::Serialize;

/// The bytes of JSON that the evidence of all findings may take. Findings past it keep their facts alone.
const EVIDENCE_BUDGET: usize = 1 << 20;

#[derive(Serialize)]
pub(super) struct Report {
    #[serde(flatten)]
    summary: Summary,
    /// `failed`, `passed` or `incomplete`.
    state: &'static str,
    headline: String,
    /// What the reader must know before relying on the headline.
    caveats: Vec<String>,
    duration: String,
    run: RunInfo,
    conversations: Vec<Conversation>,
    /// One for each of `findings`.
    details: Vec<Detail>,
    tested: Tested,
    /// `coverage`, laid out.
    curve: Option<Curve>,
}

#[derive(Serialize)]
struct Conversation {
    name: String,
    /// The names of the messages that it sends.
    sends: Vec<String>,
}

impl Report {
    pub(super) fn gather(store: &Store, scripts: &[Script]) -> Result<Report, StoreError> {
        let (summary, run) = (store.summary()?, store.info()?);
        let (mut details, mut spent) = (Vec::new(), 0);
        for finding in store.findings()? {
            let detail = Detail::of(store.dir(), &finding, scripts, spent < EVIDENCE_BUDGET);
            spent += serde_json::to_vec(&detail).map_or(0, |json| json.len());
            details.push(detail);
        }
        let conversation = |Script { conversation, .. }: &Script| Conversation {
            name: conversation.name.clone(),
            sends: conversation.sent().map(|(_, said)| said.message.name.to_string()).collect(),
        };
        let (state, headline) = headline(&summary);
        Ok(Report {
            state,
            headline,
            caveats: caveats(&summary),
            duration: duration(summary.seconds),
            run,
            conversations: scripts.iter().map(conversation).collect(),
            details,
            tested: Tested::of(store.tallies()?, scripts),
            curve: Curve::of(&summary),
            summary,
        })
    }
}

fn headline(summary: &Summary) -> (&'static str, String) {
    let known = summary.findings.iter().filter(|finding| finding.known.is_some()).count() as u64;
    let (all, cases) = (summary.findings.len() as u64, count(summary.cases, "case"));
    match (all, known) {
        (0, _) if summary.fail > 0 => ("failed", format!("{} of {cases} failed", grouped(summary.fail))),
        (0, _) if summary.cases == 0 => ("incomplete", "No case was run".into()),
        (0, _) if summary.pass == 0 => ("incomplete", format!("No pass or fail in {cases}")),
        (0, _) if summary.ended.is_none() => ("incomplete", format!("No finding so far, in {cases}")),
        (0, _) if summary.inconclusive + summary.not_run > summary.pass => {
            ("incomplete", format!("No finding in {cases}, but most of the run is undecided"))
        }
        (0, _) => ("passed", format!("No finding in {cases}")),
        (_, 0) => ("failed", format!("{} in {cases}", count(all, "finding"))),
        _ => ("failed", format!("{} in {cases}, {known} of them known", count(all, "finding"))),
    }
}

fn caveats(summary: &Summary) -> Vec<String> {
    let grouped_cases: u64 = summary.findings.iter().map(|finding| finding.cases).sum();
    let unproved = summary.findings.iter().filter(|finding| !finding.proved).count() as u64;
    let counted = [
        (unproved, "finding", "not shrunk and tried again"),
        (summary.fail.saturating_sub(grouped_cases), "failing case", "not put into a finding"),
        (summary.inconclusive, "case", "inconclusive, which is not a pass"),
        (summary.not_run, "case", "not run"),
    ];
    let sentence =
        |(number, noun, what)| format!("{} {} {what}.", count(number, noun), if number == 1 { "was" } else { "were" });
    let unfinished =
        summary.ended.is_none().then(|| "The run has not ended: it is going on, or was killed.".to_owned());
    unfinished.into_iter().chain(counted.into_iter().filter(|(number, ..)| *number > 0).map(sentence)).collect()
}

fn duration(seconds: f64) -> String {
    match seconds as u64 {
        ..60 => format!("{seconds:.1} s"),
        whole @ ..3600 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3600, whole % 3600 / 60),
    }
}
