//! A list of cases on a fresh target: the one experiment of triage.

use crate::rig::{Result, Rig};
use crate::worker::Tried;
use midfuzz_core::case::{Case, Series};
use midfuzz_core::finding::{Finding, Kind, Symptom};
use midfuzz_core::outcome::{Outcome, Verdict};
use std::borrow::Borrow;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Of a longer list, only the last outcomes are kept.
pub(super) const KEPT: usize = 16;
/// A failure that was waited for is late, however little: findings keep delays in milliseconds.
const LEAST_DELAY: Duration = Duration::from_millis(1);

pub(super) struct Trial {
    pub(super) symptom: Option<Symptom>,
    /// How many cases ran. The failure showed during the last of them, or after it.
    pub(super) ran: usize,
    /// How long after the last case, if the failure was late.
    pub(super) delay: Duration,
    /// From the first case to the end.
    pub(super) elapsed: Duration,
    pub(super) outcomes: Vec<Outcome>,
}

impl Trial {
    /// Runs the cases until one fails, and then waits `linger` for a late failure.
    pub(super) fn run(
        rig: &mut Rig,
        cases: impl IntoIterator<Item = impl Borrow<Case>>,
        linger: Duration,
    ) -> Result<Trial> {
        rig.begin_trial()?;
        let (start, mut ran, mut symptom) = (Instant::now(), 0, None);
        let mut outcomes: VecDeque<Outcome> = VecDeque::new();
        for case in cases {
            let mut outcome = rig.attempt(case.borrow().clone())?;
            symptom = outcome.verdict.symptom().cloned();
            // A target that ends with the case reports its leaks there and then.
            if rig.leak_check && symptom.as_ref().is_some_and(is_leak) {
                symptom = rig.pick_leak();
                outcome.verdict = symptom.clone().map_or(Verdict::Pass, |leak| Verdict::Fail(Box::new(leak)));
                if symptom.is_none() {
                    rig.retire();
                }
            }
            ran += 1;
            outcomes.push_back(outcome);
            outcomes.drain(..outcomes.len().saturating_sub(KEPT));
            if symptom.is_some() {
                break;
            }
        }
        let (end, mut delay) = (Instant::now(), Duration::ZERO);
        if let (None, Some(last)) = (&symptom, outcomes.back_mut()) {
            let part = rig.parts[last.case.conversation].clone();
            symptom = rig.aftermath(&part, linger)?;
            if symptom.as_ref().is_some_and(is_leak) {
                symptom = rig.pick_leak();
            }
            if let Some(symptom) = &symptom {
                last.verdict = Verdict::Fail(Box::new(symptom.clone()));
                delay = if linger.is_zero() { linger } else { end.elapsed().max(LEAST_DELAY) };
            }
        }
        Ok(Trial { symptom, ran, delay, elapsed: start.elapsed(), outcomes: outcomes.into() })
    }

    pub(super) fn shows(&self, signature: &str) -> bool {
        self.symptom.as_ref().is_some_and(|symptom| symptom.signature == signature)
    }

    /// The finding that a failed trial of `reproducer` is, before it is proved.
    pub(super) fn finding(&self, symptom: Symptom, reproducer: Vec<Case>, reproduced: u32, tries: u32) -> Finding {
        let whole = self.outcomes.len() == reproducer.len();
        let transcripts =
            self.outcomes.iter().filter(|_| whole).map(|each| each.transcript.clone().unwrap_or_default());
        Finding {
            number: 0,
            title: symptom.title(),
            cwe: symptom.cwe.or_else(|| {
                let algorithm = &reproducer.last()?.algorithm;
                midfuzz_testlogic::cwe(algorithm).or_else(|| crate::plugin::cwe(algorithm))
            }),
            symptom,
            reproducer,
            transcripts: transcripts.collect(),
            reproduced,
            tries,
            delay_millis: self.delay.as_millis() as u64,
            threshold: None,
            proved: false,
            known: None,
        }
    }
}

/// How long to wait for a failure that once came `delay` late.
pub(super) fn linger_for(delay: Duration) -> Duration {
    if delay.is_zero() { delay } else { delay * 3 / 2 + Duration::from_millis(100) }
}

/// Whether the symptom shows only when a target that checks for leaks is stopped.
fn is_leak(symptom: &Symptom) -> bool {
    symptom.kind == Kind::Sanitizer && symptom.cwe == Some(401)
}

/// Runs `work` with targets that are asked for their leaks, less those that valid conversations leave.
pub(super) fn checking_leaks<T>(rig: &mut Rig, work: impl FnOnce(&mut Rig) -> Result<T>) -> Result<T> {
    rig.retire();
    (rig.leak_check, rig.leaks) = (true, Default::default());
    let valid =
        |conversation| Case { id: Series::Baseline.id(1), conversation, algorithm: "none".into(), edits: vec![] };
    let result = Trial::run(rig, (0..rig.parts.len()).map(valid), Duration::ZERO).and_then(|_| {
        rig.leaks.usual = std::mem::take(&mut rig.leaks.seen);
        work(rig)
    });
    rig.leak_check = false;
    rig.retire();
    result
}

/// Runs `work` with the kind of target that can show `symptom`.
pub(super) fn seeking<T>(
    rig: &mut Rig,
    symptom: Option<&Symptom>,
    work: impl FnOnce(&mut Rig) -> Result<T>,
) -> Result<T> {
    let Some(leak) = symptom.filter(|symptom| is_leak(symptom)) else { return work(rig) };
    checking_leaks(rig, |rig| {
        rig.leaks.sought = Some(leak.signature.clone());
        work(rig)
    })
}

/// For `replay` and `regress`. A fault that has been mended may now merely come later, so a pass is watched for longer.
pub(crate) fn try_again(
    rig: &mut Rig,
    cases: &[Case],
    like: Option<&Symptom>,
    delay: Duration,
    tries: u32,
) -> Result<Tried> {
    let linger =
        if delay.is_zero() && like.is_some() { delay } else { linger_for(delay).max(rig.campaign.timeouts.settle) };
    seeking(rig, like, |rig| {
        let mut done = 0;
        loop {
            let Trial { symptom, outcomes, .. } = Trial::run(rig, cases, linger)?;
            done += 1;
            if symptom.is_some() || done >= tries {
                return Ok(Tried { symptom, outcomes, tries: done });
            }
        }
    })
}
