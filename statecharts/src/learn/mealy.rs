//! What is learned: for each state and message, what the target answers and which state follows.

use midfuzz_core::tree::Message;
use midfuzz_core::{Name, Side};
use std::fmt;

/// All that the target does about one message, or about a new connection.
#[derive(Clone, Debug, Default)]
pub struct Output {
    /// One of each run of replies of one kind.
    pub(super) replies: Vec<Message>,
    kinds: Vec<String>,
    /// It closed the connection, or failed.
    pub(super) ends: bool,
}

/// States count from 0, which is that of a new connection.
#[derive(Clone, Debug)]
pub struct Mealy {
    pub(super) target: Side,
    /// It has one edge for each input in each state.
    pub(super) is_exact: bool,
    pub(super) inputs: Vec<Input>,
    /// What the target says first.
    pub(super) greeting: Output,
    /// The edges that leave each state. Recordings may give none for an input, or several.
    pub(super) states: Vec<Vec<Edge>>,
}

#[derive(Clone, Debug)]
pub struct Input {
    /// Tells it from the other inputs: `PUBLISH#2`.
    pub label: Name,
    pub message: Message,
}

#[derive(Clone, Debug)]
pub(super) struct Edge {
    pub(super) input: usize,
    pub(super) output: Output,
    pub(super) to: usize,
}

impl Output {
    /// Replies are told apart by [`Message::kind`], and how many of a kind come in a row is of no account.
    pub fn hear(&mut self, reply: Message) {
        let kind = reply.kind();
        if self.kinds.last() != Some(&kind) {
            self.kinds.push(kind);
            self.replies.push(reply);
        }
    }

    pub fn end(&mut self) {
        self.ends = true;
    }

    pub(super) fn ended() -> Output {
        Output { ends: true, ..Output::default() }
    }
}

impl PartialEq for Output {
    fn eq(&self, other: &Output) -> bool {
        (&self.kinds, self.ends) == (&other.kinds, other.ends)
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts: Vec<&str> = self.kinds.iter().map(String::as_str).chain(self.ends.then_some("close")).collect();
        if parts.is_empty() { f.write_str("silence") } else { f.write_str(&parts.join(", ")) }
    }
}

impl Mealy {
    pub(super) fn new(target: Side, inputs: Vec<Input>, is_exact: bool) -> Mealy {
        Mealy { target, is_exact, inputs, greeting: Output::default(), states: Vec::new() }
    }

    pub fn states(&self) -> usize {
        self.states.len()
    }

    pub fn transitions(&self) -> usize {
        self.states.iter().map(Vec::len).sum()
    }

    /// The answer to the last input of a word, and the state that it leads to. `None` if the machine lacks an edge.
    pub fn answer(&self, word: &[usize]) -> Option<(&Output, usize)> {
        word.iter().try_fold((&self.greeting, 0), |(_, state): (_, usize), input| {
            let edge = self.states.get(state)?.iter().find(|edge| edge.input == *input)?;
            Some((&edge.output, edge.to))
        })
    }
}
