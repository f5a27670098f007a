//! The leaves of a grammar, as automata that take a byte at a time and tell of every match, not only the longest.

use crate::codec::pattern::Pattern;
use midfuzz_core::Bytes;
use std::collections::HashMap;

const DEAD: u32 = u32::MAX;

/// A set of byte values.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Bits([u128; 2]);

impl Bits {
    pub(super) fn has(&self, byte: u8) -> bool {
        self.0[usize::from(byte >> 7)] >> (byte & 0x7f) & 1 == 1
    }

    /// True if that is news.
    pub(super) fn add(&mut self, other: Bits) -> bool {
        let before = *self;
        self.0 = [self.0[0] | other.0[0], self.0[1] | other.0[1]];
        *self != before
    }
}

/// It starts in state 0, and from any state that it reaches, some bytes lead to a match.
pub(super) enum Lexeme {
    /// The state is the number of bytes read.
    Constant(Bytes),
    Table {
        classes: Box<[u8; 256]>,
        /// For each state, a row with the next state for each class.
        next: Vec<u32>,
        width: usize,
        matches: Vec<bool>,
    },
}

impl Lexeme {
    pub(super) fn of(pattern: &Pattern) -> Lexeme {
        let classes = Box::new(std::array::from_fn(|byte| pattern.class(byte as u8)));
        let mut samples: Vec<u8> = (0..=255).collect();
        samples.sort_by_key(|&byte| classes[usize::from(byte)]);
        samples.dedup_by_key(|byte| classes[usize::from(*byte)]);
        let start = pattern.start();
        let (mut states, mut numbers, mut next) = (vec![start], HashMap::from([(start, 0)]), Vec::new());
        while let Some(&state) = states.get(next.len() / samples.len()) {
            for &byte in &samples {
                next.push(pattern.step(state, byte).map_or(DEAD, |state| {
                    *numbers.entry(state).or_insert_with(|| {
                        states.push(state);
                        states.len() as u32 - 1
                    })
                }));
            }
        }
        let matches = states.iter().map(|&state| pattern.ends(state)).collect();
        Lexeme::Table { classes, next, width: samples.len(), matches }
    }

    pub(super) fn step(&self, state: u32, byte: u8) -> Option<u32> {
        match self {
            Lexeme::Constant(bytes) => (bytes.get(state as usize) == Some(&byte)).then_some(state + 1),
            Lexeme::Table { classes, next, width, .. } => {
                let state = next[state as usize * width + classes[byte as usize] as usize];
                if state == DEAD { None } else { Some(state) }
            }
        }
    }

    pub(super) fn matches(&self, state: u32) -> bool {
        match self {
            Lexeme::Constant(bytes) => state as usize == bytes.len(),
            Lexeme::Table { matches, .. } => matches[state as usize],
        }
    }

    /// The bytes that it can take in this state.
    pub(super) fn takes(&self, state: u32) -> Bits {
        let mut bits = Bits::default();
        for byte in (0..=255).filter(|&byte| self.step(state, byte).is_some()) {
            bits.0[usize::from(byte >> 7)] |= 1 << (byte & 0x7f);
        }
        bits
    }
}
