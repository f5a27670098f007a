//! Holding a case's outputs against the expected ones, and against those of the reference.
//!
//! The reference is given every case that the target is, and starts anew whenever the target does. A second copy of it,
//! the witness, runs only after a mismatch: what the two copies disagree on varies by itself, and is no difference.

use super::outputs::Timed;
use super::{Halt, Result, Rig, Seen};
use crate::given::UNCHANGED;
use crate::setup::Setup;
use crate::system::{self, Disturbed};
use crate::worker::Mirror;
use midfuzz_core::case::{Case, Series};
use midfuzz_core::conversation::Conversation;
use midfuzz_core::finding::Symptom;
use midfuzz_core::outcome::{Outcome, Verdict};
use midfuzz_testlogic::compare::{Mismatch, Output, Varying};
use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

/// So many fresh witnesses must agree with the reference before a new difference is believed. A system's cases are long.
const WITNESSES: usize = 16;
const WITNESSES_OF_A_SYSTEM: usize = 2;
/// A longer history is given to one witness alone, until triage tries it.
const SHORT_HISTORY: usize = 16;
/// One more run may put a short list in the same order by chance.
const LATER_RUNS: usize = 4;
const LONGEST_HISTORY: usize = 200_000;
/// A field that holds the time looks steady until the next second comes.
const TICK: Duration = Duration::from_millis(1100);

#[derive(Default)]
pub(super) struct Comparer {
    /// The reference, and then its witness.
    mirrors: Vec<Mirror>,
    /// By conversation.
    expected: Vec<Option<Conversation>>,
    disturbed: Vec<Disturbed>,
    surveys: HashMap<usize, Survey>,
    /// What varies between unchanged runs of the reference, and of the target.
    varying: [Varying; 2],
    /// The conversations of which the second is known.
    repeated: HashSet<usize>,
    /// The target's life, and its cases.
    life: Option<u64>,
    history: Vec<Case>,
    /// How many of them the witness has had.
    witnessed: usize,
    trial: Option<u64>,
    /// The signatures that all witnesses have agreed on.
    believed: HashSet<String>,
    /// The signatures of departures from what was recorded or expected.
    held: HashSet<String>,
}

/// An unchanged conversation on both builds.
struct Survey {
    target: Vec<Output>,
    reference: Vec<Output>,
    /// When it was made, until a later second has been seen.
    made: Option<Instant>,
}

fn unchanged(conversation: usize) -> Case {
    Case { id: Series::Baseline.id(1), conversation, algorithm: UNCHANGED.into(), edits: Vec::new() }
}

impl Rig {
    pub(crate) fn compare_with(&mut self, mirrors: Vec<Mirror>) {
        self.comparer = self.campaign.compares().then(|| Box::new(Comparer { mirrors, ..Comparer::default() }));
    }

    pub(crate) fn load_comparison(&mut self, setup: &Setup) -> Result<()> {
        let Some(comparer) = &mut self.comparer else { return Ok(()) };
        let conversations: Vec<&Conversation> = self.parts.iter().map(|part| &part.script.conversation).collect();
        let expected = |it: &&Conversation| setup.expected.iter().find(|expected| expected.name == it.name);
        comparer.expected = conversations.iter().map(|it| Some(setup.script(expected(it)?).conversation)).collect();
        comparer.disturbed = system::disturb(&setup.campaign, &conversations)?;
        self.marks = (0..conversations.len()).map(|at| comparer.marks(at)).collect();
        comparer.mirrors.iter_mut().try_for_each(|mirror| mirror.load(setup))
    }

    /// A fresh target for a trial of triage, in which a difference gets every witness.
    pub(crate) fn begin_trial(&mut self) -> Result<()> {
        self.fresh()?;
        let life = self.life();
        self.comparer.iter_mut().for_each(|comparer| comparer.trial = Some(life));
        Ok(())
    }

    /// Whether the failure is a departure from fixed outputs, which say nothing of a case with other inputs.
    pub(crate) fn is_held(&self, signature: &str) -> bool {
        self.comparer.as_ref().is_some_and(|comparer| comparer.held.contains(signature))
    }

    /// While the comparer is out of the rig, attempts are plain ones.
    pub(super) fn attempt_compared(&mut self, mut comparer: Box<Comparer>, case: Case) -> Result<Outcome> {
        let is_plain = self.leak_check || case.conversation >= self.parts.len();
        let outcome = if is_plain { self.attempt(case) } else { comparer.attempt(self, case) };
        self.comparer = Some(comparer);
        outcome
    }
}

impl Comparer {
    /// The times of a dataset at which an oracle draws a line.
    fn marks(&self, conversation: usize) -> Vec<u64> {
        let own = self.disturbed.iter().filter(|it| it.conversation == conversation);
        own.flat_map(Disturbed::marks).chain(self.expected[conversation].as_ref().and_then(system::gap)).collect()
    }

