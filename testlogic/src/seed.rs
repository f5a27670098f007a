//! Hashes and random bytes that are the same in every process, so that workers and shards agree on each case.

use std::hash::{Hash, Hasher};

const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// The output function of SplitMix64.
fn scramble(mut z: u64) -> u64 {
    z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// A new seed for each `salt`.
pub(crate) fn mix(seed: u64, salt: u64) -> u64 {
    scramble(scramble(seed.wrapping_add(GOLDEN)).wrapping_add(salt.wrapping_mul(GOLDEN)))
}

/// Input for `arbitrary`.
pub(crate) fn noise<const SIZE: usize>(seed: u64) -> [u8; SIZE] {
    let mut bytes = [0; SIZE];
    for (chunk, at) in bytes.chunks_mut(8).zip(0..) {
        chunk.copy_from_slice(&mix(seed, at).to_le_bytes()[..chunk.len()]);
    }
    bytes
}

pub(crate) fn digest(value: &impl Hash) -> u64 {
    let mut hasher = std::hash::DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// A stream of choices without end.
pub(crate) struct Dice(pub(crate) u64);

impl Dice {
    pub(crate) fn roll(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(GOLDEN);
        scramble(self.0)
    }

    /// 0 if `end` is.
    pub(crate) fn below(&mut self, end: usize) -> usize {
        (self.roll() % end.max(1) as u64) as usize
    }

    /// As `below`, but as likely to have few bits as many.
    pub(crate) fn small(&mut self, end: usize) -> usize {
        let bits = 1 + self.below(end.max(1).ilog2() as usize + 1);
        self.below(end.min(1 << bits.min(62)))
    }

    pub(crate) fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub(crate) fn pick<'a, T>(&mut self, items: &'a [T]) -> Option<&'a T> {
        items.get(self.below(items.len()))
    }
}
