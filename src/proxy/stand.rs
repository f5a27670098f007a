//! The proxy's loop: passes traffic, watches the target, and keeps the books, until it is told to stop or meets a bound.

use super::books::{Books, Report};
use super::choose::Chooser;
use super::keep::{Keeper, REPLY_TIMEOUT};
use super::settings::Door;
use super::traffic::Traffic;
use crate::baseline::Rest;
use crate::campaign::Scheme;
use crate::rig::{Halt, Result, Rig};
use crate::setup::Setup;
use crate::worker::Reply;
use midfuzz_core::Side;
use midfuzz_core::chart::Chart;
use midfuzz_core::exchange::Terms;
use midfuzz_core::finding::{Finding, Symptom};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

/// The most bytes and reads in one recording: in a run, and for `record`.
const MOST_IN_RUN: (usize, usize) = (4 << 20, 10_000);
const MOST_RECORDED: (usize, usize) = (16 << 20, 10_000);
/// How often the parent's socket and the target's processor time are looked at.
const LOOK_EVERY: Duration = Duration::from_millis(50);
/// At the end, how long the open connections get to finish.
const GRACE: Duration = Duration::from_secs(1);
const MOST_WARNINGS: usize = 8;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Orders {
    /// Change nothing, and keep every connection.
    pub(crate) record: bool,
    /// How many cases, or recorded connections, are still wanted.
    pub(crate) room: Option<u64>,
    /// The highest case number that the folder has, and its findings.
    pub(crate) number: u64,
    pub(crate) findings: Vec<Finding>,
}

struct Stand<'a> {
    setup: &'a Setup,
    rig: &'a mut Rig,
    traffic: Traffic<'a>,
    books: Books<'a>,
    report: Report<'a>,
    rest: Rest,
    /// Since when the target has owed a sign of life, and whether a client has gone unserved.
    doubt: Option<(Instant, bool)>,
    /// The last look, and the target's processor time when it last rested or spoke.
    looked: Instant,
    cpu: Duration,
    warned: HashSet<String>,
}

