//! What a standing proxy needs of the rig. Its connections are on a switchboard of their own, so that they outlast
//! the cases that the rig plays.

use super::{Halt, Part, Result, Rig};
use crate::campaign::Command;
use midfuzz_capturers::Switchboard;
use midfuzz_core::finding::{Kind, Symptom};
use midfuzz_core::outcome::Transcript;
use midfuzz_core::{Side, exchange};
use midfuzz_targets::Activity;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

impl Rig {
    /// Polls `board`, and keeps the supervisor going. True if that had news.
    pub(crate) fn poll_beside(&mut self, board: &mut Switchboard, timeout: Duration, accept: bool) -> Result<bool> {
        board.end_tls_as(&self.switchboard);
        let woke = board.poll(self.supervisor.as_fd(), timeout, accept)?;
        if woke {
            self.supervisor.pump();
        }
        Ok(woke)
    }

    /// Runs a command on `board`, with the rig's routes to the target.
    pub(crate) fn run_beside(&mut self, board: &mut Switchboard, command: exchange::Command) -> std::io::Result<()> {
        self.target.used = true;
        board.run_by(&mut self.switchboard, command)
    }

    /// The certificate that a client must trust, unless the campaign has its own.
    pub(crate) fn authority(&self) -> Option<String> {
        std::fs::read_to_string(self.target_places.paths.get("ca").filter(|_| self.campaign.tls.own.is_none())?).ok()
    }

    /// A hang, once the target has been busy for too long. `since` is its processor time when it last rested or `spoke`.
    pub(crate) fn spins(&mut self, since: &mut Duration, spoke: bool) -> Option<Symptom> {
        let now = self.supervisor.cpu_time(self.target.tree?);
        if spoke || now < *since || self.activity() != Some(Activity::Busy) {
            *since = now;
        }
        (now - *since >= self.patience).then(|| self.hang())
    }

    /// What the campaign's patterns and health command make of an exchange that is over.
    pub(crate) fn inspect(&mut self, target: Side, transcript: &Transcript) -> Result<Option<Symptom>> {
        let symptom = match self.match_patterns(target, transcript)? {
            None => self.ask_health()?.map(|why| Symptom::new(Kind::Crash, "the health command fails", why)),
            symptom => symptom,
        };
        self.with_log(symptom)
    }

    /// What is wrong with a target that does not pass the probe.
    pub(crate) fn sound_out(&mut self, probe: &Part) -> Result<Option<Symptom>> {
        let symptom = self.check_health(probe, true)?;
        self.with_log(symptom)
    }

    /// Brings back a client under test that its health command calls unwell.
    pub(crate) fn revive_client(&mut self, restart: Option<&Command>) -> Result<()> {
        let mut time = self.campaign.timeouts.hang;
        if let (Some(restart), Some(_)) = (restart, self.ask_health()?) {
            time = self.campaign.timeouts.start;
            self.run_command(restart, time)?.check("restart", restart).map_err(Halt::TargetLost)?;
        }
        let deadline = Instant::now() + time;
        while let Some(why) = self.ask_health()? {
            if Instant::now() >= deadline {
                return Err(Halt::TargetLost(format!(
                    "the client is down, and `--restart CMD` must bring it back: {why}"
                )));
            }
            self.pass_time(Instant::now() + Duration::from_millis(100));
        }
        Ok(())
    }

    /// Why the user's health command calls the target unwell, if it does.
    fn ask_health(&mut self) -> Result<Option<String>> {
        let campaign = self.campaign.clone();
        let Some(health) = &campaign.device.health else { return Ok(None) };
        Ok(self.run_command(health, self.patience)?.check("health", health).err())
    }
}
