//! The run's cases and its plan, counted for each focus. Every table of a report is a sum over these cells.

use super::template::{count, grouped};
use crate::place::{Locator, Place};
use crate::store::{Census, Settled, Tally, VerdictKind};
use midfuzz_core::Name;
use midfuzz_core::focus::Focus;
use midfuzz_core::outcome::Answer;
use midfuzz_core::script::Script;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Counts {
    /// Systematic cases. The other counts take in every series.
    pub planned: u64,
    /// They passed or failed.
    pub delivered: u64,
    /// They passed, with another answer than the valid conversation gets.
    pub rejected: u64,
    pub fail: u64,
    pub inconclusive: u64,
    /// Left out on purpose.
    pub not_run: u64,
    /// Planned, and with no verdict.
    pub never_reached: u64,
}

/// The cases that leave a valid conversation at each place. One that no such conversation passes has no entry.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Cover {
    pub states: BTreeMap<Name, Counts>,
    /// By conversation and step, for each message.
    pub steps: BTreeMap<(usize, usize), Counts>,
    /// No case has run yet, so what counts is what is planned.
    pub is_plan: bool,
}

pub(super) struct Cell {
    pub(super) focus: Focus,
    pub(super) place: Place,
    pub(super) counts: Counts,
    /// Of its failing cases. `None` stands for those in no finding.
    pub(super) findings: BTreeSet<Option<u32>>,
    /// Of its inconclusive cases, how many the user takes as passed, and as failed.
    pub(super) settled: [u64; 2],
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Counts) {
        let pairs = [
            (&mut self.planned, other.planned),
            (&mut self.delivered, other.delivered),
            (&mut self.rejected, other.rejected),
            (&mut self.fail, other.fail),
            (&mut self.inconclusive, other.inconclusive),
            (&mut self.not_run, other.not_run),
            (&mut self.never_reached, other.never_reached),
        ];
        pairs.into_iter().for_each(|(sum, more)| *sum = sum.saturating_add(more));
    }
}

impl Counts {
    /// A CSS class and a caption, for a part of the statechart with these cases. `None` is one that is never reached.
    pub fn shade(counts: Option<&Counts>, is_plan: bool) -> (&'static str, String) {
        match counts {
            None => ("unreached", "never reached".into()),
            Some(it) if is_plan && it.planned > 0 => ("tested", count(it.planned, "case")),
            Some(it) if it.fail > 0 => {
                ("broken", format!("{}, {} failed", count(it.delivered, "case"), grouped(it.fail)))
            }
            Some(it) if it.delivered > 0 => ("tested", count(it.delivered, "case")),
            Some(_) => ("passed-through", String::new()),
        }
    }
}

/// In the order of their places.
pub(super) fn gather(scripts: &[Script], census: &Census, tallies: Vec<Tally>, settled: &[Settled]) -> Vec<Cell> {
    let mut all = BTreeMap::<Focus, (Counts, BTreeSet<Option<u32>>, [u64; 2])>::new();
    for (focus, cases) in &census.cases {
        all.entry(focus.clone()).or_default().0 +=
            Counts { planned: *cases, never_reached: *cases, ..Counts::default() };
    }
    for Tally { focus, is_planned, verdict, answer, finding, cases } in tallies {
        let (counts, findings, _) = all.entry(focus).or_default();
        counts.never_reached = counts.never_reached.saturating_sub(if is_planned { cases } else { 0 });
        match verdict {
            VerdictKind::Pass => {
                counts.delivered += cases;
                counts.rejected += if answer == Answer::Usual { 0 } else { cases };
            }
            VerdictKind::Fail => {
                (counts.delivered, counts.fail) = (counts.delivered + cases, counts.fail + cases);
                findings.insert(finding);
            }
            VerdictKind::Inconclusive => counts.inconclusive += cases,
            VerdictKind::NotRun => counts.not_run += cases,
        }
    }
    for group in settled {
        all.entry(group.focus.clone()).or_default().2[usize::from(group.settlement.fail)] += group.cases;
    }
    let mut locator = Locator::new(scripts);
    let cell =
        |(focus, (counts, findings, settled))| Cell { place: locator.place(&focus), focus, counts, findings, settled };
    let mut cells: Vec<Cell> = all.into_iter().map(cell).collect();
    cells.sort_by_key(|cell| cell.place.order);
    cells
}

impl Cover {
    pub(super) fn of(scripts: &[Script], cells: &[Cell], is_plan: bool) -> Cover {
        let (mut cover, mut locator) = (Cover { is_plan, ..Cover::default() }, Locator::new(scripts));
        for (at, script) in scripts.iter().enumerate() {
            let mut last_of_channel = BTreeMap::new();
            for (nth, step) in script.conversation.steps.iter().enumerate() {
                last_of_channel.insert(step.channel, nth);
                cover.steps.extend(step.said().map(|_| ((at, nth), Counts::default())));
                cover.states.extend(step.said().into_iter().flat_map(|said| &said.states).map(untested));
            }
            for last in last_of_channel.into_values() {
                cover.states.extend(locator.states_after(at, last).iter().map(untested));
            }
        }
        for Cell { focus, place, counts, .. } in cells {
            place.states.iter().for_each(|state| *cover.states.entry(state.clone()).or_default() += *counts);
            if let Some(step) = focus.step.filter(|_| focus.inserted.is_none() && place.message.is_some()) {
                *cover.steps.entry((focus.conversation, step)).or_default() += *counts;
            }
        }
        cover
    }
}

fn untested(state: &Name) -> (Name, Counts) {
    (state.clone(), Counts::default())
}
