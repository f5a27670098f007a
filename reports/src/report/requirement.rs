//! The requirements that a campaign lists, and the verdict that its cases give each.

use super::cells::{Cell, Counts};
use super::context::Context;
use crate::place::{Locator, Selection};
use crate::store::Census;
use midfuzz_core::case::Change;
use midfuzz_core::finding::{Finding, Kind};
use midfuzz_core::focus::Focus;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// Build it with `..Default::default()`, as it will grow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requirement {
    pub id: String,
    pub text: String,
    pub properties: Vec<Property>,
    pub controls: Vec<Control>,
    /// The cases that test it. With none, all do.
    pub tests: Vec<Selection>,
    /// The kinds of finding that break it. With none, all do.
    pub broken_by: Vec<Kind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Property {
    Confidentiality,
    Integrity,
    Availability,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Control {
    Preventive,
    Detective,
    Corrective,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Standing {
    Met,
    NotMet,
    /// Nothing broke it, but some of its cases are undecided or were never reached.
    PartlyTested,
    NotTested,
}

/// It leaves out the tests, which name the target's messages and fields.
#[derive(Serialize)]
pub(super) struct Judged {
    pub(super) id: String,
    pub(super) text: String,
    properties: Vec<Property>,
    controls: Vec<Control>,
    pub(super) verdict: Standing,
    #[serde(flatten)]
    pub(super) counts: Counts,
    /// The numbers of those that break it.
    pub(super) findings: BTreeSet<u32>,
    /// Inconclusive cases that the user takes as passed, and as failed.
    settled: [u64; 2],
}

impl Context {
    /// The ids of the requirements that no planned case tests.
    pub fn untested_by(&self, census: &Census) -> Vec<String> {
        if self.requirements.is_empty() {
            return Vec::new();
        }
        let judged = judge(self, &super::cells::gather(&self.scripts, census, Vec::new(), &[]), &[]);
        judged.into_iter().filter(|it| it.counts.planned == 0).map(|it| it.id).collect()
    }
}

/// For each requirement, its tests in words.
pub(super) fn tests(context: &Context) -> Vec<String> {
    let words = |Requirement { tests, broken_by, .. }: &Requirement| {
        let tests = tests.iter().map(Selection::to_string).reduce(|all, next| format!("{all}; {next}"));
        let kinds = broken_by.iter().map(Kind::to_string).reduce(|all, next| format!("{all}, {next}"));
        let kinds = kinds.map(|kinds| format!(" Findings that count: {kinds}.")).unwrap_or_default();
        format!("Tests: {}.{kinds}", tests.as_deref().unwrap_or("all"))
    };
    context.requirements.iter().map(words).collect()
}

pub(super) fn judge(context: &Context, cells: &[Cell], findings: &[Finding]) -> Vec<Judged> {
    // A failing case that changes several fields does not say which of them matters. Where a finding has no other, its
    // reproducer does, less the messages that shrinking dropped.
    let is_sharp = |cell: &Cell| cell.focus.path.is_some() || cell.focus.order;
    let placed: BTreeSet<_> = cells.iter().filter(|cell| is_sharp(cell)).flat_map(|cell| &cell.findings).collect();
    let (mut locator, mut culprits) = (Locator::new(&context.scripts), Vec::new());
    for finding in findings.iter().filter(|finding| !placed.contains(&Some(finding.number))) {
        let Some(case) = finding.reproducer.last() else { continue };
        let edits = case.edits.chunks(1).filter(|edit| edit[0].change != Change::Drop);
        let each = edits.map(|edit| Focus::of(case.conversation, &case.algorithm, edit));
        culprits.extend(each.map(|focus| (finding.number, locator.place(&focus), focus)));
    }
    let judge = |requirement: &Requirement| {
        let Requirement { id, text, properties, controls, tests, broken_by } = requirement.clone();
        let selects = |focus, place| tests.is_empty() || tests.iter().any(|test| test.fits(focus, place));
        let (mut counts, mut settled, mut met) = (Counts::default(), [0; 2], BTreeSet::new());
        for cell in cells.iter().filter(|cell| selects(&cell.focus, &cell.place)) {
            counts += cell.counts;
            settled = [settled[0] + cell.settled[0], settled[1] + cell.settled[1]];
            met.extend(cell.findings.iter().filter(|it| it.is_none() || is_sharp(cell)));
        }
        met.extend(culprits.iter().filter(|(_, place, focus)| selects(focus, place)).map(|(number, ..)| Some(*number)));
        let breaks = |finding: &&Finding| {
            met.contains(&Some(finding.number)) && (broken_by.is_empty() || broken_by.contains(&finding.symptom.kind))
        };
        let findings: BTreeSet<u32> = findings.iter().filter(breaks).map(|finding| finding.number).collect();
        let verdict = match counts {
            _ if !findings.is_empty() || met.contains(&None) || settled[1] > 0 => Standing::NotMet,
            Counts { delivered: 0, .. } if settled[0] == 0 => Standing::NotTested,
            _ if counts.inconclusive > settled[0] || counts.never_reached > 0 => Standing::PartlyTested,
            _ => Standing::Met,
        };
        Judged { id, text, properties, controls, verdict, counts, findings, settled }
    };
    context.requirements.iter().map(judge).collect()
}
