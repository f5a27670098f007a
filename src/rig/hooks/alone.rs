//! A program that is tested through its hooks alone. It is started as far as its first hook or loop, and waits there.
//! A case is then the rest of its run, the run of a forked copy, or one turn of the loop.

use super::foresee::{Foreseen, MOST_FORESEEN};
use super::{Channel, Hooks};
use crate::campaign::HookMode;
use crate::rig::play::{Stuck, Study};
use crate::rig::{Halt, Played, Purpose, Result, Rig, Turn};
use midfuzz_capturers::hook::{Call, Foresight, Mode};
use midfuzz_core::exchange::{Ending, Exchange, Shortfall};
use midfuzz_core::finding::Symptom;
use midfuzz_core::outcome::Answer;
use midfuzz_core::script::Drive;
use midfuzz_targets::{Activity, Exit};
use std::time::{Duration, Instant};

/// After this long a case that has not ended is looked at, and then as often.
const LOOK: Duration = Duration::from_millis(20);

/// One case under way.
struct Going<'a> {
    turn: Turn<'a>,
    /// Given up at the first thing that it did not foresee.
    foreseen: Option<Foreseen>,
    /// Begun only then.
    exchange: Option<(Exchange<'a>, Channel)>,
    study: Study,
    /// How many of the recorded hooks the exchange has been offered on the program's behalf.
    fed: usize,
}

/// The processor time of a case, from when it was first looked at.
#[derive(Default)]
struct Watch {
    cpu: Option<Duration>,
    glanced: bool,
}

impl<'a> Going<'a> {
    /// Brings the exchange to where the program is, after `taken` hooks went as foreseen.
    fn catch_up(&mut self, taken: usize) -> (&mut Exchange<'a>, &mut Channel, &mut Study) {
        let Turn { script, edits, purpose, .. } = self.turn;
        self.foreseen = None;
        let (exchange, channel) = self.exchange.get_or_insert_with(|| {
            let mut exchange = Exchange::new(script, edits, Drive::Live, false);
            let channel = Channel::open(&mut exchange, script.conversation.target, purpose, &mut self.study.traffic);
            (exchange, channel)
        });
        for (_, said) in script.conversation.sent().take(taken.min(MOST_FORESEEN.0)).skip(self.fed) {
            exchange.offer(0, channel.number, said.bytes.clone());
            self.fed += 1;
        }
        (exchange, channel, &mut self.study)
    }

    /// With how many hooks were answered ahead.
    fn finish(mut self) -> (Ending, Study, usize) {
        if let Some(Foreseen { ending, hooks, .. }) = self.foreseen {
            return (ending, self.study, hooks);
        }
        self.catch_up(0);
        let (exchange, _) = self.exchange.expect("catching up begins it");
        (exchange.finish(), self.study, self.fed)
    }
}

impl Rig {
    fn hooks(&mut self) -> Result<&mut Hooks> {
        self.hooks.as_mut().ok_or_else(|| Halt::Broken("the run does not hold the types of its hooks".into()))
    }

