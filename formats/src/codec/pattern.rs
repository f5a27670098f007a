//! Regular expressions run a byte at a time, so that a match can say that it needs more input.

use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson;
use regex_automata::util::{primitives::StateID, start, syntax};
use regex_automata::{Anchored, MatchKind};
use std::collections::HashSet;

const MAX_AUTOMATON: usize = 4 << 20;

pub(crate) struct Pattern {
    pub(crate) source: String,
    dfa: dense::DFA<Vec<u32>>,
    start: StateID,
    /// The states in which no further byte can change the answer.
    settled: HashSet<StateID>,
    /// A shortest match, of letters and digits where it can be.
    pub(crate) shortest: Vec<u8>,
}

pub(crate) struct Scan {
    /// The size of the longest match.
    pub(crate) matched: Option<usize>,
    pub(crate) read: usize,
    /// Bytes after the input could change the answer.
    pub(crate) open: bool,
    /// Where the automaton stood after `read` bytes, and the longest match that it had told of.
    state: StateID,
    told: Option<usize>,
}

impl Scan {
    /// From this a later scan of the same input, and more, can go on.
    pub(crate) fn mark(&self) -> [usize; 3] {
        [self.state.as_usize(), self.read, self.told.map_or(0, |size| size + 1)]
    }
}

impl Pattern {
    pub(crate) fn new(source: &str) -> Result<Pattern, String> {
        let limit = Some(MAX_AUTOMATON);
        let config = dense::Config::new().start_kind(StartKind::Anchored).match_kind(MatchKind::All).accelerate(false);
        let dfa = dense::Builder::new()
            .configure(config.dfa_size_limit(limit).determinize_size_limit(limit))
            .syntax(syntax::Config::new().unicode(false).utf8(false).dot_matches_new_line(true))
            .thompson(thompson::Config::new().utf8(false).nfa_size_limit(limit))
            .build(source)
            .map_err(|error| cause(&error))?;
        let start = dfa.start_state(&start::Config::new().anchored(Anchored::Yes)).map_err(|error| cause(&error))?;
        let mut classes = HashSet::new();
        let liked = (b'a'..=b'z').chain(b'0'..=b'9').chain(b'!'..=b'~').chain(0..=255);
        let bytes: Vec<u8> = liked.filter(|&byte| classes.insert(dfa.byte_classes().get(byte))).collect();

        // Each state, with the index of the one before it and the byte between them.
        let (mut states, mut seen, mut at) = (vec![(start, 0, 0)], HashSet::from([start]), 0);
        while let Some(&(state, ..)) = states.get(at) {
            let next = bytes.iter().map(|&byte| (dfa.next_state(state, byte), at, byte));
            states.extend(next.filter(|(next, ..)| seen.insert(*next)));
            at += 1;
        }
        // The automaton tells of a match one byte late.
        let ends = |state| dfa.is_match_state(dfa.next_eoi_state(state));
        seen.retain(|&state| !ends(state) && bytes.iter().all(|&byte| dfa.is_dead_state(dfa.next_state(state, byte))));
        let settles = |&state: &StateID| {
            let mut next = bytes.iter().map(|&byte| dfa.next_state(state, byte));
            next.all(|next| seen.contains(&next) && dfa.is_match_state(next) == ends(state))
        };
        let settled = states.iter().map(|(state, ..)| *state).filter(settles).collect();

        let mut at = states.iter().position(|(state, ..)| ends(*state)).ok_or("nothing can match it")?;
        let mut shortest = Vec::new();
        while at > 0 {
            shortest.push(states[at].2);
            at = states[at].1;
        }
        shortest.reverse();
        Ok(Pattern { source: source.into(), dfa, start, settled, shortest })
    }

    /// Whether `input` starts with a match. `None` if it does not, and more bytes could change that.
    pub(crate) fn starts(&self, input: &[u8]) -> Option<bool> {
        let mut state = self.start;
        for &byte in input {
            state = self.dfa.next_state(state, byte);
            if self.dfa.is_match_state(state) || self.dfa.is_dead_state(state) {
                return Some(self.dfa.is_match_state(state));
            }
        }
        self.dfa.is_match_state(self.dfa.next_eoi_state(state)).then_some(true)
    }

    /// Matches at the front of `input`.
    pub(crate) fn scan(&self, input: &[u8], mark: Option<[usize; 3]>) -> Scan {
        let (mut state, from, mut told) =
            mark.map_or((self.start, 0, None), |[state, read, told]| (StateID::must(state), read, told.checked_sub(1)));
        for (at, &byte) in input.iter().enumerate().skip(from) {
            let next = self.dfa.next_state(state, byte);
            if self.dfa.is_match_state(next) {
                told = Some(at);
            } else if self.dfa.is_dead_state(next) {
                return Scan { matched: told, read: at, open: false, state, told };
            }
            state = next;
        }
        let matched = if self.dfa.is_match_state(self.dfa.next_eoi_state(state)) { Some(input.len()) } else { told };
        Scan { matched, read: input.len(), open: !self.settled.contains(&state), state, told }
    }
}

/// The last line of the deepest cause, which is where the reason is.
fn cause(error: &dyn std::error::Error) -> String {
    match error.source() {
        Some(source) => cause(source),
        None => error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned(),
    }
}
