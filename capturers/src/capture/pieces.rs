//! Runs of bytes that arrive in any order and may overlap: the segments of a stream, the fragments of a packet.

use midfuzz_core::Bytes;
use std::collections::BTreeMap;

/// Each run by its position, with a note on where it came from. Where two overlap, the first to arrive counts.
pub(super) struct Pieces<T>(BTreeMap<i64, (Bytes, T)>);

impl<T> Default for Pieces<T> {
    fn default() -> Self {
        Pieces(BTreeMap::new())
    }
}

impl<T: Copy> Pieces<T> {
    /// The answer is how many of the bytes were new.
    pub(super) fn insert(&mut self, start: i64, bytes: &Bytes, note: T) -> usize {
        let end = start + bytes.len() as i64;
        let before = self.0.range(..start).next_back();
        let mut at = before.map_or(start, |(at, (old, _))| start.max(at + old.len() as i64));
        let mut holes = Vec::new();
        for (&next, (old, _)) in self.0.range(start..end) {
            holes.extend((at < next).then_some(at..next));
            at = next + old.len() as i64;
        }
        holes.extend((at < end).then_some(at..end));
        let fill = |hole: std::ops::Range<i64>| {
            let part = bytes.slice((hole.start - start) as usize..(hole.end - start) as usize);
            self.0.insert(hole.start, (part, note));
            (hole.end - hole.start) as usize
        };
        holes.into_iter().map(fill).sum()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (i64, &Bytes, T)> {
        self.0.iter().map(|(at, (bytes, note))| (*at, bytes, *note))
    }
}
