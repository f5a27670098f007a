//! Runs cases one after another on a long-lived target, and keeps the history that triage needs when it fails.

use super::blame::{Blame, Known, was_told_to_stop};
use super::skip::Skipper;
use crate::feedback::Guidance;
use crate::rig::{Foreseen, Halt, Result, Rig};
use crate::worker::{Judged, Results};
use midfuzz_core::case::{Case, CaseId, Series};
use midfuzz_core::finding::{Finding, Kind, Symptom};
use midfuzz_core::fold::FoldedCase;
use midfuzz_core::outcome::{Answer, Outcome, Verdict};
use midfuzz_reports::Passes;
use midfuzz_testlogic::Plan;
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A target is restarted after this many cases, so that its whole history is known and can be replayed.
const LIFETIME: usize = 100_000;
const REPORT_EVERY: Duration = Duration::from_millis(100);
/// This many inconclusive cases in a row, each also on a fresh target, mean that the set-up has stopped working.
const MOST_ASTRAY: u32 = 200;
/// A second look can end in a failure that leaves cases for a third.
const LOOKS: usize = 3;
/// Cases are made, and later folded, so many in a row. Between two cases the processor's caches are the target's.
const AT_ONCE: usize = 64;

/// A case, or the means to compute it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Ticket {
    Planned(CaseId),
    Made(Arc<FoldedCase>),
}

impl Ticket {
    pub(crate) fn made(case: &Case) -> Ticket {
        Ticket::Made(Arc::new(FoldedCase::of(case)))
    }
}

/// A case whose turn is near.
struct Ready {
    ticket: Ticket,
    visit: Visit,
    case: Case,
    foreseen: Option<Foreseen>,
}

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    First,
    /// Its verdict is in doubt, and is replaced.
    Again,
    /// Its verdict stands unless it fails.
    Look,
}

pub(crate) struct Fuzzer<'a> {
    pub(super) plan: Plan,
    pub(super) guidance: Option<Guidance>,
    pub(super) lookout: Option<crate::precursors::Lookout>,
    /// The cases of the target's present life, each with when it ended.
    pub(super) history: VecDeque<(Ticket, Instant)>,
    life: u64,
    /// Cases whose target was stopped before a late failure could show.
    unwatched: Vec<Ticket>,
    /// Those that are ready come first.
    queue: VecDeque<(Ticket, Visit)>,
    ready: VecDeque<Ready>,
    pub(super) known: HashMap<String, Known>,
    skipper: Skipper,
    astray: u32,
    outbox: Results,
    /// For the outbox.
    passed: Vec<Outcome>,
    reported: Instant,
    report: Box<dyn FnMut(Results) -> io::Result<()> + 'a>,
}

