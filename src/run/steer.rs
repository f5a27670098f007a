//! Keeps the workers fed, through the stages of a run: cases, the wait for late failures, leaks, and proofs.

use super::ledger::Ledger;
use super::progress::Progress;
use super::schedule::Schedule;
use crate::campaign::Campaign;
use crate::failure::Failure;
use crate::triage::Ticket;
use crate::worker::{Crew, Reply, Request};
use midfuzz_core::case::Series;
use midfuzz_reports::{Filter, VerdictKind};
use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

/// Each worker holds this many batches, so that it never waits for the parent.
const IN_HAND: usize = 2;
const BATCH_TIME: Duration = Duration::from_millis(40);
const LARGEST_BATCH: usize = 512;
/// After a time bound, the second look and the search for leaks may each take this share of it, or the floor.
const AFTER_SHARE: u32 = 5;
const AFTER_FLOOR: Duration = Duration::from_secs(2);
/// The most cases that are searched for leaks.
const MOST_LEAK_CASES: usize = 200_000;

#[derive(Debug, thiserror::Error)]
pub(super) enum End {
    #[error("{0}")]
    Finished(&'static str),
    #[error("interrupted")]
    Interrupted,
    #[error("{0}")]
    Stopped(String),
}

/// How a stage ends other than by being done.
enum Break {
    Early(End),
    Failed(Failure),
}

impl<F: Into<Failure>> From<F> for Break {
    fn from(failure: F) -> Break {
        Break::Failed(failure.into())
    }
}

struct Hand {
    /// The size of each open request, in cases.
    open: VecDeque<usize>,
    since: Instant,
    batch: usize,
}

pub(super) struct Steering<'a> {
    crew: &'a Crew,
    campaign: &'a Campaign,
    ledger: &'a mut Ledger,
    schedule: Schedule<'a>,
    progress: Progress,
    hands: Vec<Hand>,
}

