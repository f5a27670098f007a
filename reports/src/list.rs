//! Listing the cases of a run that fit a query.

use crate::place::{Locator, Selection};
use crate::store::{Filter, Settlement, Store, StoreError, VerdictKind};
use crate::view::clip;
use midfuzz_core::case::CaseId;
use midfuzz_core::focus::Focus;
use midfuzz_core::outcome::{Answer, Outcome, Verdict};
use midfuzz_core::script::Script;
use serde::Serialize;
use std::ops::ControlFlow;

/// The default fits every case. Build it with `..Default::default()`, as it will grow.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub filter: Filter,
    pub selection: Selection,
    /// A part of the reason for which a case was inconclusive or not run, in any letter case.
    pub reason: Option<String>,
    /// Only cases with a later id.
    pub after: Option<CaseId>,
}

/// A case in one line. Its text is as the target or user gave it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Listed {
    pub id: CaseId,
    /// `pass`, `fail`, `inconclusive` or `not_run`.
    pub verdict: &'static str,
    pub answer: Answer,
    pub finding: Option<String>,
    /// The failure, or why there is no verdict.
    pub reason: Option<String>,
    pub settled: Option<Settlement>,
    pub state: String,
    pub message: String,
    pub field: String,
    pub algorithm: String,
    pub description: String,
    pub micros: u64,
}

impl VerdictKind {
    pub const NAMED: [(&str, VerdictKind); 4] = [
        ("pass", VerdictKind::Pass),
        ("fail", VerdictKind::Fail),
        ("inconclusive", VerdictKind::Inconclusive),
        ("not_run", VerdictKind::NotRun),
    ];
}

impl Query {
    /// Visits the cases in the order of their ids, until `visit` breaks.
    pub fn each(
        &self,
        store: &Store,
        scripts: &[Script],
        visit: impl FnMut(Outcome, Option<u32>) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        let (mut locator, part) = (Locator::new(scripts), self.reason.as_deref().map(str::to_lowercase));
        let wanted = |focus: &Focus, reason: Option<&str>| {
            part.as_ref().is_none_or(|part| reason.is_some_and(|reason| reason.to_lowercase().contains(part)))
                && self.selection.fits(focus, &locator.place(focus))
        };
        store.each_wanted(self.filter, self.after, wanted, visit)
    }

    /// The same, with each case as a line.
    pub fn list(
        &self,
        store: &Store,
        scripts: &[Script],
        mut visit: impl FnMut(Listed) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        let (mut locator, mut result) = (Locator::new(scripts), Ok(()));
        self.each(store, scripts, |outcome, finding| {
            match Listed::new(store, scripts, &mut locator, &outcome, finding) {
                Ok(listed) => visit(listed),
                Err(error) => {
                    result = Err(error);
                    ControlFlow::Break(())
                }
            }
        })?;
        result
    }
}

impl Listed {
    pub fn of(
        store: &Store,
        scripts: &[Script],
        outcome: &Outcome,
        finding: Option<u32>,
    ) -> Result<Listed, StoreError> {
        Listed::new(store, scripts, &mut Locator::new(scripts), outcome, finding)
    }

    fn new(
        store: &Store,
        scripts: &[Script],
        locator: &mut Locator,
        outcome: &Outcome,
        finding: Option<u32>,
    ) -> Result<Listed, StoreError> {
        let (case, place) = (&outcome.case, locator.place(&outcome.case.focus()));
        let (verdict, reason, settled) = match &outcome.verdict {
            Verdict::Pass => ("pass", None, None),
            Verdict::Fail(symptom) => ("fail", Some(symptom.title()), None),
            Verdict::Inconclusive(reason) => ("inconclusive", Some(reason.clone()), store.settlement(case.id)?),
            Verdict::NotRun(reason) => ("not_run", Some(reason.clone()), None),
        };
        Ok(Listed {
            id: case.id,
            verdict,
            answer: outcome.answer,
            finding: finding.map(|number| format!("F{number}")),
            reason,
            settled,
            state: place.state(),
            message: place.message(),
            field: place.field,
            algorithm: case.algorithm.to_string(),
            description: clip(&crate::view::describe(scripts.get(case.conversation), case), 600),
            micros: outcome.micros,
        })
    }
}
