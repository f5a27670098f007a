//! What has been reached so far: for each cell, the ranges that its count has been in.

use midfuzz_core::case::{Blob, Case};
use midfuzz_core::coverage::{CELLS, EDGES, Hit};
use serde::{Deserialize, Serialize};

/// A cell, with one bit for each of eight ranges of its count.
pub(super) type Mark = (u32, u8);

/// The mark of a cell whose count varies by itself: no count there is new.
pub(super) const UNSTEADY: u8 = u8::MAX;

/// What one worker has learned, for the others and for the run folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gain {
    /// The case to build on. One that failed or is too large leaves only its marks.
    pub(super) case: Option<Case>,
    pub(super) micros: u64,
    pub(super) marks: Vec<Mark>,
    /// The marks are those of a valid conversation.
    pub(super) valid: bool,
    pub(super) words: Vec<Blob>,
    pub(super) numbers: Vec<u64>,
}

impl Gain {
    pub fn has_case(&self) -> bool {
        self.case.is_some()
    }

    /// About how many bytes it takes.
    pub fn weight(&self) -> usize {
        let case = self.case.as_ref().map_or(0, |case| super::corpus::weight(&case.edits));
        case + 8 * (self.marks.len() + self.numbers.len()) + 64 * (1 + self.words.len())
    }
}

#[derive(Default)]
pub(super) struct Marks {
    edges: Vec<u8>,
    signs: Vec<u8>,
}

impl Marks {
    pub(super) fn get(&self, cell: u32) -> u8 {
        let (table, at) = if cell < EDGES { (&self.edges, cell) } else { (&self.signs, cell - EDGES) };
        table.get(at as usize).copied().unwrap_or(0)
    }

    pub(super) fn lacks(&self, (cell, ranges): Mark) -> bool {
        ranges & !self.get(cell) != 0
    }

    /// Gives what the cell had.
    fn add(&mut self, (cell, ranges): Mark) -> u8 {
        let (table, at) = if cell < EDGES { (&mut self.edges, cell) } else { (&mut self.signs, cell - EDGES) };
        table.resize(table.len().max(at as usize + 1), 0);
        let old = table[at as usize];
        table[at as usize] |= ranges;
        old
    }
}

/// The sum of many gains.
#[derive(Default)]
pub struct Reach {
    pub(super) all: Marks,
    /// Those that a valid conversation or a kept case has. A mark that only a huge case has is still worth a small one.
    pub(super) kept: Marks,
    count: u64,
}

impl Reach {
    /// Whether it brings anything new.
    pub fn add(&mut self, gain: &Gain) -> bool {
        let mut new = !gain.words.is_empty() || !gain.numbers.is_empty();
        for &(cell, ranges) in gain.marks.iter().filter(|(cell, ranges)| *cell < CELLS && *ranges != 0) {
            let old = self.all.add((cell, ranges));
            self.count += u64::from(old == 0 && cell < EDGES);
            let is_kept = gain.valid || gain.has_case() || ranges == UNSTEADY;
            new |= ranges & !(if is_kept { self.kept.add((cell, ranges)) } else { old }) != 0;
        }
        new
    }

    /// How many edges, or kinds of reply and transitions, have been reached.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// How many of them are ignored, since their counts vary by themselves or have been in every range.
    pub fn unsteady(&self) -> u64 {
        self.kept.edges.iter().filter(|ranges| **ranges == UNSTEADY).count() as u64
    }
}

/// The ranges are 1, 2, 3, 4 to 7, 8 to 15, 16 to 31, 32 to 127, and more.
pub(super) fn mark(&(cell, count): &Hit) -> Mark {
    let range = match count {
        0..=3 => count.saturating_sub(1),
        4..=31 => count.ilog2() as u8 + 1,
        32..=127 => 6,
        _ => 7,
    };
    (cell, 1 << range)
}
