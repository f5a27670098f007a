//! Running one case and giving its verdict.

use super::play::Stuck;
use super::{Halt, Part, Played, Purpose, Result, Rig, Turn, client_of};
use crate::baseline::Rest;
use midfuzz_core::case::Case;
use midfuzz_core::exchange::Shortfall;
use midfuzz_core::finding::{Kind, Symptom};
use midfuzz_core::outcome::{Answer, Outcome, Transcript, Verdict};
use midfuzz_core::script::Drive;
use midfuzz_core::text::inert;
use midfuzz_targets::Activity;
use std::time::{Duration, Instant};

/// How much of a log is kept with a symptom.
const LOG_TAIL: usize = 8 << 10;

impl Rig {
    /// The outcome has its transcript, whatever the verdict. After a failure the target is left as it is.
    pub(crate) fn attempt(&mut self, case: Case) -> Result<Outcome> {
        if let Some(comparer) = self.comparer.take() {
            return self.attempt_compared(comparer, case);
        }
        let outcome = self.attempt_once(case)?;
        let is_crash = outcome.verdict.symptom().is_some_and(|symptom| symptom.kind == Kind::Crash);
        if !is_crash || !self.target.tree.is_some_and(|tree| self.supervisor.is_loose(tree)) {
            return Ok(outcome);
        }
        // A fork that was not traced leaves no stack. The first of a new target is traced.
        self.retire();
        let traced = self.attempt_once(outcome.case.clone())?;
        Ok(if traced.verdict.symptom().is_some() { traced } else { outcome })
    }

    fn attempt_once(&mut self, case: Case) -> Result<Outcome> {
        let unknown = || Halt::Broken(format!("case {} names a conversation that the run does not have", case.id));
        let (part, campaign) = (self.parts.get(case.conversation).ok_or_else(unknown)?.clone(), self.campaign.clone());
        if part.baseline.restarts { self.renew() } else { self.ready() }?;
        self.reset()?;
        if !self.interval.is_zero() {
            self.pass_time(self.next_case);
            self.next_case = Instant::now() + self.interval;
        }
        self.open_tap(part.baseline.pace.rest)?;
        let start = Instant::now();
        let client =
            client_of(&campaign, &part.script.conversation.name).filter(|_| part.baseline.drive == Drive::Live);
        let (script, pace) = (&part.script, &part.baseline.pace);
        self.gauge.before_case();
        let mut played = self.play(Turn { script, edits: &case.edits, client, pace, purpose: Purpose::Case })?;
        self.gauge.after_case(played.study.exit);
        self.close_tap(case.id, pace.rest)?;
        let mut symptom = self.examine(&part, &mut played)?;
        if symptom.is_none() && part.baseline.restarts {
            symptom = self.aftermath(&part, Duration::ZERO)?;
        }
        let is_delivered = symptom.is_none() && played.ending.shortfall.is_none() && !played.unsent;
        let judged = if is_delivered { self.consult_oracles(&part, &case, &played)? } else { Verdict::Pass };
        let ending = played.ending;
        let (verdict, answer) = match (symptom, ending.shortfall) {
            (Some(symptom), _) => (Verdict::Fail(Box::new(symptom)), ending.answer),
            (None, Some(Shortfall::Unsendable(reason))) => (Verdict::NotRun(reason), Answer::Undelivered),
            (None, Some(Shortfall::Astray { reason, .. })) => (Verdict::Inconclusive(reason), Answer::Undelivered),
            (None, None) if played.unsent => (
                Verdict::Inconclusive("the target stopped reading before the end of the message".into()),
                Answer::Undelivered,
            ),
            (None, None) => (judged, ending.answer),
        };
        let micros = start.elapsed().as_micros() as u64;
        Ok(Outcome {
            case,
            verdict,
            answer,
            micros,
            differences: ending.differences,
            transcript: Some(ending.transcript),
        })
    }

    /// Runs the user's command that puts the target into its first state.
    pub(crate) fn reset(&mut self) -> Result<()> {
        let campaign = self.campaign.clone();
        let Some(reset) = &campaign.device.reset else { return Ok(()) };
        self.run_command(reset, campaign.timeouts.start)?.check("reset", reset).map_err(Halt::Broken)
    }

