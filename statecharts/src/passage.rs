//! Which transitions a conversation takes.

use crate::Statechart;
use crate::tracker::Position;
use midfuzz_core::chart::Tracker;
use midfuzz_core::conversation::Conversation;
use std::collections::HashMap;

impl Statechart {
    /// Each step whose message takes a transition, with that transition's index in the [`model`](Self::model).
    pub fn transitions_in(&self, conversation: &Conversation) -> Vec<(usize, usize)> {
        let (mut channels, mut all) = (HashMap::new(), Vec::new());
        for (at, step) in conversation.steps.iter().enumerate() {
            let position = channels.entry(step.channel).or_insert_with(|| Position::new(&self.machine, &self.start));
            position.clock(step.micros);
            let Some(message) = step.said().map(|said| &said.message) else { continue };
            let before = std::mem::take(&mut position.at);
            let step = self.machine.step(before, &message.name, Some(message.from), Some(&message.tree), position.now);
            all.extend(step.taken.into_iter().map(|transition| (at, transition)));
            position.at = step.configuration;
        }
        all
    }
}
