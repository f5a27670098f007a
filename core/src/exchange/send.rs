//! Sending one message to the target, with the case's edits made.

use super::announce::names_another_host;
use super::lane::Slot;
use super::{Command, Exchange, Shortfall};
use crate::case::Edit;
use crate::codec::Codec;
use crate::outcome::{Difference, Happened};
use crate::repair::{self, Repaired, Unsent};
use crate::script::Drive;
use crate::tree::Message;
use crate::{Bytes, edit};

impl Exchange<'_> {
    /// `message` and `bytes` are what the peer says at `step`, before any edit.
    pub(super) fn send(&mut self, channel: usize, step: Option<usize>, message: &Message, bytes: Bytes) {
        let script = self.script;
        let relayed = self.announce(message);
        let (message, mut bytes) =
            relayed.as_ref().map_or((message, bytes), |(message, bytes)| (message, bytes.clone()));
        let edits: Vec<&Edit> = self.edits.iter().filter(|edit| step.is_some_and(|at| edit.rewrites(at))).collect();
        if let Some((at, recorded)) = step.and_then(|at| Some((at, script.conversation.said(at)?))) {
            self.slots[at] = Slot::Done;
            if script.drops(self.edits, at) {
                self.edited = true;
                return;
            }
            if bytes != recorded.bytes {
                self.differences.extend(Difference::between(at, &recorded.bytes, &bytes));
            }
        }
        // What a live peer sends is right until it is edited.
        if !edits.is_empty() || (!script.repairs.is_empty() && self.drive == Drive::Replay) {
            let Some(Repaired { bytes: made, unedited }) = self.make(message, &edits) else { return };
            if !edits.is_empty() || unedited.is_some() {
                bytes = made;
            }
            if let Some((unedited, at)) = unedited.zip(step)
                && let Some(recorded) = script.conversation.said(at)
            {
                self.differences.retain(|difference| difference.step != at);
                self.differences.extend(Difference::between(at, &recorded.bytes, &unedited));
            }
        }
        let is_spared = self.spare_target && !edits.is_empty();
        if let Some(harm) = is_spared.then(|| harm(&*script.codec, message, bytes.clone())).flatten() {
            return self.give_up(Shortfall::Unsendable(format!("the edit makes {harm}")));
        }
        self.lane(channel).unanswered = true;
        let (name, edited) = (message.name.clone(), !edits.is_empty());
        let states = self.follow(channel, message, edited.then_some(&bytes));
        self.note(channel, message.from, Happened::Said { name, bytes: bytes.clone(), step, edited, states });
        self.commands.push_back(Command::Write { channel, to: self.target, bytes });
        (self.unsettled, self.quiet) = (step, false);
        self.place_strays(channel);
        self.edited |= edited;
    }

    /// Makes the edits and the repairs, or else gives the case up.
    pub(super) fn make(&mut self, message: &Message, edits: &[&Edit]) -> Option<Repaired> {
        match repair::apply(&*self.script.codec, &self.script.repairs, message, edits, &self.entries) {
            Ok(repaired) => return Some(repaired),
            Err(Unsent::Edit(error)) => {
                self.give_up(Shortfall::Unsendable(format!("the edit cannot be made: {error}")))
            }
            Err(Unsent::Plugin(reason)) => self.go_astray(None, reason),
        }
        None
    }
}

/// What the target would read in these bytes that it must be spared, and that `like` was not.
pub(super) fn harm(codec: &dyn Codec, like: &Message, bytes: Bytes) -> Option<&'static str> {
    edit::reread(codec, like, bytes).find_map(|message| match message.destructive && message.name != like.name {
        true => Some("a destructive message"),
        false => names_another_host(&message).then_some("a message that names another host"),
    })
}