    fn examine(&mut self, part: &Part, played: &mut Played) -> Result<Option<Symptom>> {
        let asleep = matches!(played.stuck, Some(Stuck::Asleep));
        let seen = if self.ended_calmly() { None } else { self.symptom() };
        let mut symptom = match (seen, played.stuck.take()) {
            (Some(symptom), _) => Some(symptom),
            (None, Some(Stuck::Known(symptom))) => Some(*symptom),
            (None, Some(Stuck::Busy)) => Some(self.hang()),
            (None, _) => self.match_patterns(part.script.conversation.target, &played.ending.transcript)?,
        };
        // A close shows that a watched target lives. From one that is not watched, it may be the sound of its death.
        let astray = matches!(played.ending.shortfall, Some(Shortfall::Astray { .. }));
        let doubtful = !played.ending.acknowledged || astray || asleep || self.target.tree.is_none();
        if symptom.is_none() && (doubtful || self.campaign.device.health.is_some()) {
            symptom = self.check_health(part, doubtful)?;
        }
        if symptom.is_none()
            && part.baseline.pace.closes
            && !played.ending.acknowledged
            && played.ending.shortfall.is_none()
        {
            symptom = self.await_stragglers();
        }
        if symptom.is_none() && asleep {
            // Whatever sleeps would make each later case wait for it.
            self.retire();
        }
        let is_new = |breach: &Symptom| self.parts.iter().all(|part| !part.usual_breaches.contains(&breach.signature));
        let breach = std::mem::take(&mut played.ending.breaches).into_iter().find(is_new);
        self.with_log(symptom.or(breach))
    }

    pub(crate) fn match_patterns(
        &mut self,
        target: midfuzz_core::Side,
        transcript: &Transcript,
    ) -> Result<Option<Symptom>> {
        let fail_on = &self.campaign.fail_on;
        if fail_on.replies.is_empty() && fail_on.logs.is_empty() {
            return Ok(None);
        }
        let log = if fail_on.logs.is_empty() { Vec::new() } else { self.take_log()? };
        self.oracles.log = log;
        Ok(self.patterns.judge(transcript, target, &self.oracles.log))
    }

    /// A target that serves each connection in a child or thread still answers others while one hangs. So when it has
    /// not closed as it usually does, that one must at least end now that the connection is gone.
    fn await_stragglers(&mut self) -> Option<Symptom> {
        let (start, mut nap) = (Instant::now(), Duration::from_micros(100));
        let mut glanced = self.known_hangs.is_empty();
        while self.has_straggler() {
            if let Some(symptom) = self.symptom() {
                return Some(symptom);
            }
            if start.elapsed() >= self.patience {
                return Some(self.hang());
            }
            if start.elapsed() >= self.patience / 10 && !std::mem::replace(&mut glanced, true) {
                let symptom = self.supervisor.glance(self.target.tree?);
                if self.known_hangs.contains(&symptom.signature) {
                    return Some(symptom);
                }
            }
            self.supervisor.wait(Instant::now() + nap);
            nap = (nap * 2).min(Duration::from_millis(10));
        }
        None
    }

    /// What goes wrong once the cases are over: while the target finishes its work, or within `linger` after that.
    pub(crate) fn aftermath(&mut self, part: &Part, linger: Duration) -> Result<Option<Symptom>> {
        if !self.target.used || self.style.starts_for_each_case() {
            return Ok(None);
        } else if self.style == crate::campaign::Style::Hooked {
            return Ok(self.leak_check.then(|| self.finish_hooked()).flatten());
        }
        let (start, mut nap) = (Instant::now(), Duration::from_micros(50));
        let cpu = |rig: &mut Rig| rig.target.tree.map_or(Duration::ZERO, |tree| rig.supervisor.cpu_time(tree));
        let (rest, cpu_at_start) = (part.baseline.pace.rest, cpu(self));
        let mut symptom = self.symptom();
        while symptom.is_none() {
            let busy = rest != Rest::Unknown && self.activity() == Some(Activity::Busy);
            if busy && cpu(self).saturating_sub(cpu_at_start) >= self.patience {
                symptom = Some(self.hang());
            } else if start.elapsed() >= linger && (!busy || start.elapsed() >= linger + self.patience * 10) {
                symptom = self.symptom();
                break;
            } else {
                self.supervisor.wait(Instant::now() + nap);
                nap = (nap * 2).min(Duration::from_millis(10));
                symptom = self.symptom();
            }
        }
        if symptom.is_none() {
            symptom = self.check_health(part, true)?;
        }
        if symptom.is_none() {
            symptom = self.match_patterns(part.script.conversation.target, &Transcript::default())?;
        }
        if let Some(tree) = self.target.tree.filter(|_| self.leak_check && symptom.is_none()) {
            // A signal in the midst of the probe finds a lock of the allocator held, or old pointers on a deep stack.
            self.await_rest(rest, self.patience);
            symptom =
                self.supervisor.finish(tree, Instant::now() + self.campaign.timeouts.start.min(self.patience * 3));
            self.target.tree = None;
            self.retire();
        }
        self.with_log(symptom)
    }

    pub(super) fn with_log(&mut self, symptom: Option<Symptom>) -> Result<Option<Symptom>> {
        let Some(mut symptom) = symptom else { return Ok(None) };
        if symptom.output.is_empty() {
            symptom.output = self.output();
        }
        if self.campaign.device.log.is_some() {
            self.take_log()?;
            let log = &self.target.log;
            symptom.output += &inert(&String::from_utf8_lossy(&log[log.len().saturating_sub(LOG_TAIL)..]));
        }
        Ok(Some(symptom))
    }
}
