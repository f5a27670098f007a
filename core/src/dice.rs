//! Random choices that are the same in every process, so that workers and shards agree on each case.

const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// The output function of SplitMix64.
fn scramble(mut z: u64) -> u64 {
    z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// A new seed for each `salt`.
pub fn mix(seed: u64, salt: u64) -> u64 {
    scramble(scramble(seed.wrapping_add(GOLDEN)).wrapping_add(salt.wrapping_mul(GOLDEN)))
}

/// A stream of choices without end.
pub struct Dice(pub u64);

impl Dice {
    pub fn roll(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(GOLDEN);
        scramble(self.0)
    }

    /// 0 if `end` is.
    pub fn below(&mut self, end: usize) -> usize {
        (self.roll() % end.max(1) as u64) as usize
    }

    /// As `below`, but as likely to have few bits as many.
    pub fn small(&mut self, end: usize) -> usize {
        let bits = 1 + self.below(end.max(1).ilog2() as usize + 1);
        self.below(end.min(1 << bits.min(62)))
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> Option<&'a T> {
        items.get(self.below(items.len()))
    }
}
