//! Triage for cases that something other than the fuzzer has run: the connections of a standing proxy.

use super::blame::{Known, unconfirmed};
use super::fuzzer::{Fuzzer, Ticket};
use super::skip::Skipper;
use crate::rig::{Halt, Result, Rig};
use midfuzz_core::case::Case;
use midfuzz_core::finding::{Finding, Kind};
use midfuzz_core::outcome::Outcome;
use midfuzz_testlogic::{Options, Plan};
use std::collections::HashMap;
use std::time::Instant;

#[derive(Default)]
pub(crate) struct Jury {
    known: HashMap<String, Known>,
    skipper: Skipper,
}

/// A failure, laid at a case.
pub(crate) struct Conviction {
    pub(crate) outcome: Outcome,
    pub(crate) finding: Finding,
}

impl Conviction {
    /// For a target on which nothing can be tried again.
    pub(crate) fn untried(failed: Outcome) -> Conviction {
        Conviction { finding: unconfirmed(&failed, 0), outcome: failed }
    }
}

impl Jury {
    /// `failed` is the last case of `history`. `None` if there was no fault after all.
    pub(crate) fn blame(&mut self, rig: &mut Rig, history: &[Case], failed: &Outcome) -> Result<Option<Conviction>> {
        let plan = Plan::new(&[], &Options::default()).map_err(Halt::Broken)?;
        let mut fuzzer = Fuzzer::new(plan, rig, &[], Box::new(|_| Ok(())));
        fuzzer.history = history.iter().map(|case| (Ticket::made(case), Instant::now())).collect();
        fuzzer.known = std::mem::take(&mut self.known);
        let blame = fuzzer.blame(rig, failed);
        self.known = fuzzer.known;
        let Some(blame) = blame? else { return Ok(None) };
        let symptom = &blame.finding.symptom;
        if blame.finding.reproduced == 0 {
            self.known.entry(symptom.signature.clone()).or_default().note(&blame.finding);
        } else if symptom.kind == Kind::Hang {
            rig.known_hangs.insert(symptom.signature.clone());
        }
        Ok(Some(Conviction { outcome: blame.outcome, finding: blame.finding }))
    }

    /// Whether the case would only show a known fault again.
    pub(crate) fn knows(&self, case: &Case) -> bool {
        self.skipper.reason(case).is_some()
    }

    pub(crate) fn note_pass(&mut self, case: &Case) {
        self.skipper.note_pass(case);
    }

    pub(crate) fn note_failure(&mut self, case: &Case, finding: &Finding) {
        self.skipper.note_failure(case, finding);
    }
}
