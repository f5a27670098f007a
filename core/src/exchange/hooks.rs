//! The channel of a program's hooks. The program is its own peer there: at each hook it offers a message, and waits to
//! be told what goes in its place. The channel never closes, and nothing on it is ever replayed.

use super::lane::Slot;
use super::{Command, Exchange, Phase};
use crate::Bytes;
use crate::codec::{Framing, HOOKS};
use crate::conversation::hook_name;

impl Exchange<'_> {
    /// Gives the channel's number. For the live drive.
    pub fn open_hooks(&mut self) -> usize {
        let channel = self.accept(0, self.target.other(), HOOKS, Framing::Datagram);
        self.commands.pop_back();
        self.hooked = true;
        channel
    }

    /// A hook is reached. Gives its vector, if the case edits it.
    ///
    /// Threads reach their hooks in any order, so the Nth offer of a hook stands for the Nth step with that name.
    pub fn offer(&mut self, micros: u64, channel: usize, bytes: Bytes) -> Option<Bytes> {
        if self.phase == Phase::Over {
            return None;
        }
        self.now = micros;
        let (script, peer) = (self.script, self.target.other());
        let steps = &script.conversation.steps;
        let first = self.lane(channel).first_due;
        let is_due = |at: &usize| steps[*at].channel == channel && self.slots[*at] == Slot::Due;
        let first = (first..steps.len()).find(is_due).unwrap_or(steps.len());
        let step = (first..steps.len()).filter(is_due).find(|&at| {
            steps[at].by == peer && steps[at].said().is_some_and(|said| hook_name(&said.bytes) == hook_name(&bytes))
        });
        let queued = self.commands.len();
        self.lane(channel).first_due = first;
        let framer = &mut self.lane(channel).framer;
        match step.and_then(|at| steps[at].said()) {
            Some(said) if said.bytes == bytes && said.message.variables == framer.variables => {
                framer.variables.clone_from(&said.variables_after);
                self.send(channel, step, &said.message, bytes);
            }
            _ => {
                let framed = framer.push(&*script.codec, peer, bytes).into_iter().next()?;
                self.send(channel, step, &framed.message, framed.bytes);
            }
        }
        self.lane(channel).unanswered = false;
        let Some(Command::Write { bytes, .. }) = self.commands.drain(queued..).next() else { return None };
        self.edits.iter().any(|edit| step.is_some_and(|at| edit.rewrites(at))).then_some(bytes)
    }

    /// The program has said something of its own on the channel: that it refuses its input.
    pub fn hear_from_hooks(&mut self, micros: u64, channel: usize, bytes: Bytes) {
        if self.phase != Phase::Over {
            let queued = self.commands.len();
            self.now = micros;
            self.hear(channel, bytes);
            self.commands.truncate(queued);
        }
    }
}