    fn attempt(&mut self, rig: &mut Rig, case: Case) -> Result<Outcome> {
        let conversation = case.conversation;
        if &*case.algorithm == UNCHANGED && self.expected[conversation].is_some() {
            rig.fresh()?;
        }
        if !self.mirrors.is_empty() {
            self.survey(rig, conversation)?;
            let is_new = rig.parts[conversation].baseline.restarts || !rig.target.used || self.life != Some(rig.life());
            let is_reset = rig.campaign.target.is_none() && rig.campaign.device.reset.is_some();
            let fresh = self.life.is_none() || is_reset || (is_new && rig.can_restart());
            if fresh || self.history.len() >= LONGEST_HISTORY {
                (self.history, self.witnessed) = (Vec::new(), 0);
            }
            self.mirrors[0].begin(std::slice::from_ref(&case), fresh)?;
            self.history.push(case.clone());
        }
        let mut seen = rig.watch(case)?;
        self.life = Some(rig.life());
        let other = self.mirrors.first_mut().map(Mirror::end).transpose()?;
        if seen.outcome.verdict == Verdict::Pass {
            let output = rig.output();
            let held = self.hold(rig, &seen)?;
            self.held.extend(held.iter().map(|symptom| symptom.signature.clone()));
            seen.outcome.verdict = match (held, other.as_ref().map(|other| (other, &other.outcome.verdict))) {
                (Some(symptom), _) => Verdict::Fail(Box::new(symptom)),
                (None, Some((other, Verdict::Pass))) => {
                    self.differ(rig, &seen, other)?.map_or(Verdict::Pass, |it| Verdict::Fail(Box::new(it)))
                }
                (None, Some((_, Verdict::Fail(symptom)))) => {
                    Verdict::Inconclusive(format!("the reference fails, with {}", symptom.title()))
                }
                (None, Some(_)) => Verdict::Inconclusive("the case was not delivered to the reference".into()),
                (None, None) => Verdict::Pass,
            };
            if let Verdict::Fail(symptom) = &mut seen.outcome.verdict {
                symptom.output = output;
            }
        }
        if other.is_some_and(|other| other.outcome.verdict.symptom().is_some()) {
            self.life = None;
            rig.retire();
        }
        Ok(seen.outcome)
    }

    /// Runs unchanged conversations on both builds. Those that share a target's life are all run before the first case.
    fn survey(&mut self, rig: &mut Rig, wanted: usize) -> Result<()> {
        if self.surveys.contains_key(&wanted) {
            return Ok(());
        }
        let is_due =
            |at: &usize| !self.surveys.contains_key(at) && (*at == wanted || !rig.parts[*at].baseline.restarts);
        for conversation in (0..rig.parts.len()).filter(is_due).collect::<Vec<_>>() {
            let case = [unchanged(conversation)];
            self.mirrors.iter_mut().try_for_each(|mirror| mirror.begin(&case, true))?;
            rig.fresh()?;
            let (target, reference) = (rig.watch(unchanged(conversation))?, self.mirrors[0].end()?);
            if let Some(symptom) = reference.outcome.verdict.symptom() {
                let (name, title) = (&rig.parts[conversation].script.conversation.name, symptom.title());
                return Err(Halt::Broken(format!("the reference fails on `{name}` even unchanged, with {title}")));
            }
            let (target, reference) = (rig.untimed(&target), rig.untimed(&reference));
            if let Some(witness) = self.mirrors.get_mut(1) {
                let again = rig.untimed(&witness.end()?);
                self.varying[0].add(&rig.campaign.compare.rules.compare(&reference, &again, &Varying::default()));
            }
            self.surveys.insert(conversation, Survey { target, reference, made: Some(Instant::now()) });
        }
        let is_trial = self.trial == Some(rig.life());
        rig.fresh()?;
        (self.life, self.trial) = (None, is_trial.then(|| rig.life()));
        Ok(())
    }

