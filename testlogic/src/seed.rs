//! Hashes and random bytes that are the same in every process, so that workers and shards agree on each case.

use std::hash::{Hash, Hasher};

pub(crate) use midfuzz_core::dice::{Dice, mix};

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

pub(crate) fn shuffle<T>(items: &mut [T], dice: &mut Dice) {
    (1..items.len()).rev().for_each(|at| items.swap(at, dice.below(at + 1)));
}
