//! What the target does during a case beside what it says: its calls, its log and what it uses. While the tap is off,
//! nothing is read.

use super::{Halt, Result, Rig};
use crate::baseline::Rest;
use crate::campaign::Campaign;
use midfuzz_core::case::CaseId;
use midfuzz_targets::Usage;
use midfuzz_targets::calls::Journal;
use midfuzz_testlogic::anomaly::{Call, EventKind};
use std::time::{Duration, Instant};

/// The longest wait for a target to finish what a case gave it to do.
const SETTLING: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(crate) struct Tap {
    pub(crate) on: bool,
    pub(crate) wants_log: bool,
    pub(crate) wants_usage: bool,
    journal: Option<Journal>,
    /// What the times in the case's transcript count from.
    pub(super) start: Option<Instant>,
    cpu: Duration,
    /// What was taken from the log, for the patterns that fail a case.
    pub(super) unread: Vec<u8>,
    pub(crate) last: Reading,
}

#[derive(Default)]
pub(crate) struct Reading {
    pub(crate) case: Option<CaseId>,
    pub(crate) calls: Vec<Call>,
    pub(crate) log: Vec<u8>,
    /// With the case's processor time. `None` if it was not wanted, or the target has ended or cannot be seen.
    pub(crate) usage: Option<(Usage, Duration)>,
    pub(crate) threads: Option<usize>,
}

impl Tap {
    pub(super) fn new(campaign: &Campaign) -> Result<Tap> {
        let wants_calls = campaign.anomalies.as_ref().is_some_and(|it| it.settings.looks_at(EventKind::Calls));
        let journal = (wants_calls && campaign.target.is_some()).then(Journal::new).transpose();
        let journal =
            journal.map_err(|error| Halt::Broken(format!("cannot make the shared memory for calls: {error}")))?;
        Ok(Tap { journal, ..Tap::default() })
    }

    /// For the target alone.
    pub(super) fn variable(&self) -> Option<(String, String)> {
        self.journal.as_ref().map(Journal::variable)
    }
}

impl Rig {
    /// What a target did as it started, or for a probe, is no part of the case.
    pub(super) fn open_tap(&mut self, rest: Rest) -> Result<()> {
        if !self.tap.on {
            return Ok(());
        }
        let lasting = self.target.tree.filter(|_| !self.style.starts_for_each_case());
        if lasting.is_some() {
            self.tap_log(rest)?;
        }
        let weighed = lasting.filter(|_| self.tap.wants_usage);
        self.tap.cpu = weighed.map_or(Duration::ZERO, |tree| self.supervisor.cpu_time(tree));
        self.tap.journal.iter_mut().for_each(Journal::open);
        self.tap.start = Some(Instant::now());
        Ok(())
    }

    pub(super) fn close_tap(&mut self, case: CaseId, rest: Rest) -> Result<()> {
        let Some(start) = self.tap.start.filter(|_| self.tap.on) else { return Ok(()) };
        let log = self.tap_log(rest)?;
        let calls = self.tap.journal.iter_mut().flat_map(|journal| journal.close(start));
        let calls = calls.map(|(time, thread, function)| Call {
            micros: time.as_micros() as u64,
            thread: thread.into(),
            function,
        });
        self.tap.last = Reading { case: Some(case), calls: calls.collect(), log, ..Reading::default() };
        if let Some(tree) = self.target.tree.filter(|_| self.tap.wants_usage) {
            let (usage, cpu) =
                (self.supervisor.usage(tree), self.supervisor.cpu_time(tree).saturating_sub(self.tap.cpu));
            if usage.memory > 0 {
                self.tap.last.usage = Some((usage, cpu));
                self.tap.last.threads = self.supervisor.threads_and_sockets(tree).map(|(threads, _)| threads);
            }
        }
        Ok(())
    }

    /// Waits for the target to rest, and gives what it has logged.
    fn tap_log(&mut self, rest: Rest) -> Result<Vec<u8>> {
        self.await_rest(rest, SETTLING);
        if !self.tap.wants_log {
            return Ok(Vec::new());
        }
        self.supervisor.pump();
        let earlier = self.tap.unread.len();
        let log = self.take_log()?;
        if !self.campaign.fail_on.logs.is_empty() {
            self.tap.unread.clone_from(&log);
        }
        Ok(log[earlier..].to_vec())
    }
}
