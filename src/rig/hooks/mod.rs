//! Answering the target's hooks. Beside a client they are one more channel of its conversation; `alone` has the program
//! that needs no client.

mod alone;
mod foresee;

pub(crate) use foresee::Foreseen;

use super::{Halt, Purpose, Result, Rig};
use crate::campaign::Style;
use midfuzz_capturers::hook::{Board, Call, Caller, Layout, Mode};
use midfuzz_core::codec::{Framing, HOOKS};
use midfuzz_core::exchange::Exchange;
use midfuzz_core::recording::{Captured, Traffic};
use midfuzz_core::text::inert;
use midfuzz_core::{Bytes, Side};
use midfuzz_formats::hooks::HookLayout;
use std::collections::BTreeSet;
use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

/// A recording keeps this many calls, and this many bytes. Later hooks are left as they are.
const MOST_RECORDED: (usize, usize) = (10_000, 256 << 20);

pub(super) struct Hooks {
    board: Board,
    /// The process that waits for the next case.
    waiting: Option<Caller>,
    /// What the program has settled on, and whether it has a fork server.
    running: Option<(Mode, bool)>,
    /// How many cases in a row have begun with another message than the recorded one.
    surprises: u32,
    /// Of the next case.
    foreseen: Option<Foreseen>,
    /// The case has just ended, and the supervisor had no news by then.
    is_calm: bool,
    /// During a survey: the files that the callers have loaded.
    loaded: Option<BTreeSet<PathBuf>>,
}

/// The hooks' channel in one conversation.
pub(super) struct Channel {
    number: usize,
    target: Side,
    /// In a baseline: how many calls and bytes have been recorded.
    recorded: Option<(usize, usize)>,
}

impl Channel {
    fn open(exchange: &mut Exchange, target: Side, purpose: Purpose, traffic: &mut Vec<Captured>) -> Channel {
        let recorded = (purpose == Purpose::Baseline).then_some((0, 0));
        let channel = Channel { number: exchange.open_hooks(), target, recorded };
        let what = Traffic::Open { endpoint: HOOKS, framing: Framing::Datagram };
        traffic.extend(recorded.map(|_| Captured { micros: 0, channel: channel.number, by: target.other(), what }));
        channel
    }

    fn keep(&mut self, micros: u64, by: Side, bytes: &Bytes, traffic: &mut Vec<Captured>) {
        let Some((calls, size)) = &mut self.recorded else { return };
        (*calls, *size) = (*calls + 1, *size + bytes.len());
        if *calls <= MOST_RECORDED.0 && *size <= MOST_RECORDED.1 {
            traffic.push(Captured { micros, channel: self.number, by, what: Traffic::Data(bytes.clone()) });
        }
    }
}

impl Hooks {
    /// Answers any call but the end of a case.
    fn serve(
        &mut self,
        (caller, call): (Caller, Call),
        micros: u64,
        channel: &mut Channel,
        exchange: &mut Exchange,
        traffic: &mut Vec<Captured>,
    ) -> Result<()> {
        self.survey(caller);
        match call {
            Call::Offer(bytes) => {
                channel.keep(micros, channel.target.other(), &bytes, traffic);
                self.board.answer(caller, exchange.offer(micros, channel.number, bytes).as_deref());
            }
            Call::Refused(why) => {
                let why = if why.is_empty() { "no reason given".into() } else { why };
                channel.keep(micros, channel.target, &why, traffic);
                exchange.hear_from_hooks(micros, channel.number, why);
            }
            Call::Unknown(name) if channel.recorded.is_some() && self.loaded.is_none() => {
                return Err(Halt::Broken(format!(
                    "the program reaches the hook `{}`, whose type is not in the debug information that was read\n\
                     try: build its file with -g; if it is in a library or another program, name that with `--hooks FILE`",
                    inert(&name)
                )));
            }
            Call::Unknown(_) | Call::Ready { .. } => self.board.answer(caller, None),
            _ => {}
        }
        Ok(())
    }

    fn survey(&mut self, caller: Caller) {
        if let Some(loaded) = &mut self.loaded
            && let Some(process) = self.board.process(caller)
        {
            let maps = std::fs::read_to_string(format!("/proc/{process}/maps")).unwrap_or_default();
            loaded.extend(maps.lines().filter_map(|line| Some(line[line.find('/')?..].into())));
        }
    }
}

