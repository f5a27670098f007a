//! Finding the case or cases that made the target fail. The one that was running is only the first suspect.

use super::fuzzer::Fuzzer;
use super::trial::{Trial, linger_for};
use crate::rig::{Result, Rig};
use midfuzz_core::case::Case;
use midfuzz_core::edit::reread;
use midfuzz_core::finding::{Finding, Kind, Symptom};
use midfuzz_core::outcome::Outcome;
use midfuzz_core::path::Path;
use midfuzz_core::script::Sent;
use midfuzz_targets::{Exit, Usage};
use std::time::{Duration, Instant};

/// How often a case is tried alone before the history is searched.
const TRIES_ALONE: u32 = 4;
/// Each look back takes in this many times as many cases as the last.
const WIDEN: usize = 16;
/// For cutting a history down. What is left when it is spent is still a reproducer.
const SEARCH_TIME: Duration = Duration::from_secs(60);
/// A failure that has eluded this many searches is not searched for again.
const MOST_SEARCHES: u32 = 3;
/// How many of the last cases are weighed when a limit is passed little by little.
const WEIGHED: usize = 2_000;

pub(super) struct Blame {
    /// The place in the history of the last case that is needed.
    pub(super) at: usize,
    /// Of that case.
    pub(super) outcome: Outcome,
    pub(super) finding: Finding,
}

/// What earlier failures with one signature have taught.
#[derive(Default)]
pub(super) struct Known {
    /// The fields that its reproducers edit.
    sites: Vec<(usize, usize, Path)>,
    delay: Duration,
    eluded: u32,
}

impl Known {
    pub(super) fn note(&mut self, finding: &Finding) {
        if finding.reproduced == 0 {
            self.eluded += 1;
            return;
        }
        self.delay = self.delay.max(Duration::from_millis(finding.delay_millis));
        for site in finding.reproducer.iter().flat_map(sites) {
            if !self.sites.contains(&site) {
                self.sites.push(site);
            }
        }
    }
}

fn sites(case: &Case) -> impl Iterator<Item = (usize, usize, Path)> {
    case.edits.iter().map(|edit| (case.conversation, edit.step, edit.path.clone()))
}

/// Whether the target ended with status 0 on a message that the format marks destructive, such as `SHUTDOWN`.
pub(super) fn was_told_to_stop(rig: &Rig, outcome: &Outcome) -> bool {
    let script = &rig.parts[outcome.case.conversation].script;
    let orders_it = |sent: Sent| reread(&*script.codec, &sent.original, sent.bytes).any(|message| message.destructive);
    outcome.verdict.symptom().is_some_and(|symptom| symptom.cause == Exit::Code(0).to_string())
        && script.render(&outcome.case, &outcome.differences).is_ok_and(|sent| sent.into_iter().any(orders_it))
}

/// A failure that was seen once, and not again in `tries`.
pub(super) fn unconfirmed(failed: &Outcome, tries: u32) -> Finding {
    let symptom = failed.verdict.symptom().cloned().unwrap_or_else(|| Symptom::new(Kind::Crash, "unknown", ""));
    let seen =
        Trial { symptom: None, ran: 1, delay: Duration::ZERO, elapsed: Duration::ZERO, outcomes: vec![failed.clone()] };
    seen.finding(symptom, vec![failed.case.clone()], 0, tries)
}

