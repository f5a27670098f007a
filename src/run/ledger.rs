//! The run's books: groups failures into findings, keeps the counts, and writes both to the store.

use crate::campaign::{Campaign, Known};
use crate::failure::Failure;
use crate::feedback::Pool;
use crate::worker::{Judged, Results};
use midfuzz_core::case::{Case, Series};
use midfuzz_core::finding::{Finding, Symptom};
use midfuzz_core::outcome::{Outcome, Verdict};
use midfuzz_reports::{Passes, RunInfo, Store};
use std::time::{Duration, Instant};

/// The most work that a kill can cost.
const COMMIT_EVERY: Duration = Duration::from_millis(200);

pub(super) struct Ledger {
    pub(super) store: Store,
    pub(super) info: RunInfo,
    /// `None` for a standing proxy.
    pub(super) pool: Option<Pool>,
    /// Cases with a verdict other than "not run".
    pub(super) cases: u64,
    /// Systematic cases with any verdict.
    pub(super) planned_done: u64,
    /// When this process began to run cases, and the seconds that the run had then.
    pub(super) started: Instant,
    earlier_seconds: f64,
    findings: Vec<Finding>,
    known: Vec<Known>,
    passes: Vec<Passes>,
    outcomes: Vec<(Outcome, Option<u32>)>,
    /// The numbers of the findings that have changed since the last commit.
    changed: Vec<u32>,
    committed: Instant,
}

impl Ledger {
    pub(super) fn open(store: Store, info: RunInfo, campaign: &Campaign) -> Result<Ledger, Failure> {
        let planned_done = store.done(Series::Systematic)?.iter().map(|done| done.end() - done.start() + 1).sum();
        let mut ledger = Ledger {
            cases: store.summary()?.cases,
            planned_done,
            pool: None,
            started: Instant::now(),
            earlier_seconds: info.seconds,
            findings: Vec::new(),
            known: campaign.known.clone(),
            passes: Vec::new(),
            outcomes: Vec::new(),
            changed: Vec::new(),
            committed: Instant::now(),
            info,
            store,
        };
        ledger.store.findings()?.into_iter().for_each(|finding| ledger.replace(finding));
        Ok(ledger)
    }

    pub(super) fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// Gives the findings that are new.
    pub(super) fn enter(&mut self, Results { passes, outcomes, findings, messages }: Results) -> Vec<Finding> {
        self.cases += passes.iter().map(Passes::count).sum::<u64>();
        self.passes.extend(passes);
        self.info.messages += messages;
        let before = self.findings.len();
        for finding in findings {
            let rank = |it: &Finding| (it.reproduced == 0, it.reproducer.len(), it.symptom.place.is_none());
            match self.find(&finding.symptom, finding.reproducer.last()) {
                Some(old) if rank(old) <= rank(&finding) => {}
                Some(old) => self.replace(Finding { number: old.number, ..finding }),
                None => {
                    self.replace(Finding { number: self.findings.last().map_or(1, |last| last.number + 1), ..finding })
                }
            }
        }
        for Judged { outcome, revised } in outcomes {
            self.cases =
                (self.cases + u64::from(!revised)).saturating_sub(matches!(outcome.verdict, Verdict::NotRun(_)).into());
            self.planned_done += u64::from(!revised && outcome.case.id.series == Series::Systematic);
            let number = outcome
                .verdict
                .symptom()
                .and_then(|symptom| self.find(symptom, Some(&outcome.case)))
                .map(|finding| finding.number);
            self.outcomes.push((outcome, number));
        }
        self.findings[before..].to_vec()
    }

    /// The finding with this signature, or else one in which the same field does the same damage.
    fn find(&self, symptom: &Symptom, case: Option<&Case>) -> Option<&Finding> {
        let same_damage = |finding: &&Finding| {
            finding.symptom.is_same_damage(symptom) && finding.reproducer.last().zip(case).is_some_and(share_a_field)
        };
        let same_signature = self.findings.iter().find(|finding| finding.symptom.signature == symptom.signature);
        same_signature.or_else(|| self.findings.iter().find(same_damage))
    }

    /// Takes the place of the finding with the same number, if there is one.
    pub(super) fn replace(&mut self, mut finding: Finding) {
        let known = self.known.iter().find(|known| known.signature.trim() == finding.symptom.signature);
        finding.known = known.map(|known| known.note.clone().unwrap_or_default());
        self.changed.push(finding.number);
        match self.findings.iter_mut().find(|old| old.number == finding.number) {
            Some(old) => *old = finding,
            None => self.findings.push(finding),
        }
    }

    /// Takes in what a worker's cases have reached.
    pub(super) fn gain(&mut self, worker: usize, gains: Vec<midfuzz_testlogic::Gain>) {
        if let Some(pool) = &mut self.pool {
            pool.enter(worker, gains);
        }
        self.plot();
    }

    fn plot(&mut self) {
        let seconds = self.earlier_seconds + self.started.elapsed().as_secs_f64();
        self.pool.iter().for_each(|pool| pool.plot(&mut self.info, self.cases, seconds));
    }

    pub(super) fn commit_if_due(&mut self) -> Result<(), Failure> {
        if self.committed.elapsed() >= COMMIT_EVERY || !self.changed.is_empty() { self.commit() } else { Ok(()) }
    }

    /// Verdicts and the findings that they belong to are stored together or not at all.
    pub(super) fn commit(&mut self) -> Result<(), Failure> {
        let changed: Vec<Finding> =
            self.findings.iter().filter(|finding| self.changed.contains(&finding.number)).cloned().collect();
        self.info.seconds = self.earlier_seconds + self.started.elapsed().as_secs_f64();
        self.plot();
        self.info.note_moment(self.cases, self.findings.len() as u64);
        self.info.unreached = self.info.planned.saturating_sub(self.planned_done);
        let stored = (self.pool.as_mut().map_or(Ok(()), |pool| pool.store(&mut self.store)))
            .and_then(|()| self.store.put_after(&self.passes, &self.outcomes, &changed))
            .and_then(|()| self.store.set_info(&self.info));
        stored.map_err(|error| {
            Failure::Start(format!("{error}\nWhat was stored is kept. Mend that, and go on with `--resume`."))
        })?;
        self.passes.clear();
        self.outcomes.clear();
        self.changed.clear();
        self.committed = Instant::now();
        Ok(())
    }

    pub(super) fn close(mut self, ended: String) -> Result<Store, Failure> {
        self.info.ended = Some(ended);
        self.commit().map(|()| self.store)
    }
}

fn share_a_field((one, other): (&Case, &Case)) -> bool {
    let fields = |case: &Case| -> Vec<_> {
        let changes = case.edits.iter().filter(|edit| edit.path != Default::default());
        changes.map(|edit| (case.conversation, edit.step, edit.path.clone())).collect()
    };
    fields(one).iter().any(|field| fields(other).contains(field))
}
