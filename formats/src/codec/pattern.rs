//! Regular expressions run a byte at a time, so that a match can say that it needs more input.

use midfuzz_core::dice::Dice;
use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson;
use regex_automata::util::{primitives::StateID, start, syntax};
use regex_automata::{Anchored, MatchKind};
use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;

const MAX_AUTOMATON: usize = 4 << 20;

pub(crate) struct Pattern {
    pub(crate) source: String,
    dfa: dense::DFA<Vec<u32>>,
    start: StateID,
    /// The states in which no further byte can change the answer.
    settled: HashSet<StateID>,
    /// A shortest match, of letters and digits where it can be.
    pub(crate) shortest: Vec<u8>,
    /// For each state that leads to a match, the first byte of a shortest way there. `None` at a match.
    ways: OnceLock<HashMap<StateID, Option<u8>>>,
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
        Pattern::but(source, None)
    }

    /// What matches `except` as a whole is no match.
    pub(crate) fn but(source: &str, except: Option<&str>) -> Result<Pattern, String> {
        let limit = Some(MAX_AUTOMATON);
        let config = dense::Config::new().start_kind(StartKind::Anchored).match_kind(MatchKind::All).accelerate(false);
        let dfa = dense::Builder::new()
            .configure(config.dfa_size_limit(limit).determinize_size_limit(limit))
            .syntax(syntax::Config::new().unicode(false).utf8(false).dot_matches_new_line(true))
            .thompson(thompson::Config::new().utf8(false).nfa_size_limit(limit))
            .build_many(&[source].into_iter().chain(except).collect::<Vec<_>>())
            .map_err(|error| cause(&error))?;
        let start = dfa.start_state(&start::Config::new().anchored(Anchored::Yes)).map_err(|error| cause(&error))?;
        let bytes = one_of_each_class(&dfa);

        // Each state, with the index of the one before it and the byte between them.
        let (mut states, mut seen, mut at) = (vec![(start, 0, 0)], HashSet::from([start]), 0);
        while let Some(&(state, ..)) = states.get(at) {
            let next = bytes.iter().map(|&byte| (dfa.next_state(state, byte), at, byte));
            states.extend(next.filter(|(next, ..)| seen.insert(*next)));
            at += 1;
        }
        // The automaton tells of a match one byte late.
        let ends = |state| tells(&dfa, dfa.next_eoi_state(state));
        seen.retain(|&state| !ends(state) && bytes.iter().all(|&byte| dfa.is_dead_state(dfa.next_state(state, byte))));
        let settles = |&state: &StateID| {
            let mut next = bytes.iter().map(|&byte| dfa.next_state(state, byte));
            next.all(|next| seen.contains(&next) && tells(&dfa, next) == ends(state))
        };
        let settled = states.iter().map(|(state, ..)| *state).filter(settles).collect();

        let mut at = states.iter().position(|(state, ..)| ends(*state)).ok_or("nothing can match it")?;
        let mut shortest = Vec::new();
        while at > 0 {
            shortest.push(states[at].2);
            at = states[at].1;
        }
        shortest.reverse();
        Ok(Pattern { source: source.into(), dfa, start, settled, shortest, ways: OnceLock::new() })
    }

    /// In bytes of memory.
    pub(crate) fn size(&self) -> usize {
        self.dfa.memory_usage()
    }

    pub(super) fn start(&self) -> StateID {
        self.start
    }

    /// Bytes of one class lead to the same states.
    pub(super) fn class(&self, byte: u8) -> u8 {
        self.dfa.byte_classes().get(byte)
    }

    /// The next state, if some match goes that way.
    pub(super) fn step(&self, state: StateID, byte: u8) -> Option<StateID> {
        Some(self.dfa.next_state(state, byte))
            .filter(|next| self.ways.get_or_init(|| self.find_ways()).contains_key(next))
    }

    /// Whether the bytes that led to `state` are a match.
    pub(super) fn ends(&self, state: StateID) -> bool {
        tells(&self.dfa, self.dfa.next_eoi_state(state))
    }

    fn find_ways(&self) -> HashMap<StateID, Option<u8>> {
        let (bytes, mut states, mut at) = (one_of_each_class(&self.dfa), vec![self.start], 0);
        let mut entries: HashMap<StateID, Vec<(StateID, u8)>> = HashMap::from([(self.start, Vec::new())]);
        while let Some(&state) = states.get(at) {
            for &byte in &bytes {
                let next = self.dfa.next_state(state, byte);
                entries.entry(next).or_insert_with(|| (states.push(next), Vec::new()).1).push((state, byte));
            }
            at += 1;
        }
        states.retain(|&state| self.ends(state));
        let (mut ways, mut at): (HashMap<_, _>, _) = (states.iter().map(|&state| (state, None)).collect(), 0);
        while let Some(state) = states.get(at) {
            for &(before, byte) in &entries[state] {
                ways.entry(before).or_insert_with(|| (states.push(before), Some(byte)).1);
            }
            at += 1;
        }
        ways
    }

    /// A random match, of `size` bytes if the pattern lets it be. It prefers letters and digits, then other visible signs.
    pub(crate) fn sample(&self, dice: &mut Dice, size: usize) -> Vec<u8> {
        let (ways, mut state, mut sample) = (self.ways.get_or_init(|| self.find_ways()), self.start, Vec::new());
        loop {
            let next = |byte: u8| self.dfa.next_state(state, byte);
            let open: Vec<u8> = match ways.get(&state) {
                _ if sample.len() < size => (0..=255).filter(|&byte| ways.contains_key(&next(byte))).collect(),
                Some(&Some(way)) => (0..=255).filter(|&byte| next(byte) == next(way)).collect(),
                _ => Vec::new(),
            };
            // Where nearly any byte will do, the pattern says where the field ends and not what belongs in it.
            let bold = open.len() < 128 && dice.one_in(4);
            let rank =
                |byte: &u8| u8::from(!byte.is_ascii_graphic()) + u8::from(!bold && !byte.is_ascii_alphanumeric());
            let Some(best) = open.iter().map(rank).min() else { break };
            let liked: Vec<u8> = open.into_iter().filter(|byte| rank(byte) == best).collect();
            sample.push(liked[dice.below(liked.len())]);
            state = next(sample[sample.len() - 1]);
        }
        sample
    }

    /// Whether `input` starts with a match. `None` if it does not, and more bytes could change that.
    pub(crate) fn starts(&self, input: &[u8]) -> Option<bool> {
        let mut state = self.start;
        for &byte in input {
            state = self.dfa.next_state(state, byte);
            if tells(&self.dfa, state) || self.dfa.is_dead_state(state) {
                return Some(tells(&self.dfa, state));
            }
        }
        self.ends(state).then_some(true)
    }

    /// Matches at the front of `input`.
    pub(crate) fn scan(&self, input: &[u8], mark: Option<[usize; 3]>) -> Scan {
        let (mut state, from, mut told) =
            mark.map_or((self.start, 0, None), |[state, read, told]| (StateID::must(state), read, told.checked_sub(1)));
        for (at, &byte) in input.iter().enumerate().skip(from) {
            let next = self.dfa.next_state(state, byte);
            if tells(&self.dfa, next) {
                told = Some(at);
            } else if self.dfa.is_dead_state(next) {
                return Scan { matched: told, read: at, open: false, state, told };
            }
            state = next;
        }
        let matched = if self.ends(state) { Some(input.len()) } else { told };
        Scan { matched, read: input.len(), open: !self.settled.contains(&state), state, told }
    }
}

/// Whether a state tells of a match of the pattern, and of none of its exception.
fn tells(dfa: &dense::DFA<Vec<u32>>, state: StateID) -> bool {
    dfa.is_match_state(state)
        && (dfa.pattern_len() == 1 || (dfa.match_len(state) == 1 && dfa.match_pattern(state, 0).as_usize() == 0))
}

/// Bytes that between them lead wherever any byte does, letters and digits first.
fn one_of_each_class(dfa: &dense::DFA<Vec<u32>>) -> Vec<u8> {
    let mut classes = HashSet::new();
    let liked = (b'a'..=b'z').chain(b'0'..=b'9').chain(b'!'..=b'~').chain(0..=255);
    liked.filter(|&byte| classes.insert(dfa.byte_classes().get(byte))).collect()
}

/// The last line of the deepest cause, which is where the reason is.
fn cause(error: &dyn std::error::Error) -> String {
    match error.source() {
        Some(source) => cause(source),
        None => error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned(),
    }
}
