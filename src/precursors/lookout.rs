//! A worker's watch for anomalies. It learns from the valid conversations and then from each passing case, so an anomaly
//! is told once. One switches on detailed capture, which a later failure of the same target takes with it.

use super::{occurrences, valid};
use crate::campaign::Style;
use crate::rig::{Halt, Result, Rig};
use midfuzz_core::outcome::{Answer, Happened, Outcome, Verdict};
use midfuzz_core::text::{inert, quote};
use midfuzz_reports::{Glimpse, Moment, Notice};
use midfuzz_testlogic::anomaly::{Anomaly, Event, EventKind, Normal, Occurrence, View};
use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

/// Each valid conversation is learned so often, or twice if that takes too long.
const RUNS: usize = 6;
const RUNS_TIME: Duration = Duration::from_secs(2);
/// Capture stays on for so many cases after an anomaly, and so many cases are kept.
const CAPTURED_AFTER: u32 = 4;
const MOST_CAPTURED: usize = 12;
/// Of one case: its anomalies, the events before each and after it, its last events, and the bytes of a message.
const SHOWN_ANOMALIES: usize = 8;
const AROUND: (usize, usize) = (6, 2);
const LAST_EVENTS: usize = 16;
const SHOWN_BYTES: usize = 80;
const MOST_REVIEWS: usize = 500;
/// A worker keeps traces until they hold this many events.
const MOST_TRACED: usize = 5_000_000;

const NO_CALLS: &str = "`anomalies` names `calls`, but the target noted none. Build it with `midfuzz hook cc --calls` \
    (see docs/anomalies.md), and let it keep its environment";

pub(crate) struct Lookout {
    normal: Normal,
    /// Of the target's present life.
    life: u64,
    cases: u64,
    captured: VecDeque<Glimpse>,
    capturing: u32,
    reviews: usize,
    traced: usize,
    /// The signatures whose lead-up has been told.
    told: HashSet<String>,
    pub(crate) notices: Vec<Notice>,
}

impl Lookout {
    /// `None` unless the campaign asks for one.
    pub(crate) fn begin(rig: &mut Rig) -> Result<Option<Lookout>> {
        let campaign = rig.campaign.clone();
        let Some(settings) = campaign.anomalies.as_ref().map(|it| &it.settings) else { return Ok(None) };
        (rig.tap.on, rig.tap.wants_log) = (true, settings.looks_at(EventKind::Logs));
        let mut lookout = Lookout {
            normal: Normal::new(settings.clone()),
            life: 0,
            cases: 0,
            captured: VecDeque::new(),
            capturing: 0,
            reviews: 0,
            traced: 0,
            told: HashSet::new(),
            notices: Vec::new(),
        };
        let (time, mut has_calls) = (RUNS_TIME / rig.parts.len().max(1) as u32, false);
        for conversation in 0..rig.parts.len() {
            let start = Instant::now();
            for _ in (0..RUNS).take_while(|done| *done < 2 || start.elapsed() < time) {
                let outcome = rig.attempt(valid(conversation))?;
                has_calls |= !rig.tap.last.calls.is_empty();
                if outcome.verdict == Verdict::Pass {
                    let trace = lookout.trace(&occurrences(rig, &outcome), true);
                    lookout.normal.learn(&trace);
                } else {
                    rig.retire();
                }
            }
            // What a target does only for its first client is normal too.
            if rig.style != Style::Attached {
                rig.fresh()?;
            }
        }
        let is_default = settings.events == crate::campaign::Anomalies::default().settings.events;
        if !has_calls && !is_default && settings.events.iter().any(|it| it.has(EventKind::Calls) && *it != View::JOINED)
        {
            return Err(Halt::Broken(NO_CALLS.into()));
        }
        Ok(Some(lookout))
    }

    fn trace(&mut self, occurrences: &[Occurrence], is_normal: bool) -> Vec<Event> {
        let event = |Occurrence { kind, name, .. }: &Occurrence| {
            if is_normal && *kind == EventKind::Logs {
                self.normal.study_template(name);
            }
            self.normal.event(*kind, name)
        };
        occurrences.iter().map(event).collect()
    }

