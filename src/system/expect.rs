//! What a disturbance is to bring about, and the one way to shrink a case that keeps that true: to end it sooner.

use super::disturb::Disturbed;
use super::packet::Publication;
use super::topic;
use crate::campaign::Expectation;
use midfuzz_core::case::{Case, Change, Edit};
use midfuzz_core::conversation::Conversation;
use midfuzz_core::finding::{Kind, Symptom};
use midfuzz_core::text::quote;
use std::collections::HashSet;

const SHOWN_BYTES: usize = 120;

impl Disturbed {
    fn is_judged(&self) -> bool {
        self.as_recorded || !self.expect.is_empty() || !self.never.is_empty()
    }

    fn deadline(&self, expectation: &Expectation) -> Option<u64> {
        expectation.within.map(|within| self.micros + within.as_micros() as u64)
    }

    /// The times at which its expectations begin and end.
    pub(crate) fn marks(&self) -> Vec<u64> {
        let all = self.expect.iter().chain(&self.never);
        all.flat_map(|it| [Some(self.micros), self.deadline(it)]).flatten().collect()
    }

    /// The first expectation that is not met by `until`, and that cannot be met later.
    pub(crate) fn unmet(&self, told: &[(u64, Publication)], until: u64) -> Option<Symptom> {
        let found = |it: &Expectation| {
            let times = self.micros..self.deadline(it).unwrap_or(u64::MAX).min(until);
            let fits = |told: &Publication| it.payload.as_ref().is_none_or(|pattern| pattern.0.is_match(&told.payload));
            told.iter()
                .find(|(time, told)| times.contains(time) && topic::matches(&it.topic, &told.topic) && fits(told))
        };
        let what = |it: &Expectation| it.payload.as_ref().map(|pattern| format!("`{}`", pattern.0));
        let seconds = |micros: u64| format!("{:.3} s", micros as f64 / 1e6);
        let began = format!("The disturbance began at {} of the dataset", seconds(self.micros));
        let is_due = |it: &&Expectation| self.deadline(it).unwrap_or(u64::MAX) <= until;
        let missing = self.expect.iter().filter(is_due).find(|it| found(it).is_none()).map(|it| {
            let by = self.deadline(it).map_or("its end".into(), seconds);
            let cause = format!("{} is not told {}", it.topic, what(it).unwrap_or("anything".into()));
            (cause, format!("{began}, and nothing of the kind came by {by}."))
        });
        let forbidden = self.never.iter().find_map(|it| {
            let (time, told) = found(it)?;
            let cause = format!("{} is told {}", it.topic, what(it).unwrap_or("something".into()));
            Some((cause, format!("{began}, and {} came at {}.", quote(&told.payload, SHOWN_BYTES), seconds(*time))))
        });
        forbidden.or(missing).map(|(cause, detail)| self.explain(Symptom::new(Kind::Difference, cause, detail)))
    }

    /// The symptom as one of this disturbance.
    pub(crate) fn explain(&self, Symptom { kind, cause, detail, .. }: Symptom) -> Symptom {
        Symptom::new(kind, format!("{cause} after `{}` on {}", self.kind.name(), self.sensor), detail)
    }
}

fn report_steps(conversation: &Conversation) -> Vec<usize> {
    conversation.sent().filter(|(_, said)| &*said.message.name == "PUBLISH").map(|(step, _)| step).collect()
}

/// The step from which no report is sent, if there is one.
pub(super) fn silence_from(conversation: &Conversation, edits: &[Edit]) -> Option<usize> {
    let dropped: HashSet<usize> = edits.iter().filter(|edit| edit.change == Change::Drop).map(|it| it.step).collect();
    report_steps(conversation).into_iter().rev().take_while(|step| dropped.contains(step)).last()
}

/// The disturbance with expectations that the case is, and the time up to which it is that.
pub(crate) fn disturbance_in<'a>(
    all: &'a [Disturbed],
    conversation: &Conversation,
    case: &Case,
) -> Option<(&'a Disturbed, u64)> {
    let is_alike = |it: &&Disturbed| it.conversation == case.conversation && it.kind.name() == &*case.algorithm;
    let mut alike = all.iter().filter(is_alike);
    let whole = alike.clone().filter(|it| it.edits == case.edits).max_by_key(|it| it.is_judged());
    let found = whole.map(|it| (it, u64::MAX)).or_else(|| {
        let end = silence_from(conversation, &case.edits)?;
        let before = |edits: &'_ [Edit]| edits.iter().filter(|edit| edit.step < end).cloned().collect::<Vec<_>>();
        let is_its_start = |it: &&Disturbed| it.is_judged() && before(&it.edits) == before(&case.edits);
        Some((alike.find(is_its_start)?, conversation.steps[end].micros))
    });
    found.filter(|(it, _)| it.is_judged())
}

/// The case with as many of its last reports left out as the failure allows. `fails` gives `None` to stop.
pub(crate) fn shorten(conversation: &Conversation, case: &Case, fails: &mut dyn FnMut(&Case) -> Option<bool>) -> Case {
    let steps = report_steps(conversation);
    let (mut best, mut sent) = (case.clone(), 0..steps.len());
    while !sent.is_empty() {
        let at = sent.start.midpoint(sent.end);
        let kept = case.edits.iter().filter(|edit| edit.step < steps[at]).cloned();
        let edits = kept.chain(steps[at..].iter().map(|step| Edit::at(*step, Change::Drop))).collect();
        let shorter = Case { edits, ..case.clone() };
        match fails(&shorter) {
            Some(true) => (best, sent.end) = (shorter, at),
            Some(false) => sent.start = at + 1,
            None => break,
        }
    }
    best
}