    /// Where the target departs from the reference, in a way that the reference does not depart from itself.
    fn differ(&mut self, rig: &mut Rig, seen: &Seen, other: &Seen) -> Result<Option<Symptom>> {
        let (case, campaign) = (&seen.outcome.case, rig.campaign.clone());
        if campaign.compare.rules.timing.is_none() && seen.is_identical(other, &rig.parts[case.conversation].script) {
            return Ok(None);
        }
        let (rules, actual, wanted) = (&campaign.compare.rules, rig.untimed(seen), rig.untimed(other));
        let (Some(survey), witness) = (self.surveys.get_mut(&case.conversation), self.mirrors.get_mut(1)) else {
            return Ok(None);
        };
        let has_values = || rules.compare(&wanted, &actual, &self.varying[0]).iter().any(Mismatch::is_of_a_value);
        if let (Some(witness), Some(made)) = (witness, survey.made.take_if(|_| has_values())) {
            rig.pass_time(made + TICK);
            for _ in 0..if campaign.is_system() { 1 } else { LATER_RUNS } {
                let later = rig.untimed(&witness.ask(&[unchanged(case.conversation)], true)?);
                self.varying[0].add(&rules.compare(&survey.reference, &later, &Varying::default()));
            }
            self.witnessed = 0;
        }
        let mut varying = self.varying[0].clone();
        if &*case.algorithm != UNCHANGED {
            // What differs with no edit is the unchanged case's finding, and would hide all others.
            varying.add_alike(&rules.compare(&survey.target, &survey.reference, &varying));
        }
        let is_tried = self.history.len() <= SHORT_HISTORY || self.trial == Some(rig.life());
        let all = if campaign.is_system() { WITNESSES_OF_A_SYSTEM } else { WITNESSES };
        for heard in 0.. {
            let Some(symptom) = Mismatch::symptom(&rules.compare(&wanted, &actual, &varying), "the reference") else {
                break;
            };
            let needed = if is_tried && !self.believed.contains(&symptom.signature) { all } else { 1 };
            let Some(witness) = self.mirrors.get_mut(1).filter(|_| heard < needed) else {
                self.believed.extend(is_tried.then(|| symptom.signature.clone()));
                return Ok(Some(symptom));
            };
            let from = if heard == 0 { self.witnessed } else { 0 };
            let again = rig.untimed(&witness.ask(&self.history[from..], from == 0)?);
            self.witnessed = self.history.len();
            let noise = rules.compare(&wanted, &again, &varying);
            varying.add_alike(&noise);
            if !campaign.is_system() {
                self.varying[0].widen(&noise);
            }
        }
        Ok(None)
    }

    /// Where the target departs from what was recorded, or from what a disturbance is to bring about.
    fn hold(&mut self, rig: &mut Rig, seen: &Seen) -> Result<Option<Symptom>> {
        let (case, campaign) = (&seen.outcome.case, rig.campaign.clone());
        let script = &rig.parts[case.conversation].clone().script;
        let (disturbed, until) = match system::disturbance_in(&self.disturbed, &script.conversation, case) {
            Some((disturbed, until)) => (Some(disturbed), until),
            None if &*case.algorithm != UNCHANGED => return Ok(None),
            None => (None, first_edit(&script.conversation, case, campaign.is_system())),
        };
        if let (Some(disturbed), Some(transcript)) = (disturbed, &seen.outcome.transcript) {
            let unmet = disturbed.unmet(&system::told(script, transcript), until);
            if unmet.is_some() || !disturbed.as_recorded {
                return Ok(unmet);
            }
        }
        let Some(expected) = &self.expected[case.conversation] else { return Ok(None) };
        let until = until.min(system::gap(expected).filter(|_| campaign.is_system()).unwrap_or(u64::MAX));
        let (wanted, actual) = before(rig.outputs(&Seen::recorded(expected, seen)), rig.outputs(seen), until);
        let rules = &campaign.compare.rules;
        let mismatches = rules.compare(&wanted, &actual, &self.varying[1]);
        if !mismatches.is_empty() && campaign.compare.ignore_varying && self.repeated.insert(case.conversation) {
            let mut run = |wait| {
                rig.pass_time(wait);
                rig.fresh()?;
                rig.watch(unchanged(case.conversation)).map(|seen| rig.untimed(&seen))
            };
            let wait = if mismatches.iter().any(Mismatch::is_of_a_value) { TICK } else { Duration::ZERO };
            let (start, first) = (Instant::now(), run(Instant::now())?);
            for again in [run(start)?, run(start + wait)?] {
                self.varying[1].add(&rules.compare(&first, &again, &Varying::default()));
            }
        }
        let symptom = Mismatch::symptom(&rules.compare(&wanted, &actual, &self.varying[1]), "the recording");
        Ok(symptom.map(|symptom| disturbed.map_or(symptom.clone(), |disturbed| disturbed.explain(symptom))))
    }
}

/// When the case first departs from its conversation, on the clock of [`Timed`].
fn first_edit(conversation: &Conversation, case: &Case, is_system: bool) -> u64 {
    match case.edits.iter().map(|edit| edit.step).min() {
        None => u64::MAX,
        Some(step) if is_system => conversation.steps.get(step).map_or(0, |step| step.micros),
        Some(step) => conversation.sent().filter(|(at, _)| *at < step).count() as u64 + 1,
    }
}

/// The expected and the actual outputs before a time. One that was recorded just after it may come just before.
fn before(expected: Vec<Timed>, actual: Vec<Timed>, until: u64) -> (Vec<Output>, Vec<Output>) {
    let actual: Vec<Output> = actual.into_iter().filter(|(time, _)| *time < until).map(|it| it.1).collect();
    let mut counts: HashMap<&str, i64> = HashMap::new();
    actual.iter().for_each(|output| *counts.entry(output.lane()).or_default() += 1);
    let is_wanted = |(time, output): &Timed| {
        let left = counts.get_mut(output.lane()).map(|count| std::mem::replace(count, *count - 1));
        *time < until || left.is_some_and(|left| left > 0)
    };
    (expected.into_iter().filter(is_wanted).map(|it| it.1).collect(), actual)
}