impl<'a> Fuzzer<'a> {
    pub(crate) fn new(
        plan: Plan,
        rig: &mut Rig,
        findings: &[Finding],
        report: Box<dyn FnMut(Results) -> io::Result<()> + 'a>,
    ) -> Fuzzer<'a> {
        let mut fuzzer = Fuzzer {
            plan,
            guidance: None,
            lookout: None,
            history: VecDeque::new(),
            life: rig.life(),
            unwatched: Vec::new(),
            queue: VecDeque::new(),
            ready: VecDeque::new(),
            known: HashMap::new(),
            skipper: Skipper::default(),
            astray: 0,
            outbox: Results::default(),
            passed: Vec::new(),
            reported: Instant::now(),
            report,
        };
        findings.iter().for_each(|finding| fuzzer.learn(rig, finding));
        fuzzer
    }

    pub(super) fn case(&self, ticket: &Ticket) -> Option<Case> {
        match ticket {
            Ticket::Planned(id) => self.plan.case(*id),
            Ticket::Made(case) => case.unfold(),
        }
    }

    pub(crate) fn run(&mut self, rig: &mut Rig, tickets: Vec<Ticket>, within: Option<Duration>) -> Result<()> {
        let deadline = within.map(|within| Instant::now() + within);
        let alone = if rig.campaign.pack > 1 { self.run_packed(rig, tickets, deadline)? } else { tickets };
        self.queue.extend(alone.into_iter().map(|ticket| (ticket, Visit::First)));
        self.drain(rig, deadline)
    }

    /// For cases that have a verdict, which is replaced.
    pub(crate) fn run_again(&mut self, rig: &mut Rig, tickets: Vec<Ticket>) -> Result<()> {
        self.queue.extend(tickets.into_iter().map(|ticket| (ticket, Visit::Again)));
        self.drain(rig, None)
    }

    /// Waits for late failures, and then takes a second look at the cases that a restart cut short.
    pub(crate) fn finish(&mut self, rig: &mut Rig, also: Vec<Ticket>, within: Option<Duration>) -> Result<()> {
        let deadline = within.map(|within| Instant::now() + within);
        self.unwatched.extend(also);
        for look in 0..=LOOKS {
            self.linger(rig, deadline)?;
            if self.unwatched.is_empty() || look == LOOKS || is_past(deadline) {
                break;
            }
            self.queue.extend(std::mem::take(&mut self.unwatched).into_iter().map(|ticket| (ticket, Visit::Look)));
            self.drain(rig, deadline)?;
        }
        Ok(())
    }

    fn linger(&mut self, rig: &mut Rig, deadline: Option<Instant>) -> Result<()> {
        self.notice_restart(rig);
        while let Some((last, ended)) = self.history.back().and_then(|(ticket, at)| Some((self.case(ticket)?, *at))) {
            let (part, left) =
                (rig.parts[last.conversation].clone(), rig.campaign.timeouts.settle.saturating_sub(ended.elapsed()));
            let Some(symptom) = rig.aftermath(&part, left)? else { break };
            let failed = Outcome { verdict: Verdict::Fail(Box::new(symptom)), ..not_run(last, String::new()) };
            self.triage(rig, failed, Visit::Look)?;
            self.drain(rig, deadline)?;
        }
        Ok(())
    }

    fn drain(&mut self, rig: &mut Rig, deadline: Option<Instant>) -> Result<()> {
        while !is_past(deadline)
            && let Some(Ready { ticket, visit, case, foreseen }) = self.next_ready(rig)
        {
            if let Some(reason) = self.skipper.reason(&case).filter(|_| rig.campaign.skip_known_faults) {
                self.post(not_run(case, reason), visit)?;
                continue;
            }
            rig.expect(foreseen);
            let outcome = self.attempt(rig, ticket, case)?;
            match outcome.verdict {
                Verdict::Fail(_) => self.triage(rig, outcome, visit)?,
                _ => self.post(outcome, visit)?,
            }
        }
        self.queue.clear();
        self.ready.clear();
        Ok(())
    }

    fn next_ready(&mut self, rig: &Rig) -> Option<Ready> {
        if self.ready.is_empty() {
            let most = self.guidance.as_ref().map_or(AT_ONCE, |guidance| guidance.guide.lead().min(AT_ONCE));
            while self.ready.len() < most
                && let Some((ticket, visit)) = self.queue.pop_front()
            {
                let made = self.make_guided(&ticket).or_else(|| self.case(&ticket).map(|case| (ticket, case)));
                self.ready.extend(made.map(|(ticket, case)| Ready { ticket, visit, case, foreseen: None }));
            }
            self.ready.iter_mut().for_each(|ready| ready.foreseen = rig.foresee(&ready.case));
        }
        self.ready.pop_front()
    }

    /// A case that goes astray may have met what earlier ones left behind, so it gets one more chance.
    fn attempt(&mut self, rig: &mut Rig, ticket: Ticket, case: Case) -> Result<Outcome> {
        if self.history.len() >= LIFETIME {
            if rig.campaign.target.is_some() { rig.retire() } else { _ = self.history.pop_front() }
        }
        self.notice_restart(rig);
        rig.sent = 0;
        let mut outcome = self.attempt_and_learn(rig, case)?;
        self.outbox.messages += rig.sent;
        if matches!(&outcome.verdict, Verdict::Inconclusive(reason) if !crate::plugin::is_at_fault(reason)) {
            if rig.campaign.target.is_some() {
                rig.retire();
            }
            outcome = self.attempt_and_learn(rig, outcome.case)?;
        }
        self.astray = if matches!(outcome.verdict, Verdict::Inconclusive(_)) { self.astray + 1 } else { 0 };
        if let (Verdict::Inconclusive(reason), true) = (&outcome.verdict, self.astray >= MOST_ASTRAY) {
            return Err(Halt::Broken(format!(
                "{MOST_ASTRAY} cases in a row could not be delivered, the last because {reason}"
            )));
        }
        self.notice_restart(rig);
        if !matches!(outcome.verdict, Verdict::NotRun(_)) {
            self.history.push_back((ticket, Instant::now()));
        }
        Ok(outcome)
    }

    /// If the target has been restarted, its history ends, and the last cases in it were not watched for long enough.
    fn notice_restart(&mut self, rig: &Rig) {
        if std::mem::replace(&mut self.life, rig.life()) != rig.life() {
            let history = std::mem::take(&mut self.history);
            self.keep_unwatched(rig, history);
        }
    }

    fn keep_unwatched(&mut self, rig: &Rig, history: VecDeque<(Ticket, Instant)>) {
        let lingers =
            rig.style != crate::campaign::Style::Hooked && rig.parts.iter().all(|part| !part.baseline.restarts);
        let Some(&(_, end)) = history.back().filter(|_| lingers) else { return };
        let recent = history.into_iter().filter(|(_, at)| end - *at < rig.campaign.timeouts.settle);
        let room = LIFETIME.saturating_sub(self.unwatched.len());
        self.unwatched.extend(recent.map(|(ticket, _)| ticket).take(room));
    }

    /// `failed` is the last case in the history, during or after which the target failed.
    fn triage(&mut self, rig: &mut Rig, failed: Outcome, visit: Visit) -> Result<()> {
        let blame = self.blame(rig, &failed);
        let mut history = std::mem::take(&mut self.history);
        let last = history.len().saturating_sub(1);
        let culprit = match blame {
            Ok(Some(Blame { at, outcome, .. })) if was_told_to_stop(rig, &outcome) => {
                self.post(
                    Outcome { verdict: Verdict::Pass, ..outcome },
                    if at == last { visit } else { Visit::Again },
                )?;
                Some(at)
            }
            Ok(Some(Blame { at, outcome, finding })) => {
                self.convict(rig, outcome, finding, if at == last { visit } else { Visit::Again })?;
                Some(at)
            }
            Ok(None) => None,
            Err(lost @ Halt::TargetLost(_)) => {
                let finding = super::blame::unconfirmed(&failed, 0);
                self.convict(rig, failed, finding, visit)?;
                return Err(lost);
            }
            Err(broken) => return Err(broken),
        };
        rig.retire();
        self.life = rig.life();
        match culprit {
            // What ran after the culprit was judged on a target that was already doomed.
            Some(at) => {
                let after = history.split_off((at + 1).min(history.len()));
                let again = if visit == Visit::Look { Visit::Look } else { Visit::Again };
                if !after.is_empty() {
                    self.ready.drain(..).rev().for_each(|it| self.queue.push_front((it.ticket, it.visit)));
                }
                for (n, (ticket, _)) in after.into_iter().rev().enumerate() {
                    self.queue.push_front((ticket, if n == 0 { visit } else { again }));
                }
                history.pop_back();
            }
            None => {
                let outcome = rig.attempt(failed.case)?;
                let passing = Verdict::Inconclusive("a failure that did not come again on a fresh target".into());
                let verdict = if outcome.verdict.symptom().is_some() { passing } else { outcome.verdict.clone() };
                self.post(Outcome { verdict, ..outcome }, visit)?;
                rig.retire();
            }
        }
        self.keep_unwatched(rig, history);
        Ok(())
    }

    fn convict(&mut self, rig: &mut Rig, outcome: Outcome, finding: Finding, visit: Visit) -> Result<()> {
        self.learn(rig, &finding);
        self.lookout.iter_mut().for_each(|lookout| lookout.convict(&finding.symptom.signature));
        self.skipper.note_failure(&outcome.case, &finding);
        self.outbox.findings.push(finding);
        self.outbox.outcomes.push(Judged { outcome, revised: visit != Visit::First });
        Ok(self.flush()?)
    }

    /// For a failure that was found outside the run of cases, in one that had passed.
    pub(super) fn convict_later(&mut self, rig: &mut Rig, outcome: Outcome, finding: Finding) -> Result<()> {
        self.lookout.iter_mut().for_each(crate::precursors::Lookout::forget);
        self.convict(rig, outcome, finding, Visit::Again)
    }

    fn learn(&mut self, rig: &mut Rig, finding: &Finding) {
        let Symptom { kind, signature, .. } = &finding.symptom;
        if *kind == Kind::Hang && finding.reproduced > 0 {
            rig.known_hangs.insert(signature.clone());
        }
        self.known.entry(signature.clone()).or_default().note(finding);
    }

    fn post(&mut self, mut outcome: Outcome, visit: Visit) -> Result<()> {
        if outcome.verdict == Verdict::Pass {
            self.skipper.note_pass(&outcome.case);
            outcome.transcript = None;
        }
        // The parent follows the other series case by case.
        let is_filling = matches!(outcome.case.id.series, Series::Random | Series::Guided);
        if outcome.verdict == Verdict::Pass && visit == Visit::First && is_filling {
            self.passed.push(outcome);
            if self.passed.len() >= AT_ONCE {
                self.fold_passes();
            }
        } else if visit != Visit::Look {
            self.outbox.outcomes.push(Judged { outcome, revised: visit == Visit::Again });
        }
        if self.reported.elapsed() >= REPORT_EVERY {
            self.flush()?;
        }
        Ok(())
    }

    fn fold_passes(&mut self) {
        self.outbox.passes.extend((!self.passed.is_empty()).then(|| Passes::of(&self.passed)));
        self.passed.clear();
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.reported = Instant::now();
        self.fold_passes();
        let is_empty = self.outbox.outcomes.is_empty() && self.outbox.passes.is_empty();
        if is_empty { Ok(()) } else { (self.report)(std::mem::take(&mut self.outbox)) }
    }

    /// Runs together the cases that can share one, and gives back those that must run alone. Only the usual answer
    /// shows that the target got as far as each buffer; on any other, and on a failure, they are split again.
    fn run_packed(&mut self, rig: &mut Rig, tickets: Vec<Ticket>, deadline: Option<Instant>) -> Result<Vec<Ticket>> {
        let systematic = |ticket: &Ticket| matches!(ticket, Ticket::Planned(id) if id.series == Series::Systematic);
        let (planned, mut alone): (Vec<Ticket>, Vec<Ticket>) = tickets.into_iter().partition(systematic);
        let cases: Vec<Case> = planned.iter().filter_map(|ticket| self.case(ticket)).collect();
        let parts = rig.parts.clone();
        let conversations: Vec<_> = parts.iter().map(|part| &part.script.conversation).collect();
        for group in midfuzz_testlogic::pack(&conversations, &cases, rig.campaign.pack) {
            let is_skipped = |case: &&Case| rig.campaign.skip_known_faults && self.skipper.reason(case).is_some();
            let (skipped, members): (Vec<&Case>, Vec<&Case>) = group.iter().map(|&at| &cases[at]).partition(is_skipped);
            alone.extend(skipped.iter().map(|case| Ticket::Planned(case.id)));
            let split = members.iter().map(|member| Ticket::Planned(member.id));
            if members.len() <= 1 || is_past(deadline) {
                alone.extend(split);
                continue;
            }
            let edits = members.iter().flat_map(|member| member.edits.clone()).collect();
            let packed = Case { id: Series::Packed.id(members[0].id.number), edits, ..members[0].clone() };
            let ticket = Ticket::made(&packed);
            let outcome = self.attempt(rig, ticket.clone(), packed)?;
            match (&outcome.verdict, outcome.answer) {
                (Verdict::Pass, Answer::Usual) => {
                    self.post(outcome, Visit::First)?;
                    for member in members {
                        self.post(not_run(member.clone(), "a packed case covers it".into()), Visit::First)?;
                    }
                }
                (Verdict::Fail(_), _) => {
                    self.history.pop_back();
                    rig.retire();
                    let blamed = self.skipper.failures();
                    self.queue.extend(split.map(|ticket| (ticket, Visit::First)));
                    self.drain(rig, deadline)?;
                    if self.skipper.failures() == blamed {
                        self.queue.push_back((ticket, Visit::First));
                        self.drain(rig, deadline)?;
                    }
                }
                _ => alone.extend(split),
            }
        }
        Ok(alone)
    }
}

fn is_past(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() >= deadline)
}

fn not_run(case: Case, reason: String) -> Outcome {
    let verdict = Verdict::NotRun(reason);
    Outcome { case, verdict, answer: Answer::Undelivered, micros: 0, differences: Vec::new(), transcript: None }
}
