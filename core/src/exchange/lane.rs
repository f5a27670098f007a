//! One channel of an exchange, and the matching of the target's replies on it to those of the baseline.

use super::{Command, Exchange, MAX_HEARD_BYTES, Phase};
use crate::codec::Framing;
use crate::conformance::Referee;
use crate::framer::{Framed, Framer};
use crate::outcome::Happened;
use crate::script::{Drive, Expected};
use crate::{Bytes, Side};

/// The most replies that are kept waiting for a step to match. Older ones stay in the transcript alone.
const MAX_STRAYS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Slot {
    Due,
    Done,
    /// After the edit, a reply of another kind came in its place.
    Other,
    Missed,
}

pub(super) struct Lane<'a> {
    pub(super) framer: Framer,
    pub(super) referee: Option<Referee<'a>>,
    /// How many more messages have been sent than heard, since all was last quiet.
    pub(super) in_flight: usize,
    /// By side.
    pub(super) closed: [bool; 2],
    /// Its messages may name ports, so each is held until it is whole, whichever way it goes.
    pub(super) announces: bool,
    /// The target closed first.
    pub(super) hung_up: bool,
    pub(super) refused: Option<String>,
    /// The case has reset it, so the target's own close cannot be seen.
    pub(super) is_reset: bool,
    /// An inserted message has drawn a reply.
    pub(super) has_asides: bool,
    /// Something was sent, and nothing has come back since.
    pub(super) unanswered: bool,
    /// Every step on this channel before this one is settled.
    pub(super) first_due: usize,
    /// Replies that match no step so far.
    pub(super) strays: Vec<Stray>,
}

pub(super) struct Stray {
    pub(super) framed: Framed,
    entry: usize,
    after_edit: bool,
}

impl Lane<'_> {
    pub(super) fn acknowledged(&self, target: Side) -> bool {
        match self.framer.framing {
            _ if self.refused.is_some() || self.is_reset => false,
            Framing::Stream => self.closed[target as usize],
            Framing::Datagram => !self.unanswered,
        }
    }

    /// Whether the edit drew a reply that the baseline lacks.
    pub(super) fn has_news(&self) -> bool {
        self.has_asides || self.strays.iter().any(|stray| stray.after_edit)
    }
}

