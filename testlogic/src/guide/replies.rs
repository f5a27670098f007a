//! Cells for a target with no instrumentation: one for each kind of reply, and for each step between states.
//!
//! A reply is a path in a tree: what it answers, its kind, and then its first words. Each node has room for only so many
//! children, so a reply that never repeats uses up its own node and no other.

use super::reach::Marks;
use crate::algorithms::strings::is_printable;
use crate::seed::{digest, mix};
use midfuzz_core::codec::{Parsed, Variables};
use midfuzz_core::coverage::Hit;
use midfuzz_core::outcome::Happened;
use midfuzz_core::script::{Expected, Script};
use midfuzz_core::{Bytes, Name, Side};
use std::collections::HashMap;

const CELLS: u64 = 1 << 18;
const MOST_CELLS: usize = 8192;
const MOST_KINDS: u8 = 64;
const MOST_WORDS: u8 = 16;
/// How many words of a reply count, how far they are looked for, and how many messages of a case.
const WORDS: usize = 4;
const START: usize = 96;
const MESSAGES: usize = 256;

#[derive(Default)]
pub(super) struct Replies {
    children: HashMap<u64, u8>,
    cells: usize,
    /// The kind of each reply that was parsed lately.
    kinds: HashMap<u64, u64>,
}

impl Replies {
    /// `ending` is whatever else tells how the case ended.
    pub(super) fn hits<'a>(
        &mut self,
        script: &Script,
        happenings: impl Iterator<Item = (Side, &'a Happened)>,
        ending: u64,
        known: &Marks,
    ) -> Vec<Hit> {
        let (mut hits, target) = (Vec::new(), script.conversation.target);
        let (mut asked, mut answered, mut sent, mut was): (u64, u64, &[u8], &[Name]) = (0, 0, b"", &[]);
        let mut variables = None;
        let mut enter = |replies: &mut Replies, parent: u64, child: u64, most: u8| {
            let node = mix(parent, child);
            let hit = ((node % CELLS) as u32, 1);
            if known.get(hit.0) == 0 && !hits.contains(&hit) {
                let room = replies.cells < MOST_CELLS;
                let children = room.then(|| replies.children.entry(parent).or_default())?;
                *children = Some(*children + 1).filter(|count| *count <= most)?;
                replies.cells += 1;
            }
            hits.push(hit);
            Some(node)
        };
        for (by, what) in happenings.take(MESSAGES) {
            let Happened::Said { name, bytes, step, states, .. } = what else { continue };
            let recorded = step.and_then(|step| script.conversation.said(step));
            if script.chart.is_some() && states != was {
                enter(self, digest(&was), digest(states), MOST_KINDS);
                was = states;
            }
            variables = recorded.map(|said| &said.message.variables).or(variables);
            if by != target {
                (asked, sent) = (digest(&(name, script.chart.as_ref().map(|_| states))), bytes);
                continue;
            }
            // What varied in the baseline tells nothing.
            let expected = step.and_then(|step| script.expected.get(step));
            let (kind, text) = match (expected, recorded) {
                (Some(Expected::Anything), _) => continue,
                (Some(Expected::Name(_)), _) => (digest(name), &[][..]),
                (_, Some(said)) if said.bytes == *bytes && !said.message.is_unparsed() => {
                    (digest(&said.message.kind()), &bytes[..])
                }
                _ => (self.kind(script, variables, bytes), &bytes[..]),
            };
            let mut node = enter(self, asked, kind, MOST_KINDS);
            for word in words(text, sent) {
                let Some(child) = node.and_then(|node| enter(self, node, digest(&word), MOST_WORDS)) else { break };
                node = Some(child);
            }
            if let Some(node) = node {
                enter(self, !answered, node, MOST_WORDS);
                answered = node;
            }
        }
        enter(self, mix(asked, 0), ending, MOST_KINDS);
        hits.sort_unstable();
        hits.dedup();
        hits
    }

    fn kind(&mut self, script: &Script, variables: Option<&Variables>, bytes: &Bytes) -> u64 {
        if self.kinds.len() >= MOST_CELLS {
            self.kinds.clear();
        }
        *self.kinds.entry(digest(bytes)).or_insert_with(|| digest(&kind_of(script, variables, bytes)))
    }
}

/// Empty for text that fits no format.
pub(crate) fn kind_of(script: &Script, variables: Option<&Variables>, bytes: &Bytes) -> String {
    let mut variables = variables.cloned().unwrap_or_default();
    match script.codec.parse(&mut variables, script.conversation.target, bytes, true) {
        Parsed::Message { message, .. } if message.tree.children().len() > 1 || is_printable(bytes) => message.kind(),
        _ if is_printable(bytes) => String::new(),
        // With no structure to go by, the first byte and the rough size stand for the kind.
        _ => format!("{:#04x}, under {} bytes", bytes[0], 2usize << bytes.len().ilog2()),
    }
}

/// The first words of a reply in text, less those that echo what was `sent`. A number counts only as a status, at the start.
fn words<'a>(reply: &'a [u8], sent: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    let start = if is_printable(reply) { &reply[..reply.len().min(START)] } else { &[] };
    let words = start.split(|byte| !byte.is_ascii_alphanumeric()).filter(|word| word.len() > 1).enumerate();
    let is_own = move |(at, word): &(usize, &[u8])| {
        let is_status = *at == 0 && word.len() == 3;
        let echoes = memchr::memmem::find(&sent[..sent.len().min(1024)], word).is_some();
        is_status || !(echoes || word.iter().any(u8::is_ascii_digit))
    };
    words.filter(is_own).map(|(_, word)| word).take(WORDS)
}
