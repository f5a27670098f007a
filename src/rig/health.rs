//! Asking whether the target is well: with the start of a valid conversation, or with the user's own command.

use super::play::Stuck;
use super::{Part, Purpose, Result, Rig, Turn, client_of};
use crate::baseline::{Pace, Probe};
use midfuzz_core::finding::{Kind, Symptom};
use midfuzz_core::script::{Expected, Script};
use std::time::{Duration, Instant};

/// A probe is repeated at growing intervals up to this, since a datagram may be lost and a target may be coming up.
const FIRST_WAIT: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_millis(20);

enum Health {
    Well,
    /// Nothing listens.
    Refusing,
    /// It closes on a valid client.
    Closing,
    Silent,
    Stuck(Stuck),
    /// The user's command says so.
    Unwell(String),
}

/// The steps up to the first reply, of whatever kind. With no reply in the conversation, all of it.
pub(super) fn probe_of(script: &Script) -> Script {
    let mut probe = script.clone();
    // A plugin's lapse must not pass for the target's.
    probe.repairs.clear();
    let conversation = &script.conversation;
    let mut replies = conversation.replies().filter(|(at, _)| !conversation.is_hooked(conversation.steps[*at].channel));
    let first_reply = replies.find(|(at, _)| script.expected[*at] != Expected::Optional);
    if let Some((at, _)) = first_reply {
        probe.conversation.steps.truncate(at + 1);
        probe.expected = vec![Expected::Anything; at + 1];
        probe.bindings.clear();
    }
    probe
}

impl Rig {
    /// Whether the target passes this conversation's probe right now.
    pub(crate) fn passes_probe(&mut self, part: &Part) -> Result<bool> {
        Ok(matches!(self.probe(part, self.patience)?, Health::Well))
    }

    fn probe(&mut self, part: &Part, wait: Duration) -> Result<Health> {
        let campaign = self.campaign.clone();
        let other = if let Probe::Of(other) = part.baseline.probe { self.parts.get(other).cloned() } else { None };
        let part = other.as_deref().unwrap_or(part);
        let (script, client) = match part.baseline.probe {
            Probe::Replay => (&part.probe, None),
            Probe::Live => (&part.script, client_of(&campaign, &part.script.conversation.name)),
            Probe::None | Probe::Of(_) => return Ok(Health::Well),
        };
        let pace = Pace { reply: wait.max(part.baseline.pace.quiet * 2), ..part.baseline.pace };
        let played = self.play(Turn { script, edits: &[], client, pace: &pace, purpose: Purpose::Probe })?;
        Ok(match played.stuck {
            _ if played.heard => Health::Well,
            Some(stuck) => Health::Stuck(stuck),
            None if played.refused => Health::Refusing,
            None if played.ending.shortfall.is_some() && played.timed_out => Health::Silent,
            None if played.ending.shortfall.is_some() => Health::Closing,
            None if pace.closes && !played.ending.acknowledged && self.target.tree.is_some() => Health::Silent,
            None => Health::Well,
        })
    }

    fn health(&mut self, part: Option<&Part>, wait: Duration) -> Result<Health> {
        let probed = part.map_or(Ok(Health::Well), |part| self.probe(part, wait))?;
        let campaign = self.campaign.clone();
        match (&probed, &campaign.device.health) {
            (Health::Well, Some(command)) => {
                let ran = self.run_command(command, self.patience)?;
                Ok(ran.check("health", command).map_or_else(Health::Unwell, |()| Health::Well))
            }
            _ => Ok(probed),
        }
    }

    /// Whether an attached target is well by the deadline.
    pub(super) fn await_health(&mut self, deadline: Instant) -> Result<bool> {
        let (part, mut retry) = (self.parts.first().cloned(), Duration::from_millis(1));
        loop {
            if matches!(self.health(part.as_deref(), FIRST_WAIT)?, Health::Well) {
                self.target.used = false;
                return Ok(true);
            }
            if Instant::now() >= deadline {
                return Ok(false);
            }
            self.pass_time(Instant::now() + retry);
            retry = (retry * 2).min(FIRST_WAIT);
        }
    }

    /// What is wrong with the target, if it does not serve a valid client within the rig's patience.
    /// With `probe` false, only the user's command is asked.
    pub(super) fn check_health(&mut self, part: &Part, probe: bool) -> Result<Option<Symptom>> {
        let (start, mut wait) = (Instant::now(), FIRST_WAIT.min(self.patience));
        loop {
            let health = self.health(probe.then_some(part), wait)?;
            if let Some(symptom) = self.symptom() {
                return Ok(Some(symptom));
            }
            let (left, attached) = (self.patience.saturating_sub(start.elapsed()), self.target.tree.is_none());
            let symptom = |kind, cause, detail: &str| Ok(Some(Symptom::new(kind, cause, detail)));
            match health {
                Health::Well => return Ok(None),
                Health::Stuck(Stuck::Known(symptom)) => return Ok(Some(*symptom)),
                Health::Unwell(why) => return symptom(Kind::Crash, "the health command fails", &why),
                // Waiting would hide the death of a target that something else restarts.
                Health::Refusing if attached => {
                    return symptom(Kind::Crash, "stopped listening", "The target's address refuses connections.");
                }
                Health::Silent | Health::Closing | Health::Refusing if !left.is_zero() => {}
                Health::Refusing => {
                    return symptom(Kind::Hang, "stopped listening", "The target still runs, but refuses connections.");
                }
                Health::Closing => {
                    return symptom(
                        Kind::Hang,
                        "turns valid clients away",
                        "The target closes on a valid client, with no reply.",
                    );
                }
                Health::Silent | Health::Stuck(_) => return Ok(Some(self.hang())),
            }
            wait = (wait * 2).min(left);
            self.pass_time(Instant::now() + RETRY.min(left));
        }
    }

    pub(super) fn hang(&mut self) -> Symptom {
        let detail = format!("The target gave a valid client no reply in {:?}.", self.patience);
        self.target
            .tree
            .map_or_else(|| Symptom::new(Kind::Hang, "stopped answering", detail), |tree| self.supervisor.hang(tree))
    }
}
