//! The replay drive: plays the peer's recorded steps, and waits where the target spoke.

use super::lane::Slot;
use super::{Command, Exchange, Phase, Wait};
use crate::case::Edit;
use crate::codec::ANNOUNCED;
use crate::conversation::{Action, Said};
use crate::outcome::Happened;
use crate::path::Path;
use crate::script::rebind;
use crate::tree::Message;
use crate::{Bytes, edit};

impl Exchange<'_> {
    /// Takes steps until one has to wait.
    pub(super) fn play(&mut self) {
        while !self.step_aside() && self.phase == Phase::Talking {
            if self.cursor == self.slots.len() {
                return self.wind_up();
            }
            if !self.take_step(self.cursor) {
                return;
            }
            self.cursor += 1;
        }
    }

    pub(super) fn replay_waits(&self) -> Wait {
        let step = &self.script.conversation.steps[self.cursor];
        let lane = self.lanes.get(step.channel).and_then(Option::as_ref);
        let open_ended = step.said().is_some_and(|said| said.open_ended);
        let answered = lane.is_some_and(|lane| {
            let ended = lane.framer.pending(self.target) > 0 && (open_ended || lane.framer.is_unfit(self.target));
            ended || (!lane.strays.is_empty() && !lane.unanswered)
        });
        let opens = step.by == self.target && matches!(step.action, Action::Open { .. } | Action::Upgrade(_));
        if !self.edited && !answered && (opens || self.is_owed(self.cursor)) { Wait::Owed } else { Wait::Quiet }
    }

    /// False if the step has to wait.
    fn take_step(&mut self, at: usize) -> bool {
        let script = self.script;
        let (step, target) = (&script.conversation.steps[at], self.target);
        let channel = step.channel;
        let dropped = script.drops(self.edits, at);
        self.edited |= dropped;
        let lane = self.lanes.get(channel).and_then(Option::as_ref);
        let gone = lane.is_none_or(|lane| lane.closed[target as usize]);
        match (&step.action, step.by == target) {
            _ if dropped || script.conversation.is_hooked(channel) => self.slots[at] = Slot::Done,
            (Action::Open { endpoint, .. }, false)
                if *endpoint >= ANNOUNCED && self.announced_port(*endpoint).is_none() =>
            {
                return self.miss(at);
            }
            (Action::Open { endpoint, framing }, false) => {
                if self.must_settle(at) {
                    return false;
                }
                self.open(channel, step.by, *endpoint, *framing);
                self.slots[at] = Slot::Done;
                self.commands.push_back(Command::Connect { channel, to: target, endpoint: *endpoint });
                self.upgrade_at_once(at);
            }
            (Action::Open { .. }, true) if self.slots[at] == Slot::Due => return self.quiet && self.miss(at),
            (Action::Say(_), true) if self.slots[at] == Slot::Due => return (gone || self.quiet) && self.miss(at),
            (Action::Upgrade(_), true) if self.slots[at] == Slot::Due => {
                if !gone && !self.quiet {
                    return false;
                }
                self.miss(at);
                self.abandon(channel);
            }
            (Action::Open { .. } | Action::Say(_) | Action::Upgrade(_), true) => {}
            (Action::Say(_) | Action::Upgrade(_), false) if self.slots[at] != Slot::Due => {}
            (Action::Upgrade(_), false) if gone => return self.miss(at),
            (Action::Upgrade(_), false) if self.must_settle(at) => return false,
            (Action::Upgrade(_), false) => self.upgrade(at),
            (Action::Close, true) => return gone || self.quiet,
            // A target that half-closed in the recording too is still listening.
            (Action::Say(_), false) if lane.is_none() || (gone && !self.closed_in_recording(at)) => {
                return self.miss(at);
            }
            (Action::Say(said), false) => {
                if self.must_settle(at) {
                    return false;
                }
                self.say(at, said);
            }
            (Action::Close, false) if lane.is_some() => self.close(channel, step.by, Happened::Closed),
            (Action::Close, false) => {}
        }
        true
    }

    /// Whether the target must first finish with the last message, which drew no reply. Otherwise two messages that it
    /// got apart in the recording could now reach it in one read, or on two channels in the other order.
    fn must_settle(&self, at: usize) -> bool {
        let steps = &self.script.conversation.steps;
        let is_apart = |last: usize| steps[last].micros != steps[at].micros || steps[last].channel != steps[at].channel;
        self.unsettled.is_some_and(is_apart) || (self.asides.in_step && self.edited && !self.quiet)
    }

    fn closed_in_recording(&self, before: usize) -> bool {
        let steps = &self.script.conversation.steps;
        let on_channel = steps[..before].iter().filter(|step| step.channel == steps[before].channel);
        on_channel.filter(|step| step.by == self.target).any(|step| matches!(step.action, Action::Close))
    }

    /// The step will not happen. Before the edit, that ends the case.
    fn miss(&mut self, at: usize) -> bool {
        let step = &self.script.conversation.steps[at];
        let optional = step.by == self.target && step.said().is_some() && !self.is_owed(at);
        if !self.edited && !optional {
            self.go_astray(Some(at), self.explain_absence(at));
        }
        self.slots[at] = Slot::Missed;
        true
    }

    fn say(&mut self, at: usize, said: &Said) {
        let channel = self.script.conversation.steps[at].channel;
        self.lane(channel).framer.variables.carry(&said.message.variables, &said.variables_after);
        match self.bind(&said.message, &self.script.carried_at(at)) {
            Ok(None) => self.send(channel, Some(at), &said.message, said.bytes.clone()),
            Ok(Some(bytes)) => self.send(channel, Some(at), &self.script.parse_like(&said.message, &bytes), bytes),
            Err(reason) => self.go_astray(Some(at), reason),
        }
    }

    /// The message with this case's values in place of the recorded ones. `None` if it carries none.
    pub(super) fn bind(&self, message: &Message, carries: &[(usize, Path)]) -> Result<Option<Bytes>, String> {
        let script = self.script;
        let mut bound = None;
        for (nth, path) in carries {
            let Some(binding) = script.bindings.get(*nth) else { continue };
            let Some(source) = script.conversation.said(binding.from_step) else { continue };
            let Some(new) = &self.bound[*nth] else {
                if self.edited {
                    continue;
                }
                return Err(format!("the binding from {} found no value", binding.from.label(&source.message.name)));
            };
            let message = bound.as_ref().map_or(message, |(message, _)| message);
            let change = || rebind(&message.tree.get(path)?.value, &binding.read(&source.message, &source.bytes)?, new);
            if let Some(change) = change() {
                let edit = Edit { step: 0, path: path.clone(), change };
                bound = Some(edit::apply(&*script.codec, message, &[&edit]).map_err(|error| error.to_string())?);
            }
        }
        Ok(bound.map(|(_, encoded)| encoded.bytes))
    }
}
