//! The part of a report that both editions have: the verdict in words, and statistics.
//!
//! **All of it is published.** So it holds numbers, fixed words, and what the user wrote under `report` and
//! `requirements`: never a name, a reason, a byte, a command or a path of the run.

use super::compare::{Comparison, Status};
use super::context::About;
use super::curve::Curve;
use super::finding::Brief;
use super::requirement::{Judged, Standing};
use super::template::{count, grouped};
use super::tested::{Algorithm, Extent};
use crate::store::{Severity, Summary};
use serde::Serialize;

#[derive(Default, Serialize)]
pub(super) struct Overview {
    pub(super) about: About,
    /// `failed`, `passed` or `incomplete`.
    pub(super) state: &'static str,
    pub(super) headline: String,
    /// The executive summary, a paragraph each.
    pub(super) summary: Vec<String>,
    /// What the reader must know before relying on the headline.
    pub(super) caveats: Vec<String>,
    pub(super) conclusion: Vec<String>,
    pub(super) duration: String,
    pub(super) requirements: Vec<Judged>,
    pub(super) algorithms: Vec<Algorithm>,
    pub(super) extent: Extent,
    /// Inconclusive cases that the user takes as passed, and as failed.
    pub(super) settled: [u64; 2],
    pub(super) curves: Vec<Curve>,
    pub(super) comparison: Option<Comparison>,
}

impl Overview {
    /// Fills in the words, once the figures are there. Of `totals` it reads the counts alone.
    pub(super) fn conclude(&mut self, totals: &Summary, findings: &[Brief]) {
        (self.state, self.headline) = headline(totals, self.settled);
        (self.caveats, self.duration) = (caveats(totals, self.settled), duration(totals.seconds));
        let Extent { conversations, states, messages, fields } = self.extent;
        self.summary = vec![format!(
            "{} tested by changing {}, in {} over {}. They reached {} in {} and {}.",
            match (&self.about.product, &self.about.version) {
                (Some(product), Some(version)) => format!("{product} {version} was"),
                (Some(product), None) => format!("{product} was"),
                _ => "The target was".into(),
            },
            count(conversations as u64, "valid conversation"),
            count(totals.cases, "case"),
            self.duration,
            count(fields[0] as u64, "field"),
            count(messages[0] as u64, "kind") + " of message",
            count(states[0] as u64, "state"),
        )];
        let results = [Some(of_findings(findings)), self.of_requirements()];
        self.summary.push(results.into_iter().flatten().collect::<Vec<_>>().join(" "));
        self.summary.extend(self.comparison.as_ref().map(|comparison| comparison.sentence.clone()));
        self.conclusion = self.conclusion(findings);
    }

    fn of_requirements(&self) -> Option<String> {
        let words = [
            (Standing::Met, "met"),
            (Standing::NotMet, "not met"),
            (Standing::PartlyTested, "partly tested"),
            (Standing::NotTested, "not tested"),
        ];
        let number = |verdict| self.requirements.iter().filter(|it| it.verdict == verdict).count();
        let parts = words.map(|(verdict, word)| (number(verdict), word)).into_iter().filter(|part| part.0 > 0);
        let parts = parts.map(|(number, word)| format!("{number} {} {word}", if number == 1 { "is" } else { "are" }));
        let all = count(self.requirements.len() as u64, "requirement");
        Some(format!("Of {all}, {}.", listed(parts.collect())?))
    }

    fn conclusion(&self, findings: &[Brief]) -> Vec<String> {
        let ids = |wanted: &dyn Fn(&Brief) -> bool| {
            listed(findings.iter().filter(|it| wanted(it)).map(|it| it.id.clone()).collect())
        };
        let mut first = match self.state {
            "passed" => "The target withstood every case that was delivered to it.",
            "failed" => "The target did not withstand the tests.",
            _ => "The tests are not complete enough to conclude that the target withstands them.",
        }
        .to_owned();
        let broken = self.requirements.iter().filter(|it| it.verdict == Standing::NotMet).map(|it| it.id.clone());
        first.extend(listed(broken.collect()).map(|ids| format!(" It does not meet {ids}.")));
        let gravest = findings.iter().filter(|it| !it.accepted).map(|it| it.severity).min();
        let urgent = ids(&|it| !it.accepted && Some(it.severity) == gravest);
        first.extend(urgent.map(|ids| match findings.len() {
            1 => format!(" {ids} should be mended, and the tests then run again."),
            _ => format!(" The findings should be mended, starting with {ids}, and the tests then run again."),
        }));
        first.extend(ids(&|it| it.accepted).map(|ids| format!(" The campaign accepts {ids} as known.")));
        let changes = self.comparison.iter().flat_map(|comparison| &comparison.findings);
        let open = changes.filter(|change| change.status == Status::Inconclusive).count() as u64;
        if open > 0 {
            first += &format!(" This run cannot show that {} went away.", count(open, "earlier finding"));
        }
        let limits = "These results hold for the build, configuration and conversations that were tested. Fuzzing shows \
                      the presence of faults and not their absence, and says nothing of what it did not reach.";
        vec![first, limits.into()]
    }
}