/// Returns once `parent` has something to say, or a bound is met.
pub(crate) fn stand(
    rig: &mut Rig,
    setup: &Setup,
    door: Door,
    Orders { record, room, number, findings }: Orders,
    parent: BorrowedFd,
    report: Report,
) -> Result<()> {
    let (campaign, room) = (&setup.campaign, room.unwrap_or(u64::MAX));
    rig.begin()?;
    let rest = rig.find_rest();
    let terms = Terms {
        codec: &*setup.format,
        chart: setup.chart.as_deref().map(|chart| chart as &dyn Chart),
        target: campaign.side(),
        framing: door.framing,
        spare_target: campaign.target.is_none() && !campaign.destructive,
        most: if record { MOST_RECORDED } else { MOST_IN_RUN },
    };
    let chooser = Chooser::new(campaign, if record { 0.0 } else { campaign.share() }, room);
    let patience = (!record).then(|| campaign.timeouts.reply.unwrap_or(REPLY_TIMEOUT));
    let authority = rig.authority().filter(|_| campaign.connect[0].scheme == Scheme::Tls);
    report(Reply::Listening(door.at, authority))?;
    let mut stand = Stand {
        setup,
        rig,
        traffic: Traffic::new(door, terms, chooser, patience),
        books: Books::new(Keeper::new(setup, rest), report, &setup.recordings, number, findings),
        report,
        rest,
        doubt: None,
        looked: Instant::now(),
        cpu: Duration::ZERO,
        warned: HashSet::new(),
    };
    let (mut asked, mut deadline) = (Instant::now(), None);
    while deadline.is_none_or(|deadline| stand.traffic.open() > 0 && Instant::now() < deadline) {
        let wanted = room.saturating_sub(stand.books.done);
        if record { stand.record(wanted) } else { stand.fuzz() }?;
        stand.keep_informed()?;
        let is_told = asked.elapsed() >= LOOK_EVERY && {
            asked = Instant::now();
            poll(&mut [PollFd::new(parent, PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
        };
        // A sender never says that it has finished, so the last ones that are wanted get the grace and no more.
        let senders = if record && stand.traffic.is_datagram() { stand.traffic.open() as u64 } else { 0 };
        if deadline.is_none() && (is_told || stand.books.done + senders >= room || stand.books.is_full()) {
            (deadline, stand.traffic.closing, stand.traffic.chooser.room) = (Some(Instant::now() + GRACE), true, 0);
        }
    }
    stand.traffic.hang_up();
    if record {
        stand.traffic.finished.drain(..).try_for_each(|finished| stand.books.save(finished))?;
    } else {
        stand.finish()?;
    }
    if stand.books.is_full() { Err(Halt::Broken("the folder has met its limit; start another".into())) } else { Ok(()) }
}

impl Stand<'_> {
    fn record(&mut self, wanted: u64) -> Result<()> {
        if self.traffic.pump(self.rig, usize::try_from(wanted).unwrap_or(usize::MAX))?
            && let Some(symptom) = self.rig.symptom()
        {
            self.restart(&symptom)?;
        }
        for finished in std::mem::take(&mut self.traffic.finished) {
            self.books.save(finished)?;
        }
        Ok(())
    }

    fn fuzz(&mut self) -> Result<()> {
        let woke = self.traffic.pump(self.rig, usize::MAX)?;
        if (woke || !self.traffic.finished.is_empty())
            && let Some(symptom) = self.rig.symptom()
        {
            return if self.is_client() { self.restart(&symptom) } else { self.fail(symptom) };
        }
        match self.examine()? {
            None => self.watch()?,
            symptom => symptom,
        }
        .map_or(Ok(()), |symptom| self.fail(symptom))
    }

    /// Judges the finished connections, up to one that shows a failure.
    fn examine(&mut self) -> Result<Option<Symptom>> {
        let campaign = &self.setup.campaign;
        while !self.traffic.finished.is_empty() {
            let finished = self.traffic.finished.remove(0);
            let is_changed = !finished.picks.is_empty();
            if is_changed && let Some(symptom) = self.rig.inspect(campaign.side(), &finished.passed.transcript)? {
                self.traffic.finished.push(finished);
                return Ok(Some(symptom));
            }
            // From a target that is not watched, a close may be the sound of its death.
            let is_ignored = finished.ignored && (is_changed || self.books.done > 0);
            if finished.refused || is_ignored || (is_changed && campaign.target.is_none()) {
                let (since, urgent) = self.doubt.unwrap_or((Instant::now(), false));
                self.doubt = Some((since, urgent || finished.refused));
            }
            self.books.judge(finished, &mut self.traffic.chooser.jury)?;
        }
        Ok(None)
    }

    /// Looks for a hang. A probe could disturb the clients, or wait behind them, so their own traffic serves where it can.
    fn watch(&mut self) -> Result<Option<Symptom>> {
        if self.is_client() {
            return Ok(None);
        }
        if self.looked.elapsed() >= LOOK_EVERY && self.rest != Rest::Unknown {
            let spoke = self.traffic.heard >= std::mem::replace(&mut self.looked, Instant::now());
            if let Some(symptom) = self.rig.spins(&mut self.cpu, spoke) {
                return Ok(Some(symptom));
            }
        }
        if self.books.done > 0 && self.traffic.starves(self.rig.patience) {
            self.doubt = Some((Instant::now(), true));
        }
        self.doubt.take_if(|(since, _)| self.traffic.heard > *since);
        let is_free = self.traffic.open() == 0 || self.traffic.is_datagram();
        let due = self.doubt.take_if(|(since, urgent)| is_free || *urgent || since.elapsed() >= self.rig.patience);
        match due.and(self.books.probe()) {
            Some(probe) => self.rig.sound_out(&probe),
            None => Ok(None),
        }
    }

    /// New clients wait at the listener meanwhile.
    fn fail(&mut self, symptom: Symptom) -> Result<()> {
        self.traffic.hang_up();
        let (open, replayable) = (std::mem::take(&mut self.traffic.finished), !self.is_client());
        self.books.fail(self.rig, &mut self.traffic.chooser.jury, symptom, open, replayable)?;
        self.doubt = None;
        if self.is_client() {
            return self.rig.revive_client(self.setup.campaign.device.restart.as_ref());
        }
        self.rig.parts = self.books.probe().into_iter().collect();
        self.rig.ready()
    }

    /// For the death of a server that is not under test.
    fn restart(&mut self, symptom: &Symptom) -> Result<()> {
        (self.report)(Reply::Note(format!("the server failed, and is started again: {}", symptom.title())))?;
        self.traffic.hang_up();
        self.rig.retire();
        self.rig.ready()
    }

    fn finish(&mut self) -> Result<()> {
        let mut symptom = if self.is_client() { None } else { self.rig.symptom() };
        if symptom.is_none() {
            symptom = self.examine()?;
        }
        if let (None, false, 1.., Some(probe)) = (&symptom, self.is_client(), self.books.done, self.books.probe()) {
            symptom = self.rig.aftermath(&probe, self.setup.campaign.timeouts.settle)?;
        }
        symptom.map_or(Ok(()), |symptom| self.fail(symptom))?;
        Ok(self.traffic.chooser.complaints().try_for_each(|complaint| (self.report)(Reply::Note(complaint.clone())))?)
    }

    /// Passes on the TLS secrets, and each cause of a failed connection once.
    fn keep_informed(&mut self) -> Result<()> {
        let keys = self.rig.take_key_log();
        if !keys.is_empty() {
            (self.report)(Reply::Keys(keys))?;
        }
        match self.traffic.trouble.take() {
            Some(why) if self.warned.len() < MOST_WARNINGS && self.warned.insert(why.clone()) => {
                Ok((self.report)(Reply::Note(format!("a connection failed: {why}")))?)
            }
            _ => Ok(()),
        }
    }

    fn is_client(&self) -> bool {
        self.setup.campaign.side() == Side::Client
    }
}