    /// Judges the case that ran last. For one that passed with an anomaly of the target's, says whether that is striking.
    pub(crate) fn observe(&mut self, rig: &mut Rig, outcome: &Outcome) -> Option<bool> {
        let passed = outcome.verdict == Verdict::Pass;
        if std::mem::replace(&mut self.life, rig.life()) != rig.life() {
            self.forget();
        }
        self.cases += 1;
        if !passed && outcome.verdict.symptom().is_none() {
            return None;
        }
        let occurrences = occurrences(rig, outcome);
        let trace = self.trace(&occurrences, passed);
        let mut anomalies = if passed { self.normal.learn(&trace) } else { self.normal.judge(&trace) };
        if rig.campaign.anomalies.as_ref().is_some_and(|it| it.traces) && self.traced < MOST_TRACED {
            let kept = trace.iter().filter(|event| self.normal.settings().looks_at(event.kind()));
            let events: Vec<_> =
                kept.map(|event| (event.kind().name().into(), self.normal.name(*event).into())).collect();
            self.traced += events.len() + 1;
            self.notices.push(Notice::Trace(outcome.case.id, events));
        }
        // What the case itself sent is no news.
        let is_targets = |anomaly: &Anomaly| !occurrences[anomaly.at].sent;
        let is_striking = |anomaly: &Anomaly| is_targets(anomaly) && anomaly.is_striking();
        anomalies.sort_by_key(|anomaly| (!is_striking(anomaly), anomaly.detector as u8));
        let lead = anomalies.iter().any(is_targets).then(|| is_striking(&anomalies[0])).filter(|_| passed);
        self.capturing = if anomalies.is_empty() { self.capturing.saturating_sub(1) } else { CAPTURED_AFTER + 1 };
        if self.capturing > 0 || !passed {
            let glimpse = self.glimpse(rig, outcome, &occurrences, &anomalies);
            if lead == Some(true) && self.reviews < MOST_REVIEWS {
                self.reviews += 1;
                self.notices.push(Notice::Review(glimpse.clone()));
            }
            if self.captured.len() >= MOST_CAPTURED {
                // A case with no anomaly of its own goes first, unless it is among the last.
                let mut older = self.captured.iter().take(MOST_CAPTURED - CAPTURED_AFTER as usize);
                self.captured.remove(older.position(|glimpse| glimpse.anomalies.is_empty()).unwrap_or(0));
            }
            self.captured.push_back(glimpse);
        }
        lead
    }

    /// What was captured is what led up to a failure with this signature.
    pub(crate) fn convict(&mut self, signature: &str) {
        if !self.captured.is_empty() && self.told.insert(signature.into()) {
            self.notices.push(Notice::LeadUp(signature.into(), self.captured.drain(..).collect()));
        }
    }

    pub(crate) fn forget(&mut self) {
        (self.cases, self.capturing) = (0, 0);
        self.captured.clear();
    }

    fn glimpse(&self, rig: &mut Rig, outcome: &Outcome, occurrences: &[Occurrence], anomalies: &[Anomaly]) -> Glimpse {
        let anomalies = &anomalies[..anomalies.len().min(SHOWN_ANOMALIES)];
        let entries = outcome.transcript.as_ref().map_or(&[][..], |transcript| &transcript.entries);
        let is_shown = |at: usize| {
            let is_near = |anomaly: &Anomaly| at + AROUND.0 >= anomaly.at && at <= anomaly.at + AROUND.1;
            at + LAST_EVENTS >= occurrences.len() || anomalies.iter().any(is_near)
        };
        let moment = |at: usize| {
            let Occurrence { kind, name, entry, line, .. } = &occurrences[at];
            let name = line.as_deref().unwrap_or(&name[..name.floor_char_boundary(2 * SHOWN_BYTES)]);
            let text = match entry.and_then(|entry| entries.get(entry)).map(|entry| &entry.what) {
                Some(Happened::Said { bytes, .. }) => format!("{name} {}", quote(bytes, SHOWN_BYTES)),
                _ => name.to_owned(),
            };
            Moment { kind: kind.noun().into(), text: inert(&text), anomalous: anomalies.iter().any(|it| it.at == at) }
        };
        let (places, mut events) = (Vec::from_iter(0..occurrences.len()), Vec::new());
        for run in places.chunk_by(|a, b| is_shown(*a) == is_shown(*b)) {
            if is_shown(run[0]) || run.len() == 1 {
                events.extend(run.iter().map(|at| moment(*at)));
            } else {
                events.push(Moment { text: format!("{} events left out", run.len()), ..Moment::default() });
            }
        }
        let usage = (outcome.verdict == Verdict::Pass).then(|| rig.usage()).flatten().filter(|usage| usage.memory > 0);
        Glimpse {
            case: outcome.case.id.to_string(),
            description: rig.parts[outcome.case.conversation].script.conversation.describe(&outcome.case),
            failed: outcome.verdict != Verdict::Pass,
            usual_answer: outcome.answer == Answer::Usual,
            nth: self.cases,
            anomalies: anomalies.iter().map(|anomaly| inert(&self.normal.describe(anomaly))).collect(),
            events,
            memory: usage.map(|usage| usage.memory),
            descriptors: usage.map(|usage| usage.descriptors),
        }
    }
}