impl<'a> Exchange<'a> {
    /// Callers pass only channels that `open` has made.
    pub(super) fn lane(&mut self, channel: usize) -> &mut Lane<'a> {
        self.lanes[channel].as_mut().expect("events name only channels that the exchange opened")
    }

    pub(super) fn channels(&self) -> Vec<usize> {
        (0..self.lanes.len()).filter(|&channel| self.lanes[channel].is_some()).collect()
    }

    pub(super) fn open(&mut self, channel: usize, by: Side, endpoint: usize, framing: Framing) {
        if self.lanes.len() <= channel {
            self.lanes.resize_with(channel + 1, || None);
        }
        self.lanes[channel] = Some(Lane {
            framer: Framer::new(&*self.script.codec, framing, endpoint),
            referee: self.script.chart.as_deref().map(|chart| Referee::new(chart, self.target, self.now)),
            in_flight: 0,
            closed: [false; 2],
            announces: !self.relays.is_empty() && endpoint < crate::codec::HOOKS,
            hung_up: false,
            refused: None,
            is_reset: false,
            has_asides: false,
            unanswered: false,
            first_due: 0,
            strays: Vec::new(),
        });
        self.quiet = false;
        self.note(channel, by, Happened::Opened { endpoint, framing });
    }

    /// Bytes from the target. A live peer gets them at once, unless they may name a port.
    pub(super) fn hear(&mut self, channel: usize, bytes: Bytes) {
        self.heard += bytes.len();
        if self.heard > MAX_HEARD_BYTES {
            self.phase = Phase::Over;
            return;
        }
        let (codec, target) = (&*self.script.codec, self.target);
        if self.drive == Drive::Live && !self.lane(channel).announces && !self.asides.is_asking(channel) {
            self.commands.push_back(Command::Write { channel, to: target.other(), bytes: bytes.clone() });
        }
        self.unsettled = None;
        let recorded = self.next_due(channel, target).and_then(|at| self.script.conversation.said(at));
        let lane = self.lane(channel);
        lane.unanswered = false;
        let framed = match recorded.and_then(|said| lane.framer.recognise(said, &bytes)) {
            Some(framed) => vec![framed],
            None => lane.framer.push(codec, target, bytes),
        };
        self.take_replies(channel, framed);
        if self.drive == Drive::Replay && self.has_whole_open_ended(channel, target) {
            let framed = self.lane(channel).framer.pause(codec, target);
            self.take_replies(channel, framed);
        }
    }

    /// Whether the next message from this side has no end of its own, and is by now as long as it was when recorded.
    pub(super) fn has_whole_open_ended(&mut self, channel: usize, from: Side) -> bool {
        let pending = self.lane(channel).framer.pending(from);
        let said = || self.script.conversation.said(self.next_due(channel, from)?);
        pending > 0 && said().is_some_and(|said| said.open_ended && pending >= said.bytes.len())
    }

    pub(super) fn close(&mut self, channel: usize, by: Side, how: Happened) {
        let (codec, target) = (&*self.script.codec, self.target);
        if self.lane(channel).closed[by as usize] {
            return;
        }
        let framed = self.lane(channel).framer.flush(codec, by);
        if by == target {
            self.take_replies(channel, framed);
            self.unsettled = None;
        } else {
            self.pass_on(channel, framed);
        }
        let lane = self.lane(channel);
        lane.closed[by as usize] = true;
        lane.hung_up |= by == target && !lane.closed[target.other() as usize];
        if lane.framer.framing == Framing::Datagram {
            return;
        }
        if by != target || self.drive == Drive::Live {
            // The peer's reset reaches the target as a close, so that the target's own close can still be seen.
            let abort = by == target && how == Happened::Reset;
            let to = by.other();
            self.commands.push_back(if abort {
                Command::Abort { channel, to }
            } else {
                Command::Shutdown { channel, to }
            });
            self.quiet = false;
        }
        self.note(channel, by, how);
    }

    pub(super) fn take_replies(&mut self, channel: usize, replies: Vec<Framed>) {
        for framed in replies {
            if self.entries.len() > super::MAX_ENTRIES + self.slots.len() {
                return;
            }
            if self.lane(channel).announces {
                let bytes = self.announce(&framed.message).map_or_else(|| framed.bytes.clone(), |(_, bytes)| bytes);
                if self.drive == Drive::Live && !self.asides.is_asking(channel) {
                    self.commands.push_back(Command::Write { channel, to: self.target.other(), bytes });
                }
            }
            let states = self.follow(channel, &framed.message, None);
            let (name, bytes) = (framed.message.name.clone(), framed.bytes.clone());
            let entry =
                self.note(channel, self.target, Happened::Said { name, bytes, step: None, edited: false, states });
            if self.asides.is_asking(channel) {
                self.take_aside(channel, &framed);
            } else if let Some(stray) = self.place(channel, Stray { framed, entry, after_edit: self.edited }) {
                let strays = &mut self.lane(channel).strays;
                strays.truncate(MAX_STRAYS - 1);
                strays.push(stray);
            }
        }
    }

    /// Tries again the replies that came before their turn.
    pub(super) fn place_strays(&mut self, channel: usize) {
        let strays = std::mem::take(&mut self.lane(channel).strays);
        let early = |stray: Stray| if stray.after_edit { Some(stray) } else { self.place(channel, stray) };
        let strays = strays.into_iter().filter_map(early).collect();
        self.lane(channel).strays = strays;
    }

    /// Gives the reply a step, among those that are due before the next message is sent, or else hands it back.
    fn place(&mut self, channel: usize, reply: Stray) -> Option<Stray> {
        let (script, message) = (self.script, &reply.framed.message);
        let steps = &script.conversation.steps;
        let mut first_due = self.lane(channel).first_due;
        let settled =
            |at: usize| steps[at].channel != channel || steps[at].said().is_none() || self.slots[at] != Slot::Due;
        while first_due < steps.len() && settled(first_due) {
            first_due += 1;
        }
        let mut window =
            (first_due..steps.len()).filter(|&at| !settled(at)).take_while(|&at| steps[at].by == self.target);
        let placed = match window.clone().find(|&at| script.expected[at].fits(message)) {
            Some(at) => Some((at, Slot::Done)),
            None => window.next().filter(|_| reply.after_edit).map(|at| (at, Slot::Other)),
        };
        self.lane(channel).first_due = first_due;
        let Some((at, slot)) = placed else { return Some(reply) };
        self.slots[at] = slot;
        if let Happened::Said { step, .. } = &mut self.entries[reply.entry].what {
            *step = Some(at);
        }
        for (binding, value) in script.bindings.iter().zip(&mut self.bound) {
            if binding.from_step == at {
                *value = binding.read(message, &reply.framed.bytes);
            }
        }
        None
    }

    /// The first message from this side on this channel that has yet to pass.
    pub(super) fn next_due(&self, channel: usize, from: Side) -> Option<usize> {
        let steps = &self.script.conversation.steps;
        let first = self.lanes.get(channel)?.as_ref()?.first_due;
        (first..steps.len()).find(|&at| {
            let step = &steps[at];
            step.channel == channel && step.by == from && step.said().is_some() && self.slots[at] == Slot::Due
        })
    }

    /// Whether the step is a reply that came in every run of the baseline.
    pub(super) fn is_owed(&self, at: usize) -> bool {
        let step = &self.script.conversation.steps[at];
        step.by == self.target && step.said().is_some() && self.script.expected[at] != Expected::Optional
    }

    /// Why the message at this step did not pass.
    pub(super) fn explain_absence(&self, at: usize) -> String {
        let step = &self.script.conversation.steps[at];
        if let Some(hook) = self.script.conversation.hook_at(at) {
            return format!("the hook {} was not reached", crate::text::quote(hook, 60));
        }
        let wanted = match (&self.script.expected[at], step.said()) {
            (Expected::Kind(kind), Some(_)) if step.by == self.target => kind.clone(),
            (_, Some(said)) => said.message.name.to_string(),
            _ if matches!(step.action, crate::conversation::Action::Upgrade(_)) => {
                "its part of the TLS handshake".into()
            }
            (_, None) => "a connection".into(),
        };
        let who = if step.by == self.target { "target".into() } else { step.by.to_string() };
        match self.lanes.get(step.channel).and_then(Option::as_ref) {
            Some(Lane { strays, .. }) if step.by == self.target && !strays.is_empty() => {
                let got = strays[strays.len() - 1].framed.message.kind();
                format!("the target sent {} in place of {wanted}", crate::text::quote(got.as_bytes(), 60))
            }
            Some(lane) if lane.hung_up => format!("the target closed the connection before {wanted}"),
            Some(_) => format!("the {who} did not send {wanted}"),
            None => format!("the connection for {wanted} was not opened"),
        }
    }
}