impl<'a> Steering<'a> {
    pub(super) fn new(
        crew: &'a Crew,
        campaign: &'a Campaign,
        ledger: &'a mut Ledger,
        schedule: Schedule<'a>,
        progress: Progress,
    ) -> Steering<'a> {
        ledger.started = Instant::now();
        let hands = (0..crew.len()).map(|_| Hand { open: VecDeque::new(), since: Instant::now(), batch: 1 }).collect();
        Steering { crew, campaign, ledger, schedule, progress, hands }
    }

    pub(super) fn steer(mut self) -> Result<End, Failure> {
        match self.stages() {
            Ok(end) | Err(Break::Early(end)) => Ok(end),
            Err(Break::Failed(failure)) => Err(failure),
        }
    }

    fn stages(&mut self) -> Result<End, Break> {
        let end = self.run_cases()?;
        let within = self.campaign.time.map(|time| (time / AFTER_SHARE).max(AFTER_FLOOR));
        self.progress.stage("watching for late failures");
        let mut also = std::mem::take(&mut self.schedule.unwatched);
        self.share_out((0..self.hands.len()).map(|_| Request::Finish { also: std::mem::take(&mut also), within }))?;
        self.find_leaks(within.unwrap_or(self.ledger.started.elapsed() * 2 + AFTER_FLOOR))?;
        self.progress.stage("shrinking findings");
        let open = self.ledger.findings().iter().filter(|finding| !finding.proved).cloned();
        self.share_out(open.map(|finding| Request::Prove(Box::new(finding))).collect::<Vec<_>>())?;
        Ok(end)
    }

    fn run_cases(&mut self) -> Result<End, Break> {
        loop {
            let within = self.campaign.time.map(|time| time.saturating_sub(self.ledger.started.elapsed()));
            for depth in 1..=IN_HAND {
                for worker in 0..self.hands.len() {
                    if self.hands[worker].open.len() < depth && within != Some(Duration::ZERO) {
                        self.deal(worker, within);
                    }
                }
            }
            if self.is_idle() {
                return Ok(End::Finished(match self.campaign.cases {
                    _ if within == Some(Duration::ZERO) => "the time was up",
                    Some(bound) if self.ledger.cases >= bound => "the number of cases was reached",
                    _ => "the plan was done",
                }));
            }
            self.listen()?;
        }
    }

    fn deal(&mut self, worker: usize, within: Option<Duration>) {
        let open: usize = self.hands.iter().flat_map(|hand| &hand.open).sum();
        let room = self.campaign.cases.map_or(u64::MAX, |bound| bound.saturating_sub(self.ledger.cases + open as u64));
        // Cases can be packed only with others of their batch.
        let size = if self.campaign.pack > 1 { LARGEST_BATCH } else { self.hands[worker].batch };
        let plan_is_judged = self.ledger.planned_done >= self.ledger.info.planned || self.is_idle();
        let cases = self.schedule.next(room.min(size as u64) as usize, plan_is_judged);
        if !cases.is_empty() {
            self.ledger.pool.iter_mut().for_each(|pool| pool.hand_on(self.crew, worker));
            self.give(worker, cases.len(), &Request::Run { cases, within });
        }
    }

    fn give(&mut self, worker: usize, cases: usize, request: &Request) {
        let hand = &mut self.hands[worker];
        if hand.open.is_empty() {
            hand.since = Instant::now();
        }
        hand.open.push_back(cases);
        self.crew.tell(worker, request);
    }

    fn is_idle(&self) -> bool {
        self.hands.iter().all(|hand| hand.open.is_empty())
    }

    /// Gives each request to the next worker that is free, and waits for all.
    fn share_out(&mut self, requests: impl IntoIterator<Item = Request>) -> Result<(), Break> {
        for request in requests {
            let worker = loop {
                match self.hands.iter().position(|hand| hand.open.is_empty()) {
                    Some(worker) => break worker,
                    None => self.listen()?,
                }
            };
            self.give(worker, 0, &request);
        }
        while !self.is_idle() {
            self.listen()?;
        }
        Ok(())
    }

    fn find_leaks(&mut self, within: Duration) -> Result<(), Break> {
        let program =
            self.campaign.target.as_ref().and_then(|target| target.expand(&Default::default()).into_iter().next());
        let program = program
            .map(|name| if name.contains('/') { self.campaign.folder.join(name).display().to_string() } else { name });
        if !self.campaign.leaks || !program.is_some_and(|program| midfuzz_targets::is_leak_checked(&program)) {
            return Ok(());
        }
        self.progress.stage("looking for leaks");
        self.ledger.commit()?;
        let mut passed = Vec::new();
        let filter = Filter { verdict: Some(VerdictKind::Pass), series: Some(Series::Systematic), finding: None };
        self.ledger.store.each_outcome(filter, |outcome, _| {
            passed.push(Ticket::Planned(outcome.case.id));
            if passed.len() < MOST_LEAK_CASES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        let shares = passed.chunks(passed.len().div_ceil(self.hands.len()).max(1));
        self.share_out(shares.map(|cases| Request::Leaks { cases: cases.to_vec(), within }))
    }

    /// Takes one reply, if one comes soon.
    fn listen(&mut self) -> Result<(), Break> {
        if self.crew.is_interrupted() {
            return Err(Break::Early(End::Interrupted));
        }
        match self.crew.poll() {
            None => {}
            Some((_, Reply::Results(results))) => {
                self.schedule.observe_all(&results);
                self.ledger.enter(results).iter().for_each(|finding| self.progress.announce(finding));
            }
            Some((worker, Reply::Gained(gains))) => self.ledger.gain(worker, gains),
            Some((_, Reply::Noticed(notices))) => self.ledger.store.add_notices(&notices)?,
            Some((worker, Reply::Proved(finding))) => {
                self.ledger.replace(*finding);
                self.hands[worker].open.pop_front();
            }
            Some((_, Reply::TargetLost(why) | Reply::Broken(why))) => return Err(Break::Early(End::Stopped(why))),
            Some((worker, _)) => {
                let hand = &mut self.hands[worker];
                let took = std::mem::replace(&mut hand.since, Instant::now()).elapsed();
                let fitting = hand.open.pop_front().unwrap_or(0) as f64 * BATCH_TIME.div_duration_f64(took);
                hand.batch = (fitting as usize).clamp(1, (hand.batch * 4).min(LARGEST_BATCH));
            }
        }
        self.progress.show(self.ledger);
        Ok(self.ledger.commit_if_due()?)
    }
}
