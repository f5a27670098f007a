//! From the comparisons of one case to the cases that would satisfy them, the likeliest first and few twice.

use super::locate::{Index, Spot};
use super::reach::Gain;
use super::vary::Dictionary;
use crate::seed::{Dice, digest};
use midfuzz_core::Bytes;
use midfuzz_core::case::{Blob, Edit};
use midfuzz_core::coverage::{Comparison, Operands};
use std::collections::HashMap;
use std::hash::Hash;

/// With more places than this, an operand's true place is first looked for.
const FEW: usize = 12;
/// From one case. What is left over comes up again with the next.
const MOST_GUESSES: usize = 192;
const MOST_COLOURINGS: usize = 3;
const MOST_EFFORT: usize = 1 << 20;
/// The memory of what was tried is emptied at this size.
const MOST_REMEMBERED: usize = 200_000;

/// More edits for the case whose comparisons were noted.
pub(super) struct Guess {
    pub(super) edits: Vec<Edit>,
    /// It only colours places, and is run for its comparisons.
    pub(super) colours: bool,
}

/// Why a case's comparisons were noted.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    Kept,
    /// A colouring or a random sample. Most of its comparisons are old, so each guess is made once only.
    Passing,
}

#[derive(Default)]
pub(super) struct Solver {
    counts: HashMap<u64, u8>,
}

impl Solver {
    fn times(&self, what: &impl Hash) -> u8 {
        self.counts.get(&digest(what)).copied().unwrap_or(0)
    }

    /// Gives how often it was counted before.
    fn count(&mut self, what: &impl Hash) -> u8 {
        if self.counts.len() >= MOST_REMEMBERED {
            self.counts.clear();
        }
        let count = self.counts.entry(digest(what)).or_default();
        std::mem::replace(count, count.saturating_add(1))
    }

    /// Adds constants to the dictionary, and strings that come a second time and are not the case's own.
    pub(super) fn learn(&mut self, comparisons: &[Comparison], index: &mut Index, dictionary: &mut Dictionary) -> Gain {
        let mut gain = Gain::default();
        for comparison in comparisons {
            match &comparison.operands {
                Operands::Integers { constant: true, values: [value, _], .. } => {
                    gain.numbers.extend((*value > 8 && dictionary.add_number(*value)).then_some(*value))
                }
                Operands::Bytes(both) => {
                    for word in both.iter().filter(|word| !word.is_empty()) {
                        let is_word = self.count(word) == 1 && index.string(word, b"").is_empty();
                        if is_word && dictionary.add_word(Bytes::copy_from_slice(word)) {
                            gain.words.push(Blob::of(word.clone()));
                        }
                    }
                }
                _ => {}
            }
        }
        gain
    }

    pub(super) fn guess(
        &mut self,
        conversation: usize,
        comparisons: &[Comparison],
        index: &mut Index,
        occasion: Occasion,
        dice: &mut Dice,
    ) -> Vec<Guess> {
        let tries = if occasion == Occasion::Kept { 3 } else { 1 };
        let (mut ranked, mut guesses, mut colourings) = (Vec::new(), Vec::new(), 0);
        // The last comparisons are the deepest.
        for comparison in comparisons.iter().rev() {
            let familiar = self.count(&(conversation, comparison));
            if familiar >= tries * 4 || index.effort > MOST_EFFORT {
                continue;
            }
            for (weak, spots) in find(&comparison.operands, index) {
                let is_vague = spots.len() > FEW && !weak && occasion == Occasion::Kept;
                if is_vague && colourings < MOST_COLOURINGS && familiar == 0 {
                    colourings += 1;
                    let (first, second) = spots.split_at(spots.len() / 2);
                    let parts = [&spots[..], first, second];
                    guesses.extend(parts.map(|part| Guess { edits: index.colour(part, dice), colours: true }));
                }
                let skip = if familiar == 0 { 0 } else { dice.below(spots.len().saturating_sub(FEW)) };
                for edits in spots[skip..].iter().take(FEW).filter_map(|spot| index.edits(spot)) {
                    let times = self.times(&(conversation, comparison.site, &edits));
                    ranked.extend((times < tries).then_some(((times, weak, spots.len()), comparison.site, edits)));
                }
            }
        }
        ranked.sort_by_key(|(rank, ..)| *rank);
        let (mut plain, most) = (Vec::<Guess>::new(), MOST_GUESSES / if occasion == Occasion::Kept { 1 } else { 8 });
        for (_, site, edits) in ranked.into_iter().take(most) {
            self.count(&(conversation, site, &edits));
            if plain.iter().all(|guess| guess.edits != edits) {
                plain.push(Guess { edits, colours: false });
            }
        }
        plain.into_iter().chain(guesses).collect()
    }
}

/// Sets of places, each marked if it is a weak guess: one beside a constant, for `<` and `>`, or between two small
/// variables, which is most often a loop.
fn find(operands: &Operands, index: &mut Index) -> Vec<(bool, Vec<Spot>)> {
    match *operands {
        Operands::Bytes([ref a, ref b]) => vec![(false, index.string(a, b)), (false, index.string(b, a))],
        Operands::Integers { width, constant: true, values: [wanted, present] } => {
            let near = [(false, wanted), (true, wanted.wrapping_add(1)), (true, wanted.wrapping_sub(1))];
            let near = near.map(|(weak, value)| (weak, value & u64::MAX >> (64 - 8 * width)));
            let near = near.into_iter().filter(|(_, value)| *value != present);
            near.map(|(weak, value)| (weak, index.integer(present, value, width.into(), true))).collect()
        }
        Operands::Integers { width, values: [a, b], .. } => {
            let weak = width > 1 && a.max(b) < 256;
            [(a, b), (b, a)].map(|(present, wanted)| (weak, index.integer(present, wanted, width.into(), false))).into()
        }
    }
}