    /// How the program gets from case to case, for the user.
    pub(crate) fn hook_mode(&self) -> Option<&'static str> {
        Some(match self.hooks.as_ref()?.running? {
            (Mode::Persistent, _) => "each case is a turn of its loop",
            (Mode::Fork, _) => "each case is a fork at its first hook",
            _ => "it is started for each case",
        })
    }

    /// Starts the program, unless it waits for a case. If it ends or fails before a hook, the case will tell.
    pub(in crate::rig) fn start_hooked(&mut self) -> Result<()> {
        if self.hooks()?.waiting.is_some() && self.target.tree.is_some() {
            return Ok(());
        }
        let mode = match self.campaign.hooks.mode {
            HookMode::Auto => Mode::Auto,
            HookMode::Restart => Mode::Restart,
            HookMode::Fork => Mode::Fork,
            HookMode::Persistent => Mode::Persistent,
        };
        if let Some(earlier) = self.target.tree.take() {
            self.supervisor.stop(earlier);
        }
        self.close_hooks();
        self.hooks()?.board.open(Some(mode))?;
        self.write_files()?;
        self.launch_briefly(None, None)?;
        let (start, mut stirred) = (Instant::now(), Instant::now());
        while start.elapsed() < self.campaign.timeouts.start && stirred.elapsed() < self.patience {
            let hooks = self.hooks()?;
            let woken = hooks.board.poll(LOOK)?;
            let was_called = hooks.board.has_calls();
            while let Some((caller, call, _)) = hooks.board.next_call() {
                if let Call::Ready { mode, forks } = call {
                    hooks.survey(caller);
                    (hooks.waiting, hooks.running) = (Some(caller), Some((mode, forks)));
                    if let (Mode::Fork, Some(server), Some(tree)) =
                        (mode, hooks.board.process(caller), self.target.tree)
                    {
                        self.supervisor.trust_fork_server(tree, server);
                    }
                    return Ok(());
                }
            }
            if woken && self.symptom().is_some() {
                break;
            }
            match (!was_called).then(|| self.activity()).flatten() {
                Some(Activity::Gone) => break,
                Some(Activity::Idle) => {}
                _ => stirred = Instant::now(),
            }
        }
        Ok(())
    }

    pub(in crate::rig) fn play_hooked(&mut self, turn: Turn, is_first: bool) -> Result<Played> {
        let mut going = Going { turn, foreseen: None, exchange: None, study: Study::default(), fed: 0 };
        let (hooks, mut stuck) = (self.hooks()?, None);
        hooks.is_calm = false;
        let (waiting, foreseen) = (hooks.waiting.take(), hooks.foreseen.take());
        if let Some(caller) = waiting {
            // A crash does not say how far the program came. So triage, which starts afresh, is never answered ahead.
            let is_told = hooks.has_server() && !is_first && turn.purpose == Purpose::Case;
            let foresee = || foreseen.unwrap_or_else(|| Foreseen::of(turn.script, turn.edits));
            going.foreseen = (is_told && hooks.is_worth_foreseeing()).then(foresee);
            hooks.surprises = hooks.surprises.wrapping_add(is_told.into());
            hooks.board.go(caller, going.foreseen.as_ref().map_or(&Foresight::default(), |it| &it.answers));
            stuck = self.follow(&mut going)?;
        } else {
            going.study.exit = self.target.tree.and_then(|tree| self.supervisor.exit(tree));
        }
        let (mut ending, study, fed) = going.finish();
        self.sent += fed.max(1) as u64;
        if waiting.is_none() && ending.shortfall.is_none() {
            ending.shortfall = Some(Shortfall::Astray { step: None, reason: "no hook was reached".into() });
        }
        if study.exit.is_some_and(|exit| exit != Exit::Code(0)) && ending.shortfall.is_none() {
            ending.answer = Answer::Other;
        }
        ending.acknowledged = true;
        Ok(Played { ending, stuck, unsent: false, heard: false, refused: false, timed_out: false, study })
    }

    /// Answers hooks until the case ends.
    fn follow(&mut self, going: &mut Going) -> Result<Option<Stuck>> {
        let (start, mut watch) = (Instant::now(), Watch::default());
        let (mut look, mut nap) = (LOOK, LOOK);
        let Some(tree) = self.target.tree else { return Ok(None) };
        loop {
            let hooks = self.hooks()?;
            let woken = hooks.board.poll(nap)?;
            let waited = start.elapsed();
            while let Some((caller, call, taken)) = hooks.board.next_call() {
                if taken > 0 {
                    hooks.surprises = 0;
                }
                if let Call::Exited(status) = call {
                    going.study.exit = Some(Exit::Code(status));
                }
                if matches!(call, Call::Turned | Call::Exited(_)) {
                    if going.foreseen.as_ref().is_none_or(|foreseen| foreseen.hooks != taken) {
                        going.catch_up(taken);
                    }
                    hooks.waiting = Some(caller);
                    hooks.is_calm = !woken;
                    return Ok(None);
                } else if call == Call::Joined {
                    hooks.survey(caller);
                    continue;
                }
                let (exchange, channel, study) = going.catch_up(taken);
                hooks.serve((caller, call), waited.as_micros() as u64, channel, exchange, &mut study.traffic)?;
            }
            let forks = hooks.has_server();
            if woken && self.symptom().is_some() {
                return Ok(None);
            }
            if (!forks && woken) || nap < LOOK || waited >= look {
                going.study.exit = self.supervisor.exit(tree);
            }
            // The children of a program that has ended may still have hooks to reach.
            if going.study.exit.is_some() {
                let activity = self.supervisor.activity(tree);
                self.hooks()?.board.poll(Duration::ZERO)?;
                if (activity == Activity::Gone || !forks && activity != Activity::Busy) && !self.is_called() {
                    return Ok(None);
                }
                (nap, going.study.exit) = (Duration::from_millis(1), None);
            }
            if waited >= look {
                look = waited + LOOK;
                if let Some(hang) = self.find_hang(&mut watch, waited) {
                    return Ok(Some(Stuck::Known(Box::new(hang))));
                }
            }
        }
    }

    /// A busy program is judged by the processor time that it gets, so that a loaded machine makes no hang.
    fn find_hang(&mut self, watch: &mut Watch, waited: Duration) -> Option<Symptom> {
        let tree = self.target.tree?;
        self.supervisor.gather(tree);
        let now = self.supervisor.cpu_time(tree);
        let used = now.saturating_sub(*watch.cpu.get_or_insert(now));
        let activity = self.supervisor.activity(tree);
        _ = self.hooks().ok()?.board.poll(Duration::ZERO);
        let spent = if activity == Activity::Busy || self.is_called() { used.max(waited / 10) } else { waited };
        if spent >= self.patience {
            // A loop with a hook in it must run freely, to be told from the hook.
            self.close_hooks();
            return Some(self.hang());
        }
        let is_due = spent >= self.patience / 10 && !self.known_hangs.is_empty();
        let glance = (is_due && !std::mem::replace(&mut watch.glanced, true)).then(|| self.supervisor.glance(tree));
        glance.filter(|symptom| self.known_hangs.contains(&symptom.signature))
    }

    /// Lets a program that checks for leaks leave its loop, and gives its report.
    pub(in crate::rig) fn finish_hooked(&mut self) -> Option<Symptom> {
        self.close_hooks();
        let deadline = Instant::now() + self.patience * 3;
        while self.activity().is_some_and(|activity| activity != Activity::Gone) && Instant::now() < deadline {
            self.supervisor.wait(deadline);
        }
        self.symptom()
    }
}
