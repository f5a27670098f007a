//! What the recordings teach beyond each message itself: words, and examples of choices and repeats.

use crate::algorithms::strings::{Text, is_printable};
use midfuzz_core::conversation::Conversation;
use midfuzz_core::field::Shape;
use midfuzz_core::tree::Node;
use midfuzz_core::{Bytes, Name};
use std::collections::{HashMap, HashSet};

const MOST_RECORDED_WORDS: usize = 100;
const LONGEST_WORD: usize = 64;
const MOST_EXAMPLES: usize = 16;

pub(super) struct Harvest {
    pub(super) words: Vec<Bytes>,
    examples: HashMap<(Option<u32>, Name), Vec<Node>>,
}

impl Harvest {
    pub(super) fn new(conversations: &[&Conversation], dictionary: &[Bytes]) -> Harvest {
        let mut harvest = Harvest { words: dictionary.to_vec(), examples: HashMap::new() };
        let mut seen: HashSet<Bytes> = dictionary.iter().cloned().collect();
        let sent = conversations.iter().flat_map(|conversation| conversation.sent());
        for (_, said) in sent.chain(conversations.iter().flat_map(|conversation| conversation.replies())) {
            said.message.tree.walk(&mut |_, node| {
                harvest.keep_example(node);
                let room = (dictionary.len() + MOST_RECORDED_WORDS).saturating_sub(harvest.words.len());
                let Some(text) = Text::data(node).filter(|_| room > 0) else { return };
                let whole = (text.shape.text || is_printable(text.value)).then(|| text.value.clone());
                let words = whole.into_iter().chain(text.parts().into_iter().map(|part| text.value.slice(part)));
                let new = words.filter(|word| (2..=LONGEST_WORD).contains(&word.len()) && seen.insert(word.clone()));
                harvest.words.extend(new.take(room));
            });
        }
        harvest
    }

    fn keep_example(&mut self, node: &Node) {
        let (Shape::Choice(_) | Shape::Repeat, Some(first)) = (&node.field.shape, node.children().first()) else {
            return;
        };
        let examples = self.examples.entry(kind(node)).or_default();
        if examples.len() < MOST_EXAMPLES && examples.iter().all(|known| known.children()[0].name() != first.name()) {
            examples.push(node.clone());
        }
    }

    pub(super) fn examples(&self, node: &Node) -> &[Node] {
        self.examples.get(&kind(node)).map_or(&[], Vec::as_slice)
    }
}

/// Instances of one named type are examples for each other, wherever they stand.
fn kind(node: &Node) -> (Option<u32>, Name) {
    match &node.field.type_name {
        Some(name) => (None, name.clone()),
        None => (Some(node.field.element), node.name().clone()),
    }
}
