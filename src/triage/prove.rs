//! Making a finding small, finding its threshold, and counting how often it shows on a fresh target.

use super::trial::{KEPT, Trial, linger_for, seeking};
use crate::rig::{Halt, Result, Rig};
use midfuzz_core::case::{Case, Series};
use midfuzz_core::finding::{Finding, Kind, Threshold};
use std::time::{Duration, Instant};

const TRIES: u32 = 5;
/// Each try of a hang takes the whole of its timeout.
const TRIES_OF_A_HANG: u32 = 3;
/// For shrinking, and as much again for the threshold.
const BUDGET: Duration = Duration::from_secs(15);
/// The most runs that one step of shrinking gives to a fault that shows only now and then.
const MOST_REPEATS: u32 = 12;
/// A shrunk case's number is its finding's times this, plus its place in the reproducer.
const IDS_PER_FINDING: u64 = 100;

struct Proof<'a> {
    rig: &'a mut Rig,
    signature: String,
    linger: Duration,
    repeats: u32,
    deadline: Instant,
    /// The last list that did not show the fault showed another.
    failed_otherwise: bool,
    /// The symptom is of overwritten memory, where a smaller overrun shows in other ways, or only now and then.
    is_damage: bool,
    halt: Option<Halt>,
}

pub(crate) fn shrunk_id(finding: u32, place: usize) -> midfuzz_core::case::CaseId {
    Series::Shrunk.id(u64::from(finding) * IDS_PER_FINDING + place as u64 + 1)
}

pub(crate) fn prove(rig: &mut Rig, finding: Finding) -> Result<Finding> {
    seeking(rig, Some(&finding.symptom), |rig| {
        let (signature, linger) =
            (finding.symptom.signature.clone(), linger_for(Duration::from_millis(finding.delay_millis)));
        let (deadline, is_damage) = (Instant::now(), finding.symptom.is_same_damage(&finding.symptom));
        let mut proof =
            Proof { rig, signature, linger, repeats: 1, deadline, failed_otherwise: false, is_damage, halt: None };
        let is_hang = finding.symptom.kind == Kind::Hang;
        let tries = if is_hang { TRIES_OF_A_HANG } else { TRIES };
        // While a hang is shrunk, the sight of its stack is enough. The last tries wait it out.
        proof.rig.known_hangs = is_hang.then(|| proof.signature.clone()).into_iter().collect();
        let mut original = proof.count(&finding, finding.reproducer.clone(), tries)?;
        // On a slow machine a timer can run out while its case still runs, and pass for prompt.
        if original.reproduced < tries && finding.reproduced > 0 && linger.is_zero() && !is_hang {
            proof.linger = proof.rig.campaign.timeouts.settle;
            let patient = proof.count(&finding, finding.reproducer.clone(), tries)?;
            proof.linger = linger_for(Duration::from_millis(patient.delay_millis));
            if patient.delay_millis > 0 {
                original = patient;
            }
        }
        let smaller = if original.reproduced > 0 && original.reproducer.len() <= KEPT {
            proof.repeats =
                if original.reproduced == tries { 1 } else { (3 * tries / original.reproduced).min(MOST_REPEATS) };
            Some(proof.shrink(&original)?)
        } else {
            None
        };
        proof.rig.known_hangs.clear();
        if let Some((cases, threshold)) = smaller {
            let shrunk = proof.count(&original, cases, tries)?;
            // A reproducer that always works is worth more than a smaller one that does not.
            if shrunk.reproduced >= if original.reproduced == tries { tries } else { 1 } {
                return Ok(Finding { threshold, ..shrunk });
            }
            original.threshold = threshold.filter(|_| is_damage);
        }
        if is_hang { proof.count(&finding, finding.reproducer.clone(), tries) } else { Ok(original) }
    })
}

impl Proof<'_> {
    /// The finding with `cases` as its reproducer, tried on fresh targets.
    fn count(&mut self, finding: &Finding, cases: Vec<Case>, tries: u32) -> Result<Finding> {
        let (mut reproduced, mut shown) = (0, None);
        for _ in 0..tries {
            let trial = Trial::run(self.rig, &cases, self.linger)?;
            if trial.shows(&self.signature) {
                reproduced += 1;
                shown = Some(trial);
            }
        }
        let seen = shown.and_then(|trial| Some(trial.finding(trial.symptom.clone()?, cases, reproduced, tries)));
        let seen = seen.unwrap_or_else(|| Finding { reproduced: 0, tries, ..finding.clone() });
        let delay_millis = seen.delay_millis.max(finding.delay_millis);
        Ok(Finding { number: finding.number, known: finding.known.clone(), proved: true, delay_millis, ..seen })
    }

    fn shrink(&mut self, finding: &Finding) -> Result<(Vec<Case>, Option<Threshold>)> {
        let parts = self.rig.parts.clone();
        let conversations: Vec<_> = parts.iter().map(|part| &part.script.conversation).collect();
        self.deadline = Instant::now() + BUDGET;
        let (campaign, is_system) = (&self.rig.campaign, self.rig.campaign.is_system());
        // With its values cut down, a disturbance would no longer be what its name says.
        let is_disturbance = finding.reproducer.iter().all(|case| crate::given::is_given(campaign, &case.algorithm));
        let is_held = self.rig.is_held(&self.signature)
            || (is_system && is_disturbance && finding.symptom.kind == Kind::Difference);
        let runs = if self.is_damage && self.repeats == 1 { TRIES } else { 1 };
        let mut always_fails = |cases: &[Case]| (0..runs).map(|_| self.fails(cases)).find(|fails| *fails != Some(true));
        let (mut cases, mut fails) =
            (finding.reproducer.clone(), |cases: &[Case]| always_fails(cases).unwrap_or(Some(true)));
        if let ([case], true) = (&mut cases[..], is_system) {
            let conversation = conversations[case.conversation];
            *case = crate::system::shorten(conversation, case, &mut |case| fails(std::slice::from_ref(case)));
        }
        if !(is_system && is_held) {
            cases = midfuzz_testlogic::shrink(&conversations, cases, &mut fails);
        }
        (self.deadline, self.failed_otherwise) = (Instant::now() + BUDGET, false);
        let edge = midfuzz_testlogic::threshold(&conversations, &cases, &mut |cases| {
            (!is_held).then(|| self.fails(cases))?.map(|fails| fails || (self.is_damage && self.failed_otherwise))
        });
        self.halt.take().map_or(Ok(()), Err)?;
        let threshold = edge.map(|(threshold, at_edge)| {
            if !self.is_damage {
                cases = at_edge;
            }
            threshold
        });
        for (at, case) in cases.iter_mut().enumerate().filter(|(_, case)| !finding.reproducer.contains(case)) {
            case.id = shrunk_id(finding.number, at);
        }
        Ok((cases, threshold.filter(|_| self.is_damage || !self.failed_otherwise)))
    }

    fn fails(&mut self, cases: &[Case]) -> Option<bool> {
        for repeat in 1..=self.repeats {
            if self.halt.is_some() || Instant::now() >= self.deadline {
                return None;
            }
            let trial = Trial::run(self.rig, cases, self.linger).map_err(|halt| self.halt = Some(halt)).ok()?;
            if trial.shows(&self.signature) {
                return Some(true);
            }
            self.failed_otherwise = trial.symptom.is_some() || (repeat > 1 && self.failed_otherwise);
        }
        Some(false)
    }
}
