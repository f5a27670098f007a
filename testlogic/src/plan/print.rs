//! Telling whether two edits give the same bytes, in a few steps however long the bytes are.

use midfuzz_core::Bytes;
use midfuzz_core::case::Blob;
use std::ops::Range;

/// A polynomial hash of some bytes, which can be joined and repeated without the bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Print {
    hash: u64,
    /// The base to the power of `len`.
    shift: u64,
    pub(super) len: usize,
}

impl Print {
    const BASE: u64 = 0x9e37_79b9_7f4a_7c15;
    pub(super) const EMPTY: Print = Print { hash: 0, shift: 1, len: 0 };

    pub(super) fn of(bytes: &[u8]) -> Print {
        let hash = bytes.iter().fold(0, |hash: u64, &byte| hash.wrapping_mul(Print::BASE).wrapping_add(byte.into()));
        Print { hash, shift: Print::BASE.wrapping_pow(bytes.len() as u32), len: bytes.len() }
    }

    pub(super) fn of_blob(blob: &Blob) -> Print {
        blob.0.iter().fold(Print::EMPTY, |print, piece| print.then(Print::of(&piece.bytes).times(piece.times)))
    }

    pub(super) fn then(self, next: Print) -> Print {
        let hash = self.hash.wrapping_mul(next.shift).wrapping_add(next.hash);
        Print { hash, shift: self.shift.wrapping_mul(next.shift), len: self.len.saturating_add(next.len) }
    }

    pub(super) fn times(self, times: usize) -> Print {
        match times {
            0 => Print::EMPTY,
            1 => self,
            _ => self.then(self).times(times / 2).then(self.times(times % 2)),
        }
    }
}

/// Bytes whose every part can be hashed in a few steps.
pub(super) struct Prints {
    bytes: Bytes,
    pub(super) whole: Print,
    /// The hash of each prefix that is a multiple of `STRIDE` long.
    prefixes: Vec<u64>,
}

impl Prints {
    const STRIDE: usize = 32;

    pub(super) fn new(bytes: Bytes) -> Prints {
        let (mut whole, mut prefixes) = (Print::EMPTY, vec![0]);
        for chunk in bytes.chunks(Prints::STRIDE) {
            whole = whole.then(Print::of(chunk));
            prefixes.push(whole.hash);
        }
        Prints { bytes, whole, prefixes }
    }

    pub(super) fn part(&self, part: Range<usize>) -> Print {
        let prefix = |end: usize| {
            let rest = Print::of(&self.bytes[end - end % Prints::STRIDE..end]);
            self.prefixes[end / Prints::STRIDE].wrapping_mul(rest.shift).wrapping_add(rest.hash)
        };
        let (start, end) = (part.start.min(self.bytes.len()), part.end.min(self.bytes.len()));
        let shift = Print::BASE.wrapping_pow((end - start) as u32);
        Print { hash: prefix(end).wrapping_sub(prefix(start).wrapping_mul(shift)), shift, len: end - start }
    }

    pub(super) fn spliced(&self, at: usize, remove: usize, insert: Print) -> Print {
        self.part(0..at).then(insert).then(self.part(at.saturating_add(remove)..usize::MAX))
    }
}
