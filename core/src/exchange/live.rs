//! The live drive: passes a real peer's messages on, and edits those that stand where the case's steps do.

use super::lane::Slot;
use super::{Command, Exchange, Phase, Wait};
use crate::Bytes;
use crate::framer::Framed;

impl Exchange<'_> {
    /// Bytes from the peer. They are held until they make a message.
    pub(super) fn relay(&mut self, channel: usize, bytes: Bytes) {
        let (codec, target, peer) = (&*self.script.codec, self.target, self.target.other());
        if self.lane(channel).closed[peer as usize] {
            return;
        }
        if self.slots.is_empty() && !self.lane(channel).announces {
            self.lane(channel).unanswered = true;
            return self.commands.push_back(Command::Write { channel, to: target, bytes });
        }
        let replies = self.lane(channel).framer.pause(codec, target);
        self.take_replies(channel, replies);
        let framed = self.lane(channel).framer.push(codec, peer, bytes);
        self.pass_on(channel, framed);
        if self.has_whole_open_ended(channel, peer) {
            let framed = self.lane(channel).framer.pause(codec, peer);
            self.pass_on(channel, framed);
        }
    }

    pub(super) fn pass_on(&mut self, channel: usize, messages: Vec<Framed>) {
        for framed in messages {
            if self.phase != Phase::Talking {
                return;
            } else if self.stands_still() {
                self.hold_message(channel, framed);
                continue;
            }
            let Framed { message, bytes, .. } = framed;
            let due = self.next_due(channel, message.from);
            let step = due.filter(|&at| self.script.expected[at].fits(&message));
            if let Some(at) = step.filter(|&at| !self.edited && self.edits.iter().any(|edit| edit.step == at))
                && let Some(lacking) = self.answered_otherwise(channel, at)
            {
                return self.go_astray(Some(lacking), self.explain_absence(lacking));
            }
            step.into_iter().for_each(|at| self.asides.note_spoken(at, &message, &bytes));
            self.send(channel, step, &message, bytes);
        }
    }

    /// A reply before `step` that came as another kind. One that is merely late is not: a peer need not wait for it.
    fn answered_otherwise(&mut self, channel: usize, step: usize) -> Option<usize> {
        let steps = &self.script.conversation.steps;
        let lacking =
            (0..step).find(|&at| steps[at].channel == channel && self.is_owed(at) && self.slots[at] == Slot::Due);
        lacking.filter(|_| !self.lane(channel).strays.is_empty())
    }

    /// The peer and the target both wait. So held bytes with no end of their own go on, and after the edit any do.
    pub(super) fn settle_live(&mut self) {
        let (codec, peer) = (&*self.script.codec, self.target.other());
        for channel in self.channels() {
            let edited = self.edited;
            let framer = &mut self.lane(channel).framer;
            let framed = if edited { framer.flush(codec, peer) } else { framer.pause(codec, peer) };
            self.pass_on(channel, framed);
        }
    }

    pub(super) fn live_waits(&self) -> Wait {
        let held = self.lanes.iter().flatten().any(|lane| {
            lane.framer.pending(self.target.other()) > 0 || (lane.announces && lane.framer.pending(self.target) > 0)
        });
        if self.edited || (held && !self.quiet) { Wait::Quiet } else { Wait::Owed }
    }
}