impl Fuzzer<'_> {
    /// `None` if there was no fault after all: a timeout or a full store that a fresh target does not show.
    pub(super) fn blame(&mut self, rig: &mut Rig, failed: &Outcome) -> Result<Option<Blame>> {
        let Some(symptom) = failed.verdict.symptom() else { return Ok(None) };
        // A slow answer is not a hang, so a new one is given twice the time.
        let usual = rig.patience;
        rig.patience *= if symptom.kind == Kind::Hang { 2 } else { 1 };
        rig.retire();
        let blame = self.search(rig, failed, symptom);
        rig.patience = usual;
        blame
    }

    fn search(&self, rig: &mut Rig, failed: &Outcome, symptom: &Symptom) -> Result<Option<Blame>> {
        let last = self.history.len().saturating_sub(1);
        let known = self.known.get(&symptom.signature);
        let costly = symptom.kind == Kind::Hang;
        let mut tries = 0;
        // The case before it comes next, for a target that falls just after it has answered or closed.
        for at in [last, last.wrapping_sub(1)].into_iter().chain([last; TRIES_ALONE as usize - 1]) {
            if at <= last && !(costly && at == last && tries > 0) {
                tries += u32::from(at == last);
                let trial = self.try_history(rig, &[at], Duration::ZERO)?;
                if trial.symptom.is_some() {
                    return Ok(self.verdict(trial, &[at], if at == last { tries } else { 1 }));
                }
            }
        }
        // A difference shows in its own case, never after it.
        let settle = if symptom.kind == Kind::Difference { Duration::ZERO } else { rig.campaign.timeouts.settle };
        let found = match known {
            Some(known) if known.eluded >= MOST_SEARCHES => None,
            _ if symptom.kind == Kind::Resource => match self.find_growth(rig)? {
                None => self.search_back(rig, known, 2 * WIDEN, settle)?,
                found => found,
            },
            _ => self.search_back(rig, known, usize::MAX, settle)?,
        };
        // A late reply can pass for the acceptance of the next message.
        let real = !matches!(symptom.kind, Kind::Hang | Kind::Resource | Kind::Difference) && !symptom.is_breach();
        Ok(found
            .or_else(|| real.then(|| Blame { at: last, outcome: failed.clone(), finding: unconfirmed(failed, tries) })))
    }

    /// Tries ever longer ends of the history, up to `most` cases, and cuts down the first that fails.
    fn search_back(
        &self,
        rig: &mut Rig,
        known: Option<&Known>,
        most: usize,
        settle: Duration,
    ) -> Result<Option<Blame>> {
        let size = self.history.len();
        let mut suspects: Vec<(Vec<usize>, Duration)> = Vec::new();
        if let Some(known) = known.filter(|known| !known.sites.is_empty()) {
            let alike =
                |at: &usize| self.case_at(*at).is_some_and(|case| sites(&case).any(|site| known.sites.contains(&site)));
            suspects.push(((0..size).filter(alike).collect(), linger_for(known.delay)));
        }
        let windows = std::iter::successors(Some(WIDEN), |window| (*window < size).then(|| window * WIDEN));
        suspects.extend(
            windows
                .take_while(|window| *window <= most)
                .map(|window| ((size.saturating_sub(window)..size).collect(), settle)),
        );
        for (mut places, linger) in suspects.into_iter().filter(|(places, _)| !places.is_empty()) {
            let trial = self.try_history(rig, &places, linger)?;
            if trial.symptom.is_some() {
                places.truncate(trial.ran);
                return self.cut_down(rig, places, trial, linger);
            }
        }
        Ok(None)
    }

    fn cut_down(
        &self,
        rig: &mut Rig,
        mut places: Vec<usize>,
        mut first: Trial,
        linger: Duration,
    ) -> Result<Option<Blame>> {
        let signature = first.symptom.as_ref().map(|symptom| symptom.signature.clone()).unwrap_or_default();
        // A timer is no longer than the whole trial took, and may run out in any case. So a failure is the doing of the
        // case in which it came only if it does not come without that case.
        let mut linger = linger_for(first.elapsed).min(linger.max(first.elapsed) + linger);
        if first.delay.is_zero() && places.len() > 1 {
            let without = self.try_history(rig, &places[..places.len() - 1], linger)?;
            if without.shows(&signature) {
                places.truncate(without.ran);
                first = without;
            } else {
                linger = Duration::ZERO;
            }
        }
        let (start, mut halt) = (Instant::now(), None);
        // `reduce` leaves out what comes first. Newest first, it keeps the earliest culprit, after which all runs again.
        let cases: Vec<Case> = places.iter().rev().filter_map(|&at| self.case_at(at)).collect();
        let mut fails = |cases: &[Case]| {
            let trial = (start.elapsed() < SEARCH_TIME).then(|| Trial::run(rig, cases.iter().rev(), linger))?;
            trial.map_err(|error| halt = Some(error)).ok().map(|trial| trial.shows(&signature))
        };
        let needed = midfuzz_testlogic::reduce(cases.clone(), &mut fails);
        halt.map_or(Ok(()), Err)?;
        let mut rest = places.iter().rev().zip(&cases);
        let mut kept: Vec<usize> =
            needed.iter().filter_map(|case| rest.find(|(_, each)| *each == case)).map(|(at, _)| *at).collect();
        kept.reverse();
        let trial = self.try_history(rig, &kept, linger)?;
        Ok(if trial.symptom.is_some() { self.verdict(trial, &kept, 1) } else { self.verdict(first, &places, 1) })
    }

    /// For a limit that was passed little by little: the case that costs most each time, repeated until it is passed.
    /// What grows only with new data, as a store does, is no fault.
    fn find_growth(&self, rig: &mut Rig) -> Result<Option<Blame>> {
        let measures: [fn(&Usage) -> u64; 3] =
            [|usage| usage.descriptors, |usage| usage.processes, |usage| usage.memory];
        let mut greatest = [(0, None); 3];
        rig.fresh()?;
        for at in self.history.len().saturating_sub(WEIGHED)..self.history.len() {
            let Some(case) = self.case_at(at) else { continue };
            // The first time may fill a cache; a leak shows the second time too.
            let mut usage = [None; 2];
            for after in &mut usage {
                if rig.attempt(case.clone())?.verdict.symptom().is_some() {
                    rig.fresh()?;
                }
                *after = rig.usage();
            }
            let [Some(first), Some(second)] = &usage else { continue };
            for (measure, greatest) in measures.iter().zip(&mut greatest) {
                *greatest = (*greatest).max((measure(second).saturating_sub(measure(first)), Some(at)));
            }
        }
        for at in greatest.into_iter().filter(|(growth, _)| *growth > 0).filter_map(|(_, at)| at) {
            let mut places = vec![at; self.history.len() * 2];
            let trial = self.try_history(rig, &places, Duration::from_millis(200))?;
            if trial.symptom.is_some() {
                // Limits are checked now and then, so some room is added for the count to be sure.
                places.truncate(trial.ran + trial.ran / 8);
                let delay = Duration::from_millis(200);
                return Ok(self.verdict(Trial { delay, ..trial }, &places, 1));
            }
        }
        Ok(None)
    }

    fn case_at(&self, at: usize) -> Option<Case> {
        self.case(&self.history.get(at)?.0)
    }

    fn try_history(&self, rig: &mut Rig, places: &[usize], linger: Duration) -> Result<Trial> {
        Trial::run(rig, places.iter().filter_map(|&at| self.case_at(at)), linger)
    }

    /// The blame that a failed trial of these places in the history lays.
    fn verdict(&self, trial: Trial, places: &[usize], tries: u32) -> Option<Blame> {
        let reproducer = places.iter().filter_map(|&at| self.case_at(at)).collect();
        let finding = trial.finding(trial.symptom.clone()?, reproducer, 1, tries);
        Some(Blame { at: *places.get(trial.ran - 1)?, outcome: trial.outcomes.last()?.clone(), finding })
    }
}
