//! Finished connections as cases: their verdicts, the history of the target's life, and the triage of a failure.
//!
//! A case names its conversation by its place in the run folder, which takes changed connections and those that a
//! finding needs. Triage plays the recent ones, stored or not, by their places in the history.

use super::keep::{Keeper, Kept, probe_from, weight};
use super::traffic::Finished;
use crate::baseline::Probe;
use crate::rig::{Halt, Part, Result, Rig};
use crate::triage::{self, Conviction, Jury};
use crate::worker::{Judged, Reply, Results};
use midfuzz_core::case::{Case, Series};
use midfuzz_core::exchange::Passed;
use midfuzz_core::finding::{Finding, Symptom};
use midfuzz_core::outcome::{Answer, Entry, Happened, Outcome, Verdict};
use midfuzz_core::recording::Recording;
use midfuzz_core::{Name, Side};
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

/// The connections and bytes that are remembered for blame.
const HISTORY: (usize, usize) = (2_000, 64 << 20);
/// The recordings and their bytes that one folder takes.
const FOLDER: (usize, usize) = (50_000, 256 << 20);
const MOST_USUAL: usize = 4_096;

pub(super) type Report<'a> = &'a dyn Fn(Reply) -> std::io::Result<()>;

struct Past {
    passed: Passed,
    case: Case,
    picks: Vec<Case>,
    answer: Answer,
    /// Its place in the folder.
    stored: Option<usize>,
    judged: bool,
}

struct Witness {
    recording: Recording,
    part: Rc<Part>,
    answered: bool,
    stored: Option<usize>,
}

pub(super) struct Books<'a> {
    /// The cases, or for `record` the conversations, that this process has finished.
    pub(super) done: u64,
    keeper: Keeper<'a>,
    report: Report<'a>,
    history: VecDeque<Past>,
    history_bytes: usize,
    /// The start of a real connection, which serves as the health probe.
    witness: Option<Witness>,
    /// For each message, the reply that it last got with nothing changed.
    usual: HashMap<Name, Option<Name>>,
    findings: Vec<Finding>,
    number: u64,
    stored: (usize, usize),
}

