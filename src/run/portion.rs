//! Which cases are a shard's. Each shard works the same split out for itself, from the plan alone.
//!
//! A field's cases stay together, since probes and the skipping of known faults go by what happened to the others. So
//! the shards together run the very cases of one run. Fields go, the largest first, to the shard that has least.

use crate::campaign::Shard;
use midfuzz_core::case::{Case, CaseId, Series};
use midfuzz_core::script::Script;
use midfuzz_testlogic::{Plan, Prober};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

/// The numbers of each shard's probes start this far after those of the last.
const PROBES_APART: u64 = 1_000_000;

pub(super) struct Portion {
    shard: Shard,
    /// For each systematic case, whether it is this shard's.
    owned: Vec<bool>,
}

impl Portion {
    pub(super) fn new(shard: Shard, plan: &Plan, scripts: &[Script]) -> Portion {
        let mut fields = HashMap::new();
        let place = |case: Option<Case>| {
            let is_probed = case.as_ref().is_some_and(|it| Prober::heeds(&scripts[it.conversation].conversation, it));
            let field =
                case.and_then(|it| it.edits.into_iter().next().map(|edit| (it.conversation, edit.step, edit.path)));
            let next = fields.len();
            (*fields.entry(field).or_insert(next), is_probed)
        };
        let cases: Vec<_> =
            (1..=plan.len()).map(|number| plan.case(Series::Systematic.id(number))).map(place).collect();
        Portion { shard, owned: split(&cases, shard.count).into_iter().map(|owner| owner == shard.index).collect() }
    }

    pub(super) fn owns(&self, CaseId { series, number }: CaseId) -> bool {
        match series {
            Series::Systematic => self.owned.get(number as usize - 1) == Some(&true),
            _ => (number - 1) % u64::from(self.shard.count) + 1 == u64::from(self.shard.index),
        }
    }

    /// The number of systematic cases in the whole run.
    pub(super) fn whole(&self) -> u64 {
        self.owned.len() as u64
    }

    /// This shard's part of the run's first `cases`.
    pub(super) fn share_of(&self, cases: u64) -> u64 {
        let planned = cases.min(self.whole());
        let (beyond, count) = (cases - planned, u64::from(self.shard.count));
        let own = self.owned[..planned as usize].iter().filter(|owned| **owned).count() as u64;
        own + beyond / count + u64::from(u64::from(self.shard.index) <= beyond % count)
    }

    /// The number before that of its first probe.
    pub(super) fn before_probes(&self) -> u64 {
        u64::from(self.shard.index - 1) * PROBES_APART
    }
}

/// The shard of each case, given its field and whether probes go by it. Of a field that is more than a fair share,
/// only the cases that probes go by stay together.
fn split(cases: &[(usize, bool)], count: u32) -> Vec<u32> {
    let mut sizes = vec![[0; 2]; cases.iter().map(|(field, _)| field + 1).max().unwrap_or(0)];
    cases.iter().for_each(|&(field, is_probed)| sizes[field][usize::from(is_probed)] += 1);
    let is_whole = |field: usize| sizes[field][0] + sizes[field][1] <= cases.len().div_ceil(count as usize);
    let kept = |field: usize| sizes[field][1] + if is_whole(field) { sizes[field][0] } else { 0 };
    let mut loads: BinaryHeap<_> = (1..=count).map(|shard| Reverse((0, shard))).collect();
    let mut deal = |size: usize| {
        loads.peek_mut().map_or(1, |mut least| {
            least.0.0 += size;
            least.0.1
        })
    };
    let (mut order, mut owners): (Vec<usize>, _) = ((0..sizes.len()).collect(), vec![0; sizes.len()]);
    order.sort_by_key(|&field| Reverse(kept(field)));
    order.into_iter().for_each(|field| owners[field] = deal(kept(field)));
    cases.iter().map(|&(field, is_probed)| if is_probed || is_whole(field) { owners[field] } else { deal(1) }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_stay_whole_and_a_large_one_evens_out_the_rest() {
        let cases: Vec<_> = (0..1200).map(|n| if n % 4 == 0 { (1 + n % 7, false) } else { (0, n % 5 == 0) }).collect();
        let owners = split(&cases, 3);
        assert_eq!([1, 2, 3].map(|shard| owners.iter().filter(|owner| **owner == shard).count()), [400; 3]);
        let mut first = HashMap::new();
        for (case, owner) in cases.iter().zip(&owners).filter(|((field, is_probed), _)| *field > 0 || *is_probed) {
            assert_eq!(*first.entry(case).or_insert(owner), owner);
        }
    }

    #[test]
    fn the_shares_of_any_bound_add_up_to_it() {
        let portion =
            |index| Portion { shard: Shard { index, count: 3 }, owned: (0..10).map(|n| n / 4 + 1 == index).collect() };
        for bound in 0..20 {
            assert_eq!((1..=3).map(|index| portion(index).share_of(bound)).sum::<u64>(), bound);
        }
    }
}