/// `a, b and c`. Of many, the first few.
fn listed(mut parts: Vec<String>) -> Option<String> {
    const SHOWN: usize = 8;
    let last = match parts.len().checked_sub(SHOWN) {
        Some(more @ 2..) => {
            parts.truncate(SHOWN);
            format!("{more} more")
        }
        _ => parts.pop()?,
    };
    Some(if parts.is_empty() { last } else { format!("{} and {last}", parts.join(", ")) })
}

fn of_findings(findings: &[Brief]) -> String {
    let mut severities: Vec<Severity> = findings.iter().map(|finding| finding.severity).collect();
    severities.sort();
    let parts = severities.chunk_by(|a, b| a == b).map(|same| format!("{} {:?}", same.len(), same[0]).to_lowercase());
    match listed(parts.collect()) {
        Some(parts) => format!("The tests gave {}: {parts}.", count(findings.len() as u64, "finding")),
        None => "The tests gave no finding.".into(),
    }
}

pub(super) fn headline(summary: &Summary, [taken, refused]: [u64; 2]) -> (&'static str, String) {
    let known = summary.findings.iter().filter(|finding| finding.known.is_some()).count() as u64;
    let (all, cases) = (summary.findings.len() as u64, count(summary.cases, "case"));
    match (all, known) {
        (0, _) if summary.fail + refused > 0 => {
            ("failed", format!("{} of {cases} failed", grouped(summary.fail + refused)))
        }
        (0, _) if summary.cases == 0 => ("incomplete", "No case was run".into()),
        (0, _) if summary.pass == 0 => ("incomplete", format!("No pass or fail in {cases}")),
        (0, _) if summary.ended.is_none() => ("incomplete", format!("No finding so far, in {cases}")),
        (0, _) if summary.inconclusive.saturating_sub(taken).saturating_add(summary.not_run) > summary.pass + taken => {
            ("incomplete", format!("No finding in {cases}, but most of the run is undecided"))
        }
        (0, _) => ("passed", format!("No finding in {cases}")),
        (_, 0) => ("failed", format!("{} in {cases}", count(all, "finding"))),
        _ => ("failed", format!("{} in {cases}, {known} of them known", count(all, "finding"))),
    }
}

fn caveats(summary: &Summary, [taken, refused]: [u64; 2]) -> Vec<String> {
    let grouped_cases: u64 = summary.findings.iter().map(|finding| finding.cases).sum();
    let unproved = summary.findings.iter().filter(|finding| !finding.proved).count() as u64;
    let counted = [
        (unproved, "finding", "not shrunk and tried again"),
        (summary.fail.saturating_sub(grouped_cases), "failing case", "not put into a finding"),
        (summary.inconclusive.saturating_sub(taken + refused), "case", "inconclusive, which is not a pass"),
        (taken, "inconclusive case", "settled as passed by the evaluator"),
        (refused, "inconclusive case", "settled as failed by the evaluator"),
        (summary.not_run, "case", "not run"),
    ];
    let sentence =
        |(number, noun, what)| format!("{} {} {what}.", count(number, noun), if number == 1 { "was" } else { "were" });
    let unfinished =
        summary.ended.is_none().then(|| "The run has not ended: it is going on, or was killed.".to_owned());
    unfinished.into_iter().chain(counted.into_iter().filter(|(number, ..)| *number > 0).map(sentence)).collect()
}

pub(super) fn duration(seconds: f64) -> String {
    match seconds as u64 {
        ..60 => format!("{seconds:.1} s"),
        whole @ ..3600 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3600, whole % 3600 / 60),
    }
}
