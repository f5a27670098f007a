//! The public edition: method and statistics.
//!
//! It is safe by what it lacks. Its writers get this model and nothing else, and it is filled field by field, so what
//! is added to the confidential model stays out until someone adds it here. Even the names of conversations, states,
//! messages and fields are left out, since a format may take them from the bytes.

use super::finding::{Brief, Disclosure};
use super::model::Report;
use super::overview::Overview;
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Public {
    edition: &'static str,
    cases: u64,
    pub(super) pass: u64,
    pub(super) fail: u64,
    inconclusive: u64,
    not_run: u64,
    planned: u64,
    pub(super) seconds: f64,
    drive: &'static str,
    pub(super) findings: Vec<Brief>,
    #[serde(flatten)]
    pub(super) overview: Overview,
    pub(super) run: Method,
    /// The findings that the user has released.
    pub(super) details: Vec<Disclosure>,
}

#[derive(Serialize)]
pub(super) struct Method {
    /// Of midfuzz.
    pub(super) version: String,
    pub(super) started: String,
    pub(super) has_ended: bool,
    /// Of the target's program.
    sha256: Option<String>,
    has_statechart: bool,
}

impl Public {
    pub(super) fn of(report: Report, released: &[u32]) -> Public {
        let findings = report.briefs().cloned().collect();
        let Report { summary, overview, run, details, .. } = report;
        let disclosures = details.into_iter().map(|detail| detail.disclosure);
        Public {
            edition: "public",
            cases: summary.cases,
            pass: summary.pass,
            fail: summary.fail,
            inconclusive: summary.inconclusive,
            not_run: summary.not_run,
            planned: summary.planned,
            seconds: summary.seconds,
            drive: if summary.drive == "live" { "live" } else { "replay" },
            findings,
            overview,
            run: Method {
                version: run.version,
                started: run.started,
                has_ended: run.ended.is_some(),
                sha256: run.files.into_iter().next().map(|file| file.sha256),
                has_statechart: run.statechart.is_some(),
            },
            details: disclosures.filter(|it| released.contains(&it.brief.number)).collect(),
        }
    }
}
