//! The parent's part: keeps what is new to the whole run, stores it, hands it to the other workers, and draws the curve.

use super::{Feedback, Orders};
use crate::campaign::Campaign;
use crate::failure::Failure;
use crate::worker::{Crew, Reply, Request, out_of_turn};
use midfuzz_core::case::Series;
use midfuzz_reports::{Coverage, RunInfo, Store, StoreError};
use midfuzz_testlogic::{Gain, Reach};
use std::collections::VecDeque;
use std::rc::Rc;

/// About how many bytes a busy worker is sent at once. Its socket must hold them, or the parent would wait.
const PARCEL: usize = 32 << 10;
/// A worker that is this far behind misses the oldest, and may find them again itself.
const MOST_OWED: usize = 1024;

pub(crate) struct Pool {
    pub(crate) by: Feedback,
    reach: Reach,
    kept: u64,
    /// They are stored many at a time, which takes less room.
    unstored: Vec<Gain>,
    /// For each worker, what it has not been told.
    owed: Vec<VecDeque<Rc<Gain>>>,
}

impl Pool {
    /// Has each loaded worker begin, with all that the run has gained before.
    pub(crate) fn open(
        crew: &Crew,
        campaign: &Campaign,
        store: &mut Store,
        info: &mut RunInfo,
    ) -> Result<Pool, Failure> {
        let workers = crew.len();
        let (reach, unstored) = Default::default();
        let mut pool = Pool { by: campaign.feedback, reach, kept: 0, unstored, owed: vec![VecDeque::new(); workers] };
        // A resumed run must not draw the same cases again.
        let done = store.done(Series::Guided)?.last().map_or(0, |done| *done.end());
        let mut valid = Vec::new();
        for worker in 0..workers {
            let seed = info.seed ^ done.rotate_left(32) ^ (worker as u64).rotate_left(20);
            let seed = seed ^ campaign.shard.map_or(0, |shard| u64::from(shard.index) << 48);
            let Reply::Guided((by, gains)) =
                crew.ask(worker, &Request::Guide(Orders { by: pool.by, worker, workers, seed }))?
            else {
                return Err(out_of_turn());
            };
            if worker == 0 { (pool.by, valid) = (by, gains) } else { teach(crew, worker, valid.clone(), false) }
        }
        if pool.by == Feedback::None {
            return Ok(pool);
        }
        let mut turn = 0;
        store.each_gain(pool.by.name(), |gain: Gain| {
            pool.take(&gain);
            turn += 1;
            (0..workers).for_each(|worker| teach(crew, worker, vec![gain.clone()], worker == turn % workers));
        })?;
        pool.keep(valid);
        if info.coverage.as_ref().is_none_or(|coverage| coverage.by != pool.by.name()) {
            info.coverage = Some(Coverage::new(pool.by.name(), pool.reach.count(), pool.reach.unsteady()));
        }
        Ok(pool)
    }

    /// For the line that opens a run.
    pub(crate) fn describe(&self) -> String {
        if self.by == Feedback::None { String::new() } else { format!(", feedback from {}", self.by.name()) }
    }

    fn take(&mut self, gain: &Gain) -> bool {
        let is_new = self.reach.add(gain);
        self.kept += u64::from(is_new && gain.has_case());
        is_new
    }

    /// Gives those that are new.
    fn keep(&mut self, mut gains: Vec<Gain>) -> Vec<Gain> {
        gains.retain(|gain| self.take(gain));
        self.unstored.extend_from_slice(&gains);
        gains
    }

    pub(crate) fn store(&mut self, store: &mut Store) -> Result<(), StoreError> {
        let gains = std::mem::take(&mut self.unstored);
        if gains.is_empty() { Ok(()) } else { store.add_gains(self.by.name(), &gains) }
    }

    pub(crate) fn enter(&mut self, from: usize, gains: Vec<Gain>) {
        for gain in self.keep(gains).into_iter().map(Rc::new) {
            for (_, owed) in self.owed.iter_mut().enumerate().filter(|(worker, _)| *worker != from) {
                owed.push_back(gain.clone());
                owed.drain(..owed.len().saturating_sub(MOST_OWED));
            }
        }
    }

    /// Before the worker's next batch.
    pub(crate) fn hand_on(&mut self, crew: &Crew, worker: usize) {
        let (mut parcel, mut weight) = (Vec::new(), 0);
        while let Some(gain) = self.owed[worker].pop_front_if(|_| weight < PARCEL) {
            weight += gain.weight();
            parcel.push(Rc::unwrap_or_clone(gain));
        }
        teach(crew, worker, parcel, false);
    }

    /// Brings the run's coverage up to date.
    pub(crate) fn plot(&self, info: &mut RunInfo, cases: u64, seconds: f64) {
        if let Some(coverage) = info.coverage.as_mut().filter(|_| self.by != Feedback::None) {
            coverage.advance(seconds, cases, self.reach.count(), self.kept);
        }
    }
}

fn teach(crew: &Crew, worker: usize, gains: Vec<Gain>, study: bool) {
    if !gains.is_empty() {
        crew.tell(worker, &Request::Learn { gains, study });
    }
}