impl Rig {
    pub(crate) fn use_hooks(&mut self, layouts: &[HookLayout]) -> Result<()> {
        let layout = |hook: &HookLayout| Layout {
            name: hook.name.clone(),
            size: hook.size,
            keep: hook.keep.clone(),
            follow: (hook.follow.iter())
                .map(|it| [it.pointer, it.length, it.length_size, it.element_size, it.flexible.into()])
                .collect(),
        };
        let board = Board::new(&layouts.iter().map(layout).collect::<Vec<_>>(), self.supervisor.as_fd())?;
        let (waiting, running, foreseen, loaded) = Default::default();
        self.hooks = Some(Hooks { board, waiting, running, surprises: 0, foreseen, is_calm: false, loaded });
        Ok(())
    }

    /// The files that are loaded by the processes which reach a hook during `work`. It may fail once any has.
    pub(crate) fn survey<T>(&mut self, work: impl FnOnce(&mut Rig) -> Result<T>) -> Result<Vec<PathBuf>> {
        self.hooks.iter_mut().for_each(|hooks| hooks.loaded = Some(BTreeSet::new()));
        let worked = work(self);
        let loaded = self.hooks.as_mut().and_then(|hooks| hooks.loaded.take()).unwrap_or_default();
        if loaded.is_empty() { worked.map(|_| Vec::new()) } else { Ok(loaded.into_iter().collect()) }
    }

    /// What the target's environment needs.
    pub(super) fn hook_variables(&self) -> impl Iterator<Item = (String, String)> {
        // Otherwise each child of a fork server would look up the same symbols again.
        let bind = (self.style == Style::Hooked).then(|| ("LD_BIND_NOW".into(), "1".into()));
        self.hooks.iter().map(|hooks| hooks.board.variable()).chain(bind)
    }

    /// For a conversation that a real peer drives. Outside one, the board is closed and hooks pass.
    pub(super) fn open_hooks(
        &mut self,
        exchange: &mut Exchange,
        purpose: Purpose,
        traffic: &mut Vec<Captured>,
    ) -> Result<Option<Channel>> {
        let Some(hooks) = self.hooks.as_mut().filter(|_| purpose != Purpose::Probe) else { return Ok(None) };
        hooks.board.open(None)?;
        Ok(Some(Channel::open(exchange, self.campaign.side(), purpose, traffic)))
    }

    pub(super) fn close_hooks(&mut self) {
        if let Some(hooks) = &mut self.hooks {
            hooks.board.close();
            hooks.waiting = None;
        }
    }

    pub(super) fn answer_hooks(
        &mut self,
        micros: u64,
        channel: &mut Channel,
        exchange: &mut Exchange,
        traffic: &mut Vec<Captured>,
    ) -> Result<()> {
        while let Some(hooks) = &mut self.hooks
            && let Some((caller, call, _)) = hooks.board.next_call()
        {
            hooks.serve((caller, call), micros, channel, exchange, traffic)?;
        }
        Ok(())
    }

    /// Whether the case that has just ended is known to have no symptom, so that the supervisor need not be asked.
    pub(super) fn ended_calmly(&mut self) -> bool {
        self.hooks.as_mut().is_some_and(|hooks| std::mem::take(&mut hooks.is_calm))
    }

    /// Whether the target waits at a hook, and so only seems idle.
    pub(super) fn is_called(&self) -> bool {
        self.hooks.as_ref().is_some_and(|hooks| hooks.board.has_calls())
    }

    pub(super) fn has_news(&self) -> bool {
        self.switchboard.has_notices() || self.is_called()
    }

    /// Waits for a link, a hook or the supervisor. True if the supervisor has work.
    pub(super) fn poll(&mut self, nap: Duration, accept: bool) -> io::Result<bool> {
        let nap = if self.is_called() { Duration::ZERO } else { nap };
        match &mut self.hooks {
            Some(Hooks { board, .. }) => {
                Ok(self.switchboard.poll(board.as_fd(), nap, accept)? && board.poll(Duration::ZERO)?)
            }
            None => self.switchboard.poll(self.supervisor.as_fd(), nap, accept),
        }
    }
}
