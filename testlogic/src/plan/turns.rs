//! Numbering without lists: taking turns over lanes of unequal length, and finding the nth kept index.

/// Lanes take turns, one case each, until each runs out. The longest goes first in a round.
#[derive(Default)]
pub(super) struct Turns {
    /// Lanes from the longest to the shortest, so that those still in play are always the first few.
    order: Vec<u32>,
    stretches: Vec<Stretch>,
    len: u64,
}

/// Rounds in which no lane runs out.
struct Stretch {
    first_case: u64,
    first_round: u64,
    lanes: u64,
}

impl Turns {
    pub(super) fn new(lengths: impl Iterator<Item = u64>) -> Turns {
        let lengths: Vec<u64> = lengths.collect();
        let mut order: Vec<u32> = (0..lengths.len() as u32).collect();
        order.sort_by_key(|&lane| std::cmp::Reverse(lengths[lane as usize]));
        let (mut stretches, mut len, mut round) = (Vec::new(), 0, 0);
        for (rank, &lane) in order.iter().enumerate().rev() {
            let (end, lanes) = (lengths[lane as usize], rank as u64 + 1);
            if end > round {
                stretches.push(Stretch { first_case: len, first_round: round, lanes });
                len += (end - round) * lanes;
                round = end;
            }
        }
        Turns { order, stretches, len }
    }

    pub(super) fn len(&self) -> u64 {
        self.len
    }

    /// The lane whose turn it is, and how many turns it has had.
    pub(super) fn find(&self, index: u64) -> Option<(usize, u64)> {
        if index >= self.len {
            return None;
        }
        let stretch = &self.stretches[self.stretches.partition_point(|stretch| stretch.first_case <= index) - 1];
        let into = index - stretch.first_case;
        Some((self.order[(into % stretch.lanes) as usize] as usize, stretch.first_round + into / stretch.lanes))
    }
}

/// A bit for each of an algorithm's indexes at one site.
pub(super) struct Kept(Box<[u64]>);

impl FromIterator<bool> for Kept {
    fn from_iter<I: IntoIterator<Item = bool>>(bits: I) -> Kept {
        let mut words = Vec::new();
        for (at, _) in bits.into_iter().enumerate().filter(|(_, kept)| *kept) {
            words.resize(at / 64 + 1, 0);
            words[at / 64] |= 1 << (at % 64);
        }
        Kept(words.into())
    }
}

impl Kept {
    pub(super) fn len(&self) -> u64 {
        self.0.iter().map(|word| u64::from(word.count_ones())).sum()
    }

    pub(super) fn nth(&self, mut nth: u64) -> Option<u64> {
        for (&word, at) in self.0.iter().zip(0..) {
            match nth.checked_sub(word.count_ones().into()) {
                Some(rest) => nth = rest,
                None => {
                    return Some(
                        at * 64 + u64::from((0..nth).fold(word, |word, _| word & (word - 1)).trailing_zeros()),
                    );
                }
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lanes_take_turns_until_each_runs_out() {
        let turns = Turns::new([1, 3, 0, 2].into_iter());
        let all: Vec<_> = (0..).map_while(|index| turns.find(index)).collect();
        assert_eq!(all, [(1, 0), (3, 0), (0, 0), (1, 1), (3, 1), (1, 2)]);
    }

    #[test]
    fn the_nth_kept_index_is_found_across_words() {
        let is_kept = |index: &u64| index % 7 == 3 && !(64..200).contains(index);
        let kept: Kept = (0..300).map(|index| is_kept(&index)).collect();
        assert!((0..).map_while(|nth| kept.nth(nth)).eq((0..300).filter(is_kept)));
    }
}
