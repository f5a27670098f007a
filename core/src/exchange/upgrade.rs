//! A channel's change to TLS. It is two steps, the client's offer and the server's choice, and each passes to the other
//! side as a message does. The bytes of the handshake are the transport's, and never show here.

use super::lane::Slot;
use super::{Command, Exchange};
use crate::Side;
use crate::conversation::Action;
use crate::outcome::Happened;
use crate::recording::Handshake;
use crate::script::Drive;

impl Exchange<'_> {
    /// A real program has made its offer or its choice.
    pub(super) fn upgraded(&mut self, channel: usize, by: Side, handshake: Handshake) {
        self.end_plain_text(channel);
        let steps = &self.script.conversation.steps;
        let is_it = |at: &usize| {
            let step = &steps[*at];
            (step.channel, step.by, self.slots[*at]) == (channel, by, Slot::Due)
                && matches!(step.action, Action::Upgrade(_))
        };
        let step = (0..steps.len()).find(is_it);
        step.into_iter().for_each(|at| self.slots[at] = Slot::Done);
        if self.drive == Drive::Live {
            self.commands.push_back(Command::Upgrade { channel, to: by.other(), handshake: handshake.clone() });
        } else if step.is_none() && by == Side::Client {
            // The recording holds no answer to this one.
            self.commands.push_back(Command::Upgrade { channel, to: by, handshake: Handshake::default() });
        }
        self.unsettled = None;
        self.note(channel, by, Happened::Upgraded(handshake));
    }

    /// Plays this step, if it is the peer's offer or choice and is still due.
    pub(super) fn upgrade(&mut self, at: usize) {
        let step = &self.script.conversation.steps[at];
        let Action::Upgrade(handshake) = &step.action else { return };
        if step.by != self.target && self.slots[at] == Slot::Due && !self.script.drops(self.edits, at) {
            self.end_plain_text(step.channel);
            (self.slots[at], self.quiet) = (Slot::Done, false);
            let (channel, to) = (step.channel, self.target);
            self.commands.push_back(Command::Upgrade { channel, to, handshake: handshake.clone() });
            self.note(channel, step.by, Happened::Upgraded(handshake.clone()));
        }
    }

    /// An offer that is the first thing on a channel goes with its `Open`, whatever other channels did between the two.
    pub(super) fn upgrade_at_once(&mut self, open: usize) {
        let steps = &self.script.conversation.steps;
        if let Some(next) = (open + 1..steps.len()).find(|&at| steps[at].channel == steps[open].channel) {
            self.upgrade(next);
        }
    }

    /// The target has not done its part, so nothing more can be said on the channel.
    pub(super) fn abandon(&mut self, channel: usize) {
        let steps = &self.script.conversation.steps;
        for at in (self.cursor..steps.len()).filter(|&at| steps[at].channel == channel) {
            if self.slots[at] == Slot::Due {
                self.slots[at] = Slot::Missed;
            }
        }
        if self.lanes.get(channel).is_some_and(Option::is_some) {
            self.close(channel, self.target.other(), Happened::Closed);
        }
    }

    /// No message runs on into the handshake.
    fn end_plain_text(&mut self, channel: usize) {
        let (codec, target) = (&*self.script.codec, self.target);
        let replies = self.lane(channel).framer.flush(codec, target);
        self.take_replies(channel, replies);
        let held = self.lane(channel).framer.flush(codec, target.other());
        self.pass_on(channel, held);
    }
}
