//! How many systematic cases there are of each focus, without making them again.

use super::{Plan, Planned, Tested};
use crate::algorithms::generation::ALGORITHM;
use midfuzz_core::Name;
use midfuzz_core::case::{Change, Edit};
use midfuzz_core::focus::Focus;
use midfuzz_core::path::Path;
use std::collections::BTreeMap;

/// Of the cases at one site, those that do more than change that very field.
#[derive(Default)]
pub(super) struct Strays(BTreeMap<Focus, u64>);

impl Strays {
    pub(super) fn note(&mut self, planned: &Planned, site: &Path, algorithm: &Name, edits: Vec<Edit>) {
        if !edits.iter().all(|edit| edit.rewrites(planned.step) && edit.path == *site) {
            *self.0.entry(Focus::of(planned.conversation, algorithm, &planned.edits(edits))).or_default() += 1;
        }
    }
}

impl Plan {
    /// The counts add up to [`Plan::len`].
    pub fn census(&self) -> BTreeMap<Focus, u64> {
        let mut all = BTreeMap::new();
        let mut add = |focus, cases| *all.entry(focus).or_default() += cases;
        for planned in self.messages.iter().chain(&self.generated.messages) {
            for Tested { place, lanes, strays: Strays(strays), .. } in &planned.fields {
                let at_site = Edit { step: planned.step, path: place.path.clone(), change: Change::Remove };
                let usual = planned.edits(vec![at_site]);
                for (algorithm, kept) in lanes {
                    let name = &self.algorithms[*algorithm].0;
                    let astray: u64 = strays.iter().filter(|(it, _)| it.algorithm == *name).map(|(_, n)| n).sum();
                    add(Focus::of(planned.conversation, name, &usual), kept.len() - astray);
                }
                strays.iter().for_each(|(focus, cases)| add(focus.clone(), *cases));
            }
        }
        for (conversation, algorithm, edits) in &self.options.given {
            add(Focus::of(*conversation, algorithm, edits), 1);
        }
        for (conversation, edit) in &self.generated.valid {
            add(Focus::of(*conversation, &ALGORITHM.name.into(), std::slice::from_ref(edit)), 1);
        }
        for sequences in self.sequences.iter() {
            for (lane, length) in sequences.lengths().into_iter().enumerate() {
                for (conversation, algorithm, edits) in (0..length).filter_map(|index| sequences.case(lane, index)) {
                    add(Focus::of(conversation, &algorithm, &edits), 1);
                }
            }
        }
        all.retain(|_, cases| *cases > 0);
        all
    }

    /// Each algorithm that may have cases here: its name, a line on what it tries, and the weaknesses that it looks for.
    pub fn catalogue(&self) -> Vec<(Name, String, Vec<u32>)> {
        let of_fields = self.algorithms.iter().map(|(name, it)| (name.clone(), it.summary().into(), it.cwes().into()));
        let of_order = crate::sequence::ALGORITHMS.iter().zip(crate::sequence::SUMMARIES);
        of_fields.chain(of_order.map(|((name, cwe), line)| ((*name).into(), line.into(), vec![*cwe]))).collect()
    }
}
