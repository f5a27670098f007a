//! What stays the same from one unmutated run of a conversation to the next.

use midfuzz_core::conversation::{Conversation, Said};
use midfuzz_core::outcome::{Happened, Transcript};
use midfuzz_core::script::Expected;
use midfuzz_core::text::quote;
use std::collections::HashMap;

pub(super) struct Steadiness {
    /// By step.
    expected: Vec<Expected>,
    same_bytes: Vec<bool>,
    compared: bool,
}

type Lanes<'a> = HashMap<(usize, midfuzz_core::Side, Option<&'a [u8]>), Vec<(usize, &'a Said)>>;

/// The messages of each side on each channel, with their steps. Hooks keep an order only among those of one name.
fn lanes(conversation: &Conversation) -> Lanes<'_> {
    let mut lanes = Lanes::new();
    for (at, step) in conversation.steps.iter().enumerate() {
        let lane = lanes.entry((step.channel, step.by, conversation.hook_at(at)));
        lane.or_default().extend(step.said().map(|said| (at, said)));
    }
    lanes
}

impl Steadiness {
    pub(super) fn new(conversation: &Conversation) -> Steadiness {
        let kind = |said: &Said| Expected::Kind(said.message.kind());
        let expected: Vec<_> =
            conversation.steps.iter().map(|step| step.said().map_or(Expected::Anything, kind)).collect();
        Steadiness { same_bytes: vec![true; expected.len()], expected, compared: false }
    }

    pub(super) fn expected(&self) -> Vec<Expected> {
        self.expected.clone()
    }

    /// Loosens what is expected until `again` fits too. False if `again` sent the target fewer messages.
    pub(super) fn compare(&mut self, first: &Conversation, again: &Conversation) -> bool {
        self.compared = true;
        let others = lanes(again);
        for (lane, messages) in lanes(first) {
            let mut rest = others.get(&lane).map_or(&[][..], Vec::as_slice);
            for (done, (at, said)) in messages.iter().enumerate() {
                // While the two runs have as many messages left they pair in order, and otherwise by name.
                let same_name = |(_, other): &(usize, &Said)| other.message.name == said.message.name;
                let paired =
                    if rest.len() == messages.len() - done { Some(0) } else { rest.iter().position(same_name) };
                let other = paired.map(|skipped| rest[skipped].1);
                rest = &rest[paired.map_or(0, |skipped| skipped + 1)..];
                self.same_bytes[*at] &= other.is_some_and(|other| other.bytes == said.bytes);
                self.expected[*at] = match (other, &self.expected[*at]) {
                    (None, _) => Expected::Optional,
                    (Some(other), expected) if expected.fits(&other.message) => continue,
                    (Some(other), _) if other.message.name == said.message.name => {
                        Expected::Name(said.message.name.to_string())
                    }
                    (Some(_), _) => Expected::Anything,
                };
            }
        }
        again.sent().count() >= first.sent().count()
    }

    /// The first reply that was the same in each live run and is not now. A refusal often differs from an acceptance in
    /// a field that the format does not mark as a status.
    pub(super) fn deviation(&self, conversation: &Conversation, transcript: &Transcript) -> Option<String> {
        let replies = transcript.entries.iter().filter(|entry| self.compared && entry.by == conversation.target);
        replies.into_iter().find_map(|entry| {
            let Happened::Said { bytes, step: Some(step), .. } = &entry.what else { return None };
            let recorded = &conversation.said(*step)?.bytes;
            (self.same_bytes[*step] && bytes != recorded).then(|| {
                format!("at step {} the target sent {} in place of {}", step + 1, quote(bytes, 40), quote(recorded, 40))
            })
        })
    }
}
