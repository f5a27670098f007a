//! The kept cases, and which to build on next.

use crate::measure::blob;
use crate::seed::Dice;
use midfuzz_core::case::{Blob, Case, Change, Edit};
use midfuzz_core::insert::Origin;
use std::sync::Arc;

const MOST_CASES: usize = 4096;
const MOST_BYTES: usize = 16 << 20;
/// How many are drawn, of which the most promising is taken.
const RIVALS: usize = 4;

pub(super) struct Entry {
    pub(super) case: Arc<Case>,
    pub(super) worth: f64,
    pub(super) micros: u64,
    turns: u32,
}

#[derive(Default)]
pub(super) struct Corpus {
    /// The valid conversations come first, and are never given up.
    entries: Vec<Entry>,
    bytes: usize,
    /// About the median of their times.
    usual: u64,
}

/// About how many bytes the edits take in memory.
pub(super) fn weight(edits: &[Edit]) -> usize {
    let pieces = |blob: &Blob| blob.0.iter().map(|piece| 40 + piece.bytes.len()).sum::<usize>();
    let content = |change: &Change| match change {
        Change::Insert(insert) if let Origin::Bytes { bytes, .. } = &insert.origin => {
            pieces(bytes) + weight(&insert.edits)
        }
        Change::Insert(insert) => weight(&insert.edits),
        change => blob(change).map_or(0, pieces),
    };
    edits.iter().map(|edit| 96 + 24 * edit.path.0.len() + content(&edit.change)).sum()
}

impl Entry {
    /// Falls with each turn, so that new cases catch up with old ones, and is less for a case that is far slower
    /// than is `usual`.
    fn promise(&self, usual: u64) -> f64 {
        self.worth / f64::from(1 + self.turns) / (self.micros / usual.saturating_mul(4).max(1)).clamp(1, 16) as f64
    }
}

impl Corpus {
    /// `cells` is how many the case was the first to reach. With none, it only came somewhere more often.
    pub(super) fn add(&mut self, case: Arc<Case>, cells: usize, micros: u64) {
        self.bytes += weight(&case.edits);
        let worth = if cells == 0 { 1.0 } else { 4.0 + 2.0 * (cells as f64).log2() };
        self.usual = match self.usual {
            0 => micros,
            usual => micros.clamp(usual - usual / 8, usual.saturating_add(usual / 8 + 1)),
        };
        self.entries.push(Entry { case, worth, micros, turns: 0 });
        let usual = self.usual;
        while self.entries.len() > MOST_CASES || self.bytes > MOST_BYTES {
            let edited = self.entries.iter().enumerate().filter(|(_, entry)| !entry.case.edits.is_empty());
            let Some((least, _)) = edited.min_by(|(_, a), (_, b)| a.promise(usual).total_cmp(&b.promise(usual))) else {
                break;
            };
            self.bytes -= weight(&self.entries.remove(least).case.edits);
        }
    }

    pub(super) fn entry(&mut self, case: &Arc<Case>) -> Option<&mut Entry> {
        self.entries.iter_mut().rev().find(|entry| Arc::ptr_eq(&entry.case, case))
    }

    /// Gives one case a turn. The newest are always among the rivals.
    pub(super) fn turn(&mut self, dice: &mut Dice) -> Option<Arc<Case>> {
        let (count, usual) = (self.entries.len(), self.usual);
        let newest = count.checked_sub(1)? - dice.small(count);
        let rivals = (1..RIVALS).map(|_| dice.below(count)).chain([newest]);
        let best = rivals.max_by(|&a, &b| self.entries[a].promise(usual).total_cmp(&self.entries[b].promise(usual)))?;
        self.entries[best].turns += 1;
        Some(self.entries[best].case.clone())
    }

    pub(super) fn any(&self, dice: &mut Dice) -> Option<&Case> {
        dice.pick(&self.entries).map(|entry| &*entry.case)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use midfuzz_core::case::Series;

    #[test]
    fn a_full_corpus_gives_up_edited_cases_and_keeps_the_valid_one() {
        let case = |edits| Arc::new(Case { id: Series::Guided.id(1), conversation: 0, algorithm: "a".into(), edits });
        let large = Edit { step: 1, path: Default::default(), change: Change::Raw(Blob::of(vec![0; 1 << 20])) };
        let mut corpus = Corpus::default();
        corpus.add(case(vec![]), 0, 1000);
        (0..40).for_each(|_| corpus.add(case(vec![large.clone()]), 9, 1));
        assert!(corpus.entries.len() == 16 && corpus.entries[0].case.edits.is_empty());
    }
}
