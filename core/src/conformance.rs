//! Holding a target to a chart: it must not accept what the chart forbids, nor lead it into a dangerous state.

use crate::chart::{Chart, Mark, Tracker};
use crate::conversation::{Action, Conversation};
use crate::finding::{Kind, Symptom};
use crate::text::inert;
use crate::tree::Message;
use crate::{Name, Side};
use std::collections::HashMap;

/// Improper enforcement of behavioural workflow.
const CWE: u32 = 841;

/// Follows the chart on one channel.
pub struct Referee<'a> {
    chart: &'a dyn Chart,
    tracker: Box<dyn Tracker + 'a>,
    target: Side,
    /// The last message to the target, while what the target says is known to answer it.
    request: Option<Request>,
    /// The chart can be broken, and is still known to be in step with the target.
    judges: bool,
}

struct Request {
    name: Name,
    /// The active states before it.
    states: Vec<Name>,
    charted: bool,
}

impl Symptom {
    /// Whether a [`Referee`] gave it.
    pub fn is_breach(&self) -> bool {
        self.kind == Kind::Protocol && self.cwe == Some(CWE)
    }
}

impl<'a> Referee<'a> {
    /// For a channel that is opened at `micros`.
    pub fn new(chart: &'a dyn Chart, target: Side, micros: u64) -> Referee<'a> {
        Referee { chart, tracker: chart.track_from(micros), target, request: None, judges: chart.judges() }
    }

    pub fn tracker(&mut self) -> &mut (dyn Tracker + 'a) {
        &mut *self.tracker
    }

    pub fn judges(&self) -> bool {
        self.judges
    }

    /// The target may have read something else than the chart has, so nothing more is held against it.
    pub fn lose_track(&mut self) {
        self.judges = false;
    }

    /// Replies to earlier messages may still come, so none is taken to accept the last.
    pub fn doubt_replies(&mut self) {
        self.request = None;
    }

    /// Moves the chart past a message from either side. Gives the breach, if the message is one.
    pub fn follow(&mut self, message: &Message) -> Option<Symptom> {
        self.judges &= !message.is_unparsed();
        if !self.judges {
            self.tracker.follow(message);
            return None;
        }
        let (states, before) = (self.tracker.active(), self.tracker.marked());
        let charted = self.tracker.follow(message);
        if message.from != self.target {
            self.request = Some(Request { name: message.name.clone(), states, charted });
            return None;
        }
        let (after, reply) = (self.tracker.marked(), message.kind());
        let accepted = self.request.as_ref().filter(|request| self.chart.is_acceptance(&request.name, message));
        let (cause, detail) = match (&after, accepted) {
            (Some((Mark::Dangerous, state)), _) if after != before || accepted.is_some() => {
                let asked = self.request.as_ref().map(|request| format!(" to {}", request.name)).unwrap_or_default();
                let detail =
                    format!("With its reply {reply}{asked}, the target is in {state}, which is marked dangerous.");
                (format!("dangerous state {state} reached"), detail)
            }
            (_, Some(Request { name, states, charted })) => {
                let why = match (&before, &after) {
                    _ if !charted => "the statechart has no transition for it".into(),
                    (Some((Mark::Protected, state)), Some((Mark::Protected, _))) => {
                        format!("the statechart has it refused, in {state}")
                    }
                    _ => return None,
                };
                let states = states.join(", ");
                let detail = format!("The target accepted {name} with {reply} in the state {states}, where {why}.");
                (format!("{name} accepted in state {states}"), detail)
            }
            _ => return None,
        };
        self.request = None;
        Some(Symptom { cwe: Some(CWE), ..Symptom::new(Kind::Protocol, inert(&cause), inert(&detail)) })
    }
}

/// The breaches in a conversation as it was recorded. They are no doing of any case.
pub fn breaches(chart: &dyn Chart, conversation: &Conversation) -> Vec<Symptom> {
    let (mut referees, mut all) = (HashMap::new(), Vec::<Symptom>::new());
    for step in conversation.steps.iter().filter(|step| chart.judges() && !conversation.is_hooked(step.channel)) {
        let referee =
            referees.entry(step.channel).or_insert_with(|| Referee::new(chart, conversation.target, step.micros));
        referee.tracker.clock(step.micros);
        if let Action::Say(said) = &step.action {
            let breach = referee.follow(&said.message).filter(|breach| !all.contains(breach));
            all.extend(breach);
        }
    }
    all
}
