//! Which cases come next: the systematic plan, then probes where the target's answer changed, then random cases for as
//! long as a bound leaves room. Guided cases have a share of that room, and with edges to go by, of the rest too. What the store already has is passed over, which is all that resuming takes.

use super::ledger::Ledger;
use super::portion::Portion;
use crate::campaign::Campaign;
use crate::failure::Failure;
use crate::feedback::Feedback;
use crate::triage::Ticket;
use crate::worker::Results;
use midfuzz_core::case::Series;
use midfuzz_core::outcome::{Outcome, Verdict};
use midfuzz_core::script::Script;
use midfuzz_reports::Filter;
use midfuzz_testlogic::Prober;
use std::collections::VecDeque;
use std::ops::{ControlFlow, RangeInclusive};
use std::time::Duration;

/// This many random cases in a row that cannot be run mean that none can.
const MOST_BARREN: u64 = 20_000;
const TURNS: usize = 8;

pub(super) struct Schedule<'a> {
    scripts: &'a [Script],
    systematic: Numbers<'a>,
    /// `None` for a run with no bound.
    random: Option<Numbers<'a>>,
    guided: Option<Numbers<'a>>,
    /// Of every `TURNS` cases, how many are guided: before the random cases begin, and after.
    shares: [usize; 2],
    turn: usize,
    filling: bool,
    prober: Prober,
    barren: u64,
    /// Cases that passed just before an earlier process was stopped, which may have lost a late failure with it.
    pub(super) unwatched: Vec<Ticket>,
}

/// The numbers of a series that have no verdict.
struct Numbers<'a> {
    /// For a shard, which of them are its own.
    portion: Option<&'a Portion>,
    series: Series,
    next: u64,
    last: u64,
    done: VecDeque<RangeInclusive<u64>>,
}

impl Iterator for Numbers<'_> {
    type Item = Ticket;

    fn next(&mut self) -> Option<Ticket> {
        loop {
            while let Some(done) = self.done.pop_front_if(|done| *done.start() <= self.next) {
                self.next = self.next.max(done.end() + 1);
            }
            let id = (self.next <= self.last).then(|| self.series.id(self.next))?;
            self.next += 1;
            if self.portion.is_none_or(|portion| portion.owns(id)) {
                return Some(Ticket::Planned(id));
            }
        }
    }
}

impl<'a> Schedule<'a> {
    pub(super) fn new(
        ledger: &mut Ledger,
        campaign: &Campaign,
        scripts: &'a [Script],
        portion: Option<&'a Portion>,
    ) -> Result<Schedule<'a>, Failure> {
        let numbers = |series, last| {
            Ok::<_, Failure>(Numbers { portion, series, next: 1, last, done: ledger.store.done(series)?.into() })
        };
        let highest = |series| Ok::<_, Failure>(ledger.store.done(series)?.last().map_or(0, |done| *done.end()));
        let is_spelled_out =
            (campaign.tests.is_empty() && !campaign.sequences.is_empty()) || crate::given::is_all(campaign);
        let bounded = (campaign.cases.is_some() || campaign.time.is_some()) && !is_spelled_out;
        let planned = portion.map_or(ledger.info.planned, Portion::whole);
        let mut schedule = Schedule {
            scripts,
            systematic: numbers(Series::Systematic, planned)?,
            random: bounded.then(|| numbers(Series::Random, u64::MAX - 1)).transpose()?,
            guided: (bounded && planned > 0).then(|| numbers(Series::Guided, u64::MAX - 1)).transpose()?,
            shares: [0; 2],
            turn: 0,
            filling: false,
            prober: Prober::new(highest(Series::Reactive)?.max(portion.map_or(0, Portion::before_probes)) + 1),
            barren: 0,
            unwatched: Vec::new(),
        };
        let stopped_at = highest(Series::Systematic)?;
        if stopped_at > 0 && ledger.info.resumed_after.last() != Some(&stopped_at) {
            ledger.info.resumed_after.push(stopped_at);
        }
        schedule.recall(ledger, campaign.timeouts.settle * ledger.info.jobs as u32)?;
        Ok(schedule)
    }

    /// Reads what earlier processes stored: for the prober, and for the last `window` of cases before each stop.
    fn recall(&mut self, ledger: &Ledger, window: Duration) -> Result<(), Failure> {
        let (mut recent, mut micros) = (VecDeque::new(), 0);
        for series in [Series::Systematic, Series::Reactive] {
            ledger.store.each_outcome(Filter { series: Some(series), ..Filter::default() }, |outcome, _| {
                self.observe(&outcome);
                if series == Series::Systematic && outcome.verdict == Verdict::Pass {
                    recent.push_back((outcome.case.id, outcome.micros));
                    micros += outcome.micros;
                    while let Some((_, oldest)) = recent.pop_front_if(|_| u128::from(micros) > window.as_micros()) {
                        micros -= oldest;
                    }
                }
                if series == Series::Systematic && ledger.info.resumed_after.contains(&outcome.case.id.number) {
                    self.unwatched.extend(recent.drain(..).map(|(id, _)| Ticket::Planned(id)));
                    micros = 0;
                }
                ControlFlow::Continue(())
            })?;
        }
        Ok(())
    }

    pub(super) fn observe_all(&mut self, results: &Results) {
        if !results.passes.is_empty() {
            self.barren = 0;
        }
        results.outcomes.iter().for_each(|judged| self.observe(&judged.outcome));
    }

    fn observe(&mut self, outcome: &Outcome) {
        match (outcome.case.id.series, self.scripts.get(outcome.case.conversation)) {
            (Series::Systematic | Series::Reactive, Some(script)) => self.prober.observe(&script.conversation, outcome),
            (Series::Random | Series::Guided, _) => {
                self.barren = if matches!(outcome.verdict, Verdict::NotRun(_)) { self.barren + 1 } else { 0 }
            }
            _ => {}
        }
    }

    pub(super) fn guide_by(&mut self, feedback: Feedback) {
        self.shares = match feedback {
            Feedback::Edges => [4, 7],
            Feedback::Replies => [0, 4],
            Feedback::Auto | Feedback::None => [0, 0],
        };
    }

    /// Up to `most` cases, with the guided ones spread evenly among the others.
    pub(super) fn next(&mut self, most: usize, plan_is_judged: bool) -> Vec<Ticket> {
        let share = self.shares[usize::from(self.filling)];
        if share == 0 || self.guided.is_none() || self.barren >= MOST_BARREN {
            return self.unguided(most, plan_is_judged);
        }
        let turns: Vec<bool> = (self.turn..self.turn + most).map(|turn| turn % TURNS * share % TURNS < share).collect();
        self.turn += most;
        let mut others = self.unguided(turns.iter().filter(|guided| !**guided).count(), plan_is_judged).into_iter();
        turns
            .into_iter()
            .filter_map(|guided| if guided { self.guided.as_mut()?.next() } else { others.next() })
            .collect()
    }

    /// Up to `most` cases. Probes wait until the whole plan has its verdicts, so that they do not depend on its order.
    fn unguided(&mut self, most: usize, plan_is_judged: bool) -> Vec<Ticket> {
        let mut batch: Vec<Ticket> = self.systematic.by_ref().take(most).collect();
        if batch.is_empty() && plan_is_judged {
            batch.extend(std::iter::from_fn(|| self.prober.next()).take(most).map(|case| Ticket::made(&case)));
            let random = self.random.as_mut().filter(|_| batch.is_empty() && self.barren < MOST_BARREN);
            self.filling |= random.is_some() && most > 0;
            batch.extend(random.into_iter().flatten().take(most));
        }
        batch
    }
}