impl<'a> Books<'a> {
    /// `stored`, `number` and `findings` are what the folder has already.
    pub(super) fn new(
        keeper: Keeper<'a>,
        report: Report<'a>,
        stored: &[Recording],
        number: u64,
        findings: Vec<Finding>,
    ) -> Books<'a> {
        let (history, usual, stored) =
            (VecDeque::new(), HashMap::new(), (stored.len(), stored.iter().map(weight).sum()));
        Books { done: 0, keeper, report, history, history_bytes: 0, witness: None, usual, findings, number, stored }
    }

    pub(super) fn is_full(&self) -> bool {
        self.stored.0 >= FOLDER.0 || self.stored.1 >= FOLDER.1
    }

    pub(super) fn probe(&self) -> Option<Rc<Part>> {
        self.witness.as_ref().map(|witness| witness.part.clone())
    }

    /// For `record`. A connection on which the side to change said nothing is of no use.
    pub(super) fn save(&mut self, Finished { passed, cut, refused, .. }: Finished) -> Result<()> {
        let Passed { mut recording, transcript, .. } = passed;
        if refused || !transcript.entries.iter().any(|entry| entry.by != recording.target && name(entry).is_some()) {
            return Ok(());
        }
        self.done += 1;
        recording.name = format!("connection-{}", self.done);
        if cut {
            (self.report)(Reply::Note(format!("`{}` is too long, so only its start is saved", recording.name)))?;
        }
        self.store(Kept { recording, baseline: None }).map(drop)
    }

    /// For a connection that the target has lived through.
    pub(super) fn judge(&mut self, finished: Finished, jury: &mut Jury) -> Result<()> {
        let (verdict, refused) =
            (finished.shortfall.clone().map_or(Verdict::Pass, Verdict::Inconclusive), finished.was_turned_away());
        let at = self.remember(finished);
        if verdict == Verdict::Pass {
            self.history[at].picks.iter().for_each(|pick| jury.note_pass(pick));
        }
        if !self.history[at].case.edits.is_empty() {
            self.post(at, self.outcome(at, verdict), None)?;
        }
        let mut forgotten = Vec::from_iter(self.history.pop_back_if(|_| refused));
        loop {
            self.history_bytes -= forgotten.drain(..).map(|past| past.weight()).sum::<usize>();
            if self.history.len() <= 1 || (self.history.len() <= HISTORY.0 && self.history_bytes <= HISTORY.1) {
                return Ok(());
            }
            forgotten.extend(self.history.pop_front());
        }
    }

    /// The target has failed, with the connections in `open` not yet judged. It is left stopped.
    /// With `replayable` false, the last changed connection takes the blame untried.
    pub(super) fn fail(
        &mut self,
        rig: &mut Rig,
        jury: &mut Jury,
        symptom: Symptom,
        mut open: Vec<Finished>,
        replayable: bool,
    ) -> Result<()> {
        open.sort_by_key(|finished| finished.sent);
        let (turned_away, open): (Vec<_>, Vec<_>) = open.into_iter().partition(Finished::was_turned_away);
        turned_away.into_iter().try_for_each(|finished| self.judge(finished, jury))?;
        open.into_iter().for_each(|finished| _ = self.remember(finished));
        let Some(last) = self.history.len().checked_sub(1) else {
            return Err(Halt::Broken(format!("the target failed with no connection to blame: {}", symptom.detail)));
        };
        let verdict = Verdict::Fail(Box::new(symptom));
        let result = if replayable {
            self.triage(rig, jury, self.outcome(last, verdict))
        } else {
            let at = self.history.iter().rposition(|past| !past.picks.is_empty()).unwrap_or(last);
            self.convict(None, jury, Conviction::untried(self.outcome(at, verdict)))
        };
        for at in 0..self.history.len() {
            if !self.history[at].judged && !self.history[at].picks.is_empty() {
                let verdict = Verdict::Inconclusive("the target failed while the connection was open".into());
                self.post(at, self.outcome(at, verdict), None)?;
            }
        }
        (self.history, self.history_bytes) = (VecDeque::new(), 0);
        result
    }

    fn triage(&mut self, rig: &mut Rig, jury: &mut Jury, failed: Outcome) -> Result<()> {
        let count = self.history.len();
        let probe = if self.witness.is_some() { Probe::Of(count) } else { Probe::None };
        let part = |past: &Past| Rc::new(self.keeper.part(&past.passed.recording, &past.case.edits, probe));
        rig.parts = self.history.iter().map(part).chain(self.probe()).collect();
        let cases: Vec<Case> = (0..count).map(|at| self.case(at)).collect();
        self.blame(rig, jury, &cases, failed)?;
        // The others that were open met a target that was doomed, so each is run again and judged alone.
        for (at, case) in cases.iter().enumerate() {
            if !self.history[at].judged && !case.edits.is_empty() {
                let outcome = rig.attempt(case.clone())?;
                match outcome.verdict {
                    Verdict::Fail(_) => self.blame(rig, jury, &cases[at..=at], outcome)?,
                    _ => self.post(at, outcome, None)?,
                }
            }
        }
        rig.retire();
        Ok(())
    }

    fn blame(&mut self, rig: &mut Rig, jury: &mut Jury, cases: &[Case], failed: Outcome) -> Result<()> {
        match jury.blame(rig, cases, &failed) {
            Ok(Some(conviction)) => self.convict(Some(rig), jury, conviction)?,
            Ok(None) => {}
            Err(halt) => return self.convict(None, jury, Conviction::untried(failed)).and(Err(halt)),
        }
        rig.retire();
        Ok(())
    }

    /// Reports the failure at once, and then, given a rig, proves a finding that is new or better than the known one.
    fn convict(&mut self, rig: Option<&mut Rig>, jury: &mut Jury, conviction: Conviction) -> Result<()> {
        let Conviction { outcome, mut finding } = conviction;
        let at = outcome.case.conversation;
        if let [pick] = &self.history[at].picks[..] {
            jury.note_failure(pick, &finding);
        }
        let rank = |finding: &Finding| (finding.reproduced == 0, finding.reproducer.len());
        let old = self.findings.iter().find(|old| old.symptom.signature == finding.symptom.signature);
        if old.is_some_and(|old| rank(old) <= rank(&finding)) {
            return self.post(at, outcome, None);
        }
        finding.number =
            old.map_or(self.findings.iter().map(|old| old.number).max().unwrap_or(0) + 1, |old| old.number);
        let stored = self.store_finding(finding.clone())?;
        self.post(at, outcome, Some(stored))?;
        if let Some(rig) = rig {
            let hangs = rig.known_hangs.clone();
            let proved = self.store_finding(triage::prove(rig, finding)?)?;
            rig.known_hangs = hangs;
            (self.report)(Reply::Proved(Box::new(proved)))?;
        }
        Ok(())
    }

    fn store_finding(&mut self, mut finding: Finding) -> Result<Finding> {
        for case in &mut finding.reproducer {
            case.conversation = self.place(case.conversation)?;
        }
        self.findings.retain(|old| old.number != finding.number);
        self.findings.push(finding.clone());
        Ok(finding)
    }

    fn remember(&mut self, Finished { mut passed, picks, refused, .. }: Finished) -> usize {
        self.number += 1;
        passed.recording.name = format!("connection-{}", self.number);
        if !refused
            && self.witness.as_ref().is_none_or(|witness| !witness.answered)
            && let Some((recording, answered)) = probe_from(&passed.recording)
            && (answered || self.witness.is_none())
        {
            let part = Rc::new(self.keeper.part(&recording, &[], Probe::Replay));
            self.witness = Some(Witness { recording, part, answered, stored: None });
        }
        let algorithm = match &picks[..] {
            [] => "none".into(),
            [first, rest @ ..] if rest.iter().all(|pick| pick.algorithm == first.algorithm) => first.algorithm.clone(),
            _ => "several".into(),
        };
        let edits = std::mem::take(&mut passed.edits);
        let case = Case { id: Series::Passing.id(self.number), conversation: 0, algorithm, edits };
        let answer = self.answer(&passed.transcript.entries, passed.recording.target);
        let past = Past { passed, case, picks, answer, stored: None, judged: false };
        self.history_bytes += past.weight();
        self.history.push_back(past);
        self.history.len() - 1
    }

    /// How the target took the first changed message, against what that message gets unchanged, which is learned here.
    fn answer(&mut self, entries: &[Entry], target: Side) -> Answer {
        for (at, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.by != target) {
            let Happened::Said { name: sent, edited, .. } = &entry.what else { continue };
            let next = entries.get(at + 1).filter(|next| next.by == target);
            let reply = next.and_then(name);
            if *edited {
                return match (self.usual.get(sent), next, &reply) {
                    (Some(usual), ..) if *usual == reply => Answer::Usual,
                    (_, _, Some(_)) => Answer::Other,
                    (_, Some(_), None) => Answer::Closed,
                    (_, None, None) => Answer::Silent,
                };
            }
            if self.usual.len() < MOST_USUAL {
                self.usual.insert(sent.clone(), reply);
            }
        }
        Answer::Usual
    }

    fn case(&self, at: usize) -> Case {
        Case { conversation: at, ..self.history[at].case.clone() }
    }

    /// What was seen of a connection as it passed.
    fn outcome(&self, at: usize, verdict: Verdict) -> Outcome {
        let Past { passed: Passed { transcript, .. }, answer, .. } = &self.history[at];
        let answer = if matches!(verdict, Verdict::Inconclusive(_)) { Answer::Undelivered } else { *answer };
        let micros = transcript.entries.last().map_or(0, |entry| entry.micros);
        let transcript = (verdict != Verdict::Pass).then(|| transcript.clone());
        Outcome { case: self.case(at), verdict, answer, micros, differences: Vec::new(), transcript }
    }

    fn post(&mut self, at: usize, mut outcome: Outcome, finding: Option<Finding>) -> Result<()> {
        outcome.case.conversation = self.place(at)?;
        outcome.transcript.take_if(|_| outcome.verdict == Verdict::Pass);
        let revised = std::mem::replace(&mut self.history[at].judged, true);
        self.done += u64::from(!revised);
        let (outcomes, findings) = (vec![Judged { outcome, revised }], finding.into_iter().collect());
        Ok((self.report)(Reply::Results(Results { outcomes, findings, ..Results::default() }))?)
    }

    /// The connection's place in the folder, where it is put now if need be, with the probe before it.
    fn place(&mut self, at: usize) -> Result<usize> {
        if let Some(stored) = self.history[at].stored {
            return Ok(stored);
        }
        if let Some(mut witness) = self.witness.take_if(|witness| witness.stored.is_none()) {
            let (recording, baseline) = (witness.recording.clone(), Some(witness.part.baseline.clone()));
            witness.stored = Some(self.store(Kept { recording, baseline })?);
            self.witness = Some(witness);
        }
        let probe = self.witness.as_ref().and_then(|witness| witness.stored).map_or(Probe::None, Probe::Of);
        let Past { passed: Passed { recording, .. }, case, .. } = &self.history[at];
        let baseline = Some(self.keeper.part(recording, &case.edits, probe).baseline);
        let stored = self.store(Kept { recording: recording.clone(), baseline })?;
        self.history[at].stored = Some(stored);
        Ok(stored)
    }

    fn store(&mut self, kept: Kept) -> Result<usize> {
        self.stored = (self.stored.0 + 1, self.stored.1 + weight(&kept.recording));
        (self.report)(Reply::Kept(Box::new(kept)))?;
        Ok(self.stored.0 - 1)
    }
}

impl Past {
    fn weight(&self) -> usize {
        let changed = |entry: &Entry| match &entry.what {
            Happened::Said { bytes, edited: true, .. } => bytes.len(),
            _ => size_of::<Entry>(),
        };
        weight(&self.passed.recording) + self.passed.transcript.entries.iter().map(changed).sum::<usize>()
    }
}

fn name(entry: &Entry) -> Option<Name> {
    if let Happened::Said { name, .. } = &entry.what { Some(name.clone()) } else { None }
}
